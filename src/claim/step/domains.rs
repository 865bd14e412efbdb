//! `topology`: a round asks in one domain at a time, and the planner says in which.

use std::mem::take;

use super::journal::Journal;
use crate::claim::explain;
use crate::claim::observe::{Facts, open_domains};
use crate::model::attempts::Ground;
use crate::model::domain::Domain;
use crate::model::request::Request;
use crate::model::round::{Waiting, WaitingRound};
use crate::model::terms::{Class, Terms};
use crate::provision::{Plan, auto};
use crate::schedule::Seating;

pub fn note_purchases(round: &mut WaitingRound) {
    if round.attempts.current.domain.is_some() && round.requests().iter().any(Request::is_purchase)
    {
        round.attempts.current.has_bought_in_domain = true;
    }
}

/// Gives up all that the round has in its present domain. The first nodes that are left behind in
/// each domain count as one paid failure together. Accelerators count each time, where they are dropped.
pub fn enter(
    mut round: WaitingRound,
    domain: Option<&Domain>,
    journal: &mut Journal,
) -> WaitingRound {
    let (current, failures) = (&mut round.attempts.current, &mut round.attempts.failures);
    if current.domain.as_ref() == domain {
        return round;
    }
    let left = std::mem::replace(&mut current.domain, domain.cloned());
    if let Some(left) =
        left.filter(|_| take(&mut current.has_bought_in_domain) && failures.paid == 0)
    {
        let why = explain::nodes_left_behind(&left);
        journal.event(&why);
        (failures.paid, failures.last) = (1, Some(why));
    }
    if let Waiting::Asking(asking) = &mut round.state {
        asking.requests.clear();
    }
    round
}

/// The domains in which the class that the round has been asking has not failed.
pub fn unfailed<'t>(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &'t Terms,
) -> Vec<&'t Domain> {
    let mut open = open_domains(round, class, facts, terms);
    open.retain(|domain| !round.attempts.current.failed_in.contains(domain));
    open
}

/// Where a round goes on under that class. After a failure in one domain, the class is through
/// once the others have refused.
pub fn next<'t>(
    round: &WaitingRound,
    class: &Class,
    seating: Option<&Seating>,
    facts: &Facts,
    terms: &'t Terms,
) -> Option<&'t Domain> {
    let attempt = &round.attempts.current;
    let open = unfailed(round, class, facts, terms);
    let is_refused = |domain: &&Domain| attempt.refusal_in(Some(domain)).is_some();
    if !attempt.failed_in.is_empty()
        && open.iter().all(is_refused)
        && round
            .asking()
            .is_none_or(|asking| asking.open().next().is_none())
    {
        return None;
    }
    let present = open
        .iter()
        .copied()
        .find(|domain| Some(*domain) == attempt.domain.as_ref());
    given(seating, &open)
        .filter(|_| !round.has_accelerator_grant(terms))
        .or(present)
        .or_else(|| adopted(round, class, &open, terms))
        .or(open.first().copied())
}

/// Where a round begins under another class.
pub fn first<'t>(
    round: &WaitingRound,
    class: &Class,
    seating: Option<&Seating>,
    facts: &Facts,
    terms: &'t Terms,
) -> Option<&'t Domain> {
    let open = open_domains(round, class, facts, terms);
    adopted(round, class, &open, terms)
        .or(given(seating, &open))
        .or(open.first().copied())
}

/// The one that the planner names.
fn given<'t>(seating: Option<&Seating>, open: &[&'t Domain]) -> Option<&'t Domain> {
    let named = seating?.domain.as_ref()?;
    open.iter().copied().find(|domain| *domain == named)
}

/// A rebuilt claim knows its domain only by the requests that it has found.
fn adopted<'t>(
    round: &WaitingRound,
    class: &Class,
    open: &[&'t Domain],
    terms: &Terms,
) -> Option<&'t Domain> {
    let is_asked_in = |domain: &&Domain| {
        let class = auto::taken(class, Some(Ground::RequestsServe)).within(Some(domain));
        let plan = Plan::new(&round.pod_sets, &class, terms);
        let mut requests = round.requests().iter();
        plan.is_ok_and(|plan| requests.any(|request| plan.find(&request.fingerprint).is_some()))
    };
    let is_rebuilt = round.attempts.current.domain.is_none() && !round.requests().is_empty();
    open.iter()
        .copied()
        .filter(|_| is_rebuilt)
        .find(is_asked_in)
}
