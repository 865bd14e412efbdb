//! Gathers all that one cluster's decision may depend on.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Cache;
use crate::decide::Snapshot;
use crate::model::claim::Claim;
use crate::model::fleet::Fleet;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::shape::Shape;
use crate::names::PLACEHOLDER_NAMESPACE;

impl Cache {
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
            claim_templates: self.claim_templates_in(&key.namespace),
            copied_claim_templates: self.surroundings.claim_templates_in(PLACEHOLDER_NAMESPACE),
            nodes: self
                .is_listed(Kind::Node)
                .then(|| self.surroundings.seen_on_nodes.clone()),
            attention: self.attention,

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
        snapshot.fleet = self.fleet();
        snapshot
    }

    pub fn fleet(&self) -> Arc<Fleet> {
        self.fleet
            .get_or_init(|| Arc::new(self.make_fleet()))
            .clone()
    }

    fn make_fleet(&self) -> Fleet {
        let pods = self.pods().filter_map(|pod| {
            let mut tenant = pod.as_tenant()?;
            // A cluster's pods are deleted one by one.
            let cluster = self.clusters.get(&tenant.cluster);
            tenant.is_leaving |=
                pod.meta.owner.is_some() && cluster.is_none_or(|cluster| cluster.is_going());
            Some(tenant)
        });
        let placeholders = self.placeholders().filter_map(|pod| pod.as_tenant());
        let tenants = pods.chain(placeholders).collect();
        self.surroundings.fleet(tenants, self.is_listed(Kind::Node))
    }
}
