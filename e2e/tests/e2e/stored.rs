//! What earlier versions stored. A fixture is never edited: a change that cannot read one needs a migration.

use crate::jobs::supports;
use crate::support::*;

#[test]
fn a_new_process_picks_up_a_hold_that_version_0_1_0_stored() {
    needs_stand_in_autoscaler!();
    // The stored shapes select this lane's nodes.
    let lane = Lane::numbered(8, &[]);
    lane.set(|world| world.autoscaler_off = true);
    // Under someone else's Lease raygate gates pods, and does nothing more.
    lane.sandbox.kill_raygate().unwrap();
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": NAMESPACE, "name": "raygate"},
        "spec": {"holderIdentity": "the old version", "leaseDurationSeconds": 3600}});
    wait(
        lane.sandbox
            .world
            .create(kind("coordination.k8s.io/v1", "Lease", "leases"), lease),
    );
    wait(lane.sandbox.start_raygate(&[]));

    let mut text = include_str!("../../fixtures/v0.1.0-held.json").to_owned();
    let stored = |text: &str, kind: Kind| {
        let all: Value = serde_json::from_str(text).unwrap();
        all.items()
            .iter()
            .filter(|object| object["kind"] == kind.name)
            .cloned()
            .collect::<Vec<_>>()
    };
    // Its worker group has KubeRay 1.7's default priority, which is part of the stored digest.
    if !supports(&lane, &stored(&text, CLUSTERS)[0]) {
        return;
    }
    let policy = stored(&text, POLICIES).remove(0);
    assert_eq!(
        wait(lane.sandbox.world.create(POLICIES, policy.clone()))["spec"],
        policy["spec"]
    );
    for kind in [CLUSTERS, CLAIMS, TEMPLATES, REQUESTS] {
        for old in stored(&text, kind) {
            let new = lane.try_create(kind, old.clone()).unwrap();
            // The API server chooses UIDs.
            text = text.replace(old.uid(), new.uid());
            wait(lane.sandbox.world.save_status(
                kind,
                &new,
                &new.clone().with("/status", old["status"].clone()),
            ));
        }
    }
    let before = lane.status("train");
    assert_eq!(
        before,
        stored(&text, CLAIMS)[0]["status"],
        "the CRD drops no field"
    );
    lane.until("the pods are gated", || lane.gated("train").len() == 3);
    for old in stored(&text, PODS) {
        let new = &lane.group("train", old.label("ray.io/group"))[0];
        assert_eq!(
            new.annotation("raygate.dev/template"),
            old.annotation("raygate.dev/template")
        );
    }
    assert_eq!(lane.writes(), []);

    lane.restart_raygate(&[&[]]);
    lane.settle();
    let (round, old) = (&lane.status("train")["rounds"][0], &before["rounds"][0]);
    for field in ["id", "openedAt", "attempt", "shapes", "requests"] {
        assert_eq!(round[field], old[field], "{field}");
    }
    let requests = lane.requests(&[1, 2]);
    lane.grant(&requests[1]);
    lane.until("all are released", || lane.gated("train").is_empty());
    for (group, request) in ["headgroup", "g"].into_iter().zip(old["requests"].items()) {
        let is_on_it = |pod: &Value| {
            pod.annotation(CONSUME) == request["name"]
                && pod.annotation("raygate.dev/round") == old["id"]
        };
        assert!(lane.group("train", group).iter().all(is_on_it));
    }
    assert!(lane.created("provisioningrequests").is_empty());
    assert_eq!(lane.status("train")["history"][0], before["history"][0]);
}
