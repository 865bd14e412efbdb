//! Which class of the list a round is to ask, and when.

use std::mem::take;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::domains;
use super::journal::Journal;
use crate::claim::explain;
use crate::claim::observe::{Facts, skip_of, suitable, why_no_domain};
use crate::model::attempts::Ground;
use crate::model::domain::Domain;
use crate::model::kind::Kind;
use crate::model::pod_set::PodSet;
use crate::model::reason::Explanation;
use crate::model::request::{Answer, Request};
use crate::model::round::{Asking, Waiting, WaitingRound};
use crate::model::terms::{Class, Retry, Terms};
use crate::model::time::Moment;
use crate::names::digest_number;
use crate::provision::{Plan, auto};
use crate::schedule::Verdict;

pub enum Choice {
    Usable(Box<Usable>),
    /// Every class that could serve is waiting for its nodes to scale down.
    Resting {
        until: Moment,
    },
    /// Every class that could serve has failed in a way that only an edit can mend.
    Spent,
    Impossible(Explanation),
}

pub struct Usable {
    pub plan: Plan,
    ground: Option<Ground>,
    domain: Option<Domain>,
    key: String,
    position: usize,
    /// The search passed the end of the list to find it.
    wrapped: bool,
}

/// A class rests so that its nodes can scale down. If it only lacked nodes, and there is room now, that would be a waste.
pub fn end_rests(round: &mut WaitingRound, facts: &Facts) {
    let is_resting = matches!(round.state, Waiting::BackingOff { .. });
    if is_resting && facts.verdict(round).is_some_and(Verdict::fits) {
        round
            .attempts
            .failures
            .skipped
            .retain(|class| !class.lacked_nodes);
        let attempt = &mut round.attempts.current;
        (attempt.position, attempt.class_key, round.state) = (0, None, Waiting::Collecting);
    }
    let skipped = &mut round.attempts.failures.skipped;
    skipped.retain(|class| class.until.is_none_or(|until| !facts.is_due(until)));
}

/// The round as it would ask under the first class that rests for lack of nodes.
pub fn after_its_rest(round: &WaitingRound, terms: &Terms) -> Option<WaitingRound> {
    let resting = || {
        round
            .attempts
            .failures
            .skipped
            .iter()
            .filter(|skip| skip.lacked_nodes)
    };
    let rests = |class: &Class| resting().any(|skip| skip.class_key.starts_with(&class.key()));
    let is_resting = matches!(round.state, Waiting::BackingOff { .. })
        && round.attempts.failures.not_before.is_none();
    let position = terms
        .classes
        .iter()
        .position(rests)
        .filter(|_| is_resting)?;
    let mut round = round.clone();
    round.attempts.current.position = position;
    round.state = Waiting::Asking(Asking::new(round.opened_at, Vec::new()));
    Some(round)
}

/// Stays with the current class and domain if it can, else takes the next that can serve.
pub fn choose(round: &WaitingRound, facts: &Facts, terms: &Terms) -> Choice {
    if let Some(why) = why_no_domain(terms) {
        return Choice::Impossible(why);
    }
    let attempt = &round.attempts.current;
    let keys: Vec<String> = terms.classes.iter().map(Class::key).collect();
    let position = attempt.position_in(&terms.classes);
    let first = position.unwrap_or(0).min(keys.len());
    // A class that has failed in its domains comes round again, like any that has failed.
    let last = keys
        .len()
        .min(first + usize::from(!attempt.failed_in.is_empty()));
    let onward = (first..keys.len()).map(|position| (position, false));
    let from_the_top = (0..last).map(|position| (position, true));

    let mut skipped_until = Vec::new();
    let mut contradictions = Vec::new();
    for (position, wrapped) in onward.chain(from_the_top) {
        let (class, key) = (&terms.classes[position], &keys[position]);
        if let Some(skip) = skip_of(round, class, None) {
            skipped_until.push(skip.until);
            continue;
        }
        let goes_on = !wrapped && attempt.class_key.as_ref() == Some(key);
        // A new round has its verdict before it is first stored.
        let verdict = facts.verdict_under(Some(key), round);
        let find_domain = if goes_on {
            domains::next
        } else {
            domains::first
        };
        let domain = find_domain(
            round,
            class,
            verdict.and_then(Verdict::seating),
            facts,
            terms,
        );
        if terms.topology.is_some() && domain.is_none() {
            let suitable = suitable(round, class, facts, terms);
            let skips = suitable
                .iter()
                .filter_map(|domain| skip_of(round, class, Some(domain)));
            skipped_until.extend(skips.map(|skip| skip.until));
            contradictions.extend(
                suitable
                    .is_empty()
                    .then(|| explain::no_domain_suits(class.title(), &terms.domains)),
            );
            continue;
        }

        let class = class.clone().within(domain);
        let of_cluster = |atomic: &Plan| {
            against_requests(round, atomic, facts).or_else(|| of_volumes(round, facts))
        };
        let ground = match auto::ground(&class, &round.pod_sets, terms, of_cluster) {
            Some(Ground::RequestsServe)
                if (goes_on || verdict.is_some())
                    && auto::takes_free_room(round, verdict, terms) =>
            {
                Some(Ground::FreedRoom)
            }
            ground => ground,
        };
        match Plan::new(&round.pod_sets, &auto::taken(&class, ground), terms) {
            Err(why) => contradictions.push(format!("{}: {why}", class.title())),
            Ok(plan) => {
                return Choice::Usable(Box::new(Usable {
                    plan,
                    ground,
                    domain: domain.cloned(),
                    key: key.clone(),
                    position,
                    wrapped,
                }));
            }
        }
    }
    match skipped_until.iter().flatten().min() {
        Some(&until) => Choice::Resting { until },
        None if !skipped_until.is_empty() => Choice::Spent,
        None => Choice::Impossible(explain::no_usable_class(&contradictions)),
    }
}

/// What the Kubernetes cluster has shown against ProvisioningRequests. A round does not go back to them.
fn against_requests(round: &WaitingRound, atomic: &Plan, facts: &Facts) -> Option<Ground> {
    let (snapshot, patience) = (facts.snapshot, facts.timers.no_answer);
    let earlier = round.attempts.current.ground;
    if matches!(
        earlier,
        Some(Ground::NoRequestApi | Ground::Karpenter | Ground::Unanswered)
    ) {
        return earlier;
    }
    if snapshot.absent.contains(&Kind::ProvisioningRequest) {
        return Some(Ground::NoRequestApi);
    }
    let is_unanswered = |request: &Request| request.answer == Answer::Unanswered;
    let is_ignored = |request: &Request| {
        is_unanswered(request)
            && facts.is_due(snapshot.attention.gives_up_at(request.asked_at, patience))
    };
    if round.requests().iter().any(is_ignored) {
        return Some(Ground::Unanswered);
    }
    if !round.requests().iter().all(is_unanswered) {
        return None;
    }
    let is_karpenters = |set: &PodSet| snapshot.fleet.pools_that_suit(&set.shape).next().is_some();
    if atomic.pod_sets().any(is_karpenters) {
        return Some(Ground::Karpenter);
    }
    let others_were_ignored = snapshot.attention.has_ignored_for(patience, facts.now);
    others_were_ignored.then_some(Ground::Unanswered)
}

/// The autoscaler tries each pod by itself, and knows nothing of an ephemeral volume.
fn of_volumes(round: &WaitingRound, facts: &Facts) -> Option<Ground> {
    let reaches = &facts.snapshot.reaches;
    let is_confined = |set: &PodSet| {
        let mut ephemeral = set
            .shape
            .ephemeral_volumes()
            .filter_map(|(key, _)| reaches.get(&key));
        ephemeral.any(|reach| !reach.nodes.is_null())
            || set
                .shape
                .reaches(reaches)
                .any(|reach| !reach.shared_labels.is_empty())
    };
    round
        .pod_sets
        .iter()
        .any(is_confined)
        .then_some(Ground::Volumes)
}

/// The next class is asked at once. Going round the list again is backed off.
pub fn switch_to(
    mut round: WaitingRound,
    class: &Usable,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> WaitingRound {
    let attempt = &round.attempts.current;
    let goes_on = !class.wrapped && attempt.class_key.as_ref() == Some(&class.key);
    // The requests that a rebuilt claim has found stay.
    if attempt.domain.is_some() {
        round = domains::enter(round, class.domain.as_ref(), journal);
    }
    let attempt = &mut round.attempts.current;
    attempt.position = class.position;
    attempt.ground = class.ground;
    attempt.domain.clone_from(&class.domain);
    attempt.class.clone_from(&class.plan.class.name);
    attempt.label.clone_from(&class.plan.class.label);
    if goes_on {
        return round;
    }
    attempt.class_key = Some(class.key.clone());
    (attempt.refusals, attempt.misses) = (0, 0);
    attempt.refused.clear();
    attempt.failed_in.clear();
    let failures = round.attempts.failures.count;
    let is_planned = |fingerprint: &str| class.plan.find(fingerprint).is_some();
    let is_same_question = round
        .requests()
        .iter()
        .any(|request| is_planned(&request.fingerprint));
    round.state = match take(&mut round.state) {
        Waiting::Asking(asking) if is_same_question => {
            Waiting::Asking(Asking::new(facts.now, asking.requests))
        }
        _ if class.wrapped && failures > 0 => Waiting::BackingOff {
            until: backoff(&round.id, failures - 1, facts, terms.retry),
        },
        _ => Waiting::Collecting,
    };
    round
}

/// The plan of the class that a round has just been stepped with.
pub fn current_plan(round: &WaitingRound, terms: &Terms) -> Option<Plan> {
    plan_in(round.attempts.current.domain.as_ref(), round, terms)
}

pub fn plan_in(domain: Option<&Domain>, round: &WaitingRound, terms: &Terms) -> Option<Plan> {
    let attempt = &round.attempts.current;
    let class = auto::taken(terms.classes.get(attempt.position)?, attempt.ground).within(domain);
    Plan::new(&round.pod_sets, &class, terms).ok()
}

/// The end of a wait that has been doubled `doublings` times, less up to a fifth. The jitter is
/// drawn from the round's id, so that a decision stays a function of its inputs.
pub fn backoff(round_id: &str, doublings: u32, facts: &Facts, retry: Retry) -> Moment {
    let longest = retry.max_delay.0;
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(retry.initial_delay.0)
        .with_max_delay(longest)
        .without_max_times()
        .build();
    let delay = delays.nth(doublings.min(40) as usize).unwrap_or(longest);
    let draw = u32::from(digest_number(&(round_id, doublings)).to_le_bytes()[4]);
    facts.now + delay.saturating_sub(delay / 5 * draw / 255)
}
