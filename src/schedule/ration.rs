//! An autoscaler answers slowly and in no order. So few rounds await it at a time.

use ahash::HashMap;

use super::want::{Demand, Pace, Want};

/// Cluster Autoscaler answers one request in a loop.
const REQUESTS_IN_ALL: u32 = 4;
const REQUESTS_IN_A_NAMESPACE: u32 = 2;

/// It writes an Event for each pod that has no node, five in a second.
const PODS_IN_A_NAMESPACE: u32 = 50;

/// Requests for room that is there do not wait behind those that may be in vain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Line {
    Requests { fits: bool },
    Placeholders,
}

/// By namespace, and under `None` in all.
#[derive(Default)]
pub struct Ration<'a>(HashMap<(Line, Option<&'a str>), u32>);

fn line(want: &Want, fits: bool) -> Option<Line> {
    match want.means.pace {
        _ if fits && want.means.has_placeholders => None,
        Pace::OnePerLoop => Some(Line::Requests { fits }),
        Pace::AtOnce => Some(Line::Placeholders),
        Pace::Queued => None,
    }
}

impl<'a> Ration<'a> {
    pub fn count(&mut self, want: &'a Want, fits: bool) {
        let Some(line) = line(want, fits) else { return };
        let pods = want.ways[0].demands.iter().map(Demand::unseated).sum();
        for namespace in [Some(want.cluster.namespace.as_str()), None] {
            *self.0.entry((line, namespace)).or_default() +=
                if line == Line::Placeholders { pods } else { 1 };
        }
    }

    pub fn allows(&self, want: &Want, fits: bool) -> bool {
        let Some(line) = line(want, fits) else {
            return true;
        };
        let taken = |namespace| self.0.get(&(line, namespace)).copied().unwrap_or_default();
        let own = taken(Some(want.cluster.namespace.as_str()));
        match line {
            Line::Requests { .. } => own < REQUESTS_IN_A_NAMESPACE && taken(None) < REQUESTS_IN_ALL,
            Line::Placeholders => own < PODS_IN_A_NAMESPACE,
        }
    }
}
