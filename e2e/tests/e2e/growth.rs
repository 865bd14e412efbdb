//! Workers that are added or replaced after the start.

use crate::support::*;

/// A running autoscaling cluster `c`, in a lane whose autoscaler has then stopped answering.
fn running_then_scripted(group: Value, pods: usize) -> Lane {
    let lane = Lane::new();
    lane.apply(cluster("c", &[group]).autoscaling());
    lane.running("c", pods);
    lane.nothing_is_asked();
    lane.set(|world| world.autoscaler_off = true);
    lane
}

#[test]
fn a_scale_up_asks_for_the_difference_and_a_lost_worker_for_nothing() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 5)]).autoscaling());
    let before = uids(&lane.running("c", 6));
    lane.scale("c", 0, 10, &[]);
    assert!(uids(&lane.running("c", 11)).is_superset(&before));

    let lost = lane.group("c", "w").remove(0);
    lane.nothing_is_asked();
    lane.delete(PODS, lost.name());
    assert!(!uids(&lane.running("c", 11)).contains(lost.uid()));
    assert_eq!(sizes(&lane.asked()), [1, 5, 5]);
    lane.nothing_is_asked();
}

#[test]
fn scaling_while_a_request_waits_asks_for_the_difference_and_withdraws_the_rest() {
    needs_stand_in_autoscaler!();
    let lane = running_then_scripted(cpu("w", 5), 6);
    lane.scale("c", 0, 10, &[]);
    let five = lane.requests(&[5]).remove(0);
    assert_says(&lane.reason("c", SCALE_UP, "Requested"), "Group w: ");
    assert!(lane.get(CLUSTERS, "c").holds(GRANTED));
    lane.scale("c", 0, 13, &[]);
    assert_eq!(lane.requests(&[3, 5])[1].uid(), five.uid());

    lane.scale("c", 0, 10, &[]);
    assert_eq!(lane.requests(&[5])[0].uid(), five.uid());
    assert_eq!(
        lane.gated("c").len(),
        5,
        "the surplus is deleted, which KubeRay does not do"
    );
    lane.scale("c", 0, 7, &[]);
    lane.requests(&[2]);
    lane.set(|world| world.autoscaler_off = false);
    lane.running("c", 8);
}

#[test]
fn a_request_survives_ray_recycling_its_pods() {
    needs_stand_in_autoscaler!();
    let lane = running_then_scripted(cpu("w", 0), 1);
    lane.scale("c", 0, 3, &[]);
    let request = lane.requests(&[3]).remove(0);
    for _ in 0..3 {
        lane.scale("c", 0, 0, &lane.gated("c"));
        lane.until("they are gone", || {
            lane.gated("c").is_empty() && lane.status("c")["rounds"][0]["shortSince"].is_string()
        });
        lane.scale("c", 0, 3, &[]);
        lane.until("others wait", || {
            lane.gated("c").len() == 3 && lane.status("c")["rounds"][0]["shortSince"].is_null()
        });
    }
    lane.set(|world| world.autoscaler_off = false);
    lane.running("c", 4);
    assert!(
        lane.group("c", "w")
            .iter()
            .all(|pod| pod.annotation(CONSUME) == request.name())
    );
    assert_eq!(sizes(&lane.asked()), [1, 3]);
}

#[test]
fn a_lost_head_is_released_at_once() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 1)]));
    lane.running("c", 2);
    lane.nothing_is_asked();
    let head = lane.group("c", "headgroup").remove(0);
    lane.delete(PODS, head.name());
    assert!(!uids(&lane.running("c", 2)).contains(head.uid()));
    assert_eq!(lane.asked().len(), 2);
}

#[test]
fn multi_host_replicas_grow_and_are_replaced_whole() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 1).with("/numOfHosts", 3)]).autoscaling());
    lane.running("c", 4);
    lane.scale("c", 0, 3, &[]);
    let before = uids(&lane.running("c", 10));
    lane.nothing_is_asked();
    lane.delete(PODS, lane.group("c", "w")[0].name());
    assert_eq!(uids(&lane.running("c", 10)).difference(&before).count(), 3);
    assert_eq!(sizes(&lane.asked()), [1, 3, 6]);
}

#[test]
fn a_sold_out_group_blocks_no_other() {
    let lane = Lane::new();
    let too_big = cpu("big", 0).with("/template/spec/containers/0/resources/limits/cpu", "9");
    lane.apply(cluster("c", &[too_big, cpu("w", 0)]).autoscaling());
    lane.running("c", 1);
    lane.scale("c", 0, 1, &[]);
    lane.scale("c", 1, 2, &[]);
    assert_says(&lane.reason("c", SCALE_UP, "NoCapacity"), "Group big: ");
    lane.until("the other group runs", || {
        lane.group("c", "w")
            .iter()
            .filter(|pod| pod.holds("Ready"))
            .count()
            == 2
    });
    assert_eq!(lane.gated("c").len(), 1);
}

#[test]
fn refused_growth_is_halved_until_it_fits() {
    let lane = Lane::new();
    // One of these fills a node, and the head leaves nine of the pool's ten.
    lane.apply(
        cluster(
            "c",
            &[cpu("w", 0).with("/template/spec/containers/0/resources/limits/cpu", "7")],
        )
        .autoscaling(),
    );
    lane.running("c", 1);
    lane.scale("c", 0, 12, &[]);
    lane.until("nine run", || {
        lane.group("c", "w")
            .iter()
            .filter(|pod| pod.holds("Ready"))
            .count()
            == 9
    });
    lane.reason("c", SCALE_UP, "NoCapacity");
    assert_eq!(sizes(&lane.asked())[..3], [1, 12, 6]);
    assert_eq!(lane.gated("c").len(), 3);
}

#[test]
fn bypass_leaves_scale_ups_to_ordinary_autoscaling() {
    let lane = Lane::new();
    let policy =
        lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "scaleUp": "Bypass"}));
    lane.apply(cluster("c", &[cpu("w", 2)]).policy(policy));
    lane.running("c", 3);
    lane.scale("c", 0, 9, &[]);
    lane.running("c", 10);
    assert_eq!(sizes(&lane.asked()), [1, 2]);
}

#[test]
fn a_recreate_upgrade_starts_again() {
    let lane = Lane::new();
    if lane.apply(cluster("c", &[cpu("w", 2)]).with("/spec/upgradeStrategy/type", "Recreate"))["spec"]["upgradeStrategy"].is_null()
        && skipped("this KubeRay has no Recreate strategy")
    {
        return;
    }
    let before = uids(&lane.running("c", 3));
    lane.edit(
        CLUSTERS,
        "c",
        "/spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/cpu",
        "9",
    );
    lane.reason("c", GRANTED, "NoCapacity");
    assert_eq!(lane.gated("c").len(), 3, "the head waits too");
    lane.edit(
        CLUSTERS,
        "c",
        "/spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/cpu",
        "1500m",
    );
    assert!(uids(&lane.running("c", 3)).is_disjoint(&before));
}

#[test]
fn a_deleted_claim_is_rebuilt_around_its_requests_and_a_deleted_request_is_made_again() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.apply(cluster("c", &[gpu("g", 2)]));
    lane.grant(&lane.requests(&[1])[0]);
    let (requests, claim) = (lane.requests(&[1, 2]), lane.get(CLAIMS, "c"));
    lane.delete(CLAIMS, "c");
    lane.until("a new claim lists both", || {
        lane.get(CLAIMS, "c").uid() != claim.uid()
            && lane.status("c")["rounds"][0]["requests"].items().len() == 2
    });
    assert_eq!(uids(&lane.requests(&[1, 2])), uids(&requests));

    for request in &requests {
        lane.delete(REQUESTS, request.name());
    }
    lane.set(|world| world.autoscaler_off = false);
    let pods = uids(&lane.running("c", 3));
    lane.nothing_is_asked();
    lane.delete(CLAIMS, "c");
    assert_eq!(uids(&lane.running("c", 3)), pods);
    lane.reason("c", GRANTED, "Granted");
}
