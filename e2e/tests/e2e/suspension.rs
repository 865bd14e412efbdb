//! Suspension by others, and `hold: Suspend`.

use raygate_e2e::sandbox::has_real_kuberay;

use crate::support::*;

const MARK: &str = "raygate.dev/suspended";
const CPU: &str = "/template/spec/containers/0/resources/limits/cpu";

pub fn suspending(lane: &Lane, class: &str) -> String {
    lane.policy(json!({"classes": [{"name": class}], "hold": "Suspend"}))
        .to_owned()
}

#[track_caller]
pub fn suspended_by_raygate(lane: &Lane, name: &str) {
    lane.until("raygate has suspended it", || {
        let cluster = lane.get(CLUSTERS, name);
        cluster.annotation(MARK) == cluster.uid()
            && cluster.holds("RayClusterSuspended")
            && lane.pods(name).is_empty()
    });
}

fn withdraws_and_starts_again(field: &str) {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 2)]).class("unknown.example.com"));
    lane.requests(&[1, 2]);
    for _ in ["held", "running"] {
        lane.patch(
            CLUSTERS,
            "c",
            &json!({"spec": {field: true}}).class("atomic-scale-up"),
        );
        lane.reason("c", GRANTED, "Suspended");
        lane.nothing_is_asked();
        lane.until("it is suspended", || {
            lane.get(CLUSTERS, "c").holds("RayClusterSuspended")
        });
        let before = lane.asked().len();
        lane.patch(CLUSTERS, "c", &json!({"spec": {field: false}}));
        lane.running("c", 3);
        assert_eq!(
            sizes(&lane.asked()[before..]),
            [1, 2],
            "a new start asks for the head too"
        );
    }
}

#[test]
fn suspend_withdraws_requests_and_resuming_is_a_new_start() {
    withdraws_and_starts_again("suspend");
}

#[test]
fn idle_suspend_withdraws_requests_and_resuming_is_a_new_start() {
    if !(has_real_kuberay() && skipped("KubeRay 1.7 has no idleSuspend")) {
        withdraws_and_starts_again("idleSuspend");
    }
}

#[test]
fn a_suspended_group_is_no_longer_waited_for() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("big", 1).with(CPU, "9"), cpu("w", 2)]));
    lane.reason("c", GRANTED, "NoCapacity");
    lane.edit(CLUSTERS, "c", "/spec/workerGroupSpecs/0/suspend", true);
    lane.running("c", 3);
    lane.nothing_is_asked();
}

#[test]
fn deletion_is_never_delayed_and_the_redis_cleanup_job_is_not_gated() {
    let lane = Lane::new();
    let manifest = cluster("c", &[cpu("w", 1)]).class("unknown.example.com");
    lane.apply(manifest.with("/spec/gcsFaultToleranceOptions/redisAddress", "redis:6379"));
    let ours = [
        lane.requests(&[1, 1]),
        lane.all(TEMPLATES),
        lane.all(CLAIMS),
        lane.all(PODS),
    ]
    .concat();
    assert!(
        ours.iter()
            .all(|object| object["metadata"]["finalizers"].is_null())
    );
    lane.delete(CLUSTERS, "c");
    lane.until("the cleanup has run and the cluster is gone", || {
        lane.get(CLUSTERS, "c").is_null()
    });
    lane.nothing_is_asked();
    assert!(lane.released().is_empty());
}

#[test]
fn hold_suspend_has_no_pods_while_it_waits_and_resumes_on_the_grant() {
    let lane = Lane::new();
    let wide = |name| cpu(name, 6).with(CPU, "7");
    lane.apply(cluster("hog", &[wide("w")]));
    lane.running("hog", 7);
    lane.apply(cluster("c", &[wide("w")]).policy(&suspending(&lane, "atomic-scale-up")));
    suspended_by_raygate(&lane, "c");
    assert_says(
        &lane.reason("c", GRANTED, "NoCapacity"),
        "keeps the cluster suspended",
    );
    let before = lane.asked_by("c").len();
    lane.until("it goes on asking", || {
        lane.asked_by("c")[before..]
            .iter()
            .any(|request| size(request) == 6)
    });

    lane.delete(CLUSTERS, "hog");
    let pods = lane.running("c", 7);
    assert!(pods.iter().all(|pod| !pod.annotation(CONSUME).is_empty()));
    let cluster = lane.get(CLUSTERS, "c");
    assert_eq!(
        (&cluster["spec"]["suspend"], cluster.annotation(MARK)),
        (&json!(false), "")
    );
    let written: Vec<_> = lane
        .writes()
        .into_iter()
        .filter(|w| w.is("patch", "rayclusters"))
        .map(|w| w.body["spec"].clone())
        .collect();
    assert_eq!(
        written,
        [json!({"suspend": true}), json!({"suspend": false})]
    );
}

#[test]
fn hold_suspend_reads_the_pods_again_after_an_edit_or_a_lost_claim() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 2)]).policy(&suspending(&lane, "unknown.example.com")));
    suspended_by_raygate(&lane, "c");
    lane.scale("c", 0, 3, &[]);
    lane.requests(&[1, 3]);
    suspended_by_raygate(&lane, "c");

    let (generation, requests) = (
        lane.get(CLUSTERS, "c")["metadata"]["generation"].as_u64(),
        uids(&lane.requests(&[1, 3])),
    );
    lane.delete(CLAIMS, "c");
    lane.until("it is resumed", || {
        lane.get(CLUSTERS, "c")["metadata"]["generation"].as_u64() > generation
    });
    suspended_by_raygate(&lane, "c");
    assert_eq!(
        uids(&lane.requests(&[1, 3])),
        requests,
        "they keep their place in the queue"
    );

    lane.patch(CLUSTERS, "c", &json!({}).class("none"));
    lane.until("opting out resumes it", || {
        lane.get(CLUSTERS, "c").was_whole()
    });
}

#[test]
fn hold_suspend_falls_back_to_gates_when_someone_else_resumes() {
    let lane = Lane::new();
    let policy = suspending(&lane, "unknown.example.com");
    for name in ["patched", "replaced"] {
        lane.apply(cluster(name, &[]).policy(&policy));
        suspended_by_raygate(&lane, name);
    }
    lane.patch(CLUSTERS, "patched", &json!({"spec": {"suspend": false}}));
    lane.kubectl_with(&["replace"], &cluster("replaced", &[]).policy(&policy))
        .unwrap();
    for name in ["patched", "replaced"] {
        assert_says(&lane.event(name, "HeldByGates"), "someone else resumed");
        lane.until("its pod waits at the gate", || {
            lane.gated(name).len() == 1 && lane.get(CLUSTERS, name).annotation(MARK).is_empty()
        });
    }
    assert_eq!(lane.asked().len(), 2);
}

#[test]
fn hold_suspend_uses_gates_for_services_and_kueue_and_says_so() {
    let lane = Lane::new();
    let (policy, too_big) = (
        suspending(&lane, "atomic-scale-up"),
        [cpu("w", 1).with(CPU, "9")],
    );
    lane.apply(service("s", &too_big).policy(&policy));
    let child = lane.find("the service has a cluster", || lane.all(CLUSTERS).pop());
    lane.apply(
        cluster("queued", &too_big)
            .policy(&policy)
            .with("/metadata/labels/kueue.x-k8s.io~1queue-name", "q"),
    );
    assert_says(&lane.held(child.name()), "freezes its RayService");
    assert_says(&lane.held("queued"), "Kueue owns spec.suspend");
    lane.settle();
    assert!(
        !lane
            .writes()
            .iter()
            .any(|write| write.resource == "rayclusters")
    );
}
