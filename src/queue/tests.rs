use super::*;

const INTERVAL: Duration = Duration::from_secs(10);

fn at(seconds: u64) -> Moment {
    Moment::default() + Duration::from_secs(seconds)
}

fn key(name: &str) -> Key {
    Key::new("ns", name)
}

fn wants_turn(created: u64) -> Bid {
    Bid {
        created: at(created),
        repeat: Repeat::Now,
        ..Bid::default()
    }
}

/// Gives the turn that is due, to a cluster that then has nothing more to ask.
fn take_turn(queue: &mut Queue, now: Moment) -> Option<String> {
    let Verdict::Give(cluster) = arbitrate(queue, INTERVAL, now) else {
        return None;
    };
    queue.give_turn(&cluster, now);
    assert!(queue.use_turn(&cluster) && !queue.use_turn(&cluster));
    queue.bid(&cluster, Bid::default(), now);
    Some(cluster.name)
}

#[test]
fn the_oldest_cluster_that_still_wants_a_turn_gets_the_next() {
    let mut queue = Queue::default();
    for (name, created) in [("young", 3), ("granted-meanwhile", 1), ("old", 2)] {
        queue.bid(&key(name), wants_turn(created), at(100));
    }
    queue.bid(&key("granted-meanwhile"), Bid::default(), at(100));
    assert!(!queue.use_turn(&key("young")));
    assert_eq!(take_turn(&mut queue, at(101)).unwrap(), "old");
    assert_eq!(take_turn(&mut queue, at(111)).unwrap(), "young");
    assert_eq!(arbitrate(&queue, INTERVAL, at(121)), Verdict::NobodyWaits);
}

#[test]
fn clusters_that_wake_together_all_line_up_before_one_is_picked() {
    let mut queue = Queue::default();
    assert!(queue.bid(&key("young"), wants_turn(2), at(100)));
    assert_eq!(
        arbitrate(&queue, INTERVAL, at(100)),
        Verdict::WaitUntil(at(100) + GATHER)
    );
    queue.bid(&key("old"), wants_turn(1), at(100) + GATHER / 2);
    assert_eq!(take_turn(&mut queue, at(100) + GATHER).unwrap(), "old");
}

#[test]
fn old_clusters_that_always_want_a_turn_do_not_take_them_all() {
    let mut queue = Queue::default();
    let next = |round: u64| {
        for (name, created) in [("a", 1), ("b", 2), ("c", 3)] {
            queue.bid(&key(name), wants_turn(created), at(100 * round));
        }
        take_turn(&mut queue, at(100 * round + 1)).unwrap()
    };
    assert_eq!((1..=12).map(next).collect::<String>(), "aaabaaacaaab");
}

#[test]
fn a_turn_lasts_until_its_cluster_has_used_it_and_has_its_answers() {
    let (mut queue, cluster) = (Queue::default(), key("c"));
    queue.bid(&key("next"), wants_turn(2), at(0));
    queue.give_turn(&cluster, at(100));
    let next_turn_after = |queue: &mut Queue, bidder: &Key, bid| {
        queue.bid(bidder, bid, at(101));
        arbitrate(queue, INTERVAL, at(101))
    };
    let (at_the_latest, after_one_interval) =
        (Verdict::WaitUntil(at(140)), Verdict::WaitUntil(at(110)));

    let from_before_the_turn = wants_turn(1);
    assert_eq!(
        next_turn_after(&mut queue, &cluster, from_before_the_turn),
        at_the_latest
    );
    assert!(queue.use_turn(&cluster));
    let asked = Bid {
        awaits_answer: true,
        ..Bid::default()
    };
    assert_eq!(next_turn_after(&mut queue, &cluster, asked), at_the_latest);
    assert_eq!(
        next_turn_after(&mut queue, &key("other"), Bid::default()),
        at_the_latest
    );
    let refused = Bid {
        repeat: Repeat::IfRoomIsFreed,
        ..Bid::default()
    };
    assert_eq!(
        next_turn_after(&mut queue, &cluster, refused),
        after_one_interval
    );
    assert_eq!(queue.take_watching(), [cluster].into());
}

#[test]
fn turns_wait_for_a_lost_pods_replacement_but_not_for_ever() {
    let (rival, service) = (key("rival"), key("service"));
    let short = Bid {
        vacancy: Some(Vacancy::Open),
        ..Bid::default()
    };
    let verdict = |queue: &Queue, now: Moment| arbitrate(queue, INTERVAL, now);
    let (mut queue, lost_at) = (Queue::default(), at(100));
    let soon = lost_at + Duration::from_secs(1);
    queue.bid(&service, short, lost_at);
    queue.bid(&rival, wants_turn(0), lost_at);
    queue.bid(&service, short, soon);
    assert_eq!(
        verdict(&queue, soon),
        Verdict::WaitUntil(lost_at + LONGEST_RETURN)
    );
    assert_eq!(
        verdict(&queue, lost_at + LONGEST_RETURN),
        Verdict::Give(rival.clone())
    );
    assert!(queue.bid(&service, Bid::default(), soon));
    assert_eq!(verdict(&queue, soon), Verdict::Give(rival));
}
