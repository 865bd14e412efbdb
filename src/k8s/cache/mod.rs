//! What the watches have shown, as views.

mod changes;
mod placeholders;
mod snapshot;
mod surroundings;
mod table;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use self::placeholders::Placeholders;
use self::surroundings::Surroundings;
use self::table::Table;
use crate::backend::RequestObject;
use crate::backend::auto::Attention;
use crate::backend::reserve::Placeholder;
use crate::model::claim::{Claim, Report};
use crate::model::condition::{self, CAPACITY_GRANTED};
use crate::model::devices::ClaimTemplates;
use crate::model::fleet::Fleet;
use crate::model::footprint::Footprint;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::terms::Policy;

use crate::names::PLACEHOLDER_NAMESPACE;
use crate::ray::cluster::{Cluster, TemplateId};
use crate::ray::lineage::{Lineage, Namespace, Owner};
use crate::ray::pod::Pod;

/// Whom a change concerns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Concerned {
    Cluster(Key),
    Service(Key),
    /// Pods or nodes have changed, and with them the room.
    Queue,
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
            Kind::ResourceClaimTemplate => self.surroundings.claim_template_keys(),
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

    /// `None` if raygate cannot read them.
    pub fn claim_templates_in(&self, namespace: &str) -> Option<Arc<ClaimTemplates>> {
        self.is_listed(Kind::ResourceClaimTemplate)
            .then(|| self.surroundings.claim_templates_in(namespace))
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
}
