//! Sums the rounds up as a phase, conditions and Events.

use super::census::Census;
use super::{Pass, Refusal, start};
use crate::api::claim::Phase;
use crate::api::condition::{
    self, CAPACITY_GRANTED, Condition, PODS_PLACED, Reason, SCALE_UP_PENDING, Standing,
};
use crate::api::round::Stage;
use crate::api::time::Moment;

pub fn write_refused(refusal: &Refusal) -> Standing {
    Reason::WriteRefused.says(format!(
        "The API server refused raygate's write; it keeps trying. Check quota, admission rules and its permissions: {}",
        refusal.message
    ))
}

fn not_released() -> (bool, Standing) {
    (
        false,
        Reason::NotReleased.says("No pod is released before the start is granted."),
    )
}

fn no_scale_up() -> (bool, Standing) {
    (
        false,
        Reason::NoScaleUp.says("No added worker waits for capacity."),
    )
}

pub fn inactive(pass: &mut Pass, why: &Standing) {
    let (granted, placed) = match pass.status.started.clone() {
        Some(how) => ((true, how), placement(pass)),
        None => ((false, why.clone()), not_released()),
    };
    set(
        pass,
        Phase::Inactive,
        why.clone(),
        [granted, placed, no_scale_up()],
    );
}

pub fn active(pass: &mut Pass, census: &Census, obstacle: Option<Standing>) {
    if census.needs.is_some() {
        pass.status.needs.clone_from(&census.needs);
    }
    count_escapes(pass);
    let exhausted = pass
        .status
        .rounds
        .iter()
        .any(|round| round.is_waiting() && round.standing.is(Reason::Exhausted));
    let phase = |otherwise: Phase| {
        if exhausted {
            Phase::Exhausted
        } else {
            otherwise
        }
    };
    let refused = pass
        .snapshot
        .refusal
        .as_ref()
        .filter(|refusal| refusal.request.is_none())
        .map(write_refused);

    let Some(how) = pass.status.started.clone() else {
        let round = pass
            .status
            .rounds
            .iter()
            .find(|round| round.is_waiting_start())
            .map(|round| round.standing.clone());
        let why = obstacle
            .or(refused)
            .or(round)
            .unwrap_or_else(|| no_pods_yet(pass, census));
        return set(
            pass,
            phase(Phase::Held),
            why.clone(),
            [(false, why), not_released(), no_scale_up()],
        );
    };
    let placed = refused.map_or_else(|| placement(pass), |why| (false, why));
    let growth = growth(pass, census, obstacle);
    let (phase, summary) = match (&growth, &placed) {
        (Some(why), _) => (phase(Phase::Growing), why),
        (None, (false, why)) => (Phase::Placing, why),
        (None, (true, why)) => (Phase::Running, why),
    };
    set(
        pass,
        phase,
        summary.clone(),
        [
            (true, how),
            placed,
            growth.map_or_else(no_scale_up, |why| (true, why)),
        ],
    );
}

fn no_pods_yet(pass: &mut Pass, census: &Census) -> Standing {
    let stored = pass.claim.stored();
    let since = match stored.map(|status| &status.summary) {
        Some(summary) if summary.is(Reason::PodsMissing) => Moment::default(),
        Some(summary) if summary.is(Reason::WaitingForPods) => {
            pass.status.waiting_since.unwrap_or(pass.now)
        }
        _ => pass.now,
    };
    let why = start::absent_pods(pass, census, since);
    pass.status.waiting_since = why.is(Reason::WaitingForPods).then_some(since);
    why
}

fn placement(pass: &Pass) -> (bool, Standing) {
    let seats = pass.status.seats();
    if pass
        .live_pods()
        .all(|pod| pod.is_placed() || pod.is_held(&seats))
    {
        return (
            true,
            Reason::Placed.says("Every released pod is on a working node."),
        );
    }
    let placing = pass
        .status
        .rounds
        .iter()
        .filter(|round| round.stage() == Some(Stage::Placing));
    let handed_over = placing
        .map(|round| &round.standing)
        .find(|standing| standing.is(Reason::HandedOver));
    let waiting = || {
        Reason::WaitingForNodes.says(
            "Released pods wait for their nodes. If this lasts, read their Events with kubectl describe pod.",
        )
    };
    (false, handed_over.cloned().unwrap_or_else(waiting))
}

/// What added workers wait for, if any do.
fn growth(pass: &mut Pass, census: &Census, obstacle: Option<Standing>) -> Option<Standing> {
    let waiting = pass.status.rounds.iter().filter(|round| round.is_waiting());
    let worst = waiting.min_by_key(|round| {
        (
            !round.standing.is(Reason::Exhausted),
            !round.standing.is_warning(),
        )
    });
    if let Some(round) = worst {
        return Some(round.standing.about(&format!(
            "Group {}",
            round.group.as_deref().unwrap_or_default()
        )));
    }
    let seats = pass.status.seats();
    let held = pass
        .live_pods()
        .filter(|pod| pod.group.is_some() && pod.is_held(&seats));
    let oldest = held.map(|pod| pod.meta.created).min()?;
    if obstacle.is_some() {
        obstacle
    } else if census.waiting().next().is_some() {
        Some(Reason::WaitingForPods.says("Added workers are being collected into one request."))
    } else {
        (!census.is_complete()).then(|| start::absent_pods(pass, census, oldest))
    }
}

/// A pod that the webhook never saw is an escape if it is younger than the claim; older ones predate the opt-in.
fn count_escapes(pass: &mut Pass) {
    let since = pass.claim.meta.created;
    let escaped = pass
        .live_pods()
        .filter(|pod| pod.template.is_none() && !pod.is_gated() && pod.meta.created > since);
    let escaped = escaped.count().try_into().unwrap_or(u32::MAX);
    if escaped > pass.status.escaped_pods {
        pass.note(Reason::PodsEscaped.says(format!(
            "{escaped} pods were created without the gate, and are left to ordinary autoscaling. Either raygate's webhook \
             did not answer (see the chart's webhook.failClosed), or webhook.namespaceSelector leaves this namespace out."
        )));
    }
    pass.status.escaped_pods = escaped;
}

fn set(pass: &mut Pass, phase: Phase, summary: Standing, conditions: [(bool, Standing); 3]) {
    let before = std::mem::take(&mut pass.status.conditions);
    let last_noted = pass.status.history.last().map(|note| &note.standing.reason);
    let is_routine = [
        Reason::WaitingForPods,
        Reason::WaitingForNodes,
        Reason::Placed,
    ]
    .iter()
    .any(|r| summary.is(*r));
    if summary.reason != pass.status.summary.reason
        && last_noted != Some(&summary.reason)
        && !is_routine
    {
        pass.note(summary.clone());
    }
    if conditions[0].0 && !condition::holds(&before, CAPACITY_GRANTED) {
        pass.note(conditions[0].1.clone());
    }
    if !summary.is(Reason::WaitingForPods) {
        pass.status.waiting_since = None;
    }
    let kinds = [CAPACITY_GRANTED, PODS_PLACED, SCALE_UP_PENDING]
        .into_iter()
        .zip(conditions);
    pass.status.conditions = kinds
        .map(|(kind, (holds, why))| Condition::new(kind, holds, why, &before, pass.now))
        .collect();
    (pass.status.phase, pass.status.summary) = (phase, summary);
}
