//! What counts as a failed attempt, and what follows from one.

use super::journal::Journal;
use crate::claim::decision::Measure;
use crate::claim::explain;
use crate::claim::observe::{Facts, tally};
use crate::model::attempts::{Attempts, Failures, SkippedClass};
use crate::model::pod_set::{PodSet, contested};
use crate::model::reason::{Explanation, Reason};
use crate::model::request::Request;
use crate::model::round::{Asking, Waiting};
use crate::model::terms::Terms;
use crate::provision::{Plan, Remedy};

use crate::ledger::Node;
use crate::provision::reserve::Stage;
use crate::ray::pod::Progress;

const MAX_TEMPLATE_RACES: u32 = 3;

pub struct Failure {
    pub why: Explanation,
    /// Nodes had been bought.
    pub paid: bool,
    pub remedy: Remedy,
}

impl Failure {
    /// One after which the next class is tried.
    pub fn new(why: Explanation, paid: bool) -> Self {
        Self {
            why,
            paid,
            remedy: Remedy::NextClass,
        }
    }
}

pub struct Review {
    /// Without the requests that can simply be made again.
    pub asking: Asking,
    pub attempts: Attempts,
    pub failure: Option<Failure>,
}

/// Looks for a failure among the answers.
pub fn review(
    mut asking: Asking,
    mut attempts: Attempts,
    plan: &Plan,
    pods: &[PodSet],
    facts: &Facts,
    terms: &Terms,
) -> Review {
    // Losing a cheap grant is forgiven once. After that, two requests could take turns buying nodes.
    let renewals = &mut attempts.renewals;
    let is_renewing = asking
        .requests
        .iter()
        .any(|request| renewals.contains(&request.fingerprint));
    let is_costly =
        |request: &Request| plan.buys_nodes() && (is_renewing || !plan.is_cheap(request));

    let has_raced = |request: &Request| plan.remedy(request) == Some(Remedy::Repeat);
    if attempts.current.template_races < MAX_TEMPLATE_RACES && asking.requests.iter().any(has_raced)
    {
        attempts.current.template_races += 1;
        asking.requests.retain(|request| !has_raced(request));
    }
    let failure = find(&asking, is_costly, plan, pods, facts, terms)
        .or_else(|| too_late(&asking, plan, pods, facts, terms));

    for request in &asking.requests {
        let answer = request.answer;
        let loses_grant = answer.is_lost_grant() || (failure.is_some() && answer.was_granted());
        let was_bought = plan.buys_nodes() && plan.is_cheap(request);
        if loses_grant && was_bought && !renewals.contains(&request.fingerprint) {
            renewals.push(request.fingerprint.clone());
        }
    }
    asking
        .requests
        .retain(|request| !request.answer.is_lost_grant());
    Review {
        asking,
        attempts,
        failure,
    }
}

fn find(
    asking: &Asking,
    is_costly: impl Fn(&Request) -> bool,
    plan: &Plan,
    pods: &[PodSet],
    facts: &Facts,
    terms: &Terms,
) -> Option<Failure> {
    let requests = || asking.requests.iter();
    let has_nodes = |request: &Request| {
        request.answer.was_granted()
            || request.has_bought
            || tally(request, pods, facts).is_starting
    };
    let paid = requests()
        .any(|request| has_nodes(request) && (is_costly(request) || request.awaits_its_nodes()));
    if let Some((failed, remedy)) =
        requests().find_map(|request| Some((request, plan.remedy(request)?)))
    {
        let rule = plan.about_rules(pods, |set| failed.covers(set));
        let why = explain::request_failed(plan.class.title(), failed)
            .and_maybe(rule.filter(|_| remedy == Remedy::Edit));
        let has_bought = requests().any(|request| request.has_bought);
        let paid = if remedy == Remedy::Later {
            has_bought
        } else {
            paid || failed.has_bought
        };
        return Some(Failure { why, paid, remedy });
    }
    if let Some(lost) =
        requests().find(|request| request.answer.is_lost_grant() && is_costly(request))
    {
        let is_sold_out =
            plan.awaits_nodes(terms) && has_met_stock_out(&asking.requests, pods, facts);
        let why = explain::booking_lapsed(lost).and_maybe(is_sold_out.then(explain::no_node_came));
        return Some(Failure::new(why, paid && !is_sold_out));
    }
    let granted = requests().filter(|request| request.answer.was_granted());
    let timeout = plan.class.timeout?;
    if granted.count() < plan.requests.len() && facts.is_due(asking.since + timeout.0) {
        return Some(Failure::new(
            explain::class_timed_out(plan.class.title(), timeout),
            paid,
        ));
    }
    None
}

/// Placeholders that do not all run in time, or a grant whose nodes do not work by then. That has
/// cost nothing unless nodes came.
fn too_late(
    asking: &Asking,
    plan: &Plan,
    pods: &[PodSet],
    facts: &Facts,
    terms: &Terms,
) -> Option<Failure> {
    let timeout = terms.schedule_timeout;
    let is_overdue =
        |request: &Request| request.is_booking() && facts.is_due(request.asked_at + timeout.0);
    if plan.awaits_nodes(terms)
        && asking.requests.len() == plan.requests.len()
        && asking.requests.iter().all(is_overdue)
    {
        let paid = !has_met_stock_out(&asking.requests, pods, facts);
        let why = explain::nodes_late(plan.class.title(), timeout)
            .and_maybe((!paid).then(explain::no_node_came));
        return Some(Failure::new(why, paid));
    }
    let is_late = |request: &&Request| {
        request.awaits_its_nodes() && facts.is_due(request.asked_at + timeout.0)
    };
    let late = asking.requests.iter().find(is_late)?;
    let has_bought = |request: &Request| {
        request.has_bought && (request.name == late.name || !plan.is_cheap(request))
    };
    let paid = asking.requests.iter().any(has_bought) || tally(late, pods, facts).is_starting;
    let why = explain::placeholders_late(&late.needs(pods), timeout, late.words.as_ref());
    Some(Failure::new(
        why.and_maybe((!paid).then(explain::no_node_came)),
        paid,
    ))
}

/// Whether the autoscaler was to buy nodes for these requests, and not one came.
pub fn has_met_stock_out(requests: &[Request], pods: &[PodSet], facts: &Facts) -> bool {
    let since = requests
        .iter()
        .map(|request| request.asked_at)
        .min()
        .unwrap_or_default();
    let fleet = &facts.snapshot.fleet;
    let has_gained =
        |set: &PodSet| fleet.has_gained(&set.shape, since) || fleet.has_dead_node_for(&set.shape);
    requests.iter().all(Request::has_ordinary_nodes)
        && !pods.is_empty()
        && !contested(pods).any(has_gained)
}

/// Ends the attempt. The next one begins with the next domain, or else the next class.
pub fn charge(
    mut attempts: Attempts,
    failure: &Failure,
    facts: &Facts,
    journal: &mut Journal,
) -> Attempts {
    journal.measure(&attempts, Measure::Denied(failure.why.reason.clone()));
    journal.event(&failure.why);

    let Attempts {
        current, failures, ..
    } = &mut attempts;
    let class_key = SkippedClass::key_of(
        current.class_key.as_deref().unwrap_or_default(),
        current.domain.as_ref(),
    );
    if failure.remedy == Remedy::Edit {
        failures.skipped.push(SkippedClass {
            class_key,
            until: None,
            lacked_nodes: false,
        });
    } else if failure.paid && failure.remedy != Remedy::Later && current.buys_nodes() {
        // Until they scale down, the autoscaler would grant the same nodes again, even dead ones.
        let until = Some(facts.now + facts.timers.scale_down);
        let lacked_nodes =
            failure.why.reason == Reason::ScheduleTimeout && !has_met_dead_room(facts);
        failures.skipped.push(SkippedClass {
            class_key,
            until,
            lacked_nodes,
        });
    }
    failures.count += 1;
    failures.paid += u32::from(failure.paid);
    failures.last = Some(failure.why.clone());
    if let Some(domain) = current.domain.clone() {
        current
            .refused
            .retain(|refusal| refusal.domain.as_ref() != Some(&domain));
        current.failed_in.retain(|failed| *failed != domain);
        current.failed_in.push(domain);
    } else {
        current.class_key = None;
        current.position += 1;
    }
    current.template_races = 0;
    (attempts.place, attempts.collecting) = (None, Vec::new());
    attempts
}

/// Whether a pod or a placeholder has failed to start on a node that seems to work.
fn has_met_dead_room(facts: &Facts) -> bool {
    let pods = facts
        .live_pods()
        .filter(|pod| pod.progress == Progress::Bound);
    let placeholders = facts
        .snapshot
        .placeholders
        .iter()
        .filter(|pod| pod.stage == Stage::Starting);
    let nodes = pods
        .map(|pod| &pod.node)
        .chain(placeholders.map(|pod| &pod.node));
    nodes
        .flatten()
        .any(|name| facts.snapshot.fleet.node(name).is_some_and(Node::is_usable))
}

/// Whether there is to be another attempt.
pub fn state_after(failures: &Failures, terms: &Terms) -> Waiting {
    let Failures { count, paid, .. } = failures;
    let because = if *paid >= terms.retry.paid_limit {
        format!("{paid} attempts failed after nodes were granted (retry.paidLimit)")
    } else if terms.retry.limit.is_some_and(|limit| *count > limit) {
        format!("{count} attempts failed (retry.limit)")
    } else {
        return Waiting::Collecting;
    };
    Waiting::Exhausted { because }
}
