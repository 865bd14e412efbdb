//! Ten jobs for a pool that fits one, in the whole sandbox. The autoscaler and raygate have their default timers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::figures::{Samples, goal, row};
use crate::json::Object;
use crate::manifests::{Edit, cpu, job};
use crate::sandbox::{Options, Sandbox, has_real_autoscaler};
use crate::standin::ray::OUTCOME;
use crate::world::{JOBS, PODS, REQUESTS, World};

const JOB_COUNT: u32 = 10;
const SCAN: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_mins(10);

/// It takes six of the pool's ten nodes, and ten heads would fill the pool.
fn manifest(number: u32, head_cpu: &str) -> Value {
    let workers =
        |cpu_each| cpu("w", 5).with("/template/spec/containers/0/resources/limits/cpu", cpu_each);
    job(&format!("job-{number}"), &[workers("7")])
        .with(
            "/spec/rayClusterSpec/headGroupSpec/template",
            workers(head_cpu)["template"].take(),
        )
        .with("/spec/submissionMode", "HTTPMode")
        .with("/spec/shutdownAfterJobFinishes", true)
        .annotated(OUTCOME, "RUNNING")
}

pub async fn run() -> Result<()> {
    let which = if has_real_autoscaler() {
        "real"
    } else {
        "stand-in"
    };
    for (shapes, head_cpu) in [("one shape", "7"), ("two shapes", "6")] {
        println!(
            "Ten jobs of {shapes} for a pool that fits one, {which} autoscaler with a loop of {SCAN:?}"
        );
        let gaps = gaps(head_cpu).await?;
        let longest = gaps
            .0
            .iter()
            .max()
            .map_or(f64::NAN, |gap| gap.div_duration_f64(SCAN));
        row("last pod gone to next released", &gaps);
        goal("in loops, median", gaps.median() / SCAN.as_secs_f64(), 2.0);
        goal("in loops, longest", longest, 2.0);
    }
    Ok(())
}

async fn gaps(head_cpu: &str) -> Result<Samples> {
    let sandbox = Sandbox::start(Options {
        scan: Some(SCAN),
        ..Options::new(std::env::current_exe()?)
    })
    .await?;
    sandbox.kill_raygate()?;
    let _raygate = sandbox.installation.start(&[]).await?;
    sandbox.await_webhooks().await?;
    let (world, lane) = (&sandbox.world, sandbox.open_lane(1).await?);
    for number in 0..JOB_COUNT {
        world
            .create(
                JOBS,
                manifest(number, head_cpu).with("/metadata/namespace", &*lane),
            )
            .await?;
    }
    running(world).await?;
    let is_answered = |request: &Arc<Value>| !request.condition("Provisioned").is_null();
    world
        .until(PATIENCE, || {
            world.all(REQUESTS).iter().all(is_answered).then_some(())
        })
        .await?;

    let mut gaps = Samples::default();
    for number in 1..JOB_COUNT {
        let job = running(world).await?;
        // The job's work, which ends at another point of the autoscaler's loop each time.
        tokio::time::sleep(SCAN + SCAN * number / (JOB_COUNT - 1)).await;
        gaps.0.push(gap_after(world, &job).await?);
    }
    Ok(gaps)
}

async fn running(world: &World) -> Result<Arc<Value>> {
    let is_running = |job: &Arc<Value>| job["status"]["jobDeploymentStatus"] == "Running";
    world
        .until(PATIENCE, || world.all(JOBS).into_iter().find(is_running))
        .await
}

/// Ends a job. Returns the time from when its pods are gone until another's are released.
async fn gap_after(world: &World, job: &Value) -> Result<Duration> {
    let is_its =
        |pod: &Arc<Value>| pod.label("ray.io/cluster") == job["status"]["rayClusterName"].text();
    ensure!(
        world
            .all(PODS)
            .iter()
            .all(|pod| is_its(pod) || pod.is_gated()),
        "two jobs run at once"
    );
    world
        .patch(
            JOBS,
            job.namespace(),
            job.name(),
            &json!({}).annotated(OUTCOME, "SUCCEEDED"),
        )
        .await?;
    world
        .until(PATIENCE, || {
            (!world.all(PODS).iter().any(is_its)).then_some(())
        })
        .await?;
    let ended = Instant::now();
    world
        .until(PATIENCE, || {
            world
                .all(PODS)
                .iter()
                .any(|pod| !pod.is_gated())
                .then_some(())
        })
        .await?;
    Ok(ended.elapsed())
}
