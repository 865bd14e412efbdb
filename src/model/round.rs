//! A round is a set of pods that is released together. It waits, and then it is released.
//! `docs/architecture.md` has a diagram of the states.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::attempts::Attempts;
use super::home::Home;
use super::pod_set::PodSet;
use super::reason::Explanation;
use super::request::{Answer, Request};
use super::terms::Terms;
use super::time::Moment;
use crate::model::request::Eviction;

/// A round whose pods are all behind the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct WaitingRound {
    pub id: String,
    /// The worker group that grows. `None` for the start.
    pub group: Option<String>,
    /// The deadline counts from here.
    pub opened_at: Moment,
    /// Empty until the pods have been seen.
    pub pod_sets: Vec<PodSet>,
    pub attempts: Attempts,
    pub state: Waiting,
    pub why: Explanation,
    /// A digest of the templates and the terms, by which an edit is noticed.
    pub basis: Option<String>,
    /// Since when there have been fewer pods than the round counts.
    pub short_since: Option<Moment>,
    pub held_by: HeldBy,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Waiting {
    /// It asks as soon as all its pods exist.
    #[default]
    Collecting,
    /// It cannot ask until someone changes something.
    Blocked,
    /// An attempt has failed, and the next one must wait.
    BackingOff {
        until: Moment,
    },
    Asking(Asking),
    /// The terms allow no more attempts.
    Exhausted {
        because: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Asking {
    /// The class's timeout counts from here.
    pub since: Moment,
    pub requests: Vec<Request>,
}

impl Asking {
    pub fn new(since: Moment, requests: Vec<Request>) -> Self {
        Self { since, requests }
    }

    /// Those that have been granted, or may yet be.
    pub fn open(&self) -> impl Iterator<Item = &Request> {
        self.requests
            .iter()
            .filter(|request| request.answer != Answer::Refused)
    }

    pub fn evicts_work(&self) -> bool {
        self.open().any(|request| request.evicts == Eviction::Work)
    }

    pub fn refused(&self) -> impl Iterator<Item = &Request> {
        self.requests
            .iter()
            .filter(|request| request.answer == Answer::Refused)
    }
}

/// How a start is kept from its nodes.
#[derive(Clone, Debug, PartialEq)]
pub enum HeldBy {
    Gates,
    /// `hold: Suspend` is in force.
    Suspension(Suspension),
    /// Someone else ended the suspension, so it is not tried again.
    GatesAfterResume,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suspension {
    /// The cluster's generation before raygate suspended it.
    pub generation: i64,
    /// A digest of the cluster's groups when its shapes were read.
    pub groups: String,
}

impl WaitingRound {
    pub fn new(id: String, group: Option<String>, opened_at: Moment) -> Self {
        Self {
            id,
            group,
            opened_at,
            pod_sets: Vec::new(),
            attempts: Attempts::default(),
            state: Waiting::Collecting,
            why: Explanation::default(),
            basis: None,
            short_since: None,
            held_by: HeldBy::Gates,
        }
    }

    /// Leaving `Asking` withdraws the requests, since no other state has any.
    pub fn enter(self, state: Waiting, why: Explanation) -> Self {
        Self { state, why, ..self }
    }

    pub fn is_start(&self) -> bool {
        self.group.is_none()
    }

    /// How many pods of that shape it does not ask for.
    pub fn spared(&self, shape_id: &str) -> u32 {
        self.attempts
            .spared
            .get(shape_id)
            .copied()
            .unwrap_or_default()
    }

    /// With the pods that are spared from asking.
    pub fn all_of(&self, set: &PodSet) -> u32 {
        set.count + self.spared(&set.shape_id)
    }

    /// Leaves so many pods out of its pod sets, in place of those that were. A shape keeps at least one.
    pub fn spare(&mut self, mut spared: BTreeMap<String, u32>) {
        let before = std::mem::take(&mut self.attempts.spared);
        for set in &mut self.pod_sets {
            set.count += before.get(&set.shape_id).unwrap_or(&0);
            if let Some((id, pods)) = spared
                .remove_entry(&set.shape_id)
                .filter(|(_, pods)| *pods < set.count)
            {
                set.count -= pods;
                self.attempts.spared.insert(id, pods);
            }
        }
    }

    pub fn is_exhausted(&self) -> bool {
        matches!(self.state, Waiting::Exhausted { .. })
    }

    pub fn asking(&self) -> Option<&Asking> {
        match &self.state {
            Waiting::Asking(asking) => Some(asking),
            _ => None,
        }
    }

    pub fn requests(&self) -> &[Request] {
        self.asking().map_or(&[], |asking| &asking.requests)
    }

    pub fn has_accelerator_grant(&self, terms: &Terms) -> bool {
        let is_granted = |set: &PodSet| {
            let mut requests = self.requests().iter();
            requests.any(|request| request.answer == Answer::Granted && request.covers(set))
        };
        let mut sets = self.pod_sets.iter();
        sets.any(|set| terms.accelerators.are_in(&set.shape) && is_granted(set))
    }

    /// When raygate asks again at the latest.
    pub fn next_retry(&self) -> Option<Moment> {
        match &self.state {
            Waiting::BackingOff { until } => Some(*until),
            Waiting::Asking(asking)
                if asking
                    .open()
                    .all(|request| request.answer == Answer::Granted) =>
            {
                let refused = self.attempts.current.refused.iter();
                refused.filter_map(|refusal| refusal.repeat_at).min()
            }
            _ => None,
        }
    }

    pub fn suspension(&self) -> Option<&Suspension> {
        match &self.held_by {
            HeldBy::Suspension(suspension) => Some(suspension),
            HeldBy::Gates | HeldBy::GatesAfterResume => None,
        }
    }
}

/// A round whose pods have been chosen to go. They carry its id in `raygate.dev/round`.
#[derive(Clone, Debug, PartialEq)]
pub struct ReleasedRound {
    pub id: String,
    pub group: Option<String>,
    pub opened_at: Moment,
    pub pod_sets: Vec<PodSet>,
    pub attempts: Attempts,
    pub state: Released,
    pub why: Explanation,
    /// `scheduleTimeout` counts from here.
    pub released_at: Moment,
    pub requests: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Released {
    /// The pods are on their way to their nodes.
    Placing(Placing),
    /// The pods replace lost ones, and go back to their room without a request.
    Returning(Returning),
    /// The pods have arrived, on nodes that need their request to stay.
    Leased,
    /// The pods did not all arrive, and some are deleted so that they come back gated.
    Unwinding(Unwinding),
    /// The pods cannot run, and are deleted for the same reason. They may be of any earlier rounds.
    Stalled(ChosenPods),
    /// The pods are an upgrade's, and are deleted wherever they run, so that the old cluster has its room again.
    GivingBack(ChosenPods),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placing {
    pub chosen: ChosenPods,
    /// Since when all its pods have been placed, but fewer than it counts.
    pub short_since: Option<Moment>,
    /// Some pods have been left to ordinary autoscaling.
    pub handed_over: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Returning {
    pub chosen: ChosenPods,
    pub home: Home,
    /// Since when nothing has stood between the pods and their nodes.
    pub free_since: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwinding {
    PodsWithoutNode,
    AllWorkers,
}

impl ReleasedRound {
    /// One that has never waited, and has no pod set or request yet.
    pub fn new(
        id: String,
        group: Option<String>,
        state: Released,
        why: Explanation,
        now: Moment,
    ) -> Self {
        Self {
            id,
            group,
            opened_at: now,
            pod_sets: Vec::new(),
            attempts: Attempts::default(),
            state,
            why,
            released_at: now,
            requests: Vec::new(),
        }
    }
    pub fn placing(&self) -> Option<&Placing> {
        match &self.state {
            Released::Placing(placing) => Some(placing),
            _ => None,
        }
    }

    pub fn chosen_pods(&self) -> Option<&ChosenPods> {
        match &self.state {
            Released::Placing(Placing { chosen, .. })
            | Released::Returning(Returning { chosen, .. })
            | Released::Stalled(chosen)
            | Released::GivingBack(chosen) => Some(chosen),
            Released::Leased | Released::Unwinding(_) => None,
        }
    }

    /// Whether one of its requests names a node for that pod.
    pub fn has_seat_for(&self, short_uid: &str) -> bool {
        let mut shape_ids = self
            .requests
            .iter()
            .flat_map(|request| request.seats.keys());
        shape_ids.any(|id| {
            self.chosen_pods()
                .is_some_and(|pods| pods.of(id).any(|uid| uid == short_uid))
        })
    }

    /// Whether it has requests, and all of them still book room.
    pub fn holds_its_grants(&self) -> bool {
        let is_granted = |request: &Request| request.answer == Answer::Granted;
        !self.requests.is_empty() && self.requests.iter().all(is_granted)
    }

    /// The short UIDs of the pods that it lets through the gate.
    pub fn chosen(&self) -> impl Iterator<Item = &str> {
        self.chosen_pods().into_iter().flat_map(ChosenPods::all)
    }
}

/// Short UIDs by shape id. Those of one shape share a string, since a round may have 20,000.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChosenPods(BTreeMap<String, String>);

impl ChosenPods {
    pub fn add(&mut self, shape_id: &str, short_uid: &str) {
        match self.0.get_mut(shape_id) {
            Some(list) => list.extend([" ", short_uid]),
            None => drop(self.0.insert(shape_id.to_owned(), short_uid.to_owned())),
        }
    }

    pub fn of(&self, shape_id: &str) -> impl Iterator<Item = &str> + use<'_> {
        let list = self.0.get(shape_id).map_or("", String::as_str);
        list.split_ascii_whitespace()
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0
            .values()
            .flat_map(|list| list.split_ascii_whitespace())
    }
}
