//! `CapacityGranted` on a RayService, to which KubeRay never copies its pending cluster's conditions.

use crate::api::claim::{ClaimStatus, Needs};
use crate::api::condition::{self, CAPACITY_GRANTED, Condition, SCALE_UP_PENDING, Standing, TYPES};
use crate::api::lineage::Service;
use crate::api::time::Moment;

/// raygate's conditions on the service, if they must change. The claims are those of the clusters it names.
pub fn service_condition(
    service: &Service,
    active: Option<&ClaimStatus>,
    pending: Option<&ClaimStatus>,
    now: Moment,
) -> Option<Vec<Condition>> {
    // KubeRay starts its own conditions, and the timeout of a first start, only while the list is empty.
    if service
        .conditions
        .iter()
        .all(|condition| TYPES.contains(&condition.kind.as_str()))
    {
        return None;
    }
    let wanted: Vec<Condition> = verdict(service, active, pending)
        .map(|(holds, standing)| {
            Condition::new(CAPACITY_GRANTED, holds, standing, &service.conditions, now)
        })
        .into_iter()
        .collect();
    (!condition::agree(&service.conditions, &wanted)).then_some(wanted)
}

fn verdict(
    service: &Service,
    active: Option<&ClaimStatus>,
    pending: Option<&ClaimStatus>,
) -> Option<(bool, Standing)> {
    let of = |role: &str, name: &Option<String>, why: &Standing| {
        why.about(&format!(
            "{role} cluster {}",
            name.as_deref().unwrap_or_default()
        ))
    };
    let clusters = [
        ("Pending", &service.pending, pending),
        ("Active", &service.active, active),
    ];
    let with = |kind: &'static str| {
        let claims = clusters.iter();
        claims.filter_map(move |(role, name, claim)| {
            Some((role, name, condition::find(&(*claim)?.conditions, kind)?))
        })
    };
    if service.pending.is_some() && pending.is_none() && active.is_some() {
        let why = condition::Reason::WaitingForPods.says("Waiting for KubeRay to create it.");
        return Some((false, of("Pending", &service.pending, &why)));
    }
    let (role, name, start) = with(CAPACITY_GRANTED).next()?;
    // Each step of an incremental upgrade or its rollback is a scale-up of one of the two clusters.
    let step = with(SCALE_UP_PENDING)
        .find(|(.., step)| step.is_true() && service.is_upgrading_incrementally());
    let (holds, standing) = match step {
        Some((role, name, step)) if start.is_true() => (false, of(role, name, &step.standing)),
        _ => (start.is_true(), of(role, name, &start.standing)),
    };
    let both = active
        .zip(pending)
        .and_then(|(active, pending)| active.needs.clone().zip(pending.needs.as_ref()));
    Some(match both {
        Some((mut together, Needs { pods, resources })) => {
            together.pods = together.pods.saturating_add(*pods);
            together.resources.add(resources, 1);
            (
                holds,
                standing.and(&format!("Together the two clusters need {together}.")),
            )
        }
        None => (holds, standing),
    })
}
