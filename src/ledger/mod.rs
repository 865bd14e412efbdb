//! Every node, every pod on it, and what may buy more nodes. Pure.
//!
//! Each method that takes in an object removes it given `None`. Where it returns a `bool`, that
//! says whether anything has changed.

mod accounts;
mod fleet;
mod lodger;
mod log;
mod matcher;
mod node;
mod node_pool;
mod port_user;
mod supply;
#[cfg(test)]
mod tests;
mod vacancies;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use kube::ResourceExt;
use kube::api::DynamicObject;

pub use self::accounts::{Account, Accounts, Change};
pub use self::fleet::Fleet;
use self::lodger::Company;
pub use self::lodger::{LONGEST_SESSION, Load, Lodger, Stay, Use};
pub use self::log::NodeLog;
pub use self::matcher::{Filter, NODE_NAME};
pub use self::node::{History, Node, Usage};
pub use self::node_pool::{NodePool, PoolState};
pub use self::port_user::PortUser;
pub use self::supply::{Launch, LaunchStage, NodeGroups};
pub use self::vacancies::{Missing, Vacancies};
use crate::model::accelerators::is_extended;
use crate::model::footprint::Footprint;
use crate::model::json::text;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::nodes::SeenOnNodes;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::model::{Strings, replace};
use crate::ray::lineage::Lineage;
use crate::ray::pod::Pod;

#[derive(Clone, Default)]
pub struct Ledger {
    pub accounts: Accounts,
    pub vacancies: Vacancies,
    /// By the cluster of a job that has ended: from when its accelerator workers go to whoever waits.
    pub offers: BTreeMap<Key, Moment>,
    /// By the new cluster of an upgrade.
    pub spare_room: BTreeMap<Key, SpareRoom>,
    /// The clusters whose head cannot run.
    stuck_heads: BTreeSet<Key>,
    pub seen_on_nodes: Arc<SeenOnNodes>,
    log: NodeLog,
    /// raygate may not read nodes.
    is_blind: bool,
    pools: BTreeMap<Key, Arc<NodePool>>,
    node_groups: BTreeMap<Key, NodeGroups>,
    /// By DeviceClass, the extended resource that it supplies.
    claimable: BTreeMap<Key, String>,
    port_users: BTreeMap<(Kind, Key), PortUser>,
    /// Made when it is needed, and dropped by any change to its parts.
    fleet: OnceLock<Arc<Fleet>>,
}

/// By node, what an upgrade has taken from the old cluster and does not use. It may have to go back.
pub type SpareRoom = BTreeMap<String, Resources>;

/// What a cluster says of its room, beyond what its pods show.
#[derive(Clone, Debug, Default)]
pub struct Tenure {
    /// The room of so many lost pods is still held for it.
    pub missing: Missing,
    /// From when its accelerator workers go to whoever waits.
    pub offer: Option<Moment>,
    pub spare_room: SpareRoom,
}

impl Ledger {
    pub fn fleet(&self) -> &Arc<Fleet> {
        self.fleet.get_or_init(|| {
            Arc::new(Fleet {
                pools: self.pools.values().cloned().collect(),
                node_groups: self
                    .node_groups
                    .values()
                    .next()
                    .cloned()
                    .unwrap_or_default(),
                port_users: self.port_users.values().cloned().collect(),
                ..self.log.fleet(!self.is_blind)
            })
        })
    }

    fn changed(&mut self, has_changed: bool) -> bool {
        if has_changed {
            self.fleet.take();
        }
        has_changed
    }

    pub fn set_blind(&mut self, is_blind: bool) -> bool {
        let was_blind = std::mem::replace(&mut self.is_blind, is_blind);
        self.changed(was_blind != is_blind)
    }

    pub fn log(&mut self, change: impl FnOnce(&mut NodeLog) -> bool) -> bool {
        let has_changed = change(&mut self.log);
        self.changed(has_changed)
    }

    pub fn set_node(&mut self, name: &str, node: Option<Node>, now: Moment) -> bool {
        if let Some(node) = &node {
            let names = node.allocatable.0.keys();
            let resources: Vec<String> = names.filter(|name| is_extended(name)).cloned().collect();
            self.note_offer(&node.labels, &resources);
        }
        self.log(|log| log.set_node(name, node, now))
    }

    fn note_offer(&mut self, labels: &Strings, resources: &[String]) {
        if !self.seen_on_nodes.knows(labels, resources) {
            Arc::make_mut(&mut self.seen_on_nodes).add(labels, resources);
        }
    }

    pub fn set_pool(&mut self, key: &Key, pool: Option<NodePool>) -> bool {
        let has_changed = replace(&mut self.pools, key, pool.map(Arc::new));
        self.changed(has_changed)
    }

    pub fn set_node_groups(&mut self, key: &Key, groups: Option<NodeGroups>) -> bool {
        let has_changed = replace(&mut self.node_groups, key, groups);
        self.changed(has_changed)
    }

    pub fn set_device_class(&mut self, key: &Key, object: Option<&DynamicObject>) -> bool {
        let supplied = object.and_then(|class| class.data["spec"]["extendedResourceName"].as_str());
        let has_changed = replace(&mut self.claimable, key, supplied.map(str::to_owned));
        let resources: Vec<String> = self.claimable.values().cloned().collect();
        self.note_offer(&Strings::new(), &resources);
        self.log.set_claimable(resources.into_iter().collect());
        self.changed(has_changed)
    }

    /// Notes the host ports of a pod on that node. Returns whether the fleet has changed.
    fn set_ports(&mut self, kind: Kind, key: &Key, pod: Option<(&str, &Shape)>) -> bool {
        let user = pod.and_then(|(node, shape)| PortUser::new(node, &key.namespace, shape));
        let has_changed = replace(&mut self.port_users, &(kind, key.clone()), user);
        self.changed(has_changed)
    }

    /// Takes a Ray pod as it was and as it is. Also returns whether its host ports are news.
    pub fn set_ray_pod(
        &mut self,
        key: &Key,
        [old, new]: [Option<&Pod>; 2],
        lineage: Option<&Lineage>,
        is_orphaned: bool,
        now: Moment,
    ) -> (Change, bool) {
        let on_node = new
            .filter(|pod| pod.takes_room())
            .and_then(|pod| Some((pod, pod.node.as_deref()?, pod.shape())));
        if let Some(head) = new.or(old).filter(|pod| pod.is_head()) {
            self.stuck_heads.remove(&head.cluster());
            self.stuck_heads
                .extend(new.filter(|head| head.cannot_run()).map(Pod::cluster));
        }
        let lodger = on_node.map(|(pod, node, _)| {
            let has_stuck_head = self.stuck_heads.contains(&pod.cluster());
            Lodger::of_ray_pod(
                pod,
                node,
                Company {
                    lineage,
                    is_orphaned,
                    has_stuck_head,
                },
                now,
            )
        });
        let (change, left) = self.accounts.set(Kind::Pod, key, lodger);
        if let Some((old, lost)) = old
            .filter(|old| old.holds_node() && on_node.is_none())
            .zip(left)
        {
            self.vacancies
                .open(old.cluster(), old.group.clone(), lost, now);
        }
        if let Some((_, node, _)) = on_node.filter(|(pod, ..)| pod.is_bound()) {
            self.log(|log| log.note_usage(node, Usage::Work));
        }
        (
            change,
            self.set_ports(
                Kind::Pod,
                key,
                on_node.map(|(_, node, shape)| (node, shape)),
            ),
        )
    }

    /// Takes a pod that is neither Ray's nor a placeholder. Also returns whether the fleet has changed.
    pub fn set_neighbour(
        &mut self,
        key: &Key,
        pod: Option<&DynamicObject>,
        now: Moment,
    ) -> (Change, bool) {
        let footprint = pod.and_then(|pod| Footprint::read(pod.labels(), &pod.data["spec"]).ok());
        let Some((pod, shape)) = pod.zip(footprint.as_ref().map(Footprint::as_shape)) else {
            return (
                self.accounts.set(Kind::Neighbour, key, None).0,
                self.set_ports(Kind::Neighbour, key, None),
            );
        };
        let node = text(&pod.data["spec"]["nodeName"]);
        let mut owners = pod.owner_references().iter();
        let is_news = self.log(|log| {
            match owners.find(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str())) {
                Some(owner) => log.note_daemon(
                    node,
                    &format!("{}/{}", key.namespace, owner.name),
                    shape.total(),
                ),
                None => log.note_usage(node, Usage::Work),
            }
        });
        let lodger = Lodger::new(node, &key.namespace, shape, Stay::read(pod, now));
        let (change, _) = self.accounts.set(Kind::Neighbour, key, Some(lodger));
        (
            change,
            self.set_ports(Kind::Neighbour, key, Some((node, shape))) || is_news,
        )
    }

    /// Takes what a cluster's decision says of its room. Returns whether that may free some.
    pub fn post(&mut self, cluster: &Key, tenure: Tenure) -> bool {
        let spare = Some(tenure.spare_room).filter(|room| !room.is_empty());
        [
            self.vacancies.keep(cluster, tenure.missing),
            replace(&mut self.offers, cluster, tenure.offer),
            replace(&mut self.spare_room, cluster, spare),
        ]
        .contains(&true)
    }

    /// Who has the accelerators of a node: a use, a namespace and a count for each pod.
    pub fn holdings(&self, node: &Node) -> impl Iterator<Item = (Use, &str, u32)> {
        let pods = self
            .accounts
            .of(&node.name)
            .into_iter()
            .flat_map(|account| &account.pods);
        pods.filter_map(|(_, load)| {
            let count = load.resources.get(node.accelerator.as_ref()?).whole();
            (count > 0).then_some((load.usage, load.namespace.as_str(), count))
        })
    }
}
