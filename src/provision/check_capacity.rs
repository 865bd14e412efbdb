//! Cluster Autoscaler books room on the nodes that exist, and buys none.

use super::{Backend, Grant, provisioning_request};
use crate::provision::atomic::ATOMIC;

pub const CHECK_CAPACITY: Backend = Backend {
    name: "check-capacity.autoscaling.x-k8s.io",
    short_name: "check-capacity",
    pod_sets_per_request: provisioning_request::MAX_POD_SETS,
    joins_replicas: false,
    grant: Grant::SpareRoom,
    ..ATOMIC
};
