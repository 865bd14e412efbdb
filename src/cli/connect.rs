//! The connection to the API server, chosen as kubectl chooses it.

use std::path::PathBuf;

use anyhow::anyhow;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace to work in [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = dns_name)]
    pub namespace: Option<String>,
}

pub fn dns_name(text: &str) -> Result<String, &'static str> {
    if crate::names::is_dns_name(text) {
        Ok(text.into())
    } else {
        Err("that cannot be the name of a Kubernetes object")
    }
}

/// Empty stands for all.
pub fn namespace_or_all(client: &Client, all: bool) -> &str {
    if all { "" } else { client.default_namespace() }
}

impl Connection {
    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::try_from(self.config().await?)?)
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer()
                .await
                .map_err(|error| anyhow!("found no cluster; pass --kubeconfig ({error})"))?,
        };
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        // kube would retry for minutes; each cluster has a backoff of its own instead.
        config.default_retry = false;
        config.headers.push((
            axum::http::header::USER_AGENT,
            concat!("raygate/", env!("CARGO_PKG_VERSION")).try_into()?,
        ));
        Ok(config)
    }
}
