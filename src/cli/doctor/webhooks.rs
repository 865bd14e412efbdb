//! The webhooks: their configurations, their certificate, and dry runs through each.

use k8s_openapi::ByteString;
use kube::Client;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::{Finding, create, get};
use crate::cli::output::duration;
use crate::model::json::{items, or_default};
use crate::model::kind::Kind;
use crate::names;
use crate::shell::admission::{Certificate, register};
use crate::shell::clock::now;

pub const DRY_RUN: PostParams = PostParams {
    dry_run: true,
    field_manager: None,
};
pub const START: &str =
    "Start raygate, or see why it is not ready: kubectl logs -n raygate-system deploy/raygate";
const RENEW: &str = "A running raygate mends this by itself, so read its log. With cert-manager, check the Certificate raygate.";

async fn configuration(client: &Client, kind: &str) -> Result<Value, kube::Error> {
    get(register::api(client, kind), names::MANAGER).await
}

/// As kubectl takes it.
fn title(kind: &str) -> String {
    format!("{}s/{}", kind.to_lowercase(), names::MANAGER)
}

async fn client_config(client: &Client, kind: &str) -> Result<Option<Value>, kube::Error> {
    Ok(configuration(client, kind).await?["webhooks"][0]
        .get("clientConfig")
        .cloned())
}

/// Whether cert-manager keeps the CA bundles.
pub async fn is_injected(client: &Client) -> Result<bool, kube::Error> {
    Ok(configuration(client, register::KINDS[0]).await?["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].is_string())
}

/// The namespace and name of the webhooks' Service. `None` if raygate is not installed inside the cluster.
pub async fn service(client: &Client) -> Result<Option<(String, String)>, kube::Error> {
    let config = client_config(client, register::KINDS[0])
        .await?
        .unwrap_or_default();
    let text = |field: &str| Some(config["service"][field].as_str()?.to_owned());
    Ok(text("namespace").zip(text("name")))
}

pub async fn configurations(client: &Client) -> Result<Finding, kube::Error> {
    for kind in register::KINDS {
        if client_config(client, kind).await?.is_none() {
            let fix = "Install raygate again, or outside the cluster restart raygate run.";
            return Ok(Finding::fault(format!("{} is missing", title(kind)), fix));
        }
    }
    Ok(Finding::Ok("both exist".into()))
}

pub async fn certificate(client: &Client) -> Result<Finding, kube::Error> {
    let mut ends = Vec::new();
    for kind in register::KINDS {
        let config = client_config(client, kind).await?.unwrap_or_default();
        let bundle: ByteString = or_default(&config["caBundle"]);
        match Certificate::read_all(&bundle.0)
            .iter()
            .map(|certificate| certificate.not_after)
            .max()
        {
            None => {
                return Ok(Finding::fault(
                    format!("{} has no certificate in its caBundle", title(kind)),
                    RENEW,
                ));
            }
            Some(end) if end <= now() => {
                return Ok(Finding::fault(
                    format!("the caBundle of {} has expired", title(kind)),
                    RENEW,
                ));
            }
            Some(end) => ends.push(end),
        }
    }
    let left = ends.into_iter().min().unwrap_or_default().since(now());
    Ok(Finding::Ok(format!(
        "the CA bundle is valid for another {}",
        duration(left)
    )))
}

fn harmless_pod() -> Value {
    let amounts = json!({"cpu": "10m", "memory": "16Mi"});
    json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "probe", "image": "never-run", "resources": {"requests": amounts, "limits": amounts},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}],
    })
}

fn not_answering(message: &str) -> Finding {
    let cause = message
        .rsplit_once("\": ")
        .map_or(message, |(_, cause)| cause);
    if message.contains("certificate") {
        Finding::fault(
            format!("the API server does not trust raygate's certificate: {cause}"),
            RENEW,
        )
    } else {
        let fix = format!("{START}. If it runs, let the API server reach its port 9443.");
        Finding::fault(format!("the controller does not answer: {cause}"), fix)
    }
}

/// It fails closed, so the API server says why it could not call raygate.
pub async fn opt_in(client: &Client) -> Result<Finding, kube::Error> {
    let namespace = client.default_namespace();
    let mistyped = json!({
        "metadata": {"generateName": "raygate-doctor-", "annotations": {names::CLASS: "mistyped"}},
        "spec": {"headGroupSpec": {"rayStartParams": {}, "template": {"spec": harmless_pod()}}},
    });
    match create(client, Kind::RayCluster, mistyped, &DRY_RUN).await {
        Ok(_) => Ok(Finding::fault(
            format!("a mistyped class is accepted in namespace {namespace}"),
            "Check the configuration, and that its namespaceSelector includes this namespace. -n checks another.",
        )),
        Err(kube::Error::Api(status)) if status.message.contains("opt-in.raygate.dev\" denied") => {
            Ok(Finding::Ok(
                "the controller answers, and refuses a mistyped class".into(),
            ))
        }
        Err(kube::Error::Api(status)) if status.message.contains("raygate.dev") => {
            Ok(not_answering(&status.message))
        }
        Err(kube::Error::Api(status)) => Ok(Finding::Skipped(status.message)),
        Err(error) => Err(error),
    }
}

pub async fn pods(client: &Client) -> Result<Finding, kube::Error> {
    let namespace = client.default_namespace();
    let labels = json!({names::RAY_NODE_TYPE: "worker", names::PROBE: "true"});
    let probe = json!({"metadata": {"generateName": "raygate-doctor-", "labels": labels}, "spec": harmless_pod()});
    match create(client, Kind::Pod, probe, &DRY_RUN).await {
        Ok(pod)
            if items(&pod.data["spec"]["schedulingGates"])
                .any(|gate| gate["name"] == names::GATE) =>
        {
            Ok(Finding::Ok(format!(
                "it gates pods in namespace {namespace}"
            )))
        }
        Ok(_) => Ok(Finding::fault(
            format!("pods in namespace {namespace} get no gate, so they would start unheld"),
            "Mend the faults above. If there are none, check the namespaceSelector of the mutating configuration.",
        )),
        Err(kube::Error::Api(status)) if status.message.contains("pods.raygate.dev") => {
            Ok(not_answering(&status.message))
        }
        Err(kube::Error::Api(status)) => Ok(Finding::Skipped(status.message)),
        Err(error) => Err(error),
    }
}
