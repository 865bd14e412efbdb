//! The controller as the simulation models it: guarded writes that may fail, and crashes between
//! them.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use serde_json::json;

use super::shapes::CLAIM_TEMPLATES;
use super::world::{Weather, World};
use super::writes::{Failure, Right, one_by_one};
use super::{Checked, promises};
use crate::api::claim::ClaimStatus;
use crate::claim::{Decision, Denial, Settings, Snapshot};
use crate::ledger::Change;
use crate::model::claim::{Claim, Status};
use crate::model::condition::{Condition, TYPES};
use crate::model::meta::Key;
use crate::model::parse;
use crate::model::quota::{Quota, Quotas};
use crate::model::time::Moment;
use crate::model::upgrade::Budget;
use crate::schedule::Board;
use crate::schedule::quota::Peer;
use crate::sim::pools::GPU;
use crate::sim::script::describe_verdict;
use crate::sim::site::Site;
use crate::sim::world::PACING;

/// What the controller keeps in memory for one cluster.
#[derive(Clone, Default)]
pub struct Task {
    /// The last version that a pass has dealt with in full.
    decided: Option<usize>,
    pub wake_at: Option<Moment>,
    refusal: Option<Denial>,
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

    pub fn post(&mut self, cluster: &Key, decision: &Decision) {
        if self.env.ledger.post(cluster, decision.tenure.clone()) {
            self.env.changes.push(Change::Freed);
        }
        if self
            .board
            .post(cluster, decision.wants.clone(), self.env.now)
        {
            self.plan_at = Some(self.env.now);
        }
    }

    /// Wakes the clusters whose verdict changes. Returns when the next pass is due.
    pub fn run_planner(&mut self) -> Option<Moment> {
        let now = self.env.now;
        self.show_the_rest();
        self.wake_for_nodes_and_quota();
        let is_news = take(&mut self.env.changes)
            .iter()
            .any(|change| self.board.minds(change));
        if is_news || self.plan_at.is_some_and(|at| at <= now) {
            let mut woken;
            (woken, self.plan_at) = self.board.plan(&self.env.ledger, now);
            woken.extend(std::iter::from_fn(|| self.board.next_untold()));
            for site in self
                .sites
                .iter_mut()
                .filter(|site| woken.contains(&site.key()))
            {
                site.task.decided = None;
                let verdicts: Vec<String> = self
                    .board
                    .verdicts(&site.key())
                    .values()
                    .map(describe_verdict)
                    .collect();
                self.env.log(&site.name, verdicts.join("; "));
            }
        }
        self.plan_at
    }

    /// As the caches do.
    fn wake_for_nodes_and_quota(&mut self) {
        let of_nodes = std::mem::take(&mut self.env.nodes_have_changed);
        let of_quota =
            std::mem::take(&mut self.env.quota_has_changed) && self.any_waits_for_quota();
        let of_services = take(&mut self.env.changed_services);
        for site in &mut self.sites {
            let is_a_start = site
                .objects
                .status()
                .is_some_and(|status| status.state.started.is_none());
            if (of_nodes && !site.objects.placeholders.is_empty())
                || (of_quota && is_a_start)
                || of_services.contains(&site.workload)
            {
                site.task.decided = None;
            }
        }
    }

    fn any_waits_for_quota(&self) -> bool {
        let mut claims = self
            .sites
            .iter()
            .filter_map(|site| site.objects.claim.as_ref());
        claims.any(|claim| claim.quota_wait().is_some())
    }

    fn quotas(&self) -> Arc<Quotas> {
        let gpus = |amount: i64| parse(&json!({format!("requests.{GPU}"): amount})).unwrap();
        let quota = |hard| Quota {
            hard: gpus(hard),
            used: gpus(self.env.quota_used),
            scopes: Vec::new(),
        };
        Arc::new(
            self.env
                .quota
                .map(|hard| ("q".to_owned(), quota(hard)))
                .into_iter()
                .collect(),
        )
    }

    fn peers_of(&self, id: usize) -> Vec<Peer> {
        let peer = |Site { objects, .. }: &Site| {
            Some(Peer {
                claim: objects.claim.clone()?,
                cluster: objects.cluster.clone(),
                pods: objects.pods.clone(),
            })
        };
        let others = self
            .ids()
            .filter(|other| *other != id && self.env.quota.is_some() && self.any_waits_for_quota());
        others
            .filter_map(|other| peer(&self.sites[other]))
            .collect()
    }

    fn siblings_of(&self, id: usize) -> Vec<Peer> {
        let peer = |site: &Site| {
            let view = site.caches.view();
            Some(Peer {
                claim: view.claim?,
                cluster: view.cluster,
                pods: view.pods,
            })
        };
        let own = &self.sites[id];
        let others = self
            .sites
            .iter()
            .filter(|other| other.workload == own.workload && other.name != own.name);
        others.filter_map(peer).collect()
    }

    fn budgets(&self) -> BTreeMap<String, Budget> {
        let budget = |allowed: u64| {
            let object = json!({"metadata": {}, "spec": {"selector": {}}, "status": {"disruptionsAllowed": allowed}});
            ("budget".to_owned(), Budget::read(&parse(&object).unwrap()))
        };
        self.disruptions_allowed().map(budget).into_iter().collect()
    }

    pub fn snapshot(&self, id: usize) -> Snapshot {
        let site = &self.sites[id];
        let view = site.caches.view();
        Snapshot {
            fleet: self.env.ledger.fleet().clone(),
            claim_templates: Some(CLAIM_TEMPLATES.clone()),
            priorities: self.env.priorities.clone(),
            quotas: self.quotas(),
            peers: self.peers_of(id),
            siblings: self.siblings_of(id),
            budgets: self.budgets().into(),
            copied_claim_templates: view.copied_claim_templates().into(),
            lineage: view.lineage(),
            policy: view.policy,
            claim: view.claim,
            pods: view.pods,
            requests: view.requests,
            templates: view.templates,
            placeholders: view.placeholders,
            must_yield: self.board.must_yield(&site.key()),
            verdicts: self.board.verdicts(&site.key()),
            refusal: site.task.refusal.clone(),
            ..Snapshot::default()
        }
    }

    /// One pass. With `crash_after` the process dies after that many writes.
    pub fn reconcile(&mut self, id: usize, crash_after: Option<usize>) -> Checked<Decision> {
        let key = self.sites[id].key();
        self.show_the_rest();
        let view = self.snapshot(id);
        let decision = (self.core)(&view, &Settings::default(), self.env.now);
        promises::on_decision(&view, &decision)?;
        promises::on_evictions(self, &decision)?;
        self.post(&key, &decision);
        if self.env.weather == Weather::Crowd {
            promises::on_asking(self, id, &decision)?;
            promises::on_yield(self, id, &decision)?;
        }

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
        self.board = Board::new(PACING, self.sites.iter().map(Site::key), self.env.now);
        for site in &mut self.sites {
            site.caches.catch_up();
            site.task = Task::default();
        }
        self.list_everything();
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
                self.write(id, view, &write)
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
        self.sites[id].needs_right(Right::Claims, None)?;
        let read_back = Status::from(ClaimStatus::from(status));
        promises::on_status(self, id, view, status, &read_back)?;
        let site = &mut self.sites[id];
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
                "status {:?} {} {rounds:?} {:?}",
                report.phase,
                report.summary.reason,
                status.state.quota.as_ref().map(|wait| &wait.stance)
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
