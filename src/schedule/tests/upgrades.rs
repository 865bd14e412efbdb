//! Which old workers an upgrade takes.

use fastrand::Rng;

use super::*;
use crate::schedule::{Allowance, OldCluster, OldReplica, OldWorker};

/// A full pool in which each node has old workers of these sizes, and an upgrade that may take so many of them.
fn upgrade(nodes: &[Vec<u32>], new: &[(u32, u32)], allowed: u32) -> (Ledger, Want) {
    let mut ledger = full_pool(&vec![0; nodes.len()]);
    let mut replicas = Vec::new();
    for (node, sizes) in ('a'..).map(String::from).zip(nodes) {
        for (number, size) in sizes.iter().enumerate() {
            let name = format!("{node}{number}");
            let lodger = Lodger::new(&node, "y", &shape(*size), Stay::Lasting);
            ledger
                .accounts
                .set(Kind::Pod, &Key::new("y", &name), Some(lodger));
            let hosts = vec![OldWorker {
                name,
                node: node.clone(),
                load: shape(*size).load(),
            }];
            replicas.push(OldReplica {
                hosts,
                costs: vec![1],
                ..OldReplica::default()
            });
        }
    }
    let allowances = vec![Allowance {
        budget: None,
        pods: allowed,
    }];
    (
        ledger,
        Want {
            old_cluster: Some(OldCluster {
                replicas,
                allowances,
                ..OldCluster::default()
            }),
            ..want("1", new)
        },
    )
}

fn three_of_four(allowed: u32) -> (Ledger, Want) {
    upgrade(&[vec![8], vec![8], vec![8], vec![]], &[(3, 8)], allowed)
}

#[test]
fn it_takes_the_fewest_that_do_or_none() {
    for (allowed, verdict) in [
        (0, "Limit"),
        (1, "Limit"),
        (2, "take b0 a0 for abd"),
        (3, "take b0 a0 for abd"),
    ] {
        let (ledger, want) = three_of_four(allowed);
        assert_eq!(said(&ledger, &[want]), [verdict]);
    }
}

#[test]
fn one_that_may_not_is_told_how_many_would_do() {
    let (ledger, want) = three_of_four(0);
    let verdict = verdicts(&ledger, &[want]).remove(0);
    assert_eq!(
        verdict.wait().unwrap().would_take.as_ref().unwrap().len(),
        2
    );
}

#[test]
fn nothing_is_taken_while_a_node_may_be_bought_or_the_fit_is_not_sure() {
    let (mut ledger, want) = three_of_four(3);
    let mut unsure = want.clone();
    unsure.means.is_exact = false;
    assert_eq!(said(&ledger, &[unsure]), ["Limit"]);
    ledger.set_pool(&Key::new("", "gpu"), None);
    assert_eq!(said(&ledger, &[want]), ["buy d"]);
}

#[test]
fn its_own_workers_go_before_anybodys_work() {
    let (mut ledger, want) = upgrade(&[vec![8], vec![]], &[(1, 8)], 1);
    lodge(&mut ledger, "b", &shape(8), Stay::of_work(now(), true));
    let mut want = want.preempting();
    assert_eq!(said(&ledger, &[want.clone()]), ["take a0 for a"]);
    want.old_cluster = None;
    assert!(said(&ledger, &[want])[0].starts_with("evict Work"));
}

#[test]
fn a_head_is_bought_before_any_worker_is_taken() {
    let (ledger, mut want) = three_of_four(3);
    let shape = Shape {
        node_selector: [("pool".to_owned(), "cpu".to_owned())].into(),
        ..Shape::default()
    };
    let head = Demand::new(
        &PodSet {
            shape,
            count: 1,
            ..PodSet::default()
        },
        "",
        Vec::new(),
    );
    want.ways[0].demands.push(Demand {
        is_contested: false,
        ..head
    });
    let Verdict::Buy(seating) = verdicts(&ledger, &[want]).remove(0) else {
        panic!("it does not buy")
    };
    assert_eq!(seating.deferred, ["8"]);
}

#[test]
fn a_pool_below_its_limit_buys_what_the_old_workers_leave_lacking() {
    let (mut ledger, want) = upgrade(&[vec![8], vec![8], vec![8]], &[(3, 8)], 2);
    assert_eq!(said(&ledger, std::slice::from_ref(&want)), ["Limit"]);
    let pool = NodePool {
        name: "gpu".to_owned(),
        limits: gpus(32),
        ..NodePool::default()
    };
    ledger.set_pool(&Key::new("", "gpu"), Some(pool));
    let Verdict::Buy(seating) = verdicts(&ledger, &[want]).remove(0) else {
        panic!("it does not buy")
    };
    assert_eq!(seating.spared, [("8".to_owned(), 2)].into());
}

#[test]
fn it_collects_the_room_that_it_needs_beside_that_of_old_workers() {
    let (mut ledger, upgrade) = three_of_four(2);
    lodge(&mut ledger, "d", &shape(1), Stay::of_work(now(), true));
    assert_eq!(
        said(&ledger, &[upgrade.overdue(), want("2", &[(1, 1)])]),
        ["collect abd", "Limit"]
    );
}

#[test]
fn what_an_earlier_step_has_left_over_is_for_the_next_step_alone() {
    let (mut ledger, mut upgrade) = upgrade(&[vec![4]], &[(1, 4)], 0);
    upgrade.opened_at = now() + HOUR;
    ledger
        .spare_room
        .insert(upgrade.cluster.clone(), [("a".to_owned(), gpus(4))].into());
    assert_eq!(
        said(&ledger, &[want("0", &[(1, 4)]), upgrade]),
        ["Limit", "take  for a"]
    );
}

/// Workers are of one size in each cluster, and other pods have a part of each node.
#[test]
fn no_smaller_set_of_workers_would_do() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let (old, new) = (1 << random.u32(..4), 1 << random.u32(..4));
        let others: Vec<u32> = (0..3).map(|_| random.u32(..3) * random.u32(..3)).collect();
        let counts: Vec<u32> = others
            .iter()
            .map(|used| random.u32(..=(8 - used) / old))
            .collect();
        let nodes: Vec<Vec<u32>> = counts
            .iter()
            .map(|count| vec![old; *count as usize])
            .collect();
        let pods = random.u32(1..=24 / new);
        let (mut ledger, want) = upgrade(&nodes, &[(pods, new)], 99);
        for (node, used) in ["a", "b", "c"].into_iter().zip(&others) {
            lodge(&mut ledger, node, &shape(*used), Stay::Lasting);
        }
        let slots = |node: usize, gone: u32| (8 - others[node] - (counts[node] - gone) * old) / new;
        let choices = (0..=counts[0])
            .flat_map(|a| (0..=counts[1]).map(move |b| (a, b)))
            .flat_map(|(a, b)| (0..=counts[2]).map(move |c| [a, b, c]));
        let enough =
            choices.filter(|gone| (0..3).map(|node| slots(node, gone[node])).sum::<u32>() >= pods);
        let fewest = enough.map(|gone| gone.iter().sum::<u32>() as usize).min();
        let verdict = verdicts(&ledger, &[want]).remove(0);
        assert_eq!(
            verdict
                .victims()
                .map(<[_]>::len)
                .or(verdict.fits().then_some(0)),
            fewest,
            "seed {seed}"
        );
    }
}

#[test]
fn one_that_fits_and_has_been_refused_is_not_released_without_a_grant() {
    let (ledger, mut want) = upgrade(&[vec![8], vec![]], &[(1, 8)], 1);
    (want.means.has_placeholders, want.means.pace) = (false, Pace::OnePerLoop);
    let asked = verdicts(&ledger, &[want.clone()]).remove(0);
    want.ways[0].refusal = Some(Refusal {
        ceilings: asked.seating().unwrap().ceilings.clone(),
        repeat_at: Some(now() + HOUR),
        ..Refusal::default()
    });
    assert_eq!(said(&ledger, &[want]), ["Refused"]);
}
