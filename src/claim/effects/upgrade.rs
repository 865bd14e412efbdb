//! Room changes hands between the two clusters of an upgrade as it does from placeholders: the pods that come are
//! nominated, the pods that go are removed, and only then are gates lifted.

use std::sync::Arc;

use crate::claim::decision::{Nomination, Write};
use crate::claim::observe::{Facts, Succession, members, old_cluster};
use crate::ledger::SpareRoom;
use crate::model::claim::State;
use crate::model::round::ReleasedRound;
use crate::model::terms::Terms;
use crate::ray::pod::Pod;

/// The old workers that are still where this round's pods are to go.
pub fn in_the_way<'a>(
    round: &ReleasedRound,
    state: &'a State,
    facts: &Facts<'a>,
) -> Vec<&'a Arc<Pod>> {
    let Some(succession) = Succession::of_new(facts.snapshot, Some(state)) else {
        return Vec::new();
    };
    let own = succession
        .upgrade
        .taken
        .iter()
        .filter(|taken| taken.round == round.id);
    own.filter_map(|taken| succession.victim(taken)).collect()
}

/// They wait until the caches show the claim that names them. Only by that does the old cluster know to leave their room alone.
pub fn evictions(state: &State, facts: &Facts, terms: &Terms) -> Option<Write> {
    let stored = facts.stored_state().filter(|_| state.halt().is_none())?;
    // Other workers may have been lost since these were chosen.
    old_cluster::leeway(&facts.succession()?, terms)?;
    let is_held_for_it = |round: &&ReleasedRound| {
        let members = members(round, facts);
        !members.is_empty()
            && members
                .iter()
                .all(|pod| pod.node.is_some() || !round.has_seat_for(pod.short_uid()))
    };
    let victims = state
        .placing()
        .filter(is_held_for_it)
        .flat_map(|round| in_the_way(round, stored, facts));
    Write::for_pods(Write::Evict, victims.filter(|pod| pod.is_live()))
}

/// The first of the writes by which the room goes back. An abandoned cluster has no round to delete its pods.
pub fn returns(state: &State, facts: &Facts) -> Vec<Write> {
    let Some(succession) = Succession::of_new(facts.snapshot, Some(state)) else {
        return Vec::new();
    };
    let mut going = succession.giving_way();
    going.retain(|pod| pod.is_live());
    let nominate = |(pod, node): (&Arc<Pod>, &str)| Nomination {
        pod: pod.clone(),
        node: Some(node.to_owned()),
    };
    let coming = succession
        .replacements()
        .into_iter()
        .filter(|_| !going.is_empty());
    let coming: Vec<Nomination> = coming.map(nominate).collect();
    going.retain(|pod| !pod.is_gated() && succession.is_abandoned());
    let writes = [
        (!coming.is_empty()).then_some(Write::Nominate(coming)),
        Write::for_pods(Write::GiveBack, going),
    ];
    writes.into_iter().flatten().collect()
}

/// The room of the awaited workers, less what the new cluster uses of it.
pub fn spare_room(state: &State, facts: &Facts) -> SpareRoom {
    let mut spare = SpareRoom::new();
    let Some(succession) = Succession::of_new(facts.snapshot, Some(state)) else {
        return spare;
    };
    for taken in succession.awaited() {
        let is_alike = |group: &Option<String>| group.as_ref() == Some(&taken.group);
        let made = succession
            .old_workers()
            .find(|pod| is_alike(&pod.group))
            .map(|pod| &pod.footprint);
        let written = succession
            .old
            .group(Some(&taken.group))
            .map(|group| &group.footprint);
        if let Some(footprint) = made.or(written) {
            spare
                .entry(taken.node.clone())
                .or_default()
                .add(&footprint.as_shape().load(), 1);
        }
    }
    for pod in succession
        .on_trial()
        .into_iter()
        .filter(|_| succession.stands())
    {
        if let Some(room) = pod.node.as_ref().and_then(|node| spare.get_mut(node)) {
            room.subtract(&pod.shape().load(), 1);
        }
    }
    spare.retain(|_, room| room.0.values().any(|amount| !amount.is_zero()));
    spare
}
