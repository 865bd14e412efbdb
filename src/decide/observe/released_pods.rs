//! The pods of released rounds, and what becomes of them when a round fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Facts;
use crate::model::claim::State;
use crate::model::request::Request;
use crate::model::round::{Released, ReleasedRound, Unwinding};
use crate::ray::pod::Pod;

/// The live pods that a round has released, or has chosen to.
pub fn members<'a>(round: &ReleasedRound, facts: &Facts<'a>) -> Vec<&'a Arc<Pod>> {
    let chosen: BTreeSet<&str> = round.chosen().collect();
    let is_member =
        |pod: &Pod| pod.round.as_ref() == Some(&round.id) || chosen.contains(pod.short_uid());
    facts.live_pods().filter(|pod| is_member(pod)).collect()
}

pub fn consumers<'a>(
    request: &Request,
    members: &[&'a Arc<Pod>],
) -> impl Iterator<Item = &'a Arc<Pod>> {
    members
        .iter()
        .copied()
        .filter(|pod| pod.is_on_request(&request.name))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Deleted, wherever it is.
    GiveBack,
    /// Deleted while it has no node.
    Discard,
    /// Left to ordinary autoscaling, since deleting it could disturb something that runs.
    LetGo,
}

/// What is still to be done to the pods of an unwinding round. Empty in any other state.
pub fn fates<'a>(round: &ReleasedRound, facts: &Facts<'a>) -> Vec<(&'a Arc<Pod>, Fate)> {
    let Released::Unwinding(scope) = round.state else {
        return Vec::new();
    };
    let gives_back = scope == Unwinding::AllWorkers && !facts.lineage.is_in_use();
    let fate = |pod: &Pod| {
        // KubeRay deletes all the hosts of a replica when one goes.
        let is_bound_sibling = |other: &Arc<Pod>| other.is_sibling_of(pod) && other.is_bound();
        if gives_back && !pod.is_head() {
            Some(Fate::GiveBack)
        } else if pod.is_placed() {
            None
        } else if pod.is_bound() || facts.live_pods().any(is_bound_sibling) {
            Some(Fate::LetGo)
        } else {
            Some(Fate::Discard)
        }
    };
    let released = members(round, facts)
        .into_iter()
        .filter(|pod| !pod.is_gated());
    released.filter_map(|pod| Some((pod, fate(pod)?))).collect()
}

/// The short UIDs of the pods that unwinding rounds delete.
pub fn being_deleted<'a>(state: &State, facts: &Facts<'a>) -> BTreeSet<&'a str> {
    let all = state.released.iter().flat_map(|round| fates(round, facts));
    let deleted = all.filter(|(_, fate)| *fate != Fate::LetGo);
    deleted.map(|(pod, _)| pod.short_uid()).collect()
}
