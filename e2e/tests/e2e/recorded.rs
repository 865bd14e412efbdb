//! raygate and the stand-ins against objects recorded from the real KubeRay and Cluster Autoscaler.

use std::path::PathBuf;

use raygate_e2e::json::child_of;
use raygate_e2e::standin::packing::{Amounts, add, demand};

use crate::support::*;

fn recorded(directory: &str) -> Option<Vec<PathBuf>> {
    let Some(root) = std::env::var_os("RAYGATE_E2E_RECORDED") else {
        skipped("RAYGATE_E2E_RECORDED names no recordings");
        return None;
    };
    let cases: Vec<_> = PathBuf::from(root)
        .join(directory)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!cases.is_empty());
    Some(cases)
}

fn read(path: PathBuf) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn ray_pods(case: &std::path::Path) -> Vec<Value> {
    let is_ray = |pod: &&Value| ["head", "worker"].contains(&pod.label("ray.io/node-type"));
    read(case.join("pods.json"))["items"]
        .items()
        .iter()
        .filter(is_ray)
        .cloned()
        .collect()
}

fn total(pods: &[Value]) -> Amounts {
    pods.iter().fold(Amounts::new(), |mut sum, pod| {
        add(&mut sum, &demand(&pod["spec"]), 1);
        sum
    })
}

#[test]
fn requests_add_up_to_the_recorded_pods_and_hold_nothing_that_runs() {
    needs_stand_in_autoscaler!();
    for case in recorded("pods").unwrap_or_default() {
        let (lane, pods) = (Lane::scripted(), ray_pods(&case));
        // KubeRay makes no pods for a cluster with such a group, so the recorded ones are the only ones.
        let invalid = cpu("never", 0)
            .with("/minReplicas", 1)
            .with("/maxReplicas", 0);
        let mut spec = read(case.join("raycluster.json"))["spec"].clone();
        spec["workerGroupSpecs"]
            .as_array_mut()
            .unwrap()
            .push(invalid);
        let owner = lane.apply(cluster("c", &[]).with("/spec", spec));
        for pod in &pods {
            let metadata = child_of(&owner)
                .with("/name", pod.name())
                .with("/labels", pod["metadata"]["labels"].clone());
            let spec = pod["spec"]
                .clone()
                .with("/nodeName", "")
                .with("/serviceAccountName", "default");
            lane.try_create(PODS, json!({"metadata": metadata, "spec": spec}))
                .unwrap();
        }
        lane.until("all are released", || {
            lane.all(REQUESTS)
                .iter()
                .filter(|request| !request.holds("Provisioned"))
                .for_each(|request| lane.grant(request));
            lane.released().len() == pods.len()
        });

        let mut asked = Amounts::new();
        for request in lane.asked() {
            add(
                &mut asked,
                &demand(&lane.template_of(&request)),
                size(&request).into(),
            );
        }
        assert_eq!(asked, total(&pods), "{}", case.display());
        for template in lane.created("podtemplates") {
            let text = template["template"].to_string().to_lowercase();
            for field in [
                "command",
                "args",
                "\"env",
                "secret",
                "token",
                "volume",
                "gates",
                "rayproject",
            ] {
                assert!(!text.contains(field), "{field} in {text}");
            }
        }
    }
}

#[test]
fn kuberay_makes_the_recorded_pods_from_the_recorded_inputs() {
    for case in recorded("pods").unwrap_or_default() {
        let (lane, recorded) = (Lane::new(), ray_pods(&case));
        lane.apply(read(case.join("input.yaml")).plain());
        let made = lane.find("as many pods exist", || {
            Some(lane.all(PODS)).filter(|pods| pods.len() == recorded.len())
        });
        let outline = |pods: &[Value]| {
            let names = |list: &Value| {
                list.items()
                    .iter()
                    .map(|c| c["name"].text().to_owned())
                    .collect::<Vec<_>>()
            };
            let mut outlines: Vec<_> = pods
                .iter()
                .map(|p| {
                    (
                        p.label("ray.io/group").to_owned(),
                        names(&p["spec"]["containers"]),
                        names(&p["spec"]["initContainers"]),
                        demand(&p["spec"]),
                    )
                })
                .collect();
            outlines.sort();
            outlines
        };
        assert_eq!(outline(&made), outline(&recorded), "{}", case.display());
    }
}

#[test]
fn the_autoscaler_stand_in_gives_the_recorded_answers() {
    needs_stand_in_autoscaler!();
    let conditions = |request: &Value| {
        // Which of its two reasons a grant has is a matter of chance.
        let is_grant = |c: &Value| c["type"] == "Provisioned" && c["status"] == "True";
        let line = |c: &Value| {
            format!(
                "{}={}/{}",
                c["type"],
                c["status"],
                if is_grant(c) { "" } else { c["reason"].text() }
            )
        };
        request["status"]["conditions"]
            .items()
            .iter()
            .map(line)
            .collect::<Vec<_>>()
    };
    for case in recorded("requests").unwrap_or_default() {
        let (lane, recorded) = (Lane::new(), read(case.clone()));
        let name = case.file_stem().unwrap().to_str().unwrap();
        let sets = recorded["spec"]["podSets"].items();
        let template = |index: usize| sets[index]["podTemplateRef"]["name"].text();
        if name.starts_with("check-capacity") || name == "booking-expired" {
            for _ in 0..2 {
                wait(
                    lane.sandbox
                        .world
                        .create(NODES, raygate_e2e::lanes::GPU.node(&lane.name)),
                );
            }
        }
        if name == "booking-expired" {
            lane.set(|world| world.booking = Duration::from_secs(1));
        }
        for index in (0..sets.len()).filter(|_| name != "template-missing") {
            let group = if index + 1 < sets.len() {
                cpu("", 0)
            } else {
                gpu("", 0)
            };
            lane.try_create(
                TEMPLATES,
                json!({"metadata": {"name": template(index)}, "template": group["template"]}),
            )
            .unwrap();
        }
        lane.try_create(
            REQUESTS,
            json!({"metadata": {"name": name}, "spec": recorded["spec"]}),
        )
        .unwrap();
        if name == "template-deleted" {
            lane.until("it is granted", || {
                lane.get(REQUESTS, name).holds("Provisioned")
            });
            lane.delete(TEMPLATES, template(0));
        }
        if name == "unknown-class" {
            let known = recorded["spec"]
                .clone()
                .with("/provisioningClassName", ATOMIC);
            lane.try_create(
                REQUESTS,
                json!({"metadata": {"name": "later"}, "spec": known}),
            )
            .unwrap();
            lane.until("a later request is answered", || {
                lane.get(REQUESTS, "later").holds("Accepted")
            });
        }
        lane.until(&format!("{name} is answered as recorded"), || {
            conditions(&lane.get(REQUESTS, name)) == conditions(&recorded)
        });
    }
}
