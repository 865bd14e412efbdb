//! The scheduler and the kubelet. The scheduler knows nothing of bookings.

use std::sync::Arc;

use super::autoscaler::VENDOR;
use super::placeholders;
use super::room::Room;
use super::site::Site;
use super::world::{Weather, World};
use crate::backend::reserve::Stage;
use crate::model::request::{Answer, Consumes};
use crate::ray::pod::{Pod, Progress};

pub fn room_of(pod: &Pod) -> Room {
    Room::of(pod.footprint.as_shape(), 1)
}

impl Site {
    fn has_nodes_for(&self, consumes: &Consumes) -> bool {
        let Some(record) = self.notes.requests.get(&consumes.request) else {
            // A returning pod names no real request.
            return true;
        };
        let is_taken_back = self
            .objects
            .request(&consumes.request)
            .is_some_and(|request| request.answer == Answer::Revoked);
        let was_withdrawn =
            consumes.class == VENDOR && self.objects.request(&consumes.request).is_none();
        !record.is_hollow && !is_taken_back && !was_withdrawn
    }
}

impl World {
    pub fn room_in_use(&self) -> Room {
        if self.pools == Room::ENDLESS {
            return Room::default();
        }
        self.all_room_in_use()
    }

    pub fn all_room_in_use(&self) -> Room {
        let pods = self.sites.iter().flat_map(|site| &site.objects.pods);
        let pods = pods.filter(|pod| pod.holds_node() || pod.node.is_some());
        let held = self
            .sites
            .iter()
            .flat_map(|site| &site.objects.placeholders);
        let held = held.filter(|pod| matches!(pod.stage, Stage::Starting | Stage::Running));
        pods.map(|pod| room_of(pod))
            .chain(held.map(|pod| placeholders::room_of(pod)))
            .sum()
    }

    /// Takes one pod of the cluster one step. Returns whether any could move.
    pub fn nodes(&mut self, id: usize) -> bool {
        let in_use = self.room_in_use();
        let site = &mut self.sites[id];
        let gets_node = |pod: &Pod| {
            let is_sold_out = self.env.weather == Weather::StockOut
                && pod.footprint.as_shape().has_accelerators();
            !pod.is_gated()
                && !is_sold_out
                && (pod.node.is_some() || room_of(pod).fits(in_use, self.pools))
                && pod
                    .consumes
                    .as_ref()
                    .is_none_or(|consumes| site.has_nodes_for(consumes))
        };
        let can_move = |pod: &&Arc<Pod>| match pod.progress {
            Progress::Unbound => gets_node(pod),
            Progress::Bound => true,
            Progress::Placed | Progress::Finished => pod.meta.deleting,
        };
        let movable: Vec<Arc<Pod>> = site.objects.pods.iter().filter(can_move).cloned().collect();
        let Some(pod) = self.env.rng.choice(movable) else {
            return false;
        };
        let name = &pod.meta.name;
        if pod.meta.deleting {
            site.objects
                .pods
                .retain(|other| other.meta.uid != pod.meta.uid);
            return site.commit(&mut self.env, format!("{name} is gone"));
        }
        let progress = if pod.is_bound() {
            Progress::Placed
        } else {
            Progress::Bound
        };
        site.change_pod(&mut self.env, &pod.meta.uid, |pod| pod.progress = progress);
        let on_nodes = site
            .objects
            .pods
            .iter()
            .filter(|other| other.group == pod.group && other.is_bound())
            .count();
        let most = site.notes.most_placed.entry(pod.group.clone()).or_default();
        *most = on_nodes.max(*most);
        site.running_since.get_or_insert(self.env.now);
        site.commit(&mut self.env, format!("{name} is {progress:?}"))
    }
}
