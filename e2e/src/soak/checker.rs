//! Judges the soak from the API server's audit log alone. It reads no claim, and shares no code with raygate.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::workloads::GROWTH;
use crate::json::Object;
use crate::standin::autoscaler::CONSUME;

pub const HOLDS_FOR: &str = "raygate.dev/holds-for";

#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<String>,
    pub requests: usize,
    pub placeholders: usize,
    pub releases: usize,
}

struct Request {
    cluster: String,
    /// The pod specs that it asks for.
    shapes: Vec<Value>,
    size: u64,
    is_growth: bool,
    granted: bool,
    live: bool,
    consumers: u64,
}

#[derive(Default)]
struct Ledger {
    templates: BTreeMap<String, Value>,
    requests: BTreeMap<String, Request>,
    /// For each round, the places that were granted when it began and are not yet taken.
    rounds: BTreeMap<String, u64>,
    /// The round and the request of each released pod.
    released: BTreeMap<String, (String, String)>,
    /// Released pods that were deleted, and to whose room no replacement has returned.
    lost: Vec<String>,
    started: BTreeSet<String>,
    /// For each round, its cluster and the placeholders that have run.
    held: BTreeMap<String, (String, BTreeSet<String>)>,
    /// The pods that were given the node of a placeholder.
    nominated: BTreeSet<String>,
    verdict: Verdict,
}

/// Calls are taken in the order of their arrival, which is causal: the order of the log's lines is not.
pub fn check(log: &str) -> Verdict {
    let mut entries: Vec<Value> = log
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect();
    let code = |entry: &Value| entry["responseStatus"]["code"].as_u64().unwrap_or_default();
    let name = |entry: &Value| entry["objectRef"]["name"].text().to_owned();
    let existed: BTreeSet<String> = entries
        .iter()
        .filter(|entry| code(entry) < 300)
        .map(name)
        .collect();
    // A call that a stopping API server answers with a 5xx may still take effect. It counts if its object is known to
    // have existed, except a patch, whose repeat would make it count twice.
    entries.retain(|entry| {
        code(entry) < 300
            || (code(entry) >= 500 && entry["verb"] != "patch" && existed.contains(&name(entry)))
    });
    entries.sort_by_cached_key(|entry| entry["requestReceivedTimestamp"].text().to_owned());
    let mut ledger = Ledger::default();
    for entry in &entries {
        let (target, body) = (&entry["objectRef"], &entry["requestObject"]);
        let name = target["name"].text();
        match (entry["verb"].text(), target["resource"].text()) {
            ("create", "podtemplates") => drop(
                ledger
                    .templates
                    .insert(name.into(), body["template"].clone()),
            ),
            ("create", "provisioningrequests") => ledger.ask(name, body),
            (verb, "provisioningrequests") => {
                if let Some(request) = ledger.requests.get_mut(name) {
                    request.granted |= body.holds("Provisioned");
                    request.live &= verb != "delete";
                }
            }
            ("create", "pods") => ledger.verdict.placeholders += 1,
            ("update", "pods") if body["status"]["phase"] == "Running" => ledger.hold(body),
            ("patch", "pods") if target["subresource"] == "status" => {
                ledger.nominated.insert(name.into());
            }
            ("delete", "pods") => ledger.vacate(name),
            ("patch", "pods") if body.items().iter().any(|op| op["op"] == "remove") => {
                ledger.release(name, body)
            }
            _ => {}
        }
    }
    ledger.verdict
}

/// KubeRay names a pod for its cluster and group, and adds a random suffix.
fn group_of(pod: &str) -> &str {
    pod.rsplit_once('-').map_or(pod, |(group, _)| group)
}

impl Ledger {
    fn ask(&mut self, name: &str, body: &Value) {
        let sets = body["spec"]["podSets"].items();
        let new = Request {
            cluster: body["metadata"]["ownerReferences"][0]["name"]
                .text()
                .to_owned(),
            shapes: sets
                .iter()
                .filter_map(|set| {
                    self.templates
                        .get(set["podTemplateRef"]["name"].text())
                        .cloned()
                })
                .collect(),
            size: sets.iter().filter_map(|set| set["count"].as_u64()).sum(),
            is_growth: !body.annotation("raygate.dev/group").is_empty(),
            granted: false,
            live: true,
            consumers: 0,
        };
        // A scale-up whose pods come slowly is asked for in parts.
        let is_part =
            |old: &Request| old.is_growth && new.is_growth && old.size + new.size <= GROWTH.into();
        let overlaps = |old: &Request| {
            old.live
                && !is_part(old)
                && old.cluster == new.cluster
                && old.shapes.iter().any(|shape| new.shapes.contains(shape))
        };
        if let Some((other, _)) = self
            .requests
            .iter()
            .find(|(other, old)| *other == name || overlaps(old))
        {
            self.verdict.violations.push(format!(
                "duplicate request: {name} asks for the pods of {other}"
            ));
        }
        self.requests.insert(name.into(), new);
        self.verdict.requests += 1;
    }

    fn hold(&mut self, placeholder: &Value) {
        let round = placeholder.label("raygate.dev/round").to_owned();
        let (cluster, running) = self.held.entry(round).or_default();
        let named = placeholder.annotation(HOLDS_FOR).rsplit('/').next();
        named.unwrap_or_default().clone_into(cluster);
        // A request that is repeated has new placeholders for the same places.
        let index = placeholder.name().rsplit('-').next().unwrap_or_default();
        running.insert(format!(
            "{}-{index}",
            placeholder.label("raygate.dev/shape")
        ));
    }

    /// A pod that is deleted leaves its place to its replacement.
    fn vacate(&mut self, pod: &str) {
        let Some((round, request)) = self.released.remove(pod) else {
            return;
        };
        self.lost.push(pod.into());
        self.rounds.entry(round).and_modify(|places| *places += 1);
        self.requests
            .entry(request)
            .and_modify(|request| request.consumers -= 1);
    }

    fn release(&mut self, pod: &str, patch: &Value) {
        let annotation = |key: &str| {
            let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
            patch
                .items()
                .iter()
                .find(|op| op["path"] == path.as_str())
                .map_or("", |op| op["value"].text())
        };
        self.verdict.releases += 1;
        let mut early = |why: String| {
            self.verdict
                .violations
                .push(format!("early release of {pod}: {why}"))
        };
        let round = annotation("raygate.dev/round");
        self.released
            .insert(pod.into(), (round.into(), annotation(CONSUME).into()));
        if annotation(CONSUME).ends_with("-return") {
            match self
                .lost
                .iter()
                .position(|lost| group_of(lost) == group_of(pod))
            {
                Some(position) => drop(self.lost.swap_remove(position)),
                None => early("it returns to the room of no lost pod".into()),
            }
            return;
        }
        let mut granted = None;
        // Pods that follow a hand-over consume nothing, but their round has begun by then.
        if let Some(request) = self.requests.get_mut(annotation(CONSUME)) {
            request.consumers += 1;
            if !request.granted || request.consumers > request.size {
                early(format!(
                    "{} has no granted place for it",
                    annotation(CONSUME)
                ));
            }
            let cluster = request.cluster.clone();
            let own = self
                .requests
                .values()
                .filter(|r| r.cluster == cluster && r.live && r.granted);
            let places = own.map(|request| request.size).sum();
            granted = Some((cluster, places));
        } else if let Some((cluster, running)) = self.held.get(round) {
            if !self.nominated.contains(pod) {
                early("it was nominated for no placeholder's node".into());
            }
            granted = Some((cluster.clone(), running.len() as u64));
        }
        if let Some((cluster, places)) = granted.filter(|_| !self.rounds.contains_key(round)) {
            let mut parts = cluster.split('-');
            let whole = parts
                .find_map(|part| part.strip_prefix("of")?.parse().ok())
                .unwrap_or(0);
            if self.started.insert(cluster) && places < whole {
                early(format!(
                    "only {places} of the cluster's {whole} pods are granted"
                ));
            }
            self.rounds.insert(round.into(), places);
        }
        match self.rounds.get_mut(round).filter(|places| **places > 0) {
            Some(places) => *places -= 1,
            None => early("its round has no granted place for it".into()),
        }
    }
}
