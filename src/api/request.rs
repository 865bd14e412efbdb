//! A ProvisioningRequest as raygate reads it.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::condition::{self, Condition, Standing};
use super::policy::ClassKind;
use super::round::AskState;
use super::{Meta, Strings};
use crate::names::{self, clip};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub meta: Meta,
    pub class: String,
    pub templates: Vec<String>,
    pub pods: u32,
    pub claim_uid: String,
    pub fingerprint: String,
    pub group: Option<String>,
    pub state: AskState,
    pub answer: Option<Standing>,
    pub details: Strings,
}

impl Request {
    pub fn read(object: &DynamicObject) -> Self {
        let spec = &object.data["spec"];
        let class = spec["provisioningClassName"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        let pod_sets = || spec["podSets"].as_array().into_iter().flatten();
        let annotation = |key: &str| object.annotations().get(key).cloned();
        let (state, answer) = latest(&Condition::read_all(&object.data), ClassKind::of(&class));
        Self {
            meta: Meta::read(&object.metadata),
            templates: pod_sets()
                .filter_map(|set| Some(set["podTemplateRef"]["name"].as_str()?.to_owned()))
                .collect(),
            pods: pod_sets()
                .filter_map(|set| u32::deserialize(&set["count"]).ok())
                .fold(0, u32::saturating_add),
            claim_uid: annotation(names::CLAIM).unwrap_or_default(),
            fingerprint: annotation(names::FINGERPRINT).unwrap_or_default(),
            group: annotation(names::GROUP),
            details: Strings::deserialize(&object.data["status"]["provisioningClassDetails"])
                .unwrap_or_default(),
            class,
            state,
            answer,
        }
    }
}

/// Earlier conditions stay true when later ones arrive, so the latest is read first.
fn latest(conditions: &[Condition], kind: ClassKind) -> (AskState, Option<Standing>) {
    let words = |condition: &Condition| Standing {
        reason: clip(&condition.standing.reason, 100),
        message: clip(&condition.standing.message, 400),
    };
    let order = [
        ("CapacityRevoked", AskState::Revoked),
        ("Failed", AskState::Failed),
        ("BookingExpired", AskState::Lapsed),
        ("Provisioned", AskState::Granted),
    ];
    for (name, state) in order {
        if let Some(condition) = condition::find(conditions, name).filter(|c| c.is_true()) {
            return (state, Some(words(condition)));
        }
    }
    match condition::find(conditions, "Provisioned") {
        // A vendor's conditions all start false, and this one carries its estimate.
        Some(pending) if kind == ClassKind::Vendor => (AskState::Accepted, Some(words(pending))),
        Some(refusal) if refusal.status == "False" => (AskState::Refused, Some(words(refusal))),
        _ if conditions.is_empty() => (AskState::Unanswered, None),
        _ => (AskState::Accepted, None),
    }
}
