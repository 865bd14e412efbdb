//! Child processes and a scratch directory that never outlive this process, however it ends.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, bail, ensure};

/// The program replaces the shell and keeps its PID. A subshell kills its process group when our end of the pipe
/// closes, which the kernel does even after SIGKILL.
const TETHER: &str =
    r#"exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-"#;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Appends its output to `log`. It inherits no proxy, so that its traffic stays on loopback.
    pub fn spawn(
        program: &Path,
        args: &[String],
        env: &[(&str, String)],
        log: &Path,
    ) -> Result<Self> {
        let output = File::options().create(true).append(true).open(log)?;
        let mut command = Command::new("sh");
        command
            .args(["-c", TETHER, "sh"])
            .arg(program)
            .args(args)
            .process_group(0);
        without_proxy(&mut command).envs(env.iter().cloned());
        let child = command
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot start {}", program.display()))?,
            log: log.to_owned(),
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// That of its log.
    pub fn name(&self) -> String {
        self.log
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        output(Command::new("sh").args([
            "-c",
            r#"kill -s "$0" "$1""#,
            name,
            &self.id().to_string(),
        ]))
        .map(drop)
    }

    /// The end of its log.
    pub fn tail(&self) -> String {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }

    /// `None` while it runs.
    pub fn exit_code(&mut self) -> Option<i32> {
        Some(self.child.try_wait().ok()??.code().unwrap_or(137))
    }

    /// Fails if the process has exited.
    pub fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!(
                "{} ends with {status}:\n{}",
                self.log.display(),
                self.tail()
            ),
            None => Ok(()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.child.wait();
    }
}

/// Runs a command to its end, and returns its standard output. The error has all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = without_proxy(command)
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    let (text, errors) = (
        String::from_utf8(output.stdout)?,
        String::from_utf8_lossy(&output.stderr),
    );
    ensure!(
        output.status.success(),
        "{}: {text}{}",
        output.status,
        errors.trim_end()
    );
    Ok(text)
}

fn without_proxy(command: &mut Command) -> &mut Command {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command
}

pub struct Scratch {
    pub path: PathBuf,
    remover: Child,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let path = tempfile::Builder::new()
            .prefix("raygate-sandbox-")
            .tempdir()?
            .keep();
        // A process that is dying at the same moment may still add a file, hence the second try.
        let script = r#"read _; rm -rf "$1" 2>/dev/null || { sleep 1; rm -rf "$1"; }"#;
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .arg(&path)
            .process_group(0);
        let remover = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { path, remover })
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<String> {
        let path = self.path.join(name);
        std::fs::write(&path, contents)?;
        Ok(path.display().to_string())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.remover.wait();
    }
}

/// A free loopback port below the ephemeral range, where no outgoing connection can take it before its use.
pub fn free_port() -> Result<u16> {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    for _ in 0..1000 {
        let offset =
            (std::process::id() % 300 * 64 + TRIED.fetch_add(1, Ordering::Relaxed)) % 20_000;
        let port = u16::try_from(12_000 + offset)?;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return Ok(port);
        }
    }
    bail!("found no free loopback port")
}
