//! Reads and watches of the API server itself.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};

use super::slim::Slim;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::names;
use crate::ray::cluster::Cluster;
use crate::ray::lineage::{Lineage, Namespace, Owner};

type Events = BoxStream<'static, watcher::Result<Event<DynamicObject>>>;

/// An empty `namespace` means all of them, or a kind that has none.
pub fn api(client: &Client, kind: Kind, namespace: &str) -> Api<DynamicObject> {
    api_of(client, kind, namespace)
}

fn api_of<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
    client: &Client,
    kind: Kind,
    namespace: &str,
) -> Api<K> {
    if namespace.is_empty() {
        Api::all_with(client.clone(), &kind.resource())
    } else {
        Api::namespaced_with(client.clone(), namespace, &kind.resource())
    }
}

/// The label selector of raygate's requests and templates.
pub fn own_objects() -> String {
    format!("{}={}", names::MANAGED_BY, names::MANAGER)
}

/// A resourceVersion as a number, by which versions of one kind can be ordered.
pub fn revision(version: Option<&str>) -> u64 {
    version
        .and_then(|version| version.parse().ok())
        .unwrap_or_default()
}

/// Ray's pods, raygate's requests and templates, and all of any other kind.
pub fn watch(client: &Client, kind: Kind, namespace: &str) -> Events {
    let config = match kind {
        Kind::Pod => {
            watcher::Config::default().labels(&format!("{} in (head,worker)", names::RAY_NODE_TYPE))
        }
        Kind::PodTemplate | Kind::ProvisioningRequest => {
            watcher::Config::default().labels(&own_objects())
        }
        _ => watcher::Config::default(),
    };
    if kind == Kind::Pod {
        slim::<true>(api_of(client, kind, namespace), config)
    } else {
        slim::<false>(api_of(client, kind, namespace), config)
    }
}

fn slim<const IS_POD: bool>(api: Api<Slim<IS_POD>>, config: watcher::Config) -> Events {
    let unwrap = |event: Event<Slim<IS_POD>>| match event {
        Event::Apply(Slim(object)) => Event::Apply(object),
        Event::Delete(Slim(object)) => Event::Delete(object),
        Event::InitApply(Slim(object)) => Event::InitApply(object),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    };
    watcher::watcher(api, config)
        .default_backoff()
        .map_ok(unwrap)
        .boxed()
}

/// `None` if the cluster or anything above it is gone.
pub async fn lineage(client: &Client, key: &Key) -> Result<Option<Lineage>, kube::Error> {
    let (clusters, namespaces) = (
        api(client, Kind::RayCluster, &key.namespace),
        api(client, Kind::Namespace, ""),
    );
    let (Some(cluster), Some(namespace)) = futures::try_join!(
        clusters.get_opt(&key.name),
        namespaces.get_opt(&key.namespace)
    )?
    else {
        return Ok(None);
    };
    let cluster = Cluster::read(&cluster);
    let mut owners = Vec::new();
    while let Some(link) = Lineage::next_owner(&cluster, &owners) {
        let found = api(client, link.kind, &key.namespace)
            .get_opt(&link.name)
            .await?;
        match found
            .map(|object| Owner::read(link.kind, &object))
            .filter(|owner| owner.meta.uid == link.uid)
        {
            Some(owner) => owners.push(Arc::new(owner)),
            None => return Ok(None),
        }
    }
    Ok(Some(Lineage {
        cluster: Arc::new(cluster),
        owners,
        namespace: Arc::new(Namespace::read(&namespace)),
    }))
}

/// The API server's own words, or why there are none.
pub fn cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::HyperError(_) | kube::Error::Service(_) => {
            let root = anyhow::Chain::new(error).next_back().unwrap_or(error);
            format!("the API server cannot be reached: {root}")
        }
        other => other.to_string(),
    }
}
