//! Real etcd, kube-apiserver, kube-scheduler and kube-controller-manager.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::MethodRouter;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::installation::PLACEHOLDERS;
use crate::process::{Process, Scratch, free_port, output};
use crate::tools;

/// raygate runs as its ServiceAccount, with the rights that the chart gives it.
pub const RAYGATE_USER: &str = "system:serviceaccount:raygate-system:raygate";
/// An administrator whose writes are audited as raygate's are, for a controller that it is compared with.
pub const RIVAL_USER: &str = "rival";

/// The node lifecycle controller is left out: it would evict from nodes that send no heartbeats.
const CONTROLLERS: &str = "garbage-collector-controller,namespace-controller,serviceaccount-controller,\
    resourcequota-controller,job-controller,pod-garbage-collector-controller,clusterrole-aggregation-controller,\
    resourceclaim-controller,daemonset-controller,deployment-controller,replicaset-controller,\
    persistentvolume-binder-controller,ephemeral-volume-controller,taint-eviction-controller,disruption-controller";
/// A second name of the real scheduler. It binds no gangs.
pub const OTHER_SCHEDULER: &str = "batch-scheduler";

pub struct ControlPlane {
    processes: Mutex<Vec<Process>>,
    api_server: Mutex<Option<Process>>,
    api_server_args: Vec<String>,
    pub scratch: Scratch,
    pub client: Client,
    pub admin_config: String,
    pub raygate_config: String,
    pub rival_config: String,
    /// A certificate for 127.0.0.1 and its key, in PEM.
    identity: (String, String),
}

pub fn flags(flags: &[(&str, &str)]) -> Vec<String> {
    flags
        .iter()
        .map(|(name, value)| format!("--{name}={value}"))
        .collect()
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub async fn start() -> Result<Self> {
        let scratch = Scratch::new()?;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let identity = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let (certificate, port) = (
            scratch.write("tls.crt", &identity.0)?,
            free_port()?.to_string(),
        );
        let (admin_token, raygate_token, rival_token) = (secret()?, secret()?, secret()?);
        let kubeconfig = |name: &str, token: &str| {
            let config = json!({
                "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
                "clusters": [{"name": "sandbox", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": certificate}}],
                "users": [{"name": name, "user": {"token": token}}],
                "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            });
            scratch.write(
                &format!("{name}.kubeconfig"),
                serde_saphyr::to_string(&config)?,
            )
        };
        let (admin_config, raygate_config) = (
            kubeconfig("admin", &admin_token)?,
            kubeconfig("raygate", &raygate_token)?,
        );
        let mut plane = Self {
            processes: Mutex::default(),
            api_server: Mutex::default(),
            api_server_args: Vec::new(),
            client: Client::try_from(config(&admin_config).await?)?,
            rival_config: kubeconfig(RIVAL_USER, &rival_token)?,
            scratch,
            admin_config,
            raygate_config,
            identity,
        };

        let etcd = plane.start_etcd()?;
        let tokens = format!(
            "{admin_token},admin,admin,system:masters\n{raygate_token},{RAYGATE_USER},raygate,system:serviceaccounts\n\
             {rival_token},{RIVAL_USER},rival,system:masters\n"
        );
        plane.api_server_args = plane.configure_api_server(&etcd, &port, &certificate, &tokens)?;
        plane.restart_api_server().await?;
        Ok(plane)
    }

    /// Returns once the new one is ready. The old one gets to finish its calls, so that its audit log has them all.
    pub async fn restart_api_server(&self) -> Result<()> {
        let old = self.api_server.lock().take().map(Mutex::new);
        if let Some(old) = old {
            old.lock().signal("TERM")?;
            self.poll("the API server to end", async || {
                old.lock().check().err().context("it runs")
            })
            .await?;
        }
        let (program, log) = (
            tools::find("kube-apiserver")?,
            self.file("kube-apiserver.log"),
        );
        *self.api_server.lock() = Some(Process::spawn(&program, &self.api_server_args, &[], &log)?);
        let ready = async || {
            Ok(self
                .client
                .request_text(axum::http::Request::get("/readyz").body(Vec::new())?)
                .await?)
        };
        self.poll("the API server", ready).await.map(drop)
    }

    fn start_etcd(&self) -> Result<String> {
        let (url, peer) = (
            format!("http://127.0.0.1:{}", free_port()?),
            format!("http://127.0.0.1:{}", free_port()?),
        );
        let args = flags(&[
            ("data-dir", &self.file("etcd").display().to_string()),
            ("listen-client-urls", &url),
            ("advertise-client-urls", &url),
            ("listen-peer-urls", &peer),
            ("initial-advertise-peer-urls", &peer),
            ("initial-cluster", &format!("default={peer}")),
            ("unsafe-no-fsync", "true"),
        ]);
        // etcd 3.4 refuses to start on Arm without this.
        let arch = (std::env::consts::ARCH == "aarch64")
            .then(|| ("ETCD_UNSUPPORTED_ARCH", "arm64".to_owned()));
        self.spawn(&tools::find("etcd")?, &args, arch.as_slice())?;
        Ok(url)
    }

    fn configure_api_server(
        &self,
        etcd: &str,
        port: &str,
        certificate: &str,
        tokens: &str,
    ) -> Result<Vec<String>> {
        let signing = rcgen::KeyPair::generate()?;
        let writes = ["create", "update", "patch", "delete", "deletecollection"];
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
            {"level": "None", "resources": [{"group": "coordination.k8s.io"}, {"group": "", "resources": ["secrets"]}]},
            {"level": "Request", "verbs": writes, "users": [RAYGATE_USER, RIVAL_USER]},
            {"level": "Request", "verbs": writes, "resources": [{"group": "autoscaling.x-k8s.io"}]},
            {"level": "Request", "verbs": ["update"], "namespaces": [PLACEHOLDERS], "resources": [{"group": "", "resources": ["pods/status"]}]},
            {"level": "Metadata", "verbs": ["delete"], "resources": [{"group": "", "resources": ["pods"]}]},
        ]});
        let mut args = flags(&[
            ("etcd-servers", etcd),
            ("bind-address", "127.0.0.1"),
            ("advertise-address", "127.0.0.1"),
            ("endpoint-reconciler-type", "none"),
            ("secure-port", port),
            ("tls-cert-file", certificate),
            (
                "tls-private-key-file",
                &self.scratch.write("tls.key", &self.identity.1)?,
            ),
            (
                "token-auth-file",
                &self.scratch.write("tokens.csv", tokens)?,
            ),
            ("authorization-mode", "RBAC"),
            ("shutdown-send-retry-after", "true"),
            ("service-account-issuer", "https://127.0.0.1"),
            (
                "service-account-key-file",
                &self
                    .scratch
                    .write("accounts.pub", signing.public_key_pem())?,
            ),
            (
                "service-account-signing-key-file",
                &self
                    .scratch
                    .write("accounts.key", signing.serialize_pem())?,
            ),
            ("service-cluster-ip-range", "10.96.0.0/16"),
            ("enable-admission-plugins", "PodNodeSelector"),
            (
                "audit-policy-file",
                &self.scratch.write("audit.json", audit.to_string())?,
            ),
            ("audit-log-maxsize", "100000"),
            (
                "audit-log-path",
                &self.file("audit.log").display().to_string(),
            ),
        ]);
        // It is new in 1.34, and on by default from 1.36.
        let help = Command::new(tools::find("kube-apiserver")?)
            .arg("--help")
            .output()?;
        if String::from_utf8_lossy(&help.stdout).contains("DRAExtendedResource") {
            args.extend(flags(&[("feature-gates", "DRAExtendedResource=true")]));
        }
        Ok(args)
    }

    /// Call it after the CRDs are installed: the garbage collector looks for new kinds only every 30 seconds.
    pub fn start_controllers(&self) -> Result<()> {
        let common = [
            ("kubeconfig", self.admin_config.as_str()),
            ("leader-elect", "false"),
            ("secure-port", "0"),
            ("kube-api-qps", "500"),
            ("kube-api-burst", "1000"),
        ];
        let scheduler = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.admin_config, "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": "default-scheduler"}, {"schedulerName": OTHER_SCHEDULER}],
        });
        let config = self
            .scratch
            .write("scheduler.json", scheduler.to_string())?;
        let args = flags(&[("config", &config), ("secure-port", "0")]);
        self.spawn(&tools::find("kube-scheduler")?, &args, &[])?;
        let args = [flags(&common), flags(&[("controllers", CONTROLLERS)])].concat();
        self.spawn(&tools::find("kube-controller-manager")?, &args, &[])
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path.join(name)
    }

    pub fn spawn(&self, program: &Path, args: &[String], env: &[(&str, String)]) -> Result<()> {
        let log = self.file(&format!(
            "{}.log",
            program.file_name().unwrap_or_default().display()
        ));
        self.processes
            .lock()
            .push(Process::spawn(program, args, env, &log)?);
        Ok(())
    }

    /// The name and PID of each process.
    pub fn processes(&self) -> Vec<(String, u32)> {
        let (api_server, others) = (self.api_server.lock(), self.processes.lock());
        api_server
            .iter()
            .chain(others.iter())
            .map(|process| (process.name(), process.id()))
            .collect()
    }

    pub fn check(&self) -> Result<()> {
        self.api_server
            .lock()
            .iter_mut()
            .chain(self.processes.lock().iter_mut())
            .try_for_each(Process::check)
    }

    /// Repeats `attempt` until it succeeds, or a process has died.
    pub async fn poll<T>(&self, what: &str, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = std::time::Instant::now() + Duration::from_mins(3);
        loop {
            self.check()?;
            let result = attempt().await;
            if result.is_ok() || std::time::Instant::now() > deadline {
                return result.with_context(|| format!("gave up waiting for {what}"));
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        let mut kubectl = Command::new(tools::find("kubectl")?);
        output(
            kubectl
                .args(["--kubeconfig", &self.admin_config, "--cache-dir"])
                .arg(self.file("kubectl"))
                .args(args),
        )
    }

    /// Serves an admission webhook on loopback, and returns its `clientConfig`.
    pub async fn serve_webhook(
        &self,
        tasks: &mut JoinSet<()>,
        handler: MethodRouter,
    ) -> Result<Value> {
        let (certificate, key) = self.identity.clone();
        let (tls, port) = (
            RustlsConfig::from_pem(certificate.clone().into(), key.into()).await?,
            free_port()?,
        );
        let server = axum_server::bind_rustls(SocketAddr::from(([127, 0, 0, 1], port)), tls);
        let server = server.map(|tls| tls.acceptor(NoDelayAcceptor::new()));
        tasks.spawn(async move {
            drop(
                server
                    .serve(Router::new().route("/", handler).into_make_service())
                    .await,
            )
        });
        Ok(
            json!({"url": format!("https://127.0.0.1:{port}/"), "caBundle": ByteString(certificate.into())}),
        )
    }

    /// It trusts the API server, and has no credentials.
    pub async fn anonymous_client(&self) -> Result<Client> {
        let mut config = config(&self.admin_config).await?;
        config.auth_info = AuthInfo::default();
        Ok(Client::try_from(config)?)
    }
}

pub async fn config(kubeconfig: &str) -> Result<Config> {
    let mut config = Config::from_custom_kubeconfig(
        Kubeconfig::read_from(kubeconfig)?,
        &KubeConfigOptions::default(),
    )
    .await?;
    (config.proxy_url, config.default_retry) = (None, false);
    Ok(config)
}

/// Other users of this machine can reach loopback, so the tokens are random.
fn secret() -> Result<String> {
    Ok(rcgen::KeyPair::generate()?
        .public_key_pem()
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .skip(55)
        .take(40)
        .collect())
}
