//! A stand-in for Cluster Autoscaler, one for each lane.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::packing::{Bin, demand, nodes_needed, place};
use super::pending::{Layout, Recorder, is_pending};
use super::rules;
use crate::json::{Object, set_condition};
use crate::lanes::{Cloud, INSTANCE_TYPE, Lanes, Pool, lane_of, lane_of_node, lane_of_pod, pools};
use crate::world::{CONFIG_MAPS, NODES, PODS, REQUESTS, TEMPLATES, World};

pub const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
pub const CONSUME: &str = "autoscaling.x-k8s.io/consume-provisioning-request";

/// Ten seconds upstream.
const SCAN: Duration = Duration::from_millis(150);
/// Thirty seconds upstream, for any request with GPUs. Timestamps are whole seconds, so this is at most one.
const GPU_DELAY: Duration = Duration::from_secs(1);
/// Up to ten minutes upstream, before a refused request gets another look.
const RETRY: Duration = Duration::from_mins(2);
/// Ten minutes upstream, or fifteen for a node that never became Ready.
const SCALE_DOWN: Duration = Duration::from_mins(1);

pub async fn run(world: World, lanes: Lanes, scan: Option<Duration>) {
    let recorder = Recorder::new("cluster-autoscaler");
    let mut last_used = HashMap::new();
    let mut status = String::new();
    loop {
        let (pods, requests, nodes) = (world.all(PODS), world.all(REQUESTS), world.all(NODES));
        let namespaces = requests.iter().map(|request| lane_of(request.namespace()));
        let namespaces = namespaces.chain(pods.iter().map(|pod| lane_of_pod(pod)));
        let active: BTreeSet<&str> = namespaces
            .chain(nodes.iter().map(|node| lane_of_node(node)))
            .collect();
        let new_status = status_of(&active, &lanes);
        if new_status != status && write_status(&world, &new_status).await.is_ok() {
            status = new_status;
        }
        let scans = active
            .into_iter()
            .filter(|lane| !lanes.get(lane).autoscaler_off)
            .map(|lane| {
                let is_to_answer = |request: &&Arc<Value>| {
                    lane_of(request.namespace()) == lane
                        && is_upstream(request)
                        && !lanes.get(lane).ignores_requests
                };
                let scan = Scan {
                    world: &world,
                    recorder: &recorder,
                    lane,
                    booking: lanes.get(lane).booking,
                    cloud: lanes.get(lane).cloud,
                    nodes: nodes
                        .iter()
                        .filter(|node| lane_of_node(node) == lane)
                        .cloned()
                        .collect(),
                    pods: pods
                        .iter()
                        .filter(|pod| lane_of_pod(pod) == lane)
                        .cloned()
                        .collect(),
                    requests: requests.iter().filter(is_to_answer).cloned().collect(),
                };
                scan.run()
            });
        for bin in futures::future::join_all(scans)
            .await
            .into_iter()
            .flatten()
            .flatten()
        {
            let since = last_used
                .entry(bin.name.clone())
                .or_insert_with(Instant::now);
            if bin.used {
                *since = Instant::now();
            } else if let Some(node) = world.get(NODES, "", &bin.name).filter(|node| {
                since.elapsed() > SCALE_DOWN && !node.label(INSTANCE_TYPE).is_empty()
            }) {
                let _ = world.delete(NODES, &node, false).await;
            }
        }
        tokio::time::sleep(scan.unwrap_or(SCAN)).await;
    }
}

/// The node groups that are not at rest, as upstream's ConfigMap has them.
fn status_of(active: &BTreeSet<&str>, lanes: &Lanes) -> String {
    let group = |lane: &&str| {
        let conditions = Some(lanes.get(lane)).filter(|lane| lane.has_autoscaler_status)?;
        let scale_up = match conditions.cloud {
            Cloud::Delivers => return None,
            Cloud::Refuses => {
                "{status: Backoff, backoffInfo: {errorCode: RESOURCE_POOL_EXHAUSTED}}"
            }
            Cloud::Promises => "{status: InProgress}",
        };
        Some(format!("- name: {lane}-gpu\n  scaleUp: {scale_up}\n"))
    };
    active.iter().filter_map(group).collect()
}

async fn write_status(world: &World, groups: &str) -> Result<()> {
    let name = "cluster-autoscaler-status";
    let map = json!({"metadata": {"namespace": "kube-system", "name": name}, "data": {"status": format!("nodeGroups:\n{groups}")}});
    match world.patch(CONFIG_MAPS, "kube-system", name, &map).await {
        Ok(_) => Ok(()),
        Err(_) => world.create(CONFIG_MAPS, map).await.map(drop),
    }
}

fn is_upstream(request: &Value) -> bool {
    [ATOMIC, CHECK_CAPACITY].contains(&request["spec"]["provisioningClassName"].text())
}

struct Scan<'a> {
    world: &'a World,
    recorder: &'a Recorder,
    lane: &'a str,
    booking: Duration,
    cloud: Cloud,
    nodes: Vec<Arc<Value>>,
    pods: Vec<Arc<Value>>,
    requests: Vec<Arc<Value>>,
}

/// One pod spec for each pod of a request, in order; or the complaint about a missing template.
pub fn pod_specs(world: &World, request: &Value) -> Result<Vec<Value>, String> {
    let sets = request["spec"]["podSets"].items();
    let mut specs = Vec::new();
    for set in sets {
        let name = set["podTemplateRef"]["name"].text();
        let template = world.get(TEMPLATES, request.namespace(), name).ok_or_else(|| {
            format!(
                "missing pod templates, {} pod templates were referenced, 1 templates were missing: {name}",
                sets.len()
            )
        })?;
        specs.extend(
            (0..set["count"].as_u64().unwrap_or_default())
                .map(|_| template["template"]["spec"].clone()),
        );
    }
    Ok(specs)
}

impl Scan<'_> {
    /// Returns the nodes, with whether each is in use.
    async fn run(self) -> Result<Vec<Bin>> {
        let mut layout = Layout::new(&self.nodes, &self.pods);
        self.book(&mut layout.bins).await?;
        if !self.scale_up_for_pods(&mut layout).await? {
            self.answer_one(layout.bins.clone()).await?;
        }
        Ok(layout.bins)
    }

    async fn set(&self, request: &Value, conditions: &[(&str, bool, &str, &str)]) -> Result<()> {
        let mut new = request.clone();
        for (kind, holds, reason, message) in conditions {
            crate::json::remove_condition(&mut new, kind);
            set_condition(&mut new, kind, *holds, reason, message);
        }
        self.world.save_status(REQUESTS, request, &new).await
    }

    /// A granted request books its room until it expires, also once its pods are bound: the room counts twice.
    async fn book(&self, bins: &mut [Bin]) -> Result<()> {
        let is_live = |r: &&Arc<Value>| {
            r.holds("Provisioned") && !r.holds("BookingExpired") && !r.holds("Failed")
        };
        for request in self.requests.iter().filter(is_live) {
            if request.condition("Provisioned")["lastTransitionTime"].age() > self.booking {
                let expired = (
                    "BookingExpired",
                    true,
                    "CapacityReservationTimeExpired",
                    "The booking has run out",
                );
                self.set(request, &[expired]).await?;
                continue;
            }
            match pod_specs(self.world, request) {
                Ok(specs) => specs.iter().for_each(|spec| _ = place(bins, spec)),
                Err(missing) => {
                    self.set(
                        request,
                        &[("Failed", true, "FailedToBookCapacity", &missing)],
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }

    /// Ordinary autoscaling. Gated pods, and pods with the consume annotation, are ignored.
    async fn scale_up_for_pods(&self, layout: &mut Layout) -> Result<bool> {
        let is_its_business =
            |pod: &&Arc<Value>| is_pending(pod) && pod.annotation(CONSUME).is_empty();
        let (mut added, mut hopeless): (Vec<String>, Vec<_>) = (Vec::new(), Vec::new());
        for pod in self.pods.iter().filter(is_its_business) {
            if layout.place(pod).is_some() {
                continue;
            }
            let has_room = |pool: &&Pool| {
                self.size(**pool)
                    + added
                        .iter()
                        .filter(|name| **name == pool.group(self.lane))
                        .count()
                    < pool.max
            };
            let fits = |pool: &&Pool| layout.allows(pod, &Bin::new(&pool.node(self.lane)));
            let Some(pool) = pools(self.lane).iter().filter(has_room).find(fits) else {
                hopeless.push((
                    pod,
                    "every node group is at its maximum, or does not suit it",
                ));
                continue;
            };
            match self.supply(*pool) {
                Cloud::Delivers => {
                    layout
                        .add_node_for(pod, &self.world.create(NODES, pool.node(self.lane)).await?);
                    added.push(pool.group(self.lane));
                }
                Cloud::Refuses => {
                    hopeless.push((pod, "1 in backoff after failed scale-up"));
                    continue;
                }
                Cloud::Promises => {}
            }
            self.recorder
                .say(self.world, pod, "TriggeredScaleUp", pool.name)
                .await?;
        }
        // A loop that buys anything tells of no refusal.
        for (pod, why) in hopeless.into_iter().filter(|_| added.is_empty()) {
            self.recorder
                .say(self.world, pod, "NotTriggerScaleUp", why)
                .await?;
        }
        Ok(!added.is_empty())
    }

    fn supply(&self, pool: Pool) -> Cloud {
        if pool.gpus > 0 {
            self.cloud
        } else {
            Cloud::Delivers
        }
    }

    fn size(&self, pool: Pool) -> usize {
        self.nodes.iter().filter(|node| pool.has(node)).count()
    }

    /// One request for each scan, and not the oldest first.
    async fn answer_one(&self, mut bins: Vec<Bin>) -> Result<()> {
        let is_open = |request: &&Arc<Value>| {
            let answer = request.condition("Provisioned");
            let wants_gpus = || {
                pod_specs(self.world, request)
                    .is_ok_and(|s| s.iter().any(|s| demand(s).contains_key("nvidia.com/gpu")))
            };
            !request.holds("Failed")
                && (answer.is_null()
                    || (answer["status"] == "False" && answer["lastTransitionTime"].age() > RETRY))
                && (request["metadata"]["creationTimestamp"].age() > GPU_DELAY || !wants_gpus())
        };
        let Some(request) = self
            .requests
            .iter()
            .filter(is_open)
            .min_by_key(|request| request.uid())
        else {
            return Ok(());
        };
        let specs = match pod_specs(self.world, request) {
            Ok(specs) => specs,
            Err(missing) => {
                return self
                    .set(request, &[("Failed", true, "FailedToCreatePods", &missing)])
                    .await;
            }
        };
        let homeless: Vec<&Value> = specs
            .iter()
            .filter(|spec| !place(&mut bins, spec))
            .collect();
        let atomic = request["spec"]["provisioningClassName"] == ATOMIC;
        let templates = rules::templates(self.world, request);
        let has_company = rules::affinity_can_hold(&templates, &self.pods);
        let can_grow = atomic && has_company && !rules::need_several_pools(&templates);
        // All that does not fit the existing nodes must fit one node group.
        let growth = pools(self.lane)
            .iter()
            .filter(|pool| can_grow && self.supply(**pool) != Cloud::Refuses)
            .find_map(|pool| {
                Some((
                    pool,
                    nodes_needed(&pool.node(self.lane), &homeless)
                        .filter(|n| self.size(*pool) + n <= pool.max)?,
                ))
            });
        let answer = match growth {
            _ if homeless.is_empty() && has_company => {
                ("Provisioned", true, "CapacityIsFound", "There is room")
            }
            // The grant comes before the nodes are Ready, and stays if they never are.
            Some((pool, count)) => {
                let count = if self.supply(*pool) == Cloud::Delivers {
                    count
                } else {
                    0
                };
                futures::future::try_join_all(
                    (0..count).map(|_| self.world.create(NODES, pool.node(self.lane))),
                )
                .await?;
                (
                    "Provisioned",
                    true,
                    "CapacityIsProvisioned",
                    "Nodes are on their way",
                )
            }
            None if !atomic && request["spec"]["parameters"]["noRetry"] == "true" => {
                ("Failed", true, "CapacityIsNotFound", "There is no room")
            }
            None => (
                "Provisioned",
                false,
                "CapacityIsNotFound",
                "There is no room now",
            ),
        };
        self.set(
            request,
            &[
                ("Accepted", true, "Accepted", "The stand-in has seen it"),
                answer,
            ],
        )
        .await
    }
}
