//! `hold: Suspend`: a waiting start gives up its pods, and goes on with the shapes that it has read.

use super::journal::Journal;
use crate::claim::explain;
use crate::claim::observe::Facts;
use crate::model::round::{HeldBy, Suspension, WaitingRound};
use crate::model::terms::{Hold, Terms};

/// Ends a suspension whose shapes or grounds no longer hold.
pub fn review(mut round: WaitingRound, facts: &Facts, terms: &Terms) -> WaitingRound {
    let Some(suspension) = round.suspension() else {
        return round;
    };
    let cluster = facts.cluster;
    let in_force = cluster.is_suspended() && cluster.marked_suspended;
    // With the generation unchanged, the write has not been made or seen yet.
    let is_overtaken = !in_force && cluster.generation > suspension.generation;
    if is_overtaken && (cluster.marked_suspended || cluster.is_emptied()) {
        round.held_by = HeldBy::GatesAfterResume;
        return round;
    }
    let is_edited = cluster.groups_digest() != suspension.groups;
    let would_evict = !in_force && !all_pods_wait(facts);
    let is_allowed = terms.hold == Hold::Suspend && why_not(&round, facts).is_none();
    if is_overtaken || is_edited || would_evict || !is_allowed {
        return end(round);
    }
    round
}

pub fn end(mut round: WaitingRound) -> WaitingRound {
    if round.suspension().is_some() {
        round.held_by = HeldBy::Gates;
    }
    round
}

/// Suspends a start that has been refused or has waited long enough, if it `may_begin`.
pub fn consider(
    mut round: WaitingRound,
    may_begin: bool,
    facts: &Facts,
    terms: &Terms,
    journal: &mut Journal,
) -> WaitingRound {
    if terms.hold != Hold::Suspend {
        return round;
    }
    if let Some(why) = why_not(&round, facts) {
        return fall_back_to_gates(round, why, facts, journal);
    }
    let was_refused = round.attempts.current.refusals > 0;
    let is_due = was_refused || facts.is_due(round.opened_at + facts.timers.suspend);
    if round.held_by == HeldBy::Gates && may_begin && is_due && all_pods_wait(facts) {
        round.held_by = HeldBy::Suspension(Suspension {
            generation: facts.cluster.generation,
            groups: facts.cluster.groups_digest(),
        });
        journal.event(&explain::held_by_suspend());
    }
    if round.suspension().is_some() {
        round.why = round
            .why
            .and("raygate keeps the cluster suspended meanwhile.");
    }
    round
}

fn fall_back_to_gates(
    mut round: WaitingRound,
    why: &str,
    facts: &Facts,
    journal: &mut Journal,
) -> WaitingRound {
    let fallback = explain::held_by_gates(why);
    let is_news = round.held_by == HeldBy::GatesAfterResume || round.opened_at == facts.now;
    if is_news && !facts.has_announced(&fallback.reason) {
        journal.event(&fallback);
    }
    round.why = round.why.and(&fallback.message);
    round
}

/// Why this cluster must be held with gates alone.
fn why_not(round: &WaitingRound, facts: &Facts) -> Option<&'static str> {
    let was_resumed = round.held_by == HeldBy::GatesAfterResume;
    facts
        .why_not_suspended()
        .or(was_resumed.then_some("someone else resumed the cluster"))
}

fn all_pods_wait(facts: &Facts) -> bool {
    facts
        .live_pods()
        .all(|pod| pod.is_gated() && !pod.passes_through())
}
