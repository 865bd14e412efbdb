//! The promises between clusters. They are judged by the true pools, which raygate is never told.

use std::time::Duration;

use super::thrift::setbacks;
use crate::claim::{Decision, Write};
use crate::ledger::LONGEST_SESSION;
use crate::model::terms::{Retry, Start};
use crate::model::time::Moment;
use crate::ray::cluster::Group;
use crate::sim::Checked;
use crate::sim::autoscaler::{AUTO, RESERVE};
use crate::sim::layout::{Occupant, Who, priority_of};
use crate::sim::pools::{Need, POOLS, Pool, ZONE};
use crate::sim::site::Site;
use crate::sim::world::{Weather, World};

/// Long enough for the decisions of every cluster.
pub const PROMPTLY: Duration = Duration::from_secs(5);

fn priority(site: &Site) -> i64 {
    priority_of(site.objects.cluster.groups[0].footprint.as_shape())
}

fn created(site: &Site) -> Moment {
    site.objects.cluster.meta.created
}

pub fn in_zone(site: &Site, zone: &'static str) -> Vec<Need> {
    let zone = Some(zone).filter(|zone| !zone.is_empty());
    site.needs()
        .into_iter()
        .map(|need| Need { zone, ..need })
        .collect()
}

fn amount(site: &Site, pool: Pool) -> i64 {
    let needs = site.needs().into_iter().filter(|need| need.pool == pool);
    needs.map(|need| pool.amount_in(need.load)).sum()
}

fn are_rivals(first: &Site, second: &Site) -> bool {
    POOLS[1..]
        .iter()
        .any(|pool| amount(first, *pool) > 0 && amount(second, *pool) > 0)
}

/// Whether it has all its pods, and so wants nodes.
pub fn waits_for_nodes(site: &Site) -> bool {
    site.is_held() && site.objects.pods.len() as u64 == site.objects.cluster.pods()
}

/// Whether it would fit in that zone, and under the quota, once all that end have ended.
fn can_start_in(zone: &'static str, site: &Site, world: &World) -> bool {
    let stays =
        |other: &Site| other.lifetime.is_none() && other.name != site.name && !other.is_held();
    let mut layout = world.layout(|occupant| {
        matches!(occupant.who, Who::Pod(id, _) if stays(&world.sites[id]))
            || (occupant.priority < 0 && !displaces_balloons(site, world))
    });
    let staying = world.sites.iter().filter(|other| stays(other));
    for other in staying.clone() {
        let unbound = other.objects.live_pods().filter(|pod| pod.node.is_none());
        layout.place_all(
            &unbound
                .map(|pod| Need::of(pod.footprint.as_shape()))
                .collect::<Vec<_>>(),
        );
    }
    let used: i64 = staying.map(|other| amount(other, Pool::Gpu)).sum();
    let needed = amount(site, Pool::Gpu);
    world
        .env
        .quota
        .is_none_or(|hard| needed == 0 || used + needed <= hard)
        && layout.place_all(&in_zone(site, zone))
}

/// Only a placeholder can, of a pod that preempts.
pub fn displaces_balloons(site: &Site, world: &World) -> bool {
    let preempts = priority(site) == 0 || (priority(site) == 2 && world.env.urgent_preempts);
    preempts && [RESERVE, AUTO].contains(&&*site.terms().unwrap().classes[0].name)
}

/// No loop may buy nodes without end, and that promise comes first.
fn has_bought_enough(site: &Site) -> bool {
    setbacks(site) >= Retry::default().paid_limit as usize
}

/// After a purchase in vain it rests, until the nodes have gone.
fn may_rest(site: &Site) -> bool {
    site.notes
        .purchases
        .iter()
        .any(|purchase| purchase.pool != Pool::Cpu)
}

/// Whether `first` waits, and `second` must not pass it. `in_doubt` settles those of the same second.
pub fn comes_before(first: &Site, second: &Site, now: Moment, in_doubt: bool) -> bool {
    let age = |site: &Site| created(site).whole_seconds();
    let is_older = if first.key().namespace == second.key().namespace {
        age(first) < age(second)
            || (in_doubt
                && (age(first) == age(second)
                    || first.notes.whole_since <= second.notes.whole_since))
    } else {
        in_doubt
    };
    let since = first
        .notes
        .whole_since
        .filter(|_| !in_doubt)
        .map_or(created(first), |since| since + Duration::from_secs(1));
    let is_overdue = is_older && since + first.terms().unwrap().overtake_for <= now;
    waits_for_nodes(first)
        && are_rivals(first, second)
        && (priority(first) > priority(second)
            || (priority(first) == priority(second) && is_overdue))
}

/// Whether `first` runs, and waits for workers that may come before those of `second`.
pub fn grows_before(first: &Site, second: &Site) -> bool {
    let waits = !first.is_held() && first.objects.live_pods().any(|pod| pod.is_gated());
    waits && are_rivals(first, second) && priority(first) >= priority(second)
}

/// A cluster that holds nothing does not ask for room that one before it needs.
pub fn on_asking(world: &World, id: usize, decision: &Decision) -> Checked {
    let (asker, now) = (&world.sites[id], world.env.now);
    let mut requests = asker.objects.requests.iter();
    let has_begun = !asker.objects.placeholders.is_empty()
        || requests.any(|request| request.answer.is_pending() || request.answer.was_granted());
    let zone = decision
        .writes
        .iter()
        .find_map(|write| zone_asked_in(write, decision, asker));
    let Some(zone) = zone.filter(|_| !has_begun && asker.is_held()) else {
        return Ok(());
    };
    let zone = world
        .env
        .zones()
        .iter()
        .find(|known| **known == zone)
        .unwrap();
    let earlier = world
        .sites
        .iter()
        .filter(|other| other.name != asker.name && other.notes.whole_since.is_some());
    let earlier: Vec<&Site> = earlier
        .filter(|other| comes_before(other, asker, now, false) && can_start_in(zone, other, world))
        .collect();
    // Room is collected for one at a time.
    let is_passed = |other: &&Site| {
        let may_give_way = has_bought_enough(other)
            || may_rest(other)
            || is_beside_endless_work(other, world)
            || !fits_beside_deployments(zone, other, world);
        let has_room_elsewhere = world
            .env
            .zones()
            .iter()
            .any(|own| own != zone && can_start_in(own, other, world));
        let mut rest = world
            .sites
            .iter()
            .filter(|rival| rival.name != other.name && rival.name != asker.name);
        let is_first = !rest.any(|rival| {
            comes_before(rival, other, now, true) && priority(rival) == priority(other)
        });
        is_first
            && !may_give_way
            && !has_room_elsewhere
            && other.objects.placeholders.is_empty()
            && !has_booked_what_both_need(other, asker)
            && !awaits_another_zone(zone, other)
            && !both_fit_in_the_end(zone, other, asker, world)
            && !needs_only_other_nodes(zone, other, asker, world)
    };
    earlier.into_iter().find(is_passed).map_or(Ok(()), |other| {
        Err(format!(
            "fair: {} asks, and {} comes before it",
            asker.name, other.name
        ))
    })
}

/// Whether the autoscaler has granted `first` all its pods in the pools that they compete for.
fn has_booked_what_both_need(first: &Site, second: &Site) -> bool {
    let booked: Vec<Need> = first
        .granted()
        .flat_map(|request| first.needs_of(request))
        .collect();
    let pods = |needs: &[Need], pool: Pool| needs.iter().filter(|need| need.pool == pool).count();
    let mut shared = POOLS[1..].iter().filter(|pool| amount(second, **pool) > 0);
    shared.all(|pool| pods(&booked, *pool) >= pods(&first.needs(), *pool))
}

/// Until it has its answer there, nothing shows that it will need this zone.
fn awaits_another_zone(zone: &str, site: &Site) -> bool {
    let pending = site
        .objects
        .requests
        .iter()
        .filter(|request| request.answer.is_pending());
    pending
        .flat_map(|request| site.needs_of(request))
        .any(|need| need.zone.is_some_and(|own| own != zone))
}

/// Whether they would fit together, once all that end have ended. If not, the second is in the way of the first.
fn both_fit_in_the_end(zone: &'static str, first: &Site, second: &Site, world: &World) -> bool {
    let mut layout = world.layout(
        |occupant| matches!(occupant.who, Who::Pod(id, _) if world.sites[id].lifetime.is_none()),
    );
    layout.place_all(&[in_zone(first, zone), in_zone(second, zone)].concat())
}

/// Whether the second could start only on a new node, and the first needs none.
fn needs_only_other_nodes(zone: &'static str, first: &Site, second: &Site, world: &World) -> bool {
    let mut now = world.layout(|occupant| occupant.priority >= 0);
    let mut in_the_end = world.layout(
        |occupant| matches!(occupant.who, Who::Pod(id, _) if world.sites[id].lifetime.is_none()),
    );
    now.growth.fill(0);
    in_the_end.growth.fill(0);
    !now.place_all(&in_zone(second, zone)) && in_the_end.place_all(&in_zone(first, zone))
}

/// Nothing shows that a Deployment will end, so no room is collected under one.
fn fits_beside_deployments(zone: &'static str, site: &Site, world: &World) -> bool {
    let stays = |occupant: &Occupant| match occupant.who {
        Who::Pod(id, _) => world.sites[id].lifetime.is_none(),
        Who::Stranger(_) => occupant.priority >= 0,
        Who::Placeholder(..) => false,
    };
    world.layout(stays).place_all(&in_zone(site, zone))
}

/// Whether a rival has run for so long that it is no longer waited for.
fn is_beside_endless_work(site: &Site, world: &World) -> bool {
    let is_old = |other: &Site| {
        other
            .running_since
            .is_some_and(|since| since + LONGEST_SESSION <= world.env.now)
    };
    world
        .sites
        .iter()
        .any(|other| other.lifetime.is_some() && are_rivals(site, other) && is_old(other))
}

/// The zone in which this write asks for room, if it does.
fn zone_asked_in(write: &Write, decision: &Decision, site: &Site) -> Option<String> {
    match write {
        Write::CreatePlaceholders(new) => Some(
            new[0].body["spec"]["nodeSelector"][ZONE]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        ),
        Write::CreateRequest(new) => {
            let name = &new.pod_sets[0].0;
            let made = decision.writes.iter().find_map(|write| match write {
                Write::CreateTemplate(template) if template.name == *name => Some(&*template.shape),
                _ => None,
            });
            let shape = made.or(site.notes.template_shapes.get(name))?;
            Some(shape.node_selector.get(ZONE).cloned().unwrap_or_default())
        }
        _ => None,
    }
}

/// Nothing more will happen until `next`.
pub fn before_waiting(world: &mut World, next: Moment) -> Checked {
    quota_does_not_idle(world, next)?;
    super::giving_back::nothing_stays_stuck(world, next)?;
    super::upgrades::what_is_taken_is_used(world)?;
    if world.env.weather != Weather::Crowd {
        return Ok(());
    }
    super::causes::every_stated_cause_is_true(world)?;
    room_does_not_idle(world, next)
}

/// A start that the quota would admit whole is not left to KubeRay's backoff.
fn quota_does_not_idle(world: &World, next: Moment) -> Checked {
    let free = world
        .env
        .quota
        .map_or(i64::MAX, |hard| hard - world.env.quota_used);
    for site in world
        .sites
        .iter()
        .filter(|site| site.is_held() && site.objects.is_opted_in())
    {
        let is_asleep = site
            .kuberay_retries_at(&world.env)
            .is_some_and(|at| at <= next && world.env.now + PROMPTLY < at);
        let has_started = site.running_since.is_some()
            || has_its_minimum(site)
            || !site.objects.cluster.may_have_pods();
        let lacks = amount(site, Pool::Gpu) - site.objects.gpus();
        promise!(
            !is_asleep
                || has_started
                || lacks <= 0
                || lacks > free
                || site.is_refused(&world.env)
                || super::has_ended(&site.objects.lineage()),
            "prompt: there is quota for {}, and KubeRay sleeps",
            site.name
        );
    }
    Ok(())
}

/// Whether its policy lets it start with the pods that it has.
fn has_its_minimum(site: &Site) -> bool {
    let objects = &site.objects;
    let is_there = |group: &Group| {
        objects
            .live_pods()
            .filter(|pod| pod.group == group.name)
            .count() as u64
            >= group.min_pods
    };
    site.terms()
        .is_some_and(|terms| terms.start == Start::Minimum)
        && objects.cluster.groups.iter().all(is_there)
}

/// Whether it fits on the nodes that work, even if those that come before it had the pick of them.
/// Where no node says how many devices it has, or more nodes are needed, it is kept from all.
fn fits_beside_earlier(site: &Site, zone: &'static str, world: &World) -> bool {
    let mut free = world.layout_with_bookings(|occupant| {
        occupant.priority >= 0 || !displaces_balloons(site, world)
    });
    let others = world.sites.iter().filter(|other| other.name != site.name);
    let may_seem_to_fit = |other: &&Site| could_seem_to_start(other, world);
    // In a crowd, a cluster that runs waits only for replacements, and those come first.
    let is_earlier = |other: &&Site| {
        comes_before(other, site, world.env.now, true)
            || (!other.is_held() && are_rivals(other, site))
    };
    for other in others.filter(is_earlier).filter(may_seem_to_fit) {
        let gated = other.objects.live_pods().filter(|pod| pod.is_gated());
        let needs = gated.map(|pod| Need::of(pod.shape()));
        for need in needs.filter(|need| need.pool != Pool::Cpu) {
            let is_strict = other.terms().unwrap().overtake_for.is_zero() || need.pool == Pool::Dra;
            let own = |group: usize| {
                world.groups[group].suits(Need {
                    zone: Some(zone).filter(|zone| !zone.is_empty()),
                    ..need
                })
            };
            let emptiest = (0..free.bins.len())
                .filter(|bin| own(free.bins[*bin].0))
                .max_by_key(|bin| free.bins[*bin].1.devices);
            match emptiest {
                Some(_) if is_strict => free.bins.retain(|(group, _)| !own(*group)),
                Some(bin) => _ = free.bins.remove(bin),
                None => {}
            }
        }
    }
    free.growth.fill(0);
    free.place_all(&in_zone(site, zone))
}

/// Whether it is not known to be hopeless: nothing shows that a RayCluster never ends, nor how far a pool can grow.
fn could_seem_to_start(site: &Site, world: &World) -> bool {
    let lasts = |other: &Site| {
        let will_yield = super::has_ended(&other.objects.lineage())
            && other
                .terms()
                .is_some_and(|terms| terms.yield_after_finish.is_some());
        (other.objects.lineage().is_lasting() && !will_yield)
            || other
                .running_since
                .is_some_and(|since| since + LONGEST_SESSION < world.env.now)
    };
    let lasting =
        |occupant: &Occupant| matches!(occupant.who, Who::Pod(id, _) if lasts(&world.sites[id]));
    let is_busy = |occupant: &Occupant| {
        !lasting(occupant)
            && occupant.priority >= 0
            && site.needs().iter().any(|need| {
                need.pool != Pool::Cpu
                    && need.pool == world.groups[world.machine(occupant.node).unwrap().group].pool
            })
    };
    let awaits_its_answer = !site.objects.placeholders.is_empty()
        || site
            .objects
            .requests
            .iter()
            .any(|request| request.answer.is_pending());
    awaits_its_answer
        || world.occupants().iter().any(is_busy)
        || world
            .env
            .zones()
            .iter()
            .any(|zone| world.layout(lasting).place_all(&in_zone(site, zone)))
}

fn room_does_not_idle(world: &mut World, next: Moment) -> Checked {
    let now = world.env.now;
    let is_booting = world.machines.iter().any(|machine| !machine.is_up());
    let awaits_a_loop = world.next_loop.is_some() && !world.unanswered().is_empty();
    // No node says how many such devices it has. So one that tries a zone must await the answer there.
    let tries_a_zone = |site: &Site| {
        world.env.has_zones && amount(site, Pool::Dra) > 0 && !site.objects.placeholders.is_empty()
    };
    let is_overlooked = |site: &Site| {
        waits_for_nodes(site)
            && !tries_a_zone(site)
            && !is_booting
            && !awaits_a_loop
            && !has_bought_enough(site)
            && world
                .env
                .zones()
                .iter()
                .any(|zone| fits_beside_earlier(site, zone, world))
    };
    let overlooked: Vec<bool> = world.sites.iter().map(is_overlooked).collect();
    for (site, is_overlooked) in world.sites.iter_mut().zip(overlooked) {
        site.notes.whole_since =
            waits_for_nodes(site).then(|| site.notes.whole_since.unwrap_or(now));
        let since = &mut site.notes.overlooked_since;
        *since = is_overlooked.then(|| since.unwrap_or(now));
        promise!(
            since.is_none_or(|since| next <= since + PROMPTLY),
            "prompt: {} fits in room that idles",
            site.name
        );
    }
    Ok(())
}

pub fn who_could_start(world: &World) -> Option<&Site> {
    let mut waiting = world
        .sites
        .iter()
        .filter(|site| site.running_since.is_none() && !has_bought_enough(site));
    waiting.find(|site| {
        world
            .env
            .zones()
            .iter()
            .any(|zone| can_start_in(zone, site, world))
    })
}

pub fn everybody_starts(world: &World) -> Checked {
    who_could_start(world).map_or(Ok(()), |site| {
        Err(format!("fair: {} waits for ever", site.name))
    })
}
