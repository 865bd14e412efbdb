//! Pods that may be scheduled all or none. KubeRay sets a gang's minimum, often to the cluster's
//! full size, so a part that was released would never be bound.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::model::json::text;
use crate::names::clip;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Gang {
    SchedulingGroup,
    Scheduler(String),
}

impl Gang {
    pub fn read(pod_spec: &Value) -> Option<Self> {
        match text(&pod_spec["schedulerName"]) {
            "" | "default-scheduler" => pod_spec["schedulingGroup"]
                .is_object()
                .then_some(Self::SchedulingGroup),
            name => Some(Self::Scheduler(clip(name, 63))),
        }
    }
}

impl fmt::Display for Gang {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SchedulingGroup => f.write_str("a schedulingGroup"),
            Self::Scheduler(name) => write!(f, "the scheduler {name}"),
        }
    }
}
