//! A stand-in for a Gateway API controller, which the real KubeRay waits for in an incremental upgrade.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::json::{Object, now, set_condition};
use crate::world::{Kind, World, kind};

const GATEWAYS: Kind = kind("gateway.networking.k8s.io/v1", "Gateway", "gateways");
const ROUTES: Kind = kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");

pub async fn accept(world: World, service: Arc<Value>) -> Result<()> {
    if service["spec"]["upgradeStrategy"]["clusterUpgradeOptions"].is_null() {
        return Ok(());
    }
    for gateway in world
        .call("GET", &GATEWAYS.path(service.namespace(), ""), &Value::Null)
        .await?["items"]
        .items()
    {
        let mut new = gateway.clone();
        set_condition(&mut new, "Accepted", true, "Accepted", "");
        set_condition(&mut new, "Programmed", true, "Programmed", "");
        world.save_status(GATEWAYS, gateway, &new).await?;
    }
    let routes = world
        .call("GET", &ROUTES.path(service.namespace(), ""), &Value::Null)
        .await?;
    for route in routes["items"]
        .items()
        .iter()
        .filter(|route| route["status"]["parents"].is_null())
    {
        let holds = |kind: &str| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now()});
        let mut new = route.clone();
        new["status"] = json!({"parents": [{
            "parentRef": route["spec"]["parentRefs"][0],
            "controllerName": "sandbox.raygate.dev/stand-in",
            "conditions": [holds("Accepted"), holds("ResolvedRefs")],
        }]});
        world.save_status(ROUTES, route, &new).await?;
    }
    Ok(())
}
