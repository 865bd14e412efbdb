//! Opting in, and what is refused at apply.

use crate::support::*;

#[test]
fn a_mistyped_class_is_refused_at_apply() {
    let lane = Lane::new();
    for manifest in [cluster("c", &[]), job("j", &[]), service("s", &[])] {
        let refusal = lane
            .kubectl_with(
                &["apply", "--validate=warn"],
                &manifest.class("atomic-scaleup"),
            )
            .unwrap_err();
        assert_says(
            &refusal,
            r#""atomic-scaleup" is not a class; did you mean "atomic-scale-up"?"#,
        );
    }
    let refusal = lane
        .kubectl(&[
            "annotate",
            "namespace",
            &lane.name,
            "raygate.dev/class=check",
        ])
        .unwrap_err();
    assert_says(&refusal, r#"did you mean "check-capacity"?"#);
    let refusal = lane
        .try_create(CLUSTERS, cluster("c", &[]).class("\u{1b}[2Jx"))
        .unwrap_err();
    assert!(!refusal.contains('\u{1b}'), "{refusal:?}");
    let long = cluster("c", &[]).annotated("parameters.raygate.dev/p", &"x".repeat(256));
    assert_says(
        &lane.try_create(CLUSTERS, long).unwrap_err(),
        "at most 255 characters",
    );

    lane.apply(cluster("c", &[]).class(" Atomic-Scale-Up\n"));
    lane.running("c", 1);
    assert_says(
        &lane
            .kubectl(&[
                "annotate",
                "--overwrite",
                "raycluster/c",
                "raygate.dev/class=atomic",
            ])
            .unwrap_err(),
        "did you mean",
    );
}

#[test]
fn a_cluster_with_no_annotation_is_untouched() {
    let lane = Lane::new();
    lane.is_quiet(|| {
        lane.apply(cluster("c", &[cpu("w", 2)]).plain());
        lane.until("it is ready", || lane.get(CLUSTERS, "c").was_whole());
    });
    assert!(
        lane.pods("c")
            .iter()
            .all(|pod| !pod["metadata"].to_string().contains("raygate.dev"))
    );
}

#[test]
fn a_namespace_opts_its_clusters_in_and_none_opts_one_out() {
    let lane = Lane::new();
    lane.edit_namespace(&json!({}).class("atomic-scale-up"));
    lane.settle();
    lane.apply(cluster("in", &[]).plain());
    lane.apply(cluster("out", &[]).class("none"));
    lane.running("in", 1);
    lane.until("the other is ready", || {
        lane.get(CLUSTERS, "out").was_whole()
    });
    assert_eq!(
        lane.status("in")["optedInBy"],
        format!("Namespace/{}", lane.name)
    );
    assert_eq!(
        (lane.asked_by("in").len(), lane.asked_by("out").len()),
        (1, 0)
    );
    assert!(lane.get(CLAIMS, "out").is_null());
}

#[test]
fn opting_a_running_cluster_in_affects_new_pods_only() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 1)]).plain());
    lane.until("it is ready", || lane.get(CLUSTERS, "c").was_whole());
    let before = uids(&lane.pods("c"));
    lane.patch(CLUSTERS, "c", &json!({}).class("atomic-scale-up"));
    lane.reason("c", GRANTED, "NotHeld");
    lane.scale("c", 0, 3, &[]);
    assert!(uids(&lane.running("c", 4)).is_superset(&before));
    assert_eq!(sizes(&lane.asked()), [2]);
}

#[test]
fn a_missing_or_forbidden_policy_holds_the_cluster_and_says_so() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[]).policy(&lane.name));
    assert_says(&lane.reason("c", GRANTED, "PolicyMissing"), &lane.name);
    lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "namespaceSelector": {"matchLabels": {"team": "ml"}}}));
    assert_says(&lane.reason("c", GRANTED, "PolicyNotAllowed"), "team=ml");
    assert!(lane.asked().is_empty());
    lane.edit_namespace(&json!({"metadata": {"labels": {"team": "ml"}}}));
    lane.running("c", 1);
}

#[test]
fn a_bad_policy_is_refused_at_apply_and_a_good_one_gets_defaults() {
    let lane = Lane::new();
    let policy = |spec: Value| json!({"apiVersion": POLICIES.api_version, "kind": POLICIES.name, "metadata": {"name": "p"}, "spec": spec});
    let good = json!({"classes": [{"name": "check-capacity"}]});
    for (pointer, value, complaint) in [
        ("/classes", json!([]), "at least 1 items"),
        (
            "/classes/0/name",
            json!("atomic"),
            "must be auto, reserve, atomic-scale-up, check-capacity",
        ),
        ("/classes/0/timeout", json!("1d"), "no unit for days"),
        ("/deadline", json!("-5m"), "positive duration"),
        ("/scheduleTimeout", json!("0s"), "positive duration"),
        ("/overtakeFor", json!("-1s"), "a duration such as 0s"),
        ("/classes/0/label", json!("a b"), "label"),
        (
            "/retry",
            json!({"initialDelay": "1h"}),
            "initialDelay must not be longer than maxDelay",
        ),
        ("/retry", json!({"paidLimit": 0}), "paidLimit"),
        ("/retry", json!({"limit": -1}), "limit"),
        ("/whenExhausted", json!("Fail"), "FailJob"),
        (
            "/classes/0/nodeSelector",
            json!({"a b": "c"}),
            "keys must be label names",
        ),
        (
            "/classes/0/nodeSelector",
            json!({"a": "b c"}),
            "nodeSelector.a",
        ),
        (
            "/classes/0/tolerations",
            json!([{"key": "a", "operator": "Exists", "value": "b"}]),
            "takes no value",
        ),
        (
            "/namespaceSelector",
            json!({"matchExpressions": [{"key": "a", "operator": "In"}]}),
            "need values",
        ),
    ] {
        let refusal = lane
            .kubectl_with(
                &["apply", "--dry-run=server"],
                &policy(good.clone().with(pointer, value)),
            )
            .unwrap_err();
        assert_says(&refusal, complaint);
    }
    let stored = lane
        .kubectl_with(&["apply", "--dry-run=server", "-o", "json"], &policy(good))
        .unwrap();
    let defaults = json!({
        "classes": [{"name": "check-capacity", "release": "Together"}],
        "retry": {"initialDelay": "30s", "maxDelay": "10m", "paidLimit": 3},
        "whenExhausted": "Hold", "scheduleTimeout": "20m", "scaleUp": "Request", "hold": "Gate",
    });
    assert_eq!(
        serde_json::from_str::<Value>(&stored).unwrap()["spec"],
        defaults
    );
}

#[test]
fn the_examples_and_the_policies_in_the_docs_are_accepted() {
    let lane = Lane::new();
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .unwrap();
    let mut manifests: Vec<String> = Vec::new();
    for file in ["examples", "docs"]
        .iter()
        .flat_map(|dir| root.join(dir).read_dir().unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
    {
        let text = std::fs::read_to_string(&file).unwrap();
        if file.extension().unwrap() == "yaml" {
            manifests.push(text);
        } else {
            let blocks = text
                .split("```yaml\n")
                .skip(1)
                .map(|rest| rest.split("```").next().unwrap().to_owned());
            manifests.extend(blocks.filter(|block| block.contains("kind: CapacityPolicy")));
        }
    }
    assert!(manifests.len() > 6);
    let served = lane.kubectl(&["api-resources"]).unwrap();
    for manifest in manifests
        .iter()
        .flat_map(|text| serde_saphyr::from_multiple::<Value>(text).unwrap())
    {
        if served.contains(manifest["kind"].text()) {
            lane.kubectl_with(&["apply", "--dry-run=server"], &manifest)
                .unwrap();
        }
    }
}

#[test]
fn a_likely_mistake_is_accepted_with_a_warning() {
    let lane = Lane::new();
    let policy = json!({"apiVersion": POLICIES.api_version, "kind": POLICIES.name, "metadata": {"name": lane.name},
        "spec": {"classes": [{"name": "check-capacity"}, {"name": "atomic-scale-up"}]}});
    for (manifest, warning) in [
        (
            cluster("c", &[])
                .plain()
                .annotated("raygate.dev/clas", "check-capacity"),
            r#"did you mean "raygate.dev/class"?"#,
        ),
        (
            job("j", &[]).class("best-effort-atomic-scaleup.autoscaling.x-k8s.io"),
            r#"did you mean "atomic-scale-up"?"#,
        ),
        (policy, "check-capacity has no timeout"),
    ] {
        let apply = ["apply", "--validate=false", "--dry-run=server"];
        lane.kubectl_with(&apply, &manifest).unwrap();
        let strictly = [&apply[..], &["--warnings-as-errors"]].concat();
        assert_says(
            &lane.kubectl_with(&strictly, &manifest).unwrap_err(),
            warning,
        );
    }
}
