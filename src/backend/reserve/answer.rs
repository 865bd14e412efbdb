//! The answer that a request's placeholders add up to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::placeholder::{Notice, Placeholder, Stage};
use crate::model::fleet::Fleet;
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Request, Words};
use crate::model::shape::Shape;
use crate::model::time::Moment;

/// An autoscaler writes one Event for each pod. The others get this long to follow a refusal.
const LAST_EVENTS: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub answer: Answer,
    pub words: Option<Words>,
    pub has_bought: bool,
    /// Whether some have a node, and have yet to run on it.
    pub is_starting: bool,
    /// Whether all have a node, or an autoscaler's promise of one.
    pub is_promised: bool,
    /// Present if the answer is `Refused`.
    pub refusal: Option<Refusal>,
    /// When the answer changes, if nothing else does.
    pub changes_at: Option<Moment>,
}

#[derive(Debug, PartialEq)]
pub struct Refusal {
    /// A shape that found no room, and how many of its pods did not.
    pub shape_id: String,
    pub missing: u32,
    /// Whether the others sat on nodes that an autoscaler might otherwise remove.
    pub kept_nodes_busy: bool,
}

/// `patience` is how long an autoscaler may take to speak of a pod that has no node.
pub fn judge(
    request: &Request,
    pod_sets: &[PodSet],
    all: &[Arc<Placeholder>],
    fleet: &Fleet,
    patience: Duration,
    now: Moment,
) -> Verdict {
    let mut own: Vec<&Placeholder> = all.iter().map(Arc::as_ref).collect();
    own.retain(|pod| pod.request == request.name && !pod.meta.deleting);
    let in_stage = |stage: Stage| own.iter().filter(move |pod| pod.stage == stage);
    let wanted = request.needs(pod_sets).pods as usize;
    let is_promised = |pod: &&&Placeholder| {
        pod.node.is_some() || pod.notices.iter().any(|notice| !notice.is_refusal)
    };
    let pending = Verdict {
        is_promised: own.iter().filter(is_promised).count() >= wanted,
        answer: Answer::Accepted,
        words: in_stage(Stage::Starting).find_map(|pod| pod.trouble.clone()),
        has_bought: request.has_bought || own.iter().any(|pod| has_bought(pod, request, fleet)),
        is_starting: in_stage(Stage::Starting).next().is_some(),
        refusal: None,
        changes_at: None,
    };
    let with = |answer: Answer, words: Option<Words>| Verdict {
        answer,
        words,
        has_bought: pending.has_bought,
        is_starting: pending.is_starting,
        is_promised: pending.is_promised,
        refusal: None,
        changes_at: None,
    };
    if let Some(failed) = in_stage(Stage::Failed).next() {
        return with(Answer::Failed, failed.trouble.clone());
    }
    if in_stage(Stage::Expired).next().is_some() {
        return with(Answer::Lapsed, None);
    }

    if wanted > 0 && in_stage(Stage::Running).count() >= wanted {
        return with(Answer::Granted, None);
    }
    let Some(refused_at) = refused_at(&own, request, pod_sets, fleet, patience) else {
        return pending;
    };
    if now < refused_at {
        return Verdict {
            changes_at: Some(refused_at),
            ..pending
        };
    }
    match refusal(&own) {
        Some((words, refusal)) => Verdict {
            refusal: Some(refusal),
            ..with(Answer::Refused, words)
        },
        None => pending,
    }
}

fn has_bought(pod: &Placeholder, request: &Request, fleet: &Fleet) -> bool {
    let node = pod.node.as_deref().and_then(|name| fleet.node(name));
    pod.notices.iter().any(|notice| notice.is_purchase)
        || node.is_some_and(|node| node.created > request.asked_at)
}

/// Whether it has no node, and no autoscaler has promised one.
fn is_stuck(pod: &Placeholder) -> bool {
    pod.stage == Stage::Unschedulable && pod.notices.iter().all(|notice| notice.is_refusal)
}

/// When the request counts as refused, if nothing moves until then.
fn refused_at(
    own: &[&Placeholder],
    request: &Request,
    pod_sets: &[PodSet],
    fleet: &Fleet,
    patience: Duration,
) -> Option<Moment> {
    let stuck = || own.iter().filter(|pod| is_stuck(pod));
    stuck().next()?;
    let shapes = |is_meant: &dyn Fn(&Shape) -> bool| -> Vec<&String> {
        let meant = pod_sets.iter().filter(|set| is_meant(&set.shape));
        meant.map(|set| &set.shape_id).collect()
    };
    let for_karpenter = shapes(&|shape| !fleet.pools_for(shape).is_empty());
    // A pod that depends on where others land is refused until they have.
    let dependent = shapes(&Shape::depends_on_other_pods);

    let mut refusals = Vec::new();
    for pod in stuck().filter(|pod| !dependent.contains(&&pod.shape_id)) {
        // Karpenter also refuses the pods that another autoscaler is to serve.
        let counts =
            |notice: &&Notice| !notice.is_karpenters || for_karpenter.contains(&&pod.shape_id);
        refusals.extend(pod.notices.iter().filter(counts));
    }
    if let Some(first) = refusals.into_iter().min_by_key(|notice| notice.at) {
        return Some(stands_at(first, own, patience));
    }

    // Silence is the answer of fixed nodes. Karpenter is silent only about pods that it accepts, and
    // so is an autoscaler that has bought for their like: it counts on a node that is on its way.
    let served = own
        .iter()
        .filter(|pod| pod.notices.iter().any(|notice| notice.is_purchase));
    let watched: BTreeSet<&String> = served
        .map(|pod| &pod.shape_id)
        .chain(for_karpenter)
        .collect();
    let is_accepted = |pod: &Placeholder| pod.notices.is_empty() && watched.contains(&pod.shape_id);
    let may_move =
        |pod: &&Placeholder| pod.stage != Stage::Running && (!is_stuck(pod) || is_accepted(pod));
    if own.iter().any(may_move) {
        return None;
    }
    let moves = own
        .iter()
        .map(|pod| pod.started.unwrap_or(pod.meta.created));
    Some(moves.max()?.max(request.asked_at) + patience)
}

/// When a refusal is final.
fn stands_at(refusal: &Notice, own: &[&Placeholder], patience: Duration) -> Moment {
    // Until a node is launched, Karpenter counts the largest type that it might be against the limit.
    let is_launching = |pod: &&Placeholder| {
        pod.node.is_none() && pod.notices.iter().any(|notice| notice.is_purchase)
    };
    if refusal.is_karpenters && own.iter().any(is_launching) {
        return refusal.at + patience;
    }
    let has_heard = |pod: &&Placeholder| pod.node.is_some() || !pod.notices.is_empty();
    if own.iter().all(has_heard) {
        return Moment::default();
    }
    refusal.at + LAST_EVENTS
}

fn refusal(own: &[&Placeholder]) -> Option<(Option<Words>, Refusal)> {
    let stuck = || own.iter().filter(|pod| is_stuck(pod));
    let example = stuck()
        .find(|pod| !pod.notices.is_empty())
        .or(stuck().next())?;
    let notice: Option<&Notice> = example.notices.first();
    // Karpenter's Events for the pods that it accepts are rate-limited, and its refusals are not.
    let is_alike = |pod: &&&Placeholder| {
        pod.shape_id == example.shape_id && pod.notices.is_empty() == notice.is_none()
    };
    let refusal = Refusal {
        shape_id: example.shape_id.clone(),
        missing: stuck()
            .filter(is_alike)
            .count()
            .try_into()
            .unwrap_or(u32::MAX),
        kept_nodes_busy: notice.is_some() && own.iter().any(|pod| pod.node.is_some()),
    };
    let words = notice.map(|notice| notice.words.clone());
    Some((words.or_else(|| example.trouble.clone()), refusal))
}
