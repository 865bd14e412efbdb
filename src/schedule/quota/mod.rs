//! Quota is room too. Starts that each had a part of a ResourceQuota would wait for each other for
//! ever, so they get it in turn. Pure.
//!
//! Every cluster of a namespace goes through the same order, and so comes to the same verdicts.

mod applicant;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::applicant::{Account, Applicant, Books, Peer};
use crate::model::quantity::Quantity;
use crate::model::quota::Hindrance;
use crate::model::resources::Resources;
use crate::model::time::Moment;
use crate::names::digest;

/// A start may never get the rest of its quota, or its nodes. So it holds others back for this long
/// at a time, and then gives way for a while.
const COLLECTION: Duration = Duration::from_hours(1);
const PAUSE: Duration = Duration::from_mins(15);

/// Each names a limit, as `Books` does.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// There is quota for all of it, at the latest once others have yielded.
    Admitted,
    /// There is not, and it may keep a part.
    First(String),
    /// Others go before it.
    Behind(String),
    TooLarge {
        limit: String,
        needs: Quantity,
        hard: Quantity,
    },
}

/// The verdict for the applicant of that name, and when it may improve by itself. `lasting` is what services and ended jobs use.
pub fn verdict(
    name: &str,
    mut all: Vec<Applicant>,
    books: &Books,
    lasting: &Resources,
    now: Moment,
) -> (Verdict, Option<Moment>) {
    let gives_way = |one: &Applicant| one.is_in_pause(now) || one.cannot_start(books, lasting, now);
    // Nobody gives pods up for one that is stuck.
    let waits_in_vain = |one: &Applicant| one.hindrance.is_stuck && one.since.is_some();
    all.sort_by_cached_key(|one| {
        (
            !one.is_committed,
            gives_way(one),
            waits_in_vain(one),
            one.lot(now),
            one.rank(),
        )
    });
    // Those behind it let others pass too. Otherwise several could take turns at holding a small one back for ever.
    let only_pauses = |one: &&Applicant| {
        one.since.is_some() && one.is_in_pause(now) && !one.cannot_start(books, lasting, now)
    };
    let pausing: Vec<&Applicant> = all.iter().filter(only_pauses).collect();
    let lets_pass = |one: &Applicant, limit: &str| {
        let is_before_it = |first: &&Applicant| first.needs_any(limit) && first.rank() < one.rank();
        gives_way(one) || pausing.iter().any(is_before_it)
    };
    let mut free = books.hard.clone();
    for one in &all {
        free.add(&one.holds, 1);
    }
    free.subtract(&books.used, 1);
    let at_most = free.clone();

    // Those that wait and do not fit, each with what it lacks; and those that wait and do.
    let (mut short, mut admitted): (Vec<(&Applicant, String)>, Vec<&Applicant>) =
        (Vec::new(), Vec::new());
    let (mut own, mut changes_at) = (Verdict::Admitted, None);
    for (position, one) in all.iter().enumerate() {
        let holds_it_back = |(earlier, limit): &&(&Applicant, String)| {
            earlier.outranks(one, now) && one.needs_any(limit) && !lets_pass(earlier, limit)
        };
        let lacking = excess(&one.needs, &free).filter(|_| !one.has_turn);
        let verdict = if let Some(too_large) = one.too_large(books) {
            too_large
        } else if let Some((_, limit)) = short.iter().find(holds_it_back) {
            Verdict::Behind(limit.clone())
        } else if let Some(limit) = one.would_snatch(&admitted) {
            Verdict::Behind(limit)
        } else if let Some(limit) = lacking {
            let is_taken = admitted.iter().any(|other| other.needs_any(&limit));
            let is_first = !short.iter().any(|(_, theirs)| one.needs_any(theirs));
            match (one.since.is_some(), is_taken) {
                // It has all its pods, and only a lowered quota is against it.
                (false, false) => Verdict::Admitted,
                (true, false) if is_first => Verdict::First(limit),
                _ => Verdict::Behind(limit),
            }
        } else {
            free.subtract(&one.needs, 1);
            admitted.extend((one.needs != one.holds).then_some(one));
            Verdict::Admitted
        };
        if let Verdict::First(limit) | Verdict::Behind(limit) = &verdict {
            short.push((one, limit.clone()));
        }
        if one.name == name {
            let could_start = verdict != Verdict::Admitted
                && !one.hindrance.is_stuck
                && excess(&one.needs, &at_most).is_none();
            // It may gain when an earlier one pauses, or when its own pause ends.
            let in_question = all[..=position]
                .iter()
                .filter(|other| could_start && position > 0 && !other.is_committed);
            changes_at = in_question.map(|other| other.next_change(now)).min();
            own = verdict;
        }
    }
    let own = match own {
        // A later one that may pass it needs its part.
        Verdict::First(limit) if admitted.iter().any(|other| other.needs_any(&limit)) => {
            Verdict::Behind(limit)
        }
        own => own,
    };
    (own, changes_at)
}

/// A limit under which `wanted` is more than `room`.
pub fn excess(wanted: &Resources, room: &Resources) -> Option<String> {
    let mut amounts = wanted.0.iter();
    let (limit, _) = amounts.find(|(limit, amount)| **amount > room.get(limit))?;
    Some(limit.clone())
}

/// Until when a start goes last that has waited for nodes `since` then, and now gives its pods up.
/// The longer it has tried, the longer: otherwise a few that never fit could pass the quota round among themselves.
pub fn pause_after(hindrance: Hindrance, since: Option<Moment>, now: Moment) -> Option<Moment> {
    let tried_for = since.map(|since| now.since(since)).unwrap_or_default();
    // Without its pods, raygate may not see that one that is stuck has been mended.
    let has_had_its_chance = hindrance.is_stuck || tried_for >= COLLECTION;
    hindrance
        .paused_until
        .max(has_had_its_chance.then(|| now + tried_for.max(COLLECTION)))
}

impl Applicant {
    fn needs_any(&self, limit: &str) -> bool {
        !self.needs.get(limit).is_zero() || self.may_take.0.contains_key(limit)
    }

    /// KubeRay makes all the pods that it can, and not only the minimum that was counted.
    fn would_snatch(&self, admitted: &[&Self]) -> Option<String> {
        let mut limits = self.may_take.0.keys();
        limits
            .find(|limit| admitted.iter().any(|earlier| earlier.needs_any(limit)))
            .cloned()
    }

    fn too_large(&self, books: &Books) -> Option<Verdict> {
        let mut whole = self.needs.clone();
        whole.add(&self.keeps, 1);
        let limit = excess(&whole, &books.hard).filter(|_| self.since.is_some())?;
        Some(Verdict::TooLarge {
            needs: whole.get(&limit),
            hard: books.hard.get(&limit),
            limit,
        })
    }

    /// Whether a later applicant must not pass it.
    fn outranks(&self, later: &Self, now: Moment) -> bool {
        let is_overdue = self.overdue_at.is_some_and(|at| at <= now);
        self.since.is_some()
            && (self.priority > later.priority || (self.priority == later.priority && is_overdue))
    }

    fn is_in_pause(&self, now: Moment) -> bool {
        self.next_pause(now) <= now
    }

    /// Whether quota would not start it, for all that is known.
    fn cannot_start(&self, books: &Books, lasting: &Resources, now: Moment) -> bool {
        let mut beside_services = self.needs.clone();
        beside_services.add(lasting, 1);
        let Hindrance {
            is_stuck,
            paused_until,
        } = self.hindrance;
        is_stuck
            || paused_until.is_some_and(|until| now < until)
            || (self.since.is_some() && excess(&beside_services, &books.hard).is_some())
    }

    /// Those that were created together pause together. Each time they do so in another order.
    fn lot(&self, now: Moment) -> Option<String> {
        self.is_in_pause(now)
            .then(|| digest(&(&self.name, self.next_pause(now))))
    }

    /// When its next pause begins, or its present one began.
    fn next_pause(&self, now: Moment) -> Moment {
        let cycle = (COLLECTION + PAUSE).as_secs();
        let cycles = now.since(self.created).as_secs() / cycle;
        self.created + Duration::from_secs(cycles * cycle) + COLLECTION
    }

    /// When a pause next begins or ends.
    fn next_change(&self, now: Moment) -> Moment {
        let pause = self.next_pause(now);
        let next = if now < pause { pause } else { pause + PAUSE };
        let in_the_queue = self.hindrance.paused_until.filter(|until| now < *until);
        in_the_queue.map_or(next, |until| until.min(next))
    }
}
