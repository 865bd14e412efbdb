//! Which changes free room, so that refused clusters need not wait out their backoff.

use crate::backend::RequestObject;
use crate::model::request::Answer;
use crate::ray::pod::Pod;

/// Whether a pod of a managed cluster has left its node. `None` means that it does not exist.
pub fn pod_frees_room(before: Option<&Pod>, after: Option<&Pod>) -> bool {
    let was_on_node = before.is_some_and(|pod| pod.holds_node() && pod.template.is_some());
    was_on_node && !after.is_some_and(Pod::holds_node)
}

/// Whether a booking has gone.
pub fn request_frees_room(before: Option<&RequestObject>, after: Option<&RequestObject>) -> bool {
    after.is_none() && before.is_some_and(|request| request.answer == Answer::Granted)
}
