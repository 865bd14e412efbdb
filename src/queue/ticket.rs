//! A want, with what the queue has noted about it.

use super::bid::{Phase, Refusal, Want};
use super::ceilings::Ceiling;
use super::standing::{Permit, Prospect, Standing};
use crate::model::meta::Key;
use crate::model::time::Moment;

#[derive(Clone, Debug)]
pub struct Ticket {
    pub want: Want,
    pub notes: Notes,
}

#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub standing: Option<Standing>,
    /// From when it is given until the round is refused or stops asking.
    pub turn: Option<Turn>,
    pub last_turn: Option<Turn>,
    /// It has waited for room, so there is a shortage.
    pub has_waited: bool,
    /// Since when only something that is about to end has kept it from its turn.
    pub held_up_since: Option<Moment>,
    pub lesson: Option<Lesson>,
    pub held_back: Option<HeldBack>,
    /// A later round has passed it, since no departure would make it fit.
    pub is_passed_as_futile: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub given_at: Moment,
    pub prospect: Prospect,
    /// Only its backoff has brought it on.
    pub is_probe: bool,
    pub is_used: bool,
}

/// It would ask, and room is being collected for an earlier round.
#[derive(Clone, Debug)]
pub struct HeldBack {
    /// That round's question.
    pub behind: String,
    pub since: Moment,
    /// It has been held back that long by rounds that gave way, one after the other.
    pub is_continued: bool,
}

/// What its latest refusal has shown.
#[derive(Clone, Debug)]
pub struct Lesson {
    pub refusal: Refusal,
    pub learnt_at: Moment,
    /// One for each of the refusal's demands.
    pub ceilings: Vec<Ceiling>,
}

impl Ticket {
    /// Takes over the notes of the ticket in `old` that asks the same question.
    pub fn renew(want: Want, old: &mut Vec<Self>) -> Self {
        let same = old
            .iter()
            .position(|ticket| ticket.want.question == want.question);
        let Some(Self {
            want: before,
            mut notes,
        }) = same.map(|position| old.swap_remove(position))
        else {
            return Self {
                want,
                notes: Notes::default(),
            };
        };
        let asked_at = |want: &Want| want.refusal().map(|refusal| refusal.asked_at);
        let is_asking = matches!(want.phase, Phase::Asking(_));
        if is_asking {
            notes.turn = notes.turn.map(|turn| Turn {
                is_used: true,
                ..turn
            });
        } else if want.is_spare
            || asked_at(&want) != asked_at(&before)
            || notes.turn.is_some_and(|turn| turn.is_used)
        {
            notes.turn = None;
        }
        notes.is_passed_as_futile &= !want.gives_way() && asked_at(&want) == asked_at(&before);

        // The cluster may decide again before the next sweep, and a turn is good only once.
        if let Some(standing) = &mut notes.standing {
            standing.permit = match standing.permit {
                Permit::Turn(_) if is_asking => Permit::GoOn,
                Permit::Turn(_) | Permit::GoOn if !is_asking && notes.turn.is_none() => {
                    Permit::Wait
                }
                permit => permit,
            };
        }
        Self { want, notes }
    }
}

/// A ticket during a sweep.
pub struct Contender<'a> {
    pub cluster: &'a Key,
    pub want: &'a Want,
    pub notes: &'a mut Notes,
}

impl Contender<'_> {
    /// Since when it has awaited an answer, or had a turn that it has yet to use.
    pub fn asking_since(&self) -> Option<Moment> {
        match self.want.phase {
            Phase::Asking(since) => Some(since),
            _ => self.notes.turn.map(|turn| turn.given_at),
        }
    }

    pub fn has_waited(&self) -> bool {
        self.notes.has_waited || self.want.was_refused
    }

    /// Whether it should not ask while a rival does.
    pub fn is_careful(&self) -> bool {
        self.has_waited() || self.want.comes_in_parts
    }

    /// Whether others should wait for its answer.
    pub fn is_hopeful(&self) -> bool {
        !self.want.gives_way() && !self.notes.turn.is_some_and(|turn| turn.is_probe)
    }
}
