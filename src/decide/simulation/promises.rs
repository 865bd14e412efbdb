//! The seven promises of `docs/architecture.md`, as checks. Each violation starts with its promise's name.
//!
//! What raygate could not have known yet is judged by its view; all else by the true state.

use std::sync::Arc;
use std::time::Duration;

use super::world::{Weather, World};
use crate::api::claim::{Claim, ClaimStatus, Phase};
use crate::api::condition::{CAPACITY_GRANTED, Condition, SCALE_UP_PENDING, find, holds};
use crate::api::pod::Pod;
use crate::api::policy::{ClassKind, Hold, PolicySpec, ReleaseMode, ScaleUp, WhenExhausted};
use crate::api::round::{Ask, AskState, Round, Stage};
use crate::decide::{Decision, Settings, Snapshot, Write, decide};

macro_rules! promise {
    ($holds:expr, $($violation:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)*));
        }
    };
}

fn policy(view: &Snapshot) -> &PolicySpec {
    view.policy.as_deref().unwrap().as_ref().unwrap()
}

fn live(pods: &[Arc<Pod>]) -> impl Iterator<Item = &Pod> {
    pods.iter().map(Arc::as_ref).filter(|pod| pod.is_live())
}

fn cannot_use_nodes(view: &Snapshot) -> bool {
    let cluster = &view.lineage.cluster;
    let job_ended = view
        .lineage
        .job()
        .is_some_and(|job| job.status == "STOPPED" || job.deployment_status == "Failed");
    cluster.opt_in.is_none() || job_ended || (cluster.is_suspended() && !cluster.marked_suspended)
}

pub fn always(world: &World) -> Result<(), String> {
    for consumes in live(&world.state.pods).filter_map(|pod| pod.consumes.as_ref()) {
        let consumers = live(&world.state.pods)
            .filter(|pod| pod.consumes.as_ref() == Some(consumes))
            .count();
        let counted: u32 = world.records[&consumes.request]
            .pod_sets
            .iter()
            .map(|(_, count)| count)
            .sum();
        promise!(
            consumers <= counted as usize,
            "exact: {consumers} pods live on {}, which counts {counted}",
            consumes.request
        );
    }
    Ok(())
}

/// Other clusters wait while this one keeps its turn.
pub fn on_decision(view: &Snapshot, decision: &Decision) -> Result<(), String> {
    let status = decision
        .status
        .as_ref()
        .or_else(|| view.claim.as_ref()?.stored());
    let is_quick = |(round, ask): &(&Round, &Ask)| {
        matches!(ask.state, AskState::Unanswered | AskState::Accepted)
            && ClassKind::of(&ask.class) != ClassKind::Vendor
            && !round
                .shapes
                .iter()
                .any(|part| ask.shapes.contains(&part.id) && part.shape.has_accelerators())
    };
    let rounds = status.iter().flat_map(|status| &status.rounds);
    let asks = rounds.flat_map(|round| round.requests.iter().map(move |ask| (round, ask)));
    let quick: Vec<&String> = asks.filter(is_quick).map(|(_, ask)| &ask.name).collect();
    let asks_now =
        |write: &Write| matches!(write, Write::CreateRequest(new) if quick.contains(&&new.name));
    promise!(
        if decision.keeps_turn {
            !quick.is_empty()
        } else {
            !decision.writes.iter().any(asks_now)
        },
        "never stuck in silence: keeps_turn is {} while it awaits {quick:?}",
        decision.keeps_turn
    );
    Ok(())
}

pub fn on_status(world: &mut World, view: &Snapshot, status: &ClaimStatus) -> Result<(), String> {
    let before = view.claim.as_ref().unwrap().stored();
    if let Some(before) = before {
        let times = |status: &ClaimStatus| {
            status
                .conditions
                .iter()
                .map(|c| c.last_transition_time)
                .collect::<Vec<_>>()
        };
        let truths = |status: &ClaimStatus| {
            status
                .conditions
                .iter()
                .map(Condition::is_true)
                .collect::<Vec<_>>()
        };
        promise!(
            truths(before) != truths(status) || times(before) == times(status),
            "thrifty: a write changes only a timestamp"
        );
    }
    for round in status
        .rounds
        .iter()
        .filter(|round| round.seats().next().is_some())
    {
        let was_released = |old: &Round| old.id == round.id && !old.is_waiting();
        if !before.is_some_and(|before| before.rounds.iter().any(was_released)) {
            on_release(world, view, status, round)?;
        }
        world.chosen.extend(round.seats().map(String::from));
    }
    promise!(
        status
            .conditions
            .iter()
            .all(|c| !c.standing.reason.is_empty() && !c.standing.message.is_empty()),
        "never stuck in silence: a condition says nothing: {:?}",
        status.conditions
    );
    Ok(())
}

fn on_release(
    world: &World,
    view: &Snapshot,
    status: &ClaimStatus,
    round: &Round,
) -> Result<(), String> {
    let policy = policy(view);
    promise!(
        !cannot_use_nodes(view),
        "thrifty: a cluster that cannot use nodes is released"
    );
    if round.attempt.exhausted.is_some() && policy.when_exhausted == WhenExhausted::Release {
        return Ok(());
    }
    let chosen: Vec<&Pod> = live(&view.pods)
        .filter(|pod| round.seats().any(|seat| seat == pod.seat()))
        .collect();
    let has_gpus = |pod: &Pod| pod.footprint.as_shape().has_accelerators();
    let gpus_only = !policy.managed_resources.is_empty()
        || (ClassKind::of(&round.attempt.class) == ClassKind::Vendor
            && (view
                .lineage
                .cluster
                .groups
                .iter()
                .any(|group| group.accelerated)
                || chosen.iter().any(|pod| has_gpus(pod))));
    let records = || round.requests.iter().map(|ask| &world.records[&ask.name]);
    promise!(
        records().all(|record| record.granted),
        "held: round {} is released before all its grants",
        round.id
    );
    for pod in chosen.iter().filter(|pod| has_gpus(pod) || !gpus_only) {
        let sets = records().flat_map(|record| &record.pod_sets);
        let room: u32 = sets
            .filter(|(resources, _)| *resources == pod.footprint.as_shape().resources)
            .map(|(_, n)| n)
            .sum();
        let alike = chosen
            .iter()
            .filter(|other| other.footprint == pod.footprint)
            .count();
        promise!(
            alike <= room as usize,
            "held: {alike} pods like {} are released on grants for {room}",
            pod.meta.name
        );
    }
    if round.group.is_none()
        && policy
            .classes
            .iter()
            .all(|class| class.release == ReleaseMode::Together)
    {
        let is_out = |pod: &&Pod| {
            !pod.is_gated()
                || status
                    .rounds
                    .iter()
                    .flat_map(Round::seats)
                    .any(|seat| seat == pod.seat())
        };
        for group in &view.lineage.cluster.groups {
            let out = live(&view.pods)
                .filter(is_out)
                .filter(|pod| pod.group == group.name)
                .count();
            promise!(
                out as u64 >= group.pods,
                "held: the start is released without all of group {:?}",
                group.name
            );
        }
    }
    Ok(())
}

pub fn on_write(world: &World, view: &Snapshot, write: &Write) -> Result<(), String> {
    promise!(
        world.ever_opted_in,
        "harmless: {write:?} for a cluster that never opted in"
    );
    let (state, policy) = (&world.state, policy(view));
    let stored = state.claim.as_ref().and_then(|claim| claim.stored());
    match write {
        Write::Ungate(patch) => {
            let pod = &patch[0].pod;
            let others_are_out = live(&view.pods)
                .any(|other| !other.is_gated() || world.chosen.contains(other.seat()));
            let is_ordered = |claim: &Claim| {
                claim.is_release_pending() || claim.stored().is_some_and(|s| s.releasing)
            };
            let is_excepted = state.cluster.opt_in.is_none()
                || view.claim.as_deref().is_some_and(is_ordered)
                || (others_are_out && (pod.group.is_none() || policy.scale_up == ScaleUp::Bypass));
            promise!(
                world.chosen.contains(pod.seat()) || is_excepted,
                "held: {} is released in no round",
                pod.meta.name
            );
            let is_granted = patch[0]
                .consumes
                .as_ref()
                .is_none_or(|consumes| world.records[&consumes.request].granted);
            promise!(
                is_granted,
                "held: {} consumes a request that was never granted",
                pod.meta.name
            );
        }
        Write::CreateRequest(new) => {
            promise!(
                !cannot_use_nodes(view),
                "thrifty: a request for a cluster that cannot use nodes"
            );
            promise!(
                !world.records.contains_key(&new.name),
                "exact: the name {} is used again",
                new.name
            );
            let statuses = [stored, view.claim.as_ref().unwrap().stored()]
                .into_iter()
                .flatten();
            let is_suspended = statuses
                .flat_map(|status| &status.rounds)
                .any(|round| round.suspension.is_some());
            for (template, count) in new.pod_sets.iter().filter(|_| !is_suspended) {
                let is_alike = |pod: &&Pod| {
                    pod.footprint.as_shape().resources == world.template_shapes[template]
                };
                let waiting = live(&view.pods)
                    .filter(|pod| pod.is_gated())
                    .filter(is_alike)
                    .count();
                promise!(
                    *count as usize <= waiting,
                    "exact: {} counts {count} pods where {waiting} wait",
                    new.name
                );
            }
            // A lost claim's request that the cache does not show yet cannot be known.
            let known = state.requests.iter().filter(|r| {
                r.claim_uid == view.claim.as_ref().unwrap().meta.uid
                    || view.request(&r.meta.name).is_some()
            });
            for request in known {
                let is_listed = stored
                    .unwrap()
                    .rounds
                    .iter()
                    .flat_map(|round| &round.requests)
                    .any(|ask| ask.name == request.meta.name);
                promise!(
                    is_listed,
                    "exact: {} is made while its forerunner {} exists",
                    new.name,
                    request.meta.name
                );
            }
        }
        Write::Discard(pod) | Write::GiveBack(pod) => {
            let pod = state
                .pods
                .iter()
                .find(|other| other.meta.uid == pod[0].meta.uid)
                .unwrap();
            let is_failed_start =
                pod.group.is_some()
                    && !state.cluster.was_ready()
                    && stored.unwrap().rounds.iter().any(|round| {
                        round.group.is_none() && round.stage() == Some(Stage::Restarting)
                    });
            promise!(
                !pod.is_bound() || is_failed_start,
                "harmless: {} is deleted from its node",
                pod.meta.name
            );
            // KubeRay no longer looks at the replicas of a removed group.
            let sibling_runs = view.lineage.cluster.group(pod.group.as_deref()).is_some()
                && live(&view.pods).any(|other| other.is_sibling_of(pod) && other.is_bound());
            promise!(
                !sibling_runs || is_failed_start,
                "harmless: {} is deleted while its sibling runs",
                pod.meta.name
            );
        }
        Write::Suspend => {
            promise!(
                policy.hold == Hold::Suspend,
                "hands off: suspended without hold: Suspend"
            );
            promise!(
                live(&view.pods).all(|pod| !pod.is_bound()),
                "harmless: suspended with pods on nodes"
            );
        }
        Write::Resume => {
            promise!(
                world.suspended_by_raygate,
                "hands off: resumed a cluster that raygate did not suspend"
            );
        }
        Write::FailJob => {
            promise!(
                policy.when_exhausted == WhenExhausted::FailJob,
                "hands off: a job is failed without FailJob"
            );
            promise!(
                state.job.as_ref().unwrap().deployment_status == "Initializing",
                "harmless: a started job is failed"
            );
        }
        _ => {}
    }
    Ok(())
}

fn gave_up(world: &World) -> bool {
    world
        .state
        .claim
        .as_ref()
        .and_then(|claim| claim.stored())
        .is_some_and(|status| status.phase == Phase::Exhausted)
}

pub fn at_rest(world: &mut World) -> Result<(), String> {
    let view = world.snapshot();
    let later = decide(
        &view,
        &Settings::default(),
        world.now + Duration::from_hours(48),
    );
    promise!(
        later.status.is_none() && later.writes.is_empty() && later.conditions.is_none(),
        "thrifty: at rest it would still write {later:?}"
    );

    let state = &world.state;
    for request in &state.requests {
        let is_consumed = live(&state.pods).any(|pod| {
            pod.consumes
                .as_ref()
                .is_some_and(|c| c.request == request.meta.name)
        });
        let is_needed = ClassKind::of(&request.class) == ClassKind::Vendor
            && is_consumed
            && !cannot_use_nodes(&view);
        promise!(
            is_needed,
            "thrifty: request {} outlives its use",
            request.meta.name
        );
    }
    for template in &state.templates {
        promise!(
            state
                .requests
                .iter()
                .any(|r| r.templates.contains(&template.name)),
            "thrifty: template {} outlives its use",
            template.name
        );
    }

    let conditions = &state.cluster.conditions;
    if state.cluster.opt_in.is_none() {
        let is_clean = state.claim.is_none()
            && find(conditions, CAPACITY_GRANTED).is_none()
            && !state.cluster.marked_suspended;
        promise!(
            is_clean && live(&state.pods).all(|pod| !pod.is_gated()),
            "never stuck in silence: opting out left something"
        );
    } else if gave_up(world) {
        let says_so = !holds(conditions, CAPACITY_GRANTED) || holds(conditions, SCALE_UP_PENDING);
        promise!(
            says_so,
            "never stuck in silence: the policy gave up and no condition says so"
        );
    } else if !cannot_use_nodes(&view) {
        promise!(
            !state.cluster.is_suspended(),
            "never stuck in silence: the cluster stays suspended"
        );
        for pod in live(&state.pods) {
            let is_stuck = pod.is_gated() || (world.weather == Weather::Plenty && !pod.is_placed());
            promise!(
                !is_stuck,
                "never stuck in silence: {} does not run: {:?}",
                pod.meta.name,
                state.claim
            );
        }
        promise!(
            holds(conditions, CAPACITY_GRANTED),
            "never stuck in silence: a running cluster is not CapacityGranted"
        );
    }
    Ok(())
}

/// The two worlds went through the same storm; in the calm, one had a crash in every other pass.
pub fn restartable(clean: &World, crashed: &World) -> Result<(), String> {
    let result = |world: &World| {
        let cluster = &world.state.cluster;
        let running = |name: &Option<String>| {
            live(&world.state.pods)
                .filter(|p| p.group == *name && p.is_placed())
                .count() as u64
        };
        let whole: Vec<bool> = cluster
            .groups
            .iter()
            .map(|group| running(&group.name) >= group.pods)
            .collect();
        (whole, cluster.is_suspended(), world.state.job.clone())
    };
    // A crash costs a few seconds, which may be the ones that a deadline had left.
    let ran_out = |world: &World| {
        gave_up(world)
            || world
                .state
                .job
                .as_ref()
                .is_some_and(|job| job.ended().is_some())
    };
    promise!(
        ran_out(clean) || ran_out(crashed) || result(clean) == result(crashed),
        "restartable: {:?} without crashes, {:?} with them",
        result(clean),
        result(crashed)
    );
    Ok(())
}
