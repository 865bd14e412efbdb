//! One cluster, taken through its life by hand. The examples are written with it.

mod print;

use std::sync::Arc;

pub use self::print::{describe, describe_verdict, round_title};
use super::cloud::Provider;
pub use super::cloud::Supply;
use super::objects::Objects;
use super::shapes::{Size, group};
use super::site::Site;
use super::workloads;
use super::world::{Weather, World};
use super::writes::Right;
use crate::api::read_policy;
use crate::claim::{Measure, Settings, decide};
use crate::model::claim::Status;
use crate::model::request::Answer;
use crate::model::time::Span;
use crate::ray::cluster::Cluster;
use crate::ray::lineage::Owner;
use crate::ray::pod::{Pod, Progress};
use crate::sim::cloud::Stranger;
use crate::sim::pools::{Load, Pool, node_groups, zone_of};
use crate::sim::shapes::with_priority;
use crate::sim::site::BadImage;

pub struct Case(World);

impl Case {
    /// A RayCluster `ray` of a head and two workers in the group `gpu`, under a policy with this
    /// spec. It has its claim, and no pod yet.
    pub fn new(policy: &str) -> Self {
        let groups = vec![
            group(None, Size::Head, 1, 1),
            group(Some("gpu"), Size::OneGpu, 2, 1),
        ];
        let cluster = Cluster {
            groups,
            opt_in: Some(workloads::opt_in()),
            ..Cluster::default()
        };
        let objects = Objects {
            cluster: Arc::new(cluster),
            ..Objects::default()
        };
        let mut world = World::new(0, decide);
        world.env.weather = Weather::Plenty;
        world.env.has_zones = true;
        let kinds = [(Pool::Cpu, 8, 99), (Pool::Gpu, 1, 99), (Pool::Dra, 1, 99)];
        world.groups = node_groups(world.env.zones(), &kinds);
        world
            .sites
            .push(Site::new("ray", 0, objects, &mut world.env));
        let mut case = Self(world);
        case.policy(policy).decide();
        case
    }

    /// The same with its pods, for which raygate has made the first request.
    pub fn asking(policy: &str) -> Self {
        let mut case = Self::new(policy);
        case.kuberay().settle();
        case
    }

    /// The same once every request is granted, and the gates are off.
    pub fn released(policy: &str) -> Self {
        let mut case = Self::asking(policy);
        while case.0.autoscaler(0) {
            case.settle();
        }
        case
    }

    /// The same once all its pods run.
    pub fn running(policy: &str) -> Self {
        let mut case = Self::released(policy);
        while case.0.boots() || case.0.move_pod(0) {}
        case.kuberay().settle();
        case
    }

    /// Urgent pods beside another, whose request is granted and whose nodes never work.
    pub fn urgent_in_a_stock_out() -> Self {
        let mut case = Self::new("classes: [{name: atomic-scale-up}]");
        case.0.env.let_the_urgent_preempt();
        case.gpus(1)
            .with_its_nodes()
            .gpus(3)
            .when_nodes_are(Supply::Dead);
        let load = Load { devices: 1, cpu: 1 };
        case.0.strangers.push(Stranger {
            pool: Pool::Gpu,
            load,
            is_balloon: false,
            node: None,
            ends_at: None,
        });
        case.0.move_stranger();
        case.edit(|cluster| cluster.groups[1] = with_priority(cluster.groups[1].clone(), 2))
            .run();
        case
    }

    /// Calls `decide` once, carries the decision out, and prints it.
    pub fn decide(&mut self) -> String {
        self.0.sites[0].caches.catch_up();
        self.0.run_planner();
        // The planner hears of a new question at once, and the decision that obeys its verdict is shown.
        let first = decide(&self.0.snapshot(0), &Settings::default(), self.0.env.now);
        let is_denied = first
            .measures
            .iter()
            .any(|(_, measure)| matches!(measure, Measure::Denied(_)));
        let is_releasing = first
            .status
            .as_ref()
            .is_some_and(|status| status.state.waiting.is_empty());
        if !is_denied && !is_releasing {
            self.0.post(&self.0.sites[0].key(), &first);
            self.0.run_planner();
        }
        let decision = self.0.reconcile(0, None).unwrap();
        let shown = print::decision(&decision, self.0.env.now);
        let is_refused = |status: &Status| {
            status
                .state
                .requests()
                .any(|request| request.answer == Answer::Refused)
        };
        if is_denied
            && decision.status.as_ref().is_some_and(|status| {
                is_refused(status) && !status.report.summary.reason.is_warning()
            })
        {
            // The cause of a refusal is told once the planner has heard of it.
            return format!("{}\nand at once\n{}", shown.trim_end(), self.decide());
        }
        shown
    }

    /// Lets raygate decide until it has nothing more to do.
    pub fn settle(&mut self) -> &mut Self {
        for _ in 0..20 {
            self.0.run_planner();
            if !self.0.is_due(0) {
                return self;
            }
            self.0.sites[0].caches.catch_up();
            self.0.reconcile(0, None).unwrap();
        }
        panic!("raygate keeps deciding:\n{}", self.0.env.trace.join("\n"));
    }

    pub fn wait(&mut self, duration: &str) -> &mut Self {
        self.0.env.now = self.0.env.now + duration.parse::<Span>().unwrap().0;
        self
    }

    /// Lets KubeRay create and delete pods.
    pub fn kuberay(&mut self) -> &mut Self {
        while self.0.sites[0].kuberay(&mut self.0.env) {}
        self
    }

    /// Answers the request whose name ends in `-NUMBER`.
    pub fn answer(&mut self, number: u32, answer: Answer, reason: &str) -> &mut Self {
        let site = &mut self.0.sites[0];
        let mut names = site
            .objects
            .requests
            .iter()
            .map(|request| request.meta.name.clone());
        let name = names
            .rfind(|name| name.ends_with(&format!("-{number}")))
            .unwrap();
        site.answer(&mut self.0.env, &name, answer, reason);
        self
    }

    pub fn grant(&mut self, number: u32) -> &mut Self {
        self.answer(number, Answer::Granted, "")
    }

    pub fn refuse(&mut self, number: u32) -> &mut Self {
        self.answer(number, Answer::Refused, "")
    }

    /// Lets the placeholders get their nodes and run, or be refused.
    pub fn placeholders(&mut self) -> &mut Self {
        while self.0.move_placeholder(0) || self.0.scale_up() || self.0.boots() {}
        self
    }

    /// The same, until the first new node has its placeholder.
    pub fn bind_placeholders(&mut self) -> &mut Self {
        while self.0.move_placeholder(0) {}
        self.0.scale_up();
        while self.0.boots() || self.0.move_placeholder(0) {}
        self
    }

    pub fn remove_empty_nodes(&mut self) -> &mut Self {
        let used: Vec<u32> = self
            .0
            .occupants()
            .iter()
            .map(|occupant| occupant.node)
            .collect();
        for position in (0..self.0.machines.len()).rev() {
            if !used.contains(&self.0.machines[position].number) {
                self.0.remove_machine(position);
            }
        }
        self
    }

    pub fn gpu_nodes_bought(&self) -> usize {
        let purchases = self.0.sites[0].notes.purchases.iter();
        purchases
            .filter(|purchase| purchase.pool == Pool::Gpu)
            .count()
    }

    /// Limits the pools of GPUs, whose nodes have one each. Under a topology that is for each zone.
    pub fn gpus(&mut self, count: usize) -> &mut Self {
        let has_topology = self.0.sites[0]
            .terms()
            .is_some_and(|terms| terms.topology.is_some());
        self.limit(|_| true, count)
            .limit(|zone| zone == "b" && !has_topology, 0)
    }

    fn limit(&mut self, is_meant: impl Fn(&str) -> bool, count: usize) -> &mut Self {
        for group in self
            .0
            .groups
            .iter_mut()
            .filter(|group| group.pool != Pool::Cpu && is_meant(group.zone))
        {
            group.max = count;
        }
        self
    }

    /// All the nodes of GPUs that there may be are there.
    pub fn with_its_nodes(&mut self) -> &mut Self {
        self.0.keeps_nodes = true;
        self.0
            .groups
            .iter_mut()
            .filter(|group| group.pool != Pool::Gpu)
            .for_each(|group| group.max = 2);
        self.0.fill(|_| true);
        self
    }

    pub fn when_nodes_are(&mut self, supply: Supply) -> &mut Self {
        self.0.env.supply = supply;
        self
    }

    pub fn on_fixed_nodes(&mut self) -> &mut Self {
        self.0.provider = Provider::FixedNodes;
        self.with_its_nodes()
    }

    pub fn on_karpenter(&mut self) -> &mut Self {
        self.0.provider = Provider::Karpenter;
        self
    }

    pub fn place(&mut self, names: &[&str]) -> &mut Self {
        for name in names {
            self.edit_pod(name, |pod| pod.progress = Progress::Placed);
        }
        self
    }

    /// Its workers' image, or else its head's, cannot be pulled from now on.
    pub fn bad_image(&mut self, is_the_heads: bool) -> &mut Self {
        self.0.sites[0].bad_image = Some(BadImage {
            is_the_heads,
            until: None,
        });
        self
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) -> &mut Self {
        self.change(|objects| {
            let pod = objects.pods.iter_mut().find(|pod| pod.meta.name == name);
            edit(Arc::make_mut(pod.unwrap()));
        })
    }

    pub fn delete_pod(&mut self, name: &str) -> &mut Self {
        self.change(|objects| objects.pods.retain(|pod| pod.meta.name != name))
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Cluster)) -> &mut Self {
        self.0.sites[0].change_cluster(&mut self.0.env, edit);
        self.change(|_| {})
    }

    pub fn scale_to(&mut self, workers: u64) -> &mut Self {
        self.edit(|cluster| cluster.groups[1].pods = workers)
    }

    /// Gives the group `gpu` other pods.
    pub fn workers(&mut self, size: Size, min_replicas: u64, replicas: u64) -> &mut Self {
        self.edit(|cluster| {
            cluster.groups[1] = group(Some("gpu"), size, replicas, 1);
            cluster.groups[1].min_pods = min_replicas;
        })
    }

    /// Lets another cluster with the same pods and terms ask first.
    pub fn after_a_twin(&mut self) -> &mut Self {
        let own = &self.0.sites[0].objects;
        let objects = Objects {
            cluster: own.cluster.clone(),
            policy: own.policy.clone(),
            ..Objects::default()
        };
        self.0
            .sites
            .insert(0, Site::new("twin", 1, objects, &mut self.0.env));
        self.run().wait("1m").run();
        self.0.sites.swap(0, 1);
        self
    }

    pub fn delete_the_twin(&mut self) -> &mut Self {
        self.0.remove(1);
        self
    }

    /// The autoscaler gets as far as its first refusal.
    pub fn refuse_one_placeholder(&mut self) -> &mut Self {
        while self.count_in_trace("refused: [true]") == 0 {
            assert!(self.0.move_placeholder(0) || self.0.boots() || self.0.scale_up());
        }
        self
    }

    /// Limits the pool of GPUs in one zone.
    pub fn gpus_in(&mut self, zone: &str, count: usize) -> &mut Self {
        self.limit(|own| own == zone, count)
    }

    /// Lets everybody act until nothing more happens without a timer.
    pub fn run(&mut self) -> &mut Self {
        self.kuberay().settle();
        while self.0.boots()
            || self.0.move_pod(0)
            || self.0.move_placeholder(0)
            || self.0.autoscaler(0)
            || self.0.scale_up()
        {
            self.kuberay().settle();
        }
        self
    }

    /// Each placed pod's name, with its zone if it has one.
    pub fn placed(&self) -> String {
        let pods = self.0.sites[0]
            .objects
            .live_pods()
            .filter(|pod| pod.is_placed());
        let describe = |pod: &Arc<Pod>| match zone_of(pod.footprint.as_shape()) {
            Some(zone) => format!("{} in {zone}", pod.meta.name),
            None => pod.meta.name.clone(),
        };
        pods.map(describe).collect::<Vec<_>>().join(", ")
    }

    pub fn count_in_trace(&self, text: &str) -> usize {
        self.0
            .env
            .trace
            .iter()
            .filter(|line| line.contains(text))
            .count()
    }

    /// The message of `CapacityGranted`.
    pub fn says(&self) -> String {
        let conditions = &self.0.sites[0].objects.status().unwrap().report.conditions;
        conditions[0].why.message.clone()
    }

    pub fn summary(&self) -> String {
        let report = &self.0.sites[0].objects.status().unwrap().report;
        report.summary.message.clone()
    }

    /// `spec` is YAML, as in a CapacityPolicy.
    pub fn policy(&mut self, spec: &str) -> &mut Self {
        let object = serde_saphyr::from_str(&format!("{{metadata: {{}}, spec: {{{spec}}}}}"));
        let policy = read_policy(&object.unwrap());
        self.change(|objects| objects.policy = Some(Arc::new(policy)))
    }

    pub fn delete_policy(&mut self) -> &mut Self {
        self.change(|objects| objects.policy = None)
    }

    pub fn delete_claim(&mut self) -> &mut Self {
        self.change(|objects| objects.claim = None)
    }

    pub fn under_a_job(&mut self) -> &mut Self {
        self.owned_by(workloads::job())
    }

    pub fn under_a_service(&mut self) -> &mut Self {
        self.owned_by(workloads::service("ray", false))
    }

    fn owned_by(&mut self, owner: Owner) -> &mut Self {
        self.change(|objects| objects.owner = Some(Arc::new(owner)))
    }

    pub fn edit_owner(&mut self, edit: impl FnOnce(&mut Owner)) -> &mut Self {
        self.change(|objects| edit(objects.owner_mut().unwrap()))
    }

    pub fn order_retry(&mut self) -> &mut Self {
        self.0.sites[0].order(&mut self.0.env, true);
        self
    }

    pub fn order_release(&mut self) -> &mut Self {
        self.0.sites[0].order(&mut self.0.env, false);
        self
    }

    pub fn forbid_requests(&mut self) -> &mut Self {
        self.0.sites[0].lost_right = Some(Right::Requests);
        self
    }

    pub fn forbid_releasing(&mut self) -> &mut Self {
        self.0.sites[0].lost_right = Some(Right::Pods);
        self
    }

    pub fn forbid_suspending(&mut self) -> &mut Self {
        self.0.sites[0].lost_right = Some(Right::RayObjects);
        self
    }

    fn change(&mut self, change: impl FnOnce(&mut Objects)) -> &mut Self {
        let site = &mut self.0.sites[0];
        change(&mut site.objects);
        site.commit(&mut self.0.env, "the script changes something");
        self
    }
}
