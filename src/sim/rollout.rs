//! What KubeRay and Ray do in one upgrade, under either strategy. The service is workload 0, and its first cluster is `old`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::site::{BadImage, Site};
use super::world::World;
use crate::model::condition::Condition;
use crate::model::reason::Explanation;
use crate::model::time::Moment;
use crate::ray::cluster::Group;
use crate::ray::service::Service;

/// Between two of KubeRay's moves.
const PACE: Duration = Duration::from_secs(10);
/// Both KubeRay's for a cluster, and that of Ray's autoscaler for a worker.
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Serves,
    CannotRun,
    NeverServes,
    /// It serves up to half of the traffic.
    FailsHalfWay,
}

#[derive(Clone, Debug)]
pub struct Rollout {
    pub groups: Vec<Group>,
    /// Present under the incremental strategy.
    pub surge: Option<u32>,
    pub fate: Fate,
    /// Of a PodDisruptionBudget for the old workers.
    pub min_available: Option<u64>,
    /// How many the old cluster had. Zero until the upgrade begins.
    pub old_workers: u64,
    /// Present if a node was lost: how many old workers went with such nodes.
    pub lost_workers: Option<u64>,
    pub has_evicted: bool,
    /// A rival or a stranger has come.
    pub has_met_others: bool,
    pub is_reverted: bool,
    /// The UIDs of the new pods that have been given traffic.
    pub serving: BTreeSet<String>,
    new_capacity: u32,
    traffic: u32,
    moved_at: Moment,
    shrinks_at: Option<Moment>,
    unused_since: BTreeMap<String, Moment>,
}

impl Rollout {
    pub fn new(
        groups: Vec<Group>,
        surge: Option<u32>,
        fate: Fate,
        min_available: Option<u64>,
    ) -> Self {
        Self {
            groups,
            surge,
            fate,
            min_available,
            old_workers: 0,
            lost_workers: None,
            has_evicted: false,
            has_met_others: false,
            is_reverted: false,
            serving: BTreeSet::new(),
            new_capacity: 0,
            traffic: 0,
            moved_at: Moment::default(),
            shrinks_at: None,
            unused_since: BTreeMap::new(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.old_workers > 0
    }
}

/// The pods of the whole replicas that a target capacity calls for.
pub fn share(pods: u64, hosts: u32, percent: u32) -> u64 {
    (pods / u64::from(hosts) * u64::from(percent)).div_ceil(100) * u64::from(hosts)
}

impl Site {
    pub fn workers_at_work(&self) -> u64 {
        let workers = self.objects.live_pods().filter(|pod| !pod.is_head());
        workers
            .filter(|pod| pod.is_placed() && pod.has_run_ray)
            .count() as u64
    }
}

impl World {
    pub fn named(&self, name: &str) -> Option<usize> {
        self.sites.iter().position(|site| site.name == name)
    }

    pub fn service(&self) -> Service {
        let site = self.sites.iter().find(|site| site.workload == 0).unwrap();
        site.objects.lineage().service().unwrap().clone()
    }

    pub fn old_workers_at_work(&self) -> u64 {
        self.named("old")
            .map_or(0, |id| self.sites[id].workers_at_work())
    }

    /// How many workers the old cluster's share of the traffic calls for.
    pub fn old_workers_needed(&self) -> u64 {
        let all = self.rollout.as_ref().unwrap().old_workers;
        (all * u64::from(self.service().active_capacity.unwrap_or(100))).div_ceil(100)
    }

    fn rollout(&mut self) -> &mut Rollout {
        self.rollout.as_mut().unwrap()
    }

    pub fn begin_rollout(&mut self) {
        let mut groups = self.rollout().groups.clone();
        self.rollout().old_workers = self.sites[0].objects.cluster.groups[1].pods;
        if self.rollout().surge.is_some() {
            groups[1].pods = 0;
        }
        self.upgrade(0, groups);
        let cannot_run = self.rollout().fate == Fate::CannotRun;
        let new = self.sites.last_mut().unwrap();
        (new.lifetime, new.bad_image) = (
            None,
            cannot_run.then_some(BadImage {
                is_the_heads: false,
                until: None,
            }),
        );
        self.env.log("---", format!("{:?}", self.rollout));
    }

    /// Under `NewCluster` KubeRay answers with one more cluster.
    pub fn revert(&mut self) {
        if self.rollout().is_reverted || self.service().pending.is_none() {
            return;
        }
        self.rollout().is_reverted = true;
        let now = self.env.now;
        if self.rollout().surge.is_some() {
            let condition =
                Condition::new("RollbackInProgress", true, Explanation::default(), &[], now);
            self.change_service(0, "the spec is reverted", |service| {
                service.seen_generation += 1;
                service.conditions.push(condition.clone());
            });
            return self.rollout().moved_at = now;
        }
        let old = self.named("old").unwrap();
        self.upgrade(old, self.sites[old].objects.cluster.groups.clone());
        let twin = self.sites.last_mut().unwrap();
        twin.lifetime = None;
        Arc::make_mut(&mut twin.objects.cluster).spec_hash = Some("old".into());
        twin.commit(&mut self.env, "is like the old cluster");
        twin.caches = super::caches::Caches::new(&twin.objects);
    }

    /// Returns when there may be more to do.
    pub fn advance_rollout(&mut self) -> Option<Moment> {
        self.rollout
            .as_ref()
            .filter(|rollout| rollout.has_begun())?;
        let now = self.env.now;
        let mut timers = self.delete_unused_clusters();
        if self.rollout().shrinks_at.take_if(|at| *at <= now).is_some() {
            self.remove_idle_workers();
        }
        if self.rollout().moved_at + PACE <= now && self.make_a_move() {
            self.rollout().moved_at = now;
        }
        timers.extend(self.rollout().shrinks_at);
        timers.extend(Some(self.rollout().moved_at + PACE).filter(|at| now < *at));
        timers.into_iter().min()
    }

    fn delete_unused_clusters(&mut self) -> Vec<Moment> {
        let (now, mut timers) = (self.env.now, Vec::new());
        for id in self.ids().rev() {
            if self.sites[id].workload == 0 && self.sites[id].objects.lineage().role().is_none() {
                let name = self.sites[id].name.clone();
                let end = *self.rollout().unused_since.entry(name).or_insert(now) + IDLE_TIMEOUT;
                timers.push(end.max(now));
                if end <= now {
                    self.remove(id);
                }
            }
        }
        timers
    }

    /// Ray's autoscaler gives up no worker that has yet to join.
    fn remove_idle_workers(&mut self) {
        let Some(id) = self.named("old") else { return };
        let (all, capacity) = (
            self.rollout().old_workers,
            self.service().active_capacity.unwrap_or(100),
        );
        let site = &mut self.sites[id];
        let needed = share(all, site.objects.cluster.groups[1].hosts, capacity);
        while site.workers_at_work() >= needed + u64::from(site.objects.cluster.groups[1].hosts) {
            let idle = site
                .objects
                .live_pods()
                .find(|pod| !pod.is_head() && pod.is_placed())
                .unwrap()
                .clone();
            site.delete_pods(&mut self.env, |pod| {
                pod.meta.uid == idle.meta.uid || pod.is_sibling_of(&idle)
            });
            site.change_cluster(&mut self.env, |cluster| {
                cluster.groups[1].pods -= u64::from(cluster.groups[1].hosts)
            });
            site.commit(
                &mut self.env,
                format!("Ray's autoscaler removes {}", idle.meta.name),
            );
        }
    }

    fn make_a_move(&mut self) -> bool {
        let (service, now) = (self.service(), self.env.now);
        let Some(id) = service.pending.as_deref().and_then(|name| self.named(name)) else {
            return false;
        };
        let Rollout {
            surge,
            fate,
            new_capacity,
            traffic,
            groups,
            old_workers,
            ..
        } = self.rollout().clone();
        let (old_capacity, new) = (service.active_capacity.unwrap_or(100), &self.sites[id]);
        let capacity = if surge.is_some() { new_capacity } else { 100 };
        let has_head = new
            .objects
            .live_pods()
            .any(|pod| pod.is_head() && pod.has_run_ray);
        let is_sound = fate == Fate::Serves
            || (fate == Fate::FailsHalfWay && capacity <= 50)
            || new.objects.cluster.spec_hash.is_some();
        let runs = has_head
            && is_sound
            && new.workers_at_work() >= share(groups[1].pods, groups[1].hosts, capacity);
        match surge {
            Some(_) if service.is_rolling_back() => {
                self.resize("old", |group| group.pods.max(old_workers));
                self.change_service(0, "the rollback is complete", |service| {
                    (
                        service.pending,
                        service.active_capacity,
                        service.pending_has_traffic,
                    ) = (None, Some(100), false);
                    service.conditions.pop();
                });
            }
            Some(_) if traffic < new_capacity && runs => {
                let uids: Vec<String> = new
                    .objects
                    .live_pods()
                    .filter(|pod| pod.has_run_ray)
                    .map(|pod| pod.meta.uid.clone())
                    .collect();
                self.rollout().serving.extend(uids);
                self.rollout().traffic = new_capacity;
                self.change_service(0, &format!("traffic is at {new_capacity}%"), |service| {
                    (service.pending_has_traffic, service.traffic_moved_at) = (true, Some(now));
                });
            }
            Some(_) if traffic < new_capacity || !has_head => return false,
            Some(surge) if old_capacity + new_capacity > 100 => {
                self.rollout().shrinks_at.get_or_insert(now + IDLE_TIMEOUT);
                self.change_service(0, "the old capacity is lowered", |service| {
                    service.active_capacity = Some(old_capacity.saturating_sub(surge))
                });
            }
            Some(surge) if new_capacity < 100 => {
                let raised = (new_capacity + surge).min(100);
                self.rollout().new_capacity = raised;
                self.resize(service.pending.as_ref().unwrap(), |_| {
                    share(groups[1].pods, groups[1].hosts, raised)
                });
            }
            _ if runs => self.change_service(0, "the pending cluster is promoted", |service| {
                (
                    service.active,
                    service.active_capacity,
                    service.pending_has_traffic,
                ) = (service.pending.take(), None, false);
            }),
            _ => return false,
        }
        true
    }

    /// As Ray's autoscaler does.
    pub fn resize(&mut self, cluster: &str, pods: impl Fn(&Group) -> u64) {
        let id = self.named(cluster).unwrap();
        let site = &mut self.sites[id];
        site.change_cluster(&mut self.env, |cluster| {
            cluster.groups[1].pods = pods(&cluster.groups[1])
        });
        let line = format!("is resized to {}", site.objects.cluster.groups[1].pods);
        site.commit(&mut self.env, line);
    }

    /// How many old workers the PodDisruptionBudget lets go, if there is one.
    pub fn disruptions_allowed(&self) -> Option<u64> {
        Some(
            self.old_workers_at_work()
                .saturating_sub(self.rollout.as_ref()?.min_available?),
        )
    }
}
