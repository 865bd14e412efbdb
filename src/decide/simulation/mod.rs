//! Drives the real `decide` against an in-memory world on a virtual clock.
//!
//! A history is a storm of random events and faults, then a calm in which the world must converge and go
//! quiet. `RAYGATE_HISTORIES` sets how many run, and `RAYGATE_SEED` replays one.

mod controller;
mod promises;
mod storm;
mod world;

use std::time::Duration;

use self::world::{Weather, World};

const STORM_STEPS: usize = 120;
const CALM_STEPS: usize = 3000;

/// Runs until nothing is left to do and no timer is set. raygate runs only on an event or its own timer, so a
/// missed wake-up shows as a cluster that is stuck.
fn calm(world: &mut World, weather: Weather, crashes: bool) -> Result<(), String> {
    world.weather = weather;
    world.log(format!("--- {weather:?}, crashes: {crashes}"));
    for _ in 0..CALM_STEPS {
        world.sync_caches();
        if world.is_controller_due() {
            let crash_after = (crashes && world.rng.bool()).then(|| world.rng.usize(1..4));
            world.reconcile(crash_after)?;
            world.now = world.now + Duration::from_millis(20);
        } else if !world.let_others_act() {
            let Some(wake_at) = world.wake_at else {
                return promises::at_rest(world);
            };
            world.now = wake_at;
        }
        promises::always(world)?;
    }
    Err("thrifty: it never goes quiet".into())
}

fn history(world: &mut World) -> Result<(), String> {
    for _ in 0..world.rng.usize(STORM_STEPS / 4..STORM_STEPS) {
        storm::step(world)?;
        promises::always(world)?;
    }
    if world.rng.u8(..4) == 0 {
        return calm(world, Weather::StockOut, false);
    }
    let mut clean = world.clone();
    calm(world, Weather::Plenty, true)?;
    std::mem::swap(world, &mut clean);
    calm(world, Weather::Plenty, false)?;
    promises::restartable(world, &clean)
}

/// The violation in a history, if any, with the last `lines` of its trace.
fn check(seed: u64, lines: usize) -> Option<(String, String)> {
    let mut world = World::new(seed);
    let violation = history(&mut world).err()?;
    let trace = world.trace[world.trace.len().saturating_sub(lines)..].join("\n");
    Some((
        format!(
            "RAYGATE_SEED={seed} {}",
            crate::names::clip(&violation, 4 * lines.min(1000))
        ),
        trace,
    ))
}

#[test]
fn a_suspension_that_was_not_written_is_dropped_once_a_pod_has_escaped() {
    assert_eq!(check(29257, 30), None);
}

#[test]
fn the_promises_hold_in_random_histories() {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let (seeds, lines) = match number("RAYGATE_SEED") {
        Some(seed) => (seed..seed + 1, usize::MAX),
        None => (0..number("RAYGATE_HISTORIES").unwrap_or(3000), 30),
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    let share = |first| {
        let seeds = seeds.clone().skip(first).step_by(threads);
        move || {
            seeds
                .filter_map(|seed| check(seed, lines))
                .take(10)
                .collect::<Vec<_>>()
        }
    };
    let (violations, traces): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads)
            .map(|first| scope.spawn(share(first)))
            .collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .unzip()
    });
    assert!(
        violations.is_empty(),
        "the first violation's trace:\n{}\n\n{}",
        traces[0],
        violations.join("\n")
    );
}
