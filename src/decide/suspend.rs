//! `hold: Suspend`: a waiting start gives up its pods, and the round goes on with the shapes it has read.

use super::{Pass, Write};
use crate::api::condition::Reason;
use crate::api::policy::Hold;
use crate::api::round::{Round, Suspension};

/// Why this cluster must be held with gates alone.
fn obstacle(pass: &Pass, round: &Round) -> Option<&'static str> {
    let cluster = pass.cluster;
    if pass.snapshot.lineage.service().is_some() {
        Some("a suspended cluster freezes its RayService")
    } else if cluster.kueue {
        Some("Kueue owns spec.suspend")
    } else if cluster
        .spec
        .upgrade_strategy
        .as_ref()
        .is_some_and(|s| s.kind.as_deref() == Some("Recreate"))
    {
        Some("spec.suspend is part of what a Recreate upgrade compares")
    } else if round.resumed_by_other {
        Some("someone else resumed the cluster")
    } else {
        None
    }
}

fn all_gated(pass: &Pass) -> bool {
    pass.live_pods()
        .all(|pod| pod.is_gated() && !pod.passes_through())
}

/// Ends a suspension whose shapes or grounds no longer hold.
pub fn review(pass: &mut Pass, round: &mut Round) {
    let (cluster, Some(suspension)) = (pass.cluster, &round.suspension) else {
        return;
    };
    let in_force = cluster.is_suspended() && cluster.marked_suspended;
    // With the generation unchanged, the write has not been made or seen yet.
    let overtaken = !in_force && cluster.generation > suspension.generation;
    if overtaken && (cluster.marked_suspended || cluster.is_emptied()) {
        round.resumed_by_other = true;
    }
    let edited = cluster.groups_digest() != suspension.groups;
    let would_evict = !in_force && !all_gated(pass);
    if overtaken
        || edited
        || would_evict
        || pass.policy.hold != Hold::Suspend
        || obstacle(pass, round).is_some()
    {
        round.suspension = None;
    }
}

/// Suspends a start that has been refused or has waited long enough.
pub fn consider(pass: &mut Pass, round: &mut Round, present: bool) {
    if pass.policy.hold != Hold::Suspend {
        return;
    }
    if let Some(why) = obstacle(pass, round) {
        let fallback = format!("It is held with gates, not suspended: {why}.");
        let said_before = pass
            .claim
            .stored()
            .is_some_and(|old| old.history.iter().any(|n| n.standing.message == fallback));
        if !said_before && (round.resumed_by_other || round.opened_at == pass.now) {
            pass.note(Reason::HeldByGates.says(&fallback));
        }
        round.standing = round.standing.and(&fallback);
        return;
    }
    if round.suspension.is_none()
        && present
        && all_gated(pass)
        && pass.status.rounds.iter().all(Round::is_waiting)
        && (round.attempt.refusals > 0 || pass.is_due(round.opened_at + pass.timers.suspend))
    {
        round.suspension = Some(Suspension {
            generation: pass.cluster.generation,
            groups: pass.cluster.groups_digest(),
        });
        pass.note(
            Reason::HeldBySuspend
                .says("raygate suspended the cluster while it waits, and resumes it on the grant."),
        );
    }
    if round.suspension.is_some() {
        round.standing = round
            .standing
            .and("raygate keeps the cluster suspended meanwhile.");
    }
}

/// Brings the RayCluster in line with the round.
pub fn write(pass: &Pass) -> Option<Write> {
    let (cluster, rounds) = (pass.cluster, &pass.status.rounds);
    if let Some(suspension) = rounds.iter().find_map(|round| round.suspension.as_ref()) {
        return (cluster.generation == suspension.generation && !cluster.is_suspended())
            .then_some(Write::Suspend);
    }
    // KubeRay resumes only on an explicit false, so a `kubectl replace` that drops the field strands the cluster.
    let stranded = cluster.spec.suspend.is_none()
        && cluster.is_emptied()
        && rounds.iter().any(|r| r.resumed_by_other);
    (cluster.marked_suspended || stranded).then_some(Write::Resume)
}
