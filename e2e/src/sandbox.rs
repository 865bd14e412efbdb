//! The whole sandbox: control plane, stand-ins or real programs, and raygate.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::control_plane::ControlPlane;
use crate::installation::{Installation, NAMESPACE, PLACEHOLDERS, Replica};
use crate::json::{Object, child_of};
use crate::lanes::{LANE_LABEL, Lanes};
use crate::process::output;
use crate::standin::{self, control};
use crate::world::{
    self, CLUSTERS, CRDS, CRON_JOBS, JOBS, Kind, NAMESPACES, NODES, PODS, REQUESTS, SERVICES, World,
};
use crate::{crds, real, real_ray};

/// raygate's timers, scaled down as the stand-ins' are.
const TIMERS: [(&str, &str); 10] = [
    ("repeat-interval", "200ms"),
    ("retry-initial-delay", "2s"),
    ("retry-max-delay", "4s"),
    ("no-answer-after", "10s"),
    ("no-scale-up-after", "6s"),
    ("hand-over-after", "8s"),
    ("scale-down-time", "10m"),
    ("dip-grace", "6s"),
    ("collect-for", "2s"),
    ("suspend-after", "3s"),
];

/// The real autoscaler takes 30 seconds to answer a request for GPUs.
const TIMERS_FOR_REAL_AUTOSCALER: [(&str, &str); 4] = [
    ("repeat-interval", "1s"),
    ("no-answer-after", "2m"),
    ("no-scale-up-after", "1m"),
    ("hand-over-after", "20s"),
];

pub struct Options {
    /// The `raygate-sandbox` program, which is also raygate.
    pub program: PathBuf,
    /// Kinds whose CRDs are not installed at the start.
    pub without: Vec<Kind>,
    /// Nothing of raygate is installed or started.
    pub without_raygate: bool,
    /// The autoscaler's loop, if neither it nor raygate's timers are to be scaled down.
    pub scan: Option<Duration>,
    /// Whether the real autoscaler is given the pools of lanes.
    pub has_lanes: bool,
    /// Whether the stand-ins get upstream's CRDs, if there are any. Those take most of the time of a start.
    pub has_real_crds: bool,
}

impl Options {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            without: Vec::new(),
            without_raygate: false,
            scan: None,
            has_lanes: true,
            has_real_crds: true,
        }
    }
}

pub struct Sandbox {
    _tasks: JoinSet<()>,
    pub replicas: Mutex<Vec<Replica>>,
    pub program: PathBuf,
    is_scaled_down: bool,
    /// The `clientConfig` of the vendor stand-in's pod webhook.
    pub vendor_webhook: Value,
    pub installation: Installation,
    pub plane: Arc<ControlPlane>,
    pub world: World,
    pub lanes: Lanes,
}

pub fn has_real_kuberay() -> bool {
    real::kuberay().is_some()
}

pub fn has_real_autoscaler() -> bool {
    real::autoscaler().is_some()
}

pub fn has_real_karpenter() -> bool {
    real::karpenter().is_some()
}

impl Sandbox {
    pub async fn start(options: Options) -> Result<Self> {
        if real_ray::programs().is_some() {
            real_ray::ensure_isolated()?;
        }
        let plane = Arc::new(ControlPlane::start().await?);
        let (world, lanes) = (World::new(plane.client.clone()), Lanes::default());
        let is_left_out = |crd: &Value| {
            options
                .without
                .iter()
                .any(|kind| crd["spec"]["names"]["plural"] == kind.plural)
        };
        let needs_real_crds = has_real_kuberay() || has_real_autoscaler() || has_real_karpenter();
        let mut crds = crds::all(options.has_real_crds || needs_real_crds)?;
        crds.retain(|crd| !is_left_out(crd));
        futures::future::try_join_all(crds.into_iter().map(|crd| install(&plane, &world, crd)))
            .await?;
        // raygate's replicas are local processes, so its Deployment gets no pods.
        let is_raygates = format!("request.namespace == '{NAMESPACE}'");
        world
            .deny(
                "local-replicas",
                "CREATE",
                "apps",
                "replicasets",
                &is_raygates,
            )
            .await?;
        let installation = Installation::new(plane.clone(), options.program.clone()).await?;
        if !options.without_raygate {
            installation.install(&[])?;
        }
        plane.start_controllers()?;

        let mut tasks = JoinSet::new();
        tasks.spawn(world.clone().mirror());
        start_nodes(&mut tasks, &plane, &world, &lanes, &options).await?;
        start_kuberay(&mut tasks, &plane, &world, &lanes).await?;
        let vendor_webhook = start_vendor(&mut tasks, &plane, &world, &lanes).await?;

        let (replicas, program) = (Mutex::default(), options.program);
        let sandbox = Self {
            _tasks: tasks,
            replicas,
            program,
            is_scaled_down: options.scan.is_none(),
            vendor_webhook,
            installation,
            plane,
            world,
            lanes,
        };
        sandbox.await_account("default").await?;
        if !options.without_raygate {
            sandbox.await_account(PLACEHOLDERS).await?;
            sandbox.start_raygate(&[]).await?;
        }
        Ok(sandbox)
    }

    pub async fn install_crd(&self, kind: Kind) -> Result<()> {
        for crd in crds::all(true)?
            .into_iter()
            .filter(|crd| crd["spec"]["names"]["plural"] == kind.plural)
        {
            install(&self.plane, &self.world, crd).await?;
        }
        Ok(())
    }

    /// Pods are refused until the controller manager has made the namespace's default account.
    pub async fn await_account(&self, namespace: &str) -> Result<()> {
        let path =
            world::kind("v1", "ServiceAccount", "serviceaccounts").path(namespace, "default");
        self.plane
            .poll("the controller manager", async || {
                self.world.call("GET", &path, &Value::Null).await.map(drop)
            })
            .await
    }

    /// Makes the namespace `lane-N`, whose pods can use only that lane's nodes.
    pub async fn open_lane(&self, number: usize) -> Result<String> {
        ensure!(
            !has_real_autoscaler() || number <= real::LANES,
            "the real autoscaler has pools for {} lanes",
            real::LANES
        );
        self.open_named_lane(format!("lane-{number}")).await
    }

    pub async fn open_named_lane(&self, name: String) -> Result<String> {
        let selector =
            json!({"scheduler.alpha.kubernetes.io/node-selector": format!("{LANE_LABEL}={name}")});
        self.world
            .create(
                NAMESPACES,
                json!({"metadata": {"name": name, "annotations": selector}}),
            )
            .await?;
        self.await_account(&name).await?;
        Ok(name)
    }

    /// Adds a replica, and returns once the API server calls both webhooks.
    pub async fn start_raygate(&self, more: &[(&str, &str)]) -> Result<()> {
        self.add_replica(more).await?;
        self.await_webhooks().await
    }

    pub async fn add_replica(&self, more: &[(&str, &str)]) -> Result<()> {
        let mut flags = Vec::from(TIMERS);
        flags.extend(
            TIMERS_FOR_REAL_AUTOSCALER
                .into_iter()
                .filter(|_| has_real_autoscaler() || has_real_karpenter()),
        );
        flags.retain(|_| self.is_scaled_down);
        let replica = self.installation.start(&[&flags, more].concat()).await?;
        self.replicas.lock().push(replica);
        Ok(())
    }

    pub async fn await_webhooks(&self) -> Result<()> {
        // Suspended, so that it has no pods and gets no request.
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
        let probe = json!({
            "metadata": {"namespace": "default", "generateName": "probe-", "annotations": {"raygate.dev/class": "check-capacity"}},
            "spec": {"suspend": true, "headGroupSpec": {"rayStartParams": {}, "template": template}},
        });
        self.plane
            .poll("raygate's webhooks", async || {
                self.probe_webhooks(&probe).await
            })
            .await
    }

    async fn probe_webhooks(&self, probe: &Value) -> Result<()> {
        let dry_run = async |kind: Kind, mut object: Value| {
            (object["apiVersion"], object["kind"]) = (kind.api_version.into(), kind.name.into());
            self.world
                .call(
                    "POST",
                    &format!("{}?dryRun=All", kind.path(object.namespace(), "")),
                    &object,
                )
                .await
        };
        let mut mistyped = probe.clone();
        mistyped["metadata"]["annotations"]["raygate.dev/class"] = "typo".into();
        match dry_run(CLUSTERS, mistyped).await {
            Err(refusal) if refusal.to_string().contains("denied the request") => {}
            Err(error) => return Err(error),
            Ok(_) => bail!("the opt-in webhook is not called yet"),
        }
        let cluster = self.world.create(CLUSTERS, probe.clone()).await?;
        let mut metadata = child_of(&cluster);
        (metadata["name"], metadata["labels"]) =
            ("probe".into(), json!({"ray.io/node-type": "head"}));
        let pod = dry_run(
            PODS,
            json!({"metadata": metadata, "spec": probe["spec"]["headGroupSpec"]["template"]["spec"]}),
        )
        .await;
        self.world.delete(CLUSTERS, &cluster, false).await?;
        ensure!(pod?.is_gated(), "the pod webhook is not called yet");
        Ok(())
    }

    /// Kills every replica. The Lease goes too, so that the next need not wait for it to expire.
    pub fn kill_raygate(&self) -> Result<()> {
        self.replicas
            .lock()
            .drain(..)
            .for_each(|replica| self.installation.withdraw(&replica));
        self.kubectl(&[
            "-n",
            NAMESPACE,
            "delete",
            "lease/raygate",
            "--ignore-not-found",
            "--wait=false",
        ])
        .map(drop)
    }

    /// Fails if any of the sandbox's processes has died.
    pub fn check(&self) -> Result<()> {
        self.replicas
            .lock()
            .iter_mut()
            .try_for_each(|replica| replica.process.check())?;
        self.plane.check()
    }

    /// A file of the sandbox: `admin.kubeconfig`, `audit.log` (raygate's writes), or `PROGRAM.log`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.plane.file(name)
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.plane.kubectl(args)
    }

    /// The arguments with which `program` runs a raygate command as the administrator.
    pub fn raygate_args(&self, args: &[&str]) -> Vec<String> {
        ["raygate", "--kubeconfig", &self.plane.admin_config]
            .iter()
            .chain(args)
            .map(ToString::to_string)
            .collect()
    }

    /// The command's standard output. The error has all that it printed.
    pub fn raygate(&self, args: &[&str]) -> Result<String> {
        output(Command::new(&self.program).args(self.raygate_args(args)))
    }
}

pub async fn install(plane: &ControlPlane, world: &World, crd: Value) -> Result<()> {
    let (spec, name) = (crd["spec"].clone(), crd.name().to_owned());
    world.create(CRDS, crd).await?;
    let version = spec["versions"]
        .items()
        .iter()
        .find(|version| version["storage"] == true)
        .map_or("", |v| v["name"].text());
    let path = format!(
        "/apis/{}/{version}/{}",
        spec["group"].text(),
        spec["names"]["plural"].text()
    );
    plane
        .poll(&name, async || {
            world.call("GET", &path, &Value::Null).await.map(drop)
        })
        .await
}

async fn start_nodes(
    tasks: &mut JoinSet<()>,
    plane: &ControlPlane,
    world: &World,
    lanes: &Lanes,
    options: &Options,
) -> Result<()> {
    let own = lanes.clone();
    tasks.spawn(control(world.clone(), NODES, move |world, node| {
        standin::kubelet::boot(world, own.clone(), node)
    }));
    let own = lanes.clone();
    tasks.spawn(control(world.clone(), PODS, move |world, pod| {
        standin::kubelet::run_pod(world, own.clone(), pod)
    }));
    tasks.spawn(standin::ray_autoscaler::run(world.clone(), lanes.clone()));
    if has_real_autoscaler() || has_real_karpenter() {
        standin::cloud::start(tasks, plane, world, lanes).await?;
    }
    match real::autoscaler() {
        Some(program) => real::start_autoscaler(plane, world, &program, options).await?,
        None => drop(tasks.spawn(standin::autoscaler::run(
            world.clone(),
            lanes.clone(),
            options.scan,
        ))),
    }
    match real::karpenter() {
        Some(program) => real::start_karpenter(plane, world, &program).await?,
        None => drop(tasks.spawn(standin::karpenter::run(world.clone(), lanes.clone()))),
    }
    Ok(())
}

async fn start_kuberay(
    tasks: &mut JoinSet<()>,
    plane: &ControlPlane,
    world: &World,
    lanes: &Lanes,
) -> Result<()> {
    if let Some(program) = real::kuberay() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        real::start_kuberay(plane, &program, listener.local_addr()?.port())?;
        let mut router = standin::dashboard::router(world.clone());
        if let Some(programs) = real_ray::programs() {
            router = real_ray::network::router(world.clone());
            let kubelet = real_ray::kubelet::Kubelet::new(programs, plane);
            tasks.spawn(control(world.clone(), PODS, move |world, pod| {
                kubelet.clone().tend(world, pod)
            }));
        }
        let dashboard = axum::serve(listener, router);
        tasks.spawn(async move { drop(dashboard.await) });
        tasks.spawn(control(
            world.clone(),
            SERVICES,
            standin::dashboard::publish_endpoints,
        ));
        tasks.spawn(control(world.clone(), SERVICES, standin::gateway::accept));
        return Ok(());
    }
    let unused = standin::ray_service::Unused::default();
    let (lanes, backoffs) = (lanes.clone(), standin::backoff::Backoffs::default());
    tasks.spawn(control(world.clone(), CLUSTERS, move |world, cluster| {
        standin::ray_cluster::reconcile(world, lanes.clone(), backoffs.clone(), cluster)
    }));
    tasks.spawn(control(world.clone(), JOBS, standin::ray_job::reconcile));
    tasks.spawn(control(
        world.clone(),
        CRON_JOBS,
        standin::ray_job::reconcile_cron,
    ));
    tasks.spawn(control(world.clone(), SERVICES, move |w, service| {
        standin::ray_service::reconcile(w, unused.clone(), service)
    }));
    Ok(())
}

/// Returns the `clientConfig` of the vendor's webhook.
async fn start_vendor(
    tasks: &mut JoinSet<()>,
    plane: &ControlPlane,
    world: &World,
    lanes: &Lanes,
) -> Result<Value> {
    let lanes = lanes.clone();
    tasks.spawn(control(world.clone(), REQUESTS, move |world, request| {
        standin::gke::reconcile(world, lanes.clone(), request)
    }));
    plane
        .serve_webhook(tasks, axum::routing::post(standin::gke::webhook))
        .await
}
