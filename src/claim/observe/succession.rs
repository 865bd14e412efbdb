//! The two clusters of a RayService's upgrade. Both decide by this one view, so they agree on who has what.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::claim::snapshot::Snapshot;
use crate::model::Count;
use crate::model::claim::{Role, State};
use crate::model::round::{Released, ReleasedRound};
use crate::model::upgrade::{Taken, Upgrade};
use crate::ray::cluster::{Cluster, Group};
use crate::ray::pod::Pod;
use crate::ray::service::Service;
use crate::schedule::quota::Peer;

pub struct Succession<'a> {
    pub upgrade: Cow<'a, Upgrade>,
    pub service: &'a Service,
    pub old: &'a Cluster,
    old_pods: &'a [Arc<Pod>],
    old_state: Option<&'a State>,
    pub new: &'a Cluster,
    new_pods: &'a [Arc<Pod>],
    pub new_state: Option<&'a State>,
}

/// The cluster that this one is to replace, or was.
pub fn active_sibling(snapshot: &Snapshot) -> Option<&Peer> {
    let active = snapshot.lineage.service()?.active.as_ref()?;
    snapshot
        .siblings
        .iter()
        .find(|sibling| sibling.cluster.meta.name == *active)
}

impl<'a> Succession<'a> {
    /// As the new cluster sees it in that state. `None` unless it is, or was, to replace the active one.
    pub fn of_new(snapshot: &'a Snapshot, state: Option<&'a State>) -> Option<Self> {
        let (service, old) = (snapshot.lineage.service()?, active_sibling(snapshot)?);
        let stored = state.and_then(|state| state.upgrade.as_ref());
        let stored = stored.filter(|upgrade| upgrade.from == old.cluster.meta.name);
        let capacity = service.active_capacity.unwrap_or(100);
        // Until a worker is taken or the capacity is lowered, the old cluster may still be scaled.
        let upgrade = match stored.filter(|upgrade| !upgrade.taken.is_empty() || capacity < 100) {
            Some(upgrade) => Cow::Borrowed(upgrade),
            None if snapshot.lineage.role() == Some(Role::Pending) => {
                Cow::Owned(begin(old, capacity))
            }
            None => return None,
        };
        Some(Self {
            upgrade,
            service,
            old: &old.cluster,
            old_pods: &old.pods,
            old_state: old.claim.stored().map(|status| &status.state),
            new: &snapshot.lineage.cluster,
            new_pods: &snapshot.pods,
            new_state: state,
        })
    }

    /// As the active cluster sees it: one for each cluster that has taken some of its workers.
    pub fn of_old(snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        let (lineage, old) = (&snapshot.lineage, &snapshot.lineage.cluster);
        snapshot.siblings.iter().filter_map(move |new| {
            let state = &new.claim.stored()?.state;
            let upgrade = state
                .upgrade
                .as_ref()
                .filter(|upgrade| upgrade.from == old.meta.name && !upgrade.taken.is_empty())?;
            let service = lineage
                .service()
                .filter(|_| lineage.role() == Some(Role::Active))?;
            Some(Self {
                upgrade: Cow::Borrowed(upgrade),
                service,
                old,
                old_pods: &snapshot.pods,
                old_state: snapshot
                    .claim
                    .as_ref()
                    .and_then(|claim| claim.stored())
                    .map(|status| &status.state),
                new: &new.cluster,
                new_pods: &new.pods,
                new_state: Some(state),
            })
        })
    }

    pub fn is_abandoned(&self) -> bool {
        self.service.pending.as_ref() != Some(&self.new.meta.name)
    }

    /// Whether the new cluster may keep what it has taken.
    pub fn stands(&self) -> bool {
        !self.is_abandoned() && self.upgrade.halt.is_none()
    }

    pub fn old_workers(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.old_pods
            .iter()
            .filter(|pod| pod.is_live() && !pod.is_head())
    }

    pub fn new_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.new_pods.iter().filter(|pod| pod.is_live())
    }

    /// Those that are past the gate, and that nobody is about to remove.
    pub fn staying(&self) -> Vec<&'a Arc<Pod>> {
        let taken: BTreeSet<&str> = self
            .upgrade
            .taken
            .iter()
            .map(|taken| taken.uid.as_str())
            .collect();
        let is_wanted = |pod: &Pod| {
            self.old
                .group(pod.group.as_deref())
                .is_some_and(|group| !group.workers_to_delete.contains(&pod.meta.name))
        };
        let stays = |pod: &&Arc<Pod>| {
            !pod.is_gated() && is_wanted(pod) && !(self.stands() && taken.contains(pod.short_uid()))
        };
        self.old_workers().filter(stays).collect()
    }

    /// For each group, its available workers less those that it has a use for, if the `leaving` ones go.
    /// Workers that it has gained since the upgrade began are no surplus.
    pub fn balances(&self, leaving: &[String]) -> BTreeMap<&'a str, i64> {
        let mut staying = self.staying();
        staying.retain(|pod| pod.is_available() && !leaving.contains(&pod.meta.name));
        let balance = |(name, group): (&'a str, &Group)| {
            let had = *self.upgrade.had.get(name)?;
            let has = count(staying.iter().filter(|pod| pod.group == group.name));
            Some((
                name,
                i64::from(has.min(had)) - i64::from(self.wanted_in(name, group)),
            ))
        };
        self.groups().filter_map(balance).collect()
    }

    /// What `maxUnavailable` limits. One group's surplus makes up for nothing in another.
    pub fn lacking(&self, leaving: &[String]) -> u32 {
        let shortfalls = self.balances(leaving).into_values();
        shortfalls
            .map(|balance| u32::try_from(-balance).unwrap_or_default())
            .sum()
    }

    fn groups(&self) -> impl Iterator<Item = (&'a str, &'a Group)> + use<'a> {
        self.old
            .groups
            .iter()
            .filter_map(|group| Some((group.name.as_deref()?, group)))
    }

    /// Ray's autoscaler does not give up a worker that has yet to join, so `replicas` may lag behind the target capacity for an hour.
    fn wanted_in(&self, name: &str, group: &Group) -> u32 {
        let share = self
            .upgrade
            .share_of(name, self.service.active_capacity.unwrap_or(100));
        share.min(group.pods.to_count())
    }

    /// How many workers the old cluster has a use for.
    pub fn wanted(&self) -> u32 {
        self.groups()
            .map(|(name, group)| self.wanted_in(name, group))
            .sum()
    }

    /// The taken workers that it still has a use for, and whose place no replacement has. The latest come first.
    pub fn owed(&self) -> Vec<&Taken> {
        let mut present = self.staying();
        present.extend(self.old_workers().filter(|pod| pod.is_gated()));
        present.retain(|pod| pod.node.is_some());
        let mut owed = Vec::new();
        for (name, group) in self.groups() {
            let mut own: Vec<&Arc<Pod>> = present
                .iter()
                .copied()
                .filter(|pod| pod.group == group.name)
                .collect();
            let lacks = self
                .wanted_in(name, group)
                .saturating_sub(count(own.iter()));
            let is_vacant = |taken: &&Taken| {
                let is_heir = |pod: &mut &Arc<Pod>| {
                    pod.node.as_ref() == Some(&taken.node)
                        && pod.started.is_none_or(|at| at > taken.at)
                };
                (self.stands() || self.has_left(taken))
                    && own.extract_if(.., is_heir).next().is_none()
            };
            owed.extend(
                self.upgrade
                    .taken_from(name)
                    .rev()
                    .filter(is_vacant)
                    .take(lacks as usize),
            );
        }
        owed
    }

    /// The owed workers whose room is held: until their replacements are back, or have had to ask.
    pub fn awaited(&self) -> Vec<&Taken> {
        let has_had_to_ask = |taken: &Taken| {
            self.old_state
                .is_some_and(|old| old.has_had_to_ask(Some(&taken.group)))
        };
        let mut owed = self.owed();
        owed.retain(|taken| {
            self.stands() || !(has_had_to_ask(taken) || self.old.replica_failure().is_some())
        });
        owed
    }

    /// Its pod, while that is still on its node.
    pub fn victim(&self, taken: &Taken) -> Option<&'a Arc<Pod>> {
        self.old_pods
            .iter()
            .find(|pod| pod.short_uid() == taken.uid && pod.holds_node())
    }

    pub fn is_taking(&self) -> bool {
        self.upgrade
            .taken
            .iter()
            .any(|taken| self.victim(taken).is_some())
    }

    pub fn has_left(&self, taken: &Taken) -> bool {
        self.victim(taken).is_none_or(|pod| !pod.is_live())
    }

    /// By group, how many old workers may be past the gate. Ray's autoscaler adds a lost worker to `replicas` again, and that is no growth.
    pub fn caps(&self) -> BTreeMap<&'a str, usize> {
        let cap = |(name, group): (&'a str, &Group)| {
            let taken = Some(count(self.upgrade.taken_from(name))).filter(|taken| *taken > 0)?;
            let left = self.upgrade.had.get(name)?.saturating_sub(taken);
            Some((name, left.min(self.wanted_in(name, group)) as usize))
        };
        self.groups().filter_map(cap).collect()
    }

    /// The replacement of each owed worker that has one, with that worker's node.
    pub fn replacements(&self) -> Vec<(&'a Arc<Pod>, &str)> {
        let mut gated: Vec<&Arc<Pod>> = self
            .old_workers()
            .filter(|pod| pod.is_gated() && pod.node.is_none())
            .collect();
        gated.sort_by_key(|pod| (pod.meta.created, &pod.meta.name));
        let gone = self.owed().into_iter().filter(|taken| self.has_left(taken));
        gone.filter_map(|taken| {
            let newest = gated
                .iter()
                .rposition(|pod| pod.group.as_ref() == Some(&taken.group))?;
            Some((gated.remove(newest), taken.node.as_str()))
        })
        .collect()
    }

    /// The new cluster's pods that go if the room goes back. Those that take traffic stay.
    pub fn on_trial(&self) -> Vec<&'a Arc<Pod>> {
        let owed_nodes: BTreeSet<&String> =
            self.owed().into_iter().map(|taken| &taken.node).collect();
        let is_on_trial = |pod: &Pod| {
            let serves = pod.started.is_some_and(|at| {
                self.service
                    .traffic_moved_at
                    .is_none_or(|moved| at <= moved)
            });
            let has_owed_room = pod
                .node
                .as_ref()
                .is_some_and(|node| owed_nodes.contains(node));
            self.is_abandoned()
                || !self.service.pending_has_traffic
                || (has_owed_room && !serves && !pod.is_head())
        };
        self.new_pods().filter(|pod| is_on_trial(pod)).collect()
    }

    /// The new cluster's pods that are to make way for the old one, and have yet to.
    pub fn giving_way(&self) -> Vec<&'a Arc<Pod>> {
        let rounds = self.new_state.into_iter().flat_map(|state| &state.released);
        let rounds = rounds.filter(|round| matches!(round.state, Released::GivingBack(_)));
        let chosen: BTreeSet<&str> = rounds.flat_map(ReleasedRound::chosen).collect();
        let goes = |pod: &Pod| {
            self.is_abandoned() || pod.meta.deleting || chosen.contains(pod.short_uid())
        };
        let has_room = |pod: &Pod| pod.takes_room() || (pod.is_live() && !pod.is_gated());
        let is_due = !self.stands() && !self.upgrade.taken.is_empty();
        self.new_pods
            .iter()
            .filter(|pod| is_due && has_room(pod) && (goes(pod) || pod.is_gated()))
            .collect()
    }
}

/// Workers that the old cluster has lost count. Those of a scale-up that still waits do not.
fn begin(old: &Peer, capacity: u32) -> Upgrade {
    let size = |group: &Group| {
        let name = group.name.clone()?;
        let has = count(
            old.pods
                .iter()
                .filter(|pod| pod.group == group.name && pod.is_live() && !pod.is_gated()),
        );
        let had = old
            .claim
            .stored()
            .map_or(0, |status| status.state.had(&name));
        Some((name, has.max(had).min(group.pods.try_into().ok()?)))
    };
    Upgrade {
        from: old.cluster.meta.name.clone(),
        had: old.cluster.groups.iter().filter_map(size).collect(),
        had_at: capacity,
        ..Upgrade::default()
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().to_count()
}
