//! Runs the commands of every `console` block in the docs, and compares what they print with the page.

use std::process::Command;

use raygate_e2e::process::output;
use raygate_e2e::tools;

use crate::support::*;

/// In the order in which they are run. The last two show `stuck-pool.yaml`.
const PAGES: [&str; 5] = [
    "walkthrough.md",
    "upgrades.md",
    "cli.md",
    "troubleshooting.md",
    "queue.md",
];

/// Each command of the `console` blocks, with what follows it.
fn steps(page: &str) -> Vec<(String, String)> {
    let page = std::fs::read_to_string(source("docs").join(page)).unwrap();
    let blocks = page
        .split("```console")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let steps = blocks.flat_map(|block| block.split("\n$ ").skip(1));
    let step = |text: &str| {
        let (command, shown) = text.split_once('\n').unwrap_or((text, ""));
        (command.to_owned(), shown.to_owned())
    };
    steps.map(step).collect()
}

/// Without what differs from run to run: layout, times, and the random part of names.
fn words(text: &str) -> Vec<&str> {
    let is_time = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_digit())
            && word.trim_end_matches([',', '.']).ends_with(['s', 'Z'])
    };
    let words = text
        .split_whitespace()
        .filter(|word| *word != "│" && !is_time(word));
    let random_from = |word: &str| {
        ["train-", "notebook-", "sweep-"]
            .iter()
            .find_map(|name| Some(word.find(name)? + name.len()))
    };
    words
        .map(|word| &word[..random_from(word).unwrap_or(word.len())])
        .collect()
}

fn run(lane: &Lane, line: &str) -> String {
    let (program, args) = line.split_once(' ').unwrap();
    let mut command = if program == "raygate" {
        let mut own = Command::new(&lane.sandbox.program);
        own.arg(program);
        own
    } else {
        Command::new(tools::find(program).unwrap())
    };
    // No container runs, so Helm would wait for ever.
    command
        .args(args.split(' ').filter(|arg| *arg != "--wait"))
        .current_dir(source("."));
    command
        .env("KUBECONFIG", &lane.sandbox.plane.admin_config)
        .env("KUBECACHEDIR", lane.sandbox.file("kubectl"));
    output(&mut command).unwrap_or_else(|error| error.to_string())
}

#[test]
fn the_docs_show_what_the_reader_will_see() {
    for page in std::fs::read_dir(source("docs")).unwrap().flatten() {
        let has_output =
            std::fs::read_to_string(page.path()).is_ok_and(|text| text.contains("```console"));
        assert_eq!(
            has_output,
            PAGES.iter().any(|name| page.file_name() == *name),
            "{page:?}"
        );
    }
    needs_stand_in_autoscaler!();
    let lane = Lane::bare();
    PAGES[..2].iter().for_each(|page| follow(&lane, page));
    run(&lane, "kubectl delete -n ml rayjob/train");
    lane.until("its pods are gone", || {
        !run(&lane, "kubectl get pods,capacityclaims -n ml -o name").contains("train")
    });
    run(&lane, "kubectl delete nodes -l pool=gpu");
    make_the_stuck_pool(&lane);
    PAGES[2..].iter().for_each(|page| follow(&lane, page));
}

fn make_the_stuck_pool(lane: &Lane) {
    let text = std::fs::read_to_string(source("e2e/fixtures/stuck-pool.yaml")).unwrap();
    let path = lane.sandbox.file("object.yaml");
    let mut clusters = 0;
    for object in text.split("---\n") {
        std::fs::write(&path, object).unwrap();
        lane.sandbox
            .kubectl(&["create", "-f", path.to_str().unwrap()])
            .unwrap();
        clusters += usize::from(object.contains("ray.io/v1"));
        lane.until("each cluster has its answer", || {
            let reasons = run(lane, "kubectl get capacityclaims -A");
            let answers = ["JobEnded", "CannotRun", "Placed", "NoCapacity", "Queued"];
            reasons
                .split_whitespace()
                .filter(|word| answers.contains(word))
                .count()
                == clusters
        });
    }
}

fn follow(lane: &Lane, page: &str) {
    let (sandbox, steps) = (&lane.sandbox, steps(page));
    for (line, shown) in steps {
        let is_as_shown = |printed: &str| match shown.trim().strip_suffix("...") {
            Some(beginning) => words(printed).starts_with(&words(beginning)),
            None => words(printed) == words(&shown),
        };
        let only_looks = line.starts_with("raygate") || line.starts_with("kubectl get");
        let began = std::time::Instant::now();
        lane.until(&line, || {
            let printed = run(lane, &line);
            let may_change = only_looks && began.elapsed() < Duration::from_mins(1);
            assert!(is_as_shown(&printed) || may_change, "$ {line}\n{printed}");
            is_as_shown(&printed)
        });
        // What a kubelet would do.
        if line.starts_with("helm install") {
            sandbox
                .installation
                .route_to(sandbox.installation.port)
                .unwrap();
            wait(sandbox.await_account(PLACEHOLDERS));
            wait(
                sandbox.start_raygate(&[("retry-initial-delay", "1h"), ("retry-max-delay", "1h")]),
            );
        }
    }
}
