//! `plan` against the pods that the real KubeRay made.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{command, finish};

fn directory(variable: &str) -> Option<PathBuf> {
    let found = std::env::var_os(variable).map(PathBuf::from);
    if found.is_none() {
        // Past the test harness's capture.
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED {}: {variable} is not set",
            std::thread::current().name().unwrap()
        );
    }
    found
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// In thousandths. Written apart from raygate's parser, for the spellings that occur here.
fn amount(quantity: &Value) -> u128 {
    let text = quantity.as_str().unwrap();
    let (digits, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [
        ("", 1),
        ("M", 1_000_000),
        ("G", 1_000_000_000),
        ("Mi", 1 << 20),
        ("Gi", 1 << 30),
        ("Ti", 1 << 40),
    ];
    digits.parse::<u128>().unwrap()
        * if suffix == "m" {
            1
        } else {
            1000 * units.iter().find(|(name, _)| *name == suffix).unwrap().1
        }
}

fn planned(file: &Path) -> BTreeMap<String, u128> {
    let mut plan = command("plan --class atomic-scale-up -o json -f");
    plan.arg(file);
    let list: Value = serde_json::from_str(&finish(plan, b"").ok()).unwrap();
    let items = list["items"].as_array().unwrap();
    let mut totals = BTreeMap::new();
    for set in items
        .iter()
        .filter_map(|item| item["spec"]["podSets"].as_array())
        .flatten()
    {
        let template = items
            .iter()
            .find(|item| item["metadata"]["name"] == set["podTemplateRef"]["name"])
            .unwrap();
        let requests = template["template"]["spec"]["containers"][0]["resources"]["requests"]
            .as_object()
            .unwrap();
        for (name, each) in requests
            .iter()
            .map(|(name, quantity)| (name.as_str(), amount(quantity)))
            .chain([("pods", 1000)])
        {
            *totals.entry(name.to_owned()).or_default() +=
                each * u128::from(set["count"].as_u64().unwrap());
        }
    }
    totals
}

#[test]
fn kuberays_samples_add_up_to_the_pods_that_it_made() {
    let Some(samples) = directory("RAYGATE_E2E_SAMPLES") else {
        return;
    };
    let expected = read(&samples.join("expected.json"));
    assert!(!expected.as_object().unwrap().is_empty());
    for (file, totals) in expected.as_object().unwrap() {
        let totals = totals.as_object().unwrap().iter().map(|(name, total)| {
            match (name.as_str(), u128::from(total.as_u64().unwrap())) {
                ("millicpu", total) => ("cpu".to_owned(), total),
                (name, total) => (name.to_owned(), total * 1000),
            }
        });
        assert_eq!(
            planned(&samples.join(file)),
            totals.filter(|(_, total)| *total > 0).collect(),
            "{file}"
        );
    }
}

#[test]
fn recorded_inputs_and_their_stored_clusters_add_up_to_the_recorded_pods() {
    let Some(recorded) = directory("RAYGATE_E2E_RECORDED") else {
        return;
    };
    let cases: Vec<_> = recorded
        .join("pods")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!cases.is_empty());
    for case in cases {
        let mut totals: BTreeMap<String, u128> = BTreeMap::new();
        let pods = read(&case.join("pods.json"));
        for pod in pods["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|pod| pod["metadata"]["labels"]["ray.io/node-type"].is_string())
        {
            let requests = |list: &str| {
                let containers = pod["spec"][list].as_array().cloned().unwrap_or_default();
                containers.into_iter().flat_map(|container| {
                    container["resources"]["requests"]
                        .as_object()
                        .cloned()
                        .unwrap_or_default()
                })
            };
            let mut own = BTreeMap::from([("pods".to_owned(), 1000)]);
            requests("containers")
                .for_each(|(name, quantity)| *own.entry(name).or_default() += amount(&quantity));
            for (name, quantity) in requests("initContainers") {
                own.entry(name)
                    .and_modify(|sum| *sum = amount(&quantity).max(*sum))
                    .or_insert(amount(&quantity));
            }
            for (name, sum) in own {
                *totals.entry(name).or_default() += sum;
            }
        }
        for file in ["input.yaml", "raycluster.json"].map(|file| case.join(file)) {
            assert_eq!(planned(&file), totals, "{}", file.display());
        }
    }
}
