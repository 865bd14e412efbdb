//! Claims as a table.

use super::progress::{self, Progress};
use crate::api::claim::ClaimStatus;
use crate::api::time::Moment;
use crate::cli::output::{self, cells, duration, or_dash, short_class};
use crate::decide::Snapshot;

/// Empty if no cluster has a claim.
pub fn render(
    clusters: &[Snapshot],
    namespaces: bool,
    wide: bool,
    now: Moment,
) -> std::io::Result<String> {
    let mut rows = vec![cells([
        "NAMESPACE",
        "NAME",
        "PHASE",
        "REASON",
        "PODS",
        "GRANTED",
        "RELEASED",
        "PLACED",
        "WAITING",
        "PARENT",
        "CLASS",
        "ATTEMPT",
        "RETRY IN",
        "MESSAGE",
    ])];
    let unwritten = ClaimStatus::default();
    for snapshot in clusters {
        let Some(claim) = &snapshot.claim else {
            continue;
        };
        let status = claim.stored().unwrap_or(&unwritten);
        let Progress {
            pods,
            granted,
            released,
            placed,
        } = Progress::of(snapshot, status);
        let attempt = progress::waiting(status)
            .chain(&status.rounds)
            .next()
            .map(|round| &round.attempt);
        let role = status
            .role
            .map(|role| format!(" ({role:?})").to_lowercase())
            .unwrap_or_default();
        let row = [
            claim.meta.namespace.clone(),
            claim.meta.name.clone(),
            format!("{:?}", status.phase),
            status.summary.reason.clone(),
            pods.to_string(),
            granted.to_string(),
            released.to_string(),
            placed.to_string(),
            progress::waited(status, now)
                .map(duration)
                .unwrap_or_default(),
            status
                .parent
                .as_ref()
                .map(|parent| format!("{parent}{role}"))
                .unwrap_or_default(),
            attempt
                .map(|attempt| short_class(&attempt.class).to_owned())
                .unwrap_or_default(),
            attempt
                .map(|attempt| attempt.number.to_string())
                .unwrap_or_default(),
            progress::next_retry(status, now)
                .map(duration)
                .unwrap_or_default(),
            status.summary.message.clone(),
        ];
        rows.push(row.map(or_dash).into());
    }
    for row in &mut rows {
        row.truncate(row.len() - if wide { 0 } else { 4 });
        row.drain(..usize::from(!namespaces));
    }
    if rows.len() == 1 {
        Ok(String::new())
    } else {
        output::table("", &rows)
    }
}
