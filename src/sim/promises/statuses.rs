//! What every stored status must satisfy.

use super::{cannot_use_nodes, placeholders, terms};
use crate::claim::Snapshot;
use crate::model::claim::Status;
use crate::model::condition::Condition;
use crate::model::pod_set::count_pods;
use crate::model::request::Request;
use crate::model::round::{Released, ReleasedRound};
use crate::model::terms::{ReleaseMode, Start, Terms, WhenExhausted};
use crate::ray::pod::Pod;
use crate::sim::autoscaler::{RESERVE, VENDOR};
use crate::sim::pools::{Pool, zone_of};
use crate::sim::promises::thrift::may_give_up;
use crate::sim::site::Site;
use crate::sim::{Checked, World};

pub fn on_status(
    world: &World,
    id: usize,
    view: &Snapshot,
    status: &Status,
    read_back: &Status,
) -> Checked {
    let site = &world.sites[id];
    promise!(
        status == read_back,
        "restartable: {status:?} is read back as {read_back:?}"
    );
    let conditions = &status.report.conditions;
    let says_nothing = |condition: &Condition| condition.why.message.is_empty();
    promise!(
        !conditions.iter().any(says_nothing),
        "never stuck in silence: a condition says nothing: {conditions:?}"
    );

    let before = view.claim.as_ref().unwrap().stored();
    if let Some(before) = before {
        every_purchase_is_counted(world, site, view, before, status)?;
        let is_unwinding = |round: &&ReleasedRound| matches!(round.state, Released::Unwinding(_));
        let was_unwinding = |round: &ReleasedRound| {
            before
                .state
                .released
                .iter()
                .filter(is_unwinding)
                .any(|old| old.id == round.id)
        };
        promise!(
            terms(view).is_some()
                || status
                    .state
                    .released
                    .iter()
                    .filter(is_unwinding)
                    .all(was_unwinding),
            "harmless: pods are given back while the policy is missing"
        );
    }
    for (old, new) in before
        .iter()
        .flat_map(|old| &old.report.conditions)
        .zip(conditions)
    {
        promise!(
            old.status != new.status || old.since == new.since,
            "thrifty: a write changes only a timestamp"
        );
    }
    for round in status.state.released.iter().filter(|round| {
        round.chosen().next().is_some()
            && !matches!(round.state, Released::Stalled(_) | Released::GivingBack(_))
    }) {
        let mut released_before = before.iter().flat_map(|old| &old.state.released);
        if !released_before.any(|old| old.id == round.id) {
            on_release(world, site, view, status, round)?;
        }
    }
    Ok(())
}

fn on_release(
    world: &World,
    site: &Site,
    view: &Snapshot,
    status: &Status,
    round: &ReleasedRound,
) -> Checked {
    promise!(
        !cannot_use_nodes(view),
        "thrifty: a cluster that cannot use nodes is released"
    );
    if let Released::Returning(returning) = &round.state {
        let most = site
            .notes
            .most_placed
            .get(&round.group)
            .copied()
            .unwrap_or_default();
        let returned = round.chosen().count();
        promise!(
            returned <= most,
            "held: {returned} pods return to {:?}, whose group had {most} on nodes",
            returning.home
        );
        return Ok(());
    }
    let terms = terms(view).ok_or("held: a round is released without terms")?;
    if round.requests.is_empty()
        && terms.when_exhausted == WhenExhausted::Release
        && may_give_up(site)
    {
        return Ok(());
    }
    stays_in_one_domain(site, view, terms, status, round)?;
    // A step of an upgrade has no grant. `upgrades` judges whether it gets its room.
    let is_of_upgrade = world.rollout.is_some()
        && view
            .verdicts
            .values()
            .any(|verdict| verdict.victims().is_some());
    if is_of_upgrade {
    } else if round.attempts.current.class == RESERVE {
        placeholders::on_release(world, view, terms, round)?;
    } else {
        has_room_for_its_pods(site, view, terms, round)?;
    }

    let is_together = terms
        .classes
        .iter()
        .all(|class| class.release == ReleaseMode::Together);
    let is_gang = view.live_pods().any(|pod| pod.footprint.gang.is_some());
    let may_be_smaller =
        terms.start == Start::Minimum && view.lineage.owners.is_empty() && !is_gang;
    if round.group.is_none() && (is_together || is_gang) {
        let chosen = status.state.chosen();
        for group in &view.lineage.cluster.groups {
            let out = view
                .live_pods()
                .filter(|pod| pod.group == group.name && !pod.is_held(&chosen));
            let out = out.count() as u64;
            let is_minimum = may_be_smaller && out >= group.min_pods;
            promise!(
                out >= group.pods || is_minimum,
                "held: the start is released without all of group {:?}",
                group.name
            );
        }
    }
    Ok(())
}

fn stays_in_one_domain(
    site: &Site,
    view: &Snapshot,
    terms: &Terms,
    status: &Status,
    round: &ReleasedRound,
) -> Checked {
    if terms.topology.is_none() {
        return Ok(());
    }
    let zone = round
        .attempts
        .current
        .domain
        .as_ref()
        .map(|domain| &domain.value);
    let records = round
        .requests
        .iter()
        .filter_map(|request| site.notes.requests.get(&request.name));
    let mut granted = records.flat_map(|record| &record.pod_sets);
    promise!(
        zone.is_some() && granted.all(|(shape, _)| zone_of(shape) == zone),
        "held: round {} is granted in another domain than its own",
        round.id
    );

    let unwinding = status
        .state
        .released
        .iter()
        .filter(|round| matches!(round.state, Released::Unwinding(_)));
    let failed: Vec<&String> = unwinding.map(|round| &round.id).collect();
    let staying = view
        .live_pods()
        .filter(|pod| pod.round.as_ref().is_none_or(|id| !failed.contains(&id)));
    let zones: Vec<&String> = staying
        .filter_map(|pod| zone_of(pod.footprint.as_shape()))
        .collect();
    promise!(
        zones.is_empty() || zones.iter().any(|other| Some(*other) == zone),
        "held: round {} leaves the domain of its cluster",
        round.id
    );
    Ok(())
}

fn has_room_for_its_pods(
    site: &Site,
    view: &Snapshot,
    terms: &Terms,
    round: &ReleasedRound,
) -> Checked {
    let records = || {
        round
            .requests
            .iter()
            .map(|request| &site.notes.requests[&request.name])
    };
    promise!(
        records().all(|record| record.granted_at.is_some()),
        "held: round {} is released before all its grants",
        round.id
    );

    let is_chosen = |pod: &Pod| round.chosen().any(|uid| uid == pod.short_uid());
    let chosen: Vec<_> = view.live_pods().filter(|pod| is_chosen(pod)).collect();
    let is_accelerated = view
        .lineage
        .cluster
        .groups
        .iter()
        .any(|group| group.footprint.as_shape().has_accelerators())
        || chosen
            .iter()
            .any(|pod| pod.footprint.as_shape().has_accelerators());
    for pod in &chosen {
        let shape = pod.footprint.as_shape();
        let needs_grant = match terms.managed_resources.first() {
            Some(managed) => !shape.resources.get(managed).is_zero(),
            None if round.attempts.current.class == VENDOR && is_accelerated => {
                shape.has_accelerators()
            }
            None => true,
        };
        let pod_sets = records().flat_map(|record| &record.pod_sets);
        let fitting = pod_sets.filter(|(asked, _)| asked.resources == shape.resources);
        let room: u32 = fitting.map(|(_, count)| count).sum();
        let alike = chosen
            .iter()
            .filter(|other| other.footprint.as_shape().resources == shape.resources)
            .count();
        promise!(
            !needs_grant || alike <= room as usize,
            "held: {alike} pods like {} are released on grants for {room}",
            pod.meta.name
        );
    }
    Ok(())
}

/// A round that drops a grant for accelerators pays for it, unless an order or an edit resets its count.
fn every_purchase_is_counted(
    world: &World,
    site: &Site,
    view: &Snapshot,
    before: &Status,
    after: &Status,
) -> Checked {
    for old in &before.state.waiting {
        let Some(new) = after.state.waiting.iter().find(|new| new.id == old.id) else {
            continue;
        };
        let starts_afresh = old.basis != new.basis || before.state.orders != after.state.orders;
        if starts_afresh
            || after.state.releasing
            || terms(view).is_none_or(|terms| !terms.managed_resources.is_empty())
        {
            continue;
        }
        let is_counted = new.attempts.failures.paid > old.attempts.failures.paid
            || new.attempts.current.idle_purchases > old.attempts.current.idle_purchases;
        let (from, to) = (&old.attempts.current, &new.attempts.current);
        // An Event that the cache does not show yet leaves open for whom a node was bought.
        let is_seen = |request: &Request| {
            let mut own = view
                .placeholders
                .iter()
                .filter(|pod| pod.request == request.name);
            request.answer.was_granted()
                || (world.shows_nodes
                    && own.any(|pod| pod.notices.iter().any(|notice| notice.is_of_new_node)))
        };
        let pools_bought = |request: &Request| -> Vec<Pool> {
            let purchases = site
                .notes
                .purchases
                .iter()
                .filter(|purchase| purchase.request == request.name);
            purchases
                .filter(|purchase| {
                    is_seen(request) && !request.is_withdrawn && world.is_remembered(purchase)
                })
                .map(|purchase| purchase.pool)
                .collect()
        };
        let is_granted = |request: &Request| !pools_bought(request).is_empty();
        promise!(
            from.domain.is_none()
                || from.domain == to.domain
                || !old.requests().iter().any(is_granted)
                || new.attempts.failures.paid > 0,
            "thrifty: nodes are left in a domain, and nothing is counted: {:?}",
            (&new.state, &new.why)
        );
        for request in old.requests() {
            // A scale-up that a refusal halves goes on to use the nodes.
            let is_halved = request.class == RESERVE
                && !new.is_start()
                && count_pods(&new.pod_sets) < count_pods(&old.pod_sets);
            let was_bought =
                !is_halved && pools_bought(request).iter().any(|pool| *pool != Pool::Cpu);
            let is_kept = after.state.requests().any(|kept| kept.name == request.name);
            promise!(
                !was_bought || is_kept || is_counted,
                "thrifty: {} was bought and dropped, and is not counted: {:?}",
                request.name,
                after.report.summary
            );
        }
    }
    Ok(())
}
