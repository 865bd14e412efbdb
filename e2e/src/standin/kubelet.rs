//! A stand-in for the kubelet and the node lifecycle controller. No container runs.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::packing::HOSTNAME;
use super::{dra, ray};
use crate::json::{Object, now, set_condition};
use crate::lanes::{GPU, LANE_LABEL, Lanes};
use crate::world::{JOBS, NODES, PODS, World};

pub async fn boot(world: World, lanes: Lanes, node: Arc<Value>) -> Result<()> {
    if node.holds("Ready") {
        let mut new = (*node).clone();
        let taints = node["spec"]["taints"]
            .items()
            .iter()
            .filter(|taint| taint["key"] != "node.kubernetes.io/not-ready");
        new["spec"]["taints"] = taints.cloned().collect();
        if node.label(HOSTNAME).is_empty() {
            new["metadata"]["labels"][HOSTNAME] = node.name().into();
        }
        let is_untainted =
            new["spec"]["taints"].items().len() < node["spec"]["taints"].items().len();
        if is_untainted || node.label(HOSTNAME).is_empty() {
            world.replace(NODES, &new).await?;
        }
        return Ok(());
    }
    let lane = node.label(LANE_LABEL);
    let is_peer =
        |other: &Value| other.label(LANE_LABEL) == lane && other.label("pool") == GPU.name;
    let ahead = world
        .all(NODES)
        .iter()
        .filter(|n| is_peer(n) && (n.holds("Ready") || n.name() < node.name()))
        .count();
    if node["metadata"]["creationTimestamp"].age() < lanes.get(lane).boot
        || (is_peer(&node) && ahead >= lanes.get(lane).gpu_stock)
    {
        return Ok(());
    }
    if is_peer(&node) && lanes.get(lane).has_dra_drivers {
        dra::publish(&world, &node).await?;
    }
    let mut new = (*node).clone();
    set_condition(&mut new, "Ready", true, "KubeletReady", "");
    world.save_status(NODES, &node, &new).await
}

pub async fn run_pod(world: World, lanes: Lanes, pod: Arc<Value>) -> Result<()> {
    let Some(node) = world
        .get(NODES, "", pod.node())
        .filter(|node| node.holds("Ready"))
    else {
        return Ok(());
    };
    if pod.is_deleting() {
        return world.delete(PODS, &pod, true).await;
    }
    let mut new = (*pod).clone();
    match pod["status"]["phase"].text() {
        "Pending"
            if node.label("pool") == GPU.name
                && lanes.get(node.label(LANE_LABEL)).gpu_kubelets_paused =>
        {
            return Ok(());
        }
        "Pending" => {
            for kind in ["Initialized", "ContainersReady", "Ready"] {
                set_condition(&mut new, kind, true, "", "");
            }
            let status = |container: &Value| {
                json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": true,
                    "restartCount": 0, "state": {"running": {"startedAt": now()}}})
            };
            new["status"]["containerStatuses"] = pod["spec"]["containers"]
                .items()
                .iter()
                .map(status)
                .collect();
            (new["status"]["phase"], new["status"]["startTime"]) = ("Running".into(), now().into());
            new["status"]["podIP"] = "127.0.0.1".into();
        }
        "Running" if is_past_its_deadline(&pod) => {
            set_condition(&mut new, "Ready", false, "PodFailed", "");
            (new["status"]["phase"], new["status"]["reason"]) =
                ("Failed".into(), "DeadlineExceeded".into());
        }
        "Running" if has_finished(&world, &pod) => {
            set_condition(&mut new, "Ready", false, "PodCompleted", "");
            new["status"]["phase"] = "Succeeded".into();
        }
        "Running" if has_ended_job(&world, &pod) => {
            let statuses = new["status"]["containerStatuses"]
                .as_array_mut()
                .into_iter()
                .flatten();
            for submitter in statuses
                .filter(|status| status["name"] == "ray-job-submitter" && status["ready"] == true)
            {
                submitter["state"] = json!({"terminated": {"exitCode": 0, "finishedAt": now()}});
                submitter["ready"] = false.into();
            }
        }
        _ => return Ok(()),
    }
    world.save_status(PODS, &pod, &new).await
}

fn is_past_its_deadline(pod: &Value) -> bool {
    let deadline = pod["spec"]["activeDeadlineSeconds"].as_u64();
    deadline.is_some_and(|seconds| pod["status"]["startTime"].age().as_secs() >= seconds)
}

fn has_ended_job(world: &World, pod: &Value) -> bool {
    let has_ended = |job: &Arc<Value>| {
        job["status"]["rayClusterName"] == pod.label("ray.io/cluster")
            && ["SUCCEEDED", "FAILED"].contains(&job["status"]["jobStatus"].text())
    };
    pod.label("ray.io/node-type") == "head"
        && world.within(JOBS, pod.namespace()).iter().any(has_ended)
}

/// A submitter ends with its Ray job, the chart's hook when a test has run it, and the pod of any other Job at once.
fn has_finished(world: &World, pod: &Value) -> bool {
    let job = pod.label("batch.kubernetes.io/job-name");
    !job.is_empty()
        && pod.namespace() != crate::installation::NAMESPACE
        && world
            .get(JOBS, pod.namespace(), job)
            .is_none_or(|job| ray::job_status(&job) != "RUNNING")
}
