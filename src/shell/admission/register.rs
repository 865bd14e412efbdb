//! The two webhook configurations. Inside a cluster the chart owns them, and raygate only sets their CA bundle.

use k8s_openapi::ByteString;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Error;
use crate::model::json::{items, text};
use crate::names::MANAGER;
use crate::shell::manifest;

/// The gate comes first: once the second admits an annotated cluster, its pods must be held.
pub const KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// How the API server reaches this process.
#[derive(Clone, Debug)]
pub enum Address {
    Url { host: String, port: u16 },
    Service { namespace: String, name: String },
}

impl Address {
    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Url { host, .. } => host.trim_matches(['[', ']']).to_owned(),
            Self::Service { namespace, name } => format!("{name}.{namespace}.svc"),
        }
    }

    fn is_called_by(&self, config: &Value) -> bool {
        match self {
            Self::Url { host, port } => config["url"]
                .as_str()
                .is_some_and(|url| url.starts_with(&format!("https://{host}:{port}/"))),
            Self::Service { namespace, name } => {
                config["service"]["namespace"] == **namespace && config["service"]["name"] == **name
            }
        }
    }
}

pub fn api(client: &Client, kind: &str) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", kind);
    Api::all_with(client.clone(), &ApiResource::from_gvk(&kind))
}

/// Those that exist, each with its kind.
pub async fn read(client: &Client) -> Result<Vec<(&'static str, DynamicObject)>, kube::Error> {
    let mut found = Vec::new();
    for kind in KINDS {
        found.extend(
            api(client, kind)
                .get_opt(MANAGER)
                .await?
                .map(|configuration| (kind, configuration)),
        );
    }
    Ok(found)
}

pub async fn publish(
    client: &Client,
    configurations: &[(&str, DynamicObject)],
    address: &Address,
    bundle: &ByteString,
) -> Result<(), kube::Error> {
    let bundle = json!(bundle);
    for (kind, configuration) in configurations {
        let webhooks = items(&configuration.data["webhooks"]);
        let outdated: Vec<Value> = webhooks
            .filter(|hook| {
                address.is_called_by(&hook["clientConfig"])
                    && hook["clientConfig"]["caBundle"] != bundle
            })
            .map(|hook| json!({"name": hook["name"], "clientConfig": {"caBundle": bundle}}))
            .collect();
        if !outdated.is_empty() {
            let patch = json!({"metadata": {"resourceVersion": configuration.metadata.resource_version}, "webhooks": outdated});
            api(client, kind)
                .patch(MANAGER, &PatchParams::default(), &Patch::Strategic(patch))
                .await?;
        }
    }
    Ok(())
}

/// Registers the chart's configurations for a process outside the cluster.
pub async fn at_url(
    client: &Client,
    host: &str,
    port: u16,
    fail_closed: bool,
) -> Result<(), Error> {
    let is_installed = |(_, old): &(&str, DynamicObject)| {
        old.data["webhooks"][0]["clientConfig"]["service"].is_object()
    };
    if read(client)
        .await
        .map_err(Error::Register)?
        .iter()
        .any(is_installed)
    {
        return Err(Error::InstalledInside);
    }
    for kind in KINDS {
        let mut configuration = manifest::object(kind);
        for webhook in configuration["webhooks"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            let path = text(&webhook["clientConfig"]["service"]["path"]);
            webhook["clientConfig"] = json!({"url": format!("https://{host}:{port}{path}")});
        }
        if fail_closed {
            configuration["webhooks"][0]["failurePolicy"] = "Fail".into();
        }
        let params = PatchParams::apply(MANAGER).force();
        let patch = Patch::Apply(configuration);
        api(client, kind)
            .patch(MANAGER, &params, &patch)
            .await
            .map_err(Error::Register)?;
    }
    Ok(())
}
