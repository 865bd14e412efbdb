//! The faults have stopped. raygate runs only on an event or its own timer, so a missed wake-up
//! shows as a cluster that is stuck.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::world::{Weather, World};
use super::{Checked, promises};
use crate::model::time::Moment;
use crate::ray::cluster::Group;
use crate::ray::pod::Pod;
use crate::sim::autoscaler::CHECK_CAPACITY;
use crate::sim::cloud::{DAEMON, Health, Provider, SHORTAGES, Supply};
use crate::sim::pools::{Need, NodeGroup, Pool};
use crate::sim::site::Site;

pub const STEPS_FOR_EACH_CLUSTER: usize = 3000;
const PASS: Duration = Duration::from_millis(20);

/// Long enough for three attempts to time out, and for their classes to rest.
const TROUBLE: Duration = Duration::from_mins(130);

pub fn begin(world: &mut World, weather: Weather) {
    let now = world.env.now;
    (world.env.weather, world.env.calm_since) = (weather, Some(now));
    (world.env.supply, world.env.pause_is_missing) = (Supply::Delivered, false);
    for position in 0..world.machines.len() {
        if matches!(
            world.machines[position].health,
            Health::Cordoned | Health::Tainted
        ) {
            world.set_health(position, Health::Ready);
        }
    }
    for stranger in &mut world.strangers {
        stranger.ends_at = Some(now + Duration::from_secs(world.env.rng.u64(..1800)));
    }
    for id in world.ids() {
        let site = &mut world.sites[id];
        site.lost_right = None;
        if let Some(image) = &mut site.bad_image {
            image.until = Some(now + Duration::from_mins(world.env.rng.u64(..40)));
        }
        site.running_since = site.running_since.map(|_| world.env.now);
        // The others never get their policy back.
        if site.objects.policy.is_none() && world.env.rng.bool() {
            let workload = site.workload;
            world.replace_policy(workload);
        }
    }
    make_room(world, weather == Weather::Scarce);
}

/// The pods of each workload: those of its specs, and those that it still has from earlier ones.
fn needs_by_workload(world: &World) -> Vec<Vec<Need>> {
    let mut by_workload: BTreeMap<usize, Vec<Need>> = BTreeMap::new();
    for site in &world.sites {
        let is_outdated = |pod: &&Arc<Pod>| {
            let group = site.objects.cluster.group(pod.group.as_deref());
            let is_like = |group: &Group| {
                group.footprint.as_shape().resources == pod.footprint.as_shape().resources
            };
            let present = site
                .objects
                .pods
                .iter()
                .filter(|other| other.group == pod.group);
            !group.is_some_and(|group| is_like(group) && present.count() as u64 <= group.pods)
        };
        let outdated = site
            .objects
            .pods
            .iter()
            .filter(is_outdated)
            .map(|pod| Need::of(pod.footprint.as_shape()));
        by_workload
            .entry(site.workload)
            .or_default()
            .extend(site.needs().into_iter().chain(outdated));
    }
    by_workload.into_values().collect()
}

/// How many nodes of this group take all these pods, in whatever order and however they are spread.
fn enough_nodes(group: &NodeGroup, needs: &[Need]) -> usize {
    let own = needs.iter().filter(|need| need.pool == group.pool);
    let amounts: Vec<i64> = own.map(|need| group.pool.amount_in(need.load)).collect();
    let surely_used =
        group.pool.amount_in(group.size - DAEMON) - amounts.iter().max().unwrap_or(&1) + 1;
    let total = usize::try_from(amounts.iter().sum::<i64>()).unwrap();
    amounts
        .len()
        .min(total.div_ceil(usize::try_from(surely_used.max(1)).unwrap()))
}

/// For one workload at a time, or for all at once.
fn make_room(world: &mut World, is_scarce: bool) {
    let mut workloads = needs_by_workload(world);
    let sum = |needs: &Vec<Need>| {
        needs
            .iter()
            .filter(|need| need.pool == Pool::Gpu)
            .map(|need| need.load.devices)
            .sum::<i64>()
    };
    // On a vendor's nodes, no two clusters share one.
    let apart = if is_scarce { 0 } else { world.sites.len() - 1 };
    if !is_scarce {
        workloads = vec![workloads.concat()];
    }
    if world.env.quota.is_some() {
        world.env.set_quota(workloads.iter().map(sum).max());
    }
    // A request of a vendor, and one whose booking counts twice, each take nodes of their own.
    let spare = if is_scarce { 0 } else { 2 };
    for group in &mut world.groups {
        let enough = |needs: &Vec<Need>| {
            let nodes = enough_nodes(group, needs);
            nodes + if nodes == 0 { 0 } else { apart } + (spare + 1) * requests_for(group, needs)
        };
        group.max = workloads.iter().map(enough).max().unwrap_or_default() * (spare / 2 + 1);
    }
    world.env.log("cloud", format!("{:?}", world.groups));
    world.top_up();
}

/// At most how many requests these pods make of the group, beyond the first.
fn requests_for(group: &NodeGroup, needs: &[Need]) -> usize {
    let mut own: Vec<_> = needs
        .iter()
        .filter(|need| need.pool == group.pool)
        .map(|need| need.load)
        .collect();
    own.dedup();
    own.len().saturating_sub(1)
}

impl World {
    /// Where nobody buys nodes, someone sees to it that they are there.
    fn top_up(&mut self) {
        let only_checks = |site: &Site| {
            site.terms().is_some_and(|terms| {
                terms
                    .classes
                    .iter()
                    .any(|class| class.name == CHECK_CAPACITY)
            })
        };
        if self.sites.iter().any(only_checks) {
            self.keeps_nodes = true;
        }
        let is_kept = self.provider == Provider::FixedNodes || self.keeps_nodes;
        self.fill(|_| is_kept);
    }
}

/// Some hours in which no accelerator can be bought or used, or no placeholder runs.
pub fn suffer(world: &mut World) -> Checked {
    let env = &mut world.env;
    let others = [Supply::Short, Supply::Crowded, Supply::Delivered];
    env.supply = env.rng.choice([&SHORTAGES[..], &others].concat()).unwrap();
    env.pause_is_missing = env.supply == Supply::Delivered;
    // A node takes some time to come, or an autoscaler could buy them at an endless rate.
    env.boot = env.boot.max(Duration::from_secs(20));
    let (began, line) = (
        env.now,
        format!(
            "{:?}, pause is missing: {}",
            env.supply, env.pause_is_missing
        ),
    );
    env.log("---", line);
    let mut steps = 0..STEPS_FOR_EACH_CLUSTER * world.sites.len();
    while world.env.now < began + TROUBLE && step(world, false)? {
        steps.next().ok_or("thrifty: it never pauses")?;
        promises::in_trouble(world, began)?;
    }
    (world.env.supply, world.env.pause_is_missing) = (Supply::Delivered, false);
    world.env.weather = Weather::Plenty;
    Ok(())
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
    if world.rollout.is_some() {
        timers.extend(let_workloads_end(world));
        timers.extend(world.advance_rollout());
    }
    timers.extend(world.let_the_autoscaler_loop());
    timers.extend(world.let_machines_age());
    timers.extend(
        world
            .sites
            .iter_mut()
            .filter_map(|site| site.let_its_image_come(&mut world.env)),
    );
    world
        .sites
        .iter_mut()
        .for_each(|site| site.caches.catch_up());
    timers.extend(world.run_planner());

    let due: Vec<usize> = world.ids().filter(|id| world.is_due(*id)).collect();
    if let Some(id) = world.env.rng.choice(due) {
        let rng = &mut world.env.rng;
        let crash_after = (crashes && rng.bool()).then(|| rng.usize(1..4));
        world.reconcile(id, crash_after)?;
        world.env.now = world.env.now + PASS;
    } else if !let_others_act(world)
        && world.env.changes.is_empty()
        && !world.env.nodes_have_changed
        && !world.env.quota_has_changed
        && world.env.changed_services.is_empty()
    {
        timers.extend(world.sites.iter().filter_map(|site| site.task.wake_at));
        timers.extend(
            world
                .sites
                .iter()
                .filter_map(|site| site.kuberay_retries_at(&world.env)),
        );
        match timers.into_iter().min() {
            Some(moment) => {
                promises::before_waiting(world, moment)?;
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
            || world.move_pod(id)
            || world.move_placeholder(id)
            || world.advance_service(id)
    };
    let mut count = 0;
    let any_acts = |world: &mut World| {
        let mut ids: Vec<usize> = world.ids().collect();
        // Neither cluster of an upgrade may always be the scheduler's first.
        if world.rollout.is_some() {
            world.env.rng.shuffle(&mut ids);
        }
        ids.into_iter().any(|id| acts(world, id))
    };
    while any_acts(world) || world.scale_up() || world.move_stranger() {
        count += 1;
        if count > STEPS_FOR_EACH_CLUSTER {
            world.env.violation = Some("the world does not come to rest by itself".into());
            break;
        }
    }
    count > 0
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
