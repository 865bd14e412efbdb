//! Pods that come after the start.

use super::*;

#[test]
fn added_workers_are_collected_for_a_moment_and_then_asked_for() {
    let mut case = Case::running(ATOMIC);
    case.scale_to(5).kuberay();
    assert_snapshot!(case.decide(), @"
    status  Growing, WaitingForPods
    wake    in 2s
    ");
    case.wait("2s");
    assert_snapshot!(case.decide(), @"
    status  Growing, Requested
    round   Asking: growth of gpu, 3 pods
              request 3: Unanswered
    write   create template 61372f42a5: 4 cpu, 1 nvidia.com/gpu
    write   create request 3: 3 x 61372f42a5, of atomic-scale-up
    event   Requested
    wake    in 3s
    ");
}

#[test]
fn a_refused_scale_up_is_halved() {
    let mut case = Case::running(ATOMIC);
    case.scale_to(6).kuberay().wait("2s").settle().refuse(3);
    assert_snapshot!(case.decide(), @"
    status  Growing, Requested
    round   Asking: growth of gpu, 2 pods
              request 4: Unanswered
    write   delete request 3
    write   create request 4: 2 x 61372f42a5, of atomic-scale-up
    wake    in 3s
    ");
}

#[test]
fn a_new_head_goes_at_once() {
    let mut case = Case::running(ATOMIC);
    case.delete_pod("head-1").kuberay();
    assert_snapshot!(case.decide(), @"
    status  Placing, Returning
    round   Returning: start, 1 pods
    write   ungate head-4
    wake    in 2m
    ");
}

#[test]
fn a_lost_worker_returns_to_its_room_without_a_request() {
    let mut case = Case::running(ATOMIC);
    case.delete_pod("gpu-2").kuberay();
    assert_snapshot!(case.decide(), @"
    status  Placing, Returning
    round   Returning: growth of gpu, 1 pods
    write   ungate gpu-4 on request return
    wake    in 2m
    ");
}

#[test]
fn a_replacement_that_finds_no_node_is_discarded_so_that_the_next_one_asks() {
    let mut case = Case::running(ATOMIC);
    case.delete_pod("gpu-2").kuberay().settle().wait("3m");
    assert_snapshot!(case.decide(), @"
    status  Placing, Returning
    round   Returning: growth of gpu, 1 pods
    write   discard gpu-4
    ");
}

#[test]
fn a_replacement_waits_out_the_grace_period_of_the_pod_that_it_replaces() {
    let mut case = Case::running(ATOMIC);
    case.edit_pod("gpu-2", |pod| {
        pod.meta.deleting = true;
        pod.grace_ends = Some(pod.meta.created + std::time::Duration::from_mins(10));
    });
    // KubeRay replaces it at once under Ray's autoscaler, which raises `replicas` for a moment.
    case.scale_to(3).kuberay().scale_to(2);
    case.settle().wait("3m").settle().wait("1m");
    assert_snapshot!(case.decide(), @"wake    in 8m");
}
