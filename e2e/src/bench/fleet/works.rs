//! Each work returns its figures as a line.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::arena::{Arena, OTHER_TENANT, SCAN};
use super::jobs::{Job, Jobs, manifest};
use crate::bench::figures::Samples;
use crate::lanes::GPU;
use crate::manifests::Edit;
use crate::world::CLUSTERS;

const RUN_TIME: Duration = Duration::from_secs(30);
const LIMIT: Duration = Duration::from_mins(6);

fn are_gone(jobs: &[Job]) -> bool {
    jobs.iter().all(|job| job.gone.is_some())
}

pub async fn at_once(arena: &Arena, sizes: &[usize]) -> Result<String> {
    let (mut jobs, began) = (Jobs::new(arena, RUN_TIME), Instant::now());
    for gpus in sizes {
        jobs.submit(*gpus, Arena::opt_in).await?;
    }
    jobs.run(began + LIMIT, are_gone).await?;
    let waits = jobs.all.iter().map(|job| {
        job.waited()
            .map_or("-".to_owned(), |wait| format!("{:.0}", wait.as_secs_f64()))
    });
    let mut said = format!(
        "{} of {} finished in {:.0?}, {:.0} GPU-seconds wasted, waits {} s",
        jobs.all.iter().filter(|job| job.gone.is_some()).count(),
        sizes.len(),
        began.elapsed(),
        jobs.wasted,
        waits.collect::<Vec<_>>().join(" "),
    );
    if sizes.iter().all(|gpus| *gpus == GPU.max) {
        said = format!("{said}; last pod gone to next bound {}", gaps(&jobs.all));
    }
    Ok(said)
}

fn gaps(jobs: &[Job]) -> Samples {
    let mut started: Vec<&Job> = jobs.iter().filter(|job| job.started.is_some()).collect();
    started.sort_by_key(|job| job.started);
    let gap = |pair: &[&Job]| Some(pair[1].bound? - pair[0].gone?);
    Samples(started.windows(2).filter_map(gap).collect())
}

/// The 2s come about as fast as the pool can run them.
pub async fn stream(arena: &Arena) -> Result<String> {
    const PATIENCE: Duration = Duration::from_mins(4);
    let mut jobs = Jobs::new(arena, RUN_TIME);
    let has_started =
        |jobs: &[Job], big: Option<usize>| big.is_some_and(|big| jobs[big].started.is_some());
    // A first job buys the nodes, so that the stream does not pile up behind their boot.
    jobs.submit(GPU.max, Arena::opt_in).await?;
    jobs.run(Instant::now() + PATIENCE, are_gone).await?;
    let (mut random, mut next, mut big) = (fastrand::Rng::with_seed(1), Instant::now(), None);
    let (big_at, end) = (next + RUN_TIME, next + RUN_TIME + PATIENCE);
    while next < end && !has_started(&jobs.all, big) {
        jobs.submit(2, Arena::opt_in).await?;
        if big.is_none() && next >= big_at {
            big = Some(jobs.submit(GPU.max, Arena::opt_in_impatiently).await?);
        }
        next += Duration::from_millis(random.u64(7000..10_000));
        jobs.run(next, |jobs| has_started(jobs, big)).await?;
    }
    let big = &jobs.all[big.context("the big job was never submitted")?];
    let passed = jobs
        .all
        .iter()
        .filter(|job| job.submitted > big.submitted && job.started.is_some());
    let wait = big.waited().map_or_else(
        || format!("had not started after {:.0?}", big.submitted.elapsed()),
        |wait| format!("waited {wait:.0?}"),
    );
    Ok(format!(
        "the job of 8 {wait}; {} later jobs passed it",
        passed.count()
    ))
}

pub async fn hopeless(arena: &Arena) -> Result<String> {
    let mut jobs = Jobs::new(arena, Duration::ZERO);
    jobs.submit(1, Arena::opt_in).await?;
    jobs.run(Instant::now() + LIMIT, are_gone).await?;
    let alone = small_waits(&mut jobs).await?;
    for number in 0..150 {
        let too_big = manifest(&format!("hopeless-{number}"), 1)
            .with("/metadata/namespace", OTHER_TENANT)
            .with("/spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu", "2");
        arena
            .sandbox
            .world
            .create(CLUSTERS, arena.opt_in(too_big))
            .await?;
    }
    let behind = small_waits(&mut jobs).await?;
    let total = |samples: &Samples| samples.0.iter().sum::<Duration>().as_secs_f64();
    Ok(format!(
        "alone {alone}; behind them {behind}; {:.1} times, by the means",
        total(&behind) / total(&alone)
    ))
}

/// Each is submitted at another point of the autoscaler's loop.
async fn small_waits(jobs: &mut Jobs<'_>) -> Result<Samples> {
    const COUNT: u32 = 5;
    let mut waits = Samples::default();
    for number in 1..=COUNT {
        let position = jobs.submit(1, Arena::opt_in).await?;
        jobs.run(Instant::now() + LIMIT, are_gone).await?;
        waits.0.push(
            jobs.all[position]
                .waited()
                .context("a small job never started")?,
        );
        tokio::time::sleep(SCAN * number / COUNT).await;
    }
    Ok(waits)
}
