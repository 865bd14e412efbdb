//! What is kept of a placeholder, and of what autoscalers say about it.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use crate::ledger::{Lodger, Stay, Use};
use crate::model::Strings;
use crate::model::condition::{self, Condition};
use crate::model::footprint::Footprint;
use crate::model::json::{items, text};
use crate::model::meta::{Key, Meta};
use crate::model::request::{STOCK_OUT, Words};
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::{self};

/// What autoscalers say when the cloud has no machine.
const SOLD_OUT: [&str; 3] = [
    "in backoff after failed scale-up",
    "no instance type has the required offering",
    "had enough resources, had a required offering",
];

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
    /// The only node that it may have.
    pub pinned_to: Option<String>,
    /// No autoscaler buys a node for it.
    pub is_for_free_room: bool,
    /// The scheduler is evicting others for it.
    pub is_nominated: bool,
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
    /// It has a node.
    Starting,
    Running,
    /// Its `activeDeadlineSeconds` have passed.
    Expired,
    Failed,
}

/// An autoscaler's Event about a pod that has no node.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Notice {
    pub pod_uid: String,
    pub autoscaler: String,
    pub at: Moment,
    pub is_karpenters: bool,
    pub is_refusal: bool,
    /// Whether it promises a node that did not exist, or an earlier Event did.
    pub is_of_new_node: bool,
    /// Karpenter takes the pod for another autoscaler's.
    pub suits_no_pool: bool,
    pub words: Words,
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
            pinned_to: object.annotations().get(names::PINNED_TO).cloned(),
            is_for_free_room: object.annotations().contains_key(names::CONSUME),
            is_nominated: !text(&status["nominatedNodeName"]).is_empty(),
            stage,
            trouble,
            started: Moment::deserialize(&status["startTime"])
                .ok()
                .or_else(|| bound_at(&object.data)),
            notices: Vec::new(),
        }
    }

    pub fn shape(&self) -> &Shape {
        self.footprint.as_shape()
    }

    /// Whether it has a node, or an autoscaler's promise of one.
    pub fn is_promised(&self) -> bool {
        let is_bought_for =
            self.pinned_to.is_none() && self.notices.iter().any(|notice| !notice.is_refusal);
        self.node.is_some() || self.is_nominated || is_bought_for
    }

    pub fn awaits_new_node(&self) -> bool {
        let is_open = |notice: &Notice| notice.is_of_new_node && !notice.is_refusal;
        self.node.is_none() && self.notices.iter().any(is_open)
    }

    /// Whether its container cannot be created.
    pub fn is_blocked(&self) -> bool {
        self.trouble.as_ref().is_some_and(Words::is_of_start_error)
    }

    /// Its account in the ledger.
    pub fn lodger(&self) -> Option<Lodger> {
        let node = self
            .node
            .as_ref()
            .filter(|_| !matches!(self.stage, Stage::Expired | Stage::Failed))?;
        let (namespace, shape) = (&self.cluster.namespace, self.shape());
        Some(Lodger::new(node, namespace, shape, Stay::Placeholder).used_for(Use::Placeholder))
    }

    pub fn moved_at(&self) -> Moment {
        self.started.unwrap_or(self.meta.created)
    }
}

fn bound_at(pod: &Value) -> Option<Moment> {
    let is_bound = |found: &&Value| found["type"] == "PodScheduled" && found["status"] == "True";
    let scheduled = items(&pod["status"]["conditions"]).find(is_bound)?;
    Moment::deserialize(&scheduled["lastTransitionTime"]).ok()
}

fn stage(pod: &Value) -> (Stage, Option<Words>) {
    let status = &pod["status"];
    match status["phase"].as_str() {
        Some("Failed") if status["reason"] == "DeadlineExceeded" => (Stage::Expired, None),
        Some("Failed" | "Succeeded") => (Stage::Failed, Some(Words::read(status))),
        Some("Running") => (Stage::Running, None),
        _ if pod["spec"]["nodeName"].is_string() => {
            let why = Words::read(&status["containerStatuses"][0]["state"]["waiting"]);
            let is_telling = !why.message.is_empty() || why.is_of_start_error();
            (Stage::Starting, is_telling.then_some(why))
        }
        _ => {
            let conditions = Condition::read_all(pod);
            match condition::find(&conditions, "PodScheduled").filter(|found| !found.is_true()) {
                Some(found) => {
                    let why = Words::new("Unschedulable", &found.why.message);
                    (Stage::Unschedulable, Some(why))
                }
                None => (Stage::New, None),
            }
        }
    }
}

fn is_about_other_pods(cause: &str) -> bool {
    cause.contains("incompatible requirements") || cause.contains("did not tolerate")
}

/// Karpenter gives a cause for each of its NodePools, in no order. Most only say that the pool is
/// meant for other pods.
fn to_the_point(message: &str) -> String {
    let causes = message.split("; ");
    let (others, own): (Vec<&str>, Vec<&str>) =
        causes.partition(|cause| is_about_other_pods(cause));
    let mut kept = if own.is_empty() { others } else { own };
    kept.sort_unstable();
    kept.join("; ")
}

impl Notice {
    /// `None` for any other Event.
    pub fn read(event: &DynamicObject) -> Option<Self> {
        let data = &event.data;
        let reporters = [&data["source"]["component"], &data["reportingComponent"]];
        let autoscaler = reporters.into_iter().find_map(Value::as_str)?;
        let said = text(&data["message"]);
        let mut words = Words::new(data["reason"].as_str()?, &to_the_point(said));
        // Clouds rename Karpenter, and schedulers too.
        let is_karpenters =
            autoscaler.contains("karpenter") || said.starts_with("Failed to schedule pod,");
        let (is_refusal, is_of_new_node) = match words.reason.as_str() {
            "TriggeredScaleUp" => (false, true),
            "NotTriggerScaleUp" => (true, false),
            // Karpenter also nominates nodes that exist.
            "Nominated" => (false, !words.message.contains(" node/")),
            // Karpenter shares this reason with the scheduler.
            "FailedScheduling" if is_karpenters => (true, false),
            _ => return None,
        };
        if is_refusal && SOLD_OUT.iter().any(|phrase| said.contains(phrase)) {
            STOCK_OUT.clone_into(&mut words.reason);
        }
        let created = Meta::read(&event.metadata).created;
        Some(Self {
            pod_uid: data["involvedObject"]["uid"].as_str()?.to_owned(),
            autoscaler: autoscaler.to_owned(),
            at: Moment::deserialize(&data["lastTimestamp"]).unwrap_or(created),
            is_karpenters,
            is_refusal,
            is_of_new_node,
            suits_no_pool: said.split("; ").all(is_about_other_pods),
            words,
        })
    }
}
