//! What a platform team does to raygate itself.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use raygate_e2e::json::child_of;
use raygate_e2e::process::output;
use raygate_e2e::tools;
use tokio::task::JoinHandle;

use super::*;

/// Runs a tool in the checkout. `None` if it is not installed.
pub fn optional_tool(name: &str, args: &[&str], input: &str) -> Option<String> {
    let Some(program) = tools::on_path(name) else {
        skipped(&format!("{name} is not on PATH"));
        return None;
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    Some(
        output(
            Command::new(program)
                .args(args)
                .current_dir(source(""))
                .stdin(file.reopen().unwrap()),
        )
        .unwrap(),
    )
}

/// Pods of an opted-in cluster, sent through admission one after another until it is finished.
pub struct Load {
    task: JoinHandle<()>,
    gated: Arc<AtomicUsize>,
    misses: Arc<Mutex<Vec<String>>>,
}

impl Load {
    /// Waits for some more pods, so that the last change is covered, and asserts that all got the gate.
    #[track_caller]
    pub fn finish(self, lane: &Lane) {
        let before = self.gated.load(Ordering::Relaxed);
        lane.until("more pods are gated", || {
            self.gated.load(Ordering::Relaxed) > before + 20
        });
        self.task.abort();
        assert_eq!(*self.misses.lock(), [""; 0]);
    }
}

impl Lane {
    pub fn load(&self) -> Load {
        let owner = self.apply(cluster("load", &[]).with("/spec/suspend", true));
        let metadata = child_of(&owner)
            .with("/generateName", "load-")
            .with("/labels/ray.io~1node-type", "head");
        let pod = json!({"metadata": metadata, "spec": owner["spec"]["headGroupSpec"]["template"]["spec"]});
        let (world, path) = (
            self.sandbox.world.clone(),
            format!("{}?dryRun=All", PODS.path(&self.name, "")),
        );
        let (gated, misses) = (
            Arc::<AtomicUsize>::default(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let (count, missed) = (gated.clone(), misses.clone());
        let task = RUNTIME.spawn(async move {
            loop {
                match world.call("POST", &path, &pod).await {
                    Ok(pod) if pod.is_gated() => drop(count.fetch_add(1, Ordering::Relaxed)),
                    other => missed.lock().push(format!(
                        "{}: {:?}",
                        jiff::Timestamp::now(),
                        other.map(|_| "escaped")
                    )),
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        });
        Load {
            task,
            gated,
            misses,
        }
    }

    /// Runs kubectl in raygate's namespace. The words of `line` are its arguments.
    pub fn admin(&self, line: &str) -> Result<String, String> {
        let args: Vec<&str> = ["-n", NAMESPACE]
            .into_iter()
            .chain(line.split(' '))
            .collect();
        self.sandbox
            .kubectl(&args)
            .map_err(|error| error.to_string())
    }

    /// An object of the installation, as KIND/NAME. Null if there is none.
    pub fn installed(&self, object: &str) -> Value {
        self.admin(&format!("get {object} -o json"))
            .map_or(Value::Null, |json| serde_json::from_str(&json).unwrap())
    }

    pub fn metrics(&self, replica: usize) -> String {
        let scrape = self.sandbox.replicas.lock()[replica].get("/metrics");
        wait(scrape)
    }

    /// The value of a series, such as `name{label="value"}`.
    pub fn metric(&self, replica: usize, series: &str) -> Option<f64> {
        self.metrics(replica)
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn leads(&self, replica: usize) -> bool {
        self.metric(replica, "raygate_leader") == Some(1.0)
    }

    /// Replaces the sandbox's replica by one for each list of flags. The first leads.
    pub fn restart_raygate(&self, replicas: &[&[(&str, &str)]]) {
        self.sandbox.kill_raygate().unwrap();
        for flags in replicas {
            wait(self.sandbox.start_raygate(flags));
            self.until("the first leads", || self.leads(0));
        }
    }
}
