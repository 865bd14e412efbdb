//! The start round: the whole cluster, released as one piece.

use super::attempt::{self, Outcome};
use super::census::{Census, Replica};
use super::placement::Doomed;
use super::{Pass, classes, release, suspend};
use crate::api::condition::{Reason, Standing};
use crate::api::policy::{Class, ReleaseMode};
use crate::api::round::{Ask, AskState, Part, Round, Stage};
use crate::api::time::Moment;

/// A cluster whose released pods are all gone or going starts again.
pub fn notice_restart(pass: &mut Pass, doomed: &Doomed) {
    if pass.status.started.is_none() || pass.status.releasing {
        return;
    }
    let seats = pass.status.seats();
    if pass
        .live_pods()
        .all(|pod| doomed.contains(pod.seat()) || pod.is_held(&seats))
    {
        pass.status.started = None;
        pass.status
            .rounds
            .retain(|round| matches!(round.stage(), Some(Stage::Replacing | Stage::Restarting)));
    }
}

/// Recognises a start that this claim did not hold: one from before the opt-in, an outage or a lost claim.
pub fn notice_unheld(pass: &mut Pass, census: &Census) {
    if pass.status.started.is_some() || pass.cluster.is_suspended() || pass.cluster.is_emptied() {
        return;
    }
    let head_is_out = pass
        .live_pods()
        .any(|pod| pod.group.is_none() && pod.round.is_some());
    let some_are_out = pass.live_pods().any(|pod| !pod.is_gated());
    let is_running =
        pass.is_first() && some_are_out && (head_is_out || pass.snapshot.lineage.is_in_use());
    if !is_running && (!census.is_complete() || census.waiting().next().is_some()) {
        return;
    }
    pass.status.rounds.retain(|round| !round.is_waiting_start());
    pass.status.started = Some(if pass.live_pods().any(|pod| pod.round.is_some()) {
        Reason::Granted.says("Capacity was granted, and the cluster is released.")
    } else if pass.live_pods().any(|pod| pod.passes_through()) {
        Reason::RequestedElsewhere
            .says("The pods consume someone else's ProvisioningRequest, or Kueue places them, so they pass through.")
    } else {
        Reason::NotHeld
            .says("The pods were started without raygate's hold. Pods that are added from now on are held.")
    });
}

pub fn hold<'a>(pass: &mut Pass<'a>, census: &mut Census<'a>) {
    let present =
        census.is_complete() && !pass.cluster.is_suspended() && !pass.cluster.is_emptied();
    pass.status
        .rounds
        .retain(|round| !round.is_waiting() || round.group.is_none());
    let position = pass.status.rounds.iter().position(Round::is_waiting_start);
    let mut round = match position {
        Some(position) => pass.status.rounds.remove(position),
        None if present => pass.new_round(None),
        None => return,
    };
    step(pass, &mut round, census, present);
    pass.status.rounds.insert(position.unwrap_or(0), round);
}

fn step<'a>(pass: &mut Pass<'a>, round: &mut Round, census: &mut Census<'a>, present: bool) {
    classes::notice_edit(pass, round, &pass.cluster.groups_digest());
    suspend::review(pass, round);
    let known = present || round.suspension.is_some();
    if present {
        replan(round, census.parts(census.waiting()));
    }
    if known {
        round.short_since = None;
    } else {
        let since = *round.short_since.get_or_insert(pass.now);
        if pass.is_due(since + pass.timers.dip) {
            // A grant is already paid for, and lapses by itself.
            let is_paid = |ask: &Ask| {
                matches!(
                    ask.state,
                    AskState::Granted | AskState::Lapsed | AskState::Revoked
                )
            };
            round
                .requests
                .retain(|ask| is_paid(ask) && !round.shapes.is_empty());
            if round.requests.is_empty() {
                (round.attempt.began_at, round.attempt.next_retry) = (None, None);
            }
        }
    }

    // A rebuilt round, or one that follows a failure, has not read its pods yet.
    let outcome = if round.shapes.is_empty() {
        Outcome::Waiting
    } else {
        attempt::advance(pass, round, known)
    };
    match outcome {
        Outcome::Granted(_) | Outcome::Abandoned if !present => round.suspension = None,
        Outcome::Granted(class) => {
            let granted = Reason::Granted.says(if round.requests.is_empty() {
                "No pod of the start needs a request under this policy.".to_owned()
            } else {
                format!("Class {} granted room for {}.", class.name, round.needs())
            });
            release_all(pass, round, census, Some(class), granted);
        }
        Outcome::Abandoned => release_all(pass, round, census, None, round.standing.clone()),
        Outcome::PartlyGranted(class) if class.release == ReleaseMode::AsGranted => {
            let is_worth_using = has_accelerator_grant(round);
            if present {
                release_granted_workers(pass, round, census, class);
            }
            if is_worth_using {
                round.suspension = None;
            } else {
                suspend::consider(pass, round, present);
            }
        }
        Outcome::Waiting | Outcome::PartlyGranted(_) => suspend::consider(pass, round, present),
    }
    if !known
        && round.attempt.exhausted.is_none()
        && (round.requests.is_empty() || matches!(outcome, Outcome::Granted(_)))
    {
        let absent = absent_pods(pass, census, round.short_since.unwrap_or(pass.now));
        if round.attempt.last_failure.is_none() || !absent.is(Reason::WaitingForPods) {
            round.standing = absent;
        }
    }
}

fn has_accelerator_grant(round: &Round) -> bool {
    let mut granted = round
        .requests
        .iter()
        .filter(|ask| ask.state == AskState::Granted)
        .flat_map(|ask| &ask.shapes);
    granted.any(|id| {
        round
            .shapes
            .iter()
            .any(|part| part.id == *id && part.shape.has_accelerators())
    })
}

pub fn replan(round: &mut Round, shapes: Vec<Part>) {
    if round.shapes != shapes {
        if !round.shapes.is_empty() {
            round.attempt.proven.clear();
            round.attempt.bottlenecks.clear();
        }
        round.shapes = shapes;
    }
}

fn release_all(
    pass: &mut Pass,
    round: &mut Round,
    census: &mut Census,
    class: Option<&Class>,
    how: Standing,
) {
    let replicas: Vec<_> = census
        .groups
        .iter_mut()
        .flat_map(|count| std::mem::take(&mut count.waiting))
        .collect();
    round.standing = how.clone();
    release::choose(pass, round, census, &replicas, class);
    pass.status.started = Some(how);
}

/// Splits the granted worker shapes off as a released round of their own. The head's shape stays.
fn release_granted_workers(pass: &mut Pass, round: &mut Round, census: &mut Census, class: &Class) {
    let head = census
        .groups
        .first()
        .and_then(|count| count.waiting.first())
        .map(|replica| replica[0]);
    let head_shape = head.map(|pod| census.shape_id(pod).to_owned());
    let mut granted: Vec<String> = round
        .requests
        .iter()
        .filter(|ask| attempt::is_granted(pass, ask, class))
        .flat_map(|ask| ask.shapes.clone())
        .collect();
    let shapes_of = |replica: &Replica| -> Vec<String> {
        replica
            .iter()
            .map(|pod| census.shape_id(pod).to_owned())
            .collect()
    };
    // A request is consumed whole and a replica is released whole, so shapes that share either stay together.
    let ties: Vec<Vec<String>> = census
        .waiting()
        .map(shapes_of)
        .chain(round.requests.iter().map(|ask| ask.shapes.clone()))
        .collect();
    granted.retain(|id| Some(id) != head_shape.as_ref());
    while let Some(tie) = ties.iter().find(|tie| {
        tie.iter().any(|id| granted.contains(id)) && !tie.iter().all(|id| granted.contains(id))
    }) {
        granted.retain(|id| !tie.contains(id));
    }
    let replicas: Vec<_> = census
        .waiting()
        .filter(|r| granted.contains(&shapes_of(r)[0]))
        .cloned()
        .collect();
    if replicas.is_empty() {
        return;
    }
    let mut early = Round {
        opened_at: round.opened_at,
        attempt: round.attempt.clone(),
        shapes: round
            .shapes
            .extract_if(.., |part| granted.contains(&part.id))
            .collect(),
        requests: round
            .requests
            .extract_if(.., |ask| ask.shapes.iter().any(|id| granted.contains(id)))
            .collect(),
        ..pass.new_round(None)
    };
    early.standing = Reason::Granted.says(format!(
        "Class {} granted room for {}.",
        class.name,
        early.needs()
    ));
    release::choose(pass, &mut early, census, &replicas, Some(class));
    pass.status.rounds.push(early);
}

/// Why the pods of the spec do not all wait at the gate, as has been so from `since`.
pub fn absent_pods(pass: &mut Pass, census: &Census, since: Moment) -> Standing {
    if let Some(failure) = pass.cluster.replica_failure() {
        // The API server's message names each new pod, and the condition would change with every try.
        let cause = failure
            .split_once("is forbidden: ")
            .map_or(failure, |(_, cause)| cause);
        return Reason::PodsMissing.says(format!(
            "KubeRay cannot create all the pods, so nothing is requested. Raise the quota or correct the template: {cause}"
        ));
    }
    if let Some(gate) = census.other_gate {
        return Reason::WaitingForOtherGates.says(format!(
            "Some pods also wait for the gate {gate}. Capacity is requested once its owner removes it."
        ));
    }
    if pass.is_due(since + pass.timers.no_answer) {
        return Reason::PodsMissing.says(
            "KubeRay has not created all the pods, so nothing is requested. Check the RayCluster's Events and that KubeRay runs.",
        );
    }
    waiting_for_pods()
}

pub fn waiting_for_pods() -> Standing {
    Reason::WaitingForPods.says("Waiting for KubeRay to create the pods.")
}
