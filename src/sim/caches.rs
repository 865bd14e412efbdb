//! raygate's view of one cluster. Each kind of object lags by itself.

use std::sync::Arc;

use fastrand::Rng;

use super::objects::Objects;

const KINDS: usize = 8;
const CLAIM: usize = 3;

#[derive(Clone)]
pub struct Caches {
    /// The objects after every change so far.
    versions: Vec<Arc<Objects>>,
    /// The version that each kind has reached.
    reached: [usize; KINDS],
}

impl Caches {
    pub fn new(objects: &Objects) -> Self {
        Self {
            versions: vec![Arc::new(objects.clone())],
            reached: [0; KINDS],
        }
    }

    pub fn record(&mut self, objects: &Objects) {
        assert!(
            self.versions.len() < 100_000,
            "the simulated world never comes to rest"
        );
        self.versions.push(Arc::new(objects.clone()));
    }

    pub fn newest(&self) -> &Objects {
        &self.versions[self.newest_version()]
    }

    pub fn newest_version(&self) -> usize {
        self.versions.len() - 1
    }

    /// The version that every kind has reached.
    pub fn oldest_reached(&self) -> Option<usize> {
        self.reached.into_iter().min()
    }

    pub fn catch_up(&mut self) {
        self.reached = [self.newest_version(); KINDS];
    }

    /// The same, and the claim may even go back in time.
    pub fn lag(&mut self, rng: &mut Rng) {
        self.fall_behind(rng);
        if rng.u8(..20) == 0 {
            self.reached[CLAIM] = rng.usize(..=self.newest_version());
        }
    }

    /// Each kind catches up, or not.
    pub fn fall_behind(&mut self, rng: &mut Rng) {
        let newest = self.newest_version();
        for reached in &mut self.reached {
            *reached = if rng.u8(..4) == 0 {
                rng.usize(*reached..=newest)
            } else {
                newest
            };
        }
    }

    pub fn view(&self) -> Objects {
        let [
            cluster,
            owner,
            policy,
            claim,
            pods,
            requests,
            templates,
            placeholders,
        ] = self.reached.map(|version| &self.versions[version]);
        Objects {
            cluster: cluster.cluster.clone(),
            owner: owner.owner.clone(),
            policy: policy.policy.clone(),
            claim: claim.claim.clone(),
            pods: pods.pods.clone(),
            requests: requests.requests.clone(),
            templates: templates.templates.clone(),
            placeholders: placeholders.placeholders.clone(),
            copies: placeholders.copies.clone(),
        }
    }
}
