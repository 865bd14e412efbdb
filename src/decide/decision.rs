//! What `decide` returns.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Toleration;

use crate::api::Strings;
use crate::api::claim::ClaimStatus;
use crate::api::condition::{Condition, Standing};
use crate::api::pod::{Consumes, Pod};
use crate::api::time::Moment;
use crate::demand::Shape;

/// The shell stores `status` under the claim's resourceVersion, or checks that version if there is nothing
/// to store, and only then makes `writes`, in order, up to the first that fails.
#[derive(Debug, Default)]
pub struct Decision {
    /// The claim's new status, if it changed.
    pub status: Option<ClaimStatus>,
    pub writes: Vec<Write>,
    /// raygate's conditions on the RayCluster, if they changed.
    pub conditions: Option<Vec<Condition>>,
    pub events: Vec<Standing>,
    /// Each with its class. They count once `status` is stored.
    pub measures: Vec<(String, Measure)>,
    /// The writes would do harm if the cluster's spec or opt-in were stale, so both are read again first.
    pub needs_fresh_lineage: bool,
    /// Requests that `status` forgets and that no cache has shown. It is stored only if a fresh read finds none: were
    /// a deletion then to fail, nothing would remember the request, and its successor would ask for the same pods.
    pub presumed_absent: Vec<String>,
    pub wake_at: Option<Moment>,
    pub turn: Turn,
    /// It awaits an answer that is due within a loop of the autoscaler.
    pub keeps_turn: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    /// With the time since the round opened.
    Granted(Duration),
    /// With the time since the release.
    Placed(Duration),
    /// A refusal or a failure, by its reason.
    Denied(String),
}

/// A cluster's interest in repeating a refused request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    #[default]
    None,
    /// It would ask again if another cluster freed room.
    IfFreed,
    Wanted,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    CreateClaim,
    DeleteClaim,
    CreateTemplate {
        name: String,
        shape: Box<Shape>,
        request: String,
    },
    DeleteTemplate(String),
    CreateRequest(NewRequest),
    DeleteRequest(String),
    /// The pods of one write may be patched side by side.
    Ungate(Vec<Ungate>),
    /// Removes the consume annotations, so that ordinary autoscaling sees the pods.
    HandOver(Vec<Arc<Pod>>),
    /// The same, and the pods no longer belong to a round.
    LetGo(Vec<Arc<Pod>>),
    /// Deletes pods provided that they have not changed, and so still have no node.
    Discard(Vec<Arc<Pod>>),
    /// Deletes the workers of a failed start, wherever they are.
    GiveBack(Vec<Arc<Pod>>),
    Suspend,
    Resume,
    FailJob,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewRequest {
    pub name: String,
    pub class: String,
    pub parameters: Strings,
    /// Template names with their counts.
    pub pod_sets: Vec<(String, u32)>,
    pub fingerprint: String,
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ungate {
    pub pod: Arc<Pod>,
    pub round: Option<String>,
    pub consumes: Option<Consumes>,
    pub node_selector: Strings,
    pub tolerations: Vec<Toleration>,
}

impl Ungate {
    /// Removes the gate and adds nothing.
    pub fn plain(pod: &Arc<Pod>) -> Self {
        Self {
            pod: pod.clone(),
            round: None,
            consumes: None,
            node_selector: Strings::new(),
            tolerations: Vec::new(),
        }
    }
}

impl Write {
    pub fn for_pods<'a>(
        write: fn(Vec<Arc<Pod>>) -> Self,
        pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    ) -> Option<Self> {
        let pods: Vec<_> = pods.into_iter().cloned().collect();
        (!pods.is_empty()).then(|| write(pods))
    }

    pub fn is_destructive(&self) -> bool {
        matches!(self, Self::Discard(_) | Self::GiveBack(_))
    }
}
