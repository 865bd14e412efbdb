//! `topology`: a round stands in the queue in every domain, and asks in the one where it has a turn.

use super::journal::Journal;
use crate::backend::{self, Plan, auto};
use crate::decide::explain;
use crate::decide::observe::{
    Facts, alternatives, is_reserving, may_leave, other_domains, skip_of, suitable,
};
use crate::model::attempts::Ground;
use crate::model::domain::Domain;
use crate::model::request::Request;
use crate::model::round::WaitingRound;
use crate::model::terms::{Class, Terms};
use crate::queue::Permit;

/// An atomic grant does not say whether it bought a node, so it is taken to have.
pub fn note_purchases(mut round: WaitingRound) -> WaitingRound {
    let has_bought = |request: &Request| {
        let buys = backend::of(&request.class).buys_nodes() && !is_reserving(request);
        request.has_bought || (buys && request.answer.was_granted())
    };
    if round.attempts.current.domain.is_some() && round.requests().iter().any(has_bought) {
        round.attempts.current.has_bought_in_domain = true;
    }
    round
}

pub fn follow_turn(
    round: WaitingRound,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> WaitingRound {
    let has_turn = |other: &WaitingRound| {
        let permit = facts.standing(other).map(|standing| standing.permit);
        matches!(permit, Some(Permit::Turn(_))) && may_leave(&round, other, terms)
    };
    match alternatives(&round, facts, terms)
        .into_iter()
        .find(has_turn)
    {
        Some(other) => enter(round, other.attempts.current.domain.as_ref(), journal),
        None => round,
    }
}

/// Accelerators that are left behind count each time, where they are dropped. Other nodes are
/// bought at most once in each domain, and all of those count as one paid failure.
pub fn enter(
    mut round: WaitingRound,
    domain: Option<&Domain>,
    journal: &mut Journal,
) -> WaitingRound {
    let attempt = &round.attempts.current;
    if attempt.domain.as_ref() == domain {
        return round;
    }
    let failures = &mut round.attempts.failures;
    if let Some(left) = attempt
        .domain
        .as_ref()
        .filter(|_| attempt.has_bought_in_domain && failures.paid == 0)
    {
        let why = explain::nodes_left_behind(left);
        journal.event(&why);
        (failures.paid, failures.last) = (1, Some(why));
    }
    round.move_to(domain)
}

/// Where a round goes on under the class that it has been asking. `None` if that class is through.
pub fn next<'t>(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &'t Terms,
) -> Option<&'t Domain> {
    let attempt = &round.attempts.current;
    let others = other_domains(round, facts, terms);
    let is_through = |domain: &Domain| {
        let has_failed = attempt.tried.iter().any(|tried| tried.domain == *domain);
        let was_last = attempt.has_failed_somewhere() && others.is_empty();
        has_failed || (was_last && round.refusal().is_some())
    };
    let mut usable = suitable(round, class, facts, terms).into_iter();
    let present = usable.find(|domain| attempt.domain.as_ref() == Some(domain));
    match present {
        Some(domain) if !is_through(domain) => Some(domain),
        _ => adopted(round, class, &others, terms).or(others.first().copied()),
    }
}

/// Where a round begins under another class.
pub fn first<'t>(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &'t Terms,
) -> Option<&'t Domain> {
    let mut open = suitable(round, class, facts, terms);
    open.retain(|domain| skip_of(round, class, Some(domain)).is_none());
    adopted(round, class, &open, terms).or(open.first().copied())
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
