//! Copies the autoscaler's answers into the rounds.

use crate::claim::observe::{Facts, tally};
use crate::model::attempts::MOST_MISSES;
use crate::model::claim::State;
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Request};
use crate::model::round::Waiting;

pub fn read(mut state: State, facts: &Facts) -> State {
    for round in &mut state.waiting {
        let verdict = facts.verdict(round);
        if let Waiting::Asking(asking) = &mut round.state {
            for request in &mut asking.requests {
                super::asking::raise_ceilings(request, verdict, facts);
            }
            let has_missed = update_all(&mut asking.requests, &round.pod_sets, facts);
            let misses = &mut round.attempts.current.misses;
            *misses = MOST_MISSES.min(*misses + u32::from(has_missed));
            asking
                .requests
                .retain(|request| request.answer != Answer::Withdrawn);
        }
        super::domains::note_purchases(round);
    }
    for round in &mut state.released {
        update_all(&mut round.requests, &round.pod_sets, facts);
    }
    state
}

/// Returns whether a placeholder has missed the room that the ledger saw.
fn update_all(requests: &mut [Request], pod_sets: &[PodSet], facts: &Facts) -> bool {
    let mut has_missed = false;
    let is_open =
        |request: &&mut Request| request.answer != Answer::Withdrawn && !request.is_withdrawn;
    for request in requests.iter_mut().filter(is_open) {
        let tally = tally(request, pod_sets, facts);
        has_missed |= tally.has_missed;
        (request.answer, request.words) = (tally.answer, tally.words);
        (request.has_bought, request.failed_pods) = (tally.has_bought, tally.failed_pods);
    }
    has_missed
}
