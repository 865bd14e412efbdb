//! `raygate plan`: what would be requested.

mod input;
mod inventory;
mod live;
mod notes;
mod requests;
mod table;
mod upgrade;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};

use self::inventory::Inventory;
use self::requests::WorkloadPlan;
use super::connect::Connection;
use super::output::{self, Format};
use crate::claim::terms::class_name;
use crate::model::kind::Kind;

const UNKNOWN_OFFLINE: &str = "This predicts the pods of KubeRay 1.7 with its default settings. The controller reads the \
    real ones, so it also counts what a manifest does not show: LimitRange defaults, RuntimeClass overhead, and \
    containers that the operator's configuration or a webhook adds.";

#[derive(clap::Args)]
pub struct Args {
    /// A YAML or JSON file, a directory of them, or - for standard input. May be repeated
    #[arg(short, long, value_name = "FILE|DIR|-", required = true, value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<PathBuf>,
    /// Read directories with all that is below them
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Plan as if every workload had this raygate.dev/class
    #[arg(long, value_parser = class_name)]
    class: Option<String>,
    /// Plan as if every workload named this CapacityPolicy, which must be in the input unless --live
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// Also read the namespace's opt-in, the policies, volumes and claim templates from the cluster
    #[arg(long)]
    live: bool,
    /// Say how each RayService is upgraded from the one of its name in this file, in the pool of --pool
    #[arg(long, value_name = "FILE|DIR", requires = "pool", value_hint = clap::ValueHint::AnyPath)]
    from: Option<PathBuf>,
    /// The pool's nodes and the accelerators of each, such as 4x8
    #[arg(long, value_name = "NxG", requires = "from")]
    pool: Option<upgrade::Pool>,
    /// json and yaml print the PodTemplates and ProvisioningRequests, or the placeholders, as a List
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// A document that cannot be planned is reported, and the others are still planned.
pub async fn run(args: &Args, connection: &Connection) -> anyhow::Result<ExitCode> {
    let client = if args.live {
        Some(connection.client().await?)
    } else {
        None
    };
    let of_context = client.as_ref().map(kube::Client::default_namespace);
    let namespace = connection.namespace.as_deref().or(of_context);
    let mut inventory = Inventory::read(&args.filename, args.recursive, namespace)?;
    let mut former = Inventory::read(args.from.as_slice(), args.recursive, namespace)?;
    inventory.errors.append(&mut former.errors);
    if let Some(client) = &client {
        live::complete(&mut inventory, client).await?;
    }
    for (_, workload) in inventory.workloads.iter_mut().chain(&mut former.workloads) {
        workload.count_devices(&inventory.claim_templates);
    }
    let mut errors = std::mem::take(&mut inventory.errors);
    ensure!(
        !inventory.workloads.is_empty() || !errors.is_empty(),
        "the input has no RayCluster, RayJob, RayService or RayCronJob"
    );
    let mut plans = Vec::new();
    for (place, workload) in &inventory.workloads {
        let plan = requests::plan(
            workload,
            &inventory,
            args.class.as_deref(),
            args.policy.as_deref(),
        );
        match plan.and_then(|plan| with_upgrade(plan, &former, args.pool)) {
            Ok(plan) => plans.push(plan),
            Err(error) => errors.push(error.context(place.clone())),
        }
    }

    ensure!(
        args.pool.is_none()
            || !errors.is_empty()
            || plans
                .iter()
                .any(|plan| plan.workload.kind == Kind::RayService),
        "--from and --pool are for a RayService, and the input has none"
    );
    let printed = match args.output {
        _ if plans.is_empty() => Ok(()),
        Some(format @ (Format::Json | Format::Yaml)) => {
            for plan in &plans {
                plan.notes
                    .iter()
                    .for_each(|note| output::remark(&format!("note: {}: {note}", plan.title())));
            }
            output::remark(&format!("note: {UNKNOWN_OFFLINE}"));
            output::print(&output::list(format, &requests::objects(&plans))?)
        }
        format => {
            let tables = plans
                .iter()
                .map(|plan| table::render(plan, format == Some(Format::Wide)));
            let tables = tables.collect::<Result<Vec<_>, _>>()?;
            output::print(&format!(
                "{}\n{}",
                tables.join("\n"),
                output::wrap("", UNKNOWN_OFFLINE)
            ))
        }
    };
    for plan in &plans {
        for warning in &plan.warnings {
            output::remark(&format!("warning: {}: {warning}", plan.title()));
        }
    }
    for error in &errors {
        output::remark(&format!("error: {error:#}"));
    }
    if errors.is_empty() {
        Ok(printed.map(|()| ExitCode::SUCCESS)?)
    } else {
        Ok(ExitCode::FAILURE)
    }
}

fn with_upgrade<'a>(
    mut plan: WorkloadPlan<'a>,
    former: &Inventory,
    pool: Option<upgrade::Pool>,
) -> anyhow::Result<WorkloadPlan<'a>> {
    let new = plan.workload;
    if let Some(pool) = pool.filter(|_| new.kind == Kind::RayService && plan.terms.is_some()) {
        let old = former
            .namesake_of(new)
            .context("--from has no RayService of this name")?;
        plan.notes.push(upgrade::rehearse(old, &plan, pool)?);
    }
    Ok(plan)
}
