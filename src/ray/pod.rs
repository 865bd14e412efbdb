//! The slim record that raygate keeps of a Ray head or worker pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::model::ParseError;
use crate::model::devices::ClaimTemplates;
use crate::model::footprint::Footprint;
use crate::model::json::{items, some_text, text};
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::request::Consumes;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::{self, clip, short_uid};
use crate::ray::stall::{Stall, has_run_ray};

/// Kueue chooses the nodes of pods behind this gate, so asking for others would buy them twice.
const KUEUE_TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Pod {
    pub meta: Meta,
    /// `None` for the head.
    pub group: Option<String>,
    /// Shared by the hosts of a multi-host replica.
    pub replica: Option<String>,
    pub footprint: Arc<Footprint>,
    pub gates: Vec<String>,
    pub progress: Progress,
    pub stall: Option<Stall>,
    pub has_run_ray: bool,
    /// A container of it is not ready. A service's worker is ready only while it has a Serve proxy.
    pub is_unready: bool,
    /// Why its kubelet would not admit it.
    pub rejection: Option<String>,
    /// The node that it is bound to, or else nominated for.
    pub node: Option<String>,
    /// The digest of the group template that it was made from. Absent if the webhook never saw it.
    pub template: Option<String>,
    pub round: Option<String>,
    pub consumes: Option<Consumes>,
    /// When its kubelet took it on.
    pub started: Option<Moment>,
    /// When its grace period ends, if it is being deleted.
    pub grace_ends: Option<Moment>,
    /// Whether a claim has yet to be made from one of its templates. Quota is checked only then.
    pub lacks_claims: bool,
    pub annotated: bool,
    /// Whether it has an annotation that says if the autoscaler may evict it.
    pub rules_on_eviction: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Unbound,
    Bound,
    /// Bound, and its kubelet has reported on it.
    Placed,
    Finished,
}

/// Which group of which cluster a pod belongs to, if it is a head or a worker. The Redis cleanup pod is a
/// copy of the head, but has another node type and belongs to a Job.
pub fn membership(object: &DynamicObject) -> Option<(Meta, Option<String>)> {
    let meta = Meta::read(&object.metadata);
    let is_owned = meta
        .owner
        .as_ref()
        .is_some_and(|owner| owner.kind == Kind::RayCluster);
    if !is_owned && meta.orphan_of.is_none() {
        return None;
    }
    let group = match object.labels().get(names::RAY_NODE_TYPE)?.as_str() {
        "head" => None,
        "worker" => Some(
            object
                .labels()
                .get("ray.io/group")
                .cloned()
                .unwrap_or_default(),
        ),
        _ => return None,
    };
    Some((meta, group))
}

/// Such as TopologyAffinityError, SMTAlignmentError, UnexpectedAdmissionError or OutOfcpu.
fn is_of_admission(reason: &str) -> bool {
    reason.ends_with("Error") || reason.starts_with("OutOf")
}

impl Pod {
    pub fn read(object: &DynamicObject) -> Result<Option<Self>, ParseError> {
        let Some((meta, group)) = membership(object) else {
            return Ok(None);
        };
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let annotation = |key: &str| object.annotations().get(key).cloned();
        let progress = match (status["phase"].as_str(), text(&spec["nodeName"])) {
            (Some("Succeeded" | "Failed"), _) => Progress::Finished,
            (_, "") => Progress::Unbound,
            (Some("Running"), _) => Progress::Placed,
            _ if status["startTime"].is_string() => Progress::Placed,
            _ => Progress::Bound,
        };
        let gates = items(&spec["schedulingGates"]);
        let footprint = Footprint::read(object.labels(), spec)?;
        Ok(Some(Self {
            meta,
            group,
            replica: object.labels().get(names::REPLICA_NAME).cloned(),
            lacks_claims: footprint.as_shape().claim_templates().count()
                > items(&status["resourceClaimStatuses"]).count(),
            footprint: Arc::new(footprint),
            gates: gates
                .filter_map(|gate| Some(gate["name"].as_str()?.to_owned()))
                .collect(),
            progress,
            stall: Stall::read(&object.data),
            has_run_ray: has_run_ray(&object.data),
            is_unready: items(&status["containerStatuses"]).any(|own| own["ready"] == false),
            started: Moment::deserialize(&status["startTime"]).ok(),
            rejection: status["reason"]
                .as_str()
                .filter(|reason| progress == Progress::Finished && is_of_admission(reason))
                .map(|reason| clip(reason, 100)),
            node: some_text(&spec["nodeName"]).or_else(|| some_text(&status["nominatedNodeName"])),
            grace_ends: object
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(|time| time.0.into()),
            template: annotation(names::TEMPLATE),
            round: annotation(names::ROUND),
            consumes: annotation(names::CONSUME)
                .or_else(|| annotation(names::LEGACY_CONSUME))
                .map(|request| Consumes {
                    request,
                    class: annotation(names::CONSUME_CLASS).unwrap_or_default(),
                }),
            rules_on_eviction: object.annotations().contains_key(names::SAFE_TO_EVICT),
            annotated: !object.annotations().is_empty(),
        }))
    }

    pub fn with_devices(mut self, templates: &ClaimTemplates) -> Self {
        if self.shape().claim_templates().next().is_some() {
            self.footprint = Arc::new(self.footprint.with_devices(templates));
        }
        self
    }

    /// With all its labels.
    pub fn shape(&self) -> &Shape {
        self.footprint.as_shape()
    }

    pub fn is_live(&self) -> bool {
        !self.meta.deleting && self.progress != Progress::Finished
    }

    pub fn is_placed(&self) -> bool {
        self.progress == Progress::Placed
    }

    /// Whether something is known to keep Ray from starting in it.
    pub fn cannot_run(&self) -> bool {
        !self.has_run_ray
            && self
                .stall
                .as_ref()
                .is_some_and(|stall| stall.words.is_some())
    }

    pub fn is_available(&self) -> bool {
        self.is_live() && self.is_placed() && self.has_run_ray && !self.is_unready
    }

    pub fn is_accelerator_worker(&self) -> bool {
        !self.is_head() && self.shape().has_accelerators()
    }

    pub fn is_bound(&self) -> bool {
        self.progress != Progress::Unbound
    }

    pub fn holds_node(&self) -> bool {
        matches!(self.progress, Progress::Bound | Progress::Placed)
    }

    pub fn is_head(&self) -> bool {
        self.group.is_none()
    }

    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.replica.is_some() && self.replica == other.replica && self.group == other.group
    }

    pub fn is_gated(&self) -> bool {
        self.gates.iter().any(|gate| gate == names::GATE)
    }

    /// Whether someone else finds its nodes.
    pub fn passes_through(&self) -> bool {
        (self.consumes.is_some() && self.round.is_none())
            || self.gates.iter().any(|gate| gate == KUEUE_TOPOLOGY_GATE)
    }

    /// Whether it waits for a grant, given the short UIDs of the pods that have theirs.
    pub fn is_held(&self, chosen: &BTreeSet<&str>) -> bool {
        self.is_gated() && !self.passes_through() && !chosen.contains(self.short_uid())
    }

    pub fn is_on_request(&self, name: &str) -> bool {
        self.consumes
            .as_ref()
            .is_some_and(|consumes| consumes.request == name)
    }

    /// Whether it has a node, or a grant of one. Any other pod may be pending for ever.
    pub fn takes_room(&self) -> bool {
        let is_granted = self.node.is_some() || (self.gates.is_empty() && self.round.is_some());
        self.holds_node() || (self.is_live() && is_granted)
    }

    pub fn cluster(&self) -> Key {
        Key::new(
            &self.meta.namespace,
            self.meta.parent_name().unwrap_or_default(),
        )
    }

    /// How a claim records it.
    pub fn short_uid(&self) -> &str {
        short_uid(&self.meta.uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pending_pod_takes_room_only_if_it_was_granted_some() {
        let granted = Pod {
            round: Some("r".into()),
            ..Pod::default()
        };
        assert!(granted.takes_room() && !Pod::default().takes_room());
    }
}
