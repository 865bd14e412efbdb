//! The command line reads the cluster as kubectl's users expect.

use crate::support::*;

#[test]
fn a_workload_is_found_however_it_is_named_and_a_dry_run_of_uninstall_changes_nothing() {
    let lane = Lane::new();
    lane.apply(job("j", &[gpu("g", 9)]));
    let cluster = lane.find("it has a cluster", || lane.all(CLUSTERS).pop());
    assert_says(
        &lane.held(cluster.name()),
        "Class atomic-scale-up has no room",
    );
    for line in ["status j", "status rayjob j", "status RayJobs/j"] {
        assert!(
            lane.raygate(line).unwrap().starts_with("RayJob/j\n"),
            "{line}"
        );
    }
    assert_says(
        &lane.raygate("retry rayjob j").unwrap(),
        "start its attempts again",
    );
    for line in ["status nobody", "status rayservice j"] {
        let said = lane.raygate(line).unwrap_err();
        assert!(
            said.contains("does not exist") && !said.contains(" -A"),
            "{said}"
        );
    }

    let said = lane
        .sandbox
        .raygate(&["-n", NAMESPACE, "uninstall", "--dry-run"])
        .unwrap();
    assert_says(
        &said,
        &format!("{} in {}: 10 pods released", cluster.name(), lane.name),
    );
    assert!(
        lane.installed("mutatingwebhookconfiguration/raygate")
            .is_object()
    );
    assert_eq!(lane.gated(cluster.name()).len(), 10);
}

#[test]
fn plan_reads_the_namespaces_opt_in_and_its_policy_only_when_asked() {
    let lane = Lane::new();
    let policy = lane.policy(json!({"classes": [{"name": "check-capacity"}]}));
    lane.edit_namespace(&json!({"metadata": {"annotations": {POLICY: policy}}}));
    let file = lane.sandbox.file(&format!("{}-plan.json", lane.name));
    std::fs::write(&file, cluster("c", &[gpu("g", 2)]).plain().to_string()).unwrap();
    let plan = |flag: &str| {
        lane.raygate(&format!("plan -f {}{flag}", file.display()))
            .unwrap()
    };
    assert_says(&plan(""), "--live");
    assert_says(&plan(" --live"), "Class check-capacity:");
}
