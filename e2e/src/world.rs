//! A mirror of the API server that the stand-ins, the demo and the tests read, and writes that wait for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::Request;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::json::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

pub const fn kind(api_version: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind {
        api_version,
        name,
        plural,
    }
}

pub const PODS: Kind = kind("v1", "Pod", "pods");
pub const NODES: Kind = kind("v1", "Node", "nodes");
pub const EVENTS: Kind = kind("v1", "Event", "events");
pub const TEMPLATES: Kind = kind("v1", "PodTemplate", "podtemplates");
pub const BATCH_JOBS: Kind = kind("batch/v1", "Job", "jobs");
pub const REQUESTS: Kind = kind(
    "autoscaling.x-k8s.io/v1",
    "ProvisioningRequest",
    "provisioningrequests",
);
pub const CLUSTERS: Kind = kind("ray.io/v1", "RayCluster", "rayclusters");
pub const JOBS: Kind = kind("ray.io/v1", "RayJob", "rayjobs");
pub const SERVICES: Kind = kind("ray.io/v1", "RayService", "rayservices");
pub const CRON_JOBS: Kind = kind("ray.io/v1", "RayCronJob", "raycronjobs");
pub const CLAIMS: Kind = kind("raygate.dev/v1alpha1", "CapacityClaim", "capacityclaims");
pub const POLICIES: Kind = kind("raygate.dev/v1alpha1", "CapacityPolicy", "capacitypolicies");
pub const NODE_POOLS: Kind = kind("karpenter.sh/v1", "NodePool", "nodepools");
pub const NODE_CLAIMS: Kind = kind("karpenter.sh/v1", "NodeClaim", "nodeclaims");
pub const CONFIG_MAPS: Kind = kind("v1", "ConfigMap", "configmaps");
pub const NAMESPACES: Kind = kind("v1", "Namespace", "namespaces");
pub const PRIORITY_CLASSES: Kind = kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
pub const CRDS: Kind = kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);

const MIRRORED: [Kind; 12] = [
    NODE_POOLS,
    NODE_CLAIMS,
    PODS,
    NODES,
    TEMPLATES,
    BATCH_JOBS,
    REQUESTS,
    CLUSTERS,
    JOBS,
    SERVICES,
    CRON_JOBS,
    CLAIMS,
];

impl Kind {
    pub fn resource(self) -> ApiResource {
        let (group, version) = self
            .api_version
            .split_once('/')
            .unwrap_or(("", self.api_version));
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, self.name),
            self.plural,
        )
    }

    /// The path of an object, or of the collection if `name` is empty.
    pub fn path(self, namespace: &str, name: &str) -> String {
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{namespace}")
        };
        format!("/{root}/{}{scope}/{}/{name}", self.api_version, self.plural)
            .trim_end_matches('/')
            .to_owned()
    }
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<(String, String), Arc<Value>>,
    version: u64,
}

#[derive(Clone)]
pub struct World {
    client: Client,
    tables: Arc<RwLock<HashMap<Kind, Table>>>,
    changed: Arc<Notify>,
}

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"]
        .text()
        .parse()
        .unwrap_or_default()
}

fn key(object: &Value) -> (String, String) {
    (object.namespace().to_owned(), object.name().to_owned())
}

impl World {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            tables: Arc::default(),
            changed: Arc::default(),
        }
    }

    /// Keeps the mirror up to date for as long as it is polled.
    pub async fn mirror(self) {
        futures::future::join_all(MIRRORED.map(|kind| self.follow(kind))).await;
    }

    async fn follow(&self, kind: Kind) {
        let api: Api<DynamicObject> = Api::all_with(self.client.clone(), &kind.resource());
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        let mut listed = BTreeMap::new();
        while let Some(event) = events.next().await {
            let Ok(event) = event else {
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            };
            let json = |mut object: DynamicObject| {
                object.metadata.managed_fields = None;
                let mut object = json!(object);
                (object["apiVersion"], object["kind"]) =
                    (kind.api_version.into(), kind.name.into());
                (key(&object), Arc::new(object))
            };
            let mut tables = self.tables.write();
            let table = tables.entry(kind).or_default();
            match event {
                Event::Init => listed.clear(),
                Event::InitApply(object) => listed.extend([json(object)]),
                Event::InitDone => {
                    table.objects = std::mem::take(&mut listed);
                    table.version = table
                        .objects
                        .values()
                        .map(|object| version(object))
                        .fold(table.version, u64::max);
                }
                Event::Apply(object) => {
                    let (key, object) = json(object);
                    table.version = version(&object);
                    table.objects.insert(key, object);
                }
                Event::Delete(object) => {
                    let (key, object) = json(object);
                    table.version = version(&object);
                    table.objects.remove(&key);
                }
            }
            self.changed.notify_waiters();
        }
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Value>> {
        self.tables
            .read()
            .get(&kind)
            .map(|table| table.objects.values().cloned().collect())
            .unwrap_or_default()
    }

    pub fn within(&self, kind: Kind, namespace: &str) -> Vec<Arc<Value>> {
        let tables = self.tables.read();
        let from = tables
            .get(&kind)
            .into_iter()
            .flat_map(|t| t.objects.range((namespace.to_owned(), String::new())..));
        from.take_while(|((own, _), _)| own == namespace)
            .map(|(_, object)| object.clone())
            .collect()
    }

    pub fn owned_by(&self, kind: Kind, owner: &Value) -> Vec<Arc<Value>> {
        let mut objects = self.within(kind, owner.namespace());
        objects.retain(|object| object.is_owned_by(owner));
        objects
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Value>> {
        self.tables
            .read()
            .get(&kind)?
            .objects
            .get(&(namespace.to_owned(), name.to_owned()))
            .cloned()
    }

    /// Waits until `probe` finds something. It is tried on every change, and ten times a second.
    pub async fn until<T>(
        &self,
        limit: Duration,
        mut probe: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let found = async {
            loop {
                let changed = self.changed.notified();
                if let Some(found) = probe() {
                    return found;
                }
                let _ = tokio::time::timeout(Duration::from_millis(100), changed).await;
            }
        };
        tokio::time::timeout(limit, found)
            .await
            .context("timed out")
    }

    /// Any call. A PATCH is a merge patch, or a JSON Patch if its body is a list.
    pub async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let content_type = match (method, body.is_array()) {
            ("PATCH", true) => "application/json-patch+json",
            ("PATCH", false) => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = if body.is_null() {
            Vec::new()
        } else {
            serde_json::to_vec(body)?
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .body(bytes)?;
        self.client
            .request(request)
            .await
            .map_err(|error| match error {
                kube::Error::Api(status) => anyhow::anyhow!(status.message),
                other => other.into(),
            })
    }

    async fn write(&self, kind: Kind, method: &str, path: &str, body: &Value) -> Result<Value> {
        let written = self.call(method, path, body).await?;
        let shown = || {
            self.tables
                .read()
                .get(&kind)
                .is_some_and(|table| table.version >= version(&written))
                .then_some(())
        };
        if MIRRORED.contains(&kind) {
            self.until(Duration::from_secs(30), shown).await?;
        }
        Ok(written)
    }

    pub async fn create(&self, kind: Kind, mut object: Value) -> Result<Value> {
        (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
        self.write(kind, "POST", &kind.path(object.namespace(), ""), &object)
            .await
    }

    /// Guarded by the object's resourceVersion.
    pub async fn replace(&self, kind: Kind, object: &Value) -> Result<Value> {
        self.write(
            kind,
            "PUT",
            &kind.path(object.namespace(), object.name()),
            object,
        )
        .await
    }

    /// Replaces the whole status, if `new` has another than `old`.
    pub async fn save_status(&self, kind: Kind, old: &Value, new: &Value) -> Result<()> {
        if old["status"] != new["status"] {
            self.write(
                kind,
                "PUT",
                &format!("{}/status", kind.path(new.namespace(), new.name())),
                new,
            )
            .await?;
        }
        Ok(())
    }

    pub async fn patch(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Result<Value> {
        self.write(kind, "PATCH", &kind.path(namespace, name), patch)
            .await
    }

    /// Has the API server refuse such calls where `condition`, in CEL, holds. That takes a moment to apply.
    pub async fn deny(
        &self,
        name: &str,
        operation: &str,
        group: &str,
        resource: &str,
        condition: &str,
    ) -> Result<()> {
        let version = "admissionregistration.k8s.io/v1";
        let rule = json!({"operations": [operation], "apiGroups": [group], "apiVersions": ["*"], "resources": [resource]});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": format!("!({condition})")}]});
        let policies = kind(
            version,
            "ValidatingAdmissionPolicy",
            "validatingadmissionpolicies",
        );
        self.create(policies, json!({"metadata": {"name": name}, "spec": spec}))
            .await?;
        let bindings = kind(
            version,
            "ValidatingAdmissionPolicyBinding",
            "validatingadmissionpolicybindings",
        );
        let spec = json!({"policyName": name, "validationActions": ["Deny"]});
        self.create(bindings, json!({"metadata": {"name": name}, "spec": spec}))
            .await
            .map(drop)
    }

    /// With `force` a pod goes at once, as when its kubelet has stopped it.
    pub async fn delete(&self, kind: Kind, object: &Value, force: bool) -> Result<()> {
        let options = json!({"propagationPolicy": "Background", "gracePeriodSeconds": force.then_some(0), "preconditions": {"uid": object.uid()}});
        self.call(
            "DELETE",
            &kind.path(object.namespace(), object.name()),
            &options,
        )
        .await?;
        let is_gone = |now: Arc<Value>| now.uid() != object.uid() || (now.is_deleting() && !force);
        let shown = || {
            self.get(kind, object.namespace(), object.name())
                .is_none_or(is_gone)
                .then_some(())
        };
        self.until(Duration::from_secs(5), shown).await
    }
}
