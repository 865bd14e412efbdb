//! The requests that some pods become under one class. The controller and `raygate plan` both come
//! here.

use std::cmp::Reverse;

use super::{Backend, Scope};
use crate::model::Strings;
use crate::model::pod_set::PodSet;
use crate::model::reason::Explanation;
use crate::model::request::Request;
use crate::model::shape::Shape;
use crate::model::terms::{Class, Terms};
use crate::names::digest;

pub struct Plan {
    pub class: Class,
    pub backend: &'static Backend,
    /// Largest pods first.
    pub requests: Vec<PlannedRequest>,
}

pub struct PlannedRequest {
    /// With the shapes as the class changes them.
    pub pod_sets: Vec<PodSet>,
    pub fingerprint: String,
    pub has_accelerators: bool,
}

/// The class's node selector contradicts a pod's own, and a gated pod's selector can only gain keys.
#[derive(Debug, thiserror::Error)]
#[error("it selects {key}={class_value} but the pods select {key}={pod_value}")]
pub struct Contradiction {
    key: String,
    class_value: String,
    pod_value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewRequest {
    pub name: String,
    pub class: String,
    pub parameters: Strings,
    /// Template names with their counts.
    pub pod_sets: Vec<(String, u32)>,
    pub fingerprint: String,
    pub group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NewTemplate {
    pub name: String,
    pub shape: Box<Shape>,
    /// The request that needs it.
    pub request: String,
}

impl Plan {
    /// `accelerated` says whether any group of the cluster uses accelerators, among `pods` or not.
    pub fn new(
        pods: &[PodSet],
        class: &Class,
        terms: &Terms,
        accelerated: bool,
    ) -> Result<Self, Contradiction> {
        let backend = super::of(&class.name);
        let accelerated = accelerated || pods.iter().any(|set| set.shape.has_accelerators());
        let accelerators_only = accelerated && backend.scope == Scope::PodsWithAccelerators;
        let mut pod_sets = Vec::new();
        for set in pods {
            if is_requested(&set.shape, terms, accelerators_only) {
                pod_sets.push(as_requested(set.clone(), class, terms)?);
            }
        }
        // The autoscaler packs pod sets in order, and small pods first take the room of large ones.
        pod_sets.sort_by_key(|set| Reverse(set.shape.resources.size()));
        let requests = pod_sets
            .chunks(backend.pod_sets_per_request)
            .map(|sets| PlannedRequest::new(sets, class))
            .collect();
        Ok(Self {
            class: class.clone(),
            backend,
            requests,
        })
    }

    pub fn in_asking_order(mut self) -> Self {
        let mut requests = std::mem::take(&mut self.requests);
        requests.sort_by_key(|planned| self.is_costly(planned));
        Self { requests, ..self }
    }

    /// Why these requests would not describe their pods.
    pub fn obstacle(&self) -> Option<Explanation> {
        self.pod_sets()
            .find_map(|set| (self.backend.cannot_express)(&set.shape))
    }

    fn pod_sets(&self) -> impl Iterator<Item = &PodSet> {
        self.requests.iter().flat_map(|request| &request.pod_sets)
    }

    /// Whether these pods are requested, and not only held.
    pub fn covers(&self, pods: &PodSet) -> bool {
        self.pod_sets().any(|set| set.shape_id == pods.shape_id)
    }

    pub fn find(&self, fingerprint: &str) -> Option<&PlannedRequest> {
        self.requests
            .iter()
            .find(|planned| planned.fingerprint == fingerprint)
    }

    /// Whether a grant buys accelerators. Such a request waits until the others are granted.
    pub fn is_costly(&self, planned: &PlannedRequest) -> bool {
        planned.has_accelerators && self.backend.buys_nodes()
    }

    /// Whether the request is of this plan, and has no accelerators.
    pub fn is_cheap(&self, request: &Request) -> bool {
        self.find(&request.fingerprint)
            .is_some_and(|planned| !planned.has_accelerators)
    }

    /// The objects to create for one request. `templates` has a name for each of its pod sets.
    pub fn objects(
        &self,
        planned: &PlannedRequest,
        name: &str,
        templates: &[String],
        group: Option<&str>,
    ) -> (Vec<NewTemplate>, NewRequest) {
        let named_sets = || templates.iter().zip(&planned.pod_sets);
        let new_templates = named_sets().map(|(template, set)| NewTemplate {
            name: template.clone(),
            shape: Box::new(set.shape.clone()),
            request: name.to_owned(),
        });
        let request = NewRequest {
            name: name.to_owned(),
            class: self.class.name.clone(),
            parameters: self.class.parameters.clone(),
            pod_sets: named_sets()
                .map(|(template, set)| (template.clone(), set.count))
                .collect(),
            fingerprint: planned.fingerprint.clone(),
            group: group.map(str::to_owned),
        };
        (new_templates.collect(), request)
    }
}

impl PlannedRequest {
    fn new(pod_sets: &[PodSet], class: &Class) -> Self {
        let contents: Vec<_> = pod_sets
            .iter()
            .map(|set| (&set.shape_id, &set.shape, set.count))
            .collect();
        Self {
            fingerprint: digest(&(&class.name, &class.parameters, contents)),
            has_accelerators: pod_sets.iter().any(|set| set.shape.has_accelerators()),
            pod_sets: pod_sets.to_vec(),
        }
    }

    pub fn shape_ids(&self) -> Vec<String> {
        self.pod_sets
            .iter()
            .map(|set| set.shape_id.clone())
            .collect()
    }
}

fn is_requested(shape: &Shape, terms: &Terms, accelerators_only: bool) -> bool {
    if terms.managed_resources.is_empty() {
        return !accelerators_only || shape.has_accelerators();
    }
    terms
        .managed_resources
        .iter()
        .any(|name| !shape.resources.get(name).is_zero())
}

fn as_requested(mut set: PodSet, class: &Class, terms: &Terms) -> Result<PodSet, Contradiction> {
    let shape = &mut set.shape;
    for (key, value) in &class.node_selector {
        let own = shape.node_selector.insert(key.clone(), value.clone());
        if let Some(pod_value) = own.filter(|own| own != value) {
            return Err(Contradiction {
                key: key.clone(),
                class_value: value.clone(),
                pod_value,
            });
        }
    }
    shape.tolerate(&class.tolerations);
    shape
        .resources
        .0
        .retain(|name, _| !terms.ignored_resources.contains(name));
    Ok(set)
}
