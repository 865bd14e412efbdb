//! One cluster's snapshot and the time, to its next status and writes. Pure.
//!
//! A decision has four stages, each a folder that uses only those before it:
//!
//! 1. `observe` reads facts out of the snapshot.
//! 2. `step` takes the stored state to the next one.
//! 3. `effects` derives the writes, the wake-up and the wants from that state.
//! 4. `report` sums it up for people.
//!
//! The state is stored before any write is made, and the writes follow from the state. That is what
//! makes a crash between two writes harmless. `src/examples` shows a decision for each state.

pub mod advice;
pub mod terms;

mod decision;
mod explain;
mod snapshot;

mod observe;

mod step;

mod effects;
mod ended;

mod report;

mod undo;

use std::time::Duration;

pub use self::decision::{ClassName, Decision, Measure, Nomination, Ungate, Write};
pub use self::effects::rank;
pub use self::explain::upgrade::{CANNOT_FORESEE, NONE_WOULD_DO, needs_more};
use self::observe::Facts;
pub use self::observe::{Succession, why_finished};
pub use self::report::service_condition;
pub use self::snapshot::{Denial, Settings, Snapshot, Timers};
use self::step::Stepped;
pub use self::undo::{Ending, undo};
use crate::ledger::Tenure;
use crate::model::claim::Status;
use crate::model::condition;
use crate::model::kind::Kind;
use crate::model::opt_in::OptIn;
use crate::model::reason::{Explanation, Reason};
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::ray::lineage::Lineage;

/// Most clusters have all their pods and a verdict by then, and are spared two writes that say they have not.
pub(crate) const FIRST_NEWS: Duration = Duration::from_secs(3);

pub fn decide(snapshot: &Snapshot, settings: &Settings, now: Moment) -> Decision {
    let mut decision = decide_once(snapshot, settings, now);
    // If this pass succeeds, the next one no longer reports the refused write.
    if snapshot.refusal.is_some() {
        decision.wake_at = Some(now);
    }
    decision
}

fn decide_once(snapshot: &Snapshot, settings: &Settings, now: Moment) -> Decision {
    let lineage = &snapshot.lineage;
    if lineage.cluster.meta.deleting {
        let mut writes = Vec::from_iter(effects::delete_placeholders(snapshot));
        writes.extend(effects::delete_unused(snapshot, []));
        return Decision::only(writes);
    }
    let Some((opt_in, _)) = lineage.opt_in() else {
        return opted_out(snapshot);
    };
    let Some(claim) = snapshot.claim.as_deref() else {
        return without_claim(snapshot, now);
    };
    // A parent recreates a deleted child under the same name. An unreadable claim can be rebuilt.
    if !claim.meta.is_owned_by(&lineage.cluster.meta) || claim.status.is_err() {
        return Decision::only(vec![Write::DeleteClaim]);
    }

    let facts = Facts::new(snapshot, claim, settings.timers, now);
    let terms = terms_of(opt_in, snapshot, settings);
    let is_revert = observe::is_revert(snapshot);
    let why_inactive =
        observe::why_inactive(lineage).or_else(|| is_revert.then(|| reverted(snapshot)));
    match (why_inactive, terms) {
        (Some(why), terms) => inactive(&facts, terms.as_ref().ok(), why),
        (None, Ok(terms)) => active(
            &facts,
            Some(&terms),
            observe::why_unmanageable(lineage).as_ref(),
        ),
        (None, Err(why)) => active(&facts, None, Some(&why)),
    }
}

fn reverted(snapshot: &Snapshot) -> Explanation {
    let refused = snapshot
        .refusal
        .as_ref()
        .map(|refusal| explain::write_refused(&refusal.message).message);
    explain::upgrade::reverted().and_maybe(refused)
}

fn terms_of(
    opt_in: &OptIn,
    snapshot: &Snapshot,
    settings: &Settings,
) -> Result<Terms, Explanation> {
    let Lineage {
        cluster, namespace, ..
    } = &snapshot.lineage;
    let (policy, priorities) = (snapshot.policy.as_deref(), snapshot.priorities.clone());
    let has_no_crd = snapshot.absent.contains(&Kind::CapacityPolicy);
    match terms::resolve(opt_in, policy, cluster, namespace, &settings.install) {
        Ok(terms) => Ok(Terms {
            priorities,
            ..terms
        }),
        Err(why) if has_no_crd && why.reason == Reason::PolicyMissing => {
            Err(explain::crd_missing(Kind::CapacityPolicy))
        }
        Err(why) => Err(why),
    }
}

fn without_claim(snapshot: &Snapshot, now: Moment) -> Decision {
    let has_no_crd = snapshot.absent.contains(&Kind::CapacityClaim);
    // A new claim deletes them. Until its creation has failed, the cache may only be behind.
    let is_refused = snapshot
        .refusal
        .as_ref()
        .is_some_and(|refusal| refusal.is_of_claim);
    let leftovers = effects::delete_placeholders(snapshot).filter(|_| has_no_crd || is_refused);
    let mut writes = Vec::from_iter(leftovers);
    if has_no_crd {
        writes.extend(effects::new_head_of_running_cluster(snapshot));
    } else {
        writes.push(Write::CreateClaim);
    }
    Decision {
        conditions: report::without_claim(snapshot, now),
        ..Decision::only(writes)
    }
}

/// An `obstacle` stops new requests. Pods that are already released are still seen to their nodes.
fn active(facts: &Facts, terms: Option<&Terms>, obstacle: Option<&Explanation>) -> Decision {
    let Stepped {
        state,
        pods,
        events,
        measures,
        quota_changes_at,
    } = step::active(facts, terms, obstacle);
    let obstacle = state.halt().or(obstacle);
    let narrowed = terms.map(|terms| observe::with_domains(terms, &state, facts));
    let terms = narrowed.as_deref();
    let writes = effects::writes(&state, &pods, facts, terms);
    let wants = effects::wants(&state, &writes, facts, terms);
    let tenure = Tenure {
        missing: effects::missing(&state, facts),
        spare_room: effects::upgrade::spare_room(&state, facts),
        offer: None,
    };
    let (report, events) = report::active(&state, &pods, facts, terms, obstacle, &writes, events);
    let status = Status { state, report };

    let news_at = facts.claim.meta.created + FIRST_NEWS;
    if facts.is_first() && is_routine(&status, &writes) && !facts.is_due(news_at) {
        return Decision {
            wake_at: Some(news_at),
            wants,
            ..Decision::default()
        };
    }
    Decision {
        wake_at: effects::wake_at(&status, &pods, facts, terms, quota_changes_at),
        wants,
        tenure,
        idle: effects::idle(&status.state, facts),
        events,
        measures,
        ..storing(status, writes, facts)
    }
}

fn is_routine(Status { state, report }: &Status, writes: &[Write]) -> bool {
    let only_tidies =
        |write: &Write| matches!(write, Write::DeleteRequest(_) | Write::DeleteTemplate(_));
    report.summary.reason == Reason::WaitingForPods
        && state.released.is_empty()
        && state.requests().next().is_none()
        && state.quota.is_none()
        && writes.iter().all(only_tidies)
}

fn inactive(facts: &Facts, terms: Option<&Terms>, why: Explanation) -> Decision {
    let Stepped {
        state,
        pods,
        mut events,
        mut measures,
        ..
    } = step::inactive(facts);
    let aftermath = terms
        .map(|terms| ended::aftermath(facts, terms))
        .unwrap_or_default();
    let mut writes = effects::upgrade::returns(&state, facts);
    writes.extend(effects::withdrawals(&state, facts));
    writes.extend((why.reason == Reason::UpgradeCancelled).then_some(Write::CancelUpgrade));
    writes.extend(Write::for_pods(Write::Discard, pods.unwanted));
    writes.extend(aftermath.writes);
    if let Some(event) = aftermath.event {
        measures.push((
            ClassName::Name(String::new()),
            Measure::Evicted(event.reason.clone()),
        ));
        events.push(event);
    }
    let why = ended::explain(facts, aftermath.offer).unwrap_or(why);
    let (report, events) = report::inactive(&state, facts, &why, events);
    Decision {
        events,
        measures,
        tenure: Tenure {
            offer: aftermath.offer,
            spare_room: effects::upgrade::spare_room(&state, facts),
            ..Tenure::default()
        },
        wake_at: aftermath.wake_at,
        ..storing(Status { state, report }, writes, facts)
    }
}

fn storing(status: Status, writes: Vec<Write>, facts: &Facts) -> Decision {
    Decision {
        conditions: condition::change(&facts.cluster.conditions, &status.report.conditions),
        presumed_absent: effects::presumed_absent(&status.state, facts),
        needs_fresh_lineage: writes.iter().any(Write::deletes_pods),
        status: (facts.claim.stored() != Some(&status)).then_some(status),
        ..Decision::only(writes)
    }
}

/// For most clusters there is nothing to undo.
fn opted_out(snapshot: &Snapshot) -> Decision {
    Decision {
        conditions: condition::change(&snapshot.lineage.cluster.conditions, &[]),
        needs_fresh_lineage: true,
        ..Decision::only(undo(snapshot, Ending::OptOut))
    }
}
