//! A stand-in for the kubelet that runs the command of each Ray pod, and of each submitter, as a local process.
//!
//! It knows no init container and no sidecar. An image only sets `IMAGE`, and one named `missing` is not pulled.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::network;
use crate::control_plane::ControlPlane;
use crate::installation::source;
use crate::json::{Object, now, set_condition};
use crate::process::{Process, free_port};
use crate::world::{PODS, World, kind};

const PROBE_INTERVAL: Duration = Duration::from_secs(2);

struct Container {
    process: Process,
    address: String,
    /// Ray's own servers cannot be bound to one address, so each head has another port for its GCS.
    gcs_port: u16,
    probed_at: Instant,
    stopping_since: Option<Instant>,
}

#[derive(Clone)]
pub struct Kubelet {
    programs: PathBuf,
    logs: PathBuf,
    /// By the pod's UID. Those that have ended stay, so that no address is used twice.
    containers: Arc<Mutex<HashMap<String, Container>>>,
}

pub fn runs(pod: &Value) -> bool {
    let is_rays = !pod.label("ray.io/node-type").is_empty()
        || pod["spec"]["containers"][0]["name"] == "ray-job-submitter";
    super::programs().is_some()
        && is_rays
        && !pod["spec"]["containers"][0]["image"]
            .text()
            .contains("missing")
}

impl Kubelet {
    pub fn new(programs: PathBuf, plane: &ControlPlane) -> Self {
        Self {
            programs,
            logs: plane.file(""),
            containers: Arc::default(),
        }
    }

    pub async fn tend(self, world: World, pod: Arc<Value>) -> Result<()> {
        if pod.node().is_empty() || !runs(&pod) {
            return Ok(());
        }
        let exit_code = self
            .containers
            .lock()
            .get_mut(pod.uid())
            .map(|own| own.process.exit_code());
        let mut new = (*pod).clone();
        match exit_code {
            None | Some(Some(_)) if pod.is_deleting() => {
                return world.delete(PODS, &pod, true).await;
            }
            None => return self.start(&world, &pod).await,
            Some(None) if pod.is_deleting() => return self.stop(&pod),
            Some(None) => self.probe(&mut new).await,
            Some(Some(code)) => {
                new["status"]["phase"] = if code == 0 { "Succeeded" } else { "Failed" }.into();
                report(&mut new, &json!({"terminated": {"exitCode": code}}), false);
            }
        }
        world.save_status(PODS, &pod, &new).await
    }

    async fn start(&self, world: &World, pod: &Value) -> Result<()> {
        let container = &pod["spec"]["containers"][0];
        let mut env = environment(world, pod).await?;
        let words = container["command"]
            .items()
            .iter()
            .chain(container["args"].items());
        // A container's first process gets the signal, and there that is `ray start`.
        let script = words.map(Object::text).next_back().unwrap_or_default();
        let mut script = script.replace("; ray start", "; exec ray start");
        let is_head = pod.label("ray.io/node-type") == "head";
        let (number, gcs_port) = (self.containers.lock().len(), free_port()?);
        let address = format!("127.1.{}.{}", number / 250, number % 250 + 1);
        let directory = self.logs.join(format!("r{number}"));
        let mut flags = Vec::new();
        if is_head {
            flags.push(format!(
                "--port={gcs_port} --dashboard-host={address} --ray-client-server-port={}",
                free_port()?
            ));
        } else {
            let (service, head_address, head_port) =
                self.head_for(world, pod.namespace(), &script)?;
            let resolve = |text: &str| {
                text.replace(
                    &format!("{service}:6379"),
                    &format!("{head_address}:{head_port}"),
                )
                .replace(&service, &head_address)
            };
            script = resolve(&script);
            for (_, value) in &mut env {
                *value = resolve(value);
            }
        }
        if !pod.label("ray.io/node-type").is_empty() {
            // In one directory, nodes that start together would give their sockets the same names.
            flags.push(format!(
                "--temp-dir={} --node-ip-address={address}",
                directory.display()
            ));
            flags.push(
                "--object-store-memory=100000000 --min-worker-port=0 --max-worker-port=0".into(),
            );
        }
        env.extend(
            [
                (
                    "PATH",
                    format!("{}:{}", self.programs.display(), std::env::var("PATH")?),
                ),
                (
                    "PYTHONPATH",
                    source("e2e/fixtures/ray").display().to_string(),
                ),
                ("PYTHONDONTWRITEBYTECODE", "1".to_owned()),
                ("POD_ADDRESS", address.clone()),
                ("IMAGE", container["image"].text().to_owned()),
                ("RAY_USAGE_STATS_ENABLED", "0".to_owned()),
                ("RAY_enable_worker_prestart", "0".to_owned()),
            ]
            .map(|(name, value)| (name.to_owned(), value)),
        );
        let env: Vec<(&str, String)> = env
            .iter()
            .map(|(name, value)| (name.as_str(), value.clone()))
            .collect();
        let process = Process::spawn(
            "bash".as_ref(),
            &[
                "-c".to_owned(),
                format!("{} {}", script.trim_end(), flags.join(" ")),
            ],
            &env,
            &self.logs.join(format!("{}.log", pod.name())),
        )?;
        let started = Container {
            process,
            address,
            gcs_port,
            probed_at: Instant::now(),
            stopping_since: None,
        };
        self.containers.lock().insert(pod.uid().to_owned(), started);
        Ok(())
    }

    /// The Service that a script names, with its head's address and port. An error until that head is ready.
    fn head_for(
        &self,
        world: &World,
        namespace: &str,
        script: &str,
    ) -> Result<(String, String, u16)> {
        let suffix = format!("-head-svc.{namespace}.svc.cluster.local");
        let (before, _) = script.split_once(&suffix).context("it names no head")?;
        let cluster = before.rsplit(['=', '/', ' ']).next().unwrap_or_default();
        let head = network::head_of(world, namespace, cluster).context("its head is not ready")?;
        let containers = self.containers.lock();
        let own = containers
            .get(head.uid())
            .context("its head does not run here")?;
        Ok((
            format!("{cluster}{suffix}"),
            own.address.clone(),
            own.gcs_port,
        ))
    }

    fn stop(&self, pod: &Value) -> Result<()> {
        let grace = Duration::from_secs(
            pod["metadata"]["deletionGracePeriodSeconds"]
                .as_u64()
                .unwrap_or_default(),
        );
        let mut containers = self.containers.lock();
        let own = containers.get_mut(pod.uid()).context("it does not run")?;
        match own.stopping_since {
            Some(since) if since.elapsed() < grace => Ok(()),
            Some(_) => own.process.signal("KILL"),
            None => {
                own.stopping_since = Some(Instant::now());
                own.process.signal("TERM")
            }
        }
    }

    /// Calls each address that the readiness probe names.
    async fn probe(&self, pod: &mut Value) {
        let due = self
            .containers
            .lock()
            .get_mut(pod.uid())
            .filter(|own| own.probed_at.elapsed() > PROBE_INTERVAL)
            .map(|own| {
                own.probed_at = Instant::now();
                own.address.clone()
            });
        let Some(address) = due else { return };
        let probe = &pod["spec"]["containers"][0]["readinessProbe"];
        let script = probe["exec"]["command"][2].text().split([' ', '\'', '"']);
        let mut paths: Vec<String> = script
            .filter_map(|word| word.strip_prefix("http://localhost:"))
            .map(str::to_owned)
            .collect();
        paths.extend(probe.get("httpGet").map(|get| {
            format!(
                "{}/{}",
                get["port"],
                get["path"].text().trim_start_matches('/')
            )
        }));
        let mut is_ready = true;
        for path in paths {
            let url = format!("http://{address}:{path}");
            // A kubelet takes a pod out of service only after several failures, and a slow answer is one.
            is_ready &= tokio::time::timeout(PROBE_INTERVAL, network::get(&url))
                .await
                .map_or(pod.holds("Ready"), |answer| answer.is_ok());
        }
        if pod["status"]["startTime"].is_null() {
            pod["status"]["startTime"] = now().into();
        }
        (pod["status"]["phase"], pod["status"]["podIP"]) = ("Running".into(), address.into());
        let state = json!({"running": {"startedAt": pod["status"]["startTime"]}});
        report(pod, &state, is_ready);
    }
}

fn report(pod: &mut Value, state: &Value, is_ready: bool) {
    for kind in ["ContainersReady", "Ready"] {
        set_condition(pod, kind, is_ready, "", "");
    }
    let container = &pod["spec"]["containers"][0];
    pod["status"]["containerStatuses"] = json!([{"name": container["name"], "image": container["image"], "imageID": "", "ready": is_ready, "restartCount": 0, "state": state}]);
}

/// Plain values, and those of Secrets.
async fn environment(world: &World, pod: &Value) -> Result<Vec<(String, String)>> {
    let mut env = Vec::new();
    for variable in pod["spec"]["containers"][0]["env"].items() {
        let mut value = variable["value"].text().to_owned();
        if let Some(key) = variable["valueFrom"].get("secretKeyRef") {
            let path = kind("v1", "Secret", "secrets").path(pod.namespace(), key["name"].text());
            let mut secret = world.call("GET", &path, &Value::Null).await?;
            value = String::from_utf8(
                serde_json::from_value::<ByteString>(secret["data"][key["key"].text()].take())?.0,
            )?;
        }
        env.extend((!value.is_empty()).then(|| (variable["name"].text().to_owned(), value)));
    }
    Ok(env)
}
