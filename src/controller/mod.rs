//! Watches, slim caches, and the shell that applies decisions.

mod apply;
pub mod bodies;
mod cache;
mod failure;
mod lease;
pub mod live;
mod reconcile;
mod table;
mod turns;
mod watch;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use parking_lot::RwLock;
use tokio::sync::Notify;

pub use self::apply::Applier;
use self::cache::Cache;
pub use self::lease::Candidate;
use self::lease::Term;
use self::turns::Turns;
use self::workers::Workers;
use crate::api::cluster::TemplateId;
use crate::api::kinds::Kind;
use crate::api::lineage::Lineage;
use crate::api::time::Moment;
use crate::api::{Meta, OwnerRef};
use crate::decide::Settings;
use crate::metrics::Metrics;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn of(meta: &Meta) -> Self {
        Self::new(&meta.namespace, &meta.name)
    }
}

pub struct Controller {
    client: Client,
    pub settings: Settings,
    pub metrics: Arc<Metrics>,
    term: Term,
    cache: RwLock<Cache>,
    /// Signalled whenever a watch has delivered something.
    progress: Notify,
    workers: Workers,
    turns: Turns,
}

pub fn now() -> Moment {
    jiff::Timestamp::now().into()
}

impl Controller {
    /// Starts the watches. No cluster is reconciled before all of them have listed once, and a `Candidate` has won.
    pub fn start(
        client: Client,
        settings: Settings,
        metrics: Arc<Metrics>,
        repeat_interval: Duration,
    ) -> Arc<Self> {
        let controller = Arc::new(Self {
            client,
            settings,
            metrics,
            term: Term::default(),
            cache: RwLock::default(),
            progress: Notify::new(),
            workers: Workers::default(),
            turns: Turns::default(),
        });
        for &kind in Kind::ALL {
            tokio::spawn(watch::run(controller.clone(), kind));
        }
        tokio::spawn(turns::run(controller.clone(), repeat_interval));
        controller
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
            None => Ok(live::lineage(&self.client, &key).await?.filter(is_owner)),
        }
    }

    /// The template that a group had until a moment ago.
    pub fn former_template(&self, cluster: &Meta, group: Option<&str>) -> Option<TemplateId> {
        self.cache.read().former_template(cluster, group)
    }

    pub fn scrape(&self) -> Result<String, std::fmt::Error> {
        self.metrics.leader.set(self.term.is_running().into());
        let totals = self.cache.read().totals();
        self.metrics.encode(&totals)
    }

    pub fn lacks_policy(&self, name: &str) -> bool {
        let cache = self.cache.read();
        cache.is_warm() && cache.policy(name).is_none()
    }
}
