//! What an upgrade may take from the cluster that it replaces.

use std::collections::BTreeMap;

use crate::model::resources::Resources;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OldCluster {
    pub replicas: Vec<OldReplica>,
    /// That of `maxUnavailable` is the first.
    pub allowances: Vec<Allowance>,
    /// By group, the workers that it has no use for. So many cost nothing of `maxUnavailable`.
    pub surplus: BTreeMap<String, u32>,
    /// Buying all has been refused, and the round asks only for what these would leave lacking.
    pub is_counted_on: bool,
}

/// The hosts of one replica. They go together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OldReplica {
    pub group: String,
    pub hosts: Vec<OldWorker>,
    /// What it would use up of each allowance.
    pub costs: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OldWorker {
    pub name: String,
    pub node: String,
    pub load: Resources,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowance {
    /// The name of a PodDisruptionBudget. `None` for `maxUnavailable`.
    pub budget: Option<String>,
    pub pods: u32,
}

impl OldCluster {
    /// The first allowance that these replicas would exceed, with what they would use of it.
    pub fn exceeded(&self, replicas: &[&OldReplica]) -> Option<(&Allowance, u32)> {
        let of_surplus = |(group, surplus): (&String, &u32)| {
            let own = replicas.iter().filter(|replica| replica.group == *group);
            own.map(|replica| replica.costs[0])
                .sum::<u32>()
                .min(*surplus)
        };
        let used = |position: usize| {
            let all: u32 = replicas.iter().map(|replica| replica.costs[position]).sum();
            let free = self
                .surplus
                .iter()
                .filter(|_| position == 0)
                .map(of_surplus);
            all - free.sum::<u32>()
        };
        let mut all = self
            .allowances
            .iter()
            .enumerate()
            .map(|(position, own)| (own, used(position)));
        all.find(|(allowance, used)| *used > allowance.pods)
    }

    pub fn allows_any(&self) -> bool {
        self.replicas
            .iter()
            .any(|replica| self.exceeded(&[replica]).is_none())
    }

    /// `None` unless these are the names of some of its replicas' hosts.
    pub fn named(&self, workers: &[String]) -> Option<Vec<&OldReplica>> {
        let is_named = |replica: &&OldReplica| {
            replica
                .hosts
                .iter()
                .all(|host| workers.contains(&host.name))
        };
        let replicas: Vec<&OldReplica> = self.replicas.iter().filter(is_named).collect();
        (names(&replicas).len() == workers.len()).then_some(replicas)
    }
}

pub fn names(replicas: &[&OldReplica]) -> Vec<String> {
    let hosts = replicas.iter().flat_map(|replica| &replica.hosts);
    hosts.map(|host| host.name.clone()).collect()
}
