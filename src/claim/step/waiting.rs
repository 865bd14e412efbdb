//! Takes a waiting round one step: asks, falls back or gives up. Starts and growth both come here.

use std::collections::BTreeMap;
use std::mem::take;

use super::classes::{self, Choice};
use super::journal::Journal;
use super::{asking, failure};
use crate::claim::advice;
use crate::claim::explain;
use crate::claim::observe::Facts;
use crate::model::claim::State;
use crate::model::devices::NO_TEMPLATES;
use crate::model::kind::Kind;
use crate::model::pod_set::PodSet;
use crate::model::reason::{Explanation, Reason};
use crate::model::refusal::{Ceiling, Refusal};
use crate::model::round::{Asking, Waiting, WaitingRound};
use crate::model::terms::{Class, Terms, WhenExhausted};
use crate::provision::{Plan, auto};

pub enum Outcome {
    Waiting,
    /// The class has granted some of the round's requests.
    PartlyGranted(Class),
    Granted(Class),
    /// The round is exhausted, and the terms say to release its pods all the same.
    Abandoned,
}

pub fn step(
    mut round: WaitingRound,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> (WaitingRound, Outcome) {
    // Released all the same, its pods would only hold their nodes again.
    let stays_held = round.is_exhausted() && terms.when_exhausted != WhenExhausted::Release;
    round
        .attempts
        .failures
        .not_before
        .take_if(|until| stays_held || facts.is_due(*until));
    if let Some(until) = round.attempts.failures.not_before {
        return later(round, Waiting::BackingOff { until });
    }
    let mut outcome = Outcome::Waiting;
    // The count may have been carried over, or have grown while there were no terms.
    if round.attempts.failures.paid >= terms.retry.paid_limit && !round.is_exhausted() {
        round.state = failure::state_after(&round.attempts.failures, terms);
    }
    if !round.is_exhausted() {
        (round, outcome) = try_a_class(round, facts, terms, journal);
    }
    if let Some(deadline) = terms.deadline
        && facts.is_due(round.opened_at + deadline.0)
        && !matches!(outcome, Outcome::Granted(_))
        && !round.is_exhausted()
    {
        let because = format!("the deadline of {deadline} passed");
        round.state = Waiting::Exhausted { because };
    }

    let Waiting::Exhausted { because } = &round.state else {
        return (round, outcome);
    };
    let failures = &round.attempts.failures;
    if terms.when_exhausted == WhenExhausted::Release {
        round.why = explain::released_when_exhausted(because, failures);
        return (round, Outcome::Abandoned);
    }
    round.why = explain::exhausted(because, failures);
    (round, Outcome::Waiting)
}

fn try_a_class(
    mut round: WaitingRound,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> (WaitingRound, Outcome) {
    classes::end_rests(&mut round, facts);
    let round = match classes::choose(&round, facts, terms) {
        Choice::Usable(usable) => {
            let mut round = classes::switch_to(round, &usable, facts, terms, journal);
            // Leaving a domain may have been the last paid failure.
            if round.attempts.failures.paid >= terms.retry.paid_limit {
                round.state = failure::state_after(&round.attempts.failures, terms);
                return (round, Outcome::Waiting);
            }
            match why_blocked(&round, &usable.plan, facts) {
                Some(why) => {
                    let why = why.and_maybe(auto::as_a_cause(round.attempts.current.ground));
                    round.enter(Waiting::Blocked, why)
                }
                None => return ask_when_due(round, &usable.plan, facts, terms, journal),
            }
        }
        Choice::Impossible(why) => round.enter(Waiting::Blocked, why),
        Choice::Resting { until } => {
            let why = explain::classes_rest(&round.attempts.failures);
            round.enter(Waiting::BackingOff { until }, why)
        }
        Choice::Spent => {
            let because = "every class failed in a way that only an edit can mend".to_owned();
            WaitingRound {
                state: Waiting::Exhausted { because },
                ..round
            }
        }
    };
    (round, Outcome::Waiting)
}

fn why_blocked(round: &WaitingRound, plan: &Plan, facts: &Facts) -> Option<Explanation> {
    let snapshot = facts.snapshot;
    // The pods have their claims, and their placeholders could not.
    let claiming = plan
        .pod_sets()
        .map(|set| &set.shape)
        .filter(|shape| shape.has_devices());
    let templates = snapshot.claim_templates.as_deref().unwrap_or(&NO_TEMPLATES);
    if let Some(missing) = advice::missing_claim_template(claiming, templates) {
        return Some(Reason::Unsupported.says(missing));
    }
    if let Some(why) = plan.obstacle() {
        return Some(why);
    }
    if plan.needs_request_api() && snapshot.absent.contains(&Kind::ProvisioningRequest) {
        return Some(explain::request_api_missing());
    }
    let missing = advice::missing_volume(&round.pod_sets, snapshot.volumes.as_ref()?);
    let mut reaches = round
        .pod_sets
        .iter()
        .flat_map(|set| set.shape.reaches(&snapshot.reaches));
    let obstacle = missing.or_else(|| reaches.find_map(|reach| reach.obstacle.clone()))?;
    Some(Reason::VolumeMissing.says(obstacle))
}

fn ask_when_due(
    mut round: WaitingRound,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> (WaitingRound, Outcome) {
    let is_short = round.short_since.is_some();
    let asking = match take(&mut round.state) {
        Waiting::Asking(asking) => asking::keep_planned(asking, plan),
        Waiting::BackingOff { until } if is_short || !facts.is_due(until) => {
            return later(round, Waiting::BackingOff { until });
        }
        _ if is_short => return later(round, Waiting::Collecting),
        _ => Asking::new(facts.now, Vec::new()),
    };
    let review = failure::review(asking, round.attempts, plan, &round.pod_sets, facts, terms);
    round.attempts = review.attempts;
    let reviewed = match review.failure {
        Some(found) => Err(found),
        None => asking::take_in_refusal(&mut round, review.asking, plan, facts, terms, journal),
    };
    let found = match reviewed {
        Ok(asking) => return asking::step(round, asking, plan, facts, terms, journal),
        Err(found) => found,
    };
    // Storing the failure wakes the cluster, and that decision begins with the next class.
    round.attempts = failure::charge(round.attempts, &found, facts, journal);
    let state = failure::state_after(&round.attempts.failures, terms);
    (round.enter(state, found.why), Outcome::Waiting)
}

fn later(round: WaitingRound, state: Waiting) -> (WaitingRound, Outcome) {
    let why = explain::will_ask_again(&round.attempts.failures);
    (round.enter(state, why), Outcome::Waiting)
}

/// Withdraws the requests and keeps the counters. An exhausted round stays exhausted.
pub fn pause(round: WaitingRound, state: Waiting, why: Explanation) -> WaitingRound {
    if round.is_exhausted() {
        return WaitingRound { why, ..round };
    }
    round.enter(state, why)
}

pub fn block_all(mut state: State, why: &Explanation) -> State {
    let block = |round| pause(round, Waiting::Blocked, why.clone());
    state.waiting = state.waiting.into_iter().map(block).collect();
    state
}

/// What was learnt of the order of asking does not carry over to other pods, nor a refusal to other shapes.
pub fn with_pod_sets(mut round: WaitingRound, pod_sets: Vec<PodSet>) -> WaitingRound {
    let spared = round.attempts.spared.clone();
    round.spare(BTreeMap::new());
    if !round.pod_sets.is_empty() && round.pod_sets != pod_sets {
        round.attempts.renewals.clear();
        let is_asked = |ceiling: &Ceiling| pod_sets.iter().any(|set| set.shape_id == ceiling.shape);
        let still_holds = |refusal: &Refusal| {
            !refusal.ceilings.is_empty() && refusal.ceilings.iter().all(is_asked)
        };
        round.attempts.current.refused.retain(still_holds);
    }
    round.pod_sets = pod_sets;
    round.spare(spared);
    round
}
