//! A test's own namespace and node pools, with blocking helpers that wait on conditions.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use raygate_e2e::json::set_condition;
use raygate_e2e::lanes::{Conditions, LANE_LABEL, ZONED};
use raygate_e2e::sandbox::{Options, Sandbox, has_real_autoscaler};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::*;

const POLL: Duration = Duration::from_millis(40);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static SHARED: LazyLock<Arc<Sandbox>> = LazyLock::new(|| start(&[], false));
static NEXT: AtomicUsize = AtomicUsize::new(1);

/// Waits until the test may start a sandbox of its own. Two cores carry the shared control plane and two more.
pub fn private_turn() -> SemaphorePermit<'static> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    RUNTIME.block_on(TURNS.acquire()).unwrap()
}

pub fn wait<T>(future: impl Future<Output = anyhow::Result<T>>) -> T {
    RUNTIME.block_on(future).unwrap()
}

fn start(without: &[Kind], without_raygate: bool) -> Arc<Sandbox> {
    let options = Options {
        without: without.to_vec(),
        without_raygate,
        ..Options::new(env!("CARGO_BIN_EXE_raygate-sandbox"))
    };
    Arc::new(wait(Sandbox::start(options)))
}

fn kind_of(object: &Value) -> Kind {
    *[CLUSTERS, JOBS, SERVICES, CRON_JOBS]
        .iter()
        .find(|kind| object["kind"] == kind.name)
        .unwrap()
}

pub struct Lane {
    pub sandbox: Arc<Sandbox>,
    pub name: String,
    pub may_write_specs: Cell<bool>,
    /// How long the audit log was when the lane opened.
    pub(super) log_start: u64,
    sentinels: Cell<u32>,
    _private: Option<SemaphorePermit<'static>>,
}

impl Lane {
    pub fn new() -> Self {
        Self::open(SHARED.clone(), NEXT.fetch_add(1, Ordering::Relaxed), None)
    }

    /// A lane in which nobody answers requests but the test.
    pub fn scripted() -> Self {
        let lane = Self::new();
        lane.set(|world| world.autoscaler_off = true);
        lane
    }

    /// A lane in a sandbox of its own, which starts without the CRDs of `without`.
    pub fn private(without: &[Kind]) -> Self {
        Self::numbered(1, without)
    }

    pub fn numbered(number: usize, without: &[Kind]) -> Self {
        let turn = private_turn();
        Self::open(start(without, false), number, Some(turn))
    }

    /// A lane in a sandbox of its own, which has nothing of raygate.
    pub fn bare() -> Self {
        let turn = private_turn();
        Self::open(start(&[], true), 1, Some(turn))
    }

    fn open(
        sandbox: Arc<Sandbox>,
        number: usize,
        private: Option<SemaphorePermit<'static>>,
    ) -> Self {
        let name = wait(sandbox.open_lane(number));
        Self::named(sandbox, name, private)
    }

    /// A lane with its pools in two zones. The first is sold out of GPUs.
    pub fn zoned() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let name = format!("{ZONED}{}", NEXT.fetch_add(1, Ordering::Relaxed));
        Self::named(SHARED.clone(), wait(SHARED.open_named_lane(name)), None)
    }

    fn named(
        sandbox: Arc<Sandbox>,
        name: String,
        private: Option<SemaphorePermit<'static>>,
    ) -> Self {
        Self {
            log_start: sandbox
                .file("audit.log")
                .metadata()
                .map_or(0, |log| log.len()),
            sandbox,
            name,
            may_write_specs: Cell::new(false),
            sentinels: Cell::new(0),
            _private: private,
        }
    }

    pub fn set(&self, change: impl FnOnce(&mut Conditions)) {
        self.sandbox.lanes.change(&self.name, change);
    }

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

    #[track_caller]
    pub fn find<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let limit = Duration::from_secs(if has_real_programs() { 240 } else { 75 });
        let began = std::time::Instant::now();
        loop {
            if let Some(found) = probe() {
                return found;
            }
            assert!(
                began.elapsed() < limit,
                "{} timed out waiting until {what}",
                self.name
            );
            std::thread::sleep(POLL);
        }
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.find(what, || holds().then_some(()));
    }

    /// Waits for a condition of a RayCluster to have a reason, and returns its message.
    #[track_caller]
    pub fn reason(&self, cluster: &str, condition: &str, reason: &str) -> String {
        self.find(&format!("{cluster} has {condition}/{reason}"), || {
            let found = self.get(CLUSTERS, cluster).condition(condition).clone();
            (found["reason"] == reason).then(|| found["message"].text().to_owned())
        })
    }

    /// Waits until a start has been refused or is queued, and returns the message.
    #[track_caller]
    pub fn held(&self, cluster: &str) -> String {
        self.find(&format!("{cluster} waits for room"), || {
            let found = self.get(CLUSTERS, cluster).condition(GRANTED).clone();
            ["NoCapacity", "Queued"]
                .contains(&found["reason"].text())
                .then(|| found["message"].text().to_owned())
        })
    }

    /// Waits until a cluster has exactly `count` pods, all running, and raygate agrees.
    #[track_caller]
    pub fn running(&self, cluster: &str, count: usize) -> Vec<Value> {
        self.find(&format!("{cluster} runs {count} pods"), || {
            let (pods, object) = (self.pods(cluster), self.get(CLUSTERS, cluster));
            let agrees = object.holds(GRANTED)
                && object.holds(PLACED)
                && !object.holds(SCALE_UP)
                && self.status(cluster)["phase"] == "Running";
            (agrees && pods.len() == count && pods.iter().all(|pod| pod.holds("Ready")))
                .then_some(pods)
        })
    }

    /// Waits until the requests that exist have these sizes, in any order. Returns them smallest first.
    #[track_caller]
    pub fn requests(&self, wanted: &[u64]) -> Vec<Value> {
        self.find(&format!("the requests have the sizes {wanted:?}"), || {
            let (mut requests, mut wanted) = (self.all(REQUESTS), wanted.to_vec());
            requests.sort_by_key(size);
            wanted.sort_unstable();
            (sizes(&requests) == wanted).then_some(requests)
        })
    }

    #[track_caller]
    pub fn nothing_is_asked(&self) {
        self.until("no request or template is left", || {
            self.all(REQUESTS).is_empty() && self.all(TEMPLATES).is_empty()
        });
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

    /// The Events of an object that raygate wrote, as `Reason: message`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events = self
            .created("events")
            .into_iter()
            .filter(|event| event["involvedObject"]["name"] == name);
        events
            .map(|event| format!("{}: {}", event["reason"].text(), event["message"].text()))
            .collect()
    }

    #[track_caller]
    pub fn event(&self, name: &str, reason: &str) -> String {
        self.find(&format!("{name} has the Event {reason}"), || {
            self.events(name)
                .into_iter()
                .find(|e| e.starts_with(reason))
        })
    }

    /// Makes raygate look at every cluster of the lane again, and returns once it has taken a later cluster
    /// from creation to its conditions. What has not happened by then is not about to.
    pub fn settle(&self) {
        let number = self.sentinels.replace(self.sentinels.get() + 1);
        self.edit_namespace(&json!({"metadata": {"labels": {"settled": number.to_string()}}}));
        let name = format!("sentinel-{number}");
        self.apply(cluster(&name, &[]).with("/spec/suspend", true));
        self.reason(&name, GRANTED, "Suspended");
        self.delete(CLUSTERS, &name);
    }

    /// Asserts that raygate writes nothing while `meanwhile` runs, or on its account.
    #[track_caller]
    pub fn is_quiet(&self, meanwhile: impl FnOnce()) {
        let writes = || {
            let mut writes = self.writes();
            writes.retain(|write| !write.name.starts_with("sentinel-"));
            writes
        };
        self.settle();
        let before = writes().len();
        meanwhile();
        self.settle();
        assert_eq!(writes()[before..], []);
    }

    /// Takes `gpus` of the pool's eight with a cluster named `hog`.
    pub fn occupy_gpus(&self, gpus: usize) {
        self.apply(cluster("hog", &[gpu("g", gpus as u64)]));
        self.running("hog", gpus + 1);
        self.nothing_is_asked();
    }

    fn describe(&self) {
        for object in [CLAIMS, REQUESTS, CLUSTERS, JOBS, SERVICES]
            .into_iter()
            .flat_map(|kind| self.all(kind))
        {
            eprintln!("{} {}: {}", object["kind"], object.name(), object["status"]);
        }
        for pod in [self.all(PODS), self.placeholders()].concat() {
            eprintln!(
                "pod {} gated={} node={:?} {}",
                pod.name(),
                pod.is_gated(),
                pod.node(),
                pod["status"]["phase"]
            );
        }
        let log = std::fs::read_to_string(self.sandbox.file("raygate.log")).unwrap_or_default();
        log.lines()
            .filter(|line| line.contains(&format!("\"{}\"", self.name)))
            .for_each(|line| eprintln!("{line}"));
        eprintln!("processes: {:?}", self.sandbox.check());
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe();
        } else {
            self.check_promises();
        }
        let world = &self.sandbox.world;
        RUNTIME.block_on(async {
            for kind in [CRON_JOBS, JOBS, SERVICES, CLUSTERS] {
                let _ = world
                    .call("DELETE", &kind.path(&self.name, ""), &Value::Null)
                    .await;
            }
            let _ = world
                .call(
                    "DELETE",
                    &format!("{}?gracePeriodSeconds=0", PODS.path(&self.name, "")),
                    &Value::Null,
                )
                .await;
            for pool in raygate_e2e::lanes::pools(&self.name) {
                let path = NODE_POOLS.path("", &pool.group(&self.name));
                let _ = world.call("DELETE", &path, &Value::Null).await;
            }
            if !has_real_autoscaler() {
                let nodes = format!(
                    "{}?labelSelector={LANE_LABEL}%3D{}",
                    NODES.path("", ""),
                    self.name
                );
                let _ = world.call("DELETE", &nodes, &Value::Null).await;
            }
        });
        if !std::thread::panicking() {
            self.no_placeholder_is_left();
        }
    }
}
