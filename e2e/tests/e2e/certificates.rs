//! The webhooks' certificate and CA bundle.

use k8s_openapi::ByteString;
use raygate_e2e::installation::CONFIGURATIONS;

use crate::support::*;

const EXPIRY: &str = "raygate_certificate_expiry_timestamp_seconds";

fn bundles(lane: &Lane) -> [Value; 2] {
    CONFIGURATIONS
        .map(|name| lane.installed(name)["webhooks"][0]["clientConfig"]["caBundle"].clone())
}

#[test]
fn certificates_rotate_under_load_and_the_bundle_outlasts_upgrades_and_losses() {
    let lane = Lane::private(&[]);
    let short = [("certificate-lifetime", "30s")];
    lane.restart_raygate(&[&short, &short]);
    let load = lane.load();
    for _ in 0..3 {
        let before = lane.metric(0, EXPIRY);
        lane.until("both serve the next", || {
            lane.metric(0, EXPIRY) != before && lane.metric(1, EXPIRY) != before
        });
    }
    load.finish(&lane);
    lane.delete(CLUSTERS, "load");

    lane.restart_raygate(&[&[]]);
    let load = lane.load();
    lane.sandbox
        .installation
        .install(&["--set", "replicas=3"])
        .unwrap();
    load.finish(&lane);

    let before = lane.metric(0, EXPIRY);
    lane.admin("delete secret raygate-tls").unwrap();
    lane.until("it serves a new one", || lane.metric(0, EXPIRY) != before);
    wait(lane.sandbox.await_webhooks());

    let before = bundles(&lane);
    let remove = json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]);
    lane.admin(&format!(
        "patch {} --type=json -p {remove}",
        CONFIGURATIONS.join(" ")
    ))
    .unwrap();
    lane.until("the bundles are back", || bundles(&lane) == before);
}

#[test]
fn a_certificate_that_someone_else_keeps_is_served_and_reloaded() {
    let lane = Lane::private(&[]);
    lane.sandbox.kill_raygate().unwrap();
    lane.sandbox
        .installation
        .install(&["--set", "extraArgs={--external-certificate}"])
        .unwrap();
    // What cert-manager and its CA injector do.
    let issue = || {
        let issued =
            rcgen::generate_simple_self_signed([format!("raygate.{NAMESPACE}.svc")]).unwrap();
        let (certificate, key) = (
            ByteString(issued.cert.pem().into()),
            ByteString(issued.signing_key.serialize_pem().into()),
        );
        let secret = json!([{"op": "add", "path": "/data", "value": {"tls.crt": certificate, "tls.key": key}}]);
        lane.admin(&format!("patch secret/raygate-tls --type=json -p {secret}"))
            .unwrap();
        let bundle = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": certificate}]);
        lane.admin(&format!(
            "patch {} --type=json -p {bundle}",
            CONFIGURATIONS.join(" ")
        ))
        .unwrap();
        json!(certificate)
    };
    issue();
    wait(lane.sandbox.start_raygate(&[]));
    let second = issue();
    lane.until("it loads the second", || {
        let log = std::fs::read_to_string(lane.sandbox.file("raygate.log")).unwrap();
        log.rsplit("\"starting\"")
            .next()
            .unwrap()
            .matches("loaded a certificate")
            .count()
            == 2
    });
    wait(lane.sandbox.await_webhooks());
    assert_eq!(bundles(&lane), [second.clone(), second]);
}
