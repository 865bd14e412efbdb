mod audit;
mod lane;
mod nodes;
mod objects;
mod operator;
mod placeholders;
mod waits;

pub use std::time::Duration;

pub use audit::Write;
pub use lane::*;
pub use nodes::*;
pub use operator::*;
pub use raygate_e2e::installation::{NAMESPACE, PLACEHOLDERS, source};
pub use raygate_e2e::json::Object;
pub use raygate_e2e::manifests::*;
pub use raygate_e2e::standin::autoscaler::{ATOMIC, CHECK_CAPACITY, CONSUME};
pub use raygate_e2e::world::*;
pub use serde_json::{Value, json};

pub const GRANTED: &str = "CapacityGranted";
pub const PLACED: &str = "PodsPlaced";
pub const SCALE_UP: &str = "ScaleUpPending";

/// Says so past the test harness's capture, and returns true.
pub fn skipped(why: &str) -> bool {
    use std::io::Write;
    let line = format!(
        "SKIPPED {}: {why}\n",
        std::thread::current().name().unwrap_or_default()
    );
    std::io::stderr().write_all(line.as_bytes()).is_ok()
}

pub fn has_real_programs() -> bool {
    use raygate_e2e::sandbox::{has_real_autoscaler, has_real_karpenter, has_real_kuberay};
    has_real_autoscaler() || has_real_karpenter() || has_real_kuberay()
}

/// For a test that answers requests itself or shortens the autoscaler's timers.
macro_rules! needs_stand_in_autoscaler {
    () => {
        if raygate_e2e::sandbox::has_real_autoscaler()
            && skipped("it controls the autoscaler stand-in")
        {
            return;
        }
    };
}
pub(crate) use needs_stand_in_autoscaler;

/// The objects in the YAML under a heading of `docs/workloads.md`.
pub fn recipe(heading: &str) -> Vec<Value> {
    let page = std::fs::read_to_string(source("docs/workloads.md")).unwrap();
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    let (_, block) = section.split_once("```yaml\n").unwrap();
    serde_saphyr::from_multiple(block.split_once("```").unwrap().0).unwrap()
}

pub fn sizes(requests: &[Value]) -> Vec<u64> {
    requests.iter().map(size).collect()
}

pub fn size(request: &Value) -> u64 {
    request["spec"]["podSets"]
        .items()
        .iter()
        .map(|set| set["count"].as_u64().unwrap())
        .sum()
}

pub fn uids(objects: &[Value]) -> std::collections::BTreeSet<String> {
    objects
        .iter()
        .map(|object| object.uid().to_owned())
        .collect()
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
