//! `plan`, `status`, `retry` and `release` against a cluster.

use raygate_e2e::process::Process;

use crate::support::*;

fn too_big(name: &str) -> Value {
    cluster(
        name,
        &[cpu("w", 2).with("/template/spec/containers/0/resources/limits/cpu", "9")],
    )
}

#[test]
fn the_api_server_accepts_a_plan_and_the_controller_asks_for_the_same() {
    let lane = Lane::new();
    let host_network = cpu("w", 1).with("/template/spec/hostNetwork", true);
    let manifest = cluster("c", &[host_network, gpu("g", 2)]).autoscaling();
    let file = lane.sandbox.file(&format!("{}-plan.json", lane.name));
    std::fs::write(&file, manifest.to_string()).unwrap();
    let plan = |format: &str| {
        lane.raygate(&format!("plan -f {} -o {format}", file.display()))
            .unwrap()
    };
    let (list, yaml): (Value, _) = (serde_json::from_str(&plan("json")).unwrap(), plan("yaml"));
    std::fs::write(&file, yaml).unwrap();
    lane.kubectl(&["create", "--dry-run=server", "-f", file.to_str().unwrap()])
        .unwrap();
    lane.kubectl_with(&["create", "--dry-run=server"], &list)
        .unwrap();

    lane.apply(manifest);
    lane.running("c", 4);
    let outline = |request: &Value, spec: &Value| {
        let container = &spec["containers"][0];
        json!([
            size(request),
            container["resources"]["requests"],
            container["ports"][0]["hostPort"],
            spec["nodeSelector"]["pool"]
        ])
        .to_string()
    };
    let planned: Vec<_> = list["items"]
        .items()
        .chunks(2)
        .map(|pair| outline(&pair[1], &pair[0]["template"]["spec"]))
        .collect();
    let asked: Vec<_> = lane
        .asked()
        .iter()
        .map(|request| outline(request, &lane.template_of(request)))
        .collect();
    assert_eq!(planned, asked);
}

#[test]
fn status_shows_a_held_upgrade_from_the_service_down_to_the_answer() {
    let lane = Lane::new();
    assert_eq!(lane.raygate("status").unwrap(), "");
    assert_says(
        &lane.raygate("status rayservice/s").unwrap_err(),
        "RayService/s does not exist",
    );
    lane.apply(service("s", &[cpu("w", 1)]));
    lane.until("it serves", || lane.get(SERVICES, "s").serves());
    lane.edit(
        SERVICES,
        "s",
        "/spec/rayClusterConfig",
        too_big("")["spec"].clone(),
    );
    let tree = lane.find("it shows the refusal", || {
        lane.raygate("status rayservice/s")
            .ok()
            .filter(|tree| tree.contains("Refused") && tree.contains("checks for room again"))
    });
    for part in [
        "RayService/s\n",
        "(active): Running",
        "(pending): Held for ",
        "attempt 1 with atomic-scale-up",
        "CapacityIsNotFound",
    ] {
        assert_says(&tree, part);
    }
    assert!(!tree.contains('\u{1b}'), "a pipe gets no colour");
    assert_eq!(lane.raygate("status").unwrap().lines().count(), 3);
    assert_says(
        &lane.raygate("status -A").unwrap(),
        &format!("{} ", lane.name),
    );
    let list: Value = serde_json::from_str(&lane.raygate("status -o json").unwrap()).unwrap();
    assert_eq!(uids(list["items"].items()), uids(&lane.all(CLAIMS)));
}

#[test]
fn status_watches_pods_being_granted_released_and_placed() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.set(|world| world.gpu_stock = 0);
    lane.apply(cluster("c", &[gpu("g", 2)]));
    let log = lane.sandbox.file(&format!("{}-watch.log", lane.name));
    let args = lane
        .sandbox
        .raygate_args(&["-n", &lane.name, "status", "c", "-w"]);
    let mut watch = Process::spawn(&lane.sandbox.program, &args, &[], &log).unwrap();
    let shows = |text: &str| {
        lane.until(text, || {
            std::fs::read_to_string(&log).unwrap().contains(text)
        })
    };
    shows("0/3 granted, 0/3 released, 0/3 placed");
    lane.grant(&lane.requests(&[1])[0]);
    shows("1/3 granted, 0/3 released, 0/3 placed");
    lane.set(|world| world.autoscaler_off = false);
    shows("3/3 granted, 3/3 released, 1/3 placed");
    lane.set(|world| world.gpu_stock = 8);
    shows("3/3 granted, 3/3 released, 3/3 placed");
    lane.delete(CLUSTERS, "c");
    assert_says(
        &lane.find("it ends", || watch.check().err()).to_string(),
        "exit status: 0",
    );
}

#[test]
fn retry_reopens_an_exhausted_round_and_keeps_a_request_that_waits() {
    needs_stand_in_autoscaler!();
    let lane = Lane::scripted();
    lane.apply(job("j", &[]).policy(
        lane.policy(json!({"classes": [{"name": "atomic-scale-up"}], "retry": {"limit": 0}})),
    ));
    lane.answer(&lane.requests(&[1])[0], "Failed", true, "QuotaExceeded");
    let child = lane.all(CLUSTERS).remove(0);
    lane.reason(child.name(), GRANTED, "Exhausted");
    lane.nothing_is_asked();
    lane.is_quiet(|| {
        assert_says(
            &lane.raygate("retry rayjob/j --dry-run").unwrap(),
            "(dry run)",
        )
    });

    lane.raygate("retry rayjob/j").unwrap();
    let request = lane.requests(&[1]);
    lane.raygate("retry rayjob/j").unwrap();
    lane.until("both are taken up", || {
        lane.events("j")
            .iter()
            .filter(|event| event.starts_with("Retried"))
            .count()
            == 2
    });
    assert_eq!(uids(&lane.all(REQUESTS)), uids(&request));
    lane.grant(&request[0]);
    lane.reason(child.name(), GRANTED, "Granted");
    assert_says(
        &lane.raygate("retry rayjob/j").unwrap_err(),
        "nothing to retry",
    );
}

#[test]
fn release_frees_one_workload_once_and_later_pods_are_held_again() {
    let lane = Lane::new();
    for name in ["c", "other"] {
        lane.apply(cluster(name, &[cpu("w", 1)]).class("unknown.example.com"));
    }
    lane.requests(&[1, 1, 1, 1]);
    lane.is_quiet(|| {
        assert_says(
            &lane.raygate("release c --dry-run").unwrap(),
            "2 pods released, 2 requests withdrawn (dry run)",
        );
    });
    assert_eq!(lane.gated("c").len(), 2);

    lane.raygate("release raycluster/c").unwrap();
    assert_says(
        &lane.reason("c", GRANTED, "ReleasedWithoutGrant"),
        "raygate release",
    );
    lane.running("c", 2);
    let tree = lane.raygate("status c").unwrap();
    assert_says(&tree, "0/2 granted, 2/2 released");
    assert_says(&tree, "ReleasedWithoutGrant");
    assert_eq!(
        (
            lane.gated("other").len(),
            lane.asked_by("c").len(),
            lane.raygate("release c").unwrap()
        ),
        (2, 2, String::new())
    );

    lane.scale("c", 0, 4, &[]);
    lane.requests(&[1, 1, 3]);
    lane.raygate("release c").unwrap();
    lane.running("c", 5);
}

#[test]
fn release_resumes_a_suspended_hold_and_lets_its_new_pods_through() {
    let lane = Lane::new();
    lane.apply(cluster("c", &[cpu("w", 1)]).policy(
        lane.policy(json!({"classes": [{"name": "unknown.example.com"}], "hold": "Suspend"})),
    ));
    lane.until("it is suspended", || {
        lane.get(CLUSTERS, "c").holds("RayClusterSuspended")
    });
    assert_says(&lane.raygate("release c").unwrap(), "resumed");
    lane.running("c", 2);
    lane.nothing_is_asked();
}

#[test]
fn release_all_frees_everything_with_the_controller_gone() {
    let lane = Lane::private(&[]);
    let policy =
        lane.policy(json!({"classes": [{"name": "unknown.example.com"}], "hold": "Suspend"}));
    lane.apply(cluster("suspended", &[]).policy(policy));
    lane.apply(cluster("gated", &[cpu("w", 2)]).class("unknown.example.com"));
    let elsewhere = cluster("elsewhere", &[])
        .class("unknown.example.com")
        .with("/metadata/namespace", "default");
    wait(lane.sandbox.world.create(CLUSTERS, elsewhere));
    let world = &lane.sandbox.world;
    lane.until("all wait", || {
        world.all(REQUESTS).len() == 4
            && lane.get(CLUSTERS, "suspended").holds("RayClusterSuspended")
    });
    lane.sandbox.kill_raygate().unwrap();

    assert_eq!(
        lane.raygate("release --all --dry-run")
            .unwrap()
            .lines()
            .count(),
        2,
        "-n limits it"
    );
    assert_eq!(
        lane.sandbox
            .raygate(&["release", "--all"])
            .unwrap()
            .lines()
            .count(),
        3
    );
    lane.until("all run", || {
        world
            .all(CLUSTERS)
            .iter()
            .all(|cluster| cluster.was_whole())
    });
    assert!(world.all(REQUESTS).is_empty() && world.all(TEMPLATES).is_empty());
    assert_says(
        &lane.raygate("status gated").unwrap(),
        "Next: the controller is not running",
    );

    wait(lane.sandbox.start_raygate(&[]));
    lane.running("gated", 3);
    assert_eq!(lane.asked().len(), 3);
}
