//! From the moment that the last worker of one cluster is gone, until the next cluster is bound in its room.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::figures::{Samples, goal, row};
use super::give_back::{two_nodes, workers};
use crate::json::Object;
use crate::lanes::{COMMON, Cloud};
use crate::manifests::{Edit, cluster, service};
use crate::world::{CLUSTERS, Kind, PODS, SERVICES, World};

const PATIENCE: Duration = Duration::from_mins(2);

pub async fn run(runs: u8) -> Result<()> {
    let sandbox = two_nodes(json!({"classes": [{"name": "auto"}], "maxUnavailable": 2})).await?;
    sandbox
        .lanes
        .change(COMMON, |lane| lane.cloud = Cloud::Refuses);
    let (mut ordinary, mut upgrades) = (Samples::default(), Samples::default());
    for run in 0..runs.saturating_mul(2) {
        ordinary
            .0
            .push(after_a_deletion(&sandbox.world, run).await?);
        upgrades.0.push(in_an_upgrade(&sandbox.world, run).await?);
    }
    println!("From the last worker gone until the next cluster of 2 workers of 8 GPUs is bound");
    row("ordinary hand-over", &ordinary);
    row("upgrade", &upgrades);
    goal(
        "upgrade / ordinary",
        upgrades.median() / ordinary.median(),
        1.5,
    );
    Ok(())
}

async fn after_a_deletion(world: &World, run: u8) -> Result<Duration> {
    let first = start(
        world,
        CLUSTERS,
        cluster(&format!("first-{run}"), &[workers()]),
    )
    .await?;
    let next = cluster(&format!("next-{run}"), &[workers()]).policy("p");
    let next = world
        .create(CLUSTERS, next.with("/metadata/namespace", "default"))
        .await?;
    let waits = || {
        world
            .get(CLUSTERS, "default", next.name())
            .filter(|own| own.condition("CapacityGranted")["reason"] == "NoCapacity")
    };
    world.until(PATIENCE, waits).await?;
    let took = hand_over(world, world.delete(CLUSTERS, &first, false)).await?;
    clear(world, CLUSTERS, &next).await.map(|()| took)
}

async fn in_an_upgrade(world: &World, run: u8) -> Result<Duration> {
    let own = start(world, SERVICES, service(&format!("s{run}"), &[workers()])).await?;
    world
        .until(PATIENCE, || {
            world
                .get(SERVICES, "default", own.name())
                .filter(|now| now.serves())
        })
        .await?;
    let edit = json!({"spec": {"rayClusterConfig": {"rayVersion": "2.53.0"}}});
    let took = hand_over(world, world.patch(SERVICES, "default", own.name(), &edit)).await?;
    clear(world, SERVICES, &own).await.map(|()| took)
}

fn bound(world: &World) -> Vec<Value> {
    let pods = world.within(PODS, "default").into_iter();
    pods.filter(|pod| !pod.node().is_empty())
        .map(|pod| (*pod).clone())
        .collect()
}

async fn start(world: &World, kind: Kind, object: Value) -> Result<Value> {
    let made = world
        .create(
            kind,
            object.policy("p").with("/metadata/namespace", "default"),
        )
        .await?;
    let runs = || (bound(world).iter().filter(|pod| pod.holds("Ready")).count() == 3).then_some(());
    world.until(PATIENCE, runs).await.map(|()| made)
}

async fn hand_over<T>(world: &World, cause: impl Future<Output = Result<T>>) -> Result<Duration> {
    let holder = bound(world)[0].label("ray.io/cluster").to_owned();
    let is_old = |pod: &Value| pod.label("ray.io/cluster") == holder;
    let measure = async {
        let are_gone = || {
            !bound(world)
                .iter()
                .any(|pod| is_old(pod) && pod.label("ray.io/group") == "g")
        };
        let gone_at = world
            .until(PATIENCE, || are_gone().then(Instant::now))
            .await?;
        let are_bound = || bound(world).iter().filter(|pod| !is_old(pod)).count() == 3;
        world
            .until(PATIENCE, || are_bound().then(|| gone_at.elapsed()))
            .await
    };
    Ok(tokio::try_join!(cause, measure)?.1)
}

async fn clear(world: &World, kind: Kind, object: &Value) -> Result<()> {
    world.delete(kind, object, false).await?;
    world
        .until(PATIENCE, || {
            world.within(PODS, "default").is_empty().then_some(())
        })
        .await
}
