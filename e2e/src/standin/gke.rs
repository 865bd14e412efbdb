//! A stand-in for GKE's `queued-provisioning.gke.io`, written from its published contract. It answers only in
//! lanes that turn it on.

use std::sync::Arc;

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
pub const TAINT: &str = "cloud.google.com/gke-queued";
pub const ETA: &str = "Waiting for resources; estimated start in 3h";

pub async fn reconcile(world: World, lanes: Lanes, request: Arc<Value>) -> Result<()> {
    let lane = lane_of(request.namespace());
    let mode = lanes.get(lane).gke;
    if mode == Gke::Absent
        || request["spec"]["provisioningClassName"] != CLASS
        || request.holds("Failed")
    {
        return Ok(());
    }
    let resize = format!("resize-{}", &request.uid()[..8]);
    if request.holds("CapacityRevoked") {
        return take_back(&world, &resize).await;
    }
    if request.holds("Provisioned") {
        return Ok(());
    }
    let mut new = (*request).clone();
    for kind in ["Failed", "BookingExpired", "CapacityRevoked"] {
        set_condition(&mut new, kind, false, "NotYet", "");
    }
    set_condition(&mut new, "Accepted", true, "SuccessfullyQueued", "");
    set_condition(&mut new, "Provisioned", false, "ResourcePoolExhausted", ETA);

    let specs = pod_specs(&world, &request).map_err(anyhow::Error::msg)?;
    let mut node = GPU.node(lane);
    let has_gpus = specs
        .iter()
        .all(|spec| super::packing::demand(spec).contains_key("nvidia.com/gpu"));
    let needed = nodes_needed(&node, &specs.iter().collect::<Vec<_>>()).filter(|_| has_gpus);
    match (mode, needed) {
        _ if request["spec"]["podSets"].items().len() > 1 => {
            set_condition(&mut new, "Failed", true, "InvalidArgument", "");
        }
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
        (Gke::Granting, Some(count)) => {
            node["metadata"]["labels"][NODE_LABEL] = resize.as_str().into();
            node["spec"]["taints"] = json!([node["spec"]["taints"][0], {"key": TAINT, "value": "true", "effect": "NoSchedule"}]);
            for _ in world
                .all(NODES)
                .iter()
                .filter(|node| node.label(NODE_LABEL) == resize)
                .count()..count
            {
                world.create(NODES, node.clone()).await?;
            }
            set_condition(&mut new, "Provisioned", true, "Provisioned", "");
            new["status"]["provisioningClassDetails"] = json!({"ResizeRequestName": resize});
        }
        _ => {}
    }
    world.save_status(REQUESTS, &request, &new).await
}

/// Nodes go with their request.
pub async fn collect(world: World, node: Arc<Value>) -> Result<()> {
    let resize = node.label(NODE_LABEL);
    let is_wanted = |uid: &str| {
        world
            .all(REQUESTS)
            .iter()
            .any(|request| request.uid().starts_with(uid))
    };
    match resize.strip_prefix("resize-") {
        Some(uid) if !is_wanted(uid) => take_back(&world, resize).await,
        _ => Ok(()),
    }
}

async fn take_back(world: &World, resize: &str) -> Result<()> {
    for node in world
        .all(NODES)
        .iter()
        .filter(|node| node.label(NODE_LABEL) == resize)
    {
        for pod in world
            .all(PODS)
            .iter()
            .filter(|pod| pod.node() == node.name())
        {
            world.delete(PODS, pod, true).await?;
        }
        world.delete(NODES, node, false).await?;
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
