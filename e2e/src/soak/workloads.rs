//! The workloads of the soak. Each is created, awaited, perhaps changed and awaited again, and deleted.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;
use serde_json::{Value, json};

use super::PATIENCE;
use super::checker::HOLDS_FOR;
use crate::installation::PLACEHOLDERS;
use crate::json::Object;
use crate::lanes::ZONE;
use crate::manifests::{Edit, cluster, cpu, gpu, job, service};
use crate::sandbox::Sandbox;
use crate::standin::ray::OUTCOME;
use crate::world::{
    CLAIMS, CLUSTERS, JOBS, Kind, PODS, POLICIES, PRIORITY_CLASSES, REQUESTS, SERVICES, TEMPLATES,
    World,
};

/// The workers that a workload adds if it grows.
pub const GROWTH: u8 = 4;
const URGENT: &str = "soak-urgent";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    Runs,
    Grows,
    /// Deleted as soon as it has asked.
    Abandoned,
    Job,
    Upgrade,
}

pub struct Workload {
    story: Story,
    kind: Kind,
    manifest: Value,
    pods: usize,
}

pub async fn create_policies(world: &World) -> Result<()> {
    let atomic = json!({"name": "atomic-scale-up"});
    let retry = json!({"initialDelay": "2s", "maxDelay": "4s", "paidLimit": 100});
    let topology = json!({"key": ZONE, "values": ["zone-a", "zone-b"]});
    let urgent = json!({"metadata": {"name": URGENT}, "value": 100, "preemptionPolicy": "Never"});
    world.create(PRIORITY_CLASSES, urgent).await?;
    for (name, spec) in [
        (
            "fallback",
            json!({"classes": [{"name": "check-capacity", "timeout": "3s"}, atomic], "retry": retry}),
        ),
        (
            "reserve",
            json!({"classes": [{"name": "reserve"}], "retry": retry}),
        ),
        (
            "zones",
            json!({"classes": [{"name": "auto"}], "topology": topology, "retry": retry}),
        ),
        (
            "suspend",
            json!({"classes": [atomic], "hold": "Suspend", "retry": retry}),
        ),
    ] {
        world
            .create(POLICIES, json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
    }
    Ok(())
}

fn has_placeholders(world: &World, cluster: &Value) -> bool {
    let own = format!("{}/{}", cluster.namespace(), cluster.name());
    let all = world.within(PODS, PLACEHOLDERS);
    all.iter().any(|pod| pod.annotation(HOLDS_FOR) == own)
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}/{} ({:?})",
            self.kind.name,
            self.manifest.namespace(),
            self.manifest.name(),
            self.story
        )
    }
}

impl Workload {
    pub fn new(number: u32, lanes: &[String], zoned: &str, random: &mut Rng) -> Self {
        let story = [
            Story::Runs,
            Story::Grows,
            Story::Abandoned,
            Story::Job,
            Story::Upgrade,
        ][number as usize % 5];
        let (cpus, gpus) = (random.u8(1..6), random.u8(0..4));
        let (groups, pods) = (
            [cpu("w", cpus.into()), gpu("g", gpus.into())],
            usize::from(1 + cpus + gpus),
        );
        let is_urgent = number % 4 == 1;
        let groups = groups.map(|group| {
            if is_urgent {
                group.with("/template/spec/priorityClassName", URGENT)
            } else {
                group
            }
        });
        // The checker reads the size of a start from the cluster's name.
        let name = format!("w{number}-of{pods}");
        let (kind, manifest) = match story {
            Story::Job => (
                JOBS,
                job(&name, &groups).with("/spec/submissionMode", "HTTPMode"),
            ),
            Story::Upgrade => (SERVICES, service(&name, &groups)),
            Story::Runs | Story::Grows | Story::Abandoned => (CLUSTERS, cluster(&name, &groups)),
        };
        // Three and five have no common factor, so every story meets placeholders.
        let manifest = match (number % 3, random.u8(..4)) {
            (0, _) => manifest.policy("reserve"),
            (_, 0) => manifest.policy("fallback"),
            (_, 1) => manifest.policy("suspend"),
            (_, 2) => manifest.class("auto"),
            _ => manifest,
        };
        let (manifest, lane) = if number % 7 == 2 {
            (manifest.policy("zones"), zoned)
        } else {
            (manifest, &*lanes[random.usize(..lanes.len())])
        };
        let manifest = manifest
            .annotated(OUTCOME, "RUNNING")
            .with("/metadata/namespace", lane);
        Self {
            story,
            kind,
            manifest,
            pods,
        }
    }

    fn clusters(&self, world: &World) -> Vec<Arc<Value>> {
        let mut clusters = world.within(CLUSTERS, self.manifest.namespace());
        clusters.retain(|cluster| cluster.name().starts_with(self.manifest.name()));
        clusters
    }

    /// Waits for a cluster other than `old` that runs whole on raygate's release, with its requests cleared away.
    async fn runs(&self, world: &World, pods: usize, old: &str) -> Result<Arc<Value>> {
        let is_released = |pod: &Arc<Value>| {
            pod.holds("Ready") && !pod.annotation("raygate.dev/round").is_empty()
        };
        let runs = |cluster: &Arc<Value>| {
            let own = world.owned_by(PODS, cluster);
            let is_tidy = [REQUESTS, TEMPLATES]
                .iter()
                .all(|kind| world.owned_by(*kind, cluster).is_empty());
            cluster.name() != old
                && !has_placeholders(world, cluster)
                && own.len() == pods
                && own.iter().all(is_released)
                && is_tidy
                && cluster.holds("PodsPlaced")
        };
        world
            .until(PATIENCE, || self.clusters(world).into_iter().find(runs))
            .await
            .with_context(|| {
                let claims = self
                    .clusters(world)
                    .into_iter()
                    .filter_map(|c| world.get(CLAIMS, c.namespace(), c.name()));
                claims
                    .map(|claim| claim["status"].to_string())
                    .collect::<String>()
            })
    }

    /// Repeats a call through the outages. `done` is in the error of one that an earlier try had made.
    async fn call(&self, sandbox: &Sandbox, method: &str, body: &Value, done: &str) -> Result<()> {
        let path = self.kind.path(
            self.manifest.namespace(),
            if method == "POST" {
                ""
            } else {
                self.manifest.name()
            },
        );
        let call = async || match sandbox.world.call(method, &path, body).await {
            Err(error) if !error.to_string().contains(done) => Err(error),
            _ => Ok(()),
        };
        sandbox.plane.poll(method, call).await
    }

    pub async fn live(&self, sandbox: &Sandbox) -> Result<()> {
        self.call(sandbox, "POST", &self.manifest, "already exists")
            .await?;
        let story = self.play(sandbox).await;
        self.call(sandbox, "DELETE", &Value::Null, "not found")
            .await
            .and(story)
    }

    async fn play(&self, sandbox: &Sandbox) -> Result<()> {
        let world = &sandbox.world;
        if self.story == Story::Abandoned {
            let has_asked = |cluster: &Arc<Value>| {
                !world.owned_by(REQUESTS, cluster).is_empty()
                    || has_placeholders(world, cluster)
                    || cluster.holds("CapacityGranted")
            };
            return world
                .until(PATIENCE, || {
                    self.clusters(world).iter().any(has_asked).then_some(())
                })
                .await;
        }
        let first = self.runs(world, self.pods, "").await?;
        let set = async |path: &str, value: Value| {
            self.call(
                sandbox,
                "PATCH",
                &json!([{"op": "add", "path": path, "value": value}]),
                "not found",
            )
            .await
        };
        match self.story {
            Story::Grows => {
                let workers = self.manifest["spec"]["workerGroupSpecs"][0]["replicas"]
                    .as_u64()
                    .unwrap_or_default();
                set(
                    "/spec/workerGroupSpecs/0/replicas",
                    (workers + u64::from(GROWTH)).into(),
                )
                .await?;
                self.runs(world, self.pods + usize::from(GROWTH), "")
                    .await
                    .map(drop)
            }
            Story::Upgrade => {
                let is_serving = || {
                    world
                        .get(SERVICES, first.namespace(), self.manifest.name())
                        .filter(|s| s.serves())
                };
                world.until(PATIENCE, is_serving).await?;
                set("/spec/rayClusterConfig/rayVersion", "2.53.0".into()).await?;
                self.runs(world, self.pods, first.name()).await.map(drop)
            }
            Story::Runs | Story::Abandoned | Story::Job => Ok(()),
        }
    }
}
