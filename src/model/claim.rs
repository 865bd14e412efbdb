//! A claim is all that raygate remembers of one cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::attempts::{Attempts, PaidFailures};
use super::condition::Condition;
use super::home::Home;
use super::meta::Meta;
use super::pod_set::{Needs, PodSet};
use super::reason::Explanation;
use super::request::Request;
use super::round::{ReleasedRound, WaitingRound};
use super::time::Moment;
use crate::model::quota::{Hindrance, QuotaWait};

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
    pub fn quota_standing(&self) -> (Option<QuotaWait>, Hindrance) {
        let hindrance = self
            .stored()
            .map(|status| status.state.hindrance(Some(&status.report)));
        (self.quota_wait().cloned(), hindrance.unwrap_or_default())
    }

    pub fn is_release_pending(&self) -> bool {
        let taken = self
            .stored()
            .and_then(|status| status.state.orders.release.as_ref());
        self.orders.release.is_some() && self.orders.release.as_ref() != taken
    }
}

/// `raygate retry` and `raygate release`. Each new value is an order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Orders {
    pub retry: Option<String>,
    pub release: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub state: State,
    pub report: Report,
}

/// What the next decision goes on from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// How the start ended. `None` while the cluster is held.
    pub started: Option<Explanation>,
    /// Oldest first.
    pub waiting: Vec<WaitingRound>,
    /// Oldest first.
    pub released: Vec<ReleasedRound>,
    pub quota: Option<QuotaWait>,
    /// The room of a cluster that has started.
    pub homes: Vec<Home>,
    /// The worker groups that have lost room which they still want, each with how many pods it had.
    pub short_groups: BTreeMap<String, u32>,
    pub paid_failures: Vec<PaidFailures>,
    /// Those that were last acted on.
    pub orders: Orders,
    /// A release was ordered, and pods go without a request until the cluster is whole.
    pub releasing: bool,
    pub numbers: Numbers,
}

impl State {
    pub fn hindrance(&self, report: Option<&Report>) -> Hindrance {
        Hindrance {
            is_stuck: report.is_some_and(|report| {
                report.phase == Phase::Exhausted || report.summary.reason.blocks()
            }),
            paused_until: self
                .waiting_start()
                .and_then(|round| round.attempts.turns.paused_until),
        }
    }
    /// The short UIDs of the pods that any round lets through the gate.
    pub fn chosen(&self) -> BTreeSet<&str> {
        self.released
            .iter()
            .flat_map(ReleasedRound::chosen)
            .collect()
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

/// The last numbers used in names, so that no name is used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Numbers {
    pub round: u32,
    pub request: u32,
}

/// What people are told. No write but the report itself depends on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub phase: Phase,
    /// Of the condition that matters most now.
    pub summary: Explanation,
    pub conditions: Vec<Condition>,
    /// The object whose annotation opted the cluster in, as KIND/NAME.
    pub opted_in_by: String,
    /// The RayJob or RayService that owns the cluster, as KIND/NAME.
    pub parent: Option<String>,
    pub role: Option<Role>,
    /// All the cluster's pods, when they were last complete.
    pub needs: Option<Needs>,
    /// Since when the start has waited for KubeRay to create its pods.
    pub waiting_since: Option<Moment>,
    /// Live pods that were created without the gate.
    pub escaped_pods: u32,
    /// The latest Events, oldest first.
    pub history: Vec<Event>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Active,
    Pending,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Moment,
    pub what: Explanation,
}
