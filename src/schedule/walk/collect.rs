//! `Collect`: later rounds keep off the few nodes that are nearest to having room, and can come to have it.

use std::sync::Arc;

use super::{Closed, Outcome, Walk};
use crate::ledger::{Load, Stay};
use crate::model::request::Eviction;
use crate::model::time::Moment;
use crate::schedule::Pace;
use crate::schedule::market::{Bid, Outlook};
use crate::schedule::pack::{Packing, Task, are_none};
use crate::schedule::room::{Hold, Horizon};
use crate::schedule::verdict::Cause;
use crate::schedule::want::{Demand, Want, Way};

/// Where a round would be, once all that can end has ended.
pub(super) struct Prospect<'a> {
    way: &'a Way,
    packing: Packing,
    /// Whether it buys now, or would still have to.
    needs_to_buy: bool,
    /// For each demand, how many pods count on nodes that are to be bought back.
    on_new_nodes: Vec<u32>,
}

impl<'a> Walk<'a> {
    /// Takes what came of trying to buy.
    pub(super) fn collect(&mut self, want: &'a Want, bought: Outcome) -> Outcome {
        let is_asking = matches!(
            bought,
            Outcome::Go(_) | Outcome::Short(Cause::Turn | Cause::Leaving, _)
        );
        let Some(prospect) = self.prospect(want, is_asking) else {
            return bought;
        };
        let closed = if want.is_strict() {
            Some(Closed::Everything)
        } else {
            prospect.needs_to_buy.then_some(Closed::Buying)
        };
        self.limits
            .count_as_ordered(prospect.way, &prospect.on_new_nodes);
        let mut nodes = Vec::new();
        for (demand, sites) in prospect
            .way
            .demands
            .iter()
            .zip(&prospect.packing)
            .filter(|(demand, _)| demand.is_contested)
        {
            for site in sites {
                self.packer.take_one(demand, *site, 1, Hold::Kept);
                self.watched.insert(*site);
                self.tentative.push((demand, *site));
                nodes.push(self.survey.sites[*site].node.name.clone());
            }
            let until = sites
                .iter()
                .filter_map(|site| self.last_end(*site, demand))
                .max();
            for rival in self.survey.rivals(self.survey.territory_of(demand)) {
                self.collecting.insert(*rival);
                self.collected
                    .entry(*rival)
                    .or_insert((&want.cluster, until));
                if let Some(closed) = closed.max(self.closed.get(rival).copied()) {
                    self.closed.insert(*rival, closed);
                }
            }
        }
        nodes.sort_unstable();
        nodes.dedup();
        match bought {
            Outcome::Short(cause, _) => Outcome::Short(cause, nodes),
            asks => asks,
        }
    }

    /// When the last pod in its way there is no longer waited for.
    fn last_end(&self, site: usize, demand: &Demand) -> Option<Moment> {
        let resource = self.survey.territory(demand).resource;
        let end = |(stay, load): &(Stay, Arc<Load>)| match stay {
            Stay::Ending(until) if !load.resources.get(resource).is_zero() => Some(*until),
            _ => self.survey.ledger.offers.get(load.ended.as_ref()?).copied(),
        };
        self.survey.sites[site]
            .pods
            .iter()
            .filter_map(end)
            .max()
            .filter(|end| self.now < *end)
    }

    /// `None` if the round is to collect nothing.
    pub(super) fn prospect(&mut self, want: &'a Want, is_asking: bool) -> Option<Prospect<'a>> {
        want.ways
            .iter()
            .find_map(|way| self.prospect_in(want, way, is_asking))
    }

    /// `None` if the round could not start there, or lacks something other than what its rivals hold.
    fn prospect_in(
        &mut self,
        want: &'a Want,
        way: &'a Way,
        is_asking: bool,
    ) -> Option<Prospect<'a>> {
        // The first to collect is the next to start. Others would idle more nodes, and start no sooner.
        if way
            .contested()
            .any(|demand| self.collecting.contains(&self.survey.territory_of(demand)))
        {
            return None;
        }
        let task = Task {
            pods: |demand| demand.count,
            ..Task::new(&way.demands)
        }
        .within(Horizon::Eventually, Eviction::Balloons);
        let victims = self.will_take(want, task);
        self.packer.vacate(&victims, 1);
        let is_proved = want.means.has_placeholders || !victims.is_empty();
        let prospect = self.prospect_of(want, way, task, is_asking, is_proved);
        self.packer.vacate(&victims, -1);
        prospect
    }

    /// `is_proved` says that it needs no autoscaler's word for room that is there.
    fn prospect_of(
        &mut self,
        want: &'a Want,
        way: &'a Way,
        task: Task,
        is_asking: bool,
        is_proved: bool,
    ) -> Option<Prospect<'a>> {
        let missing = self.missing(want, task);
        let bid = Bid {
            want,
            way,
            missing: &missing,
            horizon: Horizon::Eventually,
        };
        let fits = are_none(&missing);
        let has_means = fits || want.means.buys_nodes || !self.can_measure(want, way);
        let is_sure = fits && want.means.is_exact && is_proved;
        let has_hope = is_sure || self.market.outlook(bid) == Outlook::Open;
        if !has_means || !has_hope || self.limits.exceeded(bid).is_some() {
            return None;
        }
        // An ended job yields only to a round that then fits, so not to one that must also buy.
        let awaits_only_offers = !fits
            && !is_asking
            && !self.survey.ledger.offers.is_empty()
            && self.missing(want, task.within(Horizon::Yielded, Eviction::Balloons)) == missing
            && self.missing(want, task.within(Horizon::Soon, Eviction::Balloons)) != missing;
        if awaits_only_offers {
            return None;
        }
        // A round that cannot be had although its accelerators are there gains nothing by more.
        let contested: Vec<_> = way.contested().cloned().collect();
        if !is_asking && are_none(&self.missing(want, Task::new(&contested))) {
            return None;
        }
        let short = way
            .demands
            .iter()
            .zip(&missing)
            .filter(|(demand, pods)| demand.is_contested && **pods > 0);
        let lacks_nodes = short.clone().next().is_some();
        // There are nodes enough, too few of them can become empty, and nothing shows that more can be had.
        let is_in_vain = |(demand, pods): (&Demand, &u32)| {
            let has_pools = !self.survey.territory(demand).pools.is_empty();
            self.is_measured(want, demand)
                && !has_pools
                && self.survey.slots_when_empty(demand) >= demand.count
                && self.headroom(way, demand) < *pods
        };
        if short.clone().any(is_in_vain) {
            return None;
        }
        let mut packing = self
            .packer
            .whole(task)
            .unwrap_or_else(|| self.packer.part(task));
        if want.means.pace == Pace::Queued {
            packing.iter_mut().for_each(Vec::clear);
        }
        let mut on_new_nodes = vec![0; missing.len()];
        if !is_asking && let Some((position, pods)) = self.part_to_buy_back(want, way) {
            on_new_nodes[position] = pods;
            // The seats that are furthest from free come last.
            packing[position].truncate((way.demands[position].count - pods) as usize);
        }
        Some(Prospect {
            way,
            packing,
            needs_to_buy: is_asking || lacks_nodes || !are_none(&on_new_nodes),
            on_new_nodes,
        })
    }

    /// For how many such pods the pool can grow, by its NodePools' limits or else by the most that it has had.
    fn headroom(&self, way: &Way, demand: &Demand) -> u32 {
        let territory = self.survey.territory(demand);
        let had = way.ceiling_of(demand).map(|ceiling| ceiling.capacity);
        let most = territory.limit(territory.resource).or(had);
        most.unwrap_or_default()
            .minus(territory.capacity)
            .how_many(demand.each)
    }

    /// An autoscaler removes a collected node once it is empty. The room to buy it back is then the emptiest of
    /// all. Returns the position of a demand of which only a part can be bought, and that part.
    fn part_to_buy_back(&mut self, want: &Want, way: &Way) -> Option<(usize, u32)> {
        if !want.means.buys_nodes || self.is_closed(want, way, Closed::Buying) {
            return None;
        }
        let missing = self.missing_pods(want, way);
        let mut demands = way.demands.iter().enumerate();
        let (position, demand) =
            demands.find(|(position, demand)| demand.is_contested && missing[*position] > 0)?;
        let most = self.headroom(way, demand).min(missing[position]);
        let can_buy = |pods: &u32| {
            let mut part = vec![0; missing.len()];
            part[position] = *pods;
            let outlook = self.outlook_of(Bid::new(want, way, &part));
            matches!(outlook, Outlook::Open | Outlook::Crowded)
        };
        let pods = (1..=most).rev().find(can_buy)?;
        (pods < missing[position]).then_some((position, pods))
    }
}
