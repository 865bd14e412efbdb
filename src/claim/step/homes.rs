//! Keeps count of the room that a running cluster has. `returning` sends replacements back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::claim::observe::{Facts, has_returned_in_vain, members};
use crate::model::Count;
use crate::model::claim::State;
use crate::model::home::Home;
use crate::model::request::PodAdditions;
use crate::model::round::Released;
use crate::ray::cluster::Group;
use crate::ray::pod::Pod;

/// A home, with those of its pods that exist.
struct Tally {
    home: Home,
    /// On their node, or on the way back to it.
    present: u32,
    placed: u32,
    /// Its replacements found no node, so the room is gone.
    is_lost: bool,
}

/// Learns of pods that have been placed, and forgets room that is gone or no longer wanted.
/// Returns the state, and how many vacancies each of its homes has.
pub fn update(mut state: State, facts: &Facts) -> (State, Vec<u32>) {
    if state.started.is_none() {
        state.homes.clear();
        state.short_groups.clear();
        return (state, Vec::new());
    }
    let mut tallies = tally(&state, facts);
    let chosen = state.chosen();
    let (mut homes, mut vacancies) = (Vec::new(), Vec::new());
    for group in &facts.cluster.groups {
        let wanted = group.pods.to_count();
        let out = facts
            .live_pods()
            .filter(|pod| is_wanted(pod, group) && !pod.is_held(&chosen));
        let mut missing = wanted.saturating_sub(out.count().to_count());
        for tally in tallies.extract_if(.., |tally| tally.home.group == group.name) {
            let left = tally.home.pods.saturating_sub(tally.present);
            let vacant = if tally.is_lost { 0 } else { left.min(missing) };
            missing -= vacant;
            let kept = tally.home.pods.min(tally.present) + vacant;
            let pods = kept.max(tally.placed).min(wanted);
            if pods > 0 {
                homes.push(Home { pods, ..tally.home });
                vacancies.push(vacant);
            }
        }
    }
    state.short_groups = short_groups(&state, &homes, facts);
    state.homes = homes;
    (state, vacancies)
}

/// Forgets the room of these pods, so that their replacements ask like any new ones.
pub fn give_up(state: &mut State, pods: &[&Arc<Pod>]) {
    for own in pods.iter().map(|pod| home_of(pod)) {
        if let Some(home) = state.homes.iter_mut().find(|home| home.is_like(&own)) {
            home.pods = home.pods.saturating_sub(1);
        }
        state
            .short_groups
            .remove(own.group.as_deref().unwrap_or_default());
    }
}

/// `homes` are the state's next ones.
fn short_groups(state: &State, homes: &[Home], facts: &Facts) -> BTreeMap<String, u32> {
    let short = |group: &Group| {
        let name = group.name.clone()?;
        let pods_in = |homes: &[Home]| -> u32 {
            let own = homes.iter().filter(|home| home.group == group.name);
            own.map(|home| home.pods).sum()
        };
        let had =
            pods_in(&state.homes).max(state.short_groups.get(&name).copied().unwrap_or_default());
        let wanted = had.min(group.pods.to_count());
        (pods_in(homes) < wanted).then_some((name, wanted))
    };
    facts.cluster.groups.iter().filter_map(short).collect()
}

fn is_wanted(pod: &Pod, group: &Group) -> bool {
    pod.group == group.name && !group.workers_to_delete.contains(&pod.meta.name)
}

fn tally(state: &State, facts: &Facts) -> Vec<Tally> {
    let mut tallies = Vec::new();
    for home in &state.homes {
        tally_of(&mut tallies, home).home.pods = home.pods;
    }
    forget_moved(&mut tallies, state, facts);
    // The pods of other rounds count once their round is through.
    let mut in_rounds = BTreeSet::new();
    for round in state
        .released
        .iter()
        .filter(|round| round.state != Released::Leased)
    {
        let members = members(round, facts);
        in_rounds.extend(members.iter().map(|pod| pod.short_uid()));
        if let Released::Returning(returning) = &round.state {
            let tally = tally_of(&mut tallies, &returning.home);
            let has_failed = has_returned_in_vain(round, facts);
            let counts = |pod: &&&Arc<Pod>| !has_failed || pod.is_bound();
            tally.present += members
                .iter()
                .filter(counts)
                .count()
                .try_into()
                .unwrap_or(0);
            tally.is_lost |= has_failed;
        }
    }
    let mut settled: Vec<&Arc<Pod>> = facts.live_pods().collect();
    settled.retain(|pod| !pod.is_gated() && !in_rounds.contains(pod.short_uid()));
    for alike in settled.chunk_by(|a, b| have_one_home(a, b)) {
        let tally = tally_of(&mut tallies, &home_of(alike[0]));
        for pod in alike {
            tally.present += 1;
            tally.placed += u32::from(pod.is_placed());
        }
    }
    // The nodes of a lease that has ended are going.
    let is_leased = |name: &str| {
        state
            .requests()
            .any(|request| request.name == name && !request.answer.is_gone())
    };
    tallies.retain(|tally| {
        tally
            .home
            .lease
            .as_ref()
            .is_none_or(|lease| is_leased(&lease.request))
    });
    tallies
}

/// A replacement from an edited template makes a home of its own, so the old one has a place less.
fn forget_moved(tallies: &mut Vec<Tally>, state: &State, facts: &Facts) {
    for round in facts
        .stored_state()
        .iter()
        .flat_map(|before| &before.released)
    {
        let Released::Returning(returning) = &round.state else {
            continue;
        };
        if state.released.iter().any(|open| open.id == round.id) {
            continue;
        }
        for pod in members(round, facts) {
            if !home_of(pod).is_like(&returning.home) {
                let old = &mut tally_of(tallies, &returning.home).home;
                old.pods = old.pods.saturating_sub(1);
            }
        }
    }
}

fn tally_of<'t>(tallies: &'t mut Vec<Tally>, home: &Home) -> &'t mut Tally {
    let known = tallies.iter().position(|tally| tally.home.is_like(home));
    let position = known.unwrap_or_else(|| {
        tallies.push(Tally {
            home: Home {
                pods: 0,
                ..home.clone()
            },
            present: 0,
            placed: 0,
            is_lost: false,
        });
        tallies.len() - 1
    });
    &mut tallies[position]
}

fn have_one_home(a: &Pod, b: &Pod) -> bool {
    a.footprint.id == b.footprint.id
        && a.template == b.template
        && a.group == b.group
        && a.consumes == b.consumes
}

fn home_of(pod: &Pod) -> Home {
    let shape = pod.shape();
    let own_request = pod.consumes.as_ref().filter(|_| pod.round.is_some());
    Home {
        group: pod.group.clone(),
        pods: 0,
        resources: shape.resources.clone(),
        template: pod.template.clone(),
        placement: PodAdditions {
            node_selector: shape.node_selector.clone(),
            tolerations: shape.tolerations.clone(),
        },
        lease: own_request
            .filter(|consumes| consumes.is_of_lease())
            .cloned(),
    }
}

/// Whether a gated pod could take the place of one of the home's. It must ask for the same
/// resources, and select nothing that they did not.
pub fn could_live_in(pod: &Pod, home: &Home) -> bool {
    let shape = pod.shape();
    let selector = &home.placement.node_selector;
    let is_selected = |(key, value)| selector.get(key) == Some(value);
    pod.group == home.group
        && shape.resources == home.resources
        && shape.node_selector.iter().all(is_selected)
}
