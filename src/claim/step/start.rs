//! The start round: the whole cluster, released as one piece.

use super::journal::Journal;
use super::waiting::{self, Outcome};
use super::{early_release, edits, homes, minimum, purchases, release, submitter, suspension};
use crate::claim::observe::{Facts, HeldPods, being_deleted, fates};
use crate::claim::{FIRST_NEWS, explain};
use crate::model::attempts::Size;
use crate::model::claim::{Phase, State};
use crate::model::round::{Waiting, WaitingRound};
use crate::model::terms::{Class, ReleaseMode, Start, Terms};
use crate::model::time::Moment;

/// A cluster whose released pods are all gone or going starts again.
pub fn notice_restart(mut state: State, facts: &Facts) -> State {
    if state.started.is_none() || state.releasing {
        return state;
    }
    let chosen = state.chosen();
    let going = being_deleted(&state, facts);
    let are_gone = facts
        .live_pods()
        .all(|pod| going.contains(pod.short_uid()) || pod.is_held(&chosen));
    if are_gone && !may_return_alone(&state, facts) {
        state.started = None;
        state.waiting.clear();
        state
            .released
            .retain(|round| !fates(round, facts).is_empty());
    }
    state
}

/// A start is as old as its wait, and not as a cluster that was suspended or has run before.
pub fn note_age(mut state: State, facts: &Facts) -> State {
    let has_waited = facts.claim.stored().is_some_and(|before| {
        before.state.started.is_none() && before.report.phase != Phase::Inactive
    });
    if state.started.is_none() && state.waiting.is_empty() && !has_waited {
        let held = facts
            .live_pods()
            .filter(|pod| pod.is_gated() && facts.is_first());
        let began = held.map(|pod| pod.meta.created).min().unwrap_or(facts.now);
        // The pods of a small cluster are all there sooner, and that must not order those that are submitted together.
        let is_new =
            |seen_at: &Moment| began.max(*seen_at) <= facts.cluster.meta.created + FIRST_NEWS;
        let seen_at = facts
            .cluster
            .seen_at
            .filter(|at| facts.is_first() && is_new(at));
        state.queued_at = Some(seen_at.unwrap_or(began));
    }
    state
}

pub fn is_head_alone(facts: &Facts) -> bool {
    facts.cluster.pods() == 1 && facts.live_pods().all(|pod| pod.is_head())
}

/// A head with no workers cannot start in part, so it keeps its room like any other pod.
fn may_return_alone(state: &State, facts: &Facts) -> bool {
    let home = state.homes.iter().find(|home| home.group.is_none());
    let fits = |home| {
        facts
            .live_pods()
            .all(|pod| pod.is_gated() && homes::could_live_in(pod, home))
    };
    is_head_alone(facts) && facts.cluster.may_have_pods() && home.is_some_and(fits)
}

/// Recognises a start that this claim did not hold: before the opt-in, in an outage, or under a
/// claim that was lost.
pub fn notice_unheld(mut state: State, pods: &HeldPods, facts: &Facts) -> State {
    if state.started.is_some() || !facts.cluster.may_have_pods() {
        return state;
    }
    let head_was_released = facts
        .live_pods()
        .any(|pod| pod.is_head() && pod.round.is_some());
    let was_running = facts.is_first()
        && facts.live_pods().any(|pod| !pod.is_gated())
        && (head_was_released || facts.is_in_use());
    let nothing_waits = pods.is_complete() && pods.waiting().next().is_none();
    if !was_running && !nothing_waits {
        return state;
    }
    state.waiting.retain(|round| !round.is_start());
    state.started = Some(if facts.live_pods().any(|pod| pod.round.is_some()) {
        explain::started_earlier()
    } else if facts.live_pods().any(|pod| pod.passes_through()) {
        explain::requested_elsewhere()
    } else {
        explain::not_held()
    });
    state
}

pub fn step(
    mut state: State,
    pods: &HeldPods,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> State {
    let fewest = minimum::pods(pods, facts, terms);
    let is_cut_short = minimum::is_cut_short(pods, fewest.as_ref(), facts);
    let may_open = (pods.is_complete() || is_cut_short) && facts.cluster.may_have_pods();
    let stored = state.waiting.drain(..).find(WaitingRound::is_start);
    let round = match stored {
        Some(round) => round,
        None if may_open => purchases::open_round(&mut state, None, facts, terms, journal),
        None => return state,
    };
    let least = (terms.start == Start::Minimum).then(|| facts.cluster.min_pods());
    let round = edits::notice(round, &facts.cluster.groups_digest(), least, facts, terms);
    let round = suspension::review(round, facts, terms);
    let round = minimum::choose_size(round, pods, fewest.as_ref(), facts, terms, journal);

    let is_reduced = round.attempts.size == Size::Minimum;
    let pods = fewest.as_ref().filter(|_| is_reduced).unwrap_or(pods);
    let pods_exist = pods.is_complete() && facts.cluster.may_have_pods();
    let round = count_pods(round, pods_exist.then_some(pods), facts);

    // A rebuilt round, or one that follows a failure, may not have seen its pods yet.
    let (mut round, outcome) = if round.pod_sets.is_empty() {
        (before_its_pods(round), Outcome::Waiting)
    } else {
        waiting::step(round, facts, terms, journal)
    };

    let is_granted = matches!(outcome, Outcome::Granted(_));
    let mut needs_its_pods = true;
    match outcome {
        Outcome::Granted(class) if pods_exist => {
            round = submitter::without_its_room(round);
            round.why = release::explain_grant(&round, &class, facts, terms, journal);
            return release_all(state, round, Some(&class), pods, facts, journal);
        }
        Outcome::Abandoned if pods_exist => {
            round = submitter::without_its_room(round);
            return release_all(state, round, None, pods, facts, journal);
        }
        Outcome::Granted(_) => round.why = explain::waiting_for_pods(),
        Outcome::Abandoned => {}
        Outcome::PartlyGranted(class) if class.release == ReleaseMode::AsGranted => {
            needs_its_pods = round.has_accelerator_grant(terms);
            if pods_exist && facts.gang().is_none() {
                let early;
                (round, early) = early_release::split(round, &class, pods, facts, journal);
                state.released.extend(early);
            }
        }
        Outcome::Waiting | Outcome::PartlyGranted(_) => needs_its_pods = false,
    }
    let round = if needs_its_pods {
        suspension::end(round)
    } else {
        let may_begin = pods_exist && state.released.is_empty();
        suspension::consider(round, may_begin, facts, terms, journal)
    };
    state
        .waiting
        .push(explain_missing_pods(round, is_granted, pods, facts));
    state
}

/// `pods` are given if they all exist. A suspended round goes on with the shapes that it has read.
fn count_pods(mut round: WaitingRound, pods: Option<&HeldPods>, facts: &Facts) -> WaitingRound {
    if let Some(pods) = pods {
        round = waiting::with_pod_sets(
            round,
            submitter::with_its_room(pods.pod_sets(pods.waiting()), facts),
        );
    }
    if pods.is_some() || round.suspension().is_some() {
        round.short_since = None;
        return round;
    }
    let since = *round.short_since.get_or_insert(facts.now);
    if !facts.is_due(since + facts.timers.dip) {
        return round;
    }
    if let Waiting::Asking(asking) = &mut round.state {
        // A grant is already paid for, and lapses by itself.
        let knows_its_pods = !round.pod_sets.is_empty();
        asking
            .requests
            .retain(|request| request.answer.was_granted() && knows_its_pods);
    }
    let was_asking = matches!(round.state, Waiting::Asking(_) | Waiting::BackingOff { .. });
    if was_asking && round.requests().is_empty() {
        round.state = Waiting::Collecting;
    }
    round
}

fn before_its_pods(mut round: WaitingRound) -> WaitingRound {
    let last_failure = round.attempts.failures.last.clone();
    round.why = last_failure.unwrap_or_else(explain::waiting_for_pods);
    if round.state == Waiting::Blocked {
        round.state = Waiting::Collecting;
    }
    round
}

/// `class` is the one that granted it, if any did.
fn release_all(
    mut state: State,
    round: WaitingRound,
    class: Option<&Class>,
    pods: &HeldPods,
    facts: &Facts,
    journal: &mut Journal,
) -> State {
    state.started = Some(round.why.clone());
    let released = release::choose(round, pods.waiting(), class, pods, facts, journal);
    release::insert(state, released)
}

/// Missing pods are the news only while no answer is awaited, and no failure says more.
fn explain_missing_pods(
    mut round: WaitingRound,
    is_granted: bool,
    pods: &HeldPods,
    facts: &Facts,
) -> WaitingRound {
    let awaits_answers = !round.requests().is_empty() && !is_granted;
    let Some(since) = round
        .short_since
        .filter(|_| !awaits_answers && !round.is_exhausted())
    else {
        return round;
    };
    let routine = || {
        round
            .attempts
            .failures
            .last
            .is_none()
            .then(explain::waiting_for_pods)
    };
    if let Some(why) = pods.why_incomplete(since, facts).or_else(routine) {
        round.why = why;
        if round.state == Waiting::Blocked {
            round.state = Waiting::Collecting;
        }
    }
    round
}
