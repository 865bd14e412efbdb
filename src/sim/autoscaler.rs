//! The autoscaler: it grants what fits beside the pods and the bookings.

use std::sync::Arc;
use std::time::Duration;

use super::site::Site;
use super::world::{Env, PACING, World};
use crate::model::request::{Answer, Words};
use crate::model::time::Moment;
use crate::provision::RequestObject;
use crate::sim::Weather;
use crate::sim::cloud::{Health, Machine, Supply};
use crate::sim::layout::{Layout, Occupant};
use crate::sim::pools::{Need, Pool};
use crate::sim::site::Purchase;

pub const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
pub const RESERVE: &str = "reserve";
pub const AUTO: &str = "auto";
pub const VENDOR: &str = "queue.example.com";

const BOOKING: Duration = Duration::from_mins(10);

impl Site {
    /// Always true.
    pub fn answer(&mut self, env: &mut Env, name: &str, answer: Answer, reason: &str) -> bool {
        let found = self
            .objects
            .requests
            .iter_mut()
            .find(|request| request.meta.name == name);
        let request = Arc::make_mut(found.unwrap());
        request.answer = answer;
        request.words = Some(Words {
            reason: reason.into(),
            message: String::new(),
        });
        if answer == Answer::Granted {
            self.notes.requests.get_mut(name).unwrap().granted_at = Some(env.now);
        }
        self.commit(env, format!("{name} is {answer:?} {reason}"))
    }

    pub fn needs_of(&self, request: &RequestObject) -> Vec<Need> {
        let pod_sets = self.notes.requests[&request.meta.name].pod_sets.iter();
        pod_sets
            .flat_map(|(shape, count)| vec![Need::of(shape); *count as usize])
            .collect()
    }

    pub fn granted(&self) -> impl Iterator<Item = &Arc<RequestObject>> {
        self.objects
            .requests
            .iter()
            .filter(|request| request.answer == Answer::Granted)
    }
}

impl World {
    /// A booking counts in full until it goes, also when its pods have their nodes.
    pub fn layout_with_bookings(&self, counts: impl Fn(&Occupant) -> bool) -> Layout<'_> {
        let mut layout = self.layout(counts);
        for site in &self.sites {
            for request in site.granted().filter(|request| request.class != VENDOR) {
                site.needs_of(request)
                    .into_iter()
                    .for_each(|need| _ = layout.place(need));
            }
        }
        layout
    }

    /// The group of each node that a grant would buy. `None` if there is no room.
    fn purchase_for(&self, id: usize, request: &RequestObject) -> Option<Vec<usize>> {
        let mut layout = self.layout_with_bookings(|_| true);
        if request.class == VENDOR {
            layout.bins.clear();
            // A vendor has nodes to sell where no autoscaler runs.
            layout.growth = (0..self.groups.len())
                .map(|group| self.groups[group].max.saturating_sub(self.busy_in(group)))
                .collect();
        }
        let mut homeless = self.sites[id].needs_of(request);
        homeless.retain(|need| !layout.place(*need));
        let Some(first) = homeless.first() else {
            return Some(Vec::new());
        };
        // A vendor's grant means that its nodes are there.
        let supply = self.supply_of(first.pool);
        if request.class == CHECK_CAPACITY
            || supply == Supply::Refused
            || (request.class == VENDOR && supply == Supply::Promised)
        {
            return None;
        }
        // One group must take all that is left.
        layout.groups_for(*first).find_map(|group| {
            let mut alone = layout.clone();
            alone.growth = (0..self.groups.len())
                .map(|other| {
                    if other == group {
                        layout.growth[group]
                    } else {
                        0
                    }
                })
                .collect();
            alone
                .place_all(&homeless)
                .then(|| vec![group; alone.bins.len() - layout.bins.len()])
        })
    }

    /// How many of its nodes a vendor cannot sell.
    fn busy_in(&self, group: usize) -> usize {
        let occupants = self.occupants();
        let is_busy = |machine: &&Machine| {
            let is_used = occupants
                .iter()
                .any(|occupant| occupant.node == machine.number);
            machine.lease.is_some() || (is_used && self.env.weather != Weather::Plenty)
        };
        self.machines
            .iter()
            .filter(|machine| machine.group == group)
            .filter(is_busy)
            .count()
    }

    pub fn supply_of(&self, pool: Pool) -> Supply {
        if pool == Pool::Cpu {
            Supply::Delivered
        } else {
            self.env.supply
        }
    }

    /// Returns whether there was room.
    pub fn try_to_grant(&mut self, id: usize, request: &RequestObject) -> bool {
        let Some(groups) = self.purchase_for(id, request) else {
            return false;
        };
        let name = &request.meta.name;
        // A grant does not say that it bought nothing, and a zone may be left before any node shows it.
        let is_in_doubt =
            groups.is_empty() || (self.env.has_zones && self.groups[groups[0]].pool == Pool::Cpu);
        self.sites[id]
            .notes
            .at_risk
            .extend(is_in_doubt.then(|| name.clone()));
        for group in groups {
            self.buy(id, name, group, |machine| {
                machine.lease = (request.class == VENDOR).then(|| name.clone())
            });
        }
        self.sites[id].notes.has_had_room(name, &self.env);
        self.sites[id].answer(&mut self.env, name, Answer::Granted, "")
    }

    /// For a request of that cluster.
    pub fn buy(
        &mut self,
        id: usize,
        request: &str,
        group: usize,
        change: impl FnOnce(&mut Machine),
    ) {
        let (pool, now) = (self.groups[group].pool, self.env.now);
        let supply = self.supply_of(pool);
        if supply == Supply::Promised {
            return self.note_promise(id, request);
        }
        self.sites[id].notes.purchases.push(Purchase {
            request: request.to_owned(),
            pool,
            at: now,
        });
        let is_dead = supply == Supply::Dead || (supply == Supply::Short && self.env.one_in(3));
        self.add_machine(group, |machine| {
            if is_dead {
                machine.health = Health::Silent(now);
            }
            change(machine);
        });
        self.share_purchases();
    }

    /// With no right to read nodes, raygate cannot know that it is not kept.
    pub fn note_promise(&mut self, id: usize, request: &str) {
        self.sites[id]
            .notes
            .at_risk
            .extend((!self.shows_nodes).then(|| request.to_owned()));
    }

    /// A node has no owner. It is bought for every placeholder and released pod that waits for such a node.
    pub fn share_purchases(&mut self) {
        for site in &mut self.sites {
            let last_grant = site
                .notes
                .requests
                .iter()
                .max_by_key(|(_, record)| record.granted_at);
            let released = site
                .objects
                .live_pods()
                .filter(|pod| !pod.is_gated() && !pod.is_bound());
            let released = released.filter_map(|pod| {
                let (name, record) = last_grant?;
                Some((name, record.granted_at?, &pod.footprint))
            });
            let placeholders = site
                .objects
                .placeholders
                .iter()
                .filter(|pod| pod.node.is_none());
            for (request, since, footprint) in placeholders
                .map(|pod| (&pod.request, pod.meta.created, &pod.footprint))
                .chain(released)
            {
                let need = Need::of(footprint.as_shape());
                let is_for_it = |machine: &&Machine| {
                    (machine.created >= since.whole_seconds() || !machine.is_up())
                        && self.groups[machine.group].suits(need)
                };
                for machine in self.machines.iter().filter(is_for_it) {
                    site.notes.at_risk.insert(request.clone());
                    site.notes.has_met_crowded_nodes |= machine.is_crowded;
                }
            }
        }
    }

    /// Answers one request, unless it waits for its loop.
    pub fn autoscaler(&mut self, id: usize) -> bool {
        let requests = self.sites[id].objects.requests.clone();
        self.next_loop.is_none() && requests.iter().any(|request| self.answer(id, request))
    }

    /// It never looks at a refused request again: raygate must ask afresh.
    fn answer(&mut self, id: usize, request: &RequestObject) -> bool {
        if !request.answer.is_pending() {
            return false;
        }
        let refusal = no_room(request);
        self.try_to_grant(id, request)
            || (refusal != request.answer
                && self.sites[id].answer(&mut self.env, &request.meta.name, refusal, ""))
    }

    /// Each with its cluster.
    pub fn unanswered(&self) -> Vec<(usize, Arc<RequestObject>)> {
        let of_site = |id: usize| {
            let requests = self.sites[id].objects.requests.iter();
            requests
                .filter(|request| request.answer.is_pending())
                .map(move |request| (id, request.clone()))
        };
        self.ids().flat_map(of_site).collect()
    }

    /// Answers any one request if a loop is due. Returns when the next is, if there is work for it.
    pub fn let_the_autoscaler_loop(&mut self) -> Option<Moment> {
        let mut next = self.next_loop?;
        let unanswered = self.unanswered();
        if next <= self.env.now {
            next = self.env.now + PACING.interval;
            self.next_loop = Some(next);
            let (id, request) = self.env.rng.choice(&unanswered)?;
            self.answer(*id, request);
        }
        (!unanswered.is_empty()).then_some(next)
    }

    /// Ends the bookings that have run out. Returns when the next one does.
    pub fn let_bookings_lapse(&mut self) -> Option<Moment> {
        let mut ends = Vec::new();
        for site in &mut self.sites {
            for request in site.granted().cloned().collect::<Vec<_>>() {
                let name = &request.meta.name;
                let end = site.notes.requests[name].granted_at.unwrap() + BOOKING;
                if end <= self.env.now {
                    // It has kept its nodes from being removed.
                    site.notes.at_risk.insert(name.clone());
                    site.answer(&mut self.env, name, Answer::Lapsed, "");
                } else {
                    ends.push(end);
                }
            }
        }
        ends.into_iter().min()
    }
}

/// A vendor queues what upstream refuses.
pub fn no_room(request: &RequestObject) -> Answer {
    if request.class == VENDOR {
        Answer::Accepted
    } else {
        Answer::Refused
    }
}
