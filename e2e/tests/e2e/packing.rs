//! Where pods go on nodes of eight GPUs, and who must make way.

use std::collections::BTreeSet;

use raygate_e2e::lanes::{CPU, EIGHT, LANE_LABEL, WIDE};
use raygate_e2e::sandbox::{has_real_autoscaler, has_real_karpenter};

use crate::support::*;

const CPUS: &str = "/template/spec/containers/0/resources/limits/cpu";

fn small_jobs_share_a_node(lane: &Lane, class: &str) {
    let mut nodes = BTreeSet::new();
    for (name, gpus) in [("a", 1), ("b", 2), ("c", 1), ("d", 4)] {
        nodes.extend(lane.start(auto(name, 1, gpus).class(class)));
    }
    assert_eq!(nodes.len(), 1, "{class}");
    lane.start(auto("large", 3, 8).class(class));
}

#[test]
fn small_jobs_share_a_node_and_leave_the_others_whole() {
    let lane = Lane::full_pool();
    small_jobs_share_a_node(&lane, "auto");
    assert!(
        has_real_autoscaler() || lane.asked().is_empty(),
        "no autoscaler's loop is needed"
    );
}

#[test]
fn the_pods_of_a_granted_request_are_packed_too() {
    small_jobs_share_a_node(&Lane::full_pool(), "check-capacity");
}

#[test]
fn on_karpenter_a_small_job_goes_to_the_fuller_node() {
    let Some(lane) = Lane::with_node_pools(Lane::wide) else {
        return;
    };
    let fuller = lane.start(auto("six", 1, 6));
    assert!(lane.start(auto("three", 1, 3)).is_disjoint(&fuller));
    assert_eq!(lane.start(auto("two", 1, 2)), fuller);
}

#[test]
fn on_karpenter_the_head_and_the_gpus_boot_together() {
    let Some(lane) = Lane::with_node_pools(Lane::wide) else {
        return;
    };
    lane.set(|world| world.boot = Duration::from_secs(if has_real_karpenter() { 20 } else { 600 }));
    lane.apply(auto("c", 1, 8));
    let all = lane.find("the GPUs are asked for", || {
        Some(lane.placeholders()).filter(|all| all.len() == 2)
    });
    assert!(all.iter().all(|pod| pod["status"]["phase"] != "Running"));
}

#[test]
fn workers_of_mixed_sizes_fill_two_nodes() {
    let lane = Lane::full_pool();
    lane.deploy("other", 2, 8);
    let group = |name: &str, replicas, gpus| workers(replicas, gpus).with("/groupName", name);
    let groups = [
        group("two", 1, 2),
        group("three", 2, 3),
        group("four", 2, 4),
    ];
    assert_eq!(lane.start(cluster("mixed", &groups).class("auto")).len(), 2);
}

#[test]
fn the_head_leaves_untainted_gpu_nodes_to_the_workers() {
    let lane = Lane::wide();
    let nodes = [(EIGHT, "64"), (CPU, "4")].map(|(pool, cpus)| {
        let node = pool.node(&lane.name).with("/spec/taints", json!([])).with(
            "/metadata/labels",
            json!({"pool": "any", LANE_LABEL: lane.name}),
        );
        wait(
            lane.sandbox
                .world
                .create(NODES, node.with("/status/allocatable/cpu", cpus)),
        )
    });
    lane.await_nodes(&nodes);
    let group = workers(1, 8)
        .with(CPUS, "63")
        .with("/template/spec/nodeSelector/pool", "any");
    lane.start(
        cluster("c", &[group])
            .class("reserve")
            .with("/spec/headGroupSpec/template/spec/nodeSelector/pool", "any"),
    );
    assert_eq!(lane.group("c", "headgroup")[0].node(), nodes[1].name());
}

#[test]
fn a_services_workers_are_not_all_on_one_node_and_a_jobs_are() {
    let lane = Lane::full_pool();
    assert_eq!(lane.start(auto("job", 3, 1)).len(), 1);
    lane.apply(service("s", &[workers(3, 1)]).class("auto"));
    let running = lane.group(&crate::services::serving(&lane, ""), "g");
    assert_eq!(
        running
            .iter()
            .map(Object::node)
            .collect::<BTreeSet<_>>()
            .len(),
        2
    );
}

#[test]
fn balloons_make_way_at_once() {
    // With such a class, `auto` makes no request in any lane.
    let lane = Lane::private_of_kind(WIDE, &[]).filled();
    let pod = workers(1, 8)["template"]["spec"].clone().with(
        "/priorityClassName",
        lane.priority_class(-1, "PreemptLowerPriority"),
    );
    lane.create(
        &lane
            .app("Deployment", "balloon", &pod)
            .with("/spec/replicas", 4),
    );
    lane.app_runs("balloon", 4);
    lane.start(auto("c", 2, 8));
    lane.app_runs("balloon", 2);
    assert!(lane.asked().is_empty());
}

#[test]
fn a_preempting_job_evicts_on_as_many_nodes_as_it_needs_once() {
    let lane = Lane::full_pool();
    let before = uids(&lane.deploy("work", 8, 4));
    let nodes = lane.start(with_class(
        auto("urgent", 2, 8),
        lane.priority_class(1000, "PreemptLowerPriority"),
    ));
    assert!(before.is_superset(&uids(&lane.app_runs("work", 4))));
    let event = lane.event("urgent", "Preempting");
    assert!(nodes.iter().all(|node| event.contains(node)), "{event}");
    let preempting = lane
        .placeholders_made()
        .into_iter()
        .filter(|pod| pod["spec"]["priorityClassName"] == *lane.name);
    assert_eq!(
        preempting
            .map(|pod| pod.annotation("raygate.dev/node").to_owned())
            .collect::<Vec<_>>()
            .len(),
        2
    );
}

#[test]
fn one_node_is_collected_and_the_others_stay_open() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "1ms");
    for name in ["a", "b", "c", "d"] {
        lane.start(auto(name, 1, 5));
    }
    lane.start(auto("growing", 1, 1).autoscaling());
    lane.apply(auto("big", 1, 8).policy(policy));
    lane.reason("big", GRANTED, "NoCapacity");

    lane.scale("growing", 0, 3, &[]);
    lane.running("growing", 4);
    assert_eq!(lane.start(auto("small", 6, 1)).len(), 2);
    lane.enqueue(auto("last", 1, 1));

    let used: BTreeSet<String> = [lane.group("small", "g"), lane.group("growing", "g")]
        .concat()
        .iter()
        .map(|pod| pod.node().to_owned())
        .collect();
    let alone = ["a", "b", "c", "d"]
        .into_iter()
        .find(|name| !used.contains(lane.group(name, "g")[0].node()));
    lane.delete(CLUSTERS, alone.unwrap());
    assert_eq!(lane.first_of(&["last", "big"]), "big");
}

#[test]
fn on_karpenter_the_last_node_under_the_limit_is_collected_too() {
    let Some(lane) = Lane::with_node_pools(Lane::wide) else {
        return;
    };
    let policy = lane.watchful("auto", "1ms");
    lane.start(auto("hog", 2, 8));
    lane.start(auto("small", 1, 2));
    lane.apply(auto("big", 2, 8).policy(policy));
    lane.says("big", "being kept for it");
    lane.enqueue(auto("later", 1, 8).policy(policy));
    lane.settle();
    assert_eq!(lane.nodes("gpu"), 3);
    lane.delete(CLUSTERS, "small");
    assert_eq!(lane.first_of(&["later", "big"]), "big");
}

#[test]
fn nodes_that_an_urgent_job_cannot_use_stay_open() {
    let lane = Lane::full_pool();
    let class = lane.priority_class(1000, "Never");
    lane.start(auto("hog", 4, 8));
    // Each is ruled out in another way: by its size, and by each operator.
    let labels = [
        json!({"speed": "9", "kind": "new"}),
        json!({"speed": "9", "kind": "old"}),
        json!({"speed": "1", "kind": "new"}),
        json!({"speed": "9"}),
    ];
    let nodes: Vec<Value> = labels
        .iter()
        .zip([1, 8, 8, 8])
        .map(|(labels, gpus)| {
            let labels = labels
                .clone()
                .with("/pool", "gpu")
                .with(&format!("/{}", LANE_LABEL.replace('/', "~1")), &*lane.name);
            let node = EIGHT
                .node(&lane.name)
                .with("/metadata/labels", labels)
                .with("/status/allocatable/nvidia.com~1gpu", gpus.to_string())
                .with("/status/capacity/nvidia.com~1gpu", gpus.to_string());
            wait(lane.sandbox.world.create(NODES, node))
        })
        .collect();
    lane.await_nodes(&nodes);
    let rule = |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let terms = json!([
        {"matchExpressions": [rule("kind", "Exists", &[]), rule("kind", "NotIn", &["old"]), rule("speed", "Gt", &["5"])]},
        {"matchExpressions": [rule("speed", "DoesNotExist", &[])]},
    ]);
    let affinity = "/spec/workerGroupSpecs/0/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    lane.apply(
        with_class(auto("urgent", 1, 8), class)
            .with(affinity, terms)
            .policy(lane.watchful("auto", "15m")),
    );
    lane.reason("urgent", GRANTED, "NoCapacity");

    assert_eq!(lane.start(auto("later", 3, 8)).len(), 3);
    assert_eq!(
        lane.start(auto("small", 1, 1)),
        [nodes[0].name().to_owned()].into()
    );
}
