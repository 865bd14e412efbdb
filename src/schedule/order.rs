//! The order: replacements of lost pods, priority, the namespace that uses the least, and age.

use std::collections::BTreeSet;
use std::time::Duration;

use ahash::HashMap;

use super::survey::{Survey, Territory};
use super::verdict::Place;
use super::want::{Want, Way};
use crate::ledger::Ledger;
use crate::model::Count;
use crate::model::quantity::Quantity;
use crate::model::time::Moment;

/// For a round that has waited this long, its namespace's use counts half, and so on. Otherwise a
/// team that uses much would wait for as long as any other kept submitting.
const HALF_LIFE: Duration = Duration::from_hours(2);

/// After so many it counts for nothing, since a team that runs one job at a time uses less than any other.
const MOST_HALVINGS: u32 = 12;

fn halvings(want: &Want, now: Moment) -> u32 {
    let waited = now.since(want.rank.age.0);
    MOST_HALVINGS.min((waited.as_secs() / HALF_LIFE.as_secs()).to_count())
}

fn discounted(used: Quantity, want: &Want, now: Moment) -> Quantity {
    match halvings(want, now) {
        MOST_HALVINGS => Quantity::default(),
        halvings => used.part(1 << halvings),
    }
}

/// When the round may next move up by waiting alone.
pub fn next_halving(want: &Want, now: Moment) -> Moment {
    want.rank.age.0 + HALF_LIFE * MOST_HALVINGS.min(halvings(want, now) + 1)
}

/// The positions of the wants, in order. Those that no longer compete come first.
pub fn order(survey: &Survey, wants: &[&Want], now: Moment) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..wants.len()).collect();
    positions.sort_by_key(|position| {
        let want = wants[*position];
        (want.competes(), want.rank, want.opened_at, &want.cluster)
    });
    // A namespace's earlier rounds count as if they ran, so that namespaces take turns.
    let mut used: HashMap<(&str, &str), Quantity> = HashMap::default();
    // The share of the latest round that no younger one may pass: of its namespace, or under `None` of any.
    let mut floors: HashMap<(_, Option<&str>, &str), Quantity> = HashMap::default();
    let mut shares = vec![Quantity::default(); wants.len()];
    for position in &positions {
        let (want, share) = (wants[*position], &mut shares[*position]);
        let (namespace, urgency) = (want.cluster.namespace.as_str(), want.rank.urgency);
        let demands = want.ways.iter().take(1).flat_map(Way::contested);
        let stakes = demands.map(|demand| (demand, survey.territory(demand)));
        for (_, Territory { resource, .. }) in stakes.clone() {
            let in_ledger = || survey.ledger.accounts.used_by(namespace, resource);
            let own = used.entry((namespace, resource)).or_insert_with(in_ledger);
            let own = discounted(*own, want, now);
            let floors =
                [Some(namespace), None].map(|scope| floors.get(&(urgency, scope, resource)));
            *share = floors
                .into_iter()
                .flatten()
                .copied()
                .fold(own.max(*share), Ord::max);
        }
        for (demand, territory) in stakes {
            let (resource, capacity) = (territory.resource, territory.capacity);
            let scope = Some(namespace).filter(|_| !want.is_strict());
            floors.extend(
                want.competes()
                    .then_some(((urgency, scope, resource), *share)),
            );
            // One that is larger than the pool may never start, and must not weigh on the rest.
            let pods = if demand.amount() <= capacity {
                demand.count
            } else {
                1
            };
            let own = used.entry((namespace, resource)).or_default();
            *own = own.plus(demand.each.times(pods.saturating_sub(demand.arrived)));
        }
    }
    positions.sort_by_key(|position| {
        let want = wants[*position];
        (
            want.goes_last(),
            want.competes(),
            want.rank.urgency,
            shares[*position],
        )
    });
    positions
}

/// The territories that a round contends for.
fn stakes(survey: &Survey, want: &Want) -> BTreeSet<usize> {
    want.ways
        .iter()
        .flat_map(Way::contested)
        .map(|demand| survey.territory_of(demand))
        .collect()
}

/// The territories of all its rivals.
fn reach(survey: &Survey, stakes: &BTreeSet<usize>) -> BTreeSet<usize> {
    stakes
        .iter()
        .flat_map(|territory| survey.rivals(*territory))
        .copied()
        .collect()
}

pub fn are_rivals(survey: &Survey, a: &Want, b: &Want) -> bool {
    !reach(survey, &stakes(survey, a)).is_disjoint(&stakes(survey, b))
}

/// Counts, for each territory, the rivals that have been passed on the way down the order.
pub struct Places(Vec<u32>);

impl Places {
    pub fn new(survey: &Survey) -> Self {
        Self(vec![0; survey.territories.len()])
    }

    pub fn next(&mut self, survey: &Survey, want: &Want) -> Place {
        let stakes = stakes(survey, want);
        let ahead = stakes.iter().map(|territory| self.0[*territory]);
        // It needs room in one of its domains, and otherwise for all its shapes.
        let ahead = if want.ways.len() > 1 {
            ahead.min()
        } else {
            ahead.max()
        };
        for territory in reach(survey, &stakes) {
            self.0[territory] += 1;
        }
        Place::new(1 + ahead.unwrap_or_default())
    }
}

/// The positions of the wants that a chain of rivals joins, each list in order.
pub fn sets_of_rivals(ledger: &Ledger, wants: &[&Want], now: Moment) -> Vec<Vec<usize>> {
    let ways = wants.iter().flat_map(|want| &want.ways);
    let survey = Survey::new(ledger, ways.flat_map(Way::contested));
    let mut set_of: Vec<usize> = (0..survey.territories.len()).collect();
    for want in wants {
        let reach = reach(&survey, &stakes(&survey, want));
        let joined: BTreeSet<usize> = reach
            .into_iter()
            .map(|territory| set_of[territory])
            .collect();
        for set in set_of.iter_mut().filter(|set| joined.contains(set)) {
            *set = joined.first().copied().unwrap_or(*set);
        }
    }
    let mut sets = vec![Vec::new(); set_of.len()];
    for position in order(&survey, wants, now) {
        if let Some(territory) = stakes(&survey, wants[position]).first() {
            sets[set_of[*territory]].push(position);
        }
    }
    sets.retain(|set| !set.is_empty());
    sets
}
