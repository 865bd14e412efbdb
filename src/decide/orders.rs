//! `raygate retry` and `raygate release`, which reach the controller as annotations on the claim.

use std::sync::Arc;

use super::Pass;
use super::census::Census;
use crate::api::condition::Reason;
use crate::api::pod::Pod;
use crate::api::round::{AskState, Attempt, Round};

/// Acts once on each new value of the two annotations.
pub fn take(pass: &mut Pass) {
    let given = pass.claim.orders.clone();
    let taken = std::mem::replace(&mut pass.status.orders, given.clone());
    if given.retry.is_some() && given.retry != taken.retry {
        retry(pass);
    }
    pass.status.releasing |= given.release.is_some() && given.release != taken.release;
}

/// A request that is granted, unanswered or in a queue is kept: asking afresh could only lose its place.
fn retry(pass: &mut Pass) {
    pass.each_round(|pass, round| {
        if !round.is_waiting() {
            return;
        }
        round.requests.retain(|ask| ask.state != AskState::Refused);
        let old = std::mem::replace(
            &mut round.attempt,
            Attempt {
                number: 1,
                ..Attempt::default()
            },
        );
        if !round.requests.is_empty() {
            (round.attempt.class_key, round.attempt.class_index) = (old.class_key, old.class_index);
            round.attempt.began_at = Some(pass.now);
        }
        round.opened_at = pass.now;
        pass.note(
            Reason::Retried
                .says("The counters and the deadline start again, on request (raygate retry)."),
        );
    });
}

/// Returns the pods that go without a request. A release lasts until the cluster is whole, since one that was
/// suspended or short of quota has yet to get its pods.
pub fn release<'a>(pass: &mut Pass<'a>, census: &mut Census<'a>) -> Vec<&'a Arc<Pod>> {
    let how = Reason::ReleasedWithoutGrant
        .says("Released to ordinary autoscaling on request (raygate release).");
    if pass.status.started.is_some() && pass.status.rounds.iter().any(Round::is_waiting) {
        pass.note(how.clone());
    }
    pass.status.started.get_or_insert(how);
    pass.status.rounds.retain(|round| !round.is_waiting());
    census
        .groups
        .iter_mut()
        .for_each(|count| count.waiting.clear());

    let seats = pass.status.seats();
    let held: Vec<_> = pass
        .live_pods()
        .filter(|pod| pod.is_held(&seats) && !census.discarded.contains(pod))
        .collect();
    let is_coming = pass.cluster.marked_suspended
        || pass.cluster.is_emptied()
        || (!census.is_complete() && !census.groups.is_empty());
    pass.status.releasing = is_coming || !held.is_empty();
    held
}
