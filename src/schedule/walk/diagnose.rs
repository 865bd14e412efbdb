//! Why a round does not fit. No verdict depends on it.

use ahash::HashSet;

use super::{Outcome, Walk};
use crate::ledger::{Load, Stay, Use};
use crate::model::meta::Key;
use crate::model::quantity::Quantity;
use crate::model::request::Eviction;
use crate::model::time::Moment;
use crate::schedule::market::Outlook;
use crate::schedule::pack::{Packing, Task};
use crate::schedule::room::{Hold, Horizon, View};
use crate::schedule::verdict::{Cause, Holder, Lack, Place, Shortage, Verdict};
use crate::schedule::want::{Demand, Want, Way};

/// Of a pod's scarcest resource on one node, in thousandths.
pub(super) struct Shares {
    free: i64,
    ending: i64,
    /// By `Holder`.
    held: [i64; 3],
}

impl<'a> Walk<'a> {
    pub(super) fn count_as_tentative(&mut self, want: &Want, way: &'a Way, packing: &Packing) {
        for (demand, sites) in way
            .demands
            .iter()
            .zip(packing)
            .filter(|_| !want.is_committed())
        {
            self.tentative
                .extend(sites.iter().map(|site| (demand, *site)));
        }
    }

    /// What is only kept or asked for comes and goes, and must not change the amounts that others are told.
    pub(super) fn forget_the_tentative(
        &mut self,
        wants: &[&'a Want],
        outcomes: &[Option<Outcome>],
    ) {
        for (demand, site) in std::mem::take(&mut self.tentative) {
            self.packer.take_one(demand, site, -1, Hold::Kept);
        }
        for (want, outcome) in wants.iter().zip(outcomes) {
            let is_buying = matches!(outcome, Some(Outcome::Go(Verdict::Buy(seating))) if !seating.seats.is_empty());
            if is_buying && !want.is_committed() {
                self.take_seats(&want.ways[0], -1, Hold::Coming);
            }
        }
    }

    /// `ahead` are the clusters that come before it.
    pub(super) fn diagnose(
        &mut self,
        want: &'a Want,
        cause: &Cause,
        place: Place,
        ahead: &HashSet<&Key>,
    ) -> Option<Lack> {
        let survey = self.survey;
        let is_too_much = |demand: &Demand| survey.slots_when_empty(demand) < demand.count;
        // Its domains take turns at being the first. One that is large enough says what it waits for.
        let way = want.ways.iter().min_by_key(|way| {
            let name = way.domain.as_ref().map(|domain| &domain.value);
            (way.demands.iter().any(is_too_much), name)
        })?;
        let lack = |demand: &Demand, resource: &str, shortage| Lack {
            domain: way.domain.clone(),
            pods: demand.count,
            resource: resource.to_owned(),
            each: demand.load.get(resource),
            shortage,
        };
        if !self.can_measure(want, way) || !(place.is_near() || way.demands.iter().any(is_too_much))
        {
            return None;
        }
        let task = Task::new(&way.demands).within(Horizon::Soon, Eviction::Balloons);
        let short = way
            .demands
            .iter()
            .zip(self.packer.shortfall(task))
            .filter(|(_, pods)| *pods > 0);
        let short = short
            .map(|(demand, _)| demand)
            .min_by_key(|demand| !is_too_much(demand));
        let Some(demand) = short.filter(|_| self.outlook_or_limit(want, way) != Outlook::Open)
        else {
            let demand = way
                .contested()
                .next()
                .filter(|_| place.is_near() && *cause != Cause::Turn)?;
            let (first, until) = self.collected.get(&survey.territory_of(demand))?;
            let kept = lack(
                demand,
                demand.shape.scarcest_resource(),
                Shortage::Kept(*until),
            );
            return ahead.contains(first).then_some(kept);
        };

        let sites = &survey.territory(demand).sites;
        let largest = |resource: &str| {
            let supplies = sites
                .iter()
                .filter_map(|site| survey.sites[*site].node.supply(resource));
            supplies.max()
        };
        let scarcest = demand.shape.scarcest_resource();
        let slots = survey.slots_when_empty(demand);
        if slots == 0 {
            let mut names = [scarcest]
                .into_iter()
                .chain(demand.load.0.keys().map(String::as_str));
            let resource = names
                .find(|name| largest(name).is_some_and(|most| most < demand.load.get(name)))?;
            return Some(lack(
                demand,
                resource,
                Shortage::TooLarge(largest(resource)?),
            ));
        }
        let shortage = match (is_too_much(demand), place.is_near()) {
            (true, is_near) => Shortage::TooFewNodes(is_near.then_some(slots)),
            (false, true) => self.in_the_way(demand)?,
            (false, false) => return None,
        };
        Some(lack(demand, scarcest, shortage))
    }

    fn in_the_way(&mut self, demand: &Demand) -> Option<Shortage> {
        let kind = self.survey.kind(demand);
        let sites = &self.survey.territories[kind.territory].sites;
        let key = (
            kind.territory,
            kind.scarcest,
            demand.evicts_below.min(Some(0)),
        );
        if !self.shares.contains_key(&key) {
            let nodes = sites.iter().map(|site| self.shares(*site, demand));
            self.shares.insert(key, nodes.collect());
        }
        let nodes = &self.shares[&key];
        let (each, pods) = (demand.each.thousandths(), i64::from(demand.unseated()));
        let fits_with = |more: &dyn Fn(&Shares) -> i64| {
            nodes
                .iter()
                .map(|node| (node.free + more(node)) / each)
                .sum::<i64>()
                >= pods
        };
        let sum = |part: &dyn Fn(&Shares) -> i64| {
            Quantity::from_thousandths(nodes.iter().map(part).sum())
        };
        let free = sum(&|node| node.free);
        let held = |by: Holder| Shortage::Held {
            by,
            amount: sum(&|node| node.held[by as usize]),
            free,
        };

        if fits_with(&|_| 0) {
            return self
                .lacking_beside(demand)
                .map(|resource| Shortage::Beside(resource.to_owned()));
        }
        if !kind.has_accelerators {
            return Some(Shortage::Busy(None));
        }
        let idle = [Holder::EndedJobs, Holder::CannotRun];
        if let Some(by) = idle
            .into_iter()
            .find(|by| fits_with(&|node| node.held[*by as usize]))
        {
            return Some(held(by));
        }
        if !fits_with(&|node| node.ending + node.held[Holder::CannotRun as usize]) {
            let is_for_services = !fits_with(&|node| {
                node.ending + idle.iter().map(|by| node.held[*by as usize]).sum::<i64>()
            });
            return Some(held(if is_for_services {
                Holder::Lasting
            } else {
                Holder::EndedJobs
            }));
        }
        let most = Quantity::from_thousandths(nodes.iter().map(|node| node.free).max()?);
        Some(if free >= demand.each.times(demand.unseated()) {
            Shortage::Fragmented { free, most }
        } else {
            Shortage::Busy(Some(free))
        })
    }

    fn shares(&self, site: usize, demand: &Demand) -> Shares {
        let kind = self.survey.kind(demand);
        let resource = self.survey.columns[kind.scarcest];
        let mut free = self
            .packer
            .room
            .free(View::SOON)
            .amount(site, kind.scarcest);
        let mut held = [0; 3];
        for (stay, load) in self.survey.sites[site].pods {
            let amount = || load.resources.get(resource).thousandths();
            let is_going = matches!(stay, Stay::Leaving(_) | Stay::Placeholder);
            if !is_going && Some(load.priority) < demand.evicts_below.min(Some(0)) {
                free += amount();
            } else if let Some(by) = holder(*stay, load, self.now).filter(|_| !is_going) {
                held[by as usize] += amount();
            }
        }
        let free = free.max(0);
        let ending =
            self.survey.sites[site].supply[kind.scarcest] - free - held.iter().sum::<i64>();
        Shares {
            free,
            ending: ending.max(0),
            held,
        }
    }

    /// What the first node lacks that has more of the pods' scarcest resource than they can use there.
    fn lacking_beside(&self, demand: &Demand) -> Option<&'a str> {
        let (survey, free) = (self.survey, self.packer.room.free(View::SOON));
        let kind = survey.kind(demand);
        survey.territories[kind.territory]
            .sites
            .iter()
            .find_map(|site| {
                let by_scarcest = free.amount(*site, kind.scarcest) / demand.each.thousandths();
                let is_less = |(column, each): &&(usize, i64)| {
                    free.amount(*site, *column).max(0) / each < by_scarcest
                };
                Some(survey.columns[kind.load.iter().find(is_less)?.0])
            })
    }
}

fn holder(stay: Stay, load: &Load, now: Moment) -> Option<Holder> {
    match (stay, load.usage) {
        (_, Use::Ended) => Some(Holder::EndedJobs),
        (_, Use::CannotRun) => Some(Holder::CannotRun),
        (Stay::Ending(until), _) if now < until => None,
        _ => Some(Holder::Lasting),
    }
}
