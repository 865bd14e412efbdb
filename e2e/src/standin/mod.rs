//! Stand-ins for the programs that cannot run here, or that the user has not supplied. They keep upstream's
//! awkward behaviour, with timers scaled down.

pub mod autoscaler;
pub mod backoff;
pub mod cloud;
pub mod dashboard;
pub mod dra;
pub mod gateway;
pub mod gke;
pub mod karpenter;
pub mod kubelet;
pub mod packing;
mod pending;
pub mod ray;
pub mod ray_autoscaler;
pub mod ray_cluster;
pub mod ray_job;
pub mod ray_pod;
pub mod ray_service;
mod rules;

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use crate::world::{Kind, World};

const TICK: Duration = Duration::from_millis(60);

/// Reconciles every object of a kind, over and over. A failed write is simply tried again.
pub async fn control<F: Future<Output = Result<()>>>(
    world: World,
    kind: Kind,
    reconcile: impl Fn(World, Arc<Value>) -> F,
) {
    loop {
        futures::future::join_all(
            world
                .all(kind)
                .into_iter()
                .map(|object| reconcile(world.clone(), object)),
        )
        .await;
        tokio::time::sleep(TICK).await;
    }
}

fn random_suffix() -> String {
    format!("{:05x}", RandomState::new().hash_one(0) % 0x10_0000)
}

fn hash(value: &Value) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}
