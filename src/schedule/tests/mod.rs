//! Pools of a few nodes of eight GPUs, and rounds that want them. `docs/queue.md` has the rules.

mod buying;
mod causes;
mod collecting;
mod evicting;
mod order;
mod packing;
mod scale_down;
mod upgrades;

use std::time::Duration;

use super::*;
use crate::ledger::{Lodger, Node, NodePool, Stay};
use crate::model::kind::Kind;
use crate::model::meta::Key;
use crate::model::pod_set::PodSet;
use crate::model::quantity::Quantity;
use crate::model::refusal::Refusal;
use crate::model::request::Eviction;
use crate::model::resources::Resources;
use crate::model::shape::Shape;

const HOUR: Duration = Duration::from_hours(1);
const PACING: Pacing = Pacing {
    interval: Duration::from_secs(10),
    patience: Duration::from_mins(2),
};

fn now() -> Moment {
    Moment::default() + 100 * HOUR
}

fn gpus(count: u32) -> Resources {
    Resources([("nvidia.com/gpu".to_owned(), Quantity::ONE.times(count))].into())
}

fn shape(each: u32) -> Shape {
    Shape {
        resources: gpus(each),
        ..Shape::default()
    }
}

/// Nodes `a`, `b` and so on. On each, a job of the namespace `x` has so many GPUs.
fn pool(used: &[u32]) -> Ledger {
    let mut ledger = Ledger::default();
    for (name, used) in ('a'..).map(String::from).zip(used) {
        let mut node = Node {
            allocatable: gpus(8),
            ..Node::default()
        };
        node.allocatable
            .0
            .insert("pods".to_owned(), Quantity::ONE.times(110));
        node.labels
            .insert("karpenter.sh/nodepool".to_owned(), "gpu".to_owned());
        ledger.set_node(&name, Some(node), now());
        if *used > 0 {
            lodge(
                &mut ledger,
                &name,
                &shape(*used),
                Stay::of_work(now(), true),
            );
        }
    }
    ledger
}

/// The same, and no node can be bought.
fn full_pool(used: &[u32]) -> Ledger {
    let mut ledger = pool(used);
    limit(&mut ledger, gpus(8 * u32::try_from(used.len()).unwrap()));
    ledger
}

fn limit(ledger: &mut Ledger, limits: Resources) {
    ledger.set_pool(
        &Key::new("", "gpu"),
        Some(NodePool {
            name: "gpu".to_owned(),
            limits,
            ..NodePool::default()
        }),
    );
}

/// Replaces the pod on that node.
fn lodge(ledger: &mut Ledger, node: &str, shape: &Shape, stay: Stay) {
    ledger.accounts.set(
        Kind::Pod,
        &Key::new("x", node),
        Some(Lodger::new(node, "x", shape, stay)),
    );
}

/// Takes the count and the size of each group, the largest first. Wants are as old as their names say.
fn want(name: &str, groups: &[(u32, u32)]) -> Want {
    let demand = |(count, each): &(u32, u32)| {
        let set = PodSet {
            shape_id: each.to_string(),
            shape: shape(*each),
            count: *count,
        };
        Demand::new(&set, "", Vec::new())
    };
    Want {
        cluster: Key::new("y", name),
        rank: Rank {
            age: (now(), now()),
            ..Rank::default()
        },
        opened_at: now(),
        overtake_for: HOUR,
        means: Means {
            buys_nodes: true,
            has_placeholders: true,
            is_exact: true,
            ..Means::default()
        },
        ways: vec![Way {
            demands: groups.iter().map(demand).collect(),
            ..Way::default()
        }],
        ..Want::default()
    }
}

impl Want {
    fn overdue(self) -> Self {
        Self {
            opened_at: Moment::default(),
            ..self
        }
    }

    fn urgent(mut self) -> Self {
        self.rank.urgency.0.1 = 1000;
        self
    }

    fn preempting(mut self) -> Self {
        self.ways[0].demands[0].evicts_below = Some(1000);
        self.urgent()
    }

    fn of(mut self, namespace: &str) -> Self {
        self.cluster.namespace = namespace.to_owned();
        self
    }
}

fn verdicts(ledger: &Ledger, wants: &[Want]) -> Vec<Verdict> {
    plan(
        ledger,
        &wants.iter().collect::<Vec<_>>(),
        &[],
        PACING,
        now(),
    )
    .verdicts
}

/// What the round was told to ask for has been refused, and its backoff is an hour.
fn refusal_of(verdict: &Verdict) -> Refusal {
    Refusal {
        ceilings: verdict.seating().unwrap().ceilings.clone(),
        repeat_at: Some(now() + HOUR),
        ..Refusal::default()
    }
}

fn said(ledger: &Ledger, wants: &[Want]) -> Vec<String> {
    let nodes = |seating: &Seating| {
        seating
            .seats
            .values()
            .rev()
            .map(|nodes| nodes.concat())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let say = |verdict: &Verdict| match verdict {
        Verdict::Place(seating) if seating.eviction == Eviction::Nobody => {
            format!("place {}", nodes(seating))
        }
        Verdict::Place(seating) => format!("evict {:?} {}", seating.eviction, nodes(seating)),
        Verdict::Buy(seating) => format!("buy {}", nodes(seating)).trim().to_owned(),
        Verdict::Take(seating, victims) => {
            format!("take {} for {}", victims.join(" "), nodes(seating))
        }
        Verdict::Collect(nodes, _) => format!("collect {}", nodes.concat()),
        Verdict::Wait(Wait {
            cause: Cause::Limit(_),
            ..
        }) => "Limit".to_owned(),
        Verdict::Wait(wait) => format!("{:?}", wait.cause),
    };
    verdicts(ledger, wants).iter().map(say).collect()
}
