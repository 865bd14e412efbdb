//! What `raygate release` and `raygate uninstall` write themselves, so that they work with the controller gone.

use std::sync::Arc;

use super::{Snapshot, Ungate, Write, release};
use crate::api::pod::Pod;
use crate::api::policy::ClassKind;
use crate::api::request::Request;

/// A vendor's request stays while pods live on it, because their nodes depend on it.
pub fn release_by_hand(snapshot: &Snapshot) -> Vec<Write> {
    let live = || snapshot.pods.iter().filter(|pod| pod.is_live());
    let consumes = |pod: &Pod, request: &Request| {
        pod.consumes
            .as_ref()
            .is_some_and(|c| c.request == request.meta.name)
    };
    let (kept, dropped): (Vec<_>, Vec<_>) = snapshot.requests.iter().partition(|request| {
        request.meta.deleting
            || (ClassKind::of(&request.class) == ClassKind::Vendor
                && live().any(|pod| consumes(pod, request)))
    });
    let mut writes: Vec<Write> = dropped
        .iter()
        .map(|request| Write::DeleteRequest(request.meta.name.clone()))
        .collect();
    let unused = snapshot.templates.iter().filter(|t| {
        !kept
            .iter()
            .any(|request| request.templates.contains(&t.name))
    });
    writes.extend(unused.map(|template| Write::DeleteTemplate(template.name.clone())));
    let is_stranded = |pod: &&Arc<Pod>| {
        pod.round.is_some()
            && pod.consumes.is_some()
            && !pod.is_bound()
            && !kept.iter().any(|request| consumes(pod, request))
    };
    writes.extend(Write::for_pods(Write::HandOver, live().filter(is_stranded)));
    writes.extend(release::waves(
        live()
            .filter(|pod| pod.is_gated())
            .map(Ungate::plain)
            .collect(),
    ));
    writes.extend(
        snapshot
            .lineage
            .cluster
            .marked_suspended
            .then_some(Write::Resume),
    );
    writes
}
