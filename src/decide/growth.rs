//! Growth rounds: each worker group's new and replacement pods, apart from every other group's.

use std::sync::Arc;

use super::attempt::{self, Outcome};
use super::census::{Census, Replica};
use super::{Pass, classes, release, start};
use crate::api::cluster::Group;
use crate::api::condition::Reason;
use crate::api::lineage::Service;
use crate::api::pod::Pod;
use crate::api::policy::ScaleUp;
use crate::api::round::{AskState, Round};

/// Further scale-ups of a group wait for one of these, so that its requests stay few.
const MAX_WAITING_ROUNDS: usize = 8;

/// Workers exit after a minute without a head, so a new one cannot wait for a request.
pub fn replacement_head<'a>(pass: &Pass<'a>, census: &mut Census<'a>) -> Vec<&'a Arc<Pod>> {
    if let Some(head) = census.groups.first_mut() {
        head.waiting.clear();
    }
    let seats = pass.status.seats();
    pass.live_pods()
        .filter(|pod| pod.group.is_none() && pod.is_held(&seats) && !census.discarded.contains(pod))
        .collect()
}

/// Returns the pods that go without a request.
pub fn hold<'a>(pass: &mut Pass<'a>, census: &mut Census<'a>) -> Vec<&'a Arc<Pod>> {
    let upgrading = pass
        .snapshot
        .lineage
        .service()
        .is_some_and(Service::is_upgrading_incrementally);
    if pass.policy.scale_up == ScaleUp::Bypass && !upgrading {
        pass.status.rounds.retain(|round| !round.is_waiting());
        return census
            .groups
            .iter_mut()
            .flat_map(|count| std::mem::take(&mut count.waiting))
            .flatten()
            .collect();
    }
    let cluster = pass.cluster;
    pass.status.rounds.retain(|round| {
        !round.is_waiting()
            || cluster
                .group(round.group.as_deref())
                .is_some_and(|g| g.name.is_some())
    });
    for index in 1..census.groups.len() {
        let count = &mut census.groups[index];
        let (group, complete, waiting) = (
            count.group,
            count.complete,
            std::mem::take(&mut count.waiting),
        );
        census.groups[index].waiting = hold_group(pass, census, group, complete, waiting);
    }
    Vec::new()
}

/// Shares the replicas out among the group's rounds, oldest first, and returns those in no round yet.
fn hold_group<'a>(
    pass: &mut Pass<'a>,
    census: &Census<'a>,
    group: &Group,
    complete: bool,
    mut waiting: Vec<Replica<'a>>,
) -> Vec<Replica<'a>> {
    let is_ours = |round: &Round| round.is_waiting() && round.group == group.name;
    let mut shares: Vec<Vec<Replica>> = Vec::new();
    for round in pass.status.rounds.iter().filter(|round| is_ours(round)) {
        let mut room = round.size() as usize;
        let fitting = waiting.iter().take_while(|replica| {
            room.checked_sub(replica.len())
                .inspect(|left| room = *left)
                .is_some()
        });
        let taken = fitting.count();
        shares.push(waiting.drain(..taken).collect());
    }

    let rounds = || pass.status.rounds.iter().filter(|round| is_ours(round));
    let idle = rounds().position(|round| round.attempt.began_at.is_none());
    let starved = shares
        .iter()
        .position(Vec::is_empty)
        .filter(|_| !waiting.is_empty());
    let sold_out = rounds().any(|round| {
        round.attempt.refusals > 0 || round.requests.iter().any(|a| a.state == AskState::Refused)
    });
    if let Some(position) = idle.or(starved) {
        shares[position].append(&mut waiting);
    } else if !sold_out && shares.len() < MAX_WAITING_ROUNDS && is_collected(pass, &waiting) {
        let round = pass.new_round(group.name.clone());
        pass.status.rounds.push(round);
        shares.push(std::mem::take(&mut waiting));
    }

    let mut shares = shares.into_iter();
    pass.retain_rounds(|pass, round| {
        !is_ours(round)
            || step(
                pass,
                round,
                census,
                group,
                complete,
                shares.next().unwrap_or_default(),
            )
    });
    waiting
}

/// Ray's autoscaler scales up in a series of small patches, which should become one request.
fn is_collected(pass: &mut Pass, waiting: &[Replica]) -> bool {
    let created = || waiting.iter().flatten().map(|pod| pod.meta.created);
    let (Some(oldest), Some(newest)) = (created().min(), created().max()) else {
        return false;
    };
    let collect = pass.timers.collect;
    pass.is_due((newest + collect).min(oldest + collect * 5))
}

/// Returns whether the round stays open.
fn step<'a>(
    pass: &mut Pass<'a>,
    round: &mut Round,
    census: &Census<'a>,
    group: &Group,
    complete: bool,
    mut replicas: Vec<Replica<'a>>,
) -> bool {
    classes::notice_edit(pass, round, &group.template.digest);
    if replicas.len() > 1
        && round
            .requests
            .iter()
            .any(|ask| ask.state == AskState::Refused)
    {
        replicas.truncate(replicas.len() / 2);
        round.attempt.refusals = round.attempt.refusals.max(1);
        start::replan(round, census.parts(&replicas));
    }

    let present = census.parts(&replicas);
    let fits = present.iter().all(|have| {
        round
            .shapes
            .iter()
            .any(|part| part.id == have.id && part.count >= have.count)
    });
    let is_short = replicas.is_empty() || (fits && present != round.shapes);
    // Ray's autoscaler recycles pods that wait, and the request should outlive that.
    let in_dip = is_short
        && !{
            let since = *round.short_since.get_or_insert(pass.now);
            pass.is_due(since + pass.timers.dip)
        };
    if !in_dip && replicas.is_empty() {
        let why = start::absent_pods(pass, census, round.short_since.unwrap_or(pass.now));
        attempt::pause(round, &why);
        // The pods of a failed attempt may be slow to come back, and must not find the counters reset.
        return !complete && round.attempt.number > 1;
    }
    if !in_dip {
        round.short_since = None;
        start::replan(round, present);
    }

    match attempt::advance(pass, round, !in_dip) {
        Outcome::Granted(class) if !replicas.is_empty() => {
            round.standing = Reason::Granted.says(format!(
                "Class {} granted room for {} more.",
                class.name,
                round.needs()
            ));
            release::choose(pass, round, census, &replicas, Some(class));
        }
        Outcome::Abandoned if !replicas.is_empty() => {
            release::choose(pass, round, census, &replicas, None)
        }
        _ => {}
    }
    true
}
