//! From a workload's predicted pods to its requests, through the controller's own code.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::inventory::Inventory;
use super::workload::Workload;
use crate::api::lineage::Namespace;
use crate::api::policy::{Class, PolicySpec};
use crate::api::round::Part;
use crate::cli::output::short_class;
use crate::controller::bodies;
use crate::decide::NewRequest;
use crate::demand::{Wanted, wanted};
use crate::names::{self, digest};
use crate::opt_in::{Install, OptIn};

pub struct Plan<'a> {
    pub workload: &'a Workload,
    pub parts: Vec<Part>,
    /// The usable classes in the policy's order, each with its requests in the order they are made.
    pub attempts: Vec<(Class, Vec<Wanted>)>,
    pub notes: Vec<String>,
}

impl Plan<'_> {
    pub fn title(&self) -> String {
        let Workload { kind, meta, .. } = self.workload;
        let namespace = if meta.namespace.is_empty() {
            String::new()
        } else {
            format!(" in {}", meta.namespace)
        };
        format!("{kind}/{}{namespace}", meta.name)
    }
}

pub fn plan<'a>(
    workload: &'a Workload,
    inventory: &Inventory,
    class: Option<&str>,
    policy: Option<&str>,
) -> Result<Plan<'a>> {
    let mut plan = Plan {
        workload,
        parts: Vec::new(),
        attempts: Vec::new(),
        notes: Vec::new(),
    };
    if let Some(owner) = inventory.owner_of(workload) {
        plan.notes.push(format!(
            "It belongs to {}/{}, and is planned there.",
            owner.kind, owner.meta.name
        ));
        return Ok(plan);
    }
    plan.notes.clone_from(&workload.notes);
    if workload.pods.is_empty() {
        return Ok(plan);
    }
    let mut parts: BTreeMap<String, Part> = BTreeMap::new();
    for group in workload.pods.iter().filter(|group| group.count > 0) {
        let id = digest(&group.shape);
        parts
            .entry(id.clone())
            .or_insert_with(|| Part {
                id,
                shape: group.shape.clone(),
                ..Part::default()
            })
            .count += group.count;
    }
    plan.parts = parts.into_values().collect();

    let name = Some(workload.meta.namespace.as_str())
        .filter(|name| !name.is_empty())
        .unwrap_or("default");
    let namespace = inventory.namespaces.get(name);
    let Some(opt_in) = opt_in(workload, namespace, class, policy) else {
        plan.notes = vec![format!(
            "It is not opted in, so nothing is requested. Add the annotation {}, or pass --class or --policy.",
            names::CLASS
        )];
        return Ok(plan);
    };
    let policy = terms(&opt_in, inventory, namespace, &mut plan.notes)?;
    let mut skipped = Vec::new();
    for class in &policy.classes {
        match wanted(&plan.parts, class, &policy, workload.accelerated) {
            Ok(mut requests) => {
                requests.sort_by_key(|request| request.is_costly(class));
                plan.attempts.push((class.clone(), requests));
            }
            Err(why) => skipped.push(format!(
                "Class {} is skipped: {why}.",
                short_class(&class.name)
            )),
        }
    }
    let Some((_, requests)) = plan.attempts.first() else {
        bail!("no class can serve these pods. {}", skipped.join(" "))
    };
    if requests
        .iter()
        .flat_map(|request| &request.pod_sets)
        .any(|set| set.shape.uses_claim_templates())
    {
        bail!(
            "resourceClaims: the pods use a ResourceClaimTemplate, which the autoscaler cannot simulate. Ask for the devices as extended resources"
        );
    }
    plan.notes.extend(skipped);
    Ok(plan)
}

/// The flags replace the annotations that they stand for. A class annotation would hide the classes of `--policy`.
fn opt_in(
    workload: &Workload,
    namespace: Option<&Namespace>,
    class: Option<&str>,
    policy: Option<&str>,
) -> Option<OptIn> {
    let mut annotations = workload.annotations.clone();
    if let Some(policy) = policy {
        annotations.remove(names::CLASS);
        annotations.insert(names::POLICY.into(), policy.into());
    }
    annotations.extend(class.map(|class| (names::CLASS.into(), class.into())));
    OptIn::read(&annotations)
        .or_else(|| namespace?.opt_in.clone())
        .filter(|opt_in| !opt_in.is_out())
}

fn terms(
    opt_in: &OptIn,
    inventory: &Inventory,
    namespace: Option<&Namespace>,
    notes: &mut Vec<String>,
) -> Result<PolicySpec> {
    let mut stored = match &opt_in.policy {
        Some(name) => Some(inventory.policies.get(name).cloned().ok_or_else(|| {
            anyhow!("CapacityPolicy {name:?} is not in the input. Pass its file with another -f")
        })?),
        None => None,
    };
    if let Some(Ok(policy)) = &mut stored
        && namespace.is_none()
        && policy.namespace_selector.take().is_some()
    {
        notes.push(
            "The policy has a namespaceSelector, which is not checked: the Namespace is not in the input."
                .into(),
        );
    }
    let policy = opt_in.policy(
        stored.as_ref(),
        &namespace.cloned().unwrap_or_default(),
        &Install::default(),
    );
    policy.map_err(|problem| anyhow!(problem.message))
}

/// The templates and requests of each plan's first class. Nothing owns them.
pub fn objects(plans: &[Plan]) -> Vec<Value> {
    let mut objects = Vec::new();
    let mut namesakes: BTreeMap<String, u32> = BTreeMap::new();
    for plan in plans {
        let (meta, Some((class, requests))) = (&plan.workload.meta, plan.attempts.first()) else {
            continue;
        };
        let occurrence = *namesakes
            .entry(plan.title())
            .and_modify(|seen| *seen += 1)
            .or_default();
        let stem = format!(
            "plan-{}",
            digest(&(plan.workload.kind.to_string(), &meta.name, occurrence))
        );
        let first = objects.len();
        for (number, request) in (1..).zip(requests) {
            let mut pod_sets = Vec::new();
            for (set_number, set) in (1..).zip(&request.pod_sets) {
                let name = names::child(&meta.name, &format!("{stem}-{number}-{set_number}"));
                objects.push(bodies::template(&name, &set.shape, meta));
                pod_sets.push((name, set.count));
            }
            let request = NewRequest {
                name: names::child(&meta.name, &format!("{stem}-{number}")),
                class: class.name.clone(),
                parameters: class.parameters.clone(),
                pod_sets,
                fingerprint: request.fingerprint.clone(),
                group: None,
            };
            objects.push(bodies::request(&request, "", meta));
        }
        for metadata in objects[first..]
            .iter_mut()
            .filter_map(|object| object["metadata"].as_object_mut())
        {
            metadata.retain(|field, _| field == "name" || field == "labels");
            metadata.extend(
                (!meta.namespace.is_empty())
                    .then(|| ("namespace".into(), meta.namespace.as_str().into())),
            );
        }
    }
    objects
}
