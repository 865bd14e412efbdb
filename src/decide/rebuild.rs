//! Rebuilds what a deleted claim knew from the pods and requests that exist.

use std::collections::BTreeMap;

use super::{Pass, start};
use crate::api::condition::Reason;
use crate::api::pod::Pod;
use crate::api::policy::ClassKind;
use crate::api::request::Request;
use crate::api::round::{Ask, AskState, Part, Release, Round, Stage};

pub fn from_pods_and_requests(pass: &mut Pass) {
    released_rounds(pass);
    if pass.is_first() {
        waiting_rounds(pass);
    }
}

/// Takes over an earlier claim's requests, which keeps their place in a queue. Once the round has read its
/// pods, it keeps those that still ask for the right thing.
fn waiting_rounds(pass: &mut Pass) {
    let snapshot = pass.snapshot;
    let is_consumed = |request: &Request| {
        snapshot.pods.iter().any(|pod| {
            pod.consumes
                .as_ref()
                .is_some_and(|c| c.request == request.meta.name)
        })
    };
    let mut orphans: Vec<_> = snapshot
        .requests
        .iter()
        .filter(|r| !r.meta.deleting && !is_consumed(r))
        .collect();
    orphans.sort_by_key(|request| {
        (
            request.meta.created,
            request.meta.name.len(),
            &request.meta.name,
        )
    });
    for request in orphans {
        let Some(class) = pass
            .policy
            .classes
            .iter()
            .find(|class| class.name == request.class)
        else {
            continue;
        };
        let ask = Ask {
            name: request.meta.name.clone(),
            class: request.class.clone(),
            asked_at: request.meta.created,
            state: request.state,
            fingerprint: request.fingerprint.clone(),
            templates: request.templates.clone(),
            ..Ask::default()
        };
        match pass
            .status
            .rounds
            .iter_mut()
            .find(|round| request.group.is_none() && round.is_waiting_start())
        {
            Some(round)
                if round
                    .requests
                    .iter()
                    .any(|other| other.fingerprint == ask.fingerprint) => {}
            Some(round) => round.requests.push(ask),
            None => {
                let mut round = Round {
                    requests: vec![ask],
                    ..pass.new_round(request.group.clone())
                };
                round.standing = start::waiting_for_pods();
                // A growth round takes as many of its group's pods as it counts.
                round.shapes.extend(request.group.is_some().then(|| Part {
                    count: request.pods,
                    ..Part::default()
                }));
                (round.attempt.class_key, round.attempt.began_at) = (class.key(), Some(pass.now));
                pass.status.rounds.push(round);
            }
        }
    }
}

/// A released pod needs its round while it is not placed, or lives on a vendor's request.
fn released_rounds(pass: &mut Pass) {
    let needs_round = |pod: &Pod| {
        pod.consumes.as_ref().is_some_and(|consumes| {
            let is_vendors = ClassKind::of(&consumes.class) == ClassKind::Vendor;
            let request = pass.snapshot.request(&consumes.request);
            !pod.is_placed()
                || (is_vendors && request.is_some_and(|request| request.state != AskState::Revoked))
        })
    };
    let mut rounds: BTreeMap<&String, Round> = BTreeMap::new();
    for pod in pass.live_pods() {
        let (Some(id), Some(consumes)) = (&pod.round, &pod.consumes) else {
            continue;
        };
        if pass.status.rounds.iter().any(|round| round.id == *id) || !needs_round(pod) {
            continue;
        }
        let request = pass.snapshot.request(&consumes.request);
        let round = rounds.entry(id).or_insert_with(|| Round {
            id: id.clone(),
            // Whether it was the start may be unknown, and only a start's running workers may be deleted.
            group: request.map_or(Some(pod.group.clone().unwrap_or_default()), |request| {
                request.group.clone()
            }),
            opened_at: pass.now,
            standing: Reason::Granted.says(format!("Class {} granted room.", consumes.class)),
            release: Some(Release {
                at: pass.now,
                stage: Stage::Placing,
            }),
            ..Round::default()
        });
        round.attempt.number = 1;
        round.attempt.class.clone_from(&consumes.class);
        if !round
            .requests
            .iter()
            .any(|ask| ask.name == consumes.request)
        {
            round.requests.push(Ask {
                name: consumes.request.clone(),
                class: consumes.class.clone(),
                asked_at: pass.now,
                state: AskState::Granted,
                templates: request
                    .map(|request| request.templates.clone())
                    .unwrap_or_default(),
                ..Ask::default()
            });
        }
    }
    pass.status.rounds.extend(rounds.into_values());
}
