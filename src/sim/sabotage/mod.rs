//! Breaks `decide` in one way for each promise, to show that its check can fail, under its own name.

mod upgrades;

use std::sync::Arc;
use std::time::Duration;

use super::autoscaler::ATOMIC;
use super::world::Core;
use super::world::World;
use super::{Finding, check, check_crowd, check_slow_crowd, workloads};
use crate::claim::{Decision, Snapshot, Write, decide};
use crate::model::request::Answer;
use crate::model::terms::{Terms, WhenExhausted, WhenIncomplete};
use crate::schedule::{Footing, Pace, Want};

fn assert_broken(promise: &str, core: Core) {
    assert_broken_from(0, promise, core);
}

/// A rare fault is looked for first at the seed that last showed it. Any other seed only takes longer.
fn assert_broken_from(first_seed: u64, promise: &str, core: Core) {
    assert_broken_where(first_seed, |_| true, promise, core);
}

/// Running a history takes far longer than making its world, so only those that can show the fault are run.
fn assert_broken_where(first_seed: u64, is_apt: fn(&World) -> bool, promise: &str, core: Core) {
    let apt = (first_seed..30_000).filter(|seed| is_apt(&workloads::random_world(*seed, core)));
    let shows_it = |seed: &u64| {
        check(*seed, core).is_some_and(|(violation, _)| violation.starts_with(promise))
    };
    println!("seed {} shows it", apt.take(3000).find(shows_it).unwrap());
}

/// Its one cluster is a RayCluster of several workers, under atomic requests and the default `whenIncomplete`.
fn may_start_in_part(world: &World) -> bool {
    let [site] = &world.sites[..] else {
        return false;
    };
    let is_apt = |terms: &Terms| {
        terms.classes[0].name == ATOMIC && terms.when_incomplete == WhenIncomplete::RestartIfUnused
    };
    site.objects.owner.is_none()
        && site.objects.cluster.pods() > 3
        && site.terms().is_some_and(is_apt)
}

#[test]
fn held_fails_if_an_accepted_request_counts_as_granted() {
    assert_broken("held:", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        for request in &mut snapshot.requests {
            if request.answer == Answer::Accepted {
                Arc::make_mut(request).answer = Answer::Granted;
            }
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn exact_fails_if_a_request_counts_one_pod_too_many() {
    assert_broken("exact:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        for write in &mut decision.writes {
            if let Write::CreateRequest(new) = write {
                new.pod_sets[0].1 += 1;
            }
        }
        decision
    });
}

#[test]
fn never_stuck_in_silence_fails_if_opting_out_leaves_the_gates() {
    assert_broken("never stuck in silence:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        decision.writes.retain(|write| {
            !matches!(write, Write::Ungate(_)) || snapshot.lineage.opt_in().is_some()
        });
        decision
    });
}

#[test]
fn harmless_fails_if_the_head_is_given_back_with_the_workers() {
    assert_broken("harmless:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        for write in &mut decision.writes {
            if let Write::GiveBack(pods) = write {
                pods.extend(snapshot.live_pods().filter(|pod| pod.is_head()).cloned());
            }
        }
        decision
    });
}

#[test]
fn harmless_fails_if_every_placeholder_may_preempt() {
    assert_broken_where(
        0,
        World::invites_preemption,
        "harmless: c",
        |snapshot, settings, now| {
            let mut decision = decide(snapshot, settings, now);
            for write in &mut decision.writes {
                if let Write::CreatePlaceholders(new) = write {
                    for pod in new {
                        Arc::make_mut(&mut pod.body)["spec"]["priorityClassName"] = "p2".into();
                    }
                }
            }
            decision
        },
    );
}

#[test]
fn harmless_fails_if_restart_is_the_default() {
    assert_broken_where(
        8329,
        may_start_in_part,
        "harmless:",
        |snapshot, settings, now| {
            let mut snapshot = snapshot.clone();
            if let Some(Ok(policy)) = snapshot.policy.as_mut().map(Arc::make_mut)
                && policy.terms.when_incomplete == WhenIncomplete::RestartIfUnused
            {
                policy.terms.when_incomplete = WhenIncomplete::Restart;
            }
            decide(&snapshot, settings, now)
        },
    );
}

/// As if raygate could not read nodes.
fn blind(snapshot: &Snapshot) -> Snapshot {
    let mut snapshot = snapshot.clone();
    Arc::make_mut(&mut snapshot.fleet).nodes = None;
    snapshot
}

#[test]
fn held_fails_if_a_placeholder_counts_on_any_node() {
    assert_broken_from(291, "held:", |snapshot, settings, now| {
        decide(&blind(snapshot), settings, now)
    });
}

#[test]
fn never_stuck_in_silence_fails_if_a_promise_counts_as_a_purchase() {
    assert_broken_from(748, "never stuck in silence:", |snapshot, settings, now| {
        decide(&blind(snapshot), settings, now)
    });
}

#[test]
fn thrifty_fails_if_a_placeholder_that_cannot_start_is_waited_for() {
    assert_broken_from(87, "thrifty:", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        for pod in &mut snapshot.placeholders {
            Arc::make_mut(pod).trouble = None;
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn never_stuck_in_silence_fails_if_quota_is_not_taken_in_turn() {
    assert_broken_where(
        966,
        |world| world.env.quota.is_some() && world.sites.len() > 1,
        "never stuck in silence:",
        |snapshot, settings, now| {
            decide(
                &Snapshot {
                    peers: Vec::new(),
                    ..snapshot.clone()
                },
                settings,
                now,
            )
        },
    );
}

#[test]
fn prompt_fails_if_kuberay_is_not_woken() {
    assert_broken_in_a_crowd(0, "KubeRay sleeps", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        decision
            .writes
            .retain(|write| !matches!(write, Write::WakeKubeRay(_)));
        decision
    });
}

#[test]
fn hands_off_fails_if_every_exhausted_job_is_failed() {
    assert_broken("hands off:", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        if let Some(Ok(policy)) = snapshot.policy.as_mut().map(Arc::make_mut) {
            policy.terms.when_exhausted = WhenExhausted::FailJob;
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn thrifty_fails_if_templates_are_kept() {
    assert_broken("thrifty:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        decision
            .writes
            .retain(|write| !matches!(write, Write::DeleteTemplate(_)));
        decision
    });
}

#[test]
fn restartable_fails_if_pods_are_ungated_only_by_the_pass_that_chooses_them() {
    assert_broken("restartable:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        let stored = snapshot.claim.as_ref().and_then(|claim| claim.stored());
        let chosen_before = stored
            .map(|status| status.state.chosen())
            .unwrap_or_default();
        for write in &mut decision.writes {
            if let Write::Ungate(patches) = write {
                patches.retain(|patch| !chosen_before.contains(patch.pod.short_uid()));
            }
        }
        decision
    });
}

#[test]
fn held_fails_if_a_placeholder_makes_way_before_its_pod_is_nominated() {
    assert_broken("held:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        decision
            .writes
            .retain(|write| !matches!(write, Write::Nominate(_)));
        decision
    });
}

#[test]
fn no_placeholder_leaks_fails_if_an_opt_out_leaves_them() {
    assert_broken("no placeholder leaks:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        let is_opted_in = snapshot.lineage.opt_in().is_some();
        decision
            .writes
            .retain(|write| is_opted_in || !matches!(write, Write::DeletePlaceholders(_)));
        decision
    });
}

fn assert_broken_in_a_crowd(first_seed: u64, promise: &str, core: Core) {
    assert_broken_by(check_crowd, first_seed, promise, core);
}

fn assert_broken_by(check: fn(u64, Core) -> Finding, first_seed: u64, promise: &str, core: Core) {
    let shows_it =
        |seed: &u64| check(*seed, core).is_some_and(|(violation, _)| violation.contains(promise));
    println!(
        "seed {} shows it",
        (first_seed..).take(1000).find(shows_it).unwrap()
    );
}

fn with_wants(mut decision: Decision, change: fn(&mut Want)) -> Decision {
    decision.wants.iter_mut().for_each(change);
    decision
}

#[test]
fn prompt_fails_if_a_refusal_outlasts_the_freeing_of_its_room() {
    assert_broken_in_a_crowd(0, "prompt:", |snapshot, settings, now| {
        with_wants(decide(snapshot, settings, now), |want| {
            want.means.pace = Pace::Queued
        })
    });
}

#[test]
fn fair_fails_if_a_refused_cluster_is_never_told_to_ask_again() {
    assert_broken_in_a_crowd(0, "waits for ever", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        decision.wants.retain(|want| {
            want.ways.iter().all(|way| way.refusal.is_none()) || want.means.pace == Pace::AtOnce
        });
        decision
    });
}

#[test]
fn fair_fails_if_priority_is_ignored() {
    assert_broken_in_a_crowd(50, "comes before it", |snapshot, settings, now| {
        with_wants(decide(snapshot, settings, now), |want| {
            want.rank.urgency.0.1 = 0
        })
    });
}

#[test]
fn fair_fails_if_a_round_stops_collecting_once_its_head_is_granted() {
    assert_broken_by(
        check_slow_crowd,
        219,
        "comes before it",
        |snapshot, settings, now| {
            with_wants(decide(snapshot, settings, now), |want| {
                if matches!(want.footing, Footing::HalfWay(_)) {
                    want.footing = Footing::Committed;
                }
            })
        },
    );
}

#[test]
fn fair_fails_if_passing_has_no_end() {
    assert_broken_in_a_crowd(165, "comes before it", |snapshot, settings, now| {
        with_wants(decide(snapshot, settings, now), |want| {
            want.overtake_for = Duration::from_hours(1000)
        })
    });
}

#[test]
fn prompt_fails_if_nobody_may_pass() {
    assert_broken_in_a_crowd(147, "prompt:", |snapshot, settings, now| {
        with_wants(decide(snapshot, settings, now), |want| {
            want.overtake_for = Duration::ZERO
        })
    });
}

#[test]
fn held_fails_if_the_head_is_released_without_the_domain() {
    assert_broken("held:", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        for write in &mut decision.writes {
            if let Write::Ungate(patches) = write {
                for patch in patches.iter_mut().filter(|patch| patch.pod.is_head()) {
                    patch.additions.node_selector.clear();
                }
            }
        }
        decision
    });
}

#[test]
fn held_fails_if_a_gang_is_released_in_parts() {
    assert_broken_from(181, "held: the start", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        for pod in &mut snapshot.pods {
            Arc::make_mut(&mut Arc::make_mut(pod).footprint).gang = None;
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn held_fails_if_a_start_is_smaller_than_its_minimum() {
    assert_broken_from(211, "held: the start", |snapshot, settings, now| {
        let mut snapshot = snapshot.clone();
        for group in &mut Arc::make_mut(&mut snapshot.lineage.cluster).groups[..] {
            group.min_pods = group.name.is_none().into();
        }
        decide(&snapshot, settings, now)
    });
}

#[test]
fn thrifty_fails_if_a_pod_that_cannot_run_is_left_on_its_node() {
    assert_broken_where(
        0,
        |world| world.sites.iter().any(|site| site.bad_image.is_some()),
        "thrifty: a pod that cannot run",
        |snapshot, settings, now| {
            let mut snapshot = snapshot.clone();
            snapshot
                .pods
                .iter_mut()
                .for_each(|pod| Arc::make_mut(pod).stall = None);
            decide(&snapshot, settings, now)
        },
    );
}

#[test]
fn harmless_fails_if_an_ended_job_yields_to_nobody() {
    assert_broken_in_a_crowd(192, "nobody would start", |snapshot, settings, now| {
        let eager = Snapshot {
            must_yield: true,
            ..snapshot.clone()
        };
        let mut decision = decide(&eager, settings, now);
        decision.wake_at = decision
            .tenure
            .offer
            .filter(|at| *at > now)
            .or(decision.wake_at);
        decision
    });
}

#[test]
fn never_stuck_in_silence_fails_if_a_message_outlasts_its_cause() {
    assert_broken_in_a_crowd(0, "is told what is untrue", |snapshot, settings, now| {
        let mut decision = decide(snapshot, settings, now);
        let stored = snapshot.claim.as_ref().and_then(|claim| claim.stored());
        let said = stored
            .map(|status| &status.report.summary)
            .filter(|said| said.message.contains("It needs"));
        if let Some((status, said)) = decision.status.as_mut().zip(said) {
            status.report.summary = said.clone();
        }
        decision.status.take_if(|status| Some(&*status) == stored);
        decision
    });
}
