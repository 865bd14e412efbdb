//! Whether a replica leads. The Lease is watched for a renewal, since this machine's clock may differ from the leader's.

use std::time::{Duration, Instant};

use kube::Client;

use super::webhooks::{START, service};
use super::{Finding, get};
use crate::names::MANAGER;

const POLL: Duration = Duration::from_millis(250);

pub async fn check(client: &Client) -> Result<Finding, kube::Error> {
    let namespace = service(client)
        .await?
        .map_or(client.default_namespace().to_owned(), |service| service.0);
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{MANAGER}");
    let read =
        async || Ok::<_, kube::Error>(get(client, &path).await?.unwrap_or_default()["spec"].take());
    let (first, began) = (read().await?, Instant::now());
    let duration = Duration::from_secs(
        first["leaseDurationSeconds"]
            .as_u64()
            .unwrap_or_default()
            .min(60),
    );
    while began.elapsed() < duration {
        tokio::time::sleep(POLL).await;
        let lease = read().await?;
        if let Some(holder) = lease["holderIdentity"].as_str().filter(|_| lease != first) {
            return Ok(Finding::Ok(format!("{holder} leads")));
        }
    }
    Ok(Finding::fault(
        format!("no replica renews the Lease {namespace}/{MANAGER}, so held clusters stay held"),
        START,
    ))
}
