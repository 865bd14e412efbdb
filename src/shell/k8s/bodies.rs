//! The JSON of the objects and patches that raygate sends.

use serde_json::{Value, json};

use crate::claim::{Nomination, Ungate};
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::reason::Explanation;
use crate::model::time::Moment;
use crate::names;
use crate::provision::reserve::NewPlaceholder;
use crate::provision::{NewRequest, NewTemplate};
use crate::ray::pod::Pod;

pub fn typed(kind: Kind, mut object: Value) -> Value {
    object["apiVersion"] = kind.resource().api_version.into();
    object["kind"] = kind.resource().kind.into();
    object
}

/// Owned by the cluster from the moment of creation, so garbage collection cleans up after any crash.
fn owned(kind: Kind, name: &str, cluster: &Meta) -> Value {
    let owner = typed(
        Kind::RayCluster,
        json!({"name": cluster.name, "uid": cluster.uid, "controller": true}),
    );
    let labels = json!({names::MANAGED_BY: names::MANAGER, names::CLUSTER: names::label_value(&cluster.name)});
    typed(
        kind,
        json!({"metadata": {"name": name, "labels": labels, "ownerReferences": [owner]}}),
    )
}

pub fn claim(cluster: &Meta) -> Value {
    let mut claim = owned(Kind::CapacityClaim, &cluster.name, cluster);
    claim["spec"] = json!({});
    claim
}

pub fn template(new: &NewTemplate, cluster: &Meta) -> Value {
    let mut template = owned(Kind::PodTemplate, &new.name, cluster);
    template["template"] = new.shape.template();
    template
}

pub fn request(new: &NewRequest, claim_uid: &str, cluster: &Meta) -> Value {
    let mut request = owned(Kind::ProvisioningRequest, &new.name, cluster);
    request["metadata"]["annotations"] =
        json!({names::CLAIM: claim_uid, names::FINGERPRINT: new.fingerprint});
    if let Some(group) = &new.group {
        request["metadata"]["annotations"][names::GROUP] = group.as_str().into();
    }
    let pod_sets = new
        .pod_sets
        .iter()
        .map(|(name, count)| json!({"podTemplateRef": {"name": name}, "count": count}));
    request["spec"] =
        json!({"provisioningClassName": new.class, "podSets": pod_sets.collect::<Value>()});
    if !new.parameters.is_empty() {
        request["spec"]["parameters"] = json!(new.parameters);
    }
    request
}

pub fn placeholder(new: &NewPlaceholder) -> Value {
    let mut pod = Value::clone(&new.body);
    pod["metadata"]["name"] = new.name.as_str().into();
    pod
}

fn pointer(path: &str, key: &str) -> String {
    format!("{path}/{}", json_patch::jsonptr::Token::new(key).encoded())
}

/// A JSON Patch operation that sets one key of the map at `path`.
pub fn set_key(path: &str, key: &str, value: &str) -> Value {
    json!({"op": "add", "path": pointer(path, key), "value": value})
}

pub fn remove_key(path: &str, key: &str) -> Value {
    json!({"op": "remove", "path": pointer(path, key)})
}

fn path_of_gate(pod: &Pod) -> String {
    let position = pod.gates.iter().position(|gate| gate == names::GATE);
    format!("/spec/schedulingGates/{}", position.unwrap_or_default())
}

/// Operations that make a JSON Patch apply only to this pod, and only while it has the gate.
fn while_gated(pod: &Pod) -> Vec<Value> {
    vec![
        json!({"op": "test", "path": "/metadata/uid", "value": pod.meta.uid}),
        json!({"op": "test", "path": format!("{}/name", path_of_gate(pod)), "value": names::GATE}),
    ]
}

pub fn nominate(nomination: &Nomination) -> Value {
    let node = nomination.node.as_deref().unwrap_or_default();
    let mut operations = while_gated(&nomination.pod);
    operations.push(set_key("/status", "nominatedNodeName", node));
    operations.into()
}

/// What the pod already has is kept.
pub fn ungate(release: &Ungate) -> Value {
    let pod = &release.pod;
    let shape = pod.shape();
    let mut operations = while_gated(pod);
    operations.push(json!({"op": "remove", "path": path_of_gate(pod)}));

    let mut annotations = Vec::new();
    let no = false.to_string();
    if let Some(consumes) = &release.consumes {
        if consumes.forbids_eviction() && !pod.rules_on_eviction {
            annotations.push((names::SAFE_TO_EVICT, &no));
        }
        annotations.push((names::CONSUME, &consumes.request));
        annotations.push((names::CONSUME_CLASS, &consumes.class));
    }
    annotations.extend(release.round.iter().map(|round| (names::ROUND, round)));
    operations.extend(add_keys(
        "/metadata/annotations",
        pod.annotated,
        &annotations,
    ));

    let wanted = release.additions.node_selector.iter();
    let missing = wanted.filter(|(key, _)| !shape.node_selector.contains_key(*key));
    let selectors: Vec<_> = missing.map(|(key, value)| (key.as_str(), value)).collect();
    let has_selector = !shape.node_selector.is_empty();
    operations.extend(add_keys("/spec/nodeSelector", has_selector, &selectors));

    let mut tolerations: Vec<_> = release.additions.tolerations.iter().collect();
    tolerations.retain(|toleration| !shape.tolerations.contains(toleration));
    if shape.tolerations.is_empty() && !tolerations.is_empty() {
        operations.push(json!({"op": "add", "path": "/spec/tolerations", "value": []}));
    }
    for toleration in tolerations {
        operations.push(json!({"op": "add", "path": "/spec/tolerations/-", "value": toleration}));
    }
    operations.into()
}

fn add_keys(path: &str, map_exists: bool, entries: &[(&str, &String)]) -> Vec<Value> {
    let mut operations = Vec::new();
    if !map_exists && !entries.is_empty() {
        operations.push(json!({"op": "add", "path": path, "value": {}}));
    }
    operations.extend(entries.iter().map(|(key, value)| set_key(path, key, value)));
    operations
}

/// A merge patch that takes a pod off its request, and off its round unless `stays_in_round`.
pub fn hand_over(pod: &Pod, stays_in_round: bool) -> Value {
    let mut annotations = json!({names::CONSUME: null, names::CONSUME_CLASS: null});
    if !stays_in_round {
        annotations[names::ROUND] = Value::Null;
    }
    json!({"metadata": {"uid": pod.meta.uid, "annotations": annotations}})
}

/// A merge patch that sets `suspend` and raygate's mark in one write. KubeRay resumes only on an explicit false.
pub fn suspend(cluster: &Meta, suspended: bool) -> Value {
    let mark = json!({names::SUSPENDED: suspended.then_some(&cluster.uid)});
    json!({"metadata": {"resourceVersion": cluster.version, "annotations": mark}, "spec": {"suspend": suspended}})
}

pub fn quota_turn(cluster: &Meta, turn: &str) -> Value {
    json!({"metadata": {"uid": cluster.uid, "annotations": {names::QUOTA_TURN: turn}}})
}

/// The resourceVersion keeps it from hitting a job that has started meanwhile.
pub fn fail_job(job: &Meta) -> Value {
    json!({"metadata": {"resourceVersion": job.version}, "spec": {"activeDeadlineSeconds": 1}})
}

/// The admission policy knows raygate's evictions by the label.
pub fn eviction(pod: &Meta) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "labels": {names::MANAGED_BY: names::MANAGER}},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    })
}

/// The resourceVersion keeps it from hitting a cluster that KubeRay has named meanwhile.
pub fn cancel_upgrade(service: &Meta) -> Value {
    json!({"metadata": {"resourceVersion": service.version}, "status": {"pendingServiceStatus": null}})
}

pub fn event(kind: Kind, about: &Meta, what: &Explanation, now: Moment) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"generateName": format!("{}-", names::child(&about.name, names::MANAGER))},
        "involvedObject": typed(kind, json!({"namespace": about.namespace, "name": about.name, "uid": about.uid})),
        "type": if what.reason.is_warning() { "Warning" } else { "Normal" },
        "reason": what.reason.to_string(),
        "message": what.message,
        "source": {"component": names::MANAGER},
        "firstTimestamp": now.whole_seconds(),
        "lastTimestamp": now.whole_seconds(),
        "count": 1,
    })
}
