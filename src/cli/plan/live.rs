//! `plan --live`: what the input leaves out is read from the cluster.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use kube::api::{DynamicObject, ListParams};
use kube::{Client, ResourceExt};

use super::inventory::Inventory;
use crate::api::read_policy;
use crate::cli::output;
use crate::model::devices::ClaimTemplate;
use crate::model::kind::Kind;
use crate::ray::lineage::Namespace;
use crate::shell::k8s::live;

pub async fn complete(inventory: &mut Inventory, client: &Client) -> Result<()> {
    inventory.is_live = true;
    for policy in list(client, Kind::CapacityPolicy, "").await? {
        let entry = inventory.policies.entry(policy.name_any());
        entry.or_insert_with(|| read_policy(&policy));
    }
    for class in list(client, Kind::PriorityClass, "").await? {
        if !inventory
            .priorities
            .names()
            .any(|name| *name == class.name_any())
        {
            inventory.priorities.set(&class.name_any(), Some(&class));
        }
    }
    let workloads = inventory.workloads.iter();
    let names: BTreeSet<String> = workloads
        .map(|(_, workload)| workload.meta.namespace.clone())
        .collect();
    for name in names {
        let namespace = live::api(client, Kind::Namespace, "").get_opt(&name).await;
        let namespace = namespace
            .map_err(|error| anyhow!("cannot read namespace {name}: {}", live::cause(&error)))?;
        if let Some(namespace) = namespace {
            let entry = inventory.namespaces.entry(name.clone());
            entry.or_insert_with(|| Namespace::read(&namespace));
        }
        let volumes = list(client, Kind::PersistentVolumeClaim, &name).await?;
        inventory
            .volumes
            .extend(volumes.iter().map(ResourceExt::name_any));
        for template in list(client, Kind::ResourceClaimTemplate, &name).await? {
            let entry = inventory.claim_templates.entry(template.name_any());
            entry.or_insert_with(|| ClaimTemplate::read(&template));
        }
    }
    Ok(())
}

/// Empty if the API server has no such kind, or the user may not read it.
async fn list(client: &Client, kind: Kind, namespace: &str) -> Result<Vec<DynamicObject>> {
    match live::api(client, kind, namespace)
        .list(&ListParams::default())
        .await
    {
        Ok(found) => Ok(found.items),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            output::remark(&format!(
                "warning: planning without the cluster's {}: {}",
                kind.resource().plural,
                status.message
            ));
            Ok(Vec::new())
        }
        Err(error) => Err(live::cannot_list(kind, &error)),
    }
}
