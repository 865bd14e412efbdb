//! Node pools. A *lane* is a namespace with pools of its own, so that tests can share one control plane.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::json::Object;

pub const LANE_LABEL: &str = "sandbox.raygate.dev/lane";

/// The lane of every namespace that is not a lane.
pub const COMMON: &str = "common";
/// The beginning of the name of a lane whose pools are in two zones.
pub const ZONED: &str = "lane-zoned-";
/// The beginning of the name of a lane whose nodes have several GPUs.
pub const WIDE: &str = "lane-wide-";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// Karpenter gives every node a zone.
const NO_ZONE: &str = "none";

pub fn lane_of(namespace: &str) -> &str {
    if namespace.starts_with("lane-") {
        namespace
    } else {
        COMMON
    }
}

/// A placeholder has the selector that its namespace gave to the pod that it stands for.
pub fn lane_of_pod(pod: &Value) -> &str {
    pod["spec"]["nodeSelector"][LANE_LABEL]
        .as_str()
        .unwrap_or(COMMON)
}

#[derive(Clone, Copy)]
pub struct Pool {
    pub name: &'static str,
    pub max: usize,
    pub gpus: usize,
    /// Empty for none.
    pub zone: &'static str,
    /// Cluster Autoscaler knows that by `max`. Karpenter finds no offering.
    pub is_sold_out: bool,
}

pub const CPU: Pool = Pool {
    name: "cpu",
    max: 10,
    gpus: 0,
    zone: "",
    is_sold_out: false,
};
pub const GPU: Pool = Pool {
    name: "gpu",
    max: 8,
    gpus: 1,
    ..CPU
};
/// Only in lanes, and tainted with its name: where a fallback class can go.
pub const RESERVE: Pool = Pool {
    name: "reserve",
    ..GPU
};

pub const IN_ZONES: [Pool; 4] = [
    Pool {
        zone: "zone-a",
        ..CPU
    },
    Pool {
        zone: "zone-a",
        max: 1,
        is_sold_out: true,
        ..GPU
    },
    Pool {
        zone: "zone-b",
        ..CPU
    },
    Pool {
        zone: "zone-b",
        ..GPU
    },
];

pub const EIGHT: Pool = Pool {
    max: 4,
    gpus: 8,
    ..GPU
};

/// The pool `mixed` has nodes of two sizes.
pub const OF_SEVERAL_GPUS: [Pool; 4] = [
    CPU,
    EIGHT,
    Pool {
        name: "mixed",
        max: 1,
        gpus: 4,
        ..GPU
    },
    Pool {
        name: "mixed",
        max: 1,
        ..EIGHT
    },
];

/// A node that names no lane is in the common one.
pub fn lane_of_node(node: &Value) -> &str {
    node["metadata"]["labels"][LANE_LABEL]
        .as_str()
        .unwrap_or(COMMON)
}

pub fn pools(lane: &str) -> &'static [Pool] {
    match lane {
        COMMON => &[CPU, GPU],
        _ if lane.starts_with(ZONED) => &IN_ZONES,
        _ if lane.starts_with(WIDE) => &OF_SEVERAL_GPUS,
        _ => &[CPU, GPU, RESERVE],
    }
}

impl Pool {
    /// The name of its node group or NodePool.
    pub fn group(self, lane: &str) -> String {
        format!("{lane}-{}-{}", self.instance_type(), self.zone)
            .trim_end_matches('-')
            .to_owned()
    }

    pub fn instance_type(self) -> String {
        match self.gpus {
            0 | 1 => self.name.to_owned(),
            gpus => format!("{}-{gpus}", self.name),
        }
    }

    pub fn has(self, node: &Value) -> bool {
        node.label(INSTANCE_TYPE) == self.instance_type() && node.label(ZONE) == self.zone
    }

    pub fn karpenters_zone(self) -> &'static str {
        if self.zone.is_empty() {
            NO_ZONE
        } else {
            self.zone
        }
    }

    /// A node of this pool as it registers: not yet Ready.
    pub fn node(self, lane: &str) -> Value {
        let size = self.gpus.max(1);
        let mut capacity = json!({"cpu": (8 * size).to_string(), "memory": format!("{}Gi", 32 * size), "pods": "110"});
        let mut taints = Vec::new();
        if self.gpus > 0 {
            capacity["nvidia.com/gpu"] = self.gpus.to_string().into();
            taints
                .push(json!({"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}));
        }
        if self.name == RESERVE.name {
            taints.push(json!({"key": RESERVE.name, "effect": "NoSchedule"}));
        }
        let mut labels = json!({"pool": self.name, LANE_LABEL: lane, "kubernetes.io/os": "linux", INSTANCE_TYPE: self.instance_type()});
        if !self.zone.is_empty() {
            labels[ZONE] = self.zone.into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"generateName": format!("{lane}-{}-", self.name), "labels": labels},
            "spec": {"taints": taints},
            "status": {"capacity": capacity, "allocatable": capacity},
        })
    }

    /// The same pool as Karpenter's.
    pub fn node_pool(self, lane: &str) -> Value {
        let limits = if self.gpus > 0 {
            let nodes = if self.is_sold_out { GPU.max } else { self.max };
            json!({"nvidia.com/gpu": nodes * self.gpus})
        } else {
            json!({"cpu": self.max * 8})
        };
        let template = json!({
            "metadata": {"labels": {"pool": self.name, LANE_LABEL: lane}},
            "spec": {
                "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
                "requirements": [
                    {"key": INSTANCE_TYPE, "operator": "In", "values": [self.instance_type()]},
                    {"key": ZONE, "operator": "In", "values": [self.karpenters_zone()]},
                ],
                "taints": self.node(lane)["spec"]["taints"],
            },
        });
        let disruption = json!({"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]});
        json!({
            "metadata": {"name": self.group(lane)},
            "spec": {"template": template, "limits": limits, "disruption": disruption},
        })
    }
}

/// What a test can change about the world of its lane.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of its own")]
pub struct Conditions {
    /// The autoscaler stand-in does nothing, so that the test can answer requests itself.
    pub autoscaler_off: bool,
    /// It runs without --enable-provisioning-requests.
    pub ignores_requests: bool,
    /// Pods that are bound to the `gpu` pool do not start.
    pub gpu_kubelets_paused: bool,
    /// How many nodes of the `gpu` pool ever become Ready.
    pub gpu_stock: usize,
    /// Timestamps are whole seconds, so a boot takes up to a second less.
    pub boot: Duration,
    /// Ten minutes upstream.
    pub booking: Duration,
    pub gke: Gke,
    /// The heads of autoscaling clusters relaunch the workers that they lose.
    pub ray_relaunches: bool,
    /// Each node of the `gpu` pool publishes a GPU and a network device in ResourceSlices.
    pub has_dra_drivers: bool,
    /// New nodes of the `gpu` pool are Ready, and list no GPU.
    pub gpu_drivers_paused: bool,
    /// Nodes of the `gpu` pool get this label as they join, which no autoscaler foresees.
    pub late_label: Option<&'static str>,
    /// Nodes of the `gpu` pool cannot pull an image whose name has this in it.
    pub unreachable_image: Option<&'static str>,
    /// The kubelets of the `gpu` pool fail the next so many pods, with this reason.
    pub rejections: (usize, &'static str),
    pub cloud: Cloud,
    /// The autoscaler stand-in writes its status for this lane. There is one for all lanes.
    pub has_autoscaler_status: bool,
    /// KubeRay's first wait after a pod is refused. It doubles.
    pub kuberay_backoff: Duration,
    /// The KubeRay stand-in leaves the lane's RayClusters alone.
    pub kuberay_off: bool,
}

/// How the cloud answers when it is asked for a node with GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Delivers,
    /// It says no at once, and the autoscaler passes that on.
    Refuses,
    /// It says yes, and no node comes.
    Promises,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gke {
    /// The class is unknown, and gets no answer.
    Absent,
    Queueing,
    Granting,
    /// A whole node pool is filled at once, and there is no resize request.
    GrantingInBulk,
    /// The node pool is at its maximum, so nothing is queued.
    Full,
    Failing(&'static str),
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            autoscaler_off: false,
            ignores_requests: false,
            gpu_kubelets_paused: false,
            gpu_stock: usize::MAX,
            boot: Duration::from_millis(1500),
            booking: Duration::from_mins(2),
            gke: Gke::Absent,
            ray_relaunches: false,
            has_dra_drivers: false,
            gpu_drivers_paused: false,
            late_label: None,
            unreachable_image: None,
            rejections: (0, ""),
            cloud: Cloud::Delivers,
            has_autoscaler_status: false,
            kuberay_backoff: Duration::from_millis(5),
            kuberay_off: false,
        }
    }
}

#[derive(Clone, Default)]
pub struct Lanes(Arc<Mutex<HashMap<String, Conditions>>>);

impl Lanes {
    pub fn get(&self, lane: &str) -> Conditions {
        self.0.lock().get(lane).cloned().unwrap_or_default()
    }

    pub fn change(&self, lane: &str, change: impl FnOnce(&mut Conditions)) {
        change(self.0.lock().entry(lane.to_owned()).or_default());
    }
}
