//! What each cluster of a namespace has of its quotas, and what it wants.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::Count;
use crate::model::claim::{Claim, Phase, Report, State};
use crate::model::pod_set::{PodSet, pod_sets, priority};
use crate::model::priority::Priorities;
use crate::model::quota::{Hindrance, QuotaWait, Quotas, charge};
use crate::model::reason::Reason;
use crate::model::request::Answer;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::ray::cluster::{Cluster, Group};
use crate::ray::pod::Pod;

/// Another cluster of the namespace.
#[derive(Clone, Debug)]
pub struct Peer {
    pub cluster: Arc<Cluster>,
    pub claim: Arc<Claim>,
    pub pods: Vec<Arc<Pod>>,
}

/// All the quotas of a namespace as one. Each limit is named for its resource and its ResourceQuota.
pub struct Books<'a> {
    quotas: &'a Quotas,
    default_class: Option<&'a str>,
    pub hard: Resources,
    pub used: Resources,
}

/// A cluster that wants quota, or has some that it could give up. Amounts are by limit.
#[derive(Clone, Debug, Default)]
pub struct Applicant {
    pub name: String,
    pub created: Moment,
    pub priority: i64,
    /// Since when it has waited. `None` if it has all its pods, or runs.
    pub since: Option<Moment>,
    pub overdue_at: Option<Moment>,
    /// It runs, or has been granted nodes.
    pub is_committed: bool,
    /// By the pods beyond its minimum, if it waits only for that.
    pub may_take: Resources,
    pub hindrance: Hindrance,
    /// KubeRay is making its pods. Meanwhile they and the quota's count of them arrive in any order.
    pub has_turn: bool,
    /// By the pods that it would give up.
    pub holds: Resources,
    /// By those, and those that are missing.
    pub needs: Resources,
    /// By the others.
    pub keeps: Resources,
}

/// One cluster, as quota sees it.
#[derive(Clone, Copy)]
pub struct Account<'a> {
    pub cluster: &'a Cluster,
    pub state: &'a State,
    pub pods: &'a [Arc<Pod>],
    pub report: Option<&'a Report>,
    pub is_service: bool,
}

fn limit(resource: &str, quota: &str) -> String {
    format!("{resource} of ResourceQuota {quota}")
}

impl<'a> Books<'a> {
    pub fn new(quotas: &'a Quotas, priorities: &'a Priorities) -> Self {
        let (mut hard, mut used) = (Resources::default(), Resources::default());
        for (name, quota) in quotas {
            for (resource, amount) in &quota.hard.0 {
                hard.0.insert(limit(resource, name), *amount);
                used.0
                    .insert(limit(resource, name), quota.used.get(resource));
            }
        }
        Self {
            quotas,
            default_class: priorities.default_name(),
            hard,
            used,
        }
    }

    /// What the API server would admit now.
    pub fn room(&self) -> Resources {
        let mut room = self.hard.clone();
        room.subtract(&self.used, 1);
        room
    }

    fn cost(&self, priority_class: Option<&str>, charge: &Resources) -> Resources {
        let priority_class = priority_class.or(self.default_class);
        let mut cost = Resources::default();
        for (name, quota) in self
            .quotas
            .iter()
            .filter(|(_, quota)| quota.counts(priority_class, charge))
        {
            let limited = charge
                .0
                .iter()
                .filter(|(resource, _)| quota.hard.0.contains_key(*resource));
            cost.0
                .extend(limited.map(|(resource, amount)| (limit(resource, name), *amount)));
        }
        cost
    }

    pub fn cost_of<'p>(&self, pods: impl Iterator<Item = &'p Arc<Pod>>) -> Resources {
        let (pods, mut sum): (Vec<_>, _) = (pods.collect(), Resources::default());
        for alike in pods
            .chunk_by(|a, b| a.footprint.id == b.footprint.id && a.lacks_claims == b.lacks_claims)
        {
            let (footprint, count) = (&alike[0].footprint, alike.len().to_count());
            let mut each = charge(footprint);
            if alike[0].lacks_claims {
                each = each.without_devices();
            }
            sum.add(
                &self.cost(footprint.as_shape().priority_class(), &each),
                count,
            );
        }
        sum
    }
}

impl Peer {
    pub fn has_ended(&self) -> bool {
        self.claim
            .stored()
            .is_some_and(|status| status.report.summary.reason == Reason::JobEnded)
    }

    pub fn account(&self) -> Option<Account<'_>> {
        let status = self
            .claim
            .stored()
            .filter(|status| status.report.phase != Phase::Inactive)?;
        Some(Account {
            cluster: &self.cluster,
            state: &status.state,
            pods: &self.pods,
            report: Some(&status.report),
            is_service: status.report.role.is_some(),
        })
    }
}

impl<'a> Account<'a> {
    pub fn live_pods(self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    /// The pods that it gives up if it yields. KubeRay stops looking after a service that has no head.
    pub fn spare_pods(self) -> impl Iterator<Item = &'a Arc<Pod>> {
        let (chosen, may_yield) = (self.state.chosen(), self.state.started.is_none());
        self.live_pods().filter(move |pod| {
            may_yield && pod.is_held(&chosen) && !(self.is_service && pod.is_head())
        })
    }

    pub fn hindrance(self) -> Hindrance {
        self.state.hindrance(self.report)
    }

    /// Whether KubeRay has made all that a start needs.
    pub fn has_its_pods(self, may_shrink: bool) -> bool {
        let mut groups = self.cluster.groups.iter();
        groups.all(|group| self.missing(group, may_shrink) == 0)
            && !self.live_pods().any(|pod| pod.lacks_claims)
    }

    /// Of a running cluster only lost pods count.
    fn missing(self, group: &Group, may_shrink: bool) -> u32 {
        let homes = self
            .state
            .homes
            .iter()
            .filter(|home| home.group == group.name);
        let wanted = match (
            self.state.started.is_some() && !self.state.releasing,
            may_shrink,
        ) {
            (true, _) => homes.map(|home| u64::from(home.pods)).sum(),
            (false, true) => group.min_pods,
            (false, false) => group.pods,
        };
        let present = self
            .live_pods()
            .filter(|pod| pod.group == group.name)
            .count();
        wanted.saturating_sub(present as u64).to_count()
    }

    fn example(self, group: &Group) -> Option<&'a Arc<Pod>> {
        let is_current = |pod: &&Arc<Pod>| {
            pod.group == group.name && pod.template.as_ref() == Some(&group.template.digest)
        };
        self.live_pods().find(is_current)
    }

    /// As `QuotaWait` has them.
    pub fn charges(self) -> BTreeMap<String, Resources> {
        let seen = |group: &Group| {
            let earlier = || {
                self.state
                    .quota
                    .as_ref()?
                    .charges
                    .get(&group.template.digest)
                    .cloned()
            };
            let charge = self
                .example(group)
                .map(|pod| charge(&pod.footprint))
                .or_else(earlier)?;
            Some((group.template.digest.clone(), charge))
        };
        self.cluster.groups.iter().filter_map(seen).collect()
    }

    /// Its pods as their templates have them, each with the priority that it would get.
    pub fn pod_sets(self, priorities: &Priorities) -> Vec<PodSet> {
        let set = |group: &Group| {
            let mut shape = self
                .example(group)
                .map_or(&group.footprint, |pod| &pod.footprint)
                .as_shape()
                .clone();
            let priority = priorities.value(shape.priority_class());
            shape
                .constraints
                .entry("priority")
                .or_insert(priority.into());
            PodSet {
                shape_id: shape.id(),
                shape,
                count: group.pods.to_count(),
            }
        };
        self.cluster
            .groups
            .iter()
            .filter(|group| group.pods > 0)
            .map(set)
            .collect()
    }

    /// `None` if it wants nothing, and would give up nothing.
    pub fn applicant(
        self,
        wait: Option<&QuotaWait>,
        books: &Books,
        turn_lasts: impl Fn(Moment) -> bool,
    ) -> Option<Applicant> {
        let state = self.state;
        let is_under_way = state
            .requests()
            .any(|request| request.answer != Answer::Refused);
        let takes_part = match (&state.started, wait) {
            (Some(_), _) => self.cluster.lacks_quota(),
            (None, Some(_)) => true,
            (None, None) => {
                !is_under_way && self.has_its_pods(false) && self.cluster.may_have_pods()
            }
        };
        if !takes_part {
            return None;
        }
        let holds = books.cost_of(self.spare_pods());
        let mut keeps = books.cost_of(self.live_pods());
        keeps.subtract(&holds, 1);
        let may_shrink = wait.is_some_and(|wait| wait.may_shrink);
        let mut needs = self.lacks(may_shrink, books);
        let mut may_take = self.lacks(false, books);
        may_take.subtract(&needs, 1);
        may_take.0.retain(|_, amount| !amount.is_zero());
        needs.add(&holds, 1);
        let own_priority = || {
            let each = self
                .live_pods()
                .map(|pod| (pod.footprint.id.as_str(), pod.shape(), 1));
            priority(&pod_sets(each))
        };
        Some(Applicant {
            name: self.cluster.meta.name.clone(),
            created: state.queued_at.unwrap_or(self.cluster.meta.created),
            priority: wait.map_or_else(own_priority, |wait| wait.priority),
            since: wait.map(|wait| wait.since),
            overdue_at: wait.map(|wait| wait.overdue_at),
            is_committed: state.started.is_some()
                || state
                    .requests()
                    .any(|request| request.answer == Answer::Granted),
            hindrance: Hindrance {
                paused_until: wait.map_or(self.hindrance().paused_until, |wait| wait.paused_until),
                ..self.hindrance()
            },
            has_turn: wait.and_then(QuotaWait::turn).is_some_and(turn_lasts),
            may_take,
            holds,
            needs,
            keeps,
        })
    }

    /// What the pods and claims that have yet to be made would cost.
    pub fn lacks(self, may_shrink: bool, books: &Books) -> Resources {
        let (charges, mut lacks) = (self.charges(), Resources::default());
        for group in &self.cluster.groups {
            let seen = charges.get(&group.template.digest).cloned();
            let each = seen.unwrap_or_else(|| charge(&group.footprint));
            let class = group.shape().priority_class();
            lacks.add(&books.cost(class, &each), self.missing(group, may_shrink));
            let unclaimed = self
                .live_pods()
                .filter(|pod| pod.group == group.name && pod.lacks_claims);
            lacks.add(
                &books.cost(class, &each.devices()),
                unclaimed.count().to_count(),
            );
        }
        lacks.0.retain(|_, amount| !amount.is_zero());
        lacks
    }
}

impl Applicant {
    /// The least goes first, as in the queue.
    pub fn rank(&self) -> (Reverse<i64>, Moment, String) {
        (Reverse(self.priority), self.created, self.name.clone())
    }
}
