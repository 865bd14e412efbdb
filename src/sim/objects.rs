//! What the API server holds for one cluster.

use std::sync::Arc;

use crate::backend::RequestObject;
use crate::model::claim::{Claim, Status};
use crate::model::meta::Meta;
use crate::model::terms::{Policy, Terms};
use crate::ray::cluster::Cluster;
use crate::ray::lineage::{Lineage, Owner};
use crate::ray::pod::Pod;

#[derive(Clone, Default)]
pub struct Objects {
    pub cluster: Arc<Cluster>,
    /// Its RayJob or RayService.
    pub owner: Option<Arc<Owner>>,
    pub policy: Option<Arc<Result<Policy, String>>>,
    pub claim: Option<Arc<Claim>>,
    pub pods: Vec<Arc<Pod>>,
    pub requests: Vec<Arc<RequestObject>>,
    pub templates: Vec<Arc<Meta>>,
}

impl Objects {
    pub fn lineage(&self) -> Lineage {
        Lineage {
            cluster: self.cluster.clone(),
            owners: self.owner.iter().cloned().collect(),
            namespace: Arc::default(),
        }
    }

    pub fn is_opted_in(&self) -> bool {
        self.lineage().opt_in().is_some()
    }

    pub fn status(&self) -> Option<&Status> {
        self.claim.as_ref()?.stored()
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.is_live())
    }

    pub fn pod(&self, uid: &str) -> Option<&Pod> {
        self.pods
            .iter()
            .find(|pod| pod.meta.uid == uid)
            .map(Arc::as_ref)
    }

    pub fn request(&self, name: &str) -> Option<&RequestObject> {
        self.requests
            .iter()
            .find(|request| request.meta.name == name)
            .map(Arc::as_ref)
    }

    pub fn owner_mut(&mut self) -> Option<&mut Owner> {
        self.owner.as_mut().map(Arc::make_mut)
    }

    pub fn set_terms(&mut self, terms: Terms) {
        self.policy = Some(Arc::new(Ok(Policy {
            terms,
            namespaces: None,
        })));
    }
}
