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
    NodeClaim,
    /// Cluster Autoscaler's status, and no other.
    ConfigMap,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    PriorityClass,
    ResourceQuota,
    PodDisruptionBudget,
    DeviceClass,
    Pod,
    /// Any other pod on a node.
    Neighbour,
    /// A pod in raygate's namespace for them.
    Placeholder,
    /// Those of that namespace.
    Event,
    /// Those of that namespace.
    ResourceClaim,
    /// An Event about any other pod.
    PodWarning,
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
        let needed = [
            Self::Namespace,
            Self::Pod,
            Self::PodTemplate,
            Self::ProvisioningRequest,
            Self::CapacityClaim,
            Self::CapacityPolicy,
        ];
        !needed.contains(&self) && !Self::RAY.contains(&self)
    }

    /// The only namespace in which raygate reads it.
    pub fn fixed_namespace(self) -> Option<&'static str> {
        match self {
            Self::Placeholder | Self::Event | Self::ResourceClaim => Some(PLACEHOLDER_NAMESPACE),
            Self::ConfigMap => Some("kube-system"),
            _ => None,
        }
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::Placeholder | Self::Neighbour => return Self::Pod.resource(),
            Self::PodWarning => return Self::Event.resource(),
            Self::RayCluster | Self::RayJob | Self::RayService | Self::RayCronJob => {
                ("ray.io", "v1")
            }
            Self::Namespace
            | Self::Node
            | Self::PersistentVolume
            | Self::PersistentVolumeClaim
            | Self::Pod
            | Self::Event
            | Self::ConfigMap
            | Self::ResourceQuota
            | Self::PodTemplate => ("", "v1"),
            Self::NodePool | Self::NodeClaim => ("karpenter.sh", "v1"),
            Self::StorageClass => ("storage.k8s.io", "v1"),
            Self::PodDisruptionBudget => ("policy", "v1"),
            Self::PriorityClass => ("scheduling.k8s.io", "v1"),
            Self::ResourceClaimTemplate | Self::ResourceClaim | Self::DeviceClass => {
                ("resource.k8s.io", "v1")
            }
            Self::ProvisioningRequest => ("autoscaling.x-k8s.io", "v1"),
            Self::CapacityClaim | Self::CapacityPolicy => ("raygate.dev", "v1alpha1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &self.to_string()))
    }
}
