//! Where a pod's volumes let it run, also before they are bound.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::quantity::Quantity;
use super::shape::Shape;
use crate::model::json::{items, or_default, some_text, text};
use crate::model::rules::HOSTNAME;
use crate::names::digest;

const IS_DEFAULT: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

/// By the key of each volume that raygate could look up.
pub type Reaches = BTreeMap<String, Reach>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    /// A required node affinity, or null for any node.
    pub nodes: Value,
    /// The first pod to arrive settles these node labels for all the others.
    pub shared_labels: BTreeSet<String>,
    /// Whether `nodes` may be more than the pods will get.
    pub is_rough: bool,
    /// Why no pod that uses it can be scheduled now.
    pub obstacle: Option<String>,
}

/// A PersistentVolumeClaim, or the template of one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct VolumeClaim {
    bound_to: Option<String>,
    /// `None` for the default.
    class: Option<String>,
    modes: BTreeSet<String>,
    size: Quantity,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    class: String,
    is_available: bool,
    modes: BTreeSet<String>,
    size: Quantity,
    nodes: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    is_default: bool,
    waits_for_a_pod: bool,
    makes_volumes: bool,
    /// Its `allowedTopologies`, as terms of a node affinity.
    terms: Vec<Value>,
}

#[derive(Default)]
pub struct Storage {
    pub volumes: BTreeMap<String, Volume>,
    pub classes: BTreeMap<String, StorageClass>,
}

impl VolumeClaim {
    pub fn read(spec: &Value) -> Self {
        Self {
            bound_to: some_text(&spec["volumeName"]),
            class: or_default(&spec["storageClassName"]),
            modes: or_default(&spec["accessModes"]),
            size: or_default(&spec["resources"]["requests"]["storage"]),
        }
    }

    pub fn is_bound(&self) -> bool {
        self.bound_to.is_some()
    }
}

impl Volume {
    pub fn read(object: &DynamicObject) -> Self {
        let spec = &object.data["spec"];
        Self {
            class: text(&spec["storageClassName"]).to_owned(),
            is_available: spec["claimRef"].is_null(),
            modes: or_default(&spec["accessModes"]),
            size: or_default(&spec["capacity"]["storage"]),
            nodes: spec["nodeAffinity"]["required"].clone(),
        }
    }

    fn could_serve(&self, claim: &VolumeClaim, class: &str) -> bool {
        self.is_available
            && self.class == class
            && self.size >= claim.size
            && self.modes.is_superset(&claim.modes)
    }
}

impl StorageClass {
    pub fn read(object: &DynamicObject) -> Self {
        let one_of =
            |rule: &Value| json!({"key": rule["key"], "operator": "In", "values": rule["values"]});
        let term = |allowed: &Value| {
            let rules = items(&allowed["matchLabelExpressions"]);
            json!({"matchExpressions": rules.map(one_of).collect::<Value>()})
        };
        Self {
            is_default: IS_DEFAULT.iter().any(|key| {
                object
                    .annotations()
                    .get(*key)
                    .is_some_and(|value| value == "true")
            }),
            waits_for_a_pod: object.data["volumeBindingMode"] == "WaitForFirstConsumer",
            makes_volumes: object.data["provisioner"] != "kubernetes.io/no-provisioner",
            terms: items(&object.data["allowedTopologies"]).map(term).collect(),
        }
    }
}

impl Storage {
    /// `None` if its volume is not known.
    pub fn of_bound(&self, claim: &VolumeClaim) -> Option<Reach> {
        let volume = self.volumes.get(claim.bound_to.as_ref()?)?;
        Some(Reach {
            nodes: volume.nodes.clone(),
            ..Reach::default()
        })
    }

    /// Of a claim that its pods share.
    pub fn of_unbound(&self, name: &str, claim: &VolumeClaim) -> Reach {
        let subject = format!("The PersistentVolumeClaim {name}");
        let Some((class_name, _)) = self
            .class_of(claim)
            .filter(|(_, class)| class.waits_for_a_pod)
        else {
            return Reach::nowhere(format!(
                "{subject} is not bound yet. If that lasts, read its Events."
            ));
        };
        let mut reach = self.once_bound(&subject, claim, class_name);
        let terms = items(&reach.nodes["nodeSelectorTerms"]);
        let rules = terms.flat_map(|term| items(&term["matchExpressions"]));
        reach.shared_labels = rules
            .filter_map(|rule| Some(rule["key"].as_str()?.to_owned()))
            .collect();
        // A disk is attached to one node at a time.
        let is_a_disk = !claim.modes.iter().any(|mode| mode.ends_with("Many"));
        reach
            .shared_labels
            .extend(is_a_disk.then(|| HOSTNAME.to_owned()));
        reach
    }

    /// Of a claim that is made for each pod.
    pub fn of_ephemeral(&self, claim: &VolumeClaim) -> Reach {
        let Some((name, class)) = self.class_of(claim) else {
            // Volumes that someone has made need no StorageClass object.
            let name = claim.class.as_deref().unwrap_or_default();
            return Reach {
                is_rough: true,
                ..self.once_bound("An ephemeral volume", claim, name)
            };
        };
        if !class.waits_for_a_pod {
            return Reach {
                is_rough: true,
                ..Reach::anywhere_in(&class.terms)
            };
        }
        Reach {
            is_rough: !class.makes_volumes,
            ..self.once_bound("An ephemeral volume", claim, name)
        }
    }

    fn class_of(&self, claim: &VolumeClaim) -> Option<(&String, &StorageClass)> {
        match &claim.class {
            Some(name) => self.classes.get_key_value(name),
            None => self.classes.iter().find(|(_, class)| class.is_default),
        }
    }

    fn once_bound(&self, subject: &str, claim: &VolumeClaim, class: &str) -> Reach {
        if let Some(maker) = self.classes.get(class).filter(|class| class.makes_volumes) {
            return Reach::anywhere_in(&maker.terms);
        }
        let mut free: Vec<&Volume> = self.volumes.values().collect();
        free.retain(|volume| volume.could_serve(claim, class));
        if free.is_empty() {
            return Reach::nowhere(format!(
                "{subject} has no free PersistentVolume of class {class:?}. Create one, or a StorageClass that makes them."
            ));
        }
        if free.iter().any(|volume| volume.nodes.is_null()) {
            return Reach::default();
        }
        let terms = free
            .iter()
            .flat_map(|volume| items(&volume.nodes["nodeSelectorTerms"]));
        let distinct: BTreeMap<String, Value> =
            terms.map(|term| (term.to_string(), term.clone())).collect();
        Reach::anywhere_in(&distinct.into_values().collect::<Vec<_>>())
    }
}

impl Reach {
    fn nowhere(obstacle: String) -> Self {
        Self {
            obstacle: Some(obstacle),
            ..Self::default()
        }
    }

    /// No term is no limit.
    fn anywhere_in(terms: &[Value]) -> Self {
        let nodes = (!terms.is_empty()).then(|| json!({"nodeSelectorTerms": terms}));
        Self {
            nodes: nodes.unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Shape {
    pub fn volume_claims(&self) -> impl Iterator<Item = &str> {
        let volumes = items(self.constraint("volumes"));
        volumes.filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
    }

    /// Each with a key that no PersistentVolumeClaim has for a name.
    pub fn ephemeral_volumes(&self) -> impl Iterator<Item = (String, VolumeClaim)> {
        let volumes = items(self.constraint("volumes"));
        let specs =
            volumes.filter_map(|volume| volume.pointer("/ephemeral/volumeClaimTemplate/spec"));
        specs.map(|spec| (format!("/{}", digest(spec)), VolumeClaim::read(spec)))
    }

    pub fn reaches<'r>(&self, known: &'r Reaches) -> impl Iterator<Item = &'r Reach> {
        let of_claims = self.volume_claims().filter_map(|name| known.get(name));
        of_claims.chain(
            self.ephemeral_volumes()
                .filter_map(|(key, _)| known.get(&key)),
        )
    }

    /// The autoscaler would look for their claims under the names of pods that do not exist.
    pub fn drop_ephemeral_volumes(&mut self) {
        if let Some(Value::Array(volumes)) = self.constraints.get_mut("volumes") {
            volumes.retain(|volume| volume["ephemeral"].is_null());
            if volumes.is_empty() {
                self.constraints.remove("volumes");
            }
        }
    }
}
