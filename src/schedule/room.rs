//! The scratch copy of the ledger: what is free on each node, as a pass gives room away.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;

use super::survey::{Survey, UNLIMITED};
use crate::ledger::{LONGEST_SESSION, Load, Stay};
use crate::model::Count;
use crate::model::time::Moment;

/// A pod counts as leaving from this long before the end of its grace period, until as long after.
const LEAVING: Duration = Duration::from_mins(1);

/// One way of looking at the room.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    pub horizon: Horizon,
    /// Pods of a priority below this count as gone.
    pub evicts_below: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Horizon {
    /// As the scheduler sees it, which knows neither what is kept for whom nor what is booked.
    Scheduler,
    /// As the autoscaler sees it, which knows its own bookings.
    Autoscaler,
    Now,
    /// Once the pods that are leaving have left, and the placeholders that no round keeps.
    Soon,
    /// Once the jobs that have ended have also given their workers up, where they offer that.
    Yielded,
    /// Once all that can end has ended.
    Eventually,
}

/// What a pass gives room to.
#[derive(Clone, Copy)]
pub enum Hold {
    /// A placeholder that is on its node.
    Seated,
    /// A pod that is nominated for its node, or a placeholder that is pinned to it.
    Coming,
    /// A pod that has been granted room, and no particular node.
    Booked,
    /// Nothing yet. Only raygate's verdicts keep others off.
    Kept,
    /// A placement that is being tried.
    Trial,
}

/// Now, soon, once yielded and eventually.
const HORIZONS: usize = 4;
type Amounts = Vec<[i64; HORIZONS]>;
/// By `Hold`.
type Held = [i64; 5];

/// Each list has, for each site, the amount of each column.
pub struct Room<'a> {
    pub survey: &'a Survey<'a>,
    now: Moment,
    /// By `View::evicts_below`: what the ledger's pods leave at each horizon.
    bases: BTreeMap<Option<i64>, Amounts>,
    holds: Vec<Held>,
    /// For each territory, the positions in it of the sites that have changed, in that order.
    pub changes: Vec<Vec<usize>>,
    /// The lowest of any pod.
    pub lowest_priority: i64,
    /// When a verdict may change although nothing else has.
    pub changes_at: Option<Moment>,
}

/// The free room in one view.
pub struct Free<'r> {
    pub evicts_below: Option<i64>,
    horizon: Horizon,
    width: usize,
    bases: &'r Amounts,
    holds: &'r [Held],
}

impl View {
    pub const SOON: Self = Self {
        horizon: Horizon::Soon,
        evicts_below: None,
    };
}

impl<'a> Room<'a> {
    pub fn new(survey: &'a Survey<'a>, now: Moment) -> Self {
        let mut room = Self {
            survey,
            now,
            bases: BTreeMap::new(),
            holds: vec![Held::default(); survey.sites.len() * survey.columns.len()],
            changes: vec![Vec::new(); survey.territories.len()],
            lowest_priority: i64::MAX,
            changes_at: None,
        };
        room.prepare(None);
        room
    }

    /// `free` needs this first.
    pub fn prepare(&mut self, evicts_below: Option<i64>) {
        if self.bases.contains_key(&evicts_below) {
            return;
        }
        let (survey, mut bases) = (self.survey, Amounts::new());
        let mut amounts_of: HashMap<*const Load, Vec<i64>> = HashMap::default();
        for site in &survey.sites {
            let start = bases.len();
            bases.extend(site.free.iter().map(|free| [*free; HORIZONS]));
            for (stay, load) in site.pods {
                self.lowest_priority = self.lowest_priority.min(load.priority);
                let is_victim = Some(load.priority) < evicts_below && *stay != Stay::Placeholder;
                let gone_from = if is_victim {
                    0
                } else {
                    self.horizons_left(*stay, load)
                };
                if gone_from == HORIZONS {
                    continue;
                }
                let amounts = amounts_of
                    .entry(Arc::as_ptr(load))
                    .or_insert_with(|| survey.amounts(&load.resources));
                for (base, amount) in bases[start..].iter_mut().zip(&*amounts) {
                    for free in &mut base[gone_from..] {
                        *free = free.saturating_add(*amount);
                    }
                }
            }
        }
        self.bases.insert(evicts_below, bases);
    }

    /// At how many horizons such a pod is still there.
    fn horizons_left(&mut self, stay: Stay, load: &Load) -> usize {
        let offer = load
            .ended
            .as_ref()
            .and_then(|cluster| self.survey.ledger.offers.get(cluster));
        match (stay, offer) {
            (Stay::Placeholder, _) => 1,
            (Stay::Leaving(deadline), _) if self.is_within(LEAVING, deadline) => {
                if self.has_passed(deadline + LEAVING) {
                    HORIZONS
                } else {
                    1
                }
            }
            (_, Some(from)) if self.has_passed(*from) => 2,
            (_, Some(from)) if self.is_within(LONGEST_SESSION, *from) => 3,
            (Stay::Leaving(_), _) => 3,
            (Stay::Ending(until), _) if !self.has_passed(until) => 3,
            (Stay::Ending(_) | Stay::Lasting, _) => HORIZONS,
        }
    }

    /// If it has not, there is another pass when it has.
    pub fn has_passed(&mut self, moment: Moment) -> bool {
        if self.now < moment && self.changes_at.is_none_or(|next| moment < next) {
            self.changes_at = Some(moment);
        }
        moment <= self.now
    }

    fn is_within(&mut self, span: Duration, moment: Moment) -> bool {
        self.has_passed(self.now + moment.since(self.now + span))
    }

    pub fn free(&self, view: View) -> Free<'_> {
        Free {
            horizon: view.horizon,
            evicts_below: view.evicts_below,
            width: self.survey.columns.len(),
            bases: &self.bases[&view.evicts_below],
            holds: &self.holds,
        }
    }

    /// A negative number of pods gives room back.
    pub fn take(&mut self, site: usize, load: &[(usize, i64)], pods: i64, hold: Hold) {
        for (column, amount) in load {
            let held = &mut self.holds[site * self.survey.columns.len() + column][hold as usize];
            *held = held
                .saturating_add(amount.saturating_mul(pods))
                .min(UNLIMITED / 4);
        }
        for (territory, position) in &self.survey.sites[site].territories {
            self.changes[*territory].push(*position);
        }
    }
}

impl Free<'_> {
    pub fn amount(&self, site: usize, column: usize) -> i64 {
        let index = site * self.width + column;
        let [now, soon, yielded, eventually] = self.bases[index];
        let [seated, coming, booked, kept, trial] = self.holds[index];
        let unbound = coming + booked + kept + trial;
        match self.horizon {
            Horizon::Scheduler => now.min(soon - seated) - coming,
            Horizon::Autoscaler => now.min(soon - seated) - coming - booked,
            Horizon::Now => now.min(soon - seated) - unbound,
            Horizon::Soon => soon - seated - unbound,
            Horizon::Yielded => yielded - seated - unbound,
            Horizon::Eventually => eventually - trial,
        }
    }

    /// How many such pods fit.
    pub fn slots(&self, site: usize, load: &[(usize, i64)]) -> u32 {
        let counts = load
            .iter()
            .map(|(column, each)| self.amount(site, *column).max(0) / each);
        counts.min().map_or(0, Count::to_count)
    }
}
