//! What a cluster wants of the queue.

use crate::backend::{self, Pace};
use crate::decide::observe::Facts;
use crate::decide::step::is_worth_repeating;
use crate::model::claim::State;
use crate::model::request::Request;
use crate::model::round::{Asking, WaitingRound};
use crate::model::terms::Terms;
use crate::queue::{Bid, Repeat, Vacancy};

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
            bid.repeat = bid.repeat.max(repeat(asking, facts));
            bid.awaits_answer |= asking
                .requests
                .iter()
                .any(|request| is_due_soon(request, round, terms));
        }
    }
    bid
}

fn vacancy(state: &State, facts: &Facts) -> Option<Vacancy> {
    let homes: u32 = state.homes.iter().map(|home| home.pods).sum();
    let on_nodes = || facts.snapshot.pods.iter().filter(|pod| pod.holds_node());
    if on_nodes().count() < homes as usize {
        Some(Vacancy::Open)
    } else if on_nodes().filter(|pod| pod.is_live()).count() < homes as usize {
        Some(Vacancy::Coming)
    } else {
        None
    }
}

fn repeat(asking: &Asking, facts: &Facts) -> Repeat {
    if asking.refused().next().is_none() {
        Repeat::Never
    } else if is_worth_repeating(asking, facts) {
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
