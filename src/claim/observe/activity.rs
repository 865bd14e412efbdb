//! Clusters for which nothing is to be asked.

use super::succession::active_sibling;
use crate::claim::{Snapshot, explain};
use crate::model::claim::Claim;
use crate::model::claim::Role;
use crate::model::reason::Explanation;
use crate::model::resources::Resources;
use crate::ray::lineage::Lineage;

/// Why the cluster will never need nodes again, if it will not.
pub fn why_finished(lineage: &Lineage) -> Option<Explanation> {
    if let Some(state) = lineage.job().and_then(|job| job.ended()) {
        return Some(explain::job_ended(state, &Resources::default()));
    }
    let is_abandoned = lineage.service().is_some() && lineage.role().is_none();
    let is_going =
        lineage.cluster.meta.deleting || lineage.owners.iter().any(|owner| owner.meta.deleting);
    (is_abandoned || is_going).then(explain::superseded)
}

/// KubeRay answers a revert with one more pending cluster, like the active one. This is such a cluster, and wholly held.
pub fn is_revert(snapshot: &Snapshot) -> bool {
    let lineage = &snapshot.lineage;
    let stored = snapshot.claim.as_deref().and_then(Claim::stored);
    let hash = &lineage.cluster.spec_hash;
    lineage.role() == Some(Role::Pending)
        && active_sibling(snapshot)
            .is_some_and(|active| hash.is_some() && active.cluster.spec_hash == *hash)
        && snapshot.pods.iter().all(|pod| pod.is_gated())
        && stored
            .is_none_or(|status| status.state.started.is_none() && status.state.released.is_empty())
}

/// Why the cluster cannot use nodes, if it cannot.
pub fn why_inactive(lineage: &Lineage) -> Option<Explanation> {
    if lineage
        .job()
        .is_some_and(|job| job.deployment_status.starts_with("Suspend") && job.ended().is_none())
    {
        return Some(explain::suspended("The RayJob is suspended"));
    }
    if lineage.service().is_some_and(|service| service.suspended) {
        return Some(explain::suspended("The RayService is suspended"));
    }
    if let Some(why) = why_finished(lineage) {
        return Some(why);
    }
    let cluster = &lineage.cluster;
    if cluster.spec.idle_suspend == Some(true) {
        return Some(explain::suspended(
            "The cluster is suspended because it was idle",
        ));
    }
    if cluster.is_suspended() && !cluster.marked_suspended {
        return Some(explain::suspended("The cluster is suspended"));
    }
    None
}

/// Why raygate cannot ask for this cluster as it is written.
pub fn why_unmanageable(lineage: &Lineage) -> Option<Explanation> {
    let cluster = &lineage.cluster;
    if let Some(problem) = &cluster.unreadable {
        return Some(explain::invalid_spec(problem));
    }
    cluster.excess().as_deref().map(explain::limit_exceeded)
}
