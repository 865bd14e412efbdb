//! Edits of a cluster that is held or running.

use crate::support::*;

/// Nobody answers this class, so a cluster stays held.
const SILENT: &str = "unknown.example.com";
const CPU: &str = "/template/spec/containers/0/resources/limits/cpu";

#[test]
fn an_edited_template_replaces_the_held_pods_and_lets_the_cluster_start() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[gpu("w", 2).with(CPU, "9")]));
    lane.reason("c", GRANTED, "NoCapacity");
    let (head, workers) = (
        uids(&lane.group("c", "headgroup")),
        uids(&lane.group("c", "w")),
    );
    lane.edit(
        CLUSTERS,
        "c",
        &format!("/spec/workerGroupSpecs/0{CPU}"),
        "3",
    );
    let pods = uids(&lane.running("c", 3));
    assert!(pods.is_superset(&head) && pods.is_disjoint(&workers));
}

#[test]
fn a_new_image_replaces_the_held_pods_but_not_their_request() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 3)]).class(SILENT));
    let before = uids(&lane.requests(&[1, 3]));
    lane.edit(
        CLUSTERS,
        "c",
        "/spec/workerGroupSpecs/0/template/spec/containers/0/image",
        "ray:new",
    );
    lane.until("the pods are new", || {
        lane.gated("c")
            .iter()
            .filter(|p| p["spec"]["containers"][0]["image"] == "ray:new")
            .count()
            == 3
    });
    lane.settle();
    assert_eq!(uids(&lane.requests(&[1, 3])), before);
}

#[test]
fn requests_follow_groups_that_are_resized_added_reordered_and_removed_while_held() {
    let lane = Lane::new();
    let (a, b) = (cpu("a", 2), cpu("b", 3).with(CPU, "3"));
    lane.apply(
        cluster("c", std::slice::from_ref(&a))
            .class(SILENT)
            .autoscaling(),
    );
    let head = lane.requests(&[1, 2]).remove(0);
    let groups = |groups: Value| lane.edit(CLUSTERS, "c", "/spec/workerGroupSpecs", groups);

    let a = a.with("/replicas", 4);
    groups(json!([a]));
    lane.requests(&[1, 4]);
    groups(json!([a, b]));
    lane.requests(&[1, 3, 4]);
    lane.reason("c", GRANTED, "NoAnswer");
    lane.is_quiet(|| drop(groups(json!([b, a]))));
    groups(json!([b.with("/replicas", 2)]));
    assert_eq!(lane.requests(&[1, 2])[0].uid(), head.uid());
    lane.until("the other pods are deleted", || lane.pods("c").len() == 3);
}

#[test]
fn requests_follow_groups_that_are_added_edited_and_removed_while_running() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("a", 2)]));
    let before = uids(&lane.running("c", 3));
    let groups = |groups: Value| lane.edit(CLUSTERS, "c", "/spec/workerGroupSpecs", groups);
    let edited = cpu("a", 2).with(CPU, "1500m");
    groups(json!([cpu("big", 1).with(CPU, "9"), edited]));
    assert_says(&lane.reason("c", SCALE_UP, "NoCapacity"), "Group big: ");
    groups(json!([edited]));
    assert_eq!(
        uids(&lane.running("c", 3)),
        before,
        "running pods keep their old template"
    );
    lane.nothing_is_asked();

    lane.scale("c", 0, 3, &[]);
    lane.running("c", 4);
    assert_eq!(
        lane.template_of(lane.asked().last().unwrap())["containers"][0]["resources"]["requests"]["cpu"],
        "1500m"
    );
}

#[test]
fn a_new_class_takes_effect_while_held() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 2)]).class(SILENT));
    lane.requests(&[1, 2]);
    lane.patch(CLUSTERS, "c", &json!({}).class("atomic-scale-up"));
    lane.running("c", 3);
    lane.nothing_is_asked();
}

#[test]
fn opting_out_or_deleting_leaves_nothing() {
    let lane = Lane::new();
    for name in ["none", "removed", "deleted"] {
        lane.apply(cluster(name, &[cpu("w", 2)]).class(SILENT));
        lane.reason(name, GRANTED, "Requested");
    }
    lane.patch(CLUSTERS, "none", &json!({}).class("none"));
    lane.patch(
        CLUSTERS,
        "removed",
        &json!({"metadata": {"annotations": {CLASS: null}}}),
    );
    lane.delete(CLUSTERS, "deleted");
    lane.nothing_is_asked();
    lane.until("no claim or gate is left", || {
        lane.all(CLAIMS).is_empty() && !lane.all(PODS).iter().any(Object::is_gated)
    });
    for name in ["none", "removed"] {
        lane.until("it runs, with KubeRay's conditions alone", || {
            let cluster = lane.get(CLUSTERS, name);
            cluster.was_whole()
                && [GRANTED, PLACED, SCALE_UP]
                    .iter()
                    .all(|c| cluster.condition(c).is_null())
        });
    }
}

#[test]
fn applying_the_manifest_again_and_again_changes_nothing() {
    let lane = Lane::new();
    let manifests = [
        cluster("held", &[cpu("w", 2).with(CPU, "1000m")]).class(SILENT),
        cluster("running", &[cpu("w", 2)]),
    ];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    lane.kubectl_with(&["apply"], &list).unwrap();
    lane.running("running", 3);
    lane.reason("held", GRANTED, "NoAnswer");
    let pods = uids(&lane.all(PODS));
    lane.is_quiet(|| {
        for how in [
            &["apply"][..],
            &["apply", "--server-side", "--force-conflicts"],
            &["replace"],
            &["apply"],
        ] {
            lane.kubectl_with(how, &list).unwrap();
        }
    });
    assert_eq!(uids(&lane.all(PODS)), pods);
    assert_eq!(lane.kubectl_with(&["diff"], &list), Ok(String::new()));
}
