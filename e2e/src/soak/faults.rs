//! The faults of the soak.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;

use crate::proxy::{Fault, Proxy};
use crate::sandbox::Sandbox;

const API_RESTART: Duration = Duration::from_mins(3);

pub struct Storm<'a> {
    sandbox: &'a Sandbox,
    proxy: Proxy,
    random: Mutex<Rng>,
    tally: Arc<Mutex<BTreeMap<String, u32>>>,
}

impl<'a> Storm<'a> {
    /// Runs two replicas behind the proxy. The pod webhook fails closed, so that no release can pass for an escape.
    pub async fn start(sandbox: &'a Sandbox, random: Rng) -> Result<Self> {
        sandbox.kill_raygate()?;
        sandbox
            .installation
            .install(&["--set", "webhook.failClosed=true"])?;
        let storm = Self {
            sandbox,
            proxy: Proxy::start(&sandbox.plane).await?,
            random: random.into(),
            tally: Arc::default(),
        };
        storm.add_replica().await?;
        storm.add_replica().await?;
        sandbox.await_webhooks().await.map(|()| storm)
    }

    async fn add_replica(&self) -> Result<()> {
        self.sandbox
            .add_replica(&[
                ("kubeconfig", &self.proxy.kubeconfig),
                ("lease-duration", "4s"),
                // A class must not rest for longer than a workload waits.
                ("scale-down-time", "1m"),
            ])
            .await
    }

    fn count(&self, what: &str) {
        *self.tally.lock().entry(what.to_owned()).or_default() += 1;
    }

    /// Returns what it has done.
    pub async fn rage(&self, length: Duration) -> Result<String> {
        let expiries = Arc::new(AtomicU32::new(0));
        let (mut random, tally, to_expire) = (
            self.random.lock().fork(),
            self.tally.clone(),
            expiries.clone(),
        );
        self.proxy.inject(move |_, uri| {
            let expires = || {
                to_expire
                    .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1))
                    .is_ok()
            };
            let (fault, name) = match random.u32(..100) {
                _ if uri.contains("watch=true") && expires() => (Fault::Expired, "expired watches"),
                0..3 => (Fault::Status(429), "429s"),
                3..6 => (Fault::Status(500), "500s"),
                6..9 => (Fault::LostReply, "lost replies"),
                _ => return None,
            };
            *tally.lock().entry(name.to_owned()).or_default() += 1;
            Some(fault)
        });
        let began = Instant::now();
        let mut next_restart = API_RESTART.min(length) / 2;
        for turn in 0u32.. {
            let pause = Duration::from_millis(self.random.lock().u64(2000..10_000));
            tokio::time::sleep(pause).await;
            if began.elapsed() > next_restart {
                next_restart += API_RESTART;
                self.sandbox.plane.restart_api_server().await?;
                self.count("API server restarts");
            } else if began.elapsed() > length && turn > 3 {
                break;
            } else if turn % 2 == 0 {
                let victim = self
                    .sandbox
                    .replicas
                    .lock()
                    .remove(self.random.lock().usize(..2));
                self.sandbox.installation.withdraw(&victim);
                drop(victim);
                self.add_replica().await?;
                self.count("kills of raygate");
            } else {
                expiries.store(10, Ordering::Relaxed);
                self.proxy.cut_watches();
            }
        }
        self.proxy.inject(|_, _| None);
        Ok(self
            .tally
            .lock()
            .iter()
            .map(|(what, count)| format!("{count} {what}"))
            .collect::<Vec<_>>()
            .join(", "))
    }
}
