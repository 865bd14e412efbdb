//! Why something is as it is. `docs/conditions.md` lists every reason.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use crate::names::clip;

/// The limit of an Event's note.
const MAX_MESSAGE: usize = 1024;

#[derive(
    Clone, Debug, PartialEq, Eq, Display, EnumIter, EnumString, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "String", into = "String")]
#[schemars(with = "String")]
pub enum Reason {
    // A start or a scale-up is waiting.
    WaitingForPods,
    PodsMissing,
    ClaimsMissing,
    WaitingForOtherGates,
    RequestApiMissing,
    Queued,
    Requested,
    NoAnswer,
    NoCapacity,
    RequestFailed,
    RequestRejected,
    ClassTimedOut,
    BookingLapsed,
    ScheduleTimeout,
    CapacityRevoked,
    GrantUnused,
    CannotRun,
    UpgradeStalled,
    TakenForUpgrade,
    Exhausted,
    // Something must be edited first.
    InvalidOptIn,
    InvalidSpec,
    PolicyMissing,
    PolicyNotAllowed,
    ClassNotAllowed,
    NoUsableClass,
    Unsupported,
    VolumeMissing,
    NoDomain,
    LimitExceeded,
    CrdMissing,
    WriteRefused,
    // The cluster cannot use nodes.
    Suspended,
    JobEnded,
    Superseded,
    UpgradeCancelled,
    // How the start ended.
    Granted,
    ReleasedWithoutGrant,
    NotRequested,
    RequestedElsewhere,
    NotHeld,
    // Placement and growth.
    NotReleased,
    WaitingForNodes,
    Returning,
    HandedOver,
    Placed,
    NoScaleUp,
    // Events only.
    LikelyMistake,
    NodesLeftBehind,
    StartReduced,
    PodsEscaped,
    PodRejected,
    Preempting,
    Yielded,
    HeldBySuspend,
    HeldByGates,
    JobFailed,
    Retried,
    /// Someone else's reason, or that of a later version.
    #[strum(default)]
    Other(String),
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        Self::from(text.as_str())
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.to_string()
    }
}

impl Default for Reason {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl Reason {
    /// Whether its Event is a Warning.
    pub fn is_warning(&self) -> bool {
        !matches!(
            self,
            Self::WaitingForPods
                | Self::WaitingForOtherGates
                | Self::Queued
                | Self::Requested
                | Self::Suspended
                | Self::JobEnded
                | Self::Superseded
                | Self::Granted
                | Self::RequestedElsewhere
                | Self::NotRequested
                | Self::Returning
                | Self::NotHeld
                | Self::NotReleased
                | Self::WaitingForNodes
                | Self::Placed
                | Self::NoScaleUp
                | Self::HeldBySuspend
                | Self::Retried
                | Self::StartReduced
                | Self::Yielded
                | Self::TakenForUpgrade
                | Self::UpgradeCancelled
                | Self::Other(_)
        )
    }

    /// Whether it keeps a round from asking until someone changes something.
    pub fn blocks(&self) -> bool {
        matches!(
            self,
            Self::RequestApiMissing
                | Self::InvalidOptIn
                | Self::InvalidSpec
                | Self::PolicyMissing
                | Self::PolicyNotAllowed
                | Self::ClassNotAllowed
                | Self::NoUsableClass
                | Self::Unsupported
                | Self::VolumeMissing
                | Self::NoDomain
                | Self::CrdMissing
                | Self::LimitExceeded
                | Self::CannotRun
                | Self::UpgradeStalled
        )
    }

    pub fn says(self, message: impl AsRef<str>) -> Explanation {
        Explanation {
            reason: self,
            message: clip(message.as_ref(), MAX_MESSAGE),
        }
    }
}

/// A reason, and a message that says what happened and what to do next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub reason: Reason,
    pub message: String,
}

impl Explanation {
    /// Says whom the message is about.
    pub fn about(&self, subject: &str) -> Self {
        self.reason
            .clone()
            .says(format!("{subject}: {}", self.message))
    }

    pub fn and_maybe(self, more: Option<String>) -> Self {
        more.map_or(self.clone(), |more| self.and(&more))
    }

    /// Adds a sentence to the message.
    pub fn and(&self, more: &str) -> Self {
        let more = clip(more, MAX_MESSAGE / 2);
        if self.message.contains(&more) {
            return self.clone();
        }
        let room = MAX_MESSAGE.saturating_sub(more.len() + 1);
        Self {
            reason: self.reason.clone(),
            message: format!("{} {more}", clip(&self.message, room)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::IntoEnumIterator;

    use super::*;
    use crate::model::condition::TYPES;

    #[test]
    fn the_health_checks_call_every_reason_degraded_that_needs_someone_to_act() {
        let needs_action = |reason: &Reason| {
            reason.blocks() || [Reason::Exhausted, Reason::WriteRefused].contains(reason)
        };
        let argo = include_str!("../../deploy/gitops/argocd-cm.yaml");
        let flux = include_str!("../../deploy/gitops/flux.yaml");
        for reason in Reason::iter().filter(Reason::is_warning) {
            let listed = [
                argo.contains(&format!(" {reason} = true")),
                flux.contains(&format!("'{reason}'")),
            ];
            assert_eq!(listed, [needs_action(&reason); 2], "{reason}");
        }
    }

    #[test]
    fn the_docs_list_every_condition_and_reason_and_no_other() {
        let page = include_str!("../../docs/conditions.md");
        let listed: BTreeSet<String> = page
            .lines()
            .filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0.to_owned()))
            .collect();
        let reasons = Reason::iter().filter(|reason| !matches!(reason, Reason::Other(_)));
        let known = reasons
            .map(|reason| reason.to_string())
            .chain(TYPES.map(String::from))
            .collect();
        assert_eq!(listed, known);
    }
}
