//! Reads parts of other people's objects. What is absent, or of another type, counts as empty.

use serde::Deserialize;
use serde_json::Value;

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(raw: &Value) -> &str {
    raw.as_str().unwrap_or_default()
}

/// `None` if it is empty.
pub fn some_text(raw: &Value) -> Option<String> {
    Some(text(raw))
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}

pub fn or_default<'a, T: Deserialize<'a> + Default>(raw: &'a Value) -> T {
    T::deserialize(raw).unwrap_or_default()
}
