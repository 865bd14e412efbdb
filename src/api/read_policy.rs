//! Reads a CapacityPolicy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::api::policy as stored;
use crate::model::domain::{MAX_DOMAINS, Topology};
use crate::model::parse;
use crate::model::terms::{Class, Policy, Retry, Terms, WhenIncomplete};
use crate::model::time::Span;
use crate::model::upgrade::MaxUnavailable;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn read_policy(object: &DynamicObject) -> Result<Policy, String> {
    let spec: stored::PolicySpec =
        parse(&object.data["spec"]).map_err(|error| format!("spec.{error}"))?;
    if spec.classes.is_empty() {
        return Err("spec.classes: there must be at least one class".into());
    }
    let terms = Terms {
        classes: spec.classes.into_iter().map(Class::from).collect(),
        managed_resources: spec.managed_resources,
        ignored_resources: spec.ignored_resources,
        retry: Retry {
            initial_delay: spec.retry.initial_delay,
            max_delay: spec.retry.max_delay,
            limit: spec.retry.limit,
            paid_limit: spec.retry.paid_limit,
        },
        deadline: spec.deadline,
        when_exhausted: spec.when_exhausted,
        schedule_timeout: spec.schedule_timeout,
        start_error_timeout: within(
            "startErrorTimeout",
            spec.start_error_timeout,
            stored::LONGEST_START_ERROR,
        )?
        .unwrap_or(Terms::default().start_error_timeout),
        yield_after_finish: within(
            "yieldAfterFinish",
            spec.yield_after_finish,
            stored::LONGEST_YIELD,
        )?,
        max_unavailable: spec.max_unavailable.unwrap_or(MaxUnavailable::NONE),
        when_incomplete: match spec.when_incomplete {
            Some(stored::WhenIncomplete::Keep) => WhenIncomplete::Keep,
            Some(stored::WhenIncomplete::Restart) if is_written(object, "whenIncomplete") => {
                WhenIncomplete::Restart
            }
            Some(stored::WhenIncomplete::Restart) | None => WhenIncomplete::RestartIfUnused,
        },
        scale_up: spec.scale_up,
        hold: spec.hold,
        overtake_for: spec
            .overtake_for
            .map_or(Terms::default().overtake_for, |span| span.0),
        start: spec.start.unwrap_or_default(),
        topology: spec.topology.map(topology).transpose()?,
        ..Terms::default()
    };
    Ok(Policy {
        terms,
        namespaces: spec.namespace_selector,
    })
}

fn within(field: &str, given: Option<Span>, longest: Span) -> Result<Option<Span>, String> {
    match given {
        Some(span) if !(stored::SHORTEST.0..=longest.0).contains(&span.0) => Err(format!(
            "spec.{field}: {span} is not from {} to {longest}",
            stored::SHORTEST
        )),
        _ => Ok(given),
    }
}

/// False if only a default of an earlier CRD can have put this field into the spec.
fn is_written(policy: &DynamicObject, field: &str) -> bool {
    let applied = policy.annotations().get(LAST_APPLIED);
    let applied: Option<Value> = applied.and_then(|json| serde_json::from_str(json).ok());
    if applied.is_some_and(|applied| !applied["spec"][field].is_null()) {
        return true;
    }
    // A client-side apply also becomes the manager of the defaults that it did not send.
    let has_sent_it = |entry: &ManagedFieldsEntry| {
        let fields = entry
            .fields_v1
            .as_ref()
            .map_or(&Value::Null, |fields| &fields.0);
        fields["f:spec"][format!("f:{field}")].is_object()
            && fields["f:metadata"]["f:annotations"][format!("f:{LAST_APPLIED}")].is_null()
    };
    let managers = policy.managed_fields();
    managers.is_empty() || managers.iter().any(has_sent_it)
}

fn topology(stored::Topology { key, values }: stored::Topology) -> Result<Topology, String> {
    if values.len() > MAX_DOMAINS {
        let count = values.len();
        return Err(format!(
            "spec.topology.values: there are {count}, and raygate tries at most {MAX_DOMAINS}"
        ));
    }
    Ok(Topology { key, values })
}

impl From<stored::Class> for Class {
    fn from(class: stored::Class) -> Self {
        Self {
            name: class.name,
            label: class.label,
            timeout: class.timeout,
            parameters: class.parameters,
            node_selector: class.node_selector,
            tolerations: class.tolerations,
            node_selector_from_details: class.node_selector_from_details,
            release: class.release,
        }
    }
}
