//! Creates the placeholders that waiting rounds list, hands over those of released rounds, and
//! deletes all others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::claim::decision::{Nomination, Write};
use crate::claim::observe::Succession;
use crate::claim::observe::{Facts, setting, tally};
use crate::claim::snapshot::Snapshot;
use crate::model::claim::State;
use crate::model::draw;
use crate::model::pod_set::PodSet;
use crate::model::request::Request;
use crate::model::round::{ReleasedRound, WaitingRound};
use crate::model::terms::Terms;
use crate::provision::Plan;
use crate::provision::reserve::{self, Pins, Placeholder, Setting};
use crate::ray::pod::Pod;
use crate::schedule::{Seating, Verdict};

fn delete(snapshot: &Snapshot, is_meant: impl Fn(&Placeholder) -> bool) -> Option<Write> {
    let live = snapshot
        .placeholders
        .iter()
        .filter(|pod| !pod.meta.deleting);
    let meant: Vec<_> = live.filter(|pod| is_meant(pod)).cloned().collect();
    (!meant.is_empty()).then_some(Write::DeletePlaceholders(meant))
}

pub fn delete_all(snapshot: &Snapshot) -> Option<Write> {
    delete(snapshot, |_| true)
}

fn names<'a>(requests: impl Iterator<Item = &'a Request>) -> BTreeSet<&'a String> {
    requests.map(|request| &request.name).collect()
}

pub fn withdrawals(state: &State, facts: &Facts) -> Vec<Write> {
    let asked = state.waiting.iter().flat_map(WaitingRound::requests);
    let granted = state.placing().flat_map(|round| &round.requests);
    let kept = names(asked.filter(|request| !request.is_withdrawn).chain(granted));
    let useless: BTreeSet<String> = state
        .waiting
        .iter()
        .flat_map(|round| useless(round, facts))
        .collect();
    let unlisted = delete(facts.snapshot, |pod| {
        !kept.contains(&pod.request) || useless.contains(&pod.meta.uid)
    });
    // An upgrade nominates the replacements as it gives their room back, and its claim may not show that yet.
    let takers = Succession::of_old(facts.snapshot)
        .filter(|taker| taker.stands() || !taker.giving_way().is_empty());
    let mut awaited = state.chosen();
    awaited.extend(
        takers
            .flat_map(|taker| taker.old_workers())
            .map(|pod| pod.short_uid()),
    );
    let void = void_nominations(facts.snapshot, &awaited);
    unlisted.into_iter().chain(void).collect()
}

/// The UIDs of the round's placeholders that are to be made again.
fn useless(round: &WaitingRound, facts: &Facts) -> Vec<String> {
    let requests = round.requests().iter();
    let pods = requests.flat_map(|request| tally(request, &round.pod_sets, facts).useless);
    pods.map(|pod| pod.meta.uid.clone()).collect()
}

/// A controller frees a placeholder's devices some time after it has gone. A pod that the scheduler
/// tried before that would lose its nomination.
pub fn awaits_devices(round: &ReleasedRound, facts: &Facts) -> bool {
    let holders = &facts.snapshot.device_holders;
    let is_held = |request: &Request, set: &PodSet| {
        (0..set.count as usize)
            .any(|index| holders.contains(&reserve::name_of(&request.name, &set.shape_id, index)))
    };
    !holders.is_empty()
        && round
            .requests
            .iter()
            .any(|request| round.pod_sets.iter().any(|set| is_held(request, set)))
}

/// A nomination keeps every pod of its priority off the room, also that of a pod whose round is gone.
pub fn void_nominations(snapshot: &Snapshot, chosen: &BTreeSet<&str>) -> Option<Write> {
    let is_void =
        |pod: &&Arc<Pod>| pod.is_gated() && pod.node.is_some() && !chosen.contains(pod.short_uid());
    let withdraw = |pod: &Arc<Pod>| Nomination {
        pod: pod.clone(),
        node: None,
    };
    let void: Vec<_> = snapshot.live_pods().filter(is_void).map(withdraw).collect();
    (!void.is_empty()).then_some(Write::Nominate(void))
}

/// One that someone deletes is made again.
pub fn creations(round: &WaitingRound, plan: &Plan, facts: &Facts, terms: &Terms) -> Vec<Write> {
    let setting = setting(round, plan, facts, terms);
    let present: BTreeSet<&String> = facts
        .snapshot
        .placeholders
        .iter()
        .map(|pod| &pod.meta.name)
        .collect();
    let verdict = facts.verdict(round).and_then(Verdict::seating);
    let seating = verdict.filter(|seating| plan.pins(seating));
    let mut writes = Vec::new();
    for request in round
        .requests()
        .iter()
        .filter(|request| !request.is_withdrawn)
    {
        let planned = plan
            .find(&request.fingerprint)
            .filter(|_| verdict.is_some());
        // Largest first, and each shape before the next, for the reason that pods are released so.
        for set in planned.into_iter().flat_map(|planned| plan.held(planned)) {
            let nodes = seating
                .map(|seating| unused_seats(seating, request, set, facts))
                .unwrap_or_default();
            let pins = Pins {
                nodes: &nodes,
                evict: request.preempts(),
            };
            let missing = reserve::placeholders(&request.name, set, &setting, pins, &present);
            // A free one that came first would take the seat of a pinned one.
            let (pinned, free): (Vec<_>, Vec<_>) =
                missing.into_iter().partition(|new| new.pinned_to.is_some());
            let batches = [pinned, free].into_iter().filter(|batch| !batch.is_empty());
            writes.extend(batches.map(Write::CreatePlaceholders));
            writes.extend(claim_templates(request, set, &setting, facts));
        }
    }
    writes
}

/// The seats that none of the request's placeholders has, or is pinned to.
fn unused_seats<'s>(
    seating: &'s Seating,
    request: &Request,
    set: &PodSet,
    facts: &Facts,
) -> Vec<&'s String> {
    let mut taken: BTreeMap<String, usize> = BTreeMap::new();
    let own = facts
        .snapshot
        .placeholders
        .iter()
        .filter(|pod| pod.request == request.name && pod.shape_id == set.shape_id);
    for node in own.filter_map(|pod| pod.node.as_ref().or(pod.pinned_to.as_ref())) {
        *taken.entry(node.clone()).or_default() += 1;
    }
    let is_unused = |node: &&String| !taken.get_mut(*node).is_some_and(|left| draw(left, 1));
    seating.of(&set.shape_id).iter().filter(is_unused).collect()
}

/// They follow once there is a placeholder to own them. Until then the scheduler leaves it alone.
fn claim_templates(
    request: &Request,
    set: &PodSet,
    setting: &Setting,
    facts: &Facts,
) -> Vec<Write> {
    let is_of_set = |pod: &&Arc<Placeholder>| {
        pod.request == request.name && pod.shape_id == set.shape_id && !pod.meta.deleting
    };
    let Some(owner) = facts.snapshot.placeholders.iter().find(is_of_set) else {
        return Vec::new();
    };
    let mut missing = reserve::claim_templates(&request.name, set, setting, Some(owner));
    missing.retain(|new| {
        !facts
            .snapshot
            .copied_claim_templates
            .contains_key(&new.name)
    });
    missing
        .into_iter()
        .map(Write::CreateClaimTemplate)
        .collect()
}

/// The two writes that come before the gates are removed. In any other order, a pod that waits for
/// the same room gets it.
pub fn hand_overs(state: &State, facts: &Facts) -> Vec<Write> {
    let nominations: Vec<_> = state
        .placing()
        .flat_map(|round| nominations(round, facts))
        .collect();
    let granted = names(state.placing().flat_map(|round| &round.requests));
    let nominate = (!nominations.is_empty()).then_some(Write::Nominate(nominations));
    let make_way = delete(facts.snapshot, |pod| granted.contains(&pod.request));
    nominate.into_iter().chain(make_way).collect()
}

/// A pod and its placeholder have the same index, so a pass that is repeated pairs them the same way.
/// A grant without placeholders has the ledger's nodes for it.
fn nominations(round: &ReleasedRound, facts: &Facts) -> Vec<Nomination> {
    let placeholders = facts.snapshot.placeholders.iter();
    let nodes: BTreeMap<&String, &Option<String>> = placeholders
        .map(|pod| (&pod.meta.name, &pod.node))
        .collect();
    if nodes.is_empty()
        && round
            .requests
            .iter()
            .all(|request| request.seats.is_empty())
    {
        return Vec::new();
    }
    let unnominated = facts
        .live_pods()
        .filter(|pod| pod.is_gated() && pod.node.is_none());
    let unnominated: BTreeMap<&str, &Arc<Pod>> =
        unnominated.map(|pod| (pod.short_uid(), pod)).collect();
    let mut nominations = Vec::new();
    for request in &round.requests {
        for shape_id in &request.shape_ids {
            let chosen = round
                .chosen_pods()
                .into_iter()
                .flat_map(|pods| pods.of(shape_id));
            for (index, uid) in chosen.enumerate() {
                let node = nodes.get(&reserve::name_of(&request.name, shape_id, index));
                let seat = request
                    .seats
                    .get(shape_id)
                    .and_then(|seats| seats.get(index));
                if let Some((&pod, node)) = unnominated
                    .get(uid)
                    .zip(node.and_then(|node| node.as_ref()).or(seat))
                {
                    nominations.push(Nomination {
                        pod: pod.clone(),
                        node: Some(node.clone()),
                    });
                }
            }
        }
    }
    nominations
}
