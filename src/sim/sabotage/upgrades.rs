//! The same for the checks of an upgrade.

use std::sync::Arc;

use crate::claim::{Write, decide};
use crate::model::upgrade::MaxUnavailable;
use crate::sim::shapes::gpus_of;
use crate::sim::upgrade;
use crate::sim::world::{Core, World};

fn assert_broken_in_an_upgrade(is_apt: fn(&World) -> bool, promise: &str, core: Core) {
    let worlds = (0..30_000).map(|seed| upgrade::random_world(seed, core));
    let mut violations = worlds
        .filter(is_apt)
        .take(1000)
        .filter_map(|mut world| upgrade::history(&mut world).err());
    assert!(violations.any(|violation| violation.contains(promise)));
}

/// Its new workers are half as large as the old, or smaller, and its pool has no free node.
fn leaves_room_over(world: &World) -> bool {
    let (old, new) = (
        &world.sites[0].objects.cluster.groups[1],
        &world.rollout.as_ref().unwrap().groups[1],
    );
    let each = gpus_of(&old.footprint);
    each > gpus_of(&new.footprint)
        && world.sites[0].terms().unwrap().max_unavailable.of(100) > 1
        && old.pods * each.unsigned_abs() == 8 * world.groups[1].max as u64
}

fn allows_one(world: &World) -> bool {
    world.sites[0].terms().unwrap().max_unavailable == MaxUnavailable::Workers(1)
}

#[test]
fn harmless_fails_if_an_upgrade_takes_more_than_it_may() {
    assert_broken_in_an_upgrade(allows_one, "and may lack", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        if let Some(Ok(policy)) = snapshot.policy.as_mut().map(Arc::make_mut)
            && let MaxUnavailable::Workers(count @ 1..) = &mut policy.terms.max_unavailable
        {
            *count += 1;
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn harmless_fails_if_what_an_upgrade_leaves_over_is_not_held() {
    assert_broken_in_an_upgrade(
        leaves_room_over,
        "a rival has the room",
        |snapshot, settings, now| {
            let mut decision = decide(snapshot, settings, now);
            decision.tenure.spare_room.clear();
            decision
        },
    );
}

#[test]
fn harmless_fails_if_an_upgrade_never_gives_back() {
    assert_broken_in_an_upgrade(
        |_| true,
        "the old cluster is left with",
        |snapshot, settings, now| {
            let mut decision = decide(snapshot, settings, now);
            decision
                .writes
                .retain(|write| !matches!(write, Write::GiveBack(_)));
            decision
        },
    );
}
