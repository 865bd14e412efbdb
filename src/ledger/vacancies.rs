//! The room of lost pods. It is held from the moment that a pod goes, until its cluster has no use for it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::lodger::Lodger;
use crate::model::draw;
use crate::model::meta::Key;
use crate::model::time::Moment;

/// KubeRay may be unable to make the replacement.
const LONGEST_VACANCY: Duration = Duration::from_mins(2);

/// By group, how many of a cluster's lost pods have yet to be replaced on a node.
pub type Missing = BTreeMap<Option<String>, usize>;

#[derive(Clone, Debug)]
pub struct Vacancy {
    /// `None` for the head.
    group: Option<String>,
    pub lost: Lodger,
    pub until: Moment,
}

/// By cluster, oldest first.
#[derive(Clone, Default)]
pub struct Vacancies(BTreeMap<Key, Vec<Vacancy>>);

impl Vacancies {
    pub fn open(&mut self, cluster: Key, group: Option<String>, lost: Lodger, now: Moment) {
        self.0
            .retain(|_, own| own.last().is_some_and(|newest| now < newest.until));
        let until = now + LONGEST_VACANCY;
        self.0
            .entry(cluster)
            .or_default()
            .push(Vacancy { group, lost, until });
    }

    /// Keeps the newest of each group. Returns whether that frees any.
    pub fn keep(&mut self, cluster: &Key, mut missing: Missing) -> bool {
        let Some(own) = self.0.get_mut(cluster) else {
            return false;
        };
        let before = own.len();
        own.reverse();
        own.retain(|vacancy| {
            missing
                .get_mut(&vacancy.group)
                .is_some_and(|left| draw(left, 1))
        });
        own.reverse();
        own.len() < before
    }

    pub fn at(&self, now: Moment) -> impl Iterator<Item = (&Key, &Vacancy)> {
        let all = self
            .0
            .iter()
            .flat_map(|(cluster, own)| own.iter().map(move |one| (cluster, one)));
        all.filter(move |(_, vacancy)| now < vacancy.until)
    }
}
