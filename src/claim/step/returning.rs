//! A lost pod keeps its room: its replacement goes back there at once. Only if that fails does it ask.

use super::homes::could_live_in;
use super::journal::Journal;
use super::release;
use crate::claim::explain;
use crate::claim::observe::{
    Facts, HeldPods, Replica, has_returned_in_vain, is_on_its_way, members, occupied_until,
};
use crate::model::claim::State;
use crate::model::home::Home;
use crate::model::round::{ChosenPods, Released, ReleasedRound, Returning};

/// `vacancies` has a number for each of the state's homes.
pub fn fill(
    mut state: State,
    vacancies: &[u32],
    pods: &HeldPods,
    facts: &Facts,
    journal: &mut Journal,
) -> State {
    let mut left = vacancies.to_vec();
    let mut sent: Vec<Vec<Replica>> = vec![Vec::new(); left.len()];
    // The newest are the likeliest replacements. Older ones may be counted by a request.
    let waiting: Vec<&Replica> = pods.waiting().collect();
    for replica in waiting.into_iter().rev() {
        for (pod, position) in replica.iter().zip(find_room(replica, &state.homes, &left)) {
            left[position] -= 1;
            sent[position].push(vec![*pod]);
        }
    }
    for (position, hosts) in sent
        .iter()
        .enumerate()
        .filter(|(_, hosts)| !hosts.is_empty())
    {
        let hosts: Vec<&Replica> = hosts.iter().collect();
        let round = send_back(&hosts, &state.homes[position], pods, facts, journal);
        state = release::insert(state, round);
    }
    state
}

/// The position of a home for each host of a replica. Empty unless all of them find one.
fn find_room(replica: &Replica, homes: &[Home], vacancies: &[u32]) -> Vec<usize> {
    let mut found: Vec<usize> = Vec::new();
    for pod in replica {
        let room = |position: usize| {
            vacancies[position] as usize - found.iter().filter(|taken| **taken == position).count()
        };
        let fitting = || (0..homes.len()).filter(|position| could_live_in(pod, &homes[*position]));
        let for_all_the_rest =
            fitting().find(|position| room(*position) >= replica.len() - found.len());
        match for_all_the_rest.or_else(|| fitting().find(|position| room(*position) > 0)) {
            Some(position) => found.push(position),
            None => return Vec::new(),
        }
    }
    found
}

fn send_back(
    replicas: &[&Replica],
    home: &Home,
    pods: &HeldPods,
    facts: &Facts,
    journal: &mut Journal,
) -> ReleasedRound {
    let mut chosen = ChosenPods::default();
    for pod in replicas.iter().copied().flatten() {
        chosen.add(pods.shape_id(pod), pod.short_uid());
    }
    let id = journal.new_round(None, facts).id;
    let state = Released::Returning(Returning {
        chosen,
        home: home.clone(),
        free_since: None,
    });
    ReleasedRound {
        pod_sets: pods.pod_sets(replicas.iter().copied()),
        ..ReleasedRound::new(
            id,
            home.group.clone(),
            state,
            explain::returning(),
            facts.now,
        )
    }
}

/// `None` once its pods are placed, or have been deleted so that they come back and ask.
pub fn step(
    mut round: ReleasedRound,
    mut returning: Returning,
    facts: &Facts,
) -> Option<ReleasedRound> {
    let members = members(&round, facts);
    if !members.iter().any(|pod| is_on_its_way(pod)) {
        return None;
    }
    if has_returned_in_vain(&round, facts) {
        return Some(round);
    }
    let is_occupied = occupied_until(&round, facts).is_some_and(|end| !facts.is_due(end));
    if !is_occupied && members.iter().all(|pod| !pod.is_gated()) {
        returning.free_since.get_or_insert(facts.now);
    }
    round.state = Released::Returning(returning);
    Some(round)
}
