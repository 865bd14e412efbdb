//! The rules in a shape that tie its pods to other pods, or to certain nodes and volumes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::Strings;
use super::shape::Shape;
use crate::model::json::{items, text};
use crate::names::REPLICA_NAME;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const KEY_LISTS: [&str; 2] = ["matchLabelKeys", "mismatchLabelKeys"];

pub fn selects(rule: &Value, labels: &Strings) -> bool {
    let selector = LabelSelector::deserialize(&rule["labelSelector"]).ok();
    let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
    selector.is_some_and(|selector| selector.matches(labels))
}

fn topology_key(rule: &Value) -> &str {
    text(&rule["topologyKey"])
}

impl Shape {
    /// Null if it has none.
    pub fn constraint(&self, field: &str) -> &Value {
        self.constraints.get(field).unwrap_or(&Value::Null)
    }

    pub fn required(&self, affinity: &str) -> &Value {
        &self.constraint("affinity")[affinity][REQUIRED]
    }

    pub fn spreads(&self) -> impl Iterator<Item = &Value> {
        items(self.constraint("topologySpreadConstraints"))
    }

    fn keeps_from_other_pods(&self) -> bool {
        items(self.required("podAntiAffinity")).next().is_some()
    }

    /// The topology key of a required affinity that only pods of `other` can satisfy.
    pub fn follows(&self, other: &Self) -> Option<&str> {
        let mut rules = items(self.required("podAffinity"));
        rules
            .find(|rule| selects(rule, &other.labels) && !selects(rule, &self.labels))
            .map(topology_key)
    }

    /// The topology key of a required affinity that keeps its pods beside those of `other`.
    pub fn is_tied_to(&self, other: &Self) -> Option<&str> {
        let mut rules = items(self.required("podAffinity"));
        rules
            .find(|rule| selects(rule, &other.labels))
            .map(topology_key)
    }

    /// A topology wider than a node, of which `count` such pods need several domains.
    pub fn spreads_over(&self, count: u32) -> Option<&str> {
        let is_binding = |rule: &&Value| {
            rule["whenUnsatisfiable"] == "DoNotSchedule"
                && rule["maxSkew"].as_u64() < Some(count.into())
        };
        let spread = self.spreads().filter(is_binding);
        let apart = items(self.required("podAntiAffinity")).filter(|_| count > 1);
        let own = spread
            .chain(apart)
            .filter(|rule| selects(rule, &self.labels));
        own.map(topology_key).find(|key| *key != HOSTNAME)
    }

    /// Whether a node that will not do now may do once other pods have theirs.
    pub fn depends_on_other_pods(&self) -> bool {
        items(self.required("podAffinity")).next().is_some()
            || self
                .spreads()
                .any(|rule| rule["whenUnsatisfiable"] == "DoNotSchedule")
    }

    /// For a multi-host replica whose rules name it: the shape without that name, which its fellows
    /// share. `None` also if it must keep away from other pods, and so may need a node group alone.
    pub fn without_replica_name(&self) -> Option<Self> {
        let name = self
            .labels
            .get(REPLICA_NAME)
            .filter(|_| !self.keeps_from_other_pods())?;
        let mut shape = self.clone();
        shape.rename_replica(name, "");
        Some(shape)
    }

    pub fn rename_replica(&mut self, old: &str, new: &str) {
        for value in self.labels.values_mut().filter(|value| *value == old) {
            new.clone_into(value);
        }
        let mut pending: Vec<&mut Value> = self.constraints.values_mut().collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                Value::String(text) if text == old => new.clone_into(text),
                _ => {}
            }
        }
    }

    /// Whether it may go only where other pods are, or are not.
    pub fn has_rules_about_pods(&self) -> bool {
        self.depends_on_other_pods() || self.keeps_from_other_pods()
    }

    /// Whether it would rather have some nodes than others.
    pub fn has_preferences(&self) -> bool {
        let affinities = ["nodeAffinity", "podAffinity", "podAntiAffinity"].into_iter();
        let preferred =
            affinities.flat_map(|kind| items(&self.constraint("affinity")[kind][PREFERRED]));
        preferred.chain(self.spreads()).next().is_some()
    }

    /// The node labels that it requires: each key with the values that would do.
    pub fn required_labels(&self) -> Vec<(&str, Vec<&str>)> {
        let selected = self.node_selector.iter();
        let mut labels: Vec<_> = selected
            .map(|(key, value)| (key.as_str(), vec![value.as_str()]))
            .collect();
        for rule in self.node_rules().filter(|rule| rule["operator"] == "In") {
            let values = items(&rule["values"]).filter_map(Value::as_str);
            labels.push((text(&rule["key"]), values.collect()));
        }
        labels
    }

    /// The expressions that every node must satisfy.
    fn node_rules(&self) -> impl Iterator<Item = &Value> {
        let terms = &self.required("nodeAffinity")["nodeSelectorTerms"];
        // Several terms are alternatives, and none of them is required.
        items(&terms[0]["matchExpressions"]).filter(|_| terms[1].is_null())
    }

    /// Whether the two require different values of some node label.
    pub fn selects_other_nodes_than(&self, other: &Self) -> bool {
        let theirs = other.required_labels();
        self.required_labels().iter().any(|(key, own)| {
            let mut same_key = theirs.iter().filter(|(their_key, _)| their_key == key);
            same_key.any(|(_, values)| !values.iter().any(|value| own.contains(value)))
        })
    }

    /// Whether the two are short of the same resource, on nodes that might be the same.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.scarcest_resource() == other.scarcest_resource()
            && !self.selects_other_nodes_than(other)
    }

    pub fn priority(&self) -> i64 {
        self.constraint("priority").as_i64().unwrap_or_default()
    }

    pub fn priority_class(&self) -> Option<&str> {
        Some(text(self.constraint("priorityClassName"))).filter(|name| !name.is_empty())
    }
}
