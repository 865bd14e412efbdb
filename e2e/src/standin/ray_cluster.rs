//! A stand-in for KubeRay's RayCluster controller. It leaves alone pods that are gated, outdated, of a removed
//! group, or surplus under autoscaling.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::backoff::{Backoffs, watched};
use super::{random_suffix, ray_pod};
use crate::json::{Object, remove_condition, set_condition};
use crate::lanes::{Lanes, lane_of};
use crate::world::{BATCH_JOBS, CLUSTERS, PODS, World};

const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

pub fn is_external(object: &Value) -> bool {
    object["spec"]["managedBy"] == "kueue.x-k8s.io/multikueue"
}

fn hosts(group: &Value) -> usize {
    group["numOfHosts"]
        .as_u64()
        .map_or(1, |hosts| hosts.try_into().unwrap_or_default())
}

fn replicas(group: &Value) -> usize {
    let number = |field: &str| group[field].as_u64().and_then(|n| usize::try_from(n).ok());
    let min = number("minReplicas").unwrap_or(0);
    let wanted = number("replicas")
        .unwrap_or(min)
        .max(min)
        .min(number("maxReplicas").unwrap_or(usize::MAX));
    if group["suspend"] == true { 0 } else { wanted }
}

/// By label, so that the orphans of an earlier cluster of this name count too.
fn pods_of(world: &World, cluster: &Value) -> Vec<Arc<Value>> {
    let mut pods = world.within(PODS, cluster.namespace());
    pods.retain(|pod| pod.label("ray.io/cluster") == cluster.name());
    pods
}

fn has_ended(pod: &Value) -> bool {
    ["Failed", "Succeeded"].contains(&pod["status"]["phase"].text())
}

async fn delete_all<'a>(
    world: &World,
    pods: impl IntoIterator<Item = &'a Arc<Value>>,
) -> Result<()> {
    let deletions: Vec<_> = pods
        .into_iter()
        .filter(|pod| !pod.is_deleting())
        .map(|pod| world.delete(PODS, pod, false))
        .collect();
    futures::future::join_all(deletions).await;
    Ok(())
}

pub async fn reconcile(
    world: World,
    lanes: Lanes,
    backoffs: Backoffs,
    cluster: Arc<Value>,
) -> Result<()> {
    let lane = lanes.get(lane_of(cluster.namespace()));
    let watched = watched(&cluster, &pods_of(&world, &cluster));
    if lane.kuberay_off || backoffs.is_waiting(&cluster, &watched) {
        return Ok(());
    }
    let groups = cluster["spec"]["workerGroupSpecs"].items();
    let is_invalid = |g: &Value| {
        g["maxReplicas"].is_u64() && g["minReplicas"].as_u64() > g["maxReplicas"].as_u64()
    };
    if is_external(&cluster) || groups.iter().any(is_invalid) {
        return Ok(());
    }
    if !cluster["spec"]["gcsFaultToleranceOptions"].is_null()
        && clean_redis(&world, &cluster).await?
    {
        return Ok(());
    }
    if cluster.is_deleting() {
        return Ok(());
    }
    let spec = &cluster["spec"];
    let wants_suspension = spec["suspend"] == true || spec["idleSuspend"] == true;
    let mut new = (*cluster).clone();
    let outcome = if cluster.holds("RayClusterSuspending") {
        delete_all(&world, &pods_of(&world, &cluster)).await
    } else if wants_suspension || cluster.holds("RayClusterSuspended") {
        Ok(())
    } else {
        reconcile_pods(&world, &cluster).await
    };
    match &outcome {
        Ok(()) => remove_condition(&mut new, "ReplicaFailure"),
        Err(error) => {
            // Every try names another pod. KubeRay saves only now and then, so the first message stays here.
            let cause = |message: &str| {
                message
                    .split_once("is forbidden")
                    .map(|(_, cause)| cause.to_owned())
            };
            if !new.holds("ReplicaFailure")
                || cause(new.condition("ReplicaFailure")["message"].text())
                    != cause(&error.to_string())
            {
                set_condition(
                    &mut new,
                    "ReplicaFailure",
                    true,
                    "FailedCreateWorkerPod",
                    &error.to_string(),
                );
            }
        }
    }
    report(&mut new, &pods_of(&world, &cluster), wants_suspension);
    world.save_status(CLUSTERS, &cluster, &new).await?;
    match outcome {
        Ok(()) => backoffs.succeed(&cluster),
        Err(_) => backoffs.fail(&cluster, watched, lane.kuberay_backoff),
    }
    Ok(())
}

fn report(cluster: &mut Value, pods: &[Arc<Value>], wants_suspension: bool) {
    let desired: usize = cluster["spec"]["workerGroupSpecs"]
        .items()
        .iter()
        .map(|g| replicas(g).saturating_mul(hosts(g)))
        .sum();
    let all_run = !pods.is_empty() && pods.iter().all(|pod| pod.holds("Ready"));
    let ready = all_run && pods.len() == desired + 1;
    let head_ready = pods
        .iter()
        .any(|pod| pod.label("ray.io/node-type") == "head" && pod.holds("Ready"));
    let (mut suspending, mut suspended) = (
        cluster.holds("RayClusterSuspending"),
        cluster.holds("RayClusterSuspended"),
    );
    // Unlike the state, this does not count the pods.
    let mut provisioned = cluster.holds("RayClusterProvisioned") || all_run;
    if suspending && pods.is_empty() {
        (suspending, suspended, provisioned) = (false, true, false);
        cluster["status"]["state"] = "suspended".into();
    } else if suspended {
        // Removing the field does not resume.
        suspended = wants_suspension
            || (cluster["spec"]["suspend"] != false && cluster["spec"]["idleSuspend"] != false);
    } else {
        suspending |= wants_suspension;
    }
    if ready {
        cluster["status"]["state"] = "ready".into();
    }
    for (kind, holds) in [
        ("HeadPodReady", head_ready),
        ("RayClusterProvisioned", provisioned),
        ("RayClusterSuspended", suspended),
        ("RayClusterSuspending", suspending),
    ] {
        set_condition(cluster, kind, holds, kind, "");
    }
}

/// Pods are created one at a time, head first, without waiting for the head.
async fn reconcile_pods(world: &World, cluster: &Value) -> Result<()> {
    let pods = pods_of(world, cluster);
    let recreate = cluster["spec"]["upgradeStrategy"]["type"] == "Recreate";
    match pods
        .iter()
        .find(|pod| pod.label("ray.io/node-type") == "head")
    {
        Some(head)
            if recreate
                && head.annotation(ray_pod::RECREATE_HASH)
                    != ray_pod::spec_hash(&cluster["spec"]) =>
        {
            return delete_all(world, &pods).await;
        }
        Some(head) if has_ended(head) => return delete_all(world, [head]).await,
        Some(_) => {}
        None if cluster.holds("RayClusterProvisioned")
            && cluster.annotation("ray.io/disable-provisioned-head-restart") == "true" =>
        {
            return Ok(());
        }
        None => drop(world.create(PODS, ray_pod::head(cluster)).await?),
    }
    for group in cluster["spec"]["workerGroupSpecs"].items() {
        let mut by_replica: BTreeMap<&str, Vec<&Arc<Value>>> = BTreeMap::new();
        for pod in pods.iter().filter(|p| {
            p.label("ray.io/node-type") == "worker" && p.label("ray.io/group") == group["groupName"]
        }) {
            by_replica
                .entry(if hosts(group) > 1 {
                    pod.label(REPLICA_NAME)
                } else {
                    pod.name()
                })
                .or_default()
                .push(pod);
        }
        reconcile_group(world, cluster, group, by_replica.into_values().collect()).await?;
    }
    Ok(())
}

async fn reconcile_group(
    world: &World,
    cluster: &Value,
    group: &Value,
    present: Vec<Vec<&Arc<Value>>>,
) -> Result<()> {
    let named = group["scaleStrategy"]["workersToDelete"].items();
    // One missing, ended or named host takes its whole replica with it.
    let is_broken = |replica: &&Vec<&Arc<Value>>| {
        replica.len() < hosts(group)
            || replica
                .iter()
                .any(|pod| has_ended(pod) || named.iter().any(|name| name == pod.name()))
    };
    let broken: Vec<&Arc<Value>> = present
        .iter()
        .filter(is_broken)
        .flatten()
        .copied()
        .collect();
    if !broken.is_empty() {
        return delete_all(world, broken).await;
    }
    let wanted = if hosts(group) == 0 {
        0
    } else {
        replicas(group)
    };
    if cluster["spec"]["enableInTreeAutoscaling"] != true {
        // The first in the list go, with no preference for pods that wait.
        let surplus: Vec<&Arc<Value>> = present[..present.len().saturating_sub(wanted)].concat();
        delete_all(world, surplus).await?;
    }
    let taken: BTreeSet<usize> = present
        .iter()
        .filter_map(|replica| replica[0].label(REPLICA_INDEX).parse().ok())
        .collect();
    let free = (0..wanted).filter(|index| !taken.contains(index));
    // A bounded batch, so that one huge cluster does not stall the rest.
    for index in free.take(wanted.saturating_sub(present.len()).min(50)) {
        let name = format!("{}-{}", group["groupName"].text(), random_suffix());
        for host in 0..hosts(group) {
            let mut pod = ray_pod::worker(cluster, group);
            let labels = &mut pod["metadata"]["labels"];
            labels[REPLICA_INDEX] = index.to_string().into();
            if hosts(group) > 1 {
                (labels[REPLICA_NAME], labels["ray.io/replica-host-index"]) =
                    (name.as_str().into(), host.to_string().into());
            }
            world.create(PODS, pod).await?;
        }
    }
    Ok(())
}

/// Returns whether it has dealt with the cluster for this pass.
async fn clean_redis(world: &World, cluster: &Value) -> Result<bool> {
    let set_finalizers = async |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        world
            .patch(CLUSTERS, cluster.namespace(), cluster.name(), &patch)
            .await
            .map(|_| true)
    };
    if !cluster.is_deleting() {
        return if cluster["metadata"]["finalizers"].is_null() {
            set_finalizers(json!([REDIS_FINALIZER])).await
        } else {
            Ok(false)
        };
    }
    delete_all(world, &world.owned_by(PODS, cluster)).await?;
    match world.owned_by(BATCH_JOBS, cluster).first() {
        None => world
            .create(BATCH_JOBS, ray_pod::redis_cleanup(cluster))
            .await
            .map(|_| true),
        Some(job) if job.holds("Complete") => set_finalizers(Value::Null).await,
        Some(_) => Ok(true),
    }
}

/// A RayCluster for a RayJob or RayService, with a copy of all its labels and annotations.
pub fn child(parent: &Value, name: &str, spec: &Value) -> Value {
    let mut metadata = crate::json::child_of(parent);
    metadata["name"] = name.into();
    metadata["annotations"] = parent["metadata"]["annotations"].clone();
    metadata["labels"] = parent["metadata"]["labels"].clone();
    metadata["labels"]["ray.io/originated-from-crd"] = parent["kind"].clone();
    metadata["labels"]["ray.io/originated-from-cr-name"] = parent.name().into();
    json!({"metadata": metadata, "spec": spec})
}
