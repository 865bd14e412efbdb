//! Pods that claim devices through a ResourceClaimTemplate.

use super::*;

fn claiming(class: &str, size: Size) -> Case {
    let mut case = Case::new(&format!("classes: [{{name: {class}}}]"));
    case.workers(size, 2, 2);
    case
}

#[test]
fn a_network_claim_is_left_out_with_a_note() {
    for (class, note) in [
        (
            "auto",
            "The request leaves out the ResourceClaimTemplate nic",
        ),
        (
            "reserve",
            "cannot allow for the devices of ResourceClaimTemplate nic",
        ),
    ] {
        let mut case = claiming(class, Size::GpuAndNic);
        assert_eq!(case.run().placed(), "head-1, gpu-2, gpu-3");
        assert!(case.says().contains(note), "{}", case.says());
    }
}

#[test]
fn no_request_can_describe_a_gpu_that_is_claimed() {
    let mut case = claiming("atomic-scale-up", Size::ClaimedGpu);
    assert_snapshot!(case.kuberay().decide(), @"
    status  Held, Unsupported
    round   Blocked: start, 3 pods
    event   Unsupported
    ");
}

#[test]
fn auto_reserves_claimed_gpus_after_the_head_and_copies_their_template() {
    let mut case = claiming("auto", Size::ClaimedGpu);
    case.kuberay().settle().placeholders();
    assert_snapshot!(case.decide(), @"
    status  Held, Requested
    round   Asking: start, 3 pods
              request 1: Granted
              request 2: Accepted
    write   create 2 placeholders of request 2: 6 cpu
    wake    in 20m
    ");
    assert_snapshot!(case.decide(), @"
    write   copy a claim template for request 2
    wake    in 20m
    ");
    assert_eq!(case.run().placed(), "head-1, gpu-2, gpu-3");
}

#[test]
fn a_rival_that_leaves_while_a_refusal_is_being_heard_out_costs_no_backoff() {
    let mut case = Case::new("classes: [{name: reserve}]");
    case.gpus(4).workers(Size::ClaimedGpu, 3, 3);
    case.kuberay().settle().placeholders().settle();
    case.after_a_twin().refuse_one_placeholder().settle();
    case.delete_the_twin().wait("10s").settle();
    assert_eq!(case.run().placed(), "head-1, gpu-2, gpu-3, gpu-4");
}
