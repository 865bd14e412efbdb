//! Who goes first when GPUs are short.

use raygate_e2e::lanes::{CPU, GPU};

use crate::support::*;

const LIMITS: &str = "/template/spec/containers/0/resources/limits";

fn gpus(name: &str, count: u64) -> Value {
    cluster(name, &[gpu("g", count)])
}

fn urgent(lane: &Lane, manifest: Value) -> Value {
    let class =
        json!({"metadata": {"name": lane.name}, "value": 1000, "preemptionPolicy": "Never"});
    wait(lane.sandbox.world.create(PRIORITY_CLASSES, class));
    manifest.with(
        "/spec/workerGroupSpecs/0/template/spec/priorityClassName",
        &*lane.name,
    )
}

/// Deletes each cluster once it runs, and returns the order in which they did.
/// It waits until the others know that the pool is full, since the autoscaler answers open requests in no order.
fn order_of(lane: &Lane, names: &[&str]) -> Vec<String> {
    let (mut waiting, mut order) = (names.to_vec(), Vec::new());
    while !waiting.is_empty() {
        let runs = |name: &&str| lane.get(CLUSTERS, name).holds(PLACED);
        let name = waiting.remove(lane.find("one runs", || waiting.iter().position(runs)));
        for other in waiting.iter().filter(|_| waiting.len() > 1) {
            lane.says(other, "It needs");
        }
        lane.delete(CLUSTERS, name);
        order.push(name.to_owned());
    }
    order
}

fn three_ordinary_jobs_and_an_urgent_one(lane: &Lane, class: &str, meanwhile: impl FnOnce()) {
    lane.apply(gpus("hog", 8).class(class));
    lane.running("hog", 9);
    // Against the order of their names.
    for name in ["z", "y", "x"] {
        lane.enqueue(gpus(name, 8).class(class));
    }
    lane.enqueue(urgent(lane, gpus("urgent", 8).class(class)));
    meanwhile();
    let order = order_of(lane, &["x", "y", "z", "urgent", "hog"]);
    assert_eq!(order, ["hog", "urgent", "z", "y", "x"]);
}

#[test]
fn an_urgent_job_goes_first_and_the_others_by_age_also_after_a_restart() {
    let lane = Lane::private(&[]);
    three_ordinary_jobs_and_an_urgent_one(&lane, "atomic-scale-up", || {
        lane.restart_raygate(&[&[]])
    });
}

#[test]
fn the_order_is_the_same_under_auto() {
    three_ordinary_jobs_and_an_urgent_one(&Lane::new(), "auto", || {});
}

#[test]
fn the_order_is_the_same_on_karpenter() {
    if let Some(lane) = Lane::on_karpenter() {
        three_ordinary_jobs_and_an_urgent_one(&lane, "auto", || {});
    }
}

/// Grants the head of `first`, and sees that a later cluster does not ask while its workers await their answer.
fn nobody_races_the_workers(lane: &Lane, first: Value, later: Value) {
    lane.apply(first);
    let head = lane.requests(&[1]).remove(0);
    lane.apply(later);
    lane.reason("later", GRANTED, "Queued");
    lane.grant(&head);
    lane.until("its workers are asked for", || {
        lane.asked_by("first").len() == 2
    });
    lane.settle();
    assert_eq!(sizes(&lane.asked_by("later")), [0; 0]);
}

#[test]
fn no_later_cluster_asks_between_the_grants_of_an_urgent_ones_head_and_its_gpus() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    nobody_races_the_workers(&lane, urgent(&lane, gpus("first", 7)), gpus("later", 3));
}

#[test]
fn nor_if_those_gpus_are_free() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.add_nodes(&[(GPU, 3)]);
    nobody_races_the_workers(&lane, gpus("first", 3), gpus("later", 3));
}

/// Only the autoscaler knows of a booking. The scheduler would bind a placeholder there.
#[test]
fn no_placeholder_takes_the_gpus_that_are_booked_for_another_cluster() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.add_nodes(&[(GPU, 3), (CPU, 2)]);
    lane.apply(gpus("first", 2));
    let requests = lane.requests(&[1, 2]);
    lane.grant(&requests[1]);
    lane.says("first", "to grant 1 pod");
    lane.apply(gpus("later", 2).class("reserve"));
    lane.until("it has asked or queued", || {
        lane.status("later")["rounds"][0]["reason"] == "Queued" || !lane.placeholders().is_empty()
    });
    lane.settle();
    assert_eq!(lane.placeholders_made().len(), 0);
    lane.grant(&requests[0]);
    lane.running("first", 3);
}

/// As reported in volcano#4690.
#[test]
fn a_big_job_is_passed_only_for_overtake_for() {
    let lane = Lane::new();
    let policy =
        lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "overtakeFor": "1h"}));
    lane.occupy_gpus(3);
    lane.enqueue(gpus("big", 8).policy(policy));
    lane.apply(gpus("passes", 3));
    lane.running("passes", 4);

    lane.edit_policy(json!({"overtakeFor": "0s"}));
    lane.delete(CLUSTERS, "hog");
    lane.settle();
    lane.apply(gpus("waits", 3));
    assert_says(
        &lane.reason("waits", GRANTED, "Queued"),
        "Place 2 in the queue",
    );
    assert!(lane.asked_by("waits").is_empty());
    assert_eq!(
        order_of(&lane, &["waits", "big", "passes"]),
        ["passes", "big", "waits"]
    );
}

#[test]
fn a_cluster_that_does_not_fit_the_empty_pool_stops_blocking() {
    let lane = Lane::new();
    lane.occupy_gpus(3);
    lane.enqueue(urgent(&lane, gpus("nine", 9)));
    lane.apply(gpus("small", 2));
    lane.reason("small", GRANTED, "Queued");
    lane.delete(CLUSTERS, "hog");
    lane.running("small", 3);
    lane.held("nine");
}

#[test]
fn the_heads_of_clusters_whose_gpus_never_come_keep_no_room() {
    let lane = Lane::new();
    let names: Vec<String> = (0..CPU.max).map(|number| format!("c{number}")).collect();
    for (name, memory) in names.iter().zip((1..=CPU.max).rev()) {
        // Each is smaller than the last, so that it must ask for itself.
        let workers = gpu("g", 1).with(
            LIMITS,
            json!({"nvidia.com/gpu": 2, "memory": format!("{memory}Gi")}),
        );
        lane.apply(
            cluster(name, &[workers]).with(&format!("/spec/headGroupSpec{LIMITS}/cpu"), "7"),
        );
    }
    for name in &names {
        lane.held(name);
    }
    lane.apply(gpus("other", 1));
    lane.running("other", 2);
}

#[test]
fn another_tenants_150_hopeless_clusters_cost_a_small_one_a_few_answers() {
    // The real autoscaler also has the other lanes' nodes of eight GPUs, which would serve these.
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    let world = &lane.sandbox.world;
    // Both tenants have the common pools.
    wait(world.create(NAMESPACES, json!({"metadata": {"name": "flood"}})));
    wait(lane.sandbox.await_account("flood"));
    for number in 0..150 {
        let workers = gpu("g", 1).with(
            LIMITS,
            json!({"nvidia.com/gpu": 2, "memory": format!("{}Mi", 1000 - number)}),
        );
        let hopeless =
            cluster(&format!("c{number}"), &[workers]).with("/metadata/namespace", "flood");
        wait(world.create(CLUSTERS, hopeless));
    }
    let has_round = |claim: &&std::sync::Arc<Value>| claim["status"]["rounds"][0].is_object();
    lane.until("all wait", || {
        world
            .within(CLAIMS, "flood")
            .iter()
            .filter(has_round)
            .count()
            == 150
    });
    wait(world.create(
        CLUSTERS,
        gpus("small", 1).with("/metadata/namespace", "default"),
    ));
    lane.until("it starts", || {
        world
            .get(CLUSTERS, "default", "small")
            .unwrap()
            .holds(GRANTED)
    });

    let log = std::fs::read_to_string(lane.sandbox.file("audit.log")).unwrap();
    let (_, since) = log
        .split_once("/namespaces/default/capacityclaims/small")
        .unwrap();
    let (meanwhile, _) = since.split_once("/namespaces/default/pods/small-").unwrap();
    let is_ask = |line: &&str| {
        line.contains(r#""verb":"create""#) && line.contains("/flood/provisioningrequests")
    };
    let asked = meanwhile.lines().filter(is_ask).count();
    assert!(asked < 40 && world.all(REQUESTS).len() < 150, "{asked}");
}

#[test]
fn clusters_that_each_need_two_shapes_and_the_whole_pool_run_one_after_the_other() {
    let lane = Lane::new();
    let of_other_pool = gpu("h", GPU.max as u64)
        .with("/template/spec/nodeSelector/pool", "reserve")
        .with("/template/spec/tolerations", json!([{"operator": "Exists", "key": "nvidia.com/gpu"}, {"operator": "Exists", "key": "reserve"}]));
    let names = ["a", "b", "c", "d"];
    for name in names {
        lane.apply(cluster(
            name,
            &[gpu("g", GPU.max as u64), of_other_pool.clone()],
        ));
    }
    order_of(&lane, &names);
    for name in names {
        let events = lane.events(name).concat();
        assert!(
            !events.contains("BookingLapsed") && !events.contains("GrantUnused"),
            "{events}"
        );
    }
}

#[test]
fn the_replacement_of_a_lost_node_goes_before_an_older_and_more_urgent_job() {
    needs_stand_in_autoscaler!();
    let lane = Lane::new();
    lane.apply(gpus("service", 2));
    lane.running("service", 3);
    lane.occupy_gpus(6);
    lane.enqueue(urgent(&lane, gpus("job", 6)));
    // The node stays in the pool, and takes no pod.
    let lost = lane.group("service", "g").remove(0);
    let cordon = json!({"spec": {"unschedulable": true, "taints": [{"key": "broken", "effect": "NoSchedule"}]}});
    wait(lane.sandbox.world.patch(NODES, "", lost.node(), &cordon));
    lane.delete(PODS, lost.name());
    lane.reason("service", SCALE_UP, "NoCapacity");
    lane.delete(CLUSTERS, "hog");
    lane.running("service", 3);
    assert_eq!(lane.gated("job").len(), 7);
}

#[test]
fn under_auto_freed_room_is_taken_with_no_answer_from_the_autoscaler() {
    needs_stand_in_autoscaler!();
    let lane = Lane::new();
    lane.occupy_gpus(8);
    let policy = lane.policy(
        json!({"classes": [{"name": "auto"}], "retry": {"initialDelay": "1h", "maxDelay": "1h"}}),
    );
    lane.apply(gpus("next", 8).policy(policy));
    lane.reason("next", GRANTED, "NoCapacity");
    lane.set(|world| world.autoscaler_off = true);
    lane.delete(CLUSTERS, "hog");
    lane.running("next", 9);
    assert_says(
        &lane.reason("next", GRANTED, "Granted"),
        "fit on nodes that exist",
    );
    let made = lane.placeholders_made();
    assert!(made.len() == 9 && made.iter().all(|pod| !pod.annotation(CONSUME).is_empty()));
}

#[test]
fn if_another_pod_is_on_the_freed_room_auto_makes_no_placeholder() {
    let lane = Lane::new();
    lane.add_bystander("unseen");
    lane.until("it runs", || lane.get(PODS, "unseen").holds("Ready"));
    lane.occupy_gpus(4);
    let policy = lane.policy(
        json!({"classes": [{"name": "auto"}], "retry": {"initialDelay": "1h", "maxDelay": "1h"}}),
    );
    lane.apply(gpus("next", 5).policy(policy));
    lane.reason("next", GRANTED, "NoCapacity");
    lane.delete(CLUSTERS, "hog");
    lane.running("next", 6);
    assert_says(
        &lane.reason("next", GRANTED, "Granted"),
        "took atomic-scale-up",
    );
    assert_eq!((lane.placeholders_made().len(), lane.nodes("gpu")), (0, 6));
}

#[test]
fn the_queue_command_shows_each_set_of_rivals_and_a_tenant_its_own_rows() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "atomic-scale-up", "label": "spot"}],
        "retry": {"initialDelay": "1h", "maxDelay": "1h"}}),
    );
    lane.occupy_gpus(8);
    lane.apply(cluster("cpu", &[]));
    lane.running("cpu", 1);
    lane.apply(gpus("first", 2).policy(policy));
    assert_says(
        &lane.reason("first", GRANTED, "NoCapacity"),
        "Class spot has no room",
    );
    lane.apply(gpus("second", 3).policy(policy));
    assert_says(
        &lane.reason("second", GRANTED, "Queued"),
        "Place 2 in the queue, waiting to ask class spot for 4 pods",
    );
    assert_says(
        &lane.raygate("status second").unwrap(),
        "with spot (atomic-scale-up)",
    );

    let words = |text: String| -> Vec<String> {
        let is_no_time = |word: &&str| !(word.ends_with('s') && word.starts_with(char::is_numeric));
        let line = |line: &str| {
            line.split_whitespace()
                .filter(is_no_time)
                .collect::<Vec<_>>()
                .join(" ")
        };
        text.lines().map(line).collect()
    };
    let own = words(lane.raygate("queue").unwrap());
    let title = format!(
        "nvidia.com/gpu on pool=gpu,sandbox.raygate.dev/lane={}",
        lane.name
    );
    let set = &own[own.iter().position(|line| *line == title).unwrap()..];
    assert_eq!(
        set[1..5],
        [
            "PLACE NAME STATE ACCELERATORS SHAPE PRIORITY WAITED RAN CLASS",
            "- hog Running 8 8x1 0 - -",
            "1 first NoCapacity 2 2x1 0 - spot (atomic-scale-up)",
            "2 second Queued 3 3x1 0 - spot (atomic-scale-up)",
        ]
    );
    assert!(
        own.contains(&"- cpu Running 0 1x2 0 - -".to_owned()) && own.len() == 9,
        "{own:?}"
    );
    let all = words(lane.sandbox.raygate(&["queue", "-A"]).unwrap());
    assert!(all.contains(&format!(
        "{} 2 second Queued 3 3x1 0 - spot (atomic-scale-up)",
        lane.name
    )));
}
