//! What `plan` says of zones, smaller starts, claims and gangs.

use crate::raygate;

/// The YAML under a heading of `docs/workloads.md`.
fn recipe(heading: &str) -> String {
    let page = std::fs::read_to_string("docs/workloads.md").unwrap();
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    let (_, block) = section.split_once("```yaml\n").unwrap();
    block.split_once("```").unwrap().0.to_owned()
}

/// Both streams, with every run of blanks as one space.
fn plan(flags: &str, input: &str) -> String {
    let run = raygate(format!("plan -f - {flags}").trim(), input);
    let words: Vec<&str> = run
        .out
        .split_whitespace()
        .chain(run.err.split_whitespace())
        .collect();
    format!("exit {}: {}", run.code, words.join(" "))
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

#[test]
fn the_domains_are_listed_in_order_without_those_that_the_pods_rule_out() {
    let input = format!("{}---\n{}", recipe("One zone"), recipe("Gang schedulers"));
    let planned = |input: &str| plan("--policy one-zone", input);
    assert_says(
        &planned(&input),
        &[
            "exit 0",
            "in topology.kubernetes.io/zone zone-a, then zone-b:",
        ],
    );

    let selecting = |zone| {
        let selector = format!("nodeSelector: {{topology.kubernetes.io/zone: {zone}}}");
        planned(&input.replace("schedulerName: batch-scheduler", &selector))
    };
    assert_says(&selecting("zone-b"), &["exit 0", "zone zone-b:"]);
    assert_says(&selecting("zone-c"), &["exit 1", "rule out every domain"]);

    let many: Vec<String> = (0..17).map(|number| format!("z{number}")).collect();
    let too_many = input.replace("zone-a, zone-b", &many.join(", "));
    assert_says(
        &planned(&too_many),
        &["exit 1", "there are 17, and raygate tries at most 16"],
    );
}

#[test]
fn the_minimum_is_shown_unless_the_workload_must_start_whole() {
    let elastic = recipe("A smaller start");
    assert_says(&plan("", &elastic), &["it starts with 3 pods ("]);

    let policy = elastic.split_once("---").unwrap().0;
    for (file, why) in [
        ("rayjob", "runs a RayJob only"),
        ("rayservice", "a RayService takes"),
    ] {
        let said = plan(&format!("--policy elastic -f examples/{file}.yaml"), policy);
        assert_says(&said, &["It starts whole despite start: Minimum", why]);
    }
    let gang = format!("{policy}---\n{}", recipe("Gang schedulers"));
    assert_says(
        &plan("--policy elastic", &gang),
        &["its pods have the scheduler batch-scheduler"],
    );
    let group = gang.replace(
        "schedulerName: batch-scheduler",
        "schedulingGroup: {podGroupName: g}",
    );
    assert_says(
        &plan("--policy elastic", &group),
        &["its pods have a schedulingGroup"],
    );
}

#[test]
fn claimed_gpus_are_counted_and_reserved() {
    let claimed = recipe("Devices from DRA");
    let devices = "2 gpu.nvidia.com.deviceclass.resource.k8s.io/devices";
    assert_says(
        &plan("", &claimed),
        &["exit 0", "Class reserve:", "after 1", devices],
    );
    assert_says(
        &plan("-o yaml", &claimed),
        &[
            "kind: ResourceClaimTemplate",
            "resourceClaimTemplateName: claimed-plan-",
        ],
    );
    assert_says(
        &plan("--class atomic-scale-up", &claimed),
        &["exit 1", "Use class auto or reserve"],
    );
}

/// The pattern of a TPU multi-slice cluster, and of a job in a ComputeDomain.
#[test]
fn a_claim_beside_ordinary_accelerators_is_left_out_whether_its_template_is_known_or_not() {
    for (resource, class) in [
        ("google.com/tpu", "netdev.google.com"),
        (
            "nvidia.com/gpu",
            "compute-domain-default-channel.nvidia.com",
        ),
    ] {
        let both = recipe("Devices from DRA")
            .replace("gpu.nvidia.com", class)
            .replace("\"2\"}, claims", &format!("\"2\", {resource}: 4}}, claims"));
        for input in [&both, both.split_once("---").unwrap().1] {
            let note = "leaves out the ResourceClaimTemplate one-gpu";
            assert_says(
                &plan("", input),
                &["exit 0", "Class atomic-scale-up:", note],
            );
            assert!(!plan("-o yaml", input).contains("resourceClaims:"));
        }
    }
}
