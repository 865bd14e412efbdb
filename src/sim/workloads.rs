//! Random workloads, policies and pools.

use std::sync::Arc;
use std::time::Duration;

use super::autoscaler::{ATOMIC, AUTO, CHECK_CAPACITY, RESERVE, VENDOR};
use super::objects::Objects;

use super::shapes::{Size, WORKERS, group};
use super::site::Site;
use super::world::{Core, Env, World};
use crate::model::condition::Condition;
use crate::model::domain::Topology;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::opt_in::OptIn;
use crate::model::reason::Explanation;
use crate::model::terms::{
    Class, Hold, ReleaseMode, Retry, ScaleUp, Start, Terms, WhenExhausted, WhenIncomplete,
};
use crate::model::time::{Moment, Span};
use crate::ray::cluster::{Cluster, Group};
use crate::ray::lineage::{Job, Owner};
use crate::ray::service::Service;
use crate::sim::cloud::{PROVIDERS, Provider, Stranger};
use crate::sim::pools::{GPU, Load, NodeGroup, Pool, ZONE, ZONES, node_groups};
use crate::sim::shapes::with_priority;
use crate::sim::site::BadImage;

pub fn random_world(seed: u64, core: Core) -> World {
    let mut world = World::new(seed, core);
    let env = &mut world.env;
    let workloads = if env.rng.bool() {
        1
    } else {
        env.rng.usize(2..=4)
    };
    world.provider = env.rng.choice(PROVIDERS).unwrap();
    world.shows_nodes = !env.one_in(8);
    env.has_zones = env.one_in(3);
    env.is_wide = !env.one_in(3);
    env.boot = Duration::from_secs(env.rng.choice([0, 0, 1, 40]).unwrap());
    world.groups = groups_of_nodes(env);
    if env.rng.bool() {
        env.let_the_urgent_preempt();
    }
    if env.one_in(3) {
        env.quota = Some(env.rng.i64(0..24));
    }
    // One pool in four is full.
    let most = if env.one_in(4) { 30 } else { 5 };
    let strangers = if env.is_wide { env.rng.u8(..most) } else { 0 };
    world.strangers = (0..strangers).map(|_| stranger(env)).collect();
    for number in 0..workloads {
        let name = format!("c{number}");
        let objects = workload(&name, env);
        world.sites.push(Site {
            bad_image: env.one_in(8).then(|| BadImage {
                is_the_heads: env.one_in(3),
                until: None,
            }),
            ..Site::new(&name, number, objects, env)
        });
    }
    let are_there = world.provider == Provider::FixedNodes || world.env.one_in(3);
    world.fill(|_| are_there);
    while world.move_stranger() {}
    world
}

impl World {
    /// Whether an urgent cluster that may preempt meets many pods that are not Ray's.
    pub fn invites_preemption(&self) -> bool {
        let is_urgent = |site: &Site| {
            let mut shapes = site
                .objects
                .cluster
                .groups
                .iter()
                .map(|group| group.footprint.as_shape());
            shapes.any(|shape| shape.has_accelerators() && shape.priority_class() == Some("p2"))
        };
        self.env.urgent_preempts && self.strangers.len() > 8 && self.sites.iter().any(is_urgent)
    }
}

/// The largest nodes of each pool come first.
fn groups_of_nodes(env: &mut Env) -> Vec<NodeGroup> {
    let size = if env.is_wide { 8 } else { 2 };
    let mut kinds = vec![
        (Pool::Cpu, 8, 0),
        (Pool::Gpu, size, 0),
        (Pool::Tpu, 2, 0),
        (Pool::Dra, 2, 0),
    ];
    kinds.extend((env.is_wide && env.rng.bool()).then_some((Pool::Gpu, 4, 0)));
    let is_small = env.rng.bool();
    let mut groups = node_groups(env.zones(), &kinds);
    for group in &mut groups {
        group.max =
            if is_small { env.rng.usize(..4) } else { 5 } + usize::from(group.pool == Pool::Cpu);
    }
    groups
}

pub fn stranger(env: &mut Env) -> Stranger {
    let devices = env.rng.choice([1, 1, 2, 4, 8]).unwrap();
    let is_balloon = env.one_in(3);
    if is_balloon {
        env.add_the_class_of_balloons();
    }
    Stranger {
        pool: Pool::Gpu,
        load: Load {
            devices,
            cpu: devices,
        },
        is_balloon,
        node: None,
        ends_at: None,
    }
}

fn workload(name: &str, env: &mut Env) -> Objects {
    let mut cluster = Cluster {
        groups: groups(env),
        ..Cluster::default()
    };
    cluster.spec.enable_in_tree_autoscaling = Some(env.rng.bool());
    let opt_in = (!env.one_in(30)).then(opt_in);
    let mut owner = match env.rng.u8(..4) {
        0 => Some(job()),
        1 => Some(service(name, env.one_in(3))),
        _ => None,
    };
    match &mut owner {
        Some(owner) => owner.opt_in = opt_in,
        None => cluster.opt_in = opt_in,
    }
    let mut objects = Objects {
        cluster: Arc::new(cluster),
        owner: owner.map(Arc::new),
        ..Objects::default()
    };
    objects.set_terms(terms(env));
    objects
}

pub fn opt_in() -> OptIn {
    OptIn {
        policy: Some("p".into()),
        ..OptIn::default()
    }
}

fn owner(kind: Kind) -> Owner {
    Owner {
        kind,
        meta: Meta {
            name: "app".into(),
            ..Meta::default()
        },
        opt_in: None,
        multikueue: false,
        job: None,
        service: None,
    }
}

pub fn job() -> Owner {
    let job = Job {
        deployment_status: "Initializing".into(),
        ..Job::default()
    };
    Owner {
        job: Some(job),
        ..owner(Kind::RayJob)
    }
}

pub fn service(first_cluster: &str, incremental: bool) -> Owner {
    let own_condition = Condition::new(
        "Ready",
        false,
        Explanation::default(),
        &[],
        Moment::default(),
    );
    let service = Service {
        pending: Some(first_cluster.into()),
        incremental,
        conditions: vec![own_condition],
        ..Service::default()
    };
    Owner {
        service: Some(service),
        ..owner(Kind::RayService)
    }
}

pub fn groups(env: &mut Env) -> Vec<Group> {
    let mut groups = vec![group(None, Size::Head, 1, 1)];
    for number in 0..env.rng.u8(..3) {
        groups.push(workers(&format!("w{number}"), env));
    }
    if env.one_in(3) {
        let priority = env.rng.choice([1, 2, 2]).unwrap();
        groups = groups
            .into_iter()
            .map(|group| with_priority(group, priority))
            .collect();
    }
    groups
}

pub fn workers(name: &str, env: &mut Env) -> Group {
    let large = [Size::FourGpus, Size::EightGpus];
    let sizes: &[Size] = if env.is_wide && env.one_in(4) {
        &large
    } else {
        &WORKERS
    };
    let size = *env.rng.choice(sizes).unwrap();
    let hosts = if env.one_in(4) { 2 } else { 1 };
    let replicas = env.rng.u64(..4);
    Group {
        min_pods: env.rng.u64(..=replicas) * u64::from(hosts),
        ..group(Some(name), size, replicas, hosts)
    }
}

pub fn topology(values: &[&str]) -> Topology {
    Topology {
        key: ZONE.into(),
        values: values.iter().map(ToString::to_string).collect(),
    }
}

pub fn terms(env: &mut Env) -> Terms {
    let when_exhausted = [
        WhenExhausted::Hold,
        WhenExhausted::Release,
        WhenExhausted::FailJob,
    ];
    Terms {
        classes: (0..env.rng.usize(1..=3)).map(|_| class(env)).collect(),
        retry: Retry {
            limit: env.one_in(5).then(|| env.rng.u32(..3)),
            paid_limit: env.rng.u32(1..4),
            ..Retry::default()
        },
        managed_resources: env.one_in(6).then(|| GPU.into()).into_iter().collect(),
        deadline: env.one_in(6).then(|| Span::seconds(env.rng.u64(60..3000))),
        when_exhausted: env.rng.choice(when_exhausted).unwrap(),
        when_incomplete: env
            .rng
            .choice([
                WhenIncomplete::Keep,
                WhenIncomplete::Restart,
                WhenIncomplete::RestartIfUnused,
            ])
            .unwrap(),
        scale_up: if env.one_in(8) {
            ScaleUp::Bypass
        } else {
            ScaleUp::Request
        },
        start: if env.one_in(3) {
            Start::Minimum
        } else {
            Start::All
        },
        topology: (env.has_zones && !env.one_in(6)).then(|| {
            topology(
                env.rng
                    .choice([&ZONES[..], &ZONES, &["b", "a"], &["b"]])
                    .unwrap(),
            )
        }),
        hold: if env.one_in(4) {
            Hold::Suspend
        } else {
            Hold::Gate
        },
        ..Terms::default()
    }
}

fn class(env: &mut Env) -> Class {
    let name = env
        .rng
        .choice([
            ATOMIC,
            ATOMIC,
            CHECK_CAPACITY,
            VENDOR,
            RESERVE,
            RESERVE,
            AUTO,
        ])
        .unwrap();
    Class {
        name: name.into(),
        timeout: env.one_in(3).then(|| Span::seconds(env.rng.u64(30..900))),
        release: if env.one_in(5) {
            ReleaseMode::AsGranted
        } else {
            ReleaseMode::Together
        },
        ..Class::default()
    }
}
