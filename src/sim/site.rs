//! One cluster in the world: its true objects, raygate's view of them, and the checker's notes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::caches::Caches;
use super::objects::Objects;
use super::shell::Task;
use super::world::Env;
use super::writes::Right;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta, OwnerRef};
use crate::model::request::Words;
use crate::model::shape::Shape;
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::ray::cluster::{Cluster, Group};
use crate::ray::pod::Pod;
use crate::ray::stall::Stall;
use crate::sim::Weather;
use crate::sim::kuberay::{Backoff, wakes_kuberay};
use crate::sim::pools::{Need, Pool};
use crate::sim::shapes::describe_groups;

#[derive(Clone)]
pub struct Site {
    pub name: String,
    /// The clusters of one RayService share it.
    pub workload: usize,
    pub objects: Objects,
    pub caches: Caches,
    pub task: Task,
    /// The API server refuses the writes that need it.
    pub lost_right: Option<Right>,
    /// When its first pod got a node.
    pub running_since: Option<Moment>,
    /// How long it then stays, where room is scarce.
    pub lifetime: Option<Duration>,
    pub bad_image: Option<BadImage>,
    /// Present while KubeRay waits after a pod was refused.
    pub backoff: Option<Backoff>,
    pub notes: Notes,
}

/// Some of a cluster's containers cannot be created, so its pods keep their nodes and do not run.
#[derive(Clone, Copy)]
pub struct BadImage {
    /// Its workers then wait for it. Otherwise it is theirs.
    pub is_the_heads: bool,
    /// When the registry has it.
    pub until: Option<Moment>,
}

#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Notes {
    /// Every request that was ever made.
    pub requests: BTreeMap<String, Record>,
    pub template_shapes: BTreeMap<String, Shape>,
    /// Pods that a stored claim has chosen for release.
    pub chosen: BTreeSet<String>,
    pub pods_made: u32,
    /// The placeholders that the autoscaler ignores.
    pub unable_to_buy: BTreeSet<String>,
    /// By placeholder, the claim templates that it names.
    pub claimed: BTreeMap<String, Vec<String>>,
    pub replica_indexes: BTreeMap<String, usize>,
    /// By group, the most pods that it has had on nodes at once.
    pub most_placed: BTreeMap<Option<String>, usize>,
    pub ever_opted_in: bool,
    pub suspended_by_raygate: bool,
    /// Since when it has waited although it fits, and nothing is collected for another.
    pub overlooked_since: Option<Moment>,
    /// Since when it has had all its pods, and waited for nodes.
    pub whole_since: Option<Moment>,
    /// Each node that was bought for it.
    pub purchases: Vec<Purchase>,
    /// The requests that got room while faults could take it again.
    pub at_risk: BTreeSet<String>,
    pub has_met_crowded_nodes: bool,
    /// An autoscaler has called one of its requests invalid.
    pub was_invalid: bool,
    /// Of all the policies that it has had: whether any had a deadline or a limit of attempts.
    pub has_had_limits: bool,
    pub least_paid_limit: Option<u32>,
    /// The pods that were nominated for a node, each with whether a fault could still take it.
    pub heirs: BTreeMap<String, bool>,
}

#[derive(Clone)]
pub struct Purchase {
    /// Empty if ordinary autoscaling bought it for one of Ray's pods.
    pub request: String,
    pub pool: Pool,
    pub at: Moment,
}

impl Notes {
    pub fn has_had_room(&mut self, request: &str, env: &Env) {
        if env.weather == Weather::Storm {
            self.at_risk.insert(request.to_owned());
        }
    }
}

#[derive(Clone, Default)]
pub struct Record {
    pub pod_sets: Vec<(Shape, u32)>,
    pub granted_at: Option<Moment>,
}

impl Site {
    pub fn new(name: &str, workload: usize, mut objects: Objects, env: &mut Env) -> Self {
        Arc::make_mut(&mut objects.cluster).meta = Meta {
            namespace: objects.cluster.meta.namespace.clone(),
            name: name.into(),
            uid: name.into(),
            created: env.now,
            ..Meta::default()
        };
        env.log(
            name,
            format!(
                "is created: {} {:?} {:?}",
                describe_groups(&objects.cluster.groups),
                objects.lineage().kind(),
                objects.policy
            ),
        );
        Self {
            name: name.into(),
            workload,
            caches: Caches::new(&objects),
            task: Task::default(),
            lost_right: None,
            running_since: None,
            bad_image: None,
            backoff: None,
            lifetime: Some(Duration::from_mins(25)),
            notes: Notes {
                ever_opted_in: objects.is_opted_in(),
                ..Notes::default()
            },
            objects,
        }
    }

    /// `None` while the policy is missing.
    pub fn terms(&self) -> Option<&Terms> {
        Some(&self.objects.policy.as_deref()?.as_ref().ok()?.terms)
    }

    /// The pods of its spec.
    pub fn needs(&self) -> Vec<Need> {
        let of_group = |group: &Group| {
            vec![Need::of(group.footprint.as_shape()); usize::try_from(group.pods).unwrap()]
        };
        self.objects
            .cluster
            .groups
            .iter()
            .flat_map(of_group)
            .collect()
    }

    /// What a kubelet makes of a pod that it has taken on.
    pub fn start_containers(&mut self, env: &mut Env, uid: &str) {
        let (bad, now) = (self.bad_image, env.now);
        self.change_pod(env, uid, |pod| {
            let is_its_own = bad.is_some_and(|bad| bad.is_the_heads == pod.is_head());
            let words = Some(Words::new("ImagePullBackOff", "not found"));
            pod.stall = is_its_own.then(|| Stall {
                container: "ray".into(),
                since: now,
                is_error: true,
                words,
            });
            pod.has_run_ray = bad.is_none_or(|bad| !bad.is_the_heads && pod.is_head());
        });
    }

    /// Returns when the image will be there, if it is not yet.
    pub fn let_its_image_come(&mut self, env: &mut Env) -> Option<Moment> {
        let until = self.bad_image?.until?;
        if env.now < until {
            return Some(until);
        }
        self.bad_image = None;
        for pod in self
            .objects
            .pods
            .clone()
            .iter()
            .filter(|pod| pod.is_placed())
        {
            self.start_containers(env, &pod.meta.uid);
        }
        self.commit(env, "the image can be pulled");
        None
    }

    /// Whether none of its pods has passed the gate.
    pub fn is_held(&self) -> bool {
        self.objects.live_pods().all(|pod| pod.is_gated())
    }

    pub fn look_again(&mut self) {
        self.task = Task::default();
    }

    pub fn key(&self) -> Key {
        Key::of(&self.objects.cluster.meta)
    }

    /// Ends a change: the watches will show the objects as they are now. Always true.
    pub fn commit(&mut self, env: &mut Env, line: impl AsRef<str>) -> bool {
        env.log(&self.name, line);
        env.note_change(self.caches.newest(), &self.objects);
        if wakes_kuberay(self.caches.newest(), &self.objects)
            && let Some(backoff) = &mut self.backoff
        {
            backoff.until = env.now;
        }
        self.notes.ever_opted_in |= self.objects.is_opted_in();
        env.changed_services
            .extend(self.objects.lineage().service().map(|_| self.workload));
        self.note_terms();
        self.caches.record(&self.objects);
        true
    }

    fn note_terms(&mut self) {
        let Some((retry, deadline)) = self.terms().map(|terms| (terms.retry, terms.deadline))
        else {
            return;
        };
        let notes = &mut self.notes;
        notes.has_had_limits |= deadline.is_some() || retry.limit.is_some();
        notes.least_paid_limit = Some(
            retry
                .paid_limit
                .min(notes.least_paid_limit.unwrap_or(u32::MAX)),
        );
    }

    /// Of a new object that the cluster owns.
    pub fn new_meta(&self, name: &str, env: &mut Env) -> Meta {
        let number = env.next_number();
        let owner = OwnerRef {
            kind: Kind::RayCluster,
            name: self.name.clone(),
            uid: self.name.clone(),
        };
        Meta {
            namespace: self.objects.cluster.meta.namespace.clone(),
            name: name.into(),
            uid: format!("{number:08x}"),
            version: number.to_string(),
            created: env.now.whole_seconds(),
            owner: Some(owner),
            ..Meta::default()
        }
    }

    pub fn change_cluster(&mut self, env: &mut Env, change: impl FnOnce(&mut Cluster)) {
        let before = self.objects.cluster.clone();
        let cluster = Arc::make_mut(&mut self.objects.cluster);
        change(cluster);
        cluster.meta.version = env.next_number().to_string();
        if cluster.groups != before.groups || cluster.spec != before.spec {
            cluster.generation += 1;
        }
    }

    pub fn change_pod(&mut self, env: &mut Env, uid: &str, change: impl FnOnce(&mut Pod)) {
        let found = self.objects.pods.iter_mut().find(|pod| pod.meta.uid == uid);
        if let Some(pod) = found.map(Arc::make_mut) {
            change(pod);
            pod.meta.version = env.next_number().to_string();
        }
    }

    /// A pod with a node terminates first. Returns whether there was any.
    pub fn delete_pods(&mut self, env: &mut Env, is_meant: impl Fn(&Pod) -> bool) -> bool {
        let meant = self.objects.live_pods().filter(|pod| is_meant(pod));
        let uids: Vec<String> = meant.map(|pod| pod.meta.uid.clone()).collect();
        for uid in &uids {
            self.change_pod(env, uid, |pod| pod.meta.deleting = true);
        }
        self.objects
            .pods
            .retain(|pod| !pod.meta.deleting || pod.is_bound());
        !uids.is_empty()
    }
}
