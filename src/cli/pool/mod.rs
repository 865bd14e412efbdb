//! `raygate pool`: who holds which accelerators.

mod census;
mod table;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::connect::Connection;
use super::output::{self, Format};
use super::scene::{Feed, Scene};
use crate::model::kind::Kind;

const KINDS: [Kind; 7] = [
    Kind::Node,
    Kind::Pod,
    Kind::Neighbour,
    Kind::Placeholder,
    Kind::PodWarning,
    Kind::RayCluster,
    Kind::RayJob,
];

#[derive(clap::Args)]
pub struct Args {
    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
    /// wide gives every node a row of its own; json and yaml print the sets of like nodes as a List
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let mut feed = Feed::as_far_as_allowed(&client, "", KINDS.into()).await?;
    // Without Events, only a volume that cannot be mounted goes unseen.
    let needed = feed
        .forbidden
        .keys()
        .filter(|kind| **kind != Kind::PodWarning);
    let missing: BTreeSet<String> = needed.map(|kind| kind.resource().plural).collect();
    ensure!(
        missing.is_empty(),
        "you may not list {} of the whole cluster. Ask for the ClusterRole raygate-pool-view. For your own clusters, run raygate queue",
        Vec::from_iter(missing).join(", ")
    );
    output::print(&render(&feed.scene, args.output)?)?;
    if args.watch {
        feed.watch(args.output, |scene, _| render(scene, args.output).ok())
            .await?;
    }
    Ok(ExitCode::SUCCESS)
}

fn render(scene: &Scene, format: Option<Format>) -> Result<String> {
    let sets = census::sets(&scene.cache.ledger);
    if let Some(format @ (Format::Json | Format::Yaml)) = format {
        return output::list(format, &sets);
    }
    if sets.is_empty() {
        return Ok("No node lists an accelerator.\n".to_owned());
    }
    let tables = sets
        .iter()
        .map(|set| table::render(set, format == Some(Format::Wide)));
    Ok(tables.collect::<Result<Vec<_>, _>>()?.join("\n") + "\n" + &table::legend())
}
