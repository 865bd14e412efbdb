//! Several replicas, of which one leads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use raygate_e2e::proxy::{Fault, Proxy};

use crate::support::*;

const SHORT_LEASE: (&str, &str) = ("lease-duration", "6s");

#[test]
fn a_leader_killed_in_mid_release_is_followed_by_one_that_finishes_it() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    let proxy = wait(Proxy::start(&lane.sandbox.plane));
    lane.restart_raygate(&[
        &[SHORT_LEASE, ("kubeconfig", &proxy.kubeconfig)],
        &[SHORT_LEASE],
    ]);
    let patches = Arc::new(AtomicUsize::new(0));
    proxy.inject(move |method, uri| {
        let is_release = method == "PATCH" && uri.contains("/pods/");
        (is_release && patches.fetch_add(1, Ordering::Relaxed) >= 5).then_some(Fault::Hang)
    });
    lane.apply(cluster("c", &[cpu("w", 12)]));
    lane.until("five pods are released", || lane.released().len() == 5);
    assert!(!lane.leads(1));
    let leader = lane.sandbox.replicas.lock().remove(0);
    lane.sandbox.installation.withdraw(&leader);
    drop(leader);

    let pods = lane.running("c", 13);
    assert_eq!(
        (
            sizes(&lane.asked()).iter().sum::<u64>(),
            lane.released().len()
        ),
        (13, 13)
    );
    assert!(
        pods.iter()
            .all(|pod| pod.annotation("raygate.dev/round")
                == pods[0].annotation("raygate.dev/round"))
    );
}

#[test]
fn a_leader_that_cannot_renew_its_lease_stops_writing_and_goes_on_gating() {
    let lane = Lane::private(&[]);
    let proxy = wait(Proxy::start(&lane.sandbox.plane));
    lane.restart_raygate(&[&[SHORT_LEASE, ("kubeconfig", &proxy.kubeconfig)]]);
    proxy.inject(|_, uri| uri.contains("/leases/").then_some(Fault::Hang));
    lane.until("it gives up", || !lane.leads(0));
    lane.apply(cluster("c", &[cpu("w", 1)]).class("unknown.example.com"));
    lane.until("both pods are gated", || lane.gated("c").len() == 2);
    lane.until("it has seen them", || {
        lane.metric(
            0,
            r#"raygate_webhook_duration_seconds_count{webhook="pods"}"#,
        )
        .is_some()
    });
    assert_eq!(lane.writes(), []);

    proxy.inject(|_, _| None);
    lane.requests(&[1, 1]);
}

#[test]
fn no_pod_escapes_a_rolling_restart() {
    let lane = Lane::private(&[]);
    let flags = [("drain-for", "3s")];
    lane.restart_raygate(&[&flags, &flags]);
    let load = lane.load();
    for _ in 0..2 {
        wait(lane.sandbox.start_raygate(&flags));
        let mut old = lane.sandbox.replicas.lock().remove(0);
        old.process.signal("TERM").unwrap();
        lane.until("it is not ready", || {
            RUNTIME.block_on(old.get("/readyz")).is_err()
        });
        lane.sandbox.installation.withdraw(&old);
        assert_says(
            &lane
                .find("it ends", || old.process.check().err())
                .to_string(),
            "exit status: 0",
        );
    }
    load.finish(&lane);
    lane.apply(cluster("c", &[]));
    lane.running("c", 1);
    assert_ne!(lane.leads(0), lane.leads(1));

    for mut last in lane.sandbox.replicas.lock().drain(..) {
        last.process.signal("TERM").unwrap();
        lane.find("it ends", || last.process.check().err());
    }
    assert_eq!(
        lane.installed("lease/raygate")["spec"]["holderIdentity"],
        Value::Null,
        "the Lease is given up"
    );
}

#[test]
fn a_request_that_the_watch_does_not_show_is_not_asked_for_again() {
    let lane = Lane::private(&[]);
    let proxy = wait(Proxy::start(&lane.sandbox.plane));
    lane.restart_raygate(&[&[("kubeconfig", &proxy.kubeconfig)]]);
    let looks = Arc::new(AtomicUsize::new(0));
    let counted = looks.clone();
    proxy.inject(move |method, uri| {
        let is_about_requests = uri.contains("/provisioningrequests");
        let is_watch = uri.contains("watch=true");
        counted.fetch_add(
            (is_about_requests && method != "POST" && !is_watch).into(),
            Ordering::Relaxed,
        );
        (is_about_requests && is_watch).then_some(Fault::Hang)
    });
    proxy.cut_watches();
    lane.apply(cluster("c", &[]).class("unknown.example.com"));
    lane.until("raygate has missed its request twice", || {
        looks.load(Ordering::Relaxed) >= 2
    });
    assert_eq!(lane.asked().len(), 1);
}
