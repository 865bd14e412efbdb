//! An upgrade in a full pool.

use crate::model::reason::{Explanation, Reason};
use crate::model::time::Span;
use crate::model::upgrade::Taken;
use crate::ray::pod::Pod;
use crate::ray::stall::Stall;

fn workers(count: usize) -> String {
    format!("{count} old worker{}", if count == 1 { "" } else { "s" })
}

/// `allowed` is what the policy comes to now, for an old cluster of `all` workers.
pub fn needs_more(value: u32, allowed: u32, all: u32) -> String {
    let percent = value.saturating_mul(100).div_ceil(all.max(1)).min(100);
    format!(
        "It would fit with maxUnavailable: {value} (or {percent}%) in its CapacityPolicy, which now allows {allowed} of the {all} old workers to go."
    )
}

pub fn budget_forbids(name: &str, allowed: u32, needed: u32) -> String {
    format!(
        "It would fit without {}, but PodDisruptionBudget {name} allows {allowed} to go.",
        workers(needed as usize)
    )
}

pub const ASKS_FOR_THE_REST: &str =
    "It asks only for what the room of old workers would leave lacking.";
pub const NONE_WOULD_DO: &str = "It would not fit even without the old workers, so none is taken.";
pub const CANNOT_FORESEE: &str = "No old worker is taken for pods whose fit depends on other pods, on claimed devices or on new volumes.";

pub fn takes(count: usize) -> Explanation {
    Reason::Granted.says(match count {
        0 => "It has room that its upgrade took earlier.".to_owned(),
        _ => format!(
            "No node can be bought, so it takes the room of {} (maxUnavailable).",
            workers(count)
        ),
    })
}

pub fn awaits_victims(count: usize) -> Explanation {
    Reason::WaitingForNodes.says(format!(
        "Its pods start as soon as {} left. That room is held for them.",
        workers(count) + if count == 1 { " has" } else { " have" }
    ))
}

pub fn evicted(taken: &Taken) -> Explanation {
    Reason::TakenForUpgrade.says(format!(
        "Old worker {} on node {} was evicted for the upgrade (maxUnavailable).",
        taken.name, taken.node
    ))
}

pub fn made_way(count: usize) -> Explanation {
    Reason::TakenForUpgrade.says(format!(
        "The upgrade has the room of {} (maxUnavailable), and gives it back unless it comes up.",
        workers(count)
    ))
}

pub fn stalled(cause: &str) -> Explanation {
    Reason::UpgradeStalled.says(cause).and("The old cluster gets its room back. Edit the RayService, or ask an administrator to retry it.")
}

pub fn cannot_run(pod: &Pod, stall: &Stall) -> String {
    super::finding(pod, stall)
}

pub fn too_late(timeout: Span, has_traffic: bool) -> String {
    let goal = if has_traffic {
        "take more traffic"
    } else {
        "come up"
    };
    format!("The new cluster did not {goal} within {timeout} (scheduleTimeout).")
}

pub fn application_failed(failure: &str) -> String {
    format!("The Serve application {failure} failed to deploy on the new cluster.")
}

pub fn eviction_refused(message: &str) -> String {
    format!(
        "The API server refused to evict an old worker: {}.",
        message.trim_end_matches('.')
    )
}

pub fn rolled_back() -> Explanation {
    Reason::UpgradeCancelled
        .says("KubeRay is rolling the upgrade back, so the old cluster gets its room back.")
}

pub fn reverted() -> Explanation {
    Reason::UpgradeCancelled.says("The RayService has the active cluster's spec again, so raygate makes KubeRay forget this one.")
}
