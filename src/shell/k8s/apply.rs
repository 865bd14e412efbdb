//! Makes the writes of one decision.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::header::ACCEPT;
use axum::http::{HeaderValue, Request};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Event;
use kube::api::{
    DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{debug, warn};

use super::failure::{Failure, call, on_behalf_of, unless_stale};
use super::{bodies, live};
use crate::api;
use crate::claim::{Nomination, Snapshot, Write};
use crate::model::claim::{Claim, Status};
use crate::model::condition::Condition;
use crate::model::kind::Kind;
use crate::model::meta::{Key, Meta};
use crate::model::reason::Explanation;
use crate::names::{MANAGER, PLACEHOLDER_NAMESPACE};
use crate::provision::reserve::{NewPlaceholder, Placeholder};
use crate::ray::lineage::{Lineage, Owner};
use crate::ray::pod::Pod;
use crate::shell::clock::now;
use crate::shell::k8s::failure::amend;

const POD_CONCURRENCY: usize = 32;
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Call = Result<Request<Vec<u8>>, kube::core::request::Error>;

fn from_json<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, Failure> {
    serde_json::from_value(value).map_err(|error| Failure::Unavailable(error.to_string()))
}

/// Tries every item, some at a time, and reports the first failure.
async fn for_each<F: Future<Output = Result<(), Failure>>>(writes: Vec<F>) -> Result<(), Failure> {
    let results: Vec<_> = stream::iter(writes)
        .buffer_unordered(POD_CONCURRENCY)
        .collect()
        .await;
    results.into_iter().try_for_each(unless_stale)
}

pub struct Applier<'a> {
    client: &'a Client,
    namespace: &'a str,
    effects: Mutex<Effects>,
}

#[derive(Deserialize)]
struct Written {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    /// The answer to a deletion has none if someone else was faster.
    #[serde(default)]
    resource_version: String,
}

/// What the caches do not show yet.
#[derive(Default)]
pub struct Effects {
    /// The newest resourceVersion written to each kind.
    pub written: HashMap<Kind, u64>,
    /// A deletion returns no resourceVersion to wait for.
    pub deleted: Vec<(Kind, Key)>,
}

impl<'a> Applier<'a> {
    pub fn new(client: &'a Client, namespace: &'a str) -> Self {
        Self {
            client,
            namespace,
            effects: Mutex::default(),
        }
    }

    pub fn effects(self) -> Effects {
        self.effects.into_inner()
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        live::api(self.client, kind, self.namespace)
    }

    fn calls(&self, kind: Kind) -> kube::core::Request {
        kube::core::Request::new(self.api(kind).resource_url())
    }

    fn record(&self, kind: Kind, version: Option<&str>) {
        let mut effects = self.effects.lock();
        let newest = effects.written.entry(kind).or_default();
        *newest = live::revision(version).max(*newest);
    }

    /// Makes a write, and returns its resourceVersion. The API server is spared encoding the rest of the object.
    async fn send(&self, write: Call) -> Result<String, Failure> {
        let mut write = write.map_err(kube::Error::BuildRequest)?;
        write
            .headers_mut()
            .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        Ok(call(self.client.request::<Written>(write))
            .await?
            .metadata
            .resource_version)
    }

    /// The same for a kind that is watched.
    async fn send_and_record(&self, kind: Kind, write: Call) -> Result<(), Failure> {
        self.send(write)
            .await
            .map(|version| self.record(kind, Some(&version)))
    }

    pub async fn confirm_lineage(&self, cached: &Lineage) -> Result<(), Failure> {
        let fresh = call(live::lineage(self.client, &Key::of(&cached.cluster.meta))).await?;
        if fresh.is_some_and(|fresh| fresh.agrees_with(cached)) {
            Ok(())
        } else {
            Err(Failure::Stale)
        }
    }

    pub async fn confirm_absent(&self, request: &str) -> Result<(), Failure> {
        let only = ListParams::default()
            .labels(&live::own_objects())
            .fields(&format!("metadata.name={request}"));
        match call(self.api(Kind::ProvisioningRequest).list_metadata(&only)).await {
            Ok(found) if found.items.is_empty() => Ok(()),
            // The CRD is gone, and its objects with it.
            Err(Failure::Stale) => Ok(()),
            found => found.and(Err(Failure::Stale)),
        }
    }

    pub async fn confirm_claim(&self, cached: &Claim) -> Result<(), Failure> {
        let fresh = call(
            self.api(Kind::CapacityClaim)
                .get_metadata(&cached.meta.name),
        )
        .await?;
        if fresh.metadata.resource_version.as_ref() == Some(&cached.meta.version) {
            Ok(())
        } else {
            Err(Failure::Stale)
        }
    }

    pub async fn store(&self, claim: &Claim, status: &Status) -> Result<(), Failure> {
        let status = api::claim::ClaimStatus::from(status);
        let Meta {
            name, uid, version, ..
        } = &claim.meta;
        let metadata = json!({"name": name, "uid": uid, "resourceVersion": version});
        let body = json!({"metadata": metadata, "spec": {}, "status": status});
        let body = bodies::typed(Kind::CapacityClaim, body).to_string().into();
        let write =
            self.calls(Kind::CapacityClaim)
                .replace_subresource("status", name, &post(), body);
        self.send_and_record(Kind::CapacityClaim, write).await
    }

    /// Server-side apply touches only raygate's entries of the list, and removes those that it leaves out.
    pub async fn set_conditions(
        &self,
        kind: Kind,
        object: &Meta,
        conditions: &[Condition],
    ) -> Result<(), Failure> {
        let metadata = json!({"name": object.name, "uid": object.uid});
        let body = json!({"metadata": metadata, "status": {"conditions": conditions}});
        let patch = Patch::Apply(bodies::typed(kind, body));
        let params = PatchParams::apply(MANAGER).force();
        let write = self
            .calls(kind)
            .patch_subresource("status", &object.name, &params, &patch);
        self.send_and_record(kind, write).await
    }

    /// Events go to the cluster and its parent. The claim's history has them too, so a lost one is only logged.
    pub async fn announce(&self, lineage: &Lineage, what: &Explanation) {
        let events = kube::core::Request::new(Event::url_path(&(), Some(self.namespace)));
        let parent = lineage.parent().map(|parent| (parent.kind, &parent.meta));
        for (kind, meta) in [(Kind::RayCluster, &lineage.cluster.meta)]
            .into_iter()
            .chain(parent)
        {
            let event = bodies::event(kind, meta, what, now()).to_string();
            if let Err(failure) = self.send(events.create(&post(), event.into())).await {
                warn!(?failure, "cannot record an Event");
            }
        }
    }

    pub async fn write_all(&self, snapshot: &Snapshot, writes: &[Write]) -> Result<(), Failure> {
        let mut leftover = Ok(());
        for write in writes {
            match (write, self.write(snapshot, write).await) {
                // A template that will not go is in nothing's way.
                (Write::DeleteTemplate(_), Err(failure)) => leftover = Err(failure),
                (_, result) => result?,
            }
        }
        leftover
    }

    async fn write(&self, snapshot: &Snapshot, write: &Write) -> Result<(), Failure> {
        let cluster = &snapshot.lineage.cluster.meta;
        let claim_uid = snapshot.claim.as_ref().map_or("", |claim| &claim.meta.uid);
        let merge = |kind: Kind, object: &'_ Meta, body: Value| {
            self.patch(kind, object.name.clone(), Patch::Merge(body))
        };
        let hand_over = |pods: &'_ [Arc<Pod>], stays: bool| {
            let patch = |pod: &Arc<Pod>| merge(Kind::Pod, &pod.meta, bodies::hand_over(pod, stays));
            for_each(pods.iter().map(patch).collect())
        };
        let delete = |pods: &'_ [Arc<Pod>], unchanged: bool| {
            for_each(
                pods.iter()
                    .map(|pod| self.delete_pod(Kind::Pod, pod.meta.clone(), unchanged))
                    .collect(),
            )
        };
        match write {
            Write::CreateClaim => {
                let created = self
                    .create(Kind::CapacityClaim, bodies::claim(cluster))
                    .await;
                amend(created, |refusal| refusal.is_of_claim = true)
            }
            Write::DeleteClaim => {
                self.delete(Kind::CapacityClaim, &cluster.name, Some(claim_uid))
                    .await
            }
            Write::CreateTemplate(new) => {
                let body = bodies::template(new, cluster);
                on_behalf_of(
                    &new.request,
                    unless_stale(self.create(Kind::PodTemplate, body).await),
                )
            }
            Write::DeleteTemplate(name) => self.delete(Kind::PodTemplate, name, None).await,
            Write::CreateRequest(new) => {
                let body = bodies::request(new, claim_uid, cluster);
                on_behalf_of(
                    &new.name,
                    self.create(Kind::ProvisioningRequest, body).await,
                )
            }
            Write::DeleteRequest(name) => self.delete(Kind::ProvisioningRequest, name, None).await,
            Write::CreatePlaceholders(new) => {
                for_each(new.iter().map(|new| self.create_placeholder(new)).collect()).await
            }
            Write::CreateClaimTemplate(new) => {
                let kind = Kind::ResourceClaimTemplate;
                let copies = kube::core::Request::new(
                    live::api(self.client, kind, PLACEHOLDER_NAMESPACE).resource_url(),
                );
                let write = copies.create(&post(), new.body.to_string().into());
                on_behalf_of(
                    &new.request,
                    unless_stale(self.send_and_record(kind, write).await),
                )
            }
            Write::DeletePlaceholders(old) => {
                let delete = |old: &Arc<Placeholder>| {
                    self.delete_pod(Kind::Placeholder, old.meta.clone(), false)
                };
                for_each(old.iter().map(delete).collect()).await
            }
            Write::Nominate(pods) => {
                for_each(pods.iter().map(|pod| self.nominate(pod)).collect()).await
            }
            Write::Ungate(releases) => {
                let mut patches = Vec::new();
                for release in releases {
                    let patch = Patch::Json(from_json(bodies::ungate(release))?);
                    patches.push(self.patch(Kind::Pod, release.pod.meta.name.clone(), patch));
                }
                for_each(patches).await
            }
            Write::HandOver(pods) => hand_over(pods, true).await,
            Write::LetGo(pods) => hand_over(pods, false).await,
            Write::Discard(pods) => delete(pods, true).await,
            Write::GiveBack(pods) => delete(pods, false).await,
            Write::Suspend | Write::Resume => {
                let body = bodies::suspend(cluster, *write == Write::Suspend);
                merge(Kind::RayCluster, cluster, body).await
            }
            Write::WakeKubeRay(turn) => {
                merge(Kind::RayCluster, cluster, bodies::quota_turn(cluster, turn)).await
            }
            Write::Evict(pods) => self.evict(pods).await,
            Write::CancelUpgrade => self.cancel_upgrade(&snapshot.lineage).await,
            Write::FailJob => match snapshot.lineage.parent() {
                Some(job) => merge(Kind::RayJob, &job.meta, bodies::fail_job(&job.meta)).await,
                None => Ok(()),
            },
        }
    }

    async fn create(&self, kind: Kind, body: Value) -> Result<(), Failure> {
        self.send_and_record(
            kind,
            self.calls(kind).create(&post(), body.to_string().into()),
        )
        .await?;
        debug!(%kind, name = body["metadata"]["name"].as_str(), "created");
        Ok(())
    }

    async fn create_placeholder(&self, new: &NewPlaceholder) -> Result<(), Failure> {
        let created = self
            .create(Kind::Placeholder, bodies::placeholder(new))
            .await;
        on_behalf_of(&new.request, created)
    }

    async fn nominate(&self, nomination: &Nomination) -> Result<(), Failure> {
        let name = &nomination.pod.meta.name;
        let patch = Patch::<()>::Json(from_json(bodies::nominate(nomination))?);
        let write = self
            .calls(Kind::Pod)
            .patch_subresource("status", name, &patching(), &patch);
        self.send_and_record(Kind::Pod, write).await?;
        debug!(pod = name, node = nomination.node, "nominated");
        Ok(())
    }

    /// Evictions that share a budget would only make each other try again.
    async fn evict(&self, pods: &[Arc<Pod>]) -> Result<(), Failure> {
        for Pod { meta, .. } in pods.iter().map(Arc::as_ref) {
            let body = bodies::eviction(meta).to_string().into();
            let write =
                self.calls(Kind::Pod)
                    .create_subresource("eviction", &meta.name, &post(), body);
            let evicted = call(
                self.client
                    .request_text(write.map_err(kube::Error::BuildRequest)?),
            )
            .await;
            amend(unless_stale(evicted.map(drop)), |refusal| {
                refusal.is_of_eviction = true
            })?;
            debug!(pod = meta.name, "evicted");
        }
        Ok(())
    }

    async fn cancel_upgrade(&self, lineage: &Lineage) -> Result<(), Failure> {
        let Some(Owner { meta, .. }) = lineage.parent() else {
            return Ok(());
        };
        let patch = Patch::Merge(bodies::cancel_upgrade(meta));
        let write = self.calls(Kind::RayService).patch_subresource(
            "status",
            &meta.name,
            &patching(),
            &patch,
        );
        self.send_and_record(Kind::RayService, write).await
    }

    async fn patch(&self, kind: Kind, name: String, patch: Patch<Value>) -> Result<(), Failure> {
        self.send_and_record(kind, self.calls(kind).patch(&name, &patching(), &patch))
            .await?;
        debug!(%kind, name, "patched");
        Ok(())
    }

    async fn delete(&self, kind: Kind, name: &str, uid: Option<&str>) -> Result<(), Failure> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: uid.map(Into::into),
            resource_version: None,
        });
        let answer = match call(self.api(kind).delete(name, &params)).await {
            Err(Failure::Stale) => return Ok(()),
            answer => answer?,
        };
        debug!(%kind, name, "deleted");
        match answer
            .left()
            .filter(|object| object.metadata.deletion_timestamp.is_some())
        {
            Some(lingering) => self.record(kind, lingering.metadata.resource_version.as_deref()),
            None => self
                .effects
                .lock()
                .deleted
                .push((kind, Key::new(self.namespace, name))),
        }
        Ok(())
    }

    async fn delete_pod(&self, kind: Kind, pod: Meta, unchanged: bool) -> Result<(), Failure> {
        let params = DeleteParams {
            grace_period_seconds: (kind == Kind::Placeholder).then_some(0),
            preconditions: Some(Preconditions {
                uid: Some(pod.uid),
                resource_version: unchanged.then_some(pod.version),
            }),
            ..DeleteParams::default()
        };
        self.send_and_record(kind, self.calls(kind).delete(&pod.name, &params))
            .await?;
        debug!(%kind, name = pod.name, "deleted");
        Ok(())
    }
}

fn post() -> PostParams {
    PostParams {
        field_manager: Some(MANAGER.into()),
        ..PostParams::default()
    }
}

fn patching() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    }
}
