//! What a waiting cluster is told is true of the world. The check reads the message, as its owner would.

use super::queue::{comes_before, displaces_balloons, waits_for_nodes};
use crate::ledger::LONGEST_SESSION;
use crate::sim::Checked;
use crate::sim::layout::{Occupant, Who};
use crate::sim::pools::Pool;
use crate::sim::promises::queue::grows_before;
use crate::sim::site::Site;
use crate::sim::world::World;

fn number_before(message: &str, words: &str) -> Option<i64> {
    message
        .split_once(words)?
        .0
        .rsplit(' ')
        .next()?
        .parse()
        .ok()
}

fn number_after(message: &str, words: &str) -> Option<i64> {
    message
        .split_once(words)?
        .1
        .split([' ', '.'])
        .next()?
        .parse()
        .ok()
}

/// While room is on its way to some cluster, the world does not show whose it is.
pub fn every_stated_cause_is_true(world: &World) -> Checked {
    let is_under_way = |site: &Site| {
        let mut requests = site.objects.requests.iter();
        !site.objects.placeholders.is_empty()
            || requests.any(|request| request.answer.is_pending() || request.answer.was_granted())
            || site
                .objects
                .live_pods()
                .any(|pod| !pod.is_gated() && !pod.is_placed())
    };
    if world.sites.iter().any(is_under_way) || world.machines.iter().any(|machine| !machine.is_up())
    {
        return Ok(());
    }
    for site in world.sites.iter().filter(|site| waits_for_nodes(site)) {
        let message = site
            .objects
            .status()
            .map_or("", |status| &status.report.summary.message);
        if let Some((_, finding)) = message.split_once("It needs ") {
            promise!(
                is_true(finding, site, world),
                "never stuck in silence: {} is told what is untrue: {finding}",
                site.name
            );
        }
    }
    Ok(())
}

fn is_true(finding: &str, site: &Site, world: &World) -> bool {
    if finding.contains("being collected") {
        let mut others = world.sites.iter().filter(|other| other.name != site.name);
        return others.any(|other| {
            comes_before(other, site, world.env.now, true) || grows_before(other, site)
        });
    }
    let needs = finding.split(". ").next().unwrap();
    let pool = [Pool::Gpu, Pool::Tpu]
        .into_iter()
        .find(|pool| needs.contains(pool.resource()));
    let Some(pool) = pool else { return true };
    let zone = needs.split_once('=').map_or("", |(_, zone)| zone);
    let own: Vec<_> = site
        .needs()
        .into_iter()
        .filter(|need| need.pool == pool)
        .collect();
    let (each, pods) = (own[0].load.devices, i64::try_from(own.len()).unwrap());

    // On each node that suits it, what these occupants leave.
    let left_by = |counts: &dyn Fn(&Occupant) -> bool| -> Vec<i64> {
        let bins = world.layout(counts).bins.into_iter();
        let suited = bins.filter(|(group, _)| {
            (world.groups[*group].pool, world.groups[*group].zone) == (pool, zone)
        });
        suited.map(|(_, free)| free.devices).collect()
    };
    let slots = |nodes: &[i64]| nodes.iter().map(|free| free / each).sum::<i64>();
    let is_in_the_way =
        |occupant: &Occupant| occupant.priority >= 0 || !displaces_balloons(site, world);
    let (empty, free) = (left_by(&|_| false), left_by(&is_in_the_way));
    let held_by = |holds: &dyn Fn(&Occupant) -> bool| {
        empty.iter().sum::<i64>() - left_by(holds).iter().sum::<i64>()
    };
    let has_ended = |occupant: &Occupant| matches!(occupant.who, Who::Pod(id, _) if super::has_ended(&world.sites[id].objects.lineage()));
    let lasts = |occupant: &Occupant| match occupant.who {
        Who::Pod(id, position) => {
            let (objects, now) = (&world.sites[id].objects, world.env.now);
            let is_old = objects.owner.is_none()
                && objects.pods[position]
                    .started
                    .is_some_and(|at| at + LONGEST_SESSION <= now);
            objects.lineage().service().is_some() || is_old
        }
        Who::Stranger(position) => {
            is_in_the_way(occupant) && world.strangers[position].ends_at.is_none()
        }
        Who::Placeholder(..) => false,
    };

    let is_right = |stated: Option<i64>, truth: i64| stated.is_none_or(|number| number == truth);
    // A domain that is too small is no cause while another is large enough.
    let is_large_enough = |zone: &&str| {
        let bins = world.layout(|_| false).bins.into_iter();
        let suited = bins.filter(|(group, _)| {
            (world.groups[*group].pool, world.groups[*group].zone) == (pool, zone)
        });
        suited.map(|(_, free)| free.devices / each).sum::<i64>() >= pods
    };
    let has_one_pool = site
        .needs()
        .iter()
        .all(|need| [pool, Pool::Cpu].contains(&need.pool));
    let could_fit = if has_one_pool {
        world.env.zones().iter().any(is_large_enough)
    } else {
        slots(&empty) >= pods
    };
    let is_too_small = finding.contains("too small") || finding.contains("largest node");
    slots(&free) < pods
        && is_too_small == (slots(&empty) < pods)
        && !(is_too_small && could_fit)
        && is_right(
            number_after(finding, "that suits it has "),
            empty.iter().copied().max().unwrap_or(0),
        )
        && is_right(number_after(finding, "take only "), slots(&empty))
        && is_right(number_before(finding, " are free"), free.iter().sum())
        && is_right(number_after(finding, "The pool has "), free.iter().sum())
        && is_right(
            number_before(finding, " on one node"),
            free.iter().copied().max().unwrap_or(0),
        )
        && is_right(
            number_before(finding, " held by RayJobs"),
            held_by(&has_ended),
        )
        && is_right(
            number_before(finding, " held by Deployments"),
            held_by(&lasts),
        )
        && (!finding.contains("fragmented") || free.iter().sum::<i64>() >= each * pods)
        && (!finding.contains("running work")
            || slots(&left_by(&|one| has_ended(one) || lasts(one))) >= pods)
}
