//! The built binary, with no cluster.

#![cfg(test)]

mod input;
mod layers;
mod plan;
mod slips;
mod upgrade;
mod upstream;
mod warnings;
mod workloads;

use std::io::Write;
use std::process::{Command, Stdio};

struct Run {
    code: i32,
    out: String,
    err: String,
}

fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_raygate"));
    command
        .args(line.split(' '))
        .env("KUBECONFIG", "/nonexistent")
        .env_remove("KUBERNETES_SERVICE_HOST");
    command
        .env_remove("CLICOLOR_FORCE")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn finish(mut command: Command, input: &[u8]) -> Run {
    let mut child = command.spawn().unwrap();
    // It may refuse the input before it has read all of it.
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

fn raygate(line: &str, input: impl AsRef<[u8]>) -> Run {
    finish(command(line), input.as_ref())
}

impl Run {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}", self.err);
        self.out
    }

    #[track_caller]
    fn error(self) -> String {
        assert_eq!(self.code, 1, "{}{}", self.out, self.err);
        self.err
    }
}

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("examples/{name}.yaml")).unwrap()
}

#[test]
fn bad_usage_exits_with_2_and_a_missing_cluster_with_1() {
    for line in [
        "plan",
        "plan -f - --class atomic",
        "status pod/a",
        "release",
        "release a --all",
        "status -n a/b",
    ] {
        assert_eq!(raygate(line, "").code, 2, "{line}");
    }
    assert!(raygate("status", "").error().contains("pass --kubeconfig"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in [
        "plan -f examples",
        "plan -f examples -o wide",
        "completion bash",
        "crds",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = command(line);
        command.stdout(writer);
        let run = finish(command, b"");
        assert_eq!((run.code, run.err.as_str()), (0, ""), "{line}");
    }
}

#[test]
fn linked_as_a_plugin_it_calls_itself_kubectl_raygate() {
    let mut command = command("status --help");
    std::os::unix::process::CommandExt::arg0(&mut command, "/bin/kubectl-raygate");
    assert!(
        finish(command, b"")
            .ok()
            .contains("Usage: kubectl raygate status")
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = raygate(&format!("completion {shell}"), "").ok();
        assert!(
            script.contains("doctor") && script.contains("all-namespaces"),
            "{shell}"
        );
    }
}
