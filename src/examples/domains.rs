//! `topology`: the whole cluster in one zone.

use super::*;

fn in_zones(class: &str) -> String {
    format!("classes: [{class}], topology: {{key: zone, values: [a, b]}}")
}

const ALL_IN_B: &str = "head-1 in b, gpu-2 in b, gpu-3 in b";

#[test]
fn a_refusal_moves_on_to_the_next_zone_at_once_and_the_heads_node_counts_as_paid() {
    let mut case = Case::asking(&in_zones("{name: atomic-scale-up}"));
    case.grant(1).settle().refuse(2);
    assert_snapshot!(case.decide(), @r"
    status  Held, Requested
    round   Asking: start, 3 pods in a
              request 2: Refused
    write   delete request 1
    write   delete template 2469707ffd
    and at once
    status  Held, Requested
    round   Asking: start, 3 pods in b, 0 failed, 1 paid
              request 3: Unanswered
    write   delete request 2
    write   delete template 21c228a315
    write   create template 0c175b1877: 2 cpu
    write   create request 3: 1 x 0c175b1877, of atomic-scale-up
    event   NodesLeftBehind
    wake    in 3s
    ");
}

#[test]
fn one_edit_may_add_a_topology_and_move_the_class_that_is_being_asked() {
    let mut case = Case::asking("classes: [{name: check-capacity}, {name: atomic-scale-up}]");
    case.answer(1, Answer::Failed, "Broken").settle();
    assert!(case.says().contains("atomic-scale-up to grant"));
    case.policy(&in_zones("{name: atomic-scale-up}"));
    case.gpus_in("a", 1).run();
    assert_eq!(case.placed(), ALL_IN_B);
}

#[test]
fn a_zone_that_is_too_small_does_not_exhaust_a_cluster_that_waits_for_a_rival_in_another() {
    let mut case = Case::new(&in_zones("{name: reserve}"));
    case.gpus(2).gpus_in("a", 1).after_a_twin();
    for _ in 0..120 {
        case.run().wait("1m");
    }
    let says = case.run().says();
    assert!(
        says.contains("zone=b") && says.contains("running work has the rest"),
        "{says}"
    );
}

#[test]
fn under_each_class_every_pod_ends_in_the_zone_that_has_room() {
    for class in ["atomic-scale-up", "check-capacity", "reserve", "auto"] {
        let mut case = Case::new(&in_zones(&format!("{{name: {class}}}")));
        case.gpus(2).gpus_in("a", 1);
        if class == "check-capacity" {
            case.with_its_nodes();
        }
        assert_eq!(case.run().wait("10s").run().placed(), ALL_IN_B, "{class}");
        // Where the nodes exist, the ledger shows which zone has room.
        let tried = if class == "check-capacity" {
            "."
        } else {
            ", after no room in a."
        };
        assert!(
            case.says()
                .contains(&format!("The domain is zone=b{tried}")),
            "{}",
            case.says()
        );
    }
}

#[test]
fn a_vendors_queue_is_left_at_its_timeout_and_the_unrequested_head_goes_along() {
    let mut case = Case::new(&in_zones("{name: queue.example.com, timeout: 1h}"));
    case.gpus_in("a", 0).run().wait("1h").run();
    assert_eq!(case.placed(), ALL_IN_B);
}

#[test]
fn with_every_zone_full_it_waits_and_has_paid_once() {
    let mut case = Case::new(&in_zones("{name: atomic-scale-up}"));
    case.gpus(1).run();
    let said = case.says();
    for _ in 0..10 {
        case.wait("10m").run();
        assert_eq!(case.says(), said);
    }
    assert!(said.ends_with("Domains of zone with no room: a, b."));
    case.gpus(2)
        .gpus_in("a", 1)
        .wait("10m")
        .run()
        .wait("10s")
        .run();
    assert_eq!(case.placed(), ALL_IN_B);
}

#[test]
fn a_head_that_was_kept_under_as_granted_is_not_bought_again_in_each_zone() {
    let mut case = Case::new(&in_zones("{name: atomic-scale-up, release: AsGranted}"));
    case.gpus(1);
    for _ in 0..10 {
        case.run().wait("5m");
    }
    assert_eq!(case.count_in_trace("1 x 2469707ffd"), 1);
}

#[test]
fn growth_stays_in_the_zone_that_won_although_another_has_room() {
    let mut case = Case::new(&in_zones("{name: atomic-scale-up}"));
    case.gpus(2).gpus_in("a", 0).run();
    case.gpus(9)
        .gpus_in("b", 3)
        .scale_to(4)
        .kuberay()
        .wait("2s")
        .run()
        .wait("1m")
        .run();
    assert_eq!(case.placed(), format!("{ALL_IN_B}, gpu-4 in b"));
}

#[test]
fn a_replacement_and_a_bypassed_worker_stay_in_the_zone() {
    let mut case = Case::new(&(in_zones("{name: atomic-scale-up}") + ", scaleUp: Bypass"));
    case.gpus_in("a", 0)
        .run()
        .delete_pod("head-1")
        .scale_to(3)
        .run();
    assert_eq!(
        case.placed(),
        "gpu-2 in b, gpu-3 in b, head-4 in b, gpu-5 in b"
    );
}

#[test]
fn after_a_stock_out_the_head_leaves_the_zone_too() {
    let mut case =
        Case::released(&(in_zones("{name: atomic-scale-up}") + ", whenIncomplete: Restart"));
    case.place(&["head-1", "gpu-2"]).wait("20m");
    assert_snapshot!(case.decide(), @"
    status  Held, ScheduleTimeout
    round   Unwinding: start, 3 pods in a, 1 failed, 1 paid
    round   Collecting: start, 0 pods in a, 1 failed, 1 paid
    write   delete request 1
    write   delete request 2
    write   delete template 21c228a315
    write   delete template 2469707ffd
    write   give back head-1 gpu-2 gpu-3
    event   ScheduleTimeout
    wake    in 30s
    ");
    assert_eq!(case.run().placed(), "gpu-4 in b, gpu-5 in b, head-6 in b");
}

#[test]
fn a_rebuilt_claim_keeps_its_request_in_the_second_zone() {
    let mut case = Case::asking(&in_zones("{name: check-capacity}"));
    case.refuse(1).settle().delete_claim().decide();
    assert_snapshot!(case.decide(), @r"
    status  Held, Requested
    round   Asking: start, 3 pods in b
              request 2: Unanswered
    event   Requested
    wake    in 2m
    ");
}

#[test]
fn with_no_values_and_no_nodes_nothing_is_asked() {
    let mut case = Case::new("classes: [{name: auto}], topology: {key: zone}");
    assert_snapshot!(case.kuberay().decide(), @"
    status  Held, NoDomain
    round   Blocked: start, 3 pods
    event   NoDomain
    ");
}

#[test]
fn a_new_cluster_asks_at_once_in_the_zone_that_has_room() {
    let mut case = Case::new(&in_zones("{name: reserve}"));
    case.gpus(2).gpus_in("a", 1).with_its_nodes();
    case.kuberay().settle();
    assert_eq!(case.count_in_trace("placeholders of request"), 3);
}
