//! The shell as the simulation models it: lagging caches, guarded writes that may fail, and crashes between them.

use std::sync::Arc;

use super::promises;
use super::world::{Record, State, Weather, World};
use crate::api::Meta;
use crate::api::claim::{Claim, Orders};
use crate::api::condition::TYPES;
use crate::api::kinds::Kind;
use crate::api::lineage::{Lineage, Owner};
use crate::api::pod::Pod;
use crate::api::request::Request;
use crate::decide::{Settings, Snapshot, Turn, Write, decide};

const KINDS: usize = 7;
const CLAIM: usize = 3;

/// Every state so far, and the one that each kind's cache has reached.
#[derive(Clone)]
pub struct Caches {
    states: Vec<Arc<State>>,
    reached: [usize; KINDS],
    /// The last state that a decision has dealt with in full.
    decided: Option<usize>,
}

impl Caches {
    pub fn new(state: &State) -> Self {
        Self {
            states: vec![Arc::new(state.clone())],
            reached: [0; KINDS],
            decided: None,
        }
    }

    pub fn record(&mut self, state: &State) {
        assert!(
            self.states.len() < 100_000,
            "the simulated world never comes to rest"
        );
        self.states.push(Arc::new(state.clone()));
    }

    fn latest(&self) -> usize {
        self.states.len() - 1
    }
}

fn lineage(cluster: &State, job: &State) -> Lineage {
    let owner = |job| Owner {
        kind: Kind::RayJob,
        meta: Meta::default(),
        opt_in: None,
        multikueue: false,
        job: Some(job),
        service: None,
    };
    Lineage {
        cluster: cluster.cluster.clone(),
        owners: job
            .job
            .clone()
            .map(owner)
            .map(Arc::new)
            .into_iter()
            .collect(),
        namespace: Arc::default(),
    }
}

impl World {
    pub fn sync_caches(&mut self) {
        self.caches.reached = [self.caches.latest(); KINDS];
    }

    /// Each kind catches up by itself, or not. The claim's cache may even go back in time.
    pub fn let_caches_lag(&mut self) {
        let latest = self.caches.latest();
        for reached in &mut self.caches.reached {
            *reached = if self.rng.u8(..4) == 0 {
                self.rng.usize(*reached..=latest)
            } else {
                latest
            };
        }
        if self.rng.u8(..20) == 0 {
            self.caches.reached[CLAIM] = self.rng.usize(..=latest);
        }
    }

    pub fn is_controller_due(&self) -> bool {
        self.caches.decided != Some(self.caches.latest())
            || self.wake_at.is_some_and(|at| at <= self.now)
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let [cluster, job, policy, claim, pods, requests, templates] =
            self.caches.reached.map(|at| &self.caches.states[at]);
        Snapshot {
            lineage: lineage(cluster, job),
            policy: Some(policy.policy.clone()),
            claim: claim.claim.clone(),
            pods: pods.pods.clone(),
            requests: requests.requests.clone(),
            templates: templates.templates.clone(),
            request_api: true,
            freed_at: (self.rng.u8(..10) == 0).then_some(self.now),
            has_turn: self.rng.bool(),
            refusal: None,
        }
    }

    /// One pass. With `crash_after` the process dies after that many writes, and its successor lists afresh.
    pub fn reconcile(&mut self, crash_after: Option<usize>) -> Result<(), String> {
        let view = self.snapshot();
        let decision = decide(&view, &Settings::default(), self.now);
        promises::on_decision(&view, &decision)?;
        self.wake_at = if decision.turn == Turn::Wanted {
            Some(self.now)
        } else {
            decision.wake_at
        };
        self.caches.decided = self.caches.reached.iter().min().copied();

        let lineage_is_stale = !view.lineage.agrees_with(&lineage(&self.state, &self.state));
        let version =
            |claim: &Option<Arc<Claim>>| claim.as_ref().map(|claim| claim.meta.version.clone());
        let claim_is_stale =
            view.claim.is_some() && version(&view.claim) != version(&self.state.claim);
        let writes_something = !decision.writes.is_empty();
        if (decision.needs_fresh_lineage && writes_something && lineage_is_stale)
            || ((decision.status.is_some() || writes_something) && claim_is_stale)
            || self
                .state
                .requests
                .iter()
                .any(|request| decision.presumed_absent.contains(&request.meta.name))
        {
            self.caches.decided = None;
            return Ok(());
        }

        let mut budget = crash_after.unwrap_or(usize::MAX);
        let mut survives = |world: &mut Self| {
            if budget == 0 {
                world.log("raygate crashes");
                world.sync_caches();
                world.caches.decided = None;
            }
            budget
                .checked_sub(1)
                .inspect(|left| budget = *left)
                .is_some()
        };
        if let Some(status) = &decision.status {
            if !survives(self) {
                return Ok(());
            }
            promises::on_status(self, &view, status)?;
            let meta = Meta {
                version: self.next().to_string(),
                ..view.claim.as_ref().unwrap().meta.clone()
            };
            self.state.claim = Some(Arc::new(Claim {
                meta,
                orders: view.claim.as_ref().unwrap().orders.clone(),
                status: Ok(Some(status.clone())),
            }));
            let rounds = status.rounds.iter().map(|r| {
                (
                    &r.id,
                    &r.group,
                    r.size(),
                    r.stage(),
                    r.attempt.number,
                    &r.standing.reason,
                )
            });
            self.commit(format!(
                "status {:?} {} {:?}",
                status.phase,
                status.summary.reason,
                rounds.collect::<Vec<_>>()
            ));
        }
        for write in decision.writes.iter().flat_map(one_by_one) {
            if !survives(self) {
                return Ok(());
            }
            // The call fails, and raygate goes on with the caches that it has.
            let fails = self.weather == Weather::Storm && self.rng.u8(..12) == 0;
            if fails || !self.write(&view, &write)? {
                self.caches.decided = None;
                break;
            }
        }
        if let Some(conditions) = decision.conditions.filter(|_| survives(self)) {
            self.change_cluster(|cluster| {
                cluster
                    .conditions
                    .retain(|condition| !TYPES.contains(&condition.kind.as_str()));
                cluster.conditions.extend(conditions);
            });
            self.caches.record(&self.state);
        }
        Ok(())
    }

    fn live(&self, pod: &Pod) -> Option<Arc<Pod>> {
        self.state
            .pods
            .iter()
            .find(|other| other.meta.uid == pod.meta.uid)
            .cloned()
    }

    /// Returns false for a conflict, which ends the pass. A conflict on one pod does not.
    fn write(&mut self, view: &Snapshot, write: &Write) -> Result<bool, String> {
        let is_moot = match write {
            Write::Ungate(patch) => self.live(&patch[0].pod).is_none_or(|pod| !pod.is_gated()),
            Write::Discard(pod) => self
                .live(&pod[0])
                .is_none_or(|live| live.meta.version != pod[0].meta.version),
            Write::HandOver(pod) | Write::LetGo(pod) | Write::GiveBack(pod) => {
                self.live(&pod[0]).is_none()
            }
            Write::CreateTemplate { name, .. } => self
                .state
                .templates
                .iter()
                .any(|template| template.name == *name),
            _ => false,
        };
        let conflicts = match write {
            Write::CreateClaim => self.state.claim.is_some(),
            Write::Suspend | Write::Resume => {
                view.lineage.cluster.meta.version != self.state.cluster.meta.version
            }
            Write::FailJob => view.lineage.job() != self.state.job.as_ref(),
            _ => false,
        };
        if is_moot || conflicts {
            return Ok(is_moot);
        }
        promises::on_write(self, view, write)?;
        let line = self.carry_out(view, write);
        Ok(self.commit(format!("raygate {line}")))
    }

    fn carry_out(&mut self, view: &Snapshot, write: &Write) -> String {
        match write {
            Write::CreateClaim => {
                self.state.claim = Some(Arc::new(Claim {
                    meta: self.meta("c"),
                    orders: Orders::default(),
                    status: Ok(None),
                }))
            }
            Write::DeleteClaim => self.state.claim = None,
            Write::CreateTemplate { name, shape, .. } => {
                let template = Arc::new(self.meta(name));
                self.state.templates.push(template);
                self.template_shapes
                    .insert(name.clone(), shape.resources.clone());
                return format!("creates template {name}");
            }
            Write::DeleteTemplate(name) => self
                .state
                .templates
                .retain(|template| template.name != *name),
            Write::CreateRequest(new) => {
                let pod_sets = new
                    .pod_sets
                    .iter()
                    .map(|(name, count)| (self.template_shapes[name].clone(), *count));
                self.records.insert(
                    new.name.clone(),
                    Record {
                        pod_sets: pod_sets.collect(),
                        ..Record::default()
                    },
                );
                let request = Request {
                    meta: self.meta(&new.name),
                    class: new.class.clone(),
                    templates: new.pod_sets.iter().map(|(name, _)| name.clone()).collect(),
                    pods: new.pod_sets.iter().map(|(_, count)| count).sum(),
                    claim_uid: view.claim.as_ref().unwrap().meta.uid.clone(),
                    fingerprint: new.fingerprint.clone(),
                    group: new.group.clone(),
                    ..Request::default()
                };
                self.state.requests.push(Arc::new(request));
                return format!("asks {} of {}: {:?}", new.name, new.class, new.pod_sets);
            }
            Write::DeleteRequest(name) => self
                .state
                .requests
                .retain(|request| request.meta.name != *name),
            Write::Ungate(patch) => {
                let patch = &patch[0];
                self.change_pod(&patch.pod.meta.uid, |pod| {
                    (pod.gates, pod.round, pod.consumes) =
                        (Vec::new(), patch.round.clone(), patch.consumes.clone());
                });
                return format!(
                    "releases {} on {:?}",
                    patch.pod.meta.name,
                    patch.consumes.as_ref().map(|c| &c.request)
                );
            }
            Write::HandOver(pod) | Write::LetGo(pod) => {
                let stays = matches!(write, Write::HandOver(_));
                self.change_pod(&pod[0].meta.uid, |pod| {
                    (pod.consumes, pod.round) = (None, pod.round.take().filter(|_| stays))
                });
                return format!("hands over {}, stays={stays}", pod[0].meta.name);
            }
            Write::Discard(pod) | Write::GiveBack(pod) => {
                self.delete_pods(|other| other.meta.uid == pod[0].meta.uid);
                return format!("deletes {}", pod[0].meta.name);
            }
            Write::Suspend | Write::Resume => {
                let suspend = *write == Write::Suspend;
                self.suspended_by_raygate = suspend;
                self.change_cluster(|cluster| {
                    (cluster.spec.suspend, cluster.marked_suspended) = (Some(suspend), suspend)
                });
            }
            Write::FailJob => self.state.job.as_mut().unwrap().active_deadline_seconds = Some(1),
        }
        format!("{write:?}")
    }
}

/// A crash can come between the pods of one write.
fn one_by_one(write: &Write) -> Vec<Write> {
    let each = |pods: &[Arc<Pod>], write: fn(Vec<Arc<Pod>>) -> Write| {
        pods.iter().map(|pod| write(vec![pod.clone()])).collect()
    };
    match write {
        Write::Ungate(patches) => patches
            .iter()
            .map(|patch| Write::Ungate(vec![patch.clone()]))
            .collect(),
        Write::HandOver(pods) => each(pods, Write::HandOver),
        Write::LetGo(pods) => each(pods, Write::LetGo),
        Write::Discard(pods) => each(pods, Write::Discard),
        Write::GiveBack(pods) => each(pods, Write::GiveBack),
        other => vec![other.clone()],
    }
}
