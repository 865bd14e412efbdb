//! All the clusters, and what they share.

use std::time::Duration;

use super::crowd::Arrival;
use super::objects::Objects;
use super::placeholders::Provider;
use super::promises;
use super::room::{Room, ZONES};
use super::site::Site;
use crate::decide::{Decision, Settings, Snapshot};
use crate::model::fleet::Tenant;
use crate::model::time::Moment;
use crate::queue::{Bid, Pacing, Queue};

/// `decide`, or a broken version of it.
pub type Core = fn(&Snapshot, &Settings, Moment) -> Decision;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    Storm,
    Plenty,
    /// Each workload fits alone, and leaves some time after it has got a node.
    Scarce,
    /// Every request is granted, and no accelerator ever comes.
    StockOut,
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
    pub pools: Room,
    pub provider: Provider,
    pub core: Core,
    /// Whether raygate can see nodes: one for each pool.
    pub shows_nodes: bool,
    /// In raygate's memory, and a crash loses it.
    pub queue: Queue,
    /// When the queue is to be looked at again.
    pub sweep_at: Option<Moment>,
}

#[derive(Clone)]
pub struct Env {
    pub rng: fastrand::Rng,
    pub now: Moment,
    pub weather: Weather,
    /// Whether policies have a topology.
    pub has_zones: bool,
    /// Since raygate last looked, a pod or a placeholder has come or gone, or a limit has changed.
    pub fleet_has_changed: bool,
    /// In raygate's memory.
    pub departed: Vec<(Moment, Tenant)>,
    /// A promise that was broken where no error can be returned.
    pub violation: Option<String>,
    pub trace: Vec<String>,
    counter: u32,
}

pub fn beginning() -> Moment {
    Moment::default() + Duration::from_hours(1)
}

impl Env {
    pub fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    /// Where pods may run. "" is for those that select no zone.
    pub fn zones(&self) -> &'static [&'static str] {
        match (self.has_zones, self.weather) {
            (false, _) => &[""],
            (true, Weather::Crowd) => &ZONES,
            (true, _) => &["", "a", "b"],
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    pub fn note_change(&mut self, before: &Objects, after: &Objects) {
        self.fleet_has_changed |= !before.tenants().eq(after.tenants());
        for tenant in before.departed(after) {
            self.departed
                .retain(|(at, _)| *at + Duration::from_mins(2) >= self.now);
            self.departed.push((self.now, tenant));
        }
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
            has_zones: false,

            fleet_has_changed: false,
            departed: Vec::new(),
            violation: None,
            trace: Vec::new(),
            counter: 0,
        };
        Self {
            env,
            sites: Vec::new(),
            arrivals: Vec::new(),
            arrived: 0,
            pools: Room::ENDLESS,
            provider: Provider::ClusterAutoscaler,
            core,
            shows_nodes: false,
            queue: Queue::new(Pacing {
                interval: Duration::from_secs(10),
                patience: Settings::default().timers.no_answer,
            }),
            sweep_at: None,
        }
    }

    pub fn ids(&self) -> std::ops::Range<usize> {
        0..self.sites.len()
    }

    /// Deletes a cluster, with all that it owns.
    pub fn remove(&mut self, id: usize) {
        let site = self.sites.remove(id);
        self.env.log(&site.name, "is deleted");
        self.env.note_change(&site.objects, &Objects::default());
        if let Err(violation) = promises::on_removal(self, &site.objects) {
            self.env.violation = Some(violation);
        }
        self.bid(&site.key(), Bid::default());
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
