//! A domain is where a whole cluster must run, such as one zone.

use std::fmt;
use std::mem::take;

use serde::Serialize;

use super::attempts::Ground;
use super::request::{Request, Shortage};
use super::round::{Waiting, WaitingRound};
use super::terms::Class;
use super::time::Moment;

/// Each is a request, a place in the queue, and perhaps a purchase.
pub const MAX_DOMAINS: usize = 16;

/// As a policy has it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Topology {
    pub key: String,
    /// Empty means those on the nodes that exist.
    pub values: Vec<String>,
}

/// A node label.
#[derive(Clone, Debug, PartialEq)]
pub struct Domain {
    pub key: String,
    pub value: String,
}

/// A domain that has had no room under the round's present class.
#[derive(Clone, Debug, PartialEq)]
pub struct Tried {
    pub domain: Domain,
    /// `None` if the attempt there has failed.
    pub refusal: Option<Refusal>,
}

/// All that a round needs in order to go on where it left off.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// They are withdrawn.
    pub requests: Vec<Request>,
    pub count: u32,
    pub repeat_at: Option<Moment>,
}

impl Topology {
    pub fn domain(&self, value: &str) -> Domain {
        Domain {
            key: self.key.clone(),
            value: value.to_owned(),
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.key, self.value)
    }
}

impl Class {
    pub fn allows(&self, domain: &Domain) -> bool {
        let own = self.node_selector.get(&domain.key);
        own.is_none_or(|value| *value == domain.value)
    }

    pub fn within(mut self, domain: Option<&Domain>) -> Self {
        let label = domain.map(|domain| (domain.key.clone(), domain.value.clone()));
        self.node_selector.extend(label);
        self
    }
}

impl WaitingRound {
    /// What its present domain has refused, once that has been taken in.
    pub fn refusal(&self) -> Option<Refusal> {
        let asking = self.asking()?;
        let withdrawn = |request: &Request| Request {
            shortage: request.shortage.clone().or(Some(Shortage::StoodBack)),
            templates: Vec::new(),
            ..request.clone()
        };
        let requests: Vec<Request> = asking.refused().map(withdrawn).collect();
        let is_taken_in = asking.repeat_at.is_some() || asking.has_shortage();
        (is_taken_in && !requests.is_empty()).then_some(Refusal {
            requests,
            count: self.attempts.current.refusals,
            repeat_at: asking.repeat_at,
        })
    }

    /// Gives up all that it has in its present domain.
    pub fn move_to(mut self, domain: Option<&Domain>) -> Self {
        let refusal = self.refusal();
        let attempt = &mut self.attempts.current;
        let left = take(&mut attempt.domain).filter(|_| refusal.is_some());
        let tried = &mut attempt.tried;
        tried.extend(left.map(|domain| Tried { domain, refusal }));

        let known = tried.iter().position(|known| Some(&known.domain) == domain);
        let earlier = known.and_then(|position| tried.remove(position).refusal);
        attempt.domain = domain.cloned();
        attempt.refusals = earlier.as_ref().map_or(0, |refusal| refusal.count);
        attempt.has_bought_in_domain = false;
        if attempt.ground == Some(Ground::FreedRoom) {
            attempt.ground = Some(Ground::RequestsServe);
        }
        if let Waiting::Asking(asking) = &mut self.state {
            (asking.requests, asking.repeat_at) = earlier
                .map(|refusal| (refusal.requests, refusal.repeat_at))
                .unwrap_or_default();
        }
        self
    }
}
