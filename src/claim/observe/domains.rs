//! The domains that a cluster may use, and those in which a round may still ask.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Facts, being_deleted, members};
use crate::claim::explain;
use crate::ledger::Filter;
use crate::model::attempts::SkippedClass;
use crate::model::claim::State;
use crate::model::domain::{Domain, MAX_DOMAINS, Topology};
use crate::model::pod_set::PodSet;
use crate::model::reason::Explanation;
use crate::model::round::WaitingRound;
use crate::model::terms::{Class, Terms};

/// The terms with their `domains`.
pub fn with_domains<'t>(terms: &'t Terms, state: &State, facts: &Facts) -> Cow<'t, Terms> {
    let Some(topology) = &terms.topology else {
        return Cow::Borrowed(terms);
    };
    let mut domains = match settled(topology, state, facts) {
        Some(domain) => vec![domain],
        None => listed(topology, state, facts),
    };
    // Nothing shows where it runs. Its groups must not grow in different ones.
    if state.started.is_some() {
        domains.truncate(1);
    }
    Cow::Owned(Terms {
        domains,
        ..terms.clone()
    })
}

/// Where the cluster's released pods are, or are going.
pub fn settled(topology: &Topology, state: &State, facts: &Facts) -> Option<Domain> {
    let going = being_deleted(state, facts);
    let mut out: Vec<_> = facts.live_pods().collect();
    out.retain(|pod| !pod.is_gated() && !going.contains(pod.short_uid()));
    let mut selectors = out.iter().map(|pod| &pod.shape().node_selector);
    if let Some(value) = selectors.find_map(|selector| selector.get(&topology.key)) {
        return Some(topology.domain(value));
    }

    let chosen = state
        .placing()
        .filter(|round| !members(round, facts).is_empty())
        .filter_map(|round| round.attempts.current.domain.clone())
        .find(|domain| domain.key == topology.key);

    // It was running before it had a topology.
    out.sort_by_key(|pod| !pod.is_head());
    let mut nodes = out
        .iter()
        .filter_map(|pod| facts.snapshot.fleet.node(pod.node.as_deref()?));
    chosen.or_else(|| Some(topology.domain(nodes.find_map(|node| node.labels.get(&topology.key))?)))
}

fn listed(topology: &Topology, state: &State, facts: &Facts) -> Vec<Domain> {
    if !topology.values.is_empty() {
        return topology
            .values
            .iter()
            .map(|value| topology.domain(value))
            .collect();
    }
    let nodes = facts.snapshot.fleet.all_nodes();
    let mut values: BTreeSet<&String> = nodes
        .filter_map(|node| node.labels.get(&topology.key))
        .collect();
    // Its last node may go while a start asks there.
    let asking = state
        .waiting_start()
        .filter(|round| !round.requests().is_empty());
    let present = asking.and_then(|round| round.attempts.current.domain.as_ref());
    values.extend(
        present
            .filter(|own| own.key == topology.key)
            .map(|own| &own.value),
    );
    values
        .into_iter()
        .map(|value| topology.domain(value))
        .collect()
}

/// Why there is no list of domains to go through.
pub fn why_no_domain(terms: &Terms) -> Option<Explanation> {
    let key = &terms.topology.as_ref()?.key;
    match terms.domains.len() {
        0 => Some(explain::no_domain(key)),
        1..=MAX_DOMAINS => None,
        count => Some(explain::too_many_domains(key, count)),
    }
}

/// Those that neither the class nor any pod or volume of the round rules out.
pub fn suitable<'t>(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &'t Terms,
) -> Vec<&'t Domain> {
    let suits = |domain: &&Domain| {
        let allows = |set: &PodSet| {
            let volumes = set
                .shape
                .reaches(&facts.snapshot.reaches)
                .map(|reach| &reach.nodes);
            Filter::of(&set.shape).and(volumes).allows(domain)
        };
        class.allows(domain) && round.pod_sets.iter().all(allows)
    };
    terms.domains.iter().filter(suits).collect()
}

pub fn skip_of<'r>(
    round: &'r WaitingRound,
    class: &Class,
    domain: Option<&Domain>,
) -> Option<&'r SkippedClass> {
    let key = SkippedClass::key_of(&class.key(), domain);
    let mut skipped = round.attempts.failures.skipped.iter();
    skipped.find(|skip| skip.class_key == key)
}

/// Those in which the round may ask under that class.
pub fn open_domains<'t>(
    round: &WaitingRound,
    class: &Class,
    facts: &Facts,
    terms: &'t Terms,
) -> Vec<&'t Domain> {
    let mut open = suitable(round, class, facts, terms);
    open.retain(|domain| skip_of(round, class, Some(domain)).is_none());
    open
}
