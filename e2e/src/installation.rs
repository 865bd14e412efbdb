//! raygate as the chart installs it. No container runs, so its replicas are local processes with the Deployment's
//! arguments and its ServiceAccount's rights, and its Service is a balancer on loopback.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::control_plane::{ControlPlane, flags};
use crate::json::Object;
use crate::process::{Process, free_port, output};
use crate::tools;

pub const NAMESPACE: &str = "raygate-system";
pub const PLACEHOLDERS: &str = "raygate-placeholders";
pub const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfiguration/raygate",
    "validatingwebhookconfiguration/raygate",
];

/// A path in this checkout.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub struct Replica {
    pub process: Process,
    pub webhook_port: u16,
    metrics_port: u16,
}

impl Replica {
    /// Calls its plain HTTP port.
    pub fn get(&self, path: &str) -> impl Future<Output = Result<String>> + use<> {
        let (url, path) = (
            format!("http://127.0.0.1:{}", self.metrics_port),
            path.to_owned(),
        );
        async move {
            let mut config = Config::new(url.parse()?);
            config.default_retry = false;
            let client = Client::try_from(config)?;
            Ok(client
                .request_text(axum::http::Request::get(path).body(Vec::new())?)
                .await?)
        }
    }
}

pub struct Installation {
    _balancer: JoinSet<()>,
    plane: Arc<ControlPlane>,
    /// The `raygate-sandbox` program, which is also raygate.
    program: PathBuf,
    /// The ports that get the Service's new connections.
    endpoints: Arc<Mutex<Vec<u16>>>,
    pub port: u16,
}

impl Installation {
    pub async fn new(plane: Arc<ControlPlane>, program: PathBuf) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (port, endpoints, mut balancer) = (
            listener.local_addr()?.port(),
            Arc::default(),
            JoinSet::new(),
        );
        balancer.spawn(balance(listener, Arc::clone(&endpoints)));
        Ok(Self {
            _balancer: balancer,
            plane,
            program,
            endpoints,
            port,
        })
    }

    pub fn helm(&self, args: &[&str]) -> Result<String> {
        let mut helm = Command::new(tools::find("helm")?);
        helm.args([
            "--kubeconfig",
            &self.plane.admin_config,
            "--namespace",
            NAMESPACE,
        ])
        .args(args);
        output(helm.env("KUBECACHEDIR", self.plane.file("kubectl")))
    }

    /// Installs or upgrades the chart. `values` are arguments of helm.
    pub fn install(&self, values: &[&str]) -> Result<()> {
        let chart = source("deploy/chart").display().to_string();
        self.helm(
            &[
                &[
                    "upgrade",
                    "--install",
                    "--create-namespace",
                    "raygate",
                    &chart,
                ],
                values,
            ]
            .concat(),
        )?;
        self.route_to(self.port)
    }

    /// Sends the API server's calls of the Service to a port on loopback.
    pub fn route_to(&self, port: u16) -> Result<()> {
        let external = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null}});
        self.plane.kubectl(&[
            "-n",
            NAMESPACE,
            "patch",
            "service/raygate",
            "--type=merge",
            "-p",
            &external.to_string(),
        ])?;
        for configuration in CONFIGURATIONS {
            let names = self.plane.kubectl(&[
                "get",
                configuration,
                "-o",
                "jsonpath={.webhooks[*].name}",
            ])?;
            let hooks = names
                .split_whitespace()
                .map(|name| json!({"name": name, "clientConfig": {"service": {"port": port}}}));
            let patch = json!({"webhooks": hooks.collect::<Value>()}).to_string();
            self.plane
                .kubectl(&["patch", configuration, "-p", &patch])?;
        }
        Ok(())
    }

    /// Starts a replica, and adds it to the Service once it is ready. `more` are flags, each with its value.
    pub async fn start(&self, more: &[(&str, &str)]) -> Result<Replica> {
        let more = [&[("kubeconfig", self.plane.raygate_config.as_str())], more].concat();
        self.start_by(&self.program, &["raygate".to_owned()], &more)
            .await
    }

    /// The same with another program, whose own arguments come before the Deployment's.
    pub async fn start_by(
        &self,
        program: &Path,
        prefix: &[String],
        more: &[(&str, &str)],
    ) -> Result<Replica> {
        let deployment =
            self.plane
                .kubectl(&["-n", NAMESPACE, "get", "deployment/raygate", "-o", "json"])?;
        let deployment: Value = serde_json::from_str(&deployment)?;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let (webhook_port, metrics_port) = (free_port()?, free_port()?);
        let (listen, metrics) = (
            format!("127.0.0.1:{webhook_port}"),
            format!("127.0.0.1:{metrics_port}"),
        );
        let mut own = BTreeMap::from([("listen", listen.as_str()), ("metrics-listen", &metrics)]);
        own.extend(more.iter().copied());
        let command = prefix
            .iter()
            .map(String::as_str)
            .chain(container["args"].items().iter().map(Object::text));
        let args: Vec<String> = command
            .map(String::from)
            .chain(flags(&Vec::from_iter(own)))
            .collect();
        let process = Process::spawn(program, &args, &[], &self.plane.file("raygate.log"))?;

        let replica = Mutex::new(Replica {
            process,
            webhook_port,
            metrics_port,
        });
        let ready = async || {
            if let Err(death) = replica.lock().process.check() {
                return Ok(Err(death));
            }
            let probe = replica
                .lock()
                .get(container["readinessProbe"]["httpGet"]["path"].text());
            probe.await.map(Ok)
        };
        let outcome = self
            .plane
            .poll("raygate to be ready", ready)
            .await
            .flatten();
        outcome.with_context(|| replica.lock().process.tail())?;
        self.endpoints.lock().push(webhook_port);
        Ok(replica.into_inner())
    }

    /// Takes a replica out of the Service. As with kube-proxy, its open connections stay.
    pub fn withdraw(&self, replica: &Replica) {
        self.endpoints
            .lock()
            .retain(|port| *port != replica.webhook_port);
    }
}

async fn balance(listener: TcpListener, endpoints: Arc<Mutex<Vec<u16>>>) {
    let mut connections = JoinSet::new();
    while let Ok((mut caller, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let Some(port) = fastrand::choice(endpoints.lock().clone()) else {
            continue;
        };
        connections.spawn(async move {
            let mut replica = TcpStream::connect(("127.0.0.1", port)).await?;
            caller.set_nodelay(true).and(replica.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut caller, &mut replica).await
        });
    }
}
