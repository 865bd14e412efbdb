//! Clusters that could slip past the gate, or wait there for ever.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use raygate_e2e::lanes::Gke;
use raygate_e2e::process::{free_port, output};
use raygate_e2e::proxy::{Fault, Proxy};
use raygate_e2e::standin::gke::{CLASS as GKE, POOL_IS_FULL, POOL_LABEL};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use tokio::task::JoinSet;

use crate::support::*;
use crate::vendor::lane_with;

const SILENT: &str = "unknown.example.com";
const NIC: &str = "/template/spec/containers/0/resources/limits/example.com~1nic";

/// The annotations of a pod that was released on a request that is gone.
fn of_an_old_pod() -> Value {
    json!({CONSUME: "gone", "autoscaling.x-k8s.io/provisioning-class-name": ATOMIC})
}

fn is_held_and_requested(copied: Value) {
    let lane = Lane::new();
    lane.apply(cluster(
        "c",
        &[gpu("g", 2).with("/template/metadata/annotations", copied)],
    ));
    lane.until("all have left the gate", || {
        lane.pods("c").len() == 3 && lane.gated("c").is_empty()
    });
    assert_eq!(sizes(&lane.asked()), [1, 2]);
    assert!(
        lane.running("c", 3)
            .iter()
            .all(|pod| pod.annotation(CONSUME) != "gone")
    );
}

#[test]
fn a_template_copied_from_an_old_pod_of_kueues_is_held_and_requested() {
    is_held_and_requested(of_an_old_pod());
}

#[test]
fn a_template_copied_from_an_old_pod_of_raygates_is_held_and_requested() {
    is_held_and_requested(of_an_old_pod().with("/raygate.dev~1round", "old"));
}

#[test]
fn pods_that_a_mistyped_managed_resource_leaves_out_are_not_called_granted() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "atomic-scale-up"}], "managedResources": ["nvidia.com/gpus"]}),
    );
    lane.apply(cluster("c", &[gpu("g", 2)]).policy(policy));
    lane.running("c", 3);
    assert_eq!(
        lane.get(CLUSTERS, "c").condition(GRANTED)["reason"],
        "NotRequested"
    );
    assert_says(
        &lane.event("c", "LikelyMistake"),
        "did you mean nvidia.com/gpu?",
    );
    assert!(!lane.raygate("status").unwrap().contains("3/3"));
}

#[test]
fn a_held_cluster_that_is_orphaned_and_created_again_starts() {
    let lane = Lane::new();
    let manifest = cluster("c", &[cpu("w", 2)]);
    lane.apply(manifest.clone().class(SILENT));
    lane.requests(&[1, 2]);
    lane.kubectl(&["delete", "raycluster/c", "--cascade=orphan"])
        .unwrap();
    lane.apply(manifest);
    lane.until("three pods run, and raygate agrees", || {
        let (pods, cluster) = (lane.all(PODS), lane.get(CLUSTERS, "c"));
        let all_run = pods.len() == 3 && pods.iter().all(|pod| pod.holds("Ready"));
        all_run && cluster.holds(GRANTED) && cluster.holds(PLACED)
    });
    lane.nothing_is_asked();
}

#[test]
fn raising_the_schedule_timeout_reopens_the_round_that_it_exhausted() {
    let lane = Lane::new();
    lane.set(|world| world.gpu_stock = 0);
    let policy = lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "scheduleTimeout": "4s", "whenIncomplete": "Restart", "retry": {"paidLimit": 1}}));
    lane.apply(cluster("c", &[gpu("g", 2)]).policy(policy));
    lane.reason("c", GRANTED, "Exhausted");
    lane.set(|world| world.gpu_stock = usize::MAX);
    lane.edit_policy(json!({"scheduleTimeout": "1h"}));
    lane.running("c", 3);
}

#[test]
fn without_its_crds_raygate_names_them_and_leaves_a_running_cluster_granted() {
    let lane = Lane::private(&[]);
    lane.apply(cluster("running", &[cpu("w", 1)]));
    let pods = uids(&lane.running("running", 2));
    lane.admin("delete crd capacityclaims.raygate.dev capacitypolicies.raygate.dev")
        .unwrap();

    lane.apply(cluster("new", &[cpu("w", 1)]));
    assert_says(&lane.reason("new", GRANTED, "CrdMissing"), "raygate crds");
    assert!(lane.get(CLUSTERS, "running").holds(GRANTED));
    assert_eq!(uids(&lane.pods("running")), pods);

    let crds = lane.raygate("crds").unwrap();
    let file = lane.sandbox.plane.scratch.write("crds.yaml", crds).unwrap();
    lane.kubectl(&["apply", "--server-side", "-f", &file])
        .unwrap();
    lane.running("new", 2);
}

/// Serves TLS on loopback with a certificate that is its own CA. Returns the `cluster` of a kubeconfig.
fn serve_with_a_ca_certificate(tasks: &mut JoinSet<std::io::Result<()>>) -> Value {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let pem = params.self_signed(&key).unwrap().pem().into_bytes();
    let tls = RUNTIME
        .block_on(RustlsConfig::from_pem(
            pem.clone(),
            key.serialize_pem().into(),
        ))
        .unwrap();
    let address: SocketAddr = format!("127.0.0.1:{}", free_port().unwrap())
        .parse()
        .unwrap();
    let server =
        axum_server::bind_rustls(address, tls).serve(axum::Router::new().into_make_service());
    tasks.spawn_on(server, RUNTIME.handle());
    json!({"server": format!("https://{address}"), "certificate-authority-data": ByteString(pem)})
}

#[test]
fn an_api_server_that_serves_a_ca_certificate_is_refused_with_the_cause() {
    const CAUSE: &str = "serves a CA certificate as its own";
    let (lane, mut tasks) = (Lane::new(), JoinSet::new());
    let (sandbox, name) = (&lane.sandbox, &lane.name);
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": serve_with_a_ca_certificate(&mut tasks)}],
        "users": [{"name": "u", "user": {}}],
    });
    let config = sandbox
        .plane
        .scratch
        .write(&format!("{name}.kubeconfig"), config.to_string())
        .unwrap();
    let args = [
        "raygate",
        "--kubeconfig",
        &config,
        "doctor",
        "--timeout",
        "10s",
    ];
    let said = output(Command::new(&sandbox.program).args(args)).unwrap_err();
    assert_says(&said.to_string(), CAUSE);
}

/// Every pod, the head too, uses a device that is no accelerator.
fn with_nics(name: &str) -> Value {
    cluster(name, &[gpu("g", 2).with(NIC, "1")]).with(&format!("/spec/headGroupSpec{NIC}"), "1")
}

#[test]
fn gpus_are_asked_for_after_a_head_that_has_a_nic() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    let policy = lane.policy(
        json!({"classes": [{"name": "atomic-scale-up"}], "ignoredResources": ["example.com/nic"]}),
    );
    for manifest in [with_nics("ignored").policy(policy), with_nics("counted")] {
        let name = lane.apply(manifest).name().to_owned();
        lane.reason(&name, GRANTED, "Requested");
        lane.settle();
        let asked = lane.asked_by(&name);
        assert_eq!(sizes(&asked), [1]);
        lane.grant(&asked[0]);
        lane.until("the GPUs are asked for", || {
            sizes(&lane.asked_by(&name)) == [1, 2]
        });
    }
}

#[test]
fn a_vendors_class_leaves_out_a_head_that_has_a_nic() {
    let lane = Lane::new();
    let policy =
        lane.policy(json!({"classes": [{"name": GKE}], "ignoredResources": ["example.com/nic"]}));
    for manifest in [
        with_nics("ignored").policy(policy),
        with_nics("counted").class(GKE),
    ] {
        let name = lane.apply(manifest).name().to_owned();
        lane.reason(&name, GRANTED, "Requested");
        lane.settle();
        assert_eq!(sizes(&lane.asked_by(&name)), [2]);
    }
}

#[test]
fn a_grant_in_gkes_bulk_mode_is_used() {
    let lane = lane_with(Gke::GrantingInBulk);
    lane.apply(cluster("c", &[gpu("g", 2)]).class(GKE));
    lane.running("c", 3);
    assert_eq!(sizes(&lane.asked()), [2]);
    assert!(
        lane.group("c", "g")
            .iter()
            .all(|pod| pod["spec"]["nodeSelector"][POOL_LABEL].is_string())
    );
}

#[test]
fn a_full_gke_pool_is_named_at_once_and_exhausts_no_round() {
    let lane = lane_with(Gke::Full);
    let retry = json!({"limit": 1, "initialDelay": "1s", "maxDelay": "2s"});
    let policy = lane.policy(json!({"classes": [{"name": GKE}], "retry": retry}));
    lane.apply(cluster("c", &[gpu("g", 2)]).policy(policy));
    lane.until("it has asked three times, or given up", || {
        lane.status("c")["phase"] == "Exhausted" || lane.asked().len() >= 3
    });
    assert_ne!(lane.status("c")["phase"], "Exhausted");
    assert_says(&lane.reason("c", GRANTED, "NoCapacity"), POOL_IS_FULL);
    lane.set(|world| world.gke = Gke::Granting);
    lane.running("c", 3);
}

#[test]
fn a_gke_failure_that_needs_an_edit_is_not_retried() {
    let lane = Lane::new();
    for reason in [
        "InvalidMachineType",
        "InvalidGPUType",
        "ZoneNotSupported",
        "InvalidReservation",
    ] {
        let name = reason.to_lowercase();
        lane.set(|world| world.gke = Gke::Failing(reason));
        lane.apply(cluster(&name, &[gpu("g", 2)]).class(GKE));
        lane.until("it gives up, or asks again", || {
            lane.status(&name)["phase"] == "Exhausted" || lane.asked_by(&name).len() > 1
        });
        assert_eq!(sizes(&lane.asked_by(&name)), [2]);
        assert_says(&lane.reason(&name, GRANTED, "Exhausted"), reason);
    }
}

#[test]
fn a_throttled_write_is_repeated_no_sooner_than_the_api_server_asks() {
    const PAUSE: u16 = 5;
    let lane = Lane::private(&[]);
    let proxy = wait(Proxy::start(&lane.sandbox.plane));
    lane.restart_raygate(&[&[("kubeconfig", &proxy.kubeconfig)]]);
    let tries = Arc::<Mutex<Vec<Instant>>>::default();
    let seen = tries.clone();
    proxy.inject(move |method, uri| {
        let mut seen = seen.lock();
        (method == "POST" && uri.contains(REQUESTS.plural)).then(|| seen.push(Instant::now()))?;
        (seen.len() == 1).then_some(Fault::RetryAfter(PAUSE))
    });
    lane.apply(cluster("c", &[]));
    lane.running("c", 1);
    let tries = tries.lock();
    let pause = tries[1] - tries[0];
    assert!(
        pause >= Duration::from_secs(PAUSE.into()),
        "repeated after {pause:?}"
    );
}

#[test]
fn a_booking_that_ends_because_it_was_consumed_is_no_cause_for_a_hand_over() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    lane.set(|world| world.autoscaler_off = true);
    lane.restart_raygate(&[&[("hand-over-after", "10m")]]);
    lane.apply(cluster("c", &[]));
    let request = lane.requests(&[1]).remove(0);
    lane.grant(&request);
    lane.reason("c", PLACED, "WaitingForNodes");
    lane.answer(&request, "BookingExpired", true, "CapacityBookingConsumed");
    lane.settle();
    assert_eq!(lane.pods("c")[0].annotation(CONSUME), request.name());
}
