//! The promises between clusters. They are judged by the true pools, which raygate is never told.

use std::time::Duration;

use crate::decide::{Decision, Write};
use crate::model::round::WaitingRound;
use crate::model::terms::Retry;
use crate::model::time::Moment;
use crate::sim::Checked;
use crate::sim::room::{Room, zone_of};
use crate::sim::shapes::footprint;
use crate::sim::site::Site;
use crate::sim::world::World;

/// Longer than any wait for an answer or for a rival's placeholders.
const PROMPTLY: Duration = Duration::from_mins(4);

fn need(site: &Site) -> Room {
    let groups = site.objects.cluster.groups.iter();
    groups
        .map(|group| Room::of(footprint(group).as_shape(), group.pods))
        .sum()
}

fn priority(site: &Site) -> i64 {
    footprint(&site.objects.cluster.groups[0])
        .as_shape()
        .priority()
}

fn start(site: &Site) -> Option<&WaitingRound> {
    site.objects.status()?.state.waiting_start()
}

/// What it needs, in each zone that it could have.
fn options(site: &Site, world: &World) -> impl Iterator<Item = Room> {
    world
        .env
        .zones()
        .iter()
        .map(|zone| need(site).in_zone(zone))
}

/// Whether it would fit there once all that end have ended.
fn can_start_in(room: Room, site: &Site, world: &World) -> bool {
    let staying = world
        .sites
        .iter()
        .filter(|other| other.lifetime.is_none() && other.name != site.name);
    let released = staying.filter_map(|other| {
        let state = &other.objects.status()?.state;
        state.started.as_ref()?;
        let mut zones = other
            .objects
            .pods
            .iter()
            .filter_map(|pod| zone_of(pod.footprint.as_shape()));
        Some(need(other).in_zone(zones.next().map_or("", String::as_str)))
    });
    room.fits(released.sum(), world.pools)
}

/// No loop may buy nodes without end, and that promise comes first.
fn has_bought_enough(site: &Site) -> bool {
    start(site)
        .is_some_and(|round| round.attempts.current.idle_purchases >= Retry::default().paid_limit)
}

fn gives_way(site: &Site) -> bool {
    start(site).is_some_and(|round| round.attempts.turns.paused_until.is_some())
}

/// Whether `first` waits, and `second` must not pass it. `in_doubt` settles those of the same second.
fn comes_before(first: &Site, second: &Site, now: Moment, in_doubt: bool) -> bool {
    let Some(round) = start(first).filter(|round| round.asking().is_some()) else {
        return false;
    };
    let policy = first.objects.policy.as_deref().unwrap().as_ref().unwrap();
    let age = |site: &Site| site.objects.cluster.meta.created.whole_seconds();
    let is_overdue = (age(first) < age(second) || (in_doubt && age(first) == age(second)))
        && round.opened_at + policy.terms.overtake_for <= now;
    need(first).is_rival_of(need(second))
        && !gives_way(first)
        && (priority(first) > priority(second)
            || (priority(first) == priority(second) && is_overdue))
}

/// A cluster that holds nothing does not ask past one that comes before it and could start.
pub fn on_asking(world: &World, id: usize, decision: &Decision) -> Checked {
    let asker = &world.sites[id];
    let asks = |write: &Write| {
        matches!(
            write,
            Write::CreateRequest(_) | Write::CreatePlaceholders(_)
        )
    };
    let asked = decision
        .status
        .as_ref()
        .and_then(|status| status.state.waiting_start());
    let domain = asked
        .or(start(asker))
        .and_then(|round| round.attempts.current.domain.as_ref());
    let zone = domain.map_or("", |domain| &domain.value);
    let has_begun = |site: &Site| {
        let mut requests = start(site).into_iter().flat_map(WaitingRound::requests);
        requests.any(|request| request.answer.is_pending() || request.answer.was_granted())
    };
    if !decision.writes.iter().any(asks) || has_begun(asker) {
        return Ok(());
    }
    // A cluster gives way together with an earlier rival that is no larger.
    let follows_suit = |site: &Site| {
        let mut others = world.sites.iter().filter(|other| gives_way(other));
        others.any(|other| {
            priority(other) == priority(site) && need(other).fits(Room::default(), need(site))
        })
    };
    for other in world.sites.iter().filter(|other| other.name != asker.name) {
        let is_passed = comes_before(other, asker, world.env.now, false)
            && other.objects.placeholders.is_empty();
        promise!(
            !is_passed
                || !can_start_in(need(other).in_zone(zone), other, world)
                || follows_suit(other),
            "fair: {} asks, and {} comes before it",
            asker.name,
            other.name
        );
    }
    Ok(())
}

/// Nothing more will happen until `next`. A partial grant counts as room that is being collected.
pub fn before_waiting(world: &mut World, next: Moment) -> Checked {
    let (now, in_use) = (world.env.now, world.room_taken());
    let is_overlooked = |site: &Site| {
        let mut others = world.sites.iter().filter(|other| other.name != site.name);
        start(site).is_some()
            && !has_bought_enough(site)
            && options(site, world).any(|room| room.fits(in_use, world.pools))
            && !others.any(|other| comes_before(other, site, now, true))
    };
    let overlooked: Vec<bool> = world.sites.iter().map(is_overlooked).collect();
    for (site, is_overlooked) in world.sites.iter_mut().zip(overlooked) {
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

pub fn everybody_starts(world: &World) -> Checked {
    for site in world
        .sites
        .iter()
        .filter(|site| site.running_since.is_none())
    {
        promise!(
            !options(site, world).any(|room| can_start_in(room, site, world))
                || has_bought_enough(site),
            "fair: {} waits for ever",
            site.name
        );
    }
    Ok(())
}
