//! What KubeRay tells of a RayService's two clusters.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::model::condition::{self, Condition};
use crate::model::json::some_text;
use crate::model::time::Moment;
use crate::names::clip;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub active: Option<String>,
    pub pending: Option<String>,
    pub incremental: bool,
    /// The active cluster's target capacity, in percent. An incremental upgrade lowers it.
    pub active_capacity: Option<u32>,
    pub pending_has_traffic: bool,
    /// When the pending cluster's share of the traffic last changed.
    pub traffic_moved_at: Option<Moment>,
    /// KubeRay's pause between two such changes.
    pub traffic_interval: Duration,
    /// A Serve application that has given up on the pending cluster, with its message.
    pub pending_failure: Option<String>,
    /// The generation that KubeRay has acted on.
    pub seen_generation: i64,
    pub suspended: bool,
    pub conditions: Vec<Condition>,
}

impl Service {
    pub fn read(object: &Value) -> Self {
        let (strategy, status) = (&object["spec"]["upgradeStrategy"], &object["status"]);
        let active = &status["activeServiceStatus"];
        let pending = &status["pendingServiceStatus"];
        let interval = strategy["clusterUpgradeOptions"]["intervalSeconds"].as_u64();
        Self {
            active: some_text(&active["rayClusterName"]),
            pending: some_text(&pending["rayClusterName"]),
            incremental: strategy["type"] == "NewClusterWithIncrementalUpgrade",
            active_capacity: u32::deserialize(&active["targetCapacity"]).ok(),
            pending_has_traffic: pending["trafficRoutedPercent"].as_i64() > Some(0),
            traffic_moved_at: Moment::deserialize(&pending["lastTrafficMigratedTime"]).ok(),
            traffic_interval: Duration::from_secs(interval.unwrap_or_default()),
            pending_failure: failure(&pending["applicationStatuses"]),
            seen_generation: status["observedGeneration"].as_i64().unwrap_or_default(),
            suspended: object["spec"]["suspend"] == true,
            conditions: Condition::read_all(object),
        }
    }

    pub fn is_upgrading_incrementally(&self) -> bool {
        self.incremental && self.active.is_some() && self.pending.is_some()
    }

    pub fn is_rolling_back(&self) -> bool {
        condition::holds(&self.conditions, "RollbackInProgress")
    }
}

/// The message is a traceback, and its last line says most.
fn failure(applications: &Value) -> Option<String> {
    let mut applications = applications.as_object()?.iter();
    let (name, failed) = applications.find(|(_, own)| own["status"] == "DEPLOY_FAILED")?;
    let deployments = failed["serveDeploymentStatuses"]
        .as_object()
        .into_iter()
        .flatten();
    let culprit = deployments
        .map(|(_, own)| own)
        .find(|own| own["status"] == "DEPLOY_FAILED");
    let message = culprit.unwrap_or(failed)["message"]
        .as_str()
        .unwrap_or_default();
    let last_line = message.trim_end().lines().next_back().unwrap_or_default();
    Some(clip(&format!("{name} ({last_line})"), 300))
}
