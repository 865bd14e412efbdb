//! The Prometheus metrics. No label holds the name of an object, or any text that a tenant chooses.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::backend::{self, reserve::Placeholder};
use crate::decide::Measure;
use crate::model::claim::Status;
use crate::model::pod_set::Needs;
use crate::model::reason::Reason;
use crate::model::request::Answer;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::ray::pod::Pod;

type By<M> = Family<Vec<(&'static str, String)>, M>;

pub struct Metrics {
    /// Locked for a whole scrape, so that no other sees the gauges half set.
    registry: Mutex<Registry>,
    classes: Vec<String>,
    held: [By<Gauge>; 3],
    unplaced: Gauge,
    longest_unplaced: Gauge,
    escaped: Gauge,
    placeholders: Gauge,
    to_grant: By<Histogram>,
    to_placement: By<Histogram>,
    attempts: By<Counter>,
    webhooks: By<Histogram>,
    api_errors: By<Counter>,
    pub ready: Gauge,
    pub leader: Gauge,
    pub certificate_expiry: Gauge,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(allowed_classes: &[String]) -> Self {
        let mut registry = Registry::with_prefix("raygate");
        let r = &mut registry;
        // From a quarter of a second to three days, and from a quarter of a millisecond to four seconds.
        let waits = || {
            By::<Histogram>::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.25, 2.0, 21))
            })
        };
        let calls = By::<Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_25, 2.0, 15))
        });
        Self {
            classes: backend::NAMED
                .map(|backend| backend.name.to_owned())
                .iter()
                .chain(allowed_classes)
                .cloned()
                .collect(),
            held: ["clusters", "pods", "accelerators"].map(|what| {
                add(
                    r,
                    &format!("held_{what}"),
                    &format!("The {what} whose start or scale-up waits"),
                    By::default(),
                )
            }),
            unplaced: add(
                r,
                "unplaced_accelerators",
                "Accelerators that are granted and have no pod on them",
                Gauge::default(),
            ),
            longest_unplaced: add(
                r,
                "longest_unplaced_seconds",
                "The age of the oldest release with accelerators that is not yet placed",
                Gauge::default(),
            ),
            escaped: add(
                r,
                "escaped_pods",
                "Live pods that were created without the gate",
                Gauge::default(),
            ),
            placeholders: add(
                r,
                "placeholders",
                "Placeholder pods that exist",
                Gauge::default(),
            ),
            to_grant: add(
                r,
                "time_to_grant_seconds",
                "From a round's opening to its release",
                waits(),
            ),
            to_placement: add(
                r,
                "time_to_placement_seconds",
                "From a round's release until its pods are placed",
                waits(),
            ),
            attempts: add(
                r,
                "attempts",
                "Grants, refusals and failures",
                By::default(),
            ),
            webhooks: add(
                r,
                "webhook_duration_seconds",
                "Time inside an admission webhook",
                calls,
            ),
            api_errors: add(
                r,
                "api_errors",
                "Calls to the API server that failed",
                By::default(),
            ),
            ready: add(
                r,
                "ready",
                "Whether this replica serves the webhooks",
                Gauge::default(),
            ),
            leader: add(r, "leader", "Whether this replica leads", Gauge::default()),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate ends",
                Gauge::default(),
            ),
            registry: Mutex::new(registry),
        }
    }

    pub fn record(&self, class: &str, measure: &Measure) {
        let class = (
            "class",
            self.classes
                .iter()
                .find(|known| *known == class)
                .map_or("other", |c| c)
                .to_owned(),
        );
        let attempt = |outcome: &str| {
            self.attempts
                .get_or_create(&vec![class.clone(), ("outcome", outcome.into())])
                .inc()
        };
        let observe = |histogram: &By<Histogram>, time: &Duration| {
            histogram
                .get_or_create(&vec![class.clone()])
                .observe(time.as_secs_f64())
        };
        match measure {
            Measure::Granted(waited) => {
                attempt("Granted");
                observe(&self.to_grant, waited);
            }
            Measure::Placed(took) => observe(&self.to_placement, took),
            Measure::Denied(reason) => drop(attempt(&reason.to_string())),
        }
    }

    pub fn webhook_took(&self, webhook: &str, time: Duration) {
        self.webhooks
            .get_or_create(&vec![("webhook", webhook.into())])
            .observe(time.as_secs_f64());
    }

    /// `code` is the HTTP status, if there was an answer.
    pub fn api_failed(&self, code: Option<u16>) {
        self.api_errors
            .get_or_create(&vec![(
                "code",
                code.map_or("none".into(), |code| code.to_string()),
            )])
            .inc();
    }

    pub fn encode(&self, totals: &Totals) -> Result<String, std::fmt::Error> {
        let registry = self.registry.lock();
        for (index, family) in self.held.iter().enumerate() {
            family.clear();
            for (reason, counts) in &totals.held {
                family
                    .get_or_create(&vec![("reason", reason.clone())])
                    .set(counts[index]);
            }
        }
        self.unplaced.set(totals.unplaced);
        self.longest_unplaced
            .set(totals.longest_unplaced.as_secs().cast_signed());
        self.escaped.set(totals.escaped);
        self.placeholders.set(totals.placeholders);
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    }
}

/// The gauges that follow from the caches.
#[derive(Default)]
pub struct Totals {
    /// Clusters, pods and accelerators, by reason.
    held: BTreeMap<String, [i64; 3]>,
    unplaced: i64,
    longest_unplaced: Duration,
    escaped: i64,
    placeholders: i64,
}

fn accelerators(resources: &Resources) -> i64 {
    resources.accelerators().whole().into()
}

impl Totals {
    pub fn add_claim(&mut self, Status { state, report }: &Status, now: Moment) {
        for round in state
            .released
            .iter()
            .filter(|round| round.placing().is_some())
        {
            if round
                .pod_sets
                .iter()
                .any(|set| set.shape.has_accelerators())
            {
                self.longest_unplaced = self.longest_unplaced.max(now.since(round.released_at));
            }
        }
        self.escaped += i64::from(report.escaped_pods);
        if !report.phase.is_waiting() {
            return;
        }
        let mut waiting: Vec<Needs> = Vec::new();
        for round in &state.waiting {
            for request in round
                .requests()
                .iter()
                .filter(|request| request.answer == Answer::Granted)
                .filter(|request| !backend::of(&request.class).uses_placeholders())
            {
                self.unplaced += accelerators(&request.needs(&round.pod_sets).resources);
            }
            waiting.push(Needs::of(&round.pod_sets));
        }
        // A start that cannot ask, for want of its policy say, has no round.
        if waiting.is_empty() && state.started.is_none() {
            waiting.extend(report.needs.clone());
        }
        let reason = match &report.summary.reason {
            Reason::Other(_) => "Other".to_owned(),
            known => known.to_string(),
        };
        let [clusters, pods, held_accelerators] = self.held.entry(reason).or_default();
        *clusters += 1;
        for needs in waiting {
            *pods += i64::from(needs.pods);
            *held_accelerators += accelerators(&needs.resources);
        }
    }

    pub fn add_placeholder(&mut self, placeholder: &Placeholder) {
        self.placeholders += 1;
        if placeholder.node.is_some() {
            self.unplaced += accelerators(&placeholder.footprint.as_shape().resources);
        }
    }

    pub fn add_pod(&mut self, pod: &Pod) {
        if pod.round.is_some() && pod.is_live() && !pod.is_placed() {
            self.unplaced += accelerators(&pod.footprint.as_shape().resources);
        }
    }
}
