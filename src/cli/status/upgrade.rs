//! How far a RayService's upgrade has come.

use crate::claim::{Snapshot, Succession};
use crate::cli::output::duration;
use crate::model::claim::{Role, Status};
use crate::model::time::Moment;

/// Empty unless one of these clusters is being upgraded to another.
pub fn progress(clusters: &[Snapshot], now: Moment) -> Vec<String> {
    let of_role = |role: Role| {
        clusters.iter().find_map(|own| {
            let status = own.claim.as_ref()?.stored()?;
            (status.report.role == Some(role)).then_some((own, status))
        })
    };
    let Some(((_, old), (snapshot, new))) = of_role(Role::Active).zip(of_role(Role::Pending))
    else {
        return Vec::new();
    };
    let both = old.report.needs.as_ref().zip(new.report.needs.as_ref());
    let sum = both.map(|(old, new)| format!(" Together the two clusters need {}.", old.plus(new)));
    let mut lines = vec![format!("It is being upgraded.{}", sum.unwrap_or_default())];
    if let Some(succession) = Succession::of_new(snapshot, Some(&new.state)) {
        lines.push(workers(&succession));
        lines.push(format!("Next: {}", next_step(&succession, new, now)));
    }
    lines
}

fn workers(succession: &Succession) -> String {
    let running = succession
        .new_pods()
        .filter(|pod| !pod.is_head() && pod.is_available());
    let taken = succession
        .upgrade
        .taken
        .iter()
        .filter(|taken| taken.is_evicted && succession.stands());
    format!(
        "Workers: old {}/{} available, {} taken; new {}/{} available",
        succession
            .staying()
            .iter()
            .filter(|pod| pod.is_available())
            .count(),
        succession.wanted(),
        taken.count(),
        running.count(),
        succession.new.pods().saturating_sub(1)
    )
}

fn next_step(succession: &Succession, new: &Status, now: Moment) -> String {
    let (upgrade, service) = (&succession.upgrade, succession.service);
    let step = if service.is_rolling_back() {
        "KubeRay moves the traffic back to the old cluster."
    } else if upgrade.halt.is_some() {
        "the old cluster serves until you edit or revert the RayService, or an administrator retries it."
    } else if succession.is_taking() {
        "the old workers that are taken leave, and new ones start in their room."
    } else if new.report.phase.is_waiting() {
        "the new cluster gets room, as its message says. Revert the RayService to cancel."
    } else if service.incremental {
        "KubeRay moves traffic once the new cluster's applications run, and then shrinks the old one."
    } else {
        "KubeRay switches over once the new cluster's applications run."
    };
    let since = upgrade.taken_at().filter(|_| succession.stands());
    let since =
        since.map(|at| format!(" Workers were last taken {} ago.", duration(now.since(at))));
    format!("{step}{}", since.unwrap_or_default())
}
