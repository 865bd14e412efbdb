//! `helm upgrade` from the first release, and what the commands say while no controller runs.

use std::process::Command;

use raygate_e2e::process::output;

use crate::support::*;

const FIRST_RELEASE: &str = "bd73518";

/// `None` in a checkout without the history.
fn first_chart(lane: &Lane) -> Option<String> {
    let archive = lane.sandbox.file("chart.tgz").display().to_string();
    let mut git = Command::new("git");
    git.current_dir(source("."))
        .args(["archive", "--prefix=raygate/", "-o", &archive]);
    output(git.arg(format!("{FIRST_RELEASE}:deploy/chart"))).ok()?;
    Some(archive)
}

/// `RAYGATE_E2E_OLD_BINARY` names that release's program. Without it, today's runs under the old chart.
fn start_old(lane: &Lane) {
    let (sandbox, old) = (&lane.sandbox, std::env::var("RAYGATE_E2E_OLD_BINARY"));
    let Ok(old) = old else {
        return wait(sandbox.start_raygate(&[]));
    };
    let flags = [("kubeconfig", sandbox.plane.raygate_config.as_str())];
    let replica = wait(sandbox.installation.start_by(old.as_ref(), &[], &flags));
    sandbox.replicas.lock().push(replica);
    wait(sandbox.await_webhooks());
}

#[test]
fn helm_upgrade_from_the_first_release_disturbs_neither_a_running_cluster_nor_a_held_one() {
    let lane = Lane::bare();
    let installation = &lane.sandbox.installation;
    let Some(chart) = first_chart(&lane) else {
        skipped("it needs the git history");
        return;
    };
    installation
        .helm(&[
            "install",
            "--create-namespace",
            "raygate",
            &chart,
            "--set=podLabels.team=ml",
        ])
        .unwrap();
    installation.route_to(installation.port).unwrap();
    start_old(&lane);
    lane.occupy_gpus(6);
    lane.apply(cluster("held", &[gpu("g", 4)]));
    lane.held("held");
    let pods = || (uids(&lane.pods("hog")), uids(&lane.gated("held")));
    let (before, claim) = (pods(), lane.get(CLAIMS, "held"));

    lane.sandbox.kill_raygate().unwrap();
    assert_says(
        &lane.raygate("status held").unwrap(),
        "Next: the controller is not running",
    );
    // The sandbox has pointed these at loopback, which Helm would otherwise take for a conflict.
    lane.admin("delete service/raygate").unwrap();
    installation
        .install(&["--reuse-values", "--force-conflicts"])
        .unwrap();
    assert_says(
        &lane.raygate("retry held").unwrap_err(),
        "the controller has not taken it up",
    );
    wait(lane.sandbox.await_account(PLACEHOLDERS));
    wait(lane.sandbox.start_raygate(&[]));
    lane.event("held", "Retried");
    assert_eq!(pods(), before);
    assert_eq!(
        lane.status("held")["rounds"][0]["id"],
        claim["status"]["rounds"][0]["id"]
    );
    assert_eq!(
        lane.installed("deployment/raygate")["spec"]["template"].label("team"),
        "ml"
    );

    lane.apply(cluster("new", &[gpu("g", 2)]).class("reserve"));
    lane.running("new", 3);
    lane.delete(CLUSTERS, "hog");
    assert_eq!(uids(&lane.running("held", 5)), before.1);
}
