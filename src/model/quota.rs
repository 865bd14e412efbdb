//! ResourceQuotas, and a start's wait for them. A gated pod counts against one like any other.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::accelerators::is_extended;
use super::devices::is_device;
use super::footprint::Footprint;
use super::quantity::Quantity;
use super::reason::Explanation;
use super::resources::Resources;
use super::time::Moment;
use crate::model::is_default;
use crate::model::json::{items, or_default};

/// How the webhook's refusal of a pod begins. KubeRay repeats it in a condition.
pub const NOT_ITS_TURN: &str = "raygate makes this cluster wait its turn for quota";

/// Those of one namespace, by name.
pub type Quotas = BTreeMap<String, Quota>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub hard: Resources,
    pub used: Resources,
    /// A pod counts only if it is within all of them.
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scope {
    #[serde(rename = "scopeName")]
    name: String,
    operator: String,
    values: Vec<String>,
}

/// A start whose pods the quota does not admit, or that has given them up for an earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaWait {
    pub since: Moment,
    /// When later starts of its priority may no longer pass it.
    pub overdue_at: Moment,
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: i64,
    /// It can start with each group's minReplicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_shrink: bool,
    /// It could not use the quota when it last had its pods, and goes last until then.
    #[serde(skip_serializing_if = "is_default")]
    pub paused_until: Option<Moment>,
    /// By the digest of its template, what a pod was charged. Admission adds to a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub charges: BTreeMap<String, Resources>,
    #[serde(flatten)]
    pub stance: Stance,
}

/// Why a start could not use quota if it had it, and so goes last.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hindrance {
    /// It is blocked or exhausted, until someone changes something.
    pub is_stuck: bool,
    /// It is too large for its pool, and asks again then.
    pub paused_until: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Stance {
    /// It keeps the pods that it has, and KubeRay may make more.
    Keeps(Explanation),
    /// Its pods are deleted, and refused when they return.
    Yields(Explanation),
    /// Since then there has been quota for all of it.
    Turn(Moment),
}

impl QuotaWait {
    pub fn yields(&self) -> bool {
        matches!(self.stance, Stance::Yields(_))
    }

    pub fn turn(&self) -> Option<Moment> {
        match self.stance {
            Stance::Turn(since) => Some(since),
            Stance::Keeps(_) | Stance::Yields(_) => None,
        }
    }

    pub fn why(&self) -> Option<&Explanation> {
        match &self.stance {
            Stance::Keeps(why) | Stance::Yields(why) => Some(why),
            Stance::Turn(_) => None,
        }
    }
}

impl Quota {
    /// Admission goes by the status.
    pub fn read(object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let named = items(&spec["scopes"])
            .filter_map(Value::as_str)
            .map(|name| Scope {
                name: name.to_owned(),
                operator: "Exists".to_owned(),
                values: Vec::new(),
            });
        let selected = Vec::<Scope>::deserialize(&spec["scopeSelector"]["matchExpressions"]);
        Self {
            hard: or_default(&status["hard"]),
            used: or_default(&status["used"]),
            scopes: named.chain(selected.unwrap_or_default()).collect(),
        }
    }

    pub fn counts(&self, priority_class: Option<&str>, charge: &Resources) -> bool {
        let is_best_effort = charge.get("cpu").is_zero() && charge.get("memory").is_zero();
        self.scopes.iter().all(|scope| match scope.name.as_str() {
            "PriorityClass" => scope.has(priority_class),
            "BestEffort" => is_best_effort,
            "NotBestEffort" => !is_best_effort,
            other => other == "NotTerminating",
        })
    }
}

impl Scope {
    fn has(&self, value: Option<&str>) -> bool {
        let is_listed = self
            .values
            .iter()
            .any(|listed| Some(listed.as_str()) == value);
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            operator => value.is_some() == (operator == "Exists"),
        }
    }
}

/// What one such pod costs, under every name that a quota may limit.
pub fn charge(pod: &Footprint) -> Resources {
    let mut charge =
        BTreeMap::from(["pods", "count/pods"].map(|name| (name.to_owned(), Quantity::ONE)));
    for (name, amount) in pod.as_shape().total().0 {
        if !is_device(&name) {
            charge.insert(format!("requests.{name}"), amount);
        }
        if !is_extended(&name) || is_device(&name) {
            charge.insert(name, amount);
        }
    }
    let limits = pod.limits.0.iter().filter(|(name, _)| !is_extended(name));
    charge.extend(limits.map(|(name, amount)| (format!("limits.{name}"), *amount)));
    Resources(charge)
}
