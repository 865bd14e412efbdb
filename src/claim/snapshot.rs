//! Everything that a decision may depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::claim::terms::Install;
use crate::ledger::Fleet;
use crate::model::claim::Claim;
use crate::model::devices::ClaimTemplates;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::nodes::SeenOnNodes;
use crate::model::priority::Priorities;
use crate::model::quota::Quotas;
use crate::model::request::Words;
use crate::model::terms::Policy;
use crate::model::upgrade::Budget;
use crate::model::volume::Reaches;
use crate::provision::RequestObject;
use crate::provision::auto::Attention;
use crate::provision::reserve::Placeholder;
use crate::ray::lineage::Lineage;
use crate::ray::pod::Pod;
use crate::schedule::Verdicts;
use crate::schedule::quota::Peer;

/// One cluster as the caches show it. Each kind may lag behind the others.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub lineage: Lineage,
    /// The CapacityPolicy that the opt-in names, or why it is unreadable.
    pub policy: Option<Arc<Result<Policy, String>>>,
    pub claim: Option<Arc<Claim>>,
    pub pods: Vec<Arc<Pod>>,
    pub requests: Vec<Arc<RequestObject>>,
    pub templates: Vec<Arc<Meta>>,
    pub placeholders: Vec<Arc<Placeholder>>,
    /// Kinds that the API server does not serve.
    pub absent: BTreeSet<Kind>,
    /// The PersistentVolumeClaims of the namespace. `None` if its pods use none, or raygate may not read them.
    pub volumes: Option<BTreeSet<String>>,
    /// Of the volumes that its waiting pods use.
    pub reaches: Reaches,
    pub priorities: Arc<Priorities>,
    /// The ResourceQuotas of the namespace.
    pub quotas: Arc<Quotas>,
    /// The other clusters of the namespace. Empty unless one of them, or this one, waits for quota.
    pub peers: Vec<Peer>,
    /// The other clusters of its RayService.
    pub siblings: Vec<Peer>,
    /// The PodDisruptionBudgets of the namespace, by name.
    pub budgets: Arc<BTreeMap<String, Budget>>,
    /// The names of the placeholders whose devices have yet to be freed.
    pub device_holders: BTreeSet<String>,
    /// The ResourceClaimTemplates of the namespace. `None` if raygate cannot read them.
    pub claim_templates: Option<Arc<ClaimTemplates>>,
    /// Those of the placeholders' namespace.
    pub copied_claim_templates: Arc<ClaimTemplates>,
    /// Empty unless some of its pods wait, for their release or their nodes.
    pub fleet: Arc<Fleet>,
    pub attention: Attention,
    /// `None` if raygate may not read nodes.
    pub nodes: Option<Arc<SeenOnNodes>>,
    /// The planner's, for its waiting rounds.
    pub verdicts: Verdicts,
    /// Its job has ended, and the planner has a use for its workers' room.
    pub must_yield: bool,
    /// Its job has ended and would yield, and another that has not ended was sent to it.
    pub has_guest: bool,
    /// An Event about the submitter of its job.
    pub submitter_warning: Option<Words>,
    /// The write of the last decision that the API server refused.
    pub refusal: Option<Denial>,
}

impl Snapshot {
    /// Of a cluster that is gone. No garbage collector finds its placeholders.
    pub fn of_leftovers(placeholders: Vec<Arc<Placeholder>>) -> Self {
        let mut snapshot = Self {
            placeholders,
            ..Self::default()
        };
        Arc::make_mut(&mut snapshot.lineage.cluster).meta.deleting = true;
        snapshot
    }

    /// Drops the ownerless requests and templates that raygate did not make, such as the applied
    /// output of `raygate plan`. They carry its labels too.
    pub fn without_strangers(mut self) -> Self {
        self.requests
            .retain(|request| request.meta.owner.is_some() || !request.claim_uid.is_empty());
        let is_used = |name: &String| {
            self.requests
                .iter()
                .any(|request| request.templates.contains(name))
        };
        self.templates
            .retain(|template| template.owner.is_some() || is_used(&template.name));
        self
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    pub fn head_has_node(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_head() && pod.is_bound())
    }

    /// KubeRay says when a job or a service has work. Anyone may give some to another cluster, once it has a head.
    pub fn may_have_users(&self) -> bool {
        self.lineage.parent().is_none() && self.head_has_node()
    }

    pub fn live_requests(&self) -> impl Iterator<Item = &RequestObject> {
        let requests = self.requests.iter().map(Arc::as_ref);
        requests.filter(|request| !request.meta.deleting)
    }

    pub fn request(&self, name: &str) -> Option<&RequestObject> {
        self.live_requests()
            .find(|request| request.meta.name == name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    /// The request that could not be created, itself or for its template.
    pub request: Option<String>,
    /// It was the claim that could not be created.
    pub is_of_claim: bool,
    pub is_of_eviction: bool,
    pub message: String,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub install: Install,
    pub timers: Timers,
}

/// Waits that follow from how the autoscaler and KubeRay are tuned. `cli::run` describes each.
#[derive(Clone, Copy, Debug)]
pub struct Timers {
    pub no_answer: Duration,
    pub scale_up: Duration,
    pub hand_over: Duration,
    pub scale_down: Duration,
    pub dip: Duration,
    pub collect: Duration,
    pub suspend: Duration,
}

impl Default for Timers {
    fn default() -> Self {
        Self {
            no_answer: Duration::from_mins(2),
            scale_up: Duration::from_mins(1),
            hand_over: Duration::from_mins(2),
            scale_down: Duration::from_mins(20),
            dip: Duration::from_secs(30),
            collect: Duration::from_secs(2),
            suspend: Duration::from_mins(1),
        }
    }
}
