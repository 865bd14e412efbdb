//! raygate's writes, as the API server's audit log has them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Seek, SeekFrom};

use raygate_e2e::control_plane::RAYGATE_USER;

use super::{CONSUME, Lane, Object, Value, size};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub verb: String,
    /// With its subresource, as in `rayclusters/status`.
    pub resource: String,
    /// Of the object, or of what an Event is about.
    pub name: String,
    pub body: Value,
    pub succeeded: bool,
}

impl Write {
    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.succeeded && self.verb == verb && self.resource == resource
    }

    /// The request that a pod is released on, "" if on none, or `None` if this is no release.
    pub fn release(&self) -> Option<&str> {
        let operations = self.body.items();
        let path = format!("/metadata/annotations/{}", CONSUME.replace('/', "~1"));
        (self.is("patch", "pods") && operations.iter().any(|op| op["op"] == "remove")).then(|| {
            operations
                .iter()
                .find(|op| op["path"] == path.as_str())
                .map_or("", |op| op["value"].text())
        })
    }
}

impl Lane {
    /// Every write that raygate has tried in this lane, in order.
    pub fn writes(&self) -> Vec<Write> {
        let namespace = format!("/namespaces/{}/", self.name);
        self.writes_that(|line| line.contains(&namespace))
    }

    /// The same with the writes to the lane's placeholders.
    pub fn writes_with_placeholders(&self) -> Vec<Write> {
        let holds_for = format!("holds-for\":\"{}/", self.name);
        let made = self.writes_that(|line| line.contains(&holds_for));
        let mut marks = vec![holds_for, format!("/namespaces/{}/", self.name)];
        marks.extend(made.iter().map(|write| format!("/pods/{}", write.name)));
        self.writes_that(|line| marks.iter().any(|mark| line.contains(mark)))
    }

    fn writes_that(&self, is_meant: impl Fn(&str) -> bool) -> Vec<Write> {
        let mut file = std::fs::File::open(self.sandbox.file("audit.log")).unwrap();
        file.seek(SeekFrom::Start(self.log_start)).unwrap();
        let log = std::io::read_to_string(file).unwrap();
        let lines = log.split_inclusive('\n');
        let lines = lines
            .filter(|line| line.ends_with('\n') && is_meant(line) && line.contains(RAYGATE_USER));
        let read = |line: &str| {
            let entry: Value = serde_json::from_str(line).unwrap();
            let target = &entry["objectRef"];
            Write {
                verb: entry["verb"].text().to_owned(),
                resource: format!(
                    "{}/{}",
                    target["resource"].text(),
                    target["subresource"].text()
                )
                .trim_end_matches('/')
                .to_owned(),
                name: entry["requestObject"]["involvedObject"]["name"]
                    .as_str()
                    .unwrap_or(target["name"].text())
                    .to_owned(),
                body: entry["requestObject"].clone(),
                succeeded: entry["responseStatus"]["code"].as_u64() < Some(300),
            }
        };
        lines.map(read).collect()
    }

    pub fn created(&self, resource: &str) -> Vec<Value> {
        self.writes()
            .into_iter()
            .filter(|write| write.is("create", resource))
            .map(|write| write.body)
            .collect()
    }

    /// Every request that raygate has made, deleted or not.
    pub fn asked(&self) -> Vec<Value> {
        let mut existing = self.all(super::REQUESTS);
        existing.retain(|request| !request.label("raygate.dev/cluster").is_empty());
        // A watch can show a write a moment before the log does.
        self.find("the audit log has caught up", || {
            let logged = self.created("provisioningrequests");
            existing
                .iter()
                .all(|request| logged.iter().any(|other| other.name() == request.name()))
                .then_some(logged)
        })
    }

    pub fn asked_by(&self, cluster: &str) -> Vec<Value> {
        self.asked()
            .into_iter()
            .filter(|request| request.label("raygate.dev/cluster") == cluster)
            .collect()
    }

    /// The pod spec of a request's first pod set.
    pub fn template_of(&self, request: &Value) -> Value {
        let name = request["spec"]["podSets"][0]["podTemplateRef"]["name"].text();
        self.created("podtemplates")
            .into_iter()
            .find(|template| template.name() == name)
            .unwrap()["template"]["spec"]
            .clone()
    }

    /// The released pods by name, each with the request that it was released on.
    pub fn released(&self) -> Vec<(String, String)> {
        self.writes()
            .iter()
            .filter_map(|write| Some((write.name.clone(), write.release()?.to_owned())))
            .collect()
    }

    /// Runs at the end of every test.
    pub(super) fn check_promises(&self) {
        let (mut templates, mut names) = (self.old_templates.take(), BTreeSet::new());
        let mut counts = BTreeMap::new();
        for write in self.writes() {
            let is_ray_spec = write.resource.starts_with("ray")
                && !write.resource.ends_with("/status")
                && !write.body["spec"].is_null();
            assert!(
                !is_ray_spec || self.may_write_specs.get(),
                "hands off: {write:?}"
            );
            if write.is("create", "podtemplates") {
                templates.insert(write.body.name().to_owned());
            } else if write.is("create", "provisioningrequests") {
                assert!(
                    names.insert(write.name.clone()),
                    "a name was used twice: {write:?}"
                );
                let mut sets = write.body["spec"]["podSets"].items().iter();
                assert!(
                    sets.all(|set| templates.contains(set["podTemplateRef"]["name"].text())),
                    "no template: {write:?}"
                );
                counts.insert(write.name.clone(), size(&write.body));
            }
        }
        let pods = self.all(super::PODS);
        for (name, count) in counts {
            let consumers = pods
                .iter()
                .filter(|pod| pod.annotation(CONSUME) == name && !pod.is_deleting())
                .count();
            assert!(
                consumers as u64 <= count,
                "exact: {consumers} pods live on {name}, which counts {count}"
            );
        }
    }
}
