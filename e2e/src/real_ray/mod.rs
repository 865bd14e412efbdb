//! Runs Ray itself, as local processes with pretended GPUs. The real KubeRay drives it.
//!
//! Each pod has an address of its own on loopback. Ray listens on all interfaces, so there must be no other.

pub mod kubelet;
pub mod network;
pub mod traffic;

use std::path::PathBuf;

use anyhow::{Result, ensure};

/// The `bin` of a Python environment that has `ray[serve]`.
pub fn programs() -> Option<PathBuf> {
    std::env::var_os("RAYGATE_E2E_RAY").map(PathBuf::from)
}

pub fn ensure_isolated() -> Result<()> {
    let table = std::fs::read_to_string("/proc/net/dev")?;
    let mut interfaces = table
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim()));
    ensure!(
        interfaces.all(|name| name == "lo"),
        "the real Ray runs only in a network namespace that has nothing but loopback; see docs/testing.md"
    );
    ensure!(
        crate::real::kuberay().is_some(),
        "the real Ray needs the real KubeRay in RAYGATE_E2E_KUBERAY"
    );
    Ok(())
}
