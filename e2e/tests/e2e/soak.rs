//! A short soak. `cargo soak` is the long one.

use raygate_e2e::soak::{self, checker};

use crate::support::*;

#[test]
fn a_short_soak_ends_with_no_violation_and_the_checker_finds_planted_ones() {
    needs_stand_in_autoscaler!();
    let lane = Lane::private(&[]);
    let said = wait(soak::run(
        &lane.sandbox,
        &soak::Args {
            seconds: 40,
            workloads: 15,
            seed: 1,
        },
    ));
    for fault in [
        "429s",
        "500s",
        "lost replies",
        "expired watches",
        "kills of raygate",
        "API server restarts",
    ] {
        assert_says(&said, fault);
    }

    let log = std::fs::read_to_string(lane.sandbox.file("audit.log")).unwrap();
    let ask: Value = serde_json::from_str(
        log.lines()
            .find(|line| line.contains("/provisioningrequests?"))
            .unwrap(),
    )
    .unwrap();
    for (planted, violation) in [
        (
            log.replace(r#""type":"Provisioned""#, r#""type":"Other""#),
            "has no granted place",
        ),
        (
            log.replace(r#""phase":"Running""#, r#""phase":"Other""#),
            "its round has no granted place",
        ),
        (
            log.replace(r#""subresource":"status""#, r#""subresource":"other""#),
            "nominated for no",
        ),
        (log.replace("-of", "-of9"), "pods are granted"),
        (
            format!("{log}{}", ask.with("/objectRef/name", "twin")),
            "duplicate request",
        ),
    ] {
        assert_says(&checker::check(&planted).violations.join("\n"), violation);
    }
}
