//! How far a round's requests have come.

use std::collections::BTreeSet;

use crate::claim::Terms;
use crate::claim::explain;
use crate::claim::observe::Facts;
use crate::claim::step::asking::{Cause, causes};
use crate::model::Strings;
use crate::model::pod_set::{Needs, PodSet, contested};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Request};
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Class;
use crate::provision::{self, Plan};
use crate::schedule::Verdict;

/// Whether pods can be released on it.
pub fn is_granted(request: &Request, class: &Class, facts: &Facts) -> bool {
    request.answer == Answer::Granted && node_selector(request, class, facts).is_ok()
}

/// The selector for the nodes of a grant, or the detail that the class needs and the grant lacks.
pub fn node_selector(request: &Request, class: &Class, facts: &Facts) -> Result<Strings, String> {
    let none = Strings::new();
    let details = facts
        .snapshot
        .request(&request.name)
        .map_or(&none, |object| &object.details);
    class.select_nodes(details)
}

pub fn explain(
    round: &WaitingRound,
    asking: &Asking,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
) -> Explanation {
    let class = &plan.class;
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
        return explain::no_answer(provision::short_name(&class.name), &needs, patience);
    }
    let verdict = facts.verdict(round);
    let wait = verdict.and_then(Verdict::wait);
    let lack = verdict.and_then(explain::lack);
    if let Some(Cause::Limit(limit)) = wait.map(|wait| &wait.cause) {
        let needs = Needs::of(contested(&round.pod_sets));
        return explain::no_capacity(
            class.title(),
            &needs,
            Some(&explain::over_limit(limit, lack)),
        );
    }
    // Only a verdict can tell the cause, and it comes in a moment. Asking again is no news.
    let is_repeat = repeats_a_refusal(round, asking, facts);
    let awaits_verdict = verdict.is_none() && asking.open().next().is_none();
    let is_said = matches!(round.why.reason, Reason::NoCapacity | Reason::Unsupported);
    if (awaits_verdict && is_still_true(&round.why)) || (is_said && is_repeat && wait.is_none()) {
        return round.why.clone();
    }
    let refused = if is_repeat {
        open.clone()
    } else {
        asking.refused().collect()
    };
    if !refused.is_empty() {
        return causes::explain(&refused, lack, round, plan, facts, terms);
    }
    if asking.requests.is_empty() {
        return match wait {
            _ if !round.attempts.current.refused.is_empty() => explain::no_capacity(
                class.title(),
                &needs,
                lack.or(causes::of_others(round)).as_deref(),
            ),
            Some(wait) => explain::queued(class.title(), &needs, wait.place, lack.as_deref()),
            None if is_still_true(&round.why) => round.why.clone(),
            None if round.is_start() => explain::waiting_for_pods(),
            None => explain::collecting_workers(),
        };
    }
    if open.is_empty()
        && asking.requests.iter().all(Request::is_booking)
        && asking.requests.len() == plan.requests.len()
        && round.attempts.spared.is_empty()
    {
        return explain::granted_and_booting(class.title(), &needs);
    }
    let waiting = explain::requested(class.title(), &needs);
    let mut granted = open
        .iter()
        .filter(|request| request.answer == Answer::Granted);
    if let Some(key) = granted.find_map(|request| node_selector(request, class, facts).err()) {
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

/// For the moment until the planner answers.
fn is_still_true(why: &Explanation) -> bool {
    !why.message.is_empty() && !why.reason.blocks() && why.reason != Reason::Exhausted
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
    let is_repeat = round.attempts.current.refusal().is_some() && asking.refused().next().is_none();
    let has_moved = before.attempts.current.domain != round.attempts.current.domain;
    let was_refused = matches!(before.why.reason, Reason::NoCapacity | Reason::Unsupported)
        || before
            .asking()
            .is_some_and(|asking| asking.refused().next().is_some());
    is_repeat
        && was_refused
        && (has_moved || awaited(&asking.requests) == awaited(before.requests()))
}

fn awaited(requests: &[Request]) -> BTreeSet<&String> {
    let ungranted = requests
        .iter()
        .filter(|request| request.answer != Answer::Granted);
    ungranted.map(|request| &request.fingerprint).collect()
}
