//! Finds the fewest old workers without which a round fits.

use std::collections::BTreeMap;

use super::old_cluster::{OldCluster, OldReplica};
use super::pack::{Packer, Task};
use super::room::Hold;
use super::want::Demand;
use crate::model::resources::Resources;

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

impl Packer<'_> {
    /// `None` if it would not fit with all of them gone.
    pub fn victims<'o>(&mut self, old: &'o OldCluster, task: Task) -> Option<Vec<&'o OldReplica>> {
        let mut left: Vec<&OldReplica> = old.replicas.iter().collect();
        let mut victims = Vec::new();
        for demand in task.demands {
            let mut steps = self.steps(&left, old, demand, task).into_iter();
            while self.slots(demand, task) < (task.pods)(demand).into()
                && let Some(step) = steps.next()
            {
                self.vacate(&step.replicas, 1);
                left.retain(|replica| {
                    !step
                        .replicas
                        .iter()
                        .any(|gone| std::ptr::eq(*gone, *replica))
                });
                victims.extend(step.replicas);
            }
        }
        // Shapes that fit one by one may not fit together.
        if self.whole(task).is_none() {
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

    pub fn take_on(&mut self, node: &str, load: &Resources, times: i64, hold: Hold) {
        let survey = self.room.survey;
        if let Some(site) = survey.site(node) {
            let amounts: Vec<(usize, i64)> = survey.amounts(load).into_iter().enumerate().collect();
            self.room.take(site, &amounts, times, hold);
        }
    }
}
