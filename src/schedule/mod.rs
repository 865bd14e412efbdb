//! The planner: from the ledger and the waiting rounds to a verdict for each. Pure.
//!
//! The ledger proposes and the scheduler proves. `docs/queue.md` has the rules.

mod board;
mod limits;
mod market;
mod old_cluster;
mod order;
mod pack;
pub(crate) mod quota;
mod ration;
mod room;
mod shelf;
mod survey;
#[cfg(test)]
mod tests;
mod verdict;
mod victims;
mod walk;
mod want;

use std::collections::BTreeSet;
use std::time::Duration;

pub use self::board::{Board, Verdicts};
pub use self::old_cluster::{Allowance, OldCluster, OldReplica, OldWorker};
pub use self::order::sets_of_rivals;
use self::survey::Survey;
pub use self::verdict::{Cause, Holder, Lack, Limit, Place, Seating, Shortage, Verdict, Wait};
pub use self::want::{Demand, Footing, Means, Pace, Rank, Want, Way};
use crate::ledger::Ledger;
use crate::model::meta::Key;
use crate::model::time::Moment;

#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    /// One loop of the autoscaler.
    pub interval: Duration,
    /// When a request counts as ignored.
    pub patience: Duration,
}

impl Pacing {
    /// How long an answer that is due in the next loop is waited for.
    fn few_loops(self) -> Duration {
        self.interval * 4
    }
}

pub struct Plan {
    /// One for each want.
    pub verdicts: Vec<Verdict>,
    /// The nodes on which a new pod could change a verdict.
    pub watched: BTreeSet<String>,
    /// The ended jobs whose workers are to go.
    pub yielding: BTreeSet<Key>,
    /// When a verdict may change although nothing else has.
    pub again_at: Option<Moment>,
}

/// Each want has at least one way. `past` are wants that have left, for their refusals.
pub fn plan(ledger: &Ledger, wants: &[&Want], past: &[Want], pacing: Pacing, now: Moment) -> Plan {
    let ways = wants
        .iter()
        .copied()
        .chain(past)
        .flat_map(|want| &want.ways);
    let survey = Survey::new(ledger, ways.flat_map(|way| &way.demands));
    walk::run(&survey, wants, past, pacing, now)
}
