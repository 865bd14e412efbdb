//! Takes in each change that a watch shows, and tells whom it concerns.

use std::sync::{Arc, Weak};
use std::time::Instant;

use kube::api::DynamicObject;
use tracing::warn;

use super::warnings::job_of;
use super::{Cache, Concerned, EDIT_MEMORY};
use crate::api::{read_claim, read_policy};
use crate::model::claim::State;
use crate::model::devices::ClaimTemplate;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::pod_set::PodSet;
use crate::model::quota::Quota;
use crate::model::replace;
use crate::model::upgrade::Budget;
use crate::model::volume::{StorageClass, Volume, VolumeClaim};
use crate::names::PLACEHOLDER_NAMESPACE;
use crate::provision::RequestObject;
use crate::provision::reserve::Placeholder;
use crate::ray::cluster::Cluster;
use crate::ray::lineage::{Namespace, Owner};
use crate::ray::pod::Pod;
use crate::shell::clock::now;

/// Takes a cluster or its claim.
fn cluster_of(meta: &Meta) -> Concerned {
    Concerned::Cluster(Key::of(meta))
}

/// Takes an object as it was and as it is.
fn owning_clusters(versions: [Option<&Meta>; 2]) -> Vec<Concerned> {
    let owner = |meta: &Meta| Some(Key::new(&meta.namespace, meta.parent_name()?));
    versions
        .into_iter()
        .flatten()
        .filter_map(owner)
        .map(Concerned::Cluster)
        .collect()
}

impl Cache {
    /// Stores an object, or removes it given `None`. Returns the work that the change calls for.
    pub fn set(&mut self, kind: Kind, key: &Key, object: Option<&DynamicObject>) -> Vec<Concerned> {
        let meta = object.map(|object| Meta::read(&object.metadata));
        let new = meta.as_ref().zip(object);
        match kind {
            Kind::RayCluster => self.set_cluster(key, new),
            Kind::RayJob | Kind::RayService | Kind::RayCronJob => self.set_owner(kind, key, new),
            Kind::Namespace => {
                self.namespaces.set(
                    key,
                    new.map(|(meta, object)| (meta, Namespace::read(object))),
                );
                self.clusters_in(&key.name)
            }
            Kind::Node
            | Kind::NodePool
            | Kind::NodeClaim
            | Kind::ConfigMap
            | Kind::DeviceClass
            | Kind::Neighbour => self.set_surrounding(kind, key, object),
            Kind::PersistentVolume | Kind::StorageClass => {
                self.set_storage(kind, &key.name, object)
            }
            Kind::PersistentVolumeClaim => {
                let usable = object.filter(|claim| claim.metadata.deletion_timestamp.is_none());
                let view = usable.map(|claim| VolumeClaim::read(&claim.data["spec"]));
                if self.volume_claims.set(key, view) {
                    self.clusters_in(&key.namespace)
                } else {
                    Vec::new()
                }
            }
            Kind::PriorityClass => {
                Arc::make_mut(&mut self.priorities).set(&key.name, object);
                self.all_clusters()
            }
            Kind::ResourceQuota => {
                self.quotas.set(key, object.map(Quota::read));
                self.rivals_for_quota(&key.namespace)
            }
            Kind::PodDisruptionBudget => {
                let has_changed = self.budgets.set(key, object.map(Budget::read));
                self.clusters_whose(|state| has_changed && state.upgrade.is_some())
            }
            Kind::ResourceClaim => {
                let is_freed = self.placeholders.set_device_claim(&key.name, object);
                self.clusters_whose(|state| is_freed && !state.released.is_empty())
            }
            Kind::Placeholder => self.set_placeholder(&key.name, object),
            Kind::Event => {
                let cluster = self.placeholders.set_event(&key.name, object);
                Vec::from_iter(cluster.map(Concerned::Cluster))
            }
            Kind::PodWarning => self.set_warning(key, object),
            Kind::CapacityPolicy => {
                self.policies
                    .set(key, new.map(|(meta, object)| (meta, read_policy(object))));
                self.all_clusters()
            }
            Kind::CapacityClaim => self.set_claim(key, new),
            Kind::PodTemplate => {
                let old = self
                    .templates
                    .set(key, meta.as_ref().map(|meta| (meta, meta.clone())));
                owning_clusters([old.as_deref(), meta.as_ref()])
            }
            Kind::ProvisioningRequest => self.set_request(key, new),
            Kind::ResourceClaimTemplate => self.set_claim_template(key, object),
            Kind::Pod => self.set_pod(key, object),
        }
    }

    fn set_cluster(&mut self, key: &Key, new: Option<(&Meta, &DynamicObject)>) -> Vec<Concerned> {
        let seen_at = |meta: &Meta| match self.clusters.get(key) {
            Some(known) if known.meta.uid == meta.uid => known.seen_at,
            _ => Some(now()),
        };
        let view = new.map(|(meta, object)| {
            (
                meta,
                Cluster {
                    seen_at: seen_at(meta),
                    ..Cluster::read(object)
                },
            )
        });
        let old = self.clusters.set(key, view);
        self.remember_edits(old.as_deref(), key);
        let going = |cluster: &Cluster| (cluster.meta.uid.clone(), cluster.is_going());
        let before = old.as_deref().map(going);
        let after = self.clusters.get(key).as_deref().map(going);
        let changed = before.iter().chain(&after).filter(|_| before != after);
        let mut work: Vec<Concerned> = changed.flat_map(|(uid, _)| self.lodge_again(uid)).collect();
        work.extend(old.iter().flat_map(|old| self.siblings_of(&old.meta)));
        work.extend(self.cluster_and_its_service(key));
        work.extend(self.rivals_for_quota(&key.namespace));
        work
    }

    fn set_owner(
        &mut self,
        kind: Kind,
        key: &Key,
        new: Option<(&Meta, &DynamicObject)>,
    ) -> Vec<Concerned> {
        let view = new.map(|(meta, object)| (meta, Owner::read(kind, object)));
        let old = self.owners.entry(kind).or_default().set(key, view);
        let clusters = new
            .map(|(meta, _)| self.descendants(&meta.uid))
            .unwrap_or_default();
        let mut work: Vec<Concerned> = clusters
            .iter()
            .map(|cluster| cluster_of(&cluster.meta))
            .collect();
        work.extend(
            clusters
                .iter()
                .flat_map(|cluster| self.lodge_again(&cluster.meta.uid)),
        );
        let owner = self.owner(kind, key).or(old);
        let host = owner
            .as_ref()
            .and_then(|owner| owner.job.as_ref()?.guest_of.as_ref());
        work.extend(host.map(|name| Concerned::Cluster(Key::new(&key.namespace, name))));
        work.extend((kind == Kind::RayService).then(|| Concerned::Service(key.clone())));
        work
    }

    fn set_storage(
        &mut self,
        kind: Kind,
        name: &String,
        object: Option<&DynamicObject>,
    ) -> Vec<Concerned> {
        let has_changed = match kind {
            Kind::StorageClass => replace(
                &mut self.storage.classes,
                name,
                object.map(StorageClass::read),
            ),
            _ => replace(&mut self.storage.volumes, name, object.map(Volume::read)),
        };
        let has_volumes = |set: &PodSet| set.shape.constraints.contains_key("volumes");
        self.clusters_whose(|state| {
            has_changed
                && state
                    .waiting
                    .iter()
                    .flat_map(|round| &round.pod_sets)
                    .any(has_volumes)
        })
    }

    fn set_claim(&mut self, key: &Key, new: Option<(&Meta, &DynamicObject)>) -> Vec<Concerned> {
        let old = self
            .claims
            .set(key, new.map(|(meta, object)| (meta, read_claim(object))));
        let new = self.claims.get(key);
        let is_waiting = new
            .as_ref()
            .is_some_and(|claim| claim.quota_wait().is_some());
        let [before, after] = [old, new].map(|claim| {
            claim
                .map(|claim| claim.quota_standing())
                .unwrap_or_default()
        });
        if is_waiting {
            self.waiting_for_quota.insert(key.clone());
        } else {
            self.waiting_for_quota.remove(key);
        }
        let mut work = self.cluster_and_its_service(key);
        if before != after {
            work.extend(self.rivals_for_quota(&key.namespace));
        }
        work
    }

    fn set_request(&mut self, key: &Key, new: Option<(&Meta, &DynamicObject)>) -> Vec<Concerned> {
        let view = new.map(|(meta, object)| (meta, RequestObject::read(object)));
        let (old, new) = (self.requests.set(key, view), self.requests.get(key));
        let (old, new) = (old.as_deref(), new.as_deref());
        self.attention.note(old, new, now());
        owning_clusters([old, new].map(|request| Some(&request?.meta)))
    }

    fn set_pod(&mut self, key: &Key, object: Option<&DynamicObject>) -> Vec<Concerned> {
        match object.map(Pod::read).transpose() {
            Ok(pod) => self.replace_pod(key, pod.flatten()),
            Err(error) => {
                warn!(namespace = key.namespace, pod = key.name, %error, "cannot read a pod; keeping what was known");
                Vec::new()
            }
        }
    }

    fn replace_pod(&mut self, key: &Key, pod: Option<Pod>) -> Vec<Concerned> {
        let old = self.pods.get(key);
        let pod = pod.map(|pod| self.explained(pod, old.as_deref()));
        let meta = pod.as_ref().map(|pod| pod.meta.clone());
        let pod = pod.map(|pod| self.intern(pod));
        self.pods.set(key, meta.as_ref().zip(pod));
        let (old, new) = (old.as_deref(), self.pods.get(key));
        let mut work = owning_clusters([old.map(|pod| &pod.meta), meta.as_ref()]);
        work.extend(self.lodge(key, new.as_deref(), old));
        if let Some(cluster) = new
            .as_deref()
            .or(old)
            .and_then(|pod| self.clusters.get(&pod.cluster()))
        {
            work.extend(self.siblings_of(&cluster.meta));
        }

        // Its workers can run only if it does.
        let is_stuck_head = |pod: &Pod| pod.is_head() && pod.cannot_run();
        if old.is_some_and(is_stuck_head) != new.as_deref().is_some_and(is_stuck_head) {
            let cluster = new
                .as_deref()
                .or(old)
                .and_then(|head| head.meta.parent_id());
            work.extend(self.lodge_again(&cluster.unwrap_or_default()));
        }
        work
    }

    /// Adds to a stall what its status does not say: its past, and what its Events tell.
    fn explained(&self, mut pod: Pod, old: Option<&Pod>) -> Pod {
        let earlier = old
            .filter(|old| old.meta.uid == pod.meta.uid)
            .and_then(|old| old.stall.as_ref());
        if let Some(earlier) = earlier {
            pod.stall = pod.stall.map(|stall| stall.after(earlier, now()));
        }
        if let Some((stall, at)) = pod
            .stall
            .as_mut()
            .zip(self.warnings.first_failure(&pod.meta))
        {
            stall.since = stall.since.max(at);
        }
        if let Some(stall) = pod.stall.as_mut().filter(|stall| stall.words.is_none()) {
            stall.words = self.warnings.about_pod(&pod.meta);
        }
        pod
    }

    fn set_warning(&mut self, key: &Key, event: Option<&DynamicObject>) -> Vec<Concerned> {
        let Some(about) = self.warnings.set(key, event) else {
            return Vec::new();
        };
        if let Some(pod) = self.pods.get(&about) {
            return self.replace_pod(&about, Some(Pod::clone(&pod)));
        }
        let job = job_of(&about.name)
            .and_then(|job| self.owner(Kind::RayJob, &Key::new(&key.namespace, job)));
        let clusters = job
            .into_iter()
            .flat_map(|job| self.descendants(&job.meta.uid));
        clusters.map(|cluster| cluster_of(&cluster.meta)).collect()
    }

    fn set_claim_template(&mut self, key: &Key, object: Option<&DynamicObject>) -> Vec<Concerned> {
        self.claim_templates
            .set(key, object.map(ClaimTemplate::read));
        if key.namespace == PLACEHOLDER_NAMESPACE {
            return self.with_placeholders();
        }
        let uses_it = |pod: &&Arc<Pod>| {
            let mut names = pod.shape().claim_templates();
            pod.meta.namespace == key.namespace && names.any(|name| name == key.name)
        };
        let users: Vec<Arc<Pod>> = self.pods().filter(uses_it).cloned().collect();
        for pod in users {
            self.replace_pod(&Key::of(&pod.meta), Some(Pod::clone(&pod)));
        }
        self.clusters_in(&key.namespace)
    }

    fn set_placeholder(&mut self, name: &str, object: Option<&DynamicObject>) -> Vec<Concerned> {
        let old = self.placeholders.set(name, object.map(Placeholder::read));
        let versions = [old, self.placeholders.get(name).cloned()];
        let clusters = versions
            .iter()
            .flatten()
            .map(|pod| Concerned::Cluster(pod.cluster.clone()));
        let mut work: Vec<Concerned> = clusters.collect();
        work.extend(self.lodge_placeholder(
            &Key::new(PLACEHOLDER_NAMESPACE, name),
            versions[1].as_deref(),
        ));
        work
    }

    pub(super) fn clusters_whose(&self, is_meant: impl Fn(&State) -> bool) -> Vec<Concerned> {
        let claims = self
            .claims()
            .filter(|claim| claim.stored().is_some_and(|status| is_meant(&status.state)));
        claims.map(|claim| cluster_of(&claim.meta)).collect()
    }

    /// The starts of a namespace in which any waits for quota.
    fn rivals_for_quota(&self, namespace: &str) -> Vec<Concerned> {
        if !self.has_wait_for_quota(namespace) {
            return Vec::new();
        }
        let mut starts = self.clusters_whose(|state| state.started.is_none());
        starts.retain(|work| matches!(work, Concerned::Cluster(key) if key.namespace == namespace));
        starts
    }

    fn descendants(&self, uid: &str) -> Vec<Arc<Cluster>> {
        let jobs = self
            .owners
            .get(&Kind::RayJob)
            .into_iter()
            .flat_map(|jobs| jobs.owned_by(uid));
        let parents = jobs.map(|(_, job)| job.meta.uid.as_str()).chain([uid]);
        parents
            .flat_map(|uid| self.clusters.owned_by(uid))
            .map(|(_, cluster)| cluster.clone())
            .collect()
    }

    /// Pods of one group share one footprint. It gains the accelerators that they claim.
    fn intern(&mut self, pod: Pod) -> Pod {
        let templates = self.claim_templates.within(&pod.meta.namespace);
        let mut pod = pod.with_devices(&templates);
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

    fn clusters_in(&self, namespace: &str) -> Vec<Concerned> {
        let keys = self
            .clusters
            .keys()
            .filter(|key| key.namespace == namespace);
        keys.cloned().map(Concerned::Cluster).collect()
    }

    fn siblings_of(&self, cluster: &Meta) -> Vec<Concerned> {
        self.siblings(cluster)
            .map(|(key, _)| Concerned::Cluster(key.clone()))
            .collect()
    }

    fn cluster_and_its_service(&self, key: &Key) -> Vec<Concerned> {
        let mut work = Vec::new();
        if let Some(cluster) = self.clusters.get(key) {
            let service = cluster
                .meta
                .owner
                .iter()
                .filter(|parent| parent.kind == Kind::RayService);
            work.extend(
                service.map(|service| Concerned::Service(Key::new(&key.namespace, &service.name))),
            );
            work.extend(self.siblings_of(&cluster.meta));
        }
        work.push(Concerned::Cluster(key.clone()));
        work
    }
}
