//! How far a round's requests have come.

use std::collections::BTreeSet;

use crate::decide::explain;
use crate::decide::observe::Facts;
use crate::model::pod_set::{Needs, PodSet};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Request};
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Class;

/// Whether pods can be released on it.
pub fn is_granted(request: &Request, class: &Class, facts: &Facts) -> bool {
    request.answer == Answer::Granted && missing_detail(request, class, facts).is_none()
}

/// The first detail that the class needs and the grant lacks.
fn missing_detail<'c>(request: &Request, class: &'c Class, facts: &Facts) -> Option<&'c String> {
    let object = facts.snapshot.request(&request.name);
    let mut needed = class.node_selector_from_details.values();
    needed.find(|key| object.is_none_or(|object| !object.details.contains_key(*key)))
}

pub fn explain(round: &WaitingRound, asking: &Asking, class: &Class, facts: &Facts) -> Explanation {
    let mut open: Vec<&Request> = asking.requests.iter().collect();
    open.retain(|request| !is_granted(request, class, facts));
    let is_awaited =
        |set: &&PodSet| open.is_empty() || open.iter().any(|request| request.covers(set));
    let needs = Needs::of(round.pod_sets.iter().filter(is_awaited));

    let patience = facts.timers.no_answer;
    let is_ignored = |request: &&Request| {
        request.answer == Answer::Unanswered && facts.is_due(request.asked_at + patience)
    };
    if open.iter().any(is_ignored) {
        return explain::no_answer(&class.name, &needs, patience);
    }
    if repeats_a_refusal(round, asking, facts) {
        return explain::no_capacity(&class.name, &needs);
    }
    let is_refused = |set: &&PodSet| asking.refused().any(|request| request.covers(set));
    let refused = Needs::of(round.pod_sets.iter().filter(is_refused));
    if refused.pods > 0 {
        return explain::no_capacity(&class.name, &refused);
    }

    let waiting = explain::requested(&class.name, &needs);
    let mut granted = open
        .iter()
        .filter(|request| request.answer == Answer::Granted);
    if let Some(key) = granted.find_map(|request| missing_detail(request, class, facts)) {
        return waiting.and(&format!(
            "The grant lacks the detail {key:?} that nodeSelectorFromDetails names."
        ));
    }
    let mut said = open.iter().filter_map(|request| request.words.as_ref());
    match said.find(|words| !words.message.is_empty()) {
        Some(words) => waiting.and(&format!("It says: {}", words.message)),
        None => waiting,
    }
}

/// Whether the round awaits just what it had been refused. The condition then stays as it is.
fn repeats_a_refusal(round: &WaitingRound, asking: &Asking, facts: &Facts) -> bool {
    let mut stored = facts
        .stored_state()
        .into_iter()
        .flat_map(|state| &state.waiting);
    let Some(before) = stored.find(|before| before.id == round.id) else {
        return false;
    };
    // The latest refusal is counted while its repeat is still to come.
    let repeats = round
        .attempts
        .current
        .refusals
        .saturating_sub(asking.repeat_at.is_some().into());
    repeats > 0
        && before.why.reason == Reason::NoCapacity
        && awaited(&asking.requests) == awaited(before.requests())
}

fn awaited(requests: &[Request]) -> BTreeSet<&String> {
    let ungranted = requests
        .iter()
        .filter(|request| request.answer != Answer::Granted);
    ungranted.map(|request| &request.fingerprint).collect()
}
