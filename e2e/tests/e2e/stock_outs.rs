//! The cloud has no GPU, or its nodes are of no use.

use raygate_e2e::lanes::{Cloud, WIDE, lane_of_node};
use raygate_e2e::sandbox::{has_real_autoscaler, has_real_karpenter};
use raygate_e2e::standin::ray::OUTCOME;

use crate::support::*;

fn paid_failures(lane: &Lane) -> u64 {
    lane.status("c")["rounds"][0]["attempt"]["paidFailures"]
        .as_u64()
        .unwrap_or_default()
}

/// A single purchase in vain would exhaust the cluster.
fn waits_through_a_stock_out(lane: &Lane, cloud: Cloud) {
    lane.set(|world| world.cloud = cloud);
    let retry = json!({"paidLimit": 1, "initialDelay": "1s", "maxDelay": "2s"});
    let timeout = if has_real_programs() { "3m" } else { "12s" };
    let policy = lane
        .policy(json!({"classes": [{"name": "auto"}], "retry": retry, "scheduleTimeout": timeout}));
    lane.apply(
        job("j", &[workers(2, 8)])
            .policy(policy)
            .annotated(OUTCOME, "RUNNING"),
    );
    let name = lane
        .find("it has a cluster", || lane.all(CLUSTERS).pop())
        .name()
        .to_owned();
    let message = lane.find("it names the stock-out", || {
        let status = lane.status(&name);
        assert_ne!(status["phase"], "Exhausted", "{status}");
        let mut said = status["history"]
            .items()
            .iter()
            .chain([&status])
            .map(|said| said["message"].text().to_owned());
        said.find(|message| message.contains("stock-out"))
    });
    assert!(!message.contains("Correct that"), "{message}");
    assert_eq!(lane.nodes("gpu"), 0);

    lane.set(|world| world.cloud = Cloud::Delivers);
    lane.running(&name, 3);
}

#[test]
fn on_karpenter_a_stock_out_costs_nothing_and_is_waited_out() {
    for cloud in [Cloud::Refuses, Cloud::Promises] {
        let Some(lane) = Lane::with_node_pools(Lane::wide) else {
            return;
        };
        waits_through_a_stock_out(&lane, cloud);
        // The real one's provider has only one way to fail.
        if has_real_karpenter() {
            return;
        }
    }
}

#[test]
fn on_cluster_autoscaler_a_stock_out_costs_nothing_and_is_waited_out() {
    for without in [&[][..], &[REQUESTS]] {
        let lane = Lane::private_of_kind(WIDE, without);
        lane.set(|world| world.has_autoscaler_status = true);
        waits_through_a_stock_out(&lane, Cloud::Refuses);
    }
}

#[test]
fn a_promise_that_the_cloud_does_not_keep_is_no_purchase() {
    needs_stand_in_autoscaler!();
    let lanes = [Lane::wide(), Lane::wide()];
    lanes[1].set(|world| world.ignores_requests = true);
    for (lane, class) in lanes.iter().zip(["atomic-scale-up", "reserve"]) {
        lane.set(|world| world.cloud = Cloud::Promises);
        let policy = lane.policy(json!({"classes": [{"name": class}], "retry": {"paidLimit": 1, "initialDelay": "1s"}, "scheduleTimeout": "10s"}));
        lane.apply(auto("c", 2, 8).policy(policy));
    }
    for lane in &lanes {
        assert_says(&lane.event("c", "ScheduleTimeout"), "No node came");
        assert_eq!(paid_failures(lane), 0);
        lane.set(|world| world.cloud = Cloud::Delivers);
    }
    for lane in &lanes {
        lane.running("c", 3);
    }
}

#[test]
fn a_daemon_set_that_takes_the_room_on_each_new_node_ends_the_buying() {
    let lane = if has_real_autoscaler() {
        Lane::private_of_kind(WIDE, &[REQUESTS])
    } else {
        Lane::with_node_pools(Lane::wide).unwrap()
    };
    let label = "example.com/gpu-present";
    lane.set(|world| world.late_label = Some(label));
    let agent = json!({
        "nodeSelector": {label: "true"}, "tolerations": [{"operator": "Exists"}], "priorityClassName": "system-node-critical",
        "containers": [{"name": "agent", "image": "agent", "resources": {"requests": {"cpu": "2"}}}],
    });
    lane.create(&lane.app("DaemonSet", "agent", &agent));
    let large = workers(1, 8).with("/template/spec/containers/0/resources/limits/cpu", "63");
    lane.apply(cluster("c", &[large]).class("auto"));

    let mut bought = std::collections::BTreeSet::new();
    let message = lane.find("it stops", || {
        let nodes = lane.sandbox.world.all(NODES);
        let own = nodes
            .iter()
            .filter(|node| node.label("pool") == "gpu" && lane_of_node(node) == lane.name);
        bought.extend(own.map(|node| node.name().to_owned()));
        let status = lane.status("c");
        status["message"]
            .text()
            .contains("DaemonSets")
            .then(|| status["message"].text().to_owned())
    });
    assert_says(
        &message,
        &format!("cpu of each, and a pod needs 63 ({}/agent)", lane.name),
    );
    assert!(bought.len() <= 4, "{bought:?}");
    lane.reason("c", GRANTED, "Exhausted");
    lane.no_placeholder_is_left();
}

#[test]
fn a_pause_image_that_cannot_be_pulled_is_named_and_holds_no_room() {
    needs_stand_in_autoscaler!();
    let (lane, _) = Lane::on_nodes_of_eight(2);
    lane.set(|world| world.unreachable_image = Some("pause"));
    lane.apply(auto("c", 2, 8).class("reserve"));
    let message = lane.event("c", "RequestFailed");
    assert_says(&message, "ImagePullBackOff");
    assert_says(&message, "reserve.image");
    lane.no_placeholder_is_left();
    assert_eq!(paid_failures(&lane), 0);

    lane.set(|world| world.unreachable_image = None);
    lane.running("c", 3);
}

#[test]
fn auto_goes_back_to_requests_if_its_placeholders_cannot_start() {
    needs_stand_in_autoscaler!();
    let lane = Lane::wide();
    lane.set(|world| world.unreachable_image = Some("pause"));
    lane.apply(cluster("hog", &[workers(4, 8)]));
    lane.running("hog", 5);
    lane.apply(auto("c", 2, 8));
    lane.held("c");
    lane.delete(CLUSTERS, "hog");
    lane.running("c", 3);
}
