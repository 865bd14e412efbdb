//! All the clusters, and what they share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::crowd::Arrival;
use super::objects::Objects;
use super::promises;
use super::rollout::Rollout;
use super::site::Site;
use crate::claim::{Decision, Settings, Snapshot};
use crate::ledger::{Change, Ledger};
use crate::model::parse;
use crate::model::priority::Priorities;
use crate::model::time::Moment;
use crate::schedule::{Board, Pacing};
use crate::sim::cloud::{Machine, Provider, Stranger, Supply};
use crate::sim::layout::BALLOON;
use crate::sim::pools::{NodeGroup, ZONES};
use crate::sim::shapes::priorities;

/// `decide`, or a broken version of it.
pub type Core = fn(&Snapshot, &Settings, Moment) -> Decision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    Storm,
    Plenty,
    /// Each workload fits alone, and leaves some time after it has got a node.
    Scarce,
    /// For some hours something is amiss with the nodes of accelerators, or with the placeholders' image.
    Trouble,
    /// No faults, and many workloads that come and go.
    Crowd,
}

#[derive(Clone)]
pub struct World {
    pub env: Env,
    pub sites: Vec<Site>,
    /// Workloads that have yet to be created, the last one first.
    pub arrivals: Vec<Arrival>,
    pub arrived: usize,
    pub groups: Vec<NodeGroup>,
    /// In the order of their numbers.
    pub machines: Vec<Machine>,
    pub strangers: Vec<Stranger>,
    pub provider: Provider,
    /// Present if the autoscaler answers one request in each loop, and not all at once.
    pub next_loop: Option<Moment>,
    /// No empty node is removed, as if each group's minimum were its maximum.
    pub keeps_nodes: bool,
    pub core: Core,
    /// Whether raygate may read nodes.
    pub shows_nodes: bool,
    /// In raygate's memory, and a crash loses it.
    pub board: Board,
    /// When the planner makes its next pass.
    pub plan_at: Option<Moment>,
    pub shown_strangers: Vec<Stranger>,
    /// Present in the history of an upgrade.
    pub rollout: Option<Rollout>,
}

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Env {
    pub rng: fastrand::Rng,
    pub now: Moment,
    pub weather: Weather,
    /// When the faults stopped.
    pub calm_since: Option<Moment>,
    /// Whether policies have a topology.
    pub has_zones: bool,
    /// Whether nodes have up to eight GPUs, and pods that are not Ray's.
    pub is_wide: bool,
    pub supply: Supply,
    pub boot: Duration,
    /// The placeholders' image cannot be pulled.
    pub pause_is_missing: bool,
    /// Whether the highest PriorityClass does.
    pub urgent_preempts: bool,
    pub priorities: Arc<Priorities>,
    /// Of the namespace that all clusters share, in GPUs. So is what they use.
    pub quota: Option<i64>,
    pub quota_used: i64,
    /// Since raygate last looked: the quota, a cluster or a wait for it; and a node.
    pub quota_has_changed: bool,
    pub nodes_have_changed: bool,
    /// The services of which a cluster has.
    pub changed_services: BTreeSet<usize>,
    /// In raygate's memory.
    pub ledger: Ledger,
    /// Of the ledger, since the planner last looked.
    pub changes: Vec<Change>,
    /// A promise that was broken where no error can be returned.
    pub violation: Option<String>,
    pub trace: Vec<String>,
    counter: u32,
}

pub const PACING: Pacing = Pacing {
    interval: Duration::from_secs(10),
    patience: Duration::from_mins(2),
};

pub fn beginning() -> Moment {
    Moment::default() + Duration::from_hours(1)
}

impl Env {
    pub fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    /// Where the nodes are.
    pub fn zones(&self) -> &'static [&'static str] {
        if self.has_zones { &ZONES } else { &[""] }
    }

    pub fn let_the_urgent_preempt(&mut self) {
        (self.urgent_preempts, self.priorities) = (true, priorities(true));
    }

    /// No pod has a priority that no PriorityClass has.
    pub fn add_the_class_of_balloons(&mut self) {
        let class = parse(&json!({"metadata": {}, "value": BALLOON})).unwrap();
        Arc::make_mut(&mut self.priorities).set("balloon", Some(&class));
    }

    pub fn set_quota(&mut self, gpus: Option<i64>) {
        (self.quota, self.quota_has_changed) = (gpus, true);
        self.log("quota", format!("{gpus:?}"));
    }

    pub fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    pub fn note_change(&mut self, before: &Objects, after: &Objects) {
        let wait = |objects: &'_ Objects| {
            objects
                .claim
                .as_ref()
                .map(|claim| claim.quota_standing())
                .unwrap_or_default()
        };
        self.quota_used += after.gpus() - before.gpus();
        self.quota_has_changed |= after.gpus() != before.gpus()
            || wait(before) != wait(after)
            || !Arc::ptr_eq(&before.cluster, &after.cluster);
        self.account_for(before, after);
    }

    pub fn log(&mut self, who: &str, line: impl AsRef<str>) {
        let seconds = self.now.since(beginning()).as_secs_f64();
        self.trace
            .push(format!("{seconds:8.2} {who}: {}", line.as_ref()));
    }
}

impl World {
    pub fn new(seed: u64, core: Core) -> Self {
        let env = Env {
            rng: fastrand::Rng::with_seed(seed),
            now: beginning(),
            weather: Weather::Storm,
            calm_since: None,
            has_zones: false,
            is_wide: false,
            supply: Supply::Delivered,
            boot: Duration::ZERO,
            pause_is_missing: false,
            urgent_preempts: false,
            priorities: priorities(false),
            quota: None,
            quota_used: 0,
            quota_has_changed: false,
            nodes_have_changed: false,
            changed_services: BTreeSet::new(),
            ledger: Ledger::default(),
            changes: Vec::new(),
            violation: None,
            trace: Vec::new(),
            counter: 0,
        };
        Self {
            env,
            sites: Vec::new(),
            arrivals: Vec::new(),
            arrived: 0,
            groups: Vec::new(),
            machines: Vec::new(),
            strangers: Vec::new(),
            provider: Provider::ClusterAutoscaler,
            keeps_nodes: false,
            core,
            shows_nodes: true,
            board: Board::new(PACING, [], beginning()),
            plan_at: None,
            next_loop: None,
            shown_strangers: Vec::new(),
            rollout: None,
        }
    }

    pub fn ids(&self) -> std::ops::Range<usize> {
        0..self.sites.len()
    }

    /// Deletes a cluster, with all that it owns.
    pub fn remove(&mut self, id: usize) {
        let site = self.sites.remove(id);
        self.env.log(&site.name, "is deleted");
        self.env.changed_services.insert(site.workload);
        self.env.note_change(&site.objects, &Objects::default());
        if let Err(violation) = promises::on_removal(self, &site.objects) {
            self.env.violation = Some(violation);
        }
        self.post(&site.key(), &Decision::default());
    }

    /// Changes what all the clusters of a workload share: their owner or their policy.
    pub fn change_workload(&mut self, workload: usize, line: &str, change: impl Fn(&mut Objects)) {
        for site in self
            .sites
            .iter_mut()
            .filter(|site| site.workload == workload)
        {
            change(&mut site.objects);
            site.commit(&mut self.env, line);
        }
    }
}
