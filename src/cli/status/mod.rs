//! `raygate status`: why a cluster is waiting.

mod leader;
mod list;
mod progress;
#[cfg(test)]
mod tests;
mod tree;
mod upgrade;

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use self::tree::Detail;
use super::connect::{Connection, namespace_or_all};
use super::output::{self, Format};
use super::scene::{Feed, Scene};
use super::target::{Target, Words};
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::time::Moment;
use crate::shell::clock::now;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: Words,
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

/// What a frame shows.
struct View<'a> {
    namespace: &'a str,
    target: Option<Target>,
    output: Option<Format>,
}

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let namespace = namespace_or_all(&client, args.all_namespaces);
    let kinds = [Kind::CapacityClaim, Kind::RayCluster, Kind::Pod];
    let view = View {
        namespace,
        target: args.workload.find(&client).await?,
        output: args.output,
    };
    let mut feed = Feed::open(&client, namespace, &kinds, view.target.as_ref()).await?;
    feed.scene.ensure_installed()?;
    let is_down = leader::is_down(&client).await;
    let frame = render(&view, &feed.scene, is_down, now())?;
    if is_down {
        output::remark(&format!("warning: {}", leader::DOWN));
    }
    if frame.is_empty() {
        output::remark(&if args.all_namespaces {
            "No claims found.".into()
        } else {
            format!("No claims found in namespace {namespace}.")
        });
    }
    output::print(&frame)?;
    if args.watch {
        feed.watch(view.output, |scene, now| {
            render(&view, scene, false, now).ok()
        })
        .await?;
        output::remark(
            &view
                .target
                .map(|target| format!("{target} was deleted."))
                .unwrap_or_default(),
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn render(view: &View, scene: &Scene, is_down: bool, now: Moment) -> Result<String> {
    let clusters = scene.clusters_of(view.namespace, view.target.as_ref())?;
    let wide = view.output == Some(Format::Wide);
    match (view.output, &view.target) {
        (Some(format @ (Format::Json | Format::Yaml)), _) => {
            let claims = clusters
                .iter()
                .filter_map(|snapshot| snapshot.claim.as_ref());
            let stored = claims.map(|claim| json!(scene.claims.get(&Key::of(&claim.meta))));
            output::list(format, &stored.collect::<Vec<Value>>())
        }
        (_, Some(target)) => Ok(tree::render(
            target,
            &clusters,
            Detail { wide, is_down },
            now,
        )),
        (_, None) => Ok(list::render(
            &clusters,
            view.namespace.is_empty(),
            wide,
            now,
        )?),
    }
}
