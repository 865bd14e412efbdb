//! The true state, and what KubeRay, the autoscaler, the scheduler and the kubelet do to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::json;

use super::controller::Caches;
use super::storm;
use crate::api::claim::Claim;
use crate::api::cluster::{Cluster, Group, TemplateId};
use crate::api::condition::{Condition, Standing};
use crate::api::kinds::Kind;
use crate::api::lineage::Job;
use crate::api::pod::{Pod, Progress};
use crate::api::policy::{ClassKind, PolicySpec};
use crate::api::request::Request;
use crate::api::round::AskState;
use crate::api::time::Moment;
use crate::api::{Meta, OwnerRef, Strings};
use crate::demand::{Footprint, Resources};
use crate::names::GATE;

/// The head's, a CPU worker's, and two GPU workers'.
pub static FOOTPRINTS: LazyLock<Vec<Arc<Footprint>>> = LazyLock::new(|| {
    let limits = [
        json!({"cpu": 2}),
        json!({"cpu": 1}),
        json!({"cpu": 4, "a.io/gpu": 1}),
        json!({"cpu": 8, "a.io/gpu": 2}),
    ];
    let read = |limits| {
        Footprint::read(
            &Strings::new(),
            &json!({"containers": [{"resources": {"limits": limits}}]}),
        )
    };
    limits
        .into_iter()
        .map(|limits| Arc::new(read(limits).unwrap()))
        .collect()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weather {
    Storm,
    Plenty,
    /// Every request is granted, and no GPU node ever comes.
    StockOut,
}

/// What the API server holds.
#[derive(Clone)]
pub struct State {
    pub cluster: Arc<Cluster>,
    pub job: Option<Job>,
    pub policy: Arc<Result<PolicySpec, String>>,
    pub claim: Option<Arc<Claim>>,
    pub pods: Vec<Arc<Pod>>,
    pub requests: Vec<Arc<Request>>,
    pub templates: Vec<Arc<Meta>>,
}

/// What the checker remembers of a request, deleted or not.
#[derive(Clone, Default)]
pub struct Record {
    pub pod_sets: Vec<(Resources, u32)>,
    pub granted: bool,
    /// Granted, but its nodes do not come.
    pub hollow: bool,
}

#[derive(Clone)]
pub struct World {
    pub rng: fastrand::Rng,
    pub now: Moment,
    pub weather: Weather,
    pub state: State,
    pub caches: Caches,
    pub wake_at: Option<Moment>,
    pub records: BTreeMap<String, Record>,
    pub template_shapes: BTreeMap<String, Resources>,
    /// Pods that a stored claim has chosen for release.
    pub chosen: BTreeSet<String>,
    pub ever_opted_in: bool,
    pub suspended_by_raygate: bool,
    pub trace: Vec<String>,
    counter: u32,
}

pub fn group(name: Option<String>, footprint: usize, replicas: u64, hosts: u32) -> Group {
    let template = TemplateId {
        digest: format!("{footprint}"),
        outline: String::new(),
    };
    Group {
        name,
        pods: replicas * u64::from(hosts),
        hosts,
        template,
        accelerated: footprint >= 2,
        workers_to_delete: Vec::new(),
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let state = storm::workload(&mut rng);
        Self {
            now: Moment::default() + Duration::from_hours(1),
            weather: Weather::Storm,
            caches: Caches::new(&state),
            wake_at: None,
            records: BTreeMap::new(),
            template_shapes: BTreeMap::new(),
            chosen: BTreeSet::new(),
            ever_opted_in: state.cluster.opt_in.is_some(),
            suspended_by_raygate: false,
            trace: vec![format!("{:?}\n{:?}", state.cluster.groups, state.policy)],
            counter: 0,
            state,
            rng,
        }
    }

    pub fn log(&mut self, line: impl AsRef<str>) {
        self.trace.push(format!(
            "{:8.2} {}",
            self.now.since(Moment::default()).as_secs_f64() - 3600.0,
            line.as_ref()
        ));
    }

    /// Ends a change: the watches will show the state as it is now.
    pub fn commit(&mut self, line: impl AsRef<str>) -> bool {
        self.log(line);
        self.caches.record(&self.state);
        true
    }

    pub fn next(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    pub fn meta(&mut self, name: &str) -> Meta {
        let (number, owner) = (
            self.next(),
            OwnerRef {
                kind: Kind::RayCluster,
                name: "c".into(),
                uid: "cluster".into(),
            },
        );
        let (uid, created) = (format!("{number:08x}"), self.now.whole_seconds());
        Meta {
            name: name.into(),
            version: number.to_string(),
            uid,
            created,
            owner: Some(owner),
            ..Meta::default()
        }
    }

    pub fn change_cluster(&mut self, change: impl FnOnce(&mut Cluster)) {
        let version = self.next().to_string();
        let before = self.state.cluster.clone();
        let cluster = Arc::make_mut(&mut self.state.cluster);
        change(cluster);
        cluster.meta.version = version;
        cluster.generation +=
            i64::from((&cluster.groups, &cluster.spec) != (&before.groups, &before.spec));
    }

    pub fn change_pod(&mut self, uid: &str, change: impl FnOnce(&mut Pod)) {
        let version = self.next().to_string();
        if let Some(pod) = self
            .state
            .pods
            .iter_mut()
            .find(|pod| pod.meta.uid == uid)
            .map(Arc::make_mut)
        {
            change(pod);
            pod.meta.version = version;
        }
    }

    /// A pod with a node terminates first.
    pub fn delete_pods(&mut self, doomed: impl Fn(&Pod) -> bool) -> bool {
        let uids: Vec<String> = self
            .state
            .pods
            .iter()
            .filter(|p| !p.meta.deleting && doomed(p))
            .map(|p| p.meta.uid.clone())
            .collect();
        for uid in &uids {
            self.change_pod(uid, |pod| pod.meta.deleting = true);
        }
        self.state
            .pods
            .retain(|pod| !pod.meta.deleting || pod.is_bound());
        !uids.is_empty()
    }

    fn set_condition(&mut self, kind: &str, holds: bool) {
        let condition = Condition::new(kind, holds, Standing::default(), &[], self.now);
        self.change_cluster(|cluster| {
            cluster.conditions.retain(|other| other.kind != kind);
            cluster.conditions.push(condition);
        });
    }

    /// Returns whether anybody had something to do.
    pub fn let_others_act(&mut self) -> bool {
        let mut acted = false;
        while self.kuberay() || self.autoscaler() || self.nodes() {
            acted = true;
        }
        acted
    }

    pub fn kuberay(&mut self) -> bool {
        let cluster = self.state.cluster.clone();
        if let Some(job) = self.state.job.as_mut().filter(|job| job.ended().is_none()) {
            let next = match job.active_deadline_seconds {
                Some(1) => "Failed",
                _ if cluster.was_ready() => "Running",
                _ => &job.deployment_status.clone(),
            };
            if next != job.deployment_status {
                job.deployment_status = next.into();
                return self.commit(format!("the job is {next}"));
            }
        }
        if cluster.is_suspended() != cluster.is_emptied()
            && (cluster.is_suspended() || self.state.pods.is_empty())
        {
            self.set_condition("RayClusterSuspended", cluster.is_suspended());
            self.set_condition("RayClusterProvisioned", false);
            return self.commit(format!("KubeRay: suspended={}", cluster.is_suspended()));
        }
        if cluster.is_emptied() {
            return self.delete_pods(|_| true) && self.commit("KubeRay deletes all pods");
        }
        if cluster
            .groups
            .iter()
            .any(|group| self.reconcile_group(&cluster, group))
        {
            return true;
        }
        let desired: u64 = cluster.groups.iter().map(|group| group.pods).sum();
        if !cluster.was_ready()
            && self.state.pods.len() as u64 == desired
            && self.state.pods.iter().all(|p| p.is_placed() && p.is_live())
        {
            self.set_condition("RayClusterProvisioned", true);
            return self.commit("KubeRay: ready");
        }
        false
    }

    fn reconcile_group(&mut self, cluster: &Cluster, group: &Group) -> bool {
        let pods: Vec<Arc<Pod>> = self
            .state
            .pods
            .iter()
            .filter(|pod| pod.group == group.name)
            .cloned()
            .collect();
        let hosts_of = |pod: &Pod| {
            pods.iter()
                .filter(|other| other.is_sibling_of(pod) && other.is_live())
                .count()
        };
        if self.delete_pods(|pod| {
            pod.group == group.name && pod.replica.is_some() && hosts_of(pod) < group.hosts as usize
        }) {
            return self.commit("KubeRay deletes a broken replica");
        }
        let live: Vec<_> = pods.iter().filter(|pod| pod.is_live()).collect();
        if live.len() as u64 > group.pods && cluster.spec.enable_in_tree_autoscaling != Some(true) {
            self.delete_pods(|pod| pod.meta.uid == live[0].meta.uid);
            return self.commit(format!("KubeRay deletes surplus {}", live[0].meta.name));
        }
        if pods.len() as u64 + u64::from(group.hosts) > group.pods {
            return false;
        }
        let replica = (group.hosts > 1).then(|| self.next().to_string());
        for _ in 0..group.hosts {
            let escapes = self.weather == Weather::Storm && self.rng.u8(..60) == 0;
            let held = cluster.opt_in.is_some() && !escapes;
            let name = format!(
                "{}-{:x}",
                group.name.as_deref().unwrap_or("head"),
                self.counter + 1
            );
            let pod = Pod {
                meta: self.meta(&name),
                group: group.name.clone(),
                replica: replica.clone(),
                footprint: FOOTPRINTS[group.template.digest[..1].parse::<usize>().unwrap()].clone(),
                gates: if held { vec![GATE.into()] } else { Vec::new() },
                template: held.then(|| group.template.digest.clone()),
                ..Pod::default()
            };
            self.state.pods.push(Arc::new(pod));
            self.commit(format!("KubeRay creates {name}, held={held}"));
        }
        true
    }

    pub fn answer(&mut self, name: &str, state: AskState, reason: &str) -> bool {
        let request = Arc::make_mut(
            self.state
                .requests
                .iter_mut()
                .find(|request| request.meta.name == name)
                .unwrap(),
        );
        (request.state, request.answer) = (
            state,
            Some(Standing {
                reason: reason.into(),
                message: String::new(),
            }),
        );
        self.records.get_mut(name).unwrap().granted |= state == AskState::Granted;
        self.commit(format!("{name} is {state:?} {reason}"))
    }

    /// It never looks at a refused request again: raygate must ask afresh.
    pub fn autoscaler(&mut self) -> bool {
        let open = self
            .state
            .requests
            .iter()
            .find(|r| matches!(r.state, AskState::Unanswered | AskState::Accepted))
            .cloned();
        open.is_some_and(|request| self.answer(&request.meta.name, AskState::Granted, ""))
    }

    /// The scheduler and the kubelet.
    pub fn nodes(&mut self) -> bool {
        let gets_node = |pod: &Pod| {
            let is_served = |consumes: &crate::api::pod::Consumes| {
                let request = self
                    .state
                    .requests
                    .iter()
                    .find(|request| request.meta.name == consumes.request);
                let is_taken_back = ClassKind::of(&consumes.class) == ClassKind::Vendor
                    && request.is_none_or(|r| r.state == AskState::Revoked);
                !self.records[&consumes.request].hollow && !is_taken_back
            };
            let is_sold_out =
                self.weather == Weather::StockOut && pod.footprint.as_shape().has_accelerators();
            !pod.is_gated() && !is_sold_out && pod.consumes.as_ref().is_none_or(is_served)
        };
        let moves = |pod: &&Arc<Pod>| {
            pod.meta.deleting
                || pod.progress == Progress::Bound
                || (!pod.is_bound() && gets_node(pod))
        };
        let movable: Vec<Arc<Pod>> = self.state.pods.iter().filter(moves).cloned().collect();
        let Some(pod) = self.rng.choice(movable) else {
            return false;
        };
        let progress = if pod.is_bound() {
            Progress::Placed
        } else {
            Progress::Bound
        };
        self.change_pod(&pod.meta.uid, |pod| pod.progress = progress);
        self.state
            .pods
            .retain(|other| !(other.meta.deleting && other.meta.uid == pod.meta.uid));
        self.commit(format!(
            "{} is {}",
            pod.meta.name,
            if pod.meta.deleting {
                "gone".into()
            } else {
                format!("{progress:?}")
            }
        ))
    }
}
