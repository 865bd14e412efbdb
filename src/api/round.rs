//! A round, as a claim stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::migrate::{self, OldDomain};
use crate::model::attempts::Attempts;
use crate::model::home::Home;
use crate::model::is_default;
use crate::model::pod_set;
use crate::model::reason::{Explanation, Reason};
use crate::model::request::Request;
use crate::model::round::{
    Asking, ChosenPods, HeldBy, Placing, Released, ReleasedRound, Returning, Suspension, Unwinding,
    Waiting, WaitingRound,
};
use crate::model::time::Moment;

/// A set of shapes and counts that is released together.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Round {
    /// Released pods carry it in the annotation raygate.dev/round.
    id: String,
    /// The worker group of a growth round. Absent for the start.
    #[serde(skip_serializing_if = "is_default")]
    group: Option<String>,
    /// The policy's deadline counts from here.
    opened_at: Moment,
    /// Present while it waits.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<State>,
    /// Present once the pods are chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Release>,
    #[serde(flatten)]
    pub why: Explanation,
    pub attempt: Attempt,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shapes: Vec<PodSet>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Vec<Request>,
    /// A digest of the templates and the policy, by which an edit is noticed.
    #[serde(skip_serializing_if = "is_default")]
    basis: Option<String>,
    /// Since when there have been fewer pods than the round counts.
    #[serde(skip_serializing_if = "is_default")]
    short_since: Option<Moment>,
    /// Present while raygate keeps the cluster suspended (hold: Suspend).
    #[serde(skip_serializing_if = "is_default")]
    suspension: Option<Suspension>,
    /// Someone else resumed the cluster, so this round holds it with gates alone.
    #[serde(default, skip_serializing_if = "is_default")]
    resumed_by_other: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum State {
    Collecting,
    Blocked,
    BackingOff,
    Asking,
    Exhausted,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    #[serde(flatten)]
    pub attempts: Attempts,
    /// When the class was first asked. Its timeout counts from here.
    #[serde(skip_serializing_if = "is_default")]
    pub began_at: Option<Moment>,
    /// When raygate asks again at the latest.
    #[serde(skip_serializing_if = "is_default")]
    pub next_retry: Option<Moment>,
    /// Why the policy gave up, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub exhausted: Option<String>,
    /// Only earlier versions write this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains_tried: Vec<OldDomain>,
}

/// The pods of a round that have one shape.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
struct PodSet {
    #[serde(flatten)]
    pods: pod_set::PodSet,
    /// The pods chosen for release: the first eight characters of each UID.
    #[serde(default, skip_serializing_if = "is_default")]
    chosen: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The policy's scheduleTimeout counts from here.
    at: Moment,
    /// Placing: pods wait for nodes. Placed: a vendor request is kept while its pods live. Replacing: the
    /// attempt failed and pods with no node are deleted. Restarting: it failed and all its workers are. Stalled: pods
    /// that cannot run are. GivingBack: those of an upgrade are, for the old cluster.
    stage: Stage,
    /// Present if the pods replace lost ones, and go back to their room without a request.
    #[serde(skip_serializing_if = "is_default")]
    returns_to: Option<Home>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
enum Stage {
    Placing,
    Placed,
    Replacing,
    Restarting,
    Stalled,
    GivingBack,
}

fn shapes(pod_sets: &[pod_set::PodSet], chosen: Option<&ChosenPods>) -> Vec<PodSet> {
    let stored = |pods: &pod_set::PodSet| PodSet {
        chosen: chosen
            .map(|chosen| chosen.of(&pods.shape_id).collect::<Vec<_>>().join(" "))
            .unwrap_or_default(),
        pods: pods.clone(),
    };
    pod_sets.iter().map(stored).collect()
}

impl From<&WaitingRound> for Round {
    fn from(round: &WaitingRound) -> Self {
        let (state, exhausted) = match &round.state {
            Waiting::Collecting => (State::Collecting, None),
            Waiting::Blocked => (State::Blocked, None),
            Waiting::BackingOff { .. } => (State::BackingOff, None),
            Waiting::Asking(_) => (State::Asking, None),
            Waiting::Exhausted { because } => (State::Exhausted, Some(because.clone())),
        };
        Self {
            id: round.id.clone(),
            group: round.group.clone(),
            opened_at: round.opened_at,
            state: Some(state),
            release: None,
            why: round.why.clone(),
            attempt: Attempt {
                attempts: round.attempts.clone(),
                began_at: round.asking().map(|asking| asking.since),
                next_retry: round.next_retry(),
                exhausted,
                domains_tried: Vec::new(),
            },
            shapes: shapes(&round.pod_sets, None),
            requests: round.requests().to_vec(),
            basis: round.basis.clone(),
            short_since: round.short_since,
            suspension: round.suspension().cloned(),
            resumed_by_other: round.held_by == HeldBy::GatesAfterResume,
        }
    }
}

impl From<&ReleasedRound> for Round {
    fn from(round: &ReleasedRound) -> Self {
        let (stage, short_since, returns_to) = match &round.state {
            Released::Placing(placing) => (Stage::Placing, placing.short_since, None),
            Released::Returning(returning) => (
                Stage::Placing,
                returning.free_since,
                Some(returning.home.clone()),
            ),
            Released::Leased => (Stage::Placed, None, None),
            Released::Stalled(_) => (Stage::Stalled, None, None),
            Released::GivingBack(_) => (Stage::GivingBack, None, None),
            Released::Unwinding(Unwinding::PodsWithoutNode) => (Stage::Replacing, None, None),
            Released::Unwinding(Unwinding::AllWorkers) => (Stage::Restarting, None, None),
        };
        Self {
            id: round.id.clone(),
            group: round.group.clone(),
            opened_at: round.opened_at,
            release: Some(Release {
                at: round.released_at,
                stage,
                returns_to,
            }),
            why: round.why.clone(),
            attempt: Attempt {
                attempts: round.attempts.clone(),
                ..Attempt::default()
            },
            shapes: shapes(&round.pod_sets, round.chosen_pods()),
            requests: round.requests.clone(),
            short_since,
            ..Self::default()
        }
    }
}

impl Round {
    pub fn into_waiting(mut self) -> WaitingRound {
        let state = self
            .state
            .unwrap_or_else(|| migrate::waiting_round(&mut self));
        let Attempt {
            attempts,
            began_at,
            next_retry,
            exhausted,
            ..
        } = self.attempt;
        WaitingRound {
            id: self.id,
            group: self.group,
            opened_at: self.opened_at,
            pod_sets: self.shapes.into_iter().map(|set| set.pods).collect(),
            attempts,
            state: match state {
                State::Collecting => Waiting::Collecting,
                State::Blocked => Waiting::Blocked,
                State::BackingOff => Waiting::BackingOff {
                    until: next_retry.unwrap_or_default(),
                },
                State::Asking => Waiting::Asking(Asking::new(
                    began_at.unwrap_or(self.opened_at),
                    self.requests,
                )),
                State::Exhausted => Waiting::Exhausted {
                    because: exhausted.unwrap_or_default(),
                },
            },
            why: self.why,
            basis: self.basis,
            short_since: self.short_since,
            held_by: match self.suspension {
                Some(suspension) => HeldBy::Suspension(suspension),
                None if self.resumed_by_other => HeldBy::GatesAfterResume,
                None => HeldBy::Gates,
            },
        }
    }

    pub fn into_released(mut self, release: Release) -> ReleasedRound {
        migrate::domains(&mut self.attempt);
        let mut chosen = ChosenPods::default();
        for set in &self.shapes {
            set.chosen
                .split_ascii_whitespace()
                .for_each(|uid| chosen.add(&set.pods.shape_id, uid));
        }
        let (short_since, handed_over) = (self.short_since, self.why.reason == Reason::HandedOver);
        ReleasedRound {
            id: self.id,
            group: self.group,
            opened_at: self.opened_at,
            pod_sets: self.shapes.into_iter().map(|set| set.pods).collect(),
            attempts: self.attempt.attempts,
            state: match (release.stage, release.returns_to) {
                (Stage::Placing, Some(home)) => Released::Returning(Returning {
                    chosen,
                    home,
                    free_since: short_since,
                }),
                (Stage::Placing, None) => Released::Placing(Placing {
                    chosen,
                    short_since,
                    handed_over,
                }),
                (Stage::Placed, _) => Released::Leased,
                (Stage::Stalled, _) => Released::Stalled(chosen),
                (Stage::GivingBack, _) => Released::GivingBack(chosen),
                (Stage::Replacing, _) => Released::Unwinding(Unwinding::PodsWithoutNode),
                (Stage::Restarting, _) => Released::Unwinding(Unwinding::AllWorkers),
            },
            why: self.why,
            released_at: release.at,
            requests: self.requests,
        }
    }
}
