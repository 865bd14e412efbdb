//! What a waiting round is told, and what ended jobs give up for it.

use std::sync::Arc;

use super::*;
use crate::ledger::{Change, Use};
use crate::schedule::{Holder, Shortage};

fn shortage(ledger: &Ledger, wants: &[Want]) -> Option<Shortage> {
    let last = verdicts(ledger, wants).pop().unwrap();
    Some(last.wait().unwrap().lack.clone()?.shortage)
}

fn count(gpus: u32) -> Quantity {
    Quantity::ONE.times(gpus)
}

/// The pod on that node is a worker of a job that has ended, and is named for the node.
fn end(ledger: &mut Ledger, node: &str, offer: Option<Moment>) {
    let (mut lodger, job) = (
        Lodger::new(node, "x", &shape(8), Stay::Lasting).used_for(Use::Ended),
        Key::new("x", node),
    );
    Arc::make_mut(&mut lodger.load).ended = Some(job.clone());
    ledger.accounts.set(Kind::Pod, &job, Some(lodger));
    ledger.offers.extend(offer.map(|from| (job, from)));
}

fn yielding(ledger: &Ledger, want: &Want) -> String {
    let plan = plan(ledger, &[want], &[], PACING, now());
    plan.yielding.into_iter().map(|job| job.name).collect()
}

#[test]
fn each_shortage_is_told_from_the_others() {
    let told =
        |ledger: &Ledger, pods, each| shortage(ledger, &[want("w", &[(pods, each)])]).unwrap();
    let spread = full_pool(&[1, 2, 1, 4]);
    assert_eq!(
        told(&spread, 1, 8),
        Shortage::Fragmented {
            free: count(24),
            most: count(7)
        }
    );
    assert_eq!(told(&spread, 4, 8), Shortage::Busy(Some(count(24))));
    assert_eq!(told(&spread, 5, 8), Shortage::TooFewNodes(Some(4)));
    assert_eq!(told(&spread, 1, 9), Shortage::TooLarge(count(8)));

    let mut held = full_pool(&[8, 8, 6]);
    end(&mut held, "a", None);
    lodge(&mut held, "b", &shape(8), Stay::Lasting);
    let by = |by| Shortage::Held {
        by,
        amount: count(8),
        free: count(2),
    };
    assert_eq!(told(&held, 1, 8), by(Holder::EndedJobs));
    assert_eq!(told(&held, 2, 8), by(Holder::EndedJobs));
    assert_eq!(told(&held, 3, 8), by(Holder::Lasting));
}

#[test]
fn one_that_would_fit_on_a_kept_node_is_told_for_how_long_at_most() {
    let wants = [want("a", &[(1, 8)]).overdue(), want("b", &[(1, 1)])];
    assert_eq!(
        shortage(&full_pool(&[8, 4]), &wants),
        Some(Shortage::Kept(Some(now() + 72 * HOUR)))
    );
}

#[test]
fn room_that_passes_from_one_cluster_to_the_next_is_no_news_to_a_third() {
    let wants = [want("next", &[(1, 8)]), want("third", &[(1, 8)])];
    let mut ledger = full_pool(&[8]);
    let before = shortage(&ledger, &wants);
    assert_eq!(before, Some(Shortage::Busy(Some(count(0)))));
    lodge(&mut ledger, "a", &shape(8), Stay::Leaving(now()));
    assert_eq!(shortage(&ledger, &wants), before);
}

#[test]
fn far_back_in_the_queue_no_amount_is_told_that_a_departure_would_change() {
    let mut wants: Vec<Want> = (10..21)
        .map(|name| want(&name.to_string(), &[(1, 8)]))
        .collect();
    assert_eq!(shortage(&full_pool(&[1]), &wants), None);
    wants.push(want("z", &[(2, 8)]));
    assert_eq!(
        shortage(&full_pool(&[1]), &wants),
        Some(Shortage::TooFewNodes(None))
    );
}

#[test]
fn only_as_many_ended_jobs_yield_as_let_a_round_start() {
    let mut ledger = full_pool(&[8, 8, 8, 0]);
    end(&mut ledger, "a", Some(now()));
    end(&mut ledger, "b", Some(now()));
    end(&mut ledger, "c", Some(now() + HOUR));
    let jobs = [1, 2, 3, 4].map(|pods| yielding(&ledger, &want("w", &[(pods, 8)])));
    assert_eq!(jobs, ["", "a", "ab", ""]);
}

#[test]
fn room_is_collected_under_an_ended_job_only_if_it_will_yield() {
    for (offer, verdict) in [(None, "Limit"), (Some(now() + HOUR), "collect ab")] {
        let mut ledger = full_pool(&[8, 0]);
        end(&mut ledger, "a", offer);
        assert_eq!(said(&ledger, &[want("w", &[(2, 8)]).overdue()]), [verdict]);
    }
}

#[test]
fn nothing_is_collected_for_a_round_that_needs_both_a_yield_and_a_purchase() {
    let mut ledger = full_pool(&[8, 0]);
    let pool = NodePool {
        name: "gpu".to_owned(),
        limits: gpus(24),
        ..NodePool::default()
    };
    ledger.set_pool(&Key::new("", "gpu"), Some(pool));
    end(&mut ledger, "a", Some(now()));
    let wants = [want("1", &[(3, 8)]).overdue(), want("2", &[(1, 8)])];
    assert_eq!(said(&ledger, &wants), ["Limit", "place b"]);
}

#[test]
fn a_round_is_not_told_that_its_own_nodes_are_kept_for_another() {
    let wants = [
        want("1", &[(1, 1)]).urgent(),
        want("2", &[(1, 8), (1, 1)]).overdue(),
    ];
    let ledger = pool(&[7, 8]);
    assert_eq!(said(&ledger, &wants), ["place a", "collect ab"]);
    assert_eq!(shortage(&ledger, &wants), None);
}

#[test]
fn a_pod_that_takes_accelerators_calls_for_a_pass_only_while_a_round_is_told_how_many_are_free() {
    for (each, is_told) in [(8, true), (9, false)] {
        let (mut board, waiting) = (Board::new(PACING, [], now()), want("w", &[(1, each)]));
        board.post(&waiting.cluster.clone(), vec![waiting], now());
        board.plan(&full_pool(&[4]), now());
        assert_eq!(board.minds(&Change::TookAccelerators("a".into())), is_told);
        assert!(!board.minds(&Change::Took("a".into())));
    }
}

#[test]
fn only_the_first_ten_are_told_of_a_new_cause_at_once() {
    let mut board = Board::new(PACING, [], now());
    for name in 'a'..='m' {
        let waiting = want(&name.to_string(), &[(1, 9)]);
        board.post(&waiting.cluster.clone(), vec![waiting], now());
    }
    assert_eq!(board.plan(&pool(&[8]), now()).0.len(), 13);
    assert_eq!(board.plan(&full_pool(&[8]), now()).0.len(), 10);
    assert_eq!(board.next_untold().unwrap().name, "k");

    board.plan(&pool(&[8]), now());
    let later: String = std::iter::from_fn(|| Some(board.next_untold()?.name)).collect();
    assert_eq!(later, "lmk");
}
