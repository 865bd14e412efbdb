//! The words of conditions and Events. Each says what happened, and what to do next.
//!
//! The message of a wait names neither requests nor times, so that asking again rewrites nothing.

use std::time::Duration;

use crate::backend::reserve;
use crate::model::attempts::Failures;
use crate::model::devices::is_device;
use crate::model::domain::{Domain, MAX_DOMAINS};
use crate::model::kind::Kind;
use crate::model::pod_set::Needs;
use crate::model::quantity::Quantity;
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Request, Words};
use crate::model::time::Moment;
use crate::model::time::Span;
use crate::names::clip;
use crate::queue::Place;

// The cluster cannot use nodes, or cannot be managed.

pub fn job_ended(state: &str) -> Explanation {
    Reason::JobEnded.says(format!(
        "The RayJob has ended ({state}), so nothing is requested. Delete it, or give it a deletion \
         rule, to remove its pods."
    ))
}

pub fn suspended(what: &str) -> Explanation {
    Reason::Suspended.says(format!("{what}. Nothing is requested until it resumes."))
}

pub fn superseded() -> Explanation {
    Reason::Superseded
        .says("Its owner no longer uses this cluster, so nothing is requested. KubeRay deletes it.")
}

pub fn invalid_spec(problem: &str) -> Explanation {
    Reason::InvalidSpec.says(format!(
        "The RayCluster cannot be read: {problem}. Correct that field."
    ))
}

pub fn limit_exceeded(excess: &str) -> Explanation {
    Reason::LimitExceeded.says(format!(
        "In this cluster {excess}. Make it smaller, or opt out with raygate.dev/class: none."
    ))
}

pub fn write_refused(message: &str) -> Explanation {
    Reason::WriteRefused.says(format!(
        "The API server refused raygate's write; it keeps trying. Check quota, admission rules and \
         its permissions: {message}"
    ))
}

pub fn crd_missing(kind: Kind) -> Explanation {
    Reason::CrdMissing.says(format!(
        "raygate's {kind} CRD is not installed, so nothing can be requested. Install it with: \
         raygate crds | kubectl apply --server-side -f -"
    ))
}

// The pods are not all there.

pub fn waiting_for_pods() -> Explanation {
    Reason::WaitingForPods.says("Waiting for KubeRay to create the pods.")
}

pub fn collecting_workers() -> Explanation {
    Reason::WaitingForPods.says("Added workers are being collected into one request.")
}

pub fn pods_refused(failure: &str) -> Explanation {
    // The API server's message names each new pod, and the condition would change with every try.
    let cause = failure
        .split_once("is forbidden: ")
        .map_or(failure, |(_, cause)| cause);
    Reason::PodsMissing.says(format!(
        "KubeRay cannot create all the pods, so nothing is requested. Raise the quota or correct \
         the template: {cause}"
    ))
}

pub fn first_for_quota(limit: &str) -> Explanation {
    refused_by(limit).says(format!(
        "The quota does not admit all its pods, so nothing is requested. It is first in line for \
         {limit}, and goes on when other pods have freed enough. Or raise the quota."
    ))
}

pub fn behind_for_quota(limit: &str) -> Explanation {
    refused_by(limit).says(format!(
        "It waits its turn for {limit}, and has no pods until then, so that other clusters can \
         start whole. See raygate queue, or raise the quota."
    ))
}

pub fn exceeds_quota(limit: &str, needs: Quantity, hard: Quantity) -> Explanation {
    refused_by(limit).says(format!(
        "It alone needs {needs} {limit}, which allows {hard}. It has no pods meanwhile, so that \
         others can use the quota. Raise the quota, or make the cluster smaller."
    ))
}

/// The quota for devices refuses a pod's claim, and any other the pod.
fn refused_by(limit: &str) -> Reason {
    if limit.split(' ').next().is_some_and(is_device) {
        Reason::ClaimsMissing
    } else {
        Reason::PodsMissing
    }
}

pub fn quota_is_being_freed() -> Explanation {
    Reason::PodsMissing.says("It is next for quota, which later clusters are giving up.")
}

pub fn pods_overdue() -> Explanation {
    Reason::PodsMissing.says(
        "KubeRay has not created all the pods, so nothing is requested. Check the RayCluster's \
         Events and that KubeRay runs.",
    )
}

pub fn claims_overdue() -> Explanation {
    Reason::ClaimsMissing.says(
        "The ResourceClaims of some pods have not been made, so nothing is requested. Read those \
         pods' Events, and check the quota for their devices.",
    )
}

pub fn other_gate(gate: &str) -> Explanation {
    Reason::WaitingForOtherGates.says(format!(
        "Some pods also wait for the gate {gate}. Capacity is requested once its owner removes it."
    ))
}

// A round waits.

pub fn request_api_missing() -> Explanation {
    Reason::RequestApiMissing.says(
        "The API server does not serve autoscaling.x-k8s.io/v1 ProvisioningRequests. Use class \
         auto or reserve, which need none. Or, with Cluster Autoscaler, install its \
         ProvisioningRequest CRD; raygate then goes on by itself.",
    )
}

pub fn no_usable_class(contradictions: &[String]) -> Explanation {
    Reason::NoUsableClass.says(format!(
        "No class can serve these pods ({}). Edit the policy or the pods' nodeSelector.",
        contradictions.join("; ")
    ))
}

pub fn no_domain(key: &str) -> Explanation {
    Reason::NoDomain.says(format!(
        "raygate sees no node with the label {key}, so it knows no domain to ask in. List them in \
         the policy's topology.values, or correct topology.key."
    ))
}

pub fn too_many_domains(key: &str, count: usize) -> Explanation {
    Reason::NoDomain.says(format!(
        "The nodes have {count} values of the label {key}, and raygate tries at most \
         {MAX_DOMAINS}. List those to try in the policy's topology.values."
    ))
}

pub fn no_domain_suits(class: &str, domains: &[Domain]) -> String {
    let domains: Vec<String> = domains.iter().map(ToString::to_string).collect();
    format!(
        "{class}: it, the pods or their volumes rule out {}",
        domains.join(" and ")
    )
}

pub fn start_reduced(least: u64, all: u64) -> Explanation {
    Reason::StartReduced.says(format!(
        "Not all {all} pods can be had now, so the start asks for {least}: the head and each \
         group's minReplicas (start: Minimum)."
    ))
}

pub const AT_MINIMUM: &str = "That is its minimum, and the other workers follow.";

pub fn queued(class: &str, needs: &Needs, place: Place) -> Explanation {
    let next = if place.best() == 1 {
        "It asks as soon as there may be room."
    } else {
        "It asks after the clusters before it, or for room that they cannot use."
    };
    Reason::Queued.says(format!(
        "Place {place} in the queue, waiting to ask class {class} for {needs}. {next} See raygate queue."
    ))
}

pub const GIVES_WAY: &str =
    "Holding later clusters back has not made room for it, so for now they may pass.";

pub fn requested(class: &str, needs: &Needs) -> Explanation {
    Reason::Requested.says(format!("Waiting for class {class} to grant {needs}."))
}

pub fn no_answer(class: &str, needs: &Needs, patience: Duration) -> Explanation {
    Reason::NoAnswer.says(format!(
        "No autoscaler has answered the request for {needs} in {}. Check that Cluster Autoscaler \
         runs with --enable-provisioning-requests, may read ProvisioningRequests and PodTemplates, \
         and knows class {class}. Karpenter answers none: there, use class auto.",
        Span(patience)
    ))
}

/// `cause` is one that is more likely than a full pool.
pub fn no_capacity(class: &str, needs: &Needs, cause: Option<&str>) -> Explanation {
    let remedy = cause.unwrap_or(
        "Free some capacity, raise the node group's maximum, or check that a node group fits these \
         pods.",
    );
    Reason::NoCapacity.says(format!(
        "Class {class} has no room for {needs}; raygate keeps asking. {remedy}"
    ))
}

pub const OTHERS_HOLD_ROOM: &str = "Other Ray clusters hold the room, and it asks as soon as they \
     free enough. Or raise the node group's maximum, and run raygate retry.";

pub fn stock_out(words: &Words) -> String {
    format!(
        "That is a stock-out: the cloud gives no such node now. It starts when that ends. The autoscaler says: {}",
        words.message
    )
}

pub fn groups_in_backoff(groups: &[String]) -> String {
    format!(
        "Cluster Autoscaler could not grow node group {}. If these pods need it, that is a stock-out, \
         and they start when it ends.",
        clip(&groups.join(" or "), 300)
    )
}

pub fn pool_unready(name: &str) -> String {
    format!("NodePool {name} suits these pods and is not ready. Read its conditions.")
}

pub fn no_node_came() -> String {
    "No node came, so this stock-out does not count toward retry.paidLimit.".to_owned()
}

pub fn quote(words: &Words) -> String {
    format!("It says: {} {}", words.reason, words.message)
}

pub fn will_ask_again(failures: &Failures) -> Explanation {
    after_failure(failures, "raygate will ask again.")
}

pub fn classes_rest(failures: &Failures) -> Explanation {
    let next = "raygate will ask again once those nodes have had time to scale down.";
    after_failure(failures, next)
}

fn after_failure(failures: &Failures, next: &str) -> Explanation {
    let last = failures.last.as_ref();
    last.map_or_else(waiting_for_pods, |failure| failure.and(next))
}

pub fn held_by_suspend() -> Explanation {
    Reason::HeldBySuspend
        .says("raygate suspended the cluster while it waits, and resumes it on the grant.")
}

pub fn held_by_gates(why: &str) -> Explanation {
    Reason::HeldByGates.says(format!("It is held with gates, not suspended: {why}."))
}

pub fn retried() -> Explanation {
    Reason::Retried.says("The counters and the deadline start again, on request (raygate retry).")
}

// An attempt fails.

pub fn request_failed(class: &str, request: &Request) -> Explanation {
    let words = request.words.clone().unwrap_or_default();
    let message = words.message.trim_end_matches('.');
    if request.answer == Answer::Rejected {
        return Reason::RequestRejected.says(format!(
            "The API server refused a request of class {class}: {message}. Check quota, admission \
             rules and raygate's permissions."
        ));
    }
    Reason::RequestFailed.says(match words.reason.as_str() {
    reserve::CANNOT_START => format!(
        "A placeholder's container cannot be created: {message}. Set the chart's reserve.image to a \
         pause image that the nodes can pull, with a numeric user."
    ),
    reserve::NODES_CROWDED => format!(
        "Nodes are bought that the pods do not fit: {message}. The autoscaler does not foresee \
         those. Make the pods smaller, or have it buy larger nodes."
    ),
    reserve::NODES_UNUSED => format!(
        "Nodes were bought and removed, and took none of the pods. Compare such a node with what \
         the scheduler says: {message}."
    ),
    reason => format!("A request of class {class} failed with {reason}: {message}. Check the autoscaler's log and the node pool."),
})
}

pub fn booking_lapsed(request: &Request) -> Explanation {
    Reason::BookingLapsed.says(format!(
        "The grant of request {} lapsed before the rest of the round could go with it. Make room \
         for the other shapes, or add a class to the policy.",
        request.name
    ))
}

pub fn bought_in_vain(class: &str, needs: &Needs) -> Explanation {
    Reason::NoCapacity.says(format!(
        "Class {class} found room for only a part of {needs}, and nodes were bought for that part. \
         This counts toward retry.paidLimit. Raise the node group's maximum, or make the cluster \
         smaller."
    ))
}

pub fn nodes_left_behind(domain: &Domain) -> Explanation {
    Reason::NodesLeftBehind.says(format!(
        "There is no room for the whole cluster in {domain}, and nodes may have been bought there \
         for a part. This counts toward retry.paidLimit. The autoscaler removes them."
    ))
}

pub fn placeholders_late(needs: &Needs, timeout: Span, trouble: Option<&Words>) -> Explanation {
    let why = Reason::ScheduleTimeout.says(format!(
        "The placeholders for {needs} did not all run within {timeout}, so no pod was released. The \
         pool may be out of stock: add a fallback class, or raise scheduleTimeout."
    ));
    why.and_maybe(trouble.map(quote))
}

pub fn grant_unused() -> Explanation {
    Reason::GrantUnused.says(
        "Accelerators were granted, and their pods changed or went away before they could use them. \
         This counts toward retry.paidLimit. Look for whatever edits or deletes the pods.",
    )
}

pub fn class_timed_out(class: &str, timeout: Span) -> Explanation {
    Reason::ClassTimedOut.says(format!(
        "Class {class} did not grant the request within {timeout}."
    ))
}

pub fn revoked(class: &str, request: &Request) -> Explanation {
    Reason::CapacityRevoked.says(format!(
        "Class {} is taking back the nodes of request {}. The pods that replace them get a new \
         request.",
        class, request.name
    ))
}

pub fn schedule_timeout(class: &str, late: usize, pods: usize, timeout: Span) -> Explanation {
    Reason::ScheduleTimeout.says(format!(
        "{late} of {pods} released pods were not on a working node after {timeout}. The pool of \
         class {class} may be out of stock: add a fallback class, or raise scheduleTimeout."
    ))
}

pub fn exhausted(because: &str, failures: &Failures) -> Explanation {
    Reason::Exhausted.says(format!(
        "Gave up because {because}; the pods stay gated. To try again, run raygate retry, or edit \
         the cluster or its policy.{}",
        last_failure(failures)
    ))
}

pub fn released_when_exhausted(because: &str, failures: &Failures) -> Explanation {
    Reason::ReleasedWithoutGrant.says(format!(
        "Released to ordinary autoscaling because {because} (whenExhausted: Release).{}",
        last_failure(failures)
    ))
}

fn last_failure(failures: &Failures) -> String {
    let last = failures.last.as_ref();
    last.map_or(String::new(), |last| {
        format!(" Last failure: {}", last.message)
    })
}

pub fn job_failed() -> Explanation {
    Reason::JobFailed.says(
        "Capacity did not come, so raygate fails the RayJob by setting activeDeadlineSeconds to 1 \
         (whenExhausted: FailJob). KubeRay reports DeadlineExceeded.",
    )
}

// Pods go.

/// `unrequested` more pods go with the granted ones.
pub fn granted(class: &str, what: impl std::fmt::Display, unrequested: u32) -> Explanation {
    let rest = match unrequested {
        0 => None,
        1 => Some("1 other pod needs no request, and goes with them.".to_owned()),
        _ => Some(format!(
            "{unrequested} other pods need no request, and go with them."
        )),
    };
    Reason::Granted
        .says(format!("Class {class} granted room for {what}."))
        .and_maybe(rest)
}

pub fn not_requested(needs: &Needs) -> Explanation {
    Reason::NotRequested.says(format!(
        "Under these terms nothing is requested for {needs}, so they are left to ordinary \
         autoscaling."
    ))
}

pub fn returning() -> Explanation {
    Reason::Returning.says(
        "Pods that replace lost ones are going back to their nodes. If those are gone, they ask \
         for new ones.",
    )
}

/// For a claim that was lost and rebuilt.
pub fn granted_earlier(class: &str) -> Explanation {
    Reason::Granted.says(format!("Class {class} granted room."))
}

pub fn started_earlier() -> Explanation {
    Reason::Granted.says("Capacity was granted, and the cluster is released.")
}

pub fn released_by_order() -> Explanation {
    Reason::ReleasedWithoutGrant
        .says("Released to ordinary autoscaling on request (raygate release).")
}

pub fn requested_elsewhere() -> Explanation {
    Reason::RequestedElsewhere.says(
        "The pods consume someone else's ProvisioningRequest, or Kueue places them, so they pass \
         through.",
    )
}

pub fn not_held() -> Explanation {
    Reason::NotHeld.says(
        "The pods were started without raygate's hold. Pods that are added from now on are held.",
    )
}

pub fn pods_escaped(count: u32) -> Explanation {
    Reason::PodsEscaped.says(format!(
        "{count} pods were created without the gate, and are left to ordinary autoscaling. Either \
         raygate's webhook did not answer (see the chart's webhook.failClosed), or \
         webhook.namespaceSelector leaves this namespace out."
    ))
}

// Placement and growth.

pub fn not_released() -> Explanation {
    Reason::NotReleased.says("No pod is released before the start is granted.")
}

pub fn none_released_yet() -> Explanation {
    Reason::WaitingForPods
        .says("The cluster has no released pod. Waiting for KubeRay to create them.")
}

pub fn waiting_for_nodes() -> Explanation {
    Reason::WaitingForNodes.says(
        "Released pods wait for their nodes. If this lasts, read their Events with kubectl \
         describe pod.",
    )
}

pub fn handed_over() -> Explanation {
    Reason::HandedOver.says(
        "Some released pods still have no node, so they are left to ordinary autoscaling. Look for \
         a stock-out in the autoscaler's log, and for other pods that took the room.",
    )
}

pub fn gives_back_at(deadline: Moment) -> String {
    format!(
        "Unless all have one by {}, raygate deletes the workers that do and asks again (whenIncomplete).",
        deadline.whole_seconds()
    )
}

pub fn pod_rejected(reason: &str) -> Explanation {
    Reason::PodRejected.says(format!(
        "A kubelet would not start a released pod: {reason}. KubeRay replaces it. If that goes on, \
         compare the pod with its node's CPU and topology policies, and its devices."
    ))
}

pub fn placed() -> Explanation {
    Reason::Placed.says("Every released pod is on a working node.")
}

pub fn no_scale_up() -> Explanation {
    Reason::NoScaleUp.says("No added worker waits for capacity.")
}
