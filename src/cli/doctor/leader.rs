//! Whether a replica leads. The Lease is watched for a renewal, since this machine's clock may differ from the leader's.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};

use super::webhooks::{START, service};
use super::{Finding, wait_for};
use crate::names::MANAGER;

const LONGEST_WAIT: Duration = Duration::from_mins(1);

pub async fn check(client: &Client) -> Result<Finding, kube::Error> {
    let namespace = match service(client).await? {
        Some((namespace, _)) => namespace,
        None => client.default_namespace().to_owned(),
    };
    let leases = Api::<Lease>::namespaced(client.clone(), &namespace);
    let first = leases.get_opt(MANAGER).await?.and_then(|lease| lease.spec);
    let seconds = first.as_ref().and_then(|spec| spec.lease_duration_seconds);
    let patience = Duration::from_secs(seconds.unwrap_or_default().unsigned_abs().into());

    let is_renewed = |lease: Option<&Lease>| {
        lease.is_some_and(|lease| lease.spec != first && holder(lease).is_some())
    };
    let renewed = wait_for(leases, MANAGER, is_renewed, patience.min(LONGEST_WAIT)).await?;
    Ok(match renewed.as_ref().and_then(holder) {
        Some(holder) => Finding::Ok(format!("{holder} leads")),
        None => Finding::fault(
            format!(
                "no replica renews the Lease {namespace}/{MANAGER}, so held clusters stay held"
            ),
            START,
        ),
    })
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref()
}
