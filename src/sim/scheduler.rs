//! The scheduler and the kubelet. The scheduler spreads, preempts, and knows nothing of bookings.

use serde_json::Value;

use super::autoscaler::VENDOR;
use super::cloud::{Health, Machine, node_name, node_number};
use super::layout::{BALLOON, Occupant, Who, priority_of};
use super::pools::Need;
use super::promises;
use super::world::World;
use crate::ledger::Usage;
use crate::model::request::Words;
use crate::model::shape::Shape;
use crate::provision::reserve::Placeholder;
use crate::provision::reserve::Stage;
use crate::ray::pod::{Pod, Progress};

/// A pod that wants a node.
struct Candidate<'a> {
    who: Who,
    need: Need,
    priority: i64,
    preempts: bool,
    lease: Option<&'a String>,
    nominated: Option<u32>,
    pinned: Option<u32>,
}

/// A node, and whom to evict from it.
struct Choice {
    node: u32,
    victims: Vec<Occupant>,
}

impl World {
    fn candidate<'a>(&self, who: Who, shape: &Shape) -> Candidate<'a> {
        Candidate {
            who,
            need: Need::of(shape),
            priority: priority_of(shape),
            preempts: shape
                .priority_class()
                .is_none_or(|class| class == "p2" && self.env.urgent_preempts),
            lease: None,
            nominated: None,
            pinned: None,
        }
    }

    fn choose(&self, pod: &Candidate, occupants: &[Occupant]) -> Option<Choice> {
        // A nomination keeps room only from pods of no higher priority.
        let counts = |other: &&Occupant| {
            other.who != pod.who && (!other.is_nominated || other.priority >= pod.priority)
        };
        let free = self.free_room(occupants.iter().filter(counts));
        let is_open = |(machine, _): &(&Machine, _)| {
            machine.health == Health::Ready
                && machine.lease.as_ref() == pod.lease
                && pod.pinned.is_none_or(|only| only == machine.number)
                && self.groups[machine.group].suits(pod.need)
        };
        let open = || {
            self.machines
                .iter()
                .zip(free.iter().copied())
                .filter(is_open)
        };
        let fitting = open().filter(|(_, free)| pod.need.load.fits_in(*free));
        if let Some((machine, _)) =
            fitting.max_by_key(|(machine, free)| (Some(machine.number) == pod.nominated, free.cpu))
        {
            return Some(Choice {
                node: machine.number,
                victims: Vec::new(),
            });
        }
        let with_victims = |(machine, mut free): (&Machine, super::pools::Load)| {
            let mut lower = occupants.to_vec();
            lower.retain(|other| {
                other.node == machine.number && other.priority < pod.priority && !other.is_nominated
            });
            lower.sort_by_key(|other| other.priority);
            let is_needed = |victim: &Occupant| {
                let lacks_room = !pod.need.load.fits_in(free);
                free = free + victim.load;
                lacks_room
            };
            lower.retain(is_needed);
            pod.need.load.fits_in(free).then_some(Choice {
                node: machine.number,
                victims: lower,
            })
        };
        open()
            .filter(|_| pod.preempts)
            .filter_map(with_victims)
            .min_by_key(|choice| choice.victims.len())
    }

    /// Victims go at once.
    fn evict(&mut self, by: Who, mut victims: Vec<Occupant>) {
        if victims
            .iter()
            .any(|victim| victim.priority != BALLOON && !matches!(victim.who, Who::Placeholder(..)))
        {
            promises::on_eviction(self, by);
        }
        victims.sort_by_key(|victim| match victim.who {
            Who::Pod(_, position) | Who::Placeholder(_, position) | Who::Stranger(position) => {
                std::cmp::Reverse(position)
            }
        });
        for victim in victims {
            let (id, name) = match victim.who {
                Who::Stranger(position) => {
                    self.strangers[position].node = None;
                    continue;
                }
                Who::Pod(id, position) => (
                    id,
                    self.sites[id]
                        .objects
                        .pods
                        .remove(position)
                        .meta
                        .name
                        .clone(),
                ),
                Who::Placeholder(id, position) => (
                    id,
                    self.sites[id]
                        .objects
                        .placeholders
                        .remove(position)
                        .meta
                        .name
                        .clone(),
                ),
            };
            self.sites[id].commit(&mut self.env, format!("{name} is evicted by {by:?}"));
        }
    }

    fn is_up(&self, node: Option<&String>) -> bool {
        node.and_then(|name| self.machine(node_number(name)))
            .is_some_and(Machine::is_up)
    }

    fn node_for(&self, id: usize, position: usize, occupants: &[Occupant]) -> Option<Choice> {
        let pod = &self.sites[id].objects.pods[position];
        let lease = pod
            .consumes
            .as_ref()
            .filter(|consumes| consumes.class == VENDOR);
        let candidate = Candidate {
            lease: lease.map(|consumes| &consumes.request),
            nominated: pod.node.as_deref().map(node_number),
            ..self.candidate(Who::Pod(id, position), pod.footprint.as_shape())
        };
        self.choose(&candidate, occupants)
    }

    /// Takes one pod of the cluster one step. Returns whether any could move.
    pub fn move_pod(&mut self, id: usize) -> bool {
        let pods = &self.sites[id].objects.pods;
        let is_pending = |pod: &Pod| !pod.is_bound() && !pod.is_gated();
        let occupants = if pods.iter().any(|pod| is_pending(pod)) {
            self.occupants()
        } else {
            Vec::new()
        };
        let can_move = |position: &usize| match &pods[*position] {
            pod if is_pending(pod) => {
                pod.node.is_some() || self.node_for(id, *position, &occupants).is_some()
            }
            pod => {
                (pod.progress == Progress::Bound || pod.meta.deleting)
                    && (pod.node.is_none() || self.is_up(pod.node.as_ref()))
            }
        };
        let movable: Vec<usize> = (0..pods.len()).filter(can_move).collect();
        let Some(position) = self.env.rng.choice(movable) else {
            if pods.iter().any(|pod| is_pending(pod)) {
                self.share_purchases();
            }
            return false;
        };
        let pod = pods[position].clone();
        let name = &pod.meta.name;
        if pod.meta.deleting {
            self.sites[id].objects.pods.remove(position);
            return self.sites[id].commit(&mut self.env, format!("{name} is gone"));
        }
        let (progress, node) = if pod.is_bound() {
            (Progress::Placed, pod.node.clone())
        } else if let Some(Choice { node, victims }) = self.node_for(id, position, &occupants) {
            self.evict(Who::Pod(id, position), victims);
            self.env.note_usage(node, Usage::Work);
            (Progress::Bound, Some(node_name(node)))
        } else {
            // An attempt that fails drops the nomination.
            (Progress::Unbound, None)
        };
        let line = format!("{name} is {progress:?} on {node:?}");
        let (site, now) = (&mut self.sites[id], self.env.now);
        site.change_pod(&mut self.env, &pod.meta.uid, |pod| {
            pod.started = (progress == Progress::Placed).then_some(now);
            (pod.progress, pod.node) = (progress, node)
        });
        if progress == Progress::Placed {
            site.start_containers(&mut self.env, &pod.meta.uid);
        }
        if progress != Progress::Unbound {
            let on_nodes = site
                .objects
                .pods
                .iter()
                .filter(|other| other.group == pod.group && other.is_bound())
                .count();
            let most = site.notes.most_placed.entry(pod.group.clone()).or_default();
            *most = on_nodes.max(*most);
            site.running_since.get_or_insert(self.env.now);
        }
        site.commit(&mut self.env, line)
    }

    /// The same for a placeholder.
    pub fn move_placeholder(&mut self, id: usize) -> bool {
        let draw = self.env.rng.usize(..);
        let site = &self.sites[id];
        let pods = &site.objects.placeholders;
        if pods.iter().all(|pod| pod.stage == Stage::Running) {
            return false;
        }
        let (occupants, copies) = (self.occupants(), site.objects.copied_claim_templates());
        let node_for = |position: usize| {
            let shape = pods[position].footprint.as_shape();
            let only = shape
                .required("nodeAffinity")
                .pointer("/nodeSelectorTerms/0/matchFields/0/values/0");
            let candidate = Candidate {
                pinned: only.and_then(Value::as_str).map(node_number),
                ..self.candidate(Who::Placeholder(id, position), shape)
            };
            self.choose(&candidate, &occupants)
        };
        let can_move = |position: &usize| match (&pods[*position], pods[*position].stage) {
            (pod, Stage::New) => site.notes.claimed[&pod.meta.name]
                .iter()
                .all(|name| copies.contains_key(name)),
            (_, Stage::Unschedulable) => node_for(*position).is_some(),
            (pod, Stage::Starting) => {
                self.is_up(pod.node.as_ref())
                    && !(self.env.pause_is_missing && pod.trouble.is_some())
            }
            (_, Stage::Running | Stage::Expired | Stage::Failed) => false,
        };
        let movable: Vec<usize> = (0..pods.len()).filter(can_move).collect();
        let Some(first) = movable.first() else {
            return false;
        };
        // Those that were made first are tried first, unless they have been refused before.
        let position = if pods[*first].stage == Stage::New {
            *first
        } else {
            movable[draw % movable.len()]
        };
        let mut new = Placeholder::clone(&pods[position]);
        if new.stage == Stage::Starting {
            new.started.get_or_insert(self.env.now.whole_seconds());
            new.trouble = self.env.pause_is_missing.then(|| Words {
                reason: "ErrImagePull".into(),
                message: String::new(),
            });
            new.stage = if self.env.pause_is_missing {
                Stage::Starting
            } else {
                Stage::Running
            };
        } else if let Some(Choice { node, victims }) = node_for(position) {
            self.evict(Who::Placeholder(id, position), victims);
            self.env.note_usage(node, Usage::Placeholders);
            self.sites[id].notes.has_had_room(&new.request, &self.env);
            (new.stage, new.node) = (Stage::Starting, Some(node_name(node)));
        } else {
            self.share_purchases();
            new.stage = Stage::Unschedulable;
        }
        let name = new.meta.name.clone();
        self.sites[id].change_placeholder(&mut self.env, &name, |pod| *pod = new)
    }

    /// Gives a stranger that waits a node. None of them preempts, or has nodes bought.
    pub fn move_stranger(&mut self) -> bool {
        if self
            .strangers
            .iter()
            .all(|stranger| stranger.node.is_some())
        {
            return false;
        }
        let occupants = self.occupants();
        let found = (0..self.strangers.len()).find_map(|position| {
            let stranger =
                Some(&self.strangers[position]).filter(|stranger| stranger.node.is_none())?;
            let candidate = Candidate {
                who: Who::Stranger(position),
                need: Need {
                    pool: stranger.pool,
                    zone: None,
                    load: stranger.load,
                },
                priority: if stranger.is_balloon { BALLOON } else { 0 },
                preempts: false,
                lease: None,
                nominated: None,
                pinned: None,
            };
            Some((position, self.choose(&candidate, &occupants)?.node))
        });
        let Some((position, node)) = found else {
            return false;
        };
        self.strangers[position].node = Some(node);
        self.env.note_usage(node, Usage::Work);
        self.env
            .log("stranger", format!("{:?}", self.strangers[position]));
        true
    }
}
