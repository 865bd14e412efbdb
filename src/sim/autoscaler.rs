//! The autoscaler: it grants what fits beside the pods and the bookings.

use std::sync::Arc;
use std::time::Duration;

use super::room::Room;
use super::site::Site;
use super::world::{Env, World};
use crate::backend::RequestObject;
use crate::model::request::{Answer, Words};
use crate::model::time::Moment;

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

    fn room_for(&self, request: &RequestObject) -> Room {
        let pod_sets = self.notes.requests[&request.meta.name].pod_sets.iter();
        pod_sets
            .map(|(shape, count)| Room::of(shape, (*count).into()))
            .sum()
    }

    fn granted(&self) -> impl Iterator<Item = &Arc<RequestObject>> {
        self.objects
            .requests
            .iter()
            .filter(|request| request.answer == Answer::Granted)
    }
}

impl World {
    /// A booking counts in full until it goes, also when its pods have their nodes.
    pub fn room_taken(&self) -> Room {
        let bookings = self
            .sites
            .iter()
            .flat_map(|site| site.granted().map(|request| site.room_for(request)));
        bookings.chain([self.room_in_use()]).sum()
    }

    pub fn has_room_for(&self, id: usize, request: &RequestObject) -> bool {
        self.sites[id]
            .room_for(request)
            .fits(self.room_taken(), self.pools)
    }

    /// Answers one request. It never looks at a refused one again: raygate must ask afresh.
    pub fn autoscaler(&mut self, id: usize) -> bool {
        for request in self.sites[id].objects.requests.clone() {
            if !request.answer.is_pending() {
                continue;
            }
            let answer = if self.has_room_for(id, &request) {
                Answer::Granted
            } else {
                no_room(&request)
            };
            if answer != request.answer {
                return self.sites[id].answer(&mut self.env, &request.meta.name, answer, "");
            }
        }
        false
    }

    /// Ends the bookings that have run out. Returns when the next one does.
    pub fn let_bookings_lapse(&mut self) -> Option<Moment> {
        let mut ends = Vec::new();
        for site in &mut self.sites {
            for request in site.granted().cloned().collect::<Vec<_>>() {
                let name = &request.meta.name;
                let end = site.notes.requests[name].granted_at.unwrap() + BOOKING;
                if end <= self.env.now {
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
