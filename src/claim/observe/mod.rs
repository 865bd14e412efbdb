//! Facts about one cluster. Nothing here changes any state.

mod activity;
mod domains;
mod held_pods;
pub mod old_cluster;
mod released_pods;
mod replicas;
mod reservations;
pub mod stalls;
mod succession;

use std::sync::Arc;

pub use self::activity::{is_revert, why_finished, why_inactive, why_unmanageable};
pub use self::domains::{open_domains, settled, skip_of, suitable, why_no_domain, with_domains};
pub use self::held_pods::{GroupPods, HeldPods};
pub use self::released_pods::{
    Fate, awaits_upgrade_until, being_deleted, consumers, fates, has_returned_in_vain,
    is_on_its_way, members, occupied_until,
};
pub use self::replicas::Replica;
pub use self::reservations::{is_committed, setting, tally};
pub use self::succession::Succession;
use super::snapshot::{Snapshot, Timers};
use crate::model::claim::{Claim, Report, State};
use crate::model::gang::Gang;
use crate::model::reason::Reason;
use crate::model::round::WaitingRound;
use crate::model::terms::WhenIncomplete;
use crate::model::time::Moment;
use crate::names::digest;
use crate::ray::cluster::Cluster;
use crate::ray::lineage::Lineage;
use crate::ray::pod::Pod;
use crate::schedule::Verdict;
use crate::schedule::quota::{Account, Books};

pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub lineage: &'a Lineage,
    pub cluster: &'a Cluster,
    pub claim: &'a Claim,
    pub timers: Timers,
    pub now: Moment,
}

impl<'a> Facts<'a> {
    pub fn new(snapshot: &'a Snapshot, claim: &'a Claim, timers: Timers, now: Moment) -> Self {
        let lineage = &snapshot.lineage;
        Self {
            snapshot,
            lineage,
            cluster: &lineage.cluster,
            claim,
            timers,
            now,
        }
    }

    pub fn is_due(&self, moment: Moment) -> bool {
        moment <= self.now
    }

    /// `None` until the planner has heard of the round's present question.
    pub fn verdict(&self, round: &WaitingRound) -> Option<&'a Verdict> {
        self.verdict_under(round.attempts.current.class_key.as_ref(), round)
    }

    pub fn verdict_under(
        &self,
        class_key: Option<&String>,
        round: &WaitingRound,
    ) -> Option<&'a Verdict> {
        self.snapshot.verdicts.get(&question(class_key, round))
    }

    /// As it was stored, if this is the new cluster of an upgrade.
    pub fn succession(&self) -> Option<Succession<'a>> {
        Succession::of_new(self.snapshot, self.stored_state())
    }

    /// The upgrade that has some of this cluster's room.
    pub fn taker(&self) -> Option<Succession<'a>> {
        Succession::of_old(self.snapshot).find(Succession::stands)
    }

    pub fn gang(&self) -> Option<&'a Gang> {
        self.live_pods().find_map(|pod| pod.footprint.gang.as_ref())
    }

    /// Whether the claim is new: the cluster has just opted in, or its claim was lost.
    pub fn is_first(&self) -> bool {
        self.claim.stored().is_none()
    }

    pub fn stored_state(&self) -> Option<&'a State> {
        self.claim.stored().map(|status| &status.state)
    }

    pub fn stored_report(&self) -> Option<&'a Report> {
        self.claim.stored().map(|status| &status.report)
    }

    /// Whether the claim's history has an Event of that reason.
    pub fn has_announced(&self, reason: &Reason) -> bool {
        let mut history = self
            .stored_report()
            .into_iter()
            .flat_map(|report| &report.history);
        history.any(|event| event.what.reason == *reason)
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.snapshot.live_pods()
    }

    /// Whether deleting its workers could disturb work or traffic.
    pub fn is_in_use(&self) -> bool {
        let begins_with_head = self.lineage.job().is_some_and(|job| job.begins_with_head);
        self.lineage.is_in_use() || (begins_with_head && self.snapshot.head_has_node())
    }

    /// Whether the running workers of a start that has failed may be deleted.
    pub fn may_restart(&self) -> bool {
        let policy = self
            .snapshot
            .policy
            .as_deref()
            .and_then(|policy| policy.as_ref().ok());
        let is_ordered =
            policy.is_some_and(|policy| policy.terms.when_incomplete == WhenIncomplete::Restart);
        !self.is_in_use() && (is_ordered || !self.snapshot.may_have_users())
    }

    /// Why `hold: Suspend` cannot apply.
    pub fn why_not_suspended(&self) -> Option<&'static str> {
        if self.lineage.service().is_some() {
            Some("a suspended cluster freezes its RayService")
        } else if self.cluster.kueue {
            Some("Kueue owns spec.suspend")
        } else if self.cluster.is_recreated_on_upgrade() {
            Some("spec.suspend is part of what a Recreate upgrade compares")
        } else {
            None
        }
    }

    pub fn books(&self) -> Books<'a> {
        Books::new(&self.snapshot.quotas, &self.snapshot.priorities)
    }

    pub fn account<'s>(&self, state: &'s State) -> Account<'s>
    where
        'a: 's,
    {
        Account {
            cluster: self.cluster,
            state,
            pods: &self.snapshot.pods,
            report: self.stored_report(),
            is_service: self.lineage.service().is_some(),
        }
    }

    /// When the worker that has been held longest was created.
    pub fn oldest_held_worker(&self, state: &State) -> Option<Moment> {
        let chosen = state.chosen();
        let held = self
            .live_pods()
            .filter(|pod| !pod.is_head() && pod.is_held(&chosen));
        held.map(|pod| pod.meta.created).min()
    }
}

/// Stands for what a round asks, of which class, and after which answers.
pub fn question(class_key: Option<&String>, round: &WaitingRound) -> String {
    let pods: Vec<_> = round
        .pod_sets
        .iter()
        .map(|set| (&set.shape_id, set.count))
        .collect();
    let attempt = &round.attempts.current;
    digest(&(
        &round.id,
        class_key,
        round.attempts.failures.count,
        &attempt.refused,
        pods,
    ))
}
