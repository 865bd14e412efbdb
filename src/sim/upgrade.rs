//! A history in which a service that fills most of its pool is upgraded, beside rivals, lost nodes and restarts.

use std::sync::Arc;
use std::time::Duration;

use super::autoscaler::{ATOMIC, AUTO, CHECK_CAPACITY, RESERVE};
use super::cloud::{PROVIDERS, Provider};
use super::objects::Objects;
use super::pools::{Pool, node_groups};
use super::rollout::{Fate, Rollout};
use super::shapes::{Size, gpus_of, group};
use super::site::Site;
use super::world::{Core, Env, Weather, World};
use super::{Checked, calm, promises, workloads};
use crate::model::terms::{Class, Terms};
use crate::model::upgrade::MaxUnavailable;
use crate::ray::cluster::{Cluster, Group};

const SIZES: [Size; 4] = [Size::OneGpu, Size::TwoGpus, Size::FourGpus, Size::EightGpus];
/// For every rival to end, and every timeout to pass.
const CALM: Duration = Duration::from_hours(4);

pub fn random_world(seed: u64, core: Core) -> World {
    let mut world = World::new(seed, core);
    let env = &mut world.env;
    world.provider = env.rng.choice(PROVIDERS).unwrap();
    let nodes = env.rng.usize(2..=4);
    let gpus = 8 * u64::try_from(nodes).unwrap();
    let size = env.rng.choice(SIZES).unwrap();
    let old = most_of(gpus, size, env);
    let new = if env.one_in(3) {
        most_of(gpus, env.rng.choice(SIZES).unwrap(), env)
    } else {
        old.clone()
    };
    let max_unavailable = match env.rng.u8(..8) {
        0 => MaxUnavailable::NONE,
        1..4 => MaxUnavailable::Percent(env.rng.u32(..=100)),
        _ => MaxUnavailable::Workers(env.rng.u32(1..=old.pods.try_into().unwrap())),
    };
    let rollout = Rollout::new(
        vec![group(None, Size::Head, 1, 1), new],
        env.rng
            .bool()
            .then(|| env.rng.choice([20, 25, 34, 50, 100]).unwrap()),
        env.rng
            .choice([
                Fate::Serves,
                Fate::Serves,
                Fate::Serves,
                Fate::CannotRun,
                Fate::NeverServes,
                Fate::FailsHalfWay,
            ])
            .unwrap(),
        env.one_in(5).then(|| env.rng.u64(..=old.pods)),
    );
    let is_autoscaled = rollout.surge.is_some() || env.rng.bool();
    let terms = Terms {
        max_unavailable,
        ..terms(world.provider, env)
    };
    // In some pools, the nodes that the service does not use have yet to be bought.
    let is_fixed = world.provider == Provider::FixedNodes
        || terms.classes[0].name == CHECK_CAPACITY
        || env.rng.bool();
    add_service(&mut world, nodes, vec![old], is_autoscaled, terms, rollout);
    // In some of those, so has the node of each head.
    let buys_heads = !is_fixed && world.env.rng.bool();
    if buys_heads {
        world.groups = node_groups(&[""], &[(Pool::Cpu, 3, 20), (Pool::Gpu, 8, nodes)]);
    }
    world.fill(|group| is_fixed || (group.pool == Pool::Cpu && !buys_heads));
    world
}

/// In a pool of at most so many nodes of eight GPUs.
pub fn add_service(
    world: &mut World,
    nodes: usize,
    workers: Vec<Group>,
    is_autoscaled: bool,
    terms: Terms,
    rollout: Rollout,
) {
    let env = &mut world.env;
    (env.weather, env.is_wide, env.calm_since) = (Weather::Plenty, true, Some(env.now));
    world.keeps_nodes = true;
    world.groups = node_groups(&[""], &[(Pool::Cpu, 100, 1), (Pool::Gpu, 8, nodes)]);
    let mut service = workloads::service("old", rollout.surge.is_some());
    service.opt_in = Some(workloads::opt_in());
    let mut cluster = Cluster {
        groups: [vec![group(None, Size::Head, 1, 1)], workers].concat(),
        spec_hash: Some("old".into()),
        ..Cluster::default()
    };
    cluster.spec.enable_in_tree_autoscaling = Some(is_autoscaled);
    let mut objects = Objects {
        cluster: Arc::new(cluster),
        owner: Some(Arc::new(service)),
        ..Objects::default()
    };
    objects.set_terms(terms);
    world.sites.push(Site {
        lifetime: None,
        ..Site::new("old", 0, objects, env)
    });
    world.rollout = Some(rollout);
}

/// Workers that take over half of so many GPUs.
fn most_of(gpus: u64, size: Size, env: &mut Env) -> Group {
    let each = u64::try_from(gpus_of(&group(None, size, 1, 1).footprint)).unwrap();
    let hosts = if env.one_in(5) { 2 } else { 1 };
    let most = gpus / each / u64::from(hosts);
    group(Some("w"), size, env.rng.u64(most / 2 + 1..=most), hosts)
}

pub fn terms(provider: Provider, env: &mut Env) -> Terms {
    let classes: &[&str] = if provider == Provider::ClusterAutoscaler {
        &[ATOMIC, CHECK_CAPACITY, RESERVE, AUTO]
    } else {
        &[RESERVE]
    };
    Terms {
        classes: vec![Class {
            name: (*env.rng.choice(classes).unwrap()).into(),
            ..Class::default()
        }],
        ..Terms::default()
    }
}

pub fn history(world: &mut World) -> Checked {
    run_for(Duration::from_mins(5), world, false)?;
    world.begin_rollout();
    for _ in 0..world.env.rng.usize(..600) {
        stir(world)?;
        promises::always(world)?;
    }
    world.env.log("---", "the calm");
    for stranger in &mut world.strangers {
        stranger.ends_at = Some(world.env.now + Duration::from_mins(world.env.rng.u64(..40)));
    }
    world.sites.iter_mut().for_each(Site::look_again);
    let crashes = world.env.rng.bool();
    run_for(CALM, world, crashes)?;
    promises::nothing_could_go_on(world)?;
    // Only its owner can take back the traffic that an upgrade has been given.
    if world.service().pending_has_traffic {
        world.revert();
        run_for(CALM, world, crashes)?;
    }
    promises::upgraded_or_old_and_whole(world)
}

pub fn run_for(span: Duration, world: &mut World, crashes: bool) -> Checked {
    let end = world.env.now + span;
    for _ in 0..10 * calm::STEPS_FOR_EACH_CLUSTER {
        if end <= world.env.now && world.ids().all(|id| !world.is_due(id))
            || !calm::step(world, crashes)?
        {
            return Ok(());
        }
    }
    Err("thrifty: it never goes quiet".into())
}

/// One small step of anybody, in any order.
fn stir(world: &mut World) -> Checked {
    let id = world.env.rng.usize(world.ids());
    match world.env.rng.u16(..1000) {
        0..380 => {
            world.run_planner();
            for site in &mut world.sites {
                site.caches.fall_behind(&mut world.env.rng);
            }
            let crash_after = world.env.one_in(12).then(|| world.env.rng.usize(..4));
            world.reconcile(id, crash_after)?;
        }
        380..520 => _ = world.sites[id].kuberay(&mut world.env),
        520..560 => while world.sites[id].kuberay(&mut world.env) {},
        560..680 => _ = world.move_pod(id),
        680..720 => while world.move_pod(id) {},
        720..840 => while world.move_placeholder(id) || world.autoscaler(id) || world.scale_up() {},
        840..900 => _ = world.move_stranger(),
        900..988 => {
            world.env.now = world.env.now + Duration::from_millis(world.env.rng.u64(..3000));
            // No scheduler takes half a minute.
            if world.env.one_in(2) {
                while world.ids().any(|id| world.move_pod(id)) {}
            }
            world.let_machines_age();
            world.advance_rollout();
        }
        draw @ 988..997 => {
            world.rollout.as_mut().unwrap().has_met_others = true;
            if draw < 994 {
                add_a_rival(world)
            } else {
                world.strangers.push(workloads::stranger(&mut world.env))
            }
        }
        997 => lose_a_node(world),
        _ => world.revert(),
    }
    Ok(())
}

fn add_a_rival(world: &mut World) {
    let env = &mut world.env;
    let workers = group(Some("w"), env.rng.choice(SIZES).unwrap(), 1, 1);
    let cluster = Cluster {
        groups: vec![group(None, Size::Head, 1, 1), workers],
        opt_in: Some(workloads::opt_in()),
        ..Cluster::default()
    };
    let mut objects = Objects {
        cluster: Arc::new(cluster),
        ..Objects::default()
    };
    objects.set_terms(terms(world.provider, env));
    let number = env.next_number();
    world.sites.push(Site::new(
        &format!("rival-{number}"),
        number as usize,
        objects,
        env,
    ));
}

/// Another takes its place at once.
fn lose_a_node(world: &mut World) {
    let has_gpus =
        |position: &usize| world.groups[world.machines[*position].group].pool == Pool::Gpu;
    let positions: Vec<usize> = (0..world.machines.len()).filter(has_gpus).collect();
    let before = world.old_workers_at_work();
    let position = world.env.rng.choice(positions).unwrap();
    world.remove_machine(position);
    let lost = before - world.old_workers_at_work();
    let rollout = world.rollout.as_mut().unwrap();
    rollout.lost_workers = Some(rollout.lost_workers.unwrap_or_default() + lost);
    world.fill(|_| true);
}
