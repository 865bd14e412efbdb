//! What the queue tells a round.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::time::Moment;

/// By question.
pub type Standings = BTreeMap<String, Standing>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub permit: Permit,
    pub place: Place,
    /// Only the first among rivals keeps a partial grant.
    pub is_first: bool,
    pub collection: Collection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    /// It may begin to ask, or repeat what was refused.
    Turn(Prospect),
    /// It has begun, and may make the rest of its requests.
    GoOn,
    Wait,
    /// It would be refused at this size. Only for a round that can shrink.
    TooLarge,
    /// Room is being kept for an earlier round, so nothing more may be granted to this one.
    StandBack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prospect {
    Unknown,
    /// It has waited, and room has been freed since.
    Improved,
    /// It has waited, and now fits on nodes that exist, for all that raygate can see.
    Fits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Collection {
    Idle,
    /// A later round would ask, and is held back for this one.
    UnderWay,
    /// The same, and since then it was held back in vain for earlier ones.
    Continued(Moment),
    /// It would not fit even if every rival that can end did.
    Futile,
}

/// A place in the queue. Far back it is a range, so that one departure does not rewrite every claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(u32);

impl Place {
    /// Where each place or range begins.
    const STARTS: [u32; 7] = [1, 2, 3, 4, 11, 101, 1001];

    pub fn new(exact: u32) -> Self {
        let start = Self::STARTS.into_iter().rfind(|start| *start <= exact);
        Self(start.unwrap_or(1))
    }

    pub fn best(self) -> u32 {
        self.0
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::STARTS.into_iter().find(|next| *next > self.0) {
            Some(next) if next == self.0 + 1 => write!(f, "{}", self.0),
            Some(next) => write!(f, "{} to {}", self.0, next - 1),
            None => write!(f, "{} or later", self.0),
        }
    }
}
