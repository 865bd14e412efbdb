//! Which changes free room, so that refused clusters need not wait out their backoff.

use crate::backend::RequestObject;
use crate::model::claim::Claim;
use crate::model::request::Answer;
use crate::ray::cluster::Cluster;
use crate::ray::pod::Pod;

/// Whether a pod of a managed cluster has left its node. `None` means that it does not exist.
pub fn pod_leaves_node(before: Option<&Pod>, after: Option<&Pod>) -> bool {
    let was_on_node = before.is_some_and(|pod| pod.holds_node() && pod.template.is_some());
    was_on_node && !after.is_some_and(Pod::holds_node)
}

/// Whether the room of a pod that has left is kept for its replacement. `others` are the pods that
/// its cluster has now.
pub fn is_kept_for_replacement<'a>(
    lost: &Pod,
    cluster: &Cluster,
    claim: &Claim,
    others: impl Iterator<Item = &'a Pod>,
) -> bool {
    let homes = claim
        .stored()
        .into_iter()
        .flat_map(|status| &status.state.homes);
    let had: u64 = homes
        .filter(|home| home.group == lost.group)
        .map(|home| u64::from(home.pods))
        .sum();
    let wanted = cluster
        .group(lost.group.as_deref())
        .map_or(0, |group| group.pods.min(had));
    if wanted == 0 || cluster.meta.deleting || !cluster.may_have_pods() {
        return false;
    }
    let staying = others.filter(|pod| pod.group == lost.group && pod.is_live() && pod.holds_node());
    (staying.count() as u64) < wanted
}

/// Whether a booking has gone.
pub fn request_frees_room(before: Option<&RequestObject>, after: Option<&RequestObject>) -> bool {
    after.is_none() && before.is_some_and(|request| request.answer == Answer::Granted)
}
