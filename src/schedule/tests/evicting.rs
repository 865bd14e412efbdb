//! Who makes way for a round.

use super::*;

#[test]
fn work_is_evicted_only_if_buying_is_refused_and_the_whole_round_then_fits() {
    let urgent = |count| [want("1", &[(count, 8)]).preempting()];
    assert_eq!(said(&pool(&[8, 2]), &urgent(1)), ["buy"]);
    assert_eq!(said(&full_pool(&[8, 2]), &urgent(1)), ["evict Work b"]);
    assert_eq!(said(&full_pool(&[8, 2]), &urgent(3)), ["Limit"]);
}

#[test]
fn the_least_urgent_pods_are_evicted_and_an_eviction_is_seen_through() {
    let mut ledger = full_pool(&[0, 0, 0]);
    for (node, priority) in [("a", 900), ("b", 0), ("c", -1)] {
        let mut victim = shape(8);
        victim
            .constraints
            .insert("priority".to_owned(), priority.into());
        lodge(&mut ledger, node, &victim, Stay::Lasting);
    }
    let urgent = want("1", &[(2, 8)]).preempting();
    assert_eq!(
        said(&ledger, std::slice::from_ref(&urgent)),
        ["evict Work cb"]
    );
    let under_way = Want {
        footing: Footing::Committed,
        has_evicted: true,
        ..urgent
    };
    assert_eq!(said(&ledger, &[under_way]), ["evict Work cb"]);
}

#[test]
fn a_balloon_makes_way_before_anything_is_bought() {
    let (mut ledger, mut balloon) = (pool(&[8, 0]), shape(8));
    balloon
        .constraints
        .insert("priority".to_owned(), (-1).into());
    lodge(&mut ledger, "b", &balloon, Stay::Lasting);
    assert_eq!(
        said(&ledger, &[want("1", &[(1, 8)]).preempting()]),
        ["evict Balloons b"]
    );
}

#[test]
fn a_head_is_bought_for_workers_whose_room_is_under_a_balloon() {
    let (mut ledger, mut balloon) = (full_pool(&[0]), shape(8));
    balloon
        .constraints
        .insert("priority".to_owned(), (-1).into());
    lodge(&mut ledger, "a", &balloon, Stay::Lasting);
    let mut wants = [want("1", &[(1, 8)]).preempting()];
    let head = Shape {
        node_selector: [("pool".to_owned(), "cpu".to_owned())].into(),
        ..Shape::default()
    };
    wants[0].ways[0].demands.push(Demand::new(
        &PodSet {
            shape: head,
            count: 1,
            ..PodSet::default()
        },
        "",
        Vec::new(),
    ));
    assert_eq!(said(&ledger, &wants), ["buy"]);
}
