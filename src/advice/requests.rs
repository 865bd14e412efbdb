//! Where requests fall short of the pods that they stand for.

use std::collections::BTreeSet;

use crate::backend::{PROBE_CLASS, Pace, Plan, short_name};
use crate::model::pod_set::PodSet;
use crate::model::terms::Terms;
use crate::names::{CLASS, CONSUME, clip, near_miss, nearest};

/// A rule of the pods that `is_meant`, which the requests of this plan cannot express.
pub fn inexpressible_rule(
    plan: &Plan,
    pods: &[PodSet],
    is_meant: impl Fn(&PodSet) -> bool,
) -> Option<String> {
    let class = short_name(&plan.class.name);
    let remedy = if plan.backend.buys_nodes() {
        format!(
            "Use class {} on nodes that exist, or soften the rule",
            short_name(PROBE_CLASS)
        )
    } else {
        "Request all the pods, or soften the rule".to_owned()
    };
    for request in &plan.requests {
        for set in request.pod_sets.iter().filter(|set| is_meant(set)) {
            let mut elsewhere = pods.iter().filter(|other| !request.covers(other));
            if let Some(key) = elsewhere.find_map(|other| set.shape.follows(&other.shape)) {
                return Some(format!(
                    "Some pods have required pod affinity ({key}) to pods of another shape. Class \
                     {class} does not ask for the two together, so the autoscaler cannot satisfy \
                     it. {remedy} to preferred affinity."
                ));
            }
            if let Some(key) = set
                .shape
                .spreads_over(set.count)
                .filter(|_| plan.backend.buys_nodes())
            {
                return Some(format!(
                    "Some pods must spread over {key} (a topology spread constraint, or pod \
                     anti-affinity). Class {class} grows one node group, which cannot satisfy that \
                     if each {key} is a node group of its own. {remedy}."
                ));
            }
        }
    }
    None
}

pub fn preempts_nothing(plan: &Plan, is_meant: impl Fn(&PodSet) -> bool) -> Option<String> {
    let priority = plan
        .pod_sets()
        .filter(|set| is_meant(set))
        .find_map(|set| set.shape.raised_priority())?;
    Some(format!(
        "Held pods preempt nothing under class {}, whatever their priority class ({priority}). To \
         preempt, opt out with {CLASS}: none.",
        short_name(&plan.class.name)
    ))
}

pub fn missing_volume(pods: &[PodSet], volumes: &BTreeSet<String>) -> Option<String> {
    let mut claims = pods.iter().flat_map(|set| set.shape.volume_claims());
    let missing = claims.find(|name| !volumes.contains(*name))?;
    let meant = near_miss(missing, volumes.iter().map(String::as_str));
    let hint = meant.map_or(String::new(), |meant| format!(" Did you mean {meant}?"));
    Some(format!(
        "The pods use the PersistentVolumeClaim {}, which raygate does not see. Nothing is \
         requested unless it exists.{hint}",
        clip(missing, 253)
    ))
}

/// `managedResources` that leave every accelerator out of the requests, or every pod.
pub fn unmanaged_accelerators(pods: &[PodSet], terms: &Terms) -> Option<String> {
    let managed = &terms.managed_resources;
    let used: BTreeSet<&String> = pods
        .iter()
        .flat_map(|set| set.shape.resources.0.keys())
        .collect();
    if managed.is_empty() || managed.iter().any(|name| used.contains(name)) {
        return None;
    }
    let accelerators = used
        .iter()
        .map(|name| name.as_str())
        .filter(|name| terms.accelerators.counts(name));
    let meant = nearest(&managed[0], accelerators)?;
    Some(format!(
        "No pod uses a resource in managedResources ({}), so they go without a request; did you \
         mean {meant}?",
        managed.join(", ")
    ))
}

pub fn queued_apart(plan: &Plan) -> Option<String> {
    let requests = plan.requests.len();
    (plan.backend.pace == Pace::Queued && requests > 1).then(|| {
        format!(
            "Class {} queues each of the {requests} requests apart, so they may be granted hours \
             apart, and in different zones. Give the pods one shape, or select one zone.",
            short_name(&plan.class.name)
        )
    })
}

pub fn copied_annotation(request: &str) -> String {
    format!(
        "A pod template has the annotation {CONSUME}: {}. Its pods pass unheld while that request \
         is granted. Remove it if it was copied from an old pod.",
        clip(request, 253)
    )
}
