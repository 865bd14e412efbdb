//! `raygate retry` and `raygate release`.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::connect::{Connection, namespace_or_all};
use super::output::{self, count, safe};
use super::scene::{Feed, Scene};
use super::target::{Target, Words};
use crate::claim::{Ending, Snapshot, Write, undo, why_finished};
use crate::model::claim::Claim;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::names;
use crate::shell::k8s::{Applier, live};

/// How long the controller gets to take a retry up.
const UPTAKE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(mut_arg("target", |target| target.required(true)))]
pub struct RetryArgs {
    #[command(flatten)]
    workload: Words,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(clap::Args)]
#[command(mut_arg("target", |target| target.required_unless_present("all")))]
pub struct ReleaseArgs {
    #[command(flatten)]
    workload: Words,
    /// Release everything that raygate holds: in all namespaces, unless -n names one
    #[arg(long, conflicts_with = "target")]
    all: bool,
    /// What --all does anyway
    #[arg(
        short = 'A',
        long,
        requires = "all",
        conflicts_with = "target",
        hide = true
    )]
    all_namespaces: bool,
    #[command(flatten)]
    dry_run: DryRun,
}

#[derive(clap::Args)]
pub struct DryRun {
    /// Say what would be done, and change nothing
    #[arg(long = "dry-run", value_name = "MODE", num_args = 0..=1, require_equals = true, default_value = "none",
        default_missing_value = "client", value_parser = ["client", "none"], hide_default_value = true)]
    mode: String,
}

impl DryRun {
    pub fn is_on(&self) -> bool {
        self.mode != "none"
    }

    pub fn say(&self, snapshot: &Snapshot, what: &str) -> std::io::Result<()> {
        let suffix = if self.is_on() { " (dry run)" } else { "" };
        output::print(&format!(
            "{}\n",
            safe(format!("{}: {what}{suffix}", title(snapshot)))
        ))
    }
}

pub fn title(snapshot: &Snapshot) -> String {
    let cluster = &snapshot.lineage.cluster.meta;
    format!("RayCluster/{} in {}", cluster.name, cluster.namespace)
}

fn is_waiting(claim: &Claim) -> bool {
    claim
        .stored()
        .is_some_and(|status| status.report.phase.is_waiting())
}

/// The controller acts on each new value, and a decision that it made before this write is not stored.
async fn order(client: &Client, claim: &Claim, annotation: &str) -> Result<()> {
    let patch = json!({"metadata": {"uid": claim.meta.uid, "annotations": {annotation: jiff::Timestamp::now()}}});
    let claims = live::api(client, Kind::CapacityClaim, &claim.meta.namespace);
    claims
        .patch(
            &claim.meta.name,
            &PatchParams::default(),
            &Patch::Merge(patch),
        )
        .await
        .map(drop)
        .map_err(|error| anyhow!(live::cause(&error)))
}

pub async fn retry(args: &RetryArgs, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let target = &args
        .workload
        .find(&client)
        .await?
        .context("name a workload")?;
    let namespace = client.default_namespace();
    let mut feed = Feed::open(&client, namespace, &[Kind::CapacityClaim], Some(target)).await?;
    let mut clusters = feed.scene.clusters_of(namespace, Some(target))?;
    let has_round = |claim: &Claim| {
        claim
            .stored()
            .is_some_and(|status| !status.state.waiting.is_empty() || status.state.halt().is_some())
    };
    clusters.retain(|snapshot| snapshot.claim.as_deref().is_some_and(has_round));
    ensure!(
        !clusters.is_empty(),
        "{target} is not asking for capacity, so there is nothing to retry. See why with: raygate status -n {namespace} {target}"
    );
    for snapshot in &clusters {
        if let Some(claim) = snapshot.claim.as_deref().filter(|_| !args.dry_run.is_on()) {
            order(&client, claim, names::RETRY)
                .await
                .map_err(|error| error.context(title(snapshot)))?;
        }
    }
    if !args.dry_run.is_on() {
        let uptake = tokio::time::timeout(UPTAKE, until_taken_up(&mut feed, &clusters)).await;
        uptake.map_err(|_| anyhow!("the retry is recorded, but the controller has not taken it up. It does once it runs. Check with: raygate doctor"))??;
    }
    for snapshot in &clusters {
        args.dry_run
            .say(snapshot, "asked to start its attempts again")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// `ordered` are the clusters as they were before the order.
async fn until_taken_up(feed: &mut Feed, ordered: &[Snapshot]) -> Result<()> {
    let is_pending = |before: &Claim, scene: &Scene| {
        let claim = scene.cache.claim(&Key::of(&before.meta));
        claim.is_some_and(|claim| {
            let taken = claim.stored().map(|status| &status.state.orders.retry);
            claim.meta.uid == before.meta.uid
                && (claim.orders.retry == before.orders.retry || taken != Some(&claim.orders.retry))
        })
    };
    let claims = || {
        ordered
            .iter()
            .filter_map(|snapshot| snapshot.claim.as_deref())
    };
    while claims().any(|claim| is_pending(claim, &feed.scene)) {
        feed.changed().await?;
    }
    Ok(())
}

/// A cluster that cannot be released is reported, and the others are still released.
pub async fn release(args: &ReleaseArgs, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let everywhere = args.all && (args.all_namespaces || connection.namespace.is_none());
    let namespace = namespace_or_all(&client, everywhere);
    let mut code = ExitCode::SUCCESS;
    let target = args.workload.find(&client).await?;
    let held = load(&client, namespace, target.as_ref()).await?;
    if held.is_empty() {
        output::remark(&target.map_or("Nothing is held.".into(), |target| {
            format!("{target} is not held.")
        }));
    }
    if !args.dry_run.is_on() {
        for snapshot in &held {
            let Some(claim) = &snapshot.claim else {
                continue;
            };
            if let Err(error) = order(&client, claim, names::RELEASE).await {
                output::remark(&format!(
                    "error: {}: cannot annotate its claim: {error:#}",
                    title(snapshot)
                ));
                code = ExitCode::FAILURE;
            }
        }
    }
    for snapshot in held {
        let writes = undo(&snapshot, Ending::Release);
        let outcome = if args.dry_run.is_on() {
            Ok(())
        } else {
            carry_out(&client, &snapshot, &writes).await
        };
        match outcome {
            // A closed pipe must not leave the other clusters held.
            Ok(()) => drop(args.dry_run.say(&snapshot, &summary(&snapshot, &writes))),
            Err(error) => {
                output::remark(&format!("error: {}: {error:#}", title(&snapshot)));
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

async fn load(client: &Client, namespace: &str, target: Option<&Target>) -> Result<Vec<Snapshot>> {
    let kinds = [
        Kind::RayCluster,
        Kind::RayJob,
        Kind::RayService,
        Kind::CapacityClaim,
        Kind::Pod,
        Kind::ProvisioningRequest,
        Kind::PodTemplate,
        Kind::Placeholder,
    ];
    let scene = Feed::open(client, namespace, &kinds, target).await?.scene;
    let mut clusters = scene.clusters_of(namespace, target)?;
    let is_unanswered = |claim: &Claim| is_waiting(claim) && !claim.is_release_pending();
    clusters.retain(|snapshot| {
        snapshot.claim.as_deref().is_some_and(is_unanswered)
            || !undo(snapshot, Ending::Release).is_empty()
    });
    Ok(clusters)
}

async fn carry_out(client: &Client, snapshot: &Snapshot, writes: &[Write]) -> Result<()> {
    let cluster = &snapshot.lineage.cluster.meta;
    let applier = Applier::new(client, &cluster.namespace);
    let Err(failure) = applier.write_all(snapshot, writes).await else {
        return Ok(());
    };
    if !failure.is_stale() {
        bail!("{failure}");
    }
    // Only the resume is guarded by a version, which KubeRay's status writes and the controller also change.
    let target = Target {
        kind: Kind::RayCluster,
        name: cluster.name.clone(),
    };
    for fresh in load(client, &cluster.namespace, Some(&target)).await? {
        applier
            .write_all(&fresh, &undo(&fresh, Ending::Release))
            .await
            .map_err(|failure| anyhow!("{failure}"))?;
    }
    Ok(())
}

pub fn summary(snapshot: &Snapshot, writes: &[Write]) -> String {
    let (mut pods, mut requests) = (0, 0);
    for write in writes {
        match write {
            Write::Ungate(patches) => pods += patches.len(),
            Write::HandOver(stranded) => pods += stranded.len(),
            Write::DeleteRequest(_) => requests += 1,
            Write::DeletePlaceholders(pods) => {
                let names: BTreeSet<&String> = pods.iter().map(|pod| &pod.request).collect();
                requests += names.len();
            }
            _ => {}
        }
    }
    let resumed = if writes.contains(&Write::Resume) {
        ", resumed"
    } else {
        ""
    };
    let finished = why_finished(&snapshot.lineage)
        .map(|why| format!("; its pods stay gated ({})", why.reason))
        .unwrap_or_default();
    format!(
        "{} released, {} withdrawn{resumed}{finished}",
        count(pods, "pod"),
        count(requests, "request")
    )
}
