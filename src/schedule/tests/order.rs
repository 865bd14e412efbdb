//! Who goes first.

use super::*;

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
