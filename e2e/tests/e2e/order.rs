//! Who goes first on nodes of eight GPUs, and who holds nobody back.

use raygate_e2e::lanes::LANE_LABEL;
use raygate_e2e::standin::ray::OUTCOME;

use crate::jobs::{child, reaches};
use crate::services::{pending, serving};
use crate::support::*;

#[test]
fn a_job_that_cannot_fit_or_buy_does_not_sit_on_the_free_node() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("reserve", "15m");
    lane.deploy("other", 2, 8);
    lane.start(auto("first", 1, 8).policy(policy));
    lane.apply(auto("second", 2, 8).policy(policy));
    lane.reason("second", GRANTED, "NoCapacity");
    lane.no_placeholder_is_left();
    let made = lane.placeholders_made().len();

    lane.start(auto("third", 1, 8).policy(policy));
    lane.delete(CLUSTERS, "third");
    lane.start(auto("fourth", 1, 8).policy(policy));
    assert_eq!(lane.placeholders_made().len(), made + 4);
}

#[test]
fn of_six_jobs_that_wait_for_a_full_pool_the_oldest_starts() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("reserve", "15m");
    lane.start(auto("hog", 4, 8).policy(policy));
    let names = ["z", "y", "x", "w", "v", "u"];
    for name in names {
        lane.apply(auto(name, 4, 8).policy(policy));
        lane.until("it has asked or queued", || {
            lane.status(name)["rounds"][0].is_object()
        });
    }
    lane.delete(CLUSTERS, "hog");
    assert_eq!(lane.first_of(&names), "z");
    lane.running("z", 5);
}

#[test]
fn of_jobs_that_are_submitted_in_one_second_the_first_starts_although_its_pods_come_last() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("reserve", "15m");
    lane.start(auto("hog", 4, 8).policy(policy));
    lane.until("a second begins", || {
        jiff::Timestamp::now().subsec_millisecond() < 300
    });
    lane.apply(auto("many", 28, 1).policy(policy));
    lane.apply(auto("few", 1, 8).policy(policy));
    for name in ["many", "few"] {
        lane.until("it has asked or queued", || {
            lane.status(name)["rounds"][0].is_object()
        });
    }
    lane.delete(CLUSTERS, "hog");
    assert_eq!(lane.first_of(&["many", "few"]), "many");
}

#[test]
fn an_urgent_job_starts_first_when_a_deployment_frees_the_pool() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "15m");
    lane.deploy("other", 4, 8);
    lane.apply(with_class(auto("urgent", 4, 8), lane.priority_class(1000, "Never")).policy(policy));
    lane.reason("urgent", GRANTED, "NoCapacity");
    lane.undeploy("other");
    lane.apply(auto("newcomer", 1, 8).policy(policy));
    assert_eq!(lane.first_of(&["newcomer", "urgent"]), "urgent");
}

#[test]
fn no_room_is_collected_under_a_job_that_has_ended() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("reserve", "1ms");
    lane.apply(
        job("ended", &[workers(1, 8)])
            .class("auto")
            .with("/spec/submissionMode", "HTTPMode")
            .annotated(OUTCOME, "SUCCEEDED"),
    );
    reaches(&lane, "ended", "Complete");
    assert_eq!(lane.group(&child(&lane, "ended"), "g").len(), 1);
    lane.start(auto("running", 1, 8));
    lane.apply(auto("big", 4, 8).policy(policy));
    lane.reason("big", GRANTED, "NoCapacity");
    lane.start(auto("later", 2, 8));
}

#[test]
fn an_upgrade_that_can_never_fit_holds_nobody_back() {
    let lane = Lane::full_pool();
    lane.apply(service("s", &[workers(3, 8)]).policy(lane.watchful("auto", "1ms")));
    let old = serving(&lane, "");
    lane.start(auto("running", 1, 4));
    lane.edit(
        SERVICES,
        "s",
        "/spec/rayClusterConfig/headGroupSpec/template/spec/containers/0/image",
        "rayproject/ray:2.53.0",
    );
    lane.reason(&pending(&lane, &old), GRANTED, "NoCapacity");
    lane.start(auto("later", 1, 4));
}

fn await_denial(lane: &Lane, path: &str, probe: &Value) {
    lane.until("the rule is in force", || {
        let answer = RUNTIME.block_on(lane.sandbox.world.call(
            "POST",
            &format!("{path}?dryRun=All"),
            probe,
        ));
        answer.is_err_and(|error| error.to_string().contains("ValidatingAdmissionPolicy"))
    });
}

/// Takes the node of one worker out of use, and deletes that worker.
fn lose_a_node_of(lane: &Lane, cluster: &str) {
    let lost = lane.group(cluster, "g").remove(0);
    let cordon = json!({"spec": {"unschedulable": true}});
    wait(lane.sandbox.world.patch(NODES, "", lost.node(), &cordon));
    lane.delete(PODS, lost.name());
}

#[test]
fn only_the_replacement_outranks_an_urgent_job_and_not_the_scale_up_beside_it() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "15m");
    lane.start(auto("old", 2, 4).policy(policy));
    lane.start(auto("hog", 3, 8));
    lane.enqueue(
        with_class(auto("urgent", 2, 8), lane.priority_class(1000, "Never")).policy(policy),
    );
    lane.scale("old", 0, 6, &[]);
    lose_a_node_of(&lane, "old");
    lane.until("its replacement and four more wait", || {
        lane.gated("old").len() == 5 && lane.status("old")["shortGroups"]["g"] == 2
    });

    lane.delete(CLUSTERS, "hog");
    lane.running("urgent", 3);
    lane.until("it has its two workers, and one more", || {
        lane.group("old", "g")
            .iter()
            .filter(|pod| pod.holds("Ready"))
            .count()
            == 3
    });
}

#[test]
fn a_lost_node_makes_nobody_else_wait() {
    let lane = Lane::full_pool();
    lane.start(auto("loser", 1, 8));
    lane.start(auto("rest", 3, 4));
    lane.deploy("other", 1, 8);
    // Its replacement is never made, so the vacancy stays.
    let condition = format!(
        "request.namespace == '{}' && object.metadata.?labels[?'ray.io/cluster'].orValue('') == 'loser'",
        lane.name
    );
    wait(
        lane.sandbox
            .world
            .deny(&lane.name, "CREATE", "", "pods", &condition),
    );
    let probe = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "labels": {"ray.io/cluster": "loser"}}, "spec": cpu("", 0)["template"]["spec"]});
    await_denial(&lane, &PODS.path(&lane.name, ""), &probe);
    lose_a_node_of(&lane, "loser");
    lane.start(auto("rival", 1, 4));
    assert!(!lane.events("rival").concat().contains("Queued"));
    assert!(lane.group("loser", "g").is_empty());
}

#[test]
fn the_room_of_a_lost_pod_is_kept_from_a_cluster_that_has_never_asked() {
    let lane = Lane::full_pool();
    lane.start(auto("loser", 4, 8));
    let condition = format!(
        "request.namespace == '{}' && request.name.startsWith('loser-')",
        lane.name
    );
    wait(
        lane.sandbox
            .world
            .deny(&lane.name, "CREATE", "", "pods/binding", &condition),
    );
    let probe = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "loser-probe"}, "target": {"name": "none"}});
    await_denial(
        &lane,
        &format!("{}/binding", PODS.path(&lane.name, "loser-probe")),
        &probe,
    );
    let lost = lane.group("loser", "g").remove(0);
    lane.delete(PODS, lost.name());
    lane.until("it is gone", || lane.get(PODS, lost.name()).is_null());

    lane.apply(auto("rival", 1, 8));
    lane.reason("rival", GRANTED, "Queued");
    lane.kubectl(&["delete", "validatingadmissionpolicybinding", &lane.name])
        .unwrap();
    lane.running("loser", 5);
    assert_eq!(lane.gated("rival").len(), 2);
}

#[test]
fn a_second_teams_only_job_is_next() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "15m");
    let names: Vec<String> = (0..12).map(|number| format!("a{number:02}")).collect();
    for name in &names {
        lane.apply(auto(name, 1, 8).policy(policy));
    }
    lane.until("four run, and the others wait", || {
        let reasons: Vec<Value> = names
            .iter()
            .map(|name| lane.status(name)["reason"].clone())
            .collect();
        let count = |wanted: &[&str]| {
            reasons
                .iter()
                .filter(|reason| wanted.contains(&reason.text()))
                .count()
        };
        (count(&["Placed"]), count(&["Queued", "NoCapacity"])) == (4, 8)
    });

    let team = lane.neighbour();
    let pool = json!({"scheduler.alpha.kubernetes.io/node-selector": format!("{LANE_LABEL}={}", lane.name)});
    team.edit_namespace(&json!({"metadata": {"annotations": pool}}));
    team.until("its pods select the shared pool", || {
        let probe = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe"}, "spec": cpu("", 0)["template"]["spec"]});
        team.kubectl_with(&["create", "--dry-run=server", "-o", "json"], &probe).is_ok_and(|pod| pod.contains(&format!("\"{}\"", lane.name)))
    });
    team.enqueue(auto("b", 1, 8).policy(policy));
    team.until("it is next", || {
        team.status("b")["rounds"][0]["attempt"]["place"] == 1
    });
    // An autoscaler knows no order, so it could grant the room to a request that is on its way.
    lane.set(|world| world.autoscaler_off = true);
    lane.until("no request is granted", || {
        lane.all(REQUESTS)
            .iter()
            .all(|request| !request.holds("Provisioned"))
    });
    let running = names
        .iter()
        .find(|name| lane.status(name)["reason"] == "Placed");
    lane.delete(CLUSTERS, running.unwrap());
    team.running("b", 2);
}

#[test]
fn a_cluster_that_was_suspended_is_as_old_as_its_wait() {
    let lane = Lane::full_pool();
    let policy = lane.watchful("auto", "15m");
    lane.apply(
        auto("resumed", 4, 8)
            .policy(policy)
            .with("/spec/suspend", true),
    );
    lane.reason("resumed", GRANTED, "Suspended");
    lane.start(auto("hog", 4, 8));
    lane.enqueue(auto("waiting", 4, 8).policy(policy));
    // Ages are whole seconds.
    let began: jiff::Timestamp = lane.get(CLUSTERS, "waiting")["metadata"]["creationTimestamp"]
        .text()
        .parse()
        .unwrap();
    lane.until("a later second has begun", || {
        jiff::Timestamp::now().as_second() > began.as_second() + 2
    });
    lane.edit(CLUSTERS, "resumed", "/spec/suspend", false);
    lane.held("resumed");
    lane.delete(CLUSTERS, "hog");
    assert_eq!(lane.first_of(&["resumed", "waiting"]), "waiting");
}
