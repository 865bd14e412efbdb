//! The pods of a cluster that cannot use them. A RayJob keeps its cluster after it ends, unless it has a deletion rule.

use std::sync::Arc;

use super::decision::Write;
use super::explain;
use super::observe::{Facts, stalls, why_finished};
use crate::model::reason::{Explanation, Reason};
use crate::model::resources::Resources;
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::ray::pod::Pod;

#[derive(Default)]
pub struct Aftermath {
    /// From when its accelerator workers go to whoever waits.
    pub offer: Option<Moment>,
    pub writes: Vec<Write>,
    /// Present when its workers are first given up.
    pub event: Option<Explanation>,
    pub wake_at: Option<Moment>,
}

fn on_nodes<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    facts.live_pods().filter(|pod| pod.holds_node())
}

/// KubeRay makes each pod again, and that one stays gated.
pub fn aftermath(facts: &Facts, terms: &Terms) -> Aftermath {
    if why_finished(facts.lineage).is_none() {
        return Aftermath::default();
    }
    let workers: Vec<&Arc<Pod>> = on_nodes(facts)
        .filter(|pod| pod.is_accelerator_worker())
        .collect();
    let job = facts
        .lineage
        .job()
        .filter(|job| job.ended().is_some() && !workers.is_empty() && !facts.snapshot.has_guest);
    let offer = job.and_then(|job| Some(job.end_time? + terms.yield_after_finish?.0));
    let yields = facts.snapshot.must_yield && offer.is_some_and(|from| facts.is_due(from));

    let deadlines = stalls::stalls(facts).map(|(_, stall)| stalls::deadline(stall, terms));
    let writes = [
        Write::for_pods(Write::GiveBack, workers.into_iter().filter(|_| yields)),
        Write::for_pods(Write::Discard, stalls::overdue(facts, terms)),
    ];
    Aftermath {
        offer,
        writes: writes.into_iter().flatten().collect(),
        event: (yields && !facts.has_announced(&Reason::Yielded)).then(explain::yielded),
        wake_at: deadlines.filter(|at| !facts.is_due(*at)).min(),
    }
}

/// For a job that has ended: what it still holds.
pub fn explain(facts: &Facts, offer: Option<Moment>) -> Option<Explanation> {
    let state = facts.lineage.job()?.ended()?;
    let mut kept = Resources::default();
    for pod in on_nodes(facts) {
        kept.add(&pod.shape().resources.only_accelerators(), 1);
    }
    Some(explain::job_ended(state, &kept).and_maybe(offer.map(explain::yields_from)))
}
