//! RayService and its upgrades.

use crate::support::*;

pub const HEAD_IMAGE: &str =
    "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/image";
const CPU: &str = "/template/spec/containers/0/resources/limits/cpu";

pub fn named(lane: &Lane, role: &str) -> String {
    lane.get(SERVICES, "s")["status"][format!("{role}ServiceStatus")]["rayClusterName"]
        .text()
        .to_owned()
}

/// Waits until the service serves from one cluster other than `not`, and returns its name.
#[track_caller]
pub fn serving(lane: &Lane, not: &str) -> String {
    lane.find("the service serves from one cluster", || {
        let active = named(lane, "active");
        (lane.get(SERVICES, "s").holds("Ready")
            && !active.is_empty()
            && active != not
            && named(lane, "pending").is_empty())
        .then_some(active)
    })
}

#[track_caller]
pub fn pending(lane: &Lane, not: &str) -> String {
    lane.find("there is a new pending cluster", || {
        Some(named(lane, "pending")).filter(|name| name != not && !lane.pods(name).is_empty())
    })
}

#[track_caller]
pub fn service_says(lane: &Lane, reason: &str, part: &str) -> String {
    lane.find(&format!("the service says {reason} with {part:?}"), || {
        let condition = lane.get(SERVICES, "s").condition(GRANTED).clone();
        (condition["reason"] == reason && condition["message"].text().contains(part))
            .then(|| condition["message"].text().to_owned())
    })
}

#[track_caller]
fn only_asks_for(lane: &Lane, cluster: &str) {
    lane.until(&format!("all requests are {cluster}'s"), || {
        let objects = [lane.all(REQUESTS), lane.all(TEMPLATES)].concat();
        !objects.is_empty()
            && objects
                .iter()
                .all(|object| object.label("raygate.dev/cluster") == cluster)
    });
}

#[test]
fn an_upgrade_with_no_spare_gpus_is_held_while_the_old_cluster_serves() {
    let lane = Lane::new();
    lane.apply(service("s", &[gpu("g", 5)]));
    let old = serving(&lane, "");
    let old_pods = uids(&lane.running(&old, 6));
    service_says(&lane, "Granted", &old);

    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    let second = pending(&lane, "");
    let message = service_says(&lane, "NoCapacity", &format!("Pending cluster {second}"));
    assert_says(
        &message,
        "Together the two clusters need 12 pods (44 cpu, 88Gi memory, 10 nvidia.com/gpu)",
    );
    assert_eq!((lane.gated(&second).len(), lane.nodes("gpu")), (6, 5));
    assert_eq!(
        (&lane.status(&old)["role"], &lane.status(&second)["role"]),
        (&json!("Active"), &json!("Pending"))
    );
    lane.event("s", "NoCapacity");

    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:third");
    let third = pending(&lane, &second);
    only_asks_for(&lane, &third);
    assert!(lane.get(SERVICES, "s").holds("Ready"));
    assert_eq!(uids(&lane.running(&old, 6)), old_pods);

    let smaller = spec(&[gpu("g", 3)]).with(
        "/headGroupSpec/template/spec/containers/0/image",
        "ray:fourth",
    );
    lane.edit(SERVICES, "s", "/spec/rayClusterConfig", smaller);
    let new = serving(&lane, &old);
    lane.running(&new, 4);
    service_says(&lane, "Granted", &format!("Active cluster {new}"));
    lane.nothing_is_asked();
    assert!(
        lane.released()
            .iter()
            .all(|(pod, _)| pod.starts_with(&old) || pod.starts_with(&new))
    );
    assert_eq!(lane.asked_by(&old).len(), 2);
}

#[test]
fn a_revert_cancels_a_held_upgrade() {
    let lane = Lane::new();
    lane.apply(service("s", &[cpu("w", 2)]));
    let old = serving(&lane, "");
    let pods = uids(&lane.running(&old, 3));
    let path = format!("/spec/rayClusterConfig/workerGroupSpecs/0{CPU}");
    lane.edit(SERVICES, "s", &path, "9");
    let abandoned = pending(&lane, "");
    lane.reason(&abandoned, GRANTED, "NoCapacity");

    lane.edit(SERVICES, "s", &path, "1");
    lane.event("s", "UpgradeCancelled");
    lane.until("only the active cluster is left", || {
        lane.all(CLUSTERS).len() == 1
    });
    service_says(&lane, "Granted", &format!("Active cluster {old}"));
    assert_eq!(
        (serving(&lane, ""), uids(&lane.running(&old, 3))),
        (old.clone(), pods)
    );
    assert!(lane.released().iter().all(|(pod, _)| pod.starts_with(&old)));
    lane.nothing_is_asked();
}

#[test]
fn opting_a_live_service_in_and_out_triggers_no_upgrade() {
    let lane = Lane::new();
    lane.apply(service("s", &[cpu("w", 1)]).plain());
    let active = serving(&lane, "");
    let pods = uids(&lane.pods(&active));
    lane.patch(SERVICES, "s", &json!({}).class("atomic-scale-up"));
    service_says(&lane, "NotHeld", &active);

    // KubeRay updates the cluster in place, and overwrites its labels and annotations.
    lane.edit(
        SERVICES,
        "s",
        "/spec/rayClusterConfig/workerGroupSpecs/-",
        cpu("added", 2),
    );
    assert!(uids(&lane.running(&active, 4)).is_superset(&pods));
    assert_eq!(sizes(&lane.asked()), [2]);
    lane.nothing_is_asked();
    lane.is_quiet(|| ());

    lane.patch(SERVICES, "s", &json!({}).class("none"));
    lane.until("its condition is gone", || {
        lane.get(SERVICES, "s").condition(GRANTED).is_null()
    });
    assert_eq!(serving(&lane, ""), active);
    assert_eq!(lane.all(CLUSTERS).len(), 1);
}

#[test]
fn suspending_a_service_in_mid_upgrade_withdraws_everything() {
    let lane = Lane::new();
    if !crate::jobs::supports(&lane, &service("s", &[]).with("/spec/suspend", false)) {
        return;
    }
    lane.apply(service("s", &[cpu("w", 2)]));
    let old = serving(&lane, "");
    lane.patch(SERVICES, "s", &json!({}).class("unknown.example.com"));
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    only_asks_for(&lane, &pending(&lane, ""));

    lane.patch(SERVICES, "s", &json!({"spec": {"suspend": true}}));
    lane.until("both clusters are gone", || {
        lane.all(CLUSTERS).is_empty() && lane.all(PODS).is_empty()
    });
    lane.nothing_is_asked();
    lane.patch(
        SERVICES,
        "s",
        &json!({"spec": {"suspend": false}}).class("atomic-scale-up"),
    );
    assert_eq!(sizes(&lane.asked_by(&serving(&lane, &old))), [1, 2]);
}

/// A service of four large workers, half way through an incremental upgrade in steps of 50%. The test plays
/// Ray's autoscaler. Returns the active and the pending cluster.
fn half_upgraded(lane: &Lane) -> Option<(String, String)> {
    let options = json!({"gatewayClassName": "sandbox", "maxSurgePercent": 50, "stepSizePercent": 50, "intervalSeconds": 1});
    let manifest = service("s", &[cpu("w", 4).with(CPU, "7")])
        .policy(lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "scaleUp": "Bypass"})))
        .with("/spec/rayClusterConfig/enableInTreeAutoscaling", true)
        .with(
            "/spec/upgradeStrategy",
            json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}),
        );
    crate::jobs::supports(lane, &manifest).then_some(())?;
    lane.apply(manifest);
    let old = serving(lane, "");
    lane.edit(SERVICES, "s", HEAD_IMAGE, "ray:second");
    let new = pending(lane, "");
    lane.running(&new, 1);

    target(lane, "pending", 50);
    lane.scale(&new, 0, 2, &[]);
    lane.running(&new, 3);
    target(lane, "active", 50);
    lane.scale(&old, 0, 2, &lane.group(&old, "w")[..2]);
    lane.running(&old, 3);
    assert_eq!(
        sizes(&lane.asked_by(&new)),
        [1, 2],
        "the head alone, then a step, although the policy says Bypass"
    );
    Some((old, new))
}

#[track_caller]
pub fn target(lane: &Lane, role: &str, percent: u64) {
    lane.until(
        &format!("the {role} cluster's target is {percent}%"),
        || {
            lane.get(SERVICES, "s")["status"][format!("{role}ServiceStatus")]["targetCapacity"]
                == percent
        },
    );
}

#[test]
fn each_step_of_an_incremental_upgrade_is_a_round() {
    let lane = Lane::new();
    let Some((old, new)) = half_upgraded(&lane) else {
        return;
    };
    lane.edit_policy(json!({"classes": [{"name": "unknown.example.com"}]}));
    lane.settle();
    target(&lane, "pending", 100);
    lane.scale(&new, 0, 4, &[]);
    service_says(
        &lane,
        "Requested",
        &format!("Pending cluster {new}: Group w"),
    );
    assert_eq!(named(&lane, "active"), old);

    lane.edit_policy(json!({"classes": [{"name": "atomic-scale-up"}]}));
    assert_eq!(serving(&lane, &old), new);
    lane.nothing_is_asked();
    assert_eq!(
        (sizes(&lane.asked_by(&old)), sizes(&lane.asked_by(&new))),
        (vec![4, 1], vec![1, 2, 2, 2])
    );
}

#[test]
fn a_rollback_asks_for_the_old_clusters_regrowth() {
    let lane = Lane::new();
    let Some((old, new)) = half_upgraded(&lane) else {
        return;
    };
    target(&lane, "pending", 100);
    lane.edit_policy(json!({"scaleUp": "Request"}));
    lane.edit(SERVICES, "s", HEAD_IMAGE, IMAGE);
    // KubeRay moves the traffic back without waiting for the workers.
    assert_eq!(serving(&lane, &new), old);
    lane.scale(&old, 0, 4, &[]);
    lane.running(&old, 5);
    lane.nothing_is_asked();
    assert_eq!(
        (sizes(&lane.asked_by(&old)), sizes(&lane.asked_by(&new))),
        (vec![4, 1, 2], vec![1, 2])
    );
}
