//! Whether the controller's ServiceAccount has the rights that it uses.

use kube::Client;
use serde_json::{Value, json};

use super::{Finding, get, items, post};
use crate::manifest;

const FIX: &str = "Apply raygate's RBAC again, with helm upgrade or kubectl apply.";

pub async fn check(client: &Client) -> Result<Finding, kube::Error> {
    let binding = get(
        client,
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/raygate",
    )
    .await?
    .unwrap_or_default();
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
    if super::webhooks::is_injected(client).await? {
        wanted.retain(|right| {
            let writes_secret = right["resource"] == "secrets"
                && (right["verb"] == "create" || right["verb"] == "patch");
            !writes_secret && right["group"] != "admissionregistration.k8s.io"
        });
    }
    let mut missing = Vec::new();
    for right in wanted {
        let spec = json!({"user": format!("system:serviceaccount:{namespace}:{name}"), "groups": groups, "resourceAttributes": right});
        let review = post(
            client,
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &json!({"spec": spec}),
        )
        .await?;
        if review["status"]["allowed"] != true {
            let text = |field: &str| right[field].as_str().unwrap_or_default();
            missing.push(
                format!(
                    "{} {}/{}",
                    text("verb"),
                    text("resource"),
                    text("subresource")
                )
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
        Finding::fault(
            format!(
                "ServiceAccount {namespace}/{name} may not {}",
                missing.join(", ")
            ),
            FIX,
        )
    })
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
