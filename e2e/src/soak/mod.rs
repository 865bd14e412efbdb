//! `cargo soak`: mixed workloads on the real control plane while raygate, its calls and the API server fail.

pub mod checker;
mod faults;
mod workloads;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use serde_json::Value;

use self::faults::Storm;
use self::workloads::Workload;
use crate::json::Object;
use crate::lanes::ZONED;
use crate::sandbox::Sandbox;
use crate::world::{CLAIMS, CLUSTERS, PODS, REQUESTS, TEMPLATES, World};

const LANES: usize = 4;
/// For a step of a workload, however long it has to queue.
const PATIENCE: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// How long workloads arrive and faults are injected
    #[arg(long, default_value_t = 1200)]
    pub seconds: u64,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub workloads: u32,
    /// Of the workloads and the faults. The programs' own timing differs from run to run
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

/// Returns what was done. The error lists the violations.
pub async fn run(sandbox: &Sandbox, args: &Args) -> Result<String> {
    let mut lanes = Vec::new();
    for number in 1..=LANES {
        lanes.push(sandbox.open_lane(number + 10).await?);
    }
    let zoned = sandbox.open_named_lane(format!("{ZONED}1")).await?;
    workloads::create_policies(&sandbox.world).await?;
    let (mut random, length) = (
        fastrand::Rng::with_seed(args.seed),
        Duration::from_secs(args.seconds),
    );
    let all: Vec<Workload> = (0..args.workloads)
        .map(|number| Workload::new(number, &lanes, &zoned, &mut random))
        .collect();
    let storm = Storm::start(sandbox, random.fork()).await?;
    let lives = all.iter().zip(0..).map(async |(workload, number)| {
        tokio::time::sleep(length * number / args.workloads).await;
        workload
            .live(sandbox)
            .await
            .with_context(|| format!("stranded: {workload}"))
    });
    let (faults, lives) = tokio::join!(storm.rage(length), join_all(lives));
    let faults = faults?;

    let mut violations: Vec<String> = lives
        .into_iter()
        .filter_map(|life| Some(format!("{:#}", life.err()?)))
        .collect();
    let world = &sandbox.world;
    let _ = world
        .until(Duration::from_mins(2), || {
            leaks(world).is_empty().then_some(())
        })
        .await;
    violations.extend(leaks(world));
    let verdict = checker::check(&std::fs::read_to_string(sandbox.file("audit.log"))?);
    violations.extend(verdict.violations);
    if !violations.is_empty() {
        let kept = tempfile::Builder::new()
            .prefix("raygate-soak-")
            .tempdir()?
            .keep();
        for log in ["audit.log", "raygate.log"] {
            std::fs::copy(sandbox.file(log), kept.join(log))?;
        }
        bail!(
            "violations after {faults}; the logs are in {}:\n{}",
            kept.display(),
            violations.join("\n")
        );
    }
    Ok(format!(
        "No violation in {} workloads, {} requests, {} placeholders and {} released pods, after {faults}.",
        args.workloads, verdict.requests, verdict.placeholders, verdict.releases
    ))
}

/// Every workload has been deleted by now. Placeholders are among the pods.
fn leaks(world: &World) -> Vec<String> {
    let left = [CLUSTERS, PODS, CLAIMS, REQUESTS, TEMPLATES]
        .into_iter()
        .flat_map(|kind| world.all(kind));
    let describe = |object: &Value| {
        format!(
            "leaked: {} {}/{}",
            object["kind"].text(),
            object.namespace(),
            object.name()
        )
    };
    left.map(|object| describe(&object)).collect()
}
