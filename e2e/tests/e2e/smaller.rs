//! `start: Minimum`, and gangs.

use raygate_e2e::control_plane::OTHER_SCHEDULER;

use crate::support::*;

fn elastic(lane: &Lane, class: &str) -> Value {
    let [policy, cluster] = recipe("A smaller start").try_into().unwrap();
    let policy = lane.policy(policy["spec"].clone().with("/classes/0/name", class));
    in_the_sandbox(cluster).policy(policy)
}

fn in_the_sandbox(cluster: Value) -> Value {
    cluster
        .with("/metadata/name", "c")
        .with("/spec/headGroupSpec/template/spec/nodeSelector/pool", "cpu")
        .with(
            "/spec/workerGroupSpecs/0/template/spec/nodeSelector/pool",
            "gpu",
        )
}

#[track_caller]
fn reaches(lane: &Lane, workers: usize) {
    lane.until(
        &format!("{workers} workers run, and the rest is refused"),
        || {
            let running = lane
                .group("c", "gpu")
                .into_iter()
                .filter(|pod| pod.holds("Ready"));
            running.count() == workers
                && lane.get(CLUSTERS, "c").condition(SCALE_UP)["reason"] == "NoCapacity"
        },
    );
}

/// As reported in kuberay#533: it wants twelve workers and needs two, and the pool holds eight.
fn takes_what_there_is_and_more_when_a_rival_ends(lane: &Lane, class: &str) {
    lane.apply(cluster("rival", &[gpu("g", 2)]).class(class));
    lane.running("rival", 3);
    lane.apply(elastic(lane, class));
    reaches(lane, 6);
    assert_says(
        &lane.reason("c", GRANTED, "Granted"),
        "granted room for 3 pods",
    );
    assert_says(&lane.event("c", "StartReduced"), "Not all 13 pods");

    lane.delete(CLUSTERS, "rival");
    reaches(lane, 8);
    assert_eq!((lane.gated("c").len(), lane.nodes("gpu")), (4, 8));
    assert!(!lane.status("c").to_string().contains("paidFailures"));
}

#[test]
fn a_start_that_waits_for_a_rival_at_its_minimum_goes_on_after_a_restart() {
    let lane = Lane::private(&[]);
    lane.occupy_gpus(7);
    lane.apply(elastic(&lane, "auto"));
    lane.event("c", "StartReduced");
    lane.held("c");

    lane.restart_raygate(&[&[]]);
    lane.settle();
    assert_eq!(lane.gated("c").len(), 13);
    lane.delete(CLUSTERS, "hog");
    reaches(&lane, 8);
}

#[test]
fn a_cluster_starts_at_its_minimum_under_auto() {
    takes_what_there_is_and_more_when_a_rival_ends(&Lane::new(), "auto");
}

#[test]
fn a_cluster_starts_at_its_minimum_under_reserve() {
    takes_what_there_is_and_more_when_a_rival_ends(&Lane::new(), "reserve");
}

#[test]
fn a_cluster_starts_at_its_minimum_under_karpenter() {
    if let Some(lane) = Lane::on_karpenter() {
        takes_what_there_is_and_more_when_a_rival_ends(&lane, "auto");
        lane.set_gpu_limit(Some(12));
        lane.running("c", 13);
    }
}

#[test]
fn quota_for_a_part_starts_that_part() {
    let lane = Lane::new();
    lane.kubectl(&[
        "create",
        "quota",
        "some",
        "--hard=requests.nvidia.com/gpu=3",
    ])
    .unwrap();
    lane.apply(elastic(&lane, "atomic-scale-up"));
    lane.until("three run", || {
        lane.group("c", "gpu")
            .iter()
            .filter(|pod| pod.holds("Ready"))
            .count()
            == 3
    });
}

#[test]
fn a_job_waits_for_its_full_size_and_says_why() {
    let lane = Lane::new();
    let elastic = elastic(&lane, "atomic-scale-up");
    lane.edit_policy(json!({"retry": {"initialDelay": "2s"}}));
    let job = job("j", &[]).with("/spec/rayClusterSpec", elastic["spec"].clone());
    lane.apply(job.policy(&lane.name));
    let cluster = lane.find("it has a cluster", || lane.all(CLUSTERS).pop());
    assert_says(
        &lane.reason(cluster.name(), GRANTED, "NoCapacity"),
        "KubeRay runs a RayJob only once all its workers run",
    );
    lane.until("it has asked again", || lane.asked().len() > 2);
    assert!(
        sizes(&lane.asked())
            .iter()
            .all(|size| [1, 12].contains(size))
    );
}

#[test]
fn a_gang_neither_starts_nor_grows_in_part() {
    let lane = Lane::new();
    let policy = lane.policy(
        json!({"classes": [{"name": "reserve"}], "start": "Minimum", "retry": {"initialDelay": "2s", "paidLimit": 9}}),
    );
    let gang = in_the_sandbox(recipe("Gang schedulers").remove(0)).policy(policy);
    assert_says(&gang.to_string(), OTHER_SCHEDULER);
    lane.apply(gang.with("/spec/workerGroupSpecs/0/replicas", 9));
    lane.until("it is refused", || {
        lane.held("c")
            .contains("It starts whole despite start: Minimum")
    });
    assert_says(
        &lane.held("c"),
        "Its placeholders use the default scheduler",
    );

    lane.scale("c", 0, 2, &[]);
    lane.running("c", 3);
    assert!(
        lane.placeholders_made()
            .iter()
            .all(|pod| pod["spec"]["schedulerName"] != OTHER_SCHEDULER)
    );

    lane.edit_policy(json!({"classes": [{"name": "atomic-scale-up"}]}));
    lane.scale("c", 0, 9, &[]);
    lane.until("it has asked again", || lane.asked().len() > 1);
    assert_eq!(
        (&sizes(&lane.asked())[..2], lane.gated("c").len()),
        (&[7, 7][..], 7)
    );
}
