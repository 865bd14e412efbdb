//! The image, run as the Deployment runs it. No kubelet takes part.

use std::path::{Path, PathBuf};
use std::process::Command;

use raygate_e2e::process::output;
use raygate_e2e::tools::on_path;

use crate::support::*;

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn run(program: &str, args: &[&str]) -> String {
    output(Command::new(program).args(args)).unwrap()
}

/// In place of the Dockerfile's first stage, which needs a registry.
fn static_binary() -> PathBuf {
    if let Some(given) = std::env::var_os("RAYGATE_E2E_BINARY") {
        return given.into();
    }
    let build = "rustc --package raygate --bin raygate --message-format json -- -C target-feature=+crt-static";
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(source(".")).args(build.split(' '));
    // ring is built again, with all that depends on it, if it sees what cargo has set for this test.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let said = output(&mut cargo).unwrap();
    let mut messages = said
        .lines()
        .rev()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .unwrap()
}

/// Returns the image as a runtime bundle.
fn build_and_unpack(binary: &Path, folder: &Path) -> PathBuf {
    let path = |name: &str| folder.join(name).display().to_string();
    let stage = folder.join("stage/src/target/release");
    std::fs::create_dir_all(&stage).unwrap();
    std::fs::copy(binary, stage.join("raygate")).unwrap();
    let image = format!("{}:test", path("image"));
    run(
        "buildah",
        &[
            "--storage-driver=vfs",
            "--root",
            &path("storage"),
            "--runroot",
            &path("run"),
            "build",
            "--isolation=chroot",
            "--pull-never",
            "--disable-compression",
            "--build-context",
            &format!("build={}", path("stage")),
            "--file",
            &source("Dockerfile").display().to_string(),
            "--tag",
            &format!("oci:{image}"),
            &path("stage"),
        ],
    );
    run("umoci", &["unpack", "--image", &image, &path("bundle")]);
    folder.join("bundle")
}

/// What a kubelet mounts for the pod's ServiceAccount.
fn write_account(lane: &Lane, folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(
        folder.join("token"),
        lane.admin("create token raygate").unwrap().trim(),
    )
    .unwrap();
    std::fs::write(folder.join("namespace"), NAMESPACE).unwrap();
    std::fs::copy(lane.sandbox.file("tls.crt"), folder.join("ca.crt")).unwrap();
}

/// The arguments of bubblewrap, up to the image's entrypoint.
fn confinement(lane: &Lane, bundle: &Path, account: &Path) -> Vec<String> {
    let config: Value =
        serde_json::from_slice(&std::fs::read(bundle.join("config.json")).unwrap()).unwrap();
    let process = &config["process"];
    let pod = &lane.installed("deployment/raygate")["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let confined = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(container["securityContext"], confined);
    assert!(
        pod["securityContext"]["runAsNonRoot"] == true && process["user"]["uid"].as_u64() > Some(0)
    );

    let root = bundle.join("rootfs");
    for mount_point in [&ACCOUNT[1..], "proc", "dev"] {
        std::fs::create_dir_all(root.join(mount_point)).unwrap();
    }
    let server = lane
        .admin("config view -o jsonpath={.clusters[0].cluster.server}")
        .unwrap();
    let line = format!(
        "--die-with-parent --unshare-user --unshare-pid --uid {} --gid {} --cap-drop ALL --ro-bind {} / \
         --ro-bind {} {ACCOUNT} --proc /proc --dev /dev --clearenv --setenv KUBERNETES_SERVICE_HOST 127.0.0.1 \
         --setenv KUBERNETES_SERVICE_PORT {}",
        process["user"]["uid"],
        process["user"]["gid"],
        root.display(),
        account.display(),
        server.rsplit(':').next().unwrap(),
    );
    let mut args: Vec<&str> = line.split_whitespace().collect();
    for variable in container["env"].items() {
        args.extend([
            "--setenv",
            variable["name"].text(),
            variable["value"].text(),
        ]);
    }
    args.extend(process["args"].items().iter().map(Object::text));
    args.into_iter().map(String::from).collect()
}

#[test]
fn the_image_holds_and_starts_a_cluster() {
    let has_tools = ["buildah", "umoci", "bwrap"]
        .iter()
        .all(|tool| on_path(tool).is_some());
    let is_root = || run("id", &["-u"]).trim() == "0";
    if !(has_tools && is_root())
        && skipped("it needs buildah, umoci and bubblewrap, and to be root")
    {
        return;
    }
    let binary = static_binary();
    let lane = Lane::bare();
    let (sandbox, folder) = (&lane.sandbox, lane.sandbox.file("container"));
    let bundle = build_and_unpack(&binary, &folder);
    sandbox.installation.install(&[]).unwrap();
    write_account(&lane, &folder.join("account"));

    let (bwrap, args) = (
        on_path("bwrap").unwrap(),
        confinement(&lane, &bundle, &folder.join("account")),
    );
    let replica = wait(sandbox.installation.start_by(&bwrap, &args, &[]));
    let container =
        &lane.installed("deployment/raygate")["spec"]["template"]["spec"]["containers"][0];
    wait(replica.get(container["livenessProbe"]["httpGet"]["path"].text()));
    sandbox.replicas.lock().push(replica);
    wait(sandbox.await_webhooks());

    lane.occupy_gpus(6);
    lane.apply(cluster("c", &[gpu("g", 4)]));
    lane.held("c");
    assert_eq!(lane.gated("c").len(), 5);
    lane.delete(CLUSTERS, "hog");
    lane.running("c", 5);
}
