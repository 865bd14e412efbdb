//! Ray itself, under the real KubeRay. `docs/testing.md` says how to run these.

use std::sync::Arc;

use parking_lot::Mutex;
use raygate_e2e::real_ray::traffic::{self, Tally};

use crate::services::{named, service_says, serving};
use crate::support::*;

const WORKER_IMAGE: &str =
    "/spec/rayClusterConfig/workerGroupSpecs/0/template/spec/containers/0/image";

fn lacks_ray() -> bool {
    raygate_e2e::real_ray::programs().is_none()
        && skipped("it needs the real Ray in RAYGATE_E2E_RAY")
}

/// The example's policy and service.
fn example() -> (Value, Value) {
    let text = std::fs::read_to_string(source("examples/upgrade.yaml")).unwrap();
    let [policy, service] = serde_saphyr::from_multiple::<Value>(&text)
        .unwrap()
        .try_into()
        .unwrap();
    (policy["spec"].clone(), service)
}

/// Sends requests for as long as `meanwhile` runs.
fn under_load(lane: &Lane, meanwhile: impl FnOnce(&dyn Fn(&str))) -> Tally {
    let (tally, (stop, stopped)) = (
        Arc::<Mutex<Tally>>::default(),
        tokio::sync::oneshot::channel::<()>(),
    );
    let stream = RUNTIME.spawn(traffic::stream(
        lane.sandbox.world.clone(),
        lane.name.clone(),
        "s".into(),
        tally.clone(),
        stopped,
    ));
    meanwhile(&|image| {
        let count = || tally.lock().answers.get(image).copied().unwrap_or_default();
        let before = count();
        lane.until(&format!("{image} answers"), || count() > before + 25);
    });
    drop(stop);
    RUNTIME.block_on(stream).unwrap();
    let tally = tally.lock().clone();
    eprintln!("{tally:?}");
    tally
}

#[test]
fn no_request_fails_while_a_broken_image_is_rolled_back_and_a_sound_one_rolled_out() {
    if lacks_ray() {
        return;
    }
    let (lane, (policy, service)) = (Lane::full_pool(), example());
    let first = service.pointer(WORKER_IMAGE).unwrap().text().to_owned();
    lane.apply(
        service
            .with("/metadata/name", "s")
            .policy(lane.policy(policy)),
    );
    let old = serving(&lane, "");
    lane.running(&old, 4);

    let rollback = under_load(&lane, |answers| {
        answers(&first);
        lane.edit(SERVICES, "s", WORKER_IMAGE, "broken");
        service_says(&lane, "TakenForUpgrade", "2 old workers");
        assert_says(
            &service_says(&lane, "UpgradeStalled", "failed to deploy"),
            "the weights are missing",
        );
        lane.running(&old, 4);
        answers(&first);
    });
    assert_eq!(named(&lane, "active"), old);

    let upgrade = under_load(&lane, |answers| {
        lane.edit(SERVICES, "s", WORKER_IMAGE, "second");
        lane.running(&serving(&lane, &old), 4);
        answers("second");
    });
    assert_eq!((rollback.errors, upgrade.errors), Default::default());
}

#[test]
fn a_job_is_held_and_then_succeeds() {
    if lacks_ray() {
        return;
    }
    let lane = Lane::full_pool();
    lane.deploy("hog", 3, 8);
    let cluster = example().1["spec"]["rayClusterConfig"]
        .clone()
        .with("/workerGroupSpecs/0/replicas", 2);
    let manifest = job("train", &[])
        .class("auto")
        .with("/spec/rayClusterSpec", cluster)
        .with("/spec/entrypoint", "python -m train");
    lane.held(&lane.submit(manifest));
    lane.undeploy("hog");
    lane.until("the job succeeds", || {
        lane.get(JOBS, "train")["status"]["jobStatus"] == "SUCCEEDED"
    });
}
