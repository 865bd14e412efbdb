//! What is kept of nodes and volumes. It serves only to explain a wait.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::model::accelerators::is_extended;
use crate::model::meta::Key;
use crate::model::nodes::SeenOnNodes;

#[derive(Default)]
pub struct Surroundings {
    pub nodes: Arc<SeenOnNodes>,
    /// By namespace.
    volumes: HashMap<String, Arc<BTreeSet<String>>>,
}

impl Surroundings {
    /// Returns whether the node offers anything new.
    pub fn add_node(&mut self, node: &DynamicObject) -> bool {
        let allocatable = node.data["status"]["allocatable"].as_object();
        let names = allocatable.into_iter().flat_map(|amounts| amounts.keys());
        let resources: Vec<String> = names.filter(|name| is_extended(name)).cloned().collect();
        let is_new = !self.nodes.knows(node.labels(), &resources);
        if is_new {
            Arc::make_mut(&mut self.nodes).add(node.labels(), &resources);
        }
        is_new
    }

    /// Returns whether that is a change.
    pub fn set_volume(&mut self, key: &Key, is_usable: bool) -> bool {
        let names = Arc::make_mut(self.volumes.entry(key.namespace.clone()).or_default());
        let changed = if is_usable {
            names.insert(key.name.clone())
        } else {
            names.remove(&key.name)
        };
        if names.is_empty() {
            self.volumes.remove(&key.namespace);
        }
        changed
    }

    pub fn volumes_in(&self, namespace: &str) -> Arc<BTreeSet<String>> {
        self.volumes.get(namespace).cloned().unwrap_or_default()
    }

    pub fn volume_keys(&self) -> Vec<Key> {
        let namespaces = self.volumes.iter();
        namespaces
            .flat_map(|(namespace, names)| names.iter().map(|name| Key::new(namespace, name)))
            .collect()
    }
}
