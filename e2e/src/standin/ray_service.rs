//! A stand-in for KubeRay's RayService controller, with both upgrade strategies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{random_suffix, ray, ray_cluster, ray_pod};
use crate::json::{Object, now, remove, remove_condition, set_condition};
use crate::world::{CLUSTERS, PODS, SERVICES, World};

const HASH: &str = "ray.io/hash-without-replicas-and-workers-to-delete";
const GROUPS: &str = "ray.io/num-worker-groups";
const ACTIVE: &str = "activeServiceStatus";
const PENDING: &str = "pendingServiceStatus";

/// Sixty seconds upstream.
const DELETION_DELAY_SECONDS: u64 = 5;

/// Since when each cluster has been unused. KubeRay too keeps this in memory only.
pub type Unused = Arc<Mutex<HashMap<String, Instant>>>;

fn is_incremental(service: &Value) -> bool {
    service["spec"]["upgradeStrategy"]["type"] == "NewClusterWithIncrementalUpgrade"
}

/// The service's spec is compared with an annotation of the cluster, never with the cluster's own spec.
fn matches(service: &Value, cluster: &Value, only_its_groups: bool) -> bool {
    let mut spec = service["spec"]["rayClusterConfig"].clone();
    if let Some(groups) = spec
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .filter(|_| only_its_groups)
    {
        groups.truncate(cluster.annotation(GROUPS).parse().unwrap_or_default());
    }
    cluster.annotation(HASH) == ray_pod::spec_hash(&spec)
}

fn desired(service: &Value, name: &str, from_minimum: bool) -> Value {
    let spec = &service["spec"]["rayClusterConfig"];
    let mut cluster = ray_cluster::child(service, name, spec);
    cluster["metadata"]["annotations"][HASH] = ray_pod::spec_hash(spec).into();
    cluster["metadata"]["annotations"][GROUPS] =
        spec["workerGroupSpecs"].items().len().to_string().into();
    for group in cluster["spec"]
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if from_minimum {
            remove(group, "replicas");
        }
    }
    cluster
}

pub async fn reconcile(world: World, unused: Unused, service: Arc<Value>) -> Result<()> {
    if ray_cluster::is_external(&service) || service.is_deleting() {
        return Ok(());
    }
    let named = |role: &str| service["status"][role]["rayClusterName"].text();
    let suspended = service["spec"]["suspend"] == true;
    let delay = service["spec"]["rayClusterDeletionDelaySeconds"]
        .as_u64()
        .unwrap_or(DELETION_DELAY_SECONDS);
    for cluster in world
        .owned_by(CLUSTERS, &service)
        .iter()
        .filter(|c| ![named(ACTIVE), named(PENDING)].contains(&c.name()))
    {
        let idle = unused
            .lock()
            .entry(cluster.uid().to_owned())
            .or_insert_with(Instant::now)
            .elapsed();
        if suspended || idle.as_secs() >= delay {
            world.delete(CLUSTERS, cluster, false).await?;
        }
    }

    let mut new = (*service).clone();
    new["status"]["observedGeneration"] = service["metadata"]["generation"].clone();
    if new["status"]["conditions"].items().is_empty() {
        set_condition(&mut new, "Ready", false, "Initializing", "");
    }
    if suspended {
        (new["status"][ACTIVE], new["status"][PENDING]) = (json!({}), json!({}));
        set_condition(&mut new, "Ready", false, "Suspended", "");
        return world.save_status(SERVICES, &service, &new).await;
    }
    let [active, pending] =
        [ACTIVE, PENDING].map(|role| world.get(CLUSTERS, service.namespace(), named(role)));
    if pending.is_none() && !named(PENDING).is_empty() {
        // The name is stored before the cluster is made.
        return world
            .create(
                CLUSTERS,
                desired(
                    &service,
                    named(PENDING),
                    active.is_some() && is_incremental(&service),
                ),
            )
            .await
            .map(drop);
    }
    // A cluster with no head pod, as a suspended one, freezes the service: edits are ignored and status stands still.
    let has_head = |cluster: &Arc<Value>| {
        world
            .owned_by(PODS, cluster)
            .iter()
            .any(|pod| pod.label("ray.io/node-type") == "head")
    };
    if !active.iter().chain(&pending).all(has_head) {
        return Ok(());
    }
    advance(&world, &mut new, active.as_deref(), pending.as_deref()).await?;
    let named = |role: &str| new["status"][role]["rayClusterName"].is_string();
    let (ready, upgrading) = (named(ACTIVE), named(ACTIVE) && named(PENDING));
    set_condition(
        &mut new,
        "Ready",
        ready,
        if ready {
            "NonZeroServeEndpoints"
        } else {
            "Initializing"
        },
        "",
    );
    set_condition(
        &mut new,
        "UpgradeInProgress",
        upgrading,
        "BothActivePendingClustersExist",
        "",
    );
    world.save_status(SERVICES, &service, &new).await
}

async fn advance(
    world: &World,
    service: &mut Value,
    active: Option<&Value>,
    pending: Option<&Value>,
) -> Result<()> {
    match (active, pending) {
        (Some(_), Some(pending)) if is_incremental(service) => step(world, service, pending),
        (_, Some(newest)) | (Some(newest), None)
            if !matches(service, newest, false) && matches(service, newest, true) =>
        {
            // Groups were appended: the child's spec, labels and annotations are all overwritten.
            let mut updated = desired(service, newest.name(), false);
            for field in ["apiVersion", "kind"] {
                updated[field] = newest[field].clone();
            }
            updated["metadata"]["resourceVersion"] = newest["metadata"]["resourceVersion"].clone();
            world.replace(CLUSTERS, &updated).await?;
        }
        (_, Some(pending)) if matches(service, pending, false) => {
            if ray::is_serving(world, service, pending, 100) {
                promote(service);
            }
        }
        (Some(active), None) if matches(service, active, false) => {}
        // Any other edit names a new cluster, even a revert to the active one's spec.
        _ => {
            service["status"][PENDING] =
                json!({"rayClusterName": format!("{}-{}", service.name(), random_suffix())});
        }
    }
    Ok(())
}

fn promote(service: &mut Value) {
    service["status"][ACTIVE] =
        json!({"rayClusterName": service["status"][PENDING]["rayClusterName"]});
    service["status"][PENDING] = json!({});
}

/// One cluster's target rises by the surge; once it serves that, traffic follows and the other's target falls.
/// A rollback does not wait for that. KubeRay sets no replicas: Ray's autoscaler does.
fn step(world: &World, service: &mut Value, pending: &Value) {
    let rollback = !matches(service, pending, false);
    if rollback {
        set_condition(
            service,
            "RollbackInProgress",
            true,
            "DesiredClusterSpecChanged",
            "",
        );
    }
    let surge = service["spec"]["upgradeStrategy"]["clusterUpgradeOptions"]["maxSurgePercent"]
        .as_u64()
        .unwrap_or(100);
    let (rising, falling) = if rollback {
        (ACTIVE, PENDING)
    } else {
        (PENDING, ACTIVE)
    };
    let routed = service["status"][rising]["trafficRoutedPercent"]
        .as_u64()
        .unwrap_or(if rollback { 100 } else { 0 });
    let target = (routed + surge).min(100);
    service["status"][rising]["targetCapacity"] = target.into();
    if !rollback && !ray::is_serving(world, service, pending, target) {
        return;
    }
    service["status"][rising]["trafficRoutedPercent"] = target.into();
    service["status"][rising]["lastTrafficMigratedTime"] = now().into();
    for field in ["trafficRoutedPercent", "targetCapacity"] {
        service["status"][falling][field] = (100 - target).into();
    }
    if target == 100 {
        remove_condition(service, "RollbackInProgress");
        if rollback {
            service["status"][PENDING] = json!({});
        } else {
            promote(service);
        }
    }
}
