//! GPUs under pods that cannot run, and under jobs that have ended.

use raygate_e2e::standin::ray::OUTCOME;

use crate::support::*;

const WORKER: &str = "/spec/workerGroupSpecs/0/template/spec";
const HEAD: &str = "/spec/headGroupSpec/template/spec";

fn impatient(lane: &Lane, backoff: &str) -> String {
    let retry = json!({"initialDelay": backoff, "maxDelay": backoff});
    let spec = json!({"classes": [{"name": "auto"}], "startErrorTimeout": "8s", "retry": retry});
    lane.policy(spec).to_owned()
}

fn on_nodes(lane: &Lane, cluster: &str) -> Vec<Value> {
    let mut workers = lane.group(cluster, "g");
    workers.retain(|pod| !pod.node().is_empty());
    workers
}

#[test]
fn a_mistyped_image_gives_its_gpus_to_the_next_cluster_and_starts_after_the_edit() {
    let lane = Lane::full_pool();
    let image = format!("{WORKER}/containers/0/image");
    lane.apply(
        auto("typo", 2, 8)
            .policy(&impatient(&lane, "1h"))
            .with(&image, "ray:missing"),
    );
    let said = lane.reason("typo", PLACED, "CannotRun");
    for words in [
        "Container ray of group g",
        "ImagePullBackOff",
        "ray:missing",
        "startErrorTimeout",
    ] {
        assert_says(&said, words);
    }
    let head = uids(&lane.group("typo", "headgroup"));

    lane.start(auto("next", 4, 8));
    assert_says(&lane.reason("typo", GRANTED, "CannotRun"), "ray:missing");
    lane.until("its workers are back, and gated", || {
        lane.gated("typo").len() == 2
    });
    lane.delete(CLUSTERS, "next");
    lane.until("the pool is empty", || lane.gpus_that_are("idle") == 32);
    lane.is_quiet(|| {});
    assert_eq!(on_nodes(&lane, "typo"), [Value::Null; 0]);

    lane.edit(CLUSTERS, "typo", &image, IMAGE);
    lane.running("typo", 3);
    assert_eq!(uids(&lane.group("typo", "headgroup")), head);
}

#[test]
fn workers_go_with_a_head_that_lacks_its_secret_and_all_start_once_it_exists() {
    let lane = Lane::full_pool();
    let source = json!([{"secretRef": {"name": "token"}}]);
    let manifest = auto("c", 2, 8).with(&format!("{HEAD}/containers/0/envFrom"), source);
    lane.apply(manifest.policy(&impatient(&lane, "3s")));
    let said = lane.reason("c", PLACED, "CannotRun");
    assert_says(&said, "of the head cannot be created");
    assert_says(&said, "secret \"token\" not found");
    let first = uids(&lane.pods("c"));
    lane.until("pool counts the workers", || {
        lane.gpus_that_are("cannotRun") == 16
    });

    lane.until("all its pods have gone", || {
        uids(&lane.pods("c")).is_disjoint(&first)
    });
    lane.kubectl(&["create", "secret", "generic", "token"])
        .unwrap();
    lane.running("c", 3);
}

#[test]
fn an_edit_replaces_stuck_pods_at_once_and_no_pod_that_runs() {
    let lane = Lane::full_pool();
    let image = "/spec/workerGroupSpecs/1/template/spec/containers/0/image";
    let groups = [workers(1, 8), workers(1, 4).with("/groupName", "h")];
    lane.apply(
        cluster("c", &groups)
            .class("auto")
            .with(image, "ray:missing"),
    );
    assert_says(&lane.reason("c", PLACED, "CannotRun"), "of group h");
    let working = uids(&lane.group("c", "g"));
    assert_says(&lane.raygate("queue").unwrap(), "CannotRun");

    lane.edit(CLUSTERS, "c", image, IMAGE);
    lane.running("c", 3);
    assert_eq!(uids(&lane.group("c", "g")), working);
}

#[test]
fn a_volume_that_is_not_mounted_is_named_with_its_event_and_has_until_the_schedule_timeout() {
    let lane = Lane::full_pool();
    let timeout = if has_real_programs() { "80s" } else { "15s" };
    let retry = json!({"initialDelay": "1h", "maxDelay": "1h"});
    let policy = lane.policy(json!({"classes": [{"name": "auto"}], "startErrorTimeout": "1s", "scheduleTimeout": timeout, "retry": retry}));
    let volumes = json!([{"name": "code", "configMap": {"name": "missing"}}]);
    lane.apply(
        auto("c", 1, 8)
            .policy(policy)
            .with(&format!("{WORKER}/volumes"), volumes),
    );
    let said = lane.reason("c", PLACED, "CannotRun");
    assert_says(&said, "FailedMount");
    assert_says(&said, "(scheduleTimeout)");
    lane.reason("c", GRANTED, "CannotRun");
    lane.until("its GPUs are free", || on_nodes(&lane, "c").is_empty());
}

fn ended_job(lane: &Lane, name: &str, policy: &str) -> String {
    let cluster = lane.submit(job(name, &[workers(2, 8)]).policy(policy));
    lane.until("it has ended", || {
        lane.get(JOBS, name)["status"]["jobDeploymentStatus"] == "Complete"
    });
    lane.says(&cluster, "still hold 16 nvidia.com/gpu");
    cluster
}

#[test]
fn ended_jobs_are_shown_as_such_and_keep_their_gpus_by_default() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "15m");
    let jobs = ["one", "two"].map(|name| ended_job(&lane, name, policy));
    lane.apply(auto("waits", 1, 8).policy(policy));
    let said = lane.says(
        "waits",
        "The pool has 0 free, and 32 held by RayJobs that have ended",
    );
    assert!(!said.contains(&jobs[0]), "{said}");

    assert_eq!(
        lane.raygate("queue").unwrap().matches("JobEnded").count(),
        2
    );
    assert_eq!(lane.gpus_that_are("ended"), 32);
    let series = format!(
        r#"raygate_idle_accelerators{{namespace="{}",cause="ended"}}"#,
        lane.name
    );
    assert_eq!(lane.metric(0, &series), Some(32.0));
    assert!(
        lane.metric(
            0,
            &format!(
                r#"raygate_oldest_wait_seconds{{namespace="{}"}}"#,
                lane.name
            )
        )
        .is_some()
    );
    assert!(jobs.iter().all(|job| on_nodes(&lane, job).len() == 2));
}

#[test]
fn an_ended_job_yields_its_workers_only_to_a_cluster_that_then_starts() {
    let lane = Lane::full_pool();
    let policy = lane.policy(json!({"classes": [{"name": "auto"}], "yieldAfterFinish": "1s"}));
    let job = ended_job(&lane, "done", policy);
    let head = uids(&lane.group(&job, "headgroup"));
    lane.enqueue(auto("hopeless", 5, 8));
    lane.start(auto("fits", 1, 8));
    lane.says(&job, "yieldAfterFinish");
    lane.settle();
    assert_eq!(on_nodes(&lane, &job).len(), 2);

    lane.start(auto("next", 3, 8));
    lane.event(&job, "Yielded");
    lane.delete(CLUSTERS, "next");
    lane.until("KubeRay has made its workers again", || {
        lane.gated(&job).len() == 2
    });
    lane.until("there is room for them", || {
        lane.all(PODS)
            .iter()
            .all(|pod| pod.label("ray.io/cluster") != "next")
    });
    lane.settle();
    assert_eq!(
        (lane.gated(&job).len(), uids(&lane.group(&job, "headgroup"))),
        (2, head)
    );
    assert!(lane.metric(0, r#"raygate_evictions_total{cause="Yielded"}"#) >= Some(1.0));
}

#[test]
fn an_ended_job_yields_no_worker_while_another_job_runs_on_its_cluster() {
    let lane = Lane::full_pool();
    let policy = lane.policy(json!({"classes": [{"name": "auto"}], "yieldAfterFinish": "1s"}));
    let host = ended_job(&lane, "done", policy);
    lane.says(&host, "yieldAfterFinish");
    let spec = json!({"entrypoint": "python job.py", "submissionMode": "HTTPMode", "clusterSelector": {"ray.io/cluster": host}});
    lane.apply(
        job("guest", &[])
            .plain()
            .annotated(OUTCOME, "RUNNING")
            .with("/spec", spec),
    );
    lane.until("its workers are no longer on offer", || {
        !lane.status(&host)["message"]
            .text()
            .contains("yieldAfterFinish")
    });
    lane.enqueue(auto("next", 3, 8));
    lane.settle();
    assert_eq!(on_nodes(&lane, &host).len(), 2);

    lane.delete(JOBS, "guest");
    lane.running("next", 4);
}

#[test]
fn a_job_takes_no_gpu_until_its_submitter_has_room_and_one_that_loses_it_is_named() {
    needs_stand_in_autoscaler!();
    let (lane, _) = Lane::on_nodes_of_eight(1);
    let small = cpu("", 0)["template"]
        .clone()
        .with("/spec/restartPolicy", "Never");
    let submitter = small.with("/spec/containers/0/resources/limits/cpu", "4");
    let manifest = job("j", &[workers(1, 8)])
        .class("reserve")
        .with("/spec/submitterPodTemplate", submitter);
    let others = lane.app("Deployment", "others", &cpu("", 0)["template"]["spec"]);
    lane.create(&others.clone().with("/spec/replicas", 3));
    lane.app_runs("others", 3);
    let name = lane.submit(manifest);
    lane.held(&name);
    assert_eq!(lane.gated(&name).len(), 2);

    lane.set(|world| world.unreachable_image = Some("rayproject"));
    lane.undeploy("others");
    lane.reason(&name, PLACED, "CannotRun");
    lane.create(&others.with("/spec/replicas", 3));
    lane.app_runs("others", 3);
    lane.set(|world| world.unreachable_image = None);
    assert_says(
        &lane.says(&name, "submitter pod has not run"),
        "Insufficient cpu",
    );
    lane.undeploy("others");
    lane.until("the job ends", || {
        lane.get(JOBS, "j")["status"]["jobStatus"] == "SUCCEEDED"
    });
}

#[test]
fn a_class_that_rests_takes_nodes_that_come_after_its_timeout() {
    needs_stand_in_autoscaler!();
    let lane = Lane::wide();
    lane.set(|world| world.gpu_stock = 1);
    let policy = lane.policy(json!({"classes": [{"name": "reserve"}], "scheduleTimeout": "8s"}));
    lane.apply(auto("c", 2, 8).policy(policy));
    lane.says("c", "time to scale down");
    lane.set(|world| world.gpu_stock = 4);
    lane.running("c", 3);
}

#[test]
fn apply_refuses_a_senseless_duration_by_its_field_and_warns_of_a_job_that_keeps_its_gpus() {
    let lane = Lane::new();
    for field in ["startErrorTimeout", "yieldAfterFinish"] {
        let create = |value: &str| {
            let policy = json!({"apiVersion": "raygate.dev/v1alpha1", "kind": "CapacityPolicy", "metadata": {"name": "p"}});
            let spec = json!({"classes": [{"name": "auto"}], field: value});
            lane.kubectl_with(&["create", "--dry-run=server"], &policy.with("/spec", spec))
        };
        for value in ["-5m", "0s", "1ms", "99999h", "2d", ""] {
            assert_says(&create(value).unwrap_err(), &format!("spec.{field}"));
        }
        create("1h30m").unwrap();
    }
    let strictly = |job: &Value| {
        lane.kubectl_with(&["create", "--dry-run=server", "--warnings-as-errors"], job)
    };
    let manifest = job("j", &[workers(2, 8)]);
    assert_says(
        &strictly(&manifest).unwrap_err(),
        "keeps its 16 nvidia.com/gpu after it ends",
    );
    strictly(&manifest.with("/spec/shutdownAfterJobFinishes", true)).unwrap();
}

#[test]
fn a_restart_loses_neither_the_timeout_nor_the_backoff_of_a_cluster_that_cannot_run() {
    let lane = Lane::private_of_kind(raygate_e2e::lanes::WIDE, &[]);
    let image = format!("{WORKER}/containers/0/image");
    let typo = auto("typo", 4, 8).policy(&impatient(&lane, "1h"));
    lane.apply(typo.with(&image, "ray:missing"));
    lane.reason("typo", PLACED, "CannotRun");
    lane.enqueue(auto("next", 4, 8));
    lane.restart_raygate(&[&[]]);
    lane.running("next", 5);

    lane.restart_raygate(&[&[]]);
    lane.delete(CLUSTERS, "next");
    lane.until("its pods are gone", || lane.pods("next").is_empty());
    lane.settle();
    assert_eq!(on_nodes(&lane, "typo"), [Value::Null; 0]);
    lane.edit(CLUSTERS, "typo", &image, IMAGE);
    lane.running("typo", 5);
}
