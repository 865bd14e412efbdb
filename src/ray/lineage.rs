//! A RayCluster with the objects above it: its owners and its Namespace.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cluster::{Cluster, MULTIKUEUE};
use crate::model::Strings;
use crate::model::claim::Role;
use crate::model::footprint::Footprint;
use crate::model::json::{or_default, some_text};
use crate::model::kind::Kind;
use crate::model::meta::{Meta, OwnerRef};
use crate::model::opt_in::OptIn;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::names::RAY_CLUSTER;
use crate::ray::service::Service;

/// Nodes are collected under a job that has ended only if its pods go within this time.
const SOON: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub kind: Kind,
    pub meta: Meta,
    pub opt_in: Option<OptIn>,
    pub multikueue: bool,
    pub job: Option<Job>,
    pub service: Option<Service>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub status: String,
    pub deployment_status: String,
    pub active_deadline_seconds: Option<i64>,
    /// In `SidecarMode` the job is submitted once the head is up, while it is still Initializing.
    pub begins_with_head: bool,
    /// How long after its end a rule deletes its pods, if one does so soon.
    pub cleans_up_after: Option<Duration>,
    pub end_time: Option<Moment>,
    /// The pod that KubeRay makes in `K8sJobMode`, once the cluster is ready.
    pub submitter: Option<Shape>,
    /// The RayCluster that its `clusterSelector` names.
    pub guest_of: Option<String>,
}

impl Owner {
    pub fn read(kind: Kind, object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        Self {
            kind,
            meta: Meta::read(&object.metadata),
            opt_in: OptIn::read(object.annotations()),
            multikueue: spec["managedBy"] == MULTIKUEUE,
            job: (kind == Kind::RayJob).then(|| Job {
                status: or_default(&status["jobStatus"]),
                deployment_status: or_default(&status["jobDeploymentStatus"]),
                active_deadline_seconds: spec["activeDeadlineSeconds"].as_i64(),
                begins_with_head: spec["submissionMode"] == "SidecarMode",
                cleans_up_after: Some(Duration::from_secs(
                    spec["ttlSecondsAfterFinished"].as_u64().unwrap_or_default(),
                ))
                .filter(|delay| has_deletion_rule(spec) && *delay <= SOON),
                end_time: Moment::deserialize(&status["endTime"]).ok(),
                submitter: submitter(spec),
                guest_of: some_text(&spec["clusterSelector"][RAY_CLUSTER]),
            }),
            service: (kind == Kind::RayService).then(|| Service::read(&object.data)),
        }
    }
}

/// Takes the spec of a RayJob.
pub fn has_deletion_rule(job: &Value) -> bool {
    job["shutdownAfterJobFinishes"] == true || job["deletionStrategy"].is_object()
}

/// Its rules about other pods are left out, since those have no node while it is asked for.
pub fn submitter(job: &Value) -> Option<Shape> {
    if job["submissionMode"]
        .as_str()
        .is_some_and(|mode| mode != "K8sJobMode")
    {
        return None;
    }
    let default =
        json!({"containers": [{"resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}]});
    let spec = job
        .pointer("/submitterPodTemplate/spec")
        .unwrap_or(&default);
    let mut shape = Footprint::read(&Strings::new(), spec)
        .ok()?
        .as_shape()
        .clone();
    let of_nodes = spec.pointer("/affinity/nodeAffinity");
    let affinity = of_nodes.map(|rules| ("affinity".to_owned(), json!({"nodeAffinity": rules})));
    shape.constraints = affinity.into_iter().collect();
    Some(shape)
}

impl Job {
    /// When its pods should go, if it has ended.
    pub fn cleaned_up_at(&self) -> Option<Moment> {
        self.ended()
            .and(Some(self.end_time? + self.cleans_up_after?))
    }
    /// A job that fails before it is submitted has no `jobStatus`, and one whose submitter lingers has only that.
    pub fn ended(&self) -> Option<&str> {
        let ends = [
            "SUCCEEDED",
            "FAILED",
            "STOPPED",
            "Complete",
            "Failed",
            "ValidationFailed",
            "Retrying",
        ];
        [self.deployment_status.as_str(), self.status.as_str()]
            .into_iter()
            .find(|state| ends.contains(state))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Strings,
    pub opt_in: Option<OptIn>,
}

impl Namespace {
    pub fn read(object: &DynamicObject) -> Self {
        Self {
            meta: Meta::read(&object.metadata),
            labels: object.labels().clone(),
            opt_in: OptIn::read(object.annotations()),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    pub cluster: Arc<Cluster>,
    /// Nearest first.
    pub owners: Vec<Arc<Owner>>,
    pub namespace: Arc<Namespace>,
}

impl Lineage {
    /// The link from the last of `owners`, or from the cluster, to the next owner. Only the links that
    /// KubeRay makes are followed, so a chain always ends.
    pub fn next_owner(cluster: &Cluster, owners: &[Arc<Owner>]) -> Option<OwnerRef> {
        let (kind, meta) = owners
            .last()
            .map_or((Kind::RayCluster, &cluster.meta), |last| {
                (last.kind, &last.meta)
            });
        meta.owner.clone().filter(|link| {
            matches!(
                (kind, link.kind),
                (Kind::RayCluster, Kind::RayJob | Kind::RayService)
                    | (Kind::RayJob, Kind::RayCronJob)
            )
        })
    }

    /// The opt-in that applies, with the object that carries it as KIND/NAME. Owners come first because a
    /// child holds only a stale copy of their annotations.
    pub fn opt_in(&self) -> Option<(&OptIn, String)> {
        if self.cluster.spec.managed_by.as_deref() == Some(MULTIKUEUE)
            || self.owners.iter().any(|o| o.multikueue)
        {
            return None;
        }
        let owners = self
            .owners
            .iter()
            .rev()
            .map(|owner| (&owner.opt_in, owner.kind, &owner.meta));
        let own = [
            (&self.cluster.opt_in, Kind::RayCluster, &self.cluster.meta),
            (
                &self.namespace.opt_in,
                Kind::Namespace,
                &self.namespace.meta,
            ),
        ];
        let (opt_in, kind, meta) = owners
            .chain(own)
            .find_map(|(found, kind, meta)| Some((found.as_ref()?, kind, meta)))?;
        (!opt_in.is_out()).then(|| (opt_in, format!("{kind}/{}", meta.name)))
    }

    pub fn parent(&self) -> Option<&Owner> {
        self.owners.first().map(Arc::as_ref)
    }

    /// Of the object that makes the cluster.
    pub fn kind(&self) -> Kind {
        self.parent().map_or(Kind::RayCluster, |parent| parent.kind)
    }

    pub fn job(&self) -> Option<&Job> {
        self.parent()?.job.as_ref()
    }

    pub fn service(&self) -> Option<&Service> {
        self.parent()?.service.as_ref()
    }

    pub fn role(&self) -> Option<Role> {
        let (service, name) = (self.service()?, Some(&self.cluster.meta.name));
        if service.active.as_ref() == name {
            Some(Role::Active)
        } else {
            (service.pending.as_ref() == name).then_some(Role::Pending)
        }
    }

    /// Whether two readings agree on all that the deletion of a pod, or an opt-out, rests on.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let facts = |l: &Self| {
            (
                l.cluster.meta.uid.clone(),
                l.cluster.generation,
                l.opt_in().is_some(),
                l.is_in_use(),
                l.role(),
            )
        };
        facts(self) == facts(other)
    }

    /// Whether deleting its workers would disturb work or traffic.
    pub fn is_in_use(&self) -> bool {
        self.cluster.was_whole
            || self
                .job()
                .is_some_and(|job| ["Running", "Waiting"].contains(&job.deployment_status.as_str()))
            || self.role() == Some(Role::Active)
            || self
                .service()
                .is_some_and(|service| service.pending_has_traffic)
    }
    /// Whether its pods stay until someone removes them.
    pub fn is_lasting(&self) -> bool {
        self.role().is_some()
            || self
                .job()
                .is_some_and(|job| job.ended().is_some() && job.cleans_up_after.is_none())
    }
}
