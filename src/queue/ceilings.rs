//! raygate is told no pool's size, and each refusal bounds it. Rounds that would pass the bound do
//! not ask.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Alarm;
use super::bid::Demand;
use super::load::Held;
use crate::model::quantity::Quantity;
use crate::model::time::Moment;

/// For how long one round's refusal speaks for others.
const LIFETIME: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    /// What all clusters together cannot have, of one kind of pod's scarcest resource.
    pub too_much: Quantity,
    /// The refused pods seemed to fit the nodes, so something that raygate cannot see is on them.
    pub seemed_to_fit: bool,
    /// It is an answer to a ProvisioningRequest.
    pub counts_bookings: bool,
}

impl Ceiling {
    pub fn stops(self, demand: &Demand, held: Held) -> bool {
        let has_been_passed = held.running >= self.too_much;
        let taken = if self.counts_bookings {
            held.all.max(held.with_bookings())
        } else {
            held.all
        };
        !has_been_passed && taken.plus(demand.amount()) >= self.too_much
    }
}

/// By kind of pod.
#[derive(Clone, Debug, Default)]
pub struct Ceilings(BTreeMap<String, Vec<Shared>>);

#[derive(Clone, Debug)]
struct Shared {
    /// The question that was refused.
    author: String,
    ceiling: Ceiling,
    ends_at: Moment,
}

impl Ceilings {
    pub fn share(&mut self, kind: &str, author: &str, ceiling: Ceiling, learnt_at: Moment) {
        let of_kind = self.0.entry(kind.to_owned()).or_default();
        of_kind.retain(|shared| shared.author != author);
        of_kind.push(Shared {
            author: author.to_owned(),
            ceiling,
            ends_at: learnt_at + LIFETIME,
        });
    }

    pub fn end(&mut self, author: &str, at_the_latest: Moment) {
        let all = self.0.values_mut().flatten();
        for shared in all.filter(|shared| shared.author == author) {
            shared.ends_at = shared.ends_at.min(at_the_latest);
        }
    }

    pub fn forget_old(&mut self, alarm: &mut Alarm) {
        self.0.retain(|_, of_kind| {
            of_kind.retain(|shared| !alarm.has_passed(shared.ends_at));
            !of_kind.is_empty()
        });
    }

    /// Those that other questions than `asker` have met.
    pub fn over<'a>(
        &'a self,
        demand: &Demand,
        asker: &'a str,
    ) -> impl Iterator<Item = Ceiling> + use<'a> {
        let of_kind = self.0.get(&demand.kind).into_iter().flatten();
        let of_others = of_kind.filter(move |shared| shared.author != asker);
        of_others.map(|shared| shared.ceiling)
    }
}
