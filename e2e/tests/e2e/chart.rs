//! The chart, and the files that are generated from it.

use std::process::Command;

use raygate_e2e::process::output;
use raygate_e2e::tools;

use crate::support::*;

const EVERYTHING: &str = "certManager.enabled=true,clusterAutoscaler.rbac.enabled=true,serviceMonitor.enabled=true,\
    alerts.enabled=true,dashboard.enabled=true,webhook.failClosed=true,webhook.namespaceSelector.matchLabels.ray=yes,\
    allowedClasses={check-capacity,queued-provisioning.gke.io},podLabels.team=ml,priorityClassName=high";

fn render(values: &str) -> Result<String, String> {
    let mut helm = Command::new(tools::find("helm").unwrap());
    helm.args([
        "template",
        "raygate",
        "--namespace=gate",
        "--kube-version=1.33.0",
        "--set",
        values,
    ]);
    output(helm.arg(source("deploy/chart"))).map_err(|error| error.to_string())
}

fn read(path: &str) -> String {
    std::fs::read_to_string(source(path)).unwrap()
}

#[test]
fn the_generated_files_match_their_sources() {
    let generated =
        output(Command::new(source("deploy/generate")).env("HELM", tools::find("helm").unwrap()));
    assert!(
        generated.unwrap() == read("deploy/raygate.yaml"),
        "run: deploy/generate > deploy/raygate.yaml"
    );
    assert!(
        read("crds/raygate.yaml") == read("deploy/chart/files/crds.yaml"),
        "run: cp crds/raygate.yaml deploy/chart/files/crds.yaml"
    );
    assert!(
        raygate_e2e::bench::chart::draw(&read("docs/performance.md")).unwrap()
            == read("docs/fleet.svg"),
        "run: cargo run -p raygate-e2e -- chart docs/performance.md > docs/fleet.svg"
    );
    let chart: Value = serde_saphyr::from_str(&read("deploy/chart/Chart.yaml")).unwrap();
    assert!(read("Cargo.toml").contains(&format!("\nversion = {}\n", chart["appVersion"])));
}

#[test]
fn every_option_renders_and_renders_the_same_twice() {
    let text = render(EVERYTHING).unwrap();
    assert_eq!(text, render(EVERYTHING).unwrap());
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let object = |kind: &str| {
        objects
            .iter()
            .find(|o| o["kind"] == kind && o.name() == "raygate")
            .expect(kind)
    };
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        let webhook = &object(kind)["webhooks"][0];
        assert_eq!(
            webhook["namespaceSelector"],
            json!({"matchLabels": {"ray": "yes"}})
        );
        assert_eq!(
            (
                webhook["failurePolicy"].text(),
                webhook["clientConfig"]["service"]["namespace"].text()
            ),
            ("Fail", "gate")
        );
        assert_eq!(
            object(kind).annotation("cert-manager.io/inject-ca-from"),
            "gate/raygate"
        );
    }
    assert_eq!(
        object("Certificate")["spec"]["dnsNames"],
        json!(["raygate.gate.svc"])
    );
    assert!(
        !object("ClusterRole")
            .to_string()
            .contains("webhookconfigurations")
    );
    assert_says(&object("Deployment").to_string(), "--external-certificate");
    assert_eq!(
        object("ServiceMonitor")["spec"]["endpoints"][0]["port"],
        object("Service")["spec"]["ports"][1]["name"]
    );
    assert_eq!(
        object("PrometheusRule")["spec"],
        serde_saphyr::from_str::<Value>(&read("deploy/chart/files/alerts.yaml")).unwrap()
    );
    assert_eq!(
        object("ConfigMap")["data"]["raygate.json"],
        read("deploy/chart/files/dashboard.json")
    );
}

#[test]
fn a_platform_teams_values_reach_objects_that_the_api_server_accepts() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let values = format!(
        "image.digest={digest},hostNetwork=true,ports.webhook=10260,commonLabels.owner=ml,webhook.labels.skip=yes,\
         affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight=1,\
         affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].key=a,\
         affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].preference.matchExpressions[0].operator=Exists,\
         serviceAccount.annotations.role=r,deploymentAnnotations.note=n,podSecurityContext.runAsUser=1000,\
         containerSecurityContext.readOnlyRootFilesystem=false,extraEnv[0].name=A,extraEnv[0].value=b,\
         podDisruptionBudget.enabled=false"
    );
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(&values).unwrap()).unwrap();
    let find = |kind: &str| objects.iter().find(|object| object["kind"] == kind);
    let own = objects
        .iter()
        .filter(|object| object["kind"] != "CustomResourceDefinition");
    assert!(own.clone().all(|object| object.label("owner") == "ml"));
    assert!(find("PodDisruptionBudget").is_none());
    assert_eq!(
        find("MutatingWebhookConfiguration").unwrap().label("skip"),
        "yes"
    );
    assert!(
        own.clone()
            .any(|object| object["kind"] == "ServiceAccount" && object.annotation("role") == "r")
    );

    let lane = Lane::new();
    let deployment = find("Deployment")
        .unwrap()
        .clone()
        .with("/metadata/namespace", lane.name.as_str());
    let stored = lane
        .kubectl_with(&["create", "--dry-run=server", "-o", "json"], &deployment)
        .unwrap();
    let stored: Value = serde_json::from_str(&stored).unwrap();
    let pod = &stored["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        (stored.annotation("note"), container["image"].text()),
        ("n", &*format!("raygate@{digest}"))
    );
    assert!(pod["hostNetwork"] == true && pod["affinity"].is_object());
    assert!(
        container["args"].items().contains(&"--listen=10260".into())
            && container["ports"][0]["containerPort"] == 10260
    );
    assert!(
        pod["securityContext"]["runAsUser"] == 1000
            && pod["securityContext"]["runAsNonRoot"] == true
    );
    assert!(
        container["securityContext"]["readOnlyRootFilesystem"] == false
            && container["env"][1]["name"] == "A"
    );
}

#[test]
fn the_schema_refuses_a_mistyped_value() {
    for (values, named) in [
        ("webhook.failclosed=true", "failclosed"),
        ("replicas=two", "replicas"),
        ("allowedClasses={atomic}", "allowedClasses"),
    ] {
        assert_says(&render(values).unwrap_err(), named);
    }
}

#[test]
fn its_pods_meet_the_restricted_profile() {
    let lane = Lane::new();
    lane.edit_namespace(
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let create = |spec: Value| {
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
        lane.kubectl_with(
            &["create", "--dry-run=server"],
            &pod.with("/spec/serviceAccountName", "default"),
        )
    };
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render("replicas=2").unwrap()).unwrap();
    for kind in ["Deployment", "Job"] {
        let spec = &objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()["spec"]["template"]["spec"];
        lane.until("the profile is enforced", || {
            create(spec.clone().with("/securityContext", json!({}))).is_err()
        });
        create(spec.clone()).unwrap();
    }
}
