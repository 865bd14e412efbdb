//! Leader election on a Lease: compare-and-swap, expiry on the local monotonic clock, and a leader that stops
//! well before anyone may take over.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::{info, warn};

use super::live;
use crate::names::{MANAGER, digest};

/// How long a stopping leader waits for the API server to take the Lease back.
const RESIGN: Duration = Duration::from_secs(2);

/// Until when this process may write.
#[derive(Default)]
pub struct Term(Mutex<Option<Instant>>);

impl Term {
    pub fn is_running(&self) -> bool {
        self.0.lock().is_some_and(|end| Instant::now() < end)
    }

    /// Returns whether it was running.
    fn set(&self, new: Option<Instant>) -> bool {
        let mut end = self.0.lock();
        std::mem::replace(&mut *end, new).is_some_and(|old| Instant::now() < old)
    }

    /// The term is checked before each step of `work`, so that even a process that was frozen starts no late call.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            if self.is_running() {
                work.as_mut().poll(cx).map(Some)
            } else {
                Poll::Ready(None)
            }
        })
        .await
    }
}

pub struct Candidate {
    api: Api<Lease>,
    identity: String,
    duration: Duration,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

impl Candidate {
    pub fn new(api: Api<Lease>, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into());
        let identity = format!(
            "{host}_{}",
            digest(&(jiff::Timestamp::now(), std::process::id()))
        );
        Self {
            api,
            identity,
            duration,
            seen: None,
        }
    }

    /// Takes or renews the Lease if it can. Returns whether a new term has begun.
    pub async fn campaign(&mut self, term: &Term) -> bool {
        let began = Instant::now();
        match timeout(self.duration / 3, self.claim()).await {
            Ok(Ok(true)) => {
                if !term.set(Some(began + self.duration * 2 / 3)) {
                    info!(identity = self.identity, "leading");
                    return true;
                }
            }
            Ok(Ok(false)) => {
                if term.set(None) {
                    warn!("another replica has taken the Lease");
                }
            }
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => warn!(
                error = live::cause(&error),
                "cannot take or renew the Lease"
            ),
            Err(_) => {
                warn!("cannot take or renew the Lease: the API server did not answer in time")
            }
        }
        false
    }

    /// The time between two campaigns.
    pub fn period(&self) -> Duration {
        self.duration * 2 / 15
    }

    /// Ends the term, and gives the Lease up so that another replica need not wait for it.
    pub async fn step_down(&self, term: &Term) {
        if term.set(None) && !matches!(timeout(RESIGN, self.resign()).await, Ok(Ok(()))) {
            warn!("cannot give the Lease up; another replica leads once it expires");
        }
    }

    /// Returns whether the Lease is now this process's.
    async fn claim(&mut self) -> Result<bool, kube::Error> {
        let blank = || Lease {
            metadata: ObjectMeta {
                name: Some(MANAGER.into()),
                ..ObjectMeta::default()
            },
            spec: None,
        };
        let mut lease = self.api.get_opt(MANAGER).await?.unwrap_or_else(blank);
        let since = self
            .seen
            .take()
            .filter(|(seen, _)| *seen == lease)
            .map_or_else(Instant::now, |seen| seen.1);
        self.seen = Some((lease.clone(), since));

        let is_mine = holder(&lease) == Some(&self.identity);
        let is_free = holder(&lease).is_none();
        let spec = lease.spec.get_or_insert_default();
        let promised = Duration::from_secs(
            spec.lease_duration_seconds
                .unwrap_or_default()
                .unsigned_abs()
                .into(),
        );
        if !is_mine && !is_free && since.elapsed() < promised {
            return Ok(false);
        }
        let now = Some(MicroTime(jiff::Timestamp::now()));
        *spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.duration.as_millis().div_ceil(1000).try_into().ok(),
            acquire_time: if is_mine {
                spec.acquire_time.take()
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(
                spec.lease_transitions
                    .map_or(0, |n| n.saturating_add((!is_mine).into())),
            ),
            ..LeaseSpec::default()
        };
        // A PUT also creates a Lease, and unlike a POST it can be allowed for one name.
        self.api
            .replace(MANAGER, &PostParams::default(), &lease)
            .await
            .map(|_| true)
    }

    async fn resign(&self) -> Result<(), kube::Error> {
        let mut lease = self.api.get(MANAGER).await?;
        if holder(&lease) == Some(&self.identity) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.api
                .replace(MANAGER, &PostParams::default(), &lease)
                .await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_takes_no_step_after_the_term_has_ended() {
        let term = Term::default();
        assert!(!term.set(Some(Instant::now() + Duration::from_hours(1))));
        let mut steps = 0;
        let work = async {
            steps += 1;
            assert!(term.set(Some(Instant::now())));
            tokio::task::yield_now().await;
            steps += 1;
        };
        assert_eq!((term.during(work).await, steps), (None, 1));
    }
}
