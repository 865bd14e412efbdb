//! The same jobs on eight GPUs, through no controller, through Kueue, and through each of raygate's classes.

mod arena;
mod jobs;
mod works;

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use self::arena::{Arena, Contestant};
use super::figures::row;
use crate::kueue::Kueue;
use crate::sandbox::{has_real_autoscaler, has_real_karpenter, has_real_kuberay};

/// So that the contestants' busiest moments do not coincide.
const STAGGER: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    /// Jobs of 5, 3, 6, 2, 4, 4, 7 and 1 GPUs at once
    Burst,
    /// Seven jobs of 8 GPUs at once
    Relay,
    /// A job of 8 GPUs among a stream of 2s
    Stream,
    /// A small cluster behind another tenant's 150 that never fit
    Hopeless,
}

pub async fn run(works: &[Work], kueue: Option<&Kueue>) -> Result<()> {
    let which = |is_real: bool| if is_real { "real" } else { "stand-in" };
    let autoscaler = if has_real_karpenter() {
        "real Karpenter".to_owned()
    } else {
        format!("{} Cluster Autoscaler", which(has_real_autoscaler()))
    };
    let all = <Work as clap::ValueEnum>::value_variants().iter();
    for work in all.filter(|work| works.is_empty() || works.contains(work)) {
        println!(
            "{work:?}, with the {} KubeRay and the {autoscaler} (one run)",
            which(has_real_kuberay())
        );
        let mut arenas = Vec::new();
        for contestant in contestants(*work, kueue.is_some()) {
            arenas.push(Box::pin(Arena::open(contestant, kueue)).await?);
        }
        let runs = arenas.iter().zip(0..).map(async |(arena, position)| {
            tokio::time::sleep(STAGGER * position).await;
            let said = match work {
                Work::Burst => works::at_once(arena, &[5, 3, 6, 2, 4, 4, 7, 1]).await,
                Work::Relay => works::at_once(arena, &[8; 7]).await,
                Work::Stream => works::stream(arena).await,
                Work::Hopeless => works::hopeless(arena).await,
            };
            said.map(|said| row(&arena.contestant.to_string(), said))
        });
        try_join_all(runs).await?;
    }
    Ok(())
}

fn contestants(work: Work, has_kueue: bool) -> Vec<Contestant> {
    let mut all = Vec::new();
    if work != Work::Hopeless {
        all.push(Contestant::Nobody);
        all.extend(
            [Contestant::KueueQuota, Contestant::KueueCheck]
                .into_iter()
                .filter(|_| has_kueue),
        );
    }
    all.extend(["atomic-scale-up", "reserve", "auto"].map(Contestant::Raygate));
    // Karpenter answers no ProvisioningRequest.
    let needs_requests = [
        Contestant::KueueCheck,
        Contestant::Raygate("atomic-scale-up"),
    ];
    all.retain(|contestant| !(has_real_karpenter() && needs_requests.contains(contestant)));
    all
}
