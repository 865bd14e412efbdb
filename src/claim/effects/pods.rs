//! The writes to pods.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::placeholders::awaits_devices;
use super::upgrade::in_the_way;
use crate::claim::decision::{Ungate, Write};
use crate::claim::observe::{
    Facts, Fate, HeldPods, awaits_upgrade_until, consumers, fates, members, settled,
};
use crate::claim::snapshot::Snapshot;
use crate::model::claim::State;
use crate::model::condition::{self, CAPACITY_GRANTED};
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Consumes, Request};
use crate::model::round::{Released, ReleasedRound, Returning};
use crate::model::terms::Terms;
use crate::names;
use crate::provision;
use crate::ray::pod::Pod;

/// Takes unbound pods off requests that have been withdrawn.
pub fn hand_overs(state: &State, facts: &Facts) -> Option<Write> {
    let is_handed_over =
        |request: &&Request| request.answer == Answer::Withdrawn && request.has_ordinary_nodes();
    let mut stranded = Vec::new();
    for round in state.placing() {
        for request in round.requests.iter().filter(is_handed_over) {
            let members = members(round, facts);
            stranded.extend(consumers(request, &members).filter(|pod| !pod.is_bound()));
        }
    }
    Write::for_pods(Write::HandOver, stranded)
}

pub fn unwindings(state: &State, facts: &Facts) -> Vec<Write> {
    let all: Vec<_> = state
        .released
        .iter()
        .flat_map(|round| fates(round, facts))
        .collect();
    let with = |wanted: Fate| {
        all.iter()
            .filter(move |(_, fate)| *fate == wanted)
            .map(|(pod, _)| *pod)
    };
    // Ray's autoscaler lives in the head. It must be gone before it can miss a worker.
    let has_autoscaler =
        |pod: &Pod| pod.is_head() && pod.is_placed() && facts.cluster.is_autoscaled();
    let is_watched = with(Fate::GiveBack).any(|pod| has_autoscaler(pod))
        || facts
            .snapshot
            .pods
            .iter()
            .any(|pod| pod.meta.deleting && has_autoscaler(pod));
    let given_back = with(Fate::GiveBack).filter(|pod| pod.is_head() || !is_watched);
    let writes = [
        Write::for_pods(Write::LetGo, with(Fate::LetGo)),
        Write::for_pods(Write::Discard, with(Fate::Discard)),
        Write::for_pods(Write::GiveBack, given_back),
    ];
    writes.into_iter().flatten().collect()
}

/// Ungates the chosen pods that are still gated, and those that need no request.
pub fn releases(
    state: &State,
    held: &HeldPods,
    facts: &Facts,
    terms: Option<&Terms>,
) -> Vec<Write> {
    let mut patches = passing(state, held, facts, terms);
    if !state.released.is_empty() {
        let gated = facts.live_pods().filter(|pod| pod.is_gated());
        let gated: BTreeMap<&str, &Arc<Pod>> = gated.map(|pod| (pod.short_uid(), pod)).collect();
        for round in &state.released {
            patches.extend(match &round.state {
                Released::Returning(_)
                    if awaits_upgrade_until(round, facts).is_some_and(|end| !facts.is_due(end)) =>
                {
                    Vec::new()
                }
                Released::Returning(returning) => returns(round, returning, &gated, facts, terms),
                _ if awaits_devices(round, facts)
                    || !in_the_way(round, state, facts).is_empty() =>
                {
                    Vec::new()
                }
                _ => patches_of(round, &gated),
            });
        }
    }
    // The scheduler drops the nomination of a pod that it tries before the one that it follows.
    let nominated: Vec<&PodSet> = state.placing().flat_map(|round| &round.pod_sets).collect();
    let is_followed = |patch: &Ungate| {
        let shape = patch.pod.shape();
        nominated
            .iter()
            .any(|set| set.shape.follows(shape).is_some())
    };
    let (leaders, others) = patches.into_iter().partition(is_followed);
    [largest_first(leaders), largest_first(others)].concat()
}

/// Unless someone else places them or has ordered their release, they stay in the cluster's domain.
fn passing(state: &State, held: &HeldPods, facts: &Facts, terms: Option<&Terms>) -> Vec<Ungate> {
    let topology = terms.and_then(|terms| terms.topology.as_ref());
    let domain = topology
        .filter(|_| !held.passing.is_empty() && !state.releasing)
        .and_then(|topology| settled(topology, state, facts));
    let patch = |pod: &&Arc<Pod>| {
        Ungate::plain(pod).within(domain.as_ref().filter(|_| !pod.passes_through()))
    };
    held.passing.iter().map(patch).collect()
}

fn patches_of(round: &ReleasedRound, gated: &BTreeMap<&str, &Arc<Pod>>) -> Vec<Ungate> {
    let mut patches = Vec::new();
    let Some(placing) = round.placing() else {
        return patches;
    };
    for set in &round.pod_sets {
        let request = round.requests.iter().find(|request| request.covers(set));
        let existing = request.filter(|request| request.answer != Answer::Withdrawn);
        let consumes = existing.map(|request| Consumes {
            request: request.name.clone(),
            class: request.class.clone(),
        });
        for pod in placing
            .chosen
            .of(&set.shape_id)
            .filter_map(|uid| gated.get(uid))
        {
            let patch = Ungate {
                pod: Arc::clone(pod),
                round: (!round.requests.is_empty()).then(|| round.id.clone()),
                consumes: consumes.clone(),
                additions: request
                    .map(|request| request.additions.clone())
                    .unwrap_or_default(),
            };
            patches.push(patch.within(round.attempts.current.domain.as_ref()));
        }
    }
    patches
}

fn returns(
    round: &ReleasedRound,
    returning: &Returning,
    gated: &BTreeMap<&str, &Arc<Pod>>,
    facts: &Facts,
    terms: Option<&Terms>,
) -> Vec<Ungate> {
    // The autoscaler buys nothing for a pod that names a request, even one that does not exist.
    // Workers exit after a minute without a head, so for theirs it may.
    let may_buy = round.group.is_none() && facts.cluster.pods() > 1;
    let no_request = || Consumes {
        request: names::child(&facts.cluster.meta.name, &format!("{}-return", round.id)),
        class: provision::PROBE_CLASS.to_owned(),
    };
    let consumes = returning
        .home
        .lease
        .clone()
        .or_else(|| (!may_buy).then(no_request));
    let pods = returning.chosen.all().filter_map(|uid| gated.get(uid));
    let patch = |pod: &&Arc<Pod>| Ungate {
        pod: Arc::clone(pod),
        round: consumes.is_some().then(|| round.id.clone()),
        consumes: consumes.clone(),
        additions: returning.home.placement_for(pod.template.as_ref(), terms),
    };
    pods.map(patch).collect()
}

/// What cannot wait until raygate has a claim again.
pub fn new_head_of_running_cluster(snapshot: &Snapshot) -> Vec<Write> {
    let has_started = condition::holds(&snapshot.lineage.cluster.conditions, CAPACITY_GRANTED);
    let runs = has_started && snapshot.live_pods().any(|pod| pod.is_placed());
    let heads = snapshot
        .live_pods()
        .filter(|pod| runs && pod.is_head() && pod.is_gated());
    largest_first(heads.map(Ungate::plain).collect())
}

/// One write for each size of pod. Small pods that go first take the room of large ones.
pub fn largest_first(mut patches: Vec<Ungate>) -> Vec<Write> {
    let size = |patch: &Ungate| Reverse(patch.pod.shape().resources.size());
    patches.sort_by_cached_key(size);
    patches
        .chunk_by(|a, b| a.pod.footprint.id == b.pod.footprint.id || size(a) == size(b))
        .map(|same_size| Write::Ungate(same_size.to_vec()))
        .collect()
}
