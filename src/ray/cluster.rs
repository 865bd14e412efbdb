//! A RayCluster as raygate reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::accelerators::{Accelerators, is_extended};
use crate::model::condition::{self, Condition};
use crate::model::footprint::{Footprint, selector_keys};
use crate::model::json::items;
use crate::model::meta::Meta;
use crate::model::opt_in::OptIn;
use crate::model::quantity::Quantity;
use crate::model::quota::NOT_ITS_TURN;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::model::{ParseError, Strings, parse};
use crate::names::{self, digest};

pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";

const SPEC_HASH: &str = "ray.io/hash-without-replicas-and-workers-to-delete";
const MAX_PODS: u64 = 20_000;
const MAX_GROUPS: usize = 500;

/// The fields of a group that do not change what its pods are.
const SIZE_FIELDS: [&str; 6] = [
    "replicas",
    "minReplicas",
    "maxReplicas",
    "scaleStrategy",
    "suspend",
    "idleTimeoutSeconds",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub meta: Meta,
    /// When this process first saw it. Of its creation Kubernetes keeps only the second.
    pub seen_at: Option<Moment>,
    pub generation: i64,
    pub opt_in: Option<OptIn>,
    /// The head, then the worker groups. Empty if the spec is unreadable.
    pub groups: Vec<Group>,
    pub unreadable: Option<String>,
    /// The pod labels that any group's affinity or spread rules select on.
    pub selector_keys: BTreeSet<String>,
    pub spec: Switches,
    /// Whether it carries raygate's mark of `hold: Suspend`.
    pub marked_suspended: bool,
    /// The value of `raygate.dev/quota-turn`.
    pub quota_turn: Option<String>,
    /// By this KubeRay tells whether a RayService's spec is the one that the cluster was made from.
    pub spec_hash: Option<String>,
    pub kueue: bool,
    /// Whether all its pods have run together since it last resumed. `RayClusterProvisioned` would
    /// not do: it is true once the pods that exist run, however few.
    pub was_whole: bool,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Switches {
    pub suspend: Option<bool>,
    pub idle_suspend: Option<bool>,
    pub enable_in_tree_autoscaling: Option<bool>,
    pub managed_by: Option<String>,
    pub upgrade_strategy: Option<UpgradeStrategy>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct UpgradeStrategy {
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// `None` for the head.
    pub name: Option<String>,
    pub pods: u64,
    /// Those of its `minReplicas`.
    pub min_pods: u64,
    pub hosts: u32,
    pub template: TemplateId,
    /// As its template has it. KubeRay and admission add to its pods.
    pub footprint: Arc<Footprint>,
    pub workers_to_delete: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateId {
    /// Changes with any edit that changes the group's pods.
    pub digest: String,
    /// Equal to the `outline` of a pod made from it, unless admission changed that pod.
    pub outline: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sizes {
    worker_group_specs: Option<Vec<Size>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Size {
    group_name: String,
    replicas: Option<i32>,
    min_replicas: Option<i32>,
    max_replicas: Option<i32>,
    num_of_hosts: Option<i32>,
    suspend: Option<bool>,
    scale_strategy: Option<ScaleStrategy>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaleStrategy {
    workers_to_delete: Option<Vec<String>>,
}

impl Group {
    pub fn shape(&self) -> &Shape {
        self.footprint.as_shape()
    }
}

impl Size {
    fn hosts(&self) -> u32 {
        self.num_of_hosts.unwrap_or(1).try_into().unwrap_or(0)
    }

    /// KubeRay's formula, in which the maximum wins over the minimum.
    fn pods(&self) -> u64 {
        let min = self.min_replicas.unwrap_or(0);
        let replicas = self
            .replicas
            .unwrap_or(min)
            .max(min)
            .min(self.max_replicas.unwrap_or(i32::MAX));
        let replicas = if self.suspend == Some(true) {
            0
        } else {
            u64::try_from(replicas).unwrap_or(0)
        };
        replicas * u64::from(self.hosts())
    }

    fn min_pods(&self) -> u64 {
        let replicas = self.min_replicas.and_then(|min| u64::try_from(min).ok());
        self.pods()
            .min(replicas.unwrap_or(0) * u64::from(self.hosts()))
    }
}

impl Cluster {
    pub fn read(object: &DynamicObject) -> Self {
        let spec = &object.data["spec"];
        let meta = Meta::read(&object.metadata);
        let workers = items(&spec["workerGroupSpecs"]);
        let templates: Vec<&Value> = workers
            .chain([&spec["headGroupSpec"]])
            .map(|group| &group["template"])
            .collect();
        let read = parse(spec).and_then(|switches| Ok((switches, groups(spec)?)));
        let unreadable = read.as_ref().err().map(|error| format!("spec.{error}"));
        let (switches, groups) = read.unwrap_or_default();
        Self {
            seen_at: None,
            generation: object.metadata.generation.unwrap_or_default(),
            opt_in: OptIn::read(object.annotations()),
            groups,
            unreadable,
            selector_keys: templates
                .iter()
                .flat_map(|template| selector_keys(&template["spec"]))
                .collect(),
            spec: switches,
            marked_suspended: object.annotations().get(names::SUSPENDED) == Some(&meta.uid),
            quota_turn: object.annotations().get(names::QUOTA_TURN).cloned(),
            spec_hash: object.annotations().get(SPEC_HASH).cloned(),
            kueue: object.labels().contains_key("kueue.x-k8s.io/queue-name")
                || templates.iter().any(|template| {
                    template["metadata"]["labels"]["kueue.x-k8s.io/podset"].is_string()
                }),
            was_whole: object.data["status"]["state"] == "ready",
            conditions: Condition::read_all(&object.data),
            meta,
        }
    }

    pub fn group(&self, name: Option<&str>) -> Option<&Group> {
        self.groups
            .iter()
            .find(|group| group.name.as_deref() == name)
    }

    pub fn pods(&self) -> u64 {
        self.groups
            .iter()
            .map(|group| group.pods)
            .fold(0, u64::saturating_add)
    }

    pub fn min_pods(&self) -> u64 {
        let groups = self.groups.iter();
        groups
            .map(|group| group.min_pods)
            .fold(0, u64::saturating_add)
    }

    /// How it is past raygate's limits, if it is.
    pub fn excess(&self) -> Option<String> {
        let (pods, groups) = (self.pods(), self.groups.len().saturating_sub(1));
        (pods > MAX_PODS || groups > MAX_GROUPS).then(|| {
            format!("there are {pods} pods and {groups} worker groups; raygate takes at most {MAX_PODS} pods and {MAX_GROUPS} groups")
        })
    }

    pub fn accelerators(&self, ignored: &[String]) -> Accelerators {
        let extended = |groups: &[Group]| -> Vec<String> {
            let names = groups
                .iter()
                .flat_map(|group| group.shape().resources.0.keys());
            names.filter(|name| is_extended(name)).cloned().collect()
        };
        let (head, workers) = self.groups.split_at(self.groups.len().min(1));
        Accelerators::new(&extended(head), &extended(workers), ignored)
    }

    pub fn is_autoscaled(&self) -> bool {
        self.spec.enable_in_tree_autoscaling == Some(true)
    }

    pub fn is_recreated_on_upgrade(&self) -> bool {
        let strategy = self.spec.upgrade_strategy.as_ref();
        strategy.is_some_and(|strategy| strategy.kind.as_deref() == Some("Recreate"))
    }

    /// Whether all its pods are about to be deleted.
    pub fn is_going(&self) -> bool {
        self.meta.deleting || self.is_suspended()
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    /// Whether KubeRay is deleting, or keeps deleted, all its pods, whatever the spec says now.
    pub fn is_emptied(&self) -> bool {
        ["RayClusterSuspending", "RayClusterSuspended"]
            .iter()
            .any(|kind| condition::holds(&self.conditions, kind))
    }

    /// Whether KubeRay creates its pods.
    pub fn may_have_pods(&self) -> bool {
        !self.is_suspended() && !self.is_emptied()
    }

    /// Why KubeRay could not create a pod.
    pub fn replica_failure(&self) -> Option<&str> {
        let failure =
            condition::find(&self.conditions, "ReplicaFailure").filter(|c| c.is_true())?;
        Some(&failure.why.message)
    }

    /// Whether KubeRay's last pod was refused for quota, by the API server or by raygate.
    pub fn lacks_quota(&self) -> bool {
        let is_of_quota =
            |failure: &str| failure.contains("exceeded quota") || failure.contains(NOT_ITS_TURN);
        self.replica_failure().is_some_and(is_of_quota)
    }

    /// Changes with any edit of a group that is more than its size.
    pub fn templates_digest(&self) -> String {
        let templates = self
            .groups
            .iter()
            .map(|group| (&group.name, &group.template.digest));
        digest(&templates.collect::<BTreeSet<_>>())
    }

    /// Changes with any edit that changes the pods of the whole cluster.
    pub fn groups_digest(&self) -> String {
        let mut groups: Vec<_> = self
            .groups
            .iter()
            .map(|g| (&g.name, &g.template.digest, g.pods))
            .collect();
        groups.sort();
        digest(&groups)
    }
}

fn groups(spec: &Value) -> Result<Vec<Group>, ParseError> {
    let head = &spec["headGroupSpec"];
    let head_source = json!([
        head,
        spec["enableInTreeAutoscaling"],
        spec["autoscalerOptions"]
    ]);
    let mut groups = vec![Group {
        pods: 1,
        min_pods: 1,
        hosts: 1,
        ..group(head, head_source)
    }];
    for (index, size) in parse::<Sizes>(spec)?
        .worker_group_specs
        .into_iter()
        .flatten()
        .enumerate()
    {
        let raw = &spec["workerGroupSpecs"][index];
        let mut source = raw.as_object().cloned().unwrap_or_default();
        source.retain(|field, _| !SIZE_FIELDS.contains(&field.as_str()));
        groups.push(Group {
            pods: size.pods(),
            min_pods: size.min_pods(),
            hosts: size.hosts().max(1),
            name: Some(size.group_name),
            workers_to_delete: size
                .scale_strategy
                .and_then(|s| s.workers_to_delete)
                .unwrap_or_default(),
            ..group(raw, source.into())
        });
    }
    Ok(groups)
}

fn group(raw: &Value, mut source: Value) -> Group {
    let spec = &raw["template"]["spec"];
    normalise(&mut source);
    let footprint = Footprint::read(&Strings::new(), spec).unwrap_or_default();
    Group {
        template: TemplateId {
            digest: digest(&source),
            outline: outline(spec),
        },
        footprint: Arc::new(footprint),
        ..Group::default()
    }
}

/// A digest of the commonly edited fields that KubeRay copies from a template to its pods unchanged.
pub fn outline(spec: &Value) -> String {
    let ray = &spec["containers"][0];
    let requests = Footprint::read(&Strings::new(), &json!({"containers": [ray]}))
        .map(|f| f.as_shape().total());
    let mut fields = json!([
        ray["image"],
        requests.ok(),
        spec["nodeSelector"],
        spec["affinity"]
    ]);
    normalise(&mut fields);
    digest(&fields)
}

/// Undoes what a round trip through KubeRay's Go types does to a spec, which is no edit: it adds or drops
/// empty and false fields, and respells quantities.
fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(fields) => {
            fields.values_mut().for_each(normalise);
            fields.retain(|_, field| !field.is_null());
        }
        _ => {
            if let Ok(quantity) = Quantity::deserialize(&*value) {
                *value = quantity.to_string().into();
            }
        }
    }
    if [json!({}), json!([]), json!(""), json!(false)].contains(value) {
        *value = Value::Null;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(group: &Value) -> Cluster {
        let object = json!({"metadata": {"name": "c"}, "spec": {"headGroupSpec": {}, "workerGroupSpecs": [group]}});
        Cluster::read(&serde_json::from_value(object).unwrap())
    }

    #[test]
    fn pods_follow_kuberays_formula() {
        for (mut group, pods) in [
            (json!({"replicas": 1, "minReplicas": 3}), 3),
            (json!({"replicas": 9, "maxReplicas": 2}), 2),
            (json!({"minReplicas": 5, "maxReplicas": 2}), 2),
            (json!({"replicas": 2, "numOfHosts": 4}), 8),
            (json!({"replicas": 2, "suspend": true}), 0),
            (json!({"replicas": -1, "minReplicas": -1}), 0),
            (
                json!({"replicas": i32::MAX, "numOfHosts": i32::MAX}),
                4_611_686_014_132_420_609,
            ),
        ] {
            group["groupName"] = "w".into();
            assert_eq!(cluster(&group).groups[1].pods, pods, "{group}");
        }
    }

    #[test]
    fn a_resize_or_a_round_trip_through_go_is_no_edit_but_a_new_image_is() {
        let digest = |group: Value| cluster(&group).groups[1].template.digest.clone();
        let written = digest(
            json!({"groupName": "w", "replicas": 1, "template": {"spec": {"containers": [
            {"image": "ray:1", "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}}}]}}}),
        );
        let stored = |image| {
            json!({"groupName": "w", "replicas": 7, "scaleStrategy": {}, "template": {"metadata": {},
            "spec": {"containers": [{"image": image, "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}}]}}})
        };
        assert_eq!(written, digest(stored("ray:1")));
        assert_ne!(written, digest(stored("ray:2")));
    }

    #[test]
    fn an_unreadable_spec_names_its_field() {
        let problem = cluster(&json!({"groupName": "w", "replicas": "two"}))
            .unreadable
            .unwrap();
        assert!(
            problem.starts_with("spec.workerGroupSpecs[0].replicas: invalid type"),
            "{problem}"
        );
    }
}
