//! Gathers all that one cluster's decision may depend on.

use std::collections::{BTreeMap, BTreeSet};

use super::Cache;
use crate::claim::Snapshot;
use crate::model::claim::Claim;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::meta::Meta;
use crate::model::shape::Shape;
use crate::model::volume::{Reaches, VolumeClaim};
use crate::names::PLACEHOLDER_NAMESPACE;
use crate::ray::lineage::{Job, Lineage};
use crate::schedule::quota::Peer;
use crate::shell::k8s::cache::Table;

impl Cache {
    /// `None` if there is neither such a cluster, nor anything left of one.
    pub fn snapshot(&self, key: &Key) -> Option<Snapshot> {
        if let Some(lineage) = self.lineage(key) {
            return Some(self.snapshot_of(lineage));
        }
        let placeholders = self.placeholders.of_cluster(key);
        (!placeholders.is_empty()).then(|| Snapshot::of_leftovers(placeholders))
    }

    pub fn snapshot_of(&self, lineage: Lineage) -> Snapshot {
        let cluster = &lineage.cluster.meta;
        let key = &Key::of(cluster);
        let policy = lineage
            .opt_in()
            .and_then(|(opt_in, _)| opt_in.policy.as_ref());
        let policy = policy.and_then(|name| self.policy(name));
        let may_yield =
            matches!(policy.as_deref(), Some(Ok(own)) if own.terms.yield_after_finish.is_some());
        let absent = Kind::ALL.iter().filter(|kind| self.is_absent(**kind));
        let snapshot = Snapshot {
            policy,
            claim: self.claims.get(key),
            pods: self.pods.of_cluster(cluster),
            requests: self.requests.of_cluster(cluster),
            templates: self.templates.of_cluster(cluster),
            placeholders: self.placeholders.of_cluster(key),
            submitter_warning: lineage
                .parent()
                .and_then(|job| self.warnings.about_submitter(&job.meta)),
            has_guest: may_yield
                && lineage.job().and_then(Job::ended).is_some()
                && self.has_guest(key),
            absent: absent.copied().collect(),
            priorities: self.priorities(),
            quotas: self.quotas.within(&key.namespace),
            budgets: self.budgets.within(&key.namespace),
            siblings: self
                .siblings(cluster)
                .filter_map(|(key, _)| self.peer(key))
                .collect(),
            claim_templates: self.claim_templates_in(&key.namespace),
            copied_claim_templates: self.claim_templates.within(PLACEHOLDER_NAMESPACE),
            nodes: self
                .is_listed(Kind::Node)
                .then(|| self.ledger.seen_on_nodes.clone()),
            attention: self.attention,

            lineage,
            ..Snapshot::default()
        };
        self.with_what_a_wait_needs(snapshot.without_strangers())
    }

    fn with_what_a_wait_needs(&self, mut snapshot: Snapshot) -> Snapshot {
        let stored = snapshot.claim.as_deref().and_then(Claim::stored);
        let cluster = &snapshot.lineage.cluster;
        let namespace = &cluster.meta.namespace;
        let has_started = stored.is_some_and(|status| status.state.started.is_some());
        if !has_started && !snapshot.quotas.is_empty() && self.has_wait_for_quota(namespace) {
            snapshot.peers = self.peers_of(&cluster.meta);
        }
        let mut released = stored.into_iter().flat_map(|status| &status.state.released);
        let is_placing = released.any(|round| round.placing().is_some());
        let rounds = stored.into_iter().flat_map(|status| &status.state.waiting);
        let counted = rounds
            .flat_map(|round| &round.pod_sets)
            .map(|set| &set.shape);
        let gated = snapshot.pods.iter().filter(|pod| pod.is_gated());
        let shapes: Vec<&Shape> = gated.map(|pod| pod.shape()).chain(counted).collect();
        if shapes.is_empty() && !is_placing && snapshot.pods.iter().all(|pod| pod.stall.is_none()) {
            return snapshot;
        }
        if shapes
            .iter()
            .any(|shape| shape.constraints.contains_key("volumes"))
        {
            snapshot.volumes = self.volumes_in(namespace);
            snapshot.reaches = self.reaches(&shapes, namespace);
        }
        snapshot.device_holders = self.placeholders.device_holders();
        snapshot.fleet = self.ledger.fleet().clone();
        snapshot
    }

    fn has_guest(&self, cluster: &Key) -> bool {
        let is_at_work =
            |job: &Job| job.guest_of.as_ref() == Some(&cluster.name) && job.ended().is_none();
        let mut jobs = self
            .owners
            .get(&Kind::RayJob)
            .into_iter()
            .flat_map(Table::values);
        jobs.any(|own| {
            own.meta.namespace == cluster.namespace && own.job.as_ref().is_some_and(is_at_work)
        })
    }

    fn peer(&self, key: &Key) -> Option<Peer> {
        let (cluster, claim) = (self.clusters.get(key)?, self.claims.get(key)?);
        let is_current = claim.meta.is_owned_by(&cluster.meta) && !cluster.meta.deleting;
        is_current.then(|| Peer {
            pods: self.pods.of_cluster(&cluster.meta),
            claim,
            cluster,
        })
    }

    fn peers_of(&self, own: &Meta) -> Vec<Peer> {
        let others = self
            .claims()
            .filter(|claim| claim.meta.namespace == own.namespace && claim.meta.name != own.name);
        others
            .filter_map(|claim| self.peer(&Key::of(&claim.meta)))
            .collect()
    }

    fn reaches(&self, shapes: &[&Shape], namespace: &str) -> Reaches {
        let (claims, storage) = (self.volume_claims.within(namespace), &self.storage);
        let can_foresee =
            self.is_listed(Kind::StorageClass) && self.is_listed(Kind::PersistentVolume);
        let of_claim = |name: &str| {
            let claim = claims.get(name)?;
            let reach = if claim.is_bound() {
                storage.of_bound(claim)
            } else {
                can_foresee.then(|| storage.of_unbound(name, claim))
            };
            Some((name.to_owned(), reach?))
        };
        let names: BTreeSet<&str> = shapes
            .iter()
            .flat_map(|shape| shape.volume_claims())
            .collect();
        let ephemeral = shapes
            .iter()
            .filter(|_| can_foresee)
            .flat_map(|shape| shape.ephemeral_volumes());
        let ephemeral: BTreeMap<String, VolumeClaim> = ephemeral.collect();
        let of_ephemeral = ephemeral
            .into_iter()
            .map(|(key, claim)| (key, storage.of_ephemeral(&claim)));
        names
            .into_iter()
            .filter_map(of_claim)
            .chain(of_ephemeral)
            .collect()
    }
}
