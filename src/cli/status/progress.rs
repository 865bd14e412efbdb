//! How far a cluster's pods have come, and what happens next.

use std::time::Duration;

use crate::claim::Snapshot;
use crate::cli::output::duration;
use crate::model::claim::Status;
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Request};
use crate::model::round::WaitingRound;
use crate::model::time::Moment;

pub struct Progress {
    pub pods: u64,
    /// Released by a round, or covered by a grant. After a start without a grant, only the latter.
    pub granted: u64,
    pub released: u64,
    pub placed: u64,
}

impl Progress {
    pub fn of(snapshot: &Snapshot, status: &Status) -> Self {
        let live = || snapshot.pods.iter().filter(|pod| pod.is_live());
        let pods = snapshot.lineage.cluster.pods().max(live().count() as u64);
        let released = live().filter(|pod| !pod.is_gated()).count() as u64;
        let chosen = status.state.chosen();
        let had_grant = ungranted(status).is_none();
        let gone = live().filter(|pod| {
            (!pod.is_gated() && pod.template.is_some()) || chosen.contains(pod.short_uid())
        });
        let mut granted = gone
            .filter(|pod| had_grant || pod.consumes.is_some())
            .count() as u64;
        for round in &status.state.waiting {
            let requests = round
                .requests()
                .iter()
                .filter(|request| request.answer == Answer::Granted);
            granted += requests
                .map(|request| u64::from(request.needs(&round.pod_sets).pods))
                .sum::<u64>();
        }
        Self {
            pods,
            granted: granted.min(pods),
            released,
            placed: live()
                .filter(|pod| pod.is_placed() && !pod.cannot_run())
                .count() as u64,
        }
    }
}

/// Why the cluster started without a grant, if it did.
pub fn ungranted(status: &Status) -> Option<&Explanation> {
    status
        .state
        .started
        .as_ref()
        .filter(|how| how.reason == Reason::ReleasedWithoutGrant)
}

pub fn waited(status: &Status, now: Moment) -> Option<Duration> {
    status.waiting_since().map(|since| now.since(since))
}

pub fn next_retry(status: &Status, now: Moment) -> Option<Duration> {
    status
        .state
        .waiting
        .iter()
        .filter_map(WaitingRound::next_retry)
        .min()
        .map(|at| at.since(now))
}

fn is_asking(status: &Status) -> bool {
    status
        .state
        .waiting
        .iter()
        .any(|round| round.asking().is_some())
}

fn awaits_turn(status: &Status, now: Moment) -> bool {
    let awaits = |round: &WaitingRound| {
        round.asking().is_some_and(|asking| {
            asking.requests.is_empty() || round.next_retry().is_some_and(|at| at < now)
        })
    };
    status.state.waiting.iter().any(awaits)
}

fn exceeds_limit(status: &Status) -> bool {
    status
        .state
        .waiting
        .iter()
        .any(|round| round.attempts.current.exceeds_limit)
}

/// Whether a round's placeholders have been refused and withdrawn.
fn awaits_room(status: &Status) -> bool {
    status.state.requests().any(|request| request.is_withdrawn)
}

/// Who does what next. `None` if nothing is awaited.
pub fn next_step(snapshot: &Snapshot, status: &Status, now: Moment) -> Option<String> {
    let cluster = &snapshot.lineage.cluster.meta;
    let named = format!("-n {} {}", cluster.namespace, cluster.name);
    if snapshot
        .claim
        .as_ref()
        .is_some_and(|claim| claim.orders != status.state.orders)
    {
        return Some("the controller takes up a retry or release. If this stays, it is not running: see raygate doctor.".into());
    }
    let retry = next_retry(status, now).map(duration);
    Some(match (status.report.summary.reason.clone(), retry) {
        (
            Reason::Placed
            | Reason::JobEnded
            | Reason::Superseded
            | Reason::UpgradeCancelled
            | Reason::TakenForUpgrade
            | Reason::Suspended
            | Reason::Other(_),
            _,
        ) => {
            return None;
        }
        (Reason::Exhausted, _) => {
            format!("edit the cluster, or an administrator runs raygate retry {named}.")
        }
        (Reason::UpgradeStalled, _) => {
            format!("edit the RayService, or an administrator runs raygate retry {named}.")
        }
        (Reason::NoAnswer, _) => {
            "run raygate doctor. If it finds no fault, check that the autoscaler knows this class."
                .into()
        }
        (Reason::RequestApiMissing | Reason::WriteRefused, _) => {
            "run raygate doctor, which prints the fix.".into()
        }
        (Reason::PodsMissing | Reason::ClaimsMissing, _) if status.state.quota.is_some() => {
            "KubeRay creates the pods once there is quota for all of them. See raygate queue."
                .into()
        }
        (Reason::Queued, _) => "raygate asks when its turn comes. See raygate queue.".into(),
        (Reason::NoCapacity, _) if awaits_turn(status, now) && !exceeds_limit(status) => {
            "raygate asks again when its turn comes. See raygate queue.".into()
        }
        (Reason::NoCapacity, None) if awaits_room(status) || exceeds_limit(status) => {
            "raygate asks again when what the message names has changed.".into()
        }
        (Reason::NoCapacity, Some(wait)) if is_asking(status) => {
            format!(
                "raygate checks for room again within {wait}, and whenever any pod \
frees some. That is no estimate of the start."
            )
        }
        (_, Some(wait)) => {
            format!("the next attempt begins in {wait}, or at once if you edit the cluster.")
        }
        (Reason::CannotRun, _) => "correct what the message names; the pods then start.".into(),
        (Reason::WaitingForNodes, _) if snapshot.live_pods().all(|pod| pod.is_placed()) => {
            return None;
        }
        (Reason::Returning, _) => {
            "the scheduler binds the replacements in the room that was left. \
             If it cannot, raygate asks for them."
                .into()
        }
        (Reason::WaitingForPods, _) => {
            "KubeRay creates the pods, and raygate asks for them.".into()
        }
        (Reason::WaitingForOtherGates, _) => {
            "the other gate's owner removes it, and raygate asks for the pods.".into()
        }
        (Reason::WaitingForNodes, _) if ungranted(status).is_some() => {
            "ordinary autoscaling adds nodes if it can, so the cluster may start in part.".into()
        }
        (Reason::WaitingForNodes | Reason::HandedOver, _) => {
            "the nodes come up, and the scheduler binds the pods.".into()
        }
        _ => {
            let asked = status
                .state
                .waiting
                .iter()
                .flat_map(WaitingRound::requests)
                .next();
            asked
                .map_or(
                    "correct what the message names; raygate then goes on by itself.",
                    Request::next_step,
                )
                .into()
        }
    })
}
