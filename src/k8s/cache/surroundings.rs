//! What is kept of nodes, NodePools, volumes and claim templates, and of who has left the nodes lately.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kube::api::DynamicObject;
use serde_json::Value;

use crate::model::accelerators::is_extended;
use crate::model::devices::{ClaimTemplate, ClaimTemplates};
use crate::model::fleet::{Fleet, Node, NodePool, Tenant};
use crate::model::meta::Key;
use crate::model::nodes::SeenOnNodes;
use crate::model::time::Moment;

/// Longer than an autoscaler takes to refuse a pod.
const DEPARTURE_MEMORY: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Surroundings {
    pub seen_on_nodes: Arc<SeenOnNodes>,
    nodes: BTreeMap<String, Arc<Node>>,
    pools: BTreeMap<String, Arc<NodePool>>,
    departed: VecDeque<(Moment, Tenant)>,
    /// The names of the PersistentVolumeClaims, by namespace.
    volumes: HashMap<String, Arc<BTreeSet<String>>>,
    /// The PersistentVolume of each that is bound.
    bindings: HashMap<Key, String>,
    /// The required node affinity of each PersistentVolume, or null.
    volume_nodes: HashMap<String, Value>,
    /// By namespace.
    claim_templates: HashMap<String, Arc<ClaimTemplates>>,
}

/// Returns whether that is a change.
fn replace<T: PartialEq>(all: &mut BTreeMap<String, Arc<T>>, name: &str, new: Option<T>) -> bool {
    if all.get(name).map(Arc::as_ref) == new.as_ref() {
        return false;
    }
    match new {
        Some(new) => all.insert(name.to_owned(), Arc::new(new)),
        None => all.remove(name),
    };
    true
}

fn keys<'a>(names: impl Iterator<Item = &'a String>) -> Vec<Key> {
    names.map(|name| Key::new("", name)).collect()
}

impl Surroundings {
    /// Returns whether that is a change.
    pub fn set_node(&mut self, name: &str, object: Option<&DynamicObject>) -> bool {
        let node = object.map(Node::read);
        if let Some(node) = &node {
            let names = node.allocatable.0.keys();
            let resources: Vec<String> = names.filter(|name| is_extended(name)).cloned().collect();
            if !self.seen_on_nodes.knows(&node.labels, &resources) {
                Arc::make_mut(&mut self.seen_on_nodes).add(&node.labels, &resources);
            }
        }
        replace(&mut self.nodes, name, node)
    }

    /// Returns whether that is a change.
    pub fn set_pool(&mut self, name: &str, object: Option<&DynamicObject>) -> bool {
        replace(&mut self.pools, name, object.map(NodePool::read))
    }

    pub fn note_departure(&mut self, tenant: Tenant, now: Moment) {
        while self
            .departed
            .front()
            .is_some_and(|(at, _)| *at + DEPARTURE_MEMORY < now)
        {
            self.departed.pop_front();
        }
        self.departed.push_back((now, tenant));
    }

    pub fn fleet(&self, tenants: Vec<Tenant>, may_read_nodes: bool) -> Fleet {
        Fleet {
            nodes: may_read_nodes.then(|| self.nodes.clone()),
            pools: self.pools.values().cloned().collect(),
            tenants,
            departed: self.departed.iter().cloned().collect(),
        }
    }

    /// Returns whether that is a change.
    pub fn set_volume_claim(&mut self, key: &Key, object: Option<&DynamicObject>) -> bool {
        let usable = object.filter(|claim| claim.metadata.deletion_timestamp.is_none());
        let names = Arc::make_mut(self.volumes.entry(key.namespace.clone()).or_default());
        let changed = if usable.is_some() {
            names.insert(key.name.clone())
        } else {
            names.remove(&key.name)
        };
        if names.is_empty() {
            self.volumes.remove(&key.namespace);
        }
        match usable.and_then(|claim| claim.data["spec"]["volumeName"].as_str()) {
            Some(volume) => self.bindings.insert(key.clone(), volume.to_owned()),
            None => self.bindings.remove(key),
        };
        changed
    }

    pub fn set_volume(&mut self, name: &str, object: Option<&DynamicObject>) {
        match object.map(|volume| &volume.data["spec"]["nodeAffinity"]["required"]) {
            Some(required) => self.volume_nodes.insert(name.to_owned(), required.clone()),
            None => self.volume_nodes.remove(name),
        };
    }

    pub fn volumes_in(&self, namespace: &str) -> Arc<BTreeSet<String>> {
        self.volumes.get(namespace).cloned().unwrap_or_default()
    }

    /// `None` unless the claim is bound to a volume that raygate can read.
    pub fn nodes_of_volume(&self, claim: &Key) -> Option<&Value> {
        self.volume_nodes.get(self.bindings.get(claim)?)
    }

    pub fn set_claim_template(&mut self, key: &Key, object: Option<&DynamicObject>) {
        let templates = Arc::make_mut(
            self.claim_templates
                .entry(key.namespace.clone())
                .or_default(),
        );
        match object.map(ClaimTemplate::read) {
            Some(template) => templates.insert(key.name.clone(), template),
            None => templates.remove(&key.name),
        };
        if templates.is_empty() {
            self.claim_templates.remove(&key.namespace);
        }
    }

    pub fn claim_templates_in(&self, namespace: &str) -> Arc<ClaimTemplates> {
        self.claim_templates
            .get(namespace)
            .cloned()
            .unwrap_or_default()
    }

    pub fn claim_template_keys(&self) -> Vec<Key> {
        let namespaces = self.claim_templates.iter();
        namespaces
            .flat_map(|(namespace, all)| all.keys().map(|name| Key::new(namespace, name)))
            .collect()
    }

    pub fn node_keys(&self) -> Vec<Key> {
        keys(self.nodes.keys())
    }

    pub fn pool_keys(&self) -> Vec<Key> {
        keys(self.pools.keys())
    }

    pub fn volume_keys(&self) -> Vec<Key> {
        keys(self.volume_nodes.keys())
    }

    pub fn volume_claim_keys(&self) -> Vec<Key> {
        let namespaces = self.volumes.iter();
        namespaces
            .flat_map(|(namespace, names)| names.iter().map(|name| Key::new(namespace, name)))
            .collect()
    }
}
