//! A RayService on three of its pool's four nodes is upgraded.

use raygate_e2e::control_plane::RAYGATE_USER;
use raygate_e2e::lanes::WIDE;
use raygate_e2e::standin::ray::OUTCOME;

use crate::services::{HEAD_IMAGE, named, pending, service_says, serving, target};
use crate::support::*;

const WORKER: &str = "/spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0";

fn chat(lane: &Lane, policy: Value) -> Value {
    let policy = lane.policy(policy.with("/classes", json!([{"name": "auto"}])));
    let workers = gpu("g", 3).with(
        "/template/spec/containers/0/resources/limits/nvidia.com~1gpu",
        8,
    );
    service("s", &[workers]).policy(policy)
}

/// Returns the name of its cluster.
fn serve(lane: &Lane, manifest: Value) -> String {
    lane.apply(manifest);
    let old = serving(lane, "");
    lane.running(&old, 4);
    old
}

fn evicted(lane: &Lane) -> Vec<String> {
    let evictions = lane
        .writes()
        .into_iter()
        .filter(|write| write.is("create", "pods/eviction"));
    let names: std::collections::BTreeSet<String> = evictions.map(|write| write.name).collect();
    names.into_iter().collect()
}

fn ready_workers(lane: &Lane, cluster: &str) -> usize {
    lane.group(cluster, "g")
        .iter()
        .filter(|pod| pod.holds("Ready"))
        .count()
}

/// Begins an upgrade to a cluster that runs and never serves. Returns its name once it has its workers.
fn upgrade_in_vain(lane: &Lane) -> String {
    let image = json!({"op": "add", "path": HEAD_IMAGE, "value": "ray:second"});
    let outcome = json!({"op": "add", "path": format!("/metadata/annotations/{}", OUTCOME.replace('/', "~1")), "value": "FAILED"});
    lane.patch(SERVICES, "s", &json!([image, outcome]));
    let new = pending(lane, "");
    lane.until("the new cluster runs", || ready_workers(lane, &new) == 3);
    new
}

/// A pod that raygate does not hold, and that waits for a whole node.
fn add_stranger(lane: &Lane) {
    let template = &gpu("g", 1).with(
        "/template/spec/containers/0/resources/limits/nvidia.com~1gpu",
        8,
    )["template"];
    lane.try_create(PODS, template.clone().with("/metadata/name", "stranger"))
        .unwrap();
}

#[test]
fn by_default_no_old_pod_is_touched_and_the_condition_names_the_value_that_does() {
    let lane = Lane::full_pool();
    let old = serve(&lane, chat(&lane, json!({})));
    let pods = uids(&lane.pods(&old));
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    service_says(
        &lane,
        "NoCapacity",
        "maxUnavailable: 2 (or 67%) in its CapacityPolicy, which now allows 0 of the 3",
    );
    lane.edit_policy(json!({"maxUnavailable": "66%"}));
    service_says(&lane, "NoCapacity", "which now allows 1 of the 3");
    assert_eq!(
        (uids(&lane.running(&old, 4)), evicted(&lane)),
        (pods, vec![])
    );

    lane.edit_policy(json!({"maxUnavailable": "67%"}));
    lane.running(&serving(&lane, &old), 4);
    assert_eq!(evicted(&lane).len(), 2);
    for name in evicted(&lane) {
        assert!(name.starts_with(&format!("{old}-g-worker")), "{name}");
        lane.event("s", &format!("TakenForUpgrade: Old worker {name}"));
    }
}

#[test]
fn nobody_else_gets_the_room_on_its_way_there_or_back() {
    let lane = Lane::full_pool();
    lane.start(auto("other", 1, 8));
    let old = serve(&lane, chat(&lane, json!({"maxUnavailable": "100%"})));
    lane.apply(auto("rival", 1, 8));
    lane.held("rival");
    add_stranger(&lane);
    let new = upgrade_in_vain(&lane);
    service_says(&lane, "TakenForUpgrade", "the room of 3 old workers");
    lane.until("the replacements are gated", || lane.gated(&old).len() == 3);
    let status = lane.raygate("status rayservice/s").unwrap();
    assert_says(
        &status,
        "Workers: old 0/3 available, 3 taken; new 3/3 available",
    );
    assert_says(&status, "Next: KubeRay switches over");

    lane.edit(SERVICES, "s", HEAD_IMAGE, IMAGE);
    lane.running(&old, 4);
    assert_eq!(serving(&lane, &new), old);
    assert_eq!(
        (lane.get(PODS, "stranger").node(), lane.gated("rival").len()),
        ("", 2)
    );
}

#[test]
fn a_new_cluster_that_cannot_run_gives_the_room_back_until_an_edit() {
    let lane = Lane::full_pool();
    let old = serve(
        &lane,
        chat(
            &lane,
            json!({"maxUnavailable": 2, "startErrorTimeout": "2s"}),
        ),
    );
    lane.edit(SERVICES, "s", &format!("{WORKER}/image"), "ray:missing");
    assert_says(
        &service_says(&lane, "UpgradeStalled", "ImagePullBackOff"),
        "The old cluster gets its room back",
    );
    lane.running(&old, 4);
    let new = named(&lane, "pending");
    lane.until("the new cluster is held", || lane.gated(&new).len() == 4);
    lane.is_quiet(|| ());
    assert_eq!(evicted(&lane).len(), 2);

    lane.edit(SERVICES, "s", &format!("{WORKER}/image"), "ray:second");
    lane.running(&serving(&lane, &old), 4);
}

#[test]
fn one_that_does_not_come_up_stalls_across_restarts_until_it_is_retried() {
    let lane = Lane::private_of_kind(WIDE, &[]).filled();
    let old = serve(&lane, chat(&lane, json!({"maxUnavailable": 2})));
    let new = upgrade_in_vain(&lane);
    let counted = || lane.metric(0, r#"raygate_evictions_total{cause="TakenForUpgrade"}"#);
    lane.until("each eviction is counted", || counted() == Some(2.0));
    lane.restart_raygate(&[&[]]);
    lane.settle();
    assert_eq!(
        (ready_workers(&lane, &old), ready_workers(&lane, &new)),
        (1, 3)
    );

    lane.edit_policy(json!({"scheduleTimeout": "10s"}));
    service_says(&lane, "UpgradeStalled", "did not come up within 10s");
    lane.restart_raygate(&[&[]]);
    lane.running(&old, 4);
    service_says(&lane, "UpgradeStalled", "");
    lane.until("the new cluster is held", || lane.gated(&new).len() == 4);

    lane.patch(CLUSTERS, &new, &json!({}).annotated(OUTCOME, ""));
    lane.raygate("retry rayservice/s").unwrap();
    assert_eq!(serving(&lane, &old), new);
    assert_eq!(evicted(&lane).len(), 4);
}

fn a_node_that_the_pool_lacks_is_bought_first(lane: &Lane) {
    let old = serve(lane, chat(lane, json!({"maxUnavailable": 2})));
    assert_eq!(lane.nodes("gpu"), 3);
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    lane.running(&serving(lane, &old), 4);
    assert_eq!(evicted(lane).len(), 2);
}

#[test]
fn cluster_autoscaler_buys_the_fourth_node() {
    a_node_that_the_pool_lacks_is_bought_first(&Lane::wide());
}

#[test]
fn karpenter_buys_the_fourth_node() {
    if let Some(lane) = Lane::with_node_pools(Lane::wide) {
        a_node_that_the_pool_lacks_is_bought_first(&lane);
    }
}

#[test]
fn a_disruption_budget_is_heeded_before_the_first_eviction() {
    let lane = Lane::full_pool();
    let old = serve(&lane, chat(&lane, json!({"maxUnavailable": 3})));
    let budgets = kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"ray.io/group": "g"}}});
    lane.try_create(
        budgets,
        json!({"metadata": {"name": "floor"}, "spec": spec}),
    )
    .unwrap();
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    service_says(
        &lane,
        "NoCapacity",
        "without 2 old workers, but PodDisruptionBudget floor allows 1",
    );
    // The API server would evict no pod that has two.
    let lax = json!({"spec": {"minAvailable": 1}});
    lane.try_create(
        budgets,
        json!({"metadata": {"name": "other"}, "spec": spec}),
    )
    .unwrap();
    lane.patch(budgets, "floor", &lax);
    lane.patch(budgets, "other", &lax);
    service_says(
        &lane,
        "NoCapacity",
        "floor, overlapping with other allows 0",
    );
    assert_eq!(evicted(&lane), [""; 0]);

    lane.patch(budgets, "other", &json!({"spec": {"selector": null}}));
    serving(&lane, &old);
    assert_eq!(evicted(&lane).len(), 2);
}

#[test]
fn an_eviction_that_is_refused_ends_the_step() {
    let lane = Lane::full_pool();
    let old = serve(&lane, chat(&lane, json!({"maxUnavailable": 2})));
    let is_here = format!("request.namespace == '{}'", lane.name);
    wait(
        lane.sandbox
            .world
            .deny(&lane.name, "CREATE", "", "pods/eviction", &is_here),
    );
    let worker = lane.group(&old, "g")[0].name().to_owned();
    lane.until("evictions are refused", || {
        try_eviction(&lane, &worker, &json!({})).is_err()
    });
    let pods = uids(&lane.pods(&old));
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    service_says(&lane, "UpgradeStalled", "refused to evict an old worker");
    assert_eq!(uids(&lane.running(&old, 4)), pods);
    lane.start(auto("next", 1, 8));
}

/// The test plays Ray's autoscaler, which gives up no worker that has yet to join.
#[test]
fn the_incremental_strategy_rolls_through_the_pool() {
    let lane = Lane::full_pool();
    let options = json!({"gatewayClassName": "sandbox", "maxSurgePercent": 25, "stepSizePercent": 25, "intervalSeconds": 1});
    let manifest = chat(&lane, json!({"maxUnavailable": 1}))
        .with("/spec/rayClusterConfig/enableInTreeAutoscaling", true)
        .with(
            "/spec/upgradeStrategy",
            json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}),
        );
    if !crate::jobs::supports(&lane, &manifest) {
        return;
    }
    let old = serve(&lane, manifest);
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    let new = pending(&lane, "");
    for (percent, workers) in [(25, 1), (50, 2), (75, 3)] {
        target(&lane, "pending", percent);
        assert_eq!(
            ready_workers(&lane, &old),
            3.min(5 - workers),
            "at {percent}%"
        );
        lane.scale(&new, 0, workers as u64, &[]);
        lane.running(&new, workers + 1);
    }
    assert_eq!(serving(&lane, &old), new);
    assert_eq!(evicted(&lane).len(), 2);
}

/// As raygate, and without effect.
fn try_eviction(lane: &Lane, pod: &str, more: &Value) -> Result<String, String> {
    let labels = json!({"app.kubernetes.io/managed-by": "raygate"});
    let mut eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod, "labels": labels}});
    eviction
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().cloned().unwrap());
    let path = format!("{}/eviction?dryRun=All", PODS.path(&lane.name, pod));
    lane.kubectl_with(&["--as", RAYGATE_USER, "create", "--raw", &path], &eviction)
}

#[test]
fn the_admission_policy_confines_the_rights_for_upgrades() {
    let lane = Lane::new();
    lane.apply(service("s", &[cpu("w", 1)]));
    let old = serving(&lane, "");
    let pods = lane.running(&old, 2);
    let of_type = |wanted: &str| {
        pods.iter()
            .find(|pod| pod.label("ray.io/node-type") == wanted)
            .unwrap()
            .name()
    };
    let lookalike = cpu("w", 1)["template"]
        .clone()
        .with("/metadata/name", "discovery-worker-abcde");
    lane.try_create(PODS, lookalike).unwrap();
    try_eviction(&lane, of_type("worker"), &json!({})).unwrap();
    for pod in [of_type("head"), "discovery-worker-abcde"] {
        let refusal = lane.find("it is refused", || {
            try_eviction(&lane, pod, &json!({})).err()
        });
        assert_says(&refusal, "may evict only the workers");
    }
    for more in [
        json!({"metadata": {"name": of_type("head")}}),
        json!({"deleteOptions": {"gracePeriodSeconds": 0}}),
    ] {
        let pod = more["metadata"]["name"]
            .as_str()
            .unwrap_or(of_type("worker"));
        assert_says(
            &try_eviction(&lane, pod, &more).unwrap_err(),
            "must label its evictions",
        );
    }
    for status in [
        json!({"activeServiceStatus": {"rayClusterName": "other"}}),
        json!({"pendingServiceStatus": {"rayClusterName": "other"}}),
    ] {
        let mut changed = lane.get(SERVICES, "s");
        changed["status"]
            .as_object_mut()
            .unwrap()
            .extend(status.as_object().cloned().unwrap());
        let patched = lane.kubectl_with(
            &[
                "--as",
                RAYGATE_USER,
                "apply",
                "--server-side",
                "--force-conflicts",
                "--subresource=status",
            ],
            &changed,
        );
        assert_says(
            &patched.unwrap_err(),
            "only the conditions in the status of a RayService",
        );
    }
}

#[test]
fn a_value_that_is_no_count_and_no_percentage_is_refused_at_apply() {
    let lane = Lane::new();
    let apply = |value: &Value| {
        let spec = json!({"classes": [{"name": "auto"}], "maxUnavailable": value});
        let policy = json!({"apiVersion": "raygate.dev/v1alpha1", "kind": "CapacityPolicy", "metadata": {"name": lane.name}, "spec": spec});
        lane.kubectl_with(&["apply", "--dry-run=server"], &policy)
    };
    for value in json!([0, 3, "0%", "25%", "100%"]).items() {
        apply(value).unwrap();
    }
    for value in json!([-1, "-1%", "101%", "25 %", "2.5%", "%", "", "3", "25%\n"]).items() {
        assert_says(&apply(value).unwrap_err(), "must be a whole number from 0");
    }
    assert_says(&apply(&json!(1.5)).unwrap_err(), "spec.maxUnavailable");
}
