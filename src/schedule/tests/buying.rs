//! Who asks an autoscaler, and for what.

use super::*;

#[test]
fn only_the_part_that_is_missing_is_bought() {
    assert_eq!(said(&pool(&[0, 1]), &[want("1", &[(2, 8)])]), ["buy a"]);
}

#[test]
fn a_round_that_can_neither_fit_nor_buy_takes_no_room() {
    let wants = [want("1", &[(2, 8)]), want("2", &[(1, 8)])];
    assert_eq!(said(&full_pool(&[0, 1]), &wants), ["Limit", "place a"]);
}

#[test]
fn a_refusal_speaks_for_larger_rounds_until_its_backoff_ends_or_room_is_freed() {
    let mut wants = [want("1", &[(1, 8)]), want("2", &[(2, 8)])];
    let ceilings = verdicts(&pool(&[8]), &wants[..1])[0]
        .seating()
        .unwrap()
        .ceilings
        .clone();
    let refusal = |repeat_at| {
        Some(Refusal {
            ceilings: ceilings.clone(),
            repeat_at: Some(repeat_at),
            ..Refusal::default()
        })
    };
    wants[0].ways[0].refusal = refusal(now() + HOUR);
    assert_eq!(said(&pool(&[8]), &wants), ["Refused", "Refused"]);
    assert_eq!(said(&pool(&[0]), &wants)[0], "place a");
    wants[0].ways[0].refusal = refusal(now());
    assert_eq!(said(&pool(&[8]), &wants), ["buy", "Turn"]);
}

#[test]
fn without_the_right_to_nodes_every_round_asks() {
    let mut ledger = pool(&[0]);
    ledger.set_blind(true);
    assert_eq!(said(&ledger, &[want("1", &[(1, 1)])]), ["buy"]);
}

#[test]
fn no_later_round_asks_for_the_room_of_a_placeholder_that_has_yet_to_bind() {
    for footing in [Footing::Asking(now()), Footing::Committed] {
        let mut first = want("a", &[(1, 8)]).overdue();
        first.footing = footing;
        first.ways[0].demands[0].pinned = vec!["a".into()];
        let later = verdicts(&pool(&[0, 8]), &[first, want("b", &[(1, 1)])]).pop();
        assert!(matches!(later, Some(Verdict::Wait(_))), "{later:?}");
    }
}

/// It makes requests, and has been refused in the pass with these rivals.
fn refused_beside(ledger: &Ledger, rivals: &[Want]) -> Want {
    let mut refused = want("z", &[(1, 8)]);
    (refused.means.has_placeholders, refused.means.pace) = (false, Pace::OnePerLoop);
    let verdict = verdicts(ledger, &[rivals, &[refused.clone()]].concat())
        .pop()
        .unwrap();
    refused.ways[0].refusal = Some(refusal_of(&verdict));
    refused
}

#[test]
fn a_round_that_was_refused_beside_bookings_asks_again_once_their_pods_are_packed() {
    let refused = refused_beside(&pool(&[0, 0]), &[want("a", &[(2, 1)])]);
    assert_eq!(said(&pool(&[2, 0]), &[refused]), ["place b"]);
}

#[test]
fn no_later_round_asks_while_free_room_has_yet_to_be_booked_for_one_whose_head_is_granted() {
    let mut wants = [want("1", &[(1, 8)]), want("2", &[(1, 8)])];
    for want in &mut wants {
        (want.means.pace, want.means.has_placeholders) = (Pace::OnePerLoop, false);
    }
    wants[0].footing = Footing::HalfWay(now());
    assert_eq!(said(&pool(&[0]), &wants), ["place a", "Behind"]);
    wants[0].footing = Footing::Committed;
    wants[0].ways[0].demands[0].promised = 1;
    assert_eq!(said(&pool(&[0]), &wants), ["place a", "buy"]);
}

#[test]
fn no_placeholder_is_let_loose_while_free_room_is_only_booked() {
    // Its pods are gated, or have been released and wait for the scheduler.
    for pace in [Pace::OnePerLoop, Pace::AtOnce] {
        let mut booked = want("1", &[(1, 8)]);
        (booked.means.pace, booked.means.has_placeholders) = (pace, false);
        booked.footing = Footing::Committed;
        booked.ways[0].demands[0].promised = 1;
        let mut wants = [booked, want("2", &[(1, 8)])];
        assert_eq!(said(&pool(&[0]), &wants), ["place a", "Behind"]);
        for is_exact in [true, false] {
            wants[1].means.is_exact = is_exact;
            assert_eq!(said(&pool(&[0, 0]), &wants), ["place a", "place b"]);
        }
    }
}

#[test]
fn no_room_is_held_for_a_round_that_has_been_refused_it() {
    let refused = refused_beside(&pool(&[0]), &[]).overdue();
    assert_eq!(
        said(&pool(&[0]), &[refused, want("b", &[(1, 1)])]),
        ["Refused", "place a"]
    );
}

#[test]
fn rounds_whose_placeholders_were_refused_together_ask_again_one_at_a_time() {
    let ledger = pool(&[8]);
    let mut wants = ["1", "2", "3"].map(|name| want(name, &[(1, 8)]));
    assert_eq!(said(&ledger, &wants), ["buy"; 3]);
    let last = verdicts(&ledger, &wants).pop().unwrap();
    for want in &mut wants {
        want.ways[0].refusal = Some(refusal_of(&last));
    }
    assert_eq!(said(&ledger, &wants), ["buy", "Turn", "Turn"]);
    wants[1].ways[0].demands[0].kind += 1;
    assert_eq!(
        said(&ledger, &wants),
        ["buy", "Turn", "Turn"],
        "with other CPUs"
    );
}

#[test]
fn of_rounds_whose_pods_are_larger_than_their_nodes_one_asks_at_a_time() {
    let mut wants = [
        want("1", &[(1, 9)]),
        want("2", &[(1, 9)]),
        want("3", &[(1, 8)]),
    ];
    assert_eq!(said(&pool(&[8]), &wants), ["buy", "Turn", "buy"]);
    assert_eq!(said(&pool(&[]), &wants), ["buy", "buy", "buy"]);
    wants[0].footing = Footing::Committed;
    assert_eq!(said(&pool(&[8]), &wants), ["buy", "buy", "buy"]);
}

#[test]
fn a_head_that_is_asked_for_last_neither_keeps_room_nor_is_in_the_way() {
    let asks = |name: &str| {
        let mut want = want(name, &[(1, 8), (1, 1)]);
        let head = &mut want.ways[0].demands[1];
        (head.is_contested, head.is_asked_last) = (false, true);
        want
    };
    assert_eq!(said(&pool(&[7]), &[asks("1"), asks("2")]), ["buy", "buy"]);
    assert_eq!(
        said(&pool(&[7]), &[want("0", &[(1, 1)]), asks("1")]),
        ["place a", "buy"]
    );

    // Its workers have room, so its head is next, and would take that of the first.
    let mut first = want("0", &[(1, 1)]);
    first.footing = Footing::Asking(now());
    first.ways[0].demands[0].pinned = vec!["a".into()];
    assert_eq!(
        said(&pool(&[7, 0]), &[first, asks("1")]),
        ["place a", "Behind"]
    );
}
