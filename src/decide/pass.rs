//! The working state of one decision.

use std::sync::Arc;

use super::{Decision, Measure, Settings, Snapshot, Timers, Turn, Write, objects};
use crate::api::claim::{Claim, ClaimStatus, Note};
use crate::api::cluster::Cluster;
use crate::api::condition::{self, Standing};
use crate::api::pod::Pod;
use crate::api::policy::PolicySpec;
use crate::api::round::{Attempt, Round};
use crate::api::time::Moment;
use crate::names::{self, short_uid};

const HISTORY: usize = 12;

pub struct Pass<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster: &'a Cluster,
    pub policy: &'a PolicySpec,
    pub claim: &'a Claim,
    pub timers: Timers,
    pub now: Moment,
    /// The status as it will be stored.
    pub status: ClaimStatus,
    /// Templates and requests to create.
    pub creates: Vec<Write>,
    pub turn: Turn,
    pub keeps_turn: bool,
    events: Vec<Standing>,
    measures: Vec<(String, Measure)>,
    wake_at: Option<Moment>,
}

impl<'a> Pass<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        settings: &Settings,
        policy: &'a PolicySpec,
        claim: &'a Claim,
        opted_in_by: String,
        now: Moment,
    ) -> Self {
        let lineage = &snapshot.lineage;
        let status = ClaimStatus {
            opted_in_by,
            parent: lineage
                .parent()
                .map(|parent| format!("{}/{}", parent.kind, parent.meta.name)),
            role: lineage.role(),
            ..claim.stored().cloned().unwrap_or_default()
        };
        Self {
            snapshot,
            cluster: &lineage.cluster,
            policy,
            claim,
            timers: settings.timers,
            now,
            status,
            creates: Vec::new(),
            turn: Turn::None,
            keeps_turn: false,
            events: Vec::new(),
            measures: Vec::new(),
            wake_at: None,
        }
    }

    /// Whether `moment` has come. If not, the cluster is looked at again when it does.
    pub fn is_due(&mut self, moment: Moment) -> bool {
        if moment > self.now {
            self.wake_at = Some(self.wake_at.map_or(moment, |earlier| earlier.min(moment)));
        }
        moment <= self.now
    }

    pub fn is_first(&self) -> bool {
        self.claim.stored().is_none()
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
        self.snapshot.pods.iter().filter(|pod| pod.is_live())
    }

    /// Records an Event and a line of history.
    pub fn note(&mut self, standing: Standing) {
        let is_repeat = |event: &Standing| {
            event.reason == standing.reason && standing.message.contains(&event.message)
        };
        if !self.events.iter().any(is_repeat) {
            self.events.push(standing);
        }
    }

    pub fn measure(&mut self, round: &Round, measure: Measure) {
        self.measures.push((round.attempt.class.clone(), measure));
    }

    /// Rounds that `step` adds to the status come after the others.
    pub fn each_round(&mut self, mut step: impl FnMut(&mut Self, &mut Round)) {
        self.retain_rounds(|pass, round| {
            step(pass, round);
            true
        });
    }

    pub fn retain_rounds(&mut self, mut step: impl FnMut(&mut Self, &mut Round) -> bool) {
        let mut rounds = std::mem::take(&mut self.status.rounds);
        rounds.retain_mut(|round| step(self, round));
        rounds.append(&mut self.status.rounds);
        self.status.rounds = rounds;
    }

    pub fn new_round(&mut self, group: Option<String>) -> Round {
        self.status.last_round += 1;
        Round {
            id: format!(
                "{}-{}",
                short_uid(&self.claim.meta.uid),
                self.status.last_round
            ),
            group,
            opened_at: self.now,
            attempt: Attempt {
                number: 1,
                ..Attempt::default()
            },
            ..Round::default()
        }
    }

    pub fn new_request_name(&mut self) -> String {
        self.status.last_request += 1;
        let suffix = format!(
            "{}-{}",
            short_uid(&self.claim.meta.uid),
            self.status.last_request
        );
        names::child(&self.cluster.meta.name, &suffix)
    }

    /// Old requests go before new ones come, and both before `pod_writes`.
    pub fn finish(mut self, pod_writes: Vec<Write>) -> Decision {
        let presumed_absent = objects::unseen(self.snapshot, self.claim.stored(), &self.status);
        // A create whose reply was lost can still land after the check.
        let mut writes: Vec<Write> = presumed_absent
            .iter()
            .cloned()
            .map(Write::DeleteRequest)
            .collect();
        writes.extend(objects::delete_unused(self.snapshot, &self.status));
        writes.append(&mut self.creates);
        writes.extend(pod_writes);

        let history = &mut self.status.history;
        history.extend(self.events.iter().map(|event| Note {
            time: self.now,
            standing: event.clone(),
        }));
        history.drain(..history.len().saturating_sub(HISTORY));
        let conditions = &self.status.conditions;
        Decision {
            conditions: (!condition::agree(&self.cluster.conditions, conditions))
                .then(|| conditions.clone()),
            status: (self.claim.stored() != Some(&self.status)).then_some(self.status),
            needs_fresh_lineage: writes.iter().any(Write::is_destructive),
            writes,
            events: self.events,
            measures: self.measures,
            wake_at: self.wake_at,
            turn: self.turn,
            keeps_turn: self.keeps_turn,
            presumed_absent,
        }
    }
}
