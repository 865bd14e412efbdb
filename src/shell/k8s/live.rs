//! Reads and watches of the API server itself.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};

use super::slim::Slim;
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::names;
use crate::ray::cluster::Cluster;
use crate::ray::lineage::{Lineage, Namespace, Owner};

const FIRST_PAUSE: Duration = Duration::from_millis(800);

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
    let namespace = kind.fixed_namespace().unwrap_or(namespace);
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

/// Of most kinds all objects, and of some only those that raygate has a use for.
pub fn watch(client: &Client, kind: Kind, namespace: &str) -> Events {
    let config = match kind {
        Kind::Pod => {
            watcher::Config::default().labels(&format!("{} in (head,worker)", names::RAY_NODE_TYPE))
        }
        Kind::PodTemplate | Kind::ProvisioningRequest => {
            watcher::Config::default().labels(&own_objects())
        }
        Kind::Placeholder => watcher::Config::default().labels(names::PLACEHOLDER),
        Kind::Neighbour => watcher::Config::default()
            .labels(&format!(
                "{} notin (head,worker),!{}",
                names::RAY_NODE_TYPE,
                names::PLACEHOLDER
            ))
            .fields("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"),
        Kind::ConfigMap => {
            watcher::Config::default().fields("metadata.name=cluster-autoscaler-status")
        }
        Kind::Event => {
            watcher::Config::default().fields("source!=default-scheduler,source!=kubelet")
        }
        Kind::PodWarning => watcher::Config::default().fields(&format!(
    "type=Warning,involvedObject.kind=Pod,reason!=Unhealthy,reason!=BackOff,metadata.namespace!={}",
    names::PLACEHOLDER_NAMESPACE
)),
_ => watcher::Config::default(),
    };
    // A page of each kind is in memory at once, whole, so the pages set the peak at start.
    let config = config.page_size(100);
    match kind {
        Kind::Pod | Kind::Neighbour => slim::<true>(api_of(client, kind, namespace), config),
        // Its managed fields tell what its author wrote.
        Kind::CapacityPolicy => {
            pause_after_errors(watcher::watcher(api(client, kind, namespace), config).boxed())
        }
        _ => slim::<false>(api_of(client, kind, namespace), config),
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
    let events = watcher::watcher(api, config).map_ok(unwrap).boxed();
    pause_after_errors(events)
}

/// kube's own backoff starts again with each list, so a list that keeps failing is never slowed.
fn pause_after_errors(events: Events) -> Events {
    let next = |(mut events, mut failures, has_failed): (Events, u32, bool)| async move {
        if has_failed {
            let longest = FIRST_PAUSE.saturating_mul(1 << failures.min(5));
            tokio::time::sleep(longest.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            failures += 1;
        }
        let event = events.next().await?;
        if matches!(
            event,
            Ok(Event::InitDone | Event::Apply(_) | Event::Delete(_))
        ) {
            failures = 0;
        }
        let has_failed = event.is_err();
        Some((event, (events, failures, has_failed)))
    };
    futures::stream::unfold((events, 0, false), next).boxed()
}

/// `None` if the cluster or anything above it is gone.
pub async fn lineage(client: &Client, key: &Key) -> Result<Option<Lineage>, kube::Error> {
    let clusters = api(client, Kind::RayCluster, &key.namespace);
    let namespaces = api(client, Kind::Namespace, "");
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
            match certificate_remedy(&root.to_string()) {
                Some(remedy) => {
                    format!("the API server's certificate is refused: {root}. {remedy}")
                }
                None => format!("the API server cannot be reached: {root}"),
            }
        }
        other => other.to_string(),
    }
}

pub fn cannot_list(kind: Kind, error: &kube::Error) -> anyhow::Error {
    anyhow::anyhow!("cannot list {}: {}", kind.resource().plural, cause(error))
}

pub fn watch_cause(error: &watcher::Error) -> String {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => cause(error),
        other => other.to_string(),
    }
}

/// rustls refuses some certificates that kubectl takes.
fn certificate_remedy(root: &str) -> Option<&'static str> {
    if root.contains("CaUsedAsEndEntity") {
        return Some(
            "It serves a CA certificate as its own. Give it a serving certificate that the CA signed",
        );
    }
    root.contains("invalid peer certificate")
        .then_some("Check the CA and the server's name in the kubeconfig")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_certificate_is_named_with_its_remedy() {
        let error =
            kube::Error::Service("invalid peer certificate: Other(CaUsedAsEndEntity)".into());
        assert!(cause(&error).contains("serves a CA certificate as its own"));
    }
}
