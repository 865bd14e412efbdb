//! Turns a waiting round into a released one.

use super::journal::Journal;
use crate::decide::decision::Measure;
use crate::decide::observe::{Facts, HeldPods, Replica};
use crate::model::claim::State;
use crate::model::request::{PodAdditions, Request};
use crate::model::round::{ChosenPods, Placing, Released, ReleasedRound, WaitingRound};
use crate::model::terms::Class;

/// Records the pods, with all that their patches need, so that neither a stale cache nor a later
/// edit changes the release. `class` is the one that granted the round, if any did.
pub fn choose<'r, 'a: 'r>(
    round: WaitingRound,
    replicas: impl IntoIterator<Item = &'r Replica<'a>>,
    class: Option<&Class>,
    pods: &HeldPods,
    facts: &Facts,
    journal: &mut Journal,
) -> ReleasedRound {
    let mut chosen = ChosenPods::default();
    for pod in replicas.into_iter().flatten() {
        chosen.add(pods.shape_id(pod), pod.short_uid());
    }
    let mut requests = round.requests().to_vec();
    if let Some(class) = class {
        for request in &mut requests {
            request.additions = additions(request, class, facts);
        }
    }
    journal.event(&round.why);
    if !requests.is_empty() {
        let waited = facts.now.since(round.opened_at);
        journal.measure(&round.attempts, Measure::Granted(waited));
    }
    ReleasedRound {
        id: round.id,
        group: round.group,
        opened_at: round.opened_at,
        pod_sets: round.pod_sets,
        attempts: round.attempts,
        state: Released::Placing(Placing {
            chosen,
            ..Placing::default()
        }),
        why: round.why,
        released_at: facts.now,
        requests,
    }
}

fn additions(request: &Request, class: &Class, facts: &Facts) -> PodAdditions {
    let object = facts.snapshot.request(&request.name);
    let mut node_selector = class.node_selector.clone();
    for (label, key) in &class.node_selector_from_details {
        if let Some(value) = object.and_then(|object| object.details.get(key)) {
            node_selector.insert(label.clone(), value.clone());
        }
    }
    PodAdditions {
        node_selector,
        tolerations: class.tolerations.clone(),
    }
}

/// Keeps the released rounds in the order of their opening.
pub fn insert(mut state: State, round: ReleasedRound) -> State {
    let younger = state
        .released
        .iter()
        .position(|other| other.opened_at > round.opened_at);
    state
        .released
        .insert(younger.unwrap_or(state.released.len()), round);
    state
}
