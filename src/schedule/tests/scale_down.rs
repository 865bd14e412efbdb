//! An autoscaler removes a collected node once it is empty.

use super::*;

/// It has asked, as the pool now is, and been refused.
fn refused(mut want: Want, ledger: &Ledger) -> Want {
    let asked = verdicts(ledger, std::slice::from_ref(&want)).remove(0);
    want.ways[0].refusal = Some(refusal_of(&asked));
    want
}

fn in_zone(zone: &str, mut want: Want) -> Want {
    let old = &want.ways[0].demands[0];
    let mut set = PodSet {
        shape_id: old.shape_id.clone(),
        shape: old.shape.clone(),
        count: old.count,
    };
    set.shape.node_selector.insert("zone".into(), zone.into());
    want.ways[0].demands[0] = Demand::new(&set, "", Vec::new());
    want
}

#[test]
fn a_later_round_does_not_buy_it_back() {
    let wants = [want("1", &[(2, 8)]).overdue(), want("2", &[(1, 8)])];
    let mut ledger = full_pool(&[8, 2, 0]);
    assert_eq!(said(&ledger, &wants), ["collect bc", "Limit"]);
    ledger.set_node("c", None, now());
    assert_eq!(said(&ledger, &wants), ["collect b", "Limit"]);
}

#[test]
fn nor_does_one_that_wants_another_zone_of_its_node_pool() {
    let mut ledger = full_pool(&[8, 2, 0]);
    for (name, zone) in [("a", "east"), ("b", "west")] {
        let mut node = ledger
            .fleet()
            .all_nodes()
            .find(|node| node.name == name)
            .unwrap()
            .clone();
        node.labels.insert("zone".into(), zone.into());
        ledger.set_node(name, Some(node), now());
    }
    ledger.set_node("c", None, now());
    let zones = serde_json::json!({"metadata": {"name": "gpu"}, "spec": {"limits": {"nvidia.com/gpu": "24"},
        "template": {"spec": {"requirements": [{"key": "zone", "operator": "Exists"}]}}}});
    ledger.set_pool(
        &Key::new("", "gpu"),
        Some(NodePool::read(&serde_json::from_value(zones).unwrap())),
    );
    let wants = [
        in_zone("west", want("1", &[(2, 8)]).overdue()),
        in_zone("east", want("2", &[(1, 8)])),
    ];
    assert_eq!(said(&ledger, &wants), ["collect b", "Limit"]);
}

#[test]
fn with_no_limit_to_see_a_refusal_shows_how_large_the_pool_has_been() {
    for stay in [Stay::of_work(now(), true), Stay::Lasting] {
        let mut ledger = pool(&[8, 2, 0]);
        lodge(&mut ledger, "a", &shape(8), stay);
        let wants = [
            refused(want("1", &[(2, 8)]).overdue(), &ledger),
            want("2", &[(1, 8)]),
        ];
        ledger.set_node("c", None, now());
        assert_eq!(said(&ledger, &wants), ["collect b", "Behind"]);
    }
}

#[test]
fn a_start_on_other_nodes_does_not_let_a_later_round_buy() {
    let mut ledger = pool(&[8, 6, 0, 0, 0]);
    lodge(&mut ledger, "d", &shape(4), Stay::Lasting);
    lodge(&mut ledger, "e", &shape(4), Stay::Lasting);
    let mut starts = want("2", &[(2, 4)]);
    starts.footing = Footing::Committed;
    let wants = [
        refused(want("1", &[(2, 8)]).overdue(), &ledger),
        starts,
        want("3", &[(1, 6)]),
    ];
    ledger.set_node("c", None, now());
    assert_eq!(said(&ledger, &wants), ["collect b", "place de", "Behind"]);
}

#[test]
fn two_rounds_do_not_count_on_one_new_node() {
    for mut ledger in [full_pool(&[8, 2, 1, 0]), pool(&[8, 2, 1, 0])] {
        let mut urgent = want("1", &[(2, 8)]).urgent();
        if ledger.fleet().pools_for(&shape(8)).is_empty() {
            urgent = refused(urgent, &ledger);
        }
        ledger.set_node("d", None, now());
        let mut overdue = want("2", &[(2, 8)]).overdue();
        overdue.ways[0].refusal.clone_from(&urgent.ways[0].refusal);
        assert_eq!(said(&ledger, &[urgent, overdue])[1], "collect bc");
    }
}

#[test]
fn a_round_that_lacks_only_room_for_its_head_lets_later_ones_buy() {
    let mut ledger = pool(&[8, 8]);
    let cpus = |count| Resources([("cpu".to_owned(), Quantity::ONE.times(count))].into());
    let mut limits = gpus(800);
    limits.0.extend(cpus(16).0);
    let mut node = ledger.fleet().all_nodes().next().unwrap().clone();
    node.allocatable.0.remove("nvidia.com/gpu");
    node.allocatable.0.extend(cpus(16).0);
    ledger.set_node("h", Some(node), now());
    lodge(
        &mut ledger,
        "h",
        &Shape {
            resources: cpus(12),
            ..Shape::default()
        },
        Stay::of_work(now(), true),
    );
    limit(&mut ledger, limits);
    let head = PodSet {
        shape_id: "head".into(),
        shape: Shape {
            resources: cpus(16),
            ..Shape::default()
        },
        count: 1,
    };
    let mut first = want("1", &[(1, 8)]).overdue();
    first.ways[0].demands.push(Demand {
        is_contested: false,
        ..Demand::new(&head, "", Vec::new())
    });
    assert_eq!(said(&ledger, &[first, want("2", &[(1, 8)])])[1], "buy");
}
