//! One workload as a tree: parent, clusters, rounds, requests.

use super::leader::DOWN;
use super::progress::{self, Progress};
use crate::claim::Snapshot;
use crate::cli::output::{self, BAD, GOOD, WAITING, duration, paint, safe};
use crate::cli::target::Target;
use crate::model::attempts::Attempt;
use crate::model::claim::{Phase, Round, Status};
use crate::model::kind::Kind;
use crate::model::pod_set::{Needs, PodSet};
use crate::model::request::{Answer, Request};
use crate::model::round::{Released, ReleasedRound};
use crate::model::time::Moment;
use crate::provision::{auto, labelled};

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

const NO_CLUSTER: &str = "It has no RayCluster now, so nothing is held. It has ended, is \
     suspended, or has not begun: kubectl describe says which.";

#[derive(Clone, Copy)]
pub struct Detail {
    /// Adds each claim's history.
    pub wide: bool,
    /// The controller is.
    pub is_down: bool,
}

pub fn render(target: &Target, clusters: &[Snapshot], detail: Detail, now: Moment) -> String {
    let mut nodes = Vec::new();
    for snapshot in clusters {
        let node = cluster(snapshot, detail, now);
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
        let details = if nodes.is_empty() {
            vec![NO_CLUSTER.to_owned()]
        } else {
            super::upgrade::progress(clusters, now)
        };
        nodes = vec![Node {
            details,
            ..Node::named(target.to_string(), nodes)
        }];
    }
    let mut text = String::new();
    for node in nodes {
        node.draw("", "", &mut text);
    }
    text
}

fn cluster(snapshot: &Snapshot, detail: Detail, now: Moment) -> Node {
    let name = safe(format!("RayCluster/{}", snapshot.lineage.cluster.meta.name));
    let Some(status) = snapshot.claim.as_deref().and_then(|claim| claim.stored()) else {
        let why = if snapshot.pods.iter().any(|pod| pod.is_gated()) {
            "Its pods are gated, and the controller has not looked at it yet. If this stays, run raygate doctor."
        } else {
            "It has no claim. Unless it is only moments old, it is not opted in with raygate.dev/class or \
             raygate.dev/policy, or the controller is not running."
        };
        return Node {
            title: name,
            details: vec![why.into()],
            children: Vec::new(),
        };
    };
    let role = status
        .report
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
        format!(
            "{}: {}",
            status.report.summary.reason, status.report.summary.message
        ),
        format!(
            "Pods: {granted}/{pods} granted, {released}/{pods} released, {placed}/{pods} placed"
        ),
    ];
    details
        .extend(progress::ungranted(status).map(|how| format!("{}: {}", how.reason, how.message)));
    let next = progress::next_step(snapshot, status, now);
    let next = next.map(|step| {
        if detail.is_down {
            DOWN.to_owned()
        } else {
            step
        }
    });
    details.extend(next.map(|step| format!("Next: {step}")));
    let mut children: Vec<Node> = status
        .state
        .rounds()
        .into_iter()
        .map(|open| round(open, now))
        .collect();
    children.extend(detail.wide.then(|| history(status, now)));
    let style = match status.report.phase {
        Phase::Running => GOOD,
        _ if status.report.summary.reason.is_warning() => BAD,
        _ => WAITING,
    };
    Node {
        title: format!(
            "{name}{role}: {}{waited}",
            paint(style, &format!("{:?}", status.report.phase))
        ),
        details,
        children,
    }
}

fn round(round: Round, now: Moment) -> Node {
    let what = round
        .group()
        .map_or("Start".into(), |group| format!("Growth of {group}"));
    let attempts = round.attempts();
    let class = labelled(&attempts.current.class, attempts.current.label.as_ref());
    let state = match round {
        Round::Waiting(round) if round.is_exhausted() => "exhausted".into(),
        Round::Waiting(_) if class.is_empty() => "not asked yet".into(),
        Round::Waiting(_) => format!("attempt {} with {class}", attempts.number()),
        Round::Released(ReleasedRound {
            state: Released::Unwinding(_) | Released::Stalled(_) | Released::GivingBack(_),
            ..
        }) => "failed, and its pods are being replaced".into(),
        Round::Released(round) => {
            format!("released {} ago", duration(now.since(round.released_at)))
        }
    };
    let requests = round.requests();
    let mut children: Vec<Node> = requests
        .iter()
        .map(|made| request(made, round.pod_sets(), now))
        .collect();
    let is_requested = |set: &PodSet| requests.iter().any(|request| request.covers(set));
    let rest = Needs::of(round.pod_sets().iter().filter(|set| !is_requested(set)));
    if matches!(round, Round::Waiting(_)) && rest.pods > 0 {
        children.push(Node::named(format!("No request now: {rest}"), Vec::new()));
    }
    let failure = attempts
        .failures
        .last
        .iter()
        .map(|failure| &failure.message);
    let unsaid = failure.filter(|message| !round.why().message.contains(*message));
    let last_failure = unsaid.map(|message| format!("Last failure: {message}"));
    let choice = attempts.current.ground.map(auto::explain);
    let details = choice
        .into_iter()
        .chain(domains(&attempts.current))
        .chain(last_failure)
        .collect();
    Node {
        details,
        ..Node::named(format!("{what}: {state}"), children)
    }
}

fn domains(attempt: &Attempt) -> Option<String> {
    let refused = attempt
        .refused
        .iter()
        .filter_map(|refusal| Some((refusal.domain.as_ref()?, "no room")));
    let all = refused
        .filter(|(domain, _)| attempt.domain.as_ref() != Some(domain))
        .chain(attempt.failed_in.iter().map(|domain| (domain, "failed")));
    let tried = all
        .map(|(domain, outcome)| format!("; tried {} ({outcome})", domain.value))
        .collect::<Vec<_>>()
        .concat();
    Some(format!("Domain: {}{tried}", attempt.domain.as_ref()?))
}

fn request(request: &Request, pod_sets: &[PodSet], now: Moment) -> Node {
    let style = match request.answer {
        Answer::Granted => GOOD,
        Answer::Unanswered | Answer::Accepted | Answer::Withdrawn => WAITING,
        _ => BAD,
    };
    let answer = paint(style, &format!("{:?}", request.answer));
    let age = duration(now.since(request.asked_at));
    let mut details = vec![request.needs(pod_sets).to_string()];
    if let Some(words) = &request.words {
        details.push(format!("Answer: {} {}", words.reason, words.message));
    }
    let what = request.noun();
    Node {
        title: format!("{what} {}: {answer}, asked {age} ago", safe(&request.name)),
        details,
        children: Vec::new(),
    }
}

fn history(status: &Status, now: Moment) -> Node {
    let notes = status.report.history.iter();
    let details = notes.map(|note| {
        format!(
            "{} ago, {}: {}",
            duration(now.since(note.time)),
            note.what.reason,
            note.what.message
        )
    });
    Node {
        details: details.collect(),
        ..Node::named("History", Vec::new())
    }
}
