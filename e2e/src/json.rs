//! Reading and writing Kubernetes objects as plain JSON.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

pub trait Object {
    fn json(&self) -> &Value;

    fn text(&self) -> &str {
        self.json().as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.json().as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.json().as_object().into_iter().flatten()
    }

    fn name(&self) -> &str {
        self.json()["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self.json()["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self.json()["metadata"]["uid"].text()
    }

    fn label(&self, key: &str) -> &str {
        self.json()["metadata"]["labels"][key].text()
    }

    fn annotation(&self, key: &str) -> &str {
        self.json()["metadata"]["annotations"][key].text()
    }

    fn is_deleting(&self) -> bool {
        self.json()["metadata"]["deletionTimestamp"].is_string()
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self.json()["metadata"]["ownerReferences"][0]["uid"] == owner.uid()
    }

    /// Null if there is none.
    fn condition(&self, kind: &str) -> &Value {
        self.json()["status"]["conditions"]
            .items()
            .iter()
            .find(|c| c["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn holds(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    /// Whether a RayService is ready to be upgraded. KubeRay can call it Ready while its first cluster is still
    /// pending, and an edit then replaces that cluster.
    fn serves(&self) -> bool {
        self.holds("Ready")
            && self.json()["status"]["activeServiceStatus"]["rayClusterName"].is_string()
    }

    /// Whether all the pods of a RayCluster have run together. `RayClusterProvisioned` does not count them.
    fn was_whole(&self) -> bool {
        self.json()["status"]["state"] == "ready"
    }

    /// The node that a pod is bound to, or "".
    fn node(&self) -> &str {
        self.json()["spec"]["nodeName"].text()
    }

    fn is_gated(&self) -> bool {
        !self.json()["spec"]["schedulingGates"].items().is_empty()
    }

    /// The time since a timestamp; zero for anything else.
    fn age(&self) -> Duration {
        let time = self.text().parse::<Timestamp>().ok();
        time.and_then(|time| Timestamp::now().duration_since(time).try_into().ok())
            .unwrap_or_default()
    }
}

impl Object for Value {
    fn json(&self) -> &Value {
        self
    }
}

pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// Sets one condition and leaves the others, as Go controllers do.
pub fn set_condition(object: &mut Value, kind: &str, holds: bool, reason: &str, message: &str) {
    let (old, status) = (object.condition(kind), if holds { "True" } else { "False" });
    let since = if old["status"] == status {
        old["lastTransitionTime"].clone()
    } else {
        now().into()
    };
    let new = json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since});
    let mut all = object["status"]["conditions"].items().to_vec();
    match all.iter_mut().find(|condition| condition["type"] == kind) {
        Some(condition) => *condition = new,
        None => all.push(new),
    }
    object["status"]["conditions"] = all.into();
}

pub fn remove_condition(object: &mut Value, kind: &str) {
    if let Some(all) = object
        .pointer_mut("/status/conditions")
        .and_then(Value::as_array_mut)
    {
        all.retain(|condition| condition["type"] != kind);
    }
}

pub fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}

/// Metadata for an object that `owner` controls.
pub fn child_of(owner: &Value) -> Value {
    json!({"namespace": owner.namespace(), "ownerReferences": [{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true,
    }]})
}
