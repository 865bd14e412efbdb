//! `cargo demo FILE`.

use std::process::Command;

use crate::support::*;

#[test]
fn the_demo_holds_and_starts_a_manifest_that_names_its_own_namespace() {
    let _turn = private_turn();
    let plain = |name| cluster(name, &[cpu("w", 1)]).with("/metadata/annotations", json!({}));
    let file = tempfile::NamedTempFile::new().unwrap();
    let manifest = [
        plain("a").with("/metadata/namespace", "ml"),
        plain("b"),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ops"}}),
        plain("c").with("/metadata/namespace", "ops"),
    ];
    std::fs::write(&file, manifest.map(|object| object.to_string()).join("\n")).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_raygate-sandbox"))
        .arg("demo")
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    for words in [
        "status -n ml a",
        "status -n default b",
        "status -n ops c",
        "2/2 granted, 2/2 released, 2/2 placed",
    ] {
        assert_says(&String::from_utf8_lossy(&output.stdout), words);
    }
}
