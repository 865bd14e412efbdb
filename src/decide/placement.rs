//! Sees released pods onto their nodes. A grant is not a node.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::failure::{self, Failure};
use super::{Measure, Pass, Write};
use crate::api::condition::{Reason, Standing};
use crate::api::pod::Pod;
use crate::api::policy::{ClassKind, WhenIncomplete};
use crate::api::round::{Ask, AskState, Round, Stage};

/// The seats of pods that are being deleted after a failed attempt.
pub type Doomed<'a> = BTreeSet<&'a str>;

/// What is to happen to the pods of released rounds.
#[derive(Default)]
struct Fates<'a> {
    hand_over: Vec<&'a Arc<Pod>>,
    let_go: Vec<&'a Arc<Pod>>,
    discard: Vec<&'a Arc<Pod>>,
    give_back: Vec<&'a Arc<Pod>>,
}

impl<'a> Fates<'a> {
    fn doomed(&self) -> Doomed<'a> {
        self.discard
            .iter()
            .chain(&self.give_back)
            .map(|pod| pod.seat())
            .collect()
    }
}

pub fn tend<'a>(pass: &mut Pass<'a>) -> (Doomed<'a>, Vec<Write>) {
    let mut fates = Fates::default();
    let mut failed = Vec::new();
    pass.retain_rounds(|pass, round| {
        let Some(stage) = round.stage() else {
            return true;
        };
        let seats: BTreeSet<&str> = round.seats().collect();
        let is_member =
            |pod: &&Arc<Pod>| pod.round.as_ref() == Some(&round.id) || seats.contains(pod.seat());
        let members: Vec<&Arc<Pod>> = pass.live_pods().filter(is_member).collect();
        match stage {
            Stage::Placed => keep_vendor_requests(pass, round, &members),
            Stage::Replacing | Stage::Restarting => clear(pass, round, &members, &mut fates),
            // With no request there is nothing to wait for but the patches.
            Stage::Placing if round.requests.is_empty() => members.iter().any(|pod| pod.is_gated()),
            Stage::Placing if members.iter().all(|pod| pod.is_placed()) => {
                finish(pass, round, &members)
            }
            Stage::Placing => {
                round.short_since = None;
                let Some(why) = overdue(pass, round, &members) else {
                    hand_over(pass, round, &members, &mut fates);
                    return true;
                };
                failed.push(fail(pass, round, &members, why));
                clear(pass, round, &members, &mut fates)
            }
        }
    });
    let doomed = fates.doomed();
    for (attempt, members, restart) in failed {
        succeed(pass, &attempt, &members, restart, &doomed);
    }
    let writes = [
        Write::for_pods(Write::HandOver, fates.hand_over),
        Write::for_pods(Write::LetGo, fates.let_go),
        Write::for_pods(Write::Discard, fates.discard),
        Write::for_pods(Write::GiveBack, fates.give_back),
    ];
    (doomed, writes.into_iter().flatten().collect())
}

fn consumers<'a, 'm>(
    ask: &'m Ask,
    members: &'m [&'a Arc<Pod>],
) -> impl Iterator<Item = &'a Arc<Pod>> + 'm {
    members.iter().copied().filter(|pod| {
        pod.consumes
            .as_ref()
            .is_some_and(|consumes| consumes.request == ask.name)
    })
}

/// Every member is placed. An upstream request would go on booking room, so it is deleted.
fn finish(pass: &mut Pass, round: &mut Round, members: &[&Arc<Pod>]) -> bool {
    let has_vacancy = members.len() < round.size() as usize;
    if has_vacancy
        && round
            .requests
            .iter()
            .all(|ask| ask.state == AskState::Granted)
    {
        let since = *round.short_since.get_or_insert(pass.now);
        if !pass.is_due(since + pass.timers.dip) {
            return true;
        }
    }
    let (placed_at, released_at) = (
        round.short_since.take(),
        round.release.as_ref().map(|release| release.at),
    );
    if !members.is_empty() {
        pass.measure(
            round,
            Measure::Placed(
                placed_at
                    .unwrap_or(pass.now)
                    .since(released_at.unwrap_or(pass.now)),
            ),
        );
    }
    set_stage(round, Stage::Placed);
    keep_vendor_requests(pass, round, members)
}

fn set_stage(round: &mut Round, stage: Stage) {
    round.shapes.iter_mut().for_each(|part| part.chosen.clear());
    round
        .release
        .iter_mut()
        .for_each(|release| release.stage = stage);
}

/// A vendor takes its nodes back with the request, and tells of a revocation on it.
fn keep_vendor_requests(pass: &mut Pass, round: &mut Round, members: &[&Arc<Pod>]) -> bool {
    for ask in round
        .requests
        .iter()
        .filter(|ask| ask.state == AskState::Revoked)
    {
        pass.note(revoked(ask));
    }
    round.requests.retain(|ask| {
        ClassKind::of(&ask.class) == ClassKind::Vendor
            && !matches!(ask.state, AskState::Revoked | AskState::Withdrawn)
            && consumers(ask, members).next().is_some()
    });
    !round.requests.is_empty()
}

fn revoked(ask: &Ask) -> Standing {
    Reason::CapacityRevoked.says(format!(
        "Class {} is taking back the nodes of request {}. The pods that replace them get a new request.",
        ask.class, ask.name
    ))
}

/// The autoscaler ignores a pod that consumes a request. Once the request is gone and the annotations are
/// off, it counts the nodes that are booting and buys only what is missing.
fn hand_over<'a>(
    pass: &mut Pass,
    round: &mut Round,
    members: &[&'a Arc<Pod>],
    fates: &mut Fates<'a>,
) {
    let released_at = round
        .release
        .as_ref()
        .map_or(pass.now, |release| release.at);
    for ask in round
        .requests
        .iter_mut()
        .filter(|ask| ClassKind::of(&ask.class) == ClassKind::Atomic)
    {
        let unbound: Vec<_> = consumers(ask, members)
            .filter(|pod| !pod.is_bound())
            .collect();
        if unbound.is_empty()
            || (ask.state == AskState::Granted && !pass.is_due(released_at + pass.timers.hand_over))
        {
            continue;
        }
        ask.state = AskState::Withdrawn;
        fates.hand_over.extend(unbound);
        if !round.standing.is(Reason::HandedOver) {
            round.standing = Reason::HandedOver.says(
                "Some released pods still have no node, so they are left to ordinary autoscaling. Look for a \
                 stock-out in the autoscaler's log, and for other pods that took the room.",
            );
            pass.note(round.standing.clone());
        }
    }
}

fn overdue(pass: &mut Pass, round: &Round, members: &[&Arc<Pod>]) -> Option<Standing> {
    let is_gone = |ask: &&Ask| {
        ClassKind::of(&ask.class) == ClassKind::Vendor
            && matches!(ask.state, AskState::Revoked | AskState::Withdrawn)
            && consumers(ask, members).any(|pod| !pod.is_bound())
    };
    if let Some(ask) = round.requests.iter().find(is_gone) {
        return Some(revoked(ask));
    }
    let timeout = pass.policy.schedule_timeout;
    pass.is_due(round.release.as_ref()?.at + timeout.0).then(|| {
        Reason::ScheduleTimeout.says(format!(
            "{} of {} released pods were not on a working node after {timeout}. The pool of class {} may be out \
             of stock: add a fallback class, or raise scheduleTimeout.",
            members.iter().filter(|pod| !pod.is_placed()).count(),
            members.len(),
            round.attempt.class
        ))
    })
}

/// Returns the charged attempt for the rounds that follow, the members, and whether the start is given back.
fn fail<'a>(
    pass: &mut Pass,
    round: &mut Round,
    members: &[&'a Arc<Pod>],
    standing: Standing,
) -> (Round, Vec<&'a Arc<Pod>>, bool) {
    let restart = round.group.is_none()
        && pass.policy.when_incomplete == WhenIncomplete::Restart
        && !pass.snapshot.lineage.is_in_use();
    let mut requests = std::mem::take(&mut round.requests);
    failure::charge(
        pass,
        round,
        Failure {
            standing,
            paid: true,
            needs_edit: false,
        },
    );
    set_stage(
        round,
        if restart {
            Stage::Restarting
        } else {
            Stage::Replacing
        },
    );
    let charged = round.clone();
    // Pods that stay on a vendor's nodes would lose them with the request.
    requests.retain(|ask| {
        !restart
            && ClassKind::of(&ask.class) == ClassKind::Vendor
            && !matches!(ask.state, AskState::Revoked | AskState::Withdrawn)
    });
    round.requests = requests;
    (charged, members.to_vec(), restart)
}

/// Deletes what a failed attempt leaves, so that it comes back gated. Returns whether the round is still needed.
fn clear<'a>(
    pass: &mut Pass<'a>,
    round: &mut Round,
    members: &[&'a Arc<Pod>],
    fates: &mut Fates<'a>,
) -> bool {
    let restart = round.stage() == Some(Stage::Restarting) && !pass.snapshot.lineage.is_in_use();
    let mut busy = false;
    for pod in members.iter().filter(|pod| !pod.is_gated()) {
        // KubeRay deletes all the hosts of a replica when one goes.
        let sibling_runs = || {
            pass.live_pods()
                .any(|other| other.is_sibling_of(pod) && other.is_bound())
        };
        let fate = match (restart && pod.group.is_some(), pod.is_placed()) {
            (true, _) => &mut fates.give_back,
            (false, true) => continue,
            (false, false) if !pod.is_bound() && !sibling_runs() => &mut fates.discard,
            (false, false) => &mut fates.let_go,
        };
        fate.push(pod);
        busy = true;
    }
    if !busy {
        set_stage(round, Stage::Placed);
    }
    busy || keep_vendor_requests(pass, round, members)
}

/// Opens the rounds that the returning pods will join, with the failed round's counters and deadline.
fn succeed(pass: &mut Pass, failed: &Round, members: &[&Arc<Pod>], restart: bool, doomed: &Doomed) {
    let survives = pass
        .live_pods()
        .any(|pod| !pod.is_gated() && !doomed.contains(pod.seat()));
    let mut groups: BTreeSet<Option<String>> = BTreeSet::new();
    if restart || !survives || pass.status.started.is_none() {
        pass.status.started = None;
        pass.status
            .rounds
            .retain(|round| !round.is_waiting() || round.group.is_none());
        groups.insert(None);
    } else {
        let returning = members
            .iter()
            .filter(|pod| pod.is_gated() || doomed.contains(pod.seat()));
        groups.extend(
            returning
                .filter(|pod| pod.group.is_some())
                .map(|pod| pod.group.clone()),
        );
    }
    for group in groups {
        if let Some(start) = pass
            .status
            .rounds
            .iter_mut()
            .find(|round| group.is_none() && round.is_waiting_start())
        {
            // The rest of a start that is released in parts keeps its place in the queue, and bears the cost.
            start.attempt.paid_failures += 1;
            if start.attempt.paid_failures >= pass.policy.retry.paid_limit {
                failure::exhaust(
                    start,
                    "too many attempts failed after nodes were granted (retry.paidLimit)".into(),
                );
            }
            continue;
        }
        let (opened_at, standing, attempt) = (
            failed.opened_at,
            failed.standing.clone(),
            failed.attempt.clone(),
        );
        let successor = Round {
            opened_at,
            standing,
            attempt,
            ..pass.new_round(group)
        };
        pass.status.rounds.push(successor);
    }
}
