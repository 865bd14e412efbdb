//! On which nodes a round starts, if it fits.

use super::*;

#[test]
fn a_pod_goes_to_the_fullest_node_where_it_fits() {
    let wants = [
        want("1", &[(1, 2)]),
        want("2", &[(2, 2)]),
        want("3", &[(1, 8)]),
    ];
    assert_eq!(
        said(&pool(&[0, 4, 6, 7]), &wants),
        ["place c", "place bb", "place a"]
    );
}

#[test]
fn another_packing_is_tried_where_the_plain_one_fails() {
    assert_eq!(
        said(&pool(&[2, 1]), &[want("1", &[(1, 4), (3, 3)])]),
        ["place b baa"]
    );
}

#[test]
fn a_pod_that_is_being_nominated_counts_once() {
    let mut released = Want {
        footing: Footing::Committed,
        ..want("1", &[(1, 4)])
    };
    let demand = &mut released.ways[0].demands[0];
    (demand.pinned, demand.nominees) = (vec!["a".to_owned()], vec![Key::new("x", "a")]);
    let wants = [released, want("2", &[(2, 2)]), want("3", &[(1, 1)])];
    for shown in [0, 4] {
        assert_eq!(
            said(&full_pool(&[shown]), &wants),
            ["place a", "place aa", "Limit"]
        );
    }
}

#[test]
fn a_round_waits_for_pods_that_are_leaving_and_buys_nothing() {
    let mut ledger = pool(&[0]);
    lodge(&mut ledger, "a", &shape(8), Stay::Leaving(now()));
    assert_eq!(said(&ledger, &[want("1", &[(1, 8)])]), ["Leaving"]);
}

#[test]
fn a_lost_pods_room_is_kept_on_its_own_node_only() {
    let mut ledger = full_pool(&[0, 0]);
    ledger.vacancies.open(
        Key::new("x", "loser"),
        None,
        Lodger::new("a", "x", &shape(8), Stay::Lasting),
        now(),
    );
    assert_eq!(
        said(&ledger, &[want("1", &[(1, 8)]), want("2", &[(1, 8)])]),
        ["place b", "Limit"]
    );
}

#[test]
fn what_an_eviction_leaves_of_a_lost_pods_room_is_not_kept() {
    let said_beside = |priority: i64| {
        let (mut ledger, mut newcomer) = (full_pool(&[0]), shape(2));
        newcomer
            .constraints
            .insert("priority".to_owned(), priority.into());
        lodge(&mut ledger, "a", &newcomer, Stay::Lasting);
        let lost = Lodger::new("a", "x", &shape(8), Stay::Lasting);
        ledger
            .vacancies
            .open(Key::new("x", "loser"), None, lost, now());
        said(&ledger, &[want("1", &[(1, 4)])])
    };
    assert_eq!(said_beside(1000), ["place a"]);
    assert_eq!(
        said_beside(-1),
        ["Limit"],
        "the replacement evicts a balloon"
    );
}

#[test]
fn a_passing_pod_that_takes_only_cpus_does_not_cost_a_lost_pod_its_gpus() {
    let with_cpus = |gpus: u32, cpus: u32| {
        let mut shape = shape(gpus);
        shape
            .resources
            .0
            .insert("cpu".to_owned(), Quantity::ONE.times(cpus));
        shape
    };
    let mut ledger = full_pool(&[0]);
    let mut node = ledger.fleet().all_nodes().next().unwrap().clone();
    node.allocatable.0.extend(with_cpus(8, 32).resources.0);
    ledger.set_node("a", Some(node), now());
    lodge(
        &mut ledger,
        "a",
        &with_cpus(0, 4),
        Stay::of_work(now(), true),
    );
    let lost = Lodger::new("a", "x", &with_cpus(8, 30), Stay::Lasting);
    ledger
        .vacancies
        .open(Key::new("x", "loser"), None, lost, now());
    assert_eq!(said(&ledger, &[want("1", &[(1, 8)])]), ["Limit"]);
}

#[test]
fn a_services_workers_get_two_nodes() {
    let service = Want {
        service_nodes: Some(Vec::new()),
        ..want("1", &[(3, 1)])
    };
    assert_eq!(said(&pool(&[0, 0]), &[service]), ["place aab"]);
}

#[test]
fn a_node_that_can_become_free_is_spared_for_one_that_cannot() {
    let mut ledger = pool(&[4, 0]);
    lodge(&mut ledger, "b", &shape(1), Stay::Lasting);
    assert_eq!(said(&ledger, &[want("1", &[(1, 2)])]), ["place b"]);
}

#[test]
fn a_seat_on_a_node_is_for_one_pod() {
    let verdict = verdicts(&pool(&[0]), &[want("1", &[(2, 1)])]).remove(0);
    let has = |pods| {
        verdict
            .seating()
            .unwrap()
            .has_all(std::iter::repeat_n(("1", "a"), pods))
    };
    assert_eq!([has(2), has(3)], [true, false]);
}
