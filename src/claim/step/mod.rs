//! From the stored state to the next one. Each function takes a state or a round, and returns it.

mod answers;
mod asking;
mod classes;
mod domains;
mod early_release;
mod edits;
mod failure;
mod growth;
mod homes;
mod journal;
mod minimum;
mod orders;
mod placing;
mod purchases;
mod quota;
mod rebuild;
mod refill;
mod release;
mod returning;
mod setback;
mod start;
mod submitter;
mod suspension;
mod unwinding;
mod upgrade;
mod waiting;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

pub use self::classes::{after_its_rest, current_plan, plan_in};
pub use self::domains::unfailed;
pub use self::growth::collected_at;
use self::journal::Journal;
pub use self::unwinding::restarts;
pub use self::upgrade::deadline as upgrade_deadline;
use super::decision::{ClassName, Measure};
use super::observe::{Facts, HeldPods, members, why_finished, with_domains};
use crate::model::claim::State;
use crate::model::reason::Explanation;
use crate::model::round::{Placing, Released, ReleasedRound};
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::ray::pod::Pod;

pub struct Stepped<'a> {
    pub state: State,
    /// As they are in that state.
    pub pods: HeldPods<'a>,
    pub events: Vec<Explanation>,
    pub measures: Vec<(ClassName, Measure)>,
    /// When its wait for quota may change by itself.
    pub quota_changes_at: Option<Moment>,
}

impl<'a> Stepped<'a> {
    fn new(state: State, pods: HeldPods<'a>, journal: Journal) -> Self {
        Self {
            state: State {
                numbers: journal.numbers,
                ..state
            },
            pods,
            events: journal.events,
            measures: journal.measures,
            quota_changes_at: None,
        }
    }
}

/// Without `terms` there is an `obstacle`. Nothing that rests on them is then done: no default
/// takes their place.
pub fn active<'a>(
    facts: &Facts<'a>,
    terms: Option<&Terms>,
    obstacle: Option<&Explanation>,
) -> Stepped<'a> {
    let state = facts.stored_state().cloned().unwrap_or_default();
    let mut journal = Journal::new(state.numbers);

    // What has happened.
    let state = rebuild::missing_rounds(state, facts, terms, &mut journal);
    let state = answers::read(state, facts);
    let state = orders::take_new(state, facts, &mut journal);

    let state = upgrade::step(state, facts, terms, &mut journal);
    let halt = state.halt().cloned();
    let obstacle = halt.as_ref().or(obstacle);

    // Pods that have been released.
    let (mut state, failed) = released_rounds(state, facts, terms, &mut journal);
    if let Some(terms) = terms {
        state = setback::step(state, facts, terms, &mut journal);
    }
    let state = start::note_age(start::notice_restart(state, facts), facts);
    let (state, vacancies) = homes::update(state, facts);

    // Held pods that have room already.
    let pods = HeldPods::sort(&state, facts).without_the_taken(facts);
    let state = returning::fill(state, &vacancies, &pods, facts, &mut journal);
    let pods = pods.still_waiting(&state);
    let state = refill::vacant_places(state, &pods, facts);
    let pods = pods.still_waiting(&state);

    // Held pods whose quota another cluster must have first.
    let (wait, quota_changes_at) = quota::wait(&state, facts, terms);
    let state = State {
        quota: wait,
        ..state
    };
    let pods = pods.yield_quota(&state, facts);

    // Held pods that must ask.
    let narrowed = terms.map(|terms| with_domains(terms, &state, facts));
    let state = waiting_rounds(
        state,
        &pods,
        facts,
        narrowed.as_deref(),
        obstacle,
        &mut journal,
    );
    let state = upgrade::note_takings(state, &mut journal);
    let state = purchases::count_dropped(state, &failed, facts, terms, &mut journal);
    let bypass = obstacle.is_none() && terms.is_some_and(|terms| growth::is_bypassed(facts, terms));
    let pods = without_request(pods.still_waiting(&state), &state, facts, bypass);
    Stepped {
        quota_changes_at,
        ..Stepped::new(state, pods, journal)
    }
}

/// A cluster that cannot use more nodes keeps only the requests that its pods live on, and orders
/// for it are void.
pub fn inactive<'a>(facts: &Facts<'a>) -> Stepped<'a> {
    let stored = facts.stored_state().cloned().unwrap_or_default();
    let mut journal = Journal::new(stored.numbers);
    let state = State {
        waiting: Vec::new(),
        homes: Vec::new(),
        short_groups: BTreeMap::new(),
        orders: facts.claim.orders.clone(),
        releasing: false,
        quota: quota::after_the_end(&stored, facts),
        ..stored
    };
    let state = rebuild::missing_rounds(state, facts, None, &mut journal);
    let mut state = answers::read(state, facts);
    for round in take(&mut state.released) {
        state
            .released
            .extend(keep_lease(round, facts, &mut journal));
    }
    let mut state = start::notice_restart(state, facts);
    if why_finished(facts.lineage).is_none() {
        state = purchases::count_dropped(state, &[], facts, None, &mut journal);
    }
    let pods = HeldPods::default().yield_quota(&state, facts);
    Stepped::new(state, pods, journal)
}

/// A cluster may be resumed before KubeRay has deleted a pod. Those that have no node by then still
/// need their timeout.
fn keep_lease(round: ReleasedRound, facts: &Facts, journal: &mut Journal) -> Option<ReleasedRound> {
    let is_on_its_way = |pod: &&Arc<Pod>| !pod.is_gated() && !pod.is_placed();
    let is_placing = round.placing().is_some() && members(&round, facts).iter().any(is_on_its_way);
    let mut round = placing::lease(round, &[], facts, journal)?;
    if is_placing && why_finished(facts.lineage).is_none() {
        round.state = Released::Placing(Placing::default());
    }
    Some(round)
}

/// Also returns the ids of the rounds that have failed.
fn released_rounds(
    mut state: State,
    facts: &Facts,
    terms: Option<&Terms>,
    journal: &mut Journal,
) -> (State, Vec<String>) {
    let (mut failed, mut legacies) = (Vec::new(), Vec::new());
    for mut round in take(&mut state.released) {
        if let Some(terms) = terms
            && let Some(why) = placing::why_failed(&round, facts, terms)
        {
            let legacy;
            (round, legacy) = unwinding::begin(round, why, facts, terms, journal);
            failed.push(round.id.clone());
            legacies.push((legacy, terms));
        }
        let homes = &state.homes;
        state.released.extend(match round.state.clone() {
            Released::Placing(placing) => placing::step(round, placing, homes, facts, journal),
            Released::Returning(returning) => returning::step(round, returning, facts),
            Released::Leased => placing::lease(round, homes, facts, journal),
            Released::Unwinding(_) | Released::Stalled(_) | Released::GivingBack(_) => {
                unwinding::step(round, facts, journal)
            }
        });
    }
    for (legacy, terms) in legacies {
        state = unwinding::open_successors(state, &legacy, facts, terms, journal);
    }
    (state, failed)
}

fn waiting_rounds(
    state: State,
    pods: &HeldPods,
    facts: &Facts,
    terms: Option<&Terms>,
    obstacle: Option<&Explanation>,
    journal: &mut Journal,
) -> State {
    if state.releasing {
        return orders::release(state, pods, facts, journal);
    }
    let state = start::notice_unheld(state, pods, facts);
    match (obstacle, terms) {
        (Some(why), _) => waiting::block_all(state, why),
        (None, Some(terms)) if state.started.is_some() => {
            growth::step(state, pods, facts, terms, journal)
        }
        (None, Some(terms)) => start::step(state, pods, facts, terms, journal),
        (None, None) => state,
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
    // Workers exit after a minute without a head, so a new one cannot wait for a request.
    if state.started.is_none() || start::is_head_alone(facts) {
        return pods;
    }
    let pods = pods.pass_head(state, facts);
    if bypass { pods.pass_workers() } else { pods }
}
