//! The terms on which a cluster is held. `docs/policies.md` describes each.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Strings;
use super::accelerators::Accelerators;
use super::domain::{Domain, Topology};
use super::time::Span;
use crate::model::priority::Priorities;
use crate::model::upgrade::MaxUnavailable;
use crate::names::digest;

/// A CapacityPolicy: terms, and who may use them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub terms: Terms,
    pub namespaces: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub classes: Vec<Class>,
    pub managed_resources: Vec<String>,
    pub ignored_resources: Vec<String>,
    pub retry: Retry,
    pub deadline: Option<Span>,
    pub when_exhausted: WhenExhausted,
    pub schedule_timeout: Span,
    pub start_error_timeout: Span,
    pub yield_after_finish: Option<Span>,
    pub max_unavailable: MaxUnavailable,
    pub when_incomplete: WhenIncomplete,
    pub scale_up: ScaleUp,
    pub hold: Hold,
    pub overtake_for: Duration,
    pub start: Start,
    pub topology: Option<Topology>,
    /// Follows from `topology`, the nodes, and where the cluster's pods are.
    pub domains: Vec<Domain>,
    /// Follows from the cluster and `ignored_resources`.
    pub accelerators: Accelerators,
    /// The installation's. `None` if it makes no placeholders.
    pub pause_image: Option<String>,
    /// Those of the Kubernetes cluster, as far as they are known.
    pub priorities: Arc<Priorities>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            classes: Vec::new(),
            managed_resources: Vec::new(),
            ignored_resources: Vec::new(),
            retry: Retry::default(),
            deadline: None,
            when_exhausted: WhenExhausted::Hold,
            schedule_timeout: Span::seconds(20 * 60),
            start_error_timeout: Span::seconds(10 * 60),
            yield_after_finish: None,
            max_unavailable: MaxUnavailable::NONE,
            when_incomplete: WhenIncomplete::RestartIfUnused,
            scale_up: ScaleUp::Request,
            hold: Hold::Gate,
            overtake_for: Duration::from_mins(15),
            start: Start::All,
            topology: None,
            domains: Vec::new(),
            accelerators: Accelerators::default(),
            pause_image: None,
            priorities: Arc::default(),
        }
    }
}

/// One entry in the list of classes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Class {
    pub name: String,
    /// It changes nothing that is asked for.
    #[serde(skip)]
    pub label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    pub parameters: Strings,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    pub node_selector: Strings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing_if = "Strings::is_empty")]
    pub node_selector_from_details: Strings,
    pub release: ReleaseMode,
}

impl Class {
    /// Tells entries apart: a policy may list one class twice, for two pools.
    pub fn key(&self) -> String {
        digest(&(
            &self.name,
            &self.parameters,
            &self.node_selector,
            &self.tolerations,
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    pub initial_delay: Span,
    pub max_delay: Span,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    pub paid_limit: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            initial_delay: Span::seconds(30),
            max_delay: Span::seconds(600),
            limit: None,
            paid_limit: 3,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReleaseMode {
    #[default]
    Together,
    AsGranted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhenExhausted {
    #[default]
    Hold,
    Release,
    FailJob,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum WhenIncomplete {
    /// No policy says. It has the digest of `Restart`, which stored rounds have for it.
    #[serde(rename = "Restart")]
    RestartIfUnused,
    Restart,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScaleUp {
    #[default]
    Request,
    Bypass,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Hold {
    #[default]
    Gate,
    Suspend,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Start {
    #[default]
    All,
    Minimum,
}
