//! The phase, and the three conditions.

use crate::claim::effects::upgrade::in_the_way;
use crate::claim::observe::{Facts, HeldPods, stalls};
use crate::claim::step::restarts;
use crate::claim::{Terms, explain};
use crate::model::claim::{Phase, State};
use crate::model::condition::{CAPACITY_GRANTED, Condition, PODS_PLACED, SCALE_UP_PENDING};
use crate::model::quota::QuotaWait;
use crate::model::reason::{Explanation, Reason};
use crate::model::round::{Released, ReleasedRound};
use crate::model::terms::WhenIncomplete;
use crate::model::time::Moment;

/// Whether a condition holds, and why.
pub type Verdict = (bool, Explanation);

pub struct Summary {
    pub phase: Phase,
    /// Of the condition that matters most now.
    pub headline: Explanation,
    pub granted: Verdict,
    placed: Verdict,
    /// What added workers wait for, if any do.
    growth: Option<Explanation>,
    /// Since when a start with no round has waited for its pods.
    pub waiting_since: Option<Moment>,
}

impl Summary {
    fn held(phase: Phase, why: Explanation) -> Self {
        Self {
            phase,
            headline: why.clone(),
            granted: (false, why),
            placed: (false, explain::not_released()),
            growth: None,
            waiting_since: None,
        }
    }

    fn started(how: &Explanation, placed: Verdict, growth: Option<Explanation>) -> Self {
        let (phase, headline) = match (&growth, &placed) {
            (Some(why), _) => (unless_exhausted(Phase::Growing, why), why),
            (None, (false, why)) => (Phase::Placing, why),
            (None, (true, why)) => (Phase::Running, why),
        };
        Self {
            phase,
            headline: headline.clone(),
            granted: (true, how.clone()),
            placed,
            growth,
            waiting_since: None,
        }
    }

    pub fn conditions(&self, before: &[Condition], now: Moment) -> Vec<Condition> {
        let condition = |kind, (holds, why): Verdict| Condition::new(kind, holds, why, before, now);
        let growth = self.growth.clone().unwrap_or_else(explain::no_scale_up);
        vec![
            condition(CAPACITY_GRANTED, self.granted.clone()),
            condition(PODS_PLACED, self.placed.clone()),
            condition(SCALE_UP_PENDING, (self.growth.is_some(), growth)),
        ]
    }
}

fn unless_exhausted(phase: Phase, why: &Explanation) -> Phase {
    if why.reason == Reason::Exhausted {
        Phase::Exhausted
    } else {
        phase
    }
}

pub fn inactive(state: &State, facts: &Facts, why: &Explanation) -> Summary {
    let Some(how) = &state.started else {
        return Summary::held(Phase::Inactive, why.clone());
    };
    Summary {
        phase: Phase::Inactive,
        headline: why.clone(),
        ..Summary::started(how, placement(state, &HeldPods::default(), facts), None)
    }
}

pub fn active(
    state: &State,
    pods: &HeldPods,
    facts: &Facts,
    terms: Option<&Terms>,
    obstacle: Option<&Explanation>,
) -> Summary {
    // A refused request is the failure of an attempt, and its round says so.
    let refusal = facts
        .snapshot
        .refusal
        .as_ref()
        .filter(|refusal| refusal.request.is_none());
    let refused = refusal.map(|refusal| explain::write_refused(&refusal.message));

    if let Some(how) = &state.started {
        let placed = match (
            refused.or_else(|| why_idle(facts, terms)),
            placement(state, pods, facts),
            obstacle,
        ) {
            (Some(why), ..) => (false, why),
            // Without terms nothing ends the wait for nodes.
            (None, (false, _), Some(why)) => (false, why.clone()),
            (None, (false, why), None) => (
                false,
                why.and_maybe(restart_deadline(state, facts, terms).map(explain::gives_back_at)),
            ),
            (None, placed, _) => placed,
        };
        return Summary::started(how, placed, growth(state, pods, facts, obstacle));
    }
    let of_round = state.waiting_start().map(|round| &round.why);
    let phase = of_round.map_or(Phase::Held, |why| unless_exhausted(Phase::Held, why));
    let of_quota = state
        .quota
        .as_ref()
        .and_then(QuotaWait::why)
        .filter(|_| phase != Phase::Exhausted);
    match obstacle.or(refused.as_ref()).or(of_quota).or(of_round) {
        Some(why) => Summary::held(phase, why.clone()),
        None => before_the_pods(state, pods, facts),
    }
}

/// Why pods that have their nodes do no work, if that is known.
fn why_idle(facts: &Facts, terms: Option<&Terms>) -> Option<Explanation> {
    let lasting =
        stalls::stalls(facts).filter(|(_, stall)| facts.is_due(stalls::news_at(stall, facts)));
    let worst =
        lasting.min_by_key(|(pod, stall)| (stall.words.is_none(), stall.since, &pod.meta.name));
    if let Some((pod, stall)) = worst {
        let terms = terms.filter(|_| stalls::may_go(pod, facts) && !stalls::is_spared(pod, facts));
        return Some(explain::stalled(
            pod,
            stall,
            terms.map(|terms| stalls::deadline(stall, terms)),
        ));
    }
    let job = facts.lineage.job().filter(|job| job.submitter.is_some())?;
    let is_unsubmitted = job.deployment_status == "Running" && job.status.is_empty();
    let warning = facts
        .snapshot
        .submitter_warning
        .as_ref()
        .filter(|_| is_unsubmitted);
    warning.map(explain::submitter_waits)
}

/// When workers that people may be using are deleted, as their policy asks.
fn restart_deadline(state: &State, facts: &Facts, terms: Option<&Terms>) -> Option<Moment> {
    let terms = terms.filter(|terms| terms.when_incomplete == WhenIncomplete::Restart)?;
    let is_at_stake = |round: &&ReleasedRound| {
        round.placing().is_some() && !round.requests.is_empty() && restarts(round, facts, terms)
    };
    Some(state.released.iter().find(is_at_stake)?.released_at + terms.schedule_timeout.0)
}

fn before_the_pods(state: &State, pods: &HeldPods, facts: &Facts) -> Summary {
    let since = match facts.stored_report() {
        // Pods that were overdue stay so.
        Some(report)
            if matches!(
                report.summary.reason,
                Reason::PodsMissing | Reason::ClaimsMissing
            ) && state.quota.is_none() =>
        {
            Moment::default()
        }
        Some(report) => report.waiting_since.unwrap_or(facts.now),
        None => facts.now,
    };
    match pods.why_incomplete(since, facts) {
        Some(why) => Summary::held(Phase::Held, why),
        None => Summary {
            waiting_since: Some(since),
            ..Summary::held(Phase::Held, explain::waiting_for_pods())
        },
    }
}

fn placement(state: &State, pods: &HeldPods, facts: &Facts) -> Verdict {
    let chosen = state.chosen();
    let released = || facts.live_pods().filter(|pod| !pod.is_held(&chosen));
    if pods.passing.is_empty() && released().all(|pod| pod.is_placed()) {
        let has_any = released().next().is_some();
        return (
            has_any,
            if has_any {
                explain::placed()
            } else {
                explain::none_released_yet()
            },
        );
    }
    let victims: usize = state
        .placing()
        .map(|round| in_the_way(round, state, facts).len())
        .sum();
    if victims > 0 {
        return (false, explain::upgrade::awaits_victims(victims));
    }
    if state
        .released
        .iter()
        .any(|round| matches!(round.state, Released::Returning(_)))
    {
        return (false, explain::returning());
    }
    let mut placing = state.released.iter().filter_map(ReleasedRound::placing);
    if placing.any(|placing| placing.handed_over) {
        return (false, explain::handed_over());
    }
    (false, explain::waiting_for_nodes())
}

fn growth(
    state: &State,
    pods: &HeldPods,
    facts: &Facts,
    obstacle: Option<&Explanation>,
) -> Option<Explanation> {
    if let Some(why) = state.halt() {
        return Some(why.clone());
    }
    let owed = facts.taker().map_or(0, |taker| taker.owed().len());
    if owed > 0 && state.waiting.is_empty() {
        return Some(explain::upgrade::made_way(owed));
    }
    // A request outlives its pods for a moment, in case they come back.
    if pods.is_complete() && facts.oldest_held_worker(state).is_none() {
        return None;
    }
    let worst = state.waiting.iter().min_by_key(|round| {
        let reason = &round.why.reason;
        (*reason != Reason::Exhausted, !reason.is_warning())
    });
    if let Some(round) = worst {
        let group = round.group.as_deref().unwrap_or_default();
        return Some(round.why.about(&format!("Group {group}")));
    }
    let since = facts.oldest_held_worker(state)?;
    if obstacle.is_some() {
        return obstacle.cloned();
    }
    if pods.waiting_workers().next().is_some() {
        return Some(explain::collecting_workers());
    }
    if pods.is_complete() {
        return None;
    }
    Some(
        pods.why_incomplete(since, facts)
            .unwrap_or_else(explain::waiting_for_pods),
    )
}
