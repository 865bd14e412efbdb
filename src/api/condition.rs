//! The conditions that raygate sets, and their reasons. `docs/conditions.md` lists them all.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumIter, EnumString};

use super::time::Moment;
use crate::names::clip;

pub const CAPACITY_GRANTED: &str = "CapacityGranted";
pub const PODS_PLACED: &str = "PodsPlaced";
pub const SCALE_UP_PENDING: &str = "ScaleUpPending";
pub const TYPES: [&str; 3] = [CAPACITY_GRANTED, PODS_PLACED, SCALE_UP_PENDING];

/// The limit of an Event's note.
const MAX_MESSAGE: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumString)]
pub enum Reason {
    // A start or a scale-up is waiting.
    WaitingForPods,
    PodsMissing,
    WaitingForOtherGates,
    RequestApiMissing,
    Requested,
    NoAnswer,
    NoCapacity,
    RequestFailed,
    RequestRejected,
    ClassTimedOut,
    BookingLapsed,
    ScheduleTimeout,
    CapacityRevoked,
    Exhausted,
    // Something must be edited first.
    InvalidOptIn,
    InvalidSpec,
    PolicyMissing,
    PolicyNotAllowed,
    ClassNotAllowed,
    NoUsableClass,
    Unsupported,
    LimitExceeded,
    WriteRefused,
    // The cluster cannot use nodes.
    Suspended,
    JobEnded,
    Superseded,
    // How the start ended.
    Granted,
    ReleasedWithoutGrant,
    RequestedElsewhere,
    NotHeld,
    // Placement and growth.
    NotReleased,
    WaitingForNodes,
    HandedOver,
    Placed,
    NoScaleUp,
    // Events only.
    PodsEscaped,
    HeldBySuspend,
    HeldByGates,
    JobFailed,
    Retried,
}

impl Reason {
    /// Whether its Event is a Warning.
    pub fn is_warning(self) -> bool {
        !matches!(
            self,
            Self::WaitingForPods
                | Self::WaitingForOtherGates
                | Self::Requested
                | Self::Suspended
                | Self::JobEnded
                | Self::Superseded
                | Self::Granted
                | Self::RequestedElsewhere
                | Self::NotHeld
                | Self::NotReleased
                | Self::WaitingForNodes
                | Self::Placed
                | Self::NoScaleUp
                | Self::HeldBySuspend
                | Self::Retried
        )
    }

    pub fn says(self, message: impl AsRef<str>) -> Standing {
        Standing {
            reason: self.to_string(),
            message: clip(message.as_ref(), MAX_MESSAGE),
        }
    }
}

/// How something stands, and what to do about it. The reason is text, so that a version can read
/// the claims of a later one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Standing {
    pub reason: String,
    pub message: String,
}

impl Standing {
    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.to_string()
    }

    pub fn is_warning(&self) -> bool {
        self.reason.parse().is_ok_and(Reason::is_warning)
    }

    /// Says whom the message is about.
    pub fn about(&self, subject: &str) -> Self {
        Self {
            reason: self.reason.clone(),
            message: clip(&format!("{subject}: {}", self.message), MAX_MESSAGE),
        }
    }

    /// Adds a sentence to the message.
    pub fn and(&self, more: &str) -> Self {
        let room = MAX_MESSAGE.saturating_sub(more.len() + 1);
        Self {
            reason: self.reason.clone(),
            message: format!("{} {more}", clip(&self.message, room)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[serde(flatten)]
    pub standing: Standing,
    pub last_transition_time: Moment,
}

impl Condition {
    /// Keeps the transition time of its forerunner in `before` while the status is the same.
    pub fn new(kind: &str, holds: bool, standing: Standing, before: &[Self], now: Moment) -> Self {
        let unchanged = find(before, kind).filter(|old| old.is_true() == holds);
        Self {
            kind: kind.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            standing,
            last_transition_time: unchanged
                .map_or(now.whole_seconds(), |old| old.last_transition_time),
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// The readable conditions of any object.
    pub fn read_all(object: &Value) -> Vec<Self> {
        let listed = object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        listed
            .map(|raw| Self {
                kind: text(&raw["type"]),
                status: text(&raw["status"]),
                standing: Standing {
                    reason: text(&raw["reason"]),
                    message: text(&raw["message"]),
                },
                last_transition_time: Moment::deserialize(&raw["lastTransitionTime"])
                    .unwrap_or_default(),
            })
            .collect()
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
        find(present, kind).map(|c| (&c.status, &c.standing))
            == find(wanted, kind).map(|c| (&c.status, &c.standing))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn the_docs_list_every_condition_and_reason_and_no_other() {
        let page = include_str!("../../docs/conditions.md");
        let listed: BTreeSet<String> = page
            .lines()
            .filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.to_owned()))
            .collect();
        let known = Reason::iter()
            .map(|reason| reason.to_string())
            .chain(TYPES.map(String::from))
            .collect();
        assert_eq!(listed, known);
    }
}
