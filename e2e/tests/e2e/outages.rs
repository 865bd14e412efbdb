//! raygate, or something that it needs, is missing for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::ptrace;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use raygate_e2e::proxy::{Fault, Proxy};

use crate::support::*;

#[test]
fn a_missing_crd_is_reported_and_picked_up_with_no_restart() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[REQUESTS, CRON_JOBS]);
    lane.apply(job("j", &[cpu("w", 1)]));
    let child = lane.find("the job has a cluster", || lane.all(CLUSTERS).pop());
    assert_says(
        &lane.reason(child.name(), GRANTED, "RequestApiMissing"),
        "with Cluster Autoscaler, install its ProvisioningRequest CRD",
    );

    lane.set(|world| world.autoscaler_off = true);
    wait(lane.sandbox.install_crd(REQUESTS));
    assert_says(
        &lane.reason(child.name(), GRANTED, "Requested"),
        "Waiting for class",
    );
    assert_says(
        &lane.reason(child.name(), GRANTED, "NoAnswer"),
        "No autoscaler has answered",
    );
    lane.set(|world| world.autoscaler_off = false);
    lane.until("the job is complete", || {
        lane.get(JOBS, "j")["status"]["jobDeploymentStatus"] == "Complete"
    });
}

#[test]
fn a_killed_raygate_releases_nothing_and_goes_on_where_it_was() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    lane.set(|world| world.autoscaler_off = true);
    lane.apply(cluster("held", &[gpu("g", 2)]));
    lane.apply(cluster("grows", &[cpu("w", 0)]).class("unknown.example.com"));
    lane.apply(cluster("leaves", &[]).class("unknown.example.com"));
    lane.reason("leaves", GRANTED, "Requested");
    let head = lane.find("the head is asked for", || lane.asked_by("held").pop());
    lane.sandbox.kill_raygate().unwrap();

    lane.set(|world| world.autoscaler_off = false);
    lane.apply(cluster("plain", &[]).plain());
    lane.apply(cluster("out", &[]).class("none"));
    assert_says(
        &lane.try_create(CLUSTERS, cluster("new", &[])).unwrap_err(),
        "opt-in.raygate.dev",
    );
    lane.edit(
        CLUSTERS,
        "leaves",
        "/metadata/annotations",
        json!({CLASS: "none"}),
    );
    lane.until("the others run", || {
        ["plain", "out"]
            .iter()
            .all(|name| lane.get(CLUSTERS, name).was_whole())
    });
    lane.until("the head is granted", || {
        lane.get(REQUESTS, head.name()).holds("Provisioned")
    });
    lane.scale("grows", 0, 1, &[]);
    lane.until("its worker escapes", || {
        lane.group("grows", "w")
            .first()
            .is_some_and(|pod| !pod.is_gated())
    });
    assert_eq!(lane.gated("held").len(), 3);

    wait(lane.sandbox.start_raygate(&[]));
    lane.running("held", 3);
    assert_eq!(sizes(&lane.asked_by("held")), [1, 2]);
    assert_says(&lane.event("grows", "PodsEscaped"), "without the gate");
    assert_eq!(
        lane.gated("grows").len(),
        1,
        "one escape does not release the rest"
    );
    lane.until("the opt-out is carried out", || {
        lane.gated("leaves").is_empty()
    });
    lane.until("the escape is counted", || {
        lane.metrics(0).contains("raygate_escaped_pods 1\n")
    });
}

#[test]
fn a_crash_between_template_and_request_ends_in_one_request() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    lane.set(|world| world.autoscaler_off = true);
    lane.apply(cluster("c", &[]));
    let request = lane.requests(&[1]).remove(0);
    lane.sandbox.kill_raygate().unwrap();
    // What such a crash leaves: a claim that lists the request, its template, and no request.
    lane.delete(REQUESTS, request.name());
    wait(lane.sandbox.start_raygate(&[]));

    assert_ne!(lane.requests(&[1])[0].name(), request.name());
    lane.set(|world| world.autoscaler_off = false);
    lane.running("c", 1);
    // If the new process decides before its first plan, it deletes the template and makes it again.
    let mut templates = lane.created("podtemplates");
    templates.dedup_by_key(|template| template.name().to_owned());
    assert_eq!((lane.asked().len(), templates.len()), (2, 1));
    assert!(
        lane.events("c")
            .iter()
            .all(|event| !event.starts_with("RequestFailed")
                && !event.starts_with("RequestRejected"))
    );
}

#[test]
fn attempts_and_backoff_survive_five_failures_with_restarts_between() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    lane.set(|world| world.autoscaler_off = true);
    let retry = json!({"initialDelay": "100ms", "maxDelay": "1h", "limit": 5});
    lane.apply(
        cluster("c", &[])
            .policy(lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "retry": retry}))),
    );
    let attempt = || lane.status("c")["rounds"][0]["attempt"].clone();
    for number in 1..=6 {
        let request = lane.find("the attempt asks", || {
            lane.all(REQUESTS)
                .pop()
                .filter(|request| !request.holds("Failed"))
        });
        assert_eq!(
            lane.find("the claim shows it", || attempt()["beganAt"]
                .is_string()
                .then(attempt))["number"],
            number
        );
        lane.sandbox.kill_raygate().unwrap();
        lane.answer(&request, "Failed", true, "QuotaExceeded");
        wait(lane.sandbox.start_raygate(&[]));
    }
    assert_says(
        &lane.reason("c", GRANTED, "Exhausted"),
        "6 attempts failed (retry.limit)",
    );

    let time = |value: &Value| value.text().parse::<jiff::Timestamp>().unwrap();
    let mut stored = lane
        .writes()
        .into_iter()
        .filter(|w| w.is("update", "capacityclaims/status") && w.name == "c")
        .map(|w| w.body["status"].clone());
    let last_wait = stored
        .rfind(|status| status["rounds"][0]["attempt"]["nextRetry"].is_string())
        .unwrap();
    let failure = last_wait["history"]
        .items()
        .iter()
        .rfind(|note| note["reason"] == "RequestFailed")
        .unwrap();
    let waited = time(&last_wait["rounds"][0]["attempt"]["nextRetry"])
        .duration_since(time(&failure["time"]));
    assert!(
        waited.as_millis() >= 1280,
        "the fifth wait is 16 times the first, less jitter: {waited:?}"
    );
}

#[test]
fn an_installation_can_limit_the_classes_and_fail_closed() {
    let lane = Lane::private(&[]);
    lane.apply(cluster("earlier", &[]).class("unknown.example.com"));
    lane.requests(&[1]);
    lane.sandbox.kill_raygate().unwrap();
    let values = [
        "--set",
        "allowedClasses={check-capacity,atomic-scale-up}",
        "--set",
        "webhook.failClosed=true",
    ];
    lane.sandbox.installation.install(&values).unwrap();
    wait(lane.sandbox.start_raygate(&[]));
    assert_says(
        &lane.reason("earlier", GRANTED, "ClassNotAllowed"),
        "Use check-capacity or atomic-scale-up",
    );
    lane.nothing_is_asked();
    assert_says(
        &lane
            .try_create(CLUSTERS, cluster("c", &[]).class("other.example.com"))
            .unwrap_err(),
        "is not allowed",
    );

    let classes = json!([{"name": "other.example.com"}, {"name": "atomic-scale-up"}]);
    lane.apply(cluster("c", &[cpu("w", 0)]).policy(lane.policy(json!({"classes": classes}))));
    lane.running("c", 1);
    lane.sandbox.kill_raygate().unwrap();
    lane.scale("c", 0, 1, &[]);
    lane.until("the pod is refused", || {
        lane.get(CLUSTERS, "c").condition("ReplicaFailure")["message"]
            .text()
            .contains("pods.raygate.dev")
    });
}

#[test]
fn one_refusal_of_a_right_that_worked_does_not_cost_the_view_of_the_nodes() {
    let lane = Lane::private(&[]);
    let proxy = wait(Proxy::start(&lane.sandbox.plane));
    lane.restart_raygate(&[&[("kubeconfig", &proxy.kubeconfig)]]);
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    proxy.inject(move |_, uri| {
        let is_first =
            uri.starts_with("/api/v1/nodes") && counted.fetch_add(1, Ordering::Relaxed) == 0;
        is_first.then_some(Fault::Status(403))
    });
    lane.until("it has been refused", || {
        proxy.cut_watches();
        calls.load(Ordering::Relaxed) > 0
    });

    let typo = gpu("g", 1).with("/template/spec/nodeSelector/pool", "cpo");
    lane.apply(cluster("c", &[typo]));
    assert_says(&lane.event("c", "NoCapacity"), "nearest: pool=cpu");
}

#[test]
fn no_pod_escapes_while_a_decision_takes_longer_than_the_webhook_may() {
    let lane = Lane::private(&[]);
    let load = lane.load();
    lane.settle();
    // Decisions are made on the main thread. This stops that one alone.
    let main_thread = Pid::from_raw(lane.sandbox.replicas.lock()[0].process.id().cast_signed());
    if ptrace::seize(main_thread, ptrace::Options::empty()).is_err()
        && skipped("it may not trace its own processes")
    {
        return;
    }
    ptrace::interrupt(main_thread).unwrap();
    waitpid(main_thread, None).unwrap();

    lane.apply(cluster("c", &[cpu("w", 2)]));
    lane.until("it has its pods", || lane.pods("c").len() == 3);
    let (gated, claims) = (lane.gated("c").len(), lane.all(CLAIMS));
    ptrace::detach(main_thread, None).unwrap();
    assert!(
        claims.iter().all(|claim| claim.name() != "c"),
        "no decision was made"
    );
    assert_eq!(gated, 3);
    load.finish(&lane);
    lane.running("c", 3);
}
