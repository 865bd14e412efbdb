//! The faults have stopped. raygate runs only on an event or its own timer, so a missed wake-up
//! shows as a cluster that is stuck.

use std::collections::BTreeMap;
use std::time::Duration;

use super::nodes::room_of;
use super::room::Room;
use super::shapes::footprint;
use super::world::{Weather, World};
use super::{Checked, promises};
use crate::model::time::Moment;

const STEPS_FOR_EACH_CLUSTER: usize = 3000;
const PASS: Duration = Duration::from_millis(20);

pub fn begin(world: &mut World, weather: Weather) {
    world.env.weather = weather;
    world.env.fleet_has_changed = true;
    world.pools = if weather == Weather::Scarce {
        room_for_the_largest(world)
    } else {
        Room::ENDLESS
    };
    for id in world.ids() {
        let site = &mut world.sites[id];
        site.lost_right = None;
        site.running_since = site.running_since.map(|_| world.env.now);
        // The others never get their policy back.
        if site.objects.policy.is_none() && world.env.rng.bool() {
            let workload = site.workload;
            world.replace_policy(workload);
        }
    }
}

/// Counts each cluster as its spec has it, and the pods that it still has from an earlier one.
fn room_for_the_largest(world: &World) -> Room {
    let mut by_workload: BTreeMap<usize, Vec<Room>> = BTreeMap::new();
    for site in &world.sites {
        let groups = site.objects.cluster.groups.iter();
        let wanted = groups.map(|group| Room::of(footprint(group).as_shape(), group.pods));
        let present = site.objects.pods.iter().map(|pod| room_of(pod));
        let most = wanted
            .sum::<Room>()
            .everywhere()
            .at_least(present.sum::<Room>().everywhere());
        by_workload.entry(site.workload).or_default().push(most);
    }
    let totals = by_workload
        .into_values()
        .map(|clusters| clusters.into_iter().sum());
    totals.fold(Room::default(), Room::at_least)
}

/// Runs until nothing is left to do and no timer is set.
pub fn run(world: &mut World, crashes: bool) -> Checked {
    let weather = world.env.weather;
    world
        .env
        .log("---", format!("{weather:?}, crashes: {crashes}"));
    for _ in 0..STEPS_FOR_EACH_CLUSTER * world.sites.len() {
        if !step(world, crashes)? {
            return promises::at_rest(world);
        }
    }
    Err("thrifty: it never goes quiet".into())
}

/// Returns whether there was anything to do, or a timer to wait for.
pub fn step(world: &mut World, crashes: bool) -> Checked<bool> {
    let mut timers = Vec::new();
    if matches!(world.env.weather, Weather::Scarce | Weather::Crowd) {
        timers.extend(world.let_bookings_lapse());
        timers.extend(let_workloads_end(world));
        timers.extend(world.let_workloads_arrive());
    }
    world
        .sites
        .iter_mut()
        .for_each(|site| site.caches.catch_up());
    timers.extend(world.run_queue());

    let due: Vec<usize> = world.ids().filter(|id| world.is_due(*id)).collect();
    if let Some(id) = world.env.rng.choice(due) {
        let rng = &mut world.env.rng;
        let crash_after = (crashes && rng.bool()).then(|| rng.usize(1..4));
        world.reconcile(id, crash_after)?;
        world.env.now = world.env.now + PASS;
    } else if !let_others_act(world) && !world.env.fleet_has_changed {
        timers.extend(world.sites.iter().filter_map(|site| site.task.wake_at));
        match timers.into_iter().min() {
            Some(moment) => {
                if world.env.weather == Weather::Crowd {
                    promises::before_waiting(world, moment)?;
                }
                world.env.now = moment;
            }
            None => return Ok(false),
        }
    }
    promises::always(world)?;
    Ok(true)
}

/// Returns whether anybody had something to do.
fn let_others_act(world: &mut World) -> bool {
    let acts = |world: &mut World, id: usize| {
        world.sites[id].kuberay(&mut world.env)
            || world.autoscaler(id)
            || world.nodes(id)
            || world.move_placeholder(id)
            || world.advance_service(id)
    };
    let mut acted = false;
    while world.ids().any(|id| acts(world, id)) {
        acted = true;
    }
    acted
}

/// Returns when the next one ends.
fn let_workloads_end(world: &mut World) -> Option<Moment> {
    loop {
        let ends = world
            .sites
            .iter()
            .filter_map(|site| Some((site.running_since? + site.lifetime?, site.workload)));
        let (end, workload) = ends.min()?;
        if end > world.env.now {
            return Some(end);
        }
        while let Some(id) = world
            .sites
            .iter()
            .position(|site| site.workload == workload)
        {
            world.remove(id);
        }
    }
}
