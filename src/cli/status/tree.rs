//! One workload as a tree: parent, clusters, rounds, requests.

use super::progress::{self, Progress};
use crate::api::claim::{ClaimStatus, Phase};
use crate::api::kinds::Kind;
use crate::api::round::{Ask, AskState, Round, Stage};
use crate::api::time::Moment;
use crate::cli::output::{self, BAD, GOOD, WAITING, duration, paint, safe, short_class};
use crate::cli::target::Target;
use crate::decide::Snapshot;

#[derive(Default)]
struct Node {
    /// Already safe for the terminal.
    title: String,
    details: Vec<String>,
    children: Vec<Node>,
}

impl Node {
    fn named(title: impl AsRef<str>, children: Vec<Self>) -> Self {
        Self {
            title: safe(title),
            details: Vec::new(),
            children,
        }
    }

    fn draw(&self, branch: &str, indent: &str, text: &mut String) {
        text.extend([branch, &self.title, "\n"]);
        let rail = format!(
            "{indent}{}",
            if self.children.is_empty() {
                "  "
            } else {
                "│ "
            }
        );
        text.extend(
            self.details
                .iter()
                .map(|detail| output::wrap(&rail, detail)),
        );
        for (index, child) in self.children.iter().enumerate() {
            let (fork, below) = if index + 1 == self.children.len() {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            child.draw(
                &format!("{indent}{fork}"),
                &format!("{indent}{below}"),
                text,
            );
        }
    }
}

/// `wide` adds each claim's history.
pub fn render(target: &Target, clusters: &[Snapshot], wide: bool, now: Moment) -> String {
    let mut nodes = Vec::new();
    for snapshot in clusters {
        let node = cluster(snapshot, wide, now);
        // The RayJob of a cron run, or the parent of a cluster that was asked for by its own name.
        let parent = snapshot
            .lineage
            .cluster
            .meta
            .owner
            .as_ref()
            .filter(|parent| parent.kind != target.kind);
        nodes.push(match parent {
            Some(parent) => Node::named(format!("{}/{}", parent.kind, parent.name), vec![node]),
            None => node,
        });
    }
    if target.kind != Kind::RayCluster {
        let details = nodes
            .is_empty()
            .then(|| "It has no RayCluster now, so nothing is held.".to_owned());
        nodes = vec![Node {
            details: details.into_iter().collect(),
            ..Node::named(target.to_string(), nodes)
        }];
    }
    let mut text = String::new();
    for node in nodes {
        node.draw("", "", &mut text);
    }
    text
}

fn cluster(snapshot: &Snapshot, wide: bool, now: Moment) -> Node {
    let name = safe(format!("RayCluster/{}", snapshot.lineage.cluster.meta.name));
    let Some(status) = snapshot.claim.as_deref().and_then(|claim| claim.stored()) else {
        let why = if snapshot.pods.iter().any(|pod| pod.is_gated()) {
            "Its pods are gated, but the controller has not looked at it. Next: run raygate doctor."
        } else {
            "It has no claim: it is not opted in with raygate.dev/class or raygate.dev/policy, or the controller is not running."
        };
        return Node {
            title: name,
            details: vec![why.into()],
            children: Vec::new(),
        };
    };
    let role = status
        .role
        .map(|role| format!(" ({role:?})").to_lowercase())
        .unwrap_or_default();
    let waited = progress::waited(status, now)
        .map(|time| format!(" for {}", duration(time)))
        .unwrap_or_default();
    let Progress {
        pods,
        granted,
        released,
        placed,
    } = Progress::of(snapshot, status);
    let mut details = vec![
        format!("{}: {}", status.summary.reason, status.summary.message),
        format!(
            "Pods: {granted}/{pods} granted, {released}/{pods} released, {placed}/{pods} placed"
        ),
    ];
    details
        .extend(progress::ungranted(status).map(|how| format!("{}: {}", how.reason, how.message)));
    details.extend(progress::next_step(snapshot, status, now).map(|step| format!("Next: {step}")));
    let mut children: Vec<Node> = status.rounds.iter().map(|open| round(open, now)).collect();
    children.extend(wide.then(|| history(status, now)));
    let style = match status.phase {
        Phase::Running => GOOD,
        _ if status.summary.is_warning() => BAD,
        _ => WAITING,
    };
    Node {
        title: format!(
            "{name}{role}: {}{waited}",
            paint(style, &format!("{:?}", status.phase))
        ),
        details,
        children,
    }
}

fn round(round: &Round, now: Moment) -> Node {
    let what = round
        .group
        .as_ref()
        .map_or("Start".into(), |group| format!("Growth of {group}"));
    let attempt = &round.attempt;
    let state = match &round.release {
        _ if attempt.exhausted.is_some() && round.is_waiting() => "exhausted".into(),
        None if attempt.class.is_empty() => "not asked yet".into(),
        None => format!(
            "attempt {} with {}",
            attempt.number,
            short_class(&attempt.class)
        ),
        Some(release) if matches!(release.stage, Stage::Placing | Stage::Placed) => {
            format!("released {} ago", duration(now.since(release.at)))
        }
        Some(_) => "failed, and its pods are being replaced".into(),
    };
    let mut children: Vec<Node> = round
        .requests
        .iter()
        .map(|ask| request(round, ask, now))
        .collect();
    let rest = round.needs_where(|part| {
        !round
            .requests
            .iter()
            .any(|ask| ask.shapes.contains(&part.id))
    });
    if round.is_waiting() && rest.pods > 0 {
        children.push(Node::named(format!("No request now: {rest}"), Vec::new()));
    }
    let failure = attempt
        .last_failure
        .iter()
        .filter(|failure| !round.standing.message.contains(&failure.message));
    let details = failure
        .map(|failure| format!("Last failure: {}", failure.message))
        .collect();
    Node {
        details,
        ..Node::named(format!("{what}: {state}"), children)
    }
}

fn request(round: &Round, ask: &Ask, now: Moment) -> Node {
    let style = match ask.state {
        AskState::Granted => GOOD,
        AskState::Unanswered | AskState::Accepted | AskState::Withdrawn => WAITING,
        _ => BAD,
    };
    let state = paint(style, &format!("{:?}", ask.state));
    let mut details = vec![round.needs_of(ask).to_string()];
    details.extend(
        ask.answer
            .iter()
            .map(|answer| format!("Answer: {} {}", answer.reason, answer.message)),
    );
    let title = format!(
        "Request {}: {state}, asked {} ago",
        safe(&ask.name),
        duration(now.since(ask.asked_at))
    );
    Node {
        title,
        details,
        children: Vec::new(),
    }
}

fn history(status: &ClaimStatus, now: Moment) -> Node {
    let notes = status.history.iter();
    let details = notes.map(|note| {
        format!(
            "{} ago, {}: {}",
            duration(now.since(note.time)),
            note.standing.reason,
            note.standing.message
        )
    });
    Node {
        details: details.collect(),
        ..Node::named("History", Vec::new())
    }
}
