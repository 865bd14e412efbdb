//! The room that a running cluster has. It stays the cluster's when a pod is lost.

use super::request::{Consumes, PodAdditions};
use super::resources::Resources;

/// Pods of one group that got their nodes in the same way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Home {
    /// `None` for the head.
    pub group: Option<String>,
    /// How many have had a node. Those that are missing now have left a vacancy.
    pub pods: u32,
    pub resources: Resources,
    /// All their selectors and tolerations, those that a class added among them.
    pub placement: PodAdditions,
    /// The request that their nodes belong to.
    pub lease: Option<Consumes>,
}

impl Home {
    /// Whether the two differ at most in their number of pods.
    pub fn is_like(&self, other: &Self) -> bool {
        self.group == other.group
            && self.resources == other.resources
            && self.placement == other.placement
            && self.lease == other.lease
    }
}
