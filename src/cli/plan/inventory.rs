//! The objects of the input that matter to a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::input::{self, Document};
use crate::api::read_policy;
use crate::model::devices::{ClaimTemplate, ClaimTemplates};
use crate::model::kind::Kind;
use crate::model::parse;
use crate::model::priority::Priorities;
use crate::model::terms::Policy;
use crate::names::clip;
use crate::ray::lineage::Namespace;
use crate::ray::workload::Workload;

#[derive(Default)]
pub struct Inventory {
    /// Each with its place in the input.
    pub workloads: Vec<(String, Workload)>,
    /// The names of the PersistentVolumeClaims.
    pub volumes: BTreeSet<String>,
    pub claim_templates: ClaimTemplates,
    pub priorities: Priorities,
    pub policies: BTreeMap<String, Result<Policy, String>>,
    pub namespaces: BTreeMap<String, Namespace>,
    pub errors: Vec<anyhow::Error>,
    /// Whether the cluster has been read too.
    pub is_live: bool,
}

impl Inventory {
    /// `namespace` is for objects that name none.
    pub fn read(paths: &[PathBuf], recursive: bool, namespace: Option<&str>) -> Result<Self> {
        let mut inventory = Self::default();
        for (name, bytes) in input::read(&input::files(paths, recursive)?)? {
            let read = input::objects(&name, &bytes, |document| inventory.add(document, namespace));
            inventory.errors.extend(read.err());
        }
        Ok(inventory)
    }

    /// A dump has a namespace, and a manifest often has none.
    pub fn namesake_of(&self, workload: &Workload) -> Option<&Workload> {
        let all = self.workloads.iter().map(|(_, other)| other);
        all.filter(|other| other.kind == workload.kind && other.meta.name == workload.meta.name)
            .min_by_key(|other| other.meta.namespace != workload.meta.namespace)
    }

    fn add(&mut self, document: Document, namespace: Option<&str>) {
        let Document { mut place, object } = document;
        if let (Some(kind), Some(name)) =
            (object["kind"].as_str(), object["metadata"]["name"].as_str())
        {
            place = format!("{place} ({}/{})", clip(kind, 63), clip(name, 253));
        }
        if let Err(error) = self.sort_in(&place, object, namespace) {
            self.errors.push(error.context(place));
        }
    }

    fn sort_in(&mut self, place: &str, mut raw: Value, namespace: Option<&str>) -> Result<()> {
        let Some(kind) = kind(&raw)? else {
            return Ok(());
        };
        let metadata = raw
            .get_mut("metadata")
            .context("metadata is missing")?
            .take();
        let metadata = parse(&metadata).map_err(|error| anyhow!("metadata.{error}"))?;
        let mut object = DynamicObject {
            types: None,
            metadata,
            data: raw,
        };
        match kind {
            Kind::Namespace => drop(
                self.namespaces
                    .insert(object.name_any(), Namespace::read(&object)),
            ),
            Kind::PersistentVolumeClaim => drop(self.volumes.insert(object.name_any())),
            Kind::ResourceClaimTemplate => drop(
                self.claim_templates
                    .insert(object.name_any(), ClaimTemplate::read(&object)),
            ),
            Kind::PriorityClass => self.priorities.set(&object.name_any(), Some(&object)),
            Kind::CapacityPolicy => {
                let policy = read_policy(&object);
                self.policies.insert(object.name_any(), policy.clone());
                policy.map_err(|problem| anyhow!(problem))?;
            }
            _ => {
                object.metadata.namespace = object
                    .namespace()
                    .filter(|own| !own.is_empty())
                    .or(namespace.map(Into::into));
                let workload = Workload::read(kind, &object).map_err(|problem| anyhow!(problem))?;
                self.workloads.push((place.to_owned(), workload));
            }
        }
        Ok(())
    }

    /// A dump of a namespace has a RayJob or RayService and the cluster that it made.
    pub fn owner_of(&self, workload: &Workload) -> Option<&Workload> {
        let owner = workload.meta.owner.as_ref()?;
        self.workloads.iter().map(|(_, other)| other).find(|other| {
            (other.kind, &other.meta.name, &other.meta.namespace)
                == (owner.kind, &owner.name, &workload.meta.namespace)
        })
    }
}

/// `None` for the kinds that a plan has no use for.
fn kind(object: &Value) -> Result<Option<Kind>> {
    ensure!(
        object.is_object(),
        "this is not a Kubernetes object, but a list or plain text"
    );
    let name = object["kind"].as_str().context("kind is missing")?;
    let version = object["apiVersion"]
        .as_str()
        .context("apiVersion is missing")?;
    let group = version.split_once('/').map_or("", |(group, _)| group);
    let mut used = Kind::RAY.into_iter().chain([
        Kind::Namespace,
        Kind::PersistentVolumeClaim,
        Kind::ResourceClaimTemplate,
        Kind::PriorityClass,
        Kind::CapacityPolicy,
    ]);
    match used.find(|kind| kind.to_string() == name && kind.resource().group == group) {
        None if group == "ray.io" && !name.ends_with("List") => {
            bail!("kind: {name:?} is not RayCluster, RayJob, RayService or RayCronJob")
        }
        None if group == "raygate.dev" && !name.ends_with("List") && name != "CapacityClaim" => {
            bail!("kind: {name:?} is not a kind of raygate.dev; did you mean \"CapacityPolicy\"?")
        }
        found => Ok(found),
    }
}
