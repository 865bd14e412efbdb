//! The order between clusters. Pure.
//!
//! The autoscaler answers one request in each loop, in no order, so clusters take turns to repeat
//! their refused requests. Each decision ends in a `Bid`, and `arbitrate` says whose turn is next.
//! Nothing here is stored: after a restart every cluster bids again.

mod freed;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use self::freed::{is_kept_for_replacement, pod_leaves_node, request_frees_room};
use crate::model::meta::Key;
use crate::model::time::Moment;

/// Freed room wakes many clusters at once. They all get to line up before the oldest is picked.
const GATHER: Duration = Duration::from_millis(100);

/// Two clusters that ask together could each get a part of the room. A turn therefore lasts until
/// its cluster has its answers, but at most this many intervals.
const LONGEST_TURN: u32 = 4;

/// One turn in this many goes to the cluster that has stood in line longest. Otherwise an old
/// cluster that fits nowhere would take every turn for as long as others keep freeing room.
const FAIR_TURN: u64 = 4;

/// Room that a lost pod has left looks free to the autoscaler, so turns wait for its replacement,
/// but no longer than this.
const LONGEST_RETURN: Duration = Duration::from_secs(30);

/// What one cluster wants of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bid {
    pub created: Moment,
    pub repeat: Repeat,
    /// It awaits an answer that is due within a loop of the autoscaler.
    pub awaits_answer: bool,
    pub vacancy: Option<Vacancy>,
}

/// A running cluster has lost a pod, whose replacement has no node yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vacancy {
    /// The lost pod is still on its node.
    Coming,
    Open,
}

/// When a cluster would like to repeat a refused request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repeat {
    #[default]
    Never,
    IfRoomIsFreed,
    Now,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    line: BTreeMap<Key, Place>,
    /// Clusters that would line up if room were freed.
    watching: BTreeSet<Key>,
    /// Clusters that have been given a turn, and have yet to hear of it.
    unused: BTreeSet<Key>,
    /// Each with the time at which it came to be as it is.
    vacancies: BTreeMap<Key, (Vacancy, Moment)>,
    turns_given: u64,
    last_turn: Option<Turn>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    created: Moment,
    joined_at: Moment,
    turns_before: u64,
}

#[derive(Clone, Debug)]
struct Turn {
    cluster: Key,
    given_at: Moment,
    has_ended: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    NobodyWaits,
    WaitUntil(Moment),
    Give(Key),
}

/// Who may ask now. At most one turn begins in each `interval`.
pub fn arbitrate(queue: &Queue, interval: Duration, now: Moment) -> Verdict {
    let Some(first_joined) = queue.line.values().map(|place| place.joined_at).min() else {
        return Verdict::NobodyWaits;
    };
    let free_at = match &queue.last_turn {
        None => Moment::default(),
        Some(turn) if turn.has_ended => turn.given_at + interval,
        Some(turn) => turn.given_at + interval * LONGEST_TURN,
    };
    let mut due_at = free_at.max(first_joined + GATHER);
    if let Some(newest) = queue.vacancies.values().map(|(_, since)| *since).max() {
        due_at = due_at.max(newest.min(due_at) + LONGEST_RETURN);
    }
    if now < due_at {
        return Verdict::WaitUntil(due_at);
    }
    let is_fair_turn = queue.turns_given % FAIR_TURN == FAIR_TURN - 1;
    let next = queue.line.iter().min_by_key(|(_, place)| {
        let seniority = if is_fair_turn { place.turns_before } else { 0 };
        (seniority, place.created)
    });
    next.map_or(Verdict::NobodyWaits, |(cluster, _)| {
        Verdict::Give(cluster.clone())
    })
}

impl Queue {
    /// Replaces the cluster's last bid. Returns whether the verdict may have changed.
    pub fn bid(&mut self, cluster: &Key, bid: Bid, now: Moment) -> bool {
        let was_filled = self.note_vacancy(cluster, bid.vacancy, now);
        let old_place = self.line.remove(cluster);
        self.watching.remove(cluster);
        if bid.repeat == Repeat::IfRoomIsFreed {
            self.watching.insert(cluster.clone());
        }
        // This bid comes from a decision that began before the turn.
        if self.unused.contains(cluster) {
            return was_filled;
        }
        let joins = bid.repeat == Repeat::Now;
        if joins {
            let new_place = Place {
                created: bid.created,
                joined_at: now,
                turns_before: self.turns_given,
            };
            self.line
                .insert(cluster.clone(), old_place.unwrap_or(new_place));
        }
        let ends_turn = !bid.awaits_answer && self.end_turn(cluster);
        was_filled || ends_turn || (joins && old_place.is_none())
    }

    /// Returns whether the cluster had a vacancy, and has none now.
    fn note_vacancy(&mut self, cluster: &Key, vacancy: Option<Vacancy>, now: Moment) -> bool {
        let old = self.vacancies.remove(cluster);
        let Some(vacancy) = vacancy else {
            return old.is_some();
        };
        let unchanged = old.filter(|(before, _)| *before == vacancy);
        self.vacancies
            .insert(cluster.clone(), unchanged.unwrap_or((vacancy, now)));
        false
    }

    /// Returns whether it had the turn.
    fn end_turn(&mut self, cluster: &Key) -> bool {
        let own_turn = self
            .last_turn
            .as_mut()
            .filter(|turn| turn.cluster == *cluster && !turn.has_ended);
        own_turn.map(|turn| turn.has_ended = true).is_some()
    }

    pub fn give_turn(&mut self, cluster: &Key, now: Moment) {
        self.line.remove(cluster);
        self.unused.insert(cluster.clone());
        self.turns_given += 1;
        self.last_turn = Some(Turn {
            cluster: cluster.clone(),
            given_at: now,
            has_ended: false,
        });
    }

    /// Returns whether the cluster had been given one.
    pub fn use_turn(&mut self, cluster: &Key) -> bool {
        self.unused.remove(cluster)
    }

    /// The clusters to wake now that room has been freed.
    pub fn take_watching(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.watching)
    }
}
