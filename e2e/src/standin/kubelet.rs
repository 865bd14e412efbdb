//! A stand-in for the kubelet and the node lifecycle controller. No container runs.
//!
//! Any Node becomes Ready, and stays so until someone sets that condition to `Unknown`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::packing::HOSTNAME;
use super::{dra, ray};
use crate::json::{Object, now, remove, set_condition};
use crate::lanes::{Conditions, GPU, Lanes, lane_of_node};
use crate::world::{CONFIG_MAPS, EVENTS, JOBS, NODES, PODS, World, kind};

const GPUS: &str = "nvidia.com/gpu";
const CORDON: &str = "node.kubernetes.io/unschedulable";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

fn is_lost(node: &Value) -> bool {
    node.condition("Ready")["status"] == "Unknown"
}

pub async fn boot(world: World, lanes: Lanes, node: Arc<Value>) -> Result<()> {
    let lane = lanes.get(lane_of_node(&node));
    let marked = with_marks(&node, &lane);
    if marked != *node {
        return world.replace(NODES, &marked).await.map(drop);
    }
    if is_lost(&node) || !(node.holds("Ready") || has_booted(&world, &node, &lane)) {
        return Ok(());
    }
    let mut new = (*node).clone();
    let has_gpus = node.label("pool") == GPU.name;
    if !node.holds("Ready") {
        if has_gpus && lane.has_dra_drivers {
            dra::publish(&world, &node).await?;
        }
        if has_gpus && lane.gpu_drivers_paused {
            remove(&mut new["status"]["allocatable"], GPUS);
        }
        set_condition(&mut new, "Ready", true, "KubeletReady", "");
    }
    // Karpenter's kwok provider gives a node too small a capacity, and the right allocatable.
    let has_none = matches!(node["status"]["allocatable"][GPUS].text(), "" | "0");
    if let Some(gpus) = node["status"]["capacity"]
        .get(GPUS)
        .filter(|_| has_none && !lane.gpu_drivers_paused)
    {
        new["status"]["allocatable"][GPUS] = gpus.clone();
    }
    world.save_status(NODES, &node, &new).await
}

/// With the labels and taints that follow from its state.
fn with_marks(node: &Value, lane: &Conditions) -> Value {
    let mut new = node.clone();
    if node.label(HOSTNAME).is_empty() {
        new["metadata"]["labels"][HOSTNAME] = node.name().into();
    }
    if let Some(label) = lane.late_label.filter(|_| node.label("pool") == GPU.name) {
        new["metadata"]["labels"][label] = "true".into();
    }
    let mut taints = node["spec"]["taints"].items().to_vec();
    taints.retain(|taint| taint["key"] != NOT_READY || !node.holds("Ready"));
    let unreachable = json!({"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"});
    if is_lost(node) && !taints.contains(&unreachable) {
        taints.push(unreachable);
    }
    let cordon = json!({"key": CORDON, "effect": "NoSchedule"});
    if node["spec"]["unschedulable"] != true {
        taints.retain(|taint| *taint != cordon);
    } else if !taints.contains(&cordon) {
        taints.push(cordon);
    }
    if taints != node["spec"]["taints"].items() {
        new["spec"]["taints"] = taints.into();
    }
    new
}

fn has_booted(world: &World, node: &Value, lane: &Conditions) -> bool {
    let is_peer = |other: &Value| {
        lane_of_node(other) == lane_of_node(node) && other.label("pool") == GPU.name
    };
    let nodes = world.all(NODES);
    let ahead = nodes
        .iter()
        .filter(|other| is_peer(other) && (other.holds("Ready") || other.name() < node.name()));
    node["metadata"]["creationTimestamp"].age() >= lane.boot
        && !(is_peer(node) && ahead.count() >= lane.gpu_stock)
}

pub async fn run_pod(world: World, lanes: Lanes, pod: Arc<Value>) -> Result<()> {
    let Some(node) = world
        .get(NODES, "", pod.node())
        .filter(|node| node.holds("Ready") && !crate::real_ray::kubelet::runs(&pod))
    else {
        return Ok(());
    };
    if pod.is_deleting() {
        return world.delete(PODS, &pod, true).await;
    }
    let mut new = (*pod).clone();
    match pod["status"]["phase"].text() {
        "Pending" => {
            let has_gpus = node.label("pool") == GPU.name;
            let lane = if has_gpus {
                lanes.get(lane_of_node(&node))
            } else {
                Conditions::default()
            };
            if lane.gpu_kubelets_paused {
                return Ok(());
            }
            if let (1.., reason) = lane.rejections {
                lanes.change(lane_of_node(&node), |lane| lane.rejections.0 -= 1);
                (new["status"]["phase"], new["status"]["reason"]) =
                    ("Failed".into(), reason.into());
                new["status"]["message"] = "Pod was rejected".into();
            } else if awaits_its_head(&world, &pod).await {
                start(&mut new, Some(&json!({"reason": "PodInitializing"})));
                let waiting = json!({"name": "wait-gcs-ready", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"running": {}}});
                new["status"]["initContainerStatuses"] = json!([waiting]);
            } else {
                remove(&mut new["status"], "initContainerStatuses");
                start(&mut new, why_blocked(&world, &pod, &lane).await.as_ref());
            }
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

/// KubeRay gives each worker an init container that ends only once the head answers.
async fn awaits_its_head(world: &World, pod: &Value) -> bool {
    let is_its_head = |other: &Arc<Value>| {
        other.label("ray.io/node-type") == "head"
            && other.label("ray.io/cluster") == pod.label("ray.io/cluster")
    };
    let head = world
        .within(PODS, pod.namespace())
        .into_iter()
        .find(is_its_head);
    let Some(head) =
        head.filter(|head| pod.label("ray.io/node-type") == "worker" && !head.holds("Ready"))
    else {
        return false;
    };
    why_blocked(world, &head, &Conditions::default())
        .await
        .is_some()
}

/// The pod's status does not say that a volume is missing. Only an Event does.
async fn lacks_a_volume(world: &World, pod: &Value) -> bool {
    for name in pod["spec"]["volumes"]
        .items()
        .iter()
        .filter_map(|volume| volume["configMap"]["name"].as_str())
    {
        if name.contains("missing")
            && world
                .call(
                    "GET",
                    &CONFIG_MAPS.path(pod.namespace(), name),
                    &Value::Null,
                )
                .await
                .is_err()
        {
            let event = json!({
                "metadata": {"namespace": pod.namespace(), "name": format!("{}.1", pod.name())},
                "involvedObject": {"kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
                "source": {"component": "kubelet"}, "type": "Warning", "reason": "FailedMount",
                "message": format!("MountVolume.SetUp failed: configmap {name:?} not found"),
            });
            if pod["status"]["startTime"].is_null() {
                let _ = world.create(EVENTS, event).await;
            }
            return true;
        }
    }
    false
}

/// Why a container cannot be created, as its state has it.
async fn why_blocked(world: &World, pod: &Value, lane: &Conditions) -> Option<Value> {
    if lacks_a_volume(world, pod).await {
        return Some(json!({"reason": "ContainerCreating"}));
    }
    for container in pod["spec"]["containers"].items() {
        let image = container["image"].text();
        if image.contains("missing")
            || lane
                .unreachable_image
                .is_some_and(|part| image.contains(part))
        {
            return Some(
                json!({"reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image:?}")}),
            );
        }
        let whole = container["envFrom"]
            .items()
            .iter()
            .map(|source| &source["secretRef"]);
        let keys = container["env"]
            .items()
            .iter()
            .map(|variable| &variable["valueFrom"]["secretKeyRef"]);
        for secret in whole
            .chain(keys)
            .filter(|secret| secret.is_object() && secret["optional"] != true)
        {
            let path = kind("v1", "Secret", "secrets").path(pod.namespace(), secret["name"].text());
            if world.call("GET", &path, &Value::Null).await.is_err() {
                return Some(
                    json!({"reason": "CreateContainerConfigError", "message": format!("secret {} not found", secret["name"])}),
                );
            }
        }
    }
    None
}

/// A pod whose container is `blocked` stays Pending, and keeps its node.
fn start(pod: &mut Value, blocked: Option<&Value>) {
    for kind in ["Initialized", "ContainersReady", "Ready"] {
        set_condition(pod, kind, blocked.is_none(), "", "");
    }
    let state = blocked.map_or_else(
        || json!({"running": {"startedAt": now()}}),
        |why| json!({"waiting": why}),
    );
    let status = |container: &Value| json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": blocked.is_none(), "restartCount": 0, "state": state});
    pod["status"]["containerStatuses"] = pod["spec"]["containers"]
        .items()
        .iter()
        .map(status)
        .collect();
    if pod["status"]["startTime"].is_null() {
        pod["status"]["startTime"] = now().into();
    }
    if blocked.is_none() {
        (pod["status"]["phase"], pod["status"]["podIP"]) = ("Running".into(), "127.0.0.1".into());
    }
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
/// A second container is a sidecar, which never ends.
fn has_finished(world: &World, pod: &Value) -> bool {
    let job = pod.label("batch.kubernetes.io/job-name");
    !job.is_empty()
        && pod["spec"]["containers"][1].is_null()
        && pod.namespace() != crate::installation::NAMESPACE
        && world
            .get(JOBS, pod.namespace(), job)
            .is_none_or(|job| ray::job_status(&job) != "RUNNING")
}
