//! Sorts a cluster's pods by what can be done with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Pass;
use super::placement::Doomed;
use crate::api::claim::Needs;
use crate::api::cluster::{Cluster, Group};
use crate::api::pod::Pod;
use crate::api::round::Part;
use crate::demand::Shape;
use crate::names::{GATE, digest};

/// The gated hosts of one replica. They are requested and released together.
pub type Replica<'a> = Vec<&'a Arc<Pod>>;

pub struct Census<'a> {
    /// The head, then the worker groups.
    pub groups: Vec<Count<'a>>,
    /// Gated pods that the spec no longer wants. KubeRay leaves them.
    pub discarded: Vec<&'a Arc<Pod>>,
    /// Gated pods whose nodes someone else finds.
    pub passing: Vec<&'a Arc<Pod>>,
    /// Another gate that holds some of the pods.
    pub other_gate: Option<&'a str>,
    /// All the pods, if they all exist.
    pub needs: Option<Needs>,
    /// Shapes with their ids, by the id of the footprint.
    shapes: BTreeMap<&'a str, (String, Shape)>,
}

pub struct Count<'a> {
    pub group: &'a Group,
    /// Replicas that wait for raygate alone and are in no released round, oldest first.
    pub waiting: Vec<Replica<'a>>,
    /// Whether every pod of the spec is past the gate or in `waiting`.
    pub complete: bool,
}

impl<'a> Census<'a> {
    pub fn take(pass: &Pass<'a>, doomed: &Doomed) -> Self {
        let cluster = pass.cluster;
        let seats = pass.status.seats();
        let mut by_group: BTreeMap<Option<&str>, Vec<&Arc<Pod>>> = BTreeMap::new();
        for pod in pass.live_pods().filter(|pod| !doomed.contains(pod.seat())) {
            by_group.entry(pod.group.as_deref()).or_default().push(pod);
        }
        let mut census = Self {
            groups: Vec::new(),
            discarded: Vec::new(),
            passing: Vec::new(),
            other_gate: None,
            needs: None,
            shapes: BTreeMap::new(),
        };
        if cluster.unreadable.is_some() {
            return census;
        }
        let mut needs = Needs::default();
        for group in &cluster.groups {
            let mut pods = by_group.remove(&group.name.as_deref()).unwrap_or_default();
            pods.retain(|pod| !group.workers_to_delete.contains(&pod.meta.name));
            pods.sort_by_key(|pod| (pod.meta.created, &pod.meta.name));
            for same in pods.chunk_by(|a, b| a.footprint.id == b.footprint.id) {
                needs.add(
                    &same[0].footprint.as_shape().total(),
                    same.len().try_into().unwrap_or(u32::MAX),
                );
            }
            census.count(cluster, group, pods, &seats);
        }
        let of_removed_groups = by_group.into_values().flatten();
        census
            .discarded
            .extend(of_removed_groups.filter(|pod| pod.is_gated() && !seats.contains(pod.seat())));

        census.needs = census.is_complete().then_some(needs);
        census
    }

    fn count(
        &mut self,
        cluster: &Cluster,
        group: &'a Group,
        pods: Vec<&'a Arc<Pod>>,
        seats: &BTreeSet<&str>,
    ) {
        let (held, mut out): (Vec<_>, Vec<_>) = pods
            .into_iter()
            .partition(|p| p.is_gated() && !seats.contains(p.seat()));
        let (passing, held): (Vec<_>, Vec<_>) =
            held.into_iter().partition(|pod| pod.passes_through());
        out.extend(&passing);
        self.passing.extend(passing);

        let mut usable = Vec::new();
        for pod in held {
            let outdated = pod
                .template
                .as_ref()
                .is_some_and(|digest| *digest != group.template.digest);
            if outdated && !out.iter().any(|other| other.is_sibling_of(pod)) {
                self.discarded.push(pod);
            } else if let Some(gate) = pod.gates.iter().find(|gate| *gate != GATE) {
                self.other_gate = Some(gate);
            } else {
                self.shapes.entry(&pod.footprint.id).or_insert_with(|| {
                    let shape = pod.footprint.shape(&cluster.selector_keys);
                    (digest(&shape), shape)
                });
                usable.push(pod);
            }
        }

        let mut room = usize::try_from(group.pods)
            .unwrap_or(usize::MAX)
            .saturating_sub(out.len());
        let mut waiting = Vec::new();
        for replica in replicas(usable, &out, group.hosts as usize) {
            let autoscaled = cluster.spec.enable_in_tree_autoscaling == Some(true);
            // KubeRay deletes all the hosts of a replica when one goes, so one that partly runs is completed.
            if replica.len() <= room
                || (autoscaled && out.iter().any(|pod| pod.is_sibling_of(replica[0])))
            {
                room = room.saturating_sub(replica.len());
                waiting.push(replica);
            } else if autoscaled {
                // Without autoscaling KubeRay removes the surplus itself.
                self.discarded.extend(replica);
            }
        }
        self.groups.push(Count {
            group,
            waiting,
            complete: room == 0,
        });
    }

    pub fn is_complete(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(|count| count.complete)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Replica<'a>> {
        self.groups.iter().flat_map(|count| &count.waiting)
    }

    pub fn shape_id(&self, pod: &Pod) -> &str {
        self.shapes
            .get(pod.footprint.id.as_str())
            .map_or("", |(id, _)| id)
    }

    /// The shapes and counts of some waiting replicas, in a stable order.
    pub fn parts<'r>(&self, replicas: impl IntoIterator<Item = &'r Replica<'a>>) -> Vec<Part>
    where
        'a: 'r,
    {
        let mut counts: BTreeMap<&String, (&Shape, u32)> = BTreeMap::new();
        for (id, shape) in replicas
            .into_iter()
            .flatten()
            .filter_map(|p| self.shapes.get(p.footprint.id.as_str()))
        {
            counts.entry(id).or_insert((shape, 0)).1 += 1;
        }
        let part = |(id, (shape, count)): (&String, (&Shape, u32))| Part {
            id: id.clone(),
            count,
            shape: shape.clone(),
            chosen: String::new(),
        };
        counts.into_iter().map(part).collect()
    }
}

/// Groups gated pods into replicas, and leaves out those of which KubeRay has not yet made every host.
fn replicas<'a>(pods: Vec<&'a Arc<Pod>>, out: &[&Arc<Pod>], hosts: usize) -> Vec<Replica<'a>> {
    let mut named: BTreeMap<&str, (usize, Replica)> = BTreeMap::new();
    let mut unnamed = Vec::new();
    for (position, pod) in pods.into_iter().enumerate() {
        match &pod.replica {
            Some(name) => named
                .entry(name)
                .or_insert((position, Vec::new()))
                .1
                .push(pod),
            None => unnamed.push(pod),
        }
    }
    let mut named: Vec<_> = named.into_values().collect();
    named.sort_by_key(|(position, _)| *position);
    let is_whole = |gated: &Replica| {
        gated.len() >= hosts
            || gated.len() + out.iter().filter(|pod| pod.is_sibling_of(gated[0])).count() >= hosts
    };
    let mut replicas: Vec<Replica> = named
        .into_iter()
        .map(|(_, gated)| gated)
        .filter(is_whole)
        .collect();

    // Without multi-host indexing KubeRay replaces single hosts, so the first pods complete a broken replica.
    let lost = (hosts - out.iter().filter(|pod| pod.replica.is_none()).count() % hosts) % hosts;
    if let Some((mending, rest)) = unnamed.split_at_checked(lost) {
        replicas.extend((lost > 0).then(|| mending.to_vec()));
        replicas.extend(rest.chunks_exact(hosts).map(<[_]>::to_vec));
    }
    replicas
}
