//! raygate's two CRDs, and narrow read-only views of other projects' objects.

pub mod claim;
pub mod cluster;
pub mod condition;
pub mod kinds;
pub mod lineage;
pub mod pod;
pub mod policy;
pub mod request;
pub mod round;
pub mod slim;
pub mod time;

use std::collections::BTreeMap;

use kube::CustomResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use self::time::Moment;

pub type ParseError = serde_path_to_error::Error<serde_json::Error>;

/// Reads a view out of raw JSON. The error names the field.
pub fn parse<'a, T: Deserialize<'a>>(raw: &'a Value) -> Result<T, ParseError> {
    serde_path_to_error::deserialize(raw)
}

/// What every view keeps of an object's metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub created: Moment,
    pub deleting: bool,
    /// The controlling owner, if it is a Ray object.
    pub owner: Option<OwnerRef>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OwnerRef {
    pub kind: kinds::Kind,
    pub name: String,
    pub uid: String,
}

impl Meta {
    pub fn read(meta: &ObjectMeta) -> Self {
        let mut owners = meta.owner_references.iter().flatten();
        let owner = owners.find(|owner| {
            owner.controller == Some(true) && owner.api_version.starts_with("ray.io/")
        });
        Self {
            namespace: meta.namespace.clone().unwrap_or_default(),
            name: meta.name.clone().unwrap_or_default(),
            uid: meta.uid.clone().unwrap_or_default(),
            version: meta.resource_version.clone().unwrap_or_default(),
            created: meta
                .creation_timestamp
                .as_ref()
                .map(|time| Moment::from(time.0))
                .unwrap_or_default(),
            deleting: meta.deletion_timestamp.is_some(),
            owner: owner.and_then(|owner| {
                Some(OwnerRef {
                    kind: kinds::Kind::ray(&owner.kind)?,
                    name: owner.name.clone(),
                    uid: owner.uid.clone(),
                })
            }),
        }
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.owner.as_ref().is_some_and(|own| own.uid == owner.uid)
    }
}

pub type Strings = BTreeMap<String, String>;

/// Both CustomResourceDefinitions, as one YAML stream.
pub fn crds() -> Result<String, impl std::error::Error> {
    serde_saphyr::to_string_multiple(&[claim::CapacityClaim::crd(), policy::CapacityPolicy::crd()])
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_crds_match_the_code() {
        let committed = include_str!("../../crds/raygate.yaml");
        assert!(
            super::crds().unwrap() == committed,
            "run: cargo run -- crds > crds/raygate.yaml"
        );
    }
}
