//! GKE's queued provisioning, against a stand-in.

use raygate_e2e::lanes::Gke;
use raygate_e2e::standin::gke::{self, ADDED_BY_WEBHOOK, CLASS as GKE, ETA, NODE_LABEL, TAINT};

use crate::support::*;

pub fn lane_with(mode: Gke) -> Lane {
    let lane = Lane::new();
    lane.set(|world| world.gke = mode);
    lane
}

#[test]
fn gke_works_from_the_annotation_alone_and_a_revocation_is_followed_by_a_new_request() {
    let lane = lane_with(Gke::Queueing);
    lane.apply(
        cluster("c", &[gpu("g", 2), cpu("w", 1)])
            .class(GKE)
            .annotated("parameters.raygate.dev/maxRunDurationSeconds", "3600"),
    );
    lane.until("the estimate is relayed", || {
        lane.reason("c", GRANTED, "Requested").contains(ETA)
    });
    let request = lane.requests(&[2]).remove(0);
    assert_eq!(
        request["spec"]["parameters"],
        json!({"maxRunDurationSeconds": "3600"})
    );
    assert_says(
        &lane.template_of(&request)["tolerations"].to_string(),
        TAINT,
    );
    assert_eq!(lane.gated("c").len(), 4);
    lane.is_quiet(|| ());

    lane.set(|world| world.gke = Gke::Granting);
    lane.running("c", 4);
    let resize =
        lane.get(REQUESTS, request.name())["status"]["provisioningClassDetails"]["ResizeRequestName"].clone();
    assert!(
        lane.group("c", "g")
            .iter()
            .all(|p| p["spec"]["nodeSelector"][NODE_LABEL] == resize
                && p.annotation(CONSUME) == request.name())
    );
    assert_eq!(lane.group("c", "headgroup")[0].annotation(CONSUME), "");
    lane.answer(&request, "BookingExpired", true, "BookingExpired");
    lane.delete(CLAIMS, "c");
    lane.running("c", 4);
    lane.is_quiet(|| ());
    assert_eq!(
        lane.requests(&[2])[0].uid(),
        request.uid(),
        "it is the only word of a revocation"
    );

    lane.answer(&request, "CapacityRevoked", true, "MaxRunDurationReached");
    wait(gke::take_back(&lane.sandbox.world, &request));
    lane.event("c", "CapacityRevoked");
    lane.until("the workers run on a new request", || {
        lane.group("c", "g")
            .iter()
            .filter(|pod| pod.holds("Ready") && pod.annotation(CONSUME) != request.name())
            .count()
            == 2
    });
    assert_eq!(sizes(&lane.asked()), [2, 2]);
}

#[test]
fn a_policy_edit_keeps_a_queued_request_unless_the_request_would_change() {
    let lane = lane_with(Gke::Queueing);
    lane.apply(
        cluster("c", &[gpu("g", 2)]).policy(lane.policy(json!({"classes": [{"name": GKE}]}))),
    );
    let request = lane.requests(&[2]).remove(0);
    let edited =
        json!([{"name": "check-capacity", "timeout": "1s"}, {"name": GKE, "timeout": "24h"}]);
    lane.edit_policy(
        json!({"classes": edited, "deadline": "48h", "ignoredResources": ["example.com/nic"]}),
    );
    lane.until("the edit has arrived", || {
        lane.status("c")["rounds"][0]["attempt"]["classIndex"] == 1
    });
    assert_eq!(lane.asked().len(), 1);

    lane.edit_policy(
        json!({"classes": [{"name": GKE, "parameters": {"maxRunDurationSeconds": "60"}}]}),
    );
    lane.until("it is replaced", || {
        lane.requests(&[2])[0].uid() != request.uid()
    });
}

#[test]
fn a_request_that_is_accepted_and_never_filled_times_out_to_the_next_class() {
    let lane = lane_with(Gke::Queueing);
    let policy = lane
        .policy(json!({"classes": [{"name": GKE, "timeout": "3s"}, {"name": "atomic-scale-up"}]}));
    lane.apply(cluster("c", &[gpu("g", 2)]).policy(policy));
    lane.running("c", 3);
    assert_says(&lane.event("c", "ClassTimedOut"), GKE);
    assert!(
        lane.pods("c")
            .iter()
            .all(|pod| !pod["spec"].to_string().contains(TAINT))
    );
    lane.nothing_is_asked();
}

#[test]
fn a_failure_that_may_pass_is_retried_and_one_that_needs_an_edit_is_not() {
    let lane = lane_with(Gke::Failing("QuotaExceeded"));
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    assert_says(&lane.reason("c", GRANTED, "RequestFailed"), "QuotaExceeded");
    lane.set(|world| world.gke = Gke::Failing("NoQueuedNodepoolAvailable"));
    assert_says(
        &lane.reason("c", GRANTED, "Exhausted"),
        "NoQueuedNodepoolAvailable",
    );
    lane.nothing_is_asked();
    lane.is_quiet(|| lane.set(|world| world.gke = Gke::Granting));
    lane.scale("c", 0, 1, &[]);
    lane.running("c", 2);
}

#[test]
fn as_granted_releases_each_worker_shape_on_its_grant_and_the_head_last() {
    let lane = Lane::new();
    let large = gpu("large", 3).with("/template/spec/containers/0/resources/limits/cpu", "6");
    let policy =
        lane.policy(json!({"classes": [{"name": "queue.example.com", "release": "AsGranted"}]}));
    lane.apply(cluster("c", &[gpu("small", 2), large]).policy(policy));
    let requests = lane.requests(&[2, 3]);
    lane.grant(&requests[0]);
    lane.until("the small workers are released", || {
        lane.released().len() == 2
    });
    lane.settle();
    assert_eq!(lane.gated("c").len(), 4);
    assert!(!lane.get(CLUSTERS, "c").holds(GRANTED));

    lane.grant(&requests[1]);
    lane.until("all are released", || lane.released().len() == 6);
    assert_says(&lane.released()[5].0, "-head");
    assert_eq!(uids(&lane.requests(&[2, 3])), uids(&requests));
}

#[test]
fn what_a_vendors_webhook_adds_at_release_is_not_taken_for_a_new_shape() {
    let lane = lane_with(Gke::Granting);
    let configurations = kind(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    let webhook = json!({
        "name": "vendor.example.com", "clientConfig": lane.sandbox.vendor_webhook, "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lane.name}},
    });
    wait(lane.sandbox.world.create(
        configurations,
        json!({"metadata": {"name": lane.name}, "webhooks": [webhook]}),
    ));
    lane.settle();
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    lane.running("c", 3);
    assert_says(
        &lane.group("c", "g")[0]["spec"].to_string(),
        ADDED_BY_WEBHOOK,
    );
    lane.is_quiet(|| ());
    assert_eq!(sizes(&lane.asked()), [2]);
}
