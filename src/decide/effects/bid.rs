//! What a cluster wants of the queue.

use crate::backend::{self, Pace};
use crate::decide::observe::Facts;
use crate::decide::step::is_worth_repeating;
use crate::model::claim::State;
use crate::model::request::Request;
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Terms;
use crate::queue::{Bid, Repeat, Vacancy};
use crate::ray::pod::Pod;

pub fn bid(state: &State, facts: &Facts, terms: &Terms) -> Bid {
    let mut bid = Bid {
        created: facts.cluster.meta.created,
        vacancy: vacancy(state, facts),
        ..Bid::default()
    };
    for round in state
        .waiting
        .iter()
        .filter(|round| round.short_since.is_none())
    {
        if let Some(asking) = round.asking() {
            bid.repeat = bid.repeat.max(repeat(round, asking, facts, terms));
            bid.awaits_answer |= asking
                .requests
                .iter()
                .any(|request| is_due_soon(request, round, terms));
        }
    }
    bid
}

fn vacancy(state: &State, facts: &Facts) -> Option<Vacancy> {
    // The pods of these rounds have no home yet, and would hide one that is lost.
    let placing = state
        .released
        .iter()
        .filter(|round| round.placing().is_some());
    let placing: Vec<&String> = placing.map(|round| &round.id).collect();
    let is_new = |pod: &Pod| pod.round.as_ref().is_some_and(|id| placing.contains(&id));
    let of_group = |group: &Option<String>| {
        let homes = state.homes.iter().filter(|home| home.group == *group);
        let had = homes.map(|home| home.pods as usize).sum();
        let pods = facts.snapshot.pods.iter();
        let on_nodes = pods.filter(|pod| pod.group == *group && pod.holds_node() && !is_new(pod));
        if on_nodes.clone().count() < had {
            Some(Vacancy::Open)
        } else {
            (on_nodes.filter(|pod| pod.is_live()).count() < had).then_some(Vacancy::Coming)
        }
    };
    state
        .homes
        .iter()
        .filter_map(|home| of_group(&home.group))
        .max()
}

fn repeat(round: &WaitingRound, asking: &Asking, facts: &Facts, terms: &Terms) -> Repeat {
    if asking.refused().next().is_none() {
        Repeat::Never
    } else if is_worth_repeating(round, asking, facts, terms) {
        Repeat::Now
    } else {
        Repeat::IfRoomIsFreed
    }
}

/// The autoscaler lets a request for accelerators age 30 seconds, and a vendor may take days.
fn is_due_soon(request: &Request, round: &WaitingRound, terms: &Terms) -> bool {
    let mut covered = round.pod_sets.iter().filter(|set| request.covers(set));
    request.answer.is_pending()
        && backend::of(&request.class).pace == Pace::OnePerLoop
        && !covered.any(|set| terms.accelerators.are_in(&set.shape))
}
