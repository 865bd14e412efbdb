//! Stand-ins for a cluster's DNS and Services.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Response, StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

use crate::json::Object;
use crate::world::{PODS, World};

/// With no connection kept, as each request of a new client would be balanced anew.
pub async fn send(request: Request) -> Result<Response<Body>> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    Ok(client.request(request).await?.map(Body::new))
}

pub async fn get(url: &str) -> Result<String> {
    let (answer, body) = send(Request::get(url).body(Body::empty())?)
        .await?
        .into_parts();
    let text = String::from_utf8(axum::body::to_bytes(body, usize::MAX).await?.to_vec())?;
    anyhow::ensure!(answer.status.is_success(), "{}: {text}", answer.status);
    Ok(text)
}

pub fn head_of(world: &World, namespace: &str, cluster: &str) -> Option<Arc<Value>> {
    let is_head = |pod: &Arc<Value>| {
        pod.label("ray.io/cluster") == cluster && pod.label("ray.io/node-type") == "head"
    };
    world
        .within(PODS, namespace)
        .into_iter()
        .find(|pod| is_head(pod) && pod.holds("Ready") && !pod.is_deleting())
}

/// KubeRay's HTTP proxy. It knows only the Services of heads.
pub fn router(world: World) -> Router {
    let answer = async |State(world): State<World>, request: Request| {
        forward(&world, request)
            .await
            .map_err(|_| StatusCode::BAD_GATEWAY)
    };
    Router::new().fallback(answer).with_state(world)
}

async fn forward(world: &World, mut request: Request) -> Result<Response<Body>> {
    let host = request.uri().host().unwrap_or_default();
    let (cluster, rest) = host.split_once("-head-svc.").context("no such Service")?;
    let head = head_of(world, rest.split('.').next().unwrap_or_default(), cluster)
        .context("no endpoint")?;
    let path = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str());
    *request.uri_mut() =
        format!("http://{}:8265{path}", head["status"]["podIP"].text()).parse::<Uri>()?;
    send(request).await
}
