//! Lets an edit of the pods or the terms end a wait, or reopen an exhausted round.

use serde_json::json;

use crate::decide::observe::Facts;
use crate::model::attempts::{Attempts, Failures};
use crate::model::round::{Waiting, WaitingRound};
use crate::model::terms::Terms;
use crate::names::digest;

/// Requests are left alone: they are replaced only if they would now be different.
pub fn notice(
    mut round: WaitingRound,
    pods_digest: &str,
    facts: &Facts,
    terms: &Terms,
) -> WaitingRound {
    let basis = basis(pods_digest, terms);
    let is_edited = round.basis.as_ref().is_some_and(|before| *before != basis);
    round.basis = Some(basis);
    if !is_edited {
        return round;
    }
    round
        .attempts
        .failures
        .skipped
        .retain(|class| class.until.is_some());
    match &mut round.state {
        Waiting::Exhausted { .. } => return reopen(round, facts),
        Waiting::BackingOff { until } => *until = facts.now.min(*until),
        Waiting::Asking(asking) => asking.repeat_at = asking.repeat_at.map(|at| at.min(facts.now)),
        Waiting::Collecting | Waiting::Blocked => {}
    }
    round
}

fn basis(pods_digest: &str, terms: &Terms) -> String {
    let terms = (
        &terms.classes,
        &terms.managed_resources,
        &terms.ignored_resources,
        terms.retry,
        terms.deadline,
    );
    digest(&json!([pods_digest, terms]))
}

/// The limits start again. Classes whose nodes have yet to scale down go on resting.
fn reopen(round: WaitingRound, facts: &Facts) -> WaitingRound {
    let failures = Failures {
        count: 0,
        paid: 0,
        ..round.attempts.failures
    };
    WaitingRound {
        opened_at: facts.now,
        attempts: Attempts {
            failures,
            ..Attempts::default()
        },
        state: Waiting::Collecting,
        ..round
    }
}
