//! Reads and writes the objects in a lane.

use raygate_e2e::json::set_condition;
use raygate_e2e::lanes::LANE_LABEL;

use super::*;

fn kind_of(object: &Value) -> Kind {
    *[CLUSTERS, JOBS, SERVICES, CRON_JOBS]
        .iter()
        .find(|kind| object["kind"] == kind.name)
        .unwrap()
}

impl Lane {
    pub fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.sandbox
            .kubectl(&[&["--namespace", &self.name], args].concat())
            .map_err(|error| error.to_string())
    }

    /// Runs a raygate command in the lane's namespace.
    pub fn raygate(&self, line: &str) -> Result<String, String> {
        let args: Vec<&str> = ["-n", &self.name]
            .into_iter()
            .chain(line.split(' '))
            .collect();
        self.sandbox
            .raygate(&args)
            .map_err(|error| error.to_string())
    }

    /// Runs `kubectl ARGS -f MANIFEST`.
    pub fn kubectl_with(&self, args: &[&str], manifest: &Value) -> Result<String, String> {
        let path = self.sandbox.file(&format!("{}.json", self.name));
        std::fs::write(&path, manifest.to_string()).unwrap();
        self.kubectl(&[args, &["-f", path.to_str().unwrap()]].concat())
    }

    pub fn try_create(&self, kind: Kind, object: Value) -> Result<Value, String> {
        let object = object.with("/metadata/namespace", self.name.as_str());
        RUNTIME
            .block_on(self.sandbox.world.create(kind, object))
            .map_err(|error| error.to_string())
    }

    /// Creates a Ray object.
    pub fn apply(&self, object: Value) -> Value {
        self.try_create(kind_of(&object), object).unwrap()
    }

    /// Creates a policy that has the lane's name.
    pub fn policy(&self, spec: Value) -> &str {
        self.may_write_specs
            .set(spec["hold"] == "Suspend" || spec["whenExhausted"] == "FailJob");
        wait(self.sandbox.world.create(
            POLICIES,
            json!({"metadata": {"name": self.name}}).with("/spec", spec),
        ));
        &self.name
    }

    pub fn edit_policy(&self, spec: Value) {
        wait(
            self.sandbox
                .world
                .patch(POLICIES, "", &self.name, &json!({}).with("/spec", spec)),
        );
    }

    pub fn edit_namespace(&self, patch: &Value) {
        wait(self.sandbox.world.patch(NAMESPACES, "", &self.name, patch));
    }

    /// A merge patch, or a JSON Patch if it is a list.
    pub fn patch(&self, kind: Kind, name: &str, patch: &Value) -> Value {
        wait(self.sandbox.world.patch(kind, &self.name, name, patch))
    }

    pub fn edit(&self, kind: Kind, name: &str, pointer: &str, value: impl Into<Value>) -> Value {
        self.patch(
            kind,
            name,
            &json!([{"op": "add", "path": pointer, "value": value.into()}]),
        )
    }

    /// Resizes a worker group as Ray's autoscaler does.
    pub fn scale(&self, cluster: &str, group: usize, replicas: u64, to_delete: &[Value]) {
        let (path, names) = (
            format!("/spec/workerGroupSpecs/{group}"),
            to_delete.iter().map(Object::name).collect::<Vec<_>>(),
        );
        let patch = json!([
            {"op": "add", "path": format!("{path}/replicas"), "value": replicas},
            {"op": "add", "path": format!("{path}/scaleStrategy"), "value": {"workersToDelete": names}},
        ]);
        self.patch(CLUSTERS, cluster, &patch);
    }

    pub fn delete(&self, kind: Kind, name: &str) {
        wait(
            self.sandbox
                .world
                .delete(kind, &self.get(kind, name), false),
        );
    }

    pub fn all(&self, kind: Kind) -> Vec<Value> {
        self.sandbox
            .world
            .within(kind, &self.name)
            .iter()
            .map(|object| (**object).clone())
            .collect()
    }

    /// Null if there is none.
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.sandbox
            .world
            .get(kind, &self.name, name)
            .map_or(Value::Null, |object| (*object).clone())
    }

    /// A cluster's pods that are not being deleted.
    pub fn pods(&self, cluster: &str) -> Vec<Value> {
        let owner = self.get(CLUSTERS, cluster);
        self.all(PODS)
            .into_iter()
            .filter(|pod| pod.is_owned_by(&owner) && !pod.is_deleting())
            .collect()
    }

    pub fn group(&self, cluster: &str, group: &str) -> Vec<Value> {
        self.pods(cluster)
            .into_iter()
            .filter(|pod| pod.label("ray.io/group") == group)
            .collect()
    }

    pub fn gated(&self, cluster: &str) -> Vec<Value> {
        self.pods(cluster)
            .into_iter()
            .filter(Object::is_gated)
            .collect()
    }

    pub fn nodes(&self, pool: &str) -> usize {
        self.sandbox
            .world
            .all(NODES)
            .iter()
            .filter(|n| n.label(LANE_LABEL) == self.name && n.label("pool") == pool)
            .count()
    }

    pub fn status(&self, cluster: &str) -> Value {
        self.get(CLAIMS, cluster)["status"].clone()
    }

    /// Sets a condition of a request, as an autoscaler does.
    pub fn answer(&self, request: &Value, condition: &str, holds: bool, reason: &str) {
        self.until("the answer is stored", || {
            let old = self.get(REQUESTS, request.name());
            let mut new = old.clone();
            set_condition(&mut new, condition, holds, reason, "said by the test");
            RUNTIME
                .block_on(self.sandbox.world.save_status(REQUESTS, &old, &new))
                .is_ok()
        });
    }

    pub fn grant(&self, request: &Value) {
        self.answer(request, "Provisioned", true, "CapacityIsProvisioned");
    }
}
