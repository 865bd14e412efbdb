//! `plan --from OLD --pool NxG`: plays an upgrade through the controller's own planner, in a pool that cannot grow.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::requests::WorkloadPlan;
use crate::claim::{CANNOT_FORESEE, NONE_WOULD_DO, needs_more};
use crate::ledger::{Ledger, Lodger, Node, NodePool, Stay};
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::pod_set::PodSet;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::shape::Shape;
use crate::model::time::Moment;
use crate::model::volume::{Reach, Reaches};
use crate::names::NODE_POOL;
use crate::provision::is_exact;
use crate::ray::predict::Predicted;
use crate::ray::workload::{Upgrade, Workload};
use crate::schedule::{
    self, Allowance, Demand, Means, OldCluster, OldReplica, OldWorker, Pacing, Verdict, Want, Way,
};

const MOST_NODES: u32 = 5000;

#[derive(Clone, Copy)]
pub struct Pool {
    nodes: u32,
    each: u32,
}

impl FromStr for Pool {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sizes = text
            .split_once(['x', 'X'])
            .and_then(|(nodes, each)| Some((nodes.parse().ok()?, each.parse().ok()?)));
        match sizes {
            Some((nodes @ 1..=MOST_NODES, each @ 1..=1024)) => Ok(Self { nodes, each }),
            _ => Err(format!(
                "give the number of nodes, at most {MOST_NODES}, and the accelerators of each, such as 4x8"
            )),
        }
    }
}

/// The workers of one group. Only their accelerators count, since the size of a node is not known.
struct Workers {
    set: PodSet,
    hosts: u32,
}

/// What to say of the upgrade from `old` to the planned workload.
pub fn rehearse(old: &Workload, plan: &WorkloadPlan, pool: Pool) -> Result<String> {
    let (new, Pool { nodes, each }) = (plan.workload, pool);
    let (surge, first_step) = match &new.upgrade {
        Upgrade::None => {
            return Ok("Its upgradeStrategy is None, so KubeRay makes no new cluster.".into());
        }
        Upgrade::NewCluster => (100, &[][..]),
        Upgrade::Incremental {
            surge_percent,
            first_step,
        } => (*surge_percent, &first_step[..]),
    };
    let mut names = new
        .pods
        .iter()
        .flat_map(|group| group.shape.resources.accelerator_names());
    let accelerator = names
        .next()
        .context("--pool counts accelerators, and it has none")?;
    let mut needed = Some(0);
    for done in (0..100).step_by(surge as usize) {
        let mut stage = Stage::new(pool, accelerator);
        let old_cluster = stage.settle(&workers(old, accelerator, 100 - done, &[]));
        ensure!(
            old_cluster.is_some() || done > 0,
            "the old cluster's workers do not fit on {nodes} nodes of {each} {accelerator}"
        );
        let reached = workers(new, accelerator, (done + surge).min(100), first_step);
        let taken = old_cluster.and_then(|old_cluster| stage.victims(&reached, old_cluster));
        needed = needed.zip(taken).map(|(most, taken)| taken.max(most));
    }
    let all = old.cluster.pods().saturating_sub(1).try_into()?;
    let allowed = plan
        .terms
        .as_ref()
        .map_or(0, |terms| terms.max_unavailable.of(all));
    let at_a_time = if surge < 100 { " at a time" } else { "" };
    let outcome = match needed {
        None => NONE_WOULD_DO.to_owned(),
        Some(0) => "The new cluster fits beside the old one, so no old worker is taken.".to_owned(),
        Some(_) if !is_exact(&plan.pod_sets, &reaches(plan)) => {
            format!("It does not fit beside the old cluster. {CANNOT_FORESEE}")
        }
        Some(count) if count > allowed => format!(
            "It is held, and no old worker is taken. {}",
            needs_more(count, allowed, all)
        ),
        Some(count) => format!(
            "It takes {count} of the {all} old workers{at_a_time}, and maxUnavailable allows {allowed}."
        ),
    };
    Ok(format!(
        "An upgrade on {nodes} nodes of {each} {accelerator}, with no other pod there: {outcome}"
    ))
}

/// A claim that a service's old cluster uses is bound.
fn reaches(plan: &WorkloadPlan) -> Reaches {
    let claims = plan
        .pod_sets
        .iter()
        .flat_map(|set| set.shape.volume_claims());
    claims
        .map(|name| (name.to_owned(), Reach::default()))
        .collect()
}

/// Those of a cluster at this target capacity, and no fewer than it starts with. The largest come first.
fn workers(
    workload: &Workload,
    accelerator: &str,
    percent: u32,
    first_step: &[Predicted],
) -> Vec<Workers> {
    let groups = workload
        .pods
        .iter()
        .zip(&workload.cluster.groups)
        .enumerate()
        .skip(1);
    let mut all: Vec<Workers> = groups
        .map(|(position, (pods, group))| {
            let share = (pods.count / group.hosts * percent).div_ceil(100) * group.hosts;
            let least = first_step.get(position).map_or(0, |first| first.count);
            let resources =
                Resources([(accelerator.to_owned(), pods.shape.amount_of(accelerator))].into());
            let shape = Shape {
                resources,
                ..Shape::default()
            };
            Workers {
                set: PodSet {
                    shape_id: group.name.clone().unwrap_or_default(),
                    shape,
                    count: share.max(least),
                },
                hosts: group.hosts,
            }
        })
        .collect();
    all.retain(|own| {
        own.set.shape.has_accelerators() && !own.set.shape.amount_of(accelerator).is_zero()
    });
    all.sort_by_key(|own| std::cmp::Reverse(own.set.shape.amount_of(accelerator)));
    all
}

struct Stage {
    ledger: Ledger,
    pods: u32,
}

impl Stage {
    fn new(pool: Pool, accelerator: &str) -> Self {
        let amounts =
            |count: u32| Resources([(accelerator.to_owned(), Quantity::ONE.times(count))].into());
        let mut node = Node {
            allocatable: amounts(pool.each),
            labels: [(NODE_POOL.to_owned(), String::new())].into(),
            ..Node::default()
        };
        node.allocatable
            .0
            .insert("pods".to_owned(), Quantity::ONE.times(pool.each));
        let mut ledger = Ledger::default();
        for number in 0..pool.nodes {
            ledger.set_node(&number.to_string(), Some(node.clone()), Moment::default());
        }
        ledger.set_pool(
            &Key::default(),
            Some(NodePool {
                limits: amounts(0),
                ..NodePool::default()
            }),
        );
        Self { ledger, pods: 0 }
    }

    fn verdict(&self, groups: &[Workers], old_cluster: Option<OldCluster>) -> Option<Verdict> {
        let demands = groups
            .iter()
            .map(|own| Demand::new(&own.set, "", Vec::new()));
        let want = Want {
            means: Means {
                has_placeholders: true,
                is_exact: true,
                ..Means::default()
            },
            ways: vec![Way {
                demands: demands.collect(),
                ..Way::default()
            }],
            old_cluster,
            ..Want::default()
        };
        let pacing = Pacing {
            interval: Duration::ZERO,
            patience: Duration::ZERO,
        };
        schedule::plan(&self.ledger, &[&want], &[], pacing, Moment::default())
            .verdicts
            .pop()
    }

    /// Puts them on nodes. `None` if they do not fit.
    fn settle(&mut self, groups: &[Workers]) -> Option<OldCluster> {
        let verdict = self.verdict(groups, None).filter(Verdict::fits)?;
        let mut replicas = Vec::new();
        for Workers { set, hosts } in groups {
            for nodes in verdict.seating()?.of(&set.shape_id).chunks(*hosts as usize) {
                replicas.push(OldReplica {
                    hosts: nodes
                        .iter()
                        .map(|node| self.lodge(node, &set.shape))
                        .collect(),
                    costs: vec![*hosts],
                    ..OldReplica::default()
                });
            }
        }
        let allowances = vec![Allowance {
            budget: None,
            pods: u32::MAX,
        }];
        Some(OldCluster {
            replicas,
            allowances,
            ..OldCluster::default()
        })
    }

    fn lodge(&mut self, node: &str, shape: &Shape) -> OldWorker {
        self.pods += 1;
        let name = self.pods.to_string();
        let lodger = Lodger::new(node, "", shape, Stay::Lasting);
        self.ledger
            .accounts
            .set(Kind::Pod, &Key::new("", &name), Some(lodger));
        OldWorker {
            name,
            node: node.to_owned(),
            load: shape.load(),
        }
    }

    /// How many old workers must go for them. `None` if all would not do.
    fn victims(&self, groups: &[Workers], old: OldCluster) -> Option<u32> {
        match self.verdict(groups, Some(old))? {
            Verdict::Place(_) => Some(0),
            other => other.victims()?.len().try_into().ok(),
        }
    }
}
