//! Runs a KubeRay operator, a Cluster Autoscaler or a Karpenter that the user supplies, in place of its stand-in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::control_plane::{ControlPlane, flags};
use crate::lanes::{
    COMMON, GPU, IN_ZONES, OF_SEVERAL_GPUS, Pool, RESERVE, WIDE, ZONE, ZONED, pools,
};
use crate::process::free_port;
use crate::sandbox::Options;
use crate::world::{CONFIG_MAPS, REQUESTS, World, kind};

/// The real autoscaler reads its node groups once, so the pools of this many lanes exist from the start.
pub const LANES: usize = 220;
const ZONED_LANES: usize = 8;
const WIDE_LANES: usize = 40;

const SCAN: Duration = Duration::from_secs(1);

pub fn kuberay() -> Option<PathBuf> {
    std::env::var_os("RAYGATE_E2E_KUBERAY").map(PathBuf::from)
}

pub fn autoscaler() -> Option<PathBuf> {
    std::env::var_os("RAYGATE_E2E_AUTOSCALER").map(PathBuf::from)
}

pub fn karpenter() -> Option<PathBuf> {
    std::env::var_os("RAYGATE_E2E_KARPENTER").map(PathBuf::from)
}

/// It must be built with the kwok provider. It serves the lanes that have NodePools.
pub async fn start_karpenter(plane: &ControlPlane, world: &World, program: &Path) -> Result<()> {
    let class = kind(
        "karpenter.kwok.sh/v1alpha1",
        "KWOKNodeClass",
        "kwoknodeclasses",
    );
    let made = world
        .create(class, json!({"metadata": {"name": "default"}}))
        .await;
    made.context(
        "the real Karpenter needs its CRDs, and its kwok provider's, in RAYGATE_E2E_CRDS",
    )?;
    let one_of = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let offering = |pool: &Pool| {
        let place = [
            one_of("karpenter.sh/capacity-type", "on-demand"),
            one_of(ZONE, pool.karpenters_zone()),
        ];
        json!({"Price": 1, "Available": true, "Requirements": place})
    };
    let kinds = [GPU, RESERVE].into_iter().chain(OF_SEVERAL_GPUS);
    let types = kinds.map(|pool| {
        // The kwok provider makes every offering available.
        let zonal = IN_ZONES
            .iter()
            .filter(|other| other.instance_type() == pool.instance_type() && !other.is_sold_out);
        json!({
            "name": pool.instance_type(), "architecture": "amd64", "operatingSystems": ["linux"],
            "resources": pool.node(COMMON)["status"]["capacity"],
            "offerings": zonal.chain([&pool]).map(offering).collect::<Value>(),
        })
    });
    let args = flags(&[
        (
            "instance-types-file-path",
            &plane
                .scratch
                .write("instance-types.json", types.collect::<Value>().to_string())?,
        ),
        ("metrics-port", &free_port()?.to_string()),
        ("health-probe-port", &free_port()?.to_string()),
        ("disable-leader-election", "true"),
    ]);
    plane.spawn(
        program,
        &args,
        &[("KUBECONFIG", plane.admin_config.clone())],
    )
}

/// Its calls to Ray's dashboard go to `dashboard`, a port on loopback.
pub fn start_kuberay(plane: &ControlPlane, program: &Path, dashboard: u16) -> Result<()> {
    ensure!(
        std::env::var_os("RAYGATE_E2E_CRDS").is_some(),
        "the real KubeRay needs its real CRDs in RAYGATE_E2E_CRDS"
    );
    let args = flags(&[
        ("metrics-addr", "0"),
        ("health-probe-bind-address", "0"),
        ("enable-leader-election", "false"),
        ("reconcile-concurrency", "4"),
        ("feature-gates", "RayCronJob=true"),
    ]);
    plane.spawn(
        program,
        &args,
        &[
            ("KUBECONFIG", plane.admin_config.clone()),
            ("HTTP_PROXY", format!("http://127.0.0.1:{dashboard}")),
        ],
    )
}

/// It must be built with the kwok provider, which makes Node objects and no machines.
pub async fn start_autoscaler(
    plane: &ControlPlane,
    world: &World,
    program: &Path,
    options: &Options,
) -> Result<()> {
    let lanes = (1..=LANES)
        .map(|n| format!("lane-{n}"))
        .chain((1..=ZONED_LANES).map(|n| format!("{ZONED}{n}")))
        .chain((1..=WIDE_LANES).map(|n| format!("{WIDE}{n}")))
        .filter(|_| options.has_lanes)
        .chain([COMMON.to_owned()]);
    let templates = lanes.flat_map(|lane| {
        pools(&lane).iter().map(move |pool| {
            let (mut node, group) = (pool.node(&lane), pool.group(&lane));
            let labels = node["metadata"]["labels"].take();
            node["metadata"] = json!({"name": group, "labels": labels, "annotations": {
                "cluster-autoscaler.kwok.nodegroup/min-count": "0",
                "cluster-autoscaler.kwok.nodegroup/max-count": pool.max.to_string(),
            }});
            node["metadata"]["labels"]["node-group"] = group.into();
            node
        })
    });
    let templates =
        json!({"apiVersion": "v1", "kind": "List", "items": templates.collect::<Value>()});
    let config = json!({
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "configmap": {"name": "kwok-provider-templates"},
        "nodegroups": {"fromNodeLabelKey": "node-group"},
        "nodes": {"skipTaint": true},
    });
    for (name, key, value) in [
        ("kwok-provider-config", "config", config),
        ("kwok-provider-templates", "templates", templates),
    ] {
        let map = json!({"metadata": {"namespace": "kube-system", "name": name}, "data": {key: value.to_string()}});
        world.create(CONFIG_MAPS, map).await?;
    }
    let args = flags(&[
        ("kubeconfig", &plane.admin_config),
        ("cloud-provider", "kwok"),
        (
            "enable-provisioning-requests",
            &(!options.without.contains(&REQUESTS)).to_string(),
        ),
        // Without it 1.31 cannot write a request's status.
        ("kube-api-content-type", "application/json"),
        ("address", &format!("127.0.0.1:{}", free_port()?)),
        ("leader-elect", "false"),
        (
            "scan-interval",
            &format!("{:?}", options.scan.unwrap_or(SCAN)),
        ),
        ("scale-down-enabled", "false"),
        // Five minutes by default, and more each time.
        ("initial-node-group-backoff-duration", "20s"),
        ("max-node-group-backoff-duration", "20s"),
        ("kube-client-qps", "100"),
        ("kube-client-burst", "200"),
    ]);
    let env = [
        ("KWOK_PROVIDER_MODE", "local".into()),
        ("KUBECONFIG", plane.admin_config.clone()),
        ("POD_NAMESPACE", "kube-system".into()),
    ];
    plane.spawn(program, &args, &env)
}
