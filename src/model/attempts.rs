//! What a round has tried. It passes to the round's successor, so that no limit starts again.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::domain::Domain;
use super::reason::Explanation;
use super::terms::Class;
use super::time::Moment;
use crate::model::is_default;
use crate::model::refusal::Refusal;

/// Where a round is in its policy's list of classes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempts {
    #[serde(flatten)]
    pub current: Attempt,
    #[serde(flatten)]
    pub failures: Failures,
    /// Fingerprints of requests that were granted before, and lost. They are asked for last.
    #[serde(rename = "proven", default, skip_serializing_if = "is_default")]
    pub renewals: Vec<String>,
    /// Its place among its rivals, while it waits. 4, 11, 101 and 1001 stand for every place up to the next of them.
    #[serde(skip_serializing_if = "is_default")]
    pub place: Option<u32>,
    /// The nodes that are being kept for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collecting: Vec<String>,
    /// By shape, how many pods an upgrade leaves out of its requests, since they are to take the room of old workers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spared: BTreeMap<String, u32>,
    /// Under start: Minimum, what the start asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Size,
}

impl Attempts {
    pub fn number(&self) -> u32 {
        self.failures.count + 1
    }
}

/// How much of its cluster a start asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Size {
    /// All of it, and it can do with no less.
    #[default]
    Fixed,
    /// All of it, until there is no room for that.
    Full,
    Minimum,
}

/// One try with one class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// The class that was last asked.
    #[serde(skip_serializing_if = "is_default")]
    pub class: String,
    /// What the policy calls that entry.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Finds the class again in an edited list. Absent once the attempt has failed, unless it had a domain.
    #[serde(skip_serializing_if = "is_default")]
    pub class_key: Option<String>,
    /// Where in the list the search for a class begins.
    #[serde(rename = "classIndex", skip_serializing_if = "is_default")]
    pub position: usize,
    /// How often the class has answered that there is no room.
    #[serde(skip_serializing_if = "is_default")]
    pub refusals: u32,
    /// The latest of those answers in each domain.
    #[serde(skip_serializing_if = "is_default")]
    pub refused: Vec<Refusal>,
    /// The pods alone need more than the limits of their NodePools allow.
    #[serde(skip_serializing_if = "is_default")]
    pub exceeds_limit: bool,
    /// How often the scheduler would not put a placeholder where the ledger saw room.
    #[serde(skip_serializing_if = "is_default")]
    pub misses: u32,
    /// How often the autoscaler saw a request before its template.
    #[serde(skip_serializing_if = "is_default")]
    pub template_races: u32,
    /// How often it has bought nodes in vain while other pods held the rest.
    #[serde(skip_serializing_if = "is_default")]
    pub idle_purchases: u32,
    /// Why the class auto took this class.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub ground: Option<Ground>,
    /// Under topology: where it asks, or last did.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: Option<Domain>,
    /// Nodes have been bought for it there.
    #[serde(rename = "boughtInDomain", skip_serializing_if = "is_default")]
    pub has_bought_in_domain: bool,
    /// The domains in which this class has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_in: Vec<Domain>,
}

/// After so many misses, the ledger is taken to be wrong about a round.
pub const MOST_MISSES: u32 = 3;

impl Attempt {
    pub fn refusal_in(&self, domain: Option<&Domain>) -> Option<&Refusal> {
        self.refused
            .iter()
            .find(|refusal| refusal.domain.as_ref() == domain)
    }

    /// That of its present domain.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal_in(self.domain.as_ref())
    }

    /// Where its class stands now: the list may have been edited since it was chosen. `None` if it is gone.
    pub fn position_in(&self, classes: &[Class]) -> Option<usize> {
        let Some(key) = &self.class_key else {
            return Some(self.position);
        };
        let is_own = |class: &Class| class.key() == *key;
        if classes.get(self.position).is_some_and(is_own) {
            return Some(self.position);
        }
        classes.iter().position(is_own)
    }
}

/// Why `auto` took the class that it did.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, Serialize, Deserialize, JsonSchema,
)]
pub enum Ground {
    RequestsServe,
    ReserveIsOff,
    NoRequestApi,
    Karpenter,
    Unanswered,
    Affinity,
    Spread,
    Devices,
    Volumes,
    Preemption,
    FreedRoom,
}

impl Ground {
    pub fn calls_for_placeholders(self) -> bool {
        !matches!(self, Self::RequestsServe | Self::ReserveIsOff)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failures {
    /// One more than the number of failed attempts.
    #[serde(
        rename = "number",
        serialize_with = "plus_one",
        deserialize_with = "minus_one"
    )]
    pub count: u32,
    /// Failures after nodes were granted.
    #[serde(rename = "paidFailures", default, skip_serializing_if = "is_default")]
    pub paid: u32,
    #[serde(rename = "lastFailure", skip_serializing_if = "is_default")]
    pub last: Option<Explanation>,
    /// After pods could not run, it does not ask before then.
    #[serde(rename = "notBefore", skip_serializing_if = "is_default")]
    pub not_before: Option<Moment>,
    /// Classes that are not to be tried now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: Vec<SkippedClass>,
}

#[expect(
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn plus_one<S: serde::Serializer>(count: &u32, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_u32(count + 1)
}

fn minus_one<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    u32::deserialize(input).map(|number| number.saturating_sub(1))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkippedClass {
    pub class_key: String,
    /// When its nodes have had time to scale down. Absent if only an edit can help.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Moment>,
    /// Its nodes did not come in time, so the rest also ends when those that exist have room.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacked_nodes: bool,
}

impl SkippedClass {
    /// A failure in one domain says nothing of the others.
    pub fn key_of(class_key: &str, domain: Option<&Domain>) -> String {
        domain.map_or(class_key.to_owned(), |domain| {
            format!("{class_key}/{domain}")
        })
    }
}

/// The paid failures of a round that has closed. Without them, a group that keeps being scaled down
/// and up again could buy nodes without end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PaidFailures {
    /// Absent for the start.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    pub count: u32,
    /// A digest of the templates and the policy, by which an edit is noticed.
    #[serde(skip_serializing_if = "is_default")]
    pub basis: Option<String>,
    /// When they are forgotten.
    pub until: Moment,
}

/// Pods that gave their nodes back because they could not run. It stands until they run, or a template is edited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Setback {
    #[serde(flatten)]
    pub why: Explanation,
    /// The worker groups that it was of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// A digest of the cluster's templates.
    pub templates: String,
    /// How often it has happened in a row.
    pub count: u32,
    /// How often nodes had been bought for those pods.
    pub paid: u32,
    /// When they may ask again.
    pub until: Moment,
}
