//! Runs the planner: takes the clusters' wants, and wakes those whose verdict changes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Controller;
use crate::ledger::Change;
use crate::model::meta::Key;
use crate::schedule::{Board, Pacing, Verdicts, Want};
use crate::shell::clock::now;
use crate::shell::k8s::Concerned;

/// After a pass the next waits this many times as long, so that a long queue takes a fixed share of the CPU.
const REST: u32 = 10;

/// One refusal can change the message of every cluster. So that none that could start waits behind those writes,
/// the clusters far back in the queue are told this far apart.
const BETWEEN_NEWS: Duration = Duration::from_millis(50);

pub struct Planner {
    pacing: Pacing,
    board: Mutex<Board>,
    changed: Notify,
    has_planned: Notify,
}

impl Planner {
    pub fn new(pacing: Pacing) -> Self {
        Self {
            pacing,
            board: Mutex::new(Board::new(pacing, [], now())),
            changed: Notify::new(),
            has_planned: Notify::new(),
        }
    }

    pub fn restart(&self, clusters: Vec<Key>) {
        *self.board.lock() = Board::new(self.pacing, clusters, now());
    }

    pub fn verdicts(&self, cluster: &Key) -> Verdicts {
        self.board.lock().verdicts(cluster)
    }

    pub fn must_yield(&self, cluster: &Key) -> bool {
        self.board.lock().must_yield(cluster)
    }

    pub fn post(&self, cluster: &Key, wants: Vec<Want>) {
        if self.board.lock().post(cluster, wants, now()) {
            self.changed.notify_one();
        }
    }

    pub fn note(&self, change: &Change) {
        if self.board.lock().minds(change) {
            self.changed.notify_one();
        }
    }
}

pub async fn run(controller: Arc<Controller>) {
    let planner = &controller.planner;
    loop {
        let began = Instant::now();
        let (woken, again_at) = planner
            .board
            .lock()
            .plan(&controller.cache.read().ledger, now());
        controller.metrics.plans.inc();
        planner.has_planned.notify_one();
        let rest = began.elapsed() * REST;
        controller.wake(woken.into_iter().map(Concerned::Cluster).collect());
        tokio::time::sleep(rest).await;
        match again_at {
            Some(moment) => {
                drop(tokio::time::timeout(moment.since(now()), planner.changed.notified()).await)
            }
            None => planner.changed.notified().await,
        }
    }
}

pub async fn tell_those_far_back(controller: Arc<Controller>) {
    loop {
        let next = controller.planner.board.lock().next_untold();
        if let Some(cluster) = next {
            controller.wake(vec![Concerned::Cluster(cluster)]);
            tokio::time::sleep(BETWEEN_NEWS).await;
        } else {
            controller.planner.has_planned.notified().await;
        }
    }
}
