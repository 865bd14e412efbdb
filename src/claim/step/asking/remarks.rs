//! What a condition says besides how the round stands: where it asks, for how much, and what its
//! class cannot do.

use crate::claim::advice;
use crate::claim::explain;
use crate::claim::observe::{Facts, setting};
use crate::model::attempts::Size;
use crate::model::reason::{Explanation, Reason};
use crate::model::round::WaitingRound;
use crate::model::terms::Terms;
use crate::provision::{Plan, auto, reserve};

pub fn with_remarks(
    why: Explanation,
    round: &WaitingRound,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
) -> Explanation {
    let mut remarks = Vec::from_iter(about_domains(round, why.reason == Reason::Granted));
    if round.attempts.size == Size::Minimum {
        remarks.push(explain::AT_MINIMUM.to_owned());
    } else if round.is_start() {
        remarks.extend(advice::about_parts(
            facts.lineage.kind(),
            facts.gang(),
            plan,
            terms,
        ));
    }
    remarks.extend(
        (!round.attempts.spared.is_empty()).then(|| explain::upgrade::ASKS_FOR_THE_REST.to_owned()),
    );
    let ground = round.attempts.current.ground;
    remarks.extend(match why.reason {
        Reason::Granted => ground.map(auto::explain),
        _ => auto::as_a_cause(ground).filter(|_| why.reason.is_warning()),
    });
    remarks.extend(plan.claims_left_out(&round.pod_sets));
    remarks.extend(reserve::not_carried_over(&setting(
        round, plan, facts, terms,
    )));
    remarks.iter().fold(why, |why, remark| why.and(remark))
}

/// It stays the same while refusals are repeated in one domain after the other.
fn about_domains(round: &WaitingRound, is_granted: bool) -> Option<String> {
    let attempt = &round.attempts.current;
    let domain = attempt.domain.as_ref()?;
    let is_refused = attempt.refusal().is_some() && !is_granted;
    let tried = attempt
        .refused
        .iter()
        .filter_map(|refusal| refusal.domain.as_ref())
        .chain(&attempt.failed_in);
    let mut full: Vec<&str> = tried
        .filter(|other| is_refused || *other != domain)
        .map(|domain| domain.value.as_str())
        .collect();
    full.sort_unstable();

    let full = full.join(", ");
    Some(match (is_refused, full.is_empty()) {
        (true, _) => format!("Domains of {} with no room: {full}.", domain.key),
        (false, true) => format!("The domain is {domain}."),
        (false, false) => format!("The domain is {domain}, after no room in {full}."),
    })
}
