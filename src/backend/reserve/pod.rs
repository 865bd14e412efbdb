//! The pod that holds room for one of Ray's. Of a tenant's pod it takes only what steers the scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::claims::resource_claims;
use super::rules::Company;
use crate::model::Strings;
use crate::model::devices::ClaimTemplates;
use crate::model::meta::Meta;
use crate::model::pod_set::PodSet;
use crate::model::shape::Shape;
use crate::names::{self, clip};

/// A placeholder outlasts the timeout of its round by this much, and then its kubelet ends it.
const SPARE_TIME: Duration = Duration::from_mins(5);

#[derive(Clone, Debug, PartialEq)]
pub struct NewPlaceholder {
    pub name: String,
    pub request: String,
    /// The whole pod but for its name. Those of one shape share it.
    pub body: Arc<Value>,
}

/// All that a placeholder depends on besides its shape.
pub struct Setting<'a> {
    pub cluster: &'a Meta,
    pub round: &'a str,
    /// Those of all the round's requests.
    pub pod_sets: Vec<&'a PodSet>,
    /// The labels of the cluster's pods that have nodes.
    pub running: Vec<&'a Strings>,
    /// By PersistentVolumeClaim, the required node affinity of its volume, or null. An unbound claim
    /// is missing.
    pub volumes: &'a BTreeMap<String, Value>,
    /// Those of the cluster's namespace.
    pub claim_templates: &'a ClaimTemplates,
    pub image: &'a str,
    pub timeout: Duration,
    /// If not, they take room that is there, or none.
    pub may_buy: bool,
}

/// The pods that a round chooses are matched with its placeholders by this index.
pub fn name_of(request: &str, shape_id: &str, index: usize) -> String {
    format!("{request}-{shape_id}-{index}")
}

/// One for each pod of `set`.
pub fn placeholders(request: &str, set: &PodSet, setting: &Setting) -> Vec<NewPlaceholder> {
    let body = Arc::new(body(request, set, setting));
    let new = |index| NewPlaceholder {
        name: name_of(request, &set.shape_id, index),
        request: request.to_owned(),
        body: body.clone(),
    };
    (0..set.count as usize).map(new).collect()
}

fn body(request: &str, set: &PodSet, setting: &Setting) -> Value {
    let (shape, cluster) = (&set.shape, setting.cluster);
    // A RuntimeClass is not copied, so its overhead joins the requests.
    let requests = shape.total().without_devices();
    let company = Company::new(shape, setting);
    let mut spec = json!({
        "containers": [{
            "name": "pause",
            "image": setting.image,
            "resources": {"requests": requests, "limits": requests.needing_limits()},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        }],
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65535,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 0,
        "activeDeadlineSeconds": (setting.timeout + SPARE_TIME).as_secs().min(i32::MAX as u64),
        "nodeSelector": shape.node_selector,
        "tolerations": shape.tolerations,
        "affinity": company.affinity(),
        "topologySpreadConstraints": company.spread(),
    });
    if let Some(class) = shape.constraints.get("priorityClassName") {
        spec["priorityClassName"] = class.clone();
    }
    let mut metadata = json!({
        "namespace": names::PLACEHOLDER_NAMESPACE,
        "labels": {
            names::MANAGED_BY: names::MANAGER,
            names::PLACEHOLDER: request,
            names::ROUND: setting.round,
            names::SHAPE: set.shape_id,
        },
        "annotations": {
            names::HOLDS_FOR: format!("{}/{}", cluster.namespace, cluster.name),
            names::DO_NOT_DISRUPT: "true",
            names::SAFE_TO_EVICT: "false",
        },
    });
    if shape.has_devices() {
        spec["resourceClaims"] = resource_claims(request, set, setting).into();
        let devices = json!(shape.resources.devices()).to_string();
        metadata["annotations"][names::DEVICES] = devices.into();
    }
    if !setting.may_buy {
        // Cluster Autoscaler buys nothing for a pod that names a request, even one that does not exist.
        metadata["annotations"][names::CONSUME] = request.into();
        metadata["annotations"][names::CONSUME_CLASS] = crate::backend::PROBE_CLASS.into();
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// A sentence that names what binds the pods and not their placeholders, if anything does.
pub fn not_carried_over(setting: &Setting) -> Option<String> {
    let shapes = setting.pod_sets.iter().map(|set| &set.shape);
    let lost: BTreeSet<String> = shapes.flat_map(|shape| lost_of(shape, setting)).collect();
    (!lost.is_empty()).then(|| {
        format!(
            "Placeholders cannot allow for {}, so the pods may not fit the nodes that are held.",
            clip(&Vec::from_iter(lost).join(", or "), 350)
        )
    })
}

fn lost_of(shape: &Shape, setting: &Setting) -> Vec<String> {
    let mut lost = Vec::new();
    if !shape.host_ports.is_empty() {
        lost.push("the host ports that other pods use".to_owned());
    }
    if shape.has_shared_claims() {
        lost.push("ResourceClaims".to_owned());
    }
    for name in shape.claim_templates() {
        let template = setting.claim_templates.get(name);
        if !template.map_or(shape.has_devices(), |template| template.serves(shape)) {
            lost.push(format!("the devices of ResourceClaimTemplate {name}"));
        }
    }
    for name in shape.volume_claims() {
        if !setting.volumes.contains_key(name) {
            lost.push(format!("where PersistentVolumeClaim {name} will be bound"));
        }
    }
    let spreads = Company::new(shape, setting).spreads_over_strangers();
    lost.extend(spreads.map(|key| format!("the spread over {key} of pods that already run")));
    lost
}
