//! `raygate doctor`, against each fault that it claims to find.

use k8s_openapi::ByteString;
use raygate_e2e::installation::CONFIGURATIONS;

use crate::support::*;

/// Waits until exactly these checks fail. Returns all that doctor printed.
#[track_caller]
fn fails(lane: &Lane, checks: &[&str], timeout: &str) -> String {
    let mut said = String::new();
    lane.until(&format!("doctor fails {checks:?}"), || {
        let outcome = lane.raygate(&format!("doctor --timeout {timeout}"));
        let succeeded = outcome.is_ok();
        said = outcome.unwrap_or_else(|error| error.replacen("exit status: 1: ", "", 1));
        eprintln!("{said}");
        let failed: Vec<&str> = said
            .lines()
            .filter_map(|line| Some(line.strip_prefix("FAILED   ")?.split_once(':')?.0))
            .collect();
        assert_eq!(
            (said.matches("Fix: ").count(), succeeded),
            (failed.len(), failed.is_empty())
        );
        failed == checks
    });
    said
}

fn patch(lane: &Lane, object: &str, path: &str, value: &Value) {
    let patch = json!([{"op": if value.is_null() { "remove" } else { "add" }, "path": path, "value": value}]);
    lane.admin(&format!("patch {object} --type=json -p {patch}"))
        .unwrap();
}

#[test]
fn doctor_passes_a_sound_installation_and_removes_its_probe() {
    let lane = Lane::new();
    assert!(!fails(&lane, &[], "2m").contains("skipped"));
    let list: Value =
        serde_json::from_str(&lane.raygate("doctor -o json --timeout 2m").unwrap()).unwrap();
    assert!(
        list["items"].items().len() == 13
            && list["items"]
                .items()
                .iter()
                .all(|item| item["result"] == "ok")
    );
    lane.nothing_is_asked();
}

#[test]
fn doctor_finds_each_fault() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[REQUESTS]);
    lane.restart_raygate(&[&[("lease-duration", "4s")]]);
    let finds = |checks: &[&str], words: &str| assert_says(&fails(&lane, checks, "5s"), words);
    finds(&[], "The classes auto and reserve need none");
    lane.apply(cluster("c", &[]));
    lane.reason("c", GRANTED, "RequestApiMissing");
    finds(
        &["ProvisioningRequest API"],
        "Apply the CRD of Cluster Autoscaler",
    );
    lane.set(|world| world.autoscaler_off = true);
    wait(lane.sandbox.install_crd(REQUESTS));
    lane.reason("c", GRANTED, "NoAnswer");
    finds(&["Autoscaler"], "--enable-provisioning-requests");
    lane.delete(CLUSTERS, "c");
    lane.nothing_is_asked();
    lane.set(|world| world.autoscaler_off = false);

    let quota = format!("quota none --namespace={PLACEHOLDERS}");
    lane.admin(&format!("create {quota} --hard=pods=0"))
        .unwrap();
    finds(&["Placeholders"], "quota");
    lane.admin(&format!("delete {quota}")).unwrap();

    let rule = lane.installed("clusterrole/raygate")["rules"][6].clone();
    patch(&lane, "clusterrole/raygate", "/rules/6", &Value::Null);
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
    patch(
        &lane,
        "crd/capacityclaims.raygate.dev",
        &format!("{status}/releasing"),
        &Value::Null,
    );
    let elsewhere = json!({"matchLabels": {"no": "namespace"}});
    patch(
        &lane,
        &CONFIGURATIONS.join(" "),
        "/webhooks/0/namespaceSelector",
        &elsewhere,
    );
    let said = fails(
        &lane,
        &[
            "raygate's CRDs",
            "Permissions",
            "Opt-in webhook",
            "Pod webhook",
        ],
        "5s",
    );
    for words in [
        "lacks status.releasing",
        "may not create events",
        "a mistyped class is accepted",
        "get no gate",
    ] {
        assert_says(&said, words);
    }
    patch(&lane, "clusterrole/raygate", "/rules/6", &rule);
    patch(
        &lane,
        "crd/capacityclaims.raygate.dev",
        &format!("{status}/releasing"),
        &json!({"type": "boolean"}),
    );
    patch(
        &lane,
        &CONFIGURATIONS.join(" "),
        "/webhooks/0/namespaceSelector",
        &json!({}),
    );

    finds_the_faults_of_a_dead_installation(&lane);
}

fn finds_the_faults_of_a_dead_installation(lane: &Lane) {
    let finds = |checks: &[&str], words: &str| assert_says(&fails(lane, checks, "5s"), words);
    // Killed, so that the Lease still names it.
    lane.sandbox.replicas.lock().clear();
    finds(
        &["Controller", "Opt-in webhook", "Pod webhook"],
        "the controller does not answer",
    );
    lane.sandbox.kill_raygate().unwrap();
    let mut old = rcgen::CertificateParams::default();
    old.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let expired = ByteString(
        old.self_signed(&rcgen::KeyPair::generate().unwrap())
            .unwrap()
            .pem()
            .into(),
    );
    for (bundle, words) in [
        (json!(expired), "has expired"),
        (Value::Null, "has no certificate"),
    ] {
        patch(
            lane,
            CONFIGURATIONS[0],
            "/webhooks/0/clientConfig/caBundle",
            &bundle,
        );
        finds(
            &["Controller", "Certificate", "Opt-in webhook", "Pod webhook"],
            words,
        );
    }

    lane.admin(&format!(
        "delete {} crd/capacitypolicies.raygate.dev crd/rayclusters.ray.io",
        CONFIGURATIONS[1]
    ))
    .unwrap();
    let said = fails(
        lane,
        &[
            "KubeRay",
            "raygate's CRDs",
            "Controller",
            "Webhook configurations",
            "Pod webhook",
        ],
        "5s",
    );
    for words in [
        "Install KubeRay",
        "the CapacityPolicy CRD is missing",
        "validatingwebhookconfigurations/raygate is missing",
    ] {
        assert_says(&said, words);
    }
    wait(lane.sandbox.install_crd(CLUSTERS));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object"}}});
    patch(
        lane,
        "crd/rayclusters.ray.io",
        "/spec/versions/0/schema/openAPIV3Schema",
        &schema,
    );
    assert_says(
        &lane.raygate("doctor --timeout 5s").unwrap_err(),
        "from before KubeRay 1.3",
    );
}
