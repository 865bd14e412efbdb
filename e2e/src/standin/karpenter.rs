//! A stand-in for Karpenter. It serves the lanes that have NodePools.
//!
//! It answers no ProvisioningRequest and knows no consume annotation. It buys what fits under a
//! limit and refuses the rest, and it removes a node as soon as that is empty. It foresees no
//! DaemonSet, and in a stock-out it deletes each NodeClaim at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::packing::{Amounts, Bin, add, amounts};
use super::pending::{Layout, Recorder, is_pending};
use crate::json::{Object, set_condition};
use crate::lanes::{Cloud, LANE_LABEL, Lanes, lane_of_pod, pools};
use crate::manifests::Edit;
use crate::standin::packing::demand;
use crate::world::{NODE_CLAIMS, NODE_POOLS, NODES, PODS, World};

const POOL_LABEL: &str = "karpenter.sh/nodepool";
/// A second upstream.
const BATCH: Duration = Duration::from_millis(200);
/// With `consolidateAfter: 0s`, upstream checks its decision after fifteen seconds.
const VALIDATION: Duration = Duration::from_secs(3);

pub async fn run(world: World, conditions: Lanes) {
    let recorder = Recorder::new("karpenter");
    let mut last_used = HashMap::new();
    loop {
        let all = world.all(NODE_POOLS);
        let lanes: BTreeSet<&str> = all.iter().map(|pool| label(pool, LANE_LABEL)).collect();
        let batches = lanes
            .into_iter()
            .map(|lane| provision(&world, &recorder, lane, conditions.get(lane).cloud));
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
        for claim in world.all(NODE_CLAIMS) {
            let _ = follow(&world, &claim).await;
        }
        tokio::time::sleep(BATCH).await;
    }
}

fn label<'a>(pool: &'a Value, key: &str) -> &'a str {
    pool["spec"]["template"]["metadata"]["labels"][key].text()
}

/// A NodeClaim is initialised with its node, and goes with it.
async fn follow(world: &World, claim: &Value) -> Result<()> {
    let Some(name) = claim["status"]["nodeName"].as_str() else {
        return Ok(());
    };
    let Some(node) = world.get(NODES, "", name) else {
        return world.delete(NODE_CLAIMS, claim, false).await;
    };
    let mut new = claim.clone();
    set_condition(
        &mut new,
        "Initialized",
        node.holds("Ready") || claim.holds("Initialized"),
        "Initialized",
        "",
    );
    world.save_status(NODE_CLAIMS, claim, &new).await
}

/// Returns the new Node, if the cloud gave one.
async fn launch(
    world: &World,
    node: Value,
    pod: &Value,
    is_sold_out: bool,
) -> Result<Option<Value>> {
    let metadata =
        json!({"generateName": "claim-", "labels": {POOL_LABEL: node.label(POOL_LABEL)}});
    let requests: Value = demand(&pod["spec"])
        .into_iter()
        .map(|(name, amount)| (name, format!("{amount}m")))
        .collect();
    let spec = json!({
        "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
        "requirements": [],
        "resources": {"requests": requests},
    });
    let claim = world
        .create(NODE_CLAIMS, json!({"metadata": metadata, "spec": spec}))
        .await?;
    if is_sold_out {
        return world
            .delete(NODE_CLAIMS, &claim, false)
            .await
            .map(|()| None);
    }
    let node = world.create(NODES, node).await?;
    let mut launched = claim.clone().with("/status/nodeName", node.name());
    set_condition(&mut launched, "Launched", true, "Launched", "");
    world.save_status(NODE_CLAIMS, &claim, &launched).await?;
    Ok(Some(node))
}

/// Upstream skips a pool that has a fixed size or is not ready.
fn buying_pools(world: &World, lane: &str) -> Vec<Arc<Value>> {
    let mut pools = world.all(NODE_POOLS);
    pools.retain(|pool| {
        label(pool, LANE_LABEL) == lane
            && pool["spec"]["replicas"].is_null()
            && pool.condition("Ready")["status"] != "False"
    });
    pools
}

/// Returns the lane's nodes, with whether each is in use.
async fn provision(
    world: &World,
    recorder: &Recorder,
    lane: &str,
    cloud: Cloud,
) -> Result<Vec<Bin>> {
    let (mut nodes, mut pods) = (world.all(NODES), world.all(PODS));
    nodes.retain(|node| node.label(LANE_LABEL) == lane);
    pods.retain(|pod| lane_of_pod(pod) == lane);
    let mut layout = Layout::new(&nodes, &pods);
    let (mut refused, mut nominated) = (Vec::new(), Vec::new());
    // With no pool left it says nothing.
    let has_pools = !buying_pools(world, lane).is_empty();
    for pod in pods.iter().filter(|pod| has_pools && is_pending(pod)) {
        if let Some(node) = layout.place(pod) {
            nominated.push((pod, format!("nodeclaim/{node}, node/{node}")));
            continue;
        }
        match next_node(world, lane, pod, &layout) {
            Ok(node) => {
                let is_sold_out = cloud != Cloud::Delivers
                    && node["status"]["capacity"]["nvidia.com/gpu"].is_string();
                if is_sold_out && cloud == Cloud::Refuses && recorder.has_said(pod, "Nominated") {
                    refused.push((pod, "no instance type has the required offering".to_owned()));
                    continue;
                }
                if let Some(node) = launch(world, node, pod, is_sold_out).await? {
                    layout.add_node_for(pod, &node);
                }
                nominated.push((pod, "nodeclaim/new".to_owned()));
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
    let mut why = "incompatible requirements, no NodePool suits it".to_owned();
    for pool in &buying_pools(world, lane) {
        let Some(kind) = pools(lane)
            .iter()
            .find(|kind| kind.group(lane) == pool.name())
        else {
            continue;
        };
        let node = kind
            .node(lane)
            .with("/metadata/labels/karpenter.sh~1nodepool", pool.name());
        // A pool whose labels suit the pod gives another cause.
        let unburdened = json!({"nodeSelector": pod["spec"]["nodeSelector"], "tolerations": pod["spec"]["tolerations"]});
        if !Bin::new(&node).fits(&unburdened, &Amounts::new()) {
            continue;
        }
        if kind.is_sold_out {
            "no instance type has the required offering".clone_into(&mut why);
            continue;
        }
        if !layout.allows(pod, &Bin::new(&node)) {
            "no instance type has enough resources".clone_into(&mut why);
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
