//! Conditions: raygate's three, and those that it reads on other objects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reason::Explanation;
use super::time::Moment;
use crate::model::json::{items, or_default};

pub const CAPACITY_GRANTED: &str = "CapacityGranted";
pub const PODS_PLACED: &str = "PodsPlaced";
pub const SCALE_UP_PENDING: &str = "ScaleUpPending";
pub const TYPES: [&str; 3] = [CAPACITY_GRANTED, PODS_PLACED, SCALE_UP_PENDING];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(flatten)]
    pub why: Explanation,
    #[serde(rename = "lastTransitionTime")]
    pub since: Moment,
}

impl Condition {
    /// Keeps the transition time of its forerunner in `before` while the status is the same.
    pub fn new(kind: &str, holds: bool, why: Explanation, before: &[Self], now: Moment) -> Self {
        let unchanged = find(before, kind).filter(|old| old.is_true() == holds);
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            why,
            since: unchanged.map_or(now.whole_seconds(), |old| old.since),
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// The readable conditions of any object.
    pub fn read_all(object: &Value) -> Vec<Self> {
        items(&object["status"]["conditions"])
            .map(Self::read)
            .collect()
    }

    fn read(raw: &Value) -> Self {
        Self {
            kind: or_default(&raw["type"]),
            status: or_default(&raw["status"]),
            why: Explanation {
                reason: or_default(&raw["reason"]),
                message: or_default(&raw["message"]),
            },
            since: or_default(&raw["lastTransitionTime"]),
        }
    }
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

pub fn holds(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(Condition::is_true)
}

/// Whether raygate's conditions among `present` are `wanted`, timestamps aside.
pub fn agree(present: &[Condition], wanted: &[Condition]) -> bool {
    TYPES.iter().all(|kind| {
        let content = |conditions| find(conditions, kind).map(|found| (&found.status, &found.why));
        content(present) == content(wanted)
    })
}

/// `wanted`, if it must be written over `present`.
pub fn change(present: &[Condition], wanted: &[Condition]) -> Option<Vec<Condition>> {
    (!agree(present, wanted)).then(|| wanted.to_vec())
}
