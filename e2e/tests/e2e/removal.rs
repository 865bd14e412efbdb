//! Uninstalling, and running from outside the cluster.

use std::process::Command;

use raygate_e2e::installation::CONFIGURATIONS;
use raygate_e2e::process::{Process, free_port, output};

use crate::support::*;

/// No container runs, so the test runs the hook's: its arguments, with its ServiceAccount's token.
fn run_hook(lane: &Lane) -> String {
    let world = &lane.sandbox.world;
    let pod = lane.find("helm starts the hook", || {
        world.within(PODS, NAMESPACE).pop()
    });
    let token = lane
        .admin(&format!(
            "create token {}",
            pod["spec"]["serviceAccountName"].text()
        ))
        .unwrap();
    let config: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(&lane.sandbox.plane.admin_config).unwrap())
            .unwrap();
    let config = lane.sandbox.plane.scratch.write(
        "hook.kubeconfig",
        config.with("/users/0/user/token", token.trim()).to_string(),
    );
    let args = pod["spec"]["containers"][0]["args"]
        .items()
        .iter()
        .map(Object::text);
    let said = output(
        Command::new(&lane.sandbox.program)
            .args(["raygate", "--kubeconfig", &config.unwrap()])
            .args(args),
    );
    let phase = json!({"status": {"phase": "Succeeded"}});
    lane.admin(&format!(
        "patch pod/{} --subresource=status --type=merge -p {phase}",
        pod.name()
    ))
    .unwrap();
    said.unwrap()
}

#[test]
fn helm_uninstall_with_clusters_held_strands_nothing() {
    let lane = Lane::private(&[]);
    lane.sandbox
        .installation
        .install(&["--set", "webhook.failClosed=true"])
        .unwrap();
    let policy =
        lane.policy(json!({"classes": [{"name": "unknown.example.com"}], "hold": "Suspend"}));
    lane.apply(cluster("suspended", &[cpu("w", 1)]).policy(policy));
    lane.apply(cluster("gated", &[cpu("w", 2)]).class("unknown.example.com"));
    lane.apply(service("service", &[]).class("unknown.example.com"));
    lane.apply(cluster("running", &[]));
    let running = lane.running("running", 1);
    lane.requests(&[1, 1, 1, 2, 1]);
    lane.set(|world| world.gpu_kubelets_paused = true);
    lane.apply(cluster("reserving", &[gpu("g", 1)]).class("reserve"));
    lane.bound_placeholders(2);
    lane.until("all wait", || {
        lane.get(CLUSTERS, "suspended").holds("RayClusterSuspended")
            && !lane.get(SERVICES, "service").condition(GRANTED).is_null()
    });
    assert_says(&lane.raygate("uninstall").unwrap_err(), "pass --yes");

    let installation = &lane.sandbox.installation;
    let said = std::thread::scope(|scope| {
        let helm = scope.spawn(|| installation.helm(&["uninstall", "raygate", "--timeout=2m"]));
        let said = run_hook(&lane);
        helm.join().unwrap().unwrap();
        said
    });
    assert_says(
        &said,
        "RayCluster/gated in lane-1: 3 pods released, 2 requests withdrawn",
    );
    assert_says(
        &said,
        "RayCluster/reserving in lane-1: 2 pods released, 2 requests withdrawn",
    );
    lane.set(|world| world.gpu_kubelets_paused = false);
    lane.until("all run", || {
        lane.all(CLUSTERS).iter().all(Object::was_whole)
    });
    assert_eq!(uids(&lane.pods("running")), uids(&running));
    lane.nothing_is_asked();
    assert_eq!(lane.all(CLAIMS), [Value::Null; 0]);
    assert!(
        [CLUSTERS, SERVICES]
            .into_iter()
            .flat_map(|kind| lane.all(kind))
            .all(|object| object.condition(GRANTED).is_null())
    );
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,clusterroles,\
        clusterrolebindings,roles,rolebindings,secrets,leases,deployments,jobs";
    lane.until("nothing of raygate is left", || {
        !lane
            .admin(&format!("get {kinds} -o name"))
            .unwrap()
            .contains("raygate")
    });
    lane.until("the placeholders' namespace is gone", || {
        lane.installed(&format!("namespace/{PLACEHOLDERS}"))
            .is_null()
    });
    lane.kubectl(&["get", "capacitypolicy", policy]).unwrap();
}

#[test]
fn it_runs_outside_the_cluster_from_a_kubeconfig_and_a_url() {
    let lane = Lane::bare();
    let crds = lane
        .sandbox
        .plane
        .scratch
        .write("crds.yaml", lane.raygate("crds").unwrap())
        .unwrap();
    lane.kubectl(&["apply", "--server-side", "-f", &crds])
        .unwrap();
    let url = format!("https://127.0.0.1:{}", free_port().unwrap());
    let args = lane.sandbox.raygate_args(&["run", "--webhook-url", &url]);
    let mut process = Process::spawn(
        &lane.sandbox.program,
        &args,
        &[],
        &lane.sandbox.file("raygate.log"),
    )
    .unwrap();
    wait(lane.sandbox.await_webhooks());
    lane.apply(cluster("c", &[cpu("w", 1)]));
    lane.running("c", 2);
    process.signal("INT").unwrap();
    assert_says(
        &lane.find("it ends", || process.check().err()).to_string(),
        "exit status: 0",
    );

    lane.sandbox
        .raygate(&["uninstall", "-n", "default", "--yes"])
        .unwrap();
    assert_eq!(
        CONFIGURATIONS.map(|name| lane.installed(name)),
        [Value::Null, Value::Null]
    );

    lane.sandbox
        .kubectl(&[
            "apply",
            "--server-side",
            "-k",
            source("deploy").to_str().unwrap(),
        ])
        .unwrap();
    let refusal = lane
        .sandbox
        .raygate(&["run", "--webhook-url", &url])
        .unwrap_err();
    assert_says(&refusal.to_string(), "installed inside this cluster");
    lane.sandbox
        .installation
        .route_to(lane.sandbox.installation.port)
        .unwrap();
    wait(lane.sandbox.start_raygate(&[]));
    lane.scale("c", 0, 2, &[]);
    lane.running("c", 3);
    assert_eq!(sizes(&lane.asked()), [1]);
}
