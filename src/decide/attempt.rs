//! Takes a waiting round one step: asks, repeats, falls back or gives up.

use super::classes::{self, Choice};
use super::{Pass, asking, failure, start};
use crate::api::claim::Needs;
use crate::api::condition::{Reason, Standing};
use crate::api::policy::{Class, WhenExhausted};
use crate::api::round::{Ask, AskState, Part, Round};
use crate::api::time::Span;
use crate::demand::Wanted;

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    Waiting,
    /// The class has granted some of the round's requests.
    PartlyGranted(&'a Class),
    Granted(&'a Class),
    /// The policy gave up, and says to release the pods all the same.
    Abandoned,
}

/// Withdraws a waiting round's requests and keeps its counters.
pub fn pause(round: &mut Round, why: &Standing) {
    if round.is_waiting() {
        round.requests.clear();
        (round.attempt.began_at, round.attempt.next_retry) = (None, None);
        round.standing = why.clone();
    }
}

/// Requests are made only when `may_ask`: while the pods that the round counts exist.
pub fn advance<'a>(pass: &mut Pass<'a>, round: &mut Round, may_ask: bool) -> Outcome<'a> {
    if round.attempt.exhausted.is_none() {
        let outcome = try_class(pass, round, may_ask);
        if matches!(outcome, Outcome::Granted(_)) {
            return outcome;
        }
        if round.attempt.exhausted.is_none() {
            failure::check_deadline(pass, round);
        }
        if round.attempt.exhausted.is_none() {
            return outcome;
        }
    }
    let why = round.attempt.exhausted.as_deref().unwrap_or_default();
    let last = round
        .attempt
        .last_failure
        .as_ref()
        .map_or(String::new(), |f| format!(" Last failure: {}", f.message));
    if pass.policy.when_exhausted == WhenExhausted::Release {
        round.standing = Reason::ReleasedWithoutGrant.says(format!(
            "Released to ordinary autoscaling because {why} (whenExhausted: Release).{last}"
        ));
        return Outcome::Abandoned;
    }
    round.standing = Reason::Exhausted.says(format!(
        "Gave up because {why}; the pods stay gated. To try again, run raygate retry, or edit the cluster or its policy.{last}"
    ));
    Outcome::Waiting
}

fn try_class<'a>(pass: &mut Pass<'a>, round: &mut Round, may_ask: bool) -> Outcome<'a> {
    let Some((class, wanted)) = usable_class(pass, round) else {
        return Outcome::Waiting;
    };
    round.requests.retain_mut(|ask| {
        let want = wanted
            .iter()
            .find(|want| want.fingerprint == ask.fingerprint);
        want.map(|want| ask.shapes = want.pod_sets.iter().map(|set| set.part.clone()).collect())
            .is_some()
    });
    if let Some(found) = failure::find(pass, round, class, &wanted) {
        failure::charge(pass, round, found);
        // Storing the failure wakes the cluster, and that decision begins the next class.
        return Outcome::Waiting;
    }
    if round.attempt.began_at.is_none() {
        if !may_ask || round.attempt.next_retry.is_some_and(|at| !pass.is_due(at)) {
            round.standing = after_failure(round, "raygate will ask again.");
            return Outcome::Waiting;
        }
        (round.attempt.began_at, round.attempt.next_retry) = (Some(pass.now), None);
    }

    asking::step_aside(round, class, &wanted);
    let granted = round
        .requests
        .iter()
        .filter(|ask| is_granted(pass, ask, class))
        .count();
    if granted == wanted.len() {
        round.attempt.next_retry = None;
        return Outcome::Granted(class);
    }
    if may_ask
        && pass
            .policy
            .deadline
            .is_none_or(|deadline| pass.now < round.opened_at + deadline.0)
    {
        asking::repeat_refused(pass, round);
        asking::ask_in_order(pass, round, class, &wanted);
    }
    if let Some(timeout) = class.timeout {
        pass.is_due(round.attempt.began_at.unwrap_or(pass.now) + timeout.0);
    }
    round.standing = standing(pass, round, class);
    if granted > 0 {
        Outcome::PartlyGranted(class)
    } else {
        Outcome::Waiting
    }
}

fn after_failure(round: &Round, next: &str) -> Standing {
    round
        .attempt
        .last_failure
        .as_ref()
        .map_or_else(start::waiting_for_pods, |failure| failure.and(next))
}

fn usable_class<'a>(pass: &mut Pass<'a>, round: &mut Round) -> Option<(&'a Class, Vec<Wanted>)> {
    let mut next_retry = None;
    let why = match classes::choose(pass, round) {
        Choice::Class(_, wanted) if wanted.iter().flat_map(|w| &w.pod_sets).any(|set| set.shape.uses_claim_templates()) => {
            Reason::Unsupported.says(
                "The pods use a ResourceClaimTemplate, which the autoscaler cannot simulate. Ask for the devices \
                 as extended resources, or opt out with raygate.dev/class: none.",
            )
        }
        Choice::Class(_, wanted) if !wanted.is_empty() && !pass.snapshot.request_api => Reason::RequestApiMissing.says(
            "The API server does not serve autoscaling.x-k8s.io/v1 ProvisioningRequests. Install Cluster \
             Autoscaler's ProvisioningRequest CRD; raygate then goes on by itself.",
        ),
        Choice::Class(class, wanted) => return Some((class, wanted)),
        Choice::Impossible(why) => why,
        Choice::Resting(until) => {
            next_retry = Some(until);
            after_failure(round, "raygate will ask again once those nodes have had time to scale down.")
        }
        Choice::Spent => {
            failure::exhaust(round, "every class failed in a way that only an edit can mend".into());
            return None;
        }
    };
    pause(round, &why);
    round.attempt.next_retry = next_retry;
    None
}

/// The first detail that the class needs and the grant lacks.
fn missing_detail<'c>(pass: &Pass, ask: &Ask, class: &'c Class) -> Option<&'c String> {
    let request = pass.snapshot.request(&ask.name);
    class
        .node_selector_from_details
        .values()
        .find(|key| request.is_none_or(|r| !r.details.contains_key(*key)))
}

pub fn is_granted(pass: &Pass, ask: &Ask, class: &Class) -> bool {
    ask.state == AskState::Granted && missing_detail(pass, ask, class).is_none()
}

/// Messages name neither requests nor times, so that a repeated request does not rewrite the conditions.
fn standing(pass: &mut Pass, round: &Round, class: &Class) -> Standing {
    let name = &class.name;
    let open: Vec<&Ask> = round
        .requests
        .iter()
        .filter(|ask| !is_granted(pass, ask, class))
        .collect();
    let needs = round.needs_where(|part| {
        open.is_empty() || open.iter().any(|ask| ask.shapes.contains(&part.id))
    });

    let patience = pass.timers.no_answer;
    if open
        .iter()
        .any(|ask| ask.state == AskState::Unanswered && pass.is_due(ask.asked_at + patience))
    {
        return Reason::NoAnswer.says(format!(
            "No autoscaler has answered the request for {needs} in {}. Check that Cluster Autoscaler runs with \
             --enable-provisioning-requests, may read ProvisioningRequests and PodTemplates, and knows class {name}.",
            Span(patience)
        ));
    }
    // While refused requests are being repeated, the message goes on naming what it named.
    let was_refused = round.standing.is(Reason::NoCapacity) && round.attempt.refusals > 0;
    let was_named =
        |needs: &Needs| was_refused && round.standing.message.contains(&format!(" {needs};"));
    let is_refused = |part: &Part| {
        open.iter()
            .any(|ask| ask.state == AskState::Refused && ask.shapes.contains(&part.id))
    };
    let refused = Some(round.needs_where(is_refused)).filter(|refused| refused.pods > 0);
    let repeated = || open.iter().map(|ask| round.needs_of(ask)).find(was_named);
    if let Some(needs) = Some(needs.clone())
        .filter(was_named)
        .or(refused)
        .or_else(repeated)
    {
        return Reason::NoCapacity.says(format!(
            "Class {name} has no room for {needs}; raygate keeps asking. Free some capacity, raise the node \
             group's maximum, or check that a node group fits these pods."
        ));
    }
    let waiting = Reason::Requested.says(format!("Waiting for class {name} to grant {needs}."));
    let mut granted = open.iter().filter(|ask| ask.state == AskState::Granted);
    if let Some(key) = granted.find_map(|ask| missing_detail(pass, ask, class)) {
        return waiting.and(&format!(
            "The grant lacks the detail {key:?} that nodeSelectorFromDetails names."
        ));
    }
    match open
        .iter()
        .filter_map(|ask| ask.answer.as_ref())
        .find(|answer| !answer.message.is_empty())
    {
        Some(answer) => waiting.and(&format!("It says: {}", answer.message)),
        None => waiting,
    }
}
