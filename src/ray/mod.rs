//! What is known about KubeRay: narrow, read-only views of its objects, and the pods that it makes.

pub mod cluster;
pub mod lineage;
pub mod pod;
pub mod predict;
pub mod service;
pub mod stall;
pub mod workload;
