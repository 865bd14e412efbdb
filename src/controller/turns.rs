//! Rations the repeats of refused requests, oldest cluster first. The autoscaler answers one request per loop.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::workers::Work;
use super::{Controller, Key};
use crate::api::time::Moment;
use crate::decide::Turn;

/// Freed room wakes many clusters at once. They all get to queue before the oldest is picked.
const GATHER: Duration = Duration::from_millis(100);

/// The autoscaler answers in no order, so two clusters that ask together could each get a part of the room. A turn
/// therefore lasts until its cluster has its answers, but at most this many intervals.
const LONGEST_TURN: u32 = 4;

/// One turn in this many goes to the cluster that has queued longest. Otherwise an old cluster that fits nowhere
/// would take every turn for as long as others keep freeing room.
const FAIR_TURN: u64 = 4;

#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    wanted: Notify,
    holder: watch::Sender<Option<Key>>,
}

#[derive(Default)]
struct State {
    /// With the `count` at which each cluster joined, and its creation time.
    queue: HashMap<Key, (u64, Moment)>,
    /// The turns given so far.
    count: u64,
    given: HashSet<Key>,
    refused: HashSet<Key>,
}

impl Turns {
    pub fn take(&self, key: &Key) -> bool {
        self.state.lock().given.remove(key)
    }

    pub fn take_refused(&self) -> HashSet<Key> {
        std::mem::take(&mut self.state.lock().refused)
    }

    pub fn set(&self, key: &Key, created: Moment, turn: Turn, keeps_turn: bool) {
        let mut state = self.state.lock();
        let joined = state
            .queue
            .remove(key)
            .map_or(state.count, |(joined, _)| joined);
        state.refused.remove(key);
        match turn {
            Turn::None => {}
            Turn::IfFreed => drop(state.refused.insert(key.clone())),
            Turn::Wanted if state.given.contains(key) => {}
            Turn::Wanted => {
                state.queue.insert(key.clone(), (joined, created));
                self.wanted.notify_one();
            }
        }
        if !keeps_turn && !state.given.contains(key) {
            self.holder
                .send_if_modified(|holder| holder.take_if(|holder| holder == key).is_some());
        }
    }

    fn give(&self) -> Option<Key> {
        let mut state = self.state.lock();
        let is_fair = state.count % FAIR_TURN == FAIR_TURN - 1;
        let queue = state.queue.iter();
        let key = queue
            .min_by_key(|(key, (joined, created))| (is_fair.then_some(*joined), *created, *key))?;
        let key = key.0.clone();
        state.queue.remove(&key);
        state.count += 1;
        state.given.insert(key.clone());
        self.holder.send_replace(Some(key.clone()));
        Some(key)
    }

    async fn ended(&self) {
        let _ = self.holder.subscribe().wait_for(Option::is_none).await;
    }
}

pub async fn run(controller: Arc<Controller>, interval: Duration) {
    loop {
        controller.turns.wanted.notified().await;
        tokio::time::sleep(GATHER).await;
        while let Some(key) = controller.turns.give() {
            controller.wake(vec![Work::Cluster(key)]);
            let ended = tokio::time::timeout(interval * LONGEST_TURN, controller.turns.ended());
            let _ = tokio::join!(tokio::time::sleep(interval), ended);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_cluster_that_still_wants_a_turn_gets_the_next() {
        let turns = Turns::default();
        let key = |name| Key::new("ns", name);
        for (name, age) in [("young", 3), ("granted-meanwhile", 1), ("old", 2)] {
            turns.set(
                &key(name),
                Moment::default() + Duration::from_secs(age),
                Turn::Wanted,
                false,
            );
        }
        turns.set(
            &key("granted-meanwhile"),
            Moment::default(),
            Turn::None,
            false,
        );
        assert_eq!(turns.give(), Some(key("old")));
        assert!(!turns.take(&key("young")));
        assert!(turns.take(&key("old")) && !turns.take(&key("old")));
        assert_eq!([turns.give(), turns.give()], [Some(key("young")), None]);
    }

    #[test]
    fn old_clusters_that_always_want_a_turn_do_not_take_them_all() {
        let turns = Turns::default();
        let next = |_| {
            for (name, age) in [("a", 1), ("b", 2), ("c", 3)] {
                let created = Moment::default() + Duration::from_secs(age);
                turns.set(&Key::new("ns", name), created, Turn::Wanted, false);
            }
            turns.give().filter(|key| turns.take(key)).unwrap().name
        };
        assert_eq!((0..12).map(next).collect::<String>(), "aaabaaacaaab");
    }

    #[test]
    fn a_turn_lasts_until_its_cluster_has_used_it_and_has_its_answers() {
        let (turns, key) = (Turns::default(), Key::new("ns", "c"));
        let has_ended_after = |key: &Key, turn, keeps_turn| {
            turns.set(key, Moment::default(), turn, keeps_turn);
            futures::FutureExt::now_or_never(turns.ended()).is_some()
        };
        assert!(has_ended_after(&key, Turn::Wanted, false));
        turns.give();
        assert!(
            !has_ended_after(&key, Turn::Wanted, false),
            "a pass that began before the turn"
        );
        assert!(turns.take(&key) && !has_ended_after(&key, Turn::None, true));
        assert!(!has_ended_after(
            &Key::new("ns", "other"),
            Turn::None,
            false
        ));
        assert!(has_ended_after(&key, Turn::IfFreed, false));
    }
}
