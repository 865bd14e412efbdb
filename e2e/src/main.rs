use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use raygate_e2e::sandbox::{Options, Sandbox, has_real_autoscaler, has_real_kuberay};
use raygate_e2e::{bench, demo, soak};
use tokio::signal::unix::{SignalKind, signal};

/// As in raygate's own binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// raygate on a real Kubernetes control plane on loopback.
#[derive(Parser)]
enum Command {
    /// Apply the examples, or FILE, and show what happens
    Demo { file: Option<PathBuf> },
    /// Measure raygate beside the API server's floor, and beside Kueue
    Bench(bench::Args),
    /// Draw the table of the fleet benchmark in FILE as SVG
    Chart { file: PathBuf },
    /// Run mixed workloads under faults, and check the audit log
    Soak(soak::Args),
    /// Run until SIGINT or SIGTERM
    Serve {
        /// Written once everything is ready, and removed at the end
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
        /// Install nothing of raygate, so that you can run your own with --webhook-url
        #[arg(long)]
        without_raygate: bool,
    },
}

fn main() -> ExitCode {
    // The sandbox starts this program again as raygate, so that it always runs the code of this checkout.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == "raygate")
    {
        return raygate::main(std::env::args_os().skip(1));
    }
    match until_signal(&Command::parse()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn until_signal(command: &Command) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let stopped = if matches!(command, Command::Serve { .. }) {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(130)
    };
    tokio::select! {
        result = run(command) => result.map(|()| ExitCode::SUCCESS),
        _ = interrupt.recv() => Ok(stopped),
        _ = terminate.recv() => Ok(stopped),
    }
}

async fn run(command: &Command) -> Result<()> {
    match command {
        Command::Demo { file } => {
            if let Some(file) = file {
                ensure!(file.exists(), "{} does not exist", file.display());
            }
            demo::run(&start(false).await?, file.as_deref()).await
        }
        Command::Bench(args) => Box::pin(bench::run(args)).await,
        Command::Chart { file } => Ok(std::io::stdout()
            .write_all(bench::chart::draw(&std::fs::read_to_string(file)?)?.as_bytes())?),
        Command::Soak(args) => Box::pin(soak::run(&start(false).await?, args))
            .await
            .map(|said| println!("{said}")),
        Command::Serve {
            kubeconfig,
            without_raygate,
        } => serve(kubeconfig, *without_raygate).await,
    }
}

async fn start(without_raygate: bool) -> Result<Sandbox> {
    let which = |real: bool| if real { "real" } else { "stand-in" };
    eprintln!(
        "Starting etcd, kube-apiserver, kube-scheduler and kube-controller-manager, with a {} KubeRay, a {} \
         autoscaler and a stand-in kubelet.",
        which(has_real_kuberay()),
        which(has_real_autoscaler())
    );
    Sandbox::start(Options {
        without_raygate,
        // Users' pods select no lane, so a real autoscaler would grow the pools of all of them.
        has_lanes: false,
        ..Options::new(std::env::current_exe()?)
    })
    .await
}

struct RemoveOnDrop<'a>(&'a Path);

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.0);
    }
}

async fn serve(kubeconfig: &Path, without_raygate: bool) -> Result<()> {
    let old = std::fs::read_to_string(kubeconfig).unwrap_or_default();
    ensure!(
        old.is_empty() || old.contains("raygate-sandbox-"),
        "{} is not a sandbox's kubeconfig; name a file that may be overwritten",
        kubeconfig.display()
    );
    let _ = std::fs::remove_file(kubeconfig);
    let sandbox = start(without_raygate).await?;
    let config = std::fs::read(sandbox.file("admin.kubeconfig"))?;
    // Renamed into place, so that whoever waits for the file never reads half of it.
    let partial = kubeconfig.with_added_extension("partial");
    let file = std::fs::File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&partial);
    file.with_context(|| format!("cannot write {}", kubeconfig.display()))?
        .write_all(&config)?;
    std::fs::rename(partial, kubeconfig)?;
    let _file = RemoveOnDrop(kubeconfig);
    eprintln!(
        "Ready. Try: kubectl --kubeconfig {} apply -f examples/raycluster.yaml",
        kubeconfig.display()
    );
    eprintln!(
        "The logs are in {}. Stop with Ctrl-C.",
        sandbox.file("").display()
    );
    loop {
        sandbox.check()?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
