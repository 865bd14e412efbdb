//! The rules of `docs/queue.md`.

use super::*;

#[test]
fn a_pod_goes_to_the_fullest_node_where_it_fits() {
    let wants = [
        want("1", &[(1, 2)]),
        want("2", &[(2, 2)]),
        want("3", &[(1, 8)]),
    ];
    assert_eq!(
        said(&pool(&[0, 4, 6, 7]), &wants),
        ["place c", "place bb", "place a"]
    );
}

#[test]
fn another_packing_is_tried_where_the_plain_one_fails() {
    assert_eq!(
        said(&pool(&[2, 1]), &[want("1", &[(1, 4), (3, 3)])]),
        ["place b baa"]
    );
}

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
fn an_overtake_for_of_zero_lets_nobody_pass() {
    let strict = |want: Want| Want {
        overtake_for: Duration::ZERO,
        ..want
    };
    let wants = [strict(want("1", &[(1, 8)])), strict(want("2", &[(1, 1)]))];
    assert_eq!(said(&full_pool(&[5, 1]), &wants)[1], "Behind");
}

#[test]
fn it_is_passed_by_no_younger_team_and_passes_no_older_round_itself() {
    let strict = Want {
        overtake_for: Duration::ZERO,
        ..want("2", &[(1, 8)]).of("x")
    };
    let wants = [want("1", &[(1, 8)]).of("x"), strict, want("3", &[(1, 8)])];
    assert_eq!(said(&full_pool(&[0, 8]), &wants)[0], "place a");
    assert_eq!(said(&full_pool(&[0, 8]), &wants[1..])[0], "place a");
}

#[test]
fn the_order_is_replacements_priority_the_least_user_and_age() {
    let first = |wants: &[Want]| {
        verdicts(&full_pool(&[8, 0]), wants)
            .iter()
            .position(Verdict::fits)
    };
    let mut wants = vec![want("2", &[(1, 8)]).of("x"), want("1", &[(1, 8)]).of("x")];
    assert_eq!(first(&wants), Some(1));
    wants.push(want("3", &[(1, 8)]));
    assert_eq!(first(&wants), Some(2));
    wants.push(want("4", &[(1, 8)]).of("x").urgent());
    assert_eq!(first(&wants), Some(3));
    wants.push(want("5", &[(1, 8)]).of("x"));
    wants[4].rank.urgency.0.0 = true;
    assert_eq!(first(&wants), Some(4));
}

#[test]
fn a_team_that_uses_more_goes_first_in_the_end() {
    let first = |hours: u64, used_by_y: u32| {
        let mut ledger = full_pool(&[8, 0, 0]);
        let pod = Lodger::new("b", "y", &shape(used_by_y), Stay::Lasting);
        ledger
            .accounts
            .set(Kind::Pod, &Key::new("y", "b"), Some(pod));
        lodge(&mut ledger, "b", &shape(8 - used_by_y), Stay::Lasting);
        let mut old = want("1", &[(1, 8)]).of("x");
        old.rank.age.0 = Moment::default() + Duration::from_hours(100 - hours);
        let wants = [old, want("2", &[(1, 8)])];
        let plan = plan(&ledger, &[&wants[0], &wants[1]], &[], PACING, now());
        (
            plan.verdicts.iter().position(Verdict::fits),
            plan.again_at.map(|at| at.since(now())),
        )
    };
    assert_eq!(first(3, 4), (Some(1), Some(HOUR)));
    assert_eq!(first(4, 4).0, Some(0));
    assert_eq!(first(23, 0), (Some(1), Some(HOUR)));
    assert_eq!(first(24, 0).0, Some(0));
}

#[test]
fn namespaces_take_turns() {
    let wants = [("1", "y"), ("2", "y"), ("3", "z"), ("4", "z")]
        .map(|(name, namespace)| want(name, &[(1, 8)]).of(namespace));
    assert_eq!(
        said(&full_pool(&[0, 0]), &wants),
        ["place a", "Limit", "place b", "Limit"]
    );
}

#[test]
fn work_is_evicted_only_if_buying_is_refused_and_the_whole_round_then_fits() {
    let urgent = |count| [want("1", &[(count, 8)]).preempting()];
    assert_eq!(said(&pool(&[8, 2]), &urgent(1)), ["buy"]);
    assert_eq!(said(&full_pool(&[8, 2]), &urgent(1)), ["evict Work b"]);
    assert_eq!(said(&full_pool(&[8, 2]), &urgent(3)), ["Limit"]);
}

#[test]
fn the_least_urgent_pods_are_evicted_and_an_eviction_is_seen_through() {
    let mut ledger = full_pool(&[0, 0, 0]);
    for (node, priority) in [("a", 900), ("b", 0), ("c", -1)] {
        let mut victim = shape(8);
        victim
            .constraints
            .insert("priority".to_owned(), priority.into());
        lodge(&mut ledger, node, &victim, Stay::Lasting);
    }
    let urgent = want("1", &[(2, 8)]).preempting();
    assert_eq!(
        said(&ledger, std::slice::from_ref(&urgent)),
        ["evict Work cb"]
    );
    let under_way = Want {
        footing: Footing::Committed,
        has_evicted: true,
        ..urgent
    };
    assert_eq!(said(&ledger, &[under_way]), ["evict Work cb"]);
}

#[test]
fn a_pod_that_is_being_nominated_counts_once() {
    let mut released = Want {
        footing: Footing::Committed,
        ..want("1", &[(1, 4)])
    };
    let demand = &mut released.ways[0].demands[0];
    (demand.pinned, demand.nominees) = (vec!["a".to_owned()], vec![Key::new("x", "a")]);
    let wants = [released, want("2", &[(2, 2)]), want("3", &[(1, 1)])];
    for shown in [0, 4] {
        assert_eq!(
            said(&full_pool(&[shown]), &wants),
            ["place a", "place aa", "Limit"]
        );
    }
}

#[test]
fn a_balloon_makes_way_before_anything_is_bought() {
    let (mut ledger, mut balloon) = (pool(&[8, 0]), shape(8));
    balloon
        .constraints
        .insert("priority".to_owned(), (-1).into());
    lodge(&mut ledger, "b", &balloon, Stay::Lasting);
    assert_eq!(
        said(&ledger, &[want("1", &[(1, 8)]).preempting()]),
        ["evict Balloons b"]
    );
}

#[test]
fn a_head_is_bought_for_workers_whose_room_is_under_a_balloon() {
    let (mut ledger, mut balloon) = (full_pool(&[0]), shape(8));
    balloon
        .constraints
        .insert("priority".to_owned(), (-1).into());
    lodge(&mut ledger, "a", &balloon, Stay::Lasting);
    let mut wants = [want("1", &[(1, 8)]).preempting()];
    let head = Shape {
        node_selector: [("pool".to_owned(), "cpu".to_owned())].into(),
        ..Shape::default()
    };
    wants[0].ways[0].demands.push(Demand::new(
        &PodSet {
            shape: head,
            count: 1,
            ..PodSet::default()
        },
        "",
        Vec::new(),
    ));
    assert_eq!(said(&ledger, &wants), ["buy"]);
}

#[test]
fn a_round_waits_for_pods_that_are_leaving_and_buys_nothing() {
    let mut ledger = pool(&[0]);
    lodge(&mut ledger, "a", &shape(8), Stay::Leaving(now()));
    assert_eq!(said(&ledger, &[want("1", &[(1, 8)])]), ["Leaving"]);
}

#[test]
fn a_lost_pods_room_is_kept_on_its_own_node_only() {
    let mut ledger = full_pool(&[0, 0]);
    ledger.vacancies.open(
        Key::new("x", "loser"),
        None,
        Lodger::new("a", "x", &shape(8), Stay::Lasting),
        now(),
    );
    assert_eq!(
        said(&ledger, &[want("1", &[(1, 8)]), want("2", &[(1, 8)])]),
        ["place b", "Limit"]
    );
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
fn a_services_workers_get_two_nodes() {
    let service = Want {
        service_nodes: Some(Vec::new()),
        ..want("1", &[(3, 1)])
    };
    assert_eq!(said(&pool(&[0, 0]), &[service]), ["place aab"]);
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

#[test]
fn a_second_kind_of_accelerator_changes_no_order_within_a_namespace() {
    let ledger = full_pool(&[8]);
    let with_tpus = |name: &str, groups: &[(u32, u32)]| {
        let mut want = want(name, groups).of("x");
        let tpu = Resources([("google.com/tpu".to_owned(), Quantity::ONE)].into());
        let set = PodSet {
            shape: Shape {
                resources: tpu,
                ..Shape::default()
            },
            count: 1,
            ..PodSet::default()
        };
        want.ways[0]
            .demands
            .insert(0, Demand::new(&set, "", Vec::new()));
        want
    };
    let wants = [
        want("1", &[(1, 1)]).of("x"),
        with_tpus("2", &[(1, 1)]),
        with_tpus("3", &[]),
    ];
    assert_eq!(
        sets_of_rivals(&ledger, &Vec::from_iter(&wants), now()),
        [[0, 1, 2]]
    );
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
    wants[0].footing = Footing::Committed;
    assert_eq!(said(&pool(&[0]), &wants), ["place a", "Behind"]);
    wants[0].ways[0].demands[0].promised = 1;
    assert_eq!(said(&pool(&[0]), &wants), ["place a", "buy"]);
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
fn a_node_that_can_become_free_is_spared_for_one_that_cannot() {
    let mut ledger = pool(&[4, 0]);
    lodge(&mut ledger, "b", &shape(1), Stay::Lasting);
    assert_eq!(said(&ledger, &[want("1", &[(1, 2)])]), ["place b"]);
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

#[test]
fn a_seat_on_a_node_is_for_one_pod() {
    let verdict = verdicts(&pool(&[0]), &[want("1", &[(2, 1)])]).remove(0);
    let has = |pods| {
        verdict
            .seating()
            .unwrap()
            .has_all(std::iter::repeat_n(("1", "a"), pods))
    };
    assert_eq!([has(2), has(3)], [true, false]);
}
