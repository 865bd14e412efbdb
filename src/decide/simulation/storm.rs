//! Random workloads, faults and edits.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::world::{State, World, group};
use crate::api::Meta;
use crate::api::cluster::{Cluster, Group};
use crate::api::lineage::Job;
use crate::api::policy::{
    ATOMIC, CHECK_CAPACITY, Class, ClassKind, Hold, PolicySpec, ReleaseMode, Retry, ScaleUp,
    WhenExhausted, WhenIncomplete,
};
use crate::api::round::AskState;
use crate::api::time::Span;
use crate::opt_in::OptIn;

fn one_in(rng: &mut Rng, n: u8) -> bool {
    rng.u8(..n) == 0
}

fn policy(rng: &mut Rng) -> Arc<Result<PolicySpec, String>> {
    let class = |_| Class {
        name: rng
            .choice([ATOMIC, ATOMIC, CHECK_CAPACITY, "queue.example.com"])
            .unwrap()
            .into(),
        timeout: one_in(rng, 3).then(|| Span::seconds(rng.u64(30..900))),
        release: if one_in(rng, 5) {
            ReleaseMode::AsGranted
        } else {
            ReleaseMode::Together
        },
        ..Class::default()
    };
    let mut classes: Vec<Class> = (0..3).map(class).collect();
    classes.truncate(rng.usize(1..=3));
    let retry = Retry {
        limit: one_in(rng, 5).then(|| rng.u32(..3)),
        paid_limit: rng.u32(1..4),
        ..Retry::default()
    };
    Arc::new(Ok(PolicySpec {
        managed_resources: one_in(rng, 6)
            .then(|| "a.io/gpu".into())
            .into_iter()
            .collect(),
        deadline: one_in(rng, 6).then(|| Span::seconds(rng.u64(60..3000))),
        when_exhausted: rng
            .choice([
                WhenExhausted::Hold,
                WhenExhausted::Release,
                WhenExhausted::FailJob,
            ])
            .unwrap(),
        when_incomplete: if one_in(rng, 3) {
            WhenIncomplete::Keep
        } else {
            WhenIncomplete::Restart
        },
        scale_up: if one_in(rng, 8) {
            ScaleUp::Bypass
        } else {
            ScaleUp::Request
        },
        hold: if one_in(rng, 4) {
            Hold::Suspend
        } else {
            Hold::Gate
        },
        ..PolicySpec::with(classes, retry)
    }))
}

fn workers(rng: &mut Rng, name: String) -> Group {
    group(
        Some(name),
        rng.usize(1..4),
        rng.u64(..4),
        if one_in(rng, 4) { 2 } else { 1 },
    )
}

fn opt_in() -> OptIn {
    OptIn {
        policy: Some("p".into()),
        ..OptIn::default()
    }
}

pub fn workload(rng: &mut Rng) -> State {
    let mut cluster = Cluster {
        meta: Meta {
            name: "c".into(),
            uid: "cluster".into(),
            ..Meta::default()
        },
        opt_in: (!one_in(rng, 30)).then(opt_in),
        groups: [group(None, 0, 1, 1)]
            .into_iter()
            .chain((0..rng.u8(..3)).map(|n| workers(rng, format!("w{n}"))))
            .collect(),
        ..Cluster::default()
    };
    cluster.spec.enable_in_tree_autoscaling = Some(rng.bool());
    let job = one_in(rng, 3).then(|| Job {
        deployment_status: "Initializing".into(),
        ..Job::default()
    });
    State {
        cluster: Arc::new(cluster),
        job,
        policy: policy(rng),
        claim: None,
        pods: Vec::new(),
        requests: Vec::new(),
        templates: Vec::new(),
    }
}

pub fn step(world: &mut World) -> Result<(), String> {
    match world.rng.u8(..100) {
        0..36 => {
            world.let_caches_lag();
            let crash_after = one_in(&mut world.rng, 6).then(|| world.rng.usize(..4));
            world.reconcile(crash_after)?;
        }
        36..46 => drop(world.kuberay()),
        46..54 => while world.kuberay() {},
        54..68 => answer(world),
        68..76 => drop(world.nodes()),
        76..80 => while world.nodes() {},
        80..90 => {
            let limit = world.rng.choice([1, 3, 3, 40, 40, 200, 1500]).unwrap();
            world.now = world.now + Duration::from_millis(world.rng.u64(..limit * 1000));
        }
        90..94 => lose_something(world),
        94 => order(world),
        _ => edit(world),
    }
    Ok(())
}

fn answer(world: &mut World) {
    let Some(request) = world.rng.choice(world.state.requests.clone()) else {
        return;
    };
    let (name, is_vendors) = (
        &request.meta.name,
        ClassKind::of(&request.class) == ClassKind::Vendor,
    );
    match (request.state, world.rng.u8(..12)) {
        (AskState::Unanswered | AskState::Accepted | AskState::Refused, 0..7) => {
            world.records.get_mut(name).unwrap().hollow = one_in(&mut world.rng, 5);
            world.answer(name, AskState::Granted, "")
        }
        (AskState::Unanswered, 7..11) => world.answer(
            name,
            if is_vendors {
                AskState::Accepted
            } else {
                AskState::Refused
            },
            "",
        ),
        (AskState::Unanswered | AskState::Accepted, 11) => {
            let reason = world
                .rng
                .choice(["FailedToCreatePods", "QuotaExceeded", "InvalidArgument"])
                .unwrap();
            world.answer(name, AskState::Failed, reason)
        }
        (AskState::Granted, 0..2) => world.answer(name, AskState::Lapsed, ""),
        (AskState::Granted | AskState::Lapsed, 2) if is_vendors => {
            world.delete_pods(|pod| {
                pod.is_bound() && pod.consumes.as_ref().is_some_and(|c| c.request == *name)
            });
            world.answer(name, AskState::Revoked, "")
        }
        _ => false,
    };
}

fn lose_something(world: &mut World) {
    let what = match world.rng.u8(..8) {
        0 => world.state.claim.take().map(|_| "the claim".into()),
        1 => world
            .rng
            .choice(0..world.state.requests.len())
            .map(|i| world.state.requests.remove(i).meta.name.clone()),
        2 => world
            .delete_pods(|pod| pod.is_gated() && pod.group.is_some())
            .then(|| "every gated worker".into()),
        _ => world.rng.choice(world.state.pods.clone()).map(|lost| {
            world.delete_pods(|pod| pod.meta.uid == lost.meta.uid);
            lost.meta.name.clone()
        }),
    };
    if let Some(what) = what {
        world.commit(format!("someone deletes {what}"));
    }
}

fn order(world: &mut World) {
    let (version, is_retry) = (world.next().to_string(), world.rng.bool());
    let Some(claim) = world.state.claim.as_mut().map(Arc::make_mut) else {
        return;
    };
    *(if is_retry {
        &mut claim.orders.retry
    } else {
        &mut claim.orders.release
    }) = Some(version.clone());
    claim.meta.version = version;
    world.commit(if is_retry {
        "raygate retry"
    } else {
        "raygate release"
    });
}

fn edit(world: &mut World) {
    let mut cluster = (*world.state.cluster).clone();
    let (revision, rng) = (world.next(), &mut world.rng);
    let worker = rng.choice(1..cluster.groups.len());
    match (rng.u8(..16), worker) {
        (0..6, Some(index)) => {
            cluster.groups[index].pods = rng.u64(..6) * u64::from(cluster.groups[index].hosts)
        }
        (6, _) => rng
            .choice(&mut cluster.groups)
            .unwrap()
            .template
            .digest
            .extend(["+", &revision.to_string()]),
        (7, Some(index)) => {
            let edited = workers(rng, String::new());
            cluster.groups[index].template.digest =
                format!("{}+{revision}", edited.template.digest);
            cluster.groups[index].accelerated = edited.accelerated;
        }
        (8, Some(index)) => drop(cluster.groups.remove(index)),
        (0..10, _) => cluster
            .groups
            .push(workers(rng, format!("added{revision}"))),
        (10..12, _) => cluster.spec.suspend = Some(!cluster.is_suspended()),
        (12, _) => cluster.opt_in = cluster.opt_in.is_none().then(opt_in),
        (13, _) if rng.bool() => world
            .state
            .job
            .iter_mut()
            .for_each(|job| job.status = "STOPPED".into()),
        _ => world.state.policy = policy(rng),
    }
    world.ever_opted_in |= cluster.opt_in.is_some();
    let groups: Vec<_> = cluster
        .groups
        .iter()
        .map(|group| (&group.name, group.pods, &group.template.digest))
        .collect();
    let line = format!(
        "edit: {groups:?} suspend={:?} in={} {:?} {:?}",
        cluster.spec.suspend,
        cluster.opt_in.is_some(),
        world.state.job,
        world.state.policy
    );
    world.change_cluster(|stored| *stored = cluster.clone());
    world.commit(line);
}
