//! What one departure costs in writes while 2,000 clusters wait.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::figures::{goal, quiet};
use super::rig::{NAMESPACE, Rig, cluster};
use super::versus::hold;
use crate::control_plane::RAYGATE_USER;
use crate::json::{Object, set_condition};
use crate::world::{CLUSTERS, REQUESTS};

const WAITING: u32 = 2000;
const PODS: u32 = 3;

pub async fn run() -> Result<()> {
    println!("One departure while {WAITING} clusters wait (one run)");
    let no_backoff = [("retry-initial-delay", "1h"), ("retry-max-delay", "1h")];
    let rig = Rig::start(false, None, &no_backoff).await?;
    let settle = async || {
        quiet(Duration::from_secs(2), 0.02, || {
            Ok(rig.usage()?.cpu_seconds)
        })
        .await
    };
    rig.bind(&cluster("leaving", PODS, 1), PODS).await?;
    rig.run_pods().await?;
    settle().await?;

    // The pool has room for one such cluster.
    rig.create(&cluster("next", PODS, 1)).await?;
    let request = rig.grant_all_but_last("next", PODS).await?;
    let mut refusal = json!({});
    set_condition(&mut refusal, "Provisioned", false, "CapacityIsNotFound", "");
    let status = format!("{}/status", REQUESTS.path(NAMESPACE, request.name()));
    rig.world.call("PATCH", &status, &refusal).await?;
    hold(&rig, WAITING, PODS, 1).await?;

    let log = || std::fs::read_to_string(rig.plane.file("audit.log"));
    let before = log()?.len();
    rig.world
        .call("DELETE", &CLUSTERS.path(NAMESPACE, "leaving"), &Value::Null)
        .await?;
    let running = format!(
        "{}?gracePeriodSeconds=0&labelSelector=ray.io/cluster%3Dleaving",
        crate::world::PODS.path(NAMESPACE, "")
    );
    rig.world.call("DELETE", &running, &Value::Null).await?;
    let is_repeated = async || {
        let mut all = rig.list(REQUESTS).await?.into_iter();
        all.all(|other| other.name() != request.name())
            .then_some(())
            .context("it is not")
    };
    rig.plane
        .poll("the refused request to be repeated", is_repeated)
        .await?;
    rig.grant(&rig.grant_all_but_last("next", PODS).await?)
        .await?;
    settle().await?;

    let log = log()?;
    let writes = log[before..]
        .lines()
        .filter(|line| line.contains(RAYGATE_USER));
    let of_others = writes.filter(|line| !line.contains("\"next") && !line.contains("\"leaving"));
    goal(
        "writes for the other clusters",
        u32::try_from(of_others.count())?.into(),
        20.0,
    );
    Ok(())
}
