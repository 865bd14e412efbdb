//! A loopback proxy between raygate and the API server, which injects faults.

use std::sync::Arc;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::control_plane::ControlPlane;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Answers with this status, and does not pass the call on.
    Status(u16),
    /// Answers 429, and asks for a pause of this many seconds.
    RetryAfter(u16),
    /// Passes the call on, and breaks the connection in place of the reply.
    LostReply,
    /// Tells a watch that its resourceVersion is too old.
    Expired,
    /// Never answers.
    Hang,
}

/// Picks the fault for a call, given its method and URI.
type Rule = Box<dyn FnMut(&str, &str) -> Option<Fault> + Send>;

struct Shared {
    upstream: Client,
    rule: Mutex<Rule>,
    cut: Notify,
}

pub struct Proxy {
    _server: JoinSet<std::io::Result<()>>,
    shared: Arc<Shared>,
    /// raygate's credentials, with the proxy as the server.
    pub kubeconfig: String,
}

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(&plane.raygate_config)?)?;
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{address}")});
        let kubeconfig = plane.scratch.write(
            &format!("proxy-{}.kubeconfig", address.port()),
            config.to_string(),
        )?;
        let rule: Rule = Box::new(|_, _| None);
        let shared = Arc::new(Shared {
            upstream: plane.anonymous_client().await?,
            rule: rule.into(),
            cut: Notify::new(),
        });
        let mut server = JoinSet::new();
        let routes = axum::Router::new()
            .fallback(forward)
            .with_state(shared.clone());
        server.spawn(axum::serve(listener, routes).into_future());
        Ok(Self {
            _server: server,
            shared,
            kubeconfig,
        })
    }

    pub fn inject(&self, rule: impl FnMut(&str, &str) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Ends every open watch.
    pub fn cut_watches(&self) {
        self.shared.cut.notify_waiters();
    }
}

fn status(code: u16) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "injected by the proxy"})
}

fn broken() -> Response {
    Body::from_stream(futures::stream::iter([Err::<Bytes, _>(
        std::io::Error::other("lost"),
    )]))
    .into_response()
}

async fn forward(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let uri = parts.uri.to_string();
    let fault = shared.rule.lock()(parts.method.as_str(), &uri);
    match fault {
        Some(Fault::Status(code)) => {
            return (
                StatusCode::from_u16(code).unwrap_or_default(),
                axum::Json(status(code)),
            )
                .into_response();
        }
        Some(Fault::RetryAfter(seconds)) => {
            let mut body = status(429);
            body["details"] = json!({"retryAfterSeconds": seconds});
            let headers = [(header::RETRY_AFTER, seconds.to_string())];
            return (StatusCode::TOO_MANY_REQUESTS, headers, axum::Json(body)).into_response();
        }
        Some(Fault::Expired) => {
            return format!("{}\n", json!({"type": "ERROR", "object": status(410)}))
                .into_response();
        }
        Some(Fault::Hang) => return std::future::pending().await,
        Some(Fault::LostReply) | None => {}
    }
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return broken();
    };
    parts.headers.remove(header::HOST);
    match shared
        .upstream
        .send(Request::from_parts(parts, body.into()))
        .await
    {
        Ok(reply) if fault.is_none() && uri.contains("watch=true") => {
            let cut = async move { shared.cut.notified().await };
            reply.map(|body| Body::from_stream(Body::new(body).into_data_stream().take_until(cut)))
        }
        Ok(reply) if fault.is_none() => reply.map(Body::new),
        _ => broken(),
    }
}
