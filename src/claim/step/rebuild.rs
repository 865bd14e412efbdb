//! Rebuilds what a deleted claim knew from the pods and requests that exist.

use std::collections::BTreeMap;

use super::journal::Journal;
use crate::claim::explain;
use crate::claim::observe::Facts;
use crate::model::claim::State;
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Consumes, Request};
use crate::model::round::{Asking, Placing, Released, ReleasedRound, Waiting, WaitingRound};
use crate::model::terms::{Class, Terms};
use crate::provision::{self, RequestObject, auto};
use crate::ray::pod::Pod;

pub fn missing_rounds(
    mut state: State,
    facts: &Facts,
    terms: Option<&Terms>,
    journal: &mut Journal,
) -> State {
    let released = released_rounds(&state, facts);
    state.released.extend(released);
    if let Some(terms) = terms.filter(|_| facts.is_first()) {
        state.waiting = waiting_rounds(facts, terms, journal);
    }
    state
}

/// Takes over an earlier claim's requests, which keeps their place in a queue. Once a round has
/// read its pods, it keeps those that still ask for the right thing.
fn waiting_rounds(facts: &Facts, terms: &Terms, journal: &mut Journal) -> Vec<WaitingRound> {
    let snapshot = facts.snapshot;
    let is_consumed = |name: &str| snapshot.pods.iter().any(|pod| pod.is_on_request(name));
    let mut unlisted: Vec<&RequestObject> = snapshot.live_requests().collect();
    // One that no cluster owns would outlive this one.
    unlisted.retain(|object| object.meta.owner.is_some() && !is_consumed(&object.meta.name));
    unlisted.sort_by_key(|object| {
        (
            object.meta.created,
            object.meta.name.len(),
            &object.meta.name,
        )
    });

    let mut rounds: Vec<WaitingRound> = Vec::new();
    for object in unlisted {
        let Some(class) = terms
            .classes
            .iter()
            .find(|class| auto::may_take(class, &object.class))
        else {
            continue;
        };
        let start = rounds.iter_mut().find(|round| round.is_start());
        match start
            .filter(|_| object.group.is_none())
            .map(|round| &mut round.state)
        {
            Some(Waiting::Asking(Asking { requests, .. })) => {
                if !requests
                    .iter()
                    .any(|other| other.fingerprint == object.fingerprint)
                {
                    requests.push(adopted(object));
                }
            }
            _ => rounds.push(round_around(object, class, facts, journal)),
        }
    }
    rounds
}

fn round_around(
    object: &RequestObject,
    class: &Class,
    facts: &Facts,
    journal: &mut Journal,
) -> WaitingRound {
    let mut round = journal.new_round(object.group.clone(), facts);
    round.attempts.current.class_key = Some(class.key());
    if !round.is_start() {
        // A growth round takes as many of its group's pods as it counts.
        round.pod_sets = vec![PodSet {
            count: object.pods,
            ..PodSet::default()
        }];
    }
    let asking = Asking::new(facts.now, vec![adopted(object)]);
    round.enter(Waiting::Asking(asking), explain::waiting_for_pods())
}

fn adopted(object: &RequestObject) -> Request {
    Request {
        name: object.meta.name.clone(),
        class: object.class.clone(),
        asked_at: object.meta.created,
        answer: object.answer,
        fingerprint: object.fingerprint.clone(),
        templates: object.templates.clone(),
        ..Request::default()
    }
}

fn released_rounds(state: &State, facts: &Facts) -> Vec<ReleasedRound> {
    let mut rounds: BTreeMap<&String, ReleasedRound> = BTreeMap::new();
    for pod in facts.live_pods() {
        let (Some(id), Some(consumes)) = (&pod.round, &pod.consumes) else {
            continue;
        };
        let object = facts.snapshot.request(&consumes.request);
        let is_known = state.released.iter().any(|round| round.id == *id)
            || state.waiting.iter().any(|round| round.id == *id);
        // A replacement lives on the request of an earlier round.
        let is_listed = || {
            let rebuilt = rounds.values().flat_map(|round| &round.requests);
            state
                .requests()
                .chain(rebuilt)
                .any(|request| request.name == consumes.request)
        };
        let is_lodger = || pod.is_placed() && is_listed();
        if pod.is_gated() || is_known || !needs_round(pod, consumes, object) || is_lodger() {
            continue;
        }
        // Only a start's running workers may be deleted, so in doubt it is not the start.
        let own_group = || Some(pod.group.clone().unwrap_or_default());
        let group = object.map_or_else(own_group, |object| object.group.clone());
        let round = rounds
            .entry(id)
            .or_insert_with(|| placing_round(id, group, &consumes.class, facts));
        if !round
            .requests
            .iter()
            .any(|request| request.name == consumes.request)
        {
            round.requests.push(Request {
                name: consumes.request.clone(),
                class: consumes.class.clone(),
                asked_at: facts.now,
                answer: Answer::Granted,
                templates: object
                    .map(|object| object.templates.clone())
                    .unwrap_or_default(),
                ..Request::default()
            });
        }
    }
    rounds.into_values().collect()
}

/// A released pod needs its round while it is not placed, or lives on its request.
fn needs_round(pod: &Pod, consumes: &Consumes, object: Option<&RequestObject>) -> bool {
    let is_leased =
        consumes.is_of_lease() && object.is_some_and(|object| object.answer != Answer::Revoked);
    !pod.is_placed() || is_leased
}

fn placing_round(id: &str, group: Option<String>, class: &str, facts: &Facts) -> ReleasedRound {
    let state = Released::Placing(Placing::default());
    let why = explain::granted_earlier(provision::short_name(class));
    let mut round = ReleasedRound::new(id.to_owned(), group, state, why, facts.now);
    class.clone_into(&mut round.attempts.current.class);
    round
}
