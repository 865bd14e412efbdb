//! `cargo bench-e2e`: raygate beside the API server's floor, and beside Kueue. `docs/performance.md` has the method.

mod admission;
pub mod chart;
mod departure;
mod figures;
mod fleet;
mod give_back;
mod hand_over;
mod memory;
mod release;
mod rig;
mod scale;
mod upgrade;
mod versus;

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::kueue::Kueue;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    /// Grant to all ungated, beside a bare client
    Release,
    /// Last placeholder running to all bound, beside a bare client
    HandOver,
    /// The pod webhook, and last pod to first request
    Admission,
    /// Grant to all bound, and API writes, beside Kueue
    Start,
    /// 500 waiting clusters, beside Kueue
    Waiting,
    /// CPU and memory for each pod, at two sizes
    Scale,
    /// Memory with 500 nodes, 5,000 other pods and 300 waiting clusters, and the time of raygate pool
    Memory,
    /// API writes for one departure while 2,000 clusters wait
    Departure,
    /// The end of startErrorTimeout or yieldAfterFinish to the next cluster bound, beside an ordinary hand-over
    GiveBack,
    /// The last old worker of an upgrade gone to the new cluster bound, beside an ordinary hand-over
    Upgrade,
    /// Wasted GPU time and waits, beside no controller and Kueue
    Fleet,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: all]
    work: Vec<Work>,
    /// The parts of fleet to run [default: all]
    #[arg(long, value_name = "PART,...", value_delimiter = ',')]
    fleet: Vec<fleet::Work>,
    /// Who takes part in fleet. They take turns, and each run has a control plane
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "kueue-quota,kueue-topology,reserve,auto"
    )]
    contestants: Vec<fleet::Contestant>,
    /// How often each timed work is repeated. Short ones get three times as many
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// A Kueue binary to compare with. It needs the real KubeRay in RAYGATE_E2E_KUBERAY
    #[arg(long, value_name = "FILE", requires = "kueue_manifests")]
    kueue: Option<PathBuf>,
    /// The manifests.yaml of that Kueue
    #[arg(long, value_name = "FILE", requires = "kueue")]
    kueue_manifests: Option<PathBuf>,
}

pub async fn run(args: &Args) -> Result<()> {
    let given = args.kueue.clone().zip(args.kueue_manifests.clone());
    let kueue = given
        .map(|(program, manifests)| Kueue { program, manifests })
        .or_else(Kueue::from_environment);
    let kueue = kueue.as_ref();
    ensure!(
        kueue.is_none() || crate::sandbox::has_real_kuberay(),
        "the comparison with Kueue needs the real KubeRay; set RAYGATE_E2E_KUBERAY and RAYGATE_E2E_CRDS"
    );
    let all = <Work as clap::ValueEnum>::value_variants();
    for work in all
        .iter()
        .filter(|work| args.work.is_empty() || args.work.contains(work))
    {
        match work {
            Work::Release => release::run(args.runs).await?,
            Work::HandOver => hand_over::run(args.runs).await?,
            Work::Admission => admission::run(args.runs).await?,
            Work::Start => versus::start(args.runs, kueue).await?,
            Work::Waiting => versus::waiting(kueue).await?,
            Work::Scale => scale::run().await?,
            Work::Memory => memory::run().await?,
            Work::Departure => departure::run().await?,
            Work::GiveBack => give_back::run(args.runs).await?,
            Work::Upgrade => upgrade::run(args.runs).await?,
            Work::Fleet => fleet::run(&args.fleet, &args.contestants, args.runs, kueue).await?,
        }
    }
    Ok(())
}
