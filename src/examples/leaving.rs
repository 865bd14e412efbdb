//! The ways out of a hold.

use super::*;

#[test]
fn opting_out_undoes_everything() {
    let mut case = Case::asking(ATOMIC);
    case.edit(|cluster| cluster.opt_in = None);
    assert_snapshot!(case.decide(), @"
    write   delete request 1
    write   delete template 7f44ef07c7
    write   ungate gpu-2, gpu-3
    write   ungate head-1
    write   delete the claim
    ");
}

#[test]
fn an_ordered_release_lets_the_pods_go_without_a_grant() {
    let mut case = Case::asking(ATOMIC);
    case.order_release();
    assert_snapshot!(case.decide(), @"
    status  Placing, WaitingForNodes
    write   delete request 1
    write   delete template 7f44ef07c7
    write   ungate gpu-2, gpu-3
    write   ungate head-1
    event   ReleasedWithoutGrant
    ");
}

#[test]
fn a_cluster_that_its_service_has_abandoned_asks_for_nothing() {
    let mut case = Case::asking(ATOMIC);
    case.under_a_service().settle();
    case.edit_owner(|owner| owner.service.as_mut().unwrap().pending = Some("newer".into()));
    assert_snapshot!(case.decide(), @"
    status  Inactive, Superseded
    write   delete request 1
    write   delete template 7f44ef07c7
    event   Superseded
    ");
}

#[test]
fn pods_that_outlast_a_brief_suspension_without_a_node_keep_their_timeout() {
    let mut case = Case::asking(VENDOR);
    case.grant(1).settle().place(&["head-1"]);
    case.edit(|cluster| cluster.spec.suspend = Some(true))
        .settle();
    case.edit(|cluster| cluster.spec.suspend = Some(false))
        .settle();
    assert!(case.wait("1h").decide().contains("ScheduleTimeout"));
}
