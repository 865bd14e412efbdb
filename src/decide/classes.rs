//! Which class of the policy a round is to ask, and when.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::json;

use super::Pass;
use crate::api::condition::{Reason, Standing};
use crate::api::policy::Class;
use crate::api::round::{Attempt, Round};
use crate::api::time::Moment;
use crate::demand::{Wanted, wanted};
use crate::names::digest;

pub enum Choice<'a> {
    Class(&'a Class, Vec<Wanted>),
    /// Every class that could serve is waiting for its nodes to scale down.
    Resting(Moment),
    /// Every class that could serve has failed in a way that only an edit can mend.
    Spent,
    Impossible(Standing),
}

/// Stays with the current class if it can, else takes the next that can serve.
pub fn choose<'a>(pass: &mut Pass<'a>, round: &mut Round) -> Choice<'a> {
    let classes = &pass.policy.classes;
    let keys: Vec<String> = classes.iter().map(Class::key).collect();
    let attempt = &mut round.attempt;
    attempt
        .skipped
        .retain(|skip| skip.until.is_none_or(|until| !pass.is_due(until)));
    let mut first = attempt.class_index as usize;
    if !attempt.class_key.is_empty() && keys.get(first) != Some(&attempt.class_key) {
        first = keys
            .iter()
            .position(|key| *key == attempt.class_key)
            .unwrap_or(0);
    }

    let accelerated = pass.cluster.groups.iter().any(|group| group.accelerated);
    let (mut skips, mut contradictions) = (Vec::new(), Vec::new());
    for index in (first..classes.len()).chain(0..first.min(classes.len())) {
        let class = &classes[index];
        if let Some(skip) = round
            .attempt
            .skipped
            .iter()
            .find(|skip| skip.class_key == keys[index])
        {
            skips.push(skip.until);
            continue;
        }
        match wanted(&round.shapes, class, pass.policy, accelerated) {
            Err(why) => contradictions.push(format!("{}: {why}", class.name)),
            Ok(requests) => {
                if round.attempt.class_key != keys[index] {
                    // The next class is asked at once; going round again is backed off.
                    let again = index < first && round.attempt.number > 1;
                    round.attempt.next_retry =
                        again.then(|| backoff(pass, round, round.attempt.number - 2));
                    (round.attempt.began_at, round.attempt.refusals) = (None, 0);
                }
                round.attempt.class_index = index.try_into().unwrap_or_default();
                round.attempt.class_key.clone_from(&keys[index]);
                round.attempt.class.clone_from(&class.name);
                return Choice::Class(class, requests);
            }
        }
    }
    match skips.iter().flatten().min() {
        Some(until) => Choice::Resting(*until),
        None if !skips.is_empty() => Choice::Spent,
        None => Choice::Impossible(Reason::NoUsableClass.says(format!(
            "No class can serve these pods ({}). Edit the policy or the pods' nodeSelector.",
            contradictions.join("; ")
        ))),
    }
}

/// The end of a wait that has been doubled `doublings` times. The jitter is drawn from the round's id, so a
/// decision stays a function of its inputs.
pub fn backoff(pass: &Pass, round: &Round, doublings: u32) -> Moment {
    let retry = pass.policy.retry;
    let delays = ExponentialBuilder::new()
        .with_min_delay(retry.initial_delay.0)
        .with_max_delay(retry.max_delay.0);
    let delay: Duration = delays
        .without_max_times()
        .build()
        .nth(doublings.min(40) as usize)
        .unwrap_or(retry.max_delay.0);
    let draw = u32::from_str_radix(&digest(&(&round.id, doublings))[..2], 16).unwrap_or_default();
    pass.now + delay.saturating_sub(delay / 5 * draw / 255)
}

/// Lets an edit of the pods or the policy end a wait, or reopen an exhausted round. Requests are left alone:
/// they are replaced only if they would now be different.
pub fn notice_edit(pass: &Pass, round: &mut Round, pods_digest: &str) {
    let policy = pass.policy;
    let terms = (
        &policy.classes,
        &policy.managed_resources,
        &policy.ignored_resources,
        policy.retry,
        policy.deadline,
    );
    let basis = digest(&json!([pods_digest, terms]));
    let before = std::mem::replace(&mut round.basis, basis);
    if before.is_empty() || before == round.basis {
        return;
    }
    if round.attempt.exhausted.is_some() {
        round.opened_at = pass.now;
        let Attempt {
            skipped,
            last_failure,
            ..
        } = std::mem::take(&mut round.attempt);
        round.attempt = Attempt {
            number: 1,
            skipped,
            last_failure,
            ..Attempt::default()
        };
    }
    round.attempt.skipped.retain(|skip| skip.until.is_some());
    round.attempt.next_retry = round.attempt.next_retry.map(|at| at.min(pass.now));
}
