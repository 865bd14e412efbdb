//! Which class of the list a round is to ask, and when.

use std::mem::take;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::backend::Plan;
use crate::decide::explain;
use crate::decide::observe::Facts;
use crate::model::attempts::Attempt;
use crate::model::reason::Explanation;
use crate::model::round::{Asking, Waiting, WaitingRound};
use crate::model::terms::{Class, Terms};
use crate::model::time::Moment;
use crate::names::digest;

pub enum Choice {
    Usable(Usable),
    /// Every class that could serve is waiting for its nodes to scale down.
    Resting {
        until: Moment,
    },
    /// Every class that could serve has failed in a way that only an edit can mend.
    Spent,
    Impossible(Explanation),
}

pub struct Usable {
    pub plan: Plan,
    key: String,
    position: usize,
    /// The search passed the end of the list to find it.
    wrapped: bool,
}

/// Stays with the current class if it can, else takes the next that can serve.
pub fn choose(round: &WaitingRound, terms: &Terms) -> Choice {
    let mut keys: Vec<String> = terms.classes.iter().map(Class::key).collect();
    let first = first_to_try(&round.attempts.current, &keys);
    let mut skipped_until = Vec::new();
    let mut contradictions = Vec::new();
    for position in (first..keys.len()).chain(0..first) {
        let class = &terms.classes[position];
        let mut skipped = round.attempts.failures.skipped.iter();
        if let Some(skip) = skipped.find(|skip| skip.class_key == keys[position]) {
            skipped_until.push(skip.until);
            continue;
        }
        match Plan::new(&round.pod_sets, class, terms) {
            Err(why) => contradictions.push(format!("{}: {why}", class.name)),
            Ok(plan) => {
                let key = keys.swap_remove(position);
                return Choice::Usable(Usable {
                    plan,
                    key,
                    position,
                    wrapped: position < first,
                });
            }
        }
    }
    match skipped_until.iter().flatten().min() {
        Some(&until) => Choice::Resting { until },
        None if !skipped_until.is_empty() => Choice::Spent,
        None => Choice::Impossible(explain::no_usable_class(&contradictions)),
    }
}

/// The list may have been edited since the class was chosen.
fn first_to_try(attempt: &Attempt, keys: &[String]) -> usize {
    match &attempt.class_key {
        Some(key) if keys.get(attempt.position) != Some(key) => {
            keys.iter().position(|other| other == key).unwrap_or(0)
        }
        _ => attempt.position.min(keys.len()),
    }
}

/// The next class is asked at once. Going round the list again is backed off.
pub fn switch_to(
    mut round: WaitingRound,
    class: &Usable,
    facts: &Facts,
    terms: &Terms,
) -> WaitingRound {
    let attempt = &mut round.attempts.current;
    attempt.position = class.position;
    attempt.class.clone_from(&class.plan.class.name);
    if attempt.class_key.as_ref() == Some(&class.key) {
        return round;
    }
    attempt.class_key = Some(class.key.clone());
    attempt.refusals = 0;

    let failures = round.attempts.failures.count;
    let is_planned = |fingerprint: &str| class.plan.find(fingerprint).is_some();
    let is_same_question = round
        .requests()
        .iter()
        .any(|request| is_planned(&request.fingerprint));
    round.state = match take(&mut round.state) {
        Waiting::Asking(asking) if is_same_question => {
            Waiting::Asking(Asking::new(facts.now, asking.requests))
        }
        _ if class.wrapped && failures > 0 => Waiting::BackingOff {
            until: backoff(&round.id, failures - 1, facts, terms),
        },
        _ => Waiting::Collecting,
    };
    round
}

/// The plan of the class that a round has just been stepped with.
pub fn current_plan(round: &WaitingRound, terms: &Terms) -> Option<Plan> {
    let class = terms.classes.get(round.attempts.current.position)?;
    Plan::new(&round.pod_sets, class, terms).ok()
}

/// The end of a wait that has been doubled `doublings` times, less up to a fifth. The jitter is
/// drawn from the round's id, so that a decision stays a function of its inputs.
pub fn backoff(round_id: &str, doublings: u32, facts: &Facts, terms: &Terms) -> Moment {
    let longest = terms.retry.max_delay.0;
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(terms.retry.initial_delay.0)
        .with_max_delay(longest)
        .without_max_times()
        .build();
    let delay = delays.nth(doublings.min(40) as usize).unwrap_or(longest);
    let random_byte = &digest(&(round_id, doublings))[..2];
    let draw = u32::from_str_radix(random_byte, 16).unwrap_or_default();
    facts.now + delay.saturating_sub(delay / 5 * draw / 255)
}
