//! What `plan` predicts and prints.

use insta::assert_snapshot;

use crate::{example, raygate};

const OPT_IN: &str = "raygate.dev/class: auto";

#[test]
fn the_examples() {
    assert_snapshot!(raygate("plan -f examples", "").ok());
}

#[test]
fn the_list() {
    assert_snapshot!(raygate("plan -f examples/raycluster.yaml -n ml -o yaml", "").ok());
}

#[test]
fn a_policy_with_a_fallback_a_skipped_class_and_an_unrequested_head() {
    let policy = "
apiVersion: raygate.dev/v1alpha1
kind: CapacityPolicy
metadata: {name: p}
spec:
  namespaceSelector: {matchLabels: {team: ml}}
  classes:
    - {name: atomic-scale-up, nodeSelector: {pool: spot}}
    - {name: check-capacity, timeout: 2m}
    - {name: queued-provisioning.gke.io}
";
    assert_snapshot!(
        raygate(
            "plan -f examples/raycluster.yaml -f - --policy p -o wide",
            policy
        )
        .ok()
    );
}

#[test]
fn the_peak_of_each_upgrade_strategy() {
    let with = |strategy: &str| {
        let service = example("rayservice").replace(
            "\nspec:\n",
            &format!("\nspec:\n  upgradeStrategy: {{type: {strategy}}}\n"),
        );
        let plan = raygate("plan -f -", service).ok();
        let rows = plan.lines().filter(|line| line.starts_with("  Upgrade"));
        rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        with("NewCluster"),
        ["Upgrade peak 8 40 160Gi 6 nvidia.com/gpu"]
    );
    assert_eq!(
        with("NewClusterWithIncrementalUpgrade"),
        [
            "Upgrade first step 5 22 88Gi 3 nvidia.com/gpu",
            "Upgrade peak at most 8 40 160Gi 6 nvidia.com/gpu"
        ]
    );
    assert_eq!(with("None"), [""; 0]);
}

#[test]
fn the_opt_in_comes_from_a_flag_then_the_annotation_then_the_namespace() {
    let namespace = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, annotations: {raygate.dev/class: a.b}}}";
    let (own, plain) = (
        example("raycluster"),
        example("raycluster").replace(OPT_IN, ""),
    );
    for (flags, input, expected) in [
        (
            " --class check-capacity",
            own.clone() + namespace,
            "Class check-capacity",
        ),
        ("", own.clone() + namespace, "Class atomic-scale-up"),
        ("", plain.clone() + namespace, "Class a.b"),
        (
            "",
            own.replace(OPT_IN, "raygate.dev/class: none") + namespace,
            "not opted in",
        ),
        ("", plain, "not opted in"),
    ] {
        let text = raygate(&format!("plan -f -{flags}"), input).ok();
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[test]
fn a_zero_num_of_hosts_is_one_in_a_child_and_zero_in_a_cluster() {
    let pods = |name: &str| {
        let manifest = example(name).replace("minReplicas: 0", "numOfHosts: 0");
        assert_ne!(manifest, example(name));
        raygate("plan -f -", manifest)
            .ok()
            .contains("nvidia.com/gpu")
    };
    assert!(pods("rayservice") && !pods("raycluster"));
}

#[test]
fn a_dump_does_not_count_a_parent_and_its_cluster_twice() {
    let owner = "  name: train\n  ownerReferences: [{apiVersion: ray.io/v1, kind: RayService, name: chat, uid: u, controller: true}]";
    let child = example("raycluster").replace("  name: train", owner);
    let plan = raygate("plan -f examples/rayservice.yaml -f -", &child).ok();
    assert!(
        plan.contains("It belongs to RayService/chat") && plan.matches("Total").count() == 1,
        "{plan}"
    );
    assert!(raygate("plan -f -", child).ok().contains("Total"));
}

#[test]
fn namesakes_and_long_names_get_distinct_valid_names() {
    let long = |end: &str| {
        example("raycluster").replace("name: train", &format!("name: {}{end}", "a".repeat(80)))
    };
    let list = raygate(
        "plan -f - -o json",
        [long("x"), long("x"), long("y")].join("---\n"),
    )
    .ok();
    let list: serde_json::Value = serde_json::from_str(&list).unwrap();
    let items = list["items"].as_array().unwrap().iter();
    let names: std::collections::BTreeSet<_> = items
        .map(|item| item["metadata"]["name"].as_str().unwrap())
        .collect();
    assert!(
        names.len() == 12 && names.iter().all(|name| name.len() <= 63),
        "{names:?}"
    );
}

#[test]
fn each_error_names_the_file_the_document_and_the_field() {
    let edits = [
        ("replicas: 4", "replicas: four"),
        ("replicas: 4", "replicas: 2147483648"),
        (
            "replicas: 4\n      minReplicas: 0\n      maxReplicas: 8",
            "replicas: 2147483647\n      numOfHosts: 2147483647",
        ),
        ("minReplicas: 0", "minReplicas: 9"),
        ("memory: 24Gi", "memory: 24GB"),
        ("{pool: gpu}", "{pool: 4}"),
        ("headGroupSpec", "headGroup"),
        ("class: auto", "class: atomic"),
        (OPT_IN, "raygate.dev/policy: gone"),
        (OPT_IN, "parameters.raygate.dev/seconds: 600"),
        ("name: train", "name: \"\\e[2J\""),
        ("kind: RayCluster", "kind: Raycluster"),
        ("kind: RayCluster", ""),
        ("  rayVersion", "\trayVersion"),
    ];
    let errors = edits.map(|(from, to)| {
        let run = raygate(
            "plan -f -",
            format!(
                "{}---\n{}",
                example("rayservice"),
                example("raycluster").replace(from, to)
            ),
        );
        assert!(
            run.out.contains("RayService/chat"),
            "{to}: the other document is still planned"
        );
        run.error()
    });
    assert_snapshot!(errors.concat());
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let manifest = example("raycluster")
        .replace("groupName: gpu", r#"groupName: "g\e[2J\x9b\a\tx""#)
        .replace("{pool: gpu}", r#"{pool: "\e]0;\x9b"}"#);
    for format in ["wide", "json", "yaml"] {
        let run = raygate(&format!("plan -f - -o {format}"), &manifest);
        let text = run.err.clone() + &run.ok();
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
    }
}

#[test]
fn under_reserve_the_list_is_one_placeholder_for_each_pod() {
    let list = raygate(
        "plan -f examples/raycluster.yaml -n ml --class reserve -o json",
        "",
    )
    .ok();
    let list: serde_json::Value = serde_json::from_str(&list).unwrap();
    let pods = list["items"].as_array().unwrap();
    let gpus = |pod: &serde_json::Value| {
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    };
    assert_eq!(
        pods.iter().map(gpus).collect::<Vec<_>>(),
        [false, true, true, true, true]
    );
    assert_snapshot!(serde_json::to_string_pretty(&pods[1]).unwrap());
}
