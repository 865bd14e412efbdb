//! `Place`: the round fits on nodes that exist, at once or when others have gone.

use super::{Closed, Outcome, Walk};
use crate::model::meta::Key;
use crate::model::request::Eviction;
use crate::schedule::market::{Bid, Outlook};
use crate::schedule::pack::{Packing, Task};
use crate::schedule::room::{Hold, Horizon, View};
use crate::schedule::verdict::{Cause, Seating, Verdict};
use crate::schedule::want::{Want, Way};

impl<'a> Walk<'a> {
    /// `None` if it does not.
    pub(super) fn place(&mut self, want: &'a Want) -> Option<Outcome> {
        let present = &want.ways[0];
        if !want.is_committed() && !self.keeps_its_seats(present) {
            return Some(Outcome::Held(Cause::Behind));
        }
        let outcome = self.find_room(want);
        if !want.is_committed() {
            // Until it buys, rounds that fit may have what its placeholders hold.
            self.take_seats(present, -1, Hold::Coming);
            // No autoscaler sees a placeholder that has yet to bind, and it would grant a later round that room.
            self.take_seats(present, outcome.is_some().into(), Hold::Kept);
        }
        outcome
    }

    /// From the room that is cheapest to have to the dearest.
    fn find_room(&mut self, want: &'a Want) -> Option<Outcome> {
        let mut ways: Vec<&Way> = want.ways.iter().collect();
        for eviction in [Eviction::Nobody, Eviction::Balloons] {
            if let Some(outcome) = self.try_each(want, &ways, Horizon::Now, eviction) {
                return Some(outcome);
            }
        }
        // Where it fits now it has been refused. More room there would only idle.
        ways.retain(|way| {
            self.packer
                .whole(Task::new(&way.demands).within(Horizon::Now, Eviction::Balloons))
                .is_none()
        });
        let may_take_offers = !want.is_committed() && !self.survey.ledger.offers.is_empty();
        let offered = if may_take_offers { &ways[..] } else { &[] };
        self.try_each(want, &ways, Horizon::Soon, Eviction::Balloons)
            .or_else(|| self.try_each(want, offered, Horizon::Yielded, Eviction::Balloons))
            // An upgrade takes its own old workers before anybody's work.
            .or_else(|| self.take(want, &ways))
            .or_else(|| self.try_each(want, &ways, Horizon::Now, Eviction::Work))
    }

    fn try_each(
        &mut self,
        want: &'a Want,
        ways: &[&'a Way],
        horizon: Horizon,
        eviction: Eviction,
    ) -> Option<Outcome> {
        let task = |way: &'a Way| Task::new(&way.demands).within(horizon, eviction);
        ways.iter()
            .find_map(|way| self.try_to_place(want, way, task(way)))
    }

    fn try_to_place(&mut self, want: &'a Want, way: &'a Way, task: Task) -> Option<Outcome> {
        let is_seated = way.demands.iter().all(|demand| demand.unseated() == 0);
        let is_known = self.can_measure(want, way) && (want.means.is_exact || !want.is_committed());
        if self.is_closed(want, way, Closed::Everything) || !(is_seated || is_known) {
            return None;
        }
        let mut packing = self.packer.whole(task)?;
        let (means, none) = (&want.means, vec![0; way.demands.len()]);
        let bid = Bid::new(want, way, &none);
        let is_proved = means.is_exact && means.has_placeholders && !means.has_preferences;
        // Only a pinned placeholder shows at once whether the ledger is right. No refusal speaks of room that is to come.
        let is_to_come = task.horizon != Horizon::Now;
        let outlook = if is_proved || (is_to_come && means.is_exact) || want.is_under_way() {
            Outlook::Open
        } else {
            self.market.own_outlook(bid)
        };
        if outlook == Outlook::Refused
            || (task.eviction == Eviction::Work && !want.has_evicted && !self.cannot_buy(want))
        {
            return None;
        }
        // It fits beside what is booked, and a booking is of no particular node.
        let could_trespass = !is_seated
            && way
                .contested()
                .any(|demand| self.could_trespass(demand, Horizon::Autoscaler));
        if could_trespass && !means.is_exact && !want.is_committed() {
            return None;
        }
        if is_to_come {
            let held = self.hold(want, way, &packing, Cause::Leaving);
            self.take_offers(way, &packing);
            return Some(held);
        }
        if !want.is_under_way() {
            if outlook == Outlook::Crowded || !self.ration.allows(want, true) {
                return Some(self.hold(want, way, &packing, Cause::Turn));
            }
            self.ration.count(want, true);
        }
        if let Some(running) = &want.service_nodes {
            let workers = way.demands.iter().filter(|demand| !demand.is_head);
            let taken = workers
                .flat_map(|demand| demand.held.iter().chain(&demand.pinned))
                .chain(running);
            self.packer
                .keep_apart(task, &mut packing, &taken.collect::<Vec<_>>());
        }
        let must_steer = could_trespass || task.eviction != Eviction::Nobody;
        Some(Outcome::Go(Verdict::Place(Seating {
            is_binding: means.is_exact && (must_steer || !means.has_preferences),
            eviction: task.eviction,
            ..self.seat(bid, &packing)
        })))
    }

    /// Names the ended jobs on those of the round's nodes that have too little without them.
    fn take_offers(&mut self, way: &Way, packing: &Packing) {
        let survey = self.survey;
        let free = self.packer.room.free(View::SOON);
        let is_offered = |cluster: &&Key| {
            survey
                .ledger
                .offers
                .get(cluster)
                .is_some_and(|from| *from <= self.now)
        };
        for (demand, sites) in way.demands.iter().zip(packing) {
            let load = &survey.kind(demand).load;
            let is_overfull = |site: &&usize| {
                load.iter()
                    .any(|(column, _)| free.amount(**site, *column) < 0)
            };
            let pods = sites
                .iter()
                .filter(is_overfull)
                .flat_map(|site| survey.sites[*site].pods);
            let ended = pods.filter_map(|(_, load)| load.ended.as_ref());
            self.yielding.extend(ended.filter(is_offered).cloned());
        }
    }

    pub(super) fn hold(
        &mut self,
        want: &Want,
        way: &'a Way,
        packing: &Packing,
        cause: Cause,
    ) -> Outcome {
        // Room that is being left passes straight to it, so others are told nothing new.
        if cause != Cause::Leaving {
            self.count_as_tentative(want, way, packing);
        }
        self.take_room(want, way, packing);
        Outcome::Held(cause)
    }
}
