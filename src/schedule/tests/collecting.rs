//! Which nodes are kept for a round that does not fit.

use super::*;

#[test]
fn an_overdue_or_urgent_round_collects_the_emptiest_node_and_no_other() {
    for big in [
        want("1", &[(1, 8)]).overdue(),
        want("1", &[(1, 8)]).urgent(),
    ] {
        let wants = [big, want("2", &[(1, 3)]), want("3", &[(1, 3)])];
        assert_eq!(
            said(&full_pool(&[5, 1, 6]), &wants),
            ["collect b", "place a", "Limit"]
        );
    }
}

#[test]
fn nothing_is_collected_under_what_will_not_end() {
    let (mut ledger, wants) = (
        full_pool(&[5, 1]),
        [want("1", &[(1, 8)]).overdue(), want("2", &[(1, 7)])],
    );
    lodge(&mut ledger, "b", &shape(1), Stay::Lasting);
    assert_eq!(said(&ledger, &wants), ["collect a", "place b"]);
    lodge(
        &mut ledger,
        "a",
        &shape(5),
        Stay::of_work(Moment::default(), true),
    );
    assert_eq!(said(&ledger, &wants), ["Limit", "place b"]);
}

#[test]
fn an_upgrade_that_fits_only_without_its_old_cluster_holds_nobody_back() {
    let (mut ledger, mut wants) = (
        pool(&[8, 8, 4]),
        [want("1", &[(2, 8)]).overdue(), want("2", &[(1, 4)])],
    );
    lodge(&mut ledger, "a", &shape(8), Stay::Lasting);
    lodge(&mut ledger, "b", &shape(8), Stay::Lasting);
    let ceilings = verdicts(&ledger, &wants[..1])[0]
        .seating()
        .unwrap()
        .ceilings
        .clone();
    wants[0].ways[0].refusal = Some(Refusal {
        ceilings,
        ..Refusal::default()
    });
    assert_eq!(said(&ledger, &wants), ["Refused", "place c"]);
}

#[test]
fn room_is_not_collected_against_a_round_that_comes_first() {
    for group in [(1, 8), (3, 1)] {
        let strict = Want {
            overtake_for: Duration::ZERO,
            ..want("2", &[group])
        };
        assert_eq!(
            said(&pool(&[7]), &[want("1", &[(2, 1)]), strict])[0],
            "buy a"
        );
    }
}

/// It makes requests. Its head has been granted, and it has asked for its workers since then.
fn half_way(mut want: Want, since: Moment) -> Want {
    (want.means.pace, want.means.has_placeholders) = (Pace::OnePerLoop, false);
    want.footing = Footing::HalfWay(since);
    want
}

#[test]
fn an_overdue_or_urgent_round_collects_until_its_workers_have_their_answer() {
    let big = || want("1", &[(2, 8)]);
    let later = |first: Want| said(&pool(&[8]), &[first, want("2", &[(1, 8)])]).remove(1);
    assert_eq!(later(half_way(big().urgent(), now())), "Behind");
    assert_eq!(later(half_way(big().overdue(), now())), "Behind");
    assert_eq!(later(half_way(big(), now())), "buy");
    let ignored = half_way(big().urgent(), Moment::default());
    assert_eq!(later(ignored), "buy");
}

#[test]
fn it_keeps_its_room_from_a_round_that_comes_first_but_does_not_stop_that_from_buying() {
    let first = half_way(want("1", &[(2, 8)]).overdue(), now());
    let wants = [first, want("2", &[(1, 8)]).urgent()];
    assert_eq!(said(&pool(&[8]), &wants), ["buy", "buy"]);
    assert_eq!(said(&pool(&[0]), &wants), ["buy a", "collect a"]);
}
