//! What follows from a state: the writes that bring the world in line with it, the next wake-up,
//! and what the planner is told. Each can be derived again after a crash.

mod idle;
mod placeholders;
mod pods;
mod ray_objects;
mod requests;
pub mod upgrade;
mod wake;
mod wants;

pub use self::idle::idle;
pub use self::placeholders::{delete_all as delete_placeholders, void_nominations};
pub use self::pods::{largest_first, new_head_of_running_cluster};
pub use self::requests::{delete_unused, presumed_absent};
pub use self::wake::wake_at;
pub use self::wants::{missing, rank, wants};
use super::decision::Write;
use super::observe::stalls;
use super::observe::{Facts, HeldPods};
use crate::model::claim::State;
use crate::model::terms::Terms;

/// Old requests go before new ones come, and both before any pod is touched.
pub fn writes(state: &State, held: &HeldPods, facts: &Facts, terms: Option<&Terms>) -> Vec<Write> {
    let mut writes = upgrade::returns(state, facts);
    writes.extend(withdrawals(state, facts));
    if let Some(terms) = terms {
        writes.extend(requests::creations(state, facts, terms));
    }
    writes.extend(pods::hand_overs(state, facts));
    writes.extend(pods::unwindings(state, facts));
    writes.extend(placeholders::hand_overs(state, facts));
    writes.extend(pods::releases(state, held, facts, terms));
    writes.extend(Write::for_pods(
        Write::Discard,
        held.unwanted.iter().copied(),
    ));
    writes.extend(Write::for_pods(Write::Discard, stalls::mended(facts)));
    writes.extend(ray_objects::suspension(state, facts, terms));
    writes.extend(ray_objects::turn_for_quota(state, facts));
    writes.extend(terms.and_then(|terms| ray_objects::job_failure(state, facts, terms)));
    writes.extend(terms.and_then(|terms| upgrade::evictions(state, facts, terms)));
    writes
}

/// Deletes whatever asks for room and is listed by no round.
pub fn withdrawals(state: &State, facts: &Facts) -> Vec<Write> {
    let mut writes = placeholders::withdrawals(state, facts);
    writes.extend(requests::withdrawals(state, facts));
    writes
}
