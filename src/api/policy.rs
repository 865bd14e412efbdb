//! `CapacityPolicy`, as it is stored.

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;
use crate::api::policy::terms::{Hold, ReleaseMode, ScaleUp, Start, WhenExhausted};
use crate::model::time::{Span, SpanOrZero};
use crate::model::upgrade::MaxUnavailable;
use crate::model::{Strings, terms};

/// How to ask for a Ray cluster's capacity, and what to do when it does not come.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "raygate.dev",
    version = "v1alpha1",
    kind = "CapacityPolicy",
    plural = "capacitypolicies",
    category = "raygate",
    doc = "A CapacityPolicy says how raygate asks for capacity. A Ray object or Namespace selects one with the annotation raygate.dev/policy.",
    printcolumn = r#"{"name": "First class", "type": "string", "jsonPath": ".spec.classes[0].name"}"#,
    printcolumn = r#"{"name": "Hold", "type": "string", "jsonPath": ".spec.hold"}"#,
    printcolumn = r#"{"name": "Deadline", "type": "string", "jsonPath": ".spec.deadline"}"#,
    printcolumn = r#"{"name": "When exhausted", "type": "string", "jsonPath": ".spec.whenExhausted"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rules::spec_rules)]
pub struct PolicySpec {
    /// Provisioning classes, tried in order and then from the top again.
    #[schemars(length(min = 1, max = 8))]
    pub classes: Vec<Class>,
    /// Only pods that use one of these resources are requested; the others wait with them. By default a
    /// vendor class requests only pods with an extended resource, and any other class every pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 317)))]
    pub managed_resources: Vec<String>,
    /// Resources to leave out of requests, because a DaemonSet supplies them once a node is up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 317)))]
    pub ignored_resources: Vec<String>,
    /// Backoff between requests, and how many failures a round may have.
    #[serde(default)]
    pub retry: Retry,
    /// How long one round may wait, all attempts together, before it is exhausted. By default for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Span>,
    /// What an exhausted round does. Hold keeps its pods gated until raygate retry or an edit. Release leaves them to
    /// ordinary autoscaling. FailJob fails a RayJob that has not started, and is Hold otherwise.
    #[serde(default)]
    pub when_exhausted: WhenExhausted,
    /// Released pods, and placeholders, must be on a working node within this time, or the attempt has failed.
    #[serde(default = "default_schedule_timeout")]
    pub schedule_timeout: Span,
    /// How long a pod may hold a node while one of its containers cannot be created, from 1s to 24h. Then the pods
    /// in which Ray has not run are deleted, and the cluster asks again. By default 10m.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::up_to(LONGEST_START_ERROR))]
    pub start_error_timeout: Option<Span>,
    /// How long after a RayJob's end its workers with accelerators are deleted for a cluster that then starts, from
    /// 1s to 720h. Its head stays. By default never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::up_to(LONGEST_YIELD))]
    pub yield_after_finish: Option<Span>,
    /// How many of a RayService's old workers its upgrade may evict when no node can be bought: a number, or a
    /// percentage that is rounded down. By default 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<MaxUnavailable>,
    /// What happens at scheduleTimeout to a start that was never ready. Restart gives back all its workers,
    /// and the head of an autoscaled cluster, and asks again. Keep asks again only for the pods that have no node.
    /// By default Restart where no work can have begun, and else Keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_incomplete: Option<WhenIncomplete>,
    /// Request asks for workers added after the start. Bypass leaves them to ordinary autoscaling, except
    /// during an incremental RayService upgrade.
    #[serde(default)]
    pub scale_up: ScaleUp,
    /// Gate keeps a waiting cluster's pods, gated. Suspend also sets spec.suspend on the RayCluster once its
    /// start has been refused or has waited a minute, so that it has no pods and uses no quota.
    #[serde(default)]
    pub hold: Hold,
    /// How long later clusters of equal priority may start while a cluster under this policy does not fit. 0s is
    /// strict order. By default 15m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overtake_for: Option<SpanOrZero>,
    /// All starts a cluster only whole. Minimum tries that first, and then starts a RayCluster with its head and each
    /// group's minReplicas; the other workers follow. A RayJob or RayService always starts whole. By default All.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    /// Keeps all the pods of a cluster on nodes with one value of a label, such as one zone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// The namespaces that may use this policy. By default all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = rules::label_selector)]
    pub namespace_selector: Option<LabelSelector>,
}

pub const SHORTEST: Span = Span::seconds(1);
pub const LONGEST_START_ERROR: Span = Span::seconds(24 * 3600);
pub const LONGEST_YIELD: Span = Span::seconds(720 * 3600);

fn default_schedule_timeout() -> Span {
    terms::Terms::default().schedule_timeout
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    /// auto, reserve, atomic-scale-up, check-capacity, or the full name of a provisioning class.
    #[schemars(transform = rules::class_name)]
    pub name: String,
    /// What messages, status and metrics call this entry, such as spot. By default its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(
        length(max = 63),
        regex(pattern = "^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")
    )]
    pub label: Option<String>,
    /// How long to wait for this class before trying the next. By default for ever, refusals included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// Parameters of the requests. They win over parameters.raygate.dev/ annotations.
    #[serde(default, skip_serializing_if = "Strings::is_empty")]
    #[schemars(transform = rules::parameters)]
    pub parameters: Strings,
    /// Added to the requests and the requested pods. The class is skipped if a pod selects another value.
    #[serde(default, skip_serializing_if = "Strings::is_empty")]
    #[schemars(transform = rules::node_selector)]
    pub node_selector: Strings,
    /// Added to the requests and the requested pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::tolerations)]
    pub tolerations: Vec<Toleration>,
    /// Node labels to select at release, each with the key in the granted request's
    /// status.provisioningClassDetails that holds its value.
    #[serde(default, skip_serializing_if = "Strings::is_empty")]
    #[schemars(transform = rules::label_keys)]
    pub node_selector_from_details: Strings,
    /// Together releases a start when all its requests are granted. AsGranted releases each worker shape
    /// on its own grant and the head last, for queues whose grants come hours apart.
    #[serde(default)]
    pub release: ReleaseMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = rules::retry_rules)]
pub struct Retry {
    /// The first wait. Each further one is twice as long, with up to a fifth taken off at random.
    pub initial_delay: Span,
    /// The longest wait.
    pub max_delay: Span,
    /// How many failed attempts are retried before the round is exhausted. By default all. A refusal for
    /// lack of room is not a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub limit: Option<u32>,
    /// The round is exhausted by this many failures after nodes were granted.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub paid_limit: u32,
}

impl Default for Retry {
    fn default() -> Self {
        let terms::Retry {
            initial_delay,
            max_delay,
            limit,
            paid_limit,
        } = terms::Retry::default();
        Self {
            initial_delay,
            max_delay,
            limit,
            paid_limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenIncomplete {
    Restart,
    Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Topology {
    /// A node label, such as topology.kubernetes.io/zone.
    #[schemars(transform = rules::label_key)]
    pub key: String,
    /// Its values in the order in which they are tried, at most 16. By default those on the nodes that exist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = rules::domains)]
    pub values: Vec<String>,
}
