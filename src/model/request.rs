//! A round's record of one request for room.

use k8s_openapi::api::core::v1::Toleration;

use super::Strings;
use super::pod_set::{Needs, PodSet};
use super::quantity::Quantity;
use super::time::Moment;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub name: String,
    pub class: String,
    pub asked_at: Moment,
    pub answer: Answer,
    pub words: Option<Words>,
    /// Equal exactly when the autoscaler would be asked the same thing.
    pub fingerprint: String,
    /// The pod sets of its round that it covers.
    pub shape_ids: Vec<String>,
    pub templates: Vec<String>,
    /// Empty until its round is released.
    pub additions: PodAdditions,
    /// Whether nodes were bought for its placeholders, and that has yet to be counted.
    pub has_bought: bool,
    /// The short UIDs of its placeholders that a kubelet has failed.
    pub failed_pods: Vec<String>,
    /// Present once it has been refused and withdrawn.
    pub shortage: Option<Shortage>,
}

/// Why a refused request was withdrawn, which says when it is worth making again.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    /// A NodePool's limit shows that they cannot fit.
    Limit,
    /// Another round's placeholders were in the way of this shape.
    Contention { shape_id: String },
    /// The pods of this shape may fit once other clusters hold less than `below`.
    Rivals { shape_id: String, below: Quantity },
    /// Nothing that raygate can see is in the way of this shape.
    Unexplained { shape_id: String },
    /// A ProvisioningRequest could have been granted room that is kept for an earlier round.
    StoodBack,
}

impl Shortage {
    /// Whether other Ray clusters, or their placeholders, were in the way.
    pub fn blames_others(&self) -> bool {
        matches!(self, Self::Rivals { .. } | Self::Contention { .. })
    }

    pub fn shape_id(&self) -> Option<&str> {
        match self {
            Self::Limit | Self::StoodBack => None,
            Self::Contention { shape_id }
            | Self::Rivals { shape_id, .. }
            | Self::Unexplained { shape_id } => Some(shape_id),
        }
    }
}

/// The reason of a refusal that is the cloud's, and not the autoscaler's.
pub const STOCK_OUT: &str = "StockOut";

impl Request {
    pub fn is_sold_out(&self) -> bool {
        self.words
            .as_ref()
            .is_some_and(|words| words.reason == STOCK_OUT)
    }
    pub fn covers(&self, set: &PodSet) -> bool {
        self.shape_ids.contains(&set.shape_id)
    }

    pub fn needs(&self, pod_sets: &[PodSet]) -> Needs {
        Needs::of(pod_sets.iter().filter(|set| self.covers(set)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    pub reason: String,
    pub message: String,
}

/// What a pod needs in order to reach the nodes of a request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodAdditions {
    pub node_selector: Strings,
    pub tolerations: Vec<Toleration>,
}

/// The annotations by which a pod says that its room comes from a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Consumes {
    pub request: String,
    pub class: String,
}
