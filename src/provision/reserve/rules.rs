//! Carries a pod's rules about other pods and volumes over to its placeholder.
//!
//! Placeholders have a namespace of their own and none of the tenant's labels. So a rule about the
//! round's own pods is turned to their placeholders, and any other is told the tenant's namespace.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pod::Setting;
use crate::model::Strings;
use crate::model::json::items;
use crate::model::pod_set::PodSet;
use crate::model::rules::{HOSTNAME, KEY_LISTS, PREFERRED, REQUIRED, selects};
use crate::model::shape::{HostPort, Shape};
use crate::names;

/// One shape among the others of its round.
pub struct Company<'a> {
    shape: &'a Shape,
    setting: &'a Setting<'a>,
}

impl<'a> Company<'a> {
    pub fn new(shape: &'a Shape, setting: &'a Setting<'a>) -> Self {
        Self { shape, setting }
    }

    pub fn affinity(&self) -> Value {
        let mut apart = self.terms("podAntiAffinity", |term| self.keep_apart(term));
        if let Some(required) = apart[REQUIRED].as_array_mut() {
            required.extend(self.in_place_of_host_ports());
        }
        let mut together = self.terms("podAffinity", |term| vec![self.keep_together(term)]);
        if let Some(required) = together[REQUIRED].as_array_mut() {
            required.extend(self.beside_unbound_volumes());
        }
        json!({"nodeAffinity": self.node_affinity(), "podAffinity": together, "podAntiAffinity": apart})
    }

    /// A spread counts the pods of one namespace, so only the round's own part of it is kept.
    pub fn spread(&self) -> Vec<Value> {
        self.shape
            .spreads()
            .filter_map(|rule| self.among_placeholders(rule))
            .collect()
    }

    /// The topology keys of hard spreads that count more than the round's pods.
    pub fn spreads_over_strangers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let counts_others = |rule: &&Value| {
            rule["whenUnsatisfiable"] == "DoNotSchedule"
                && (self.selects_running(rule) || self.among_placeholders(rule).is_none())
        };
        let rules: Vec<&Value> = self.shape.spreads().filter(counts_others).collect();
        rules
            .into_iter()
            .filter_map(|rule| rule["topologyKey"].as_str())
    }

    fn terms(&self, kind: &str, carry_over: impl Fn(&Value) -> Vec<Value>) -> Value {
        let rules = &self.shape.constraint("affinity")[kind];
        let weighted = |rule: &Value| {
            let terms = carry_over(&rule["podAffinityTerm"]).into_iter();
            let with_weight = |term| json!({"weight": rule["weight"], "podAffinityTerm": term});
            terms.map(with_weight).collect::<Vec<_>>()
        };
        json!({
            REQUIRED: items(&rules[REQUIRED]).flat_map(&carry_over).collect::<Value>(),
            PREFERRED: items(&rules[PREFERRED]).flat_map(weighted).collect::<Value>(),
        })
    }

    /// Pods that run have settled where the others must go.
    fn keep_together(&self, term: &Value) -> Value {
        let own = self
            .among_placeholders(term)
            .filter(|_| !self.selects_running(term));
        own.unwrap_or_else(|| self.among_real_pods(term))
    }

    fn keep_apart(&self, term: &Value) -> Vec<Value> {
        let real = self.among_real_pods(term);
        [real]
            .into_iter()
            .chain(self.among_placeholders(term))
            .collect()
    }

    /// A placeholder opens no port. It keeps off the nodes of the pods that have or await one of its pod's.
    fn in_place_of_host_ports(&self) -> Vec<Value> {
        let of_placeholders = self.shape.host_ports.iter().map(|port| {
        json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {port_label(port): ""}}})
    });
        let users = self.setting.port_users.iter();
        let clashing = users.filter(|user| self.shape.needs_any_of(&user.ports));
        let distinct: BTreeSet<_> = clashing
            .map(|user| (&user.namespace, &user.labels))
            .collect();
        let of_pods = distinct.into_iter().map(|(namespace, labels)| {
        json!({"topologyKey": HOSTNAME, "namespaces": [namespace], "labelSelector": {"matchLabels": labels}})
    });
        of_placeholders.chain(of_pods).collect()
    }

    /// The pods that share a claim must all be where the first of them binds it.
    fn beside_unbound_volumes(&self) -> Vec<Value> {
        let mut terms = Vec::new();
        for name in self.shape.volume_claims() {
            let users =
                self.selector_of(|set| set.shape.volume_claims().any(|other| other == name));
            let labels = self
                .setting
                .volumes
                .get(name)
                .into_iter()
                .flat_map(|reach| &reach.shared_labels);
            terms.extend(labels.map(|key| json!({"topologyKey": key, "labelSelector": users})));
        }
        terms
    }

    fn among_real_pods(&self, term: &Value) -> Value {
        let mut term = without(term, &KEY_LISTS);
        if !names_namespaces(&term) {
            term["namespaces"] = json!([self.setting.cluster.namespace]);
        }
        term
    }

    /// `None` if the rule selects no pod of the round.
    fn among_placeholders(&self, rule: &Value) -> Option<Value> {
        let selector = self.selector_of(|set| self.selects(rule, &set.shape.labels))?;
        let mut rule = without(
            &without(rule, &KEY_LISTS),
            &["namespaces", "namespaceSelector"],
        );
        rule["labelSelector"] = selector;
        Some(rule)
    }

    fn selector_of(&self, is_meant: impl Fn(&PodSet) -> bool) -> Option<Value> {
        let sets = self.setting.pod_sets.iter().filter(|set| is_meant(set));
        let ids: Vec<&String> = sets.map(|set| &set.shape_id).collect();
        (!ids.is_empty()).then(|| {
            json!({
                "matchLabels": {names::ROUND: self.setting.round},
                "matchExpressions": [{"key": names::SHAPE, "operator": "In", "values": ids}],
            })
        })
    }

    fn selects_running(&self, rule: &Value) -> bool {
        self.setting
            .running
            .iter()
            .any(|labels| self.selects(rule, labels))
    }

    /// Whether the rule selects a pod of the cluster that has these labels.
    fn selects(&self, rule: &Value, labels: &Strings) -> bool {
        let [matching, mismatching] =
            KEY_LISTS.map(|list| items(&rule[list]).filter_map(Value::as_str));
        let agrees = |key: &str| Some(labels.get(key) == Some(self.shape.labels.get(key)?));
        let namespace = self.setting.cluster.namespace.as_str();
        let reaches_here = !names_namespaces(rule)
            || rule["namespaceSelector"].is_object()
            || items(&rule["namespaces"]).any(|name| name == namespace);
        reaches_here
            && selects(rule, labels)
            && matching.filter_map(agrees).all(|is_same| is_same)
            && mismatching.filter_map(agrees).all(|is_same| !is_same)
    }

    /// The pod's own, narrowed by that of each volume.
    fn node_affinity(&self) -> Value {
        let mut affinity = self.shape.constraint("affinity")["nodeAffinity"].clone();
        let volumes = self
            .shape
            .reaches(self.setting.volumes)
            .map(|reach| &reach.nodes);
        for of_volume in volumes.filter(|required| required.is_object()) {
            affinity[REQUIRED] = both(&affinity[REQUIRED], of_volume);
        }
        affinity
    }
}

pub fn port_label(port: &HostPort) -> String {
    format!("{}{}", names::PORT_PREFIX, port.name())
}

fn names_namespaces(term: &Value) -> bool {
    items(&term["namespaces"]).next().is_some() || term["namespaceSelector"].is_object()
}

fn without(rule: &Value, fields: &[&str]) -> Value {
    let mut rule = rule.as_object().cloned().unwrap_or_default();
    rule.retain(|field, _| !fields.contains(&field.as_str()));
    rule.into()
}

/// The nodes that two node selectors share. The terms of each are alternatives.
pub fn both(first: &Value, second: &Value) -> Value {
    if first.is_null() {
        return second.clone();
    }
    let mut terms = Vec::new();
    for a in items(&first["nodeSelectorTerms"]) {
        for b in items(&second["nodeSelectorTerms"]) {
            let joined = |list| items(&a[list]).chain(items(&b[list])).collect::<Vec<_>>();
            terms.push(json!({
                "matchExpressions": joined("matchExpressions"),
                "matchFields": joined("matchFields"),
            }));
        }
    }
    json!({"nodeSelectorTerms": terms})
}
