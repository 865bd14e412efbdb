//! What a round has tried. It passes to the round's successor, so that no limit starts again.

use strum::{Display, EnumString};

use super::domain::{Domain, Tried};
use super::reason::Explanation;
use super::request::Request;
use super::terms::Class;
use super::time::Moment;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempts {
    pub current: Attempt,
    pub failures: Failures,
    pub order: AskingOrder,
    pub turns: Turns,
    pub size: Size,
}

impl Attempts {
    pub fn number(&self) -> u32 {
        self.failures.count + 1
    }
}

/// How much of its cluster a start asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Size {
    /// All of it, and it can do with no less.
    #[default]
    Fixed,
    /// All of it, until there is no room for that.
    Full,
    Minimum,
}

/// One try with one class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    /// The class that was last asked. Empty before the first.
    pub class: String,
    /// What the policy calls that entry.
    pub label: Option<String>,
    /// Finds the class again in an edited list. `None` once the attempt has failed, unless it had a domain.
    pub class_key: Option<String>,
    /// Where in the list the search for a class begins.
    pub position: usize,
    /// How often the class has answered that there is no room.
    pub refusals: u32,
    /// How often the autoscaler saw a request before its template.
    pub template_races: u32,
    /// How often it has bought nodes in vain while other clusters held the rest.
    pub idle_purchases: u32,
    /// Present if the entry is `auto`.
    pub ground: Option<Ground>,
    /// Where it asks, or last did.
    pub domain: Option<Domain>,
    pub has_bought_in_domain: bool,
    /// Its present domain is among them only once it has failed there.
    pub tried: Vec<Tried>,
}

impl Attempt {
    /// The requests that other domains have refused.
    pub fn refused_elsewhere(&self) -> impl Iterator<Item = &Request> {
        let refusals = self.tried.iter().filter_map(|tried| tried.refusal.as_ref());
        refusals.flat_map(|refusal| &refusal.requests)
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

    pub fn has_failed_somewhere(&self) -> bool {
        self.tried.iter().any(|tried| tried.refusal.is_none())
    }
}

/// What a round keeps of its time in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Turns {
    /// The best place that it may have among its rivals. `None` unless it waits.
    pub place: Option<u32>,
    /// Since when later rounds have been held back for it.
    pub collecting_since: Option<Moment>,
    /// Until when it lets them pass.
    pub paused_until: Option<Moment>,
    pub pauses: u32,
}

/// Why `auto` took the class that it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failures {
    pub count: u32,
    /// Those that came after nodes were granted.
    pub paid: u32,
    pub last: Option<Explanation>,
    pub skipped: Vec<SkippedClass>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SkippedClass {
    /// See `key_of`.
    pub class_key: String,
    /// When its nodes have had time to scale down. `None` if only an edit can help.
    pub until: Option<Moment>,
}

impl SkippedClass {
    /// A failure in one domain says nothing of the others.
    pub fn key_of(class_key: &str, domain: Option<&Domain>) -> String {
        domain.map_or(class_key.to_owned(), |domain| {
            format!("{class_key}/{domain}")
        })
    }
}

/// What the answers have taught about its requests, by fingerprint.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AskingOrder {
    /// Granted before, and lost. They are asked for last.
    pub renewals: Vec<String>,
    /// Refused while others were granted. The latest is asked for first.
    pub bottlenecks: Vec<String>,
}

/// The paid failures of a round that has closed. Without them, a group that keeps being scaled down
/// and up again could buy nodes without end.
#[derive(Clone, Debug, PartialEq)]
pub struct PaidFailures {
    /// `None` for the start.
    pub group: Option<String>,
    pub count: u32,
    pub basis: Option<String>,
    pub until: Moment,
}
