//! Blocks until something holds in a lane.

use super::*;

const POLL: Duration = Duration::from_millis(40);

impl Lane {
    #[track_caller]
    pub fn find<T>(&self, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
        let limit = Duration::from_secs(if has_real_programs() { 240 } else { 75 });
        let began = std::time::Instant::now();
        loop {
            if let Some(found) = probe() {
                return found;
            }
            assert!(
                began.elapsed() < limit,
                "{} timed out waiting until {what}",
                self.name
            );
            std::thread::sleep(POLL);
        }
    }

    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.find(what, || holds().then_some(()));
    }

    /// Waits for a condition of a RayCluster to have a reason, and returns its message.
    #[track_caller]
    pub fn reason(&self, cluster: &str, condition: &str, reason: &str) -> String {
        self.find(&format!("{cluster} has {condition}/{reason}"), || {
            let found = self.get(CLUSTERS, cluster).condition(condition).clone();
            (found["reason"] == reason).then(|| found["message"].text().to_owned())
        })
    }

    /// Waits until a start has been refused or is queued, and returns the message.
    #[track_caller]
    pub fn held(&self, cluster: &str) -> String {
        self.find(&format!("{cluster} waits for room"), || {
            let found = self.get(CLUSTERS, cluster).condition(GRANTED).clone();
            ["NoCapacity", "Queued"]
                .contains(&found["reason"].text())
                .then(|| found["message"].text().to_owned())
        })
    }

    /// Waits until a cluster has exactly `count` pods, all running, and raygate agrees.
    #[track_caller]
    pub fn running(&self, cluster: &str, count: usize) -> Vec<Value> {
        self.find(&format!("{cluster} runs {count} pods"), || {
            let (pods, object) = (self.pods(cluster), self.get(CLUSTERS, cluster));
            let agrees = object.holds(GRANTED)
                && object.holds(PLACED)
                && !object.holds(SCALE_UP)
                && self.status(cluster)["phase"] == "Running";
            (agrees && pods.len() == count && pods.iter().all(|pod| pod.holds("Ready")))
                .then_some(pods)
        })
    }

    /// Waits until the requests that exist have these sizes, in any order. Returns them smallest first.
    #[track_caller]
    pub fn requests(&self, wanted: &[u64]) -> Vec<Value> {
        self.find(&format!("the requests have the sizes {wanted:?}"), || {
            let (mut requests, mut wanted) = (self.all(REQUESTS), wanted.to_vec());
            requests.sort_by_key(size);
            wanted.sort_unstable();
            (sizes(&requests) == wanted).then_some(requests)
        })
    }

    #[track_caller]
    pub fn nothing_is_asked(&self) {
        self.until("no request or template is left", || {
            self.all(REQUESTS).is_empty() && self.all(TEMPLATES).is_empty()
        });
    }

    /// The Events of an object that raygate wrote, as `Reason: message`.
    pub fn events(&self, name: &str) -> Vec<String> {
        let events = self
            .created("events")
            .into_iter()
            .filter(|event| event["involvedObject"]["name"] == name);
        events
            .map(|event| format!("{}: {}", event["reason"].text(), event["message"].text()))
            .collect()
    }

    #[track_caller]
    pub fn event(&self, name: &str, reason: &str) -> String {
        self.find(&format!("{name} has the Event {reason}"), || {
            self.events(name)
                .into_iter()
                .find(|e| e.starts_with(reason))
        })
    }

    /// Makes raygate look at every cluster of the lane again, and returns once it has taken a later cluster
    /// from creation to its conditions. What has not happened by then is not about to.
    pub fn settle(&self) {
        let number = self.sentinels.replace(self.sentinels.get() + 1);
        self.edit_namespace(&json!({"metadata": {"labels": {"settled": number.to_string()}}}));
        let name = format!("sentinel-{number}");
        self.apply(cluster(&name, &[]).with("/spec/suspend", true));
        self.reason(&name, GRANTED, "Suspended");
        self.delete(CLUSTERS, &name);
    }

    /// Asserts that raygate writes nothing while `meanwhile` runs, or on its account.
    #[track_caller]
    pub fn is_quiet(&self, meanwhile: impl FnOnce()) {
        let writes = || {
            let mut writes = self.writes();
            writes.retain(|write| !write.name.starts_with("sentinel-"));
            writes
        };
        self.settle();
        let before = writes().len();
        meanwhile();
        self.settle();
        assert_eq!(writes()[before..], []);
    }

    /// Takes `gpus` of the pool's eight with a cluster named `hog`.
    pub fn occupy_gpus(&self, gpus: usize) {
        self.apply(cluster("hog", &[gpu("g", gpus as u64)]));
        self.running("hog", gpus + 1);
        self.nothing_is_asked();
    }
}
