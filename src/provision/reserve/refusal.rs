//! When placeholders that have no node count as refused. Not while a node may be on its way to them.

use std::time::Duration;

use super::answer::Progress;
use super::placeholder::{Notice, Placeholder, Stage};
use crate::ledger::{Launch, LaunchStage, Node, Usage};
use crate::model::Count;
use crate::model::pod_set::PodSet;
use crate::model::quantity::Quantity;
use crate::model::request::{STOCK_OUT, Words};
use crate::model::shape::Shape;
use crate::model::time::Moment;

/// An autoscaler writes one Event for each pod. The others get this long to follow a refusal.
const LAST_EVENTS: Duration = Duration::from_secs(2);

/// And this long each, since Cluster Autoscaler makes five calls a second.
const EACH_EVENT: Duration = Duration::from_millis(200);

/// How long a node may take to boot and load its drivers, in multiples of the patience.
const LONGEST_BOOT: u32 = 10;

#[derive(Debug, PartialEq)]
pub struct Homeless {
    /// A shape that found no room, and how many of its pods did not.
    pub shape_id: String,
    pub missing: u32,
    /// Whether the others sat on nodes that an autoscaler might otherwise remove.
    pub kept_nodes_busy: bool,
}

/// What stands `at` that time, if nothing moves until then.
pub(super) struct Refused {
    pub at: Moment,
    pub words: Option<Words>,
    pub refusal: Homeless,
}

impl Progress<'_> {
    pub fn refused(&self, has_bought: bool) -> Option<Refused> {
        let of_each_shape = self
            .pod_sets
            .iter()
            .filter_map(|set| self.refused_for(set, has_bought));
        of_each_shape.min_by_key(|refused| refused.at)
    }

    fn refused_for(&self, set: &PodSet, has_bought: bool) -> Option<Refused> {
        let mut homeless: Vec<&Placeholder> = self.in_stage(Stage::Unschedulable).collect();
        homeless.retain(|pod| pod.shape_id == set.shape_id);
        homeless.first()?;
        let launches = self.fleet.launches_for(&set.shape);
        let needed = set
            .shape
            .amount_of(set.shape.scarcest_resource())
            .times(count(&homeless));
        if on_its_way(&launches, &set.shape) >= needed {
            return None;
        }
        let sold_out = self.sold_out(set, &homeless, &launches);
        // Whether a promise has cost money shows only when it is kept or taken back.
        let is_open = !has_bought && self.pods.iter().any(|pod| pod.awaits_new_node());
        let said = || {
            self.spoken(set, &homeless)
                .or_else(|| self.silent(set, &homeless))
        };
        let mut refused = match (sold_out, said().filter(|_| !is_open)) {
            (Some(sold_out), Some(said)) => Refused {
                at: said.at.min(sold_out.at),
                ..sold_out
            },
            (sold_out, said) => sold_out.or(said)?,
        };
        let is_silence = homeless.iter().all(|pod| pod.notices.is_empty());
        let arrivals = self
            .fleet
            .all_nodes()
            .filter_map(|node| self.expected_until(node, set, is_silence));
        refused.at = arrivals.fold(refused.at, Moment::max);
        Some(refused)
    }

    /// Karpenter's launches keep failing. It may try another type or zone first.
    fn sold_out(
        &self,
        set: &PodSet,
        homeless: &[&Placeholder],
        launches: &[&Launch],
    ) -> Option<Refused> {
        let since = homeless.iter().map(|pod| pod.meta.created).min()?;
        let recent = || launches.iter().filter(|launch| launch.created >= since);
        let failed = recent().filter(|launch| launch.has_failed());
        let first = failed.min_by_key(|launch| launch.created)?;
        let successes = recent().filter(|launch| launch.has_machine());
        let last_news = successes
            .map(|launch| launch.created)
            .fold(first.created, Moment::max);
        let message = match &first.stage {
            LaunchStage::Failed(Some(words)) => {
                format!("NodePool {} launches no node: {words}", first.pool)
            }
            _ => format!("NodePool {} launches no node.", first.pool),
        };
        Some(Refused {
            at: last_news + self.patience,
            words: Some(Words {
                reason: STOCK_OUT.to_owned(),
                message,
            }),
            refusal: self.refusal(set, count(homeless), true),
        })
    }

    /// An autoscaler has said no.
    fn spoken(&self, set: &PodSet, homeless: &[&Placeholder]) -> Option<Refused> {
        // A pod that depends on where others land is refused until they have.
        if set.shape.depends_on_other_pods() {
            return None;
        }
        // Karpenter also refuses the pods that another autoscaler is to serve.
        let is_for_karpenter = !self.fleet.pools_for(&set.shape).is_empty();
        let counts =
            |notice: &&Notice| !notice.is_karpenters || (is_for_karpenter && !notice.suits_no_pool);
        let stuck = || homeless.iter().filter(|pod| !pod.is_promised());
        let refusals = stuck().flat_map(|pod| &pod.notices).filter(counts);
        let first = refusals.min_by_key(|notice| notice.at)?;
        // Karpenter's Events for the pods that it accepts are rate-limited, and its refusals are not.
        let missing: Vec<_> = stuck()
            .filter(|pod| !pod.notices.is_empty())
            .copied()
            .collect();
        Some(Refused {
            at: self.stands_at(first),
            words: Some(first.words.clone()),
            refusal: self.refusal(set, count(&missing), true),
        })
    }

    fn stands_at(&self, refusal: &Notice) -> Moment {
        // Until a node is launched, Karpenter counts the largest type that it might be against the limit.
        if refusal.is_karpenters && self.pods.iter().any(|pod| pod.awaits_new_node()) {
            return refusal.at + self.patience;
        }
        let mut unheard = self.pods.clone();
        unheard.retain(|pod| pod.node.is_none() && pod.notices.is_empty());
        if unheard.is_empty() {
            return Moment::default();
        }
        if refusal.is_karpenters {
            return refusal.at + LAST_EVENTS;
        }
        let notices = self.pods.iter().flat_map(|pod| &pod.notices);
        let latest = notices
            .map(|notice| notice.at)
            .fold(refusal.at, Moment::max);
        latest + LAST_EVENTS + EACH_EVENT * count(&unheard)
    }

    /// Silence is the answer of fixed nodes, once nothing else moves.
    fn silent(&self, set: &PodSet, homeless: &[&Placeholder]) -> Option<Refused> {
        if self.pods.iter().any(|pod| self.may_move(pod)) {
            return None;
        }
        let moves = self.pods.iter().map(|pod| pod.moved_at());
        let notice = homeless.iter().find_map(|pod| pod.notices.first());
        let words = notice.map(|notice| notice.words.clone());
        Some(Refused {
            at: moves.fold(self.request.asked_at, Moment::max) + self.patience,
            words: words.or_else(|| homeless.first()?.trouble.clone()),
            refusal: self.refusal(set, count(homeless), notice.is_some()),
        })
    }

    fn may_move(&self, pod: &Placeholder) -> bool {
        if pod.stage != Stage::Unschedulable || pod.is_promised() {
            return pod.stage != Stage::Running;
        }
        // Karpenter is silent only about pods that it accepts. Cluster Autoscaler is about those
        // that it counts on a node that is on its way.
        let is_served = |set: &PodSet| {
            set.shape_id == pod.shape_id
                && (self.was_promised_a_node(set) || !self.fleet.pools_for(&set.shape).is_empty())
        };
        let has_not_refused = pod.notices.iter().all(|notice| notice.is_karpenters);
        (has_not_refused && self.fleet.node_groups.are_growing)
            || (pod.notices.is_empty() && self.pod_sets.iter().any(is_served))
    }

    /// Until when a new node may yet take such a pod. Cluster Autoscaler allows for one that is
    /// booting, and without the cloud's GPU label not for one that lacks its driver.
    fn expected_until(&self, node: &Node, set: &PodSet, is_silence: bool) -> Option<Moment> {
        let shape = &set.shape;
        if !node.has_labels_for(shape) || !shape.tolerates(&node.taints) || node.is_cordoned() {
            return None;
        }
        // With no sign that it is meant for such pods, a node that lacks their accelerator has none.
        let is_meant = self.was_promised_a_node(set)
            || !node.taints.is_empty()
            || !shape.required_labels().is_empty();
        let is_to_come =
            (is_meant && !node.is_of_kind_for(shape)) || (is_silence && !node.is_usable());
        if is_to_come && node.history.usage == Usage::Nothing {
            return Some(node.created + self.patience * LONGEST_BOOT);
        }
        // The scheduler backs off for up to ten seconds, which is a sixth of the default patience.
        node.admits(shape)
            .then(|| node.history.improved_at + self.patience / 6)
    }

    fn refusal(&self, set: &PodSet, missing: u32, has_autoscaler: bool) -> Homeless {
        Homeless {
            shape_id: set.shape_id.clone(),
            missing,
            kept_nodes_busy: has_autoscaler && self.pods.iter().any(|pod| pod.node.is_some()),
        }
    }
}

fn count(pods: &[&Placeholder]) -> u32 {
    pods.len().to_count()
}

/// How much of its scarcest resource the machines that are booting were launched for.
fn on_its_way(launches: &[&Launch], shape: &Shape) -> Quantity {
    let booting = launches
        .iter()
        .filter(|launch| launch.stage == LaunchStage::Launched);
    booting
        .map(|launch| launch.requests.get(shape.scarcest_resource()))
        .sum()
}
