//! Turns a waiting round into a released one.

use super::asking;
use super::classes::current_plan;
use super::journal::Journal;
use crate::claim::advice;
use crate::claim::decision::Measure;
use crate::claim::explain;
use crate::claim::observe::{Facts, HeldPods, Replica};
use crate::model::attempts::{Attempt, Attempts};
use crate::model::claim::State;
use crate::model::pod_set::{Needs, PodSet};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{PodAdditions, Request};
use crate::model::round::{ChosenPods, Placing, Released, ReleasedRound, WaitingRound};
use crate::model::terms::{Class, Terms};
use crate::schedule::Verdict;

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
    let seating = facts.verdict(&round).and_then(Verdict::seating);
    let seating = seating
        .filter(|seating| seating.is_binding && seating.domain == round.attempts.current.domain);
    if let Some(class) = class {
        for request in &mut requests {
            request.additions = additions(request, class, facts);
            request.ceilings.clear();
            if let Some(seating) = seating.filter(|_| request.is_booking()) {
                request.seats = request
                    .shape_ids
                    .iter()
                    .map(|id| (id.clone(), seating.of(id).to_vec()))
                    .collect();
            }
            request.note_release();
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
        attempts: Attempts {
            place: None,
            collecting: Vec::new(),
            current: Attempt {
                refused: Vec::new(),
                ..round.attempts.current
            },
            ..round.attempts
        },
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
    PodAdditions {
        node_selector: asking::node_selector(request, class, facts).unwrap_or_default(),
        tolerations: class.tolerations.clone(),
    }
}

/// Only pods that were requested are called granted.
pub fn explain_grant(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> Explanation {
    if let Some(victims) = facts.verdict(round).and_then(Verdict::victims) {
        return explain::upgrade::takes(victims.len());
    }
    let all = Needs::of(&round.pod_sets);
    if round.requests().is_empty() {
        let mistake = advice::unmanaged_accelerators(&round.pod_sets, terms);
        if let Some(mistake) = &mistake {
            journal.event(&Reason::LikelyMistake.says(mistake));
        }
        return explain::not_requested(&all).and_maybe(mistake);
    }
    let is_requested = |set: &&PodSet| round.requests().iter().any(|request| request.covers(set));
    let granted = Needs::of(round.pod_sets.iter().filter(is_requested));
    let more = if round.is_start() { "" } else { " more" };
    let why = explain::granted(
        class.title(),
        format!("{granted}{more}"),
        all.pods - granted.pods,
    );
    match current_plan(round, terms) {
        Some(plan) => asking::with_remarks(why, round, &plan, facts, terms),
        None => why,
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
