//! Copies the autoscaler's answers into the rounds.

use std::time::Duration;

use super::Pass;
use crate::api::condition::Reason;
use crate::api::round::{Ask, AskState};

/// A request is created once, by the decision that names it, so that no name is used twice. One that has
/// not shown up after this long was never made or is gone.
const CACHE_LAG: Duration = Duration::from_secs(3);

pub fn read(pass: &mut Pass) {
    pass.each_round(|pass, round| {
        for ask in round
            .requests
            .iter_mut()
            .filter(|ask| ask.state != AskState::Withdrawn)
        {
            update(pass, ask);
        }
        if round.is_waiting() {
            round
                .requests
                .retain(|ask| ask.state != AskState::Withdrawn);
        }
    });
}

fn update(pass: &mut Pass, ask: &mut Ask) {
    let refusal = pass
        .snapshot
        .refusal
        .as_ref()
        .filter(|refusal| refusal.request.as_ref() == Some(&ask.name));
    if let Some(request) = pass.snapshot.request(&ask.name) {
        ask.state = request.state;
        ask.answer.clone_from(&request.answer);
    } else if let Some(refusal) = refusal {
        ask.state = AskState::Rejected;
        ask.answer = Some(Reason::RequestRejected.says(&refusal.message));
    } else if ask.state != AskState::Unanswered || pass.is_due(ask.asked_at + CACHE_LAG) {
        ask.state = AskState::Withdrawn;
    }
}
