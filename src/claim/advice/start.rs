//! How a cluster starts and ends, where that may not be what was meant.

use crate::model::gang::Gang;
use crate::model::kind::Kind;
use crate::model::pod_set::Needs;
use crate::model::terms::{ReleaseMode, Start, Terms};
use crate::names::clip;
use crate::provision::Plan;
use crate::ray::workload::{DRAIN_TIMEOUT, Upgrade, Workload};

/// What keeps `start: Minimum` from applying. `workload` is the kind that makes the cluster.
pub fn why_it_starts_whole(workload: Kind, gang: Option<&Gang>) -> Option<String> {
    let because = match (workload, gang) {
        (Kind::RayJob | Kind::RayCronJob, _) => {
            "KubeRay runs a RayJob only once all its workers run".to_owned()
        }
        (Kind::RayService, _) => {
            "a RayService takes traffic only once all its Serve replicas run, and raygate cannot \
             tell how many workers they need"
                .to_owned()
        }
        (_, Some(gang)) => format!("its pods have {gang}, and a part of them may never be bound"),
        (_, None) => return None,
    };
    Some(format!(
        "It starts whole despite start: Minimum, because {because}."
    ))
}

/// What these terms cannot do for such a cluster under this plan.
pub fn about_parts(workload: Kind, gang: Option<&Gang>, plan: &Plan, terms: &Terms) -> Vec<String> {
    let mut notes = Vec::new();
    if terms.start == Start::Minimum {
        notes.extend(why_it_starts_whole(workload, gang).or_else(|| plan.waits_at_full_size()));
    }
    if let Some(gang) = gang.filter(|_| plan.class.release == ReleaseMode::AsGranted) {
        notes.push(format!(
            "Its pods have {gang}, so they go together despite release: AsGranted."
        ));
    }
    notes.extend(gang.and_then(|gang| plan.about_scheduler(gang)));
    notes
}

pub fn keeps_its_accelerators(workload: &Workload, terms: &Terms) -> Option<String> {
    let held = Needs::of(&workload.pod_sets())
        .resources
        .only_accelerators();
    (workload.outlives_its_job && terms.yield_after_finish.is_none() && !held.is_empty()).then(
        || format!("The job keeps its {held} after it ends. Set shutdownAfterJobFinishes: true."),
    )
}

pub fn fails_requests(workload: &Workload, terms: &Terms) -> Option<String> {
    let groups = &workload.undrained_groups;
    let is_at_stake =
        !terms.max_unavailable.is_zero() && !matches!(workload.upgrade, Upgrade::None);
    (is_at_stake && !groups.is_empty()).then(|| {
        format!("An upgrade may evict workers of group {} (maxUnavailable), and their requests in flight may fail. Set {DRAIN_TIMEOUT} in their Ray container, below terminationGracePeriodSeconds.", clip(&groups.join(", "), 100))
    })
}
