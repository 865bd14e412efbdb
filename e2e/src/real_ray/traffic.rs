//! A steady stream of requests to a RayService, through a stand-in for kube-proxy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::network;
use crate::json::Object;
use crate::world::{PODS, World, kind};

const INTERVAL: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(30);

/// How often each answer, or each error, has come.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub answers: BTreeMap<String, u32>,
    pub errors: BTreeMap<String, u32>,
}

/// Sends until `stop`, and then awaits what is in flight.
pub async fn stream(
    world: World,
    namespace: String,
    service: String,
    tally: Arc<Mutex<Tally>>,
    stop: impl Future,
) {
    let (mut stop, mut requests) = (std::pin::pin!(stop), JoinSet::new());
    while tokio::time::timeout(INTERVAL, &mut stop).await.is_err() {
        let (world, namespace, service, tally) = (
            world.clone(),
            namespace.clone(),
            service.clone(),
            tally.clone(),
        );
        requests.spawn(async move {
            match request(&world, &namespace, &service).await {
                Ok(answer) => *tally.lock().answers.entry(answer).or_default() += 1,
                Err(error) => *tally.lock().errors.entry(format!("{error:#}")).or_default() += 1,
            }
        });
    }
    requests.join_all().await;
}

/// To any ready pod that KubeRay's Service selects. It is not tried again.
async fn request(world: &World, namespace: &str, service: &str) -> Result<String> {
    let path = kind("v1", "Service", "services").path(namespace, &format!("{service}-serve-svc"));
    let service = world.call("GET", &path, &Value::Null).await?;
    let selector = service["spec"]["selector"]
        .as_object()
        .context("no selector")?;
    let mut pods = world.within(PODS, namespace);
    pods.retain(|pod| {
        pod.holds("Ready")
            && !pod.is_deleting()
            && selector.iter().all(|(key, value)| value == pod.label(key))
    });
    let pod = fastrand::choice(pods).context("no endpoint")?;
    let url = format!("http://{}:8000/", pod["status"]["podIP"].text());
    let answer = tokio::time::timeout(PATIENCE, network::get(&url)).await;
    answer
        .context("no answer")
        .flatten()
        .with_context(|| format!("{} at {}", pod.name(), crate::json::now()))
}
