//! What KubeRay does to a RayService. Each of its clusters has a copy of it.

use std::sync::Arc;

use super::objects::Objects;
use super::rollout::Rollout;
use super::site::Site;
use super::world::World;
use crate::model::claim::Role;
use crate::ray::cluster::{Cluster, Group};
use crate::ray::service::Service;

impl World {
    /// Makes a pending cluster for the service of cluster `id`. An earlier one is abandoned.
    pub fn upgrade(&mut self, id: usize, groups: Vec<Group>) {
        let old = &self.sites[id];
        let workload = old.workload;
        let mut cluster = Cluster {
            groups,
            ..Cluster::default()
        };
        cluster.spec.enable_in_tree_autoscaling = Some(old.objects.cluster.is_autoscaled());
        let objects = Objects {
            cluster: Arc::new(cluster),
            owner: old.objects.owner.clone(),
            policy: old.objects.policy.clone(),
            ..Objects::default()
        };
        let name = format!("c{workload}-{}", self.env.next_number());
        self.sites
            .push(Site::new(&name, workload, objects, &mut self.env));
        self.change_service(workload, "an upgrade begins", |service| {
            service.pending = Some(name.clone())
        });
    }

    /// Promotes a pending cluster that is ready, or deletes one that the service no longer names.
    /// Returns whether there was anything to do.
    pub fn advance_service(&mut self, id: usize) -> bool {
        if self.rollout.as_ref().is_some_and(Rollout::has_begun) {
            return false;
        }
        let site = &self.sites[id];
        let lineage = site.objects.lineage();
        match lineage.service().map(|_| lineage.role()) {
            Some(Some(Role::Pending)) if lineage.cluster.was_whole => {
                self.change_service(
                    site.workload,
                    "the pending cluster is promoted",
                    |service| service.active = service.pending.take(),
                );
            }
            Some(None) => self.remove(id),
            _ => return false,
        }
        true
    }

    pub fn change_service(&mut self, workload: usize, line: &str, change: impl Fn(&mut Service)) {
        self.change_workload(workload, line, |objects| {
            change(objects.owner_mut().unwrap().service.as_mut().unwrap())
        });
    }
}
