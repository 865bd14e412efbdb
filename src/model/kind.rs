//! Every kind of object that raygate reads.

use kube::api::{ApiResource, GroupVersionKind};
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, VariantArray)]
pub enum Kind {
    RayCluster,
    RayJob,
    RayService,
    RayCronJob,
    Namespace,
    Node,
    PersistentVolumeClaim,
    Pod,
    PodTemplate,
    ProvisioningRequest,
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

    /// Whether it is read only to explain a wait, so that raygate can do without the right to.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Node | Self::PersistentVolumeClaim)
    }

    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::RayCluster | Self::RayJob | Self::RayService | Self::RayCronJob => {
                ("ray.io", "v1")
            }
            Self::Namespace
            | Self::Node
            | Self::PersistentVolumeClaim
            | Self::Pod
            | Self::PodTemplate => ("", "v1"),
            Self::ProvisioningRequest => ("autoscaling.x-k8s.io", "v1"),
            Self::CapacityClaim | Self::CapacityPolicy => ("raygate.dev", "v1alpha1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &self.to_string()))
    }
}
