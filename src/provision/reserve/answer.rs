//! The answer that a request's placeholders add up to.

use std::sync::Arc;
use std::time::Duration;

use super::placeholder::{Placeholder, Stage};
use super::refusal::Homeless;
use crate::ledger::Fleet;
use crate::model::pod_set::PodSet;
use crate::model::request::{Answer, Request, Words};
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::short_uid;

/// The reason of a request whose placeholders' container cannot be created.
pub const CANNOT_START: &str = "PlaceholderCannotStart";

/// A kubelet may fail each placeholder this often, and a large request as a whole this many.
const FAILURES_OF_EACH: usize = 3;
const FAILURES_IN_ALL: usize = 48;

#[derive(Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Tally {
    pub answer: Answer,
    pub words: Option<Words>,
    /// A node has come for its placeholders.
    pub has_bought: bool,
    /// That, or a grant that may have bought nodes.
    pub is_purchase: bool,
    /// Whether some have a node, and have yet to run on it.
    pub is_starting: bool,
    /// Whether all have a node, or an autoscaler's promise of one.
    pub is_promised: bool,
    /// Present if the answer is `Refused`.
    pub refusal: Option<Homeless>,
    /// When the answer changes, if nothing else does.
    pub changes_at: Option<Moment>,
    /// Those that hold room, or may come to.
    pub useful: Vec<Arc<Placeholder>>,
    /// Whether the scheduler has found no room for one where the ledger saw some.
    pub has_missed: bool,
    /// They hold no room that a pod could have. They are deleted, and made again.
    pub useless: Vec<Arc<Placeholder>>,
    /// As the request is to record them.
    pub failed_pods: Vec<String>,
}

/// A request, its placeholders that count, and the nodes.
pub(super) struct Progress<'a> {
    pub request: &'a Request,
    pub pod_sets: &'a [PodSet],
    pub pods: Vec<&'a Placeholder>,
    /// Those that have failed, or whose nodes have.
    pub lost: Vec<&'a Placeholder>,
    pub fleet: &'a Fleet,
    /// How long an autoscaler may take to speak of a pod that has no node.
    pub patience: Duration,
}

pub fn judge(
    request: &Request,
    pod_sets: &[PodSet],
    all: &[Arc<Placeholder>],
    fleet: &Fleet,
    patience: Duration,
    now: Moment,
) -> Tally {
    let own: Vec<&Arc<Placeholder>> = all
        .iter()
        .filter(|pod| pod.request == request.name && !pod.meta.deleting)
        .collect();
    let covered = pod_sets.iter().filter(|set| request.covers(set));
    let covered: Vec<PodSet> = covered.map(|set| as_asked(set, &own)).collect();
    let mut progress = Progress {
        request,
        pod_sets: &covered,
        pods: Vec::new(),
        lost: Vec::new(),
        fleet,
        patience,
    };
    let mut tally = Tally {
        answer: Answer::Accepted,
        failed_pods: request.failed_pods.clone(),
        ..Tally::default()
    };
    let mut last_failure = None;
    for pod in own {
        if progress.is_displaced(pod) {
            // The news of a pod can overtake that of its node having become ready.
            let is_certain_at = pod.moved_at() + patience / 2;
            if is_certain_at <= now {
                tally.useless.push(pod.clone());
            } else {
                tally.may_change_at(is_certain_at);
            }
        } else if pod.stage == Stage::Failed {
            tally.note_failure(pod);
            last_failure = Some(pod);
        } else if pod.stage == Stage::Unschedulable
            && !pod.is_promised()
            && (pod.is_for_free_room || request.preempts())
        {
            tally.has_missed |= pod.is_for_free_room;
            tally.useless.push(pod.clone());
        } else {
            tally.useful.push(pod.clone());
            progress.pods.push(pod);
            continue;
        }
        progress.lost.push(pod);
    }

    let wanted = request.needs(pod_sets).pods as usize;
    tally.has_bought = request.has_bought || progress.has_bought();
    tally.is_starting = progress.in_stage(Stage::Starting).next().is_some();
    let is_promised = |pod: &&&Placeholder| pod.is_promised() || pod.pinned_to.is_some();
    tally.is_promised = progress.pods.iter().filter(is_promised).count() >= wanted;

    let has_failed_often = tally.failed_pods.len() > FAILURES_IN_ALL.min(FAILURES_OF_EACH * wanted);
    if let Some(failed) = last_failure.filter(|_| has_failed_often) {
        return tally.of(Answer::Failed, failed.trouble.clone());
    }
    if progress.in_stage(Stage::Expired).next().is_some() {
        return tally.of(Answer::Lapsed, None);
    }
    if wanted > 0 && progress.in_stage(Stage::Running).count() >= wanted {
        return tally.of(Answer::Granted, None);
    }
    if let Some(words) = progress.wasted_nodes() {
        tally.has_bought = true;
        return tally.of(Answer::Failed, Some(words));
    }
    tally.by_the_clock(&progress, now)
}

/// With the selectors and tolerations that its class and its domain add.
fn as_asked(set: &PodSet, placeholders: &[&Arc<Placeholder>]) -> PodSet {
    let mut set = set.clone();
    if let Some(pod) = placeholders.iter().find(|pod| pod.shape_id == set.shape_id) {
        let asked = pod.shape();
        set.shape.node_selector.extend(asked.node_selector.clone());
        set.shape.tolerations.extend(asked.tolerations.clone());
    }
    set
}

impl Tally {
    fn of(self, answer: Answer, words: Option<Words>) -> Self {
        Self {
            answer,
            words,
            ..self
        }
    }

    fn may_change_at(&mut self, moment: Moment) {
        self.changes_at = Some(
            self.changes_at
                .map_or(moment, |earlier| earlier.min(moment)),
        );
    }

    fn note_failure(&mut self, pod: &Arc<Placeholder>) {
        let uid = short_uid(&pod.meta.uid).to_owned();
        if !self.failed_pods.contains(&uid) {
            self.failed_pods.push(uid);
        }
        self.useless.push(pod.clone());
    }

    /// The answers that stand only once they have lasted.
    fn by_the_clock(mut self, progress: &Progress, now: Moment) -> Self {
        let (blocked, refused) = (progress.cannot_start(), progress.refused(self.has_bought));
        let times = blocked.iter().map(|(at, _)| *at);
        let next = times
            .chain(refused.as_ref().map(|refused| refused.at))
            .min();
        if let Some(next) = next.filter(|at| now < *at) {
            self.may_change_at(next);
        }
        if let Some((_, words)) = blocked.filter(|(at, _)| *at <= now) {
            return self.of(Answer::Failed, Some(words));
        }
        if let Some(refused) = refused.filter(|refused| refused.at <= now) {
            self.refusal = Some(refused.refusal);
            return self.of(Answer::Refused, refused.words);
        }
        let trouble = progress
            .in_stage(Stage::Starting)
            .find_map(|pod| pod.trouble.clone());
        self.of(Answer::Accepted, trouble)
    }
}

impl<'a> Progress<'a> {
    pub fn in_stage(&self, stage: Stage) -> impl Iterator<Item = &'a Placeholder> {
        self.pods
            .iter()
            .copied()
            .filter(move |pod| pod.stage == stage)
    }

    pub fn shape_of(&self, pod: &Placeholder) -> Option<&'a Shape> {
        let set = self
            .pod_sets
            .iter()
            .find(|set| set.shape_id == pod.shape_id)?;
        Some(&set.shape)
    }

    /// Whether its node has gone, or would not take the pod that it stands for.
    fn is_displaced(&self, pod: &Placeholder) -> bool {
        let Some((name, shape)) = pod.node.as_ref().zip(self.shape_of(pod)) else {
            return false;
        };
        let mut on_its_node = self
            .fleet
            .port_users
            .iter()
            .filter(|user| user.node == *name);
        if on_its_node.any(|user| shape.needs_any_of(&user.ports)) {
            return true;
        }
        match self.fleet.node(name) {
            // One that tolerates a node that is booting may wait there.
            Some(node) => node.repels(shape) || (node.is_down && pod.stage == Stage::Running),
            None => self.fleet.nodes.is_some(),
        }
    }

    /// When a container that cannot be created is given up on. A registry may refuse a first pull.
    fn cannot_start(&self) -> Option<(Moment, Words)> {
        let blocked = self
            .in_stage(Stage::Starting)
            .filter(|pod| pod.is_blocked());
        let first = blocked.min_by_key(|pod| pod.moved_at())?;
        let trouble = first.trouble.as_ref()?;
        let words = Words {
            reason: CANNOT_START.to_owned(),
            message: format!("{} {}", trouble.reason, trouble.message),
        };
        Some((first.moved_at() + self.patience / 2, words))
    }
}
