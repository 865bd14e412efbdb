//! Drives the real ledger, planner and `decide` against an in-memory world on a virtual clock.
//!
//! A history is a storm of random events and faults, then a calm in which the world must converge
//! and go quiet. A crowd is a history of many clusters and no faults.
//! `RAYGATE_HISTORIES` sets how many run, and `RAYGATE_SEED` replays one.

mod accounts;
mod autoscaler;
mod caches;
mod calm;
mod cloud;
mod crowd;
mod kuberay;
mod layout;
mod objects;
mod placeholders;
mod pools;
mod promises;
mod rival;
mod rollout;
mod sabotage;
mod scheduler;
pub mod script;
mod service;
pub mod shapes;
mod shell;
mod site;
mod storm;
mod upgrade;
mod upgrade_cases;
mod workloads;
mod world;
mod writes;

use self::world::{Core, Weather, World};
use crate::claim::decide;

/// As in the binary. A quarter of the time would otherwise go to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The violation starts with the name of the promise that was broken.
type Checked<T = ()> = Result<T, String>;

fn history(world: &mut World) -> Checked {
    let weather = match world.env.rng.u8(..5) {
        0 | 1 => Weather::Trouble,
        2 => Weather::Scarce,
        _ => Weather::Plenty,
    };
    // After a storm most clusters have started, and trouble has to meet starts too.
    if weather != Weather::Trouble || world.env.one_in(3) {
        storm::blow(world)?;
    }
    calm::begin(world, weather);
    if weather == Weather::Trouble {
        calm::suffer(world)?;
        return calm::run(world, false);
    }
    let mut crashing = world.clone();
    calm::run(world, false)?;
    // Whatever goes wrong now goes wrong because of a crash.
    let clean = world.clone();
    std::mem::swap(world, &mut crashing);
    calm::run(world, true)
        .map_err(|violation| format!("restartable: only with crashes, {violation}"))?;
    promises::same_result(&clean, world)?;
    if weather == Weather::Plenty {
        rival::lose_a_worker(world)?;
    }
    Ok(())
}

/// The violation in a history, if any, with its trace.
type Finding = Option<(String, Vec<String>)>;

fn check(seed: u64, core: Core) -> Finding {
    let mut world = workloads::random_world(seed, core);
    let violation = history(&mut world).err()?;
    Some((violation, world.env.trace))
}

fn check_crowd(seed: u64, core: Core) -> Finding {
    let mut world = crowd::random_world(seed, core);
    let violation = crowd::history(&mut world).err()?;
    Some((violation, world.env.trace))
}

/// Cluster Autoscaler answers one request in a loop, in no order.
fn check_slow_crowd(seed: u64, core: Core) -> Finding {
    let mut world = crowd::random_world(seed, core);
    if world.provider != cloud::Provider::ClusterAutoscaler {
        return None;
    }
    world.next_loop = Some(world.env.now);
    let violation = crowd::history(&mut world).err()?;
    Some((violation, world.env.trace))
}

fn check_upgrade(seed: u64, core: Core) -> Finding {
    let mut world = upgrade::random_world(seed, core);
    let violation = upgrade::history(&mut world).err()?;
    Some((violation, world.env.trace))
}

#[test]
fn the_promises_hold_in_random_upgrades() {
    check_many(check_upgrade, 60);
}

#[test]
fn the_promises_hold_in_random_histories() {
    check_many(check, 500);
}

#[test]
fn the_promises_hold_in_random_crowds() {
    check_many(check_crowd, 100);
}

#[test]
fn the_promises_hold_in_random_slow_crowds() {
    check_many(check_slow_crowd, 100);
}

fn check_many(check: fn(u64, Core) -> Finding, by_default: u64) {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let (seeds, lines) = match number("RAYGATE_SEED") {
        Some(seed) => (seed..seed + 1, usize::MAX),
        None => (0..number("RAYGATE_HISTORIES").unwrap_or(by_default), 30),
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    let share = |first| {
        let seeds = seeds.clone().skip(first).step_by(threads);
        let violations = seeds.filter_map(|seed| Some((seed, check(seed, decide)?)));
        let violations = violations.inspect(|(seed, _)| eprintln!("seed {seed} fails"));
        move || violations.take(10).collect::<Vec<_>>()
    };
    let failed: Vec<_> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads)
            .map(|first| scope.spawn(share(first)))
            .collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    if let Some((_, (_, trace))) = failed.first() {
        println!(
            "{}\n",
            trace[trace.len().saturating_sub(lines)..].join("\n")
        );
    }
    for (seed, (violation, _)) in &failed {
        let limit = lines.saturating_mul(6);
        println!(
            "RAYGATE_SEED={seed} {}",
            crate::names::clip(violation, limit)
        );
    }
    assert!(failed.is_empty(), "a promise is broken");
}
