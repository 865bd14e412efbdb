//! Small slips in a manifest are named.

use crate::{example, raygate};

#[test]
fn a_no_break_space_is_named_with_its_line_unless_it_is_inside_a_value() {
    let clean = example("raycluster");
    for (plain, slipped) in [
        ("apiVersion: ", "apiVersion:\u{a0}"),
        ("\nspec:", "\nspec:\u{a0}"),
        ("  workerGroupSpecs:", "\u{a0}\u{a0}workerGroupSpecs:"),
    ] {
        let text = clean.replacen(plain, slipped, 1);
        let line = 1 + text
            .lines()
            .position(|line| line.contains('\u{a0}'))
            .unwrap();
        let said = raygate("plan -f -", text).error();
        assert!(
            said.contains(&format!("line {line} has a no-break space"))
                && !said.contains("document"),
            "{said}"
        );
    }
    let inside = clean.replace("  annotations:\n", "  annotations:\n    note: a\u{a0}b\n");
    assert_eq!(
        raygate("plan -f -", inside).ok(),
        raygate("plan -f -", clean).ok()
    );
}

#[test]
fn a_kustomization_in_a_directory_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("kustomization.yaml"),
        "resources: [c.yaml]\n",
    )
    .unwrap();
    std::fs::write(folder.path().join("c.yaml"), example("raycluster")).unwrap();
    let planned = raygate(&format!("plan -f {}", folder.path().display()), "").ok();
    assert_eq!(
        planned,
        raygate("plan -f examples/raycluster.yaml", "").ok()
    );
}

fn with_gpus(amount: &str) -> String {
    let text = example("raycluster");
    let (before, rest) = text.split_once("nvidia.com/gpu: ").unwrap();
    format!(
        "{before}nvidia.com/gpu: {amount}{}",
        rest.trim_start_matches(['"', '1'])
    )
}

#[test]
fn half_a_gpu_is_refused() {
    let said = raygate("plan -f -", with_gpus("0.5")).error();
    assert!(
        said.contains("containers[0].resources.limits.nvidia.com/gpu: 0.5 is not a whole number"),
        "{said}"
    );
    raygate("plan -f -", with_gpus("2000m")).ok();
}

#[test]
fn a_policy_with_an_impossible_name_is_not_called_absent() {
    let said = raygate("plan -f examples/raycluster.yaml --policy Spot_First", "").error();
    assert!(
        said.contains("cannot be the name of a CapacityPolicy"),
        "{said}"
    );
}

#[test]
fn classes_show_their_selectors_and_the_total_leaves_out_what_is_ignored() {
    let policy = "
apiVersion: raygate.dev/v1alpha1
kind: CapacityPolicy
metadata: {name: p}
spec:
  ignoredResources: [nvidia.com/gpu]
  classes: [{name: auto, nodeSelector: {price: spot}}, {name: auto, nodeSelector: {price: full}}]
";
    let said = raygate("plan -f examples/raycluster.yaml -f - --policy p", policy).ok();
    assert!(
        said.contains("on price=spot:") && said.contains("on price=full:"),
        "{said}"
    );
    assert!(!said.contains("nvidia.com/gpu"), "{said}");
}

#[test]
fn no_character_that_turns_the_text_round_reaches_the_terminal() {
    let text = example("raycluster").replace("pool: gpu", "pool: \"gpu\u{202e}x\"");
    for format in ["wide", "json", "yaml"] {
        let said = raygate(&format!("plan -f - -o {format}"), &text).ok();
        assert!(!said.contains('\u{202e}'), "{format}");
        if format != "wide" {
            let list: serde_json::Value = serde_saphyr::from_str(&said).unwrap();
            assert!(list.to_string().contains("gpu\u{202e}x"), "{said}");
        }
    }
}
