//! The accelerators that a cluster has been granted, and that wait for the rest of it.

use crate::claim::decision::ClassName;
use crate::claim::observe::Facts;
use crate::model::claim::State;
use crate::model::pod_set::Needs;
use crate::model::round::WaitingRound;

pub fn idle(state: &State, facts: &Facts) -> Vec<(ClassName, u32)> {
    let waiting = state
        .waiting
        .iter()
        .map(|round| (&round.attempts, granted(round, facts)));
    let placing = state.released.iter().filter(|round| {
        let is_under_way = round
            .placing()
            .is_some_and(|placing| placing.short_since.is_none());
        is_under_way && !round.requests.is_empty()
    });
    let placing = placing.map(|round| (&round.attempts, Needs::of(&round.pod_sets)));
    let counts = waiting
        .chain(placing)
        .map(|(attempts, needs)| (attempts, needs.resources.accelerators().whole()));
    counts
        .filter(|(_, count)| *count > 0)
        .map(|(attempts, count)| (ClassName::of(attempts), count))
        .collect()
}

fn granted(round: &WaitingRound, facts: &Facts) -> Needs {
    let booked = round
        .requests()
        .iter()
        .filter(|request| request.is_granted_on_paper());
    let mut needs = booked.fold(Needs::default(), |sum, request| {
        sum.plus(&request.needs(&round.pod_sets))
    });
    let placeholders = facts.snapshot.placeholders.iter();
    for pod in placeholders.filter(|pod| pod.round == round.id && pod.node.is_some()) {
        needs.add(&pod.shape().resources, 1);
    }
    needs
}
