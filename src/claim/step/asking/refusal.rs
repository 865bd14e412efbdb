//! Takes in a refusal. It withdraws the round's other requests, since waiting clusters that each
//! kept a part could fill a pool and none would start. It may have cost money.

use std::sync::Arc;

use crate::claim::decision::Measure;
use crate::claim::explain;
use crate::claim::observe::{Facts, tally};
use crate::claim::step::failure::Failure;
use crate::claim::step::journal::Journal;
use crate::claim::step::{classes, domains};
use crate::model::attempts::Attempts;
use crate::model::pod_set::PodSet;
use crate::model::reason::{Explanation, Reason};
use crate::model::refusal::{Ceiling, Refusal};
use crate::model::request::{Answer, Request, Words};
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Terms;
use crate::provision::Plan;
use crate::provision::reserve::{Homeless, Placeholder};
use crate::schedule::{Seating, Verdict};

/// The ledger sees other pods leave, so where they are the cause the backoff begins this much further on.
const DOUBLINGS_BEHIND_OTHERS: u32 = 3;

/// It is a failure if it bought nodes again, and no other pod is its cause.
pub fn take_in(
    round: &mut WaitingRound,
    mut asking: Asking,
    plan: &Plan,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> Result<Asking, Failure> {
    let known = round
        .attempts
        .current
        .refusal()
        .map(|refusal| &refusal.request);
    let is_known = asking
        .refused()
        .any(|request| request.is_withdrawn || Some(&request.name) == known);
    let Some(mut refused) = asking.refused().next().filter(|_| !is_known).cloned() else {
        return Ok(asking);
    };
    let homeless = tally(&refused, &round.pod_sets, facts).refusal;
    let mut refusal = Refusal {
        request: refused.name.clone(),
        domain: round.attempts.current.domain.clone(),
        ceilings: ceilings(&refused, homeless.as_ref(), round, facts),
        repeat_at: None,
    };

    // Shapes that fit one by one but not together would take turns buying nodes, cheap ones too.
    let was_granted_before = round.attempts.renewals.contains(&refused.fingerprint);
    let counts = |request: &Request| {
        request.name == refused.name || was_granted_before || !plan.is_cheap(request)
    };
    let has_bought = !plan.keeps_grants()
        && asking
            .requests
            .iter()
            .any(|request| counts(request) && request.is_purchase());
    let has_hope_elsewhere = has_hope_elsewhere(round, facts, terms);
    let is_excused = refusal.blames_others() || has_hope_elsewhere;
    if !plan.keeps_grants() {
        give_back(&mut round.attempts, &mut asking, plan);
        round
            .attempts
            .renewals
            .retain(|fingerprint| *fingerprint != refused.fingerprint);
    }
    if has_bought {
        let why = explain::bought_in_vain(plan.class.title(), &refused.needs(&round.pod_sets));
        charge(
            &mut round.attempts,
            why.and_maybe(refused.words.as_ref().map(Words::quoted)),
            is_excused,
            terms,
            journal,
        )?;
    }

    // A stock-out ends with no sign that raygate could see.
    let is_sold_out = refused.is_sold_out() && !has_bought;
    let attempt = &mut round.attempts.current;
    let has_bought_enough =
        terms.classes.len() == 1 && attempt.idle_purchases >= terms.retry.paid_limit;
    let could_buy_again = (has_bought || homeless.is_some()) && !is_sold_out;
    let only_departures_help = if refusal.blames_others() {
        has_bought_enough && could_buy_again
    } else {
        has_bought && has_hope_elsewhere
    };

    let mut retry = terms.retry;
    // Asking that kept coming back would keep idle nodes from ever scaling down.
    if has_bought
        || homeless
            .as_ref()
            .is_some_and(|homeless| homeless.kept_nodes_busy)
    {
        retry.max_delay.0 = retry.max_delay.0.max(facts.timers.scale_down);
    }
    let head_start = if could_buy_again && refusal.blames_others() {
        DOUBLINGS_BEHIND_OTHERS
    } else {
        0
    };
    let doublings = attempt.refusals / u32::try_from(terms.domains.len().max(1)).unwrap_or(1);
    refusal.repeat_at = (!only_departures_help).then(|| {
        classes::backoff(
            &round.id,
            doublings.saturating_add(head_start),
            facts,
            retry,
        )
    });

    attempt.refused.retain(|old| old.domain != refusal.domain);
    attempt.refused.push(refusal);
    attempt.refusals = attempt.refusals.saturating_add(1);
    journal.measure(&round.attempts, Measure::Denied(Reason::NoCapacity));
    if !plan.keeps_grants() {
        refused.note_refusal();
        (refused.has_bought, refused.ceilings) = (false, Vec::new());
        asking.requests = vec![refused];
    }
    Ok(asking)
}

/// Withdraws all that has not been refused. What had its room is asked for last next time.
pub fn give_back(attempts: &mut Attempts, asking: &mut Asking, plan: &Plan) {
    for request in asking
        .requests
        .extract_if(.., |request| request.answer != Answer::Refused)
    {
        if plan.had_room(&request) && !attempts.renewals.contains(&request.fingerprint) {
            attempts.renewals.push(request.fingerprint);
        }
    }
}

/// Counts a purchase in vain. Other pods hold some room in any busy pool, also in one that is out
/// of stock, so where there is another class they excuse only a few.
fn charge(
    attempts: &mut Attempts,
    why: Explanation,
    is_excused: bool,
    terms: &Terms,
    journal: &mut Journal,
) -> Result<(), Failure> {
    let falls_back =
        attempts.current.idle_purchases >= terms.retry.paid_limit && terms.classes.len() > 1;
    if is_excused && !falls_back {
        attempts.current.idle_purchases += 1;
    } else if falls_back || attempts.failures.paid > 0 {
        return Err(Failure::new(why, true));
    } else {
        // The first may have a passing cause, and its nodes are there for the next try.
        journal.event(&why);
        (attempts.failures.paid, attempts.failures.last) = (1, Some(why));
    }
    Ok(())
}

/// Whether another domain is untried, or only busy.
fn has_hope_elsewhere(round: &WaitingRound, facts: &Facts, terms: &Terms) -> bool {
    let attempt = &round.attempts.current;
    let class = terms.classes.get(attempt.position);
    let mut open = class
        .into_iter()
        .flat_map(|class| domains::unfailed(round, class, facts, terms));
    open.any(|domain| {
        attempt.domain.as_ref() != Some(domain)
            && attempt
                .refusal_in(Some(domain))
                .is_none_or(Refusal::blames_others)
    })
}

/// A verdict from before the request's placeholders had their nodes counts those pods twice.
fn current_seating<'a>(
    request: &Request,
    verdict: Option<&'a Verdict>,
    facts: &Facts,
) -> Option<&'a Seating> {
    let seating = verdict?.seating()?;
    let all = facts.snapshot.placeholders.iter();
    let own = all.filter(|pod| pod.request == request.name);
    let bound = own.filter_map(|pod| Some((&*pod.shape_id, pod.node.as_deref()?)));
    seating.has_all(bound).then_some(seating)
}

/// Placeholders count as refused only some time after an autoscaler has said no, and rivals may go meanwhile.
pub fn raise_ceilings(request: &mut Request, verdict: Option<&Verdict>, facts: &Facts) {
    let is_refused = |pod: &Arc<Placeholder>| {
        pod.request == request.name && pod.notices.iter().any(|notice| notice.is_refusal)
    };
    if !facts.snapshot.placeholders.iter().any(is_refused) {
        return;
    }
    let seating = current_seating(request, verdict, facts);
    for new in seating.iter().flat_map(|seating| &seating.ceilings) {
        let is_lower = |old: &&mut Ceiling| old.shape == new.shape && old.too_much < new.too_much;
        if let Some(old) = request.ceilings.iter_mut().find(is_lower) {
            old.clone_from(new);
        }
    }
}

/// What the refusal shows.
fn ceilings(
    refused: &Request,
    homeless: Option<&Homeless>,
    round: &WaitingRound,
    facts: &Facts,
) -> Vec<Ceiling> {
    let seating = current_seating(refused, facts.verdict(round), facts);
    let lacks_nodes = |set: &&PodSet| match (homeless, seating) {
        (Some(homeless), _) => homeless.shape_id == set.shape_id,
        (None, Some(seating)) => seating.of(&set.shape_id).len() < set.count as usize,
        (None, None) => true,
    };
    let covered = || round.pod_sets.iter().filter(|set| refused.covers(set));
    let is_any_short = covered().any(|set| lacks_nodes(&set));
    let ceiling = |set: &PodSet| {
        let all = refused
            .ceilings
            .iter()
            .chain(seating.iter().flat_map(|seating| &seating.ceilings));
        let mut ceiling = all
            .filter(|ceiling| ceiling.shape == set.shape_id)
            .max_by_key(|ceiling| ceiling.too_much)?
            .clone();
        // An autoscaler buys what it can for placeholders, so even one more than had a node is too many.
        let spare = homeless.map_or(0, |homeless| homeless.missing.saturating_sub(1));
        ceiling.too_much = ceiling.too_much.minus(
            set.shape
                .amount_of(set.shape.scarcest_resource())
                .times(spare),
        );
        ceiling.lowest = ceiling.too_much;
        let earlier = round.attempts.current.refusal();
        if let Some(old) = earlier.and_then(|earlier| earlier.ceiling_of(&set.shape_id)) {
            ceiling.follow(old);
        }
        Some(ceiling)
    };
    covered()
        .filter(|set| !is_any_short || lacks_nodes(set))
        .filter_map(ceiling)
        .collect()
}
