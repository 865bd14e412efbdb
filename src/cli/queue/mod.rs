//! `raygate queue`: who runs and who waits, for each set of rivals.

mod rows;

use std::process::ExitCode;

use anyhow::Result;

use self::rows::{Rivals, Row};
use super::connect::{Connection, namespace_or_all};
use super::output::{self, Format, cells, duration, or_dash};
use super::scene::{Feed, Scene};
use crate::model::kind::Kind;
use crate::model::time::Moment;
use crate::shell::clock::now;

#[derive(clap::Args)]
pub struct Args {
    /// Show the clusters of all namespaces, with exact places
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// json and yaml print the sets of rivals as a List
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let namespace = namespace_or_all(&client, args.all_namespaces);
    let kinds = [
        Kind::CapacityClaim,
        Kind::RayCluster,
        Kind::Pod,
        Kind::Neighbour,
        Kind::Node,
        Kind::ResourceClaimTemplate,
    ];
    let scene = Feed::open(&client, namespace, &kinds, None).await?.scene;
    scene.ensure_installed()?;
    let text = render(&scene, args, now())?;
    if text.is_empty() {
        let place = if args.all_namespaces {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        output::remark(&format!("No cluster runs or waits{place}."));
    }
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn render(scene: &Scene, args: &Args, now: Moment) -> Result<String> {
    let sets = rows::sets(
        &scene.clusters(),
        &scene.cache.ledger,
        args.all_namespaces,
        now,
    );
    if let Some(format @ (Format::Json | Format::Yaml)) = args.output {
        return output::list(format, &sets);
    }
    let tables = sets.iter().map(|set| table(set, args, now));
    Ok(tables.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn table(set: &Rivals, args: &Args, now: Moment) -> Result<String> {
    let header = [
        "NAMESPACE",
        "PLACE",
        "NAME",
        "STATE",
        "ACCELERATORS",
        "SHAPE",
        "PRIORITY",
        "WAITED",
        "RAN",
        "CLASS",
    ];
    let line = |row: &Row| {
        let name = match &row.group {
            Some(group) => format!("{} (group {group})", row.name),
            None => row.name.clone(),
        };
        let age = |since: Option<Moment>| {
            since
                .map(|since| duration(now.since(since)))
                .unwrap_or_default()
        };
        let line = [
            row.namespace.clone(),
            row.place.clone().unwrap_or_default(),
            name,
            row.state.clone(),
            row.accelerators.to_string(),
            row.shape.clone(),
            row.priority.to_string(),
            age(row.waiting_since),
            age(row.running_since),
            row.class.clone().unwrap_or_default(),
        ];
        Vec::from(line.map(or_dash))
    };
    let mut lines: Vec<_> = [cells(header)]
        .into_iter()
        .chain(set.clusters.iter().map(line))
        .collect();
    for line in &mut lines {
        line.drain(..usize::from(!args.all_namespaces));
    }
    let mut text = format!(
        "{}\n{}",
        output::safe(&set.wanted),
        output::table("  ", &lines)?
    );
    for row in set.clusters.iter().filter(|row| !row.collecting.is_empty()) {
        let nodes = row.collecting.join(", ");
        text += &output::wrap(
            "  ",
            &format!("Being kept for {}/{}: {nodes}", row.namespace, row.name),
        );
    }
    Ok(text)
}
