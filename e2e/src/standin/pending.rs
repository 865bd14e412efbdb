//! What both autoscaler stand-ins do with pods that the scheduler cannot place.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::packing::{Bin, demand};
use crate::json::{Object, now};
use crate::standin::packing::is_daemon;
use crate::world::{EVENTS, World};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// A pod with a nominated node is taken to be on it.
pub fn is_pending(pod: &Value) -> bool {
    !is_daemon(pod)
        && node_of(pod).is_empty()
        && pod.condition("PodScheduled")["reason"] == "Unschedulable"
}

fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"]
        .as_str()
        .unwrap_or(pod["status"]["nominatedNodeName"].text())
}

/// Nodes, and the pods that are or will be on them.
pub struct Layout {
    pub bins: Vec<Bin>,
    /// Each pod with the position of its node.
    pods: Vec<(Arc<Value>, usize)>,
}

impl Layout {
    pub fn new(nodes: &[Arc<Value>], pods: &[Arc<Value>]) -> Self {
        let mut layout = Self {
            bins: nodes.iter().map(|node| Bin::new(node)).collect(),
            pods: Vec::new(),
        };
        let has_ended =
            |pod: &Value| ["Succeeded", "Failed"].contains(&pod["status"]["phase"].text());
        for pod in pods.iter().filter(|pod| !has_ended(pod)) {
            if let Some(position) = layout.bins.iter().position(|bin| bin.name == node_of(pod)) {
                layout.put(pod, position);
            }
        }
        layout
    }

    fn put(&mut self, pod: &Arc<Value>, position: usize) {
        self.bins[position].take_for(pod);
        self.pods.push((pod.clone(), position));
    }

    /// Puts a pod on the first node that will do, and returns that node's name.
    pub fn place(&mut self, pod: &Arc<Value>) -> Option<String> {
        let position = self.bins.iter().position(|bin| self.allows(pod, bin))?;
        self.put(pod, position);
        Some(self.bins[position].name.clone())
    }

    pub fn add_node_for(&mut self, pod: &Arc<Value>, node: &Value) {
        self.bins.push(Bin::new(node));
        self.put(pod, self.bins.len() - 1);
    }

    pub fn allows(&self, pod: &Value, bin: &Bin) -> bool {
        let spec = &pod["spec"];
        let nearby = |rule: &Value| self.count(pod, rule, bin.domain(rule["topologyKey"].text()));
        let is_first_of_its_kind =
            |rule: &Value| selects(pod, rule, pod) && self.selected(pod, rule).next().is_none();
        let mut together = spec["affinity"]["podAffinity"][REQUIRED].items().iter();
        let mut apart = spec["affinity"]["podAntiAffinity"][REQUIRED].items().iter();
        let spreads = spec["topologySpreadConstraints"].items().iter();
        let mut hard = spreads.filter(|rule| rule["whenUnsatisfiable"] == "DoNotSchedule");
        bin.fits(spec, &demand(spec))
            && together.all(|rule| nearby(rule) > 0 || is_first_of_its_kind(rule))
            && apart.all(|rule| nearby(rule) == 0)
            && hard.all(|rule| {
                Some(nearby(rule).saturating_sub(self.least(pod, rule, bin)))
                    < rule["maxSkew"].as_u64()
            })
    }

    /// The nodes of the pods that a rule of `pod` selects.
    fn selected<'a>(&'a self, pod: &'a Value, rule: &'a Value) -> impl Iterator<Item = &'a Bin> {
        let pods = self
            .pods
            .iter()
            .filter(|(other, _)| selects(pod, rule, other));
        pods.map(|(_, position)| &self.bins[*position])
    }

    fn count(&self, pod: &Value, rule: &Value, domain: &str) -> u64 {
        let is_in_it = |bin: &&Bin| bin.domain(rule["topologyKey"].text()) == domain;
        self.selected(pod, rule).filter(is_in_it).count() as u64
    }

    /// The fewest pods in any domain. While there are fewer domains than `minDomains`, that is zero.
    fn least(&self, pod: &Value, rule: &Value, new: &Bin) -> u64 {
        let bins = self.bins.iter().chain([new]);
        let domains: HashSet<&str> = bins
            .map(|bin| bin.domain(rule["topologyKey"].text()))
            .collect();
        if Some(domains.len() as u64) < rule["minDomains"].as_u64() {
            return 0;
        }
        let counts = domains
            .into_iter()
            .map(|domain| self.count(pod, rule, domain));
        counts.min().unwrap_or_default()
    }
}

fn selects(pod: &Value, rule: &Value, other: &Value) -> bool {
    let is_in_reach = match rule["namespaces"].items() {
        [] => other.namespace() == pod.namespace(),
        listed => listed.contains(&other.namespace().into()),
    };
    let holds = |expression: &Value| {
        let value = &other["metadata"]["labels"][expression["key"].text()];
        match expression["operator"].text() {
            "In" => expression["values"].items().contains(value),
            "NotIn" => !expression["values"].items().contains(value),
            operator => value.is_string() == (operator == "Exists"),
        }
    };
    let selector = &rule["labelSelector"];
    is_in_reach
        && selector["matchLabels"]
            .entries()
            .all(|(key, value)| other.label(key) == value.text())
        && selector["matchExpressions"].items().iter().all(holds)
}

/// Writes each Event once for each pod, as upstream's recorders do for some minutes.
pub struct Recorder {
    component: &'static str,
    said: Mutex<HashSet<(String, &'static str)>>,
}

impl Recorder {
    pub fn new(component: &'static str) -> Self {
        Self {
            component,
            said: Mutex::default(),
        }
    }

    pub fn has_said(&self, pod: &Value, reason: &'static str) -> bool {
        self.said.lock().contains(&(pod.uid().to_owned(), reason))
    }

    pub async fn say(
        &self,
        world: &World,
        pod: &Value,
        reason: &'static str,
        message: &str,
    ) -> Result<()> {
        if !self.said.lock().insert((pod.uid().to_owned(), reason)) {
            return Ok(());
        }
        let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()});
        let event = json!({
            "metadata": {"namespace": pod.namespace(), "generateName": format!("{}.", self.component)},
            "involvedObject": about,
            "source": {"component": self.component},
            "reason": reason,
            "message": message,
            "lastTimestamp": now(),
        });
        let written = world.create(EVENTS, event).await;
        if written.is_err() {
            self.said.lock().remove(&(pod.uid().to_owned(), reason));
        }
        written.map(drop)
    }
}
