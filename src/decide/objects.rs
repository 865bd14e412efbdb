//! Deletes the requests and templates that no round lists.

use std::collections::BTreeSet;

use super::{Snapshot, Write};
use crate::api::claim::ClaimStatus;
use crate::api::round::{Ask, AskState};

fn asks(status: &ClaimStatus) -> impl Iterator<Item = &Ask> {
    status
        .rounds
        .iter()
        .flat_map(|round| &round.requests)
        .filter(|ask| ask.state != AskState::Withdrawn)
}

pub fn delete_all(snapshot: &Snapshot) -> Vec<Write> {
    delete_unused(snapshot, &ClaimStatus::default())
}

/// The requests that are given up although the cache has yet to show them.
pub fn unseen(
    snapshot: &Snapshot,
    before: Option<&ClaimStatus>,
    after: &ClaimStatus,
) -> Vec<String> {
    let young = before
        .into_iter()
        .flat_map(asks)
        .filter(|ask| ask.state == AskState::Unanswered);
    let is_known = |name: &String| {
        asks(after).any(|ask| ask.name == *name)
            || snapshot.requests.iter().any(|r| r.meta.name == *name)
    };
    young
        .map(|ask| ask.name.clone())
        .filter(|name| !is_known(name))
        .collect()
}

pub fn delete_unused(snapshot: &Snapshot, after: &ClaimStatus) -> Vec<Write> {
    let mut requests: BTreeSet<&String> = snapshot
        .requests
        .iter()
        .filter(|request| !request.meta.deleting)
        .map(|request| &request.meta.name)
        .collect();
    let mut templates: BTreeSet<&String> = snapshot
        .templates
        .iter()
        .filter(|template| !template.deleting)
        .map(|template| &template.name)
        .collect();

    for ask in asks(after) {
        requests.remove(&ask.name);
    }
    // A template outlasts its request, also one that a vendor's finalizer keeps for a while.
    let lingering = snapshot
        .requests
        .iter()
        .filter(|request| request.meta.deleting)
        .flat_map(|r| &r.templates);
    for name in asks(after).flat_map(|ask| &ask.templates).chain(lingering) {
        templates.remove(name);
    }
    let requests = requests.into_iter().cloned().map(Write::DeleteRequest);
    requests
        .chain(templates.into_iter().cloned().map(Write::DeleteTemplate))
        .collect()
}
