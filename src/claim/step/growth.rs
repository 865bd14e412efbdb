//! Growth rounds: each worker group's new and replacement pods, apart from every other group's.

use std::mem::take;

use super::journal::Journal;
use super::waiting::{self, Outcome};
use super::{edits, minimum, purchases, release};
use crate::claim::explain;
use crate::claim::observe::{Facts, GroupPods, HeldPods, Replica};
use crate::model::claim::State;
use crate::model::draw;
use crate::model::pod_set::{PodSet, count_pods};
use crate::model::request::{Answer, Request};
use crate::model::round::{ReleasedRound, Waiting, WaitingRound};
use crate::model::terms::{ScaleUp, Terms};
use crate::model::time::Moment;
use crate::ray::service::Service;
use crate::schedule::Verdict;

/// Further scale-ups of a group wait for one of these, so that its requests stay few.
const MAX_WAITING_ROUNDS: usize = 8;

/// A scale-up that never pauses is collected for this many times `Timers::collect`.
const LONGEST_COLLECTION: u32 = 5;

enum Next {
    Waits(WaitingRound),
    Released(ReleasedRound),
    Closed,
}

/// Whether added workers go without a request.
pub fn is_bypassed(facts: &Facts, terms: &Terms) -> bool {
    let is_upgrading = facts
        .lineage
        .service()
        .is_some_and(Service::is_upgrading_incrementally);
    terms.scale_up == ScaleUp::Bypass && !is_upgrading
}

pub fn step(
    mut state: State,
    pods: &HeldPods,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> State {
    if is_bypassed(facts, terms) {
        state.waiting.clear();
        return state;
    }
    if state.waiting.is_empty() && minimum::is_being_placed(&state) {
        return state;
    }
    let has_group = |round: &WaitingRound| {
        pods.worker_groups()
            .any(|own| own.group.name == round.group)
    };
    state.waiting.retain(has_group);
    for group in pods.worker_groups() {
        state = step_group(state, group, pods, facts, terms, journal);
    }
    state
}

fn step_group(
    mut state: State,
    group: &GroupPods,
    pods: &HeldPods,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> State {
    if is_one_step(facts, terms) {
        join_the_refused(&mut state, group, terms);
    }
    let rounds = rounds_of(&state, group);
    let (mut shares, mut rest) = share_out(&rounds, group, pods);
    let not_asking = rounds.iter().position(|round| {
        round.asking().is_none() || (is_one_step(facts, terms) && was_refused(round))
    });
    let without_pods = shares.iter().position(Vec::is_empty);
    if let Some(position) = not_asking.or(without_pods) {
        shares[position].append(&mut rest);
    } else if may_open_another(&rounds)
        && collected(&rest, facts).is_some_and(|at| facts.is_due(at))
    {
        let round =
            purchases::open_round(&mut state, group.group.name.as_ref(), facts, terms, journal);
        state.waiting.push(round);
        shares.push(rest);
    }

    // Replacements go first in the queue, so a scale-up that came with them gets a round of its own.
    let lost = state
        .lost(group.group.name.as_ref())
        .div_ceil(group.group.hosts as usize);
    let first = state
        .waiting
        .iter_mut()
        .find(|round| round.group == group.group.name);
    if let Some(first) = first.filter(|first| {
        first
            .asking()
            .is_none_or(|asking| asking.open().next().is_none())
    }) && (1..shares[0].len()).contains(&lost)
        && !goes_whole(facts, terms)
    {
        shares[0].truncate(lost);
        first.pod_sets = pods.pod_sets(&shares[0]);
    }

    let mut shares = shares.into_iter();
    for round in take(&mut state.waiting) {
        if round.group != group.group.name {
            state.waiting.push(round);
            continue;
        }
        let replicas = shares.next().unwrap_or_default();
        match step_round(round, replicas, group, pods, facts, terms, journal) {
            Next::Waits(round) => state.waiting.push(round),
            Next::Released(round) => state = release::insert(state, round),
            Next::Closed => {}
        }
    }
    state
}

/// Once one round of the group is refused, it takes over the pods of the others.
fn join_the_refused(state: &mut State, group: &GroupPods, terms: &Terms) {
    let Some(refused) = rounds_of(state, group)
        .into_iter()
        .find(|round| was_refused(round))
        .map(|round| round.id.clone())
    else {
        return;
    };
    let has_bought = |round: &WaitingRound| {
        round.has_accelerator_grant(terms) || round.requests().iter().any(Request::is_purchase)
    };
    state.waiting.retain(|round| {
        round.group != group.group.name || round.id == refused || has_bought(round)
    });
}

fn rounds_of<'s>(state: &'s State, group: &GroupPods) -> Vec<&'s WaitingRound> {
    let rounds = state.waiting.iter();
    rounds
        .filter(|round| round.group == group.group.name)
        .collect()
}

/// Gives each round as many replicas as it counts, oldest first. Returns those, and the rest.
fn share_out<'a>(
    rounds: &[&WaitingRound],
    group: &GroupPods<'a>,
    pods: &HeldPods,
) -> (Vec<Vec<Replica<'a>>>, Vec<Replica<'a>>) {
    let mut rest = group.waiting.clone();
    let mut shares: Vec<Vec<Replica>> = vec![Vec::new(); rounds.len()];
    // Replicas whose rules name them differ in shape, and one that is made again keeps its round.
    for must_match in [true, false] {
        for (round, share) in rounds.iter().zip(&mut shares) {
            let mut room = count_pods(&round.pod_sets) - share.iter().map(Vec::len).sum::<usize>();
            let fits = |replica: &mut Replica| {
                let matches = round
                    .pod_sets
                    .iter()
                    .any(|set| set.shape_id == pods.shape_id(replica[0]));
                (matches || !must_match) && draw(&mut room, replica.len())
            };
            share.extend(rest.extract_if(.., fits));
        }
    }
    (shares, rest)
}

fn is_refused(round: &WaitingRound) -> bool {
    round
        .requests()
        .iter()
        .any(|request| request.answer == Answer::Refused)
}

fn was_refused(round: &WaitingRound) -> bool {
    round.attempts.current.refusals > 0 || is_refused(round)
}

/// While a group is sold out, its new pods wait behind those that were refused.
fn may_open_another(rounds: &[&WaitingRound]) -> bool {
    rounds.len() < MAX_WAITING_ROUNDS && !rounds.iter().any(|round| was_refused(round))
}

fn goes_whole(facts: &Facts, terms: &Terms) -> bool {
    facts.gang().is_some() || is_one_step(facts, terms)
}

/// An upgrade that may take old workers asks for a group's new ones together. KubeRay moves no traffic to a part.
fn is_one_step(facts: &Facts, terms: &Terms) -> bool {
    !terms.max_unavailable.is_zero() && facts.succession().is_some()
}

/// When the group's pods that are in no round yet may open one.
pub fn collected_at(
    state: &State,
    group: &GroupPods,
    pods: &HeldPods,
    facts: &Facts,
) -> Option<Moment> {
    let (_, rest) = share_out(&rounds_of(state, group), group, pods);
    collected(&rest, facts)
}

/// Ray's autoscaler scales up in a series of small patches, which should become one request.
fn collected(replicas: &[Replica], facts: &Facts) -> Option<Moment> {
    let created = || replicas.iter().flatten().map(|pod| pod.meta.created);
    let pause = facts.timers.collect;
    let after_a_pause = created().max()? + pause;
    let at_the_latest = created().min()? + pause * LONGEST_COLLECTION;
    Some(after_a_pause.min(at_the_latest))
}

fn step_round(
    round: WaitingRound,
    mut replicas: Vec<Replica>,
    group: &GroupPods,
    pods: &HeldPods,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> Next {
    // What Ray's autoscaler does to the size is no edit.
    let is_autoscaled = facts.cluster.is_autoscaled();
    let size = (!is_autoscaled).then_some(group.group.pods);
    let mut round = edits::notice(round, &group.group.template.digest, size, facts, terms);
    let has_no_room =
        is_refused(&round) || facts.verdict(&round).is_some_and(Verdict::finds_no_room);
    if replicas.len() > 1 && has_no_room && !goes_whole(facts, terms) {
        replicas.truncate(replicas.len() / 2);
        round.attempts.current.refusals = round.attempts.current.refusals.max(1);
        round = waiting::with_pod_sets(round, pods.pod_sets(&replicas));
    }

    // Ray's autoscaler recycles pods that wait, and the request should outlive that.
    let present = pods.pod_sets(&replicas);
    let short_since =
        is_short(&present, &round.pod_sets).then(|| round.short_since.unwrap_or(facts.now));
    let may_refill = is_autoscaled || !group.is_complete;
    match short_since {
        Some(since) if may_refill && !facts.is_due(since + facts.timers.dip) => {
            round.short_since = Some(since)
        }
        Some(since) if replicas.is_empty() => {
            return without_pods(round, since, group, pods, facts);
        }
        _ => {
            round.short_since = None;
            round = waiting::with_pod_sets(round, present);
        }
    }

    let (mut round, outcome) = waiting::step(round, facts, terms, journal);
    let class = match outcome {
        Outcome::Granted(class) if !replicas.is_empty() => Some(class),
        Outcome::Abandoned if !replicas.is_empty() => None,
        _ => return Next::Waits(round),
    };
    // One that opened exhausted has never asked.
    if round.attempts.current.domain.is_none() {
        round.attempts.current.domain = terms.domains.first().cloned();
    }
    if let Some(class) = &class {
        round.why = release::explain_grant(&round, class, facts, terms, journal);
    }
    Next::Released(release::choose(
        round,
        &replicas,
        class.as_ref(),
        pods,
        facts,
        journal,
    ))
}

/// Whether `present` is nothing, or only a part of `counted`.
fn is_short(present: &[PodSet], counted: &[PodSet]) -> bool {
    let is_counted = |have: &PodSet| {
        counted
            .iter()
            .any(|set| set.shape_id == have.shape_id && set.count >= have.count)
    };
    present.is_empty() || (present != counted && present.iter().all(is_counted))
}

/// The pods of a failed attempt may be slow to come back, and must not find the counters reset.
fn without_pods(
    mut round: WaitingRound,
    since: Moment,
    group: &GroupPods,
    pods: &HeldPods,
    facts: &Facts,
) -> Next {
    if group.is_complete || round.attempts.failures.count == 0 {
        return Next::Closed;
    }
    round.short_since = Some(since);
    let why = pods
        .why_incomplete(since, facts)
        .unwrap_or_else(explain::waiting_for_pods);
    Next::Waits(waiting::pause(round, Waiting::Collecting, why))
}
