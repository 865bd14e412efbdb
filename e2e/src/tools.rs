//! Finds the control plane's programs, or installs them from conda-forge.

use std::env;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
const HELM: &str = "4.2.0";

pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|dir| dir.join(name))
        .find(|path| path.is_file())
}

pub fn find(name: &str) -> Result<PathBuf> {
    let asset = env::var_os("KUBEBUILDER_ASSETS").map(|dir| PathBuf::from(dir).join(name));
    match asset
        .filter(|path| path.is_file())
        .or_else(|| on_path(name))
    {
        Some(path) => Ok(path),
        None => Ok(install(name)?.join("bin").join(name)),
    }
}

fn install(missing: &str) -> Result<PathBuf> {
    let version = env::var("RAYGATE_E2E_KUBERNETES").unwrap_or_else(|_| KUBERNETES.to_owned());
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("set HOME or XDG_CACHE_HOME")?.join("raygate");
    std::fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;

    let prefix = cache.join(format!("kubernetes-{version}-helm-{HELM}"));
    let done = prefix.join("installed");
    if done.exists() {
        return Ok(prefix);
    }
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path).with_context(|| {
        format!(
            "{missing} is not on PATH or in KUBEBUILDER_ASSETS. Install micromamba, mamba or conda, and the sandbox \
             fetches what it needs; or install etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubectl and helm"
        )
    })?;
    eprintln!(
        "Installing Kubernetes {version}, etcd {ETCD} and Helm {HELM} from conda-forge into {}",
        prefix.display()
    );
    if prefix.exists() {
        std::fs::remove_dir_all(&prefix)?;
    }
    let packages = [
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={version}"),
        format!("etcd={ETCD}"),
        format!("kubernetes-helm={HELM}"),
    ];
    let mut command = Command::new(&installer);
    command.args([
        "create",
        "--yes",
        "--quiet",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    let output = command.arg(&prefix).args(packages).output()?;
    ensure!(
        output.status.success(),
        "{} failed:\n{}",
        installer.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    File::create(done)?;
    Ok(prefix)
}
