//! Pods that cannot run give their nodes back. The cause may pass, so their replacements ask again after a while.
//!
//! That can show long after a round has been placed and closed. So it goes by the pods, and not by their rounds.

use std::sync::Arc;

use super::journal::Journal;
use super::{classes, failure, homes, purchases};
use crate::claim::decision::Measure;
use crate::claim::explain;
use crate::claim::observe::{Facts, being_deleted, stalls};
use crate::model::attempts::Setback;
use crate::model::claim::State;
use crate::model::pod_set::pod_sets;
use crate::model::reason::{Explanation, Reason};
use crate::model::round::{ChosenPods, Released, ReleasedRound, WaitingRound};
use crate::model::terms::Terms;
use crate::ray::pod::Pod;

/// The backoff grows to this many times `startErrorTimeout`, since each try keeps the nodes for that long.
const LONGEST_BACKOFF: u32 = 6;

pub fn step(mut state: State, facts: &Facts, terms: &Terms, journal: &mut Journal) -> State {
    let runs =
        facts.cluster.pods() == facts.live_pods().filter(|pod| pod.has_run_ray).count() as u64;
    state
        .setback
        .take_if(|old| runs || old.templates != facts.cluster.templates_digest());

    let (going, mended) = (being_deleted(&state, facts), stalls::mended(facts));
    let mut pods = stalls::overdue(facts, terms);
    pods.retain(|pod| !going.contains(pod.short_uid()) && !mended.contains(pod));
    let setback = next_setback(state.setback.as_ref(), &pods, facts, terms);
    pods.retain(|pod| !stalls::is_spared(pod, facts));
    let Some(setback) = setback.filter(|_| !pods.is_empty()) else {
        return state;
    };
    let round = giving_back(&pods, Released::Stalled, &setback.why, facts, journal);
    journal.event(&setback.why);
    journal.measure(&round.attempts, Measure::Evicted(Reason::CannotRun));
    state.released.push(round);
    homes::give_up(&mut state, &pods);

    for round in &mut state.waiting {
        impose(&setback, round, terms);
    }
    state.setback = Some(setback);
    // A cluster that never ran must come back whole.
    let stays = |pod: &Arc<Pod>| !pod.is_head() && !pod.is_gated() && !pods.contains(&pod);
    if state.started.is_some() && !facts.cluster.was_whole && !facts.live_pods().any(stays) {
        state.started = None;
        state.waiting = vec![purchases::open_round(
            &mut state, None, facts, terms, journal,
        )];
    }
    state
}

/// `None` unless some of these pods have stalled themselves.
fn next_setback(
    last: Option<&Setback>,
    pods: &[&Arc<Pod>],
    facts: &Facts,
    terms: &Terms,
) -> Option<Setback> {
    let stalled = pods
        .iter()
        .filter_map(|pod| Some((pod, pod.stall.as_ref()?)));
    let (pod, stall) = stalled.min_by_key(|(_, stall)| stalls::deadline(stall, terms))?;
    let last = last.cloned().unwrap_or_default();
    let mut groups: Vec<String> = pods
        .iter()
        .filter_map(|pod| pod.group.clone())
        .chain(last.groups)
        .collect();
    groups.sort_unstable();
    groups.dedup();
    let mut retry = terms.retry;
    retry.max_delay.0 = retry
        .max_delay
        .0
        .max(terms.start_error_timeout.0 * LONGEST_BACKOFF);
    Some(Setback {
        why: explain::gave_back(pod, stall),
        groups,
        templates: facts.cluster.templates_digest(),
        count: last.count + 1,
        paid: last.paid + u32::from(pods.iter().any(|pod| was_bought_for(pod, facts, terms))),
        until: classes::backoff(&facts.claim.meta.uid, last.count, facts, retry),
    })
}

/// Whether it has accelerators on a node that came while it waited, and no sooner than a grant would have.
fn was_bought_for(pod: &Pod, facts: &Facts, terms: &Terms) -> bool {
    let node = pod
        .node
        .as_deref()
        .and_then(|name| facts.snapshot.fleet.node(name));
    let came_at = node
        .map(|node| node.created)
        .filter(|at| *at > pod.meta.created);
    terms.accelerators.are_in(pod.shape())
        && came_at.is_some_and(|at| {
            pod.started
                .is_some_and(|started| started <= at + terms.schedule_timeout.0)
        })
}

/// A round that lasts until these pods have been deleted.
pub fn giving_back(
    pods: &[&Arc<Pod>],
    stage: fn(ChosenPods) -> Released,
    why: &Explanation,
    facts: &Facts,
    journal: &mut Journal,
) -> ReleasedRound {
    let mut chosen = ChosenPods::default();
    for pod in pods {
        chosen.add(&pod.footprint.id, pod.short_uid());
    }
    let id = journal.new_round(None, facts).id;
    let group = pods.iter().map(|pod| pod.group.clone()).min().flatten();
    ReleasedRound {
        pod_sets: pod_sets(pods.iter().map(|pod| (&*pod.footprint.id, pod.shape(), 1))),
        ..ReleasedRound::new(id, group, stage(chosen), why.clone(), facts.now)
    }
}

/// Makes a round bear the setback, if it is to ask for such pods.
pub fn impose(setback: &Setback, round: &mut WaitingRound, terms: &Terms) {
    if round
        .group
        .as_ref()
        .is_some_and(|group| !setback.groups.contains(group))
    {
        return;
    }
    let failures = &mut round.attempts.failures;
    failures.count = failures.count.max(setback.count);
    failures.paid = failures.paid.max(setback.paid);
    failures.last = Some(setback.why.clone());
    failures.not_before = Some(setback.until);
    round.state = failure::state_after(failures, terms);
}
