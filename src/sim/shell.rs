//! The controller as the simulation models it: guarded writes that may fail, and crashes between
//! them.

use std::sync::Arc;
use std::time::Duration;

use super::world::{Weather, World};
use super::writes::{Failure, Right, one_by_one};
use super::{Checked, promises};
use crate::crd::claim::ClaimStatus;
use crate::decide::{Decision, Refusal, Settings, Snapshot};
use crate::model::claim::{Claim, Status};
use crate::model::condition::{Condition, TYPES};
use crate::model::time::Moment;
use crate::queue::{Queue, Verdict, arbitrate};

const REPEAT_INTERVAL: Duration = Duration::from_secs(10);

/// What the controller keeps in memory for one cluster.
#[derive(Clone, Default)]
pub struct Task {
    /// The last version that a pass has dealt with in full.
    decided: Option<usize>,
    pub wake_at: Option<Moment>,
    refusal: Option<Refusal>,
}

/// How many more writes the process lives to make.
struct Life(Option<usize>);

impl Life {
    fn spend(&mut self) -> Result<(), Failure> {
        if let Some(left) = &mut self.0 {
            *left = left.checked_sub(1).ok_or(Failure::Crash)?;
        }
        Ok(())
    }
}

impl World {
    pub fn is_due(&self, id: usize) -> bool {
        let site = &self.sites[id];
        site.task.decided != Some(site.caches.newest_version())
            || site.task.wake_at.is_some_and(|at| at <= self.env.now)
    }

    /// Wakes the clusters that watch for freed room, and the one whose turn it is. Returns when the
    /// next turn is due.
    pub fn run_queue(&mut self) -> Option<Moment> {
        let now = self.env.now;
        let mut woken = Vec::new();
        if std::mem::take(&mut self.env.room_was_freed) {
            self.freed_at = Some(now);
            self.env.fleet_has_changed = true;
        }
        if std::mem::take(&mut self.env.fleet_has_changed) {
            woken.extend(self.queue.take_watching());
        }
        let mut next_turn = None;
        match arbitrate(&self.queue, REPEAT_INTERVAL, now) {
            Verdict::NobodyWaits => {}
            Verdict::WaitUntil(moment) => next_turn = Some(moment),
            Verdict::Give(cluster) => {
                self.env.log(&cluster.name, "has the turn");
                self.queue.give_turn(&cluster, now);
                woken.push(cluster);
            }
        }
        for site in self
            .sites
            .iter_mut()
            .filter(|site| woken.contains(&site.key()))
        {
            site.task.decided = None;
        }
        next_turn
    }

    pub fn snapshot(&self, id: usize, has_turn: bool) -> Snapshot {
        let site = &self.sites[id];
        let view = site.caches.view();
        let has_rounds = view
            .status()
            .is_some_and(|status| !status.state.waiting.is_empty());
        let waits = has_rounds || view.pods.iter().any(|pod| pod.is_gated());
        Snapshot {
            fleet: if waits {
                Arc::new(self.fleet())
            } else {
                Arc::default()
            },
            lineage: view.lineage(),
            policy: view.policy,
            claim: view.claim,
            pods: view.pods,
            requests: view.requests,
            templates: view.templates,
            placeholders: view.placeholders,
            freed_at: self.freed_at,
            has_turn,
            refusal: site.task.refusal.clone(),
            ..Snapshot::default()
        }
    }

    /// One pass. With `crash_after` the process dies after that many writes.
    pub fn reconcile(&mut self, id: usize, crash_after: Option<usize>) -> Checked<Decision> {
        let key = self.sites[id].key();
        let has_turn = self.queue.use_turn(&key);
        let view = self.snapshot(id, has_turn);
        let decision = (self.core)(&view, &Settings::default(), self.env.now);
        promises::on_decision(&view, &decision)?;
        self.queue.bid(&key, decision.bid, self.env.now);

        let decided = self.sites[id].caches.oldest_reached();
        let outcome = self.apply(id, &view, &decision, &mut Life(crash_after));
        let task = &mut self.sites[id].task;
        match outcome {
            Ok(()) => {
                *task = Task {
                    decided,
                    wake_at: decision.wake_at,
                    refusal: None,
                }
            }
            Err(Failure::Violation(violation)) => return Err(violation),
            Err(Failure::Crash) => self.crash(),
            Err(Failure::TryAgain) => task.decided = None,
            Err(Failure::Refused(refusal)) => (task.decided, task.refusal) = (None, Some(refusal)),
        }
        Ok(decision)
    }

    /// The next process lists everything afresh.
    fn crash(&mut self) {
        self.env.log("raygate", "crashes");
        (self.queue, self.freed_at) = (Queue::default(), None);
        self.env.departed.clear();
        for site in &mut self.sites {
            site.caches.catch_up();
            site.task = Task::default();
        }
    }

    fn apply(
        &mut self,
        id: usize,
        view: &Snapshot,
        decision: &Decision,
        life: &mut Life,
    ) -> Result<(), Failure> {
        if self.is_stale(id, view, decision) {
            return Err(Failure::TryAgain);
        }
        if let Some(status) = &decision.status {
            life.spend()?;
            self.store(id, view, status)?;
        }
        let written = decision
            .writes
            .iter()
            .flat_map(one_by_one)
            .try_for_each(|write| {
                life.spend()?;
                if self.env.weather == Weather::Storm && self.env.one_in(12) {
                    return Err(Failure::TryAgain);
                }
                self.sites[id].write(&mut self.env, view, &write)
            });
        if let Some(conditions) = &decision.conditions
            && !matches!(written, Err(Failure::Crash | Failure::Violation(_)))
        {
            life.spend()?;
            self.set_conditions(id, conditions);
        }
        written
    }

    /// The checks that come before any write.
    fn is_stale(&self, id: usize, view: &Snapshot, decision: &Decision) -> bool {
        let truth = &self.sites[id].objects;
        let version =
            |claim: &Option<Arc<Claim>>| claim.as_ref().map(|claim| claim.meta.version.clone());
        let writes = !decision.writes.is_empty();
        let stale_lineage = !view.lineage.agrees_with(&truth.lineage());
        let stale_claim = view.claim.is_some() && version(&view.claim) != version(&truth.claim);
        (stale_lineage && writes && decision.needs_fresh_lineage)
            || (stale_claim && (writes || decision.status.is_some()))
            || decision
                .presumed_absent
                .iter()
                .any(|name| truth.request(name).is_some())
    }

    /// The status goes through its stored form, as it does on the way to the API server.
    fn store(&mut self, id: usize, view: &Snapshot, status: &Status) -> Result<(), Failure> {
        let site = &mut self.sites[id];
        site.needs(Right::Claims, None)?;
        let read_back = Status::from(ClaimStatus::from(status));
        promises::on_status(site, view, status, &read_back)?;
        site.notes
            .chosen
            .extend(status.state.chosen().into_iter().map(String::from));

        let claim = Arc::make_mut(site.objects.claim.as_mut().unwrap());
        claim.meta.version = self.env.next_number().to_string();
        claim.status = Ok(Some(read_back));
        let rounds: Vec<String> = status
            .state
            .rounds()
            .into_iter()
            .map(super::script::round_title)
            .collect();
        let report = &status.report;
        site.commit(
            &mut self.env,
            format!(
                "status {:?} {} {rounds:?}",
                report.phase, report.summary.reason
            ),
        );
        Ok(())
    }

    fn set_conditions(&mut self, id: usize, conditions: &[Condition]) {
        let site = &mut self.sites[id];
        site.change_cluster(&mut self.env, |cluster| {
            cluster
                .conditions
                .retain(|condition| !TYPES.contains(&condition.kind.as_str()));
            cluster.conditions.extend_from_slice(conditions);
        });
        site.caches.record(&site.objects);
    }
}
