//! What a cluster tells the planner, as it will be once the decision's writes are made.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::claim::decision::Write;
use crate::claim::observe::{Facts, is_committed, members, old_cluster, question, tally};
use crate::claim::step::{after_its_rest, current_plan, plan_in, unfailed};
use crate::claim::{Nomination, Succession};
use crate::ledger::Missing;
use crate::model::claim::State;
use crate::model::domain::Domain;
use crate::model::meta::Key;
use crate::model::pod_set::{PodSet, contested, count_pods, priority};
use crate::model::request::Request;
use crate::model::round::{Asking, Released, ReleasedRound, WaitingRound};
use crate::model::terms::Terms;
use crate::model::{Count, draw};
use crate::provision::{Plan, PlannedRequest, is_exact};
use crate::ray::cluster::Cluster;
use crate::ray::pod::Pod;
use crate::schedule::{Demand, Footing, Means, Pace, Rank, Want, Way};

pub fn wants(state: &State, writes: &[Write], facts: &Facts, terms: Option<&Terms>) -> Vec<Want> {
    let waiting = state.waiting.iter().filter_map(|round| {
        let resting = || {
            let want = of_waiting(
                &after_its_rest(round, terms?)?,
                state,
                writes,
                facts,
                terms?,
            )?;
            Some(Want {
                footing: Footing::Resting,
                ..want
            })
        };
        of_waiting(round, state, writes, facts, terms?).or_else(resting)
    });
    let released = state
        .released
        .iter()
        .filter_map(|round| of_released(round, writes, facts));
    waiting.chain(released).collect()
}

pub fn rank(round: &WaitingRound, state: &State, cluster: &Cluster) -> Rank {
    // Of a group's rounds, the first replace its lost pods, in whole replicas.
    let hosts = cluster
        .group(round.group.as_deref())
        .map_or(1, |group| group.hosts as usize);
    let mut lost = state.lost(round.group.as_ref()).next_multiple_of(hosts);
    let mut replaces = |other: &WaitingRound| draw(&mut lost, count_pods(&other.pod_sets));
    let earlier = state
        .waiting
        .iter()
        .take_while(|other| other.id != round.id);
    earlier
        .filter(|other| other.group == round.group)
        .for_each(|other| _ = replaces(other));
    let began = if round.is_start() {
        state.queued_at.unwrap_or(cluster.meta.created)
    } else {
        round.opened_at
    };
    Rank {
        urgency: Reverse((replaces(round), priority(&round.pod_sets))),
        age: (began, cluster.meta.created),
    }
}

/// `None` if the round cannot ask.
fn of_waiting(
    round: &WaitingRound,
    state: &State,
    writes: &[Write],
    facts: &Facts,
    terms: &Terms,
) -> Option<Want> {
    let asking = round
        .asking()
        .filter(|asking| round.short_since.is_none() || asking.open().next().is_some())?;
    let plan = current_plan(round, terms)
        .filter(|plan| !plan.requests.is_empty() && !plan.is_left_to_a_queue(asking))?;
    let means = plan.means(round, &facts.snapshot.reaches, terms);
    let way = |domain: Option<&Domain>| {
        let demands = demands(&plan_in(domain, round, terms)?, round, &means, facts, terms);
        let refusal = round.attempts.current.refusal_in(domain).cloned();
        Some(Way {
            domain: domain.cloned(),
            demands,
            refusal,
        })
    };

    let mut present = way(round.attempts.current.domain.as_ref())?;
    count_progress(&mut present.demands, asking, round, writes, facts);
    let renewals = unasked_renewals(round, asking, &plan);
    for demand in &mut present.demands {
        demand.is_asked_last = !demand.is_contested && renewals.contains(&demand.shape_id);
    }
    let is_committed = is_committed(asking, &round.pod_sets, &plan, facts);
    let competes = !present.contested().all(Demand::is_promised) && means.pace != Pace::Queued;
    let footing = match asking.open().map(|request| request.asked_at).max() {
        Some(since) if is_committed && competes => Footing::HalfWay(since),
        _ if is_committed => Footing::Committed,
        _ if facts.snapshot.refusal.is_some() => Footing::Stalled,
        Some(since) => Footing::Asking(since),
        None => Footing::Waiting,
    };
    let mut ways = vec![present];
    if is_committed {
        ways[0]
            .refusal
            .take_if(|_| asking.refused().next().is_none());
    } else {
        let domains = unfailed(
            round,
            terms.classes.get(round.attempts.current.position)?,
            facts,
            terms,
        );
        let others = domains
            .into_iter()
            .filter(|domain| round.attempts.current.domain.as_ref() != Some(domain));
        ways.extend(others.filter_map(|domain| way(Some(domain))));
    }
    if asking.open().next().is_none() {
        let listed = |way: &Way| {
            terms
                .domains
                .iter()
                .position(|domain| way.domain.as_ref() == Some(domain))
        };
        ways.sort_by_key(|way| {
            (
                way.refusal.as_ref().map(|refusal| refusal.repeat_at),
                listed(way),
            )
        });
    }

    let workers = facts.live_pods().filter(|pod| !pod.is_head());
    let is_spread = facts.lineage.service().is_some() && facts.cluster.pods() > 2;
    Some(Want {
        cluster: Key::of(&facts.cluster.meta),
        question: question(round.attempts.current.class_key.as_ref(), round),
        rank: rank(round, state, facts.cluster),
        opened_at: round.opened_at,
        overtake_for: terms.overtake_for,
        has_evicted: asking.evicts_work(),
        service_nodes: is_spread.then(|| workers.filter_map(|pod| pod.node.clone()).collect()),
        old_cluster: Succession::of_new(facts.snapshot, Some(state))
            .and_then(|succession| old_cluster::offered_to(round, &succession, facts, terms)),
        footing,
        means,
        ways,
    })
}

/// Their shapes. Empty if all the round's requests are renewals, since those are made together.
fn unasked_renewals(round: &WaitingRound, asking: &Asking, plan: &Plan) -> Vec<String> {
    let is_renewal =
        |planned: &&PlannedRequest| round.attempts.renewals.contains(&planned.fingerprint);
    let (mut renewals, others): (Vec<_>, Vec<_>) = plan.requests.iter().partition(is_renewal);
    renewals.retain(|planned| {
        !others.is_empty()
            && asking
                .open()
                .all(|request| request.fingerprint != planned.fingerprint)
    });
    renewals
        .into_iter()
        .flat_map(PlannedRequest::shape_ids)
        .collect()
}

fn demands(
    plan: &Plan,
    round: &WaitingRound,
    means: &Means,
    facts: &Facts,
    terms: &Terms,
) -> Vec<Demand> {
    let has_accelerators = plan.requests.iter().any(|planned| planned.has_accelerators);
    let head = facts
        .cluster
        .group(None)
        .map(|head| &head.shape().resources);
    // After placeholders have failed it may well not start, so it evicts no work.
    let ceiling = if round.attempts.have_placeholders_failed() {
        0
    } else {
        i64::MAX
    };
    let demand = |set: &PodSet| {
        let volumes = set
            .shape
            .reaches(&facts.snapshot.reaches)
            .map(|reach| reach.nodes.clone());
        let may_evict =
            means.has_placeholders && means.is_exact && terms.priorities.preempts(&set.shape);
        Demand {
            is_contested: !has_accelerators || terms.accelerators.are_in(&set.shape),
            is_head: round.is_start() && set.count == 1 && head == Some(&set.shape.resources),
            count: round.all_of(set),
            evicts_below: may_evict.then(|| set.shape.priority().min(ceiling)),
            ..Demand::new(set, &facts.cluster.meta.namespace, volumes.collect())
        }
    };
    let mut demands: Vec<Demand> = plan.pod_sets().map(demand).collect();
    demands.sort_by_cached_key(|demand| Reverse(demand.shape.resources.size()));
    demands
}

fn count_progress(
    demands: &mut [Demand],
    asking: &Asking,
    round: &WaitingRound,
    writes: &[Write],
    facts: &Facts,
) {
    for request in asking.open() {
        let placeholders = tally(request, &round.pod_sets, facts).useful;
        for demand in demands
            .iter_mut()
            .filter(|demand| request.shape_ids.contains(&demand.shape_id))
        {
            let spared = round.spared(&demand.shape_id);
            demand.promised = if request.is_booking() {
                demand.count - spared
            } else {
                0
            };
            for pod in placeholders
                .iter()
                .filter(|pod| pod.shape_id == demand.shape_id)
            {
                match (&pod.node, &pod.pinned_to) {
                    (Some(node), _) => demand.held.push(node.clone()),
                    (None, Some(node)) => demand.pinned.push(node.clone()),
                    (None, None) => demand.promised += u32::from(pod.is_promised()),
                }
            }
            let new = writes
                .iter()
                .flat_map(Write::new_placeholders)
                .filter(|new| new.request == request.name && new.shape_id == demand.shape_id);
            demand
                .pinned
                .extend(new.filter_map(|new| new.pinned_to.clone()));
            demand.held.sort_unstable();
            demand.pinned.sort_unstable();
        }
    }
}

/// `None` once the ledger shows all its pods, and the autoscaler no longer counts them twice.
fn of_released(round: &ReleasedRound, writes: &[Write], facts: &Facts) -> Option<Want> {
    let (footing, placement) = match &round.state {
        Released::Placing(_) if round.requests.iter().any(Request::takes_shared_room) => {
            (Footing::Committed, None)
        }
        Released::Returning(returning) if returning.home.lease.is_none() => {
            (Footing::Returning, Some(&returning.home.placement))
        }
        _ => return None,
    };
    let members = members(round, facts)
        .into_iter()
        .filter(|pod| pod.node.is_none());
    let mut homeless: BTreeMap<&str, Option<&Nomination>> =
        members.map(|pod| (pod.short_uid(), None)).collect();
    for nomination in writes.iter().flat_map(Write::nominations) {
        homeless
            .entry(nomination.pod.short_uid())
            .and_modify(|own| *own = Some(nomination));
    }
    if homeless.is_empty() && !round.requests.iter().any(Request::is_booking) {
        return None;
    }
    let (chosen, domain) = (round.chosen_pods()?, round.attempts.current.domain.clone());
    let demand = |set: &PodSet| {
        let request = round.requests.iter().find(|request| request.covers(set));
        let mut set = set.clone();
        let additions = placement.or(request.map(|request| &request.additions))?;
        set.shape
            .node_selector
            .extend(additions.node_selector.clone());
        set.shape.tolerate(&additions.tolerations);
        let nodes: Vec<Option<&Nomination>> = chosen
            .of(&set.shape_id)
            .filter_map(|uid| homeless.get(uid).copied())
            .collect();
        let nominated = nodes
            .iter()
            .flatten()
            .filter_map(|own| Some((own.node.clone()?, Key::of(&own.pod.meta))));
        let (pinned, nominees) = nominated.unzip();
        let mut demand = Demand {
            is_contested: contested(&round.pod_sets).any(|other| other.shape_id == set.shape_id),
            pinned,
            nominees,
            arrived: set.count.saturating_sub(nodes.len().to_count()),
            ..Demand::new(&set, &facts.cluster.meta.namespace, Vec::new())
        };
        demand.promised = demand.unseated();
        Some(demand)
    };
    let mut demands: Vec<Demand> = round.pod_sets.iter().filter_map(demand).collect();
    demands.sort_by_cached_key(|demand| Reverse(demand.shape.resources.size()));
    Some(Want {
        cluster: Key::of(&facts.cluster.meta),
        question: round.id.clone(),
        opened_at: round.opened_at,
        footing,
        means: Means {
            is_exact: is_exact(&round.pod_sets, &facts.snapshot.reaches),
            ..Means::default()
        },
        ways: vec![Way {
            domain,
            demands,
            refusal: None,
        }],
        ..Want::default()
    })
}

/// By group, how many pods have had a node and have none now.
pub fn missing(state: &State, facts: &Facts) -> Missing {
    // The pods of these rounds have no home yet, and would hide one that is lost.
    let placing: Vec<&String> = state.placing().map(|round| &round.id).collect();
    let is_new = |pod: &Pod| pod.round.as_ref().is_some_and(|id| placing.contains(&id));
    let mut missing = Missing::new();
    for home in &state.homes {
        *missing.entry(home.group.clone()).or_default() += home.pods as usize;
    }
    // A group whose replacements could not go back asks for them, as the first in the queue.
    missing.retain(|group, _| {
        let has_all_pods = facts.cluster.group(group.as_deref()).is_some_and(|own| {
            facts.live_pods().filter(|pod| pod.group == *group).count() as u64 >= own.pods
        });
        !has_all_pods || !state.has_had_to_ask(group.as_ref())
    });
    // The upgrade itself holds the room of the workers that it has taken.
    for taken in facts.taker().iter().flat_map(|taker| &taker.upgrade.taken) {
        missing
            .entry(Some(taken.group.clone()))
            .and_modify(|count| *count = count.saturating_sub(1));
    }
    for pod in facts
        .live_pods()
        .filter(|pod| pod.holds_node() && !is_new(pod))
    {
        if let Some(count) = missing.get_mut(&pod.group) {
            *count = count.saturating_sub(1);
        }
    }
    missing
}
