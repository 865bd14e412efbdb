//! What each pod costs, at one size and at ten times that. Each size has a fresh control plane.

use anyhow::Result;

use super::figures::{Usage, goal, idle, row};
use super::rig::{Rig, cluster};
use super::versus::hold;

const PODS_EACH: u32 = 3;

/// Microseconds of CPU, and KiB above the idle process.
async fn each_pod(
    label: &str,
    pods: u32,
    work: impl AsyncFn(&Rig) -> Result<Usage>,
) -> Result<[f64; 2]> {
    // Only the larger size takes long enough for its requests to be reported as unanswered, which is other work.
    let rig = Rig::start(false, None, &[("no-answer-after", "1h")]).await?;
    let writes = rig.writes()?;
    let (before, after) = (rig.usage()?, work(&rig).await?);
    let cpu = (after.cpu_seconds - before.cpu_seconds) * 1e6 / f64::from(pods);
    let memory = (after.resident_mib - before.resident_mib) * 1024.0 / f64::from(pods);
    row(
        label,
        format!(
            "{cpu:.0} µs and {memory:.1} KiB for each pod; {:.1} MiB resident, {} writes",
            after.resident_mib,
            rig.writes()? - writes
        ),
    );
    Ok([cpu, memory])
}

fn compare([small, large]: [[f64; 2]; 2]) {
    goal("CPU, large / small", large[0] / small[0], 1.25);
    goal("memory, large / small", large[1] / small[1], 1.25);
}

pub async fn run() -> Result<()> {
    println!("Waiting clusters of {PODS_EACH} pods (one run)");
    let many = async |clusters: u32| {
        each_pod(
            &format!("{clusters} clusters"),
            clusters * PODS_EACH,
            async |rig| hold(rig, clusters, PODS_EACH, 0).await,
        )
        .await
    };
    compare([many(200).await?, many(2000).await?]);

    println!("One cluster, from its first pod until all are bound (one run)");
    let one = async |pods: u32| {
        let start = async |rig: &Rig| {
            rig.bind(&cluster("large", pods, 1), pods).await?;
            idle().await?;
            rig.usage()
        };
        each_pod(&format!("{pods} pods"), pods, start).await
    };
    compare([one(500).await?, one(5000).await?]);
    Ok(())
}
