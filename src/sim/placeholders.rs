//! Placeholders, and what an autoscaler does for them and for other pods that have no node.

use std::sync::Arc;

use kube::api::DynamicObject;
use serde::Deserialize;

use super::site::Site;
use super::world::{Env, World};
use crate::ledger::Launch;
use crate::model::json::items;
use crate::model::request::{STOCK_OUT, Words};
use crate::names::CONSUME;
use crate::provision::reserve::Stage;
use crate::provision::reserve::{NewPlaceholder, Notice, Placeholder};
use crate::sim::autoscaler::VENDOR;
use crate::sim::cloud::{Provider, Supply};
use crate::sim::layout::Who;
use crate::sim::pools::Need;

impl Site {
    pub fn create_placeholder(&mut self, env: &mut Env, new: &NewPlaceholder) {
        let placeholder = Placeholder {
            meta: self.new_meta(&new.name, env),
            cluster: self.key(),
            ..Placeholder::read(&DynamicObject::deserialize(&*new.body).unwrap())
        };
        self.notes.unable_to_buy.remove(&new.name);
        if new.body["metadata"]["annotations"][CONSUME].is_string() {
            self.notes.unable_to_buy.insert(new.name.clone());
        }
        let claims = items(&new.body["spec"]["resourceClaims"]);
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
            "placeholder {name} is {:?} on {:?}, refused: {refusals:?}",
            placeholder.stage, placeholder.node
        );
        self.commit(env, line)
    }
}

impl World {
    /// The pods that the autoscaler looks at. Cluster Autoscaler leaves out those that name a request.
    fn pending(&self) -> Vec<(Who, Need)> {
        let (mut pending, sees_all) = (Vec::new(), self.provider == Provider::Karpenter);
        for (id, site) in self.sites.iter().enumerate() {
            for (position, pod) in site.objects.pods.iter().enumerate() {
                let is_seen = pod
                    .consumes
                    .as_ref()
                    .is_none_or(|consumes| sees_all && consumes.class != VENDOR);
                if pod.node.is_none() && !pod.is_bound() && !pod.is_gated() && is_seen {
                    pending.push((Who::Pod(id, position), Need::of(pod.footprint.as_shape())));
                }
            }
            for (position, pod) in site.objects.placeholders.iter().enumerate() {
                if pod.stage == Stage::Unschedulable
                    && pod.pinned_to.is_none()
                    && (sees_all || !site.notes.unable_to_buy.contains(&pod.meta.name))
                {
                    pending.push((
                        Who::Placeholder(id, position),
                        Need::of(pod.footprint.as_shape()),
                    ));
                }
            }
        }
        pending
    }

    /// Buys a node, or says why not. Of a pod that fits a node that is booting it says nothing.
    /// Returns whether there was anything to do.
    pub fn scale_up(&mut self) -> bool {
        let pending = self.pending();
        if self.provider == Provider::FixedNodes || pending.is_empty() {
            return false;
        }
        let mut layout = self.layout(|_| true);
        let homeless = pending.into_iter().filter(|(_, need)| !layout.place(*need));
        let homeless: Vec<(Who, Need)> = homeless.collect();
        let options = homeless
            .into_iter()
            .map(|(who, need)| (who, layout.groups_for(need).next()));
        let options: Vec<(Who, Option<usize>)> = options.collect();
        options.into_iter().any(|(who, group)| match (who, group) {
            (Who::Placeholder(id, position), _) => self.answer_placeholder(id, position, group),
            (Who::Pod(id, _), Some(group))
                if !matches!(
                    self.supply_of(self.groups[group].pool),
                    Supply::Refused | Supply::Promised
                ) =>
            {
                self.buy(id, "", group, |_| {});
                true
            }
            _ => false,
        })
    }

    /// `group` is one that has room for it.
    fn answer_placeholder(&mut self, id: usize, position: usize, group: Option<usize>) -> bool {
        let pod = self.sites[id].objects.placeholders[position].clone();
        let (said, is_karpenters) = (pod.notices.first(), self.provider == Provider::Karpenter);
        let supply = group.map(|group| self.supply_of(self.groups[group].pool));
        let is_refusal = match (group, supply) {
            (
                Some(group),
                Some(Supply::Delivered | Supply::Dead | Supply::Short | Supply::Crowded),
            ) => {
                self.buy(id, &pod.request, group, |machine| {
                    machine.is_crowded = supply == Some(Supply::Crowded)
                });
                false
            }
            // Karpenter learns of a stock-out from a launch. Then it refuses, or goes on trying in silence.
            (Some(_), _) if is_karpenters && said.is_none() => {
                self.fail_launch(&pod);
                false
            }
            (Some(_), Some(Supply::Promised)) if said.is_none() => false,
            (Some(_), Some(Supply::Promised)) if is_karpenters => return false,
            _ if said.is_some_and(|said| said.is_refusal) => return false,
            _ => true,
        };
        if !is_refusal {
            self.note_promise(id, &pod.request);
        }
        let notice = Notice {
            pod_uid: String::new(),
            autoscaler: "autoscaler".into(),
            at: self.env.now.whole_seconds(),
            is_karpenters,
            is_refusal,
            is_of_new_node: !is_refusal || said.is_some_and(|said| said.is_of_new_node),
            suits_no_pool: false,
            words: Words {
                reason: if is_refusal && group.is_some() {
                    STOCK_OUT
                } else {
                    ""
                }
                .into(),
                message: String::new(),
            },
        };
        self.sites[id].change_placeholder(&mut self.env, &pod.meta.name, |pod| {
            pod.notices = vec![notice]
        })
    }

    fn fail_launch(&mut self, pod: &Placeholder) {
        let launch = Launch {
            created: self.env.now.whole_seconds(),
            requests: pod.footprint.as_shape().total(),
            ..Launch::default()
        };
        self.env.show(|log, now| {
            log.set_launch("failed", Some(launch), now) | log.set_launch("failed", None, now)
        });
    }
}
