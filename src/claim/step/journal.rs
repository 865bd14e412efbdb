//! What a step gives out besides the next state: Events, measures and new names.

use crate::claim::decision::{ClassName, Measure};
use crate::claim::observe::Facts;
use crate::model::attempts::Attempts;
use crate::model::claim::Numbers;
use crate::model::reason::Explanation;
use crate::model::round::WaitingRound;
use crate::model::upgrade::Taken;
use crate::names::{self, short_uid};

/// Steps only add to it. None goes by what it has.
pub struct Journal {
    pub events: Vec<Explanation>,
    pub measures: Vec<(ClassName, Measure)>,
    /// The old workers whose room a round has been granted.
    pub taken: Vec<Taken>,
    pub numbers: Numbers,
}

impl Journal {
    pub fn new(numbers: Numbers) -> Self {
        Self {
            events: Vec::new(),
            measures: Vec::new(),
            taken: Vec::new(),
            numbers,
        }
    }

    pub fn event(&mut self, what: &Explanation) {
        if !self.events.contains(what) {
            self.events.push(what.clone());
        }
    }

    pub fn measure(&mut self, attempts: &Attempts, measure: Measure) {
        self.measures.push((ClassName::of(attempts), measure));
    }

    pub fn new_round(&mut self, group: Option<String>, facts: &Facts) -> WaitingRound {
        self.numbers.round += 1;
        let id = numbered(self.numbers.round, facts);
        WaitingRound::new(id, group, facts.now)
    }

    pub fn new_request_name(&mut self, facts: &Facts) -> String {
        self.numbers.request += 1;
        names::child(
            &facts.cluster.meta.name,
            &numbered(self.numbers.request, facts),
        )
    }
}

/// With the claim's UID, since a rebuilt claim counts from one again.
fn numbered(number: u32, facts: &Facts) -> String {
    format!("{}-{number}", short_uid(&facts.claim.meta.uid))
}
