//! `cargo demo`: applies a manifest and tells what happens to it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::json::Object;
use crate::lanes::{COMMON, EIGHT, Pool};
use crate::manifests::{Edit, cluster, gpu};
use crate::sandbox::Sandbox;
use crate::world::{
    CLAIMS, CLUSTERS, CRON_JOBS, JOBS, NAMESPACES, NODES, PODS, REQUESTS, SERVICES, World,
};

/// A manifest is given up on when nothing new has happened for this long.
const PATIENCE: Duration = Duration::from_secs(20);

struct Narrator<'a> {
    sandbox: &'a Sandbox,
    began: Instant,
    /// The last line about each subject.
    said: BTreeMap<String, String>,
}

pub async fn run(sandbox: &Sandbox, manifest: Option<&Path>) -> Result<()> {
    let mut narrator = Narrator {
        sandbox,
        began: Instant::now(),
        said: BTreeMap::new(),
    };
    match manifest {
        Some(manifest) => narrator.own(manifest).await,
        None => narrator.examples().await,
    }
}

fn all_placed(world: &World) -> bool {
    let clusters = world.all(CLUSTERS);
    let is_done = |cluster: &Value| {
        cluster.holds("PodsPlaced") || cluster.condition("CapacityGranted")["reason"] == "Suspended"
    };
    !clusters.is_empty()
        && clusters.iter().all(|cluster| is_done(cluster))
        && world.all(REQUESTS).is_empty()
}

fn say(line: &str) -> Result<()> {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        line.replace(|c: char| c.is_control() && c != '\n', " ")
    )?)
}

impl Narrator<'_> {
    fn apply(&self, name: &str, yaml: &str) -> Result<()> {
        let path = self.sandbox.file(name);
        std::fs::write(&path, yaml)?;
        self.sandbox
            .kubectl(&["apply", "-f", &path.to_string_lossy()])
            .map(drop)
    }

    fn show(&self, command: &[&str]) -> Result<()> {
        say(&format!(
            "\n$ raygate {}\n{}",
            command.join(" "),
            self.sandbox.raygate(command)?.trim_end()
        ))
    }

    async fn examples(&mut self) -> Result<()> {
        say("\n== examples/raycluster.yaml: a CPU head and 4 GPU workers, from empty pools")?;
        self.apply(
            "raycluster.yaml",
            include_str!("../../examples/raycluster.yaml"),
        )?;
        self.follow(all_placed).await?;

        say(
            "\n== examples/rayservice.yaml: a service with 3 GPU workers, which leaves 1 of the 8 GPUs",
        )?;
        let service = include_str!("../../examples/rayservice.yaml");
        self.apply("rayservice.yaml", service)?;
        let chat = |world: &World| world.get(SERVICES, "default", "chat").unwrap_or_default();
        self.follow(|world| chat(world).serves() && all_placed(world))
            .await?;

        say(
            "\n== A new image. The upgrade needs 3 more GPUs, so it is held while the old cluster serves",
        )?;
        self.apply(
            "rayservice.yaml",
            &service.replace("ray:2.52.0", "ray:2.53.0"),
        )?;
        self.follow(|world| chat(world).condition("CapacityGranted")["reason"] == "NoCapacity")
            .await?;
        self.show(&["status", "rayservice/chat"])?;

        say("\n== Deleting the training cluster frees its GPUs")?;
        self.sandbox.kubectl(&["delete", "raycluster", "train"])?;
        self.follow(|world| !chat(world).holds("UpgradeInProgress") && all_placed(world))
            .await?;
        self.show(&["status"])?;
        self.packing().await?;
        self.full_upgrade().await?;
        say("\nTry your own manifest with: cargo demo FILE")
    }

    async fn packing(&mut self) -> Result<()> {
        say(
            "\n== Four nodes of eight GPUs. Clusters of 1, 2, 1 and 4 GPUs share one, so that one of 2x8 starts at once",
        )?;
        let world = &self.sandbox.world;
        for _ in 0..4 {
            world
                .create(
                    NODES,
                    Pool {
                        name: "eight",
                        ..EIGHT
                    }
                    .node(COMMON),
                )
                .await?;
        }
        self.follow(|world| world.all(NODES).iter().all(|node| node.holds("Ready")))
            .await?;
        for (name, pods, gpus) in [
            ("a", 1, 1),
            ("b", 1, 2),
            ("c", 1, 1),
            ("d", 1, 4),
            ("large", 2, 8),
        ] {
            let workers = gpu("g", pods)
                .with("/template/spec/nodeSelector/pool", "eight")
                .with(
                    "/template/spec/containers/0/resources/limits/nvidia.com~1gpu",
                    gpus,
                );
            self.apply(
                "packed.json",
                &cluster(name, &[workers]).class("auto").to_string(),
            )?;
            self.follow(|world| {
                world.get(CLUSTERS, "default", name).is_some() && all_placed(world)
            })
            .await?;
        }
        self.show(&["pool"])
    }

    async fn full_upgrade(&mut self) -> Result<()> {
        say(
            "\n== examples/upgrade.yaml: a service on three of those four nodes, once the clusters are deleted",
        )?;
        self.sandbox
            .kubectl(&["delete", "raycluster", "a", "b", "c", "d", "large"])?;
        let example =
            include_str!("../../examples/upgrade.yaml").replace("pool: gpu", "pool: eight");
        self.apply("upgrade.yaml", &example)?;
        let llm = |world: &World| world.get(SERVICES, "default", "llm").unwrap_or_default();
        let active =
            |world: &World| llm(world)["status"]["activeServiceStatus"]["rayClusterName"].clone();
        self.follow(|world| llm(world).serves() && all_placed(world))
            .await?;

        say(
            "\n== A new image. No node can be bought, so two old workers make way (maxUnavailable: 2)",
        )?;
        let old = active(&self.sandbox.world);
        self.apply("upgrade.yaml", &example.replace("ray:2.61.0", "ray:2.62.0"))?;
        self.follow(|world| active(world) != old && llm(world).holds("CapacityGranted"))
            .await?;
        let only_evictions =
            "--field-selector=reason=TakenForUpgrade,involvedObject.kind=RayService";
        say(self
            .sandbox
            .kubectl(&[
                "get",
                "events",
                only_evictions,
                "-o",
                "custom-columns=EVENT:message",
            ])?
            .trim_end())
    }

    async fn own(&mut self, manifest: &Path) -> Result<()> {
        let file = manifest.to_string_lossy();
        let named = self.sandbox.kubectl(&[
            "apply",
            "--dry-run=client",
            "-o",
            "jsonpath={..metadata.namespace}",
            "-f",
            &file,
        ])?;
        for name in named.split_whitespace().collect::<BTreeSet<_>>() {
            // Had kubectl applied the annotation, applying the manifest's own Namespace would remove it.
            let namespace = json!({"metadata": {"name": name}}).class("auto");
            if self
                .sandbox
                .world
                .patch(NAMESPACES, "", name, &namespace)
                .await
                .is_err()
            {
                self.sandbox.world.create(NAMESPACES, namespace).await?;
            }
            say(&format!(
                "\nNamespace {name} is opted in with auto; an annotation in the manifest wins over that."
            ))?;
        }
        say(self.sandbox.kubectl(&["apply", "-f", &file])?.trim_end())?;
        if self
            .sandbox
            .kubectl(&["get", "-A", "-o", "name", "rayclusters,rayjobs,rayservices"])?
            .is_empty()
            && self.sandbox.world.all(CRON_JOBS).is_empty()
        {
            bail!(
                "{} holds no RayCluster, RayJob, RayService or RayCronJob",
                manifest.display()
            );
        }
        let jobs_are_done = |world: &World| {
            let jobs = world.all(JOBS);
            !jobs.is_empty()
                && world.all(CLUSTERS).is_empty()
                && jobs.iter().all(|j| j["status"]["jobStatus"] == "SUCCEEDED")
        };
        let outcome = self
            .follow(|world| all_placed(world) || jobs_are_done(world))
            .await;
        for claim in self.sandbox.world.all(CLAIMS) {
            self.show(&["status", "-n", claim.namespace(), claim.name()])?;
        }
        outcome?;
        say("\nDone: nothing is held any more.")
    }

    /// Prints what changes until `done`.
    async fn follow(&mut self, done: impl Fn(&World) -> bool) -> Result<()> {
        let patience = PATIENCE
            * if crate::sandbox::has_real_autoscaler() {
                5
            } else {
                1
            };
        let mut last_news = Instant::now();
        loop {
            let finished = done(&self.sandbox.world);
            for (subject, line) in facts(&self.sandbox.world) {
                if self.said.insert(subject.clone(), line.clone()).as_ref() != Some(&line) {
                    say(&format!(
                        "{:5.1}s  {subject}: {line}",
                        self.began.elapsed().as_secs_f32()
                    ))?;
                    // A refused request that is asked afresh is no progress.
                    if !subject.starts_with("request") {
                        last_news = Instant::now();
                    }
                }
            }
            if finished {
                return Ok(());
            }
            self.sandbox.check()?;
            if last_news.elapsed() > patience {
                bail!(
                    "not everything started; the status above says why. The sandbox has the pools pool=cpu (at most 10 \
                     nodes of 8 CPU and 32Gi) and pool=gpu (at most 8 such nodes with one nvidia.com/gpu, tainted nvidia.com/gpu)"
                );
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn facts(world: &World) -> Vec<(String, String)> {
    let mut facts = Vec::new();
    for claim in world.all(CLAIMS) {
        let status = &claim["status"];
        let Some(cluster) = world.get(CLUSTERS, claim.namespace(), claim.name()) else {
            continue;
        };
        if status["reason"].is_null() || status["reason"] == "WaitingForPods" {
            continue;
        }
        let pods = world.owned_by(PODS, &cluster);
        if pods.iter().all(|pod| pod.is_gated()) && !pods.is_empty() {
            facts.push((
                format!("pods of {}", claim.name()),
                format!("all {} gated", pods.len()),
            ));
        } else if pods.iter().all(|pod| pod.holds("Ready")) && !pods.is_empty() {
            facts.push((
                format!("pods of {}", claim.name()),
                format!("all {} running", pods.len()),
            ));
        }
        facts.push((
            format!("cluster {}", claim.name()),
            format!("{}. {}", status["phase"].text(), status["message"].text()),
        ));
    }
    for request in world.all(REQUESTS) {
        let pods: u64 = request["spec"]["podSets"]
            .items()
            .iter()
            .filter_map(|set| set["count"].as_u64())
            .sum();
        let answer = match request.condition("Provisioned")["status"].text() {
            _ if request.holds("Failed") => "failed",
            "True" => "granted",
            "False" => "refused",
            _ => "asked",
        };
        facts.push((
            format!("request {}", request.name()),
            format!("{pods} pod{} {answer}", if pods == 1 { "" } else { "s" }),
        ));
    }
    let nodes = world.all(NODES);
    if nodes.iter().all(|node| node.holds("Ready")) {
        let count = |pool: &str| {
            nodes
                .iter()
                .filter(|node| node.label("pool") == pool)
                .count()
        };
        facts.push((
            "nodes ready".into(),
            format!("{} cpu, {} gpu", count("cpu"), count("gpu")),
        ));
    }
    for service in world
        .all(SERVICES)
        .iter()
        .filter(|service| service.holds("Ready"))
    {
        let active = service["status"]["activeServiceStatus"]["rayClusterName"].text();
        facts.push((
            format!("service {}", service.name()),
            format!("serves from {active}"),
        ));
    }
    facts
}
