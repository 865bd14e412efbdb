//! The warnings about pods, which alone say why a volume is not mounted or a submitter has no node.

use std::collections::BTreeMap;

use kube::api::DynamicObject;

use crate::model::meta::{Key, Meta};
use crate::model::request::Words;
use crate::model::time::Moment;

/// Kubernetes adds a dash and this many characters to the name of a Job, for each of its pods.
const RANDOM_SUFFIX: usize = 5;

/// The kubelet creates no container until it is past these. Other warnings, such as of DNS, stop nothing.
const OBSTACLES: [&str; 5] = [
    "FailedAttachVolume",
    "FailedMount",
    "FailedMapVolume",
    "FailedPrepareDynamicResources",
    "FailedCreatePodSandBox",
];

/// By the Event. Its name begins with its pod's, and goes on with its time.
#[derive(Default)]
pub struct Warnings(BTreeMap<Key, Warning>);

struct Warning {
    pod: String,
    pod_uid: String,
    created: Moment,
    words: Words,
}

/// The Job that a pod of this name would belong to.
pub fn job_of(pod: &str) -> Option<&str> {
    let (job, suffix) = pod.rsplit_once('-')?;
    (suffix.len() == RANDOM_SUFFIX).then_some(job)
}

impl Warnings {
    /// Stores an Event, or removes it given `None`. Returns the pod of one that is new.
    pub fn set(&mut self, key: &Key, event: Option<&DynamicObject>) -> Option<Key> {
        let old = self.0.remove(key);
        let (data, about) = (&event?.data, &event?.data["involvedObject"]);
        let pod = Key::new(&key.namespace, about["name"].as_str()?);
        let warning = Warning {
            pod: pod.name.clone(),
            pod_uid: about["uid"].as_str()?.to_owned(),
            created: Meta::read(&event?.metadata).created,
            words: Words::read(data),
        };
        self.0.insert(key.clone(), warning);
        old.is_none().then_some(pod)
    }

    fn beginning_with(&self, meta: &Meta) -> impl Iterator<Item = &Warning> {
        let is_within =
            |key: &Key| key.namespace == meta.namespace && key.name.starts_with(&meta.name);
        let from_there = self.0.range(Key::of(meta)..);
        from_there.map_while(move |(key, warning)| is_within(key).then_some(warning))
    }

    fn of_pod<'w>(&'w self, pod: &'w Meta) -> impl Iterator<Item = &'w Warning> {
        self.beginning_with(pod)
            .filter(|warning| warning.pod_uid == pod.uid)
    }

    pub fn about_pod(&self, pod: &Meta) -> Option<Words> {
        let found = self
            .of_pod(pod)
            .find(|warning| OBSTACLES.contains(&&*warning.words.reason))?;
        Some(found.words.clone())
    }

    /// When its kubelet first failed to create a container. The pod's status does not say.
    pub fn first_failure(&self, pod: &Meta) -> Option<Moment> {
        let failures = self
            .of_pod(pod)
            .filter(|warning| warning.words.reason == "Failed");
        failures.map(|warning| warning.created).min()
    }

    /// The latest. An Event outlasts its pod, and a job of the same name may have followed.
    pub fn about_submitter(&self, job: &Meta) -> Option<Words> {
        let is_its_own = |warning: &&Warning| {
            job_of(&warning.pod) == Some(&job.name) && warning.created >= job.created
        };
        let own = self.beginning_with(job).filter(is_its_own);
        Some(own.max_by_key(|warning| warning.created)?.words.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::kind::Kind;
    use crate::shell::k8s::Cache;

    fn warned(pod: &str, reason: &str) -> Warnings {
        let event = json!({"metadata": {"creationTimestamp": "1970-01-01T01:00:00Z"}, "involvedObject": {"name": pod, "uid": ""}, "reason": reason});
        let mut warnings = Warnings::default();
        warnings.set(
            &Key::new("", &format!("{pod}.1")),
            Some(&serde_json::from_value(event).unwrap()),
        );
        warnings
    }

    fn made(name: &str, hour: u64) -> Meta {
        Meta {
            name: name.into(),
            created: Moment::default() + std::time::Duration::from_hours(hour),
            ..Meta::default()
        }
    }

    #[test]
    fn only_a_warning_that_stops_a_pod_explains_it() {
        let explains = |reason| warned("p", reason).about_pod(&made("p", 0)).is_some();
        assert_eq!(
            ["FailedMount", "DNSConfigForming"].map(explains),
            [true, false]
        );
    }

    #[test]
    fn a_job_is_not_blamed_for_the_submitter_of_an_earlier_one() {
        let warnings = warned("j-abcde", "FailedScheduling");
        assert_eq!(
            [0, 2].map(|hour| warnings.about_submitter(&made("j", hour)).is_some()),
            [true, false]
        );
    }

    #[test]
    fn a_new_process_learns_from_an_event_that_an_error_after_a_long_pull_has_just_begun() {
        let pod = json!({
            "metadata": {"namespace": "ml", "name": "w", "uid": "1", "labels": {"ray.io/cluster": "c", "ray.io/node-type": "worker"}},
            "spec": {"nodeName": "n", "containers": [{"name": "ray"}]},
            "status": {"startTime": "2026-01-01T10:00:00Z", "containerStatuses": [{"name": "ray", "state": {"waiting": {"reason": "ErrImagePull"}}}]},
        });
        let failed = |name: &str, at: &str| {
            json!({
                "metadata": {"namespace": "ml", "name": name, "creationTimestamp": at},
                "involvedObject": {"name": "w", "uid": "1"}, "reason": "Failed",
            })
        };
        let mut listed = [
            (Kind::Pod, pod),
            (Kind::PodWarning, failed("w.1", "2026-01-01T10:15:00Z")),
            (Kind::PodWarning, failed("w.2", "2026-01-01T10:16:00Z")),
        ];
        // Pods and Events are listed side by side.
        for _ in 0..2 {
            let mut cache = Cache::default();
            for (kind, object) in &listed {
                let object = serde_json::from_value(object.clone()).unwrap();
                cache.set(*kind, &Key::of_object(&object), Some(&object));
            }
            let stall = cache.pods().next().unwrap().stall.clone().unwrap();
            assert_eq!(stall.since.to_string(), "2026-01-01T10:15:00Z");
            listed.rotate_left(1);
        }
    }
}
