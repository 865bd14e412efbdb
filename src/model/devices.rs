//! Devices that pods claim through ResourceClaimTemplates.
//!
//! Those that are accelerators join a shape's resources, under the name that a ResourceQuota gives
//! them. So they are ordered, queued and counted like any other. No node lists them.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::accelerators::{is_accelerator, is_surely_accelerator};
use super::quantity::Quantity;
use super::resources::Resources;
use super::shape::Shape;
use crate::model::Count;
use crate::model::json::items;

const SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";
/// The class of what a template claims if it cannot be read.
const UNKNOWN_CLASS: &str = "unknown";

/// Those of one namespace, by name.
pub type ClaimTemplates = BTreeMap<String, ClaimTemplate>;

pub static NO_TEMPLATES: ClaimTemplates = BTreeMap::new();

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimTemplate {
    /// What steers the scheduler, without the parameters for the driver.
    pub devices: Value,
    amounts: Resources,
}

pub fn is_device(resource: &str) -> bool {
    resource.ends_with(SUFFIX)
}

impl ClaimTemplate {
    pub fn read(object: &DynamicObject) -> Self {
        let devices = &object.data["spec"]["spec"]["devices"];
        let mut amounts = Resources::default();
        for request in items(&devices["requests"]) {
            // The first alternative is the one that it prefers. `v1beta1` has neither field.
            let wanted = request.get("exactly").or(request["firstAvailable"].get(0));
            let wanted = wanted.unwrap_or(request);
            if wanted["adminAccess"] == true {
                continue;
            }
            // How many "all on the node" are is not known.
            let count = wanted["count"].as_u64().unwrap_or(1);
            let class = wanted["deviceClassName"].as_str().unwrap_or(UNKNOWN_CLASS);
            amounts.add(&one_of(class), count.to_count());
        }
        Self {
            devices: json!({"requests": devices["requests"], "constraints": devices["constraints"]}),
            amounts,
        }
    }

    /// Whether it claims any of the shape's accelerators.
    pub fn serves(&self, shape: &Shape) -> bool {
        let mut names = self.amounts.0.keys();
        names.any(|name| shape.resources.0.contains_key(name))
    }
}

fn one_of(class: &str) -> Resources {
    Resources([(format!("{class}{SUFFIX}"), Quantity::ONE)].into())
}

fn template_of(claim: &Value) -> Option<&str> {
    claim["resourceClaimTemplateName"].as_str()
}

impl Resources {
    pub fn devices(&self) -> Self {
        let mut devices = self.clone();
        devices.0.retain(|name, _| is_device(name));
        devices
    }

    /// Those that a container can request.
    pub fn without_devices(&self) -> Self {
        let mut rest = self.clone();
        rest.0.retain(|name, _| !is_device(name));
        rest
    }
}

impl Shape {
    /// The name of the template of each claim that is made for each pod.
    pub fn claim_templates(&self) -> impl Iterator<Item = &str> {
        items(self.constraint("resourceClaims")).filter_map(template_of)
    }

    pub fn has_shared_claims(&self) -> bool {
        items(self.constraint("resourceClaims")).any(|claim| template_of(claim).is_none())
    }

    /// Whether it gets accelerators through a claim.
    pub fn has_devices(&self) -> bool {
        self.resources.0.keys().any(|name| is_device(name))
    }

    /// The accelerators that its templates claim. Beside one that is an ordinary resource, a
    /// device of unknown kind is taken for a helper.
    pub fn claimed_devices(&self, templates: &ClaimTemplates) -> Resources {
        let unknown = one_of(UNKNOWN_CLASS);
        let mut claimed = Resources::default();
        for name in self.claim_templates() {
            let known = templates.get(name);
            claimed.add(known.map_or(&unknown, |template| &template.amounts), 1);
        }
        let has_others = !self.resources.without_devices().accelerators().is_zero();
        let counts = if has_others {
            is_surely_accelerator
        } else {
            is_accelerator
        };
        claimed.0.retain(|name, _| counts(name));
        claimed
    }

    pub fn drop_claim_templates(&mut self) {
        if let Some(Value::Array(claims)) = self.constraints.get_mut("resourceClaims") {
            claims.retain(|claim| template_of(claim).is_none());
            if claims.is_empty() {
                self.constraints.remove("resourceClaims");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Strings;
    use crate::model::footprint::Footprint;

    fn claimed(limits: &Value, requests: &Value) -> String {
        let template =
            json!({"metadata": {}, "spec": {"spec": {"devices": {"requests": requests}}}});
        let template = ClaimTemplate::read(&serde_json::from_value(template).unwrap());
        let claim = json!({"name": "c", "resourceClaimTemplateName": "t"});
        let pod =
            json!({"containers": [{"resources": {"limits": limits}}], "resourceClaims": [claim]});
        let footprint = Footprint::read(&Strings::new(), &pod).unwrap();
        let templates = [("t".to_owned(), template)].into();
        let devices = footprint.as_shape().claimed_devices(&templates);
        devices.to_string().replace(SUFFIX, "")
    }

    #[test]
    fn only_accelerators_count() {
        let (cpu, tpu) = (json!({"cpu": 1}), json!({"google.com/tpu": 4}));
        let exactly = |class| json!([{"exactly": {"deviceClassName": class, "count": 2}}]);
        for (limits, class, counted) in [
            (&cpu, "gpu.nvidia.com", "2 gpu.nvidia.com"),
            (&cpu, "h100", "2 h100"),
            (&cpu, "netdev.google.com", "no resources"),
            (
                &cpu,
                "compute-domain-default-channel.nvidia.com",
                "no resources",
            ),
            (&tpu, "fabric.example.com", "no resources"),
            (&tpu, "gpu.nvidia.com", "2 gpu.nvidia.com"),
        ] {
            assert_eq!(claimed(limits, &exactly(class)), counted, "{class}");
        }
    }

    #[test]
    fn each_form_of_a_request_is_read() {
        let gpu = json!({"deviceClassName": "gpu"});
        let requests = json!([
            gpu,
            {"firstAvailable": [gpu, {"deviceClassName": "mig"}]},
            {"exactly": {"deviceClassName": "gpu", "allocationMode": "All"}},
            {"exactly": {"deviceClassName": "gpu", "adminAccess": true}},
        ]);
        assert_eq!(claimed(&json!({}), &requests), "3 gpu");
    }
}
