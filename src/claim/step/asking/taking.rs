//! A round of an upgrade gets its room from old workers. They stand where placeholders would.

use super::is_granted;
use crate::claim::explain::upgrade as explain;
use crate::claim::observe::{Facts, old_cluster};
use crate::claim::step::journal::Journal;
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Request};
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Terms;
use crate::model::upgrade::Taken;
use crate::provision::{Plan, is_exact};
use crate::schedule::Verdict;

/// The requests on which the round is released. `None` unless the planner's choice is still allowed.
pub fn grant(
    round: &WaitingRound,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> Option<Asking> {
    let (Verdict::Take(seating, victims), succession) =
        (facts.verdict(round)?, facts.succession()?)
    else {
        return None;
    };
    let old = old_cluster::offered_to(round, &succession, facts, terms)?;
    if old.exceeded(&old.named(victims)?).is_some()
        || seating.domain != round.attempts.current.domain
    {
        return None;
    }
    let mut asking = round.asking()?.clone();
    asking
        .requests
        .retain(|request| is_granted(request, &plan.class, facts));
    let is_left = |set: &&PodSet| !asking.requests.iter().any(|request| request.covers(set));
    let shape_ids: Vec<String> = plan
        .pod_sets()
        .filter(is_left)
        .map(|set| set.shape_id.clone())
        .collect();
    if !shape_ids.is_empty() {
        asking.requests.push(Request {
            name: journal.new_request_name(facts),
            asked_at: facts.now,
            shape_ids,
            ..plan.blank_request()
        });
    }
    // No pod consumes them. They only have the nodes for which the pods are nominated.
    for request in &mut asking.requests {
        request.answer = Answer::Withdrawn;
        request.seats = request
            .shape_ids
            .iter()
            .map(|id| (id.clone(), seating.of(id).to_vec()))
            .collect();
    }
    let pods = succession
        .old_workers()
        .filter(|pod| victims.contains(&pod.meta.name));
    journal.taken.extend(pods.map(|pod| Taken {
        uid: pod.short_uid().to_owned(),
        name: pod.meta.name.clone(),
        group: pod.group.clone().unwrap_or_default(),
        node: pod.node.clone().unwrap_or_default(),
        round: round.id.clone(),
        at: facts.now,
        is_evicted: false,
    }));
    Some(asking)
}

/// Why a round that cannot buy takes no old worker.
pub fn hindrance(round: &WaitingRound, facts: &Facts, terms: &Terms) -> Option<String> {
    let verdict = facts
        .verdict(round)
        .filter(|verdict| verdict.finds_no_room())?;
    let succession = facts.succession()?;
    if let Some(failure) = &succession.service.pending_failure {
        return Some(explain::application_failed(failure));
    }
    let old = old_cluster::offered_to(round, &succession, facts, terms)?;
    let Some(workers) = &verdict.wait()?.would_take else {
        let is_foreseen = is_exact(&round.pod_sets, &facts.snapshot.reaches);
        let why = if is_foreseen {
            explain::NONE_WOULD_DO
        } else {
            explain::CANNOT_FORESEE
        };
        return (!terms.max_unavailable.is_zero()).then(|| why.to_owned());
    };
    let (allowance, needed) = old.exceeded(&old.named(workers)?)?;
    let all = succession.upgrade.full_size();
    let value = succession.lacking(workers).max(1);
    Some(match &allowance.budget {
        Some(name) => explain::budget_forbids(name, allowance.pods, needed),
        None => explain::needs_more(value, terms.max_unavailable.of(all), all),
    })
}
