//! Jobs, and what the GPUs do meanwhile. A job is a RayCluster that is deleted some time after all its pods run.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::arena::{Arena, TENANT};
use crate::json::Object;
use crate::lanes::GPU;
use crate::manifests::{Edit, cluster, gpu};
use crate::world::{CLUSTERS, NODES, PODS};

const SAMPLE: Duration = Duration::from_millis(20);

pub struct Job {
    object: Value,
    gpus: usize,
    pub submitted: Instant,
    /// When all its pods had a node, when all ran, and when the last was gone.
    pub bound: Option<Instant>,
    pub started: Option<Instant>,
    pub gone: Option<Instant>,
    is_deleted: bool,
}

impl Job {
    pub fn waited(&self) -> Option<Duration> {
        Some(self.started? - self.submitted)
    }
}

pub struct Jobs<'a> {
    arena: &'a Arena,
    run_time: Duration,
    pub all: Vec<Job>,
    /// The GPU-seconds of Ready nodes that did no work while a waiting job would have fitted on them.
    pub wasted: f64,
    sampled: Instant,
}

pub fn manifest(name: &str, gpus: usize) -> Value {
    cluster(name, &[gpu("g", gpus as u64)]).with("/metadata/namespace", TENANT)
}

impl<'a> Jobs<'a> {
    pub fn new(arena: &'a Arena, run_time: Duration) -> Self {
        Self {
            arena,
            run_time,
            all: Vec::new(),
            wasted: 0.0,
            sampled: Instant::now(),
        }
    }

    /// Returns its position.
    pub async fn submit(
        &mut self,
        gpus: usize,
        opt_in: fn(&Arena, Value) -> Value,
    ) -> Result<usize> {
        let (position, submitted) = (self.all.len(), Instant::now());
        let object = opt_in(self.arena, manifest(&format!("job-{position}"), gpus));
        self.all.push(Job {
            object: self.arena.sandbox.world.create(CLUSTERS, object).await?,
            gpus,
            submitted,
            bound: None,
            started: None,
            gone: None,
            is_deleted: false,
        });
        Ok(position)
    }

    /// Lets the jobs run until `is_done`, or else until `end`.
    pub async fn run(&mut self, end: Instant, is_done: impl Fn(&[Job]) -> bool) -> Result<()> {
        while !is_done(&self.all) && Instant::now() < end {
            tokio::time::sleep(SAMPLE).await;
            self.sample();
            let is_over = |job: &&mut Job| {
                !job.is_deleted && job.started.is_some_and(|at| at.elapsed() >= self.run_time)
            };
            for job in self.all.iter_mut().filter(is_over) {
                job.is_deleted = true;
                let path = CLUSTERS.path(TENANT, job.object.name());
                self.arena
                    .sandbox
                    .world
                    .call("DELETE", &path, &Value::Null)
                    .await?;
            }
        }
        self.arena.sandbox.check()
    }

    fn sample(&mut self) {
        let (world, now) = (&self.arena.sandbox.world, Instant::now());
        let pods = world.within(PODS, TENANT);
        let mut working = BTreeSet::new();
        for job in self.all.iter_mut().filter(|job| job.gone.is_none()) {
            let own = || pods.iter().filter(|pod| pod.is_owned_by(&job.object));
            if own().filter(|pod| !pod.node().is_empty()).count() > job.gpus {
                job.bound.get_or_insert(now);
            }
            if own().filter(|pod| pod.holds("Ready")).count() > job.gpus {
                job.started.get_or_insert(now);
            }
            if job.started.is_some() {
                working.extend(own().map(|pod| pod.node()));
                job.gone = own().next().is_none().then_some(now);
            }
        }
        let nodes = world.all(NODES);
        let ready = nodes
            .iter()
            .filter(|node| node.label("pool") == GPU.name && node.holds("Ready"));
        let idle = ready.filter(|node| !working.contains(node.name())).count();
        if self
            .all
            .iter()
            .any(|job| job.started.is_none() && job.gpus <= idle)
        {
            self.wasted += (now - self.sampled).as_secs_f64()
                * f64::from(u32::try_from(idle).unwrap_or(u32::MAX));
        }
        self.sampled = now;
    }
}
