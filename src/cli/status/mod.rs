//! `raygate status`: why a cluster is waiting.

mod list;
mod progress;
#[cfg(test)]
mod tests;
mod tree;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::connect::Connection;
use super::output::{self, Format};
use super::scene::{Feed, Scene};
use super::target::Target;
use crate::clock::now;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::time::Moment;

/// A burst of changes becomes one frame.
const FRAME: Duration = Duration::from_millis(200);
const CLOCK_TICK: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\u{1b}[H\u{1b}[2J";

#[derive(clap::Args)]
pub struct Args {
    /// A RayCluster, RayJob, RayService or RayCronJob. A bare name is a RayCluster [default: list all claims]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    /// List the claims of all namespaces
    #[arg(short = 'A', long, conflicts_with = "target")]
    all_namespaces: bool,
    /// Keep showing changes until interrupted
    #[arg(short, long)]
    watch: bool,
    /// json and yaml print the CapacityClaims as a List
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let namespace = if args.all_namespaces {
        ""
    } else {
        client.default_namespace()
    };
    let kinds = [Kind::CapacityClaim, Kind::RayCluster, Kind::Pod];
    let mut feed = Feed::open(&client, namespace, &kinds, args.target.as_ref()).await?;
    feed.scene.ensure_installed()?;
    let frame = render(args, &feed.scene, namespace, now())?;
    if frame.is_empty() {
        output::remark(&if args.all_namespaces {
            "No claims found.".into()
        } else {
            format!("No claims found in namespace {namespace}.")
        });
    }
    output::print(&frame)?;
    if args.watch {
        watch(args, &mut feed, namespace).await?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Redraws a terminal, with running clocks. Anything else gets a new frame when more than the time has changed.
async fn watch(args: &Args, feed: &mut Feed, namespace: &str) -> Result<()> {
    let is_structured = matches!(args.output, Some(Format::Json | Format::Yaml));
    let redraws = std::io::stdout().is_terminal() && !is_structured;
    let timeless = |scene: &Scene| render(args, scene, namespace, Moment::default());
    let mut shown = timeless(&feed.scene)?;
    loop {
        let mut deadline = Instant::now() + CLOCK_TICK;
        while let Ok(changed) = timeout_at(deadline, feed.changed()).await {
            changed?;
            deadline = deadline.min(Instant::now() + FRAME);
            if Instant::now() >= deadline {
                break;
            }
        }
        if !feed.is_whole() {
            continue;
        }
        let Ok(current) = timeless(&feed.scene) else {
            output::remark(&format!(
                "{} was deleted.",
                args.target
                    .as_ref()
                    .map(Target::to_string)
                    .unwrap_or_default()
            ));
            return Ok(());
        };
        if redraws {
            // Past the filter that would take it for a colour.
            std::io::Write::write_all(&mut std::io::stdout(), CLEAR_SCREEN.as_bytes())?;
            output::print(&render(args, &feed.scene, namespace, now())?)?;
        } else if current != shown {
            let separator = if args.output == Some(Format::Yaml) {
                "---"
            } else {
                ""
            };
            output::print(&format!(
                "{separator}\n{}",
                render(args, &feed.scene, namespace, now())?
            ))?;
        }
        shown = current;
    }
}

fn render(args: &Args, scene: &Scene, namespace: &str, now: Moment) -> Result<String> {
    let clusters = args.target.as_ref().map_or_else(
        || Ok(scene.clusters()),
        |target| scene.clusters_of(namespace, target),
    )?;
    let wide = args.output == Some(Format::Wide);
    match (args.output, &args.target) {
        (Some(format @ (Format::Json | Format::Yaml)), _) => {
            let claims = clusters.iter().filter_map(|snapshot| {
                scene.get(
                    Kind::CapacityClaim,
                    &Key::of(&snapshot.claim.as_ref()?.meta),
                )
            });
            let as_kubectl_shows = |claim| {
                let mut claim = json!(claim);
                claim["metadata"]
                    .as_object_mut()
                    .map(|metadata| metadata.remove("managedFields"));
                claim
            };
            output::list(
                format,
                &claims.map(as_kubectl_shows).collect::<Vec<Value>>(),
            )
        }
        (_, Some(target)) => Ok(tree::render(target, &clusters, wide, now)),
        (_, None) => Ok(list::render(&clusters, args.all_namespaces, wide, now)?),
    }
}
