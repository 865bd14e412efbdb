//! Last placeholder running to all pods bound, beside a bare client with raygate's identity that
//! makes the same writes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::runtime::watcher;
use serde_json::{Value, json};

use super::figures::{Samples, goal, idle, row};
use super::rig::{NAMESPACE, Rig, cluster};
use crate::control_plane::config;
use crate::installation::PLACEHOLDERS;
use crate::json::Object;
use crate::manifests::Edit;
use crate::world::{CLAIMS, PODS};

/// As many as raygate makes, which is also the best for the `release` floor.
const CONCURRENCY: usize = 32;

pub async fn run(runs: u8) -> Result<()> {
    let rig = Rig::plain().await?;
    let bare = BareClient(kube::Client::try_from(
        config(&rig.plane.raygate_config).await?,
    )?);
    for (pods, runs) in [(5, runs.saturating_mul(5)), (201, runs.saturating_mul(3))] {
        let (mut own, mut floor) = (Samples::default(), Samples::default());
        for run in 0..runs {
            own.0
                .push(hand_over(&rig, &format!("own-{pods}-{run}"), pods, None).await?);
            floor
                .0
                .push(hand_over(&rig, &format!("floor-{pods}-{run}"), pods, Some(&bare)).await?);
        }
        println!("Last placeholder running to all bound, {pods} pods");
        row("raygate", &own);
        row("floor", &floor);
        goal("raygate / floor", own.median() / floor.median(), 1.3);
    }
    Ok(())
}

async fn hand_over(
    rig: &Rig,
    name: &str,
    pods: u32,
    bare: Option<&BareClient>,
) -> Result<Duration> {
    rig.create(&cluster(name, pods, 1).class("reserve")).await?;
    let head = bound_placeholders(rig, 1).await?.remove(0);
    start(rig, &head).await?;
    let mut placeholders = bound_placeholders(rig, pods).await?;
    placeholders.sort_by_key(|pod| pod.name() != head.name());
    let last = &placeholders[placeholders.len() - 1];
    for placeholder in &placeholders[1..placeholders.len() - 1] {
        start(rig, placeholder).await?;
    }
    let mut gated = rig.list(PODS).await?;
    gated.sort_by_key(|pod| pod.label("ray.io/node-type") != "head");
    let on_nodes = watcher::Config::default().fields("spec.nodeName!=");
    let bound = rig.count(PODS, on_nodes, pods, |_| true).await?;
    idle().await?;
    let claim = rig
        .list(CLAIMS)
        .await?
        .into_iter()
        .find(|claim| claim.name() == name);

    if bare.is_some() {
        rig.process().signal("STOP")?;
    }
    let began = Instant::now();
    start(rig, last).await?;
    if let Some(bare) = bare {
        bare.hand_over(claim.unwrap_or_default(), &gated, &placeholders)
            .await?;
    }
    let took = bound.await?? - began;
    rig.process().signal("CONT")?;
    rig.clear().await?;
    bound_placeholders(rig, 0).await.map(|_| took)
}

async fn bound_placeholders(rig: &Rig, count: u32) -> Result<Vec<Value>> {
    let all = async || {
        let list = rig
            .world
            .call("GET", &PODS.path(PLACEHOLDERS, ""), &Value::Null)
            .await?;
        let pods = list["items"].items();
        ensure!(pods.len() == count as usize && pods.iter().all(|pod| !pod.node().is_empty()));
        Ok(pods.to_vec())
    };
    rig.plane.poll("the placeholders", all).await
}

async fn start(rig: &Rig, placeholder: &Value) -> Result<()> {
    let path = format!("{}/status", PODS.path(PLACEHOLDERS, placeholder.name()));
    let running = json!({"status": {"phase": "Running"}});
    rig.world.call("PATCH", &path, &running).await.map(drop)
}

struct BareClient(kube::Client);

impl BareClient {
    /// `pods` and `placeholders` both begin with the head's.
    async fn hand_over(&self, claim: Value, pods: &[Value], placeholders: &[Value]) -> Result<()> {
        let path = format!("{}/status", CLAIMS.path(NAMESPACE, claim.name()));
        self.all("PUT", [(path, claim.with("/status/phase", "Placing"))])
            .await?;
        let nominate = |(pod, placeholder): (&Value, &Value)| {
            let patch = json!([{"op": "add", "path": "/status/nominatedNodeName", "value": placeholder.node()}]);
            (
                format!("{}/status", PODS.path(NAMESPACE, pod.name())),
                patch,
            )
        };
        self.all("PATCH", pods.iter().zip(placeholders).map(nominate))
            .await?;
        let delete = |pod: &Value| {
            (
                PODS.path(PLACEHOLDERS, pod.name()),
                json!({"gracePeriodSeconds": 0}),
            )
        };
        self.all("DELETE", placeholders.iter().map(delete)).await?;
        let patch = json!([
            {"op": "remove", "path": "/spec/schedulingGates/0"},
            {"op": "add", "path": "/metadata/annotations/raygate.dev~1round", "value": "floor"},
        ]);
        let ungate = |pod: &Value| (PODS.path(NAMESPACE, pod.name()), patch.clone());
        self.all("PATCH", pods.iter().map(ungate)).await
    }

    async fn all(
        &self,
        method: &str,
        calls: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<()> {
        let call = async |(path, body): (String, Value)| {
            let content_type = if body.is_array() {
                "application/json-patch+json"
            } else {
                "application/json"
            };
            let request = axum::http::Request::builder()
                .method(method)
                .uri(path)
                .header("content-type", content_type)
                .header(
                    "accept",
                    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
                );
            self.0
                .request_text(request.body(body.to_string().into())?)
                .await?;
            anyhow::Ok(())
        };
        stream::iter(calls)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENCY, call)
            .await
    }
}
