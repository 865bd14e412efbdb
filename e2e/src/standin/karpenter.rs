//! A stand-in for Karpenter. It serves the lanes that have NodePools.
//!
//! It answers no ProvisioningRequest and knows no consume annotation. It buys what fits under a
//! limit and refuses the rest, and it removes a node as soon as that is empty.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;

use super::packing::{Amounts, Bin, add, amounts};
use super::pending::{Layout, Recorder, is_pending};
use crate::json::Object;
use crate::lanes::{LANE_LABEL, lane_of_pod, pools};
use crate::manifests::Edit;
use crate::world::{NODE_POOLS, NODES, PODS, World};

const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// A second upstream.
const BATCH: Duration = Duration::from_millis(200);
/// With `consolidateAfter: 0s`, upstream checks its decision after fifteen seconds.
const VALIDATION: Duration = Duration::from_secs(3);

pub async fn run(world: World) {
    let recorder = Recorder::new("karpenter");
    let mut last_used = HashMap::new();
    loop {
        let all = world.all(NODE_POOLS);
        let lanes: BTreeSet<&str> = all.iter().map(|pool| label(pool, LANE_LABEL)).collect();
        let batches = lanes
            .into_iter()
            .map(|lane| provision(&world, &recorder, lane));
        for bin in futures::future::join_all(batches)
            .await
            .into_iter()
            .flatten()
            .flatten()
        {
            let since = last_used
                .entry(bin.name.clone())
                .or_insert_with(Instant::now);
            if bin.used {
                *since = Instant::now();
            }
            let node = world.get(NODES, "", &bin.name);
            let own = node.filter(|node| !node.label(POOL_LABEL).is_empty());
            if let Some(node) = own.filter(|_| since.elapsed() > VALIDATION) {
                let _ = world.delete(NODES, &node, false).await;
            }
        }
        tokio::time::sleep(BATCH).await;
    }
}

fn label<'a>(pool: &'a Value, key: &str) -> &'a str {
    pool["spec"]["template"]["metadata"]["labels"][key].text()
}

/// Returns the lane's nodes, with whether each is in use.
async fn provision(world: &World, recorder: &Recorder, lane: &str) -> Result<Vec<Bin>> {
    let (mut nodes, mut pods) = (world.all(NODES), world.all(PODS));
    nodes.retain(|node| node.label(LANE_LABEL) == lane);
    pods.retain(|pod| lane_of_pod(pod) == lane);
    let mut layout = Layout::new(&nodes, &pods);
    let (mut refused, mut nominated) = (Vec::new(), Vec::new());
    for pod in pods.iter().filter(|pod| is_pending(pod)) {
        if let Some(node) = layout.place(pod) {
            nominated.push((pod, format!("nodeclaim/{node}, node/{node}")));
            continue;
        }
        match next_node(world, lane, pod, &layout) {
            Ok(node) => {
                let node = world.create(NODES, node).await?;
                layout.add_node_for(pod, &node);
                nominated.push((pod, format!("nodeclaim/{}", node.name())));
            }
            Err(why) => refused.push((pod, why)),
        }
    }
    // Upstream also tells of its refusals before its purchases.
    for (pod, why) in refused {
        recorder
            .say(
                world,
                pod,
                "FailedScheduling",
                &format!("No node for it: {why}"),
            )
            .await?;
    }
    for (pod, place) in nominated {
        recorder
            .say(
                world,
                pod,
                "Nominated",
                &format!("It is meant for: {place}"),
            )
            .await?;
    }
    Ok(layout.bins)
}

fn next_node(world: &World, lane: &str, pod: &Value, layout: &Layout) -> Result<Value, String> {
    if !pod["spec"]["resourceClaims"].is_null() {
        return Err("pods with ResourceClaims are not served".to_owned());
    }
    let mut why = "no NodePool suits it".to_owned();
    let all = world.all(NODE_POOLS);
    for pool in all.iter().filter(|pool| label(pool, LANE_LABEL) == lane) {
        let Some(kind) = pools(lane)
            .iter()
            .find(|kind| kind.group(lane) == pool.name() && !kind.is_sold_out)
        else {
            continue;
        };
        let node = kind
            .node(lane)
            .with("/metadata/labels/karpenter.sh~1nodepool", pool.name());
        if !layout.allows(pod, &Bin::new(&node)) {
            continue;
        }
        if is_within_limits(pool, &node, &world.all(NODES)) {
            return Ok(node);
        }
        why = format!("a node would exceed the limits of {}", pool.name());
    }
    Err(why)
}

fn is_within_limits(pool: &Value, new: &Value, nodes: &[Arc<Value>]) -> bool {
    let mut total = Amounts::new();
    let own = nodes
        .iter()
        .filter(|node| node.label(POOL_LABEL) == pool.name());
    for node in own.map(Arc::as_ref).chain([new]) {
        add(&mut total, &amounts(&node["status"]["capacity"]), 1);
    }
    let mut limits = amounts(&pool["spec"]["limits"]).into_iter();
    limits.all(|(name, limit)| total.get(&name).is_none_or(|amount| *amount <= limit))
}
