//! A decision as text.

use std::sync::Arc;

use crate::claim::{Decision, Nomination, Ungate, Write};
use crate::model::claim::{Round, Status};
use crate::model::parse;
use crate::model::pod_set::count_pods;
use crate::model::resources::Resources;
use crate::model::round::{Released, Waiting};
use crate::model::time::{Moment, Span};
use crate::provision::short_name;
use crate::ray::pod::Pod;
use crate::schedule::{Seating, Verdict};

pub fn decision(decision: &Decision, now: Moment) -> String {
    let mut lines = decision.status.as_ref().map(status).unwrap_or_default();
    lines.extend(
        decision
            .writes
            .iter()
            .map(|write| format!("write   {}", describe(write))),
    );
    lines.extend(
        decision
            .events
            .iter()
            .map(|event| format!("event   {}", event.reason)),
    );
    lines.extend(
        decision
            .wake_at
            .map(|at| format!("wake    in {}", Span(at.since(now)))),
    );
    if lines.is_empty() {
        "nothing".into()
    } else {
        lines.join("\n")
    }
}

pub fn describe_verdict(verdict: &Verdict) -> String {
    let seats = |seating: &Seating| {
        let ceilings: Vec<String> = seating
            .ceilings
            .iter()
            .map(|ceiling| ceiling.too_much.to_string())
            .collect();
        format!(
            "{:?} {:?} {:?} {ceilings:?}",
            seating.domain.as_ref().map(|domain| &domain.value),
            seating.seats.values(),
            seating.eviction
        )
    };
    match verdict {
        Verdict::Place(seating) => format!("Place {}", seats(seating)),
        Verdict::Buy(seating) => format!("Buy {}", seats(seating)),
        other => format!("{other:?}"),
    }
}

fn status(Status { state, report }: &Status) -> Vec<String> {
    let mut lines = vec![format!(
        "status  {:?}, {}",
        report.phase, report.summary.reason
    )];
    for round in state.rounds() {
        lines.push(format!("round   {}", round_title(round)));
        for request in round.requests() {
            lines.push(format!(
                "          request {}: {:?}",
                number(&request.name),
                request.answer
            ));
        }
    }
    lines
}

pub fn round_title(round: Round) -> String {
    let state = match round {
        Round::Waiting(round) => match round.state {
            Waiting::Collecting => "Collecting",
            Waiting::Blocked => "Blocked",
            Waiting::BackingOff { .. } => "BackingOff",
            Waiting::Asking(_) => "Asking",
            Waiting::Exhausted { .. } => "Exhausted",
        },
        Round::Released(round) => match round.state {
            Released::Placing(_) => "Placing",
            Released::Leased => "Leased",
            Released::Returning(_) => "Returning",
            Released::Unwinding(_) => "Unwinding",
            Released::Stalled(_) => "Stalled",
            Released::GivingBack(_) => "GivingBack",
        },
    };
    let what = round
        .group()
        .map_or("start".into(), |group| format!("growth of {group}"));
    let pods = count_pods(round.pod_sets());
    let failures = &round.attempts().failures;
    let failed = match failures.count + failures.paid {
        0 => String::new(),
        _ => format!(", {} failed, {} paid", failures.count, failures.paid),
    };
    let domain = round.attempts().current.domain.as_ref();
    let place = domain.map_or(String::new(), |domain| format!(" in {}", domain.value));
    format!("{state}: {what}, {pods} pods{place}{failed}")
}

/// What tells a request or a template from the others of its cluster.
fn number(name: &str) -> &str {
    name.rsplit('-').next().unwrap_or(name)
}

pub fn describe(write: &Write) -> String {
    let names = |pods: &[Arc<Pod>]| {
        let names: Vec<&str> = pods.iter().map(|pod| pod.meta.name.as_str()).collect();
        names.join(" ")
    };
    match write {
        Write::CreateTemplate(new) => format!(
            "create template {}: {}",
            number(&new.name),
            new.shape.resources
        ),
        Write::DeleteTemplate(name) => format!("delete template {}", number(name)),
        Write::CreateRequest(new) => {
            let sets = new
                .pod_sets
                .iter()
                .map(|(template, count)| format!("{count} x {}", number(template)));
            let sets = sets.collect::<Vec<_>>().join(", ");
            format!(
                "create request {}: {sets}, of {}",
                number(&new.name),
                short_name(&new.class)
            )
        }
        Write::DeleteRequest(name) => format!("delete request {}", number(name)),
        Write::CreatePlaceholders(new) => {
            let requests = &new[0].body["spec"]["containers"][0]["resources"]["requests"];
            let resources: Resources = parse(requests).unwrap();
            format!(
                "create {} placeholders of request {}: {resources}",
                new.len(),
                number(&new[0].request)
            )
        }
        Write::CreateClaimTemplate(new) => {
            format!("copy a claim template for request {}", number(&new.request))
        }
        Write::DeletePlaceholders(old) => format!("delete {} placeholders", old.len()),
        Write::Nominate(pods) => {
            let line = |new: &Nomination| match new.node {
                Some(_) => format!("nominate {}", new.pod.meta.name),
                None => format!("take back the nomination of {}", new.pod.meta.name),
            };
            pods.iter().map(line).collect::<Vec<_>>().join(", ")
        }
        Write::Ungate(patches) => format!(
            "ungate {}",
            patches.iter().map(patch).collect::<Vec<_>>().join(", ")
        ),
        Write::HandOver(pods) => format!("hand over {}", names(pods)),
        Write::LetGo(pods) => format!("let go of {}", names(pods)),
        Write::Discard(pods) => format!("discard {}", names(pods)),
        Write::GiveBack(pods) => format!("give back {}", names(pods)),
        Write::Evict(pods) => format!("evict {}", names(pods)),
        Write::CancelUpgrade => "cancel the upgrade".into(),
        Write::CreateClaim => "create the claim".into(),
        Write::DeleteClaim => "delete the claim".into(),
        Write::Suspend => "suspend the cluster".into(),
        Write::Resume => "resume the cluster".into(),
        Write::FailJob => "fail the job".into(),
        Write::WakeKubeRay(_) => "wake KubeRay".into(),
    }
}

fn patch(patch: &Ungate) -> String {
    let name = &patch.pod.meta.name;
    match &patch.consumes {
        Some(consumes) => format!("{name} on request {}", number(&consumes.request)),
        None => name.clone(),
    }
}
