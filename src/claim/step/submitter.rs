//! KubeRay makes a job's submitter once the cluster is ready. With no room for that pod the accelerators would
//! idle, so the start asks for its room too.

use crate::claim::observe::Facts;
use crate::model::pod_set::{PodSet, SUBMITTER};
use crate::model::round::{Waiting, WaitingRound};
use crate::model::shape::Shape;

pub fn with_its_room(mut pod_sets: Vec<PodSet>, facts: &Facts) -> Vec<PodSet> {
    let is_at_stake = pod_sets.iter().any(|set| set.shape.has_accelerators());
    let shape = shape(facts).filter(|_| is_at_stake);
    pod_sets.extend(shape.map(|shape| PodSet {
        shape_id: SUBMITTER.to_owned(),
        shape,
        count: 1,
    }));
    pod_sets
}

/// Admission will add to its selector and tolerations what it has added to the head's.
fn shape(facts: &Facts) -> Option<Shape> {
    let job = facts
        .lineage
        .job()
        .filter(|job| job.deployment_status != "Running")?;
    let mut shape = job.submitter.clone()?;
    let written = facts.cluster.group(None)?.shape();
    let head = facts
        .live_pods()
        .find(|pod| pod.is_head() && pod.is_gated());
    if let Some(mut added) = head.map(|head| head.shape().clone()) {
        added
            .node_selector
            .retain(|key, _| !written.node_selector.contains_key(key));
        added
            .tolerations
            .retain(|toleration| !written.tolerations.contains(toleration));
        shape.node_selector.extend(added.node_selector);
        shape.tolerate(&added.tolerations);
    }
    Some(shape)
}

/// No pod of the round is there to take it.
pub fn without_its_room(mut round: WaitingRound) -> WaitingRound {
    round.pod_sets.retain(|set| set.shape_id != SUBMITTER);
    if let Waiting::Asking(asking) = &mut round.state {
        asking
            .requests
            .retain(|request| request.shape_ids != [SUBMITTER]);
    }
    round
}
