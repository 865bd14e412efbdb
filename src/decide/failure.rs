//! What counts as a failed attempt, and what follows from one.

use super::{Measure, Pass, Write, asking};
use crate::api::condition::{Reason, Standing};
use crate::api::policy::{Class, ClassKind, WhenExhausted};
use crate::api::round::{Ask, AskState, Round, Skip};
use crate::api::time::Span;
use crate::demand::Wanted;

/// The autoscaler finds templates through its own cache, which may lag behind its view of requests.
const TEMPLATE_RACES: [&str; 2] = ["FailedToCreatePods", "FailedToBookCapacity"];
const MAX_TEMPLATE_RACES: u32 = 3;

/// GKE's reasons for a request that would fail again as it is.
const NEEDS_EDIT: [&str; 4] = [
    "ProvisioningRequestNotSchedulableInNodepool",
    "ProvisioningRequestSingleZoneInfeasible",
    "NoQueuedNodepoolAvailable",
    "InvalidArgument",
];

pub struct Failure {
    pub standing: Standing,
    /// Nodes had been granted.
    pub paid: bool,
    pub needs_edit: bool,
}

/// Looks for a failure among the answers, and drops the requests that can simply be made again.
pub fn find(
    pass: &mut Pass,
    round: &mut Round,
    class: &Class,
    wanted: &[Wanted],
) -> Option<Failure> {
    let (asks, attempt) = (&mut round.requests, &mut round.attempt);
    let is_cheap = |ask: &Ask| asking::is_cheap(ask, wanted);
    // Losing a cheap grant is forgiven once. After that, two requests could take turns buying nodes.
    let renewing = asks
        .iter()
        .any(|ask| attempt.proven.contains(&ask.fingerprint));
    let is_costly = |ask: &Ask| class.kind().buys_nodes() && (renewing || !is_cheap(ask));
    let is_lost = |ask: &Ask| matches!(ask.state, AskState::Lapsed | AskState::Revoked);
    let was_granted = |ask: &Ask| ask.state == AskState::Granted || is_lost(ask);
    let paid = asks.iter().any(|ask| was_granted(ask) && is_costly(ask));

    let has_reason = |ask: &Ask, reasons: &[&str]| {
        ask.answer
            .as_ref()
            .is_some_and(|a| reasons.contains(&a.reason.as_str()))
    };
    let raced = |ask: &Ask| ask.state == AskState::Failed && has_reason(ask, &TEMPLATE_RACES);
    if attempt.template_races < MAX_TEMPLATE_RACES && asks.iter().any(raced) {
        attempt.template_races += 1;
        asks.retain(|ask| !raced(ask));
    }

    let failed = asks
        .iter()
        .find(|ask| matches!(ask.state, AskState::Failed | AskState::Rejected));
    let timeout = class
        .timeout
        .zip(attempt.began_at)
        .filter(|_| asks.len() < wanted.len() || !asks.iter().all(was_granted));
    let standing = if let Some(ask) = failed {
        Some(refused(ask))
    } else if let Some(ask) = asks.iter().find(|ask| is_lost(ask) && is_costly(ask)) {
        Some(Reason::BookingLapsed.says(format!(
            "The grant of request {} lapsed before the rest of the round could go with it. Make room for the \
             other shapes, or add a class to the policy.",
            ask.name
        )))
    } else {
        timeout
            .filter(|(timeout, began)| pass.is_due(*began + timeout.0))
            .map(|(timeout, _)| {
                Reason::ClassTimedOut.says(format!(
                    "Class {} did not grant the request within {timeout}.",
                    class.name
                ))
            })
    };
    let needs_edit = failed.is_some_and(|ask| has_reason(ask, &NEEDS_EDIT));

    let given_up = asks
        .iter()
        .filter(|ask| is_cheap(ask) && (is_lost(ask) || (standing.is_some() && was_granted(ask))));
    for ask in given_up.filter(|_| class.kind().buys_nodes()) {
        if !attempt.proven.contains(&ask.fingerprint) {
            attempt.proven.push(ask.fingerprint.clone());
        }
    }
    asks.retain(|ask| !is_lost(ask));
    standing.map(|standing| Failure {
        standing,
        paid,
        needs_edit,
    })
}

fn refused(ask: &Ask) -> Standing {
    let Standing { reason, message } = ask.answer.clone().unwrap_or_default();
    let message = message.trim_end_matches('.');
    if ask.state == AskState::Rejected {
        Reason::RequestRejected.says(format!(
            "The API server refused a request of class {}: {message}. Check quota, admission rules and raygate's permissions.",
            ask.class
        ))
    } else {
        Reason::RequestFailed.says(format!(
            "A request of class {} failed with {reason}: {message}. Check the autoscaler's log and the node pool.",
            ask.class
        ))
    }
}

/// Ends the attempt. The next begins with the next class, unless the policy's limits are reached.
pub fn charge(pass: &mut Pass, round: &mut Round, failure: Failure) {
    pass.measure(round, Measure::Denied(failure.standing.reason.clone()));
    round.requests.clear();
    let attempt = &mut round.attempt;
    let class_key = std::mem::take(&mut attempt.class_key);
    if failure.needs_edit {
        attempt.skipped.push(Skip {
            class_key,
            until: None,
        });
    } else if failure.paid && ClassKind::of(&attempt.class).buys_nodes() {
        // Until they scale down, the autoscaler would grant the same nodes again, even dead ones.
        attempt.skipped.push(Skip {
            class_key,
            until: Some(pass.now + pass.timers.scale_down),
        });
    }
    attempt.paid_failures += u32::from(failure.paid);
    attempt.number += 1;
    attempt.class_index += 1;
    (attempt.began_at, attempt.next_retry, attempt.template_races) = (None, None, 0);
    attempt.last_failure = Some(failure.standing.clone());
    pass.note(failure.standing.clone());
    round.standing = failure.standing;

    let (retry, failures) = (pass.policy.retry, attempt.number - 1);
    if attempt.paid_failures >= retry.paid_limit {
        exhaust(
            round,
            format!(
                "{} attempts failed after nodes were granted (retry.paidLimit)",
                round.attempt.paid_failures
            ),
        );
    } else if retry.limit.is_some_and(|limit| failures > limit) {
        exhaust(round, format!("{failures} attempts failed (retry.limit)"));
    }
}

pub fn exhaust(round: &mut Round, why: String) {
    round.requests.clear();
    (round.attempt.began_at, round.attempt.next_retry) = (None, None);
    round.attempt.exhausted = Some(why);
}

pub fn check_deadline(pass: &mut Pass, round: &mut Round) {
    if let Some(deadline @ Span(limit)) = pass.policy.deadline
        && pass.is_due(round.opened_at + limit)
    {
        exhaust(round, format!("the deadline of {deadline} passed"));
    }
}

/// KubeRay has no call that fails a job, but it fails one whose deadline has passed and runs its deletion rules.
pub fn fail_job(pass: &mut Pass) -> Option<Write> {
    let job = pass.snapshot.lineage.job()?;
    let is_exhausted =
        |round: &Round| round.is_waiting_start() && round.attempt.exhausted.is_some();
    let applies = pass.policy.when_exhausted == WhenExhausted::FailJob
        && job.deployment_status == "Initializing"
        && job.active_deadline_seconds != Some(1)
        && pass.status.rounds.iter().any(is_exhausted);
    let noted = pass
        .status
        .history
        .iter()
        .rev()
        .take(2)
        .any(|note| note.standing.is(Reason::JobFailed));
    if applies && !noted {
        pass.note(Reason::JobFailed.says(
            "Capacity did not come, so raygate fails the RayJob by setting activeDeadlineSeconds to 1 \
             (whenExhausted: FailJob). KubeRay reports DeadlineExceeded.",
        ));
    }
    applies.then_some(Write::FailJob)
}
