//! The opt-in annotations, and the policy that they amount to.

use k8s_openapi::api::core::v1::Toleration;
use kube::core::{Selector, SelectorExt};

use crate::api::Strings;
use crate::api::condition::{Reason, Standing};
use crate::api::lineage::Namespace;
use crate::api::policy::{ATOMIC, CHECK_CAPACITY, Class, GKE_QUEUED, PolicySpec, Retry};
use crate::names::{self, clip, is_dns_name};

const OUT: &str = "none";
const SHORT_NAMES: [(&str, &str); 2] = [
    ("atomic-scale-up", ATOMIC),
    ("check-capacity", CHECK_CAPACITY),
];

/// The limits of the ProvisioningRequest API.
const MAX_PARAMETERS: usize = 100;
const MAX_PARAMETER_LENGTH: usize = 255;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OptIn {
    pub class: Option<String>,
    pub policy: Option<String>,
    pub parameters: Strings,
}

/// What the installation allows and assumes.
#[derive(Clone, Debug, Default)]
pub struct Install {
    /// Full names. Empty allows all.
    pub allowed_classes: Vec<String>,
    /// For clusters that have no policy.
    pub retry: Retry,
}

impl Install {
    fn allows(&self, class: &str) -> bool {
        self.allowed_classes.is_empty()
            || self.allowed_classes.iter().any(|allowed| allowed == class)
    }

    fn not_allowed(&self, class: &str) -> Standing {
        Reason::ClassNotAllowed.says(format!(
            "Class {class} is not allowed in this installation. Use {}, or ask for it to be added to --allowed-classes.",
            self.allowed_classes.join(" or ")
        ))
    }
}

/// The full name of a class, given its short or full one.
pub fn class_name(written: &str) -> Result<String, String> {
    let name = written.trim();
    if let Some((_, full)) = SHORT_NAMES
        .iter()
        .find(|(short, _)| name.eq_ignore_ascii_case(short))
    {
        return Ok((*full).to_owned());
    }
    if name.contains('.') && is_dns_name(name) {
        return Ok(name.to_owned());
    }
    let shown = clip(name, 80);
    let likeness = |candidate: &str| strsim::jaro_winkler(&shown.to_lowercase(), candidate);
    let known = [SHORT_NAMES[0].0, SHORT_NAMES[1].0, OUT, ATOMIC, GKE_QUEUED];
    let nearest = known
        .into_iter()
        .rev()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or(OUT);
    Err(format!(
        "{shown:?} is not a class; did you mean {nearest:?}? \
         Use atomic-scale-up, check-capacity, a full class name with a dot, or none"
    ))
}

impl OptIn {
    /// `None` if the object has neither annotation.
    pub fn read(annotations: &Strings) -> Option<Self> {
        let parameters = annotations.iter().filter_map(|(key, value)| {
            Some((
                key.strip_prefix(names::PARAMETER_PREFIX)?.to_owned(),
                value.clone(),
            ))
        });
        let read = |key: &str| annotations.get(key).map(|value| value.trim().to_owned());
        let opt_in = Self {
            class: read(names::CLASS),
            policy: read(names::POLICY),
            parameters: parameters.collect(),
        };
        (opt_in.class.is_some() || opt_in.policy.is_some()).then_some(opt_in)
    }

    pub fn is_out(&self) -> bool {
        self.class
            .as_ref()
            .is_some_and(|class| class.eq_ignore_ascii_case(OUT))
    }

    /// Checks all that needs no other object, and gives the full name of the annotated class.
    pub fn check(&self, install: &Install) -> Result<Option<String>, Standing> {
        let invalid = |key: &str, problem: &str| {
            Reason::InvalidOptIn.says(format!("Annotation {key}: {problem}."))
        };
        if let Some(policy) = self.policy.as_ref().filter(|policy| !is_dns_name(policy)) {
            return Err(invalid(
                names::POLICY,
                &format!(
                    "{:?} cannot be the name of a CapacityPolicy",
                    clip(policy, 80)
                ),
            ));
        }
        if let Some((key, _)) = self
            .parameters
            .iter()
            .find(|(_, v)| v.chars().count() > MAX_PARAMETER_LENGTH)
        {
            let problem = format!("a parameter has at most {MAX_PARAMETER_LENGTH} characters");
            return Err(invalid(
                &format!("{}{key}", names::PARAMETER_PREFIX),
                &problem,
            ));
        }
        if self.parameters.len() > MAX_PARAMETERS {
            let problem = format!("a request takes at most {MAX_PARAMETERS} parameters");
            return Err(invalid(&format!("{}*", names::PARAMETER_PREFIX), &problem));
        }
        match self
            .class
            .as_deref()
            .map(class_name)
            .transpose()
            .map_err(|problem| invalid(names::CLASS, &problem))?
        {
            Some(class) if !install.allows(&class) => Err(install.not_allowed(&class)),
            class => Ok(class),
        }
    }

    /// The policy to follow, with full class names and all parameters. `stored` is the CapacityPolicy
    /// that the annotation names, if it exists.
    pub fn policy(
        &self,
        stored: Option<&Result<PolicySpec, String>>,
        namespace: &Namespace,
        install: &Install,
    ) -> Result<PolicySpec, Standing> {
        let class = self.check(install)?;
        let mut policy = match &self.policy {
            Some(name) => usable(name, stored, namespace)?,
            None => PolicySpec::with(Vec::new(), install.retry),
        };
        if let Some(name) = class {
            policy.classes = vec![Class {
                name,
                ..Class::default()
            }];
        }
        for class in &mut policy.classes {
            class.name = class_name(&class.name).map_err(|problem| {
                Reason::InvalidOptIn.says(format!("In the CapacityPolicy, {problem}."))
            })?;
            for (key, value) in &self.parameters {
                class
                    .parameters
                    .entry(key.clone())
                    .or_insert_with(|| value.clone());
            }
            if class.name == GKE_QUEUED {
                add_gke_terms(class);
            }
        }
        let first = policy
            .classes
            .first()
            .map(|class| class.name.clone())
            .unwrap_or_default();
        policy.classes.retain(|class| install.allows(&class.name));
        if policy.classes.is_empty() {
            Err(install.not_allowed(&first))
        } else {
            Ok(policy)
        }
    }
}

fn usable(
    name: &str,
    stored: Option<&Result<PolicySpec, String>>,
    namespace: &Namespace,
) -> Result<PolicySpec, Standing> {
    let unreadable = |problem: &dyn std::fmt::Display| {
        Reason::InvalidOptIn.says(format!(
            "CapacityPolicy {name} cannot be read: {problem}. Correct it."
        ))
    };
    let missing = || {
        Reason::PolicyMissing.says(format!(
            "CapacityPolicy {name} does not exist. Create it, or correct the annotation {}.",
            names::POLICY
        ))
    };
    let policy = stored
        .ok_or_else(missing)?
        .as_ref()
        .map_err(|problem| unreadable(problem))?;
    let selector = Selector::try_from(policy.namespace_selector.clone().unwrap_or_default())
        .map_err(|e| unreadable(&e))?;
    if !selector.matches(&namespace.labels) {
        return Err(Reason::PolicyNotAllowed.says(format!(
            "CapacityPolicy {name} may not be used in namespace {}. Use another policy, or have the namespace \
             labelled to match its namespaceSelector ({selector}).",
            namespace.meta.name
        )));
    }
    Ok(policy.clone())
}

/// GKE taints queued nodes, and labels them with a detail of the grant, not with the request's name.
fn add_gke_terms(class: &mut Class) {
    let toleration = Toleration {
        key: Some("cloud.google.com/gke-queued".into()),
        operator: Some("Equal".into()),
        value: Some("true".into()),
        effect: Some("NoSchedule".into()),
        toleration_seconds: None,
    };
    if !class.tolerations.contains(&toleration) {
        class.tolerations.push(toleration);
    }
    let label = "autoscaling.gke.io/provisioning-request".to_owned();
    class
        .node_selector_from_details
        .entry(label)
        .or_insert_with(|| "ResizeRequestName".into());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn opt_in(annotations: serde_json::Value) -> OptIn {
        OptIn::read(&serde_json::from_value(annotations).unwrap()).unwrap()
    }

    fn resolve(
        opt_in: &OptIn,
        spec: serde_json::Value,
        allowed: &[&str],
    ) -> Result<PolicySpec, Standing> {
        let install = Install {
            allowed_classes: allowed.iter().map(ToString::to_string).collect(),
            ..Install::default()
        };
        opt_in.policy(
            Some(&Ok(serde_json::from_value(spec).unwrap())),
            &Namespace::default(),
            &install,
        )
    }

    #[test]
    fn a_short_name_ignores_case_and_outer_spaces() {
        assert_eq!(class_name(" Atomic-Scale-Up\n").unwrap(), ATOMIC);
        assert!(opt_in(json!({names::CLASS: " None ", names::POLICY: "gpu"})).is_out());
    }

    #[test]
    fn a_typo_is_refused_with_the_nearest_value() {
        for (typo, nearest) in [
            ("atomic", "atomic-scale-up"),
            ("checkcapacity", "check-capacity"),
            ("non", "none"),
            ("queued-provisioning", GKE_QUEUED),
            ("Queued-Provisioning.GKE.io", GKE_QUEUED),
            ("", "atomic-scale-up"),
        ] {
            let refusal = class_name(typo).unwrap_err();
            assert!(
                refusal.contains(&format!("did you mean {nearest:?}")),
                "{refusal}"
            );
        }
    }

    #[test]
    fn a_policys_parameter_wins_over_the_annotation() {
        let annotated = opt_in(
            json!({names::POLICY: "p", "parameters.raygate.dev/a": "mine", "parameters.raygate.dev/b": "mine"}),
        );
        let policy = resolve(
            &annotated,
            json!({"classes": [{"name": "x.io", "parameters": {"a": "policy"}}]}),
            &[],
        )
        .unwrap();
        assert_eq!(
            json!(policy.classes[0].parameters),
            json!({"a": "policy", "b": "mine"})
        );
    }

    #[test]
    fn a_class_beside_a_policy_replaces_only_its_list() {
        let both = opt_in(json!({names::POLICY: "p", names::CLASS: "check-capacity"}));
        let policy = resolve(
            &both,
            json!({"classes": [{"name": "x.io"}, {"name": "y.io"}], "deadline": "1h"}),
            &[],
        )
        .unwrap();
        assert_eq!(
            policy.classes.iter().map(|c| &c.name).collect::<Vec<_>>(),
            [CHECK_CAPACITY]
        );
        assert_eq!(policy.deadline.unwrap().to_string(), "1h");
    }

    #[test]
    fn classes_that_are_not_allowed_are_left_out() {
        let named = opt_in(json!({names::POLICY: "p"}));
        let spec = json!({"classes": [{"name": "atomic-scale-up"}, {"name": "check-capacity"}]});
        assert_eq!(
            resolve(&named, spec.clone(), &[CHECK_CAPACITY])
                .unwrap()
                .classes[0]
                .name,
            CHECK_CAPACITY
        );
        assert!(
            resolve(&named, spec, &["x.io"])
                .unwrap_err()
                .is(Reason::ClassNotAllowed)
        );
    }
}
