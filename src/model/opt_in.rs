//! The opt-in annotations of one object.

use super::Strings;
use crate::names;

/// The class that opts out.
pub const OUT: &str = "none";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OptIn {
    pub class: Option<String>,
    pub policy: Option<String>,
    pub parameters: Strings,
}

impl OptIn {
    /// `None` if the object names neither a class nor a policy.
    pub fn read(annotations: &Strings) -> Option<Self> {
        let read = |key: &str| annotations.get(key).map(|value| value.trim().to_owned());
        let parameters = annotations.iter().filter_map(|(key, value)| {
            let name = key.strip_prefix(names::PARAMETER_PREFIX)?;
            Some((name.to_owned(), value.clone()))
        });
        let opt_in = Self {
            class: read(names::CLASS),
            policy: read(names::POLICY),
            parameters: parameters.collect(),
        };
        (opt_in.class.is_some() || opt_in.policy.is_some()).then_some(opt_in)
    }

    pub fn is_out(&self) -> bool {
        self.class
            .as_ref()
            .is_some_and(|class| class.eq_ignore_ascii_case(OUT))
    }
}
