//! A real Kubernetes control plane on loopback, with raygate, and stand-ins for KubeRay, the autoscaler and
//! the kubelet. The stand-ins share no code with raygate.

pub mod bench;
pub mod control_plane;
mod crds;
pub mod demo;
pub mod installation;
pub mod json;
pub mod kueue;
pub mod lanes;
pub mod manifests;
pub mod process;
pub mod proxy;
mod real;
pub mod real_ray;
pub mod sandbox;
pub mod soak;
pub mod standin;
pub mod tools;
pub mod world;
