//! A lost pod keeps its room: its replacement goes back there at once. Only if that fails does it ask.

use super::homes::could_live_in;
use super::journal::Journal;
use super::release;
use crate::decide::explain;
use crate::decide::observe::{
    Facts, HeldPods, Replica, has_returned_in_vain, is_on_its_way, members, occupied_until,
};
use crate::model::attempts::Attempts;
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
    // The newest are the likeliest replacements. Older ones may be counted by a request.
    let mut waiting: Vec<&Replica> = pods.waiting().collect();
    waiting.reverse();
    for (position, vacant) in vacancies.iter().enumerate() {
        let home = &state.homes[position];
        let mut left = *vacant as usize;
        let fits = |replica: &mut &Replica| {
            let fits = replica.len() <= left && replica.iter().all(|pod| could_live_in(pod, home));
            left -= if fits { replica.len() } else { 0 };
            fits
        };
        let replicas: Vec<&Replica> = waiting.extract_if(.., fits).collect();
        if !replicas.is_empty() {
            let round = send_back(&replicas, home, pods, facts, journal);
            state = release::insert(state, round);
        }
    }
    state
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
    ReleasedRound {
        id: journal.new_round(None, facts).id,
        group: home.group.clone(),
        opened_at: facts.now,
        pod_sets: pods.pod_sets(replicas.iter().copied()),
        attempts: Attempts::default(),
        state: Released::Returning(Returning {
            chosen,
            home: home.clone(),
            free_since: None,
        }),
        why: explain::returning(),
        released_at: facts.now,
        requests: Vec::new(),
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
