//! The kinds of node that there are, and what a pod needs of one.

use std::ops::{Add, Sub};

use crate::model::shape::Shape;

pub const GPU: &str = "nvidia.com/gpu";
pub const TPU: &str = "google.com/tpu";
pub const DRA_GPU: &str = "gpu.deviceclass.resource.k8s.io/devices";

pub const ZONE: &str = "zone";
pub const ZONES: [&str; 2] = ["a", "b"];

/// The nodes of each pool of accelerators are tainted with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    Cpu,
    Gpu,
    Tpu,
    Dra,
}

pub const POOLS: [Pool; 4] = [Pool::Cpu, Pool::Gpu, Pool::Tpu, Pool::Dra];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub devices: i64,
    pub cpu: i64,
}

/// Nodes that are alike, and that an autoscaler grows together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeGroup {
    pub pool: Pool,
    /// Empty for none.
    pub zone: &'static str,
    pub size: Load,
    pub max: usize,
}

/// One pod, as the world sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Need {
    pub pool: Pool,
    pub zone: Option<&'static str>,
    pub load: Load,
}

impl Pool {
    pub fn of(shape: &Shape) -> Self {
        let is_used = |pool: &Self| !shape.resources.get(pool.resource()).is_zero();
        POOLS.into_iter().rfind(is_used).unwrap()
    }

    pub fn name(self) -> &'static str {
        ["cpu", "gpu", "tpu", "dra"][self as usize]
    }

    pub fn resource(self) -> &'static str {
        ["cpu", GPU, TPU, DRA_GPU][self as usize]
    }

    /// A node with that much of the pool's resource. Accelerators run out before their CPUs do.
    pub fn node_of(self, amount: i64) -> Load {
        match self {
            Self::Cpu => Load {
                devices: 0,
                cpu: amount + 1,
            },
            _ => Load {
                devices: amount,
                cpu: 10 * amount + 1,
            },
        }
    }

    pub fn amount_in(self, load: Load) -> i64 {
        if self == Self::Cpu {
            load.cpu
        } else {
            load.devices
        }
    }
}

impl Load {
    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.devices <= room.devices
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            devices: self.devices + other.devices,
            cpu: self.cpu + other.cpu,
        }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            devices: self.devices - other.devices,
            cpu: self.cpu - other.cpu,
        }
    }
}

pub fn zone_of(shape: &Shape) -> Option<&String> {
    shape.node_selector.get(ZONE)
}

impl Need {
    pub fn of(shape: &Shape) -> Self {
        let pool = Pool::of(shape);
        let amount = |name| i64::from(shape.resources.get(name).whole());
        Self {
            pool,
            zone: zone_of(shape).and_then(|zone| ZONES.into_iter().find(|known| known == zone)),
            load: Load {
                devices: if pool == Pool::Cpu {
                    0
                } else {
                    amount(pool.resource())
                },
                cpu: amount("cpu"),
            },
        }
    }
}

impl NodeGroup {
    pub fn suits(&self, need: Need) -> bool {
        self.pool == need.pool && need.zone.is_none_or(|zone| zone == self.zone)
    }
}

/// In each zone, a group for each of these: its pool, the size of a node, and their number.
pub fn node_groups(zones: &[&'static str], kinds: &[(Pool, i64, usize)]) -> Vec<NodeGroup> {
    let in_zone = |zone: &&'static str| {
        let zone = *zone;
        kinds.iter().map(move |&(pool, amount, max)| NodeGroup {
            pool,
            zone,
            size: pool.node_of(amount),
            max,
        })
    };
    zones.iter().flat_map(in_zone).collect()
}
