//! Where requests fall short of the pods that they stand for.

use std::collections::BTreeSet;

use crate::model::devices::ClaimTemplates;
use crate::model::kind::Kind;
use crate::model::pod_set::PodSet;
use crate::model::shape::Shape;
use crate::model::terms::Terms;
use crate::names::{CONSUME, clip, near_miss, nearest};
use crate::ray::predict::Predicted;
use crate::ray::workload::Workload;

/// Another scheduler's annotation, or Ray's own count, gives a pod no GPU that an autoscaler knows of.
pub fn unseen_gpus(workload: &Workload) -> Option<String> {
    let is_unseen = |group: &&Predicted| {
        !group.shape.has_accelerators() && group.shape.claim_templates().next().is_none()
    };
    let mut groups = workload.pods.iter().filter(is_unseen);
    let (group, hint) = groups.find_map(|group| Some((&group.group, group.gpu_hint.as_ref()?)))?;
    Some(format!(
        "Group {} has {}, but requests no GPU. raygate sees no GPU there, and holds its pods only for their CPUs and memory.",
        group.as_deref().unwrap_or("head"),
        clip(hint, 80)
    ))
}

pub fn missing_volume(pods: &[PodSet], volumes: &BTreeSet<String>) -> Option<String> {
    let claims = pods.iter().flat_map(|set| set.shape.volume_claims());
    first_missing(Kind::PersistentVolumeClaim, claims, volumes.iter())
}

pub fn missing_claim_template<'a>(
    shapes: impl IntoIterator<Item = &'a Shape>,
    templates: &ClaimTemplates,
) -> Option<String> {
    let names = shapes.into_iter().flat_map(Shape::claim_templates);
    first_missing(Kind::ResourceClaimTemplate, names, templates.keys())
}

fn first_missing<'a, 'k>(
    kind: Kind,
    mut used: impl Iterator<Item = &'a str>,
    known: impl Iterator<Item = &'k String> + Clone,
) -> Option<String> {
    let missing = used.find(|name| !known.clone().any(|other| other == name))?;
    let meant = near_miss(missing, known.map(String::as_str));
    let hint = meant.map_or(String::new(), |meant| format!(" Did you mean {meant}?"));
    Some(format!(
        "The pods use the {kind} {}, which raygate does not see. Nothing is requested unless it exists.{hint}",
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

pub fn copied_annotation(request: &str) -> String {
    format!(
        "A pod template has the annotation {CONSUME}: {}. Its pods pass unheld while that request \
         is granted. Remove it if it was copied from an old pod.",
        clip(request, 253)
    )
}
