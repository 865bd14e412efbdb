//! The only two writes to the spec of a Ray object. The terms must ask for either.

use crate::decide::decision::Write;
use crate::decide::observe::Facts;
use crate::model::claim::State;
use crate::model::round::{HeldBy, WaitingRound};
use crate::model::terms::{Terms, WhenExhausted};

pub fn suspension(state: &State, facts: &Facts) -> Option<Write> {
    let cluster = facts.cluster;
    match state.waiting_start().map(|round| &round.held_by) {
        Some(HeldBy::Suspension(suspension)) => {
            let is_unwritten =
                cluster.generation == suspension.generation && !cluster.is_suspended();
            is_unwritten.then_some(Write::Suspend)
        }
        // KubeRay resumes only on an explicit false, so a `kubectl replace` that drops the field
        // strands the cluster.
        Some(HeldBy::GatesAfterResume)
            if cluster.spec.suspend.is_none() && cluster.is_emptied() =>
        {
            Some(Write::Resume)
        }
        _ => cluster.marked_suspended.then_some(Write::Resume),
    }
}

/// KubeRay has no call that fails a job. It fails one whose deadline has passed, and runs its
/// deletion rules.
pub fn job_failure(state: &State, facts: &Facts, terms: &Terms) -> Option<Write> {
    let job = facts.lineage.job()?;
    let applies = terms.when_exhausted == WhenExhausted::FailJob
        && state
            .waiting_start()
            .is_some_and(WaitingRound::is_exhausted)
        && job.deployment_status == "Initializing"
        && job.active_deadline_seconds != Some(1);
    applies.then_some(Write::FailJob)
}
