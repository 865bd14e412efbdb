//! One pass over the wants: what is under way, then the turns of the rest, then their places.

mod buy;
mod collect;
mod diagnose;
mod place;
mod take;
mod turns;

use std::collections::BTreeSet;

use ahash::{HashMap, HashSet};

use super::limits::Limits;
use super::market::{Bid, Market};
use super::order::{Places, next_halving, order};
use super::pack::{Packer, Packing, Task, are_none};
use super::ration::Ration;
use super::room::{Hold, Horizon, Room, View};
use super::survey::Survey;
use super::verdict::{Cause, Seating, Verdict, Wait};
use super::want::{Demand, Footing, Pace, Want, Way};
use super::{Pacing, Plan};
use crate::ledger::Lodger;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::quantity::Quantity;
use crate::model::time::Moment;

struct Walk<'a> {
    survey: &'a Survey<'a>,
    packer: Packer<'a>,
    market: Market<'a>,
    limits: Limits<'a>,
    ration: Ration<'a>,
    /// By territory.
    closed: HashMap<usize, Closed>,
    /// The territories in which room is collected for a round of the present urgency.
    collecting: BTreeSet<usize>,
    /// The sites of which a verdict speaks.
    watched: BTreeSet<usize>,
    /// By territory, the first cluster for which room is collected there, and for how long at most.
    collected: HashMap<usize, (&'a Key, Option<Moment>)>,
    /// The room that is kept for rounds that have yet to fit: a pod on a site each.
    tentative: Vec<(&'a Demand, usize)>,
    /// By territory, column and the priority below which pods make way.
    shares: HashMap<(usize, usize, Option<i64>), Vec<diagnose::Shares>>,
    /// The long shots that a round is asking for.
    probes: BTreeSet<(usize, Quantity)>,
    yielding: BTreeSet<Key>,
    /// The clusters that take old workers in this pass.
    taking: BTreeSet<&'a Key>,
    pacing: Pacing,
    now: Moment,
}

/// What later rounds may not do there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closed {
    Buying,
    Everything,
}

/// A verdict before the places are counted.
enum Outcome {
    Go(Verdict),
    /// It has its room, and nothing more is to be done for it in this pass.
    Held(Cause),
    Short(Cause, Vec<String>),
}

pub fn run<'a>(
    survey: &'a Survey<'a>,
    wants: &[&'a Want],
    past: &'a [Want],
    pacing: Pacing,
    now: Moment,
) -> Plan {
    let mut walk = Walk {
        survey,
        packer: Packer::new(Room::new(survey, now)),
        market: Market::new(survey, now),
        limits: Limits::new(survey),
        ration: Ration::default(),
        closed: HashMap::default(),
        collecting: BTreeSet::new(),
        watched: BTreeSet::new(),
        collected: HashMap::default(),
        tentative: Vec::new(),
        shares: HashMap::default(),
        probes: BTreeSet::new(),
        yielding: BTreeSet::new(),
        taking: BTreeSet::new(),
        pacing,
        now,
    };
    let mut outcomes: Vec<Option<Outcome>> = wants.iter().map(|want| walk.take_in(want)).collect();
    for want in wants.iter().copied().chain(past) {
        want.ways.iter().for_each(|way| walk.learn(want, way));
    }
    walk.keep_vacancies(wants, &mut outcomes);

    let order = order(survey, wants, now);
    for want in wants {
        walk.has_passed(next_halving(want, now));
    }
    walk.take_turns(wants, &order, &mut outcomes);
    walk.finish(wants, &order, outcomes)
}

/// Whether it waits with placeholders. One keeps others off its room only once it is bound.
fn holds_by_placeholders(want: &Want) -> bool {
    want.means.has_placeholders && want.means.pace == Pace::AtOnce
}

impl<'a> Walk<'a> {
    fn has_passed(&mut self, moment: Moment) -> bool {
        self.packer.room.has_passed(moment)
    }

    fn learn(&mut self, want: &'a Want, way: &'a Way) {
        if let Some(repeat_at) = way.refusal.as_ref().and_then(|refusal| refusal.repeat_at) {
            self.has_passed(repeat_at);
            self.market.learn(&want.means, way);
        }
    }

    /// Whether nobody answers what it has asked since then. It goes on asking, and stands in nobody's way.
    fn is_ignored(&mut self, want: &Want, since: Moment) -> bool {
        want.means.pace != Pace::AtOnce && self.has_passed(since + self.pacing.patience)
    }

    /// Counts a round that is under way.
    fn take_in(&mut self, want: &'a Want) -> Option<Outcome> {
        let way = want.ways.first().filter(|_| want.is_under_way())?;
        if let Footing::Asking(since) = want.footing {
            if self.is_ignored(want, since) {
                let seating = Seating {
                    domain: way.domain.clone(),
                    ..Seating::default()
                };
                return Some(Outcome::Go(Verdict::Buy(seating)));
            }
            if !self.has_passed(since + self.pacing.few_loops()) {
                let fits = self.packer.fit_one_by_one(Task::new(&way.demands));
                self.ration.count(want, fits);
                self.probes.extend(self.long_shots(want, way));
            }
        } else {
            let unbound = if holds_by_placeholders(want) {
                Hold::Kept
            } else {
                Hold::Coming
            };
            self.take_seats(way, 1, unbound);
        }
        self.market.count_as_busy(way);
        None
    }

    /// Takes the room that its placeholders hold or are about to, or with -1 gives it back.
    fn take_seats(&mut self, way: &Way, times: i64, unbound: Hold) {
        for demand in &way.demands {
            let accounts = &self.survey.ledger.accounts;
            let is_counted = |position: usize| {
                demand
                    .nominees
                    .get(position)
                    .is_some_and(|pod| accounts.has(Kind::Pod, pod))
            };
            let coming = demand
                .pinned
                .iter()
                .enumerate()
                .filter(|(position, _)| !is_counted(*position));
            let seated = demand.held.iter().map(|node| (node, Hold::Seated));
            for (node, hold) in seated.chain(coming.map(|(_, node)| (node, unbound))) {
                if let Some(site) = self.survey.site(node) {
                    self.packer.take_one(demand, site, times, hold);
                }
            }
        }
    }

    /// The autoscaler keeps others off the room of the pods that it has answered for. The scheduler does not.
    fn take_room(&mut self, want: &Want, way: &Way, packing: &Packing) {
        let has_bookings = want.is_committed() && !holds_by_placeholders(want);
        for (demand, sites) in way.demands.iter().zip(packing) {
            let hold = if has_bookings && demand.is_promised() {
                Hold::Booked
            } else {
                Hold::Kept
            };
            self.packer.take(demand, sites, 1, hold);
        }
        self.watched.extend(packing.iter().flatten());
    }

    /// Takes its seats, unless another round has been given that room.
    fn keeps_its_seats(&mut self, way: &Way) -> bool {
        self.take_seats(way, 1, Hold::Coming);
        let free = self.packer.room.free(View::SOON);
        let is_kept = |demand: &Demand| {
            let load = &self.survey.kind(demand).load;
            let mut sites = demand
                .held
                .iter()
                .chain(&demand.pinned)
                .filter_map(|node| self.survey.site(node));
            sites.all(|site| {
                load.iter()
                    .all(|(column, _)| free.amount(site, *column) >= 0)
            })
        };
        let are_kept = way.demands.iter().all(is_kept);
        if !are_kept {
            self.take_seats(way, -1, Hold::Coming);
        }
        are_kept
    }

    /// Replacements for which the ledger has no vacancy, as after a restart, get room like any released pod.
    /// So do those whose accelerators others have taken, as by evicting them: the rest would only idle.
    fn keep_vacancies(&mut self, wants: &[&Want], outcomes: &mut [Option<Outcome>]) {
        let (survey, mut clusters) = (self.survey, BTreeSet::new());
        for (cluster, vacancy) in survey.ledger.vacancies.at(self.now) {
            self.has_passed(vacancy.until);
            let Lodger { node, load, .. } = &vacancy.lost;
            if self.packer.has_accelerators_for(node, load) {
                clusters.insert(cluster);
                self.packer.take_on(node, &load.resources, 1, Hold::Kept);
            }
        }
        for (node, room) in survey.ledger.spare_room.values().flatten() {
            self.packer.take_on(node, room, 1, Hold::Kept);
        }
        for (want, outcome) in wants.iter().zip(outcomes) {
            if want.footing == Footing::Returning && clusters.contains(&want.cluster) {
                *outcome = Some(Outcome::Go(Verdict::Buy(Seating::default())));
            }
        }
    }

    /// Whether the ledger can tell that the round fits.
    fn can_measure(&self, want: &Want, way: &Way) -> bool {
        way.demands
            .iter()
            .all(|demand| self.is_measured(want, demand))
    }

    fn is_measured(&self, want: &Want, demand: &Demand) -> bool {
        want.means.pace != Pace::Queued && self.survey.territory(demand).is_measured
    }

    /// For each demand, how many pods find no node. Where the ledger cannot tell, that is all of them.
    fn missing(&mut self, want: &Want, task: Task) -> Vec<u32> {
        let mut missing = self.packer.shortfall(task);
        if are_none(&missing) && self.packer.whole(task).is_none() {
            missing = task.missing(&self.packer.part(task));
        }
        for (demand, pods) in task
            .demands
            .iter()
            .zip(&mut missing)
            .filter(|(demand, _)| !self.is_measured(want, demand))
        {
            *pods = (task.pods)(demand);
        }
        missing
    }

    fn is_closed(&self, want: &Want, way: &Way, to: Closed) -> bool {
        let mut closures = way
            .contested()
            .filter_map(|demand| self.closed.get(&self.survey.territory_of(demand)));
        !want.is_committed() && closures.any(|closed| *closed >= to)
    }

    /// Whether one who sees the room so could give such a pod what is meant for another round.
    fn could_trespass(&mut self, demand: &Demand, horizon: Horizon) -> bool {
        let task = Task::new(&[]);
        self.packer.slots(demand, Task { horizon, ..task }) > self.packer.slots(demand, task)
    }

    /// Gives the round its turn, and the room of `packing`.
    fn seat(&mut self, bid: Bid<'_>, packing: &Packing) -> Seating {
        let Bid { want, way, .. } = bid;
        let ceilings = self.market.ceilings(bid);
        if !want.is_under_way() {
            self.market.count_as_busy(way);
        }
        self.limits.count_as_ordered(way, bid.missing);
        self.take_room(want, way, packing);
        let seats = |(demand, sites): (&Demand, &Vec<usize>)| {
            let new = sites.iter().map(|site| &self.survey.sites[*site].node.name);
            (
                demand.shape_id.clone(),
                demand
                    .held
                    .iter()
                    .chain(&demand.pinned)
                    .chain(new)
                    .cloned()
                    .collect(),
            )
        };
        Seating {
            domain: way.domain.clone(),
            seats: way.demands.iter().zip(packing).map(seats).collect(),
            ceilings,
            ..Seating::default()
        }
    }

    fn finish(
        mut self,
        wants: &[&'a Want],
        order: &[usize],
        mut outcomes: Vec<Option<Outcome>>,
    ) -> Plan {
        self.forget_the_tentative(wants, &outcomes);
        let (survey, mut places) = (self.survey, Places::new(self.survey));
        let mut verdicts = Vec::new();
        let mut ahead = HashSet::default();
        for position in order {
            let want = wants[*position];
            let mut wait = |cause| {
                let place = places.next(survey, want);
                Wait {
                    lack: self.diagnose(want, &cause, place, &ahead),
                    would_take: self.would_take(want, &cause),
                    cause,
                    place,
                }
            };
            let verdict = match outcomes[*position].take() {
                Some(Outcome::Held(cause)) => Verdict::Wait(Wait {
                    cause,
                    place: places.next(survey, want),
                    lack: None,
                    would_take: None,
                }),
                Some(Outcome::Short(cause, nodes)) if nodes.is_empty() => {
                    Verdict::Wait(wait(cause))
                }
                Some(Outcome::Short(cause, nodes)) => Verdict::Collect(nodes, wait(cause)),
                Some(Outcome::Go(verdict)) => {
                    // One that asks again keeps its place, or every repeat would move those behind it.
                    if matches!(verdict, Verdict::Buy(_)) && !want.is_committed() {
                        places.next(survey, want);
                    }
                    verdict
                }
                None => continue,
            };
            verdicts.push((*position, verdict));
            ahead.insert(&want.cluster);
        }
        verdicts.sort_by_key(|(position, _)| *position);
        Plan {
            verdicts: verdicts.into_iter().map(|(_, verdict)| verdict).collect(),
            watched: self
                .watched
                .iter()
                .map(|site| self.survey.sites[*site].node.name.clone())
                .collect(),
            yielding: self.yielding,
            again_at: self.packer.room.changes_at,
        }
    }
}
