//! Reads the shape out of a pod spec.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::devices::ClaimTemplates;
use super::gang::Gang;
use super::resources::Resources;
use super::rules::KEY_LISTS;
use super::shape::{HostPort, Shape};
use super::{ParseError, parse};
use crate::model::json::items;
use crate::names::{REPLICA_INDEX, REPLICA_NAME, digest};

/// Copied as raw JSON, so that fields newer than this build survive.
const COPIED: [&str; 6] = [
    "affinity",
    "topologySpreadConstraints",
    "priority",
    "priorityClassName",
    "runtimeClassName",
    "resourceClaims",
];

/// Labels that differ between the pods of a group.
const PER_POD_LABELS: [&str; 3] = [REPLICA_INDEX, REPLICA_NAME, "ray.io/replica-host-index"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    node_selector: BTreeMap<String, String>,
    tolerations: Vec<Toleration>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    restart_policy: Option<String>,
    ports: Vec<HostPort>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
    limits: Resources,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<Value>,
    ephemeral: Option<Value>,
}

impl Volume {
    /// Only what decides where it can be. `None` if it can be anywhere.
    fn steering(&self) -> Option<Value> {
        if let Some(claim) = &self.persistent_volume_claim {
            return Some(json!({"persistentVolumeClaim": claim}));
        }
        let spec = &self.ephemeral.as_ref()?["volumeClaimTemplate"]["spec"];
        let fields = ["storageClassName", "accessModes", "resources"].into_iter();
        let kept: Map<String, Value> = fields
            .filter_map(|field| Some((field.to_owned(), spec.get(field)?.clone())))
            .collect();
        Some(json!({"ephemeral": {"volumeClaimTemplate": {"spec": kept}}}))
    }
}

impl Container {
    /// The API server defaults requests from limits on pods, but not in templates.
    fn requests(&self) -> Resources {
        let mut requests = self.resources.limits.clone();
        requests.0.extend(self.resources.requests.0.clone());
        requests
    }

    fn is_guaranteed(&self) -> bool {
        let is_at_its_limit = |name: &str| {
            let limit = self.resources.limits.get(name);
            !limit.is_zero() && self.requests().get(name) == limit
        };
        is_at_its_limit("cpu") && is_at_its_limit("memory")
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl PodSpec {
    /// The scheduler's rule: containers and sidecars add up, and an init container runs beside the
    /// sidecars that precede it.
    fn sum(&self, amounts: fn(&Container) -> Resources) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for init in &self.init_containers {
            let mut together = running.clone();
            together.add(&amounts(init), 1);
            peak.raise_to(&together);
            if init.is_sidecar() {
                running = together;
            }
        }
        for container in &self.containers {
            running.add(&amounts(container), 1);
        }
        running.raise_to(&peak);
        running
    }

    fn limits(&self) -> Resources {
        let mut limits = self.sum(|container| container.resources.limits.clone());
        limits.0.extend(self.resources.limits.0.clone());
        limits
    }

    /// Pod-level requests replace the containers' sum, and pod-level limits fill its gaps.
    fn requests(&self) -> Resources {
        let mut running = self.sum(Container::requests);
        for (name, limit) in &self.resources.limits.0 {
            running.0.entry(name.clone()).or_insert(*limit);
        }
        running.0.extend(self.resources.requests.0.clone());
        running.0.retain(|_, amount| !amount.is_zero());
        running
    }
}

/// A pod's shape with all its labels. Which of them matter depends on the other groups of its cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub id: String,
    /// What may bind its pod only together with others.
    pub gang: Option<Gang>,
    /// They count against a ResourceQuota, and not against a node.
    pub limits: Resources,
    /// Its class of service, which a kubelet may give whole cores.
    pub is_guaranteed: bool,
    shape: Shape,
    own_keys: BTreeSet<String>,
}

impl Footprint {
    pub fn read(labels: &BTreeMap<String, String>, raw: &Value) -> Result<Self, ParseError> {
        let spec: PodSpec = parse(raw)?;
        let own_keys = selector_keys(raw);
        let renaming = stable_replica_name(labels);
        let mut labels = labels.clone();
        labels.retain(|key, _| own_keys.contains(key) || !PER_POD_LABELS.contains(&key.as_str()));

        let mut constraints: Map<String, Value> = COPIED
            .iter()
            .filter_map(|field| {
                Some((
                    (*field).to_owned(),
                    raw.get(field).filter(|v| !v.is_null())?.clone(),
                ))
            })
            .collect();
        constraints.values_mut().for_each(drop_merged_keys);
        let named = |(index, mut volume): (usize, Value)| {
            volume["name"] = format!("claim-{index}").into();
            volume
        };
        let volumes = spec.volumes.iter().filter_map(Volume::steering);
        let volumes: Vec<Value> = volumes.enumerate().map(named).collect();
        if !volumes.is_empty() {
            constraints.insert("volumes".into(), volumes.into());
        }

        let long_lived = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().filter(|c| c.is_sidecar()));
        let host_ports = long_lived
            .flat_map(|c| &c.ports)
            .filter(|port| port.number > 0)
            .cloned()
            .collect();
        let limits = spec.limits();
        let mut containers = spec.containers.iter().chain(&spec.init_containers);
        let is_guaranteed = containers.all(Container::is_guaranteed);
        let mut shape = Shape {
            resources: spec.requests(),
            overhead: spec.overhead,
            node_selector: spec.node_selector,
            tolerations: Vec::new(),
            labels,
            host_ports,
            constraints,
        };
        shape.tolerate(&spec.tolerations);
        if let Some((random, stable)) = renaming {
            shape.rename_replica(random, &stable);
        }
        let read = Self {
            id: String::new(),
            gang: Gang::read(raw),
            limits,
            is_guaranteed,
            shape,
            own_keys,
        };
        Ok(read.changed(|_| {}))
    }

    pub fn changed(mut self, change: impl FnOnce(&mut Shape)) -> Self {
        change(&mut self.shape);
        self.id = digest(&(&self.shape, &self.gang, &self.limits, self.is_guaranteed));
        self
    }

    /// With the accelerators that it claims by these templates.
    pub fn with_devices(&self, templates: &ClaimTemplates) -> Self {
        self.clone().changed(|shape| {
            let claimed = shape.claimed_devices(templates);
            shape.resources = shape.resources.without_devices();
            shape.resources.add(&claimed, 1);
        })
    }

    /// The shape in a cluster whose templates select on `cluster_keys`.
    pub fn shape(&self, cluster_keys: &BTreeSet<String>) -> Shape {
        let mut shape = self.shape.clone();
        shape
            .labels
            .retain(|key, _| self.own_keys.contains(key) || cluster_keys.contains(key));
        shape
    }

    pub fn as_shape(&self) -> &Shape {
        &self.shape
    }
}

/// A replica's name may be in its pods' rules, and KubeRay draws a new one each time that it makes
/// the replica. Returns that name, and one that its successor will share.
fn stable_replica_name(labels: &BTreeMap<String, String>) -> Option<(&String, String)> {
    let identity = (labels.get("ray.io/group"), labels.get(REPLICA_INDEX)?);
    Some((
        labels.get(REPLICA_NAME)?,
        format!("replica-{}", digest(&identity)),
    ))
}

fn keys_of(selector: &Value) -> impl Iterator<Item = &str> {
    let labels = selector["matchLabels"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .map(String::as_str);
    let expressions = items(&selector["matchExpressions"]);
    labels.chain(expressions.filter_map(|expression| expression["key"].as_str()))
}

/// The pod labels that the affinity and spread rules of a pod spec refer to.
pub fn selector_keys(spec: &Value) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    let mut pending = vec![&spec["affinity"], &spec["topologySpreadConstraints"]];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => {
                let listed = KEY_LISTS
                    .iter()
                    .filter_map(|list| value[list].as_array())
                    .flatten();
                keys.extend(
                    keys_of(&value["labelSelector"])
                        .chain(listed.filter_map(Value::as_str))
                        .map(Into::into),
                );
                pending.extend(fields.values());
            }
            _ => {}
        }
    }
    keys
}

/// The API server merges `matchLabelKeys` into a pod's selector, and refuses a template that has a key in both.
fn drop_merged_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_merged_keys),
        Value::Object(fields) => {
            let merged: Vec<Value> = fields
                .get("labelSelector")
                .into_iter()
                .flat_map(keys_of)
                .map(Into::into)
                .collect();
            for (name, field) in fields {
                match field {
                    Value::Array(keys) if KEY_LISTS.contains(&name.as_str()) => {
                        keys.retain(|k| !merged.contains(k))
                    }
                    _ => drop_merged_keys(field),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(labels: &[(&str, &str)], spec: &Value) -> Shape {
        let labels = labels
            .iter()
            .map(|(k, v)| (k.to_string(), v.to_string()))
            .collect();
        Footprint::read(&labels, spec)
            .unwrap()
            .shape(&BTreeSet::new())
    }

    fn cpu(amount: &str) -> Value {
        json!({"resources": {"requests": {"cpu": amount}}})
    }

    #[test]
    fn an_init_container_runs_beside_earlier_sidecars_only() {
        let mut sidecar = cpu("1");
        sidecar["restartPolicy"] = "Always".into();
        let before = json!({"containers": [cpu("1")], "initContainers": [sidecar, cpu("4")]});
        let after = json!({"containers": [cpu("1")], "initContainers": [cpu("4"), sidecar]});
        assert_eq!(shape(&[], &before).resources.to_string(), "5 cpu");
        assert_eq!(shape(&[], &after).resources.to_string(), "4 cpu");
    }

    #[test]
    fn pod_level_requests_replace_the_sum_and_overhead_adds_to_it() {
        let spec = json!({"containers": [cpu("1")], "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": "250m"}});
        assert_eq!(shape(&[], &spec).total().to_string(), "3250m cpu");
    }

    #[test]
    fn pods_that_differ_only_in_what_they_run_have_one_shape() {
        let a = json!({"containers": [{"image": "a", "resources": {"limits": {"memory": "1Gi"}}}],
            "tolerations": [{"key": "x"}, {"key": "y"}], "volumes": [{"name": "t", "secret": {"secretName": "s"}}]});
        let b = json!({"containers": [{"image": "b", "resources": {"requests": {"memory": "1024Mi", "nvidia.com/gpu": 0}}}],
            "tolerations": [{"key": "y"}, {"key": "x"}]});
        assert_eq!(
            shape(&[("ray.io/group", "a")], &a),
            shape(&[("ray.io/group", "b")], &b)
        );
    }

    #[test]
    fn a_template_keeps_host_ports_claims_and_selected_labels() {
        let term = json!({"topologyKey": "host", "matchLabelKeys": ["rev"],
            "labelSelector": {"matchLabels": {"app": "x"}, "matchExpressions": [{"key": "rev", "operator": "In", "values": ["1"]}]}});
        let spec = json!({
            "containers": [{"ports": [{"containerPort": 80}, {"containerPort": 81, "hostPort": 8081}]}],
            "volumes": [{"name": "a", "emptyDir": {}}, {"name": "b", "persistentVolumeClaim": {"claimName": "data"}}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        });
        let template = shape(&[("app", "x"), ("rev", "1"), ("team", "ml")], &spec).template();
        assert_eq!(
            template["metadata"]["labels"],
            json!({"app": "x", "rev": "1"})
        );
        assert_eq!(
            template["spec"]["containers"][0]["ports"],
            json!([{"hostPort": 8081, "containerPort": 8081}])
        );
        assert_eq!(
            template["spec"]["volumes"],
            json!([{"name": "claim-0", "persistentVolumeClaim": {"claimName": "data"}}])
        );
        let kept = &template["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            [0];
        assert_eq!(
            (&kept["matchLabelKeys"], &kept["labelSelector"]),
            (&json!([]), &term["labelSelector"])
        );
    }

    #[test]
    fn a_label_that_another_group_selects_on_is_kept() {
        let labels = [("role".to_owned(), "head".to_owned())].into();
        let footprint = Footprint::read(&labels, &json!({})).unwrap();
        assert_eq!(footprint.shape(&["role".to_owned()].into()).labels, labels);
    }
}
