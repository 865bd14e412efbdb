//! What a round tells the planner.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::Value;

use super::old_cluster::OldCluster;
use crate::model::Count;
use crate::model::domain::Domain;
use crate::model::meta::Key;
use crate::model::pod_set::PodSet;
use crate::model::quantity::Quantity;
use crate::model::refusal::{Ceiling, Refusal};
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::digest_number;

/// A round whose pods the ledger does not all show on nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Want {
    pub cluster: Key,
    /// Changes with the round's class, pods and refusals. A verdict holds for one question.
    pub question: String,
    pub rank: Rank,
    pub opened_at: Moment,
    pub overtake_for: Duration,
    pub footing: Footing,
    /// Work has been evicted for it, which must not be in vain.
    pub has_evicted: bool,
    pub means: Means,
    /// One for each domain, the preferred first. A round that asks does so in the first.
    pub ways: Vec<Way>,
    /// Present for a service with several workers: the nodes of those that run.
    pub service_nodes: Option<Vec<String>>,
    /// Present for a service's upgrade, unless it has yet to hear whether nodes can be bought.
    pub old_cluster: Option<OldCluster>,
}

/// The least goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// Whether it replaces lost pods, and its priority.
    pub urgency: Reverse<(bool, i64)>,
    /// When its wait began. That may be known only to the second, so its cluster's age settles a tie.
    pub age: (Moment, Moment),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Footing {
    #[default]
    Waiting,
    /// It has asked since then, and has been promised too little to be worth keeping.
    Asking(Moment),
    /// It keeps what it has been promised, and has asked since then for pods that it must still compete for.
    HalfWay(Moment),
    /// It has been granted room, or nodes are bought or pods evicted for it. No other round comes before it.
    Committed,
    /// Its pods replace lost ones, and have been released.
    Returning,
    /// The API server refuses its cluster's writes, so it goes last.
    Stalled,
    /// Its class rests. It goes last too, and takes only room that is there.
    Resting,
}

/// How its class gets room.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Means {
    /// Equal for rounds that an autoscaler would answer alike.
    pub class_key: String,
    pub pace: Pace,
    pub buys_nodes: bool,
    /// Whether it takes nodes that exist with placeholders, whatever it does to buy.
    pub has_placeholders: bool,
    /// Whether the ledger knows all that decides where its pods can run.
    pub is_exact: bool,
    /// Whether its pods would rather choose their own nodes.
    pub has_preferences: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    /// One answer in each loop of the autoscaler, so clusters take turns.
    OnePerLoop,
    /// A request waits in someone else's queue, perhaps for days, for nodes of its own.
    Queued,
    /// The scheduler answers where there is room, and the autoscaler for all pods at once.
    #[default]
    AtOnce,
}

/// The round's pods in one domain, or anywhere.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Way {
    pub domain: Option<Domain>,
    /// The largest pods first.
    pub demands: Vec<Demand>,
    pub refusal: Option<Refusal>,
}

/// Some pods of one shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    pub shape_id: String,
    pub shape: Shape,
    /// The required node affinities of its volumes.
    pub volumes: Vec<Value>,
    pub load: Resources,
    /// Equal for pods that could use the same nodes, if their sizes allowed.
    pub territory: u64,
    /// Equal for those of them that are also of one size.
    pub kind: u64,
    /// Of its scarcest resource, for one pod.
    pub each: Quantity,
    /// Whether the round's rivals are judged by it. A GPU job's head makes no rivals.
    pub is_contested: bool,
    pub is_head: bool,
    /// It has had room and given it back. So it is asked for only once the rest has been promised, or fits.
    pub is_asked_last: bool,
    /// It may evict pods of a priority below this.
    pub evicts_below: Option<i64>,
    pub count: u32,
    /// The node of each placeholder that has one.
    pub held: Vec<String>,
    /// The node of each that is about to.
    pub pinned: Vec<String>,
    /// If those are pods that are being nominated, their names. The ledger may show them already.
    pub nominees: Vec<Key>,
    /// How many more have an autoscaler's word.
    pub promised: u32,
    /// How many have been released, and have a node.
    pub arrived: u32,
}

impl Demand {
    pub fn new(set: &PodSet, namespace: &str, volumes: Vec<Value>) -> Self {
        let (shape, load) = (&set.shape, set.shape.load());
        // These name objects of the pods' own namespace.
        let is_local = shape.has_rules_about_pods()
            || ["volumes", "resourceClaims"]
                .iter()
                .any(|field| shape.constraints.contains_key(*field));
        let local = is_local.then_some((namespace, &shape.constraints, &volumes));
        let nodes = (
            &shape.node_selector,
            shape.required("nodeAffinity"),
            &shape.tolerations,
        );
        let territory = digest_number(&(shape.scarcest_resource(), nodes, local));
        Self {
            shape_id: set.shape_id.clone(),
            shape: shape.clone(),
            kind: digest_number(&(&territory, &load)),
            each: shape
                .amount_of(shape.scarcest_resource())
                .max(Quantity::LEAST),
            is_contested: true,
            count: set.count,
            volumes,
            load,
            territory,
            ..Self::default()
        }
    }

    /// How many have no node in view.
    pub fn unseated(&self) -> u32 {
        let seated = (self.held.len() + self.pinned.len()).to_count();
        self.count
            .saturating_sub(seated)
            .saturating_sub(self.arrived)
    }

    /// Whether each has a node in view, or an autoscaler's word.
    pub fn is_promised(&self) -> bool {
        self.unseated() <= self.promised
    }

    pub fn amount(&self) -> Quantity {
        self.each.times(self.count)
    }
}

impl Want {
    /// When later rounds of its priority may no longer pass it.
    pub fn overdue_at(&self) -> Moment {
        self.opened_at + self.overtake_for
    }

    /// Whether no younger rival may pass it at all.
    pub fn is_strict(&self) -> bool {
        self.overtake_for.is_zero()
    }

    pub fn was_refused(&self) -> bool {
        self.ways.iter().any(|way| way.refusal.is_some())
    }

    pub fn is_under_way(&self) -> bool {
        self.footing != Footing::Waiting && !self.goes_last()
    }

    /// Whether giving up would waste something. It then gets its room before all that are not.
    pub fn is_committed(&self) -> bool {
        matches!(self.footing, Footing::HalfWay(_)) || !self.competes()
    }

    /// Whether it has a place in the order.
    pub fn competes(&self) -> bool {
        !matches!(self.footing, Footing::Committed | Footing::Returning)
    }

    /// One that asks stays in its domain until it has an answer.
    pub fn ways_to_buy_in(&self) -> &[Way] {
        if self.is_under_way() {
            &self.ways[..1]
        } else {
            &self.ways
        }
    }

    pub fn goes_last(&self) -> bool {
        matches!(self.footing, Footing::Stalled | Footing::Resting)
    }
}

impl Way {
    /// What its refusal has shown for those pods.
    pub fn ceiling_of(&self, demand: &Demand) -> Option<&Ceiling> {
        self.refusal.as_ref()?.ceiling_of(&demand.shape_id)
    }

    pub fn contested(&self) -> impl Iterator<Item = &Demand> + Clone {
        self.demands.iter().filter(|demand| demand.is_contested)
    }
}
