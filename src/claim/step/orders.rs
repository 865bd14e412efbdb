//! `raygate retry` and `raygate release`, which reach the controller as annotations on the claim.

use std::collections::BTreeMap;

use super::journal::Journal;
use crate::claim::explain;
use crate::claim::observe::{Facts, HeldPods};
use crate::model::attempts::Attempts;
use crate::model::claim::State;
use crate::model::request::Answer;
use crate::model::round::{Asking, Waiting, WaitingRound};

/// Acts once on each new value of the two annotations.
pub fn take_new(mut state: State, facts: &Facts, journal: &mut Journal) -> State {
    let given = &facts.claim.orders;
    let is_new = |given: &Option<String>, taken: &Option<String>| given.is_some() && given != taken;
    if let Some(wait) = state
        .quota
        .as_mut()
        .filter(|_| is_new(&given.retry, &state.orders.retry))
    {
        // What admission adds to a pod may have changed.
        (wait.charges, wait.paused_until) = (BTreeMap::new(), None);
    }
    if is_new(&given.retry, &state.orders.retry) && !state.waiting.is_empty() {
        let rounds = state.waiting.into_iter();
        state.waiting = rounds.map(|round| retry(round, facts)).collect();
        journal.event(&explain::retried());
    }
    if is_new(&given.retry, &state.orders.retry) && state.halt().is_some() {
        journal.event(&explain::retried());
    }
    state
        .setback
        .take_if(|_| is_new(&given.retry, &state.orders.retry));
    state.releasing |= is_new(&given.release, &state.orders.release);
    state.orders.clone_from(given);
    state
}

/// A request that is granted, unanswered or in a queue is kept: asking afresh could lose its place.
fn retry(round: WaitingRound, facts: &Facts) -> WaitingRound {
    let mut kept = round.requests().to_vec();
    kept.retain(|request| request.answer != Answer::Refused);
    let mut attempts = Attempts::default();
    let mut state = Waiting::Collecting;
    if !kept.is_empty() {
        attempts.current.class_key = round.attempts.current.class_key;
        attempts.current.position = round.attempts.current.position;
        attempts.current.domain = round.attempts.current.domain;
        attempts.size = round.attempts.size;
        state = Waiting::Asking(Asking::new(facts.now, kept));
    }
    WaitingRound {
        opened_at: facts.now,
        attempts,
        state,
        ..round
    }
}

/// A release lasts until the cluster is whole, since one that was suspended or short of quota has
/// yet to get its pods.
pub fn release(mut state: State, pods: &HeldPods, facts: &Facts, journal: &mut Journal) -> State {
    if state.started.is_some() && !state.waiting.is_empty() {
        journal.event(&explain::released_by_order());
    }
    state.started.get_or_insert_with(explain::released_by_order);
    state.waiting.clear();

    let cluster = facts.cluster;
    let is_short = !pods.is_complete() && !pods.groups.is_empty();
    let more_will_come = cluster.marked_suspended || cluster.is_emptied() || is_short;
    state.releasing = more_will_come || !pods.wanted(&state, facts).is_empty();
    state
}
