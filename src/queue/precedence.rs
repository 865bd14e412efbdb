//! What the rounds that have been looked at mean for a later one. Rounds that contend for the same
//! nodes stand in one line, and a round looks at every line that is a rival of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::bid::{Demand, Want};
use super::rivals::Rivalry;

pub struct Precedence<'a> {
    wants: Vec<&'a Want>,
    /// The line of each want.
    line_of: Vec<usize>,
    lines: Vec<Line<'a>>,
}

/// The numbers are positions of wants, in the queue's order.
#[derive(Default)]
pub struct Line<'a> {
    rivals: Vec<usize>,
    size: usize,
    /// How many of its rounds, early or late, do not give way.
    pub not_giving_way: usize,
    /// How many of its rounds, early or late, await an answer that is worth waiting for.
    pub asking: usize,
    /// How many of them have placeholders that await one.
    pub reserving: usize,
    pub ahead: u32,
    /// How many rounds are ahead in any rival line, and the latest of them. One may stand in several.
    pub rivals_ahead: u32,
    latest_rival: &'a str,
    /// Of those ahead, how many do not give way.
    pub standing_firm: u32,
    /// The namespaces of those ahead that should have their answer before another asks.
    pub taking_turns: BTreeSet<&'a str>,
    /// The first that lower priorities must not pass, and the first that nobody must.
    first_firm: Option<usize>,
    first_overdue: Option<usize>,
    pub paused: Vec<usize>,
    pub futile: Vec<usize>,
}

impl<'a> Precedence<'a> {
    pub fn new(wants: Vec<&'a Want>, rivalry: &mut Rivalry<'a>) -> Self {
        let mut known: BTreeMap<Vec<&str>, usize> = BTreeMap::new();
        let mut stakes: Vec<Vec<&Demand>> = Vec::new();
        let mut line_of = Vec::new();
        for want in &wants {
            let mut territories: Vec<&str> =
                want.contested().map(|demand| &*demand.territory).collect();
            territories.dedup();
            line_of.push(*known.entry(territories).or_insert_with(|| {
                stakes.push(want.contested().collect());
                stakes.len() - 1
            }));
        }
        let line = |own: &Vec<&'a Demand>| Line {
            rivals: (0..stakes.len())
                .filter(|other| rivalry.any(own, &stakes[*other]))
                .collect(),
            ..Line::default()
        };
        let mut lines: Vec<Line> = stakes.iter().map(line).collect();
        for (want, line) in wants.iter().zip(&line_of) {
            lines[*line].size += 1;
            lines[*line].not_giving_way += usize::from(!want.gives_way());
        }
        Self {
            wants,
            line_of,
            lines,
        }
    }

    pub fn question(&self, position: usize) -> &'a str {
        &self.wants[position].question
    }

    pub fn own(&mut self, position: usize) -> &mut Line<'a> {
        &mut self.lines[self.line_of[position]]
    }

    /// Its own line is among them.
    pub fn rivals(&self, position: usize) -> impl Iterator<Item = &Line<'a>> {
        let rivals = &self.lines[self.line_of[position]].rivals;
        rivals.iter().map(|line| &self.lines[*line])
    }

    /// From now on it is ahead of its rivals. The wants of one round follow each other.
    pub fn count_as_ahead(&mut self, position: usize) {
        let round = self.wants[position].round.as_str();
        self.own(position).ahead += 1;
        for index in 0..self.own(position).rivals.len() {
            let rival = self.own(position).rivals[index];
            let line = &mut self.lines[rival];
            line.rivals_ahead += u32::from(line.latest_rival != round);
            line.latest_rival = round;
        }
    }

    pub fn has_rivals(&self, position: usize) -> bool {
        self.rivals(position).map(|line| line.size).sum::<usize>() > 1
    }

    /// From now on it holds lower priorities back, and if it is overdue, every later rival.
    pub fn stand_firm(&mut self, position: usize, is_overdue: bool) {
        let line = self.own(position);
        line.first_firm.get_or_insert(position);
        if is_overdue {
            line.first_overdue.get_or_insert(position);
        }
    }

    /// The earliest rival that it must not pass.
    pub fn blocker(&self, position: usize) -> Option<usize> {
        let urgency = self.wants[position].rank.urgency;
        let outranks = |earlier: &usize| self.wants[*earlier].rank.urgency < urgency;
        self.rivals(position)
            .filter_map(|line| line.first_firm.filter(outranks).or(line.first_overdue))
            .min()
    }

    /// Whether an earlier rival that needs no more than it does gives way. Otherwise a hundred
    /// copies of a job that cannot start would each hold the others back in turn.
    pub fn follows_suit(&self, position: usize) -> bool {
        let own = self.wants[position];
        let is_within_own =
            |theirs: &Demand| own.demands.iter().any(|mine| mine.is_at_least(theirs));
        let mut earlier = self.rivals(position).flat_map(|line| &line.paused);
        earlier.any(|earlier| self.wants[*earlier].demands.iter().all(is_within_own))
    }
}
