//! From the first pod to the release.

use super::*;

#[test]
fn nothing_is_asked_or_stored_while_kuberay_creates_the_pods() {
    let mut case = Case::new(ATOMIC);
    assert_snapshot!(case.decide(), @"wake    in 3s");
}

#[test]
fn the_head_is_asked_for_first() {
    let mut case = Case::new(ATOMIC);
    case.kuberay();
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Unanswered
    write   create template 7f44ef07c7: 2 cpu
    write   create request 1: 1 x 7f44ef07c7, of atomic-scale-up
    event   Requested
    wake    in 3s
    ");
}

#[test]
fn the_gpus_are_asked_for_once_the_head_is_granted() {
    let mut case = Case::asking(ATOMIC);
    case.grant(1);
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Granted
              request 2: Unanswered
    write   create template 61372f42a5: 4 cpu, 1 nvidia.com/gpu
    write   create request 2: 2 x 61372f42a5, of atomic-scale-up
    wake    in 3s
    ");
}

#[test]
fn the_last_grant_releases_all_pods_largest_first() {
    let mut case = Case::asking(ATOMIC);
    case.grant(1).settle().grant(2);
    assert_snapshot!(case.decide(), @"
    status  Placing, WaitingForNodes
    round   Placing: start, 3 pods
              request 1: Granted
              request 2: Granted
    write   ungate gpu-2 on request 2, gpu-3 on request 2
    write   ungate head-1 on request 1
    event   Granted
    wake    in 2m
    ");
}

#[test]
fn check_capacity_takes_all_shapes_in_one_request() {
    let mut case = Case::new("classes: [{name: check-capacity}]");
    case.kuberay();
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Unanswered
    write   create template 61372f42a5: 4 cpu, 1 nvidia.com/gpu
    write   create template 7f44ef07c7: 2 cpu
    write   create request 1: 2 x 61372f42a5, 1 x 7f44ef07c7, of check-capacity
    event   Requested
    wake    in 3s
    ");
}

#[test]
fn a_vendor_is_asked_for_the_gpus_only() {
    let mut case = Case::new(VENDOR);
    case.kuberay();
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Unanswered
    write   create template 61372f42a5: 4 cpu, 1 nvidia.com/gpu
    write   create request 1: 2 x 61372f42a5, of queue.example.com
    event   Requested
    wake    in 3s
    ");
}

#[test]
fn a_round_collects_again_when_a_pod_stays_away() {
    let mut case = Case::asking(ATOMIC);
    case.delete_pod("gpu-3").settle().wait("30s");
    assert_snapshot!(case.decide(), @"
    status  Held, WaitingForPods
    round   Collecting: start, 3 pods
    write   delete request 1
    write   delete template 7f44ef07c7
    wake    in 1m30s
    ");
}

#[test]
fn a_lost_claim_adopts_the_request_that_exists() {
    let mut case = Case::asking(VENDOR);
    case.delete_claim().decide();
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Unanswered
    event   Requested
    wake    in 2m
    ");
}
