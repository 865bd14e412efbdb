//! Each cluster's wants, and the verdicts of the last pass. Nothing here is stored: after a restart
//! every cluster posts its wants again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use super::verdict::Verdict;
use super::want::Want;
use super::{Pacing, plan};
use crate::ledger::{Change, Ledger};
use crate::model::meta::Key;
use crate::model::time::Moment;

/// How long a new leader waits for every cluster's first decision.
const ROLL_CALL: Duration = Duration::from_secs(5);

/// So many refusals outlast their rounds.
const MOST_PAST: usize = 64;

/// By question.
pub type Verdicts = BTreeMap<String, Verdict>;

#[derive(Clone)]
pub struct Board {
    pacing: Pacing,
    wants: BTreeMap<Key, Vec<Want>>,
    verdicts: BTreeMap<Key, Verdicts>,
    /// Rounds that have gone on. For a while their refusals still speak for the next.
    past: Vec<Want>,
    watched: BTreeSet<String>,
    /// A verdict says how many accelerators are free.
    tells_of_free_room: bool,
    yielding: BTreeSet<Key>,
    /// The clusters whose new verdict is in no hurry, and that have yet to be told.
    untold: BTreeSet<Key>,
    /// They are gone through in a circle, so that none is passed over for ever.
    told_last: Key,
    /// The clusters that have yet to post, and until when they are awaited.
    unheard: (BTreeSet<Key>, Moment),
}

impl Board {
    /// Gives no verdict until these clusters have posted.
    pub fn new(pacing: Pacing, clusters: impl IntoIterator<Item = Key>, now: Moment) -> Self {
        Self {
            pacing,
            wants: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            past: Vec::new(),
            watched: BTreeSet::new(),
            tells_of_free_room: false,
            yielding: BTreeSet::new(),
            untold: BTreeSet::new(),
            told_last: Key::default(),
            unheard: (clusters.into_iter().collect(), now + ROLL_CALL),
        }
    }

    pub fn verdicts(&self, cluster: &Key) -> Verdicts {
        self.verdicts.get(cluster).cloned().unwrap_or_default()
    }

    /// Whether a round would start if this ended job gave its workers up.
    pub fn must_yield(&self, cluster: &Key) -> bool {
        self.yielding.contains(cluster)
    }

    /// One of those that wait far back, and now do so for another cause.
    pub fn next_untold(&mut self) -> Option<Key> {
        let onward = self
            .untold
            .range((Bound::Excluded(&self.told_last), Bound::Unbounded));
        self.told_last = onward.chain(&self.untold).next()?.clone();
        self.untold.take(&self.told_last)
    }

    /// Whether a change of the ledger calls for a pass.
    pub fn minds(&self, change: &Change) -> bool {
        match change {
            Change::Nothing => false,
            Change::Took(node) => self.watched.contains(node),
            Change::TookAccelerators(node) => {
                self.tells_of_free_room || self.watched.contains(node)
            }
            Change::Freed => !self.wants.is_empty(),
        }
    }

    /// Replaces the cluster's wants. Returns whether that calls for a pass.
    pub fn post(&mut self, cluster: &Key, wants: Vec<Want>, now: Moment) -> bool {
        let was_awaited = self.unheard.0.remove(cluster);
        let old = self.wants.remove(cluster).unwrap_or_default();
        let is_news = was_awaited || old != wants;
        if !wants.iter().any(Want::was_refused) {
            for mut want in old.into_iter().filter(Want::was_refused) {
                for refusal in want.ways.iter_mut().filter_map(|way| way.refusal.as_mut()) {
                    refusal.repeat_at = refusal.repeat_at.min(Some(now + self.pacing.few_loops()));
                }
                self.past.push(want);
            }
            self.past.drain(..self.past.len().saturating_sub(MOST_PAST));
        }
        // One that is stale must not be taken for the answer when the same question comes back.
        if let Some(verdicts) = self.verdicts.get_mut(cluster) {
            verdicts.retain(|question, _| wants.iter().any(|want| want.question == *question));
        }
        if wants.is_empty() {
            self.verdicts.remove(cluster);
        } else {
            self.wants.insert(cluster.clone(), wants);
        }
        is_news
    }

    /// Makes a pass. Returns the clusters that must hear of it at once, and when to make the next if nothing changes.
    pub fn plan(&mut self, ledger: &Ledger, now: Moment) -> (Vec<Key>, Option<Moment>) {
        if !self.unheard.0.is_empty() && now < self.unheard.1 {
            return (Vec::new(), Some(self.unheard.1));
        }
        let wants: Vec<&Want> = self.wants.values().flatten().collect();
        if wants.is_empty() {
            self.yielding.clear();
            self.tells_of_free_room = false;
            return (Vec::new(), None);
        }
        self.past.retain(|want| {
            let mut refusals = want.ways.iter().filter_map(|way| way.refusal.as_ref());
            let has_returned = self.wants.get(&want.cluster).is_some_and(|own| {
                own.iter()
                    .any(|new| new.rank == want.rank && !new.is_under_way())
            });
            !has_returned && refusals.any(|refusal| refusal.repeat_at.is_some_and(|at| now < at))
        });
        let plan = plan(ledger, &wants, &self.past, self.pacing, now);
        self.tells_of_free_room = plan.verdicts.iter().any(Verdict::tells_of_free_room);
        let mut woken: Vec<Key> = plan.yielding.difference(&self.yielding).cloned().collect();
        for (want, verdict) in wants.into_iter().zip(plan.verdicts) {
            let own = self.verdicts.entry(want.cluster.clone()).or_default();
            match own.get(&want.question) {
                Some(old) if old.is_like(&verdict) => {}
                Some(old)
                    if old.is_far_back()
                        && verdict.is_far_back()
                        && !want.is_under_way()
                        && !want.was_refused() =>
                {
                    self.untold.insert(want.cluster.clone());
                }
                _ => woken.push(want.cluster.clone()),
            }
            own.insert(want.question.clone(), verdict);
        }
        (self.watched, self.yielding) = (plan.watched, plan.yielding);
        (woken, plan.again_at)
    }
}
