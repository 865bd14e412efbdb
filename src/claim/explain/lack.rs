//! The planner's finding in words: the amounts, and one remedy. They name no other tenant's objects.

use crate::model::quantity::Quantity;
use crate::names::clip;
use crate::schedule::{Holder, Lack, Shortage, Verdict};

pub fn lack(verdict: &Verdict) -> Option<String> {
    let Lack {
        domain,
        pods,
        resource,
        each,
        shortage,
    } = verdict.wait()?.lack.as_ref()?;
    let place = domain
        .as_ref()
        .map_or(String::new(), |domain| format!(", such as in {domain}"));
    let needs = match pods {
        1 => format!("It needs 1 node with {each} free {resource}{place}."),
        _ => format!("It needs {pods} pods of {each} {resource}{place}."),
    };
    let (finding, remedy) = finding(shortage);
    let outlook = match verdict.collected() {
        // An upgrade is told of its old workers instead.
        [] if verdict.wait()?.would_take.is_some() => return Some(format!("{needs} {finding}")),
        [] => remedy.to_owned(),
        [node] => format!("Node {node} is being kept for it."),
        nodes => format!(
            "Nodes {} are being kept for it.",
            clip(&nodes.join(", "), 200)
        ),
    };
    Some(format!("{needs} {finding} {outlook}"))
}

const WAIT: &str = "It starts when enough other work has ended.";

fn finding(shortage: &Shortage) -> (String, &'static str) {
    match shortage {
        Shortage::TooLarge(largest) => (
            format!("The largest node that suits it has {largest}."),
            "Make the pod smaller.",
        ),
        Shortage::TooFewNodes(slots) => (
            format!(
                "The pool is too small: even when empty, its nodes take {}.",
                slots.map_or("fewer".to_owned(), |slots| format!("only {slots} of them"))
            ),
            "Ask for fewer pods.",
        ),
        Shortage::Held { by, amount, free } => held(*by, *amount, *free),
        Shortage::Fragmented { free, most } => (
            format!("The pool is fragmented: {free} are free, at most {most} on one node."),
            "Smaller pods would start sooner.",
        ),
        Shortage::Busy(Some(free)) => (
            format!("The pool has {free} free, and running work has the rest."),
            WAIT,
        ),
        Shortage::Busy(None) => ("Other pods leave too little.".to_owned(), WAIT),
        Shortage::Beside(resource) => (
            format!("Those are free, but on nodes where other pods leave too little {resource}."),
            "Request less of that.",
        ),
        Shortage::Kept(until) => (
            format!(
                "Room is being collected for a cluster that comes first{}.",
                until.map_or(String::new(), |until| format!(
                    ", until {} at most",
                    until.whole_seconds()
                ))
            ),
            "It goes on when that one starts.",
        ),
    }
}

fn held(by: Holder, amount: Quantity, free: Quantity) -> (String, &'static str) {
    let (holder, remedy) = match by {
        Holder::EndedJobs => (
            "RayJobs that have ended",
            "Delete any that are yours, or ask their owners to.",
        ),
        Holder::CannotRun => (
            "pods that cannot run",
            "Correct any that are yours, or ask their owners to.",
        ),
        Holder::Lasting => (
            "Deployments, services or other pods with no end in sight",
            "Ask for less, since waiting may not help.",
        ),
    };
    (
        format!("The pool has {free} free, and {amount} held by {holder}."),
        remedy,
    )
}
