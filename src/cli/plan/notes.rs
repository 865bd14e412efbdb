//! What a plan says below its table.

use super::requests::{Attempt, WorkloadPlan, setting};
use crate::claim::advice;
use crate::model::Count;
use crate::model::attempts::Ground;
use crate::model::domain::MAX_DOMAINS;
use crate::model::pod_set::Needs;
use crate::model::terms::{Start, Terms};
use crate::provision::{auto, reserve};
use crate::ray::workload::Workload;

pub fn about(plan: &WorkloadPlan, attempt: &Attempt, terms: &Terms) -> Vec<String> {
    let mut notes = Vec::from_iter(attempt.ground.map(auto::explain));
    if attempt.ground == Some(Ground::RequestsServe) {
        notes.push(
            "On Karpenter, and wherever nobody answers such a request, it takes reserve.".into(),
        );
    }
    notes.extend(attempt.plan.about_placeholders());
    notes.extend(reserve::not_carried_over(&setting(
        plan,
        &attempt.plan,
        "",
        terms,
    )));
    notes.extend(attempt.plan.claims_left_out(&plan.pod_sets));
    if let Some(topology) = terms.topology.as_ref().filter(|own| own.values.is_empty()) {
        notes.push(format!(
            "Each class is tried in each value of {} that the nodes have, of which there may be {MAX_DOMAINS}.",
            topology.key
        ));
    }
    notes.extend(minimum(plan.workload).filter(|_| terms.start == Start::Minimum));
    notes.extend(plan.workload.gang().map(|gang| {
        format!("The pods have {gang}, so no start or scale-up is released in parts.")
    }));
    notes
}

fn minimum(workload: &Workload) -> Option<String> {
    let cluster = &workload.cluster;
    if advice::why_it_starts_whole(workload.kind, workload.gang()).is_some() {
        return None;
    }
    if cluster.min_pods() == cluster.pods() {
        return Some("No group has fewer minReplicas than replicas, so it starts whole.".into());
    }
    let mut needs = Needs::default();
    for (pods, group) in workload
        .pods
        .iter()
        .zip(&cluster.groups)
        .filter(|(_, group)| group.min_pods > 0)
    {
        needs.add(&pods.shape.total(), group.min_pods.to_count());
    }
    Some(format!(
        "With no room for all, it starts with {needs}, and the other workers follow."
    ))
}
