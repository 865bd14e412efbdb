//! An upgrade keeps a floor under the old cluster, lets nobody else have its room, and ends in one of two states.

use crate::claim::{Decision, Write};
use crate::model::claim::Role;
use crate::model::condition::{CAPACITY_GRANTED, SCALE_UP_PENDING, find};
use crate::model::reason::Reason;
use crate::ray::pod::Pod;
use crate::sim::Checked;
use crate::sim::layout::{Occupant, Who};
use crate::sim::pools::Need;
use crate::sim::rollout::{Fate, Rollout, share};
use crate::sim::shapes::gpus_of;
use crate::sim::site::Site;
use crate::sim::world::World;

/// `None` before the upgrade, and once the old cluster no longer serves.
fn old_cluster(world: &World) -> Option<(&Rollout, &Site)> {
    let rollout = world
        .rollout
        .as_ref()
        .filter(|rollout| rollout.has_begun())?;
    let old = &world.sites[world.named("old")?];
    (old.objects.lineage().role() == Some(Role::Active)).then_some((rollout, old))
}

fn allowed(rollout: &Rollout, old: &Site) -> u64 {
    old.terms()
        .unwrap()
        .max_unavailable
        .of(rollout.old_workers.try_into().unwrap())
        .into()
}

pub fn the_old_cluster_keeps_its_floor(world: &World) -> Checked {
    let Some((rollout, old)) = old_cluster(world) else {
        return Ok(());
    };
    // A rollback gives it back traffic for which it has yet to grow.
    if rollout.is_reverted && rollout.surge.is_some() {
        return Ok(());
    }
    let (running, needed) = (old.workers_at_work(), world.old_workers_needed());
    let hosts = u64::from(old.objects.cluster.groups[1].hosts);
    let excused = allowed(rollout, old) + hosts * rollout.lost_workers.unwrap_or_default();
    promise!(
        running + excused >= needed,
        "harmless: the old cluster has {running} of {needed} workers, and may lack {excused}"
    );
    // Only the scheduler could keep the rest of a node from pods that raygate does not hold.
    let is_a_rivals = |occupant: &Occupant| match occupant.who {
        Who::Pod(id, position) => {
            let pod = &world.sites[id].objects.pods[position];
            world.sites[id].workload != 0
                || (world.sites[id].name == "old" && pod.is_live() && pod.has_run_ray)
        }
        Who::Placeholder(..) | Who::Stranger(_) => false,
    };
    let worker = Need::of(old.objects.cluster.groups[1].footprint.as_shape());
    let lacking = vec![worker; usize::try_from(needed.saturating_sub(running)).unwrap()];
    promise!(
        rollout.lost_workers.is_some() || world.layout(is_a_rivals).place_all(&lacking),
        "harmless: a rival has the room of the old cluster"
    );
    Ok(())
}

/// It evicts whole replicas of workers, and only with the whole step nominated.
pub fn on_evictions(world: &World, decision: &Decision) -> Checked {
    let Some((rollout, old)) = old_cluster(world) else {
        return Ok(());
    };
    for write in &decision.writes {
        let Write::Evict(victims) = write else {
            continue;
        };
        let goes = |pod: &Pod| victims.iter().any(|victim| victim.meta.uid == pod.meta.uid);
        let is_left =
            |pod: &Pod| !goes(pod) && victims.iter().any(|victim| victim.is_sibling_of(pod));
        promise!(
            allowed(rollout, old) > 0,
            "harmless: a worker is evicted, and maxUnavailable allows none"
        );
        promise!(
            !victims.iter().any(|pod| pod.is_head()),
            "harmless: the head is evicted"
        );
        promise!(
            !old.objects.live_pods().any(|pod| is_left(pod)),
            "harmless: a part of a replica is evicted"
        );
    }
    Ok(())
}

/// Whether raygate may delete this pod for the old cluster's sake.
pub fn is_on_trial(world: &World, site: &Site, pod: &Pod) -> bool {
    old_cluster(world).is_some_and(|(rollout, old)| {
        let is_abandoned = site.objects.lineage().role().is_none();
        site.workload == 0
            && site.name != old.name
            && (is_abandoned || !rollout.serving.contains(&pod.meta.uid))
    })
}

/// Nothing more will happen for now. A step that has cost old workers has all its nodes by then.
pub fn what_is_taken_is_used(world: &World) -> Checked {
    let Some((rollout, _)) = old_cluster(world) else {
        return Ok(());
    };
    let new = world.service().pending.and_then(|name| world.named(&name));
    let mut pods = new
        .into_iter()
        .flat_map(|id| world.sites[id].objects.live_pods());
    let waits = |pod: &Pod| !pod.is_bound() && (pod.node.is_some() || !pod.is_gated());
    promise!(
        !rollout.has_evicted || rollout.lost_workers.is_some() || !pods.any(|pod| waits(pod)),
        "prompt: the new cluster has not got the room that was taken for it"
    );
    Ok(())
}

pub fn upgraded_or_old_and_whole(world: &World) -> Checked {
    let service = world.service();
    let active = &world.sites[world.named(service.active.as_ref().unwrap()).unwrap()];
    let Some((rollout, old)) = old_cluster(world) else {
        promise!(
            active.objects.cluster.spec_hash.is_none(),
            "thrifty: a revert has replaced the old cluster"
        );
        promise!(
            active.workers_at_work() >= active.objects.cluster.groups[1].pods,
            "never stuck in silence: the upgraded cluster is not whole"
        );
        return Ok(());
    };
    let (running, needed) = (old.workers_at_work(), world.old_workers_needed());
    // A node that replaces a lost one goes to whoever is first.
    let is_unlucky =
        !rollout.has_evicted && rollout.lost_workers.is_some() && service.pending.is_some();
    promise!(
        running >= needed || is_unlucky,
        "harmless: the old cluster is left with {running} of {needed} workers"
    );
    Ok(())
}

/// An upgrade that is still pending cannot finish, and says so if it has cost workers.
pub fn nothing_could_go_on(world: &World) -> Checked {
    let new = world.service().pending.and_then(|name| world.named(&name));
    let Some(((rollout, old), new)) = old_cluster(world).zip(new) else {
        return Ok(());
    };
    let is_whole = old.workers_at_work() >= world.old_workers_needed();
    promise!(
        !rollout.is_reverted,
        "never stuck in silence: the revert has not cancelled the upgrade"
    );
    let says = |kind| {
        find(&world.sites[new].objects.cluster.conditions, kind).map(|found| &found.why.reason)
    };
    let is_stalled = [CAPACITY_GRANTED, SCALE_UP_PENDING]
        .map(says)
        .contains(&Some(&Reason::UpgradeStalled));
    promise!(
        is_stalled
            || !rollout.has_evicted
            || (rollout.surge.is_some() && (is_whole || rollout.lost_workers.is_some())),
        "never stuck in silence: the upgrade took workers and did not come up, and no condition says so"
    );
    promise!(
        !could_finish(world, rollout, old),
        "never stuck in silence: the upgrade could finish, and does not"
    );
    Ok(())
}

/// True only where that is plain: nothing is amiss, and all workers are of one size.
fn could_finish(world: &World, rollout: &Rollout, old: &Site) -> bool {
    let (before, after) = (&old.objects.cluster.groups[1], &rollout.groups[1]);
    let each = gpus_of(&before.footprint);
    let slots = u64::try_from(8 / each).unwrap() * world.groups[1].max as u64;
    let fits = |done: u32| {
        let stay = share(rollout.old_workers, 1, 100 - done).saturating_sub(allowed(rollout, old));
        stay + share(
            after.pods,
            1,
            (done + rollout.surge.unwrap_or(100)).min(100),
        ) <= slots
    };
    let is_plain = rollout.fate == Fate::Serves
        && rollout.lost_workers.is_none()
        && rollout.min_available.is_none();
    // A stranger that keeps a step waiting for long stalls it.
    let is_alone = rollout.surge.is_none() || !rollout.has_evicted || !rollout.has_met_others;
    is_plain
        && is_alone
        && each == gpus_of(&after.footprint)
        && before.hosts + after.hosts == 2
        && (0..100)
            .step_by(rollout.surge.unwrap_or(100) as usize)
            .all(fits)
}
