//! Whether the controller's ServiceAccount has the rights that it uses.

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{Finding, get};
use crate::model::json::{items, text};
use crate::names::{MANAGER, PLACEHOLDER_NAMESPACE};
use crate::shell::manifest;

const FIX: &str = "Apply raygate's RBAC again, with helm upgrade or kubectl apply.";

pub async fn check(client: &Client, has_placeholders: bool) -> Result<Finding, kube::Error> {
    let binding = get(Api::<ClusterRoleBinding>::all(client.clone()), MANAGER).await?;
    let account = items(&binding["subjects"]).find(|subject| subject["kind"] == "ServiceAccount");
    let Some((namespace, name)) =
        account.and_then(|account| account["namespace"].as_str().zip(account["name"].as_str()))
    else {
        return Ok(if super::webhooks::service(client).await?.is_some() {
            Finding::fault(
                "the ClusterRoleBinding raygate is missing, or binds no ServiceAccount",
                FIX,
            )
        } else {
            Finding::Skipped(
                "no ClusterRoleBinding raygate says which ServiceAccount it runs as".into(),
            )
        });
    };
    let groups = [
        "system:authenticated".into(),
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{namespace}"),
    ];
    let mut wanted = [
        rights(&manifest::object("ClusterRole"), ""),
        rights(&manifest::object("Role"), namespace),
    ]
    .concat();
    if has_placeholders {
        let role = |kind| manifest::named(kind, PLACEHOLDER_NAMESPACE);
        wanted.extend(rights(&role("ClusterRole"), ""));
        wanted.extend(rights(&role("Role"), PLACEHOLDER_NAMESPACE));
    }
    if super::webhooks::is_injected(client).await? {
        wanted.retain(|right| {
            let writes_secret = right["resource"] == "secrets"
                && (right["verb"] == "create" || right["verb"] == "patch");
            !writes_secret && right["group"] != "admissionregistration.k8s.io"
        });
    }
    let mut missing = Vec::new();
    for right in wanted {
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let spec = json!({"user": user, "groups": groups, "resourceAttributes": right});
        if !is_allowed(client, &spec).await? {
            let [verb, resource, part] =
                ["verb", "resource", "subresource"].map(|field| text(&right[field]));
            missing.push(
                format!("{verb} {resource}/{part}")
                    .trim_end_matches('/')
                    .to_owned(),
            );
        }
    }
    Ok(if missing.is_empty() {
        Finding::Ok(format!(
            "ServiceAccount {namespace}/{name} has all that it uses"
        ))
    } else {
        let is_blind = missing.iter().any(|right| right.ends_with(" nodes"));
        let outcome = if is_blind {
            ". Without nodes it asks the autoscaler for all room, and packs nothing"
        } else {
            ""
        };
        Finding::fault(
            format!(
                "ServiceAccount {namespace}/{name} may not {}{outcome}",
                missing.join(", ")
            ),
            FIX,
        )
    })
}

async fn is_allowed(client: &Client, spec: &Value) -> Result<bool, kube::Error> {
    let question =
        serde_json::from_value(json!({"spec": spec})).map_err(kube::Error::SerdeError)?;
    let reviews = Api::<SubjectAccessReview>::all(client.clone());
    let review = reviews.create(&PostParams::default(), &question).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

/// Each verb on each resource of a role, as a SubjectAccessReview asks about it.
fn rights(role: &Value, namespace: &str) -> Vec<Value> {
    let mut rights = Vec::new();
    for rule in items(&role["rules"]) {
        for path in items(&rule["resources"]).filter_map(Value::as_str) {
            let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
            rights.extend(items(&rule["verbs"]).map(|verb| {
                json!({"namespace": namespace, "verb": verb, "group": rule["apiGroups"][0], "resource": resource,
                    "subresource": subresource, "name": rule["resourceNames"][0]})
            }));
        }
    }
    rights
}
