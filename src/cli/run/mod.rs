//! `raygate run`.

mod args;

use std::io::IsTerminal;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::Response;
use axum::http::header::RETRY_AFTER;
use futures::FutureExt;
use kube::client::{ClientBuilder, DynBody};
use kube::{Api, Client, Config};
use tower::BoxError;
use tower::util::{AndThenLayer, MapResultLayer};
use tracing::info;
use tracing_subscriber::EnvFilter;

pub use self::args::Args;
use super::connect::Connection;
use super::signals;
use crate::shell::admission::{self, Address};
use crate::shell::controller::Controller;
use crate::shell::k8s::Candidate;
use crate::shell::metrics::Metrics;

const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let settings = args.settings()?;
    let address = args.address()?;
    let lifetime = args.certificate_lifetime()?;
    let mut config = connection.config().await?;
    // kube bounds a watch, to just under five minutes, but not a list.
    config.read_timeout = Some(Duration::from_mins(6));
    if let Address::Service { namespace, .. } = &address {
        ensure!(
            connection
                .namespace
                .as_ref()
                .is_none_or(|given| given == namespace),
            "the controller serves every namespace, and keeps its Lease and Secret in the Service's; drop --namespace"
        );
        config.default_namespace.clone_from(namespace);
    }
    let listener = bind(&args.listen()?)?;
    let metrics_listener = args.metrics_listen().as_deref().map(bind).transpose()?;
    let stop = signals::stop()?.inspect(|()| info!("stopping")).shared();

    start_log(&args.log_format);
    info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, namespace = config.default_namespace, "starting");
    let metrics = Arc::new(Metrics::new(&settings.install.allowed_classes));
    let client = counting_errors(config.clone(), metrics.clone())?;
    let controller = Controller::start(
        client.clone(),
        settings,
        metrics,
        args.timing.repeat_interval.0,
    );
    let candidate = Candidate::new(
        Api::default_namespaced(client.clone()),
        args.timing.lease_duration.0,
    );
    let options = admission::Options {
        listener,
        address,
        fail_closed: args.fail_closed,
        lifetime,
        drain: args.drain(),
    };
    let (served, stop_serving) = (controller.clone(), stop.clone());
    let webhooks = on_its_own_thread(async move || {
        if let Some(listener) = metrics_listener {
            tokio::spawn(admission::health::serve(listener, served.clone()));
        }
        // A client's calls are made by the thread that built it.
        let client = counting_errors(config, served.metrics.clone())?;
        Ok(admission::serve(&client, &served, options, stop_serving).await?)
    });
    tokio::try_join!(webhooks, controller.lead(candidate, stop).map(Ok))?;
    Ok(ExitCode::SUCCESS)
}

/// The API server waits two seconds for a webhook, and then lets the pod start unheld. So no decision shares its thread.
async fn on_its_own_thread(work: impl AsyncFnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let (done, outcome) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let thread = std::thread::Builder::new().name("webhooks".to_owned());
    thread.spawn(move || done.send(runtime.block_on(work())))?;
    outcome.await?
}

fn bind(address: &[SocketAddr]) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address:?}"))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn start_log(format: &str) {
    let filter = EnvFilter::builder()
        .with_default_directive(tracing::Level::INFO.into())
        .from_env_lossy();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    if format == "json" {
        log.json().flatten_event(true).with_span_list(false).init();
    } else {
        log.with_ansi(std::io::stderr().is_terminal()).init();
    }
}

fn counting_errors(config: Config, metrics: Arc<Metrics>) -> Result<Client> {
    let count = MapResultLayer::new(move |answer: Result<Response<Box<DynBody>>, BoxError>| {
        let code = answer
            .as_ref()
            .ok()
            .map(|response| response.status().as_u16());
        if code.is_none_or(|code| code >= 400) {
            metrics.api_failed(code);
        }
        answer
    });
    let builder = ClientBuilder::try_from(config)?.with_layer(&count);
    Ok(builder.with_layer(&AndThenLayer::new(wait_as_told)).build())
}

/// Holds back an answer with `Retry-After`, so that whoever made the call repeats it no sooner.
async fn wait_as_told(
    response: Response<Box<DynBody>>,
) -> Result<Response<Box<DynBody>>, BoxError> {
    let header = response.headers().get(RETRY_AFTER);
    if let Some(seconds) = header.and_then(|value| value.to_str().ok()?.parse().ok()) {
        tokio::time::sleep(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)).await;
    }
    Ok(response)
}
