//! A sandbox for one contestant, with the timers of a real cluster.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::kueue::{self, Kueue, Queue};
use crate::lanes::{COMMON, GPU, pools};
use crate::manifests::Edit;
use crate::process::Process;
use crate::sandbox::{Options, Sandbox, has_real_karpenter};
use crate::world::{NAMESPACES, NODE_POOLS, POLICIES};

pub const SCAN: Duration = Duration::from_secs(10);
const BOOT: Duration = Duration::from_secs(15);
pub const OVERTAKE_FOR: Duration = Duration::from_mins(1);

pub const TENANT: &str = "default";
pub const OTHER_TENANT: &str = "other";
const POLICY: &str = "stream";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contestant {
    Nobody,
    /// It is told the pool's size.
    KueueQuota,
    /// The same, and it makes a ProvisioningRequest for the GPUs.
    KueueCheck,
    Raygate(&'static str),
}

impl fmt::Display for Contestant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("no controller"),
            Self::KueueQuota => f.write_str("Kueue, quota"),
            Self::KueueCheck => f.write_str("Kueue, quota and check"),
            Self::Raygate(class) => write!(f, "raygate, {class}"),
        }
    }
}

pub struct Arena {
    pub contestant: Contestant,
    _kueue: Option<Process>,
    pub sandbox: Sandbox,
}

impl Arena {
    pub async fn open(contestant: Contestant, kueue: Option<&Kueue>) -> Result<Self> {
        let sandbox = Sandbox::start(Options {
            scan: Some(SCAN),
            has_lanes: false,
            without_raygate: !matches!(contestant, Contestant::Raygate(_)),
            ..Options::new(std::env::current_exe()?)
        })
        .await?;
        let world = &sandbox.world;
        sandbox.lanes.change(COMMON, |common| {
            common.boot = BOOT;
            common.autoscaler_off = has_real_karpenter();
        });
        for pool in pools(COMMON).iter().filter(|_| has_real_karpenter()) {
            world.create(NODE_POOLS, pool.node_pool(COMMON)).await?;
        }
        world
            .create(NAMESPACES, json!({"metadata": {"name": OTHER_TENANT}}))
            .await?;
        sandbox.await_account(OTHER_TENANT).await?;

        let mut process = None;
        match contestant {
            Contestant::Nobody => {}
            Contestant::KueueQuota | Contestant::KueueCheck => {
                let queue = Queue {
                    namespace: TENANT,
                    gpus: Some(GPU.max),
                    checks: (contestant == Contestant::KueueCheck).then_some(&["nvidia.com/gpu"]),
                };
                let kueue = kueue.context("there is no Kueue")?;
                process = Some(kueue.start(&sandbox.plane, world, &queue).await?);
            }
            Contestant::Raygate(class) => {
                let spec = json!({"classes": [{"name": class}], "overtakeFor": format!("{OVERTAKE_FOR:?}")});
                world
                    .create(
                        POLICIES,
                        json!({"metadata": {"name": POLICY}, "spec": spec}),
                    )
                    .await?;
            }
        }
        Ok(Self {
            contestant,
            _kueue: process,
            sandbox,
        })
    }

    pub fn opt_in(&self, cluster: Value) -> Value {
        match self.contestant {
            Contestant::Nobody => cluster.plain(),
            Contestant::KueueQuota | Contestant::KueueCheck => kueue::queued(cluster.plain()),
            Contestant::Raygate(class) => cluster.class(class),
        }
    }

    /// The same, and raygate lets it be passed only for `OVERTAKE_FOR`.
    pub fn opt_in_impatiently(&self, cluster: Value) -> Value {
        match self.contestant {
            Contestant::Raygate(_) => cluster.policy(POLICY),
            _ => self.opt_in(cluster),
        }
    }
}
