//! The Prometheus metrics. No label holds a workload's name, or any text that a tenant chooses.

mod by_tenant;
mod gauges;

pub use self::gauges::Gauges;

use std::time::Duration;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use self::by_tenant::ByTenant;
use crate::claim::{ClassName, Measure};
use crate::model::meta::Key;
use crate::model::reason::Reason;
use crate::provision;
use crate::shell::clock::now;

type By<M> = Family<Vec<(&'static str, String)>, M>;

pub struct Metrics {
    registry: Registry,
    classes: Vec<String>,
    to_grant: By<Histogram>,
    to_placement: By<Histogram>,
    attempts: By<Counter>,
    evictions: By<Counter>,
    webhooks: By<Histogram>,
    api_errors: By<Counter>,
    pub by_tenant: ByTenant,
    pub ready: Gauge,
    pub leader: Gauge,
    pub plans: Counter,
    pub certificate_expiry: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// From a quarter of a second to three days.
fn add_waits(registry: &mut Registry, name: &str, help: &str) -> By<Histogram> {
    let waits = By::<Histogram>::new_with_constructor(|| {
        Histogram::new(exponential_buckets(0.25, 2.0, 21))
    });
    registry.register(name, help, waits.clone());
    waits
}

impl Metrics {
    pub fn new(allowed_classes: &[String]) -> Self {
        let mut registry = Registry::with_prefix("raygate");
        let r = &mut registry;
        // From a quarter of a millisecond to four seconds.
        let calls = By::<Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.000_25, 2.0, 15))
        });
        r.register(
            "webhook_duration_seconds",
            "Time inside an admission webhook",
            calls.clone(),
        );
        let named = provision::NAMED.map(|backend| backend.name.to_owned());
        Self {
            classes: [&named, allowed_classes].concat(),
            to_grant: add_waits(
                r,
                "time_to_grant_seconds",
                "From a round's opening to its release",
            ),
            to_placement: add_waits(
                r,
                "time_to_placement_seconds",
                "From a round's release until its pods are placed",
            ),
            attempts: add(r, "attempts", "Grants, refusals and failures"),
            evictions: add(
                r,
                "evictions",
                "Times that raygate has had pods taken off their nodes",
            ),
            webhooks: calls,
            api_errors: add(r, "api_errors", "Calls to the API server that failed"),
            ready: add(r, "ready", "Whether this replica serves the webhooks"),
            plans: add(r, "planner_passes", "Passes of the planner"),
            leader: add(r, "leader", "Whether this replica leads"),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate ends",
            ),
            by_tenant: ByTenant::new(r),
            registry,
        }
        .with_no_eviction()
    }

    /// An alert on an increase would miss the first of a series.
    fn with_no_eviction(self) -> Self {
        for cause in [
            Reason::Preempting,
            Reason::Yielded,
            Reason::CannotRun,
            Reason::TakenForUpgrade,
        ] {
            self.evictions_for(&cause);
        }
        self
    }

    fn evictions_for(&self, cause: &Reason) -> Counter {
        self.evictions
            .get_or_create_owned(&vec![("cause", cause.to_string())])
    }

    fn title(&self, class: &ClassName) -> String {
        match class {
            ClassName::Label(label) => label.clone(),
            ClassName::Name(name) if self.classes.contains(name) => name.clone(),
            ClassName::Name(_) => "other".to_owned(),
        }
    }

    pub fn set_idle(&self, cluster: &Key, idle: &[(ClassName, u32)]) {
        let titled = idle
            .iter()
            .map(|(class, count)| (self.title(class), *count));
        self.by_tenant.set_idle(cluster, titled.collect(), now());
    }

    pub fn record(&self, namespace: &str, class: &ClassName, measure: &Measure) {
        let class = ("class", self.title(class));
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
            Measure::Started(took) => self.by_tenant.started(namespace, &class.1, *took),
            Measure::Denied(reason) => drop(attempt(&reason.to_string())),
            Measure::Evicted(cause) => drop(self.evictions_for(cause).inc()),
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

    pub fn encode(&self, gauges: &Gauges) -> Result<String, std::fmt::Error> {
        self.by_tenant.count_until(now());
        let mut text = String::new();
        prometheus_text::encode(&mut text, &gauges.registry)?;
        prometheus_text::encode(&mut text, &self.registry).map(|()| text)
    }
}
