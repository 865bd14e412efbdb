//! Whether placeholders can be made: a dry run of one, with the Deployment's image.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

use super::webhooks::{DRY_RUN, service};
use super::{Finding, create, get};
use crate::claim::terms::class_name;
use crate::model::json::items;
use crate::model::kind::Kind;
use crate::model::meta::Meta;
use crate::model::pod_set::PodSet;
use crate::model::terms::Terms;
use crate::names::{MANAGER, PLACEHOLDER_NAMESPACE};
use crate::provision::reserve::{self, Setting};
use crate::shell::k8s::bodies;

/// The arguments of the controller. Empty if it runs outside the cluster, or they may not be read.
#[derive(Default)]
pub struct Flags(Vec<String>);

impl Flags {
    pub async fn read(client: &Client) -> Result<Self, kube::Error> {
        let Some((namespace, _)) = service(client).await? else {
            return Ok(Self::default());
        };
        let deployment = get(
            Api::<Deployment>::namespaced(client.clone(), &namespace),
            MANAGER,
        )
        .await?;
        let args = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]);
        Ok(Self(
            args.filter_map(|arg| Some(arg.as_str()?.to_owned()))
                .collect(),
        ))
    }

    pub fn pause_image(&self) -> Option<&str> {
        self.value("--pause-image=")
    }

    pub fn allowed_classes(&self) -> Vec<String> {
        let written = self
            .value("--allowed-classes=")
            .into_iter()
            .flat_map(|list| list.split(','));
        written.filter_map(|name| class_name(name).ok()).collect()
    }

    fn value(&self, flag: &str) -> Option<&str> {
        self.0.iter().find_map(|arg| arg.strip_prefix(flag))
    }
}

pub async fn check(client: &Client, image: &str) -> Result<Finding, kube::Error> {
    let namespace = get(Api::<Namespace>::all(client.clone()), PLACEHOLDER_NAMESPACE).await?;
    if namespace["status"]["phase"] != "Active" {
        return Ok(Finding::fault(
            format!("the namespace {PLACEHOLDER_NAMESPACE} is missing, or is being deleted"),
            "Install raygate again, with helm upgrade or kubectl apply.",
        ));
    }
    let set = PodSet {
        shape_id: "probe".to_owned(),
        count: 1,
        ..PodSet::default()
    };
    let terms = Terms {
        pause_image: Some(image.to_owned()),
        ..Terms::default()
    };
    let cluster = Meta::default();
    let setting = Setting::new(&cluster, "probe", vec![&set], &terms);
    for probe in reserve::placeholders(
        "raygate-doctor",
        &set,
        &setting,
        reserve::Pins::default(),
        &BTreeSet::new(),
    ) {
        match create(
            client,
            Kind::Placeholder,
            bodies::placeholder(&probe),
            &DRY_RUN,
        )
        .await
        {
            // RBAC has refused the user, which says nothing of raygate.
            Err(kube::Error::Api(status)) if status.message.contains("cannot create resource") => {
                return Ok(Finding::Skipped(status.message));
            }
            Err(kube::Error::Api(status)) => {
                let fix = format!(
                    "Exempt {PLACEHOLDER_NAMESPACE} from whatever refuses its pods, or adds to them."
                );
                return Ok(Finding::fault(
                    format!("one is refused: {}", status.message),
                    fix,
                ));
            }
            answer => drop(answer?),
        }
    }
    Ok(Finding::Ok(format!(
        "they are admitted, with the image {image}"
    )))
}
