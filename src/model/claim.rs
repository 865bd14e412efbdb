//! A claim is all that raygate remembers of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempts::{Attempts, PaidFailures};
use super::condition::Condition;
use super::home::Home;
use super::meta::Meta;
use super::pod_set::{Needs, PodSet};
use super::reason::Explanation;
use super::request::Request;
use super::round::{ReleasedRound, WaitingRound};
use super::time::Moment;
use crate::model::attempts::Setback;
use crate::model::is_default;
use crate::model::pod_set::count_pods;
use crate::model::quota::{Hindrance, QuotaWait};
use crate::model::round::Released;
use crate::model::upgrade::Upgrade;

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub meta: Meta,
    /// As the claim's annotations have them.
    pub orders: Orders,
    /// `None` until the first decision is stored.
    pub status: Result<Option<Status>, String>,
}

impl Claim {
    pub fn stored(&self) -> Option<&Status> {
        self.status.as_ref().ok()?.as_ref()
    }

    pub fn quota_wait(&self) -> Option<&QuotaWait> {
        self.stored()?.state.quota.as_ref()
    }

    /// What the other starts of its namespace go by, when they take turns at a quota.
    pub fn quota_standing(&self) -> (Option<QuotaWait>, Option<Hindrance>) {
        let hindrance = self
            .stored()
            .map(|status| status.state.hindrance(Some(&status.report)));
        (self.quota_wait().cloned(), hindrance)
    }

    pub fn is_release_pending(&self) -> bool {
        let taken = self
            .stored()
            .and_then(|status| status.state.orders.release.as_ref());
        self.orders.release.is_some() && self.orders.release.as_ref() != taken
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub state: State,
    pub report: Report,
}

impl Status {
    /// Of its oldest round. A start with no round yet has waited since it was last not granted.
    pub fn waiting_since(&self) -> Option<Moment> {
        let held = self
            .report
            .conditions
            .first()
            .filter(|_| self.report.phase == Phase::Held);
        let rounds = self.state.waiting.iter().map(|round| round.opened_at);
        rounds.min().or(held.map(|condition| condition.since))
    }
}

/// The values of the annotations raygate.dev/retry and raygate.dev/release. Each new one is an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orders {
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<String>,
}

/// What the next decision goes on from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// How the start ended. Absent while the cluster is held.
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<Explanation>,
    /// When the start began to wait.
    #[serde(skip_serializing_if = "is_default")]
    pub queued_at: Option<Moment>,
    /// Oldest first, as are the released. The two are stored as one list.
    #[serde(skip)]
    pub waiting: Vec<WaitingRound>,
    #[serde(skip)]
    pub released: Vec<ReleasedRound>,
    /// Present while a ResourceQuota does not admit all the pods of the start.
    #[serde(skip_serializing_if = "is_default")]
    pub quota: Option<QuotaWait>,
    /// The room of a cluster that has started. The replacement of a lost pod goes back there.
    #[serde(skip_serializing_if = "is_default")]
    pub homes: Vec<Home>,
    /// The worker groups that have lost room which they still want, each with how many pods it had.
    #[serde(skip_serializing_if = "is_default")]
    pub short_groups: BTreeMap<String, u32>,
    /// Present after pods could not run.
    #[serde(skip_serializing_if = "is_default")]
    pub setback: Option<Setback>,
    /// Present while the cluster is the pending one of a RayService that has an active one.
    #[serde(skip_serializing_if = "is_default")]
    pub upgrade: Option<Upgrade>,
    /// Paid failures that wait for the next round of their group.
    #[serde(skip_serializing_if = "is_default")]
    pub paid_failures: Vec<PaidFailures>,
    /// The values of the annotations raygate.dev/retry and raygate.dev/release that were last acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub orders: Orders,
    /// A release was ordered, and pods go without a request until the cluster is whole.
    #[serde(skip_serializing_if = "is_default")]
    pub releasing: bool,
    #[serde(flatten)]
    pub numbers: Numbers,
}

impl State {
    pub fn hindrance(&self, report: Option<&Report>) -> Hindrance {
        let asking = self
            .waiting_start()
            .filter(|round| round.asking().is_some());
        Hindrance {
            is_stuck: asking.is_some_and(|round| round.attempts.current.exceeds_limit)
                || report.is_some_and(|report| {
                    report.phase == Phase::Exhausted || report.summary.reason.blocks()
                }),
            paused_until: self.waiting_start().and_then(|round| {
                let refused = &round.attempts.current.refused;
                let is_hopeless = refused.iter().all(|refusal| !refusal.blames_others());
                refused
                    .iter()
                    .filter_map(|refusal| refusal.repeat_at)
                    .max()
                    .filter(|_| is_hopeless)
            }),
        }
    }
    /// Why its upgrade has given the old cluster's room back, if it has.
    pub fn halt(&self) -> Option<&Explanation> {
        Some(&self.upgrade.as_ref()?.halt.as_ref()?.why)
    }

    /// The short UIDs of the pods that any round lets through the gate.
    pub fn chosen(&self) -> BTreeSet<&str> {
        self.released
            .iter()
            .flat_map(ReleasedRound::chosen)
            .collect()
    }

    /// How many pods of a worker group have had room, whether they have it now or not.
    pub fn had(&self, group: &str) -> u32 {
        let homes = self
            .homes
            .iter()
            .filter(|home| home.group.as_deref() == Some(group));
        let lost_from = self.short_groups.get(group).copied().unwrap_or_default();
        lost_from.max(homes.map(|home| home.pods).sum())
    }

    /// Whether a group waits for room, and none of its pods is on its way back to any.
    pub fn has_had_to_ask(&self, group: Option<&String>) -> bool {
        let is_returning = |round: &ReleasedRound| {
            round.group.as_ref() == group && matches!(round.state, Released::Returning(_))
        };
        self.waiting
            .iter()
            .any(|round| round.group.as_ref() == group)
            && !self.released.iter().any(is_returning)
    }

    /// How many pods a group has lost the room of, and has not been granted again.
    pub fn lost(&self, group: Option<&String>) -> usize {
        let had = group.and_then(|group| self.short_groups.get(group));
        let homes = self
            .homes
            .iter()
            .filter(|home| home.group.as_ref() == group);
        let placing = self.placing().filter(|round| round.group.as_ref() == group);
        let has = homes
            .map(|home| home.pods as usize)
            .chain(placing.map(|round| count_pods(&round.pod_sets)));
        had.map_or(0, |had| (*had as usize).saturating_sub(has.sum()))
    }

    /// The rounds whose pods are on their way to their nodes.
    pub fn placing(&self) -> impl Iterator<Item = &ReleasedRound> {
        self.released
            .iter()
            .filter(|round| round.placing().is_some())
    }

    pub fn waiting_start(&self) -> Option<&WaitingRound> {
        self.waiting.iter().find(|round| round.is_start())
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        let waiting = self.waiting.iter().flat_map(WaitingRound::requests);
        waiting.chain(self.released.iter().flat_map(|round| &round.requests))
    }

    /// The rounds of both kinds, oldest first.
    pub fn rounds(&self) -> Vec<Round<'_>> {
        let mut waiting = self.waiting.iter().peekable();
        let mut rounds = Vec::new();
        for released in &self.released {
            // A failed round goes before its successor, and a start before its early releases.
            let goes_first = |round: &&WaitingRound| {
                round.opened_at < released.opened_at
                    || (round.opened_at == released.opened_at && released.placing().is_some())
            };
            while let Some(round) = waiting.next_if(goes_first) {
                rounds.push(Round::Waiting(round));
            }
            rounds.push(Round::Released(released));
        }
        rounds.extend(waiting.map(Round::Waiting));
        rounds
    }
}

#[derive(Clone, Copy)]
pub enum Round<'a> {
    Waiting(&'a WaitingRound),
    Released(&'a ReleasedRound),
}

impl<'a> Round<'a> {
    pub fn attempts(self) -> &'a Attempts {
        match self {
            Self::Waiting(round) => &round.attempts,
            Self::Released(round) => &round.attempts,
        }
    }

    pub fn requests(self) -> &'a [Request] {
        match self {
            Self::Waiting(round) => round.requests(),
            Self::Released(round) => &round.requests,
        }
    }

    pub fn pod_sets(self) -> &'a [PodSet] {
        match self {
            Self::Waiting(round) => &round.pod_sets,
            Self::Released(round) => &round.pod_sets,
        }
    }

    pub fn group(self) -> Option<&'a str> {
        match self {
            Self::Waiting(round) => round.group.as_deref(),
            Self::Released(round) => round.group.as_deref(),
        }
    }

    pub fn why(self) -> &'a Explanation {
        match self {
            Self::Waiting(round) => &round.why,
            Self::Released(round) => &round.why,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Held,
    Placing,
    Running,
    Growing,
    Exhausted,
    Inactive,
}

impl Phase {
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Held | Self::Growing | Self::Exhausted)
    }
}

/// What a cluster is to its RayService.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Active,
    Pending,
}

/// The last numbers used in names, so that no name is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Numbers {
    /// The number of the last round.
    #[serde(rename = "lastRound", skip_serializing_if = "is_default")]
    pub round: u32,
    /// The number of the last request.
    #[serde(rename = "lastRequest", skip_serializing_if = "is_default")]
    pub request: u32,
}

/// What people are told. No write but the report itself depends on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Held: the start waits. Placing: released pods wait for nodes. Running: all are placed. Growing: new
    /// workers wait. Exhausted: the policy gave up. Inactive: the cluster cannot use nodes.
    pub phase: Phase,
    /// Of the condition that matters most now.
    #[serde(flatten)]
    pub summary: Explanation,
    /// CapacityGranted, PodsPlaced and ScaleUpPending, as on the RayCluster.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The object whose annotation opted the cluster in, as KIND/NAME.
    pub opted_in_by: String,
    /// The RayJob or RayService that owns the cluster, as KIND/NAME.
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<Role>,
    /// All the cluster's pods, running or held, when they were last complete.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Option<Needs>,
    /// Since when the start has waited for KubeRay to create its pods.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_since: Option<Moment>,
    /// Live pods that were created without the gate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub escaped_pods: u32,
    /// The latest Events, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub time: Moment,
    #[serde(flatten)]
    pub what: Explanation,
}
