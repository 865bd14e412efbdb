//! The requests that a round's shapes become under one class.

use std::cmp::Reverse;

use super::Shape;
use crate::api::policy::{Class, ClassKind, PolicySpec};
use crate::api::round::Part;
use crate::names::digest;

/// The API's limit for one request.
const MAX_POD_SETS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct PodSet {
    /// The part of the round that it covers.
    pub part: String,
    /// The part's shape as the class changes it.
    pub shape: Shape,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub pod_sets: Vec<PodSet>,
    /// Equal exactly when the autoscaler would be asked the same thing.
    pub fingerprint: String,
    pub accelerators: bool,
}

impl Wanted {
    /// Whether a grant buys accelerators. Such a request waits until the others are granted.
    pub fn is_costly(&self, class: &Class) -> bool {
        self.accelerators && class.kind().buys_nodes()
    }
}

/// The class's node selector contradicts a pod's own, and a gated pod's selector can only gain keys.
#[derive(Debug, thiserror::Error)]
#[error("it selects {key}={class_value} but the pods select {key}={pod_value}")]
pub struct Contradiction {
    key: String,
    class_value: String,
    pod_value: String,
}

/// `accelerated` says whether any group of the cluster uses accelerators, in this round or not.
pub fn wanted(
    parts: &[Part],
    class: &Class,
    policy: &PolicySpec,
    accelerated: bool,
) -> Result<Vec<Wanted>, Contradiction> {
    let accelerators_only = class.kind() == ClassKind::Vendor
        && (accelerated || parts.iter().any(|p| p.shape.has_accelerators()));
    let is_requested = |shape: &Shape| match &policy.managed_resources[..] {
        [] => !accelerators_only || shape.has_accelerators(),
        managed => managed
            .iter()
            .any(|name| !shape.resources.get(name).is_zero()),
    };
    let mut pod_sets = parts
        .iter()
        .filter(|part| is_requested(&part.shape))
        .map(|part| pod_set(part, class, policy))
        .collect::<Result<Vec<_>, _>>()?;
    // The autoscaler packs pod sets in order, and small pods first take the room of large ones.
    pod_sets.sort_by_key(|set| Reverse(set.shape.resources.size()));
    // An atomic request grows one node group, and GKE takes one pod set.
    let per_request = if class.kind() == ClassKind::CheckCapacity {
        MAX_POD_SETS
    } else {
        1
    };
    Ok(pod_sets
        .chunks(per_request)
        .map(|sets| request(sets, class))
        .collect())
}

fn pod_set(part: &Part, class: &Class, policy: &PolicySpec) -> Result<PodSet, Contradiction> {
    let mut shape = part.shape.clone();
    for (key, value) in &class.node_selector {
        if let Some(own) = shape
            .node_selector
            .insert(key.clone(), value.clone())
            .filter(|own| own != value)
        {
            return Err(Contradiction {
                key: key.clone(),
                class_value: value.clone(),
                pod_value: own,
            });
        }
    }
    shape.tolerate(&class.tolerations);
    shape
        .resources
        .0
        .retain(|name, _| !policy.ignored_resources.contains(name));
    Ok(PodSet {
        part: part.id.clone(),
        shape,
        count: part.count,
    })
}

fn request(pod_sets: &[PodSet], class: &Class) -> Wanted {
    let contents: Vec<_> = pod_sets
        .iter()
        .map(|set| (&set.part, &set.shape, set.count))
        .collect();
    Wanted {
        fingerprint: digest(&(&class.name, &class.parameters, contents)),
        accelerators: pod_sets.iter().any(|set| set.shape.has_accelerators()),
        pod_sets: pod_sets.to_vec(),
    }
}
