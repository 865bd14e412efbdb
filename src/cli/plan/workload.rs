//! A Ray object of the input, and the pods that KubeRay would make for it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use crate::model::Strings;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::names::is_dns_name;
use crate::ray::cluster::{Cluster, MULTIKUEUE};
use crate::ray::predict::{Predicted, predict};

pub struct Workload {
    pub place: String,
    pub kind: Kind,
    pub meta: Meta,
    pub annotations: Strings,
    /// Empty if it makes no cluster.
    pub pods: Vec<Predicted>,
    pub accelerated: bool,
    pub upgrade: Upgrade,
    pub notes: Vec<String>,
}

pub enum Upgrade {
    None,
    NewCluster,
    /// With the pods that the pending cluster starts with.
    Incremental(Vec<Predicted>),
}

impl Workload {
    pub fn read(kind: Kind, place: String, mut object: DynamicObject) -> Result<Self> {
        let name = object.name_any().trim_end_matches('-').to_owned();
        ensure!(!name.is_empty(), "metadata.name is missing");
        ensure!(
            is_dns_name(&name),
            "metadata.name: {name:?} is not a valid name: use lower-case letters, digits, - and ."
        );
        object.metadata.name = Some(name);
        let mut workload = Self {
            place,
            kind,
            meta: Meta::read(&object.metadata),
            annotations: object.annotations().clone(),
            pods: Vec::new(),
            accelerated: false,
            upgrade: Upgrade::None,
            notes: Vec::new(),
        };
        let (parent_path, field) = match kind {
            // Versions after KubeRay 1.7 give the job template a metadata and a spec.
            Kind::RayCronJob if object.data["spec"]["jobTemplate"]["spec"].is_object() => {
                ("/spec/jobTemplate/spec", "/rayClusterSpec")
            }
            Kind::RayCronJob => ("/spec/jobTemplate", "/rayClusterSpec"),
            Kind::RayJob => ("/spec", "/rayClusterSpec"),
            Kind::RayService => ("/spec", "/rayClusterConfig"),
            _ => ("/spec", ""),
        };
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
        let mut spec = parent
            .pointer(field)
            .filter(|spec| spec.is_object())
            .with_context(|| format!("{path} is missing"))?
            .clone();
        if kind != Kind::RayCluster {
            // KubeRay's client omits a zero when it creates the child, which then gets the default.
            drop_from_groups(&mut spec, "numOfHosts", |hosts| *hosts == 0);
        }
        let submitter = kind != Kind::RayCluster && parent["submissionMode"] == "SidecarMode";
        let (cluster, pods) = workload.predict(&path, &spec, submitter)?;
        (workload.pods, workload.accelerated) = (pods, cluster.is_accelerated());
        workload.notes = notes(kind, parent, &spec);
        if kind == Kind::RayService {
            workload.upgrade = match parent["upgradeStrategy"]["type"].as_str() {
                Some("None") => Upgrade::None,
                Some("NewClusterWithIncrementalUpgrade") => {
                    drop_from_groups(&mut spec, "replicas", |_| true);
                    Upgrade::Incremental(workload.predict(&path, &spec, false)?.1)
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
    ) -> Result<(Cluster, Vec<Predicted>)> {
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
            bail!("{path}{}", problem.trim_start_matches("spec"));
        }
        if let Some(excess) = cluster.excess() {
            bail!(
                "{path}.workerGroupSpecs: {excess}. Lower replicas or numOfHosts, or use fewer groups"
            );
        }
        let pods =
            predict(&cluster, spec, submitter).map_err(|invalid| anyhow!("{path}.{invalid}"))?;
        Ok((cluster, pods))
    }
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
    let groups = || {
        spec["workerGroupSpecs"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&spec["headGroupSpec"]])
    };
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
            is_job && parent["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode"),
            "The submitter Job is not held and not requested.",
        ),
        (
            spec["enableInTreeAutoscaling"] == true,
            "This is the start. Workers that Ray's autoscaler adds are requested as they come.",
        ),
        (
            groups().any(|group| group["template"]["spec"]["runtimeClassName"].is_string()),
            "A RuntimeClass may add overhead, selectors and tolerations, which only the real pods show.",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}
