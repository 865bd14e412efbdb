//! The few kinds of pod that the world has.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::json;

use super::room::{DRA_GPU, GPU, TPU, pool_of};
use crate::model::Strings;
use crate::model::devices::{ClaimTemplate, ClaimTemplates};
use crate::model::footprint::Footprint;
use crate::names::{REPLICA_INDEX, REPLICA_NAME};
use crate::ray::cluster::{Group, TemplateId};

#[derive(Clone, Copy, Debug)]
pub enum Size {
    Head,
    Cpu,
    OneGpu,
    TwoGpus,
    Tpu,
    /// One GPU, and a network device by a claim.
    GpuAndNic,
    /// One GPU by a claim.
    ClaimedGpu,
    /// One GPU, under a gang scheduler.
    GangGpu,
}

pub const WORKERS: [Size; 11] = [
    Size::Cpu,
    Size::Cpu,
    Size::OneGpu,
    Size::OneGpu,
    Size::TwoGpus,
    Size::TwoGpus,
    Size::Tpu,
    Size::Tpu,
    Size::GpuAndNic,
    Size::ClaimedGpu,
    Size::GangGpu,
];

/// Every namespace has them.
pub static CLAIM_TEMPLATES: LazyLock<Arc<ClaimTemplates>> = LazyLock::new(|| {
    let template = |class: &str| {
        let requests = json!([{"exactly": {"deviceClassName": class}}]);
        let object = json!({"metadata": {}, "spec": {"spec": {"devices": {"requests": requests}}}});
        (
            class.to_owned(),
            ClaimTemplate::read(&serde_json::from_value(object).unwrap()),
        )
    };
    Arc::new(["gpu", "nic"].map(template).into())
});

/// For each size: a plain pod, then ones that select their pool, of priority 0, 1 and 2.
static FOOTPRINTS: LazyLock<Vec<Vec<Arc<Footprint>>>> = LazyLock::new(|| {
    let claims = |name| json!({"resourceClaims": [{"resourceClaimTemplateName": name}]});
    let sizes = [
        (json!({"cpu": 2}), json!({})),
        (json!({"cpu": 1}), json!({})),
        (json!({"cpu": 4, GPU: 1}), json!({})),
        (json!({"cpu": 8, GPU: 2}), json!({})),
        (json!({"cpu": 4, TPU: 1}), json!({})),
        (json!({"cpu": 5, GPU: 1}), claims("nic")),
        (json!({"cpu": 6}), claims("gpu")),
        (json!({"cpu": 7, GPU: 1}), json!({"schedulerName": "gang"})),
    ];
    let variants = |(limits, mut spec): (serde_json::Value, serde_json::Value)| {
        spec["containers"] = json!([{"resources": {"limits": limits}}]);
        let plain = Footprint::read(&Strings::new(), &spec)
            .unwrap()
            .with_devices(&CLAIM_TEMPLATES);
        let selecting = (0..3).map(|priority| {
            plain.clone().changed(|shape| {
                shape.node_selector = [("pool".into(), pool_of(shape).into())].into();
                shape.constraints.insert("priority".into(), priority.into());
            })
        });
        [plain.clone()]
            .into_iter()
            .chain(selecting)
            .map(Arc::new)
            .collect()
    };
    sizes.into_iter().map(variants).collect()
});

pub fn claims_its_gpu(footprint: &Footprint) -> bool {
    !footprint.as_shape().resources.get(DRA_GPU).is_zero()
}

/// Once a patch has added these to its node selector.
pub fn selecting(footprint: &Arc<Footprint>, labels: &BTreeMap<String, String>) -> Arc<Footprint> {
    let own = &footprint.as_shape().node_selector;
    if labels.keys().all(|key| own.contains_key(key)) {
        return footprint.clone();
    }
    let add = |shape: &mut crate::model::shape::Shape| shape.node_selector.extend(labels.clone());
    Arc::new(Footprint::clone(footprint).changed(add))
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
        min_pods: replicas * u64::from(hosts),
        hosts,
        template: TemplateId {
            digest: (size as usize).to_string(),
            outline: String::new(),
        },
        extended_resources: match size {
            Size::Head | Size::Cpu | Size::ClaimedGpu => Vec::new(),
            Size::OneGpu | Size::TwoGpus | Size::GpuAndNic | Size::GangGpu => vec![GPU.into()],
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
