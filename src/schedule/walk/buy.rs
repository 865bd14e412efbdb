//! `Buy`: the round asks an autoscaler for the part that is missing, unless that is in vain or out of turn.

use super::{Closed, Outcome, Walk};
use crate::model::quantity::Quantity;
use crate::model::request::Eviction;
use crate::schedule::market::{Bid, Outlook};
use crate::schedule::pack::{Task, are_none};
use crate::schedule::room::Horizon;
use crate::schedule::verdict::{Cause, Seating, Verdict};
use crate::schedule::want::{Want, Way};
use crate::schedule::{Demand, Pace};

impl<'a> Walk<'a> {
    pub(super) fn buy(&mut self, want: &'a Want) -> Outcome {
        if !want.is_committed() && !self.keeps_its_seats(&want.ways[0]) {
            return Outcome::Short(Cause::Behind, Vec::new());
        }
        let mut causes = Vec::new();
        for way in want.ways_to_buy_in() {
            let missing = self.missing_pods(want, way);
            match self.obstacle(Bid::new(want, way, &missing)) {
                Some(cause) => causes.push(cause),
                None => return self.grant_turn(want, way, &missing),
            }
        }
        let hope = |cause: &Cause| matches!(cause, Cause::Refused | Cause::Limit(_));
        Outcome::Short(
            causes
                .into_iter()
                .min_by_key(hope)
                .unwrap_or(Cause::Refused),
            Vec::new(),
        )
    }

    /// For each demand, how many pods need a new node. Balloons make way once the rest is there.
    pub(super) fn missing_pods(&mut self, want: &Want, way: &Way) -> Vec<u32> {
        self.missing(
            want,
            Task::new(&way.demands).within(Horizon::Now, Eviction::Balloons),
        )
    }

    /// Whether it has been refused in every domain, or would be.
    pub(super) fn cannot_buy(&mut self, want: &'a Want) -> bool {
        !want.is_under_way() && self.is_buying_in_vain(want)
    }

    pub(super) fn is_buying_in_vain(&mut self, want: &'a Want) -> bool {
        let is_in_vain = |outlook| matches!(outlook, Outlook::Due | Outlook::Refused);
        want.ways
            .iter()
            .all(|way| is_in_vain(self.outlook_or_limit(want, way)))
    }

    pub(super) fn outlook_or_limit(&mut self, want: &Want, way: &Way) -> Outlook {
        let missing = self.missing_pods(want, way);
        self.outlook_of(Bid::new(want, way, &missing))
    }

    pub(super) fn outlook_of(&mut self, bid: Bid) -> Outlook {
        match self.limits.exceeded(bid) {
            Some(_) => Outlook::Refused,
            None => self.market.outlook(bid),
        }
    }

    pub(super) fn obstacle(&mut self, bid: Bid<'_>) -> Option<Cause> {
        let Bid {
            want, way, missing, ..
        } = bid;
        let outlook = if want.is_under_way() {
            Outlook::Open
        } else {
            self.market.outlook(bid)
        };
        if want.is_committed() {
            // It keeps its grants, and may have been refused the rest.
            return (self.market.own_outlook(bid) == Outlook::Refused).then_some(Cause::Refused);
        }
        if let Some(limit) = self.limits.exceeded(bid) {
            return Some(Cause::Limit(limit));
        }
        if outlook == Outlook::Refused {
            return Some(Cause::Refused);
        }
        let is_measured = want.means.pace != Pace::Queued;
        let postponed = self.postponed(bid);
        let is_closed = self.is_closed(want, way, Closed::Buying);
        let could_trespass = |(demand, pods): (&Demand, &u32)| {
            let lacks_nodes = *pods > demand.promised && !postponed.contains(&demand.shape_id);
            let is_unsteered = lacks_nodes || (demand.is_contested && !want.means.is_exact);
            // A placeholder that is meant for a new node goes to the scheduler first.
            let horizon = if lacks_nodes && want.means.pace == Pace::AtOnce {
                Horizon::Scheduler
            } else {
                Horizon::Autoscaler
            };
            is_unsteered && self.could_trespass(demand, horizon)
        };
        if is_closed || (is_measured && way.demands.iter().zip(missing).any(could_trespass)) {
            return Some(Cause::Behind);
        }
        if want.is_under_way() {
            return None;
        }
        // A cluster's pods go one by one, and each would be worth a request.
        let task = Task::new(&way.demands);
        let soon = Task {
            horizon: Horizon::Soon,
            ..task
        };
        if is_measured
            && way.refusal.is_some()
            && self.packer.shortfall(soon) != self.packer.shortfall(task)
        {
            return Some(Cause::Leaving);
        }
        let is_being_asked = self
            .long_shots(want, way)
            .iter()
            .any(|shot| self.probes.contains(shot));
        (is_being_asked || outlook == Outlook::Crowded || !self.ration.allows(want, false))
            .then_some(Cause::Turn)
    }

    /// The territory and size of its pods for which one round asks at a time. Either their nodes are all too small, and
    /// larger ones are unlikely. Or their placeholders have been refused: those of several rounds would take each other's
    /// nodes, and no refusal would show how large the pool is.
    pub(super) fn long_shots(&self, want: &Want, way: &Way) -> Vec<(usize, Quantity)> {
        let survey = self.survey;
        let is_oversized = |demand: &Demand| {
            self.is_measured(want, demand)
                && !survey.territory(demand).sites.is_empty()
                && survey.slots_when_empty(demand) == 0
        };
        let was_refused =
            |demand: &Demand| want.means.pace == Pace::AtOnce && way.ceiling_of(demand).is_some();
        let unlikely = way
            .demands
            .iter()
            .filter(|demand| is_oversized(demand) || was_refused(demand));
        unlikely
            .map(|demand| (survey.territory_of(demand), demand.each))
            .collect()
    }

    /// The shapes that wait until an autoscaler has promised nodes for the others.
    pub(super) fn postponed(&self, bid: Bid) -> Vec<String> {
        let mut all = bid.way.demands.iter().zip(bid.missing);
        let must_buy = all.any(|(demand, pods)| {
            !demand.is_asked_last && self.is_measured(bid.want, demand) && *pods > demand.promised
        });
        let last = bid
            .way
            .demands
            .iter()
            .filter(|demand| demand.is_asked_last && must_buy);
        last.map(|demand| demand.shape_id.clone()).collect()
    }

    pub(super) fn grant_turn(&mut self, want: &'a Want, way: &'a Way, missing: &[u32]) -> Outcome {
        if !want.is_under_way() {
            self.ration.count(want, false);
            self.probes.extend(self.long_shots(want, way));
        }
        let means = &want.means;
        // Pods that the ledger misjudges may never take what it would give them.
        let takes_room = self.can_measure(want, way) && (means.is_exact || !want.is_committed());
        let bid = Bid::new(want, way, missing);
        let mut packing = vec![Vec::new(); missing.len()];
        if takes_room {
            packing = self.packer.part(Task::new(&way.demands));
        }
        let (mut deferred, unseated) = (
            self.postponed(bid),
            Task::new(&way.demands).missing(&packing),
        );
        for (position, demand) in way.demands.iter().enumerate() {
            let is_under_balloons = takes_room
                && unseated[position] > 0
                && missing[position] == 0
                && demand.evicts_below.is_some();
            if deferred.contains(&demand.shape_id) {
                packing[position].clear();
            } else if is_under_balloons && !are_none(missing) {
                deferred.push(demand.shape_id.clone());
            }
        }
        let seating = Seating {
            is_binding: takes_room && means.is_exact && !means.has_preferences,
            deferred,
            ..self.seat(bid, &packing)
        };
        self.count_as_tentative(want, way, &packing);
        // Where the ledger cannot tell, it takes the autoscaler's word.
        let is_promised = way.demands.iter().all(Demand::is_promised);
        let seems_to_fit = !self.can_measure(want, way) || are_none(missing);
        Outcome::Go(if is_promised && seems_to_fit {
            Verdict::Place(seating)
        } else {
            Verdict::Buy(seating)
        })
    }
}
