//! Says why requests are refused. Capacity is blamed only once what raygate can see is ruled out.

use crate::advice;
use crate::backend::{Pace, Plan, PlannedRequest};
use crate::decide::explain;
use crate::decide::observe::Facts;
use crate::model::pod_set::{Needs, PodSet};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Request, Shortage, Words};
use crate::model::round::WaitingRound;

pub fn explain(
    refused: &[&Request],
    round: &WaitingRound,
    plan: &Plan,
    facts: &Facts,
) -> Explanation {
    let is_refused = |set: &PodSet| refused.iter().any(|request| request.covers(set));
    let needs = Needs::of(round.pod_sets.iter().filter(|set| is_refused(set)));
    let class = plan.class.title();

    if let Some(rule) = advice::inexpressible_rule(plan, &round.pod_sets, is_refused) {
        return Reason::Unsupported.says(format!("The request for {needs} is refused. {rule}"));
    }
    let shapes = plan
        .pod_sets()
        .filter(|set| is_refused(set))
        .map(|set| &set.shape);
    let nodes = facts.snapshot.nodes.as_deref();
    let words = refused.iter().find_map(|request| request.words.as_ref());
    let unseen = || nodes.and_then(|seen| advice::never_offered(shapes, seen));
    let shortage = refused.iter().find_map(|request| request.shortage.as_ref());
    let cause = match (shortage, words) {
        (Some(Shortage::Limit), Some(words)) => Some(words.message.clone()),
        (Some(shortage), _) if shortage.blames_others() => {
            Some(explain::OTHERS_HOLD_ROOM.to_owned())
        }
        (_, Some(words)) if plan.backend.pace == Pace::Queued => Some(explain::quote(words)),
        _ => unseen(),
    };
    let why = explain::no_capacity(class, &needs, cause.as_deref());
    let is_quoted = matches!(
        shortage,
        Some(Shortage::Unexplained { .. } | Shortage::Rivals { .. })
    );
    why.and_maybe(words.filter(|_| is_quoted).map(explain::quote))
        .and_maybe(advice::preempts_nothing(plan, is_refused))
}

/// What a vendor's queue said of the request that this one repeats. It stands until the next answer.
pub fn last_words(planned: &PlannedRequest, plan: &Plan, facts: &Facts) -> Option<Words> {
    if plan.backend.pace != Pace::Queued {
        return None;
    }
    let is_repeated = |request: &&Request| {
        request.answer == Answer::Refused && request.fingerprint == planned.fingerprint
    };
    let repeated = facts.stored_state()?.requests().find(is_repeated)?;
    repeated.words.clone()
}

pub fn bought_in_vain(refused: &Request, round: &WaitingRound, plan: &Plan) -> Explanation {
    let why = explain::bought_in_vain(plan.class.title(), &refused.needs(&round.pod_sets));
    why.and_maybe(refused.words.as_ref().map(explain::quote))
}
