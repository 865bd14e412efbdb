//! A stand-in for GKE's `queued-provisioning.gke.io`, checked against the source of GKE's autoscaler. It answers
//! only in lanes that turn it on. Its nodes outlive their request, until they scale down like any others.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use serde_json::{Value, json};

use super::autoscaler::{CONSUME, pod_specs};
use super::packing::nodes_needed;
use crate::json::{Object, set_condition};
use crate::lanes::{GPU, Gke, Lanes, lane_of};
use crate::world::{NODES, PODS, REQUESTS, World};

pub const CLASS: &str = "queued-provisioning.gke.io";
pub const NODE_LABEL: &str = "autoscaling.gke.io/provisioning-request";
pub const POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
pub const TAINT: &str = "cloud.google.com/gke-queued";
pub const ETA: &str = "Waiting for resources; estimated start in 3h";
pub const POOL_IS_FULL: &str = "NodepoolSizeReached";

/// Two minutes upstream, before a request that cannot be queued fails.
const PATIENCE: Duration = Duration::from_secs(4);

pub async fn reconcile(world: World, lanes: Lanes, request: Arc<Value>) -> Result<()> {
    let lane = lane_of(request.namespace());
    let mode = lanes.get(lane).gke;
    if mode == Gke::Absent
        || request["spec"]["provisioningClassName"] != CLASS
        || request.holds("Failed")
        || request.holds("Provisioned")
    {
        return Ok(());
    }
    let mut new = (*request).clone();
    if request.condition("Accepted").is_null() {
        set_condition(&mut new, "Accepted", false, "NotAccepted", "");
        set_condition(&mut new, "Provisioned", false, "NotProvisioned", "");
        for kind in ["Failed", "BookingExpired", "CapacityRevoked"] {
            set_condition(&mut new, kind, false, "NotYet", "");
        }
        return world.save_status(REQUESTS, &request, &new).await;
    }

    let specs = pod_specs(&world, &request).map_err(anyhow::Error::msg)?;
    let has_gpus = specs
        .iter()
        .all(|spec| super::packing::demand(spec).contains_key("nvidia.com/gpu"));
    let needed =
        nodes_needed(&GPU.node(lane), &specs.iter().collect::<Vec<_>>()).filter(|_| has_gpus);
    match (mode, needed) {
        (_, None) => {
            set_condition(
                &mut new,
                "Failed",
                true,
                "ProvisioningRequestNotSchedulableInNodepool",
                "",
            );
        }
        (Gke::Failing(reason), _) => {
            set_condition(
                &mut new,
                "Failed",
                true,
                reason,
                "The stand-in was told to fail",
            );
        }
        (Gke::Full, _) => {
            let message = "The pool is at its maximum";
            set_condition(&mut new, "Accepted", false, POOL_IS_FULL, message);
            if request["metadata"]["creationTimestamp"].age() > PATIENCE {
                set_condition(&mut new, "Failed", true, POOL_IS_FULL, message);
            }
        }
        (mode @ (Gke::Granting | Gke::GrantingInBulk), Some(count)) => {
            let (label, detail) = if mode == Gke::Granting {
                (NODE_LABEL, "ResizeRequestName")
            } else {
                (POOL_LABEL, "NodePoolName")
            };
            buy(&world, &request, label, count).await?;
            set_condition(&mut new, "Accepted", true, "SuccessfullyQueued", "");
            set_condition(&mut new, "Provisioned", true, "Provisioned", "");
            new["status"]["provisioningClassDetails"] = json!({detail: batch(&request)});
        }
        (Gke::Queueing | Gke::Absent, _) => {
            set_condition(&mut new, "Accepted", true, "SuccessfullyQueued", "");
            set_condition(&mut new, "Provisioned", false, "ResourcePoolExhausted", ETA);
        }
    }
    world.save_status(REQUESTS, &request, &new).await
}

/// What the nodes of a request are labelled with.
fn batch(request: &Value) -> String {
    format!("resize-{}", &request.uid()[..8])
}

fn nodes_of(world: &World, request: &Value) -> Vec<Arc<Value>> {
    let (mut nodes, batch) = (world.all(NODES), batch(request));
    nodes.retain(|node| node.label(NODE_LABEL) == batch || node.label(POOL_LABEL) == batch);
    nodes
}

/// Always new nodes, however many of earlier requests are idle.
async fn buy(world: &World, request: &Value, label: &str, count: usize) -> Result<()> {
    let mut node = GPU.node(lane_of(request.namespace()));
    node["metadata"]["labels"][label] = batch(request).into();
    node["spec"]["taints"] =
        json!([node["spec"]["taints"][0], {"key": TAINT, "value": "true", "effect": "NoSchedule"}]);
    for _ in nodes_of(world, request).len()..count {
        world.create(NODES, node.clone()).await?;
    }
    Ok(())
}

/// Ends the nodes of a request and their pods, as when its run duration is over.
pub async fn take_back(world: &World, request: &Value) -> Result<()> {
    for node in nodes_of(world, request) {
        world.delete(NODES, &node, false).await?;
        for pod in world
            .all(PODS)
            .iter()
            .filter(|pod| pod.node() == node.name())
        {
            world.delete(PODS, pod, true).await?;
        }
    }
    Ok(())
}

pub const ADDED_BY_WEBHOOK: &str = "sandbox.raygate.dev/added-by-vendor";

/// A vendor's webhook, which gives a pod a toleration and a selector in the update that makes it a consumer.
pub async fn webhook(Json(review): Json<Value>) -> Json<Value> {
    let (request, mut response) = (
        &review["request"],
        json!({"uid": review["request"]["uid"], "allowed": true}),
    );
    if request["oldObject"].is_gated() && !request["object"].annotation(CONSUME).is_empty() {
        let patch = json!([
            {"op": "add", "path": "/spec/tolerations/-", "value": {"key": ADDED_BY_WEBHOOK, "operator": "Exists"}},
            {"op": "add", "path": "/spec/nodeSelector/kubernetes.io~1os", "value": "linux"},
        ]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(k8s_openapi::ByteString(patch.to_string().into()));
    }
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}
