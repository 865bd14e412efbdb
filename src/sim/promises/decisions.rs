//! What every decision must satisfy, whether it is carried out or not.

use super::{cannot_use_nodes, terms};
use crate::decide::{Decision, Snapshot, Write};
use crate::model::claim::Status;
use crate::model::reason::Reason;
use crate::sim::Checked;
use crate::sim::autoscaler::{RESERVE, VENDOR};

pub fn on_decision(view: &Snapshot, decision: &Decision) -> Checked {
    let stored = || view.claim.as_ref()?.stored();
    let status = decision.status.as_ref().or_else(stored);
    keeps_its_turn_no_longer_than_needed(status, decision)?;

    let is_refused = view
        .refusal
        .as_ref()
        .is_some_and(|refusal| refusal.request.is_none());
    if let Some(status) =
        status.filter(|_| is_refused && !cannot_use_nodes(view) && terms(view).is_some())
    {
        let mut conditions = status.report.conditions.iter();
        promise!(
            conditions.any(|condition| condition.why.reason == Reason::WriteRefused),
            "never stuck in silence: a write was refused, and no condition says so"
        );
    }
    Ok(())
}

/// Other clusters wait while this one keeps its turn.
fn keeps_its_turn_no_longer_than_needed(status: Option<&Status>, decision: &Decision) -> Checked {
    let mut due_soon = Vec::new();
    for round in status.iter().flat_map(|status| &status.state.waiting) {
        for request in round.requests() {
            let has_accelerators = !request
                .needs(&round.pod_sets)
                .resources
                .accelerators()
                .is_zero();
            if request.answer.is_pending()
                && ![VENDOR, RESERVE].contains(&request.class.as_str())
                && !has_accelerators
            {
                due_soon.push(&request.name);
            }
        }
    }
    let asks_now =
        |write: &Write| matches!(write, Write::CreateRequest(new) if due_soon.contains(&&new.name));
    let keeps_turn = decision.bid.awaits_answer;
    promise!(
        if keeps_turn {
            !due_soon.is_empty()
        } else {
            !decision.writes.iter().any(asks_now)
        },
        "never stuck in silence: keeps its turn is {keeps_turn} while it awaits {due_soon:?}"
    );
    Ok(())
}
