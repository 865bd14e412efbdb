//! Requests describe the pods that really exist.

use raygate_e2e::standin::packing::demand;

use crate::support::*;

#[test]
fn a_template_asks_for_what_admission_made_of_the_pod() {
    let lane = Lane::new();
    let limits = json!({"limits": [{"type": "Container", "default": {"memory": "3Gi"}, "defaultRequest": {"cpu": "700m"}}]});
    lane.try_create(
        kind("v1", "LimitRange", "limitranges"),
        json!({"metadata": {"name": "defaults"}, "spec": limits}),
    )
    .unwrap();
    let runtime = json!({"metadata": {"name": lane.name}, "handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}});
    wait(lane.sandbox.world.create(
        kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
        runtime,
    ));
    let workers = gpu("g", 2)
        .with(
            "/template/spec/containers/0/resources",
            json!({"limits": {"nvidia.com/gpu": "1"}}),
        )
        .with("/template/spec/runtimeClassName", lane.name.as_str());
    lane.apply(cluster("c", &[workers]));
    lane.running("c", 3);

    let template = lane.template_of(&lane.asked()[1]);
    assert_eq!(
        template["containers"][0]["resources"]["requests"],
        json!({"cpu": "700m", "memory": "3Gi", "nvidia.com/gpu": "1"})
    );
    assert_eq!(template["overhead"], json!({"cpu": "250m"}));
    assert_eq!(demand(&template), demand(&lane.group("c", "g")[0]["spec"]));
}

#[test]
fn the_autoscaler_sidecar_and_every_host_are_counted() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 2).with("/numOfHosts", 4)]).autoscaling());
    lane.running("c", 9);
    let asked = lane.asked();
    assert_eq!(sizes(&asked), [1, 8]);
    assert_eq!(
        lane.template_of(&asked[0])["containers"][0]["resources"]["requests"],
        json!({"cpu": "2500m", "memory": "4608Mi"})
    );
}

#[test]
fn the_api_server_accepts_a_template_with_every_kind_of_constraint() {
    let lane = Lane::new();
    let selector = json!({"matchLabels": {"app": "w"}});
    let term = json!({"topologyKey": "zone", "labelSelector": selector, "matchLabelKeys": ["rev"]});
    let spread = json!({"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector, "matchLabelKeys": ["rev"]});
    let workers = cpu("w", 2)
        .with("/template/metadata/labels", json!({"app": "w", "rev": "1", "team": "ml"}))
        .with("/template/spec/hostNetwork", true)
        .with("/template/spec/containers/0/resources/limits/hugepages-2Mi", "4Mi")
        .with(
            "/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
            json!([term]),
        )
        .with("/template/spec/topologySpreadConstraints", json!([spread]))
        .with(
            "/template/spec/volumes",
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        );
    crate::reasons::create_volume(&lane, "data");
    lane.apply(cluster("c", &[workers]).class("unknown.example.com"));
    let request = lane.requests(&[1, 2]).remove(1);
    let template = lane.get(
        TEMPLATES,
        request["spec"]["podSets"][0]["podTemplateRef"]["name"].text(),
    )["template"]
        .clone();
    assert_eq!(
        template["metadata"]["labels"],
        json!({"app": "w", "rev": "1"})
    );
    assert_eq!(
        template["spec"]["containers"][0]["ports"][0]["hostPort"],
        8080
    );
    assert_eq!(
        template["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            [0]["topologyKey"],
        "zone"
    );
    lane.is_quiet(|| ());
}
