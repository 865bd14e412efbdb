//! `(snapshot, now)` to writes, status and the next wake-up. Pure.
//!
//! A decision is stored in the claim before any of its writes is made, and each write can be derived again
//! from the claim and the world. That is what makes a crash between two writes harmless.

mod answers;
mod asking;
mod attempt;
mod by_hand;
mod census;
mod classes;
mod decision;
mod failure;
mod growth;
mod objects;
mod orders;
mod pass;
mod placement;
mod rebuild;
mod release;
mod report;
mod service;
mod snapshot;
mod start;
mod suspend;

#[cfg(test)]
mod simulation;

pub use by_hand::release_by_hand;
pub use decision::{Decision, Measure, NewRequest, Turn, Ungate, Write};
pub use service::service_condition;
pub use snapshot::{Refusal, Settings, Snapshot, Timers};

use std::sync::Arc;
use std::time::Duration;

use self::census::Census;
use self::pass::Pass;
use crate::api::condition::{self, Condition, Reason, Standing};
use crate::api::lineage::Lineage;
use crate::api::pod::Pod;
use crate::api::policy::PolicySpec;
use crate::api::time::Moment;

/// Most clusters have all their pods by then, and are spared the two writes that would say that they have not.
const FIRST_NEWS: Duration = Duration::from_secs(3);

pub fn decide(snapshot: &Snapshot, settings: &Settings, now: Moment) -> Decision {
    let lineage = &snapshot.lineage;
    if lineage.cluster.meta.deleting {
        return Decision {
            writes: objects::delete_all(snapshot),
            ..Decision::default()
        };
    }
    let Some((opt_in, source)) = lineage.opt_in() else {
        return leave(snapshot);
    };
    let claim = match snapshot.claim.as_deref() {
        None => return without_claim(snapshot, now),
        // A parent recreates a deleted child under the same name, and an unreadable claim can be rebuilt.
        Some(claim) if !claim.meta.is_owned_by(&lineage.cluster.meta) || claim.status.is_err() => {
            return Decision {
                writes: vec![Write::DeleteClaim],
                ..Decision::default()
            };
        }
        Some(claim) => claim,
    };
    match opt_in.policy(
        snapshot.policy.as_deref(),
        &lineage.namespace,
        &settings.install,
    ) {
        Ok(policy) => manage(
            Pass::new(snapshot, settings, &policy, claim, source, now),
            oversized(lineage),
        ),
        Err(problem) => {
            let defaults = PolicySpec::with(Vec::new(), settings.install.retry);
            manage(
                Pass::new(snapshot, settings, &defaults, claim, source, now),
                Some(problem),
            )
        }
    }
}

/// `obstacle` stops new requests; pods that are already released are still seen onto their nodes.
fn manage(mut pass: Pass, obstacle: Option<Standing>) -> Decision {
    if let Some(why) = inactive(&pass.snapshot.lineage) {
        pass.status.rounds.clear();
        (pass.status.orders, pass.status.releasing) = (pass.claim.orders.clone(), false);
        start::notice_restart(&mut pass, &placement::Doomed::new());
        report::inactive(&mut pass, &why);
        return pass.finish(Vec::new());
    }
    rebuild::from_pods_and_requests(&mut pass);
    answers::read(&mut pass);
    orders::take(&mut pass);
    let (doomed, mut writes) = placement::tend(&mut pass);
    start::notice_restart(&mut pass, &doomed);

    let mut census = Census::take(&pass, &doomed);
    release::refill(&mut pass, &mut census);
    let mut unrequested = std::mem::take(&mut census.passing);
    if pass.status.releasing {
        unrequested.extend(orders::release(&mut pass, &mut census));
    } else {
        unrequested.extend(hold(&mut pass, &mut census, obstacle.as_ref()));
    }
    writes.extend(release::writes(&pass, unrequested));
    writes.extend(Write::for_pods(
        Write::Discard,
        census.discarded.iter().copied(),
    ));
    writes.extend(suspend::write(&pass));
    writes.extend(failure::fail_job(&mut pass));
    report::active(&mut pass, &census, obstacle);
    let (is_first, news_at) = (pass.is_first(), pass.claim.meta.created + FIRST_NEWS);
    let is_routine =
        pass.status.summary.is(Reason::WaitingForPods) && pass.status.rounds.is_empty();
    if is_first && is_routine && writes.is_empty() && !pass.is_due(news_at) {
        return Decision {
            wake_at: Some(news_at),
            ..Decision::default()
        };
    }
    pass.finish(writes)
}

/// Returns the pods that go without a request.
fn hold<'a>(
    pass: &mut Pass<'a>,
    census: &mut Census<'a>,
    obstacle: Option<&Standing>,
) -> Vec<&'a Arc<Pod>> {
    start::notice_unheld(pass, census);
    let started = pass.status.started.is_some();
    let mut unrequested = if started {
        growth::replacement_head(pass, census)
    } else {
        Vec::new()
    };
    match obstacle {
        Some(why) => pass.each_round(|_, round| attempt::pause(round, why)),
        None if started => unrequested.extend(growth::hold(pass, census)),
        None => start::hold(pass, census),
    }
    unrequested
}

/// Why the cluster cannot use nodes, if it cannot.
fn inactive(lineage: &Lineage) -> Option<Standing> {
    let cluster = &lineage.cluster;
    let suspended = |what: &str| {
        Some(Reason::Suspended.says(format!("{what}. Nothing is requested until it resumes.")))
    };
    if let Some(state) = lineage.job().and_then(|job| job.ended()) {
        return Some(Reason::JobEnded.says(format!(
            "The RayJob has ended ({state}), so nothing is requested. Delete it, or give it a deletion rule, to remove its pods."
        )));
    }
    if lineage
        .job()
        .is_some_and(|job| job.deployment_status.starts_with("Suspend"))
    {
        return suspended("The RayJob is suspended");
    }
    if lineage.service().is_some_and(|service| service.suspended) {
        return suspended("The RayService is suspended");
    }
    if lineage.owners.iter().any(|owner| owner.meta.deleting)
        || (lineage.service().is_some() && lineage.role().is_none())
    {
        return Some(Reason::Superseded.says(
            "Its owner no longer uses this cluster, so nothing is requested. KubeRay deletes it.",
        ));
    }
    if cluster.spec.idle_suspend == Some(true) {
        return suspended("The cluster is suspended because it was idle");
    }
    if cluster.is_suspended() && !cluster.marked_suspended {
        return suspended("The cluster is suspended");
    }
    None
}

fn oversized(lineage: &Lineage) -> Option<Standing> {
    let cluster = &lineage.cluster;
    if let Some(problem) = &cluster.unreadable {
        return Some(Reason::InvalidSpec.says(format!(
            "The RayCluster cannot be read: {problem}. Correct that field."
        )));
    }
    let excess = cluster.excess()?;
    Some(Reason::LimitExceeded.says(format!(
        "In this cluster {excess}. Make it smaller, or opt out with raygate.dev/class: none."
    )))
}

fn without_claim(snapshot: &Snapshot, now: Moment) -> Decision {
    let present = &snapshot.lineage.cluster.conditions;
    let refused = snapshot.refusal.as_ref().map(|refusal| {
        vec![Condition::new(
            condition::CAPACITY_GRANTED,
            false,
            report::write_refused(refusal),
            present,
            now,
        )]
    });
    let conditions = refused.filter(|wanted| !condition::agree(present, wanted));
    Decision {
        writes: vec![Write::CreateClaim],
        conditions,
        ..Decision::default()
    }
}

/// Undoes all that raygate did to a cluster that is not opted in. For most there is nothing to undo.
fn leave(snapshot: &Snapshot) -> Decision {
    let cluster = &snapshot.lineage.cluster;
    let live = || snapshot.pods.iter().filter(|pod| pod.is_live());
    let mut writes = objects::delete_all(snapshot);
    writes.extend(Write::for_pods(
        Write::LetGo,
        live().filter(|pod| pod.round.is_some() && !pod.is_placed()),
    ));
    writes.extend(release::waves(
        live()
            .filter(|pod| pod.is_gated())
            .map(Ungate::plain)
            .collect(),
    ));
    writes.extend(cluster.marked_suspended.then_some(Write::Resume));
    writes.extend(snapshot.claim.is_some().then_some(Write::DeleteClaim));
    let conditions = (!condition::agree(&cluster.conditions, &[])).then(Vec::new);
    Decision {
        writes,
        conditions,
        needs_fresh_lineage: true,
        ..Decision::default()
    }
}
