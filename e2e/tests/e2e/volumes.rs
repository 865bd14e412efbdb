//! Volumes that are not bound yet. Zone `a` has eight GPUs and no storage, and zone `b` two GPUs.

use raygate_e2e::lanes::{CPU, EIGHT, Pool};

use crate::support::*;

const SMALL_IN_B: Pool = Pool {
    zone: "b",
    gpus: 2,
    ..EIGHT
};

fn with_storage_in_b() -> Lane {
    let lane = Lane::wide();
    lane.set(|world| world.autoscaler_off = true);
    lane.add_nodes(&[(CPU, 1), (Pool { zone: "a", ..EIGHT }, 1), (SMALL_IN_B, 1)]);
    lane.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": lane.name},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    lane
}

fn claim_spec(lane: &Lane) -> Value {
    json!({"accessModes": ["ReadWriteMany"], "storageClassName": lane.name, "resources": {"requests": {"storage": "1Gi"}}})
}

fn add_volume(lane: &Lane, number: usize) {
    let in_b = json!({"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["b"]}]});
    lane.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{}-{number}", lane.name)},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"], "storageClassName": lane.name,
            "local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [in_b]}},
        },
    }));
}

fn is_held_whole_until_b_has_room(lane: &Lane, volume: Value, volumes: usize) {
    let group = workers(4, 1).with(
        "/template/spec/volumes",
        json!([volume.with("/name", "data")]),
    );
    lane.apply(cluster("c", &[group]).class("auto"));
    assert_says(
        &lane.reason("c", GRANTED, "VolumeMissing"),
        "has no free PersistentVolume",
    );

    (0..volumes).for_each(|number| add_volume(lane, number));
    lane.reason("c", GRANTED, "NoCapacity");
    assert_eq!(lane.gated("c").len(), 5);
    lane.add_nodes(&[(SMALL_IN_B, 1)]);
    lane.running("c", 5);
}

#[test]
fn pods_that_share_an_unbound_claim_are_held_for_where_it_can_be_bound() {
    needs_stand_in_autoscaler!();
    let lane = with_storage_in_b();
    lane.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim_spec(&lane)}));
    is_held_whole_until_b_has_room(
        &lane,
        json!({"persistentVolumeClaim": {"claimName": "data"}}),
        1,
    );
}

#[test]
fn pods_with_ephemeral_volumes_are_held_for_where_those_can_be() {
    needs_stand_in_autoscaler!();
    let lane = with_storage_in_b();
    is_held_whole_until_b_has_room(
        &lane,
        json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(&lane)}}}),
        4,
    );
}

#[test]
fn pods_that_share_an_unbound_disk_are_held_for_one_node() {
    needs_stand_in_autoscaler!();
    let (lane, _) = Lane::on_nodes_of_eight(2);
    lane.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": lane.name},
        "provisioner": "example.com/disks", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    let spec = claim_spec(&lane).with("/accessModes/0", "ReadWriteOnce");
    lane.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    lane.apply(
        cluster(
            "c",
            &[workers(2, 8).with("/template/spec/volumes", volumes)],
        )
        .class("auto"),
    );
    lane.until("it is refused or released", || {
        let granted = lane.get(CLUSTERS, "c").condition(GRANTED).clone();
        granted["reason"] == "NoCapacity" || granted["status"] == "True"
    });
    assert_eq!(lane.gated("c").len(), 3);
}
