//! The new cluster of an upgrade keeps count of the old workers that it takes, and gives their room back unless it comes up.

use std::sync::Arc;

use super::journal::Journal;
use super::{homes, setback};
use crate::claim::decision::Measure;
use crate::claim::explain::upgrade as explain;
use crate::claim::observe::{Facts, Succession, being_deleted, members, stalls};
use crate::model::attempts::Attempts;
use crate::model::claim::State;
use crate::model::reason::{Explanation, Reason};
use crate::model::round::Released;
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::model::upgrade::{Halt, Upgrade};
use crate::names::digest;
use crate::ray::pod::Pod;

/// Without `terms` the default timeouts apply, since the old cluster must not stay short for ever.
pub fn step(
    mut state: State,
    facts: &Facts,
    terms: Option<&Terms>,
    journal: &mut Journal,
) -> State {
    let Some(succession) = facts.succession() else {
        // Its sibling may only be missing from the cache.
        let active = facts
            .lineage
            .service()
            .and_then(|service| service.active.as_ref());
        state
            .upgrade
            .take_if(|upgrade| Some(&upgrade.from) != active);
        return state;
    };
    let default = Terms::default();
    let terms = terms.unwrap_or(&default);
    let mut upgrade = succession.upgrade.clone().into_owned();
    note_evictions(&mut upgrade, &succession, &state, journal);
    let basis = digest(&(
        succession.service.seen_generation,
        terms.schedule_timeout,
        terms.start_error_timeout,
        terms.max_unavailable,
    ));
    if let Some(halt) = &mut upgrade.halt {
        let is_ordered = facts
            .stored_state()
            .is_some_and(|before| before.orders != state.orders);
        // Pods that are made while the webhook is down have no gate.
        let (going, mut escaped) = (being_deleted(&state, facts), succession.on_trial());
        escaped.retain(|pod| !pod.is_gated() && !going.contains(pod.short_uid()));
        if is_ordered {
            halt.basis.clear();
        }
        // The record of what was taken is what holds the old cluster's room.
        let has_given_back = succession.giving_way().is_empty() && succession.awaited().is_empty();
        if halt.basis != basis && has_given_back {
            (upgrade.halt, upgrade.taken) = (None, Vec::new());
        } else if !escaped.is_empty() {
            state = give_back(state, &escaped, &halt.why, facts, journal);
        }
    } else if let Some(why) = why_halted(&succession, facts, terms) {
        state = give_back(state, &succession.on_trial(), &why, facts, journal);
        journal.event(&why);
        upgrade.halt = Some(Halt { why, basis });
    }
    State {
        upgrade: Some(upgrade),
        ..state
    }
}

/// A worker that was never evicted is forgotten with the round that wanted its room.
fn note_evictions(
    upgrade: &mut Upgrade,
    succession: &Succession,
    state: &State,
    journal: &mut Journal,
) {
    for taken in upgrade.taken.iter_mut().filter(|taken| !taken.is_evicted) {
        if succession.has_left(taken) {
            taken.is_evicted = true;
            journal.event(&explain::evicted(taken));
            journal.measure(
                &Attempts::default(),
                Measure::Evicted(Reason::TakenForUpgrade),
            );
        }
    }
    // An eviction that was made just before the halt may have yet to show.
    let is_halted = upgrade.halt.is_some();
    upgrade.taken.retain(|taken| {
        taken.is_evicted || is_halted || state.placing().any(|round| round.id == taken.round)
    });
}

/// Records what the rounds that have just been released take.
pub fn note_takings(mut state: State, journal: &mut Journal) -> State {
    journal
        .taken
        .retain(|taken| state.placing().any(|round| round.id == taken.round));
    if let Some(upgrade) = &mut state.upgrade {
        upgrade.taken.append(&mut journal.taken);
    }
    state
}

/// By when the upgrade must have moved on. `None` while the old cluster lacks nothing on its account.
pub fn deadline(succession: &Succession, terms: &Terms) -> Option<Moment> {
    let (service, upgrade) = (succession.service, &succession.upgrade);
    let since = upgrade.taken_at().filter(|_| {
        succession.stands() && (succession.is_taking() || !succession.owed().is_empty())
    })?;
    let next_move = service
        .traffic_moved_at
        .filter(|_| service.pending_has_traffic)
        .map(|at| at + service.traffic_interval);
    Some(next_move.map_or(since, |at| at.max(since)) + terms.schedule_timeout.0)
}

fn why_halted(succession: &Succession, facts: &Facts, terms: &Terms) -> Option<Explanation> {
    let (deadline, service) = (deadline(succession, terms)?, succession.service);
    if service.is_rolling_back() {
        return Some(explain::rolled_back());
    }
    let finding = |pod: &Arc<Pod>| Some(explain::cannot_run(pod, pod.stall.as_ref()?));
    let refusal = facts
        .snapshot
        .refusal
        .as_ref()
        .filter(|denial| denial.is_of_eviction);
    let too_late = || {
        let known = facts.live_pods().find_map(finding).unwrap_or_default();
        format!(
            "{} {known}",
            explain::too_late(terms.schedule_timeout, service.pending_has_traffic)
        )
    };
    let cause = refusal
        .map(|denial| explain::eviction_refused(&denial.message))
        .or_else(|| {
            service
                .pending_failure
                .as_deref()
                .map(explain::application_failed)
        })
        .or_else(|| {
            stalls::overdue(facts, terms)
                .into_iter()
                .rev()
                .find_map(finding)
        })
        .or_else(|| facts.is_due(deadline).then(too_late))?;
    Some(explain::stalled(&cause))
}

fn give_back(
    mut state: State,
    pods: &[&Arc<Pod>],
    why: &Explanation,
    facts: &Facts,
    journal: &mut Journal,
) -> State {
    state.released.retain(|round| {
        let is_under_way = matches!(round.state, Released::Placing(_) | Released::Returning(_));
        !is_under_way
            || !members(round, facts)
                .iter()
                .all(|member| member.is_gated() || pods.contains(member))
    });
    let out: Vec<&Arc<Pod>> = pods.iter().copied().filter(|pod| !pod.is_gated()).collect();
    state.released.push(setback::giving_back(
        &out,
        Released::GivingBack,
        why,
        facts,
        journal,
    ));
    homes::give_up(&mut state, &out);
    state
}
