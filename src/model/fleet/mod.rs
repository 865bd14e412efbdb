//! The nodes that exist or may be bought, and who is on them. raygate sees Ray's pods and its own
//! placeholders, and no other pod, so what it counts as taken is the least that is.

mod node;
mod node_pool;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::node::Node;
pub use self::node_pool::NodePool;
use super::footprint::Footprint;
use super::meta::Key;
use super::quantity::Quantity;
use super::shape::Shape;
use super::time::Moment;

/// Only the nodes of a cloud's own node groups have these.
const NODE_GROUP_LABELS: [&str; 3] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
];

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// `None` if raygate may not read them.
    pub nodes: Option<BTreeMap<String, Arc<Node>>>,
    pub pools: Vec<Arc<NodePool>>,
    pub tenants: Vec<Tenant>,
    /// Those that have left lately, each with when it did.
    pub departed: Vec<(Moment, Tenant)>,
}

/// A pod that has a node, or that has been granted one.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub cluster: Key,
    pub footprint: Arc<Footprint>,
    pub node: Option<String>,
    /// For a placeholder, the id of its round.
    pub reserves_for: Option<String>,
    /// It is being deleted, or its cluster is.
    pub is_leaving: bool,
}

impl Tenant {
    pub fn shape(&self) -> &Shape {
        self.footprint.as_shape()
    }
}

impl Fleet {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.as_ref()?.get(name).map(Arc::as_ref)
    }

    /// The NodePools that may be able to buy a node for such a pod.
    pub fn pools_for(&self, shape: &Shape) -> Vec<&NodePool> {
        let pools = || self.pools.iter().map(Arc::as_ref);
        // The cloud's own labels have a domain, and a pool need not name them.
        let is_custom = |key: &str| {
            !key.contains('/')
                || NODE_GROUP_LABELS.contains(&key)
                || pools().any(|pool| pool.labels.contains_key(key))
        };
        pools()
            .filter(|pool| pool.may_serve(shape, is_custom))
            .collect()
    }

    /// How much of its scarcest resource such a pod would gain if the tenant left.
    pub fn held_against(&self, tenant: &Tenant, shape: &Shape) -> Quantity {
        let amount = tenant.shape().amount_of(shape.scarcest_resource());
        let is_in_its_way = || match tenant.node.as_deref().and_then(|name| self.node(name)) {
            Some(node) => node.admits(shape),
            None => !tenant.shape().selects_other_nodes_than(shape),
        };
        if !amount.is_zero() && is_in_its_way() {
            amount
        } else {
            Quantity::default()
        }
    }

    /// The tenants of now, and those that have left since `moment`.
    pub fn tenants_since(&self, moment: Moment) -> impl Iterator<Item = &Tenant> {
        let departed = self.departed.iter().filter(move |(at, _)| *at >= moment);
        self.tenants.iter().chain(departed.map(|(_, gone)| gone))
    }
}
