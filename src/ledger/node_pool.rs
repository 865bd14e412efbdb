//! What is kept of a Karpenter NodePool.

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::ledger::Filter;
use crate::ledger::matcher::Requirement;
use crate::model::Strings;
use crate::model::condition::{self, Condition};
use crate::model::json::or_default;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::names::NODE_POOL;

/// Karpenter gives a node these labels although its NodePool does not name them.
const WELL_KNOWN_LABELS: [&str; 6] = [
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// The same for the labels that begin so, which are each cloud's.
const WELL_KNOWN_PREFIXES: [&str; 6] = [
    "beta.kubernetes.io/",
    "eks.amazonaws.com/compute-type",
    "eks.amazonaws.com/instance-",
    "failure-domain.beta.kubernetes.io/",
    "karpenter.",
    "topology.k8s.aws/",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PoolState {
    #[default]
    Buying,
    /// It has a fixed number of nodes, or is being deleted.
    Fixed,
    Unready,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePool {
    pub name: String,
    pub state: PoolState,
    pub labels: Strings,
    pub requirements: Vec<Value>,
    pub taints: Vec<Taint>,
    /// The most that its nodes can add up to. A resource that is not named has no limit.
    pub limits: Resources,
}

impl NodePool {
    pub fn read(object: &DynamicObject) -> Self {
        let template = &object.data["spec"]["template"];
        let mut labels: Strings = or_default(&template["metadata"]["labels"]);
        labels.insert(NODE_POOL.to_owned(), object.name_any());
        let mut limits: Resources = or_default(&object.data["spec"]["limits"]);
        // A limit that is lowered removes no node.
        let bought: Resources = or_default(&object.data["status"]["resources"]);
        for (name, limit) in &mut limits.0 {
            *limit = bought.get(name).max(*limit);
        }
        let conditions = Condition::read_all(&object.data);
        let state = if object.data["spec"]["replicas"].is_number()
            || object.metadata.deletion_timestamp.is_some()
        {
            PoolState::Fixed
        } else if condition::find(&conditions, "Ready").is_some_and(|ready| !ready.is_true()) {
            PoolState::Unready
        } else {
            PoolState::Buying
        };
        Self {
            name: object.name_any(),
            state,
            labels,
            requirements: or_default(&template["spec"]["requirements"]),
            taints: or_default(&template["spec"]["taints"]),
            limits,
        }
    }

    pub fn limit(&self, resource: &str) -> Option<Quantity> {
        self.limits.0.get(resource).copied()
    }

    /// False only if its nodes could surely not run such a pod. Their sizes are the cloud's secret.
    pub fn may_serve(&self, shape: &Shape) -> bool {
        shape.tolerates(&self.taints) && Filter::of(shape).passes(|wanted| self.may_meet(wanted))
    }

    fn may_meet(&self, wanted: &Requirement) -> bool {
        if let Some(value) = self.labels.get(wanted.key) {
            return wanted.is_met_by(Some(value));
        }
        let rules = self.requirements.iter().map(Requirement::read);
        let own: Vec<Requirement> = rules.filter(|rule| rule.key == wanted.key).collect();
        if own.is_empty() && !is_well_known(wanted.key) {
            return wanted.is_met_by(None);
        }
        let suits_both = |value: &&str| {
            own.iter()
                .chain([wanted])
                .all(|rule| rule.is_met_by(Some(value)))
        };
        let listed = own
            .iter()
            .chain([wanted])
            .find(|rule| rule.operator == "In");
        listed.is_none_or(|rule| rule.values.iter().any(suits_both))
    }
}

fn is_well_known(label: &str) -> bool {
    WELL_KNOWN_LABELS.contains(&label)
        || WELL_KNOWN_PREFIXES
            .iter()
            .any(|prefix| label.starts_with(prefix))
}
