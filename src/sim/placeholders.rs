//! What the scheduler, the autoscaler and the kubelet do with placeholders.

use std::sync::Arc;

use kube::api::DynamicObject;
use serde::Deserialize;

use super::room::{GPU, Room, node_of};
use super::site::Site;
use super::world::{Env, Weather, World};
use crate::backend::reserve::{NewPlaceholder, Notice, Placeholder, Stage};
use crate::model::fleet::{Fleet, NodePool};
use crate::model::request::Words;
use crate::model::resources::Resources;
use crate::model::rules::items;
use crate::names::CONSUME;

/// Who answers a placeholder that has no node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    FixedNodes,
    ClusterAutoscaler,
    /// Its NodePool shows the limit of GPUs.
    Karpenter,
}

pub const PROVIDERS: [Provider; 3] = [
    Provider::FixedNodes,
    Provider::ClusterAutoscaler,
    Provider::Karpenter,
];

pub fn room_of(placeholder: &Placeholder) -> Room {
    Room::of(placeholder.footprint.as_shape(), 1)
}

pub fn notice(env: &Env, is_refusal: bool) -> Notice {
    Notice {
        pod_uid: String::new(),
        autoscaler: "autoscaler".into(),
        at: env.now.whole_seconds(),
        is_karpenters: false,
        is_refusal,
        is_purchase: !is_refusal,
        words: Words::default(),
    }
}

impl Site {
    pub fn create_placeholder(&mut self, env: &mut Env, new: &NewPlaceholder) {
        let placeholder = Placeholder {
            meta: self.new_meta(&new.name, env),
            cluster: self.key(),
            ..Placeholder::read(&DynamicObject::deserialize(&*new.body).unwrap())
        };
        if new.body["metadata"]["annotations"][CONSUME].is_string() {
            self.notes.unable_to_buy.insert(new.request.clone());
        }
        let claims = items(new.body["spec"].get("resourceClaims"));
        let names = claims.map(|claim| {
            claim["resourceClaimTemplateName"]
                .as_str()
                .unwrap()
                .to_owned()
        });
        self.notes.claimed.insert(new.name.clone(), names.collect());
        self.objects.placeholders.push(Arc::new(placeholder));
    }

    /// Always true.
    pub fn change_placeholder(
        &mut self,
        env: &mut Env,
        name: &str,
        change: impl FnOnce(&mut Placeholder),
    ) -> bool {
        let mut all = self.objects.placeholders.iter_mut();
        let placeholder = Arc::make_mut(all.find(|pod| pod.meta.name == name).unwrap());
        change(placeholder);
        let refusals: Vec<bool> = placeholder
            .notices
            .iter()
            .map(|notice| notice.is_refusal)
            .collect();
        let line = format!(
            "placeholder {name} is {:?}, refused: {refusals:?}",
            placeholder.stage
        );
        self.commit(env, line)
    }
}

impl World {
    /// Takes one placeholder of the cluster one step. Returns whether any could move.
    pub fn move_placeholder(&mut self, id: usize) -> bool {
        if self.sites[id].objects.placeholders.is_empty() {
            return false;
        }
        let in_use = self.room_in_use();
        let (site, env) = (&mut self.sites[id], &mut self.env);
        let has_autoscaler = self.provider != Provider::FixedNodes;
        let fits = |pod: &Placeholder| room_of(pod).fits(in_use, self.pools);
        let is_sold_out = |pod: &Placeholder| {
            env.weather == Weather::StockOut && pod.footprint.as_shape().has_accelerators()
        };
        let copies = site.objects.copied_claim_templates();
        let has_its_claims = |pod: &Placeholder| {
            site.notes.claimed[&pod.meta.name]
                .iter()
                .all(|name| copies.contains_key(name))
        };
        let can_move = |pod: &&Arc<Placeholder>| match pod.stage {
            Stage::New => has_its_claims(pod),
            Stage::Unschedulable => {
                fits(pod)
                    || (has_autoscaler
                        && pod.notices.is_empty()
                        && !site.notes.unable_to_buy.contains(&pod.request))
            }
            Stage::Starting => !is_sold_out(pod),
            Stage::Running | Stage::Expired | Stage::Failed => false,
        };
        let movable: Vec<_> = site
            .objects
            .placeholders
            .iter()
            .filter(can_move)
            .cloned()
            .collect();
        let Some(old) = env.rng.choice(movable) else {
            return false;
        };
        let mut new = Placeholder::clone(&old);
        match old.stage {
            Stage::Starting => {
                (new.stage, new.started) = (Stage::Running, Some(env.now.whole_seconds()))
            }
            _ if fits(&old) => {
                let may_buy = !site.notes.unable_to_buy.contains(&old.request);
                let is_bought = has_autoscaler && may_buy && env.rng.bool();
                new.notices = Vec::from_iter(is_bought.then(|| notice(env, false)));
                (new.stage, new.node) = (Stage::Starting, Some(format!("node-{}", old.meta.uid)));
            }
            Stage::New => new.stage = Stage::Unschedulable,
            _ => new.notices = vec![notice(env, true)],
        }
        site.change_placeholder(env, &old.meta.name, |pod| *pod = new)
    }

    pub fn fleet(&self) -> Fleet {
        let limit = self
            .pools
            .gpus(self.env.zones())
            .to_string()
            .parse()
            .unwrap();
        let pool = NodePool {
            limits: Resources([(GPU.into(), limit)].into()),
            ..NodePool::default()
        };
        let mut fleet = Fleet {
            nodes: Some([].into()),
            pools: Vec::from_iter((self.provider == Provider::Karpenter).then(|| Arc::new(pool))),
            tenants: self
                .sites
                .iter()
                .flat_map(|site| site.objects.tenants())
                .collect(),
            departed: self.env.departed.clone(),
        };
        if self.shows_nodes {
            fleet.nodes = Some(self.pools.nodes(self.env.zones()));
            let departed = fleet.departed.iter_mut().map(|(_, tenant)| tenant);
            for tenant in fleet.tenants.iter_mut().chain(departed) {
                let node = node_of(tenant.shape());
                tenant.node = tenant.node.take().map(|_| node);
            }
        }
        fleet
    }
}
