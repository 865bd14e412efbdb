use serde_json::json;

use super::*;
use crate::model::priority::Priorities;
use crate::model::quota::{Quota, Quotas};

const LIMIT: &str = "requests.nvidia.com/gpu of ResourceQuota team";

fn at(minutes: u64) -> Moment {
    Moment::default() + Duration::from_mins(minutes)
}

fn gpus(count: u32) -> Resources {
    Resources([(LIMIT.to_owned(), Quantity::ONE.times(count))].into())
}

/// It was created at that minute, has waited since, and may be passed for 15 minutes.
fn waiting(name: &str, minute: u64, holds: u32, needs: u32) -> Applicant {
    Applicant {
        name: name.into(),
        created: at(minute),
        since: Some(at(minute)),
        overdue_at: Some(at(minute + 15)),
        holds: gpus(holds),
        needs: gpus(needs),
        ..Applicant::default()
    }
}

/// Under a quota of 16, of which `used` includes what the applicants hold.
fn verdicts(all: &[Applicant], used: u32, services: u32, minute: u64) -> String {
    let amount = |count: u32| json!({"requests.nvidia.com/gpu": count});
    let raw = json!({"metadata": {}, "spec": {"hard": amount(16)}, "status": {"hard": amount(16), "used": amount(used)}});
    let quota = Quota::read(&serde_json::from_value(raw).unwrap());
    let quotas = Quotas::from([("team".to_owned(), quota)]);
    let of = |one: &Applicant| match verdict(
        &one.name,
        all.to_vec(),
        &Books::new(&quotas, &Priorities::default()),
        &gpus(services),
        at(minute),
    )
    .0
    {
        Verdict::Admitted => "admitted",
        Verdict::First(_) => "first",
        Verdict::Behind(_) => "behind",
        Verdict::TooLarge { .. } => "too-large",
    };
    all.iter().map(of).collect::<Vec<_>>().join(" ")
}

#[test]
fn of_two_that_block_each_other_the_more_urgent_or_else_the_older_gets_it_all() {
    let mut both = [waiting("young", 1, 8, 12), waiting("old", 0, 8, 12)];
    assert_eq!(verdicts(&both, 16, 0, 2), "behind admitted");
    both[0].priority = 1;
    assert_eq!(verdicts(&both, 16, 0, 2), "admitted behind");
}

#[test]
fn one_that_alone_exceeds_the_quota_holds_nobody_back() {
    let both = [waiting("huge", 0, 16, 20), waiting("small", 1, 0, 4)];
    assert_eq!(verdicts(&both, 16, 0, 30), "too-large admitted");
}

#[test]
fn a_small_one_passes_until_the_first_is_overdue_and_again_in_its_pause() {
    let both = [waiting("large", 0, 8, 12), waiting("small", 1, 0, 4)];
    assert_eq!(verdicts(&both, 16, 0, 14), "behind admitted");
    assert_eq!(verdicts(&both, 16, 0, 15), "first behind");
    assert_eq!(verdicts(&both, 16, 0, 60), "behind admitted");
    assert_eq!(verdicts(&both, 16, 0, 75), "first behind");
}

#[test]
fn several_large_ones_do_not_take_turns_at_holding_a_small_one_back() {
    let all = [
        waiting("first", 0, 0, 12),
        waiting("second", 30, 0, 12),
        waiting("small", 31, 0, 4),
    ];
    assert_eq!(verdicts(&all, 8, 0, 59), "first behind behind");
    assert_eq!(verdicts(&all, 8, 0, 60), "behind behind admitted");
    assert_eq!(verdicts(&all, 8, 0, 90), "first behind behind");

    let of_another_limit = Applicant {
        needs: Resources::default(),
        holds: Resources::default(),
        ..waiting("a", 0, 0, 0)
    };
    let all = [&all[..], &[of_another_limit]].concat();
    assert_eq!(verdicts(&all, 8, 0, 60), "behind behind admitted admitted");
}

#[test]
fn one_that_has_its_pods_and_finds_no_nodes_does_not_keep_the_quota_for_ever() {
    let whole = Applicant {
        since: None,
        ..waiting("whole", 0, 12, 12)
    };
    let mut both = [whole, waiting("next", 20, 4, 8)];
    assert_eq!(verdicts(&both, 16, 0, 30), "admitted first");
    assert_eq!(verdicts(&both, 16, 0, 60), "behind admitted");
    both[0].hindrance.paused_until = Some(at(40));
    assert_eq!(verdicts(&both, 16, 0, 30), "behind admitted");
}

#[test]
fn of_two_that_were_created_together_the_second_gets_its_chance() {
    let both = [waiting("a", 0, 0, 12), waiting("b", 0, 0, 12)];
    let mut pauses = (0..8).map(|cycle| verdicts(&both, 0, 0, 75 * cycle + 60));
    assert!(pauses.any(|verdicts| verdicts == "behind admitted"));
}

#[test]
fn nothing_is_collected_for_one_that_a_service_leaves_too_little() {
    let both = [waiting("large", 0, 8, 12), waiting("small", 1, 0, 4)];
    assert_eq!(verdicts(&both, 16, 8, 15), "behind admitted");
}
