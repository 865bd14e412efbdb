//! Grant to all ungated, beside the floor: a bare client with raygate's identity that sends the same patches.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::figures::{Samples, goal, row};
use super::rig::{NAMESPACE, Rig, cluster};
use crate::control_plane::config;
use crate::json::Object;
use crate::standin::autoscaler::{ATOMIC, CONSUME};
use crate::world::PODS;

const CONCURRENCIES: [usize; 5] = [4, 8, 16, 32, 64];

async fn by_raygate(rig: &Rig, name: &str, pods: u32) -> Result<Duration> {
    rig.create(&cluster(name, pods, 1)).await?;
    let released = rig.released(name, pods).await?;
    let granted = rig
        .grant(&rig.grant_all_but_last(name, pods).await?)
        .await?;
    let took = released.await?? - granted;
    rig.clear().await.map(|()| took)
}

async fn by_bare_client(
    rig: &Rig,
    client: &kube::Client,
    name: &str,
    pods: u32,
    concurrency: usize,
) -> Result<Duration> {
    rig.create(&cluster(name, pods, 1)).await?;
    let (released, gated) = (rig.released(name, pods).await?, rig.list(PODS).await?);
    let request = rig.grant_all_but_last(name, pods).await?;
    let annotate = |key: &str, value: &str| json!({"op": "add", "path": format!("/metadata/annotations/{}", key.replace('/', "~1")), "value": value});
    let ungate = async |pod: Value| {
        let patch = json!([
            {"op": "remove", "path": "/spec/schedulingGates/0"},
            annotate(CONSUME, request.name()),
            annotate("autoscaling.x-k8s.io/provisioning-class-name", ATOMIC),
        ]);
        let call = axum::http::Request::patch(PODS.path(NAMESPACE, pod.name()))
            .header("content-type", "application/json-patch+json")
            .header(
                "accept",
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            );
        client
            .request_text(call.body(patch.to_string().into())?)
            .await?;
        anyhow::Ok(())
    };
    // Stopped, so that it takes no CPU from the floor.
    rig.process().signal("STOP")?;
    let began = Instant::now();
    stream::iter(gated)
        .map(Ok)
        .try_for_each_concurrent(concurrency, ungate)
        .await?;
    let took = released.await?? - began;
    rig.process().signal("CONT")?;
    rig.clear().await.map(|()| took)
}

pub async fn run(runs: u8) -> Result<()> {
    let rig = Rig::plain().await?;
    let client = kube::Client::try_from(config(&rig.plane.raygate_config).await?)?;
    let mut trials = Vec::new();
    for concurrency in CONCURRENCIES {
        let mut samples = Samples::default();
        for run in 0..runs.min(2) {
            samples.0.push(
                by_bare_client(
                    &rig,
                    &client,
                    &format!("trial-{concurrency}-{run}"),
                    201,
                    concurrency,
                )
                .await?,
            );
        }
        trials.push((samples.median(), concurrency));
    }
    let best = trials
        .iter()
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(1, |trial| trial.1);
    for (pods, runs) in [(201, runs.saturating_mul(3)), (2000, runs)] {
        let (mut own, mut floor) = (Samples::default(), Samples::default());
        for run in 0..runs {
            own.0
                .push(by_raygate(&rig, &format!("own-{pods}-{run}"), pods).await?);
            floor.0.push(
                by_bare_client(&rig, &client, &format!("floor-{pods}-{run}"), pods, best).await?,
            );
        }
        println!("Grant to all ungated, {pods} pods");
        row("raygate", &own);
        row(&format!("floor, {best} at a time"), &floor);
        goal("raygate / floor", own.median() / floor.median(), 1.2);
    }
    beside_a_large_release(&rig).await
}

async fn beside_a_large_release(rig: &Rig) -> Result<()> {
    rig.create(&cluster("large", 2000, 1)).await?;
    let large = rig.grant_all_but_last("large", 2000).await?;
    let mut waiting = Vec::new();
    for name in ["small-0", "small-1", "small-2", "small-3", "small-4"] {
        rig.create(&cluster(name, 5, 1)).await?;
        waiting.push((
            rig.released(name, 5).await?,
            rig.grant_all_but_last(name, 5).await?,
        ));
    }
    let under_way = rig.released("large", 100).await?;
    rig.grant(&large).await?;
    under_way.await??;
    let mut samples = Samples::default();
    for (released, request) in waiting {
        let granted = rig.grant(&request).await?;
        samples.0.push(released.await?? - granted);
    }
    println!("Grant to all ungated, 5 pods, while 2,000 others are being released");
    row("raygate", samples);
    Ok(())
}
