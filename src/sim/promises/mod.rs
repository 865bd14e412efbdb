//! The promises of `docs/architecture.md`, as checks. Each violation starts with its promise's name.
//!
//! They judge the world: pods, nodes and purchases. What raygate says of itself may make a check
//! stricter, and excuses nothing. Only what it could not have known yet is judged by its view.

macro_rules! promise {
    ($holds:expr, $($violation:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)*));
        }
    };
}

mod causes;
mod decisions;
mod giving_back;
mod harm;
mod placeholders;
mod queue;
mod rest;
mod statuses;
mod thrift;
mod upgrades;
mod writes;

pub use self::decisions::on_decision;
pub use self::giving_back::on_yield;
pub use self::harm::on_eviction;
pub use self::placeholders::on_removal;
pub use self::queue::{before_waiting, everybody_starts, on_asking, who_could_start};
pub use self::rest::{at_rest, same_result};
pub use self::statuses::on_status;
pub use self::thrift::in_trouble;
pub use self::upgrades::{
    is_on_trial, nothing_could_go_on, on_evictions, upgraded_or_old_and_whole,
};
pub use self::writes::on_write;
use super::Checked;
use super::world::World;
use crate::claim::Snapshot;
use crate::model::terms::Terms;
use crate::ray::lineage::Lineage;

pub fn always(world: &World) -> Checked {
    world.env.violation.clone().map_or(Ok(()), Err)?;
    upgrades::the_old_cluster_keeps_its_floor(world)?;
    for site in &world.sites {
        let pods = || site.objects.live_pods();
        for consumes in pods().filter_map(|pod| pod.consumes.as_ref()) {
            let name = &consumes.request;
            let consumers = pods().filter(|pod| pod.is_on_request(name)).count();
            let Some(record) = site.notes.requests.get(name) else {
                continue;
            };
            let counted: u32 = record.pod_sets.iter().map(|(_, count)| count).sum();
            promise!(
                consumers <= counted as usize,
                "exact: {consumers} pods live on {name}, which counts {counted}"
            );
        }
    }
    Ok(())
}

/// `None` while the policy is missing.
fn terms(view: &Snapshot) -> Option<&Terms> {
    Some(&view.policy.as_deref()?.as_ref().ok()?.terms)
}

fn is_finished(view: &Snapshot) -> bool {
    has_ended(&view.lineage)
}

fn has_ended(lineage: &Lineage) -> bool {
    let job_ended = lineage.job().is_some_and(|job| {
        job.status == "STOPPED" || ["Failed", "Complete"].contains(&&*job.deployment_status)
    });
    let is_abandoned = lineage.service().is_some() && lineage.role().is_none();
    job_ended || is_abandoned
}

fn cannot_use_nodes(view: &Snapshot) -> bool {
    let lineage = &view.lineage;
    let is_suspended = lineage.cluster.is_suspended() && !lineage.cluster.marked_suspended;
    lineage.opt_in().is_none() || is_finished(view) || is_suspended
}
