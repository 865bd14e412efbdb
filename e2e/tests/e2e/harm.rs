//! Running work comes first, and every purchase is counted.

use raygate_e2e::json::set_condition;
use raygate_e2e::lanes::Gke;
use raygate_e2e::sandbox::has_real_autoscaler;
use raygate_e2e::standin::gke::CLASS as GKE;
use raygate_e2e::standin::ray::OUTCOME;

use crate::failures::{on_pool, two_pools};
use crate::jobs::{child, reaches};
use crate::services::{HEAD_IMAGE, pending, serving};
use crate::support::*;
use crate::suspension::{suspended_by_raygate, suspending};
use crate::vendor::lane_with;

const SILENT: &str = "unknown.example.com";
const CPU: &str = "/template/spec/containers/0/resources/limits/cpu";

/// Long enough for the nodes that do come.
fn schedule_timeout() -> &'static str {
    if has_real_autoscaler() { "40s" } else { "12s" }
}

fn ready_workers(lane: &Lane, cluster: &str) -> Vec<Value> {
    let mut workers = lane.group(cluster, "g");
    workers.retain(|pod| pod.holds("Ready"));
    workers
}

#[track_caller]
fn workers_run(lane: &Lane, cluster: &str, count: usize) -> Vec<Value> {
    lane.find(&format!("{count} workers of {cluster} run"), || {
        Some(ready_workers(lane, cluster)).filter(|workers| workers.len() == count)
    })
}

#[track_caller]
fn none_has_left_the_gate(lane: &Lane, cluster: &str) {
    let pods = lane.pods(cluster);
    assert!(
        pods.iter().all(Object::is_gated),
        "pods of {cluster} were released"
    );
}

#[test]
fn a_waiting_job_does_not_take_the_gpu_of_a_services_lost_worker() {
    // Neither a timer nor another lane may have the rival asking just as the worker goes.
    let lane = Lane::private(&[]);
    let patient = lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "retry": {"initialDelay": "5m", "maxDelay": "5m"}}));
    lane.apply(service("s", &[gpu("g", 8)]));
    let active = serving(&lane, "");
    lane.running(&active, 9);
    lane.nothing_is_asked();
    lane.apply(
        job("j", &[gpu("g", 1)])
            .policy(patient)
            .annotated(OUTCOME, "RUNNING"),
    );
    let rival = child(&lane, "j");
    lane.reason(&rival, GRANTED, "NoCapacity");

    lane.delete(PODS, lane.group(&active, "g")[0].name());
    lane.until("one of them has the GPU", || {
        ready_workers(&lane, &active).len() + ready_workers(&lane, &rival).len() == 8
    });
    none_has_left_the_gate(&lane, &rival);
    lane.running(&active, 9);
    assert_eq!(sizes(&lane.asked_by(&active)), [1, 8]);
}

#[test]
fn a_service_whose_lost_worker_cannot_return_says_that_it_is_short() {
    let lane = Lane::new();
    lane.apply(service("s", &[gpu("g", 2)]));
    let active = serving(&lane, "");
    lane.running(&active, 3);
    lane.nothing_is_asked();
    lane.patch(SERVICES, "s", &json!({}).class(SILENT));
    lane.settle();

    let lost = lane.group(&active, "g").remove(0);
    lane.kubectl(&["cordon", lost.node()]).unwrap();
    lane.delete(PODS, lost.name());
    lane.requests(&[1]);
    lane.until("the service says that it waits", || {
        lane.get(SERVICES, "s").condition(GRANTED)["status"] == "False"
    });
}

#[test]
fn deleting_a_patient_policy_during_a_slow_start_deletes_no_pod() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 1);
    let policy = lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "whenIncomplete": "Keep", "scheduleTimeout": "24h"}));
    lane.apply(cluster("c", &[gpu("g", 2)]).policy(policy));
    workers_run(&lane, "c", 1);
    let pods = uids(&lane.pods("c"));

    // The start has now taken longer than the default `scheduleTimeout`.
    let world = &lane.sandbox.world;
    let earlier = jiff::Timestamp::now() - Duration::from_hours(1);
    let patch = json!([{"op": "replace", "path": "/status/rounds/0/release/at", "value": format!("{earlier:.0}")}]);
    let status = format!("{}/status", CLAIMS.path(&lane.name, "c"));
    wait(world.call("PATCH", &status, &patch));
    lane.settle();
    assert_eq!(uids(&lane.pods("c")), pods);

    wait(world.call("DELETE", &POLICIES.path("", policy), &Value::Null));
    lane.until("raygate misses the policy", || {
        lane.get(CLUSTERS, "c")["status"]
            .to_string()
            .contains("PolicyMissing")
    });
    lane.settle();
    assert_eq!(uids(&lane.pods("c")), pods);
}

#[test]
fn suspended_slices_with_affinity_on_their_random_names_start_on_the_first_grant() {
    let lane = Lane::new();
    lane.occupy_gpus(8);
    let together = json!([{
        "topologyKey": "pool",
        "labelSelector": {"matchLabels": {"ray.io/group": "g"}},
        "matchLabelKeys": ["ray.io/worker-group-replica-name"],
    }]);
    let slices = gpu("g", 2).with("/numOfHosts", 2).with(
        "/template/spec/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
        together,
    );
    lane.apply(cluster("c", &[slices]).policy(&suspending(&lane, "atomic-scale-up")));
    suspended_by_raygate(&lane, "c");

    lane.delete(CLUSTERS, "hog");
    let suspensions = || {
        let writes = lane.writes().into_iter();
        writes
            .filter(|write| {
                write.is("patch", "rayclusters") && write.body["spec"]["suspend"] == true
            })
            .count()
    };
    let is_unused = |event: &String| event.starts_with("GrantUnused");
    lane.until("it runs, or is suspended again", || {
        ready_workers(&lane, "c").len() == 4
            || lane.get(CLUSTERS, "c")["metadata"]["generation"].as_u64() > Some(3)
    });
    assert_eq!(suspensions(), 1);
    lane.running("c", 5);
    assert!(!lane.events("c").iter().any(is_unused));
}

#[test]
fn granted_accelerators_that_an_edit_leaves_unused_count_toward_the_paid_limit() {
    let lane = Lane::new();
    let policy = lane.policy(json!({"classes": [{"name": SILENT}], "retry": {"paidLimit": 2}}));
    lane.apply(cluster("c", &[gpu("g", 2), gpu("slow", 3).with(CPU, "7")]).policy(policy));
    for cpus in ["5", "6"] {
        let request = lane.requests(&[2, 3]).remove(0);
        lane.grant(&request);
        lane.settle();
        lane.edit(
            CLUSTERS,
            "c",
            &format!("/spec/workerGroupSpecs/0{CPU}"),
            cpus,
        );
        lane.until("the grant is dropped", || {
            lane.get(REQUESTS, request.name()).is_null()
        });
    }
    lane.event("c", "GrantUnused");
    assert_says(&lane.reason("c", GRANTED, "Exhausted"), "retry.paidLimit");
    lane.nothing_is_asked();
}

/// Holds the clusters of a failed job and of an abandoned upgrade, and one named `wanted`. Returns the first two.
fn hold_finished_clusters(lane: &Lane) -> [String; 2] {
    lane.apply(job("j", &[gpu("g", 2)]).class(SILENT));
    let failed = child(lane, "j");
    lane.reason(&failed, GRANTED, "Requested");
    lane.edit(JOBS, "j", "/spec/activeDeadlineSeconds", 1);
    reaches(lane, "j", "Failed");

    lane.apply(service("s", &[gpu("g", 1)]).with("/spec/rayClusterDeletionDelaySeconds", 600));
    serving(lane, "");
    lane.patch(SERVICES, "s", &json!({}).class(SILENT));
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    let abandoned = pending(lane, "");
    lane.reason(&abandoned, GRANTED, "Requested");
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:third");
    lane.reason(&abandoned, GRANTED, "Superseded");

    lane.apply(cluster("wanted", &[gpu("g", 1)]).class(SILENT));
    lane.reason("wanted", GRANTED, "Requested");
    [failed, abandoned]
}

#[test]
fn release_all_starts_no_worker_of_a_failed_job_or_an_abandoned_upgrade() {
    let lane = Lane::new();
    let finished = hold_finished_clusters(&lane);
    lane.raygate("release --all").unwrap();
    workers_run(&lane, "wanted", 1);
    for cluster in finished {
        none_has_left_the_gate(&lane, &cluster);
    }
}

#[test]
fn uninstall_starts_no_worker_of_a_failed_job_or_an_abandoned_upgrade() {
    let lane = Lane::private(&[]);
    let finished = hold_finished_clusters(&lane);
    lane.sandbox.kill_raygate().unwrap();
    lane.sandbox
        .raygate(&["uninstall", "-n", NAMESPACE, "--yes"])
        .unwrap();
    workers_run(&lane, "wanted", 1);
    for cluster in finished {
        none_has_left_the_gate(&lane, &cluster);
    }
}

#[test]
fn opting_out_keeps_a_vendors_request_that_pods_run_on() {
    let lane = lane_with(Gke::Granting);
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    lane.running("c", 3);
    let requests = uids(&lane.requests(&[2]));

    lane.patch(CLUSTERS, "c", &json!({}).class("none"));
    lane.until("raygate has let go", || {
        lane.get(CLUSTERS, "c").condition(GRANTED).is_null()
    });
    lane.settle();
    assert_eq!(uids(&lane.all(REQUESTS)), requests);
    lane.delete(CLUSTERS, "c");
    lane.nothing_is_asked();
}

#[test]
fn a_gated_worker_that_survives_a_scale_down_takes_the_room_of_one_that_went() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[gpu("g", 7)]));
    lane.running("c", 8);
    lane.nothing_is_asked();
    lane.patch(CLUSTERS, "c", &json!({}).class(SILENT));
    lane.settle();
    lane.scale("c", 0, 8, &[]);
    lane.requests(&[1]);

    // KubeRay does not prefer gated pods when it picks the surplus. Naming the six makes its worst pick certain.
    lane.scale("c", 0, 2, &ready_workers(&lane, "c")[..6]);
    lane.running("c", 3);
    lane.nothing_is_asked();
}

#[test]
fn a_crashed_worker_returns_to_its_node_and_not_to_gkes_queue() {
    let lane = lane_with(Gke::Granting);
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    lane.running("c", 3);
    lane.set(|world| world.gke = Gke::Queueing);

    let lost = lane.group("c", "g").remove(0);
    lane.delete(PODS, lost.name());
    lane.until("it is replaced, or asked for", || {
        ready_workers(&lane, "c").len() == 2 || lane.all(REQUESTS).len() > 1
    });
    assert_eq!(sizes(&lane.asked()), [2]);
    assert!(
        lane.running("c", 3)
            .iter()
            .any(|pod| pod.node() == lost.node())
    );
}

#[test]
fn a_give_back_does_not_make_rays_autoscaler_double_the_workers() {
    let lane = Lane::new();
    lane.set(|world| (world.gpu_stock, world.ray_relaunches) = (7, true));
    let (policy, workers) = two_pools(schedule_timeout());
    lane.apply(
        cluster("c", &[workers])
            .autoscaling()
            .policy(lane.policy(policy)),
    );
    workers_run(&lane, "c", 7);

    let replicas = || lane.get(CLUSTERS, "c")["spec"]["workerGroupSpecs"][0]["replicas"].clone();
    lane.until("the next class serves, or Ray relaunches", || {
        on_pool(&lane, "reserve") == 8 || replicas() != 8
    });
    assert_eq!(replicas(), 8);
    assert_eq!(sizes(&lane.asked()), [8, 8]);
}

#[test]
fn a_sidecar_job_that_has_begun_keeps_its_workers_in_a_stock_out() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 7);
    let (policy, workers) = two_pools(schedule_timeout());
    let manifest = job("j", &[workers]).with("/spec/submissionMode", "SidecarMode");
    lane.apply(
        manifest
            .policy(lane.policy(policy))
            .annotated(OUTCOME, "RUNNING"),
    );
    let name = child(&lane, "j");
    let running = uids(&workers_run(&lane, &name, 7));
    assert!(
        uids(&lane.running(&name, 9)).is_superset(&running),
        "running workers were deleted"
    );
}

#[test]
fn a_cluster_that_kuberay_called_provisioned_too_early_is_still_restarted_whole() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 7);
    let (policy, workers) = two_pools(schedule_timeout());
    lane.apply(cluster("c", &[workers]).policy(lane.policy(policy)));
    // KubeRay says so for good if, for a moment, the only pods that it sees are running.
    lane.until("the condition is stored", || {
        let old = lane.get(CLUSTERS, "c");
        let mut new = old.clone();
        set_condition(&mut new, "RayClusterProvisioned", true, "Early", "");
        RUNTIME
            .block_on(lane.sandbox.world.save_status(CLUSTERS, &old, &new))
            .is_ok()
    });
    lane.running("c", 9);
    assert_eq!(on_pool(&lane, "reserve"), 8);
}

#[test]
fn workers_on_gkes_queued_nodes_are_not_safe_to_evict() {
    let lane = lane_with(Gke::Granting);
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    for worker in workers_run(&lane, "c", 2) {
        assert_eq!(
            worker.annotation("cluster-autoscaler.kubernetes.io/safe-to-evict"),
            "false"
        );
    }
}
