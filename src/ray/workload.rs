//! A Ray object as its manifest has it, and the pods that KubeRay would make for it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster::{Cluster, MULTIKUEUE};
use super::predict::{Predicted, gcs_volume, predict};
use crate::model::Strings;
use crate::model::devices::ClaimTemplates;
use crate::model::gang::Gang;
use crate::model::json::items;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::pod_set::{PodSet, pod_sets};
use crate::names::{self, is_dns_name};
use crate::ray::lineage::{has_deletion_rule, submitter};

pub struct Workload {
    pub kind: Kind,
    pub meta: Meta,
    pub annotations: Strings,
    pub labels: Strings,
    /// Those of all its pod templates.
    pub pod_annotations: Strings,
    /// The cluster that it is, or makes.
    pub cluster: Cluster,
    /// Empty if it makes no cluster.
    pub pods: Vec<Predicted>,
    pub upgrade: Upgrade,
    /// It is a job, and nothing deletes its cluster when it ends.
    pub outlives_its_job: bool,
    /// The worker groups that do not set `DRAIN_TIMEOUT`.
    pub undrained_groups: Vec<String>,
    pub notes: Vec<String>,
}

pub enum Upgrade {
    None,
    NewCluster,
    /// With the pods that the pending cluster starts with.
    Incremental {
        first_step: Vec<Predicted>,
        surge_percent: u32,
    },
}

/// For how long `ray start` lets Serve finish after SIGTERM. KubeRay 1.7 does not set it. Its default in Ray 2.61 is all of a
/// pod's default grace period, and an older Ray may stop at once.
pub const DRAIN_TIMEOUT: &str = "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S";

impl Workload {
    /// The error starts with the path of the field that is wrong.
    pub fn read(kind: Kind, object: &DynamicObject) -> Result<Self, String> {
        let name = object.name_any().trim_end_matches('-').to_owned();
        if name.is_empty() {
            return Err("metadata.name is missing".into());
        }
        if !is_dns_name(&name) {
            return Err(format!(
                "metadata.name: {name:?} is not a valid name: use lower-case letters, digits, - and ."
            ));
        }
        let mut workload = Self {
            kind,
            meta: Meta {
                name,
                ..Meta::read(&object.metadata)
            },
            annotations: object.annotations().clone(),
            labels: object.labels().clone(),
            pod_annotations: Strings::new(),
            cluster: Cluster::default(),
            pods: Vec::new(),
            upgrade: Upgrade::None,
            notes: Vec::new(),
            outlives_its_job: false,
            undrained_groups: Vec::new(),
        };
        let (parent_path, field) = cluster_spec_path(kind, &object.data);
        let parent = object.data.pointer(parent_path).unwrap_or(&Value::Null);
        if parent["clusterSelector"]
            .as_object()
            .is_some_and(|selector| !selector.is_empty())
        {
            workload.notes.push(
                "It runs on an existing cluster (clusterSelector), so nothing is requested.".into(),
            );
            return Ok(workload);
        }
        let path = format!("{parent_path}{field}")[1..].replace('/', ".");
        let spec = parent.pointer(field).filter(|spec| spec.is_object());
        let mut spec = spec.ok_or_else(|| format!("{path} is missing"))?.clone();
        if kind != Kind::RayCluster {
            // KubeRay's client omits a zero when it creates the child, which then gets the default.
            drop_from_groups(&mut spec, "numOfHosts", |hosts| *hosts == 0);
        }
        let submitter = kind != Kind::RayCluster && parent["submissionMode"] == "SidecarMode";
        (workload.cluster, workload.pods) = workload.predict(&path, &spec, submitter)?;
        workload.notes = notes(kind, parent, &spec);
        workload.outlives_its_job =
            matches!(kind, Kind::RayJob | Kind::RayCronJob) && !has_deletion_rule(parent);
        for group in groups(&spec) {
            let annotations = Strings::deserialize(&group["template"]["metadata"]["annotations"]);
            workload
                .pod_annotations
                .extend(annotations.unwrap_or_default());
        }
        if kind == Kind::RayService {
            workload.undrained_groups = undrained_groups(&spec);
            workload.upgrade = match parent["upgradeStrategy"]["type"].as_str() {
                Some("None") => Upgrade::None,
                Some("NewClusterWithIncrementalUpgrade") => {
                    drop_from_groups(&mut spec, "replicas", |_| true);
                    let surge =
                        &parent["upgradeStrategy"]["clusterUpgradeOptions"]["maxSurgePercent"];
                    Upgrade::Incremental {
                        first_step: workload.predict(&path, &spec, false)?.1,
                        surge_percent: u32::deserialize(surge).unwrap_or(100).clamp(1, 100),
                    }
                }
                _ => Upgrade::NewCluster,
            };
        }
        Ok(workload)
    }

    fn predict(
        &self,
        path: &str,
        spec: &Value,
        submitter: bool,
    ) -> Result<(Cluster, Vec<Predicted>), String> {
        let metadata = ObjectMeta {
            name: Some(self.meta.name.clone()),
            ..ObjectMeta::default()
        };
        let cluster = Cluster::read(&DynamicObject {
            types: None,
            metadata,
            data: json!({"spec": spec}),
        });
        if let Some(problem) = &cluster.unreadable {
            let problem =
                problem.replace("expected i32", "expected a whole number below 2147483648");
            return Err(format!("{path}{}", problem.trim_start_matches("spec")));
        }
        if let Some(excess) = cluster.excess() {
            return Err(format!(
                "{path}.workerGroupSpecs: {excess}. Lower replicas or numOfHosts, or use fewer groups"
            ));
        }
        let pods =
            predict(&cluster, spec, submitter).map_err(|invalid| format!("{path}.{invalid}"))?;
        Ok((cluster, pods))
    }

    pub fn pod_sets(&self) -> Vec<PodSet> {
        let groups = self.pods.iter().filter(|group| group.count > 0);
        pod_sets(groups.map(|group| (group.shape_id.as_str(), &group.shape, group.count)))
    }

    /// Adds the accelerators that its pods claim by these templates.
    pub fn count_devices(&mut self, templates: &ClaimTemplates) {
        let first_step = match &mut self.upgrade {
            Upgrade::Incremental { first_step, .. } => first_step.as_mut_slice(),
            Upgrade::None | Upgrade::NewCluster => &mut [],
        };
        for group in self.pods.iter_mut().chain(first_step) {
            let claimed = group.shape.claimed_devices(templates);
            group.shape.resources.add(&claimed, 1);
            group.shape_id = group.shape.id();
        }
    }

    pub fn gang(&self) -> Option<&Gang> {
        self.pods.iter().find_map(|group| group.gang.as_ref())
    }

    /// The request that a pod template names.
    pub fn consumed_request(&self) -> Option<&String> {
        let annotations = &self.pod_annotations;
        annotations
            .get(names::CONSUME)
            .or(annotations.get(names::LEGACY_CONSUME))
    }

    pub fn volumes_made_by_kuberay(&self) -> BTreeSet<String> {
        [gcs_volume(&self.meta.name)].into()
    }
}

/// The path of the object that holds the cluster's spec, and the field in it.
fn cluster_spec_path(kind: Kind, object: &Value) -> (&'static str, &'static str) {
    match kind {
        // Versions after KubeRay 1.7 give the job template a metadata and a spec.
        Kind::RayCronJob if object["spec"]["jobTemplate"]["spec"].is_object() => {
            ("/spec/jobTemplate/spec", "/rayClusterSpec")
        }
        Kind::RayCronJob => ("/spec/jobTemplate", "/rayClusterSpec"),
        Kind::RayJob => ("/spec", "/rayClusterSpec"),
        Kind::RayService => ("/spec", "/rayClusterConfig"),
        _ => ("/spec", ""),
    }
}

fn groups(spec: &Value) -> impl Iterator<Item = &Value> {
    let workers = items(&spec["workerGroupSpecs"]);
    workers.chain([&spec["headGroupSpec"]])
}

/// A ConfigMap or a Secret may have any variable.
fn undrained_groups(spec: &Value) -> Vec<String> {
    let drains = |ray: &Value| {
        items(&ray["env"]).any(|variable| variable["name"] == DRAIN_TIMEOUT)
            || items(&ray["envFrom"]).next().is_some()
    };
    let undrained =
        groups(spec).filter(|group| !drains(&group["template"]["spec"]["containers"][0]));
    undrained
        .filter_map(|group| Some(group["groupName"].as_str()?.to_owned()))
        .collect()
}

fn drop_from_groups(spec: &mut Value, field: &str, when: impl Fn(&Value) -> bool) {
    let groups = spec
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for group in groups.filter_map(Value::as_object_mut) {
        group.retain(|name, value| name != field || !when(value));
    }
}

/// What a reader of the plan should know about this workload in particular.
fn notes(kind: Kind, parent: &Value, spec: &Value) -> Vec<String> {
    let is_job = matches!(kind, Kind::RayJob | Kind::RayCronJob);
    [
        (
            [&parent["suspend"], &spec["suspend"], &spec["idleSuspend"]].contains(&&Value::Bool(true)),
            "It is suspended. This is what it asks for when it resumes.",
        ),
        (
            parent["managedBy"] == MULTIKUEUE,
            "MultiKueue manages it: the requests are made on the worker cluster.",
        ),
        (kind == Kind::RayCronJob, "Each run asks for this."),
        (
            is_job && submitter(parent).is_some(),
"The submitter Job is not held. A start with accelerators also asks for its room.",
        ),
        (
            spec["enableInTreeAutoscaling"] == true,
            "This is the start. Workers that Ray's autoscaler adds are requested as they come.",
        ),
        (
            groups(spec).any(|group| group["template"]["spec"]["runtimeClassName"].is_string()),
            "A RuntimeClass may add overhead, selectors and tolerations, which only the real pods show.",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}
