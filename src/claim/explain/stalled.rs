//! Pods that have a node and do no work.

use crate::model::reason::{Explanation, Reason};
use crate::model::request::Words;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::ray::pod::Pod;
use crate::ray::stall::Stall;

fn container(pod: &Pod, stall: &Stall) -> String {
    let owner = pod
        .group
        .as_ref()
        .map_or("the head".to_owned(), |group| format!("group {group}"));
    format!("Container {} of {owner}", stall.container)
}

pub(super) fn finding(pod: &Pod, stall: &Stall) -> String {
    let (container, words) = (container(pod, stall), stall.words.as_ref());
    match words.map(|words| format!("{}: {}", words.reason, words.message.trim_end_matches('.'))) {
        Some(words) if stall.is_error => {
            format!("{container} cannot be created. The kubelet says {words}.")
        }
        Some(words) => format!("{container} has not been created. Its Event says {words}."),
        None => format!("{container} has not been created. Its image may be slow to pull."),
    }
}

const REMEDY: &str = "Correct the RayCluster's template, or create what it lacks.";

/// `deadline` is when the pod is deleted, if it will be.
pub fn stalled(pod: &Pod, stall: &Stall, deadline: Option<Moment>) -> Explanation {
    let why = match stall.words {
        Some(_) => Reason::CannotRun.says(format!("{} {REMEDY}", finding(pod, stall))),
        None => Reason::WaitingForNodes.says(finding(pod, stall)),
    };
    let field = if stall.is_error {
        "startErrorTimeout"
    } else {
        "scheduleTimeout"
    };
    why.and_maybe(deadline.map(|at| {
        format!(
            "Unless it starts by {}, it gives its node back ({field}).",
            at.whole_seconds()
        )
    }))
}

pub fn gave_back(pod: &Pod, stall: &Stall) -> Explanation {
    Reason::CannotRun.says(format!(
        "{} Its pods have given their nodes back. {REMEDY}",
        finding(pod, stall)
    ))
}

pub fn submitter_waits(words: &Words) -> Explanation {
    Reason::WaitingForNodes.says(format!(
        "The cluster idles, because the job's submitter pod has not run. Its Event says {}: {} Correct the RayJob's submitterPodTemplate.",
        words.reason, words.message
    ))
}

/// `kept` are the accelerators that its pods still have.
pub fn job_ended(state: &str, kept: &Resources) -> Explanation {
    Reason::JobEnded.says(if state == "Retrying" {
        "The RayJob tries again with a new cluster, so nothing is requested for this one.".to_owned()
    } else if kept.is_empty() {
        format!("The RayJob has ended ({state}), so nothing is requested. Delete it to remove its pods.")
    } else {
        format!("The RayJob has ended ({state}), and its pods still hold {kept}. Delete it to free them.")
    })
}

pub fn yields_from(moment: Moment) -> String {
    format!(
        "From {}, its workers go to a cluster that waits (yieldAfterFinish).",
        moment.whole_seconds()
    )
}

pub fn yielded() -> Explanation {
    Reason::Yielded.says("The job has ended, so raygate deletes its workers with accelerators for a cluster that waits (yieldAfterFinish). The head stays.")
}
