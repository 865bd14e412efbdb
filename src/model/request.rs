//! A round's record of one request for room.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Strings;
use super::pod_set::{Needs, PodSet};
use super::time::Moment;
use crate::model::is_default;
use crate::model::json::text;
use crate::model::refusal::Ceiling;
use crate::names::clip;

/// One ProvisioningRequest, or under the class reserve one set of placeholders, and the answer to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub name: String,
    pub class: String,
    pub asked_at: Moment,
    #[serde(rename = "state")]
    pub answer: Answer,
    /// The autoscaler's own words.
    #[serde(rename = "answer", skip_serializing_if = "Option::is_none")]
    pub words: Option<Words>,
    /// Equal exactly when the autoscaler would be asked the same thing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: String,
    /// The ids of the shapes that it covers.
    #[serde(rename = "shapes", default, skip_serializing_if = "is_default")]
    pub shape_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub templates: Vec<String>,
    #[serde(flatten)]
    pub additions: PodAdditions,
    /// Nodes were bought for its placeholders, and that has yet to be counted.
    #[serde(rename = "bought", default, skip_serializing_if = "is_default")]
    pub has_bought: bool,
    /// Whom its placeholders may preempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evicts: Eviction,
    /// The placeholders that a kubelet has failed: the first eight characters of each UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_pods: Vec<String>,
    /// What a refusal would have shown when it was made. Room may be freed before the answer comes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ceilings: Vec<Ceiling>,
    /// By shape, the nodes for which its pods are nominated at release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seats: BTreeMap<String, Vec<String>>,
    /// It was refused, and has been deleted.
    #[serde(rename = "withdrawn", default, skip_serializing_if = "is_default")]
    pub is_withdrawn: bool,
}

/// Balloons are pods of negative priority, which only keep nodes warm.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Eviction {
    #[default]
    Nobody,
    Balloons,
    Work,
}

/// The reason of a refusal that is the cloud's, and not the autoscaler's.
pub const STOCK_OUT: &str = "StockOut";

const START_ERRORS: [&str; 6] = [
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];

impl Request {
    pub fn preempts(&self) -> bool {
        self.evicts != Eviction::Nobody
    }

    pub fn is_sold_out(&self) -> bool {
        self.words.as_ref().is_some_and(Words::is_of_stock_out)
    }

    pub fn covers(&self, set: &PodSet) -> bool {
        self.shape_ids.contains(&set.shape_id)
    }

    pub fn needs(&self, pod_sets: &[PodSet]) -> Needs {
        Needs::of(pod_sets.iter().filter(|set| self.covers(set)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Answer {
    #[default]
    Unanswered,
    /// The autoscaler has seen it, or a vendor has queued it.
    Accepted,
    /// There is no room now.
    Refused,
    Granted,
    /// It was granted, and the booking has run out.
    Lapsed,
    /// It was granted, and the nodes are being taken back.
    Revoked,
    Failed,
    /// The API server would not create it.
    Rejected,
    /// It no longer exists.
    Withdrawn,
}

impl Answer {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Unanswered | Self::Accepted)
    }

    pub fn is_lost_grant(self) -> bool {
        matches!(self, Self::Lapsed | Self::Revoked)
    }

    pub fn was_granted(self) -> bool {
        self == Self::Granted || self.is_lost_grant()
    }

    /// Whether a pod can no longer get a node through it.
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Revoked | Self::Withdrawn)
    }
}

/// An answer as its giver put it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Words {
    pub reason: String,
    pub message: String,
}

impl Words {
    /// Of a status, a state or an Event.
    pub fn read(raw: &Value) -> Self {
        Self::new(text(&raw["reason"]), text(&raw["message"]))
    }

    pub fn new(reason: &str, message: &str) -> Self {
        Self {
            reason: clip(reason, 100),
            message: clip(message, 400),
        }
    }

    /// Whether a container that waits for this reason needs more than time.
    pub fn is_of_start_error(&self) -> bool {
        START_ERRORS.contains(&self.reason.as_str())
    }

    pub fn is_of_stock_out(&self) -> bool {
        self.reason == STOCK_OUT
    }

    pub fn quoted(&self) -> String {
        format!("It says: {} {}", self.reason, self.message)
    }
}

/// What a pod needs in order to reach its nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAdditions {
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Strings,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Toleration>,
}

/// The annotations by which a pod says that its room comes from a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Consumes {
    pub request: String,
    pub class: String,
}
