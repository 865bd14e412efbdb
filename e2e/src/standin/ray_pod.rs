//! The pods that the KubeRay stand-in builds.

use serde_json::{Value, json};

use crate::json::{Object, child_of, remove};

pub const RECREATE_HASH: &str = "ray.io/upgrade-strategy-recreate-hash";

fn push(list: &mut Value, item: Value) {
    *list = list.items().iter().cloned().chain([item]).collect();
}

fn fixed(cpu: &str, memory: &str) -> Value {
    json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"cpu": cpu, "memory": memory}})
}

fn base(cluster: &Value, group: &Value, node_type: &str, group_name: &str) -> Value {
    let mut metadata = child_of(cluster);
    let infix = if node_type == "head" {
        String::new()
    } else {
        format!("{group_name}-")
    };
    metadata["generateName"] = format!("{}-{infix}{node_type}-", cluster.name()).into();
    metadata["annotations"] = group["template"]["metadata"]["annotations"].clone();
    metadata["labels"] = json!({"ray.io/is-ray-node": "yes", "app.kubernetes.io/name": "kuberay"});
    for (key, value) in group["template"]["metadata"]["labels"]
        .entries()
        .chain(group["labels"].entries())
    {
        metadata["labels"][key] = value.clone();
    }
    for (key, value) in [
        ("ray.io/cluster", cluster.name()),
        ("ray.io/node-type", node_type),
        ("ray.io/group", group_name),
    ] {
        metadata["labels"][key] = value.into();
    }
    let mut spec = group["template"]["spec"].clone();
    if let Some(ray) = spec
        .pointer_mut("/containers/0")
        .filter(|ray| ray.is_object())
    {
        (ray["command"], ray["args"]) = (
            json!(["/bin/bash", "-c", "--"]),
            json!(["ray start --block"]),
        );
        push(
            &mut ray["env"],
            json!({"name": "RAY_PORT", "value": "6379"}),
        );
        if !ray["ports"]
            .items()
            .iter()
            .any(|port| port["name"] == "metrics")
        {
            push(
                &mut ray["ports"],
                json!({"name": "metrics", "containerPort": 8080}),
            );
        }
    }
    json!({"metadata": metadata, "spec": spec})
}

pub fn head(cluster: &Value) -> Value {
    let mut pod = base(
        cluster,
        &cluster["spec"]["headGroupSpec"],
        "head",
        "headgroup",
    );
    pod["metadata"]["annotations"][RECREATE_HASH] = spec_hash(&cluster["spec"]).into();
    if cluster["spec"]["enableInTreeAutoscaling"] == true {
        let own = Some(&cluster["spec"]["autoscalerOptions"]["resources"])
            .filter(|resources| !resources.is_null());
        let resources = own.cloned().unwrap_or_else(|| fixed("500m", "512Mi"));
        let sidecar = json!({"name": "autoscaler", "image": pod["spec"]["containers"][0]["image"], "resources": resources});
        push(&mut pod["spec"]["containers"], sidecar);
    }
    pod
}

pub fn worker(cluster: &Value, group: &Value) -> Value {
    let mut pod = base(cluster, group, "worker", group["groupName"].text());
    let wait = json!({"name": "wait-gcs-ready", "image": pod["spec"]["containers"][0]["image"], "resources": fixed("200m", "256Mi")});
    push(&mut pod["spec"]["initContainers"], wait);
    pod
}

/// The Job that clears Redis while a cluster is deleted. Its pod is a copy of the head.
pub fn redis_cleanup(cluster: &Value) -> Value {
    let Value::Object(mut pod) = head(cluster) else {
        return Value::Null;
    };
    let (mut labels, mut spec) = (pod["metadata"]["labels"].take(), pod["spec"].take());
    labels["ray.io/node-type"] = "redis-cleanup".into();
    spec["containers"][0]["resources"] = fixed("200m", "256Mi");
    spec["restartPolicy"] = "Never".into();
    let mut metadata = child_of(cluster);
    metadata["name"] = format!("{}-redis-cleanup", cluster.name()).into();
    json!({"metadata": metadata, "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": spec}}})
}

pub fn submitter(image: &Value) -> Value {
    let resources = json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
    json!({"name": "ray-job-submitter", "image": image, "resources": resources})
}

/// What KubeRay compares to decide on an upgrade. `suspend` counts, and false differs from absent.
pub fn spec_hash(spec: &Value) -> String {
    let mut spec = spec.clone();
    remove(&mut spec, "upgradeStrategy");
    for group in spec
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        for field in ["replicas", "minReplicas", "maxReplicas", "scaleStrategy"] {
            remove(group, field);
        }
    }
    super::hash(&spec)
}
