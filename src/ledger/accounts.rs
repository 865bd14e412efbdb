//! One account for each node, of every pod on it. They change by deltas.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::sync::Arc;

use super::lodger::{Load, Lodger, Stay};
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;

#[derive(Clone, Default)]
pub struct Accounts {
    /// By the watch that shows the pod, and its NAMESPACE/NAME.
    lodgers: HashMap<(Kind, Box<str>), Lodger>,
    /// By node, whether that is known or not.
    nodes: HashMap<String, Account>,
    /// What each namespace's pods use, unless they are leaving or placeholders.
    namespaces: HashMap<String, Resources>,
    loads: HashSet<Arc<Load>>,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub total: Resources,
    /// The accelerators of its pods that last.
    pub lasting: Quantity,
    pub pods: Vec<(Stay, Arc<Load>)>,
}

/// What an event about a pod means for those that wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Nothing,
    /// It has taken room on this node.
    Took(String),
    /// The same, and it has accelerators.
    TookAccelerators(String),
    /// It has freed room, or the outlook for its room is another.
    Freed,
}

impl Accounts {
    /// Stores a pod, or removes it given `None`. Also returns what was there.
    pub fn set(&mut self, kind: Kind, pod: &Key, new: Option<Lodger>) -> (Change, Option<Lodger>) {
        let id = id_of(kind, pod);
        let new = new.map(|new| Lodger {
            load: self.shared(new.load),
            ..new
        });
        let old = self.lodgers.remove(&id);
        let change = match (&old, &new) {
            (None, None) => Change::Nothing,
            (None, Some(new)) if new.load.resources.accelerators().is_zero() => {
                Change::Took(new.node.clone())
            }
            (None, Some(new)) => Change::TookAccelerators(new.node.clone()),
            (Some(old), Some(new)) if is_alike(old, new) => Change::Nothing,
            (Some(_), _) => Change::Freed,
        };
        if let Some(old) = &old {
            self.subtract(old);
        }
        if let Some(new) = new {
            self.add(&new);
            self.lodgers.insert(id, new);
        }
        (change, old)
    }

    pub fn has(&self, kind: Kind, pod: &Key) -> bool {
        self.lodgers.contains_key(&id_of(kind, pod))
    }

    pub fn of(&self, node: &str) -> Option<&Account> {
        self.nodes.get(node)
    }

    pub fn all(&self) -> impl Iterator<Item = &Account> {
        self.nodes.values()
    }

    pub fn used_by(&self, namespace: &str, resource: &str) -> Quantity {
        self.namespaces
            .get(namespace)
            .map(|used| used.get(resource))
            .unwrap_or_default()
    }

    fn shared(&mut self, load: Arc<Load>) -> Arc<Load> {
        if let Some(known) = self.loads.get(&load) {
            return known.clone();
        }
        if self.loads.len() == self.loads.capacity() {
            self.loads.retain(|load| Arc::strong_count(load) > 1);
        }
        self.loads.insert(load.clone());
        load
    }

    fn add(&mut self, Lodger { node, load, stay }: &Lodger) {
        let account = self.nodes.entry(node.clone()).or_default();
        account.total.add(&load.resources, 1);
        if *stay == Stay::Lasting {
            account.lasting = account.lasting.plus(load.resources.accelerators());
        }
        account.pods.push((*stay, load.clone()));
        if !matches!(stay, Stay::Leaving(_) | Stay::Placeholder) {
            self.namespaces
                .entry(load.namespace.clone())
                .or_default()
                .add(&load.resources, 1);
        }
    }

    fn subtract(&mut self, Lodger { node, load, stay }: &Lodger) {
        if let Some(account) = self.nodes.get_mut(node) {
            account.total.subtract(&load.resources, 1);
            if *stay == Stay::Lasting {
                account.lasting = account.lasting.minus(load.resources.accelerators());
            }
            let position = account
                .pods
                .iter()
                .position(|pod| pod.0 == *stay && Arc::ptr_eq(&pod.1, load));
            position.map(|position| account.pods.swap_remove(position));
            if account.pods.is_empty() {
                self.nodes.remove(node);
            }
        }
        if let Some(used) = self
            .namespaces
            .get_mut(&load.namespace)
            .filter(|_| !matches!(stay, Stay::Leaving(_) | Stay::Placeholder))
        {
            used.subtract(&load.resources, 1);
            if used.get("pods").is_zero() {
                self.namespaces.remove(&load.namespace);
            }
        }
    }
}

fn id_of(kind: Kind, pod: &Key) -> (Kind, Box<str>) {
    (kind, format!("{}/{}", pod.namespace, pod.name).into())
}

fn is_alike(a: &Lodger, b: &Lodger) -> bool {
    a.node == b.node && a.load == b.load && discriminant(&a.stay) == discriminant(&b.stay)
}
