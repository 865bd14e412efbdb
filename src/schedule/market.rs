//! Whether buying is in vain: what refusals show, beside what others are asking for.

use std::sync::Arc;

use ahash::HashMap;

use super::room::Horizon;
use super::survey::{Site, Survey, Territory};
use super::want::{Demand, Means, Pace, Want, Way};
use crate::ledger::{Load, Stay};
use crate::model::quantity::Quantity;
use crate::model::refusal::Ceiling;
use crate::model::time::Moment;

/// A round in one domain, and for each demand how many pods the nodes that exist leave out.
#[derive(Clone, Copy)]
pub struct Bid<'b> {
    pub want: &'b Want,
    pub way: &'b Way,
    pub missing: &'b [u32],
    /// `Now` or `Eventually`.
    pub horizon: Horizon,
}

impl<'b> Bid<'b> {
    pub fn new(want: &'b Want, way: &'b Way, missing: &'b [u32]) -> Self {
        Self {
            want,
            way,
            missing,
            horizon: Horizon::Now,
        }
    }
}

/// The least is the most hopeful.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Outlook {
    Open,
    /// It has been refused, and the backoff is over.
    Due,
    /// It would be refused beside what other rounds are asking for.
    Crowded,
    Refused,
}

/// The lowest ceiling that some rounds of one class have met, for one kind of pod.
struct Lesson {
    kind: usize,
    ceiling: Ceiling,
    is_due: bool,
}

pub struct Market<'a> {
    survey: &'a Survey<'a>,
    now: Moment,
    /// By class and territory.
    lessons: HashMap<(&'a str, usize), Vec<Lesson>>,
    /// By territory, what the rounds that are under way add up to.
    busy: Vec<Quantity>,
    /// By territory and horizon.
    used: HashMap<(usize, Horizon), Quantity>,
}

impl<'a> Market<'a> {
    pub fn new(survey: &'a Survey<'a>, now: Moment) -> Self {
        Self {
            survey,
            now,
            lessons: HashMap::default(),
            busy: vec![Quantity::default(); survey.territories.len()],
            used: HashMap::default(),
        }
    }

    /// Lets a refusal speak for other rounds, if it was of one shape that lacked nodes.
    pub fn learn(&mut self, means: &'a Means, way: &'a Way) {
        let Some(refusal) = way
            .refusal
            .as_ref()
            .filter(|refusal| refusal.repeat_at.is_some())
        else {
            return;
        };
        let [ceiling] = &refusal.ceilings[..] else {
            return;
        };
        let Some(demand) = way
            .demands
            .iter()
            .find(|demand| demand.shape_id == ceiling.shape)
        else {
            return;
        };
        let kind = self.survey.kind_of(demand);
        let territory = self.survey.territory_of(demand);
        let seemed_to_fit = ceiling.too_much <= ceiling.capacity && means.pace != Pace::Queued;
        if seemed_to_fit || ceiling.is_passed(self.survey.territories[territory].capacity) {
            return;
        }
        let is_due = refusal.is_due(self.now);
        let lessons = self
            .lessons
            .entry((&means.class_key, territory))
            .or_default();
        match lessons
            .iter_mut()
            .find(|known| known.kind == kind && known.is_due == is_due)
        {
            Some(Lesson { ceiling: known, .. }) => {
                known.too_much = known.too_much.min(ceiling.too_much);
                known.lowest = known.lowest.min(ceiling.lowest);
            }
            None => lessons.push(Lesson {
                kind,
                ceiling: ceiling.clone(),
                is_due,
            }),
        }
    }

    pub fn count_as_busy(&mut self, way: &Way) {
        for demand in &way.demands {
            let busy = &mut self.busy[self.survey.territory_of(demand)];
            *busy = busy.plus(demand.amount());
        }
    }

    /// What other rounds that are under way may take of the same nodes.
    fn busy_beside(&self, bid: Bid, position: usize) -> Quantity {
        let demand = &bid.way.demands[position];
        let rivals = self.survey.rivals(self.survey.territory_of(demand));
        let all: Quantity = rivals.iter().map(|territory| self.busy[*territory]).sum();
        let own = bid
            .want
            .ways
            .iter()
            .take(usize::from(bid.want.is_under_way()))
            .flat_map(|way| &way.demands);
        let own = own.filter(|own| rivals.contains(&self.survey.territory_of(own)));
        let busy = all.minus(own.map(Demand::amount).sum());
        // The autoscaler spreads what it books. That may break up room which is whole again once their pods are packed.
        let is_at_risk = !busy.is_zero() && bid.missing[position] == 0;
        busy.plus(demand.each.times(is_at_risk.into()))
    }

    /// How large the pool must be, for one demand to fit.
    fn total(&mut self, bid: Bid, position: usize) -> Quantity {
        let demand = &bid.way.demands[position];
        let number = self.survey.territory_of(demand);
        let territory = &self.survey.territories[number];
        let missing = demand.each.times(bid.missing[position]);
        if territory.is_measured && bid.want.means.pace != Pace::Queued && !missing.is_zero() {
            return territory.capacity.plus(missing);
        }
        let used = || used(self.survey, territory, bid.horizon, self.now);
        let used = *self.used.entry((number, bid.horizon)).or_insert_with(used);
        let pods = if bid.horizon == Horizon::Now {
            demand.unseated()
        } else {
            demand.count
        };
        used.plus(demand.each.times(pods))
    }

    /// What a refusal of each demand would show.
    pub fn ceilings(&mut self, bid: Bid) -> Vec<Ceiling> {
        let ceiling = |(position, demand): (usize, &Demand)| {
            let too_much = self
                .total(bid, position)
                .plus(self.busy_beside(bid, position));
            let capacity = self.survey.territory(demand).capacity;
            let missing = demand
                .count
                .saturating_sub(self.survey.slots_when_empty(demand));
            let alone = if missing > 0 {
                capacity.plus(demand.each.times(missing))
            } else {
                demand.amount()
            };
            Ceiling {
                shape: demand.shape_id.clone(),
                too_much,
                lowest: too_much,
                alone,
                capacity,
            }
        };
        bid.way.demands.iter().enumerate().map(ceiling).collect()
    }

    fn under(&mut self, bid: Bid, position: usize, ceiling: &Ceiling, is_due: bool) -> Outlook {
        let total = self.total(bid, position);
        if bid.horizon == Horizon::Eventually {
            return if total < ceiling.lowest {
                Outlook::Open
            } else {
                Outlook::Refused
            };
        }
        let busy = self.busy_beside(bid, position);
        if total >= ceiling.too_much && !is_due {
            Outlook::Refused
        } else if total.plus(busy) < ceiling.too_much {
            Outlook::Open
        } else if busy.is_zero() {
            Outlook::Due
        } else {
            Outlook::Crowded
        }
    }

    /// By the round's own refusal. Of a request for several shapes, any may have been too much.
    pub fn own_outlook(&mut self, bid: Bid) -> Outlook {
        let Some(refusal) = &bid.way.refusal else {
            return Outlook::Open;
        };
        let (survey, is_due) = (self.survey, refusal.is_due(self.now));
        let of_ceiling = |ceiling: &Ceiling| {
            let position = bid
                .way
                .demands
                .iter()
                .position(|demand| demand.shape_id == ceiling.shape);
            let capacity = |position: usize| {
                survey.territories[survey.territory_of(&bid.way.demands[position])].capacity
            };
            let standing = position.filter(|position| !ceiling.is_passed(capacity(*position)));
            standing.map_or(Outlook::Open, |position| {
                self.under(bid, position, ceiling, is_due)
            })
        };
        // An earlier version did not store how much was refused.
        let lacks_nodes = bid.horizon == Horizon::Now && bid.missing.iter().any(|pods| *pods > 0);
        let unknown = if lacks_nodes && !is_due {
            Outlook::Refused
        } else {
            Outlook::Open
        };
        refusal
            .ceilings
            .iter()
            .map(of_ceiling)
            .min()
            .unwrap_or(unknown)
    }

    /// By that, and by the refusals of pods that were no larger.
    pub fn outlook(&mut self, bid: Bid) -> Outlook {
        let mut worst = self.own_outlook(bid);
        for (position, demand) in bid
            .way
            .demands
            .iter()
            .enumerate()
            .filter(|(position, _)| bid.missing[*position] > 0)
        {
            let own = self.survey.kind(demand);
            let is_within = |lesson: &&Lesson| {
                let mut load = self.survey.kinds[lesson.kind].load.iter();
                load.all(|(column, amount)| {
                    own.load
                        .iter()
                        .any(|own| own.0 == *column && own.1 >= *amount)
                })
            };
            let lessons = self
                .lessons
                .get(&(bid.want.means.class_key.as_str(), own.territory));
            let lessons = lessons.into_iter().flatten().filter(is_within);
            for (ceiling, is_due) in lessons
                .map(|lesson| (lesson.ceiling.clone(), lesson.is_due))
                .collect::<Vec<_>>()
            {
                worst = worst.max(self.under(bid, position, &ceiling, is_due));
            }
        }
        worst
    }
}

/// Of the territory's resource. With no node to go by, all pods count.
fn used(survey: &Survey, territory: &Territory, horizon: Horizon, now: Moment) -> Quantity {
    let counts = |stay: Stay| match stay {
        _ if horizon == Horizon::Now => true,
        Stay::Ending(until) => until <= now,
        other => other == Stay::Lasting,
    };
    let of_pods = |pods: &[(Stay, Arc<Load>)]| -> Quantity {
        let counted = pods.iter().filter(|(stay, _)| counts(*stay));
        counted
            .map(|(_, load)| load.resources.get(territory.resource))
            .sum()
    };
    if survey.fleet.nodes.is_none() {
        return survey
            .ledger
            .accounts
            .all()
            .map(|account| of_pods(&account.pods))
            .sum();
    }
    let column = survey.column(territory.resource).unwrap_or_default();
    let of_site = |site: &Site| match horizon {
        Horizon::Now => Quantity::from_thousandths(site.supply[column] - site.free[column]),
        _ => of_pods(site.pods),
    };
    territory
        .sites
        .iter()
        .map(|site| of_site(&survey.sites[*site]))
        .sum()
}
