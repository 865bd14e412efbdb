//! The gauges that follow from the caches. Each scrape counts them afresh.

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{By, Metrics, add};
use crate::claim::ClassName;
use crate::ledger::Ledger;
use crate::model::claim::Status;
use crate::model::pod_set::Needs;
use crate::model::reason::Reason;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::provision::reserve::Placeholder;
use crate::ray::pod::Pod;

pub struct Gauges<'a> {
    pub(super) registry: Registry,
    metrics: &'a Metrics,
    /// Clusters, pods and accelerators.
    held: [By<Gauge>; 3],
    waiting: By<Gauge>,
    oldest_wait: By<Gauge>,
    blocked_by_quota: By<Gauge>,
    in_use: By<Gauge>,
    idle: By<Gauge>,
    unplaced: Gauge,
    longest_unplaced: Gauge,
    escaped: Gauge,
    placeholders: Gauge,
}

fn accelerators(resources: &Resources) -> i64 {
    resources.accelerators().whole().into()
}

fn raise(gauge: &Gauge, since: Moment, now: Moment) {
    gauge.set(gauge.get().max(now.since(since).as_secs().cast_signed()));
}

/// One series of a family.
fn series(family: &By<Gauge>, labels: &[(&'static str, &str)]) -> Gauge {
    let labels = labels
        .iter()
        .map(|(name, value)| (*name, (*value).to_owned()));
    family.get_or_create_owned(&labels.collect())
}

impl<'a> Gauges<'a> {
    pub fn new(metrics: &'a Metrics) -> Self {
        let mut registry = Registry::with_prefix("raygate");
        let r = &mut registry;
        let held = |what| {
            add(
                r,
                &format!("held_{what}"),
                &format!("The {what} whose start or scale-up waits"),
            )
        };
        Self {
            held: ["clusters", "pods", "accelerators"].map(held),
            waiting: add(
                r,
                "waiting_accelerators",
                "Accelerators of the starts and scale-ups that wait",
            ),
            oldest_wait: add(
                r,
                "oldest_wait_seconds",
                "The age of the oldest start or scale-up that waits",
            ),
            blocked_by_quota: add(
                r,
                "quota_blocked_clusters",
                "Clusters that wait for a ResourceQuota",
            ),
            in_use: add(
                r,
                "used_accelerators",
                "Accelerators under pods that work, Ray's or not",
            ),
            idle: add(r, "idle_accelerators", "Accelerators that do no work"),
            unplaced: add(
                r,
                "unplaced_accelerators",
                "Accelerators that are granted and have no pod on them",
            ),
            longest_unplaced: add(
                r,
                "longest_unplaced_seconds",
                "The age of the oldest release with accelerators that is not yet placed",
            ),
            escaped: add(
                r,
                "escaped_pods",
                "Live pods that were created without the gate",
            ),
            placeholders: add(r, "placeholders", "Placeholder pods that exist"),
            registry,
            metrics,
        }
    }

    pub fn add_claim(&self, namespace: &str, status: &Status, now: Moment) {
        for round in status.state.placing() {
            if round
                .pod_sets
                .iter()
                .any(|set| set.shape.has_accelerators())
            {
                raise(&self.longest_unplaced, round.released_at, now);
            }
        }
        self.escaped.inc_by(status.report.escaped_pods.into());
        if status.report.phase.is_waiting() {
            self.add_wait(namespace, status, now);
        }
    }

    fn add_wait(&self, namespace: &str, status: &Status, now: Moment) {
        let (Status { state, report }, tenant) = (status, ("namespace", namespace));
        raise(
            &series(&self.oldest_wait, &[tenant]),
            status.waiting_since().unwrap_or(now),
            now,
        );
        series(&self.blocked_by_quota, &[tenant]).inc_by(state.quota.is_some().into());
        let mut all = Needs::default();
        for round in &state.waiting {
            for request in round
                .requests()
                .iter()
                .filter(|request| request.is_granted_on_paper())
            {
                self.unplaced
                    .inc_by(accelerators(&request.needs(&round.pod_sets).resources));
            }
            let needs = Needs::of(&round.pod_sets);
            let class = self.metrics.title(&ClassName::of(&round.attempts));
            series(&self.waiting, &[tenant, ("class", &class)])
                .inc_by(accelerators(&needs.resources));
            all = all.plus(&needs);
        }
        // A start that cannot ask, for want of its policy say, has no round.
        if state.waiting.is_empty() && state.started.is_none() {
            all = report.needs.clone().unwrap_or_default();
        }
        let reason = match &report.summary.reason {
            Reason::Other(_) => "Other".to_owned(),
            known => known.to_string(),
        };
        for (family, count) in
            self.held
                .iter()
                .zip([1, all.pods.into(), accelerators(&all.resources)])
        {
            series(family, &[("reason", &reason)]).inc_by(count);
        }
    }

    pub fn add_nodes(&self, ledger: &Ledger) {
        for node in ledger
            .fleet()
            .all_nodes()
            .filter(|node| node.accelerator.is_some())
        {
            let mut left = node.accelerators();
            for (usage, namespace, count) in ledger.holdings(node) {
                let (family, label) = if usage.is_work() {
                    (&self.in_use, "use")
                } else {
                    (&self.idle, "cause")
                };
                series(
                    family,
                    &[("namespace", namespace), (label, &usage.to_string())],
                )
                .inc_by(count.into());
                left = left.saturating_sub(count);
            }
            let cause = if node.is_usable() {
                "free"
            } else {
                "unavailable"
            };
            series(&self.idle, &[("namespace", ""), ("cause", cause)]).inc_by(left.into());
        }
    }

    pub fn add_placeholder(&self, placeholder: &Placeholder) {
        self.placeholders.inc();
        if placeholder.node.is_some() {
            self.unplaced
                .inc_by(accelerators(&placeholder.shape().resources));
        }
    }

    pub fn add_pod(&self, pod: &Pod) {
        if pod.round.is_some() && pod.is_live() && !pod.is_placed() {
            self.unplaced.inc_by(accelerators(&pod.shape().resources));
        }
    }
}
