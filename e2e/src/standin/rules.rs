//! The rules between pods that make the autoscaler stand-in refuse a request, however much room there is.

use std::sync::Arc;

use serde_json::Value;

use crate::json::Object;
use crate::world::{TEMPLATES, World};

/// The pod templates of a request, each with its count.
pub fn templates(world: &World, request: &Value) -> Vec<(Value, u64)> {
    let read = |set: &Value| {
        let name = set["podTemplateRef"]["name"].text();
        let object = world.get(TEMPLATES, request.namespace(), name)?;
        Some((object["template"].clone(), set["count"].as_u64()?))
    };
    request["spec"]["podSets"]
        .items()
        .iter()
        .filter_map(read)
        .collect()
}

fn selects(rule: &Value, pod: &Value) -> bool {
    let mut labels = rule["labelSelector"]["matchLabels"].entries();
    labels.all(|(key, value)| pod.label(key) == value.text())
}

/// The simulation has the pods of the request and those on nodes. A gated pod is in neither.
pub fn affinity_can_hold(templates: &[(Value, u64)], pods: &[Arc<Value>]) -> bool {
    let is_met = |rule: &Value| {
        templates
            .iter()
            .any(|(template, _)| selects(rule, template))
            || pods
                .iter()
                .any(|pod| !pod.node().is_empty() && selects(rule, pod))
    };
    templates.iter().all(|(template, _)| {
        let affinity = &template["spec"]["affinity"]["podAffinity"];
        let rules = affinity["requiredDuringSchedulingIgnoredDuringExecution"].items();
        rules.iter().all(is_met)
    })
}

/// While there are fewer domains than `minDomains`, each may hold only `maxSkew` pods.
pub fn need_several_pools(templates: &[(Value, u64)]) -> bool {
    templates.iter().any(|(template, count)| {
        let rules = template["spec"]["topologySpreadConstraints"].items();
        rules.iter().any(|rule| {
            rule["topologyKey"] == "pool"
                && rule["minDomains"].as_u64() > Some(1)
                && rule["maxSkew"].as_u64() < Some(*count)
                && selects(rule, template)
        })
    })
}
