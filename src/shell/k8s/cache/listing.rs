//! Follows the list and the watch of each kind. What a new list leaves out has been deleted.

use std::collections::HashMap;

use kube::api::DynamicObject;
use kube::runtime::watcher::Event;

use super::{Cache, Concerned};
use crate::ledger::Change;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::shell::k8s::live::revision;

#[derive(Default)]
pub struct Listing {
    stage: Stage,
    /// Each with whether the latest list has shown it.
    keys: HashMap<Key, bool>,
    /// The newest resourceVersion.
    newest: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Awaited,
    /// The API server does not serve the kind, or it is optional and raygate may not read it.
    Absent,
    /// Up to date as of this resourceVersion.
    Seen(u64),
}

impl Cache {
    /// Returns the work that the event calls for.
    pub fn take(&mut self, kind: Kind, event: &Event<DynamicObject>) -> Vec<Concerned> {
        let listing = self.listings.entry(kind).or_default();
        let mut work = match event {
            Event::Init => {
                listing.keys.values_mut().for_each(|shown| *shown = false);
                return Vec::new();
            }
            Event::InitApply(object) => return self.show(kind, object, true),
            Event::Apply(object) => self.show(kind, object, true),
            Event::Delete(object) => self.show(kind, object, false),
            Event::InitDone => self.drop_unlisted(kind),
        };
        let newest = self.listings[&kind].newest;
        if self.enter(kind, Stage::Seen(newest)) == Stage::Absent {
            work.extend(self.everybody());
        }
        work
    }

    /// Forgets all objects of the kind. `None` if it was absent already.
    pub fn mark_absent(&mut self, kind: Kind) -> Option<Vec<Concerned>> {
        if self.enter(kind, Stage::Absent) == Stage::Absent {
            return None;
        }
        self.take(kind, &Event::Init);
        self.drop_unlisted(kind);
        Some(self.everybody())
    }

    fn show(&mut self, kind: Kind, object: &DynamicObject, exists: bool) -> Vec<Concerned> {
        let key = Key::of_object(object);
        let listing = self.listings.entry(kind).or_default();
        let version = revision(object.metadata.resource_version.as_deref());
        listing.newest = listing.newest.max(version);
        if exists {
            listing.keys.insert(key.clone(), true);
        } else {
            listing.keys.remove(&key);
        }
        self.set(kind, &key, exists.then_some(object))
    }

    fn drop_unlisted(&mut self, kind: Kind) -> Vec<Concerned> {
        let keys = &mut self.listings.entry(kind).or_default().keys;
        let gone: Vec<(Key, bool)> = keys.extract_if(|_, shown| !*shown).collect();
        let remove = |(key, _): (Key, bool)| self.set(kind, &key, None);
        gone.into_iter().flat_map(remove).collect()
    }

    /// Returns the stage before.
    fn enter(&mut self, kind: Kind, stage: Stage) -> Stage {
        if kind == Kind::Node {
            self.ledger.set_blind(stage == Stage::Absent);
        }
        std::mem::replace(&mut self.listings.entry(kind).or_default().stage, stage)
    }

    fn everybody(&self) -> Vec<Concerned> {
        [self.all_clusters(), vec![Concerned::Planner(Change::Freed)]].concat()
    }

    fn stage(&self, kind: Kind) -> Stage {
        self.listings
            .get(&kind)
            .map_or(Stage::Awaited, |own| own.stage)
    }

    /// A missing Ray or ProvisioningRequest CRD is no obstacle; raygate's own are needed.
    pub fn is_warm(&self) -> bool {
        Kind::ALL.iter().all(|kind| match self.stage(*kind) {
            Stage::Absent => !matches!(kind, Kind::CapacityClaim | Kind::CapacityPolicy),
            stage => stage != Stage::Awaited,
        })
    }

    pub fn has_seen(&self, kind: Kind, version: u64) -> bool {
        !matches!(self.stage(kind), Stage::Seen(seen) if seen < version)
    }

    pub fn is_absent(&self, kind: Kind) -> bool {
        self.stage(kind) == Stage::Absent
    }

    pub(super) fn is_listed(&self, kind: Kind) -> bool {
        matches!(self.stage(kind), Stage::Seen(_))
    }

    /// In order.
    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        let listing = self.listings.get(&kind).into_iter();
        let mut keys: Vec<Key> = listing.flat_map(|own| own.keys.keys().cloned()).collect();
        keys.sort_unstable();
        keys
    }
}
