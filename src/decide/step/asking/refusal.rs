//! Says why requests are refused. Capacity is blamed only once what raygate can see is ruled out.

use crate::advice;
use crate::backend::{Pace, Plan};
use crate::decide::explain;
use crate::decide::observe::Facts;
use crate::model::pod_set::{Needs, PodSet};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::Request;
use crate::model::round::WaitingRound;

pub fn explain(
    refused: &[&Request],
    round: &WaitingRound,
    plan: &Plan,
    facts: &Facts,
) -> Explanation {
    let is_refused = |set: &PodSet| refused.iter().any(|request| request.covers(set));
    let needs = Needs::of(round.pod_sets.iter().filter(|set| is_refused(set)));
    let class = &plan.class.name;

    if let Some(rule) = advice::inexpressible_rule(plan, &round.pod_sets, is_refused) {
        return Reason::Unsupported.says(format!("The request for {needs} is refused. {rule}"));
    }
    let shapes = plan
        .pod_sets()
        .filter(|set| is_refused(set))
        .map(|set| &set.shape);
    let nodes = facts.snapshot.nodes.as_deref();
    let mut words = refused.iter().filter_map(|request| request.words.as_ref());
    let vendors_cause = words.next().filter(|_| plan.backend.pace == Pace::Queued);
    let cause = match vendors_cause {
        Some(words) => Some(format!("It says: {} {}", words.reason, words.message)),
        None => nodes.and_then(|seen| advice::never_offered(shapes, seen)),
    };
    let why = explain::no_capacity(class, &needs, cause.as_deref());
    why.and_maybe(advice::preempts_nothing(plan, is_refused))
}
