//! After a failed placement: pods are deleted so that they come back gated, to a new round.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::failure::{self, Failure};
use super::journal::Journal;
use super::{minimum, placing};
use crate::claim::observe::{Facts, being_deleted, fates, members};
use crate::model::attempts::{Attempts, Size};
use crate::model::claim::State;
use crate::model::reason::Explanation;
use crate::model::round::{Released, ReleasedRound, Unwinding, Waiting, WaitingRound};
use crate::model::terms::{Terms, WhenIncomplete};
use crate::model::time::Moment;
use crate::ray::pod::Pod;

/// What a failed round leaves to its successors.
pub struct Legacy<'a> {
    opened_at: Moment,
    attempts: Attempts,
    why: Explanation,
    scope: Unwinding,
    is_paid: bool,
    members: Vec<&'a Arc<Pod>>,
}

pub fn begin<'a>(
    mut round: ReleasedRound,
    why: Explanation,
    facts: &Facts<'a>,
    terms: &Terms,
    journal: &mut Journal,
) -> (ReleasedRound, Legacy<'a>) {
    let members = members(&round, facts);
    let restarts = restarts(&round, facts, terms);
    let scope = if restarts {
        Unwinding::AllWorkers
    } else {
        Unwinding::PodsWithoutNode
    };
    let failure = Failure::new(
        why,
        !failure::has_met_stock_out(&round.requests, &round.pod_sets, facts),
    );
    round.attempts = failure::charge(round.attempts, &failure, facts, journal);
    round
        .requests
        .retain(|request| !restarts && placing::is_standing_lease(request));
    round.state = Released::Unwinding(scope);
    round.why = failure.why.clone();
    let legacy = Legacy {
        opened_at: round.opened_at,
        attempts: round.attempts.clone(),
        why: round.why.clone(),
        scope,
        is_paid: failure.paid,
        members,
    };
    (round, legacy)
}

/// Whether all the workers of this round are given back if it fails.
pub fn restarts(round: &ReleasedRound, facts: &Facts, terms: &Terms) -> bool {
    round.group.is_none()
        && terms.when_incomplete != WhenIncomplete::Keep
        && facts.may_restart()
        && !minimum::has_arrived(round, facts)
}

/// `None` once the round is no longer needed.
pub fn step(round: ReleasedRound, facts: &Facts, journal: &mut Journal) -> Option<ReleasedRound> {
    if fates(&round, facts).is_empty() {
        return placing::lease(round, &[], facts, journal);
    }
    Some(round)
}

/// Opens the rounds that the returning pods will join, with the failed one's counters and deadline.
pub fn open_successors(
    mut state: State,
    legacy: &Legacy,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> State {
    let going = being_deleted(&state, facts);
    let returns = |pod: &Pod| pod.is_gated() || going.contains(pod.short_uid());
    let goes_on_running = state.started.is_some()
        && legacy.scope == Unwinding::PodsWithoutNode
        && !facts.live_pods().all(|pod| returns(pod));
    if goes_on_running {
        let returning = legacy.members.iter().filter(|pod| returns(pod));
        let groups: BTreeSet<&String> = returning.filter_map(|pod| pod.group.as_ref()).collect();
        for group in groups {
            let mut round = succeed(journal.new_round(Some(group.clone()), facts), legacy, terms);
            round.attempts.size = Size::Fixed;
            state.waiting.push(round);
        }
        return state;
    }

    state.started = None;
    let start = match state.waiting.drain(..).find(WaitingRound::is_start) {
        Some(rest_of_start) if legacy.is_paid => bear_the_cost(rest_of_start, terms),
        Some(rest_of_start) => rest_of_start,
        None => succeed(journal.new_round(None, facts), legacy, terms),
    };
    state.waiting.push(start);
    state
}

fn succeed(round: WaitingRound, legacy: &Legacy, terms: &Terms) -> WaitingRound {
    WaitingRound {
        opened_at: legacy.opened_at,
        attempts: legacy.attempts.clone(),
        state: failure::state_after(&legacy.attempts.failures, terms),
        why: legacy.why.clone(),
        ..round
    }
}

/// The rest of a start that is released in parts keeps its place in the vendor's queue.
fn bear_the_cost(mut start: WaitingRound, terms: &Terms) -> WaitingRound {
    start.attempts.failures.paid += 1;
    if start.attempts.failures.paid >= terms.retry.paid_limit {
        let because =
            "too many attempts failed after nodes were granted (retry.paidLimit)".to_owned();
        start.state = Waiting::Exhausted { because };
    }
    start
}
