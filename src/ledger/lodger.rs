//! What is kept of a pod that has a node.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use crate::model::meta::Key;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::ray::lineage::{Job, Lineage};
use crate::ray::pod::Pod;
use strum::{Display, VariantArray};

/// A host port is counted as a resource with this prefix, of which each node has one.
pub const PORT: &str = "port:";

const LONGEST_JOB: Duration = Duration::from_hours(72);
/// Of a RayCluster or a pod that ends only when someone deletes it.
pub const LONGEST_SESSION: Duration = Duration::from_hours(8);

/// They make a pod again when it ends. A static pod is its Node's.
const KEEPERS: [&str; 5] = [
    "DaemonSet",
    "Node",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Lodger {
    pub node: String,
    pub load: Arc<Load>,
    pub stay: Stay,
}

/// What a pod takes. Like pods share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub namespace: String,
    pub priority: i64,
    pub resources: Resources,
    pub usage: Use,
    /// For a worker with accelerators whose job has ended: its cluster.
    pub ended: Option<Key>,
}

/// What a pod does with its room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Use {
    Working,
    Placeholder,
    Ended,
    CannotRun,
    /// It is not Ray's.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stay {
    /// It is a service's, or outlasts a job that has ended.
    Lasting,
    /// It is work that should end. From then on it is taken never to.
    Ending(Moment),
    /// It is being deleted, and should be gone by then.
    Leaving(Moment),
    Placeholder,
}

impl Use {
    pub fn is_work(self) -> bool {
        matches!(self, Self::Working | Self::Other)
    }
}

/// What is known of a Ray pod's cluster.
#[derive(Clone, Copy)]
pub struct Company<'a> {
    pub lineage: Option<&'a Lineage>,
    pub is_orphaned: bool,
    pub has_stuck_head: bool,
}

impl Lodger {
    pub fn new(node: &str, namespace: &str, shape: &Shape, stay: Stay) -> Self {
        let load = Load {
            namespace: namespace.to_owned(),
            priority: shape.priority(),
            resources: shape.load(),
            usage: Use::Other,
            ended: None,
        };
        Self {
            node: node.to_owned(),
            load: Arc::new(load),
            stay,
        }
    }

    pub fn used_for(mut self, usage: Use) -> Self {
        Arc::make_mut(&mut self.load).usage = usage;
        self
    }

    /// Takes a Ray pod that has room on `node`.
    pub fn of_ray_pod(pod: &Pod, node: &str, company: Company, now: Moment) -> Self {
        let job = company.lineage.and_then(Lineage::job);
        // A cluster's pods are deleted one by one.
        let is_going = company.is_orphaned
            || company
                .lineage
                .is_some_and(|lineage| lineage.cluster.is_going());
        let stay = match pod.grace_ends {
            Some(deadline) => Stay::Leaving(deadline),
            None if is_going || pod.meta.deleting => Stay::Leaving(now),
            None if company.lineage.is_some_and(Lineage::is_lasting) => Stay::Lasting,
            None => job.and_then(Job::cleaned_up_at).map_or_else(
                || Stay::of_work(pod.started.unwrap_or(now), job.is_some()),
                Stay::Leaving,
            ),
        };
        let lodger = Self::new(node, &pod.meta.namespace, pod.shape(), stay);
        if job.and_then(Job::ended).is_some() {
            let mut ended = lodger.used_for(Use::Ended);
            Arc::make_mut(&mut ended.load).ended =
                pod.is_accelerator_worker().then(|| pod.cluster());
            ended
        } else if pod.cannot_run() || (company.has_stuck_head && !pod.has_run_ray) {
            lodger.used_for(Use::CannotRun)
        } else {
            lodger.used_for(Use::Working)
        }
    }
}

impl Stay {
    /// Of work that began then. Room that is collected beside it idles until it ends, so that wait has a bound.
    pub fn of_work(began: Moment, is_a_job: bool) -> Self {
        Self::Ending(
            began
                + if is_a_job {
                    LONGEST_JOB
                } else {
                    LONGEST_SESSION
                },
        )
    }
    /// Of a pod that is not Ray's.
    pub fn read(pod: &DynamicObject, now: Moment) -> Self {
        if let Some(deadline) = &pod.metadata.deletion_timestamp {
            return Self::Leaving(deadline.0.into());
        }
        if pod
            .owner_references()
            .iter()
            .any(|owner| KEEPERS.contains(&owner.kind.as_str()))
        {
            return Self::Lasting;
        }
        let began = Moment::deserialize(&pod.data["status"]["startTime"]).unwrap_or(now);
        Self::of_work(began, !pod.owner_references().is_empty())
    }
}

impl Shape {
    /// All that one such pod takes of a node.
    pub fn load(&self) -> Resources {
        let mut load = self.total();
        let ports = self
            .host_ports
            .iter()
            .map(|port| format!("{PORT}{}", port.name()));
        load.0.extend(
            ports
                .chain(["pods".to_owned()])
                .map(|name| (name, Quantity::ONE)),
        );
        load
    }
}
