//! When the KubeRay stand-in tries again after a pod was refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::json::Object;

/// By the UID of the cluster.
#[derive(Clone, Default)]
pub struct Backoffs(Arc<Mutex<HashMap<String, Backoff>>>);

struct Backoff {
    failures: u32,
    until: Instant,
    /// All that would wake the controller before then.
    watched: String,
}

/// It is woken by the cluster's spec, labels and annotations, and by its pods. Not by a status or a quota.
pub fn watched(cluster: &Value, pods: &[Arc<Value>]) -> String {
    let metadata = &cluster["metadata"];
    let versions: Vec<&Value> = pods
        .iter()
        .map(|pod| &pod["metadata"]["resourceVersion"])
        .collect();
    super::hash(&json!([
        metadata["generation"],
        metadata["labels"],
        metadata["annotations"],
        versions
    ]))
}

impl Backoffs {
    pub fn is_waiting(&self, cluster: &Value, watched: &str) -> bool {
        let all = self.0.lock();
        all.get(cluster.uid())
            .is_some_and(|own| Instant::now() < own.until && own.watched == watched)
    }

    pub fn fail(&self, cluster: &Value, watched: String, first_wait: Duration) {
        let mut all = self.0.lock();
        let failures = all.get(cluster.uid()).map_or(0, |own| own.failures + 1);
        let wait = first_wait.saturating_mul(1 << failures.min(20));
        let until = Instant::now() + wait.min(Duration::from_secs(1000));
        all.insert(
            cluster.uid().to_owned(),
            Backoff {
                failures,
                until,
                watched,
            },
        );
    }

    pub fn succeed(&self, cluster: &Value) {
        self.0.lock().remove(cluster.uid());
    }
}
