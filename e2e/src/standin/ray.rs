//! A stand-in for what Ray itself would report.

use std::sync::Arc;

use serde_json::Value;

use crate::json::Object;
use crate::world::{BATCH_JOBS, PODS, World};

/// On a RayJob: RUNNING keeps it running and FAILED fails it. Without it a job succeeds at once.
/// On a RayService, FAILED keeps the applications of the clusters that it makes from then on from running.
pub const OUTCOME: &str = "sandbox.raygate.dev/outcome";

pub fn job_status(job: &Value) -> &str {
    Some(job.annotation(OUTCOME))
        .filter(|outcome| !outcome.is_empty())
        .unwrap_or("SUCCEEDED")
}

/// Ray knows nothing of a job whose submitter has yet to get a node.
pub fn is_submitted(world: &World, job: &Value) -> bool {
    let has_run = |submitter: &Arc<Value>| {
        submitter.holds("Complete")
            || world
                .owned_by(PODS, submitter)
                .iter()
                .any(|pod| !pod.node().is_empty())
    };
    world.owned_by(BATCH_JOBS, job).iter().all(has_run)
}

/// Whether the Serve applications run at `target` percent: they need a head, and that share of the workers
/// in the service's spec.
pub fn is_serving(world: &World, service: &Value, cluster: &Value, target: u64) -> bool {
    let pods = world.owned_by(PODS, cluster);
    let ready = |kind: &str| {
        pods.iter()
            .filter(|p| p.label("ray.io/node-type") == kind && p.holds("Ready") && !p.is_deleting())
            .count()
    };
    let groups = service["spec"]["rayClusterConfig"]["workerGroupSpecs"].items();
    let full: u64 = groups
        .iter()
        .filter_map(|group| group["replicas"].as_u64())
        .sum();
    let is_broken = cluster.annotation(OUTCOME) == "FAILED";
    !is_broken && ready("head") > 0 && ready("worker") as u64 >= (full * target).div_ceil(100)
}
