//! Runs the commands of `docs/walkthrough.md`, and compares what they print with the page.

use std::process::Command;

use raygate_e2e::process::output;
use raygate_e2e::tools;

use crate::support::*;

/// Each command of the `console` blocks, with what follows it.
fn steps() -> Vec<(String, String)> {
    let page = std::fs::read_to_string(source("docs/walkthrough.md")).unwrap();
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
            && word.trim_end_matches([',', '.']).ends_with('s')
    };
    let words = text
        .split_whitespace()
        .filter(|word| *word != "│" && !is_time(word));
    let random_from = |word: &str| {
        ["train-", "notebook-"]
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
fn the_walkthrough_shows_what_the_reader_will_see() {
    needs_stand_in_autoscaler!();
    let lane = Lane::bare();
    let (sandbox, steps) = (&lane.sandbox, steps());
    assert!(steps.len() > 8);
    for (line, shown) in steps {
        let is_as_shown = |printed: &str| match shown.trim().strip_suffix("...") {
            Some(beginning) => words(printed).starts_with(&words(beginning)),
            None => words(printed) == words(&shown),
        };
        let only_looks = line.starts_with("raygate") || line.starts_with("kubectl get");
        let began = std::time::Instant::now();
        lane.until(&line, || {
            let printed = run(&lane, &line);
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
