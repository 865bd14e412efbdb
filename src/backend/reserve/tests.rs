use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::*;
use crate::backend::{Plan, auto};
use crate::model::Strings;
use crate::model::attempts::Ground;
use crate::model::fleet::{Fleet, Node, NodePool, Tenant};
use crate::model::footprint::Footprint;
use crate::model::meta::{Key, Meta};
use crate::model::pod_set::PodSet;
use crate::model::request::Request;
use crate::model::rules::REQUIRED;
use crate::model::terms::{Class, Terms};
use crate::model::time::Moment;

const GPU: &str = "nvidia.com/gpu";

fn labels(role: &str) -> Strings {
    Strings::from([("role".into(), role.into())])
}

fn footprint(role: &str, mut spec: Value) -> Footprint {
    spec["containers"] = json!([{"resources": {"limits": {"cpu": 1, GPU: 1}}}]);
    Footprint::read(&labels(role), &spec).unwrap()
}

fn pods(role: &str, count: u32, spec: Value) -> PodSet {
    PodSet {
        shape_id: role.into(),
        shape: footprint(role, spec).as_shape().clone(),
        count,
    }
}

fn object(mut raw: Value) -> DynamicObject {
    raw["metadata"]["name"] = "n".into();
    serde_json::from_value(raw).unwrap()
}

/// The spec of the first pod set's placeholders, and what they cannot allow for.
fn spec_of(
    pod_sets: &[PodSet],
    running: &[Strings],
    volumes: &BTreeMap<String, Value>,
) -> (Value, String) {
    let cluster = Meta {
        namespace: "team".into(),
        ..Meta::default()
    };
    let setting = Setting {
        cluster: &cluster,
        round: "r",
        pod_sets: pod_sets.iter().collect(),
        running: running.iter().collect(),
        volumes,
        claim_templates: &BTreeMap::new(),
        image: "pause",
        timeout: Duration::ZERO,
        may_buy: true,
    };
    let body = &placeholders("q", &pod_sets[0], &setting)[0].body;
    (
        body["spec"].clone(),
        not_carried_over(&setting).unwrap_or_default(),
    )
}

fn about(role: &str) -> Value {
    json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"role": role}}})
}

fn about_placeholders(role: &str) -> Value {
    let shape = json!({"key": "raygate.dev/shape", "operator": "In", "values": [role]});
    let selector = json!({"matchLabels": {"raygate.dev/round": "r"}, "matchExpressions": [shape]});
    json!({"topologyKey": "zone", "labelSelector": selector})
}

fn about_real_pods(role: &str) -> Value {
    let mut term = about(role);
    term["namespaces"] = json!(["team"]);
    term
}

#[test]
fn an_affinity_follows_the_heads_placeholder_or_else_the_head_that_runs() {
    let workers = pods(
        "worker",
        2,
        json!({"affinity": {"podAffinity": {REQUIRED: [about("head")]}}}),
    );
    let of = |pod_sets: &[PodSet], running: &[Strings]| {
        spec_of(pod_sets, running, &BTreeMap::new()).0["affinity"]["podAffinity"][REQUIRED].clone()
    };
    let start = [workers.clone(), pods("head", 1, json!({}))];
    assert_eq!(of(&start, &[]), json!([about_placeholders("head")]));
    assert_eq!(
        of(&[workers], &[labels("head")]),
        json!([about_real_pods("head")])
    );
}

#[test]
fn added_workers_that_keep_together_join_those_that_run() {
    let workers = pods(
        "worker",
        2,
        json!({"affinity": {"podAffinity": {REQUIRED: [about("worker")]}}}),
    );
    let (spec, _) = spec_of(&[workers], &[labels("worker")], &BTreeMap::new());
    assert_eq!(
        spec["affinity"]["podAffinity"][REQUIRED],
        json!([about_real_pods("worker")])
    );
}

#[test]
fn an_anti_affinity_keeps_away_from_both_real_pods_and_placeholders() {
    let workers = pods(
        "worker",
        2,
        json!({"affinity": {"podAntiAffinity": {REQUIRED: [about("worker")]}}}),
    );
    let (spec, _) = spec_of(&[workers], &[], &BTreeMap::new());
    let both = json!([about_real_pods("worker"), about_placeholders("worker")]);
    assert_eq!(spec["affinity"]["podAntiAffinity"][REQUIRED], both);
}

#[test]
fn a_spread_that_also_counts_running_pods_is_named() {
    let mut rule = about("worker");
    rule["whenUnsatisfiable"] = "DoNotSchedule".into();
    let workers = [pods(
        "worker",
        2,
        json!({"topologySpreadConstraints": [rule]}),
    )];
    let (spec, lost) = spec_of(&workers, &[], &BTreeMap::new());
    let selector = &spec["topologySpreadConstraints"][0]["labelSelector"];
    assert_eq!(
        (selector, lost.as_str()),
        (&about_placeholders("worker")["labelSelector"], "")
    );
    assert!(
        spec_of(&workers, &[labels("worker")], &BTreeMap::new())
            .1
            .contains("the spread over zone")
    );
}

#[test]
fn a_bound_volume_narrows_every_node_selector_term_and_an_unbound_one_is_named() {
    let has = |key: &str| json!({"key": key, "operator": "Exists"});
    let any_of = |keys: &[&str]| {
        let terms: Value = keys
            .iter()
            .map(|key| json!({"matchExpressions": [has(key)]}))
            .collect();
        json!({"nodeSelectorTerms": terms})
    };
    let spec = json!({
        "affinity": {"nodeAffinity": {REQUIRED: any_of(&["a", "b"])}},
        "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}],
    });
    let workers = [pods("worker", 1, spec)];
    let (spec, lost) = spec_of(&workers, &[], &[("data".into(), any_of(&["disk"]))].into());
    let terms = &spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    assert_eq!(terms[0]["matchExpressions"], json!([has("a"), has("disk")]));
    assert_eq!(terms[1]["matchExpressions"], json!([has("b"), has("disk")]));
    assert_eq!(lost, "");
    assert!(
        spec_of(&workers, &[], &BTreeMap::new())
            .1
            .contains("PersistentVolumeClaim data")
    );
}

#[test]
fn a_runtime_classs_overhead_is_requested_and_the_class_is_left_out() {
    let workers = [pods(
        "worker",
        1,
        json!({"runtimeClassName": "kata", "overhead": {"cpu": "250m"}}),
    )];
    let (spec, _) = spec_of(&workers, &[], &BTreeMap::new());
    assert_eq!(
        spec["containers"][0]["resources"]["requests"]["cpu"],
        "1250m"
    );
    assert!(spec["runtimeClassName"].is_null() && spec["overhead"].is_null());
}

fn pool(name: &str, spec: &Value) -> Arc<NodePool> {
    Arc::new(NodePool {
        name: name.into(),
        ..NodePool::read(&object(json!({"spec": spec})))
    })
}

fn limited(name: &str, gpus: u32) -> Arc<NodePool> {
    pool(
        name,
        &json!({"limits": {GPU: gpus}, "template": {"metadata": {"labels": {"pool": name}}}}),
    )
}

fn fleet(pools: &[Arc<NodePool>]) -> Fleet {
    Fleet {
        nodes: Some(BTreeMap::new()),
        pools: pools.to_vec(),
        ..Fleet::default()
    }
}

fn fits(wanted: &PodSet, fleet: &Fleet) -> bool {
    exceeded_limit(&[wanted], "own", fleet).is_none()
}

#[test]
fn only_the_limits_of_pools_that_could_serve_the_pods_add_up() {
    let two = fleet(&[limited("a", 4), limited("b", 4)]);
    assert!(fits(&pods("w", 8, json!({})), &two) && !fits(&pods("w", 9, json!({})), &two));
    let five_of_a = pods("w", 5, json!({"nodeSelector": {"pool": "a"}}));
    assert!(!fits(&five_of_a, &two));
    assert!(fits(
        &pods("w", 99, json!({"nodeSelector": {"pool": "elsewhere"}})),
        &two
    ));

    let nine = pods("w", 9, json!({}));
    assert!(fits(
        &nine,
        &fleet(&[limited("a", 4), pool("open", &json!({}))])
    ));
    let tainted = json!({"template": {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}});
    assert!(!fits(
        &nine,
        &fleet(&[limited("a", 4), pool("tainted", &tainted)])
    ));
}

#[test]
fn nodes_outside_the_pools_add_to_the_limit() {
    let mut mixed = fleet(&[limited("a", 4)]);
    let node = Node::read(&object(
        json!({"status": {"allocatable": {"cpu": 8, GPU: 1}}}),
    ));
    mixed.nodes = Some([("fixed".into(), Arc::new(node))].into());
    assert!(fits(&pods("w", 5, json!({})), &mixed) && !fits(&pods("w", 6, json!({})), &mixed));
}

#[test]
fn other_pods_take_from_the_limit_unless_they_could_be_preempted() {
    let with = |reserves_for: Option<&str>| Fleet {
        tenants: vec![Tenant {
            cluster: Key::new("", "other"),
            footprint: Arc::new(footprint("w", json!({}))),
            node: None,
            reserves_for: reserves_for.map(Into::into),
            is_leaving: false,
        }],
        ..fleet(&[limited("a", 4)])
    };
    let four = pods("w", 4, json!({}));
    assert!(!fits(&four, &with(None)) && !fits(&four, &with(Some("other"))));
    assert!(fits(&four, &with(Some("own"))));
    assert!(fits(&pods("w", 4, json!({"priority": 1})), &with(None)));
}

fn at(seconds: u64) -> Moment {
    Moment::default() + Duration::from_secs(seconds)
}

fn event(component: &str, reason: &str) -> Option<Notice> {
    let raw = json!({"source": {"component": component}, "reason": reason, "involvedObject": {"uid": "u"}});
    Notice::read(&object(raw))
}

/// The answer for unschedulable placeholders of one shape, each with these Events.
fn answer(set: &PodSet, events: &[&[(&str, &str)]], now: Moment) -> Answer {
    answer_in(&fleet(&[limited("a", 4)]), set, events, now)
}

fn answer_in(fleet: &Fleet, set: &PodSet, events: &[&[(&str, &str)]], now: Moment) -> Answer {
    let unschedulable =
        json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False"}]}});
    let placeholder = |events: &&[(&str, &str)]| {
        Arc::new(Placeholder {
            shape_id: set.shape_id.clone(),
            notices: events
                .iter()
                .filter_map(|(component, reason)| event(component, reason))
                .collect(),
            ..Placeholder::read(&object(unschedulable.clone()))
        })
    };
    let all: Vec<_> = events.iter().map(placeholder).collect();
    let request = Request {
        shape_ids: vec![set.shape_id.clone()],
        ..Request::default()
    };
    let patience = Duration::from_mins(1);
    judge(
        &request,
        std::slice::from_ref(set),
        &all,
        fleet,
        patience,
        now,
    )
    .answer
}

const REFUSED: (&str, &str) = ("karpenter", "FailedScheduling");
const BOUGHT: (&str, &str) = ("cluster-autoscaler", "TriggeredScaleUp");

#[test]
fn a_refusal_waits_a_moment_for_the_events_of_the_other_pods() {
    let two = pods("w", 2, json!({}));
    assert_eq!(
        answer(&two, &[&[REFUSED], &[REFUSED]], at(0)),
        Answer::Refused
    );
    assert_eq!(answer(&two, &[&[REFUSED], &[]], at(1)), Answer::Accepted);
    assert_eq!(answer(&two, &[&[REFUSED], &[]], at(2)), Answer::Refused);
}

#[test]
fn neither_the_scheduler_nor_one_of_two_autoscalers_refuses() {
    let one = pods("w", 1, json!({}));
    assert_eq!(
        answer(
            &one,
            &[&[("default-scheduler", "FailedScheduling")]],
            at(59)
        ),
        Answer::Accepted
    );
    assert_eq!(
        answer(&one, &[&[REFUSED, BOUGHT]], at(999)),
        Answer::Accepted
    );
}

#[test]
fn a_pod_that_follows_another_is_refused_only_once_nothing_moves() {
    let two = pods(
        "w",
        2,
        json!({"affinity": {"podAffinity": {REQUIRED: [about("w")]}}}),
    );
    assert_eq!(
        answer(&two, &[&[REFUSED], &[BOUGHT]], at(999)),
        Answer::Accepted
    );
    assert_eq!(
        answer(&two, &[&[REFUSED], &[REFUSED]], at(59)),
        Answer::Accepted
    );
    assert_eq!(
        answer(&two, &[&[REFUSED], &[REFUSED]], at(60)),
        Answer::Refused
    );
}

#[test]
fn of_karpenters_causes_those_of_the_pools_that_suit_the_pod_are_kept() {
    let message =
        "did not tolerate taint; over the limits of gpu; incompatible requirements, key pool";
    let raw = json!({"source": {"component": "karpenter"}, "reason": "FailedScheduling", "message": message, "involvedObject": {"uid": "u"}});
    assert_eq!(
        Notice::read(&object(raw)).unwrap().words.message,
        "over the limits of gpu"
    );
}

#[test]
fn a_scheduler_of_another_name_is_no_autoscaler() {
    assert_eq!(
        event("gke.io/optimize-utilization-scheduler", "FailedScheduling"),
        None
    );
    let renamed = json!({"source": {"component": "eks-auto-mode/compute"}, "reason": "FailedScheduling",
        "message": "Failed to schedule pod, no room", "involvedObject": {"uid": "u"}});
    assert!(Notice::read(&object(renamed)).unwrap().is_refusal);
}

#[test]
fn karpenter_may_take_a_refusal_back_while_it_launches_nodes() {
    let (two, events) = (
        pods("w", 2, json!({})),
        [&[REFUSED][..], &[("karpenter", "Nominated")]],
    );
    assert_eq!(answer(&two, &events, at(59)), Answer::Accepted);
    assert_eq!(answer(&two, &events, at(60)), Answer::Refused);
}

#[test]
fn karpenters_refusal_of_a_pod_that_keeps_off_its_nodes_is_only_silence() {
    let absent =
        json!({"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]});
    for spec in [
        json!({"nodeSelector": {"eks.amazonaws.com/nodegroup": "gpu"}}),
        json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [absent]}}}}),
    ] {
        let one = pods("w", 1, spec);
        assert_eq!(answer(&one, &[&[REFUSED]], at(59)), Answer::Accepted);
        assert_eq!(answer(&one, &[&[REFUSED]], at(60)), Answer::Refused);
    }
}

#[test]
fn silence_is_no_refusal_where_a_node_pool_suits() {
    let one = pods("w", 1, json!({}));
    assert_eq!(answer(&one, &[&[]], at(999)), Answer::Accepted);
    assert_eq!(
        answer_in(&fleet(&[]), &one, &[&[]], at(60)),
        Answer::Refused
    );
}

#[test]
fn silence_is_no_refusal_from_an_autoscaler_that_has_bought_for_such_pods() {
    let two = pods("w", 2, json!({}));
    let placeholder = |stage, notice: Option<Notice>| {
        Arc::new(Placeholder {
            shape_id: two.shape_id.clone(),
            stage,
            notices: notice.into_iter().collect(),
            ..Placeholder::read(&object(json!({})))
        })
    };
    let all = [
        placeholder(Stage::Running, event(BOUGHT.0, BOUGHT.1)),
        placeholder(Stage::Unschedulable, None),
    ];
    let request = Request {
        shape_ids: vec![two.shape_id.clone()],
        ..Request::default()
    };
    let verdict = judge(
        &request,
        &[two],
        &all,
        &fleet(&[]),
        Duration::from_mins(1),
        at(999),
    );
    assert_eq!(verdict.answer, Answer::Accepted);
}

#[test]
fn an_affinity_that_head_and_workers_share_ties_them() {
    let in_cluster = json!({"topologyKey": "zone", "labelSelector": {"matchExpressions": [{"key": "role", "operator": "Exists"}]}});
    let workers = pods(
        "worker",
        2,
        json!({"affinity": {"podAffinity": {REQUIRED: [in_cluster]}}}),
    );
    let mut head = pods("head", 1, json!({}));
    head.shape.resources.0.remove(GPU);
    let all = [head, workers];
    let entry = Class {
        name: auto::AUTO.into(),
        ..Class::default()
    };
    let terms = Terms {
        pause_image: Some("pause".into()),
        ..Terms::default()
    };
    let ground = auto::ground(&entry, &all, &terms, |_| None);
    assert_eq!(ground, Some(Ground::Affinity));
    let plan = Plan::new(&all, &auto::taken(&entry, ground), &terms).unwrap();
    assert_eq!(plan.requests.len(), 1);
}
