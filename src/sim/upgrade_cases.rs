//! Moments of an upgrade that a random history seldom meets. The pool has four nodes of eight GPUs.

use std::time::Duration;

use super::calm;
use super::cloud::Provider;
use super::rollout::{Fate, Rollout};
use super::shapes::{Size, group};
use super::site::Site;
use super::upgrade::{add_service, run_for, terms};
use super::world::World;
use crate::claim::decide;
use crate::model::terms::Terms;
use crate::model::upgrade::MaxUnavailable;
use crate::ray::cluster::Group;

const OLD: usize = 0;
const NEW: usize = 1;

fn workers(size: Size, count: u64) -> Group {
    group(Some("w"), size, count, 1)
}

fn serving(old: &[Group], allowed: u32, surge: Option<u32>, fate: Fate) -> World {
    let mut world = World::new(0, decide);
    world.provider = Provider::FixedNodes;
    let terms = Terms {
        max_unavailable: MaxUnavailable::Workers(allowed),
        ..terms(world.provider, &mut world.env)
    };
    let new = vec![group(None, Size::Head, 1, 1), old[0].clone()];
    add_service(
        &mut world,
        4,
        old.to_vec(),
        surge.is_some(),
        terms,
        Rollout::new(new, surge, fate, None),
    );
    world.fill(|_| true);
    wait(&mut world, 5);
    world
}

fn wait(world: &mut World, minutes: u64) {
    run_for(Duration::from_mins(minutes), world, false).unwrap();
}

fn until(world: &mut World, holds: impl Fn(&World) -> bool) {
    while !holds(world) {
        assert!(calm::step(world, false).unwrap(), "it never comes about");
    }
}

fn is_halted(site: &Site) -> bool {
    site.objects
        .status()
        .is_some_and(|status| status.state.halt().is_some())
}

#[test]
fn a_cluster_that_is_promoted_before_it_has_given_back_keeps_its_pods() {
    let mut world = serving(&[workers(Size::EightGpus, 3)], 2, None, Fate::NeverServes);
    world.begin_rollout();
    until(&mut world, |world| world.sites[NEW].workers_at_work() == 3);
    until(&mut world, |world| world.ids().all(|id| !world.is_due(id)));
    world.env.now = world.env.now + Duration::from_hours(1);
    world
        .sites
        .iter_mut()
        .for_each(|site| site.caches.catch_up());
    world.reconcile(NEW, Some(1)).unwrap();
    assert!(is_halted(&world.sites[NEW]));

    world.change_service(0, "it is promoted", |service| {
        service.active = service.pending.take()
    });
    for _ in 0..20 {
        assert_eq!(world.sites.last().unwrap().workers_at_work(), 3);
        calm::step(&mut world, false).unwrap();
    }
}

#[test]
fn a_worker_that_serves_in_a_stalled_upgrade_is_replaced() {
    let mut world = serving(
        &[workers(Size::EightGpus, 4)],
        1,
        Some(25),
        Fate::FailsHalfWay,
    );
    world.begin_rollout();
    wait(&mut world, 120);
    let new = &mut world.sites[NEW];
    assert_eq!((is_halted(new), new.workers_at_work()), (true, 2));

    let lost = new
        .objects
        .live_pods()
        .find(|pod| pod.is_placed() && !pod.is_head())
        .unwrap()
        .clone();
    new.delete_pods(&mut world.env, |pod| pod.meta.uid == lost.meta.uid);
    new.commit(&mut world.env, "loses a worker");
    wait(&mut world, 60);
    assert_eq!(world.sites[NEW].workers_at_work(), 2);
}

#[test]
fn an_old_worker_that_is_lost_half_way_is_replaced() {
    let mut world = serving(&[workers(Size::EightGpus, 4)], 1, Some(25), Fate::Serves);
    world.begin_rollout();
    until(&mut world, |world| {
        world.service().active_capacity == Some(50)
    });
    world.rollout.as_mut().unwrap().surge = None;
    world.rollout.as_mut().unwrap().fate = Fate::NeverServes;
    world.resize("old", |_| 2);
    wait(&mut world, 3);

    let old = &mut world.sites[OLD];
    let lost = old
        .objects
        .live_pods()
        .find(|pod| pod.is_placed() && !pod.is_head())
        .unwrap()
        .clone();
    old.delete_pods(&mut world.env, |pod| pod.meta.uid == lost.meta.uid);
    old.commit(&mut world.env, "loses a worker");
    wait(&mut world, 3);
    assert_eq!(world.old_workers_at_work(), 2);
}

#[test]
fn with_unready_old_workers_it_names_the_value_that_does() {
    for (unready, allowed, value) in [(1, 0, 2), (3, 0, 3), (3, 2, 3)] {
        let mut world = serving(&[workers(Size::EightGpus, 3)], allowed, None, Fate::Serves);
        let old = &mut world.sites[OLD];
        for pod in &old.objects.pods.clone()[1..=unready] {
            old.change_pod(&mut world.env, &pod.meta.uid, |pod| pod.is_unready = true);
        }
        old.commit(&mut world.env, "is unwell");
        world.begin_rollout();
        wait(&mut world, 3);
        let said = &world.sites[NEW]
            .objects
            .status()
            .unwrap()
            .report
            .summary
            .message;
        assert!(
            said.contains(&format!("maxUnavailable: {value} ")),
            "{said}"
        );
    }
}

#[test]
fn an_edit_during_the_give_back_takes_effect_once_the_old_cluster_has_its_room() {
    let mut world = serving(&[workers(Size::EightGpus, 3)], 2, None, Fate::NeverServes);
    world.begin_rollout();
    until(&mut world, |world| is_halted(&world.sites[NEW]));
    world.change_service(0, "it is edited", |service| service.seen_generation += 1);
    until(&mut world, |world| !is_halted(&world.sites[NEW]));
    let with_room = |site: &Site| {
        site.objects
            .pods
            .iter()
            .filter(|pod| pod.node.is_some())
            .count()
    };
    assert_eq!(
        (with_room(&world.sites[OLD]), with_room(&world.sites[NEW])),
        (4, 0)
    );
}

#[test]
fn a_surplus_in_one_group_does_not_pay_for_workers_of_another() {
    let groups = [
        workers(Size::EightGpus, 4),
        group(Some("cpu"), Size::Head, 12, 1),
    ];
    let mut world = serving(&groups, 1, None, Fate::NeverServes);
    let rollout = world.rollout.as_mut().unwrap();
    (rollout.groups[1].pods, rollout.lost_workers) = (3, Some(0));
    world.begin_rollout();
    until(&mut world, |world| {
        world.sites[NEW]
            .objects
            .status()
            .is_some_and(|status| status.state.upgrade.is_some())
    });
    world.change_service(0, "the old capacity is lowered", |service| {
        service.active_capacity = Some(75)
    });
    wait(&mut world, 5);
    assert_eq!(world.old_workers_at_work(), 16);
}
