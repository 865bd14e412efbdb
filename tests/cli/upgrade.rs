//! `plan --from --pool`, of the example and of edits to it.

use crate::{Run, example, raygate};

const INCREMENTAL: &str = "  upgradeStrategy:\n    type: NewClusterWithIncrementalUpgrade\n    clusterUpgradeOptions: {maxSurgePercent: 25}\n  serveConfigV2:";

fn plan(pool: &str, edits: &[(&str, &str)]) -> Run {
    let edit = |text: String, (old, new): &(&str, &str)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    };
    raygate(
        &format!("plan -f - --from examples/upgrade.yaml --pool {pool}"),
        edits.iter().fold(example("upgrade"), edit),
    )
}

#[track_caller]
fn assert_says(pool: &str, edits: &[(&str, &str)], words: &str) {
    let said = plan(pool, edits)
        .ok()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(said.contains(words), "{said}");
}

#[test]
fn it_says_what_is_taken_or_which_value_would_do() {
    assert_says(
        "4x8",
        &[],
        "It takes 2 of the 3 old workers, and maxUnavailable allows 2.",
    );
    assert_says("6x8", &[], "so no old worker is taken");
    assert_says(
        "3x8",
        &[],
        "It is held, and no old worker is taken. It would fit with maxUnavailable: 3 (or 100%)",
    );
    assert_says(
        "4x8",
        &[("maxUnavailable: 2", "maxUnavailable: 50%")],
        "maxUnavailable: 2 (or 67%) in its CapacityPolicy, which now allows 1 of the 3",
    );
    assert_says(
        "4x8",
        &[("gpu: \"8\"", "gpu: \"4\"")],
        "It takes 1 of the 3",
    );
    assert_says(
        "4x8",
        &[("gpu: \"8\"", "gpu: \"16\"")],
        "would not fit even without the old workers",
    );
    assert_says(
        "4x8",
        &[("  serveConfigV2:", INCREMENTAL)],
        "It takes 1 of the 3 old workers at a time",
    );
    let incremental = ("  serveConfigV2:", INCREMENTAL);
    assert_says(
        "3x8",
        &[incremental],
        "It takes 2 of the 3 old workers at a time",
    );
    assert_says(
        "4x8",
        &[incremental, ("minReplicas: 0", "minReplicas: 3")],
        "It takes 2 of the 3",
    );
}

#[test]
fn it_warns_of_workers_that_may_not_drain() {
    let undrained = ("RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "OTHER");
    assert_eq!(plan("4x8", &[]).err, "");
    assert_eq!(
        plan(
            "4x8",
            &[undrained, ("maxUnavailable: 2", "maxUnavailable: 0%")]
        )
        .err,
        ""
    );
    assert!(
        plan("4x8", &[undrained])
            .err
            .contains("may evict workers of group gpu")
    );
}

#[test]
fn bad_input_is_named() {
    for value in ["-1", "101%", "2.5", "\"2\"", "25 %", "-5%"] {
        let error = plan(
            "4x8",
            &[("maxUnavailable: 2", &format!("maxUnavailable: {value}"))],
        )
        .error();
        assert!(
            error.contains("spec.maxUnavailable") && error.contains("from 0% to 100%"),
            "{error}"
        );
    }
    assert!(
        plan("2x8", &[])
            .error()
            .contains("do not fit on 2 nodes of 8")
    );
    assert!(
        plan(
            "4x8",
            &[("  name: llm\n  annotations", "  name: other\n  annotations")]
        )
        .error()
        .contains("--from has no RayService of this name")
    );
    for pool in ["32", "0x8", "4x", "5001x8"] {
        assert_eq!(plan(pool, &[]).code, 2, "{pool}");
    }
}
