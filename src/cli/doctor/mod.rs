//! `raygate doctor`: checks the installation, and prints the fix for each fault.

mod access;
mod apis;
mod autoscaler;
mod classes;
mod leader;
mod placeholders;
mod webhooks;

use std::fmt::Debug;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use kube::api::{DynamicObject, PostParams};
use kube::runtime::wait::{self, Condition, await_condition};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::connect::Connection;
use super::output::{self, BAD, Format, GOOD, WAITING, paint, safe};
use super::signals;
use crate::model::kind::Kind;
use crate::model::time::Span;
use crate::shell::k8s::{bodies, live};

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait for the autoscaler to answer the probe
    #[arg(long, value_name = "DURATION", default_value_t = Span::seconds(60))]
    timeout: Span,
    /// json and yaml print the findings as a List
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

enum Finding {
    Ok(String),
    /// Why it could not be checked.
    Skipped(String),
    Fault {
        problem: String,
        fix: String,
    },
}

impl Finding {
    fn fault(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::Fault {
            problem: problem.into(),
            fix: fix.into(),
        }
    }

    /// A check that the user has no right to make says nothing about the installation.
    fn or_error(result: Result<Self, kube::Error>) -> Self {
        match result {
            Ok(finding) => finding,
            Err(kube::Error::Api(status)) if status.code == 403 => Self::Skipped(status.message),
            Err(error) => Self::fault(
                live::cause(&error),
                "Check the API server, and run this again.",
            ),
        }
    }

    /// A fault of ProvisioningRequests is none where placeholders work and no cluster asks for one.
    fn unless_moot(self, is_moot: bool) -> Self {
        match self {
            Self::Fault { problem, fix } if is_moot => Self::Ok(format!(
                "{problem}. The classes auto and reserve need none. For the others: {fix}"
            )),
            other => other,
        }
    }

    fn parts(&self) -> (&'static str, &str, Option<&str>) {
        match self {
            Self::Ok(detail) => ("ok", detail, None),
            Self::Skipped(why) => ("skipped", why, None),
            Self::Fault { problem, fix } => ("FAILED", problem, Some(fix)),
        }
    }
}

struct Report {
    format: Option<Format>,
    findings: Vec<Value>,
    failed: bool,
}

impl Report {
    /// Text is printed as it comes, because the probe may take a minute. Returns whether the check passed.
    fn add(&mut self, check: &str, result: Result<Finding, kube::Error>) -> std::io::Result<bool> {
        let finding = Finding::or_error(result);
        let (verdict, detail, fix) = finding.parts();
        self.failed |= fix.is_some();
        self.findings.push(
            json!({"check": check, "result": verdict.to_lowercase(), "detail": detail, "fix": fix}),
        );
        if self.format.is_none() {
            let style = match finding {
                Finding::Ok(_) => GOOD,
                Finding::Skipped(_) => WAITING,
                Finding::Fault { .. } => BAD,
            };
            let fix = fix
                .map(|fix| format!("{:9}Fix: {}\n", "", safe(fix)))
                .unwrap_or_default();
            output::print(&format!(
                "{}{}{check}: {}\n{fix}",
                paint(style, verdict),
                " ".repeat(9 - verdict.len()),
                safe(detail)
            ))?;
        }
        Ok(fix.is_none())
    }
}

pub async fn run(args: &Args, connection: &Connection) -> Result<ExitCode> {
    let client = connection.client().await?;
    let mut report = Report {
        format: args.output.filter(|format| *format != Format::Wide),
        findings: Vec::new(),
        failed: false,
    };
    match client.apiserver_version().await {
        Ok(version) => {
            report.add("Kubernetes", Ok(apis::kubernetes(&version.git_version)))?;
            check(&client, args, &mut report).await?;
        }
        Err(error) => {
            let fault = Finding::fault(
                live::cause(&error),
                "Check --kubeconfig and --context, and that kubectl works.",
            );
            report.add("Kubernetes", Ok(fault))?;
        }
    }
    if let Some(format) = report.format {
        output::print(&output::list(format, &report.findings)?)?;
    }
    Ok(if report.failed {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

async fn check(client: &Client, args: &Args, report: &mut Report) -> Result<()> {
    let needs = |what: &str| Ok(Finding::Skipped(format!("it needs {what}")));
    let has_kuberay = report.add("KubeRay", apis::kuberay(client).await)?;
    let flags = placeholders::Flags::read(client).await.unwrap_or_default();
    let are_moot = flags.pause_image().is_some() && !classes::are_requests_missed(client).await;
    let api = Finding::or_error(apis::requests(client).await);
    let has_requests = !matches!(api, Finding::Fault { .. });
    report.add("ProvisioningRequest API", Ok(api.unless_moot(are_moot)))?;
    report.add("raygate's CRDs", apis::own(client).await)?;
    report.add(
        "Permissions",
        access::check(client, flags.pause_image().is_some()).await,
    )?;
    report.add("Controller", leader::check(client).await)?;
    let registered = report.add(
        "Webhook configurations",
        webhooks::configurations(client).await,
    )?;
    let certificate = if registered {
        webhooks::certificate(client).await
    } else {
        needs("the webhook configurations")
    };
    report.add("Certificate", certificate)?;
    let opt_in = if has_kuberay {
        webhooks::opt_in(client).await
    } else {
        needs("KubeRay's CRDs")
    };
    report.add("Opt-in webhook", opt_in)?;
    report.add("Pod webhook", webhooks::pods(client).await)?;
    let dry_run = match flags.pause_image() {
        Some(image) => placeholders::check(client, image).await,
        None => needs("--pause-image in raygate's Deployment, and the right to read that"),
    };
    let placeholders_work = report.add("Placeholders", dry_run)? && flags.pause_image().is_some();
    let answer = if has_requests {
        autoscaler::probe(client, args.timeout, signals::stop()?).await
    } else {
        needs("the ProvisioningRequest API")
    };
    let answer = Finding::or_error(answer);
    let means = classes::Means {
        placeholders_work,
        requests_are_answered: matches!(answer, Finding::Ok(_)),
        allowed: flags.allowed_classes(),
    };
    let is_unknown = has_requests && matches!(answer, Finding::Skipped(_));
    report.add("Autoscaler", Ok(answer.unless_moot(are_moot)))?;
    let classes = if is_unknown {
        needs("the right to probe the autoscaler")
    } else {
        classes::check(client, &means).await
    };
    report.add("Classes", classes)?;
    Ok(())
}

/// The object as JSON, or null if there is none.
async fn get<K>(api: Api<K>, name: &str) -> Result<Value, kube::Error>
where
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    Ok(json!(api.get_opt(name).await?))
}

async fn create(
    client: &Client,
    kind: Kind,
    object: Value,
    params: &PostParams,
) -> Result<DynamicObject, kube::Error> {
    let object =
        serde_json::from_value(bodies::typed(kind, object)).map_err(kube::Error::SerdeError)?;
    live::api(client, kind, client.default_namespace())
        .create(params, &object)
        .await
}

/// The object once it meets the condition. `None` if it has not within `patience`.
async fn wait_for<K>(
    api: Api<K>,
    name: &str,
    condition: impl Condition<K>,
    patience: Duration,
) -> Result<Option<K>, kube::Error>
where
    K: Clone + Debug + DeserializeOwned + Resource + Send + 'static,
{
    match tokio::time::timeout(patience, await_condition(api, name, condition)).await {
        Ok(Ok(object)) => Ok(object),
        Ok(Err(wait::Error::ProbeFailed(
            watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error),
        ))) => Err(error),
        Ok(Err(error)) => Err(kube::Error::Service(error.into())),
        Err(_) => Ok(None),
    }
}
