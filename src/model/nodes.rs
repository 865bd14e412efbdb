//! What nodes have offered since raygate started. A pool at zero has shown nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Strings;

/// A label with more values than this, such as the host name, is taken to have any.
const MAX_VALUES: usize = 256;
const MAX_KEYS: usize = 2048;

#[derive(Clone, Debug, Default)]
pub struct SeenOnNodes {
    labels: BTreeMap<String, BTreeSet<String>>,
    pub resources: BTreeSet<String>,
}

impl SeenOnNodes {
    pub fn has_label(&self, key: &str, value: &str) -> bool {
        match self.labels.get(key) {
            Some(values) => values.len() >= MAX_VALUES || values.contains(value),
            None => self.labels.len() >= MAX_KEYS,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(String::as_str)
    }

    pub fn values_of(&self, key: &str) -> impl Iterator<Item = &str> {
        self.labels
            .get(key)
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    pub fn knows(&self, labels: &Strings, resources: &[String]) -> bool {
        labels.iter().all(|(key, value)| self.has_label(key, value))
            && resources.iter().all(|name| self.resources.contains(name))
    }

    pub fn add(&mut self, labels: &Strings, resources: &[String]) {
        for (key, value) in labels {
            if !self.has_label(key, value) {
                self.labels
                    .entry(key.clone())
                    .or_default()
                    .insert(value.clone());
            }
        }
        self.resources.extend(resources.iter().cloned());
    }
}
