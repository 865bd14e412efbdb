//! What a pod's status tells of its containers. KubeRay never replaces a pod whose container cannot be created.

use serde::Deserialize;
use serde_json::Value;

use crate::model::json::items;
use crate::model::request::Words;
use crate::model::time::Moment;
use crate::names::clip;

/// A container that its kubelet has yet to create.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stall {
    pub container: String,
    /// When the kubelet took the pod on or its last init container ended, or else when it was seen to begin failing.
    pub since: Moment,
    /// The kubelet has tried and failed. Otherwise it may only be slow.
    pub is_error: bool,
    /// The kubelet's, or those of an Event.
    pub words: Option<Words>,
}

fn statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    lists.flat_map(|list| items(&pod["status"][list]))
}

impl Stall {
    pub fn read(pod: &Value) -> Option<Self> {
        let why = |status: &Value| Words::read(&status["state"]["waiting"]);
        let is_done = |status: &&Value| status["state"]["terminated"]["exitCode"] == 0;
        let is_awaited = |status: &Value| {
            ["ContainerCreating", "PodInitializing"].contains(&&*why(status).reason)
        };
        let unfinished = || statuses(pod).filter(|status| !is_done(status));

        let failed = unfinished().find(|status| why(status).is_of_start_error());
        let stalled = failed.or(unfinished().next().filter(|_| unfinished().all(is_awaited)))?;
        let ends = statuses(pod)
            .filter(is_done)
            .map(|status| &status["state"]["terminated"]["finishedAt"]);
        let times = ends.chain([&pod["status"]["startTime"]]);
        Some(Self {
            container: clip(stalled["name"].as_str()?, 63),
            since: times
                .filter_map(|time| Moment::deserialize(time).ok())
                .max()?,
            is_error: failed.is_some(),
            words: failed.map(why),
        })
    }
    /// Takes the pod's stall as it was last seen. A status does not say when an error began, and a long pull may
    /// end in one that passes. The first words stand, since the kubelet alternates between two.
    pub fn after(mut self, earlier: &Self, now: Moment) -> Self {
        let has_just_failed = self.is_error && !earlier.is_error;
        self.since = self
            .since
            .max(if has_just_failed { now } else { earlier.since });
        if (&earlier.container, earlier.is_error) == (&self.container, self.is_error) {
            self.words = earlier.words.clone().or(self.words);
        }
        self
    }
}

/// Ray's is the first container of the template, but a mesh may put its own before it. KubeRay gives it a port of this name.
pub fn has_run_ray(pod: &Value) -> bool {
    let containers = items(&pod["spec"]["containers"]);
    let is_rays =
        |container: &&Value| items(&container["ports"]).any(|port| port["name"] == "metrics");
    let name = &containers
        .into_iter()
        .find(is_rays)
        .unwrap_or(&pod["spec"]["containers"][0])["name"];
    let has_begun = |state: &Value| state["running"].is_object() || state["terminated"].is_object();
    let mut own = statuses(pod).filter(|status| status["name"] == *name);
    own.any(|status| has_begun(&status["state"]) || has_begun(&status["lastState"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const START: &str = "2026-01-01T10:00:00Z";

    fn pod(init: &Value, ray: &Value, sidecar: &Value) -> Value {
        json!({
            "spec": {"containers": [{"name": "ray"}, {"name": "logs"}]},
            "status": {
                "startTime": START,
                "initContainerStatuses": [{"name": "wait", "state": init}],
                "containerStatuses": [{"name": "logs", "state": sidecar}, {"name": "ray", "state": ray}],
            },
        })
    }

    fn waiting(reason: &str) -> Value {
        json!({"waiting": {"reason": reason}})
    }

    fn said(pod: &Value) -> String {
        let stall = Stall::read(pod)
            .map(|stall| format!("{} {} {}", stall.container, stall.since, stall.is_error));
        format!("{}, {}", stall.unwrap_or("none".into()), has_run_ray(pod))
    }

    #[test]
    fn an_init_container_that_runs_or_crashes_is_no_stall() {
        let later = waiting("PodInitializing");
        for init in [
            json!({"running": {}}),
            waiting("CrashLoopBackOff"),
            json!({"terminated": {"exitCode": 1}}),
        ] {
            assert_eq!(said(&pod(&init, &later, &later)), "none, false");
        }
        assert_eq!(
            said(&pod(&later, &later, &later)),
            format!("wait {START} false, false")
        );
    }

    #[test]
    fn an_error_counts_from_the_end_of_the_last_init_container() {
        let done = json!({"terminated": {"exitCode": 0, "finishedAt": "2026-01-01T11:00:00Z"}});
        let failed = waiting("CreateContainerConfigError");
        let running = json!({"running": {}});
        assert_eq!(
            said(&pod(&done, &failed, &running)),
            "ray 2026-01-01T11:00:00Z true, false"
        );
        assert_eq!(
            said(&pod(&done, &running, &failed)),
            "logs 2026-01-01T11:00:00Z true, true"
        );
    }

    #[test]
    fn an_error_after_a_long_pull_counts_from_when_it_began() {
        let done = json!({"terminated": {"exitCode": 0}});
        let stall = |reason| {
            Stall::read(&pod(&done, &waiting(reason), &waiting("ContainerCreating"))).unwrap()
        };
        let pulling = stall("ContainerCreating");
        let [first, second] =
            [12, 15].map(|minutes| pulling.since + std::time::Duration::from_mins(minutes));
        let failed = stall("ErrImagePull").after(&pulling, first);
        assert_eq!(failed.since, first);
        assert_eq!(stall("ImagePullBackOff").after(&failed, second), failed);
    }

    #[test]
    fn a_proxy_that_is_injected_first_is_not_taken_for_ray() {
        let (failed, running) = (waiting("ErrImagePull"), json!({"running": {}}));
        for (ray, proxy) in [(&running, &failed), (&failed, &running)] {
            let mut pod = pod(&json!({"terminated": {"exitCode": 0}}), ray, proxy);
            pod["spec"]["containers"] =
                json!([{"name": "logs"}, {"name": "ray", "ports": [{"name": "metrics"}]}]);
            assert_eq!(has_run_ray(&pod), *ray == running);
        }
    }

    #[test]
    fn ray_has_run_in_a_container_that_cannot_be_made_again() {
        let mut pod = pod(
            &json!({"terminated": {"exitCode": 0}}),
            &waiting("ErrImagePull"),
            &json!({"running": {}}),
        );
        pod["status"]["containerStatuses"][1]["lastState"] =
            json!({"terminated": {"exitCode": 137}});
        assert_eq!(said(&pod), format!("ray {START} true, true"));
    }
}
