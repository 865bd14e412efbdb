//! Quota is room too. Starts that each had a part of a ResourceQuota would wait for each other for
//! ever, so they get it in turn. Pure.
//!
//! Every cluster of a namespace goes through the same order, and so comes to the same verdicts.

mod applicant;

use std::time::Duration;

pub use self::applicant::{Account, Applicant, Books, Peer};
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;
use crate::model::time::Moment;

/// Work that never ends may hold what a start lacks. So it holds others back for this long at a
/// time, and then gives way for a while.
const COLLECTION: Duration = Duration::from_hours(1);
const PAUSE: Duration = Duration::from_mins(15);

/// Each names a limit, as `Books` does.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// There is quota for all of it, at the latest once others have yielded.
    Admitted,
    /// There is not, and it may keep a part.
    First(String),
    /// Others go before it. `until` is when that may change by itself.
    Behind {
        limit: String,
        until: Option<Moment>,
    },
    TooLarge {
        limit: String,
        needs: Quantity,
        hard: Quantity,
    },
}

/// The verdict for the applicant of that name. `lasting` is what services use.
pub fn verdict(
    name: &str,
    mut all: Vec<Applicant>,
    books: &Books,
    lasting: &Resources,
    now: Moment,
) -> Verdict {
    let gives_way = |one: &Applicant| one.gives_way(books, lasting, now);
    all.sort_by_cached_key(|one| (!one.is_committed, gives_way(one), one.rank()));
    let mut free = books.hard.clone();
    all.iter().for_each(|one| free.add(&one.holds, 1));
    free.subtract(&books.used, 1);
    let at_most = free.clone();

    // Those that wait and do not fit, each with what it lacks; and those that wait and do.
    let (mut short, mut admitted): (Vec<(&Applicant, String)>, Vec<&Applicant>) =
        (Vec::new(), Vec::new());
    let mut own = Verdict::Admitted;
    for one in &all {
        let holds_it_back = |(earlier, limit): &&(&Applicant, String)| {
            !gives_way(earlier) && earlier.outranks(one, now) && one.needs_any(limit)
        };
        let lacking = excess(&one.needs, &free).filter(|_| !one.has_turn);
        let verdict = if let Some(too_large) = one.too_large(books) {
            too_large
        } else if let Some((earlier, limit)) = short.iter().find(holds_it_back) {
            let could_start = excess(&one.needs, &at_most).is_none();
            Verdict::Behind {
                limit: limit.clone(),
                until: earlier.next_pause(now).filter(|_| could_start),
            }
        } else if let Some(limit) = lacking {
            let is_taken = admitted.iter().any(|other| other.needs_any(&limit));
            let is_first = !short.iter().any(|(_, theirs)| one.needs_any(theirs));
            match (one.since.is_some(), is_taken) {
                // It has all its pods, and only a lowered quota is against it.
                (false, false) => Verdict::Admitted,
                (true, false) if is_first => Verdict::First(limit),
                _ => Verdict::Behind { limit, until: None },
            }
        } else {
            free.subtract(&one.needs, 1);
            admitted.extend((one.needs != one.holds).then_some(one));
            Verdict::Admitted
        };
        if let Verdict::First(limit) | Verdict::Behind { limit, .. } = &verdict {
            short.push((one, limit.clone()));
        }
        if one.name == name {
            own = verdict;
        }
    }
    match own {
        // A later one that may pass it needs its part.
        Verdict::First(limit) if admitted.iter().any(|other| other.needs_any(&limit)) => {
            Verdict::Behind { limit, until: None }
        }
        own => own,
    }
}

/// A limit under which `wanted` is more than `room`.
pub fn excess(wanted: &Resources, room: &Resources) -> Option<String> {
    let mut amounts = wanted.0.iter();
    let (limit, _) = amounts.find(|(limit, amount)| **amount > room.get(limit))?;
    Some(limit.clone())
}

impl Applicant {
    fn needs_any(&self, limit: &str) -> bool {
        !self.needs.get(limit).is_zero()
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

    /// Whether it holds nobody back for now.
    fn gives_way(&self, books: &Books, lasting: &Resources, now: Moment) -> bool {
        let mut beside_services = self.needs.clone();
        beside_services.add(lasting, 1);
        let is_pausing = self.next_pause(now).is_some_and(|pause| pause <= now);
        self.is_stuck
            || is_pausing
            || (self.since.is_some() && excess(&beside_services, &books.hard).is_some())
    }

    /// When its next pause begins, or its present one began.
    fn next_pause(&self, now: Moment) -> Option<Moment> {
        let (since, cycle) = (self.since?, (COLLECTION + PAUSE).as_secs());
        let cycles = now.since(since).as_secs() / cycle;
        Some(since + Duration::from_secs(cycles * cycle) + COLLECTION)
    }
}
