//! The few kinds of pod that the world has, and the pool that each runs in.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::model::fleet::Node;
use crate::model::footprint::Footprint;
use crate::model::resources::Resources;
use crate::model::{Strings, parse};
use crate::names::{REPLICA_INDEX, REPLICA_NAME};
use crate::ray::cluster::{Group, TemplateId};

pub const GPU: &str = "nvidia.com/gpu";
const TPU: &str = "google.com/tpu";

#[derive(Clone, Copy, Debug)]
pub enum Size {
    Head,
    Cpu,
    OneGpu,
    TwoGpus,
    Tpu,
}

pub const WORKERS: [Size; 4] = [Size::Cpu, Size::OneGpu, Size::TwoGpus, Size::Tpu];

const POOLS: [&str; 3] = ["cpu", "gpu", "tpu"];

/// For each size: a plain pod, then ones that select their pool, of priority 0, 1 and 2.
static FOOTPRINTS: LazyLock<Vec<Vec<Arc<Footprint>>>> = LazyLock::new(|| {
    let limits = [
        json!({"cpu": 2}),
        json!({"cpu": 1}),
        json!({"cpu": 4, GPU: 1}),
        json!({"cpu": 8, GPU: 2}),
        json!({"cpu": 4, TPU: 1}),
    ];
    let variants = |limits: Value| {
        let plain = json!({"containers": [{"resources": {"limits": limits}}]});
        let selecting = (0..3).map(|priority| {
            let mut spec = plain.clone();
            spec["nodeSelector"] = json!({"pool": pool_of(&parse(&limits).unwrap())});
            spec["priority"] = priority.into();
            spec
        });
        let read = |spec| Arc::new(Footprint::read(&Strings::new(), &spec).unwrap());
        [plain.clone()]
            .into_iter()
            .chain(selecting)
            .map(read)
            .collect()
    };
    limits.into_iter().map(variants).collect()
});

pub fn pool_of(resources: &Resources) -> &'static str {
    let room = Room::of(resources, 1);
    POOLS[room.0.iter().position(|amount| *amount > 0).unwrap()]
}

/// Its pods then select their pool too.
pub fn with_priority(mut group: Group, priority: u8) -> Group {
    group.template.outline = priority.to_string();
    group
}

/// The template's digest begins with the size, and an edit appends to it.
pub fn group(name: Option<&str>, size: Size, replicas: u64, hosts: u32) -> Group {
    Group {
        name: name.map(str::to_owned),
        pods: replicas * u64::from(hosts),
        hosts,
        template: TemplateId {
            digest: (size as usize).to_string(),
            outline: String::new(),
        },
        extended_resources: match size {
            Size::Head | Size::Cpu => Vec::new(),
            Size::OneGpu | Size::TwoGpus => vec![GPU.into()],
            Size::Tpu => vec![TPU.into()],
        },
        ..Group::default()
    }
}

pub fn footprint(group: &Group) -> Arc<Footprint> {
    let variant = group
        .template
        .outline
        .parse()
        .map_or(0, |priority: usize| priority + 1);
    FOOTPRINTS[group.template.digest[..1].parse::<usize>().unwrap()][variant].clone()
}

/// The hosts of a TPU replica keep together by its name, which KubeRay draws at random.
pub fn footprint_in_replica(group: &Group, name: &str, index: usize) -> Arc<Footprint> {
    let plain = footprint(group);
    if plain.as_shape().resources.get(TPU).is_zero() {
        return plain;
    }
    let labels = Strings::from([
        (REPLICA_NAME.into(), name.into()),
        (REPLICA_INDEX.into(), index.to_string()),
    ]);
    let siblings =
        json!({"topologyKey": "slice", "labelSelector": {"matchLabels": {REPLICA_NAME: name}}});
    let spec = json!({
        "containers": [{"resources": {"limits": {"cpu": 4, TPU: 1}}}],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [siblings]}},
    });
    Arc::new(Footprint::read(&labels, &spec).unwrap())
}

/// An amount in each pool: CPUs, GPUs and TPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room([u64; 3]);

impl Room {
    pub const ENDLESS: Self = Self([u64::MAX; 3]);

    pub fn new(cpus: u64, gpus: u64, tpus: u64) -> Self {
        Self([cpus, gpus, tpus])
    }

    pub fn of(resources: &Resources, pods: u64) -> Self {
        let amount = |name| u64::from(resources.get(name).whole()) * pods;
        match (amount(GPU), amount(TPU)) {
            (0, 0) => Self([amount("cpu"), 0, 0]),
            (gpus, tpus) => Self([0, gpus, tpus]),
        }
    }

    /// Whether it fits in `pools` beside `used`. A pool that it does not need may be overfull.
    pub fn fits(self, used: Self, pools: Self) -> bool {
        (0..3).all(|pool| self.0[pool] == 0 || self.0[pool] + used.0[pool] <= pools.0[pool])
    }

    pub fn without_spare_accelerators(self, used: Self) -> Self {
        Self([self.0[0], used.0[1], used.0[2]])
    }

    /// One node for each pool.
    pub fn nodes(self) -> BTreeMap<String, Arc<Node>> {
        let node = |((pool, resource), amount): ((&str, &str), u64)| {
            let mut allocatable = json!({"cpu": 1000});
            allocatable[resource] = amount.into();
            let node = Node {
                labels: [("pool".into(), pool.into())].into(),
                is_usable: true,
                allocatable: parse(&allocatable).unwrap(),
                ..Node::default()
            };
            (pool.to_owned(), Arc::new(node))
        };
        POOLS
            .into_iter()
            .zip(["cpu", GPU, TPU])
            .zip(self.0)
            .map(node)
            .collect()
    }

    /// Whether both want accelerators of one pool, or both want none.
    pub fn is_rival_of(self, other: Self) -> bool {
        let accelerators = |room: Self| [1, 2].map(|pool| room.0[pool] > 0);
        let (own, theirs) = (accelerators(self), accelerators(other));
        own == theirs || own.into_iter().zip(theirs).any(|(a, b)| a && b)
    }

    pub fn gpus(self) -> u64 {
        self.0[1]
    }

    pub fn at_least(self, other: Self) -> Self {
        Self(std::array::from_fn(|pool| self.0[pool].max(other.0[pool])))
    }
}

impl std::iter::Sum for Room {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let add = |a: Self, b: Self| Self(std::array::from_fn(|pool| a.0[pool] + b.0[pool]));
        parts.fold(Self::default(), add)
    }
}
