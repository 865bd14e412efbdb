//! From the moment that a cluster's GPUs are due to go, until the next cluster is bound. The ordinary
//! hand-over begins when the holder is deleted.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::figures::{Samples, goal, idle, row};
use crate::json::Object;
use crate::lanes::{COMMON, CPU, EIGHT};
use crate::manifests::{Edit, cluster, gpu, job};
use crate::sandbox::{Options, Sandbox};
use crate::world::{CLUSTERS, JOBS, Kind, NODES, PODS, POLICIES, World};

const TIMEOUT: Duration = Duration::from_secs(12);
const PATIENCE: Duration = Duration::from_mins(2);

#[derive(Clone, Copy)]
enum Holder {
    Deleted,
    CannotRun,
    Ended,
}

/// One node for heads and two of eight GPUs, and the policy `p`.
pub async fn two_nodes(policy: Value) -> Result<Sandbox> {
    let options = Options {
        scan: Some(Duration::from_secs(10)),
        has_lanes: false,
        ..Options::new(std::env::current_exe()?)
    };
    let sandbox = Sandbox::start(options).await?;
    let world = &sandbox.world;
    for pool in [CPU, EIGHT, EIGHT] {
        world.create(NODES, pool.node(COMMON)).await?;
    }
    world
        .create(
            POLICIES,
            json!({"metadata": {"name": "p"}}).with("/spec", policy),
        )
        .await?;
    Ok(sandbox)
}

pub fn workers() -> Value {
    gpu("g", 2).with(
        "/template/spec/containers/0/resources/limits/nvidia.com~1gpu",
        8,
    )
}

pub async fn run(runs: u8) -> Result<()> {
    let timeout = format!("{TIMEOUT:?}");
    let sandbox = two_nodes(json!({"classes": [{"name": "auto"}], "startErrorTimeout": timeout, "yieldAfterFinish": timeout})).await?;
    let world = &sandbox.world;
    sandbox
        .lanes
        .change(COMMON, |lane| lane.autoscaler_off = true);
    let mut samples: [Samples; 3] = Default::default();
    for run in 0..runs.saturating_mul(2) {
        for holder in [Holder::Deleted, Holder::CannotRun, Holder::Ended] {
            let name = format!("r{run}-{}", holder as u8);
            samples[holder as usize]
                .0
                .push(hand_over(world, &name, holder).await?);
        }
    }
    println!("Until the next cluster of 2 workers of 8 GPUs is bound");
    for (name, own) in [
        "ordinary hand-over",
        "after startErrorTimeout",
        "after yieldAfterFinish",
    ]
    .iter()
    .zip(&samples)
    {
        row(name, own);
    }
    goal(
        "startErrorTimeout / ordinary",
        samples[1].median() / samples[0].median(),
        2.0,
    );
    goal(
        "yieldAfterFinish / ordinary",
        samples[2].median() / samples[0].median(),
        2.0,
    );
    Ok(())
}

async fn hand_over(world: &World, name: &str, holder: Holder) -> Result<Duration> {
    let workers = workers();
    let create = async |kind: Kind, object: Value| {
        world
            .create(
                kind,
                object.policy("p").with("/metadata/namespace", "default"),
            )
            .await
    };
    let (kind, first) = match holder {
        Holder::Deleted => (CLUSTERS, cluster(name, std::slice::from_ref(&workers))),
        Holder::CannotRun => (
            CLUSTERS,
            cluster(
                name,
                &[workers
                    .clone()
                    .with("/template/spec/containers/0/image", "missing")],
            ),
        ),
        Holder::Ended => (JOBS, job(name, std::slice::from_ref(&workers))),
    };
    let first = create(kind, first).await?;
    let pods_of = |prefix: &str| {
        let mut pods = world.within(PODS, "default");
        pods.retain(|pod| {
            pod.label("ray.io/cluster").starts_with(prefix) && !pod.node().is_empty()
        });
        pods
    };
    let time = |stamp: &Value| stamp.text().parse::<Timestamp>().ok();
    let began = || {
        if let Holder::Ended = holder {
            time(&world.get(JOBS, "default", name)?["status"]["endTime"])
        } else {
            let workers = pods_of(name)
                .into_iter()
                .filter(|pod| pod.label("ray.io/group") == "g");
            workers
                .filter_map(|pod| time(&pod["status"]["startTime"]))
                .min()
        }
    };
    let due = world.until(PATIENCE, began).await? + TIMEOUT;

    let next = create(CLUSTERS, cluster(&format!("next-{name}"), &[workers])).await?;
    let waits = || {
        world
            .get(CLUSTERS, "default", next.name())?
            .condition("CapacityGranted")["status"]
            .as_str()
            .map(drop)
    };
    world.until(PATIENCE, waits).await?;
    idle().await?;
    let from = if matches!(holder, Holder::Deleted) {
        let now = Timestamp::now();
        world.delete(kind, &first, false).await?;
        now
    } else {
        due
    };
    world
        .until(PATIENCE, || (pods_of(next.name()).len() == 3).then_some(()))
        .await?;
    let took = Timestamp::now()
        .duration_since(from)
        .try_into()
        .context("it was bound too early")?;

    let _ = world.delete(kind, &first, false).await;
    world.delete(CLUSTERS, &next, false).await?;
    world
        .until(PATIENCE, || {
            world.within(PODS, "default").is_empty().then_some(())
        })
        .await?;
    Ok(took)
}
