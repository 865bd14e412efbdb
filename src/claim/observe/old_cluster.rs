//! What the new cluster of an upgrade may take from the old one.

use std::sync::Arc;

use super::Facts;
use super::replicas::whole_replicas;
use super::succession::Succession;
use crate::model::Count;
use crate::model::claim::State;
use crate::model::pod_set::contested;
use crate::model::request::Request;
use crate::model::round::WaitingRound;
use crate::model::terms::Terms;
use crate::ray::pod::Pod;
use crate::schedule::{Allowance, OldCluster, OldReplica, OldWorker};

/// `None` while the round may yet get its room otherwise, or an earlier step is under way.
pub fn offered_to(
    round: &WaitingRound,
    succession: &Succession,
    facts: &Facts,
    terms: &Terms,
) -> Option<OldCluster> {
    let (service, attempts) = (succession.service, &round.attempts);
    let is_for_workers =
        |request: &Request| contested(&round.pod_sets).any(|set| request.covers(set));
    let is_counted_on = !attempts.spared.is_empty();
    let awaits_answer = round.asking()?.open().any(is_for_workers) && !is_counted_on;
    let has_untried_class = terms
        .classes
        .get(attempts.current.position)?
        .timeout
        .is_some()
        && attempts.number() < terms.classes.len().to_count();
    let is_in_vain =
        !succession.stands() || service.is_rolling_back() || service.pending_failure.is_some();
    (!awaits_answer
        && !has_untried_class
        && !succession.is_taking()
        && !is_in_vain
        && is_the_whole_step(round, succession))
    .then(|| OldCluster {
        is_counted_on,
        ..old_cluster(succession, facts, terms)
    })
}

/// Whether it counts every pod that the cluster, or the group that grows, still lacks.
fn is_the_whole_step(round: &WaitingRound, succession: &Succession) -> bool {
    let chosen = succession.new_state.map(State::chosen).unwrap_or_default();
    let is_meant = |group: &Option<String>| round.is_start() || round.group == *group;
    let wanted: u64 = succession
        .new
        .groups
        .iter()
        .filter(|group| is_meant(&group.name))
        .map(|group| group.pods)
        .sum();
    let out = succession
        .new_pods()
        .filter(|pod| is_meant(&pod.group) && !pod.is_held(&chosen));
    let counted: u64 = round
        .pod_sets
        .iter()
        .map(|set| u64::from(round.all_of(set)))
        .sum();
    round.short_since.is_none() && out.count() as u64 + counted >= wanted
}

/// How many more available workers the old cluster could do without. `None` if it has too few already.
pub fn leeway(succession: &Succession, terms: &Terms) -> Option<u32> {
    let allowed = Some(terms.max_unavailable.of(succession.upgrade.full_size()))
        .filter(|count| *count > 0)?;
    allowed.checked_sub(succession.lacking(&[]))
}

fn old_cluster(succession: &Succession, facts: &Facts, terms: &Terms) -> OldCluster {
    let (budgets, leeway) = (&facts.snapshot.budgets, leeway(succession, terms));
    let covering = |pod: &Pod| -> Vec<&str> {
        let labels = &pod.shape().labels;
        let own = budgets.iter().filter(|(_, budget)| budget.covers(labels));
        own.map(|(name, _)| name.as_str()).collect()
    };
    let replica = |hosts: Vec<&Arc<Pod>>| {
        let count = |is_meant: &dyn Fn(&Pod) -> bool| {
            hosts.iter().map(|pod| u32::from(is_meant(pod))).sum()
        };
        let of_budgets = budgets
            .values()
            .map(|budget| count(&|pod| budget.covers(&pod.shape().labels)));
        let worker = |pod: &&Arc<Pod>| {
            let node = pod.node.clone().filter(|_| pod.holds_node())?;
            Some(OldWorker {
                name: pod.meta.name.clone(),
                node,
                load: pod.shape().load(),
            })
        };
        Some(OldReplica {
            hosts: hosts.iter().map(worker).collect::<Option<_>>()?,
            group: hosts.first()?.group.clone()?,
            costs: [count(&|pod| leeway.is_none() || pod.is_available())]
                .into_iter()
                .chain(of_budgets)
                .chain([count(&|pod| covering(pod).len() > 1)])
                .collect(),
        })
    };
    let (staying, mut replicas) = (succession.staying(), Vec::new());
    for group in &succession.old.groups {
        let own: Vec<&Arc<Pod>> = staying
            .iter()
            .copied()
            .filter(|pod| pod.group == group.name)
            .collect();
        // Without KubeRay's indexing, nothing shows which hosts belong together.
        if group.hosts == 1 || own.iter().all(|pod| pod.replica.is_some()) {
            replicas.extend(
                whole_replicas(own, &[], group.hosts as usize)
                    .into_iter()
                    .filter_map(replica),
            );
        }
    }
    let of_policy = Allowance {
        budget: None,
        pods: leeway.unwrap_or_default(),
    };
    let of_budgets = budgets.iter().map(|(name, budget)| Allowance {
        budget: Some(name.clone()),
        pods: budget.allowed,
    });
    // The API server evicts no pod that has two budgets.
    let overlap = staying
        .iter()
        .map(|pod| covering(pod))
        .find(|names| names.len() > 1);
    let of_overlap = Allowance {
        budget: Some(overlap.unwrap_or_default().join(", overlapping with ")),
        pods: 0,
    };
    let surplus = |(group, balance): (&str, i64)| {
        Some((group.to_owned(), leeway.and(balance.try_into().ok())?))
    };
    OldCluster {
        is_counted_on: false,
        replicas,
        surplus: succession
            .balances(&[])
            .into_iter()
            .filter_map(surplus)
            .collect(),
        allowances: [of_policy]
            .into_iter()
            .chain(of_budgets)
            .chain([of_overlap])
            .collect(),
    }
}
