//! When capacity does not come.

use crate::jobs::{child, reaches, supports};
use crate::support::*;

const SILENT: &str = "unknown.example.com";

fn classes(lane: &Lane) -> Vec<String> {
    let mut classes: Vec<String> = lane
        .asked()
        .iter()
        .map(|r| r["spec"]["provisioningClassName"].text().to_owned())
        .collect();
    classes.dedup();
    classes
}

/// A policy that asks the `gpu` pool first and the `reserve` pool second, and workers that can use either.
pub fn two_pools(schedule_timeout: &str) -> (Value, Value) {
    let reserve = json!({"name": "atomic-scale-up", "nodeSelector": {"pool": "reserve"}, "tolerations": [{"key": "reserve", "operator": "Exists"}]});
    let policy = json!({
        "classes": [{"name": "atomic-scale-up", "nodeSelector": {"pool": "gpu"}}, reserve],
        "managedResources": ["nvidia.com/gpu"],
        "scheduleTimeout": schedule_timeout,
        "whenIncomplete": "Restart",
    });
    (
        policy,
        gpu("g", 8).with("/template/spec/nodeSelector", json!({})),
    )
}

pub fn on_pool(lane: &Lane, pool: &str) -> usize {
    lane.group("c", "g")
        .iter()
        .filter(|pod| pod["spec"]["nodeSelector"]["pool"] == pool && pod.holds("Ready"))
        .count()
}

#[test]
fn spare_capacity_is_tried_first_and_then_a_scale_up() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "check-capacity", "timeout": "5s"}, {"name": "atomic-scale-up"}]}),
    );
    lane.apply(cluster("c", &[cpu("w", 2)]).policy(policy));
    lane.running("c", 3);
    assert_eq!(classes(&lane), [CHECK_CAPACITY, ATOMIC]);
    assert_says(&lane.event("c", "ClassTimedOut"), "within 5s");
}

#[test]
fn a_fallback_class_reaches_another_pool_and_one_that_contradicts_the_pods_is_skipped() {
    let lane = Lane::new();
    let reserve = json!({"name": "atomic-scale-up", "nodeSelector": {"pool": "reserve"}, "tolerations": [{"key": "reserve", "operator": "Exists"}]});
    let contradicts =
        json!({"name": "atomic-scale-up", "nodeSelector": {"kubernetes.io/os": "windows"}});
    let policy =
        lane.policy(json!({"classes": [contradicts], "managedResources": ["nvidia.com/gpu"]}));
    lane.apply(
        cluster(
            "c",
            &[gpu("g", 2).with(
                "/template/spec/nodeSelector",
                json!({"kubernetes.io/os": "linux"}),
            )],
        )
        .policy(policy),
    );
    assert_says(
        &lane.reason("c", GRANTED, "NoUsableClass"),
        "selects kubernetes.io/os=windows but the pods select",
    );

    lane.edit_policy(json!({"classes": [contradicts, {"name": SILENT, "timeout": "1s"}, reserve]}));
    lane.running("c", 3);
    assert_eq!((on_pool(&lane, "reserve"), lane.nodes("gpu")), (2, 0));
    assert_eq!(
        (classes(&lane), sizes(&lane.asked())),
        (vec![SILENT.to_owned(), ATOMIC.to_owned()], vec![2, 2])
    );
    let head = lane.group("c", "headgroup").remove(0);
    assert_eq!(
        (
            head.annotation(CONSUME),
            head["spec"]["nodeSelector"]["pool"].text()
        ),
        ("", "cpu"),
        "left out, and released too"
    );
}

#[test]
fn a_stock_out_gives_the_workers_back_and_tries_the_next_class() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 7);
    let (policy, workers) = two_pools(if raygate_e2e::sandbox::has_real_autoscaler() {
        "40s"
    } else {
        "12s"
    });
    lane.apply(cluster("c", &[workers]).policy(lane.policy(policy)));
    lane.until("seven of eight run", || on_pool(&lane, "gpu") == 7);
    let head = uids(&lane.group("c", "headgroup"));
    assert_says(&lane.event("c", "ScheduleTimeout"), "1 of 9 released pods");

    assert!(uids(&lane.running("c", 9)).is_superset(&head));
    assert_eq!(
        (
            on_pool(&lane, "reserve"),
            lane.nodes("gpu"),
            sizes(&lane.asked())
        ),
        (8, 8, vec![8, 8])
    );
}

#[test]
fn under_keep_a_stock_out_asks_again_only_for_the_pod_with_no_node() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 7);
    let (policy, workers) = two_pools(if raygate_e2e::sandbox::has_real_autoscaler() {
        "40s"
    } else {
        "12s"
    });
    lane.apply(
        cluster("c", &[workers]).policy(lane.policy(policy.with("/whenIncomplete", "Keep"))),
    );
    lane.running("c", 9);
    assert_eq!(
        (
            on_pool(&lane, "gpu"),
            on_pool(&lane, "reserve"),
            sizes(&lane.asked())
        ),
        (7, 1, vec![8, 1])
    );
}

#[test]
fn a_stock_out_with_no_fallback_does_not_loop_buying_nodes() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 0);
    let spec = json!({"classes": [{"name": "atomic-scale-up"}], "scheduleTimeout": "4s", "whenIncomplete": "Restart", "retry": {"initialDelay": "10ms", "paidLimit": 2}});
    lane.apply(cluster("rests", &[gpu("g", 2)]).policy(lane.policy(spec)));
    lane.until("it rests", || {
        lane.reason("rests", GRANTED, "ScheduleTimeout")
            .contains("time to scale down")
            && lane.gated("rests").len() >= 2
    });
    lane.nothing_is_asked();
    lane.is_quiet(|| ());

    lane.edit_policy(json!({"retry": {"paidLimit": 1}}));
    lane.apply(cluster("gives-up", &[gpu("g", 2)]).policy(&lane.name));
    assert_says(
        &lane.reason("gives-up", GRANTED, "Exhausted"),
        "retry.paidLimit",
    );
    assert_eq!((lane.asked().len(), lane.nodes("gpu")), (4, 2));
}

#[test]
fn a_cheap_booking_that_lapses_is_renewed_only_after_the_accelerators_are_granted() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.apply(cluster("c", &[gpu("g", 2)]));
    let head = lane.requests(&[1]).remove(0);
    lane.grant(&head);
    lane.requests(&[1, 2]);
    lane.answer(
        &head,
        "BookingExpired",
        true,
        "CapacityReservationTimeExpired",
    );
    let workers = lane.requests(&[2]).remove(0);
    lane.settle();
    assert_eq!(sizes(&lane.asked()), [1, 2]);

    lane.grant(&workers);
    let renewed = lane.requests(&[1, 2]).remove(0);
    lane.settle();
    assert_eq!(lane.gated("c").len(), 3);
    lane.grant(&renewed);
    lane.until("all are released", || lane.released().len() == 3);
}

#[test]
fn a_request_seen_before_its_template_is_repeated_free_of_charge_and_a_real_failure_is_not() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.apply(cluster("c", &[]).policy(lane.policy(
        json!({"classes": [{"name": "atomic-scale-up"}], "retry": {"initialDelay": "10m"}}),
    )));
    let first = lane.requests(&[1]).remove(0);
    lane.answer(&first, "Failed", true, "FailedToCreatePods");
    let second = lane.find("it asks again", || {
        lane.all(REQUESTS)
            .pop()
            .filter(|request| request.uid() != first.uid())
    });
    assert_eq!(lane.status("c")["rounds"][0]["attempt"]["number"], 1);
    lane.answer(&second, "Failed", true, "Broken");
    assert_says(
        &lane.reason("c", GRANTED, "RequestFailed"),
        "failed with Broken: said by the test",
    );
    lane.until("it backs off", || {
        lane.status("c")["rounds"][0]["attempt"]["nextRetry"].is_string()
    });
    lane.nothing_is_asked();
}

#[test]
fn a_resource_that_a_daemon_set_supplies_is_left_out_of_the_template_only() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "atomic-scale-up"}], "ignoredResources": ["example.com/nic"]}),
    );
    lane.apply(
        cluster(
            "c",
            &[cpu("w", 2).with(
                "/template/spec/containers/0/resources/limits/example.com~1nic",
                "1",
            )],
        )
        .policy(policy),
    );
    lane.until("all are released", || lane.released().len() == 3);
    assert!(
        !json!(lane.created("podtemplates"))
            .to_string()
            .contains("example.com/nic")
    );
    assert_eq!(
        lane.group("c", "w")[0]["spec"]["containers"][0]["resources"]["requests"]["example.com/nic"],
        "1"
    );
}

#[test]
fn after_the_deadline_hold_waits_for_an_edit_and_release_lets_go() {
    let lane = Lane::new();
    lane.apply(
        cluster("c", &[cpu("w", 2)])
            .policy(lane.policy(json!({"classes": [{"name": SILENT}], "deadline": "2s"}))),
    );
    assert_says(
        &lane.reason("c", GRANTED, "Exhausted"),
        "the deadline of 2s passed",
    );
    lane.nothing_is_asked();
    lane.is_quiet(|| ());
    assert_eq!(
        (lane.gated("c").len(), lane.status("c")["phase"].text()),
        (3, "Exhausted")
    );

    lane.scale("c", 0, 3, &[]);
    lane.until("the edit reopens the round", || {
        sizes(&lane.asked()).ends_with(&[1, 3])
    });
    lane.edit_policy(json!({"whenExhausted": "Release"}));
    lane.reason("c", GRANTED, "ReleasedWithoutGrant");
    assert!(
        lane.running("c", 4)
            .iter()
            .all(|pod| pod.annotation(CONSUME).is_empty())
    );
}

#[test]
fn fail_job_fires_a_deletion_rule_on_the_deployment_status() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "atomic-scale-up"}], "deadline": "4s", "whenExhausted": "FailJob"}),
    );
    let rules =
        json!([{"policy": "DeleteCluster", "condition": {"jobDeploymentStatus": "Failed"}}]);
    let manifest = job("j", &[gpu("g", 9)])
        .policy(policy)
        .with("/spec/deletionStrategy/deletionRules", rules)
        .with("/spec/backoffLimit", 2);
    if !supports(&lane, &manifest) {
        return;
    }
    lane.apply(manifest);
    lane.apply(cluster("no-job", &[gpu("g", 9)]).policy(policy));
    let cluster = child(&lane, "j");
    reaches(&lane, "j", "Failed");
    lane.until("the rule has deleted the cluster", || {
        lane.get(CLUSTERS, &cluster).is_null()
    });
    assert_eq!(lane.get(JOBS, "j")["status"]["reason"], "DeadlineExceeded");
    assert_says(&lane.event("j", "JobFailed"), "whenExhausted: FailJob");
    lane.reason("no-job", GRANTED, "Exhausted");
    lane.nothing_is_asked();
    assert!(lane.released().is_empty());
}
