//! `KIND/NAME` on the command line.

use std::fmt;
use std::str::FromStr;

use crate::model::kind::Kind;
use crate::names::is_dns_name;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').unwrap_or(("raycluster", text));
        let written = kind.split('.').next().unwrap_or_default().to_lowercase();
        let mut known = Kind::RAY.into_iter().chain([Kind::CapacityClaim]);
        let kind = known.find(|kind| {
            written.strip_suffix('s').unwrap_or(&written) == kind.to_string().to_lowercase()
        });
        match kind.ok_or("the kind must be raycluster, rayjob, rayservice or raycronjob")? {
            _ if !is_dns_name(name) => Err("that cannot be the name of a Kubernetes object"),
            // A claim has the name of its cluster.
            Kind::CapacityClaim => Ok(Self {
                kind: Kind::RayCluster,
                name: name.into(),
            }),
            kind => Ok(Self {
                kind,
                name: name.into(),
            }),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_spelled_as_for_kubectl() {
        for (text, target) in [
            ("a", "RayCluster/a"),
            ("RayJob/a", "RayJob/a"),
            ("rayservices.ray.io/a.b", "RayService/a.b"),
            ("capacityclaim.raygate.dev/a", "RayCluster/a"),
        ] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), target);
        }
        for text in ["pod/a", "rayjob/", "rayjob/a/b", "rayjob/a?watch=1", "/a"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
