//! The nouns of raygate.
//!
//! A type that has a `JsonSchema` is part of a stored claim, and its comments are the text of
//! `kubectl explain`. Any other that is `Serialize` is so for a digest, which claims store too.
//! So the fields of both keep their stored names, and those of the latter their order.

pub mod accelerators;
pub mod attempts;
pub mod claim;
pub mod condition;
pub mod devices;
pub mod domain;
pub mod footprint;
pub mod gang;
pub mod home;
pub mod json;
pub mod kind;
pub mod meta;
pub mod nodes;
pub mod opt_in;
pub mod pod_set;
pub mod priority;
pub mod quantity;
pub mod quota;
pub mod reason;
pub mod refusal;
pub mod request;
pub mod resources;
pub mod round;
pub mod rules;
pub mod shape;
pub mod terms;
pub mod time;
pub mod upgrade;
pub mod volume;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub type Strings = BTreeMap<String, String>;

pub type ParseError = serde_path_to_error::Error<serde_json::Error>;

/// Reads a value out of raw JSON. The error names the field.
pub fn parse<'a, T: Deserialize<'a>>(raw: &'a Value) -> Result<T, ParseError> {
    serde_path_to_error::deserialize(raw)
}

/// Stores a value, or removes it given `None`. Returns whether that is a change.
pub fn replace<K: Ord + Clone, T: PartialEq>(
    all: &mut BTreeMap<K, T>,
    key: &K,
    new: Option<T>,
) -> bool {
    if all.get(key) == new.as_ref() {
        return false;
    }
    match new {
        Some(new) => all.insert(key.clone(), new),
        None => all.remove(key),
    };
    true
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub trait Count: TryInto<u32> {
    /// A number of pods or the like. One that is too large is taken for the largest.
    fn to_count(self) -> u32 {
        self.try_into().unwrap_or(u32::MAX)
    }
}

impl<T: TryInto<u32>> Count for T {}

/// Takes `wanted` out of what is `left`, if there is that much.
pub fn draw(left: &mut usize, wanted: usize) -> bool {
    let is_enough = wanted <= *left;
    *left -= if is_enough { wanted } else { 0 };
    is_enough
}
