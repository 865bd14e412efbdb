//! A plan as a table.

use std::io;

use super::requests::{Attempt, WorkloadPlan};
use crate::cli::output::{self, cells, safe};
use crate::model::accelerators::is_accelerator;
use crate::model::pod_set::{Needs, PodSet};
use crate::provision::{Plan, labelled};
use crate::ray::predict::Predicted;
use crate::ray::workload::Upgrade;

type Row = Vec<String>;

pub fn render(plan: &WorkloadPlan, wide: bool) -> io::Result<String> {
    let mut text = format!("{}\n", safe(plan.title()));
    for (
        index,
        Attempt {
            plan: attempt,
            domains,
            ..
        },
    ) in plan.attempts.iter().enumerate()
    {
        let class = &attempt.class;
        let values: Vec<&str> = domains.iter().map(|domain| domain.value.as_str()).collect();
        let place = domains.first().map_or(String::new(), |first| {
            format!(" in {} {}", first.key, values.join(", then "))
        });
        let is_domain = |key: &String| domains.iter().any(|domain| domain.key == *key);
        let selector = class
            .node_selector
            .iter()
            .filter(|(key, _)| !is_domain(key));
        let selector: Vec<String> = selector
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let nodes = if selector.is_empty() {
            String::new()
        } else {
            format!(" on {}", selector.join(","))
        };
        let timeout = class
            .timeout
            .map_or(String::new(), |timeout| format!(", for up to {timeout}"));
        let lead = if index == 0 { "Class" } else { "Then class" };
        text += &output::wrap(
            "  ",
            &format!(
                "{lead} {}{nodes}{place}{timeout}:",
                labelled(&class.name, class.label.as_ref())
            ),
        );
        let rows = [
            vec![header(wide)],
            requests(plan, attempt, wide),
            totals(plan),
        ]
        .concat();
        text += &output::table("  ", &rows)?;
    }
    for note in &plan.notes {
        text += &output::wrap("  ", note);
    }
    Ok(text)
}

fn header(wide: bool) -> Row {
    let mut header = cells([
        "REQUEST",
        "ASKED",
        "GROUPS",
        "PODS",
        "CPU",
        "MEMORY",
        "ACCELERATORS",
    ]);
    if wide {
        header.extend(cells(["EACH POD", "NODE SELECTOR"]));
    }
    header
}

fn requests(plan: &WorkloadPlan, attempt: &Plan, wide: bool) -> Vec<Row> {
    let row = |request: &str, asked: &str, set: &PodSet| {
        let mut row = cells([request, asked, &group_names(plan, set)]);
        row.extend(amounts(&Needs::of([set])));
        if wide {
            let selector = set.shape.node_selector.iter();
            let selector: Vec<String> = selector
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            row.extend([
                set.shape.total().to_string(),
                output::or_dash(selector.join(",")),
            ]);
        }
        row
    };
    let mut rows = Vec::new();
    let cheap = attempt
        .requests
        .iter()
        .filter(|request| !attempt.is_costly(request))
        .count();
    for (number, request) in (1..).zip(&attempt.requests) {
        let asked = match cheap {
            1 if attempt.is_costly(request) => "after 1".into(),
            2.. if attempt.is_costly(request) => format!("after 1-{cheap}"),
            _ => "at once".to_owned(),
        };
        rows.extend(
            request
                .pod_sets
                .iter()
                .map(|set| row(&format!("{number}"), &asked, set)),
        );
    }
    let only_held = plan.pod_sets.iter().filter(|set| !attempt.covers(set));
    rows.extend(only_held.map(|set| row("-", "only held", set)));
    rows
}

fn group_names(plan: &WorkloadPlan, set: &PodSet) -> String {
    let groups = plan.workload.pods.iter();
    let alike = groups.filter(|group| group.count > 0 && group.shape_id == set.shape_id);
    let names: Vec<&str> = alike
        .map(|group| group.group.as_deref().unwrap_or("head"))
        .collect();
    names.join(",")
}

fn totals(plan: &WorkloadPlan) -> Vec<Row> {
    let sum = |label: [&str; 3], clusters: &[&[Predicted]]| {
        let mut needs = Needs::default();
        for group in clusters
            .iter()
            .copied()
            .flatten()
            .filter(|group| group.count > 0)
        {
            needs.add(&group.shape.total(), group.count);
        }
        let ignored = plan.terms.iter().flat_map(|terms| &terms.ignored_resources);
        for name in ignored {
            needs.resources.0.remove(name);
        }
        [cells(label), amounts(&needs)].concat()
    };
    let pods = &plan.workload.pods;
    let mut rows = vec![sum(["Total", "", ""], &[pods])];
    match &plan.workload.upgrade {
        Upgrade::None => {}
        Upgrade::NewCluster => rows.push(sum(["Upgrade", "peak", ""], &[pods, pods])),
        Upgrade::Incremental { first_step, .. } => {
            rows.push(sum(["Upgrade", "first step", ""], &[pods, first_step]));
            rows.push(sum(["Upgrade", "peak at most", ""], &[pods, pods]));
        }
    }
    rows
}

fn amounts(needs: &Needs) -> Vec<String> {
    let resources = &needs.resources;
    let accelerators = resources.0.iter().filter(|(name, _)| is_accelerator(name));
    let accelerators: Vec<String> = accelerators
        .map(|(name, amount)| format!("{amount} {name}"))
        .collect();
    let memory = resources.get("memory");
    vec![
        needs.pods.to_string(),
        resources.get("cpu").in_units_of(1),
        if memory.is_zero() {
            "0".into()
        } else {
            format!("{}Gi", memory.in_units_of(1 << 30))
        },
        output::or_dash(accelerators.join(", ")),
    ]
}
