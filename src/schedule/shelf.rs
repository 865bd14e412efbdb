//! The nodes that have room for one kind of pod, the best first.

use std::collections::BTreeSet;

use super::room::{Free, Horizon, Room, View};
use super::survey::Kind;

/// The least is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Merit {
    /// The highest priority among the pods that may have to go for it.
    victims: Option<i64>,
    /// How much of the pod's scarcest resource has yet to be freed there.
    lacking: i64,
    /// It has accelerators and the pod has none, or a taint that asks pods to keep off.
    is_shunned: bool,
    can_become_free: bool,
    free_accelerators: i64,
    free_cpu: i64,
}

pub struct Shelf {
    /// With each site.
    pub open: BTreeSet<(Merit, usize)>,
    /// How many such pods fit in all.
    pub slots: u64,
    /// For each site of the territory that is open, its merit and slots.
    entries: Vec<Option<(Merit, u32)>>,
    /// How many of the territory's changes it has taken in.
    changes_seen: usize,
}

impl Shelf {
    pub fn new(kind: &Kind, view: View, room: &Room) -> Self {
        let sites = &room.survey.territories[kind.territory].sites;
        let (free, present) = views(view, room);
        let entries: Vec<_> = sites
            .iter()
            .map(|site| entry(kind, *site, &free, &present, room))
            .collect();
        let open = entries
            .iter()
            .zip(sites)
            .filter_map(|(entry, site)| Some((entry.as_ref()?.0, *site)));
        Self {
            open: open.collect(),
            slots: entries
                .iter()
                .flatten()
                .map(|(_, slots)| u64::from(*slots))
                .sum(),
            changes_seen: room.changes[kind.territory].len(),
            entries,
        }
    }

    pub fn catch_up(&mut self, kind: &Kind, view: View, room: &Room) {
        let changes = &room.changes[kind.territory][self.changes_seen..];
        if changes.is_empty() {
            return;
        }
        self.changes_seen += changes.len();
        // A trial takes room and gives it back, pod by pod.
        let mut changes = changes.to_vec();
        changes.sort_unstable();
        changes.dedup();
        let (free, present) = views(view, room);
        for position in changes {
            let site = room.survey.territories[kind.territory].sites[position];
            let new = entry(kind, site, &free, &present, room);
            let old = std::mem::replace(&mut self.entries[position], new);
            if let Some((merit, slots)) = old.filter(|_| old != new) {
                self.open.remove(&(merit, site));
                self.slots -= u64::from(slots);
            }
            if let Some((merit, slots)) = new.filter(|_| old != new) {
                self.open.insert((merit, site));
                self.slots += u64::from(slots);
            }
        }
    }
}

/// Whether a pod fits is judged in `view`, and how well by what is free now.
fn views<'r>(view: View, room: &'r Room) -> (Free<'r>, Free<'r>) {
    let present = View {
        horizon: Horizon::Now,
        evicts_below: None,
    };
    (room.free(view), room.free(present))
}

fn entry(
    kind: &Kind,
    site: usize,
    free: &Free,
    present: &Free,
    room: &Room,
) -> Option<(Merit, u32)> {
    // Most nodes of a busy pool end here.
    if kind.has_accelerators && free.amount(site, kind.scarcest) < kind.example.each.thousandths() {
        return None;
    }
    let slots = Some(free.slots(site, &kind.load)).filter(|slots| *slots > 0)?;
    let own = &room.survey.sites[site];
    let wastes_accelerators = own.has_accelerators && !kind.has_accelerators;
    let loads = own.pods.iter().map(|(_, load)| load);
    let victims = loads.filter(|load| {
        Some(load.priority) < free.evicts_below
            && !load
                .resources
                .get(room.survey.columns[kind.scarcest])
                .is_zero()
    });
    let must_evict = free.evicts_below.is_some() && present.slots(site, &kind.load) == 0;
    let merit = Merit {
        victims: must_evict.then(|| victims.map(|load| load.priority).max().unwrap_or_default()),
        lacking: (kind.example.each.thousandths() - present.amount(site, kind.scarcest).max(0))
            .max(0),
        is_shunned: wastes_accelerators
            || kind.example.shape.untolerated(own.taints).next().is_some(),
        can_become_free: own.can_become_free,
        free_accelerators: own
            .accelerator
            .map_or(0, |column| present.amount(site, column)),
        free_cpu: present.amount(site, 0),
    };
    Some((merit, slots))
}
