//! What the API server does with each of raygate's writes.

use std::sync::Arc;

use super::promises;
use super::script::describe;
use super::shapes::selecting;
use super::site::{Record, Site};
use super::world::Env;
use super::world::World;
use crate::claim::{Denial, Snapshot, Write};
use crate::model::claim::{Claim, Orders};
use crate::model::meta::Meta;
use crate::model::shape::Shape;
use crate::provision::{NewRequest, RequestObject};
use crate::ray::pod::Pod;

/// Why a pass ends early.
pub enum Failure {
    /// A conflict, or a call that failed.
    TryAgain,
    Refused(Denial),
    Crash,
    Violation(String),
}

impl From<String> for Failure {
    fn from(violation: String) -> Self {
        Self::Violation(violation)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    Claims,
    Templates,
    Requests,
    Withdrawals,
    Pods,
    RayObjects,
}

pub const RIGHTS: [Right; 6] = [
    Right::Claims,
    Right::Templates,
    Right::Requests,
    Right::Withdrawals,
    Right::Pods,
    Right::RayObjects,
];

/// A crash can come between the pods of one write.
pub fn one_by_one(write: &Write) -> Vec<Write> {
    fn each<T: Clone>(items: &[T], write: fn(Vec<T>) -> Write) -> Vec<Write> {
        items.iter().map(|item| write(vec![item.clone()])).collect()
    }
    match write {
        Write::CreatePlaceholders(new) => each(new, Write::CreatePlaceholders),
        Write::DeletePlaceholders(old) => each(old, Write::DeletePlaceholders),
        Write::Nominate(pods) => each(pods, Write::Nominate),
        Write::Ungate(patches) => each(patches, Write::Ungate),
        Write::HandOver(pods) => each(pods, Write::HandOver),
        Write::LetGo(pods) => each(pods, Write::LetGo),
        Write::Discard(pods) => each(pods, Write::Discard),
        Write::GiveBack(pods) => each(pods, Write::GiveBack),
        Write::Evict(pods) => each(pods, Write::Evict),
        other => vec![other.clone()],
    }
}

impl World {
    /// `write` names at most one pod. Those of an upgrade reach beyond the cluster `id`.
    pub fn write(&mut self, id: usize, view: &Snapshot, write: &Write) -> Result<(), Failure> {
        match write {
            Write::Evict(pod) => self.evict_for_upgrade(&pod[0]),
            Write::CancelUpgrade if view.lineage.service() != Some(&self.service()) => {
                Err(Failure::TryAgain)
            }
            Write::CancelUpgrade => {
                self.change_service(0, "raygate cancels the upgrade", |service| {
                    service.pending = None
                });
                Ok(())
            }
            Write::GiveBack(pod) if promises::is_on_trial(self, &self.sites[id], &pod[0]) => {
                self.sites[id]
                    .delete_pods(&mut self.env, |other| other.meta.uid == pod[0].meta.uid);
                self.sites[id].commit(&mut self.env, format!("raygate: {}", describe(write)));
                Ok(())
            }
            Write::Nominate(patch) => {
                let owner = self.named(&patch[0].pod.cluster().name).unwrap_or(id);
                self.sites[owner].write(&mut self.env, view, write)
            }
            _ => self.sites[id].write(&mut self.env, view, write),
        }
    }

    fn evict_for_upgrade(&mut self, pod: &Pod) -> Result<(), Failure> {
        let id = self.named("old").ok_or(Failure::TryAgain)?;
        let Some(truth) = self.sites[id]
            .objects
            .pod(&pod.meta.uid)
            .filter(|pod| pod.is_live())
        else {
            return Ok(());
        };
        if truth.has_run_ray && self.disruptions_allowed() == Some(0) {
            return Err(Failure::Refused(Denial {
                request: None,
                is_of_claim: false,
                is_of_eviction: true,
                message: "the budget forbids it".into(),
            }));
        }
        self.rollout.as_mut().unwrap().has_evicted = true;
        let site = &mut self.sites[id];
        site.delete_pods(&mut self.env, |other| other.meta.uid == pod.meta.uid);
        site.commit(&mut self.env, format!("raygate evicts {}", pod.meta.name));
        // Ray's autoscaler may launch it again, on top of KubeRay's replacement.
        if site.objects.cluster.is_autoscaled() && self.env.one_in(3) {
            self.resize("old", |group| group.pods + u64::from(group.hosts));
        }
        Ok(())
    }
}

impl Site {
    pub fn needs_right(&self, right: Right, request: Option<&String>) -> Result<(), Failure> {
        if self.lost_right != Some(right) {
            return Ok(());
        }
        Err(Failure::Refused(Denial {
            request: request.cloned(),
            is_of_claim: right == Right::Claims && self.objects.claim.is_none(),
            is_of_eviction: false,
            message: "forbidden".into(),
        }))
    }

    fn write(&mut self, env: &mut Env, view: &Snapshot, write: &Write) -> Result<(), Failure> {
        match write {
            Write::CreateClaim | Write::DeleteClaim => self.needs_right(Right::Claims, None),
            Write::CreateTemplate(new) => self.needs_right(Right::Templates, Some(&new.request)),
            Write::CreateRequest(new) => self.needs_right(Right::Requests, Some(&new.name)),
            Write::CreatePlaceholders(new) => {
                self.needs_right(Right::Requests, Some(&new[0].request))
            }
            Write::CreateClaimTemplate(new) => {
                self.needs_right(Right::Requests, Some(&new.request))
            }
            Write::DeleteTemplate(_) | Write::DeleteRequest(_) | Write::DeletePlaceholders(_) => {
                self.needs_right(Right::Withdrawals, None)
            }
            Write::Suspend | Write::Resume | Write::FailJob | Write::WakeKubeRay(_) => {
                self.needs_right(Right::RayObjects, None)
            }
            _ => self.needs_right(Right::Pods, None),
        }?;
        if self.conflicts(view, write) {
            return Err(Failure::TryAgain);
        }
        if !self.is_moot(write) {
            promises::on_write(self, view, write)?;
            self.carry_out(env, write);
            self.commit(env, format!("raygate: {}", describe(write)));
        }
        Ok(())
    }

    fn conflicts(&self, view: &Snapshot, write: &Write) -> bool {
        let truth = &self.objects;
        match write {
            Write::CreateClaim => truth.claim.is_some(),
            Write::Suspend | Write::Resume => {
                view.lineage.cluster.meta.version != truth.cluster.meta.version
            }
            Write::FailJob => view.lineage.job() != truth.lineage().job(),
            _ => false,
        }
    }

    /// Whether its precondition fails, in a way that does not end the pass.
    fn is_moot(&self, write: &Write) -> bool {
        let truth = |pod: &Pod| self.objects.pod(&pod.meta.uid);
        let placeholders = || self.objects.placeholders.iter();
        match write {
            Write::Ungate(patch) => truth(&patch[0].pod).is_none_or(|pod| !pod.is_gated()),
            Write::Nominate(patch) => truth(&patch[0].pod).is_none_or(|pod| !pod.is_gated()),
            Write::CreatePlaceholders(new) => {
                placeholders().any(|pod| pod.meta.name == new[0].name)
            }
            Write::CreateClaimTemplate(new) => self
                .objects
                .copied_claim_templates()
                .contains_key(&new.name),
            Write::DeletePlaceholders(old) => {
                !placeholders().any(|pod| pod.meta.uid == old[0].meta.uid)
            }
            Write::Discard(seen) => {
                truth(&seen[0]).is_none_or(|pod| pod.meta.version != seen[0].meta.version)
            }
            Write::HandOver(pod) | Write::LetGo(pod) | Write::GiveBack(pod) => {
                truth(&pod[0]).is_none()
            }
            Write::CreateTemplate(new) => self
                .objects
                .templates
                .iter()
                .any(|found| found.name == new.name),
            _ => false,
        }
    }

    fn carry_out(&mut self, env: &mut Env, write: &Write) {
        match write {
            Write::CreateClaim => {
                let meta = self.new_meta(&self.name, env);
                self.objects.claim = Some(Arc::new(Claim {
                    meta,
                    orders: Orders::default(),
                    status: Ok(None),
                }));
            }
            Write::DeleteClaim => self.objects.claim = None,
            Write::CreateTemplate(new) => {
                let template = self.new_meta(&new.name, env);
                self.objects.templates.push(Arc::new(template));
                self.notes
                    .template_shapes
                    .insert(new.name.clone(), Shape::clone(&new.shape));
            }
            Write::DeleteTemplate(name) => {
                self.objects.templates.retain(|found| found.name != *name)
            }
            Write::CreateRequest(new) => self.create_request(env, new),
            Write::DeleteRequest(name) => self
                .objects
                .requests
                .retain(|found| found.meta.name != *name),
            Write::CreatePlaceholders(new) => self.create_placeholder(env, &new[0]),
            Write::CreateClaimTemplate(new) => {
                let owner = new.body["metadata"]["ownerReferences"][0]["uid"]
                    .as_str()
                    .unwrap();
                self.objects.copies.push((new.name.clone(), owner.into()));
            }
            Write::DeletePlaceholders(old) => self
                .objects
                .placeholders
                .retain(|pod| pod.meta.uid != old[0].meta.uid),
            Write::Nominate(patch) => {
                let Meta { uid, created, .. } = &patch[0].pod.meta;
                self.notes.heirs.insert(
                    uid.clone(),
                    env.calm_since.is_none_or(|since| since >= *created),
                );
                self.change_pod(env, uid, |pod| pod.node.clone_from(&patch[0].node));
            }
            Write::Ungate(patch) => self.change_pod(env, &patch[0].pod.meta.uid, |pod| {
                pod.gates.clear();
                pod.footprint = selecting(&pod.footprint, &patch[0].additions.node_selector);
                pod.round.clone_from(&patch[0].round);
                pod.consumes.clone_from(&patch[0].consumes);
            }),
            Write::HandOver(pod) => {
                self.change_pod(env, &pod[0].meta.uid, |pod| pod.consumes = None)
            }
            Write::LetGo(pod) => self.change_pod(env, &pod[0].meta.uid, |pod| {
                (pod.consumes, pod.round) = (None, None)
            }),
            Write::Discard(pod) | Write::GiveBack(pod) => {
                self.delete_pods(env, |other| other.meta.uid == pod[0].meta.uid);
            }
            Write::Suspend | Write::Resume => {
                let suspend = *write == Write::Suspend;
                self.notes.suspended_by_raygate = suspend;
                self.change_cluster(env, |cluster| {
                    cluster.spec.suspend = Some(suspend);
                    cluster.marked_suspended = suspend;
                });
            }
            Write::WakeKubeRay(turn) => {
                self.change_cluster(env, |cluster| cluster.quota_turn = Some(turn.clone()))
            }
            Write::Evict(_) | Write::CancelUpgrade => unreachable!("the world makes these"),
            Write::FailJob => {
                let job = self
                    .objects
                    .owner_mut()
                    .and_then(|owner| owner.job.as_mut());
                job.unwrap().active_deadline_seconds = Some(1);
            }
        }
    }

    fn create_request(&mut self, env: &mut Env, new: &NewRequest) {
        let shape = |template| self.notes.template_shapes[template].clone();
        let pod_sets = new
            .pod_sets
            .iter()
            .map(|(template, count)| (shape(template), *count));
        let record = Record {
            pod_sets: pod_sets.collect(),
            ..Record::default()
        };
        self.notes.requests.insert(new.name.clone(), record);
        let request = RequestObject {
            meta: self.new_meta(&new.name, env),
            class: new.class.clone(),
            templates: new.pod_sets.iter().map(|(name, _)| name.clone()).collect(),
            pods: new.pod_sets.iter().map(|(_, count)| count).sum(),
            claim_uid: self.objects.claim.as_ref().unwrap().meta.uid.clone(),
            fingerprint: new.fingerprint.clone(),
            group: new.group.clone(),
            ..RequestObject::default()
        };
        self.objects.requests.push(Arc::new(request));
    }
}
