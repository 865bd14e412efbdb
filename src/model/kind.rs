//! Every kind of object that raygate reads.

use kube::api::{ApiResource, GroupVersionKind};
use strum::{Display, VariantArray};

use crate::names::PLACEHOLDER_NAMESPACE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, VariantArray)]
pub enum Kind {
    RayCluster,
    RayJob,
    RayService,
    RayCronJob,
    Namespace,
    Node,
    NodePool,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    /// A pod in raygate's namespace for them.
    Placeholder,
    /// Those of that namespace.
    Event,
    PodTemplate,
    ProvisioningRequest,
    ResourceClaimTemplate,
    CapacityClaim,
    CapacityPolicy,
}

impl Kind {
    pub const RAY: [Self; 4] = [
        Self::RayCluster,
        Self::RayJob,
        Self::RayService,
        Self::RayCronJob,
    ];
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn ray(name: &str) -> Option<Self> {
        Self::RAY.into_iter().find(|kind| kind.to_string() == name)
    }

    /// Whether raygate can do without the right to read it.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Node
                | Self::NodePool
                | Self::PersistentVolume
                | Self::PersistentVolumeClaim
                | Self::Placeholder
                | Self::Event
                | Self::ResourceClaimTemplate
        )
    }

    /// The only namespace in which raygate reads it.
    pub fn fixed_namespace(self) -> Option<&'static str> {
        matches!(self, Self::Placeholder | Self::Event).then_some(PLACEHOLDER_NAMESPACE)
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::Placeholder => return Self::Pod.resource(),
            Self::RayCluster | Self::RayJob | Self::RayService | Self::RayCronJob => {
                ("ray.io", "v1")
            }
            Self::Namespace
            | Self::Node
            | Self::PersistentVolume
            | Self::PersistentVolumeClaim
            | Self::Pod
            | Self::Event
            | Self::PodTemplate => ("", "v1"),
            Self::NodePool => ("karpenter.sh", "v1"),
            Self::ResourceClaimTemplate => ("resource.k8s.io", "v1"),
            Self::ProvisioningRequest => ("autoscaling.x-k8s.io", "v1"),
            Self::CapacityClaim | Self::CapacityPolicy => ("raygate.dev", "v1alpha1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &self.to_string()))
    }
}
