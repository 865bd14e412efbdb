//! `CapacityGranted` on a RayService, to which KubeRay never copies its pending cluster's conditions.

use super::conditions::Verdict;
use crate::model::claim::Report;
use crate::model::condition::PODS_PLACED;
use crate::model::condition::{self, CAPACITY_GRANTED, Condition, SCALE_UP_PENDING, TYPES};
use crate::model::reason::Reason;
use crate::model::time::Moment;
use crate::ray::service::Service;

/// raygate's conditions on the service, if they must change. The reports are those of the clusters
/// that it names.
pub fn service_condition(
    service: &Service,
    active: Option<&Report>,
    pending: Option<&Report>,
    now: Moment,
) -> Option<Vec<Condition>> {
    let present = &service.conditions;
    // KubeRay starts its own conditions, and the timeout of a first start, only on an empty list.
    if present
        .iter()
        .all(|condition| TYPES.contains(&condition.kind.as_str()))
    {
        return None;
    }
    let wanted = verdict(service, active, pending)
        .map(|(holds, why)| Condition::new(CAPACITY_GRANTED, holds, why, present, now));
    condition::change(present, wanted.as_slice())
}

fn verdict(
    service: &Service,
    active: Option<&Report>,
    pending: Option<&Report>,
) -> Option<Verdict> {
    let title = |role: &str, name: &Option<String>| {
        format!("{role} cluster {}", name.as_deref().unwrap_or_default())
    };
    let pending_title = title("Pending", &service.pending);
    if service.pending.is_some() && pending.is_none() && active.is_some() {
        let why = Reason::WaitingForPods.says("Waiting for KubeRay to create it.");
        return Some((false, why.about(&pending_title)));
    }
    let clusters = [
        (pending_title, pending),
        (title("Active", &service.active), active),
    ];
    let verdicts = |kind: &'static str| {
        clusters.iter().filter_map(move |(title, report)| {
            let found = condition::find(&(*report)?.conditions, kind)?;
            Some((found.is_true(), found.why.about(title)))
        })
    };
    let (mut holds, mut why) = verdicts(CAPACITY_GRANTED).next()?;

    // A service that lacks workers says so, be they replacements or a step of an upgrade.
    if holds && let Some((_, step)) = verdicts(SCALE_UP_PENDING).find(|(is_pending, _)| *is_pending)
    {
        (holds, why) = (false, step);
    }
    if holds
        && let Some((_, stuck)) =
            verdicts(PODS_PLACED).find(|(_, why)| why.reason == Reason::CannotRun)
    {
        (holds, why) = (false, stuck);
    }
    if let Some(old) = active.and_then(|report| report.needs.as_ref())
        && let Some(new) = pending.and_then(|report| report.needs.as_ref())
    {
        why = why.and(&format!(
            "Together the two clusters need {}.",
            old.plus(new)
        ));
    }
    Some((holds, why))
}
