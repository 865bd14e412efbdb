//! Which requests a round has under its class, and in what order it makes them.

mod causes;
mod progress;
mod refusal;
mod remarks;
mod taking;

pub use self::progress::{is_granted, node_selector};
pub use self::refusal::{raise_ceilings, take_in as take_in_refusal};
pub use self::remarks::with_remarks;
use std::collections::BTreeMap;

use super::journal::Journal;
use super::waiting::Outcome;
use crate::claim::decision::Measure;
use crate::claim::observe::{Facts, is_committed, tally};
use crate::claim::{advice, explain};
use crate::model::attempts::MOST_MISSES;
use crate::model::pod_set::PodSet;
use crate::model::reason::Reason;
use crate::model::request::{Answer, Eviction, Request};
use crate::model::round::{Asking, Waiting, WaitingRound};
use crate::model::terms::Terms;
use crate::names::{self, digest};
use crate::provision::{Plan, PlannedRequest, is_exact};
use crate::schedule::{Cause, Seating, Verdict, Wait};

/// Withdraws the requests that no longer ask for the right thing.
pub fn keep_planned(mut asking: Asking, plan: &Plan) -> Asking {
    asking
        .requests
        .retain(|request| plan.find(&request.fingerprint).is_some());
    for request in &mut asking.requests {
        // A request that a rebuilt claim has adopted does not know them.
        let planned = plan.find(&request.fingerprint);
        request.shape_ids = planned.map(PlannedRequest::shape_ids).unwrap_or_default();
    }
    asking
}

pub fn step(
    mut round: WaitingRound,
    mut asking: Asking,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> (WaitingRound, Outcome) {
    let verdict = facts.verdict(&round);
    let attempt = &mut round.attempts.current;
    // What misled the ledger may have passed.
    if asking.open().next().is_none()
        && attempt
            .refusal()
            .is_some_and(|refusal| refusal.is_due(facts.now))
    {
        attempt.misses = 0;
    }
    if let Some(verdict) = verdict {
        round.attempts.current.exceeds_limit = verdict.exceeds_limit();
    }
    if let Some(wait) = verdict.and_then(Verdict::wait) {
        stand_back(&mut round, &mut asking, wait, plan, facts, journal);
    }
    round.state = Waiting::Asking(asking.clone());
    if let Some(taken) = taking::grant(&round, plan, facts, terms, journal) {
        round.state = Waiting::Asking(taken);
        round.spare(BTreeMap::new());
        return (round, Outcome::Granted(plan.class.clone()));
    }
    // The next decision has the plan for the new counts.
    if let Some(seating) = verdict
        .filter(|verdict| verdict.victims().is_none())
        .and_then(Verdict::seating)
        && seating.spared != round.attempts.spared
    {
        round.why = progress::explain(&round, &asking, plan, facts, terms);
        round.spare(seating.spared.clone());
        return (round, Outcome::Waiting);
    }
    let granted = asking
        .requests
        .iter()
        .filter(|request| is_granted(request, &plan.class, facts))
        .count();
    if granted == plan.requests.len()
        && round.attempts.spared.is_empty()
        && plan.lets_go(verdict, terms)
    {
        return (round, Outcome::Granted(plan.class.clone()));
    }

    let is_too_late = terms
        .deadline
        .is_some_and(|deadline| facts.is_due(round.opened_at + deadline.0));
    if let Some(verdict) = verdict.filter(|_| round.short_since.is_none() && !is_too_late) {
        ask(&round, &mut asking, verdict, plan, facts, journal);
    }
    // One that asks again keeps its place.
    if let Some(verdict) = verdict
        .filter(|verdict| verdict.wait().is_some() || round.attempts.current.refused.is_empty())
    {
        round.attempts.place = verdict.wait().map(|wait| wait.place.best());
        round.attempts.collecting = verdict.collected().to_vec();
    }

    let why = progress::explain(&round, &asking, plan, facts, terms);
    let why = why.and_maybe(taking::hindrance(&round, facts, terms));
    let why = with_remarks(why, &round, plan, facts, terms);
    let why = why.and_maybe(advice::lacks_timeout(
        terms,
        round.attempts.current.position,
    ));
    let may_go_in_part =
        granted > 0 && round.attempts.spared.is_empty() && !plan.awaits_nodes(terms);
    let outcome = if may_go_in_part {
        Outcome::PartlyGranted(plan.class.clone())
    } else {
        Outcome::Waiting
    };
    (round.enter(Waiting::Asking(asking), why), outcome)
}

/// Gives up what a round that must wait would keep from others.
fn stand_back(
    round: &mut WaitingRound,
    asking: &mut Asking,
    wait: &Wait,
    plan: &Plan,
    facts: &Facts,
    journal: &mut Journal,
) {
    if matches!(wait.cause, Cause::Limit(_)) && round.attempts.current.refusals == 0 {
        round.attempts.current.refusals = 1;
        journal.measure(&round.attempts, Measure::Denied(Reason::NoCapacity));
    }
    if wait.cause == Cause::Leaving || is_committed(asking, &round.pod_sets, plan, facts) {
        return;
    }
    refusal::give_back(&mut round.attempts, asking, plan);
    // Other pods have taken the room, so the ledger was not wrong.
    if round.attempts.current.misses < MOST_MISSES {
        round.attempts.current.misses = 0;
    }
    // The autoscaler looks at a refused request again by itself, and knows no order.
    for refused in &mut asking.requests {
        refused.is_withdrawn |= wait.cause == Cause::Behind;
    }
}

/// Makes the requests whose time has come. The autoscaler looks at a refused request again only
/// after up to ten minutes, but at a new one at once, so it is made afresh.
fn ask(
    round: &WaitingRound,
    asking: &mut Asking,
    verdict: &Verdict,
    plan: &Plan,
    facts: &Facts,
    journal: &mut Journal,
) {
    let Some(seating) = verdict.seating().filter(|seating| {
        seating.domain == round.attempts.current.domain && verdict.victims().is_none()
    }) else {
        return;
    };
    asking
        .requests
        .retain(|request| request.answer != Answer::Refused);
    for planned in next_to_ask(round, asking, seating, verdict.fits(), plan, facts) {
        asking.requests.push(new_request(
            planned, plan, &round.id, seating, facts, journal,
        ));
    }
    if seating.eviction == Eviction::Work && !asking.evicts_work() {
        journal.event(&explain::preempting(seating.seats.values().flatten()));
        journal.measure(&round.attempts, Measure::Evicted(Reason::Preempting));
    }
    for request in &mut asking.requests {
        request.evicts = if verdict.fits() {
            request.evicts.max(seating.eviction)
        } else {
            Eviction::Nobody
        };
    }
}

/// The order of asking. Each stage waits until those before it are promised their room.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// It would be refused again, and take the others with it.
    Refused,
    Cheap,
    /// No accelerator is bought for a cluster whose head fits nowhere.
    Costly,
    /// A grant that has lapsed or was given back goes last, so that its nodes are not bought again and again.
    Renewal,
}

fn next_to_ask<'p>(
    round: &WaitingRound,
    asking: &Asking,
    seating: &Seating,
    fits: bool,
    plan: &'p Plan,
    facts: &Facts,
) -> Vec<&'p PlannedRequest> {
    let refusal = round.attempts.current.refusal();
    let was_refused = |planned: &PlannedRequest| {
        let has_ceiling = |set: &PodSet| refusal?.ceiling_of(&set.shape_id);
        planned.pod_sets.iter().find_map(has_ceiling).is_some()
    };
    let stage = |planned: &PlannedRequest| match plan.is_costly(planned) {
        _ if round.attempts.renewals.contains(&planned.fingerprint) => Stage::Renewal,
        true => Stage::Costly,
        false if was_refused(planned) => Stage::Refused,
        false => Stage::Cheap,
    };
    let request = |planned: &PlannedRequest| {
        asking
            .requests
            .iter()
            .find(|request| request.fingerprint == planned.fingerprint)
    };
    let is_sure = fits && is_exact(&round.pod_sets, &facts.snapshot.reaches);
    let buys_nothing = |planned: &PlannedRequest| {
        let is_seated = |set: &PodSet| seating.of(&set.shape_id).len() >= set.count as usize;
        // A node that is held at each repeat would never scale down.
        let may_be_held = fits || stage(planned) != Stage::Renewal;
        is_sure || (may_be_held && plan.pins(seating) && planned.pod_sets.iter().all(is_seated))
    };
    let is_promised = |planned: &PlannedRequest| match request(planned) {
        Some(request) => tally(request, &round.pod_sets, facts).is_promised,
        None => buys_nothing(planned),
    };
    let is_deferred = |planned: &PlannedRequest| {
        planned
            .pod_sets
            .iter()
            .all(|set| seating.deferred.contains(&set.shape_id))
    };
    let due = || plan.requests.iter().filter(|planned| !is_deferred(planned));
    let current = due()
        .filter(|planned| !is_promised(planned))
        .map(stage)
        .min();
    let is_next = |planned: &&PlannedRequest| {
        request(planned).is_none() && (buys_nothing(planned) || Some(stage(planned)) == current)
    };
    due().filter(is_next).collect()
}

fn new_request(
    planned: &PlannedRequest,
    plan: &Plan,
    round_id: &str,
    seating: &Seating,
    facts: &Facts,
    journal: &mut Journal,
) -> Request {
    // A repeated request finds its templates under the same names.
    let template_name = |set: &PodSet| {
        let content = digest(&(&set.shape_id, &set.shape));
        names::child(&facts.cluster.meta.name, &format!("{round_id}-{content}"))
    };
    let shape_ids = planned.shape_ids();
    let ceilings = seating
        .ceilings
        .iter()
        .filter(|ceiling| shape_ids.contains(&ceiling.shape));
    Request {
        name: journal.new_request_name(facts),
        asked_at: facts.now,
        fingerprint: planned.fingerprint.clone(),
        ceilings: ceilings.cloned().collect(),
        templates: plan.described(planned).iter().map(template_name).collect(),
        words: causes::last_words(planned, plan, facts),
        shape_ids,
        ..plan.blank_request()
    }
}
