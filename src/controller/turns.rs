//! Runs the queue: takes the clusters' bids, and wakes the one whose turn it is.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Controller;
use crate::clock::now;
use crate::k8s::Concerned;
use crate::model::meta::Key;
use crate::queue::{Bid, Queue, Verdict, arbitrate};

#[derive(Default)]
pub struct Turns {
    queue: Mutex<Queue>,
    changed: Notify,
}

impl Turns {
    pub fn use_turn(&self, cluster: &Key) -> bool {
        self.queue.lock().use_turn(cluster)
    }

    pub fn bid(&self, cluster: &Key, bid: Bid) {
        if self.queue.lock().bid(cluster, bid, now()) {
            self.changed.notify_one();
        }
    }

    pub fn take_watching(&self) -> BTreeSet<Key> {
        self.queue.lock().take_watching()
    }
}

pub async fn run(controller: Arc<Controller>, interval: Duration) {
    let Turns { queue, changed } = &controller.turns;
    loop {
        let verdict = arbitrate(&queue.lock(), interval, now());
        match verdict {
            Verdict::NobodyWaits => changed.notified().await,
            Verdict::WaitUntil(moment) => {
                let _ = tokio::time::timeout(moment.since(now()), changed.notified()).await;
            }
            Verdict::Give(cluster) => {
                queue.lock().give_turn(&cluster, now());
                controller.wake(vec![Concerned::Cluster(cluster)]);
            }
        }
    }
}
