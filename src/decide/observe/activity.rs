//! Clusters for which nothing is to be asked.

use crate::decide::explain;
use crate::model::reason::Explanation;
use crate::ray::lineage::Lineage;

/// Why the cluster cannot use nodes, if it cannot.
pub fn why_inactive(lineage: &Lineage) -> Option<Explanation> {
    if let Some(job) = lineage.job() {
        if let Some(state) = job.ended() {
            return Some(explain::job_ended(state));
        }
        if job.deployment_status.starts_with("Suspend") {
            return Some(explain::suspended("The RayJob is suspended"));
        }
    }
    if lineage.service().is_some_and(|service| service.suspended) {
        return Some(explain::suspended("The RayService is suspended"));
    }
    let is_abandoned = lineage.service().is_some() && lineage.role().is_none();
    if is_abandoned || lineage.owners.iter().any(|owner| owner.meta.deleting) {
        return Some(explain::superseded());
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
