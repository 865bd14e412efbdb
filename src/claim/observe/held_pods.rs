//! Sorts the pods behind the gate by what can be done with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Facts;
use super::released_pods::being_deleted;
use super::replicas::{Replica, whole_replicas};
use crate::claim::advice;
use crate::claim::explain;
use crate::model::claim::State;
use crate::model::pod_set::{Needs, PodSet, pod_sets};
use crate::model::quota::{NOT_ITS_TURN, QuotaWait};
use crate::model::reason::{Explanation, Reason};
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::model::{Count, draw};
use crate::names::GATE;
use crate::ray::cluster::{Cluster, Group};
use crate::ray::pod::Pod;

#[derive(Clone, Default)]
pub struct HeldPods<'a> {
    /// The head, then the worker groups. Empty if the spec is unreadable.
    pub groups: Vec<GroupPods<'a>>,
    /// Those that the spec no longer wants. KubeRay leaves them.
    pub unwanted: Vec<&'a Arc<Pod>>,
    /// Those that go without a request: someone else finds their nodes, or none is needed.
    pub passing: Vec<&'a Arc<Pod>>,
    /// What all the pods of the cluster need, held or not.
    pub needs: Needs,
    /// Another gate that holds some of the pods.
    other_gate: Option<&'a str>,
    /// One of the pods whose ResourceClaims do not exist yet.
    without_claims: Option<&'a Pod>,
    /// Shapes with their ids, by the id of the footprint.
    shapes: BTreeMap<&'a str, (String, Shape)>,
}

#[derive(Clone)]
pub struct GroupPods<'a> {
    pub group: &'a Group,
    /// Replicas that wait for raygate alone and are in no released round, oldest first.
    pub waiting: Vec<Replica<'a>>,
    /// Whether every pod of the spec is past the gate or in `waiting`.
    pub is_complete: bool,
    /// How many are past the gate, or chosen to pass it.
    out: usize,
}

impl<'a> HeldPods<'a> {
    pub fn sort(state: &State, facts: &Facts<'a>) -> Self {
        let mut sorted = Self::default();
        if facts.cluster.unreadable.is_some() {
            return sorted;
        }
        let chosen = state.chosen();
        let going = being_deleted(state, facts);
        let mut by_group: BTreeMap<Option<&str>, Vec<&Arc<Pod>>> = BTreeMap::new();
        for pod in facts
            .live_pods()
            .filter(|pod| !going.contains(pod.short_uid()))
        {
            by_group.entry(pod.group.as_deref()).or_default().push(pod);
        }
        for group in &facts.cluster.groups {
            let mut pods = by_group.remove(&group.name.as_deref()).unwrap_or_default();
            pods.retain(|pod| !group.workers_to_delete.contains(&pod.meta.name));
            pods.sort_by_key(|pod| (pod.meta.created, &pod.meta.name));
            sorted.add_needs(&pods);
            sorted.add_group(facts.cluster, group, pods, &chosen);
        }
        let of_removed_groups = by_group.into_values().flatten();
        sorted
            .unwanted
            .extend(of_removed_groups.filter(|pod| stays_gated(pod, &chosen)));
        sorted
    }

    fn add_needs(&mut self, pods: &[&Arc<Pod>]) {
        for alike in pods.chunk_by(|a, b| a.footprint.id == b.footprint.id) {
            let count = alike.len().to_count();
            self.needs.add(&alike[0].shape().total(), count);
        }
    }

    fn add_group(
        &mut self,
        cluster: &Cluster,
        group: &'a Group,
        pods: Vec<&'a Arc<Pod>>,
        chosen: &BTreeSet<&str>,
    ) {
        let (held, out): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.is_held(chosen));
        self.passing
            .extend(out.iter().filter(|pod| stays_gated(pod, chosen)));
        let has_sibling_out = |pod: &Pod| out.iter().any(|other| other.is_sibling_of(pod));

        let mut usable = Vec::new();
        for pod in held {
            let template = pod.template.as_ref();
            let is_outdated = template.is_some_and(|digest| *digest != group.template.digest);
            // An orphan would outlive the cluster. KubeRay makes another that does not.
            // A replica that partly runs is completed, unless its old claim would block the group's new pods.
            let is_worth_keeping = has_sibling_out(pod) && !pod.shape().has_devices();
            if (is_outdated || pod.meta.owner.is_none()) && !is_worth_keeping {
                self.unwanted.push(pod);
            } else if let Some(gate) = pod.gates.iter().find(|gate| *gate != GATE) {
                self.other_gate = Some(gate);
            } else if pod.lacks_claims {
                self.without_claims = Some(pod);
            } else {
                self.learn_shape(pod, cluster);
                usable.push(pod);
            }
        }

        let wanted = usize::try_from(group.pods).unwrap_or(usize::MAX);
        let mut missing = wanted.saturating_sub(out.len());
        let mut waiting = Vec::new();
        for replica in whole_replicas(usable, &out, group.hosts as usize) {
            // KubeRay deletes all the hosts of a replica when one goes, so one that partly runs is
            // completed. Without autoscaling KubeRay removes any surplus itself.
            if replica.len() <= missing || (cluster.is_autoscaled() && has_sibling_out(replica[0]))
            {
                missing = missing.saturating_sub(replica.len());
                waiting.push(replica);
            } else if cluster.is_autoscaled() {
                self.unwanted.extend(replica);
            }
        }
        self.groups.push(GroupPods {
            group,
            waiting,
            is_complete: missing == 0,
            out: out.len(),
        });
    }

    fn learn_shape(&mut self, pod: &'a Pod, cluster: &Cluster) {
        self.shapes.entry(&pod.footprint.id).or_insert_with(|| {
            let shape = pod.footprint.shape(&cluster.selector_keys);
            (shape.id(), shape)
        });
    }

    /// Leaves out the replicas that have been chosen since the sorting.
    pub fn still_waiting(mut self, state: &State) -> Self {
        if self.waiting().next().is_some() {
            let chosen = state.chosen();
            for group in &mut self.groups {
                group
                    .waiting
                    .retain(|replica| !chosen.contains(replica[0].short_uid()));
            }
        }
        self
    }

    /// As if each group wanted only its `minReplicas`.
    pub fn at_minimum(&self) -> Self {
        let mut fewest = self.clone();
        for own in &mut fewest.groups {
            let wanted = usize::try_from(own.group.min_pods).unwrap_or(usize::MAX);
            let mut missing = wanted.saturating_sub(own.out);
            own.waiting.retain(|replica| {
                let is_needed = missing > 0;
                missing = missing.saturating_sub(replica.len());
                is_needed
            });
            own.is_complete = missing == 0;
        }
        fewest
    }

    /// Leaves out the replacements of workers whose room an upgrade has. They ask for nothing.
    pub fn without_the_taken(mut self, facts: &Facts) -> Self {
        let caps = facts.taker().map(|taker| taker.caps()).unwrap_or_default();
        for own in &mut self.groups {
            if let Some(cap) = own.group.name.as_deref().and_then(|name| caps.get(name)) {
                let mut room = cap.saturating_sub(own.out);
                own.waiting.retain(|replica| draw(&mut room, replica.len()));
            }
        }
        self
    }

    /// Gives up the pods of a start that yields its quota.
    pub fn yield_quota(mut self, state: &State, facts: &Facts<'a>) -> Self {
        if !state.quota.as_ref().is_some_and(QuotaWait::yields) {
            return self;
        }
        let spare: BTreeSet<&str> = facts
            .account(state)
            .spare_pods()
            .map(|pod| pod.short_uid())
            .collect();
        self.unwanted.retain(|pod| !spare.contains(pod.short_uid()));
        self.unwanted.extend(
            facts
                .live_pods()
                .filter(|pod| spare.contains(pod.short_uid())),
        );
        for group in &mut self.groups {
            group.waiting.clear();
            group.is_complete = false;
        }
        self
    }

    /// Lets the waiting workers go without a request.
    pub fn pass_workers(mut self) -> Self {
        for group in self.groups.iter_mut().skip(1) {
            self.passing.extend(group.waiting.drain(..).flatten());
        }
        self
    }

    /// Lets every pod go without a request.
    pub fn pass_all(mut self, state: &State, facts: &Facts<'a>) -> Self {
        self.passing.extend(self.wanted(state, facts));
        self.groups
            .iter_mut()
            .for_each(|group| group.waiting.clear());
        self
    }

    pub fn pass_head(mut self, state: &State, facts: &Facts<'a>) -> Self {
        let wanted = self.wanted(state, facts);
        self.passing
            .extend(wanted.into_iter().filter(|pod| pod.is_head()));
        self
    }

    pub fn is_complete(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(|group| group.is_complete)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.groups.iter().flat_map(|group| &group.waiting)
    }

    pub fn worker_groups(&self) -> impl Iterator<Item = &GroupPods<'a>> {
        self.groups.iter().skip(1)
    }

    pub fn waiting_workers(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.worker_groups().flat_map(|group| &group.waiting)
    }

    /// Every held pod that is not to be deleted, whether its replica is whole or not.
    pub fn wanted(&self, state: &State, facts: &Facts<'a>) -> Vec<&'a Arc<Pod>> {
        let chosen = state.chosen();
        let unwanted: BTreeSet<&str> = self.unwanted.iter().map(|pod| pod.short_uid()).collect();
        let held = facts.live_pods().filter(|pod| pod.is_held(&chosen));
        held.filter(|pod| !unwanted.contains(pod.short_uid()))
            .collect()
    }

    pub fn shape_id(&self, pod: &Pod) -> &str {
        self.shapes
            .get(pod.footprint.id.as_str())
            .map_or("", |(id, _)| id)
    }

    pub fn pod_sets<'r>(&self, replicas: impl IntoIterator<Item = &'r Replica<'a>>) -> Vec<PodSet>
    where
        'a: 'r,
    {
        let pods = replicas.into_iter().flatten();
        let shapes = pods.filter_map(|pod| self.shapes.get(pod.footprint.id.as_str()));
        pod_sets(shapes.map(|(id, shape)| (id.as_str(), shape, 1)))
    }

    /// What is wrong, now that pods have been missing from `since`. `None` while that is routine.
    pub fn why_incomplete(&self, since: Moment, facts: &Facts) -> Option<Explanation> {
        if let Some(failure) = facts
            .cluster
            .replica_failure()
            .filter(|failure| !failure.contains(NOT_ITS_TURN))
        {
            return Some(explain::pods_refused(failure));
        }
        if let Some(gate) = self.other_gate {
            return Some(explain::other_gate(gate));
        }
        let is_overdue = facts.is_due(since + facts.timers.no_answer);
        let Some(pod) = self.without_claims else {
            return is_overdue.then(explain::pods_overdue);
        };
        let templates = facts.snapshot.claim_templates.as_deref();
        let missing =
            templates.and_then(|known| advice::missing_claim_template([pod.shape()], known));
        let missing = missing.map(|message| Reason::ClaimsMissing.says(message));
        missing.or_else(|| is_overdue.then(explain::claims_overdue))
    }
}

fn stays_gated(pod: &Pod, chosen: &BTreeSet<&str>) -> bool {
    pod.is_gated() && !chosen.contains(pod.short_uid())
}
