//! What the planner tells a round.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::domain::Domain;
use crate::model::quantity::Quantity;
use crate::model::refusal::Ceiling;
use crate::model::request::Eviction;
use crate::model::time::Moment;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It fits on nodes that exist.
    Place(Seating),
    /// It does not, and nothing says that buying is in vain. The seats are for the part that fits.
    Buy(Seating),
    /// It is an upgrade, and fits once the old workers with these names are gone.
    Take(Seating, Vec<String>),
    /// Later rounds keep off these nodes, until it fits there.
    Collect(Vec<String>, Wait),
    Wait(Wait),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seating {
    pub domain: Option<Domain>,
    /// By shape id, a node for each pod that has one. Those that it held already come first.
    pub seats: BTreeMap<String, Vec<String>>,
    /// If not, the scheduler chooses the nodes.
    pub is_binding: bool,
    pub eviction: Eviction,
    /// The shapes that are not asked for yet, such as those whose room is under balloons.
    pub deferred: Vec<String>,
    /// By shape id, how many pods are not asked for, since they are to take the room of old workers.
    pub spared: BTreeMap<String, u32>,
    /// What a refusal of each shape would show.
    pub ceilings: Vec<Ceiling>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub cause: Cause,
    pub place: Place,
    /// What the nodes lack. `None` if the ledger cannot tell, or the round has yet to ask.
    pub lack: Option<Lack>,
    /// For an upgrade: the old workers without which it would fit, if any would do.
    pub would_take: Option<Vec<String>>,
}

/// Some pods of one shape, for which the nodes that suit them have no room.
#[derive(Clone, Debug, PartialEq)]
pub struct Lack {
    pub domain: Option<Domain>,
    pub pods: u32,
    pub resource: String,
    pub each: Quantity,
    pub shortage: Shortage,
}

/// Amounts are of the lacking resource. What is about to be given to other rounds is not free.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    /// The largest node has only this.
    TooLarge(Quantity),
    /// With no other pod there, the nodes would take only so many. Far back in the queue that is left out.
    TooFewNodes(Option<u32>),
    /// It would fit without these pods, or would not even if all other work ended.
    Held {
        by: Holder,
        amount: Quantity,
        free: Quantity,
    },
    Fragmented {
        free: Quantity,
        most: Quantity,
    },
    /// Work that will end has the rest. Only accelerators are counted, since CPUs come and go all the time.
    Busy(Option<Quantity>),
    /// Its accelerators are free, on nodes that lack this.
    Beside(String),
    /// Room is being collected for another round, until then at most.
    Kept(Option<Moment>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    EndedJobs,
    CannotRun,
    /// Services, Deployments, and work that has run for too long to be waited for.
    Lasting,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It would be refused, as it or an equal request has been.
    Refused,
    Limit(Limit),
    /// It would take room that is kept for another round.
    Behind,
    /// Other rounds await the autoscaler's answer.
    Turn,
    /// Pods that are in its way are leaving.
    Leaving,
}

/// The limit of some NodePools leaves too little. No amount here changes with other pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub pools: Vec<String>,
    pub resource: String,
    pub allowed: Quantity,
    pub needed: Quantity,
}

impl Limit {
    pub fn is_too_low(&self) -> bool {
        self.needed > self.allowed
    }
}

/// A place in the queue. Far back it is a range, so that one departure does not rewrite every claim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place(u32);

impl Verdict {
    pub fn seating(&self) -> Option<&Seating> {
        match self {
            Self::Place(seating) | Self::Buy(seating) | Self::Take(seating, _) => Some(seating),
            Self::Collect(..) | Self::Wait(_) => None,
        }
    }

    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Collect(_, wait) | Self::Wait(wait) => Some(wait),
            Self::Place(_) | Self::Buy(_) | Self::Take(..) => None,
        }
    }

    pub fn collected(&self) -> &[String] {
        if let Self::Collect(nodes, _) = self {
            nodes
        } else {
            &[]
        }
    }

    pub fn victims(&self) -> Option<&[String]> {
        if let Self::Take(_, workers) = self {
            Some(workers)
        } else {
            None
        }
    }

    pub fn fits(&self) -> bool {
        matches!(self, Self::Place(_))
    }

    /// Whether the round cannot be had at its present size.
    pub fn finds_no_room(&self) -> bool {
        self.wait()
            .is_some_and(|wait| matches!(wait.cause, Cause::Refused | Cause::Limit(_)))
    }

    /// Whether that is so even with no other pod there.
    pub fn exceeds_limit(&self) -> bool {
        self.wait()
            .is_some_and(|wait| matches!(&wait.cause, Cause::Limit(limit) if limit.is_too_low()))
    }

    pub fn is_far_back(&self) -> bool {
        matches!(self, Self::Wait(wait) if !wait.place.is_near())
    }

    pub fn tells_of_free_room(&self) -> bool {
        let lack = self.wait().and_then(|wait| wait.lack.as_ref());
        lack.is_some_and(|lack| {
            matches!(
                lack.shortage,
                Shortage::Held { .. } | Shortage::Fragmented { .. } | Shortage::Busy(Some(_))
            )
        })
    }

    /// Whether its round would do the same under the other.
    pub fn is_like(&self, other: &Self) -> bool {
        match self.seating().zip(other.seating()) {
            Some((a, b)) => {
                (self.fits(), self.victims(), &a.spared)
                    == (other.fits(), other.victims(), &b.spared)
                    && (&a.domain, &a.seats, a.is_binding, a.eviction, &a.deferred)
                        == (&b.domain, &b.seats, b.is_binding, b.eviction, &b.deferred)
            }
            None => self == other,
        }
    }
}

impl Seating {
    pub fn of(&self, shape_id: &str) -> &[String] {
        self.seats.get(shape_id).map_or(&[], Vec::as_slice)
    }

    /// Whether each of these pods has a seat of its own. Takes their shape ids and nodes.
    pub fn has_all<'p>(&self, pods: impl Iterator<Item = (&'p str, &'p str)>) -> bool {
        let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
        for pod in pods {
            *counts.entry(pod).or_default() += 1;
        }
        counts.into_iter().all(|((shape_id, node), count)| {
            self.of(shape_id)
                .iter()
                .filter(|seat| *seat == node)
                .count()
                >= count
        })
    }
}

impl Place {
    /// Where each place or range begins.
    const STARTS: [u32; 7] = [1, 2, 3, 4, 11, 101, 1001];

    pub fn new(exact: u32) -> Self {
        let start = Self::STARTS.into_iter().rfind(|start| *start <= exact);
        Self(start.unwrap_or(1))
    }

    /// Whether it is among the first ten. Only their messages have amounts that change.
    pub fn is_near(self) -> bool {
        self.0 <= 10
    }

    pub fn best(self) -> u32 {
        self.0
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::STARTS.into_iter().find(|next| *next > self.0) {
            Some(next) if next == self.0 + 1 => write!(f, "{}", self.0),
            Some(next) => write!(f, "{} to {}", self.0, next - 1),
            None => write!(f, "{} or later", self.0),
        }
    }
}
