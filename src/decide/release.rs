//! Chooses the pods of a granted round, and removes their gates.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::census::{Census, Replica};
use super::{Measure, Pass, Ungate, Write};
use crate::api::pod::{Consumes, Pod};
use crate::api::policy::Class;
use crate::api::round::{AskState, Release, Round, Stage};

/// Records the pods in the round, with all that their patches need, so that neither a stale cache nor a
/// later edit of the policy changes the release.
pub fn choose(
    pass: &mut Pass,
    round: &mut Round,
    census: &Census,
    replicas: &[Replica],
    class: Option<&Class>,
) {
    for replica in replicas {
        seat(round, census, replica);
    }
    for (ask, class) in round
        .requests
        .iter_mut()
        .filter_map(|ask| Some((ask, class?)))
    {
        let details = pass
            .snapshot
            .request(&ask.name)
            .map(|request| &request.details);
        let from_details = class.node_selector_from_details.iter();
        ask.node_selector.clone_from(&class.node_selector);
        ask.node_selector.extend(
            from_details
                .filter_map(|(label, key)| Some((label.clone(), details?.get(key)?.clone()))),
        );
        ask.tolerations.clone_from(&class.tolerations);
    }
    (round.short_since, round.suspension) = (None, None);
    round.release = Some(Release {
        at: pass.now,
        stage: Stage::Placing,
    });
    pass.note(round.standing.clone());
    if !round.requests.is_empty() {
        pass.measure(round, Measure::Granted(pass.now.since(round.opened_at)));
    }
}

fn seat(round: &mut Round, census: &Census, replica: &Replica) {
    for pod in replica {
        if let Some(part) = round
            .shapes
            .iter_mut()
            .find(|part| part.id == census.shape_id(pod))
        {
            part.chosen += if part.chosen.is_empty() { "" } else { " " };
            part.chosen += pod.seat();
        }
    }
}

/// Gives the places of pods that vanished to their replacements, while the grant lasts.
pub fn refill(pass: &mut Pass, census: &mut Census) {
    if census.waiting().next().is_none() {
        return;
    }
    let live: BTreeSet<&str> = pass.live_pods().map(|pod| pod.seat()).collect();
    let holds_grant = |round: &&mut Round| {
        round.stage() == Some(Stage::Placing)
            && !round.requests.is_empty()
            && round
                .requests
                .iter()
                .all(|ask| ask.state == AskState::Granted)
    };
    let started = pass.status.started.is_some();
    for round in pass.status.rounds.iter_mut().filter(holds_grant) {
        let mut free: BTreeMap<String, usize> = BTreeMap::new();
        for part in &mut round.shapes {
            let staying: Vec<&str> = part
                .chosen
                .split_ascii_whitespace()
                .filter(|seat| live.contains(seat))
                .collect();
            free.insert(
                part.id.clone(),
                (part.count as usize).saturating_sub(staying.len()),
            );
            part.chosen = staying.join(" ");
        }
        for index in usize::from(!started)..census.groups.len() {
            if round.group.is_some() && round.group != census.groups[index].group.name {
                continue;
            }
            let mut waiting = std::mem::take(&mut census.groups[index].waiting);
            waiting.retain(|replica| {
                let mut left = free.clone();
                let mut take = |pod: &&Arc<Pod>| {
                    left.get_mut(census.shape_id(pod))
                        .filter(|n| **n > 0)
                        .map(|n| *n -= 1)
                        .is_some()
                };
                let fits = replica.iter().all(&mut take);
                if fits {
                    free = left;
                    seat(round, census, replica);
                }
                !fits
            });
            census.groups[index].waiting = waiting;
        }
    }
}

/// Ungates the chosen pods that are still gated, and `unrequested`.
pub fn writes(pass: &Pass, unrequested: Vec<&Arc<Pod>>) -> Vec<Write> {
    let gated: BTreeMap<&str, &Arc<Pod>> = pass
        .live_pods()
        .filter(|p| p.is_gated())
        .map(|p| (p.seat(), p))
        .collect();
    let mut patches: Vec<Ungate> = unrequested.into_iter().map(Ungate::plain).collect();
    for round in &pass.status.rounds {
        for part in &round.shapes {
            let ask = round
                .requests
                .iter()
                .find(|ask| ask.shapes.contains(&part.id));
            let chosen = part
                .chosen
                .split_ascii_whitespace()
                .filter_map(|seat| gated.get(seat));
            patches.extend(chosen.map(|pod| {
                Ungate {
                    pod: (*pod).clone(),
                    round: (!round.requests.is_empty()).then(|| round.id.clone()),
                    consumes: ask
                        .filter(|ask| ask.state != AskState::Withdrawn)
                        .map(|ask| Consumes {
                            request: ask.name.clone(),
                            class: ask.class.clone(),
                        }),
                    node_selector: ask.map(|ask| ask.node_selector.clone()).unwrap_or_default(),
                    tolerations: ask.map(|ask| ask.tolerations.clone()).unwrap_or_default(),
                }
            }));
        }
    }
    waves(patches)
}

/// One write for each size of pod, largest first: small pods released first take the room of large ones.
pub fn waves(mut patches: Vec<Ungate>) -> Vec<Write> {
    let size = |patch: &Ungate| Reverse(patch.pod.footprint.as_shape().resources.size());
    patches.sort_by_cached_key(size);
    patches
        .chunk_by(|a, b| a.pod.footprint.id == b.pod.footprint.id || size(a) == size(b))
        .map(|wave| Write::Ungate(wave.to_vec()))
        .collect()
}
