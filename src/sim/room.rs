//! The pools that pods run in. Each exists three times: for pods that select no zone, and in each
//! of two zones.

use std::array::from_fn;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::model::fleet::Node;
use crate::model::parse;
use crate::model::shape::Shape;

pub const GPU: &str = "nvidia.com/gpu";
pub const TPU: &str = "google.com/tpu";
pub const DRA_GPU: &str = "gpu.deviceclass.resource.k8s.io/devices";
pub const ZONE: &str = "zone";
pub const ZONES: [&str; 2] = ["a", "b"];

const POOLS: [(&str, &str); 4] = [("cpu", "cpu"), ("gpu", GPU), ("tpu", TPU), ("dra", DRA_GPU)];
const PLACES: [&str; 3] = ["", "a", "b"];
const ALL: usize = POOLS.len() * PLACES.len();

/// An amount in each pool of each place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room([u64; ALL]);

pub fn zone_of(shape: &Shape) -> Option<&String> {
    shape.node_selector.get(ZONE)
}

fn pool_number(shape: &Shape) -> usize {
    let is_used = |(_, resource): &(&str, &str)| !shape.resources.get(resource).is_zero();
    POOLS.iter().rposition(is_used).unwrap()
}

fn place_number(zone: &str) -> usize {
    PLACES.iter().position(|place| *place == zone).unwrap()
}

pub fn pool_of(shape: &Shape) -> &'static str {
    POOLS[pool_number(shape)].0
}

/// The name of the node that such a pod runs on.
pub fn node_of(shape: &Shape) -> String {
    format!(
        "{}{}",
        pool_of(shape),
        zone_of(shape).map_or("", String::as_str)
    )
}

impl Room {
    pub const ENDLESS: Self = Self([u64::MAX; ALL]);

    /// The same in every place. There are as many claimed GPUs as ordinary ones.
    pub fn new(cpus: u64, gpus: u64, tpus: u64) -> Self {
        Self(from_fn(|index| {
            [cpus, gpus, tpus, gpus][index % POOLS.len()]
        }))
    }

    pub fn of(shape: &Shape, pods: u64) -> Self {
        let (pool, mut room) = (pool_number(shape), Self::default());
        let place = zone_of(shape).map_or(0, |zone| place_number(zone));
        room.0[place * POOLS.len() + pool] =
            u64::from(shape.resources.get(POOLS[pool].1).whole()) * pods;
        room
    }

    fn total(self, pool: usize) -> u64 {
        self.0.iter().skip(pool).step_by(POOLS.len()).sum()
    }

    /// All of it, moved to one place.
    pub fn in_zone(self, zone: &str) -> Self {
        let is_there = |index| index / POOLS.len() == place_number(zone);
        Self(from_fn(|index| {
            if is_there(index) {
                self.total(index % POOLS.len())
            } else {
                0
            }
        }))
    }

    /// All of it, once in each place.
    pub fn everywhere(self) -> Self {
        Self(from_fn(|index| self.total(index % POOLS.len())))
    }

    /// With only so many accelerators of each kind in that zone.
    pub fn with_fewer_in(self, zone: &str, most: u64) -> Self {
        let is_meant =
            |index: usize| index / POOLS.len() == place_number(zone) && is_of_accelerators(index);
        Self(from_fn(|index| {
            if is_meant(index) {
                self.0[index].min(most)
            } else {
                self.0[index]
            }
        }))
    }

    /// Whether it fits in `pools` beside `used`. A pool that it does not need may be overfull.
    pub fn fits(self, used: Self, pools: Self) -> bool {
        (0..ALL).all(|pool| self.0[pool] == 0 || self.0[pool] + used.0[pool] <= pools.0[pool])
    }

    pub fn without_spare_accelerators(self, used: Self) -> Self {
        Self(from_fn(|index| {
            if is_of_accelerators(index) {
                used.0[index]
            } else {
                self.0[index]
            }
        }))
    }

    /// One node for each pool in these zones, of which "" is none.
    pub fn nodes(self, zones: &[&str]) -> BTreeMap<String, Arc<Node>> {
        let mut nodes = BTreeMap::new();
        for (index, amount) in self.0.into_iter().enumerate() {
            let ((pool, resource), zone) =
                (POOLS[index % POOLS.len()], PLACES[index / POOLS.len()]);
            if !zones.contains(&zone) {
                continue;
            }
            let mut allocatable = json!({"cpu": 1000});
            if resource != DRA_GPU {
                allocatable[resource] = amount.into();
            }
            let mut node = Node {
                labels: [("pool".into(), pool.into())].into(),
                is_usable: true,
                allocatable: parse(&allocatable).unwrap(),
                ..Node::default()
            };
            node.labels
                .extend((!zone.is_empty()).then(|| (ZONE.into(), zone.into())));
            nodes.insert(format!("{pool}{zone}"), Arc::new(node));
        }
        nodes
    }

    /// Whether both want accelerators of one pool, or both want none.
    pub fn is_rival_of(self, other: Self) -> bool {
        let accelerators = |room: Self| -> [bool; ALL] {
            from_fn(|index| is_of_accelerators(index) && room.0[index] > 0)
        };
        let (own, theirs) = (accelerators(self), accelerators(other));
        own == theirs || own.into_iter().zip(theirs).any(|(a, b)| a && b)
    }

    /// In these zones together.
    pub fn gpus(self, zones: &[&str]) -> u64 {
        let amounts = zones
            .iter()
            .map(|zone| self.0[place_number(zone) * POOLS.len() + 1]);
        amounts.fold(0, u64::saturating_add)
    }

    pub fn at_least(self, other: Self) -> Self {
        Self(from_fn(|pool| self.0[pool].max(other.0[pool])))
    }
}

fn is_of_accelerators(index: usize) -> bool {
    !index.is_multiple_of(POOLS.len())
}

impl std::iter::Sum for Room {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let add = |a: Self, b: Self| Self(from_fn(|pool| a.0[pool] + b.0[pool]));
        parts.fold(Self::default(), add)
    }
}
