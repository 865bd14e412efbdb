//! Cluster Autoscaler gives one answer in a loop, in no order. So few rounds await one at a time,
//! and namespaces take turns.

use std::collections::BTreeMap;

use crate::model::time::Moment;

const IN_ALL: usize = 4;
const IN_ONE_NAMESPACE: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Ration {
    /// The namespaces that want a turn and have none, in the order in which they came.
    line: Vec<String>,
    /// When a request was last repeated only because its backoff was over.
    pub last_probe: Option<Moment>,
}

/// The ration during one sweep.
pub struct Share<'a> {
    line: Vec<String>,
    unanswered: BTreeMap<&'a str, usize>,
    turned_away: Vec<&'a str>,
}

impl Ration {
    /// `unanswered` has the namespace of each round that awaits an answer.
    pub fn open<'a>(&mut self, unanswered: impl Iterator<Item = &'a str>) -> Share<'a> {
        let mut share = Share {
            line: std::mem::take(&mut self.line),
            unanswered: BTreeMap::new(),
            turned_away: Vec::new(),
        };
        unanswered.for_each(|namespace| share.count(namespace));
        share
    }

    /// Returns whether a turn was kept for a namespace that no longer wants it.
    pub fn close(&mut self, share: Share) -> bool {
        let still_waits = |namespace: &String| share.turned_away.contains(&namespace.as_str());
        let (line, gone): (Vec<_>, Vec<_>) = share.line.into_iter().partition(still_waits);
        self.line = line;
        !gone.is_empty()
    }
}

impl<'a> Share<'a> {
    pub fn count(&mut self, namespace: &'a str) {
        *self.unanswered.entry(namespace).or_default() += 1;
        self.line.retain(|waiting| waiting != namespace);
    }

    /// If not, a namespace that has no turn joins the line.
    pub fn has_turn_for(&mut self, namespace: &'a str) -> bool {
        let own = self.unanswered.get(namespace).copied().unwrap_or_default();
        let position = self.line.iter().position(|waiting| waiting == namespace);
        let taken = self.unanswered.values().sum::<usize>() + position.unwrap_or(self.line.len());
        let has_turn = own < IN_ONE_NAMESPACE && taken < IN_ALL;
        if !has_turn && own == 0 && !self.turned_away.contains(&namespace) {
            self.turned_away.push(namespace);
            self.line
                .extend(position.is_none().then(|| namespace.to_owned()));
        }
        has_turn
    }
}
