//! Finds nodes for a round: the largest pod first, each on the fullest node where it fits.

use std::ops::Bound;

use ahash::HashMap;

use super::room::{Hold, Horizon, Room, View};
use super::shelf::{Merit, Shelf};
use super::want::Demand;
use crate::ledger::Load;
use crate::model::Count;
use crate::model::request::Eviction;
use crate::model::resources::Resources;

/// Where that fails although each shape fits by itself, other choices are tried, within these bounds.
const MOST_PODS_SEARCHED: u32 = 32;
const MOST_STEPS: usize = 400;

/// For each demand, the site of each pod that has found one.
pub type Packing = Vec<Vec<usize>>;

/// How many pods of each demand are to be packed, and into what.
#[derive(Clone, Copy)]
pub struct Task<'t> {
    pub demands: &'t [Demand],
    pub pods: fn(&Demand) -> u32,
    pub horizon: Horizon,
    pub eviction: Eviction,
}

pub struct Packer<'a> {
    pub room: Room<'a>,
    /// By kind.
    shelves: HashMap<(usize, View), Shelf>,
}

impl<'t> Task<'t> {
    /// The pods that have no node in view, on what is free now.
    pub fn new(demands: &'t [Demand]) -> Self {
        Self {
            demands,
            pods: Demand::unseated,
            horizon: Horizon::Now,
            eviction: Eviction::Nobody,
        }
    }

    pub fn within(self, horizon: Horizon, eviction: Eviction) -> Self {
        Self {
            horizon,
            eviction,
            ..self
        }
    }

    /// For each demand, how many pods the packing leaves out.
    pub fn missing(self, packing: &Packing) -> Vec<u32> {
        let left_out = |(demand, sites): (&Demand, &Vec<usize>)| {
            (self.pods)(demand).saturating_sub(sites.len().to_count())
        };
        self.demands.iter().zip(packing).map(left_out).collect()
    }
}

/// Takes a number of pods for each demand.
pub fn are_none(missing: &[u32]) -> bool {
    missing.iter().all(|pods| *pods == 0)
}

impl<'a> Packer<'a> {
    pub fn new(room: Room<'a>) -> Self {
        Self {
            room,
            shelves: HashMap::default(),
        }
    }

    fn shelf(&mut self, demand: &Demand, task: Task) -> &Shelf {
        let limit = match task.eviction {
            Eviction::Nobody => None,
            Eviction::Balloons => demand.evicts_below.min(Some(0)),
            Eviction::Work => demand.evicts_below,
        };
        let evicts_below = limit.filter(|limit| self.room.lowest_priority < *limit);
        let view = View {
            horizon: task.horizon,
            evicts_below,
        };
        let number = self.room.survey.kind_of(demand);
        let kind = &self.room.survey.kinds[number];
        let shelf = self.shelves.entry((number, view)).or_insert_with(|| {
            self.room.prepare(evicts_below);
            Shelf::new(kind, view, &self.room)
        });
        shelf.catch_up(kind, view, &self.room);
        shelf
    }

    pub fn slots(&mut self, demand: &Demand, task: Task) -> u64 {
        self.shelf(demand, task).slots
    }

    /// For each demand, how many pods would find no node even if it had them all to itself.
    pub fn shortfall(&mut self, task: Task) -> Vec<u32> {
        let short = |demand: &Demand| {
            (task.pods)(demand).saturating_sub(self.slots(demand, task).to_count())
        };
        task.demands.iter().map(short).collect()
    }

    /// Whether each demand would fit if it had the nodes to itself.
    pub fn fit_one_by_one(&mut self, task: Task) -> bool {
        task.demands
            .iter()
            .all(|demand| self.slots(demand, task) >= (task.pods)(demand).into())
    }

    /// `None` unless all the pods fit.
    pub fn whole(&mut self, task: Task) -> Option<Packing> {
        if !self.fit_one_by_one(task) {
            return None;
        }
        let packing = self.part(task);
        if are_none(&task.missing(&packing)) {
            return Some(packing);
        }
        let pods: u32 = task
            .demands
            .iter()
            .map(task.pods)
            .fold(0, u32::saturating_add);
        let (mut packing, mut steps) = (vec![Vec::new(); task.demands.len()], MOST_STEPS);
        let is_found = pods <= MOST_PODS_SEARCHED && self.search(task, &mut packing, &mut steps);
        self.try_out(task.demands, &packing, -1);
        is_found.then_some(packing)
    }

    /// As many as fit.
    pub fn part(&mut self, task: Task) -> Packing {
        let mut packing = Packing::new();
        for demand in task.demands {
            let next = |_| {
                let (_, site) = *self.shelf(demand, task).open.first()?;
                self.take_one(demand, site, 1, Hold::Trial);
                Some(site)
            };
            packing.push((0..(task.pods)(demand)).map_while(next).collect());
        }
        self.try_out(task.demands, &packing, -1);
        packing
    }

    /// Completes `packing`, whose room stays taken. Of nodes that are equally full it tries one.
    fn search(&mut self, task: Task, packing: &mut Packing, steps: &mut usize) -> bool {
        let Some(position) = task.missing(packing).iter().position(|pods| *pods > 0) else {
            return true;
        };
        let demand = &task.demands[position];
        let mut after: Bound<(Merit, usize)> = Bound::Unbounded;
        while *steps > 0
            && let Some(&(merit, site)) = self
                .shelf(demand, task)
                .open
                .range((after, Bound::Unbounded))
                .next()
        {
            *steps -= 1;
            after = Bound::Excluded((merit, usize::MAX));
            self.take_one(demand, site, 1, Hold::Trial);
            packing[position].push(site);
            if self.search(task, packing, steps) {
                return true;
            }
            packing[position].pop();
            self.take_one(demand, site, -1, Hold::Trial);
        }
        false
    }

    /// Moves one of a service's workers, if all would be on one node and another has room. `taken`
    /// are the nodes of the workers that have one.
    pub fn keep_apart(&mut self, task: Task, packing: &mut Packing, taken: &[&String]) {
        let workers = || (0..packing.len()).filter(|position| !task.demands[*position].is_head);
        let Some((last, site)) = workers()
            .rev()
            .find_map(|position| Some((position, *packing[position].last()?)))
        else {
            return;
        };
        let name = &self.room.survey.sites[site].node.name;
        let new: Vec<usize> = workers()
            .flat_map(|position| packing[position].clone())
            .collect();
        if new.len() + taken.len() < 2
            || new.iter().any(|other| *other != site)
            || taken.iter().any(|other| *other != name)
        {
            return;
        }
        self.try_out(task.demands, packing, 1);
        let others = self.shelf(&task.demands[last], task).open.iter();
        let other = others.map(|(_, other)| *other).find(|other| *other != site);
        self.try_out(task.demands, packing, -1);
        packing[last].pop();
        packing[last].push(other.unwrap_or(site));
    }

    /// Takes the room of a packing that is being tried, or with -1 gives it back.
    fn try_out(&mut self, demands: &[Demand], packing: &Packing, times: i64) {
        for (demand, sites) in demands.iter().zip(packing) {
            self.take(demand, sites, times, Hold::Trial);
        }
    }

    /// Takes the room of one pod on each of these sites, or with -1 gives it back.
    pub fn take(&mut self, demand: &Demand, sites: &[usize], times: i64, hold: Hold) {
        for alike in sites.chunk_by(|a, b| a == b) {
            let pods = i64::from(alike.len().to_count());
            self.take_one(demand, alike[0], times * pods, hold);
        }
    }

    pub fn take_one(&mut self, demand: &Demand, site: usize, pods: i64, hold: Hold) {
        let survey = self.room.survey;
        self.room.take(site, &survey.kind(demand).load, pods, hold);
    }

    pub fn take_on(&mut self, node: &str, load: &Resources, times: i64, hold: Hold) {
        let survey = self.room.survey;
        if let Some(site) = survey.site(node) {
            let amounts: Vec<(usize, i64)> = survey.amounts(load).into_iter().enumerate().collect();
            self.room.take(site, &amounts, times, hold);
        }
    }

    /// Whether that node has such a pod's accelerators free, once the pods have gone that are leaving or less urgent.
    pub fn has_accelerators_for(&mut self, node: &str, pod: &Load) -> bool {
        let survey = self.room.survey;
        let of_site = |site: usize| Some((site, survey.sites[site].accelerator?));
        let Some((site, column)) = survey.site(node).and_then(of_site) else {
            return true;
        };
        let evicts_below = Some(pod.priority).filter(|limit| self.room.lowest_priority < *limit);
        self.room.prepare(evicts_below);
        let free = self.room.free(View {
            evicts_below,
            ..View::SOON
        });
        pod.resources.get(survey.columns[column]).thousandths() <= free.amount(site, column).max(0)
    }
}
