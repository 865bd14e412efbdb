//! Copies the autoscaler's answers into the rounds.

use std::time::Duration;

use crate::decide::observe::Facts;
use crate::model::claim::State;
use crate::model::reason::Reason;
use crate::model::request::{Answer, Request, Words};
use crate::model::round::Waiting;

/// A request is created once, by the decision that names it, so that no name is used twice. One
/// that has not shown up after this long was never made, or is gone.
pub const CACHE_LAG: Duration = Duration::from_secs(3);

pub fn read(mut state: State, facts: &Facts) -> State {
    for round in &mut state.waiting {
        if let Waiting::Asking(asking) = &mut round.state {
            update_all(&mut asking.requests, facts);
            asking
                .requests
                .retain(|request| request.answer != Answer::Withdrawn);
        }
    }
    for round in &mut state.released {
        update_all(&mut round.requests, facts);
    }
    state
}

fn update_all(requests: &mut [Request], facts: &Facts) {
    for request in requests {
        if request.answer != Answer::Withdrawn {
            (request.answer, request.words) = latest(request, facts);
        }
    }
}

fn latest(request: &Request, facts: &Facts) -> (Answer, Option<Words>) {
    if let Some(object) = facts.snapshot.request(&request.name) {
        return (object.answer, object.words.clone());
    }
    if let Some(refusal) = &facts.snapshot.refusal
        && refusal.request.as_ref() == Some(&request.name)
    {
        let words = Words {
            reason: Reason::RequestRejected.to_string(),
            message: refusal.message.clone(),
        };
        return (Answer::Rejected, Some(words));
    }
    let may_still_appear =
        request.answer == Answer::Unanswered && !facts.is_due(request.asked_at + CACHE_LAG);
    let answer = if may_still_appear {
        Answer::Unanswered
    } else {
        Answer::Withdrawn
    };
    (answer, request.words.clone())
}
