//! A workload on the command line: `KIND/NAME`, `KIND NAME` or `NAME`.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use kube::Client;
use kube::api::ListParams;

use super::connect::dns_name;
use crate::model::kind::Kind;
use crate::shell::k8s::live;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub name: String,
}

/// As it was typed.
#[derive(Clone, Debug, clap::Args)]
pub struct Words {
    /// A RayCluster, RayJob, RayService or RayCronJob, as KIND/NAME, KIND NAME or NAME
    #[arg(index = 1, value_name = "KIND/NAME", value_parser = first_word)]
    pub target: Option<String>,
    #[arg(index = 2, hide = true, value_parser = dns_name)]
    name: Option<String>,
}

fn first_word(text: &str) -> Result<String, &'static str> {
    let name = match text.split_once('/') {
        Some((kind, name)) => kind_of(kind).map(|_| name)?,
        None if kind_of(text).is_ok() => return Ok(text.to_owned()),
        None => text,
    };
    dns_name(name).map(|_| text.to_owned())
}

fn kind_of(word: &str) -> Result<Kind, &'static str> {
    let written = word.split('.').next().unwrap_or_default().to_lowercase();
    let singular = written.strip_suffix('s').unwrap_or(&written);
    let mut known = Kind::RAY.into_iter().chain([Kind::CapacityClaim]);
    match known.find(|kind| singular == kind.to_string().to_lowercase()) {
        // A claim has the name of its cluster.
        Some(Kind::CapacityClaim) => Ok(Kind::RayCluster),
        found => found.ok_or("the kind must be raycluster, rayjob, rayservice or raycronjob"),
    }
}

impl Words {
    /// A bare name is looked for among all four kinds.
    pub async fn find(&self, client: &Client) -> Result<Option<Target>> {
        let Some(first) = &self.target else {
            return Ok(None);
        };
        let (kind, name) = match (first.split_once('/'), &self.name) {
            (Some(_), Some(_)) => bail!("name one workload"),
            (Some(both), None) => both,
            (None, Some(name)) => (first.as_str(), name.as_str()),
            (None, None) => return named(first, client).await.map(Some),
        };
        let kind = kind_of(kind).map_err(|problem| anyhow!(problem))?;
        Ok(Some(Target {
            kind,
            name: name.to_owned(),
        }))
    }
}

async fn named(name: &str, client: &Client) -> Result<Target> {
    let namespace = client.default_namespace();
    let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
    for kind in Kind::RAY {
        match live::api(client, kind, namespace)
            .list_metadata(&by_name)
            .await
        {
            Ok(found) if !found.items.is_empty() => {
                return Ok(Target {
                    kind,
                    name: name.to_owned(),
                });
            }
            Ok(_) => {}
            // This KubeRay lacks the kind, or the user may read only the others.
            Err(kube::Error::Api(status))
                if status.code == 404 || (status.code == 403 && kind != Kind::RayCluster) => {}
            Err(error) => return Err(live::cannot_list(kind, &error)),
        }
    }
    bail!(
        "a Ray workload named {name} does not exist in namespace {namespace}. List what raygate manages there with: raygate status -n {namespace}"
    )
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
    fn a_kind_is_written_as_for_kubectl() {
        for word in ["rayjob", "RayJobs", "rayjobs.ray.io"] {
            assert_eq!(kind_of(word), Ok(Kind::RayJob));
        }
        assert_eq!(kind_of("capacityclaim"), Ok(Kind::RayCluster));
    }

    #[test]
    fn neither_another_kind_nor_an_impossible_name_is_taken() {
        for word in [
            "pod/a",
            "rayjob/",
            "rayjob/A",
            "rayjob/a/b",
            "rayjob/a?watch=1",
            "/a",
        ] {
            assert!(first_word(word).is_err(), "{word}");
        }
    }
}
