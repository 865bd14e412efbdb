//! What the autoscalers tell of machines that are no Node yet, or never became one.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;

use crate::model::condition::{self, Condition};
use crate::model::json::text;
use crate::model::meta::Meta;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::names::{NODE_POOL, clip};

/// A Karpenter NodeClaim. It names no pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub pool: String,
    pub created: Moment,
    /// What the pods that it was made for add up to.
    pub requests: Resources,
    pub stage: LaunchStage,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum LaunchStage {
    #[default]
    Asked,
    /// The cloud gave no machine. With its words, if the NodeClaim has them.
    Failed(Option<String>),
    /// There is a machine, and it takes no pod yet.
    Launched,
    Done,
}

impl Launch {
    pub fn read(object: &DynamicObject) -> Self {
        let meta = Meta::read(&object.metadata);
        let conditions = Condition::read_all(&object.data);
        let launched = condition::find(&conditions, "Launched");
        let stage = match launched.map(|launched| (launched.is_true(), &launched.why)) {
            Some((true, _)) if meta.deleting || condition::holds(&conditions, "Initialized") => {
                LaunchStage::Done
            }
            Some((true, _)) => LaunchStage::Launched,
            Some((false, why)) if why.reason.to_string() != "AwaitingReconciliation" => {
                LaunchStage::Failed(Some(clip(&why.message, 200)))
            }
            // In a stock-out Karpenter deletes it, and records no condition.
            _ if meta.deleting => LaunchStage::Failed(None),
            _ => LaunchStage::Asked,
        };
        let requests = Resources::deserialize(&object.data["spec"]["resources"]["requests"]);
        Self {
            pool: object.labels().get(NODE_POOL).cloned().unwrap_or_default(),
            created: meta.created,
            requests: requests.unwrap_or_default(),
            stage,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.stage, LaunchStage::Failed(_))
    }

    pub fn has_machine(&self) -> bool {
        matches!(self.stage, LaunchStage::Launched | LaunchStage::Done)
    }
}

/// From Cluster Autoscaler's status. It does not say which pods a node group suits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeGroups {
    pub are_growing: bool,
    /// Each group that it leaves alone after a failed scale-up, with the cloud's error code.
    pub in_backoff: Vec<String>,
}

impl NodeGroups {
    pub fn read(config_map: &DynamicObject) -> Self {
        let status = text(&config_map.data["data"]["status"]);
        // It is rewritten in every loop, and can have a thousand groups. Only those that may matter are parsed.
        let with = |wanted: &'static str| {
            let entries = status
                .split("\n- ")
                .skip(1)
                .filter(move |entry| entry.contains(wanted));
            let groups = entries
                .filter_map(|entry| serde_saphyr::from_str::<Value>(&format!("  {entry}")).ok());
            groups.filter(move |group| group["scaleUp"]["status"] == wanted)
        };
        let describe = |group: Value| {
            // On GCE a name is a URL.
            let name = group["name"].as_str()?.rsplit('/').next()?;
            let code = group["scaleUp"]["backoffInfo"]["errorCode"].as_str();
            Some(clip(
                &code.map_or(name.to_owned(), |code| format!("{name} ({code})")),
                120,
            ))
        };
        Self {
            are_growing: with("InProgress").next().is_some(),
            in_backoff: with("Backoff").filter_map(describe).collect(),
        }
    }
}
