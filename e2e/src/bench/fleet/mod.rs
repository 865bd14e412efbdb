//! The same jobs through no controller, through Kueue, and through each of raygate's classes.

mod arena;
mod jobs;
mod works;

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use self::arena::Arena;
pub use self::arena::Contestant;
use self::works::Figures;
use super::figures::row;
use crate::kueue::Kueue;
use crate::sandbox::{has_real_autoscaler, has_real_karpenter, has_real_kuberay};

/// So that the sandboxes' busiest moments do not coincide.
const STAGGER: Duration = Duration::from_millis(3300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    /// Three teams' jobs with workers of 1 to 8 GPUs, beside a Deployment, on four nodes of eight
    Mixed,
    /// Jobs of 5, 3, 6, 2, 4, 4, 7 and 1 GPUs at once, on eight nodes of one
    Burst,
    /// Seven jobs of 8 GPUs at once
    Relay,
    /// A job of 8 GPUs among a stream of 2s
    Stream,
    /// A small cluster behind another tenant's 150 that never fit
    Hopeless,
}

/// Contestants take turns, or their control planes would starve each other.
pub async fn run(
    works: &[Work],
    chosen: &[Contestant],
    runs: u8,
    kueue: Option<&Kueue>,
) -> Result<()> {
    let which = |is_real: bool| if is_real { "real" } else { "stand-in" };
    let autoscaler = if has_real_karpenter() {
        "real Karpenter".to_owned()
    } else {
        format!("{} Cluster Autoscaler", which(has_real_autoscaler()))
    };
    let all = <Work as clap::ValueEnum>::value_variants().iter();
    for work in all.filter(|work| works.is_empty() || works.contains(work)) {
        println!(
            "{work:?}, with the {} KubeRay and the {autoscaler} ({runs} runs)",
            which(has_real_kuberay())
        );
        for contestant in chosen
            .iter()
            .filter(|contestant| takes_part(**contestant, *work, kueue.is_some()))
        {
            let figures = play(*work, *contestant, runs, kueue).await?;
            row(&format!("{contestant:?}"), summary(&figures));
        }
    }
    Ok(())
}

/// Each run has a sandbox, and they run side by side.
async fn play(
    work: Work,
    contestant: Contestant,
    runs: u8,
    kueue: Option<&Kueue>,
) -> Result<Vec<Figures>> {
    let mut arenas = Vec::new();
    for _ in 0..runs {
        arenas.push(Box::pin(Arena::open(contestant, work, kueue)).await?);
    }
    let plays = arenas.iter().zip(1u32..).map(async |(arena, run)| {
        tokio::time::sleep(STAGGER * (run - 1)).await;
        match work {
            Work::Mixed => works::mixed(arena, run.into()).await,
            Work::Burst => works::at_once(arena, &[5, 3, 6, 2, 4, 4, 7, 1]).await,
            Work::Relay => works::at_once(arena, &[8; 7]).await,
            Work::Stream => works::stream(arena).await,
            Work::Hopeless => works::hopeless(arena).await,
        }
    });
    try_join_all(plays).await
}

/// The median of each figure, and its value in each run.
fn summary(runs: &[Figures]) -> String {
    let figure = |(position, (name, _)): (usize, &(&str, f64))| {
        let mut values: Vec<f64> = runs.iter().map(|run| run[position].1).collect();
        let each: Vec<String> = values.iter().map(|value| format!("{value:.1}")).collect();
        values.sort_by(f64::total_cmp);
        format!(
            "{:.1} {name} ({})",
            values[values.len() / 2],
            each.join(", ")
        )
    };
    runs[0]
        .iter()
        .enumerate()
        .map(figure)
        .collect::<Vec<_>>()
        .join("; ")
}

fn takes_part(contestant: Contestant, work: Work, has_kueue: bool) -> bool {
    let is_kueue_of_use = has_kueue && work != Work::Hopeless;
    // Karpenter answers no ProvisioningRequest.
    let has_requests = !has_real_karpenter();
    match contestant {
        Contestant::Nobody => work != Work::Hopeless,
        Contestant::KueueQuota => is_kueue_of_use,
        Contestant::KueueCheck => is_kueue_of_use && has_requests && work != Work::Mixed,
        Contestant::KueueTopology => is_kueue_of_use && work == Work::Mixed,
        Contestant::AtomicScaleUp => has_requests,
        Contestant::Reserve | Contestant::Auto => true,
    }
}
