//! Whether an autoscaler answers: a check-capacity request for one tiny pod, which buys nothing.

use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Finding, post};
use crate::api::Meta;
use crate::api::kinds::Kind;
use crate::api::policy::CHECK_CAPACITY;
use crate::api::request::Request;
use crate::api::round::AskState;
use crate::api::time::Span;
use crate::cli::output::duration;
use crate::controller::{bodies, live, now};
use crate::names;

const POLL: Duration = Duration::from_millis(250);
/// A probe this old was left by a doctor that was killed.
const ABANDONED: Duration = Duration::from_hours(1);

const FIX: &str = "Run Cluster Autoscaler with --enable-provisioning-requests, and version 1.31 also with \
    --kube-api-content-type=application/json. Let it read PodTemplates, and read and write ProvisioningRequests and \
    their status. A vendor's autoscaler may answer its own class only.";

/// The probe is deleted even if it is `interrupted`.
pub async fn probe(
    client: &Client,
    patience: Span,
    interrupted: impl Future<Output = ()>,
) -> Result<Finding, kube::Error> {
    let namespace = client.default_namespace();
    let apis = [Kind::ProvisioningRequest, Kind::PodTemplate]
        .map(|kind| live::api(client, kind, namespace));
    let name = format!(
        "raygate-doctor-{}",
        names::digest(&(jiff::Timestamp::now(), std::process::id()))
    );
    let finding = tokio::select! {
        biased;
        () = interrupted => Ok(Finding::fault("interrupted before the autoscaler answered", "Run this again.")),
        finding = ask(client, &apis[0], &name, patience) => finding,
    };
    let mut cleaned = Ok(());
    for api in &apis {
        cleaned = cleaned.and(clean(api, &name).await);
    }
    finding.and_then(|finding| cleaned.map(|()| finding))
}

async fn ask(
    client: &Client,
    requests: &Api<DynamicObject>,
    name: &str,
    patience: Span,
) -> Result<Finding, kube::Error> {
    let metadata = json!({"name": name, "labels": {names::PROBE: "true"}});
    let container =
        json!({"name": "probe", "image": "never-run", "resources": {"requests": {"cpu": "1m"}}});
    let template = json!({"metadata": metadata, "template": {"spec": {"containers": [container]}}});
    post(
        client,
        &format!(
            "/api/v1/namespaces/{}/podtemplates",
            client.default_namespace()
        ),
        &template,
    )
    .await?;
    let spec = json!({"provisioningClassName": CHECK_CAPACITY, "podSets": [{"count": 1, "podTemplateRef": {"name": name}}]});
    let request = bodies::typed(
        Kind::ProvisioningRequest,
        json!({"metadata": metadata, "spec": spec}),
    );
    post(client, requests.resource_url(), &request).await?;

    let asked_at = now();
    while now().since(asked_at) < patience.0 {
        let request = Request::read(&requests.get(name).await?);
        match (request.state, request.answer) {
            (AskState::Unanswered | AskState::Accepted, _) => tokio::time::sleep(POLL).await,
            (AskState::Failed, Some(answer)) => {
                return Ok(Finding::fault(
                    format!(
                        "it failed the probe with {}: {}",
                        answer.reason, answer.message
                    ),
                    FIX,
                ));
            }
            _ => {
                return Ok(Finding::Ok(format!(
                    "it answered a check-capacity request in {}",
                    duration(now().since(asked_at))
                )));
            }
        }
    }
    Ok(Finding::fault(
        format!("nobody answered a check-capacity request in {patience}"),
        FIX,
    ))
}

async fn clean(api: &Api<DynamicObject>, own: &str) -> Result<(), kube::Error> {
    for probe in api
        .list(&ListParams::default().labels(names::PROBE))
        .await?
    {
        if probe.name_any() == own || now().since(Meta::read(&probe.metadata).created) > ABANDONED {
            api.delete(&probe.name_any(), &DeleteParams::default())
                .await?;
        }
    }
    Ok(())
}
