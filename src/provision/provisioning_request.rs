//! The ProvisioningRequest API, as far as all its classes agree.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;

use super::Remedy;
use crate::model::Strings;
use crate::model::condition::{self, Condition};
use crate::model::json::{items, text};
use crate::model::meta::Meta;
use crate::model::reason::{Explanation, Reason};
use crate::model::request::{Answer, Words};
use crate::model::shape::Shape;
use crate::model::terms::Class;
use crate::names::{self};

pub const MAX_POD_SETS: usize = 32;

/// A request as the API server has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestObject {
    pub meta: Meta,
    pub class: String,
    pub templates: Vec<String>,
    pub pods: u32,
    pub claim_uid: String,
    pub fingerprint: String,
    pub group: Option<String>,
    pub answer: Answer,
    pub words: Option<Words>,
    pub details: Strings,
}

impl RequestObject {
    pub fn read(object: &DynamicObject) -> Self {
        let spec = &object.data["spec"];
        let class = text(&spec["provisioningClassName"]);
        let pod_sets = || items(&spec["podSets"]);
        let templates = pod_sets().filter_map(|set| set["podTemplateRef"]["name"].as_str());
        let counts = pod_sets().filter_map(|set| u32::deserialize(&set["count"]).ok());
        let annotation = |key: &str| object.annotations().get(key).cloned();
        let (answer, words) = (super::of(class).read_answer)(&Condition::read_all(&object.data));
        let details = &object.data["status"]["provisioningClassDetails"];
        Self {
            meta: Meta::read(&object.metadata),
            class: class.to_owned(),
            templates: templates.map(str::to_owned).collect(),
            pods: counts.fold(0, u32::saturating_add),
            claim_uid: annotation(names::CLAIM).unwrap_or_default(),
            fingerprint: annotation(names::FINGERPRINT).unwrap_or_default(),
            group: annotation(names::GROUP),
            answer,
            words,
            details: Strings::deserialize(details).unwrap_or_default(),
        }
    }

    /// Whether a pod that is created with its name can get a node by it. raygate's own requests
    /// count only the pods that it releases.
    pub fn serves_new_pods(&self) -> bool {
        let is_over = match self.answer {
            Answer::Failed | Answer::Revoked => true,
            Answer::Lapsed => !super::of(&self.class).outlives_placement(),
            _ => false,
        };
        !is_over && !self.meta.deleting && self.claim_uid.is_empty()
    }
}

pub fn read_answer(conditions: &[Condition]) -> (Answer, Option<Words>) {
    if let Some(outcome) = outcome(conditions) {
        return outcome;
    }
    match condition::find(conditions, "Provisioned") {
        Some(refusal) if refusal.status == "False" => (Answer::Refused, Some(words(refusal))),
        _ => (pending(conditions), None),
    }
}

/// Earlier conditions stay true when later ones arrive, so the latest is read first.
pub fn outcome(conditions: &[Condition]) -> Option<(Answer, Option<Words>)> {
    let latest_first = [
        ("CapacityRevoked", Answer::Revoked),
        ("Failed", Answer::Failed),
        ("BookingExpired", Answer::Lapsed),
        ("Provisioned", Answer::Granted),
    ];
    latest_first.into_iter().find_map(|(kind, answer)| {
        let found = condition::find(conditions, kind).filter(|found| found.is_true())?;
        let words = words(found);
        // After 1.36 the autoscaler also ends a booking whose pods all have their nodes.
        let answer = if words.reason == "CapacityBookingConsumed" {
            Answer::Granted
        } else {
            answer
        };
        Some((answer, Some(words)))
    })
}

pub fn pending(conditions: &[Condition]) -> Answer {
    if conditions.is_empty() {
        Answer::Unanswered
    } else {
        Answer::Accepted
    }
}

pub fn words(condition: &Condition) -> Words {
    Words::new(&condition.why.reason.to_string(), &condition.why.message)
}

pub fn remedy(reason: &str) -> Remedy {
    match reason {
        // The autoscaler finds templates through a cache, which may lag behind its view of requests.
        "FailedToCreatePods" | "FailedToBookCapacity" => Remedy::Repeat,
        // These are GKE's, whose autoscaler answers the upstream classes too.
        "ProvisioningRequestNotSchedulableInNodepool"
        | "ProvisioningRequestSingleZoneInfeasible"
        | "NoQueuedNodepoolAvailable"
        | "InvalidArgument"
        | "InvalidMachineType"
        | "InvalidGPUType"
        | "ZoneNotSupported"
        | "InvalidReservation"
        | "ReservationIncompatible"
        | "MultiplePodSetsUnsupported"
        | "ObtainabilityStrategyUnsupported" => Remedy::Edit,
        _ => Remedy::NextClass,
    }
}

pub fn select_nodes(class: &Class, details: &Strings) -> Result<Strings, String> {
    let mut selector = class.node_selector.clone();
    for (label, key) in &class.node_selector_from_details {
        selector.insert(label.clone(), details.get(key).ok_or(key)?.clone());
    }
    Ok(selector)
}

/// The autoscaler makes no claims for the pods of a request.
pub fn cannot_express(shape: &Shape) -> Option<Explanation> {
    shape.has_devices().then(|| {
        Reason::Unsupported.says(
            "The pods get their accelerators through a ResourceClaimTemplate, which a \
             ProvisioningRequest cannot describe. Use class auto or reserve.",
        )
    })
}
