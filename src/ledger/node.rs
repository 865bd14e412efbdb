//! What is kept of a node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::ledger::lodger::PORT;
use crate::ledger::{Filter, NODE_NAME};
use crate::model::Strings;
use crate::model::condition::{self, Condition};
use crate::model::devices::is_device;
use crate::model::json::or_default;
use crate::model::meta::Meta;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::NODE_POOL;

const CORDON: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub created: Moment,
    pub labels: Strings,
    /// Without those that tell of its health, which pass.
    pub taints: Vec<Taint>,
    /// Those that do, and its cordon.
    pub troubles: Vec<Taint>,
    /// Its kubelet is not Ready, or it is being deleted.
    pub is_down: bool,
    pub allocatable: Resources,
    /// The name of its accelerator, if it has one.
    pub accelerator: Option<String>,
    /// The extended resources that a DeviceClass supplies. No node lists them.
    pub claimable: Arc<BTreeSet<String>>,
    pub history: History,
}

/// What raygate has seen happen on a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub usage: Usage,
    /// What the pod of each DaemonSet takes, by NAMESPACE/NAME.
    pub daemons: BTreeMap<String, Resources>,
    /// When it last became usable, or gained a resource.
    pub improved_at: Moment,
}

/// The most that a node has been used for, DaemonSets aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    #[default]
    Nothing,
    Placeholders,
    Work,
}

impl Node {
    pub fn read(object: &DynamicObject) -> Self {
        let (meta, spec) = (Meta::read(&object.metadata), &object.data["spec"]);
        let mut taints: Vec<Taint> = or_default(&spec["taints"]);
        // The scheduler heeds a cordon before a controller has made a taint of it.
        if spec["unschedulable"] == true {
            taints.push(Taint {
                key: CORDON.to_owned(),
                effect: "NoSchedule".to_owned(),
                ..Taint::default()
            });
        }
        let troubles = taints.extract_if(.., |taint| taint.key.starts_with("node.kubernetes.io/"));
        let conditions = Condition::read_all(&object.data);
        let is_unready =
            condition::find(&conditions, "Ready").is_some_and(|ready| !ready.is_true());
        let allocatable = Resources::deserialize(&object.data["status"]["allocatable"]);
        Self {
            created: meta.created,
            labels: object.labels().clone(),
            troubles: troubles.collect(),
            taints,
            is_down: is_unready || meta.deleting,
            allocatable: allocatable.unwrap_or_default(),
            ..Self::default()
        }
    }

    /// The Karpenter NodePool that bought it.
    pub fn pool(&self) -> Option<&String> {
        self.labels.get(NODE_POOL)
    }

    pub fn accelerators(&self) -> u32 {
        self.accelerator
            .as_ref()
            .map_or(0, |name| self.allocatable.get(name).whole())
    }

    pub fn is_usable(&self) -> bool {
        self.troubles.is_empty() && !self.is_down
    }

    pub fn is_cordoned(&self) -> bool {
        self.troubles.iter().any(|taint| taint.key == CORDON)
    }

    /// Whether it may take pods that it would not have taken `before`.
    pub fn is_better_than(&self, before: &Self) -> bool {
        let has_grown =
            |(name, amount): (&String, &Quantity)| *amount > before.allocatable.get(name);
        (self.is_usable() && !before.is_usable())
            || self.taints.len() < before.taints.len()
            || self.allocatable.0.iter().any(has_grown)
    }

    /// Whether the scheduler would keep such a pod off it now, whatever room it has.
    pub fn repels(&self, shape: &Shape) -> bool {
        !shape.tolerates(&self.taints) || !shape.tolerates(&self.troubles)
    }

    /// False only if such a pod could surely not run here, even with the node empty.
    pub fn admits(&self, shape: &Shape) -> bool {
        self.has_size_for(shape, &Resources::default()) && self.suits(shape)
    }

    /// The same for a pod like it of any size.
    pub fn suits(&self, shape: &Shape) -> bool {
        self.is_of_kind_for(shape) && shape.tolerates(&self.taints)
    }

    /// The same but for taints, of which a new node has some that go.
    pub fn is_of_kind_for(&self, shape: &Shape) -> bool {
        self.may_have(shape.scarcest_resource(), Quantity::LEAST) && self.has_labels_for(shape)
    }

    pub fn has_labels_for(&self, shape: &Shape) -> bool {
        self.passes(&Filter::of(shape))
    }

    pub fn passes(&self, filter: &Filter) -> bool {
        let value = |key: &str| {
            if key == NODE_NAME {
                Some(&self.name)
            } else {
                self.labels.get(key)
            }
        };
        filter.passes(|rule| rule.is_met_by(value(rule.key).map(String::as_str)))
    }

    /// How much of a resource, or of a host port, it has. `None` for a device that pods claim, which no node lists.
    pub fn supply(&self, resource: &str) -> Option<Quantity> {
        match self.allocatable.get(resource) {
            listed if !listed.is_zero() => Some(listed),
            _ if resource.starts_with(PORT) => Some(Quantity::ONE),
            _ if is_device(resource) || self.claimable.contains(resource) => None,
            none => Some(none),
        }
    }

    /// Whether it is large enough for such a pod, and its DaemonSets leave too little.
    pub fn is_crowded_for(&self, shape: &Shape) -> bool {
        self.has_size_for(shape, &Resources::default())
            && !self.has_size_for(shape, &self.daemons_take())
    }

    pub fn daemons_take(&self) -> Resources {
        let mut sum = Resources::default();
        self.history
            .daemons
            .values()
            .for_each(|each| sum.add(each, 1));
        sum
    }

    fn has_size_for(&self, shape: &Shape, taken: &Resources) -> bool {
        let mut names = shape.resources.0.keys();
        names.all(|name| self.may_have(name, shape.amount_of(name).plus(taken.get(name))))
    }

    fn may_have(&self, resource: &str, amount: Quantity) -> bool {
        self.supply(resource).is_none_or(|supply| supply >= amount)
    }
}
