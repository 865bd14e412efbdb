//! What `decide` returns.

use std::sync::Arc;
use std::time::Duration;

use crate::ledger::Tenure;
use crate::model::attempts::Attempts;
use crate::model::claim::Status;
use crate::model::condition::Condition;
use crate::model::domain::Domain;
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Consumes, PodAdditions};
use crate::model::time::Moment;
use crate::provision::reserve::{NewClaimTemplate, NewPlaceholder, Placeholder};
use crate::provision::{NewRequest, NewTemplate};
use crate::ray::pod::Pod;
use crate::schedule::Want;

/// The shell stores `status` under the claim's resourceVersion, or checks that version if there is
/// nothing to store. Only then does it make `writes`, in order, up to the first that fails.
#[derive(Debug, Default)]
pub struct Decision {
    /// The claim's new status, if it changed.
    pub status: Option<Status>,
    pub writes: Vec<Write>,
    /// raygate's conditions on the RayCluster, if they changed.
    pub conditions: Option<Vec<Condition>>,
    pub events: Vec<Explanation>,
    /// Each with its class. They count once `status` is stored.
    pub measures: Vec<(ClassName, Measure)>,
    /// The writes would do harm if the cluster's spec or opt-in were stale, so both are read again.
    pub needs_fresh_lineage: bool,
    /// Requests that `status` forgets and that no cache has shown. It is stored only if a fresh read
    /// finds none: were a deletion then to fail, nothing would remember the request, and its
    /// successor would ask for the same pods.
    pub presumed_absent: Vec<String>,
    pub wake_at: Option<Moment>,
    /// What it tells the planner.
    pub wants: Vec<Want>,
    /// What it tells the ledger.
    pub tenure: Tenure,
    /// By class, the accelerators that are granted to it and cannot work yet.
    pub idle: Vec<(ClassName, u32)>,
}

impl Decision {
    pub(super) fn only(writes: Vec<Write>) -> Self {
        Self {
            writes,
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClassName {
    /// A tenant may have chosen it.
    Name(String),
    Label(String),
}

impl ClassName {
    pub fn of(attempts: &Attempts) -> Self {
        let attempt = &attempts.current;
        attempt
            .label
            .clone()
            .map_or_else(|| Self::Name(attempt.class.clone()), Self::Label)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    /// With the time since the round opened.
    Granted(Duration),
    /// With the time since the release.
    Placed(Duration),
    /// All the pods of a start are placed. With the time since it opened.
    Started(Duration),
    /// A refusal or a failure.
    Denied(Reason),
    /// Pods were taken off their nodes, by it or from it.
    Evicted(Reason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    CreateClaim,
    DeleteClaim,
    CreateTemplate(NewTemplate),
    DeleteTemplate(String),
    CreateRequest(NewRequest),
    DeleteRequest(String),
    CreatePlaceholders(Vec<NewPlaceholder>),
    CreateClaimTemplate(NewClaimTemplate),
    /// With no grace, so that their room is free at once.
    DeletePlaceholders(Vec<Arc<Placeholder>>),
    Nominate(Vec<Nomination>),
    /// The pods of one write may be patched side by side.
    Ungate(Vec<Ungate>),
    /// Removes the consume annotations, so that ordinary autoscaling sees the pods.
    HandOver(Vec<Arc<Pod>>),
    /// The same, and the pods no longer belong to a round.
    LetGo(Vec<Arc<Pod>>),
    /// Deletes pods provided that they have not changed, and so still have no node, or have still not run.
    Discard(Vec<Arc<Pod>>),
    /// Deletes the pods of a failed start or an ended job, wherever they are.
    GiveBack(Vec<Arc<Pod>>),
    /// Evicts these workers of its service's old cluster, one after the other.
    Evict(Vec<Arc<Pod>>),
    /// Makes KubeRay forget the pending cluster, which is this one.
    CancelUpgrade,
    Suspend,
    Resume,
    FailJob,
    /// Sets `raygate.dev/quota-turn` to this.
    WakeKubeRay(String),
}

impl Write {
    /// `None` if there are no pods.
    pub(super) fn for_pods<'a>(
        write: fn(Vec<Arc<Pod>>) -> Self,
        pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    ) -> Option<Self> {
        let pods: Vec<_> = pods.into_iter().cloned().collect();
        (!pods.is_empty()).then(|| write(pods))
    }

    pub(super) fn new_placeholders(&self) -> &[NewPlaceholder] {
        if let Self::CreatePlaceholders(new) = self {
            new
        } else {
            &[]
        }
    }

    pub(super) fn nominations(&self) -> &[Nomination] {
        if let Self::Nominate(pods) = self {
            pods
        } else {
            &[]
        }
    }

    pub fn deletes_pods(&self) -> bool {
        matches!(self, Self::Discard(_) | Self::GiveBack(_) | Self::Evict(_))
    }
}

/// The scheduler keeps room on a pod's nominated node from every pod of no higher priority.
#[derive(Clone, Debug, PartialEq)]
pub struct Nomination {
    pub pod: Arc<Pod>,
    /// `None` takes a nomination back.
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ungate {
    pub pod: Arc<Pod>,
    pub round: Option<String>,
    pub consumes: Option<Consumes>,
    pub additions: PodAdditions,
}

impl Ungate {
    /// Removes the gate and adds nothing.
    pub fn plain(pod: &Arc<Pod>) -> Self {
        Self {
            pod: pod.clone(),
            round: None,
            consumes: None,
            additions: PodAdditions::default(),
        }
    }

    pub fn within(mut self, domain: Option<&Domain>) -> Self {
        let label = domain.map(|domain| (domain.key.clone(), domain.value.clone()));
        self.additions.node_selector.extend(label);
        self
    }
}
