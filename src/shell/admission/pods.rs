//! Adds the gate to each new head and worker pod of an opted-in cluster.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use kube::api::{DynamicObject, ListParams};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use tracing::warn;

use super::Review;
use crate::api::read_claim;
use crate::model::claim::Claim;
use crate::model::condition::CAPACITY_GRANTED;
use crate::model::json::{or_default, text};
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::quota::{NOT_ITS_TURN, QuotaWait};
use crate::names;
use crate::provision::RequestObject;
use crate::ray::cluster::{TemplateId, outline};
use crate::ray::pod::membership;
use crate::shell::controller::Controller;
use crate::shell::k8s::bodies::{remove_key, set_key};
use crate::shell::k8s::live;
use crate::shell::k8s::slim::Slim;

/// Inside the two seconds that the API server waits.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(1800);
/// Well inside that, so that a slow answer about its request does not cost a pod its gate.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(500);

/// An error is answered with a 500, so that the configuration's failure policy decides.
pub async fn admit(
    State(controller): State<Arc<Controller>>,
    Extension(client): Extension<Client>,
    Json(review): Json<AdmissionReview<Slim<true>>>,
) -> Result<Json<Review>, (StatusCode, String)> {
    let request: AdmissionRequest<Slim<true>> = review.try_into().map_err(|_| {
        (
            StatusCode::BAD_REQUEST,
            "the review holds no request".to_owned(),
        )
    })?;
    match tokio::time::timeout(LOOKUP_TIMEOUT, respond(&controller, &client, &request))
        .await
        .unwrap_or_else(|late| Err(late.into()))
    {
        Ok(response) => Ok(Json(response.into_review())),
        Err(error) => {
            warn!(namespace = request.namespace, %error, "cannot tell whether a pod is to be held");
            Err((
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("raygate cannot read the pod's RayCluster: {error}"),
            ))
        }
    }
}

async fn respond(
    controller: &Controller,
    client: &Client,
    request: &AdmissionRequest<Slim<true>>,
) -> Result<AdmissionResponse, Box<dyn std::error::Error + Send + Sync>> {
    let unchanged = AdmissionResponse::from(request);
    // The API server refuses a gate on a pod that names its node.
    let pod = request
        .object
        .as_ref()
        .map(|pod| &pod.0)
        .filter(|pod| text(&pod.data["spec"]["nodeName"]).is_empty());
    if let Some(probe) =
        pod.filter(|pod| request.dry_run && pod.labels().contains_key(names::PROBE))
    {
        return Ok(unchanged.with_patch(serde_json::from_value(gate(probe, ""))?)?);
    }
    let Some((pod, (meta, group))) = pod.and_then(|pod| Some((pod, membership(pod)?))) else {
        return Ok(unchanged);
    };
    let (Some(namespace), Some(owner)) = (&request.namespace, &meta.owner) else {
        return Ok(unchanged);
    };
    let lineage = controller
        .lineage_for_pod(client, namespace, owner, group.as_deref())
        .await?;
    let Some(lineage) = lineage.filter(|lineage| lineage.opt_in().is_some()) else {
        return Ok(unchanged);
    };

    // KubeRay stops looking after a service that has no head.
    let may_wait = group.is_some() || lineage.service().is_none();
    if may_wait && yields_quota(controller, client, &lineage.cluster.meta).await {
        return Ok(unchanged.deny(format!(
            "{NOT_ITS_TURN}. See its condition {CAPACITY_GRANTED}"
        )));
    }
    let current = lineage
        .cluster
        .group(group.as_deref())
        .map(|group| group.template.clone())
        .unwrap_or_default();
    let former = controller.former_template(&lineage.cluster.meta, group.as_deref());
    let mut patch = gate(pod, &made_from(pod, current, former).digest);
    if let Some(operations) = patch.as_array_mut() {
        let copied = copied_annotations(client, namespace, pod).await;
        operations.extend(
            copied
                .into_iter()
                .map(|key| remove_key("/metadata/annotations", key)),
        );
    }
    Ok(unchanged.with_patch(serde_json::from_value(patch)?)?)
}

/// The claim is read again: a refusal that came after its turn would leave KubeRay in a long backoff.
async fn yields_quota(controller: &Controller, client: &Client, cluster: &Meta) -> bool {
    let yields = |claim: &Claim| {
        claim.meta.is_owned_by(cluster) && claim.quota_wait().is_some_and(QuotaWait::yields)
    };
    let cached = controller.read_cache(|cache| cache.claim(&Key::of(cluster)));
    if !cached.is_some_and(|claim| yields(&claim)) {
        return false;
    }
    let claims = live::api(client, Kind::CapacityClaim, &cluster.namespace);
    // An opt-out wakes KubeRay before the cache shows it, and nothing would wake it again.
    let key = Key::of(cluster);
    let both = async { tokio::try_join!(claims.get(&cluster.name), live::lineage(client, &key)) };
    let Ok(Ok((claim, Some(lineage)))) = tokio::time::timeout(REQUEST_TIMEOUT, both).await else {
        return false;
    };
    lineage.opt_in().is_some() && yields(&read_claim(&claim))
}

/// What a template that was copied from a released pod brings along. A request that someone else
/// keeps for these pods, as Kueue does, is no such leftover.
async fn copied_annotations(
    client: &Client,
    namespace: &str,
    pod: &DynamicObject,
) -> Vec<&'static str> {
    let annotations = pod.annotations();
    let mut copied = vec![names::ROUND];
    let request = annotations
        .get(names::CONSUME)
        .or(annotations.get(names::LEGACY_CONSUME));
    if let Some(name) = request
        && !may_serve(client, namespace, name).await
    {
        copied.extend([names::CONSUME, names::CONSUME_CLASS, names::LEGACY_CONSUME]);
    }
    copied.retain(|key| annotations.contains_key(*key));
    copied
}

/// True if it cannot be told, so that an outage takes no pod off its request.
async fn may_serve(client: &Client, namespace: &str, name: &str) -> bool {
    if !names::is_dns_name(name) {
        return false;
    }
    let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
    let requests = live::api(client, Kind::ProvisioningRequest, namespace);
    match tokio::time::timeout(REQUEST_TIMEOUT, requests.list(&by_name)).await {
        Ok(Ok(found)) => found
            .iter()
            .any(|request| RequestObject::read(request).serves_new_pods()),
        _ => true,
    }
}

/// KubeRay goes on creating pods from the spec that it read before an edit.
fn made_from(pod: &DynamicObject, current: TemplateId, former: Option<TemplateId>) -> TemplateId {
    let differs = former.filter(|former| former.outline != current.outline);
    differs
        .filter(|former| former.outline == outline(&pod.data["spec"]))
        .unwrap_or(current)
}

fn gate(pod: &DynamicObject, template: &str) -> Value {
    let mut gates: Vec<Value> = or_default(&pod.data["spec"]["schedulingGates"]);
    if !gates.iter().any(|gate| gate["name"] == names::GATE) {
        gates.push(json!({"name": names::GATE}));
    }
    let mut operations =
        vec![json!({"op": "add", "path": "/spec/schedulingGates", "value": gates})];
    if pod.annotations().is_empty() {
        operations.push(json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
    }
    operations.push(set_key("/metadata/annotations", names::TEMPLATE, template));
    operations.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(image: &str) -> Value {
        json!({"containers": [{"image": image, "resources": {"limits": {"cpu": 1}}}]})
    }

    #[test]
    fn a_pod_made_just_before_an_edit_is_stamped_with_the_former_template() {
        let template = |image: &str| TemplateId {
            digest: image.into(),
            outline: outline(&spec(image)),
        };
        for (image, stamp) in [("old", "old"), ("new", "new"), ("mirror/new", "new")] {
            let pod = serde_json::from_value(json!({"metadata": {}, "spec": spec(image)})).unwrap();
            assert_eq!(
                made_from(&pod, template("new"), Some(template("old"))).digest,
                stamp
            );
        }
    }

    #[test]
    fn gating_keeps_other_gates_and_can_be_repeated() {
        let mut pod = json!({"metadata": {}, "spec": {"schedulingGates": [{"name": "other"}]}});
        for _ in 0..2 {
            let patch = gate(&serde_json::from_value(pod.clone()).unwrap(), "t");
            json_patch::patch(
                &mut pod,
                &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
            )
            .unwrap();
        }
        assert_eq!(
            pod["spec"]["schedulingGates"],
            json!([{"name": "other"}, {"name": names::GATE}])
        );
        assert_eq!(
            pod["metadata"]["annotations"],
            json!({names::TEMPLATE: "t"})
        );
    }
}
