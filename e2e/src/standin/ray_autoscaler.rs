//! A stand-in for what Ray's autoscaler v2 does about a lost worker, in lanes that turn it on. It does not count
//! a terminating pod, and adds the relaunch to `replicas`, although KubeRay replaces the pod too.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::TICK;
use crate::json::Object;
use crate::lanes::{Lanes, lane_of};
use crate::world::{CLUSTERS, PODS, World};

pub async fn run(world: World, lanes: Lanes) {
    // By the UID of the head, since the autoscaler's memory ends with it.
    let mut known: HashMap<String, Vec<Arc<Value>>> = HashMap::new();
    loop {
        let is_watched = |cluster: &&Arc<Value>| {
            cluster["spec"]["enableInTreeAutoscaling"] == true
                && lanes.get(lane_of(cluster.namespace())).ray_relaunches
        };
        for cluster in world.all(CLUSTERS).iter().filter(is_watched) {
            let mut running = world.owned_by(PODS, cluster);
            running.retain(|pod| pod.holds("Ready") && !pod.is_deleting());
            let Some(head) = running
                .iter()
                .find(|pod| pod.label("ray.io/node-type") == "head")
            else {
                continue;
            };
            let before = known.entry(head.uid().to_owned()).or_default();
            let is_lost = |pod: &&Arc<Value>| running.iter().all(|now| now.uid() != pod.uid());
            let lost: Vec<&Arc<Value>> = before.iter().filter(is_lost).collect();
            if relaunch(&world, cluster, &lost).await.is_ok() {
                *before = running;
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

async fn relaunch(world: &World, cluster: &Value, lost: &[&Arc<Value>]) -> Result<()> {
    let mut patch = Vec::new();
    for (index, group) in cluster["spec"]["workerGroupSpecs"]
        .items()
        .iter()
        .enumerate()
    {
        let named = group["scaleStrategy"]["workersToDelete"].items();
        let is_missed = |pod: &Value| {
            pod.label("ray.io/group") == group["groupName"]
                && !named.iter().any(|name| name == pod.name())
        };
        let missed = lost.iter().filter(|pod| is_missed(pod)).count() as u64;
        if missed > 0 {
            let replicas = group["replicas"].as_u64().unwrap_or_default() + missed;
            let path = format!("/spec/workerGroupSpecs/{index}/replicas");
            patch.push(json!({"op": "add", "path": path, "value": replicas}));
        }
    }
    if !patch.is_empty() {
        world
            .patch(CLUSTERS, cluster.namespace(), cluster.name(), &patch.into())
            .await?;
    }
    Ok(())
}
