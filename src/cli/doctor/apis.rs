//! Versions and CRDs.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, CustomResourceExt};
use serde_json::{Value, json};

use super::{Finding, get};
use crate::api::claim::CapacityClaim;
use crate::api::policy::CapacityPolicy;
use crate::model::json::items;
use crate::model::kind::Kind;

const OLDEST_MINOR: u32 = 33;
const INSTALL_CRDS: &str = "raygate crds | kubectl apply --server-side --force-conflicts -f -";

pub fn kubernetes(version: &str) -> Finding {
    match version
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse::<u32>().ok())
    {
        Some(minor) if minor < OLDEST_MINOR => Finding::fault(
            format!("{version} is older than raygate supports"),
            format!("Upgrade to 1.{OLDEST_MINOR} or later."),
        ),
        _ => Finding::Ok(version.into()),
    }
}

/// The schema of the version that raygate uses, if that is served.
async fn schema(client: &Client, kind: Kind) -> Result<Option<Value>, kube::Error> {
    let resource = kind.resource();
    let name = format!("{}.{}", resource.plural, resource.group);
    let crd = get(Api::<CustomResourceDefinition>::all(client.clone()), &name).await?;
    let mut versions = items(&crd["spec"]["versions"]);
    let served =
        versions.find(|version| version["name"] == resource.version && version["served"] == true);
    Ok(served.map(|version| version["schema"]["openAPIV3Schema"].clone()))
}

/// The first field of `wanted` that the API server would drop under `installed`.
fn dropped_field(wanted: &Value, installed: &Value) -> Option<String> {
    if installed["x-kubernetes-preserve-unknown-fields"] == true
        && installed["properties"].is_null()
    {
        return None;
    }
    if wanted["items"].is_object() {
        return dropped_field(&wanted["items"], &installed["items"]);
    }
    wanted["properties"]
        .as_object()?
        .iter()
        .find_map(|(name, field)| match installed["properties"].get(name) {
            Some(own) => Some(format!("{name}.{}", dropped_field(field, own)?)),
            None => {
                (installed["x-kubernetes-preserve-unknown-fields"] != true).then(|| name.clone())
            }
        })
}

pub async fn kuberay(client: &Client) -> Result<Finding, kube::Error> {
    let Some(installed) = schema(client, Kind::RayCluster).await? else {
        return Ok(Finding::fault(
            "ray.io/v1 RayClusters are not served",
            "Install KubeRay 1.3 or later.",
        ));
    };
    // The CRDs carry no version, but this field came with 1.3.
    let since_1_3 = json!({"properties": {"spec": {"properties": {"managedBy": {}}}}});
    Ok(match dropped_field(&since_1_3, &installed) {
        Some(_) => Finding::fault(
            "the RayCluster CRD is from before KubeRay 1.3",
            "Upgrade KubeRay and its CRDs. helm upgrade leaves its CRDs as they are.",
        ),
        None => Finding::Ok("its CRDs are of 1.3 or later".into()),
    })
}

pub async fn requests(client: &Client) -> Result<Finding, kube::Error> {
    let wanted = Kind::ProvisioningRequest.resource();
    let served = match client.list_api_group_resources(&wanted.api_version).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        list => list?.resources,
    };
    Ok(
        if served.iter().any(|resource| resource.name == wanted.plural) {
            Finding::Ok("autoscaling.x-k8s.io/v1 is served".into())
        } else {
            Finding::fault(
                "autoscaling.x-k8s.io/v1 ProvisioningRequests are not served",
                "Apply the CRD of Cluster Autoscaler 1.31.1 or later: cluster-autoscaler/apis/config/crd in its repository.",
            )
        },
    )
}

pub async fn own(client: &Client) -> Result<Finding, kube::Error> {
    for (kind, crd) in [
        (Kind::CapacityClaim, CapacityClaim::crd()),
        (Kind::CapacityPolicy, CapacityPolicy::crd()),
    ] {
        let Some(installed) = schema(client, kind).await? else {
            return Ok(Finding::fault(
                format!("the {kind} CRD is missing"),
                INSTALL_CRDS,
            ));
        };
        if let Some(field) = dropped_field(
            &json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
            &installed,
        ) {
            return Ok(Finding::fault(
                format!("the {kind} CRD is older than this raygate: it lacks {field}"),
                INSTALL_CRDS,
            ));
        }
    }
    Ok(Finding::Ok("installed and up to date".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_before_1_33_is_a_fault() {
        for (version, verdict) in [
            ("v1.32.9-gke.100", "FAILED"),
            ("v1.33.0", "ok"),
            ("v1.100.1+k3s1", "ok"),
        ] {
            assert_eq!(kubernetes(version).parts().0, verdict, "{version}");
        }
    }
}
