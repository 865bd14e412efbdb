//! PriorityClasses. A pod's own fields do not say whether it preempts until it exists.

use std::collections::BTreeMap;

use kube::api::DynamicObject;

use super::shape::Shape;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Priorities(BTreeMap<String, PriorityClass>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct PriorityClass {
    value: i64,
    preempts: bool,
    is_default: bool,
}

impl Priorities {
    /// Stores a PriorityClass, or removes it given `None`.
    pub fn set(&mut self, name: &str, object: Option<&DynamicObject>) {
        let Some(DynamicObject { data, .. }) = object else {
            self.0.remove(name);
            return;
        };
        let class = PriorityClass {
            value: data["value"].as_i64().unwrap_or_default(),
            preempts: data["preemptionPolicy"] != "Never",
            is_default: data["globalDefault"] == true,
        };
        self.0.insert(name.to_owned(), class);
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The priority of a pod of this class, or of none.
    pub fn value(&self, name: Option<&str>) -> i64 {
        let default = || self.0.values().find(|class| class.is_default);
        let class = name.map_or_else(default, |name| self.0.get(name));
        class.map_or(0, |class| class.value)
    }

    /// The class of such a pod, if it is known to evict ordinary pods.
    pub fn preempting<'s>(&self, shape: &'s Shape) -> Option<&'s str> {
        let name = shape.priority_class()?;
        let class = self.0.get(name)?;
        (class.preempts && class.value > self.value(None)).then_some(name)
    }

    /// The class of such a pod, if it is known to evict nothing.
    pub fn harmless<'s>(&self, shape: &'s Shape) -> Option<&'s str> {
        let name = shape.priority_class()?;
        (!self.0.get(name)?.preempts).then_some(name)
    }
}
