//! A plan as a table.

use std::io;

use super::requests::Plan;
use super::workload::Upgrade;
use crate::api::claim::Needs;
use crate::api::policy::Class;
use crate::cli::output::{self, cells, safe, short_class};
use crate::demand::{Predicted, Shape, Wanted, is_accelerator};
use crate::names::digest;

pub fn render(plan: &Plan, wide: bool) -> io::Result<String> {
    let mut text = format!("{}\n", safe(plan.title()));
    for (index, (class, requests)) in plan.attempts.iter().enumerate() {
        let timeout = class
            .timeout
            .map_or(String::new(), |timeout| format!(", for up to {timeout}"));
        let lead = if index == 0 { "Class" } else { "Then class" };
        text += &output::wrap(
            "  ",
            &format!("{lead} {}{timeout}:", short_class(&class.name)),
        );
        text += &output::table("  ", &rows(plan, class, requests, wide))?;
    }
    for note in &plan.notes {
        text += &output::wrap("  ", note);
    }
    Ok(text)
}

fn rows(plan: &Plan, class: &Class, requests: &[Wanted], wide: bool) -> Vec<Vec<String>> {
    let mut header = cells([
        "REQUEST",
        "ASKED",
        "GROUPS",
        "PODS",
        "CPU",
        "MEMORY",
        "ACCELERATORS",
    ]);
    header.extend(
        cells(["EACH POD", "NODE SELECTOR"])
            .into_iter()
            .filter(|_| wide),
    );
    let mut rows = vec![header];
    let row = |request: &str, asked: &str, part: &str, shape: &Shape, count: u32| {
        let groups = plan
            .workload
            .pods
            .iter()
            .filter(|group| group.count > 0 && digest(&group.shape) == part);
        let groups: Vec<&str> = groups
            .map(|group| group.group.as_deref().unwrap_or("head"))
            .collect();
        let mut needs = Needs::default();
        needs.add(&shape.total(), count);
        let mut row = [cells([request, asked, &groups.join(",")]), amounts(&needs)].concat();
        if wide {
            let selector: Vec<String> = shape
                .node_selector
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            row.extend([
                shape.total().to_string(),
                output::or_dash(selector.join(",")),
            ]);
        }
        row
    };
    let cheap = requests
        .iter()
        .filter(|request| !request.is_costly(class))
        .count();
    for (number, request) in (1..).zip(requests) {
        let asked = match cheap {
            1 if request.is_costly(class) => "after 1".into(),
            2.. if request.is_costly(class) => format!("after 1-{cheap}"),
            _ => "at once".to_owned(),
        };
        rows.extend(request.pod_sets.iter().map(|set| {
            row(
                &format!("{number}"),
                &asked,
                &set.part,
                &set.shape,
                set.count,
            )
        }));
    }
    let is_requested = |id: &str| {
        requests
            .iter()
            .flat_map(|request| &request.pod_sets)
            .any(|set| set.part == id)
    };
    let others = plan.parts.iter().filter(|part| !is_requested(&part.id));
    rows.extend(others.map(|part| row("-", "only held", &part.id, &part.shape, part.count)));

    let pods = &plan.workload.pods;
    let mut sum = |label: [&str; 3], clusters: &[&[Predicted]]| {
        let mut needs = Needs::default();
        clusters
            .iter()
            .copied()
            .flatten()
            .filter(|group| group.count > 0)
            .for_each(|group| needs.add(&group.shape.total(), group.count));
        rows.push([cells(label), amounts(&needs)].concat());
    };
    sum(["Total", "", ""], &[pods]);
    match &plan.workload.upgrade {
        Upgrade::None => {}
        Upgrade::NewCluster => sum(["Upgrade", "peak", ""], &[pods, pods]),
        Upgrade::Incremental(first_step) => {
            sum(["Upgrade", "first step", ""], &[pods, first_step]);
            sum(["Upgrade", "peak at most", ""], &[pods, pods]);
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
