//! Committed rounds get their room first. Of equally urgent others, those that fit go first, then those
//! that buy, and the rest collect room from the less urgent. One that is overdue does all three in its place.

use super::{Outcome, Walk};

use crate::schedule::order::are_rivals;
use crate::schedule::verdict::{Cause, Verdict};
use crate::schedule::want::{Footing, Want};

/// A round at its place in the order.
struct Turn<'a> {
    /// Among the wants.
    position: usize,
    want: &'a Want,
    /// Present once it has been placed, or has tried to buy.
    outcome: Option<Outcome>,
    /// Whether it lacks room, and later rounds of its urgency may go first.
    may_be_passed: bool,
}

impl<'a> Walk<'a> {
    /// Gives an outcome to each want that has none.
    pub(super) fn take_turns(
        &mut self,
        wants: &[&'a Want],
        order: &[usize],
        outcomes: &mut [Option<Outcome>],
    ) {
        let mut turns = Vec::new();
        for &position in order {
            let want = wants[position];
            if outcomes[position].is_some() {
                continue;
            }
            let outcome = want
                .is_committed()
                .then(|| self.place(want).unwrap_or_else(|| self.buy(want)));
            if want.is_committed() && !self.could_lose_a_race(want, outcome.as_ref()) {
                outcomes[position] = outcome;
                continue;
            }
            turns.push(Turn {
                position,
                want,
                outcome,
                may_be_passed: false,
            });
        }
        let level = |turn: &Turn| (turn.want.goes_last(), turn.want.rank.urgency);
        let mut levels = turns.chunk_by_mut(|a, b| level(a) == level(b)).peekable();
        while let Some(level) = levels.next() {
            self.take_level(level, levels.peek().is_some());
        }
        for turn in turns {
            outcomes[turn.position] = turn.outcome;
        }
    }

    /// An autoscaler answers in no order. So until it has answered for the rest, a round that is half
    /// way collects as it did before.
    fn could_lose_a_race(&mut self, want: &Want, outcome: Option<&Outcome>) -> bool {
        let Footing::HalfWay(since) = want.footing else {
            return false;
        };
        matches!(outcome, Some(Outcome::Go(Verdict::Buy(_)))) && !self.is_ignored(want, since)
    }

    /// Takes rounds of one urgency.
    fn take_level(&mut self, turns: &mut [Turn<'a>], has_lower: bool) {
        self.collecting.clear();
        for next in 0..turns.len() {
            let (earlier, rest) = turns.split_at_mut(next);
            self.take_first_turn(&mut rest[0], earlier);
        }
        for turn in turns.iter_mut() {
            self.let_buy(turn);
        }
        for turn in turns
            .iter_mut()
            .filter(|turn| has_lower && turn.may_be_passed)
        {
            self.let_collect(turn);
        }
    }

    fn take_first_turn(&mut self, turn: &mut Turn<'a>, earlier: &mut [Turn<'a>]) {
        let want = turn.want;
        if !want.is_committed() {
            let rests = (want.footing == Footing::Resting).then_some(Outcome::Held(Cause::Refused));
            turn.outcome = self.place(want).or(rests);
            if turn.outcome.is_some() {
                return;
            }
        }
        if !self.has_passed(want.overdue_at()) {
            turn.may_be_passed = true;
            return;
        }
        // Room is collected against later rounds only, so its earlier rivals buy first.
        if earlier.iter().any(|other| other.may_be_passed) && self.prospect(want, true).is_some() {
            for other in earlier {
                if other.outcome.is_none() && are_rivals(self.survey, other.want, want) {
                    self.let_buy(other);
                }
            }
        }
        self.let_buy(turn);
        self.let_collect(turn);
    }

    fn let_buy(&mut self, turn: &mut Turn<'a>) {
        turn.outcome.get_or_insert_with(|| self.buy(turn.want));
    }

    fn let_collect(&mut self, turn: &mut Turn<'a>) {
        turn.outcome = turn
            .outcome
            .take()
            .map(|bought| self.collect(turn.want, bought));
    }
}
