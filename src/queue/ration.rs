//! Cluster Autoscaler gives one answer in a loop, in no order. So few rounds await one at a time,
//! and namespaces take turns.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Alarm;
use crate::model::time::Moment;

const IN_ALL: usize = 4;
const IN_ONE_NAMESPACE: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct Ration {
    /// The namespaces that want a turn and have none, in the order in which they came.
    line: Vec<String>,
    probes: Probes,
}

/// A probe is a request that is repeated only because its backoff is over.
#[derive(Clone, Copy, Debug, Default)]
struct Probes {
    last_at: Option<Moment>,
    /// When the refused request was made that has waited longest for one.
    oldest_waiting: Option<Moment>,
}

/// The ration during one sweep.
pub struct Share<'a> {
    line: Vec<String>,
    unanswered: BTreeMap<&'a str, usize>,
    turned_away: Vec<&'a str>,
    /// As the last sweep left them, and as this one does.
    probes_before: Probes,
    probes: Probes,
}

impl Ration {
    /// `unanswered` has the namespace of each round that awaits an answer.
    pub fn open<'a>(&mut self, unanswered: impl Iterator<Item = &'a str>) -> Share<'a> {
        let mut share = Share {
            line: std::mem::take(&mut self.line),
            unanswered: BTreeMap::new(),
            turned_away: Vec::new(),
            probes_before: self.probes,
            probes: Probes {
                oldest_waiting: None,
                ..self.probes
            },
        };
        unanswered.for_each(|namespace| share.count(namespace));
        share
    }

    /// Returns whether a turn may have been kept for a namespace or a round that no longer wants it.
    pub fn close(&mut self, share: Share) -> bool {
        let still_waits = |namespace: &String| share.turned_away.contains(&namespace.as_str());
        let (line, gone): (Vec<_>, Vec<_>) = share.line.into_iter().partition(still_waits);
        self.line = line;
        self.probes = share.probes;
        !gone.is_empty() || share.probes.oldest_waiting != share.probes_before.oldest_waiting
    }
}

impl<'a> Share<'a> {
    pub fn count(&mut self, namespace: &'a str) {
        *self.unanswered.entry(namespace).or_default() += 1;
        self.line.retain(|waiting| waiting != namespace);
    }

    /// There is one in each interval, and it goes to the oldest refusal, whatever its place.
    pub fn has_probe_for(
        &mut self,
        asked_at: Moment,
        interval: Duration,
        alarm: &mut Alarm,
    ) -> bool {
        let is_due = self
            .probes
            .last_at
            .is_none_or(|last| alarm.has_passed(last + interval));
        let has_probe = is_due
            && self
                .probes_before
                .oldest_waiting
                .is_none_or(|oldest| asked_at <= oldest);
        if !has_probe {
            self.probes.oldest_waiting = self
                .probes
                .oldest_waiting
                .into_iter()
                .chain([asked_at])
                .min();
        }
        has_probe
    }

    pub fn count_probe(&mut self, now: Moment) {
        self.probes.last_at = Some(now);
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
