//! A stand-in for two DRA drivers. It only publishes devices; the real scheduler allocates them.

use anyhow::Result;
use serde_json::{Value, json};

use crate::json::Object;
use crate::world::{Kind, World, kind};

pub const CLAIM_TEMPLATES: Kind = kind(
    "resource.k8s.io/v1",
    "ResourceClaimTemplate",
    "resourceclaimtemplates",
);
pub const DEVICE_CLAIMS: Kind = kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");
const SLICES: Kind = kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices");
const CLASSES: Kind = kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses");

/// Each has a class of the same name, and one device on a node.
const DRIVERS: [&str; 2] = ["gpu.nvidia.com", "netdev.google.com"];

pub async fn publish(world: &World, node: &Value) -> Result<()> {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid()});
    for driver in DRIVERS {
        let selector = json!({"cel": {"expression": format!("device.driver == '{driver}'")}});
        let class = json!({"metadata": {"name": driver}, "spec": {"selectors": [selector]}});
        let slice = json!({
            "metadata": {"name": format!("{}-{driver}", node.name()), "ownerReferences": [owner]},
            "spec": {
                "driver": driver, "nodeName": node.name(), "devices": [{"name": "first"}],
                "pool": {"name": node.name(), "generation": 1, "resourceSliceCount": 1},
            },
        });
        for (kind, object) in [(CLASSES, class), (SLICES, slice)] {
            match world.create(kind, object).await {
                Err(error) if !error.to_string().contains("already exists") => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}
