//! A RayService's upgrade in a full pool: the new cluster takes the room of some old workers.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::DynamicObject;
use kube::core::{Selector, SelectorExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reason::Explanation;
use super::time::Moment;
use super::{Strings, is_default};
use crate::model::json::or_default;
use crate::names::clip;

/// Kept by the claim of the new cluster. The old cluster reads it there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Upgrade {
    /// The name of the old cluster.
    pub from: String,
    /// By group, how many workers it wanted when the upgrade began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub had: BTreeMap<String, u32>,
    /// Its target capacity then, in percent.
    pub had_at: u32,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taken: Vec<Taken>,
    /// Present once the room goes back to the old cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub halt: Option<Halt>,
}

/// An old worker whose room the new cluster has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taken {
    /// The first eight characters of its UID.
    pub uid: String,
    pub name: String,
    pub group: String,
    pub node: String,
    /// The round whose pods wait for it to go.
    pub round: String,
    /// scheduleTimeout counts from the latest.
    pub at: Moment,
    #[serde(rename = "evicted", default, skip_serializing_if = "is_default")]
    pub is_evicted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Halt {
    #[serde(flatten)]
    pub why: Explanation,
    /// A digest of the RayService's generation and the policy, by which an edit is noticed. A retry empties it.
    pub basis: String,
}

impl Upgrade {
    /// The old cluster's workers at its full capacity.
    pub fn full_size(&self) -> u32 {
        self.had.values().sum::<u32>().saturating_mul(100) / self.had_at.max(1)
    }

    /// What is left of a group at this target capacity.
    pub fn share_of(&self, group: &str, capacity: u32) -> u32 {
        let had = self.had.get(group).copied().unwrap_or_default();
        had.min(had.saturating_mul(capacity).div_ceil(self.had_at.max(1)))
    }

    pub fn taken_at(&self) -> Option<Moment> {
        self.taken.last().map(|taken| taken.at)
    }

    pub fn taken_from<'u>(&'u self, group: &'u str) -> impl DoubleEndedIterator<Item = &'u Taken> {
        self.taken.iter().filter(move |taken| taken.group == group)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub enum MaxUnavailable {
    Workers(u32),
    Percent(u32),
}

impl MaxUnavailable {
    pub const NONE: Self = Self::Workers(0);
    pub const RULE: &str =
        "must be a whole number from 0 to 1000000, or a percentage from 0% to 100%";

    /// A percentage is rounded down, as for a Deployment.
    pub fn of(self, workers: u32) -> u32 {
        match self {
            Self::Workers(count) => count,
            Self::Percent(percent) => workers.saturating_mul(percent) / 100,
        }
    }

    pub fn is_zero(self) -> bool {
        self.of(100) == 0
    }
}

impl TryFrom<Value> for MaxUnavailable {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let count = written.as_u64().and_then(|count| count.try_into().ok());
        let percent = (0..=100).find(|percent| written == format!("{percent}%"));
        count
            .filter(|count| *count <= 1_000_000)
            .map(Self::Workers)
            .or(percent.map(Self::Percent))
            .ok_or_else(|| format!("{} {}", clip(&written.to_string(), 40), Self::RULE))
    }
}

impl From<MaxUnavailable> for Value {
    fn from(most: MaxUnavailable) -> Self {
        match most {
            MaxUnavailable::Workers(count) => count.into(),
            MaxUnavailable::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// With none it covers no pod.
    selector: Option<Selector>,
    /// How many of its pods may be evicted now.
    pub allowed: u32,
}

impl Budget {
    pub fn read(object: &DynamicObject) -> Self {
        let selector = LabelSelector::deserialize(&object.data["spec"]["selector"]).ok();
        Self {
            selector: selector.and_then(|selector| selector.try_into().ok()),
            allowed: or_default(&object.data["status"]["disruptionsAllowed"]),
        }
    }

    pub fn covers(&self, labels: &Strings) -> bool {
        self.selector
            .as_ref()
            .is_some_and(|selector| selector.matches(labels))
    }
}
