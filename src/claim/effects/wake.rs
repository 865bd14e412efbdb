//! When to look again if nothing else happens. Every timer that a step reads is listed here, and
//! the simulation stalls if one is not.

use crate::claim::observe::Succession;
use crate::claim::observe::{Facts, HeldPods, awaits_upgrade_until, occupied_until, stalls, tally};
use crate::claim::step::{collected_at, upgrade_deadline};
use crate::model::claim::Status;
use crate::model::request::{Answer, Request};
use crate::model::round::{HeldBy, Released, ReleasedRound, Waiting, WaitingRound};
use crate::model::terms::{Hold, Terms};
use crate::model::time::Moment;
use crate::provision::CACHE_LAG;

pub fn wake_at(
    status: &Status,
    pods: &HeldPods,
    facts: &Facts,
    terms: Option<&Terms>,
    of_quota: Option<Moment>,
) -> Option<Moment> {
    let Status { state, report } = status;
    let mut timers = Vec::from_iter(of_quota);
    for round in &state.waiting {
        timers.extend(of_waiting(round, facts, terms));
    }
    for round in &state.released {
        timers.extend(of_released(round, facts, terms));
    }
    for request in state.requests() {
        if request.answer == Answer::Unanswered && facts.snapshot.request(&request.name).is_none() {
            timers.push(request.asked_at + CACHE_LAG);
        }
    }
    for (_, stall) in stalls::stalls(facts) {
        timers.push(stalls::news_at(stall, facts));
        timers.extend(terms.map(|terms| stalls::deadline(stall, terms)));
    }

    if let Some(succession) = Succession::of_new(facts.snapshot, Some(state)) {
        timers.extend(upgrade_deadline(
            &succession,
            terms.unwrap_or(&Terms::default()),
        ));
    }
    let mut pods_missing_since = report.waiting_since;
    if state.started.is_some() {
        timers.extend(
            pods.worker_groups()
                .filter_map(|group| collected_at(state, group, pods, facts)),
        );
        pods_missing_since = facts
            .oldest_held_worker(state)
            .filter(|_| !pods.is_complete());
    }
    timers.extend(pods_missing_since.map(|since| since + facts.timers.no_answer));
    timers.into_iter().filter(|at| !facts.is_due(*at)).min()
}

fn of_waiting(round: &WaitingRound, facts: &Facts, terms: Option<&Terms>) -> Vec<Moment> {
    let mut timers = Vec::new();
    if let Some(since) = round.short_since {
        timers.extend([since + facts.timers.dip, since + facts.timers.no_answer]);
    }
    let Some(terms) = terms else {
        return timers;
    };
    if round.is_start() && round.held_by == HeldBy::Gates && terms.hold == Hold::Suspend {
        timers.push(round.opened_at + facts.timers.suspend);
    }
    match &round.state {
        Waiting::Exhausted { .. } => return timers,
        Waiting::Collecting | Waiting::Blocked => {}
        Waiting::BackingOff { until } => timers.push(*until),
        Waiting::Asking(asking) => {
            let class = terms.classes.get(round.attempts.current.position);
            timers.extend(class.and_then(|class| Some(asking.since + class.timeout?.0)));
            for request in &asking.requests {
                timers.extend(of_request(request, round, facts, terms));
            }
        }
    }
    timers.extend(terms.deadline.map(|deadline| round.opened_at + deadline.0));
    timers.extend(
        round
            .attempts
            .failures
            .skipped
            .iter()
            .filter_map(|class| class.until),
    );
    timers
}

fn of_request(
    request: &Request,
    round: &WaitingRound,
    facts: &Facts,
    terms: &Terms,
) -> Vec<Moment> {
    if request.answer == Answer::Unanswered {
        let patience = facts.timers.no_answer;
        let of_auto = facts
            .snapshot
            .attention
            .gives_up_at(request.asked_at, patience);
        let is_auto = round.attempts.current.ground.is_some();
        return [request.asked_at + patience]
            .into_iter()
            .chain(is_auto.then_some(of_auto))
            .collect();
    }
    let needs_nodes = request.is_booking() || request.awaits_its_nodes();
    let late_at = needs_nodes.then_some(request.asked_at + terms.schedule_timeout.0);
    late_at
        .into_iter()
        .chain(tally(request, &round.pod_sets, facts).changes_at)
        .collect()
}

fn of_released(round: &ReleasedRound, facts: &Facts, terms: Option<&Terms>) -> Vec<Moment> {
    let (dip_began, timeout) = match &round.state {
        Released::Placing(placing) => (
            placing.short_since,
            terms.map(|terms| terms.schedule_timeout),
        ),
        Released::Returning(returning) => (returning.free_since, None),
        Released::Leased
        | Released::Unwinding(_)
        | Released::Stalled(_)
        | Released::GivingBack(_) => return Vec::new(),
    };
    if let Some(since) = dip_began {
        return vec![since + facts.timers.dip];
    }
    let mut timers = vec![round.released_at + facts.timers.hand_over];
    timers.extend(awaits_upgrade_until(round, facts));
    timers.extend(occupied_until(round, facts).filter(|_| round.placing().is_none()));
    timers.extend(timeout.map(|timeout| round.released_at + timeout.0));
    timers
}
