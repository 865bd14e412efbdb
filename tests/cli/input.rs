//! A manifest as people really save it gives the same plan as a clean one.

use serde_json::{Value, json};

use crate::{example, raygate};

const PLAN: &str = "plan -f - -o json";

#[test]
fn every_spelling_gives_the_same_plan() {
    let clean = example("raycluster");
    let object: Value = serde_saphyr::from_str(&clean).unwrap();
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "\u{1f600}"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [other, object]});
    let edit = |from: &str, to: &str| {
        assert!(clean.contains(from), "{from}");
        clean.replace(from, to).into_bytes()
    };
    let merged = clean
        .replace("limits: {cpu: \"2\",", "limits: &small {cpu: \"2\",")
        .replace("limits: {cpu: \"6\",", "limits: {<<: *small, cpu: \"6\",");
    let spellings = [
        ("CRLF", edit("\n", "\r\n")),
        ("BOM", format!("\u{feff}{clean}").into()),
        (
            "UTF-16",
            format!("\u{feff}{clean}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
        (
            "empty documents",
            format!("---\n# nothing\n---\n{clean}---\n---\nnull\n").into(),
        ),
        ("other kinds", format!("{other}\n---\n{clean}").into()),
        ("JSON", format!("{object:#}").replace("  ", "\t").into()),
        ("JSON with a BOM", format!("\u{feff}{object:#}").into()),
        (
            "JSON stream",
            format!("{other}\n{object}")
                .replace('\u{1f600}', "\\ud83d\\ude00")
                .into(),
        ),
        ("YAML List", serde_saphyr::to_string(&list).unwrap().into()),
        ("JSON List", list.to_string().into()),
        ("merge keys", merged.into()),
        (
            "unquoted quantities",
            edit(
                "cpu: \"6\", memory: 24Gi, nvidia.com/gpu: \"1\"",
                "cpu: 6.0, memory: 25769803776, nvidia.com/gpu: 1",
            ),
        ),
        (
            "octal",
            edit("replicas: 4\n", "replicas: 04\n      priority: 0644\n"),
        ),
        ("a float count", edit("replicas: 4", "replicas: 4.0")),
        (
            "a repeated key",
            edit("replicas: 4", "replicas: 1\n      replicas: 4"),
        ),
        (
            "YAML 1.1 booleans",
            edit(
                "  rayVersion",
                "  enableInTreeAutoscaling: no\n  rayVersion",
            ),
        ),
        (
            "null fields",
            edit(
                "{pool: cpu}\n",
                "{pool: cpu}\n        tolerations:\n        initContainers:\n        affinity: ~\n",
            ),
        ),
        ("the older API", edit("ray.io/v1", "ray.io/v1alpha1")),
    ];
    let expected = raygate(PLAN, &clean).ok();
    for (name, bytes) in spellings {
        let run = raygate(PLAN, bytes);
        assert_eq!(run.out, expected, "{name}: {}", run.err);
    }
}

#[test]
fn a_leading_zero_is_octal() {
    let with = |replicas: &str| {
        example("raycluster")
            .replace("maxReplicas: 8", "")
            .replace("replicas: 4", replicas)
    };
    assert_eq!(
        raygate(PLAN, with("replicas: 010")).ok(),
        raygate(PLAN, with("replicas: 8")).ok()
    );
}

#[test]
fn a_directory_gives_its_manifests_and_with_recursive_those_below() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("below")).unwrap();
    for (file, text) in [
        ("a.yml", example("raycluster")),
        ("notes.txt", "{".into()),
        ("below/b.yaml", example("rayservice")),
    ] {
        std::fs::write(directory.path().join(file), text).unwrap();
    }
    let plans = |flags: &str| {
        raygate(
            &format!("plan -f {}{flags}", directory.path().display()),
            "",
        )
        .ok()
        .matches("Total")
        .count()
    };
    assert_eq!((plans(""), plans(" -R")), (1, 2));
}

#[test]
fn a_missing_file_and_an_input_with_no_workload_are_errors() {
    assert!(
        raygate("plan -f gone.yaml", "")
            .error()
            .contains("gone.yaml: No such file")
    );
    assert!(
        raygate("plan -f examples/policy.yaml", "")
            .error()
            .contains("has no RayCluster")
    );
}

#[test]
fn too_much_input_and_alias_bombs_are_refused() {
    assert!(
        raygate(PLAN, vec![b'#'; (64 << 20) + 1])
            .error()
            .contains("at most 64 MiB")
    );
    let levels = (1..12).map(|n| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(",")
        )
    });
    let deep = format!("a0: &a0 {{x: y}}\n{}", levels.collect::<String>());
    let wide = format!(
        "a: &a {}\nb: [{}]\n",
        "x".repeat(1 << 20),
        vec!["*a"; 10_000].join(",")
    );
    for bomb in [deep, wide] {
        assert!(
            raygate(PLAN, bomb)
                .error()
                .starts_with("error: standard input: document 1: ")
        );
    }
}

#[test]
fn five_hundred_groups_can_share_a_template_and_one_more_is_refused() {
    let with = |groups: usize| {
        let more = (1..groups).map(|n| format!("    - {{<<: *group, groupName: g{n}}}\n"));
        example("raycluster").replace("    - groupName", "    - &group\n      groupName")
            + &more.collect::<String>()
    };
    assert!(raygate(PLAN, with(500)).ok().contains("\"count\": 2000"));
    assert!(
        raygate(PLAN, with(501))
            .error()
            .contains("501 worker groups")
    );
}
