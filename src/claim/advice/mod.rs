//! Likely mistakes, and causes of a wait that more capacity would not end. Pure.
//!
//! The same sentences go into conditions, into `raygate plan`, and into the warnings of
//! `kubectl apply`. None of them refuses anything.

mod marks;
mod nodes;
mod policy;
mod requests;
mod start;

use std::collections::BTreeSet;

pub use self::marks::about_marks;
pub use self::nodes::never_offered;
pub use self::policy::{about_policy, about_policy_name, lacks_timeout};
pub use self::requests::{missing_claim_template, missing_volume, unmanaged_accelerators};
pub use self::start::{about_parts, why_it_starts_whole};
use crate::model::terms::Terms;
use crate::provision::{Plan, auto};
use crate::ray::workload::Workload;

/// All that can be said of a workload before it has pods. `volumes` are the
/// PersistentVolumeClaims that are known to exist, if any can be known.
pub fn about_workload(
    workload: &Workload,
    terms: &Terms,
    volumes: Option<&BTreeSet<String>>,
) -> Vec<String> {
    let pods = workload.pod_sets();
    let mut warnings = about_policy(terms);
    warnings.extend(unmanaged_accelerators(&pods, terms));
    warnings.extend(requests::unseen_gpus(workload));
    warnings.extend(start::keeps_its_accelerators(workload, terms));
    warnings.extend(start::fails_requests(workload, terms));
    let volumes = volumes.map(|known| known | &workload.volumes_made_by_kuberay());
    warnings.extend(volumes.and_then(|known| missing_volume(&pods, &known)));
    warnings.extend(
        workload
            .consumed_request()
            .map(|name| requests::copied_annotation(name)),
    );
    for entry in &terms.classes {
        let class = auto::taken(entry, auto::ground(entry, &pods, terms, |_| None));
        let Ok(plan) = Plan::new(&pods, &class, terms) else {
            continue;
        };
        warnings.extend(plan.about_rules(&pods, |_| true));
        warnings.extend(plan.queued_apart(terms));
        warnings.extend(plan.preempts_nothing(terms));
        warnings.extend(about_parts(workload.kind, workload.gang(), &plan, terms));
    }
    let mut said = BTreeSet::new();
    warnings.retain(|warning| said.insert(warning.clone()));
    warnings
}
