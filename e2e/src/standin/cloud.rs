//! A stand-in for the cloud behind a real autoscaler, whose kwok provider is never out of stock.

use anyhow::Result;
use axum::Json;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::control_plane::ControlPlane;
use crate::json::Object;
use crate::lanes::{Cloud, GPU, Lanes, lane_of_node};
use crate::world::{World, kind};

pub async fn start(
    tasks: &mut JoinSet<()>,
    plane: &ControlPlane,
    world: &World,
    lanes: &Lanes,
) -> Result<()> {
    let lanes = lanes.clone();
    let answer = move |Json(review): Json<Value>| {
        std::future::ready(Json(review_of(&review["request"], &lanes)))
    };
    let client = plane
        .serve_webhook(tasks, axum::routing::post(answer))
        .await?;
    let rule = json!({"operations": ["CREATE"], "apiGroups": ["", "karpenter.sh"], "apiVersions": ["v1"], "resources": ["nodes", "nodeclaims"]});
    let webhook = json!({"name": "cloud.sandbox.example.com", "clientConfig": client, "rules": [rule], "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let configurations = kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    world
        .create(
            configurations,
            json!({"metadata": {"name": "cloud"}, "webhooks": [webhook]}),
        )
        .await
        .map(drop)
}

fn review_of(request: &Value, lanes: &Lanes) -> Value {
    let object = &request["object"];
    let is_sold_out = object.label("pool") == GPU.name
        && lanes.get(lane_of_node(object)).cloud != Cloud::Delivers;
    // Cluster Autoscaler takes a Node that is refused for the cloud's error.
    let mut response =
        json!({"uid": request["uid"], "allowed": !is_sold_out || object["kind"] != "Node"});
    if is_sold_out && object["kind"] == "NodeClaim" {
        // Karpenter's provider reports a missing class as InsufficientCapacityError.
        let patch =
            json!([{"op": "replace", "path": "/spec/nodeClassRef/name", "value": "sold-out"}]);
        response["patchType"] = "JSONPatch".into();
        response["patch"] = json!(k8s_openapi::ByteString(patch.to_string().into()));
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
