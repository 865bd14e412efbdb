//! Builders of Ray objects.

use serde_json::{Value, json};

pub const CLASS: &str = "raygate.dev/class";
pub const POLICY: &str = "raygate.dev/policy";
pub const IMAGE: &str = "rayproject/ray:2.52.0";

fn template(limits: &Value, pool: &str) -> Value {
    json!({"spec": {"nodeSelector": {"pool": pool}, "containers": [{"name": "ray", "image": IMAGE, "resources": {"limits": limits}}]}})
}

/// Workers of which eight fit one node of the `cpu` pool.
pub fn cpu(name: &str, replicas: u64) -> Value {
    let template = template(&json!({"cpu": "1", "memory": "1Gi"}), "cpu");
    json!({"groupName": name, "replicas": replicas, "minReplicas": 0, "maxReplicas": 100, "rayStartParams": {}, "template": template})
}

/// Workers that take a node of the `gpu` pool each. The pool has at most eight.
pub fn gpu(name: &str, replicas: u64) -> Value {
    let template = template(
        &json!({"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "1"}),
        "gpu",
    );
    let tolerations =
        json!([{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]);
    cpu(name, replicas)
        .with("/template", template)
        .with("/template/spec/tolerations", tolerations)
}

pub fn spec(groups: &[Value]) -> Value {
    let head = json!({"rayStartParams": {}, "template": template(&json!({"cpu": "2", "memory": "4Gi"}), "cpu")});
    json!({"rayVersion": "2.52.0", "headGroupSpec": head, "workerGroupSpecs": groups})
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": name, "annotations": {CLASS: "atomic-scale-up"}}, "spec": spec})
}

/// Opted in with the atomic class, as are the builders below.
pub fn cluster(name: &str, groups: &[Value]) -> Value {
    object("RayCluster", name, &spec(groups))
}

pub fn job(name: &str, groups: &[Value]) -> Value {
    object(
        "RayJob",
        name,
        &json!({"entrypoint": "python job.py", "rayClusterSpec": spec(groups)}),
    )
}

pub fn cron_job(name: &str, groups: &[Value]) -> Value {
    object(
        "RayCronJob",
        name,
        &json!({"schedule": "* * * * *", "jobTemplate": job(name, groups)["spec"]}),
    )
}

pub fn service(name: &str, groups: &[Value]) -> Value {
    let config = "applications:\n- name: app\n  import_path: app:app\n";
    object(
        "RayService",
        name,
        &json!({"serveConfigV2": config, "rayClusterDeletionDelaySeconds": 8, "rayClusterConfig": spec(groups)}),
    )
}

pub trait Edit: Sized {
    /// Sets the value at a JSON pointer, making the objects on the way.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(
            &format!("/metadata/annotations/{}", key.replace('/', "~1")),
            value,
        )
    }

    fn class(self, class: &str) -> Self {
        self.annotated(CLASS, class)
    }

    fn plain(self) -> Self {
        self.with("/metadata/annotations", json!({}))
    }

    fn policy(self, name: &str) -> Self {
        self.plain().annotated(POLICY, name)
    }

    fn autoscaling(self) -> Self {
        self.with("/spec/enableInTreeAutoscaling", true)
    }
}

impl Edit for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let mut place = &mut self;
        for step in pointer.split('/').skip(1) {
            place = match step.parse::<usize>() {
                Ok(index) => &mut place[index],
                Err(_) => &mut place[step.replace("~1", "/")],
            };
        }
        *place = value.into();
        self
    }
}
