//! The pods of released rounds, and what becomes of them when a round fails.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Facts;
use super::Succession;
use crate::model::claim::State;
use crate::model::request::Request;
use crate::model::round::{Released, ReleasedRound, Unwinding};
use crate::model::time::Moment;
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

/// Whether a returning pod still needs its round. One that consumes nothing is left to ordinary
/// autoscaling.
pub fn is_on_its_way(pod: &Pod) -> bool {
    pod.is_gated() || (pod.consumes.is_some() && !pod.is_placed())
}

/// Whether the room that a round was to return to has been free for long enough.
pub fn has_returned_in_vain(round: &ReleasedRound, facts: &Facts) -> bool {
    let Released::Returning(returning) = &round.state else {
        return false;
    };
    returning
        .free_since
        .is_some_and(|since| facts.is_due(since + facts.timers.dip))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// Deleted, wherever it is.
    GiveBack,
    /// Deleted unless it changes first.
    Discard,
    /// Left to ordinary autoscaling, since deleting it could disturb something that runs.
    LetGo,
}

/// What is still to be done to the pods of a round that has failed. Empty for any other.
pub fn fates<'a>(round: &ReleasedRound, facts: &Facts<'a>) -> Vec<(&'a Arc<Pod>, Fate)> {
    let on_trial: BTreeSet<&str>;
    let fate: &dyn Fn(&Pod) -> Option<Fate> = match &round.state {
        Released::Unwinding(Unwinding::AllWorkers) if facts.may_restart() => &|pod| {
            // Ray's autoscaler would add each deleted worker to `replicas`, so its head goes too.
            let is_in_the_way = pod.is_placed() && facts.cluster.is_autoscaled();
            // So does a head that would keep the cluster in its domain.
            let stays = pod.is_head() && !is_in_the_way && round.attempts.current.domain.is_none();
            if stays {
                of_late_pod(pod, facts)
            } else {
                Some(Fate::GiveBack)
            }
        },
        Released::Unwinding(_) => &|pod| of_late_pod(pod, facts),
        Released::GivingBack(_) => {
            // KubeRay may have switched over, or moved traffic, since they were chosen.
            let pods = facts
                .succession()
                .into_iter()
                .flat_map(|succession| succession.on_trial());
            on_trial = pods.map(|pod| pod.short_uid()).collect();
            &|pod| on_trial.contains(pod.short_uid()).then_some(Fate::GiveBack)
        }
        Released::Stalled(_) => &|pod| super::stalls::may_go(pod, facts).then_some(Fate::Discard),
        Released::Returning(returning) if has_returned_in_vain(round, facts) => &|pod| {
            // Nobody can add a node to a lease, so there a replica with a host missing asks whole.
            let is_stranded = returning.home.lease.is_some() && !pod.is_bound();
            let fate = if is_stranded {
                Some(Fate::Discard)
            } else {
                of_late_pod(pod, facts)
            };
            fate.filter(|_| is_on_its_way(pod))
        },
        _ => return Vec::new(),
    };
    let released = members(round, facts)
        .into_iter()
        .filter(|pod| !pod.is_gated());
    released.filter_map(|pod| Some((pod, fate(pod)?))).collect()
}

fn of_late_pod(pod: &Pod, facts: &Facts) -> Option<Fate> {
    // KubeRay deletes all the hosts of a replica when one goes.
    let is_bound_sibling = |other: &Arc<Pod>| other.is_sibling_of(pod) && other.is_bound();
    if pod.is_placed() {
        None
    } else if pod.is_bound() || facts.live_pods().any(is_bound_sibling) {
        Some(Fate::LetGo)
    } else {
        Some(Fate::Discard)
    }
}

/// The short UIDs of the pods that failed rounds delete.
pub fn being_deleted<'a>(state: &State, facts: &Facts<'a>) -> BTreeSet<&'a str> {
    let all = state.released.iter().flat_map(|round| fates(round, facts));
    let deleted = all.filter(|(_, fate)| *fate != Fate::LetGo);
    deleted.map(|(pod, _)| pod.short_uid()).collect()
}

/// For how long the pods that a returning round replaces are waited for, if any is still on its
/// node. On a dead node they never go.
pub fn occupied_until(round: &ReleasedRound, facts: &Facts) -> Option<Moment> {
    let pods = facts
        .snapshot
        .pods
        .iter()
        .filter(|pod| pod.group == round.group);
    let leaving = pods.filter(|pod| pod.meta.deleting && pod.holds_node());
    patience_with(leaving, round, facts).max(awaits_upgrade_until(round, facts))
}

/// The same for the pods of an upgrade that gives the room back. Its replacements stay gated meanwhile, or the
/// scheduler would drop their nominations.
pub fn awaits_upgrade_until(round: &ReleasedRound, facts: &Facts) -> Option<Moment> {
    let has_taken = |taker: &Succession| {
        round
            .group
            .as_ref()
            .is_some_and(|group| taker.upgrade.taken_from(group).next().is_some())
    };
    let takers = Succession::of_old(facts.snapshot).filter(has_taken);
    patience_with(takers.flat_map(|taker| taker.giving_way()), round, facts)
}

fn patience_with<'p>(
    leaving: impl Iterator<Item = &'p Arc<Pod>>,
    round: &ReleasedRound,
    facts: &Facts,
) -> Option<Moment> {
    let grace_ends = leaving
        .map(|pod| pod.grace_ends.unwrap_or_default())
        .max()?;
    Some(grace_ends.max(round.released_at) + facts.timers.hand_over)
}
