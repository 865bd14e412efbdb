//! The loop that joins the watches, the decisions and the planner.

mod planner;
mod reconcile;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::RwLock;
use tokio::sync::Notify;

use self::planner::Planner;
use self::workers::Workers;
use crate::claim::Settings;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta, OwnerRef};
use crate::ray::cluster::TemplateId;
use crate::ray::lineage::Lineage;
use crate::schedule::Pacing;
use crate::shell::clock::now;
use crate::shell::k8s::{Cache, Candidate, Term, live};
use crate::shell::metrics::{Gauges, Metrics};

/// How long a stopping leader waits for its passes to end.
const LAST_PASSES: Duration = Duration::from_secs(2);

pub struct Controller {
    pub client: Client,
    pub settings: Settings,
    pub metrics: Arc<Metrics>,
    term: Term,
    cache: RwLock<Cache>,
    /// Signalled whenever a watch has delivered something.
    progress: Notify,
    workers: Workers,
    planner: Planner,
}

impl Controller {
    /// Starts the watches. No cluster is reconciled before all of them have listed once, and a `Candidate` has won.
    pub fn start(
        client: Client,
        settings: Settings,
        metrics: Arc<Metrics>,
        repeat_interval: Duration,
    ) -> Arc<Self> {
        let pacing = Pacing {
            interval: repeat_interval,
            patience: settings.timers.no_answer,
        };
        let controller = Arc::new(Self {
            client,
            settings,
            metrics,
            term: Term::default(),
            cache: RwLock::default(),
            progress: Notify::new(),
            workers: Workers::default(),
            planner: Planner::new(pacing),
        });
        for &kind in Kind::ALL {
            tokio::spawn(watch::run(controller.clone(), kind));
        }
        tokio::spawn(planner::run(controller.clone()));
        tokio::spawn(planner::tell_those_far_back(controller.clone()));
        controller
    }

    /// Leads whenever it can, until `stop`.
    pub async fn lead(self: &Arc<Self>, mut candidate: Candidate, stop: impl Future<Output = ()>) {
        let campaign = async {
            self.warm().await;
            loop {
                if candidate.campaign(&self.term).await {
                    self.planner
                        .restart(self.cache.read().keys(Kind::RayCluster));
                    let work = self.cache.read().all_work();
                    self.wake(work);
                }
                tokio::time::sleep(candidate.period()).await;
            }
        };
        tokio::select! { () = campaign => {}, () = stop => {} }
        let _idle = tokio::time::timeout(LAST_PASSES, self.workers.pause()).await;
        candidate.step_down(&self.term).await;
    }

    async fn until(&self, condition: impl Fn(&Cache) -> bool) {
        loop {
            let progress = self.progress.notified();
            if condition(&self.cache.read()) {
                return;
            }
            progress.await;
        }
    }

    pub async fn warm(&self) {
        self.until(Cache::is_warm).await;
    }

    /// The lineage of the cluster that owns a new pod of `group`, read live if the cache is behind.
    pub async fn lineage_for_pod(
        &self,
        client: &Client,
        namespace: &str,
        owner: &OwnerRef,
        group: Option<&str>,
    ) -> Result<Option<Lineage>, kube::Error> {
        let key = Key::new(namespace, &owner.name);
        let is_owner = |lineage: &Lineage| lineage.cluster.meta.uid == owner.uid;
        let cached = self
            .cache
            .read()
            .lineage(&key)
            .filter(|l| is_owner(l) && l.cluster.group(group).is_some());
        match cached {
            Some(lineage) => Ok(Some(lineage)),
            None => Ok(live::lineage(client, &key).await?.filter(is_owner)),
        }
    }

    /// The template that a group had until a moment ago.
    pub fn former_template(&self, cluster: &Meta, group: Option<&str>) -> Option<TemplateId> {
        self.cache.read().former_template(cluster, group)
    }

    pub fn scrape(&self) -> Result<String, std::fmt::Error> {
        self.metrics.leader.set(self.term.is_running().into());
        if !self.term.is_running() {
            self.metrics.by_tenant.stop_counting();
        }
        let cache = self.cache.read();
        let gauges = Gauges::new(&self.metrics);
        gauges.add_nodes(&cache.ledger);
        let owned = cache.claims().filter(|claim| claim.meta.owner.is_some());
        for (claim, status) in owned.filter_map(|claim| Some((claim, claim.stored()?))) {
            gauges.add_claim(&claim.meta.namespace, status, now());
        }
        cache.pods().for_each(|pod| gauges.add_pod(pod));
        cache
            .placeholders()
            .for_each(|pod| gauges.add_placeholder(pod));
        self.metrics
            .by_tenant
            .forget_unless(|namespace| cache.namespace(namespace).is_some());
        self.metrics.encode(&gauges)
    }

    /// For the webhooks, which are served only once it is warm.
    pub fn read_cache<T>(&self, read: impl FnOnce(&Cache) -> T) -> T {
        read(&self.cache.read())
    }
}
