//! Which requests a round makes under its class, and in what order.

use super::{Measure, NewRequest, Pass, Turn, Write, classes};
use crate::api::condition::Reason;
use crate::api::policy::{Class, ClassKind, ReleaseMode};
use crate::api::round::{Ask, AskState, Round};
use crate::demand::{PodSet, Wanted};
use crate::names::{self, digest};

/// Shapes that fit one by one but not together would otherwise take turns buying nodes without end.
const MAX_BOTTLENECKS: usize = 4;

pub fn is_cheap(ask: &Ask, wanted: &[Wanted]) -> bool {
    wanted
        .iter()
        .any(|want| want.fingerprint == ask.fingerprint && !want.accelerators)
}

/// Shapes without accelerators often share a pool. Waiting clusters that each kept the grant of one could fill it,
/// and none would start. So a refusal withdraws the others, until the refused one is granted.
pub fn step_aside(round: &mut Round, class: &Class, wanted: &[Wanted]) {
    let (asks, attempt) = (&mut round.requests, &mut round.attempt);
    if asks.len() > 1
        && class.kind() == ClassKind::Atomic
        && class.release == ReleaseMode::Together
        && !wanted
            .iter()
            .any(|want| attempt.proven.contains(&want.fingerprint))
        && attempt.bottlenecks.len() < MAX_BOTTLENECKS
        && asks.iter().all(|ask| is_cheap(ask, wanted))
        && let Some(refused) = asks
            .iter()
            .find(|ask| ask.state == AskState::Refused)
            .cloned()
    {
        attempt.bottlenecks.push(refused.fingerprint.clone());
        *asks = vec![refused];
    }
}

/// The autoscaler looks at a refused request again only after up to ten minutes, but at a new one at once.
pub fn repeat_refused(pass: &mut Pass, round: &mut Round) {
    let is_refused = |ask: &Ask| ask.state == AskState::Refused;
    let Some(asked_at) = round
        .requests
        .iter()
        .filter(|ask| is_refused(ask))
        .map(|ask| ask.asked_at)
        .min()
    else {
        round.attempt.next_retry = None;
        return;
    };
    if round.attempt.next_retry.is_none() {
        round.attempt.next_retry = Some(classes::backoff(pass, round, round.attempt.refusals));
        round.attempt.refusals = round.attempt.refusals.saturating_add(1);
        pass.measure(round, Measure::Denied(Reason::NoCapacity.to_string()));
    }
    let freed = pass.snapshot.freed_at.is_some_and(|freed| freed > asked_at);
    if !freed && round.attempt.next_retry.is_some_and(|at| !pass.is_due(at)) {
        pass.turn = pass.turn.max(Turn::IfFreed);
    } else if pass.snapshot.has_turn {
        round.requests.retain(|ask| !is_refused(ask));
        round.attempt.next_retry = None;
    } else {
        pass.turn = Turn::Wanted;
    }
}

/// The order of asking. Each step waits until those before it are granted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Bottleneck,
    Cheap,
    /// No accelerator is bought for a cluster whose head fits nowhere.
    Costly,
    /// A cheap grant that has lapsed goes last, so that its nodes are not bought again and again.
    Renewal,
}

pub fn ask_in_order(pass: &mut Pass, round: &mut Round, class: &Class, wanted: &[Wanted]) {
    let is_wanted =
        |fingerprint: &&String| wanted.iter().any(|want| want.fingerprint == **fingerprint);
    let bottleneck = round.attempt.bottlenecks.iter().rfind(is_wanted);
    let step = |want: &Wanted| match &want.fingerprint {
        _ if want.is_costly(class) => Step::Costly,
        fingerprint if round.attempt.proven.contains(fingerprint) => Step::Renewal,
        fingerprint if bottleneck == Some(fingerprint) => Step::Bottleneck,
        _ => Step::Cheap,
    };
    let find = |want: &Wanted| {
        round
            .requests
            .iter()
            .find(|ask| ask.fingerprint == want.fingerprint)
    };
    let open = wanted
        .iter()
        .filter(|want| find(want).is_none_or(|ask| ask.state != AskState::Granted));
    let current = open.map(step).min();
    let mut new = Vec::new();
    for want in wanted {
        if let Some(ask) = find(want) {
            create_templates(pass, ask, want);
        } else if Some(step(want)) == current {
            new.push(create(pass, round, class, want));
        }
    }
    round.requests.append(&mut new);

    // The autoscaler lets a request for accelerators age 30 seconds, and a vendor may take days.
    let is_open = |ask: &Ask| matches!(ask.state, AskState::Unanswered | AskState::Accepted);
    pass.keeps_turn |= class.kind() != ClassKind::Vendor
        && round
            .requests
            .iter()
            .any(|ask| is_open(ask) && is_cheap(ask, wanted));
}

fn create(pass: &mut Pass, round: &Round, class: &Class, want: &Wanted) -> Ask {
    let template = |set: &PodSet| {
        names::child(
            &pass.cluster.meta.name,
            &format!("{}-{}", round.id, digest(&(&set.part, &set.shape))),
        )
    };
    let ask = Ask {
        templates: want.pod_sets.iter().map(template).collect(),
        name: pass.new_request_name(),
        class: class.name.clone(),
        asked_at: pass.now,
        fingerprint: want.fingerprint.clone(),
        shapes: want.pod_sets.iter().map(|set| set.part.clone()).collect(),
        ..Ask::default()
    };
    create_templates(pass, &ask, want);
    pass.creates.push(Write::CreateRequest(NewRequest {
        name: ask.name.clone(),
        class: class.name.clone(),
        parameters: class.parameters.clone(),
        pod_sets: ask
            .templates
            .iter()
            .cloned()
            .zip(want.pod_sets.iter().map(|set| set.count))
            .collect(),
        fingerprint: want.fingerprint.clone(),
        group: round.group.clone(),
    }));
    ask
}

fn create_templates(pass: &mut Pass, ask: &Ask, want: &Wanted) {
    for (name, set) in ask.templates.iter().zip(&want.pod_sets) {
        if !pass
            .snapshot
            .templates
            .iter()
            .any(|template| template.name == *name)
        {
            let (name, shape, request) =
                (name.clone(), Box::new(set.shape.clone()), ask.name.clone());
            pass.creates.push(Write::CreateTemplate {
                name,
                shape,
                request,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::policy::ATOMIC;

    /// What is left of a granted head and refused workers.
    fn kept(proven: &str, workers_use_accelerators: bool) -> Vec<String> {
        let ask = |name: &str, state| Ask {
            fingerprint: name.into(),
            state,
            ..Ask::default()
        };
        let want = |name: &str, accelerators| Wanted {
            pod_sets: vec![],
            fingerprint: name.into(),
            accelerators,
        };
        let requests = vec![
            ask("head", AskState::Granted),
            ask("workers", AskState::Refused),
        ];
        let mut round = Round {
            requests,
            ..Round::default()
        };
        round.attempt.proven.push(proven.into());
        let class = Class {
            name: ATOMIC.into(),
            ..Class::default()
        };
        step_aside(
            &mut round,
            &class,
            &[
                want("head", false),
                want("workers", workers_use_accelerators),
            ],
        );
        round
            .requests
            .into_iter()
            .map(|ask| ask.fingerprint)
            .collect()
    }

    #[test]
    fn a_grant_steps_aside_unless_it_is_a_renewal_or_accelerators_are_awaited() {
        assert_eq!(kept("another class's head", false), ["workers"]);
        assert_eq!(kept("head", false), ["head", "workers"]);
        assert_eq!(kept("another class's head", true), ["head", "workers"]);
    }
}
