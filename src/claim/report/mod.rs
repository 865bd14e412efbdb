//! Sums a state up for people: a phase, three conditions, and Events.

mod conditions;
mod events;
mod no_claim;
mod service;

use self::conditions::Summary;
pub use self::no_claim::without_claim;
pub use self::service::service_condition;
use super::decision::Write;
use super::explain;
use super::observe::{Facts, HeldPods};
use crate::model::Count;
use crate::model::claim::{Event, Report, State};
use crate::model::reason::Explanation;
use crate::model::terms::Terms;

const HISTORY: usize = 12;

/// Returns the report, and `events` with those that the report itself gives rise to.
pub fn active(
    state: &State,
    pods: &HeldPods,
    facts: &Facts,
    terms: Option<&Terms>,
    obstacle: Option<&Explanation>,
    writes: &[Write],
    mut events: Vec<Explanation>,
) -> (Report, Vec<Explanation>) {
    let mut report = facts.stored_report().cloned().unwrap_or_default();
    let escaped_pods = count_escapes(facts);
    events.extend(events::job_failure(&report, writes));
    events.extend(events::rejection(&report, &facts.snapshot.pods));
    events
        .extend((escaped_pods > report.escaped_pods).then(|| explain::pods_escaped(escaped_pods)));
    report.escaped_pods = escaped_pods;
    if pods.is_complete() {
        report.needs = Some(pods.needs.clone());
    }
    let summary = conditions::active(state, pods, facts, terms, obstacle);
    updated(report, summary, events, facts)
}

pub fn inactive(
    state: &State,
    facts: &Facts,
    why: &Explanation,
    events: Vec<Explanation>,
) -> (Report, Vec<Explanation>) {
    let report = facts.stored_report().cloned().unwrap_or_default();
    updated(
        report,
        conditions::inactive(state, facts, why),
        events,
        facts,
    )
}

fn updated(
    before: Report,
    summary: Summary,
    events: Vec<Explanation>,
    facts: &Facts,
) -> (Report, Vec<Explanation>) {
    let events = events::with_changes(events, &before, &summary);
    let mut history = before.history;
    history.extend(events.iter().map(|what| Event {
        time: facts.now,
        what: what.clone(),
    }));
    history.drain(..history.len().saturating_sub(HISTORY));

    let lineage = facts.lineage;
    let parent = lineage.parent();
    let report = Report {
        phase: summary.phase,
        conditions: summary.conditions(&before.conditions, facts.now),
        summary: summary.headline,
        waiting_since: summary.waiting_since,
        opted_in_by: lineage
            .opt_in()
            .map(|(_, source)| source)
            .unwrap_or_default(),
        parent: parent.map(|parent| format!("{}/{}", parent.kind, parent.meta.name)),
        role: lineage.role(),
        history,
        ..before
    };
    (report, events)
}

/// A pod that the webhook never saw has escaped if it is younger than the claim. Older ones
/// predate the opt-in.
fn count_escapes(facts: &Facts) -> u32 {
    let unseen = facts
        .live_pods()
        .filter(|pod| pod.template.is_none() && !pod.is_gated());
    let escaped = unseen.filter(|pod| pod.meta.created > facts.claim.meta.created);
    escaped.count().to_count()
}
