//! `Take`: no node can be bought for an upgrade, and it fits once some old workers are gone.

use std::collections::BTreeMap;

use super::{Closed, Outcome, Walk};
use crate::model::request::Eviction;
use crate::schedule::market::Bid;
use crate::schedule::old_cluster::{OldCluster, OldReplica, names};
use crate::schedule::pack::{Task, are_none};
use crate::schedule::room::{Hold, Horizon};
use crate::schedule::verdict::{Cause, Seating, Verdict};
use crate::schedule::want::{Demand, Want, Way};

/// Nobody is evicted for pods whose fit the ledger cannot foresee.
fn old_cluster(want: &Want) -> Option<&OldCluster> {
    want.old_cluster.as_ref().filter(|_| want.means.is_exact)
}

fn task(demands: &[Demand], horizon: Horizon) -> Task<'_> {
    Task::new(demands).within(horizon, Eviction::Balloons)
}

impl<'a> Walk<'a> {
    pub(super) fn take(&mut self, want: &'a Want, ways: &[&'a Way]) -> Option<Outcome> {
        // Two rounds of one cluster would count on the same allowance.
        let old = old_cluster(want)
            .filter(|_| !want.has_evicted && !self.taking.contains(&want.cluster))?;
        let may_evict = old.allows_any() && (old.is_counted_on || self.is_buying_in_vain(want));
        let has_spare_room = self.survey.ledger.spare_room.contains_key(&want.cluster);
        let outcome = self.with_spare_room(want, |walk| {
            let mut open = ways.iter().filter(|_| may_evict || has_spare_room);
            let taken = open.find_map(|way| walk.take_in_domain(want, way, old, may_evict));
            let mut ways = want.ways_to_buy_in().iter().filter(|_| may_evict);
            taken.or_else(|| ways.find_map(|way| walk.buy_a_part(want, way, old)))
        })?;
        self.taking.insert(&want.cluster);
        Some(outcome)
    }

    fn take_in_domain(
        &mut self,
        want: &'a Want,
        way: &'a Way,
        old: &OldCluster,
        may_evict: bool,
    ) -> Option<Outcome> {
        if !self.can_measure(want, way) || self.is_closed(want, way, Closed::Everything) {
            return None;
        }
        // Its head takes a node that can be bought before it takes a worker.
        let contested: Vec<Demand> = way.contested().cloned().collect();
        [&contested, &way.demands].into_iter().find_map(|demands| {
            let victims = self.packer.victims(old, task(demands, Horizon::Soon))?;
            if old.exceeded(&victims).is_some() || !(may_evict || victims.is_empty()) {
                return None;
            }
            self.packer.vacate(&victims, 1);
            let outcome = self
                .seat_in_their_place(want, way, &victims)
                .or_else(|| self.buy_the_rest(want, way));
            self.packer.vacate(&victims, -1);
            outcome
        })
    }

    fn seat_in_their_place(
        &mut self,
        want: &'a Want,
        way: &'a Way,
        victims: &[&OldReplica],
    ) -> Option<Outcome> {
        let Some(packing) = self.packer.whole(task(&way.demands, Horizon::Now)) else {
            let packing = self.packer.whole(task(&way.demands, Horizon::Soon))?;
            return Some(self.hold(want, way, &packing, Cause::Leaving));
        };
        let none = vec![0; way.demands.len()];
        let bid = Bid::new(want, way, &none);
        let seating = Seating {
            is_binding: true,
            ..self.seat(bid, &packing)
        };
        Some(Outcome::Go(Verdict::Take(seating, names(victims))))
    }

    /// Asks for the pods without accelerators alone, unless those have been refused too.
    fn buy_the_rest(&mut self, want: &'a Want, way: &'a Way) -> Option<Outcome> {
        let mut missing = self.missing(want, task(&way.demands, Horizon::Now));
        let is_due = way
            .refusal
            .as_ref()
            .is_some_and(|refusal| refusal.is_due(self.now));
        for (demand, pods) in way.demands.iter().zip(&mut missing) {
            if demand.is_contested {
                *pods = 0;
            } else if *pods > 0 && !is_due && way.ceiling_of(demand).is_some() {
                return None;
            }
        }
        let bid = Bid::new(want, way, &missing);
        if !want.means.buys_nodes || are_none(&missing) || self.limits.exceeded(bid).is_some() {
            return None;
        }
        Some(Outcome::Go(Verdict::Buy(Seating {
            domain: way.domain.clone(),
            deferred: way
                .contested()
                .map(|demand| demand.shape_id.clone())
                .collect(),
            ceilings: self.market.ceilings(bid),
            ..Seating::default()
        })))
    }

    /// A pool that cannot grow by the whole cluster may yet grow by what the old workers' room leaves lacking.
    fn buy_a_part(&mut self, want: &'a Want, way: &'a Way, old: &OldCluster) -> Option<Outcome> {
        let now = task(&way.demands, Horizon::Now);
        let contested: Vec<Demand> = way.contested().cloned().collect();
        let victims = self
            .packer
            .allowed_victims(old, task(&contested, Horizon::Now));
        let without_them = self.missing(want, now);
        self.packer.vacate(&victims, 1);
        let missing = self.missing(want, now);
        self.packer.vacate(&victims, -1);
        let (mut spared, mut deferred) = (BTreeMap::new(), Vec::new());
        for ((demand, all), rest) in way.demands.iter().zip(without_them).zip(&missing) {
            match all.saturating_sub(*rest) {
                0 => {}
                _ if *rest == 0 => deferred.push(demand.shape_id.clone()),
                pods => _ = spared.insert(demand.shape_id.clone(), pods),
            }
        }
        let bid = Bid::new(want, way, &missing);
        if spared.is_empty() || !want.means.buys_nodes || self.obstacle(bid).is_some() {
            return None;
        }
        let Outcome::Go(Verdict::Buy(seating)) = self.grant_turn(want, way, &missing) else {
            return None;
        };
        deferred.extend(self.postponed(bid));
        Some(Outcome::Go(Verdict::Buy(Seating {
            deferred,
            spared,
            ..seating
        })))
    }

    /// The old workers that would have to go, whether they may or not.
    pub(super) fn would_take(&mut self, want: &'a Want, cause: &Cause) -> Option<Vec<String>> {
        let old =
            old_cluster(want).filter(|_| matches!(cause, Cause::Refused | Cause::Limit(_)))?;
        let ways: Vec<&Way> = want
            .ways
            .iter()
            .filter(|way| self.can_measure(want, way))
            .collect();
        self.with_spare_room(want, |walk| {
            let of_way = |way: &Way| {
                let contested: Vec<Demand> = way.contested().cloned().collect();
                Some(names(
                    &walk.packer.victims(old, task(&contested, Horizon::Soon))?,
                ))
            };
            ways.into_iter().filter_map(of_way).min_by_key(Vec::len)
        })
    }

    /// Those that it may take once all that can end has ended. Room is collected for the rest.
    pub(super) fn will_take(&mut self, want: &'a Want, task: Task) -> Vec<&'a OldReplica> {
        let old = old_cluster(want).filter(|old| old.allows_any() && self.is_buying_in_vain(want));
        let allowed = |old: &'a OldCluster| {
            self.packer
                .victims(old, task)
                .filter(|victims| old.exceeded(victims).is_none())
        };
        old.and_then(allowed).unwrap_or_default()
    }

    /// What earlier steps have left over is kept from all other rounds.
    fn with_spare_room<T>(&mut self, want: &Want, look: impl FnOnce(&mut Self) -> T) -> T {
        let spare = self.survey.ledger.spare_room.get(&want.cluster);
        let hold = |walk: &mut Self, times: i64| {
            for (node, room) in spare.into_iter().flatten() {
                walk.packer.take_on(node, room, times, Hold::Kept);
            }
        };
        hold(self, -1);
        let seen = look(self);
        hold(self, 1);
        seen
    }
}
