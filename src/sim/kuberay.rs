//! What KubeRay does to a RayCluster and its RayJob.

use std::sync::Arc;

use super::shapes::{footprint, footprint_in_replica};
use super::site::Site;
use super::world::{Env, Weather};
use crate::model::condition::Condition;
use crate::model::footprint::Footprint;
use crate::model::reason::Explanation;
use crate::names::GATE;
use crate::ray::cluster::Group;
use crate::ray::pod::Pod;

impl Site {
    /// One action. Returns whether there was anything to do.
    pub fn kuberay(&mut self, env: &mut Env) -> bool {
        if self.advance_job(env) {
            return true;
        }
        let cluster = self.objects.cluster.clone();
        let may_switch = cluster.is_suspended() || self.objects.pods.is_empty();
        if cluster.is_suspended() != cluster.is_emptied() && may_switch {
            self.set_condition(env, "RayClusterSuspended", cluster.is_suspended());
            self.set_condition(env, "RayClusterProvisioned", false);
            return self.commit(
                env,
                format!("KubeRay: suspended={}", cluster.is_suspended()),
            );
        }
        if cluster.is_emptied() {
            return self.delete_pods(env, |_| true) && self.commit(env, "KubeRay deletes all pods");
        }
        if cluster
            .groups
            .iter()
            .any(|group| self.reconcile_group(env, group))
        {
            return true;
        }
        let pods = &self.objects.pods;
        let all_run = pods.iter().all(|pod| pod.is_placed() && pod.is_live());
        if !cluster.was_whole && all_run && pods.len() as u64 == cluster.pods() {
            self.set_condition(env, "RayClusterProvisioned", true);
            return self.commit(env, "KubeRay: ready");
        }
        false
    }

    fn advance_job(&mut self, env: &mut Env) -> bool {
        let lineage = self.objects.lineage();
        let Some(job) = lineage.job().filter(|job| job.ended().is_none()) else {
            return false;
        };
        let next = match job.active_deadline_seconds {
            Some(1) => "Failed",
            _ if lineage.cluster.was_whole => "Running",
            _ => &job.deployment_status,
        };
        if next == job.deployment_status {
            return false;
        }
        let job = self
            .objects
            .owner_mut()
            .and_then(|owner| owner.job.as_mut());
        job.unwrap().deployment_status = next.into();
        self.commit(env, format!("the job is {next}"))
    }

    fn set_condition(&mut self, env: &mut Env, kind: &str, holds: bool) {
        let condition = Condition::new(kind, holds, Explanation::default(), &[], env.now);
        self.change_cluster(env, |cluster| {
            cluster.conditions.retain(|other| other.kind != kind);
            cluster.conditions.push(condition);
            if kind == "RayClusterProvisioned" {
                cluster.was_whole = holds;
            }
        });
    }

    fn reconcile_group(&mut self, env: &mut Env, group: &Group) -> bool {
        let mut pods = self.objects.pods.clone();
        pods.retain(|pod| pod.group == group.name);
        let live: Vec<_> = pods.iter().filter(|pod| pod.is_live()).collect();
        let is_broken = |pod: &Pod| {
            let hosts = || live.iter().filter(|other| other.is_sibling_of(pod)).count();
            pod.group == group.name && pod.replica.is_some() && hosts() < group.hosts as usize
        };
        if self.delete_pods(env, is_broken) {
            return self.commit(env, "KubeRay deletes a broken replica");
        }
        if live.len() as u64 > group.pods && !self.objects.cluster.is_autoscaled() {
            self.delete_pods(env, |pod| pod.meta.uid == live[0].meta.uid);
            return self.commit(
                env,
                format!("KubeRay deletes surplus {}", live[0].meta.name),
            );
        }
        if pods.len() as u64 + u64::from(group.hosts) > group.pods {
            return false;
        }
        let replica = (group.hosts > 1).then(|| format!("replica-{}", env.next_number()));
        let footprint = match &replica {
            Some(name) => footprint_in_replica(group, name, self.take_free_index(name, &live)),
            None => footprint(group),
        };
        for _ in 0..group.hosts {
            self.create_pod(env, group, replica.clone(), footprint.clone());
        }
        true
    }

    fn take_free_index(&mut self, replica: &str, others: &[&Arc<Pod>]) -> usize {
        let indexes = &mut self.notes.replica_indexes;
        let taken: Vec<usize> = others
            .iter()
            .filter_map(|pod| indexes.get(pod.replica.as_ref()?).copied())
            .collect();
        let index = (0..=taken.len())
            .find(|index| !taken.contains(index))
            .unwrap();
        indexes.insert(replica.into(), index);
        index
    }

    fn create_pod(
        &mut self,
        env: &mut Env,
        group: &Group,
        replica: Option<String>,
        footprint: Arc<Footprint>,
    ) {
        let escapes = env.weather == Weather::Storm && env.one_in(60);
        let is_held = self.objects.is_opted_in() && !escapes;
        self.notes.pods_made += 1;
        let name = format!(
            "{}-{}",
            group.name.as_deref().unwrap_or("head"),
            self.notes.pods_made
        );
        let pod = Pod {
            meta: self.new_meta(&name, env),
            group: group.name.clone(),
            replica,
            footprint,
            gates: if is_held {
                vec![GATE.into()]
            } else {
                Vec::new()
            },
            template: is_held.then(|| group.template.digest.clone()),
            ..Pod::default()
        };
        self.objects.pods.push(Arc::new(pod));
        self.commit(env, format!("KubeRay creates {name}, held={is_held}"));
    }
}
