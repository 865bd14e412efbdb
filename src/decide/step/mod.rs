//! From the stored state to the next one. Each function takes a state or a round, and returns it.

mod answers;
mod asking;
mod classes;
mod early_release;
mod edits;
mod failure;
mod growth;
mod journal;
mod orders;
mod placing;
mod rebuild;
mod refill;
mod release;
mod start;
mod suspension;
mod unwinding;
mod waiting;

use std::mem::take;

pub use self::answers::CACHE_LAG;
pub use self::asking::is_worth_repeating;
pub use self::classes::current_plan;
pub use self::growth::collected_at;
use self::journal::Journal;
use super::decision::Measure;
use super::observe::{Facts, HeldPods};
use crate::model::claim::State;
use crate::model::reason::Explanation;
use crate::model::round::Released;
use crate::model::terms::Terms;

pub struct Stepped<'a> {
    pub state: State,
    /// As they are in that state.
    pub pods: HeldPods<'a>,
    pub events: Vec<Explanation>,
    pub measures: Vec<(String, Measure)>,
}

pub fn active<'a>(facts: &Facts<'a>, terms: &Terms, obstacle: Option<&Explanation>) -> Stepped<'a> {
    let state = facts.stored_state().cloned().unwrap_or_default();
    let mut journal = Journal::new(state.numbers);

    let state = rebuild::missing_rounds(state, facts, terms, &mut journal);
    let state = answers::read(state, facts);
    let state = orders::take_new(state, facts, &mut journal);
    let state = released_rounds(state, facts, terms, &mut journal);
    let state = start::notice_restart(state, facts);

    let pods = HeldPods::sort(&state, facts);
    let state = refill::vacant_places(state, &pods, facts);
    let pods = pods.still_waiting(&state);
    let state = waiting_rounds(state, &pods, facts, terms, obstacle, &mut journal);
    let pods = pods.still_waiting(&state);
    let bypass = obstacle.is_none() && growth::is_bypassed(facts, terms);

    Stepped {
        pods: without_request(pods, &state, facts, bypass),
        state: State {
            numbers: journal.numbers,
            ..state
        },
        events: journal.events,
        measures: journal.measures,
    }
}

/// A cluster that cannot use nodes has no rounds, and orders for it are void.
pub fn inactive(facts: &Facts) -> State {
    let stored = facts.stored_state();
    let state = State {
        started: stored.and_then(|state| state.started.clone()),
        numbers: stored.map(|state| state.numbers).unwrap_or_default(),
        orders: facts.claim.orders.clone(),
        ..State::default()
    };
    start::notice_restart(state, facts)
}

fn released_rounds(mut state: State, facts: &Facts, terms: &Terms, journal: &mut Journal) -> State {
    let mut failures = Vec::new();
    for mut round in take(&mut state.released) {
        if let Some(why) = placing::why_failed(&round, facts, terms) {
            let failure;
            (round, failure) = unwinding::begin(round, why, facts, terms, journal);
            failures.push(failure);
        }
        state.released.extend(match round.state.clone() {
            Released::Placing(placing) => placing::step(round, placing, facts, journal),
            Released::Leased => placing::lease(round, facts, journal),
            Released::Unwinding(_) => unwinding::step(round, facts, journal),
        });
    }
    for failure in failures {
        state = unwinding::open_successors(state, &failure, facts, terms, journal);
    }
    state
}

fn waiting_rounds(
    state: State,
    pods: &HeldPods,
    facts: &Facts,
    terms: &Terms,
    obstacle: Option<&Explanation>,
    journal: &mut Journal,
) -> State {
    if state.releasing {
        return orders::release(state, pods, facts, journal);
    }
    let state = start::notice_unheld(state, pods, facts);
    match obstacle {
        Some(why) => waiting::block_all(state, why),
        None if state.started.is_some() => growth::step(state, pods, facts, terms, journal),
        None => start::step(state, pods, facts, terms, journal),
    }
}

/// Marks the pods that belong to no round, and go all the same.
fn without_request<'a>(
    pods: HeldPods<'a>,
    state: &State,
    facts: &Facts<'a>,
    bypass: bool,
) -> HeldPods<'a> {
    if state.releasing {
        return pods.pass_all(state, facts);
    }
    if state.started.is_none() {
        return pods;
    }
    // Workers exit after a minute without a head, so a new one cannot wait for a request.
    let pods = pods.pass_head(state, facts);
    if bypass { pods.pass_workers() } else { pods }
}
