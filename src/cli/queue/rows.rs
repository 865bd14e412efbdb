//! The queue, as far as the claims and pods that the user may read show it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::claim::{Snapshot, rank};
use crate::ledger::Ledger;
use crate::model::claim::{Claim, Phase, State};
use crate::model::meta::Key;
use crate::model::pod_set::{Needs, PodSet, contested, pod_sets, priority};
use crate::model::priority::Priorities;
use crate::model::quantity::Quantity;
use crate::model::quota::QuotaWait;
use crate::model::reason::Reason;
use crate::model::round::WaitingRound;
use crate::model::terms::Terms;
use crate::model::time::Moment;
use crate::provision::labelled;
use crate::schedule::quota::Account;
use crate::schedule::{Demand, Footing, Place, Rank, Want, Way, sets_of_rivals};

#[derive(Serialize)]
pub struct Rivals {
    /// The resources and node labels that they have asked for.
    pub wanted: String,
    pub clusters: Vec<Row>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub name: String,
    /// The worker group of a scale-up.
    pub group: Option<String>,
    /// `Running`, the reason for its wait, or why its pods do no work.
    pub state: String,
    pub place: Option<String>,
    pub accelerators: u32,
    /// As in `2x8`: two pods of eight accelerators.
    pub shape: String,
    pub priority: i64,
    pub waiting_since: Option<Moment>,
    pub running_since: Option<Moment>,
    /// The nodes that are being kept for it.
    pub collecting: Vec<String>,
    pub class: Option<String>,
    #[serde(skip)]
    line: Line,
    /// Its pods with accelerators, and its rank.
    #[serde(skip)]
    want: Want,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Line {
    Running,
    Queue,
    /// It waits for quota or for something else, and is in the queue only once it has that.
    Outside,
}

impl Row {
    fn running(snapshot: &Snapshot, pods: &[PodSet]) -> Self {
        let cluster = &snapshot.lineage.cluster.meta;
        Self {
            namespace: cluster.namespace.clone(),
            name: cluster.name.clone(),
            group: None,
            state: "Running".to_owned(),
            place: None,
            accelerators: Needs::of(pods).resources.accelerators().whole(),
            priority: priority(pods),
            shape: shape(pods),
            running_since: None,
            collecting: Vec::new(),
            waiting_since: None,
            class: None,
            line: Line::Running,
            want: Want {
                cluster: Key::of(cluster),
                footing: Footing::Committed,
                ways: vec![Way {
                    demands: contested(pods)
                        .map(|set| Demand {
                            arrived: set.count,
                            ..Demand::new(set, "", Vec::new())
                        })
                        .collect(),
                    ..Way::default()
                }],
                overtake_for: Terms::default().overtake_for,
                ..Want::default()
            },
        }
    }

    fn waiting(snapshot: &Snapshot, round: &WaitingRound, rank: Rank) -> Self {
        let (attempt, is_asking) = (&round.attempts.current, round.asking().is_some());
        let place = round.attempts.place.filter(|_| is_asking);
        Self {
            group: round.group.clone(),
            state: round.why.reason.to_string(),
            place: place.map(|place| Place::new(place).to_string()),
            waiting_since: Some(round.opened_at),
            collecting: round.attempts.collecting.clone(),
            class: Some(labelled(&attempt.class, attempt.label.as_ref())),
            line: if is_asking {
                Line::Queue
            } else {
                Line::Outside
            },
            ..Self::running(snapshot, &round.pod_sets)
        }
        .ranked(rank, round.opened_at)
    }

    fn ranked(mut self, rank: Rank, opened_at: Moment) -> Self {
        self.want = Want {
            rank,
            opened_at,
            footing: Footing::Waiting,
            ..self.want
        };
        for demand in self
            .want
            .ways
            .iter_mut()
            .flat_map(|way| &mut way.demands)
            .filter(|_| self.line == Line::Queue)
        {
            demand.arrived = 0;
        }
        self
    }
}

/// Its pods are as their templates have them, since it may have none.
fn waiting_for_quota(snapshot: &Snapshot, state: &State, wait: &QuotaWait) -> Row {
    let cluster = &snapshot.lineage.cluster;
    let account = Account {
        cluster,
        state,
        pods: &snapshot.pods,
        report: None,
        is_service: false,
    };
    let rank = Rank {
        urgency: Reverse((false, wait.priority)),
        age: (
            state.queued_at.unwrap_or(cluster.meta.created),
            Moment::default(),
        ),
    };
    Row {
        state: "WaitingForQuota".to_owned(),
        priority: wait.priority,
        waiting_since: Some(wait.since),
        line: Line::Outside,
        ..Row::running(snapshot, &account.pod_sets(&Priorities::default()))
    }
    .ranked(rank, Moment::default())
}

fn rows_of(snapshot: &Snapshot) -> Vec<Row> {
    let Some(status) = snapshot.claim.as_deref().and_then(Claim::stored) else {
        return Vec::new();
    };
    let on_nodes = snapshot.pods.iter().filter(|pod| pod.takes_room());
    let running = pod_sets(on_nodes.map(|pod| (&*pod.footprint.id, pod.shape(), 1)));
    let for_quota = status
        .state
        .quota
        .as_ref()
        .filter(|_| status.report.phase != Phase::Inactive)
        .map(|wait| waiting_for_quota(snapshot, &status.state, wait));
    let has_pods = for_quota.is_none();
    let waiting = status
        .state
        .waiting
        .iter()
        .filter(|_| has_pods)
        .map(|round| {
            let rank = rank(round, &status.state, &snapshot.lineage.cluster);
            Row::waiting(snapshot, round, rank)
        });
    let reason = &status.report.summary.reason;
    let mut at_work = Row::running(snapshot, &running);
    if *reason == Reason::JobEnded
        || (*reason == Reason::CannotRun && status.report.phase == Phase::Placing)
    {
        at_work.state = reason.to_string();
    } else {
        at_work.running_since = snapshot.live_pods().filter_map(|pod| pod.started).min();
    }
    let mut rows: Vec<Row> = [at_work]
        .into_iter()
        .chain(waiting)
        .chain(for_quota)
        .collect();
    rows.retain(|row| !row.want.ways[0].demands.is_empty());
    rows
}

/// With `sees_all` the places are counted here. Otherwise they are those that the claims record.
pub fn sets(clusters: &[Snapshot], ledger: &Ledger, sees_all: bool, now: Moment) -> Vec<Rivals> {
    let rows: Vec<Row> = clusters.iter().flat_map(rows_of).collect();
    let wants: Vec<&Want> = rows.iter().map(|row| &row.want).collect();
    let finish = |positions: Vec<usize>| {
        let mut clusters: Vec<Row> = positions
            .into_iter()
            .map(|position| rows[position].clone())
            .collect();
        clusters.sort_by_key(|row| row.line);
        let queued = clusters
            .iter_mut()
            .filter(|row| sees_all && row.line == Line::Queue);
        for (row, place) in queued.zip(1u32..) {
            row.place = Some(place.to_string());
        }
        let stakes = clusters.iter().flat_map(|row| &row.want.ways[0].demands);
        let wanted: BTreeSet<String> = stakes.map(describe).collect();
        Rivals {
            wanted: Vec::from_iter(wanted).join("; "),
            clusters,
        }
    };
    sets_of_rivals(ledger, &wants, now)
        .into_iter()
        .map(finish)
        .collect()
}

fn shape(pods: &[PodSet]) -> String {
    let mut by_size: BTreeMap<Quantity, u32> = BTreeMap::new();
    for set in contested(pods) {
        *by_size
            .entry(set.shape.amount_of(set.shape.scarcest_resource()))
            .or_default() += set.count;
    }
    let parts = by_size
        .iter()
        .rev()
        .map(|(each, count)| format!("{count}x{each}"));
    parts.collect::<Vec<_>>().join("+")
}

fn describe(demand: &Demand) -> String {
    let resource = demand.shape.scarcest_resource();
    let labels = demand.shape.required_labels().into_iter();
    let labels: Vec<String> = labels
        .map(|(key, values)| format!("{key}={}", values.join("|")))
        .collect();
    if labels.is_empty() {
        resource.to_owned()
    } else {
        format!("{resource} on {}", labels.join(","))
    }
}
