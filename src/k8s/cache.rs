//! What the watches have shown, as views, and which clusters each change concerns.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use kube::api::DynamicObject;
use tracing::warn;

use super::placeholders::Placeholders;
use super::surroundings::Surroundings;
use super::table::Table;
use crate::backend::RequestObject;
use crate::backend::auto::Attention;
use crate::backend::reserve::Placeholder;
use crate::clock::now;
use crate::crd::{read_claim, read_policy};
use crate::decide::Snapshot;
use crate::model::claim::{Claim, Report};
use crate::model::condition::{self, CAPACITY_GRANTED};
use crate::model::fleet::{Fleet, Tenant};
use crate::model::footprint::Footprint;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::shape::Shape;
use crate::model::terms::Policy;
use crate::model::time::Moment;
use crate::names::PLACEHOLDER_NAMESPACE;
use crate::queue::{is_kept_for_replacement, pod_leaves_node, request_frees_room};
use crate::ray::cluster::{Cluster, TemplateId};
use crate::ray::lineage::{Lineage, Namespace, Owner};
use crate::ray::pod::Pod;

/// Whom a change concerns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Concerned {
    Cluster(Key),
    Service(Key),
    /// Every cluster that would ask again if room were freed.
    Refused,
}

/// How long after an edit KubeRay may still be creating pods from the spec that it read before.
const EDIT_MEMORY: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// The API server does not serve the kind, or it is optional and raygate may not read it.
    Absent,
    /// Up to date as of this resourceVersion.
    Seen(u64),
}

#[derive(Default)]
pub struct Cache {
    listings: HashMap<Kind, Listing>,
    clusters: Table<Cluster>,
    owners: HashMap<Kind, Table<Owner>>,
    namespaces: Table<Namespace>,
    policies: Table<Result<Policy, String>>,
    claims: Table<Claim>,
    pods: Table<Pod>,
    requests: Table<RequestObject>,
    templates: Table<Meta>,
    placeholders: Placeholders,
    surroundings: Surroundings,
    /// Made when a snapshot needs it, and dropped by any change to its parts.
    fleet: OnceLock<Arc<Fleet>>,
    attention: Attention,
    footprints: HashMap<String, Weak<Footprint>>,
    /// By cluster UID and group.
    former_templates: HashMap<(String, Option<String>), (TemplateId, Instant)>,
    freed_at: Option<Moment>,
}

impl Cache {
    /// A missing Ray or ProvisioningRequest CRD is no obstacle; raygate's own are needed.
    pub fn is_warm(&self) -> bool {
        Kind::ALL.iter().all(|kind| match self.listings.get(kind) {
            Some(Listing::Absent) => !matches!(kind, Kind::CapacityClaim | Kind::CapacityPolicy),
            listing => listing.is_some(),
        })
    }

    pub fn has_seen(&self, kind: Kind, version: u64) -> bool {
        !matches!(self.listings.get(&kind), Some(Listing::Seen(seen)) if *seen < version)
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        match kind {
            Kind::RayCluster => self.clusters.keys().cloned().collect(),
            Kind::RayJob | Kind::RayService | Kind::RayCronJob => self
                .owners
                .get(&kind)
                .into_iter()
                .flat_map(Table::keys)
                .cloned()
                .collect(),
            Kind::Namespace => self.namespaces.keys().cloned().collect(),
            Kind::Node => self.surroundings.node_keys(),
            Kind::NodePool => self.surroundings.pool_keys(),
            Kind::PersistentVolume => self.surroundings.volume_keys(),
            Kind::PersistentVolumeClaim => self.surroundings.volume_claim_keys(),
            Kind::Placeholder => self
                .placeholders
                .all()
                .map(|pod| Key::of(&pod.meta))
                .collect(),
            Kind::Event => {
                let names = self.placeholders.event_names();
                names
                    .map(|name| Key::new(PLACEHOLDER_NAMESPACE, name))
                    .collect()
            }
            Kind::Pod => self.pods.keys().cloned().collect(),
            Kind::PodTemplate => self.templates.keys().cloned().collect(),
            Kind::ProvisioningRequest => self.requests.keys().cloned().collect(),
            Kind::CapacityClaim => self.claims.keys().cloned().collect(),
            Kind::CapacityPolicy => self.policies.keys().cloned().collect(),
        }
    }

    pub fn owner(&self, kind: Kind, key: &Key) -> Option<Arc<Owner>> {
        self.owners.get(&kind)?.get(key)
    }

    pub fn policy(&self, name: &str) -> Option<Arc<Result<Policy, String>>> {
        self.policies.get(&Key::new("", name))
    }

    pub fn former_template(&self, cluster: &Meta, group: Option<&str>) -> Option<TemplateId> {
        let (template, edited) = self
            .former_templates
            .get(&(cluster.uid.clone(), group.map(str::to_owned)))?;
        (edited.elapsed() < EDIT_MEMORY).then(|| template.clone())
    }

    /// `None` while any link is missing, since that link might carry the opt-in.
    pub fn lineage(&self, key: &Key) -> Option<Lineage> {
        let cluster = self.clusters.get(key)?;
        let mut owners: Vec<Arc<Owner>> = Vec::new();
        while let Some(link) = Lineage::next_owner(&cluster, &owners) {
            let owner = self.owner(link.kind, &Key::new(&key.namespace, &link.name));
            owners.push(owner.filter(|owner| owner.meta.uid == link.uid)?);
        }
        Some(Lineage {
            cluster,
            owners,
            namespace: self.namespace(&key.namespace)?,
        })
    }

    /// `None` if there is neither such a cluster, nor anything left of one.
    pub fn snapshot(&self, key: &Key) -> Option<Snapshot> {
        let placeholders = self.placeholders.of_cluster(key);
        let Some(lineage) = self.lineage(key) else {
            return (!placeholders.is_empty()).then(|| Snapshot::of_leftovers(placeholders));
        };
        let cluster = &lineage.cluster.meta;
        let policy = lineage
            .opt_in()
            .and_then(|(opt_in, _)| opt_in.policy.as_ref());
        let absent = Kind::ALL.iter().filter(|kind| self.is_absent(**kind));
        let snapshot = Snapshot {
            policy: policy.and_then(|name| self.policy(name)),
            claim: self.claims.get(key),
            pods: self.pods.of_cluster(cluster),
            requests: self.requests.of_cluster(cluster),
            templates: self.templates.of_cluster(cluster),
            placeholders,
            absent: absent.copied().collect(),
            volumes: self.volumes_in(&key.namespace),
            nodes: self
                .is_listed(Kind::Node)
                .then(|| self.surroundings.seen_on_nodes.clone()),
            attention: self.attention,
            freed_at: self.freed_at,
            lineage,
            ..Snapshot::default()
        };
        Some(self.with_what_a_wait_needs(snapshot.without_strangers()))
    }

    fn with_what_a_wait_needs(&self, mut snapshot: Snapshot) -> Snapshot {
        let stored = snapshot.claim.as_deref().and_then(Claim::stored);
        let rounds = stored.into_iter().flat_map(|status| &status.state.waiting);
        let counted = rounds
            .flat_map(|round| &round.pod_sets)
            .map(|set| &set.shape);
        let gated = snapshot.pods.iter().filter(|pod| pod.is_gated());
        let shapes: Vec<&Shape> = gated
            .map(|pod| pod.footprint.as_shape())
            .chain(counted)
            .collect();
        if shapes.is_empty() {
            return snapshot;
        }
        let namespace = &snapshot.lineage.cluster.meta.namespace;
        let claims: BTreeSet<&str> = shapes.into_iter().flat_map(Shape::volume_claims).collect();
        let with_nodes = |name: &str| {
            let nodes = self
                .surroundings
                .nodes_of_volume(&Key::new(namespace, name))?;
            Some((name.to_owned(), nodes.clone()))
        };
        snapshot.volume_nodes = claims.into_iter().filter_map(with_nodes).collect();
        snapshot.fleet = self
            .fleet
            .get_or_init(|| Arc::new(self.make_fleet()))
            .clone();
        snapshot
    }

    fn make_fleet(&self) -> Fleet {
        let pods = self.pods().filter_map(|pod| pod.as_tenant());
        let placeholders = self.placeholders().filter_map(|pod| pod.as_tenant());
        let tenants = pods.chain(placeholders).collect();
        self.surroundings.fleet(tenants, self.is_listed(Kind::Node))
    }

    pub fn set_listing(&mut self, kind: Kind, listing: Listing) -> Option<Listing> {
        let old = self.listings.insert(kind, listing);
        if kind == Kind::Node
            && !matches!((old, listing), (Some(Listing::Seen(_)), Listing::Seen(_)))
        {
            self.fleet.take();
        }
        old
    }

    fn is_absent(&self, kind: Kind) -> bool {
        self.listings.get(&kind) == Some(&Listing::Absent)
    }

    fn is_listed(&self, kind: Kind) -> bool {
        matches!(self.listings.get(&kind), Some(Listing::Seen(_)))
    }

    /// `None` if raygate may not read them.
    pub fn volumes_in(&self, namespace: &str) -> Option<Arc<BTreeSet<String>>> {
        self.is_listed(Kind::PersistentVolumeClaim)
            .then(|| self.surroundings.volumes_in(namespace))
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Namespace>> {
        self.namespaces.get(&Key::new("", name))
    }

    /// What a cluster's claim reports. With no claim, the cluster's own conditions say why it has none.
    pub fn report(&self, key: &Key) -> Option<Report> {
        if let Some(status) = self.claims.get(key).as_deref().and_then(Claim::stored) {
            return Some(status.report.clone());
        }
        let conditions = self.clusters.get(key)?.conditions.clone();
        condition::find(&conditions, CAPACITY_GRANTED)?;
        Some(Report {
            conditions,
            ..Report::default()
        })
    }

    fn clusters_in(&self, namespace: &str) -> Vec<Concerned> {
        let keys = self
            .clusters
            .keys()
            .filter(|key| key.namespace == namespace);
        keys.cloned().map(Concerned::Cluster).collect()
    }

    fn cluster_and_its_service(&self, key: &Key) -> Vec<Concerned> {
        let parent = self
            .clusters
            .get(key)
            .and_then(|cluster| cluster.meta.owner.clone());
        let service = parent.filter(|parent| parent.kind == Kind::RayService);
        let service =
            service.map(|service| Concerned::Service(Key::new(&key.namespace, &service.name)));
        service
            .into_iter()
            .chain([Concerned::Cluster(key.clone())])
            .collect()
    }

    pub fn all_clusters(&self) -> Vec<Concerned> {
        self.clusters
            .keys()
            .cloned()
            .map(Concerned::Cluster)
            .collect()
    }

    pub fn all_work(&self) -> Vec<Concerned> {
        let services = self
            .keys(Kind::RayService)
            .into_iter()
            .map(Concerned::Service);
        let with_placeholders = self
            .placeholders
            .clusters()
            .cloned()
            .map(Concerned::Cluster);
        self.all_clusters()
            .into_iter()
            .chain(services)
            .chain(with_placeholders)
            .collect()
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Arc<Placeholder>> {
        self.placeholders.all()
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.claims.values()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    /// Stores an object, or removes it given `None`. Returns the work that the change calls for.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<&DynamicObject>) -> Vec<Concerned> {
        let meta = object.map(|object| Meta::read(&object.metadata));
        let new = meta.as_ref().zip(object);
        let owning_cluster = |old: Option<&Meta>| -> Vec<Concerned> {
            let owners = old.into_iter().chain(&meta).filter_map(Meta::parent_name);
            owners
                .map(|owner| Concerned::Cluster(Key::new(&key.namespace, owner)))
                .collect()
        };
        match kind {
            Kind::RayCluster => {
                let old = self
                    .clusters
                    .set(key, new.map(|(meta, object)| (meta, Cluster::read(object))));
                self.remember_edits(old.as_deref(), key);
                self.cluster_and_its_service(key)
            }
            Kind::RayJob | Kind::RayService | Kind::RayCronJob => {
                let view = new.map(|(meta, object)| (meta, Owner::read(kind, object)));
                self.owners.entry(kind).or_default().set(key, view);
                let mut work = meta
                    .map(|meta| self.descendants(&meta.uid))
                    .unwrap_or_default();
                work.extend((kind == Kind::RayService).then(|| Concerned::Service(key.clone())));
                work
            }
            Kind::Namespace => {
                self.namespaces.set(
                    key,
                    new.map(|(meta, object)| (meta, Namespace::read(object))),
                );
                self.clusters_in(&key.name)
            }
            Kind::Node => {
                let has_changed = self.surroundings.set_node(&key.name, object);
                self.after_change_of_nodes(has_changed)
            }
            Kind::NodePool => {
                let has_changed = self.surroundings.set_pool(&key.name, object);
                self.after_change_of_nodes(has_changed)
            }
            Kind::PersistentVolume => {
                self.surroundings.set_volume(&key.name, object);
                Vec::new()
            }
            Kind::PersistentVolumeClaim => {
                if self.surroundings.set_volume_claim(key, object) {
                    self.clusters_in(&key.namespace)
                } else {
                    Vec::new()
                }
            }
            Kind::Placeholder => self.set_placeholder(&key.name, object),
            Kind::Event => {
                let cluster = self.placeholders.set_event(&key.name, object);
                Vec::from_iter(cluster.map(Concerned::Cluster))
            }
            Kind::CapacityPolicy => {
                self.policies
                    .set(key, new.map(|(meta, object)| (meta, read_policy(object))));
                self.all_clusters()
            }
            Kind::CapacityClaim => {
                self.claims
                    .set(key, new.map(|(meta, object)| (meta, read_claim(object))));
                self.cluster_and_its_service(key)
            }
            Kind::PodTemplate => {
                let old = self
                    .templates
                    .set(key, meta.as_ref().map(|meta| (meta, meta.clone())));
                owning_cluster(old.as_deref())
            }
            Kind::ProvisioningRequest => {
                let old = self.requests.set(
                    key,
                    new.map(|(meta, object)| (meta, RequestObject::read(object))),
                );
                let new = self.requests.get(key);
                self.attention.note(old.as_deref(), new.as_deref(), now());
                let freed = request_frees_room(old.as_deref(), new.as_deref());
                self.freed(freed, owning_cluster(old.as_ref().map(|old| &old.meta)))
            }
            Kind::Pod => {
                let pod = match object.map(Pod::read).transpose() {
                    Ok(pod) => pod.flatten().map(|pod| self.intern(pod)),
                    Err(error) => {
                        warn!(namespace = key.namespace, pod = key.name, %error, "cannot read a pod; keeping what was known");
                        return Vec::new();
                    }
                };
                let old = self.pods.set(key, meta.as_ref().zip(pod));
                let new = self.pods.get(key);
                let has_left = pod_leaves_node(old.as_deref(), new.as_deref());
                let freed =
                    has_left && !old.as_deref().is_some_and(|lost| self.keeps_room_of(lost));
                let mut work = owning_cluster(old.as_ref().map(|old| &old.meta));
                let tenants = [old, new].map(|pod| pod?.as_tenant());
                work.extend(self.after_change_of_tenant(tenants));
                self.freed(freed, work)
            }
        }
    }

    fn set_placeholder(&mut self, name: &str, object: Option<&DynamicObject>) -> Vec<Concerned> {
        let old = self.placeholders.set(name, object.map(Placeholder::read));
        let versions = [old, self.placeholders.get(name).cloned()];
        let clusters = versions
            .iter()
            .flatten()
            .map(|pod| Concerned::Cluster(pod.cluster.clone()));
        let mut work: Vec<Concerned> = clusters.collect();
        work.extend(self.after_change_of_tenant(versions.map(|pod| pod?.as_tenant())));
        work
    }

    fn after_change_of_nodes(&mut self, has_changed: bool) -> Vec<Concerned> {
        if !has_changed {
            return Vec::new();
        }
        self.fleet.take();
        vec![Concerned::Refused]
    }

    fn after_change_of_tenant(&mut self, [old, new]: [Option<Tenant>; 2]) -> Option<Concerned> {
        if old != new {
            self.fleet.take();
        }
        let departed = old.filter(|_| new.is_none())?;
        self.surroundings.note_departure(departed, now());
        Some(Concerned::Refused)
    }

    fn keeps_room_of(&self, lost: &Pod) -> bool {
        let key = Key::new(
            &lost.meta.namespace,
            lost.meta.parent_name().unwrap_or_default(),
        );
        let Some((cluster, claim)) = self.clusters.get(&key).zip(self.claims.get(&key)) else {
            return false;
        };
        let others = self
            .pods
            .owned_by(&cluster.meta.uid)
            .map(|(_, pod)| pod.as_ref());
        is_kept_for_replacement(lost, &cluster, &claim, others)
    }

    fn freed(&mut self, freed: bool, mut work: Vec<Concerned>) -> Vec<Concerned> {
        if freed {
            self.freed_at = Some(now());
            work.push(Concerned::Refused);
        }
        work
    }

    fn descendants(&self, uid: &str) -> Vec<Concerned> {
        let jobs = self
            .owners
            .get(&Kind::RayJob)
            .into_iter()
            .flat_map(|jobs| jobs.owned_by(uid));
        let parents = jobs.map(|(_, job)| job.meta.uid.as_str()).chain([uid]);
        parents
            .flat_map(|uid| self.clusters.owned_by(uid))
            .map(|(key, _)| Concerned::Cluster(key.clone()))
            .collect()
    }

    /// Pods of one group share one footprint.
    fn intern(&mut self, mut pod: Pod) -> Pod {
        if let Some(shared) = self
            .footprints
            .get(&pod.footprint.id)
            .and_then(Weak::upgrade)
        {
            pod.footprint = shared;
        } else {
            if self.footprints.len() == self.footprints.capacity() {
                self.footprints
                    .retain(|_, footprint| footprint.strong_count() > 0);
            }
            self.footprints
                .insert(pod.footprint.id.clone(), Arc::downgrade(&pod.footprint));
        }
        pod
    }

    fn remember_edits(&mut self, old: Option<&Cluster>, key: &Key) {
        let Some((old, new)) = old.zip(self.clusters.get(key)) else {
            return;
        };
        for group in &old.groups {
            if new
                .group(group.name.as_deref())
                .is_some_and(|edited| edited.template != group.template)
            {
                self.former_templates
                    .retain(|_, (_, edited)| edited.elapsed() < EDIT_MEMORY);
                let former = (group.template.clone(), Instant::now());
                self.former_templates
                    .insert((old.meta.uid.clone(), group.name.clone()), former);
            }
        }
    }
}
