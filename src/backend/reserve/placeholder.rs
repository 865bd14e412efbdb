//! What is kept of a placeholder, and of what autoscalers say about it.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use crate::model::Strings;
use crate::model::condition::{self, Condition};
use crate::model::fleet::Tenant;
use crate::model::footprint::Footprint;
use crate::model::meta::{Key, Meta};
use crate::model::request::Words;
use crate::model::time::Moment;
use crate::names::{self, clip};

#[derive(Clone, Debug, PartialEq)]
pub struct Placeholder {
    pub meta: Meta,
    /// The RayCluster that it holds room for. Empty if it names none.
    pub cluster: Key,
    pub round: String,
    pub request: String,
    pub shape_id: String,
    pub footprint: Arc<Footprint>,
    pub node: Option<String>,
    pub stage: Stage,
    /// What the scheduler or the kubelet says is wrong.
    pub trouble: Option<Words>,
    pub started: Option<Moment>,
    /// The latest of each autoscaler.
    pub notices: Vec<Notice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The scheduler has yet to look at it.
    New,
    Unschedulable,
    /// It has a node, or is preempting for one.
    Starting,
    Running,
    /// Its `activeDeadlineSeconds` have passed.
    Expired,
    Failed,
}

/// An autoscaler's Event about a pod that has no node.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub pod_uid: String,
    pub autoscaler: String,
    pub at: Moment,
    pub is_karpenters: bool,
    pub is_refusal: bool,
    /// Whether it tells of a node that did not exist.
    pub is_purchase: bool,
    pub words: Words,
}

fn words(reason: &Value, message: &Value) -> Words {
    Words {
        reason: clip(reason.as_str().unwrap_or_default(), 100),
        message: clip(message.as_str().unwrap_or_default(), 300),
    }
}

impl Placeholder {
    pub fn read(object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let label = |key: &str| object.labels().get(key).cloned().unwrap_or_default();
        let cluster = object.annotations().get(names::HOLDS_FOR);
        let (namespace, name) = cluster
            .and_then(|cluster| cluster.split_once('/'))
            .unwrap_or_default();
        let (stage, trouble) = stage(&object.data);
        let devices = object.annotations().get(names::DEVICES);
        let devices = devices
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        let footprint = Footprint::read(&Strings::new(), spec).unwrap_or_default();
        Self {
            meta: Meta::read(&object.metadata),
            cluster: Key::new(namespace, name),
            round: label(names::ROUND),
            request: label(names::PLACEHOLDER),
            shape_id: label(names::SHAPE),
            footprint: Arc::new(footprint.changed(|shape| shape.resources.add(&devices, 1))),
            node: spec["nodeName"].as_str().map(str::to_owned),
            stage,
            trouble,
            started: Moment::deserialize(&status["startTime"]).ok(),
            notices: Vec::new(),
        }
    }

    /// `None` once it has ended.
    pub fn as_tenant(&self) -> Option<Tenant> {
        (!matches!(self.stage, Stage::Expired | Stage::Failed)).then(|| Tenant {
            cluster: self.cluster.clone(),
            footprint: self.footprint.clone(),
            node: self.node.clone(),
            reserves_for: Some(self.round.clone()),
            is_leaving: false,
        })
    }
}

fn stage(pod: &Value) -> (Stage, Option<Words>) {
    let status = &pod["status"];
    let has_node = pod["spec"]["nodeName"].is_string() || status["nominatedNodeName"].is_string();
    match status["phase"].as_str() {
        Some("Failed") if status["reason"] == "DeadlineExceeded" => (Stage::Expired, None),
        Some("Failed" | "Succeeded") => {
            let why = words(&status["reason"], &status["message"]);
            (Stage::Failed, Some(why))
        }
        Some("Running") => (Stage::Running, None),
        _ if has_node => {
            let waiting = &status["containerStatuses"][0]["state"]["waiting"];
            let why = words(&waiting["reason"], &waiting["message"]);
            (
                Stage::Starting,
                Some(why).filter(|why| !why.message.is_empty()),
            )
        }
        _ => {
            let conditions = Condition::read_all(pod);
            match condition::find(&conditions, "PodScheduled").filter(|found| !found.is_true()) {
                Some(found) => {
                    let why = words(&"Unschedulable".into(), &found.why.message.as_str().into());
                    (Stage::Unschedulable, Some(why))
                }
                None => (Stage::New, None),
            }
        }
    }
}

/// Karpenter gives a cause for each of its NodePools, in no order. Most only say that the pool is
/// meant for other pods.
fn to_the_point(message: &Value) -> Value {
    let is_about_other_pods = |cause: &&str| {
        cause.contains("incompatible requirements") || cause.contains("did not tolerate")
    };
    let causes = message.as_str().unwrap_or_default().split("; ");
    let (others, own): (Vec<&str>, Vec<&str>) = causes.partition(is_about_other_pods);
    let mut kept = if own.is_empty() { others } else { own };
    kept.sort_unstable();
    kept.join("; ").into()
}

impl Notice {
    /// `None` for any other Event.
    pub fn read(event: &DynamicObject) -> Option<Self> {
        let data = &event.data;
        let reporters = [&data["source"]["component"], &data["reportingComponent"]];
        let autoscaler = reporters.into_iter().find_map(Value::as_str)?;
        let words = words(&data["reason"], &to_the_point(&data["message"]));
        // Clouds rename Karpenter, and schedulers too.
        let said = data["message"].as_str().unwrap_or_default();
        let is_karpenters =
            autoscaler.contains("karpenter") || said.starts_with("Failed to schedule pod,");
        let (is_refusal, is_purchase) = match words.reason.as_str() {
            "TriggeredScaleUp" => (false, true),
            "NotTriggerScaleUp" => (true, false),
            // Karpenter also nominates nodes that exist.
            "Nominated" => (false, !words.message.contains(" node/")),
            // Karpenter shares this reason with the scheduler.
            "FailedScheduling" if is_karpenters => (true, false),
            _ => return None,
        };
        let created = Meta::read(&event.metadata).created;
        Some(Self {
            pod_uid: data["involvedObject"]["uid"].as_str()?.to_owned(),
            autoscaler: autoscaler.to_owned(),
            at: Moment::deserialize(&data["lastTimestamp"]).unwrap_or(created),
            is_karpenters,
            is_refusal,
            is_purchase,
            words,
        })
    }
}
