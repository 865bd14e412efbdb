//! Finds the fewest old workers without which a round fits.

use std::collections::{BTreeMap, BTreeSet};

use super::old_cluster::{OldCluster, OldReplica};
use super::pack::{Packer, Task};
use super::room::Hold;
use super::want::Demand;

/// Some replicas of one node that make room for more pods only together.
struct Step<'o> {
    /// For each pod that gains room.
    price: u64,
    replicas: Vec<&'o OldReplica>,
}

/// One that is unavailable anyway is cheaper. One that may not go is taken only to say so.
fn price(replica: &OldReplica, old: &OldCluster) -> u64 {
    let is_guarded = old.exceeded(&[replica]).is_some();
    let hosts = replica.hosts.len() as u64 + u64::from(replica.costs[0]);
    hosts * if is_guarded { 1_000_000_000 } else { 1000 }
}

fn others<'o>(old: &'o OldCluster, victims: &[&OldReplica]) -> Vec<&'o OldReplica> {
    let gone: BTreeSet<&String> = victims
        .iter()
        .map(|replica| &replica.hosts[0].name)
        .collect();
    old.replicas
        .iter()
        .filter(|replica| !gone.contains(&replica.hosts[0].name))
        .collect()
}

impl Packer<'_> {
    /// `None` if it would not fit with all of them gone.
    pub fn victims<'o>(&mut self, old: &'o OldCluster, task: Task) -> Option<Vec<&'o OldReplica>> {
        let mut victims = self.vacate_the_cheapest(old, task, |_| true);
        // Shapes that fit one by one may not fit together.
        if self.whole(task).is_none() {
            let mut left = others(old, &victims);
            left.sort_by_key(|replica| price(replica, old));
            self.vacate(&left, 1);
            victims.append(&mut left);
        }
        let fits = self.whole(task).is_some();
        if fits {
            victims.reverse();
            victims.retain(|replica| self.is_in_the_way(replica, task));
        }
        self.vacate(&victims, -1);
        fits.then_some(victims)
    }

    /// Those that make the most room, within the allowances.
    pub fn allowed_victims<'o>(&mut self, old: &'o OldCluster, task: Task) -> Vec<&'o OldReplica> {
        let victims =
            self.vacate_the_cheapest(old, task, |victims| old.exceeded(victims).is_none());
        self.vacate(&victims, -1);
        victims
    }

    /// Until each shape fits by itself, or no more may go.
    fn vacate_the_cheapest<'o>(
        &mut self,
        old: &'o OldCluster,
        task: Task,
        may_go: impl Fn(&[&OldReplica]) -> bool,
    ) -> Vec<&'o OldReplica> {
        let mut victims = Vec::new();
        for demand in task.demands {
            for step in self.steps(&others(old, &victims), old, demand, task) {
                let more = [&victims[..], &step.replicas].concat();
                if self.slots(demand, task) < (task.pods)(demand).into() && may_go(&more) {
                    self.vacate(&step.replicas, 1);
                    victims = more;
                }
            }
        }
        victims
    }

    /// Puts it back, unless the round then no longer fits.
    fn is_in_the_way(&mut self, replica: &OldReplica, task: Task) -> bool {
        self.vacate(&[replica], -1);
        let is_in_the_way = self.whole(task).is_none();
        self.vacate(&[replica], is_in_the_way.into());
        is_in_the_way
    }

    /// The cheapest first. Those of one node keep their order.
    fn steps<'o>(
        &mut self,
        replicas: &[&'o OldReplica],
        old: &OldCluster,
        demand: &Demand,
        task: Task,
    ) -> Vec<Step<'o>> {
        let before = self.slots(demand, task);
        let lacking = u64::from((task.pods)(demand)).saturating_sub(before);
        let mut by_node: BTreeMap<&str, Vec<&OldReplica>> = BTreeMap::new();
        for replica in replicas.iter().filter(|_| lacking > 0) {
            by_node
                .entry(&replica.hosts[0].node)
                .or_default()
                .push(replica);
        }
        let mut steps = Vec::new();
        for mut here in by_node.into_values() {
            let frees =
                |replica: &OldReplica| replica.hosts[0].load.get(demand.shape.scarcest_resource());
            here.sort_by_key(|replica| {
                (
                    old.exceeded(&[replica]).is_some(),
                    std::cmp::Reverse(frees(replica)),
                    price(replica, old),
                )
            });
            let (mut pending, mut gained, mut floor) = (Vec::new(), 0, 0);
            for replica in &here {
                self.vacate(&[replica], 1);
                pending.push(*replica);
                let gain = (self.slots(demand, task) - before).min(lacking) - gained;
                if let Some(each) = pending
                    .iter()
                    .map(|own| price(own, old))
                    .sum::<u64>()
                    .checked_div(gain)
                {
                    (gained, floor) = (gained + gain, each.max(floor));
                    steps.push(Step {
                        price: floor,
                        replicas: std::mem::take(&mut pending),
                    });
                }
            }
            self.vacate(&here, -1);
        }
        steps.sort_by_key(|step| step.price);
        steps
    }

    /// Counts them as gone, or with -1 as there again.
    pub fn vacate(&mut self, replicas: &[&OldReplica], times: i64) {
        for host in replicas.iter().flat_map(|replica| &replica.hosts) {
            self.take_on(&host.node, &host.load, -times, Hold::Trial);
        }
    }
}
