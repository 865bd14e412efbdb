//! Which nodes a pod may use: its selector, its required node affinity and its tolerations.

use k8s_openapi::api::core::v1::{Taint, Toleration};
use serde_json::Value;

use crate::model::domain::Domain;
use crate::model::json::{items, text};
use crate::model::shape::Shape;

/// The one field that `matchFields` can name. No label has this key.
pub const NODE_NAME: &str = "metadata.name";

/// What a pod asks of a node's labels.
pub struct Filter<'a> {
    /// All must hold. Each is a list of terms, of which one must, with all its requirements.
    rules: Vec<Vec<Vec<Requirement<'a>>>>,
}

pub struct Requirement<'a> {
    pub key: &'a str,
    pub operator: &'a str,
    pub values: Vec<&'a str>,
}

impl<'a> Filter<'a> {
    pub fn of(shape: &'a Shape) -> Self {
        let selected = |(key, value): (&'a String, &'a String)| Requirement {
            key,
            operator: "In",
            values: vec![value],
        };
        let selector = shape.node_selector.iter().map(selected);
        let filter = Self {
            rules: selector.map(|one| vec![vec![one]]).collect(),
        };
        filter.and([shape.required("nodeAffinity")])
    }

    /// Adds required node affinities, such as those of volumes.
    pub fn and(mut self, affinities: impl IntoIterator<Item = &'a Value>) -> Self {
        let read = |term: &'a Value| {
            let all = items(&term["matchExpressions"]).chain(items(&term["matchFields"]));
            all.map(Requirement::read).collect()
        };
        let rules = affinities
            .into_iter()
            .map(|required| items(&required["nodeSelectorTerms"]).map(read).collect());
        self.rules
            .extend(rules.filter(|terms: &Vec<_>| !terms.is_empty()));
        self
    }

    /// A term with no requirement matches nothing.
    pub fn passes(&self, is_met: impl Fn(&Requirement) -> bool) -> bool {
        let holds = |term: &Vec<Requirement>| !term.is_empty() && term.iter().all(&is_met);
        self.rules.iter().all(|terms| terms.iter().any(holds))
    }

    /// False only if that label rules a node out.
    pub fn allows(&self, domain: &Domain) -> bool {
        self.passes(|rule| rule.key != domain.key || rule.is_met_by(Some(&domain.value)))
    }
}

impl<'a> Requirement<'a> {
    pub fn read(rule: &'a Value) -> Self {
        Self {
            key: text(&rule["key"]),
            operator: text(&rule["operator"]),
            values: items(&rule["values"]).filter_map(Value::as_str).collect(),
        }
    }

    /// Takes the value of the label, if the node has it.
    pub fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.contains(&value));
        let numbers = || {
            Some((
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse::<i64>().ok()?,
            ))
        };
        match self.operator {
            "In" => is_listed(),
            "NotIn" => !is_listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
            "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
            // Karpenter's NodePools have further operators.
            _ => true,
        }
    }
}

fn is_tolerated(taint: &Taint, toleration: &Toleration) -> bool {
    let is_any_or = |field: &Option<String>, value: &str| {
        ["", value].contains(&field.as_deref().unwrap_or_default())
    };
    // `Exists` takes any value, and so, for all that raygate knows, does a comparison.
    let compares_values = is_any_or(&toleration.operator, "Equal");
    let [own, wanted] =
        [&toleration.value, &taint.value].map(|value| value.as_deref().unwrap_or_default());
    is_any_or(&toleration.key, &taint.key)
        && is_any_or(&toleration.effect, &taint.effect)
        && (!compares_values || own == wanted)
}

impl Shape {
    pub fn tolerates(&self, taints: &[Taint]) -> bool {
        self.untolerated(taints)
            .all(|taint| taint.effect == "PreferNoSchedule")
    }

    pub fn untolerated<'t>(&self, taints: &'t [Taint]) -> impl Iterator<Item = &'t Taint> {
        taints
            .iter()
            .filter(|taint| !self.tolerations.iter().any(|own| is_tolerated(taint, own)))
    }
}
