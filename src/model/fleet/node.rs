//! What is kept of a node.

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::model::Strings;
use crate::model::devices::is_device;
use crate::model::meta::Meta;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::NODE_POOL;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub created: Moment,
    pub labels: Strings,
    /// Without those that tell of its health, which pass.
    pub taints: Vec<Taint>,
    /// It has none of those either.
    pub is_usable: bool,
    pub allocatable: Resources,
}

impl Node {
    pub fn read(object: &DynamicObject) -> Self {
        let mut taints =
            Vec::<Taint>::deserialize(&object.data["spec"]["taints"]).unwrap_or_default();
        let troubles = taints.extract_if(.., |taint| taint.key.starts_with("node.kubernetes.io/"));
        let is_usable = troubles.count() == 0;
        let allocatable = Resources::deserialize(&object.data["status"]["allocatable"]);
        Self {
            created: Meta::read(&object.metadata).created,
            labels: object.labels().clone(),
            taints,
            is_usable,
            allocatable: allocatable.unwrap_or_default(),
        }
    }

    /// The Karpenter NodePool that bought it.
    pub fn pool(&self) -> Option<&String> {
        self.labels.get(NODE_POOL)
    }

    /// False only if such a pod could surely not run here, even with the node empty.
    pub fn admits(&self, shape: &Shape) -> bool {
        let mut amounts = shape.resources.0.iter();
        amounts.all(|(name, amount)| self.may_have(name, *amount)) && self.suits(shape)
    }

    /// The same for a pod like it of any size.
    pub fn suits(&self, shape: &Shape) -> bool {
        let has_label = |(key, values): &(&str, Vec<&str>)| {
            let own = self.labels.get(*key);
            own.is_some_and(|own| values.contains(&own.as_str()))
        };
        self.may_have(shape.scarcest_resource(), Quantity::LEAST)
            && shape.tolerates(&self.taints)
            && shape.required_labels().iter().all(has_label)
    }

    fn may_have(&self, resource: &str, amount: Quantity) -> bool {
        self.allocatable.get(resource) >= amount || is_device(resource)
    }
}
