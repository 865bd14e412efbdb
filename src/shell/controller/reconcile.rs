//! One pass for one cluster or service: snapshot, decide, apply.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tracing::{Instrument, debug, info, info_span, warn};

use super::Controller;
use crate::claim::{self, Decision, Denial, Snapshot};
use crate::ledger::Change;
use crate::model::Count;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::time::Moment;
use crate::shell::clock::now;
use crate::shell::k8s::{Applier, Concerned, Failure};

/// How long a pass waits for the caches to show the writes of the one before.
const OWN_WRITES: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// What a task carries from one pass to the next. Losing it costs at most a repeated write.
#[derive(Default)]
pub struct Memory {
    written: HashMap<Kind, u64>,
    refusal: Option<Denial>,
    /// Present while passes keep failing.
    backoff: Option<ExponentialBackoff>,
    pub pods: u32,
}

impl Memory {
    pub async fn await_own_writes(&mut self, controller: &Controller) {
        let written = std::mem::take(&mut self.written);
        let shown = controller.until(|cache| {
            written
                .iter()
                .all(|(kind, version)| cache.has_seen(*kind, *version))
        });
        let _ = tokio::time::timeout(OWN_WRITES, shown).await;
    }
}

/// Returns when to look again, if no event comes first.
pub async fn reconcile(
    controller: &Arc<Controller>,
    work: &Concerned,
    memory: &mut Memory,
) -> Option<Duration> {
    let (Concerned::Cluster(key) | Concerned::Service(key)) = work else {
        return None;
    };
    let applier = Applier::new(&controller.client, &key.namespace);
    let (span, outcome) = if matches!(work, Concerned::Cluster(_)) {
        let span = info_span!("cluster", namespace = key.namespace, name = key.name);
        (
            span.clone(),
            cluster(controller, &applier, key, memory)
                .instrument(span)
                .await,
        )
    } else {
        let span = info_span!("service", namespace = key.namespace, name = key.name);
        (
            span,
            service(controller, &applier, key).await.map(|()| None),
        )
    };
    let effects = applier.effects();
    memory.written = effects.written;
    for (kind, key) in effects.deleted {
        let work = controller.cache.write().set(kind, &key, None);
        controller.wake(work);
    }
    let _span = span.enter();
    match outcome {
        Ok(wake_at) => {
            (memory.refusal, memory.backoff) = (None, None);
            return wake_at.map(|at| at.since(now()) + Duration::from_millis(1));
        }
        Err(Failure::Stale) => debug!("the cache was behind"),
        Err(Failure::Unavailable(error)) => warn!(error, "a call failed; trying again"),
        Err(Failure::Refused(refusal)) => {
            warn!(error = refusal.message, "the API server refused a write");
            memory.refusal = Some(refusal);
        }
    }
    memory.backoff.get_or_insert_with(retries).next()
}

fn retries() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY)
        .with_max_delay(LAST_RETRY)
        .without_max_times()
        .build()
}

async fn cluster(
    controller: &Controller,
    applier: &Applier<'_>,
    key: &Key,
    memory: &mut Memory,
) -> Result<Option<Moment>, Failure> {
    // There is one thread, and no await before the wants are posted, so the verdicts are current.
    let snapshot = controller.cache.read().snapshot(key);
    let Some(snapshot) = snapshot else {
        publish(controller, key, &mut Decision::default());
        return Ok(None);
    };
    memory.pods = snapshot.pods.len().to_count();
    let snapshot = Snapshot {
        verdicts: controller.planner.verdicts(key),
        must_yield: controller.planner.must_yield(key),
        refusal: memory.refusal.clone(),
        ..snapshot
    };
    let mut decision = claim::decide(&snapshot, &controller.settings, now());
    publish(controller, key, &mut decision);
    apply(controller, applier, &snapshot, &decision)
        .await
        .map(|()| decision.wake_at)
}

/// Tells the rest of the process what the cluster wants and holds.
fn publish(controller: &Controller, key: &Key, decision: &mut Decision) {
    let may_free = controller
        .cache
        .write()
        .ledger
        .post(key, take(&mut decision.tenure));
    if may_free {
        controller.planner.note(&Change::Freed);
    }
    controller.planner.post(key, take(&mut decision.wants));
    controller.metrics.set_idle(key, &decision.idle);
}

async fn apply(
    controller: &Controller,
    applier: &Applier<'_>,
    snapshot: &Snapshot,
    decision: &Decision,
) -> Result<(), Failure> {
    let lineage = &snapshot.lineage;
    if decision.needs_fresh_lineage && !decision.writes.is_empty() {
        applier.confirm_lineage(lineage).await?;
    }
    for request in &decision.presumed_absent {
        applier.confirm_absent(request).await?;
    }
    let stored = match (&snapshot.claim, &decision.status) {
        (Some(claim), Some(status)) => applier.store(claim, status).await,
        (Some(claim), None) if !decision.writes.is_empty() => applier.confirm_claim(claim).await,
        _ => Ok(()),
    };
    if let Err(failure) = stored {
        // The cluster's condition is then the only place left to say so.
        let held = decision
            .conditions
            .as_ref()
            .filter(|conditions| conditions.iter().all(|c| !c.is_true()));
        if let (Failure::Refused(_), Some(conditions)) = (&failure, held) {
            applier
                .set_conditions(Kind::RayCluster, &lineage.cluster.meta, conditions)
                .await?;
        }
        return Err(failure);
    }
    for (class, measure) in &decision.measures {
        controller
            .metrics
            .record(&lineage.cluster.meta.namespace, class, measure);
    }
    let written = applier.write_all(snapshot, &decision.writes).await;
    for event in &decision.events {
        info!(reason = %event.reason, "{}", event.message);
        applier.announce(lineage, event).await;
    }
    if let Some(conditions) = &decision.conditions {
        let set = applier
            .set_conditions(Kind::RayCluster, &lineage.cluster.meta, conditions)
            .await;
        return written.and(set);
    }
    written
}

async fn service(controller: &Controller, applier: &Applier<'_>, key: &Key) -> Result<(), Failure> {
    let change = {
        let cache = controller.cache.read();
        cache.owner(Kind::RayService, key).and_then(|owner| {
            let service = owner.service.as_ref()?;
            let report =
                |name: &Option<String>| cache.report(&Key::new(&key.namespace, name.as_ref()?));
            let (active, pending) = (report(&service.active), report(&service.pending));
            Some((
                owner.meta.clone(),
                claim::service_condition(service, active.as_ref(), pending.as_ref(), now())?,
            ))
        })
    };
    match change {
        Some((meta, conditions)) => {
            applier
                .set_conditions(Kind::RayService, &meta, &conditions)
                .await
        }
        None => Ok(()),
    }
}
