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
    gpu: bool,
    /// Empty for none.
    pub zone: &'static str,
    /// Cluster Autoscaler knows that by `max`. Karpenter finds no offering.
    pub is_sold_out: bool,
}

pub const CPU: Pool = Pool {
    name: "cpu",
    max: 10,
    gpu: false,
    zone: "",
    is_sold_out: false,
};
pub const GPU: Pool = Pool {
    name: "gpu",
    max: 8,
    gpu: true,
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

pub fn pools(lane: &str) -> &'static [Pool] {
    match lane {
        COMMON => &[CPU, GPU],
        _ if lane.starts_with(ZONED) => &IN_ZONES,
        _ => &[CPU, GPU, RESERVE],
    }
}

impl Pool {
    /// The name of its node group or NodePool.
    pub fn group(self, lane: &str) -> String {
        format!("{lane}-{}-{}", self.name, self.zone)
            .trim_end_matches('-')
            .to_owned()
    }

    pub fn has(self, node: &Value) -> bool {
        node.label("pool") == self.name && node.label(ZONE) == self.zone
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
        let mut capacity = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        let mut taints = Vec::new();
        if self.gpu {
            capacity["nvidia.com/gpu"] = "1".into();
            taints
                .push(json!({"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}));
        }
        if self.name == RESERVE.name {
            taints.push(json!({"key": RESERVE.name, "effect": "NoSchedule"}));
        }
        let mut labels = json!({"pool": self.name, LANE_LABEL: lane, "kubernetes.io/os": "linux"});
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

    /// The same pool as Karpenter's. Its instance type has the pool's name.
    pub fn node_pool(self, lane: &str) -> Value {
        let limits = if self.gpu {
            json!({"nvidia.com/gpu": GPU.max})
        } else {
            json!({"cpu": self.max * 8})
        };
        let template = json!({
            "metadata": {"labels": {"pool": self.name, LANE_LABEL: lane}},
            "spec": {
                "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
                "requirements": [
                    {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [self.name]},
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
