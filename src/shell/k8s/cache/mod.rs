//! What the watches have shown, as views.

mod changes;
mod listing;
mod namespaced;
mod placeholders;
mod room;
mod snapshot;
mod table;
mod warnings;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use self::listing::Listing;
use self::namespaced::Namespaced;
use self::placeholders::Placeholders;
use self::table::Table;
use self::warnings::Warnings;
use crate::ledger::{Change, Ledger};
use crate::model::claim::{Claim, Report};
use crate::model::condition::{self, CAPACITY_GRANTED};
use crate::model::devices::{ClaimTemplate, ClaimTemplates};
use crate::model::footprint::Footprint;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::priority::Priorities;
use crate::model::quota::Quota;
use crate::model::terms::Policy;
use crate::model::upgrade::Budget;
use crate::model::volume::{Storage, VolumeClaim};
use crate::provision::RequestObject;
use crate::provision::auto::Attention;
use crate::provision::reserve::Placeholder;
use crate::ray::cluster::{Cluster, TemplateId};
use crate::ray::lineage::{Lineage, Namespace, Owner};
use crate::ray::pod::Pod;

/// Whom a change concerns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Concerned {
    Cluster(Key),
    Service(Key),
    Planner(Change),
}

/// How long after an edit KubeRay may still be creating pods from the spec that it read before.
const EDIT_MEMORY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Cache {
    listings: HashMap<Kind, Listing>,
    clusters: Table<Cluster>,
    owners: HashMap<Kind, Table<Owner>>,
    namespaces: Table<Namespace>,
    policies: Table<Result<Policy, String>>,
    claims: Table<Claim>,
    /// The claims that do.
    waiting_for_quota: BTreeSet<Key>,
    pods: Table<Pod>,
    requests: Table<RequestObject>,
    templates: Table<Meta>,
    placeholders: Placeholders,
    warnings: Warnings,
    pub ledger: Ledger,
    priorities: Arc<Priorities>,
    quotas: Namespaced<Quota>,
    budgets: Namespaced<Budget>,
    claim_templates: Namespaced<ClaimTemplate>,
    volume_claims: Namespaced<VolumeClaim>,
    storage: Storage,
    attention: Attention,
    footprints: HashMap<String, Weak<Footprint>>,
    /// By cluster UID and group.
    former_templates: HashMap<(String, Option<String>), (TemplateId, Instant)>,
}

impl Cache {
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
        let known = self.known_lineage(key)?;
        let has_all_owners = Lineage::next_owner(&known.cluster, &known.owners).is_none();
        self.namespace(&key.namespace)
            .and(has_all_owners.then_some(known))
    }

    /// Up to the first link that is missing.
    pub fn known_lineage(&self, key: &Key) -> Option<Lineage> {
        let cluster = self.clusters.get(key)?;
        let mut owners: Vec<Arc<Owner>> = Vec::new();
        while let Some(link) = Lineage::next_owner(&cluster, &owners)
            && let Some(owner) = self.owner(link.kind, &Key::new(&key.namespace, &link.name))
            && owner.meta.uid == link.uid
        {
            owners.push(owner);
        }
        Some(Lineage {
            cluster,
            owners,
            namespace: self.namespace(&key.namespace).unwrap_or_default(),
        })
    }

    /// `None` if raygate may not read them.
    pub fn volumes_in(&self, namespace: &str) -> Option<BTreeSet<String>> {
        let names = || {
            self.volume_claims
                .within(namespace)
                .keys()
                .cloned()
                .collect()
        };
        self.is_listed(Kind::PersistentVolumeClaim).then(names)
    }

    pub fn priorities(&self) -> Arc<Priorities> {
        self.priorities.clone()
    }

    pub fn claim(&self, key: &Key) -> Option<Arc<Claim>> {
        self.claims.get(key)
    }

    /// `None` if raygate cannot read them.
    pub fn claim_templates_in(&self, namespace: &str) -> Option<Arc<ClaimTemplates>> {
        self.is_listed(Kind::ResourceClaimTemplate)
            .then(|| self.claim_templates.within(namespace))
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

    /// The other clusters of a cluster's RayService.
    fn siblings<'c>(&'c self, own: &'c Meta) -> impl Iterator<Item = (&'c Key, &'c Arc<Cluster>)> {
        let service = own
            .owner
            .iter()
            .filter(|owner| owner.kind == Kind::RayService);
        let all = service.flat_map(|service| self.clusters.owned_by(&service.uid));
        all.filter(|(key, _)| key.name != own.name)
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
        self.all_clusters()
            .into_iter()
            .chain(services)
            .chain(self.with_placeholders())
            .collect()
    }

    fn with_placeholders(&self) -> Vec<Concerned> {
        let clusters = self.placeholders.clusters().cloned();
        clusters.map(Concerned::Cluster).collect()
    }

    fn has_wait_for_quota(&self, namespace: &str) -> bool {
        self.waiting_for_quota
            .iter()
            .any(|key| key.namespace == namespace)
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
