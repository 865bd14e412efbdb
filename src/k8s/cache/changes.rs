//! Takes in each change that a watch shows, and tells whom it concerns.

use std::sync::{Arc, Weak};
use std::time::Instant;

use kube::api::DynamicObject;
use tracing::warn;

use super::{Cache, Concerned, EDIT_MEMORY};
use crate::backend::RequestObject;
use crate::backend::reserve::Placeholder;
use crate::clock::now;
use crate::crd::{read_claim, read_policy};
use crate::model::fleet::Tenant;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::names::PLACEHOLDER_NAMESPACE;

use crate::ray::cluster::Cluster;
use crate::ray::lineage::{Namespace, Owner};
use crate::ray::pod::Pod;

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
            Kind::RayCluster => {
                let old = self
                    .clusters
                    .set(key, new.map(|(meta, object)| (meta, Cluster::read(object))));
                self.remember_edits(old.as_deref(), key);
                if old.is_some_and(|old| !old.is_going())
                    && self.clusters.get(key).is_none_or(|new| new.is_going())
                {
                    self.fleet.take();
                }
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
                owning_clusters([old.as_deref(), meta.as_ref()])
            }
            Kind::ProvisioningRequest => self.set_request(key, new),
            Kind::ResourceClaimTemplate => self.set_claim_template(key, object),
            Kind::Pod => self.set_pod(key, new),
        }
    }

    fn set_request(&mut self, key: &Key, new: Option<(&Meta, &DynamicObject)>) -> Vec<Concerned> {
        let view = new.map(|(meta, object)| (meta, RequestObject::read(object)));
        let (old, new) = (self.requests.set(key, view), self.requests.get(key));
        let (old, new) = (old.as_deref(), new.as_deref());
        self.attention.note(old, new, now());
        owning_clusters([old, new].map(|request| Some(&request?.meta)))
    }

    fn set_pod(&mut self, key: &Key, new: Option<(&Meta, &DynamicObject)>) -> Vec<Concerned> {
        let (meta, object) = new.unzip();
        let pod = match object.map(Pod::read).transpose() {
            Ok(pod) => pod.flatten().map(|pod| self.intern(pod)),
            Err(error) => {
                warn!(namespace = key.namespace, pod = key.name, %error, "cannot read a pod; keeping what was known");
                return Vec::new();
            }
        };
        let (old, new) = (self.pods.set(key, meta.zip(pod)), self.pods.get(key));
        let (old, new) = (old.as_deref(), new.as_deref());

        let mut work = owning_clusters([old.map(|pod| &pod.meta), meta]);
        work.extend(self.after_change_of_tenant([old, new].map(|pod| pod?.as_tenant())));
        work
    }

    fn set_claim_template(&mut self, key: &Key, object: Option<&DynamicObject>) -> Vec<Concerned> {
        self.surroundings.set_claim_template(key, object);
        if key.namespace == PLACEHOLDER_NAMESPACE {
            let clusters = self.placeholders.clusters().cloned();
            return clusters.map(Concerned::Cluster).collect();
        }
        let uses_it = |pod: &&Arc<Pod>| {
            let mut names = pod.footprint.as_shape().claim_templates();
            pod.meta.namespace == key.namespace && names.any(|name| name == key.name)
        };
        let users: Vec<Arc<Pod>> = self.pods().filter(uses_it).cloned().collect();
        for old in users {
            let pod = self.intern(Pod::clone(&old));
            self.pods.set(&Key::of(&old.meta), Some((&old.meta, pod)));
            self.fleet.take();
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
        work.extend(self.after_change_of_tenant(versions.map(|pod| pod?.as_tenant())));
        work
    }

    fn after_change_of_nodes(&mut self, has_changed: bool) -> Vec<Concerned> {
        if !has_changed {
            return Vec::new();
        }
        self.fleet.take();
        vec![Concerned::Queue]
    }

    fn after_change_of_tenant(&mut self, [old, new]: [Option<Tenant>; 2]) -> Option<Concerned> {
        if old == new {
            return None;
        }
        self.fleet.take();
        if let Some(departed) = old.filter(|_| new.is_none()) {
            self.surroundings.note_departure(departed, now());
        }
        Some(Concerned::Queue)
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

    /// Pods of one group share one footprint. It gains the accelerators that they claim.
    fn intern(&mut self, pod: Pod) -> Pod {
        let templates = self.surroundings.claim_templates_in(&pod.meta.namespace);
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
}
