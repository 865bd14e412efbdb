//! GKE's queued provisioning.

use k8s_openapi::api::core::v1::Toleration;

use super::Backend;
use super::vendor::VENDOR;
use crate::model::terms::Class;

const NAME: &str = "queued-provisioning.gke.io";

pub const GKE: Backend = Backend {
    name: NAME,
    short_name: NAME,
    complete,
    ..VENDOR
};

/// GKE taints queued nodes, and labels them with a detail of the grant, not with the request's name.
fn complete(class: &mut Class) {
    let toleration = Toleration {
        key: Some("cloud.google.com/gke-queued".into()),
        operator: Some("Equal".into()),
        value: Some("true".into()),
        effect: Some("NoSchedule".into()),
        toleration_seconds: None,
    };
    if !class.tolerations.contains(&toleration) {
        class.tolerations.push(toleration);
    }
    class
        .node_selector_from_details
        .entry("autoscaling.gke.io/provisioning-request".into())
        .or_insert_with(|| "ResizeRequestName".into());
}
