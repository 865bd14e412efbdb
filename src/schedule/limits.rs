//! Karpenter buys what fits under a NodePool's limit, and refuses the rest. So no round asks for more.

use std::collections::BTreeMap;

use super::market::Bid;
use super::room::Horizon;
use super::survey::{Kind, Survey, Territory, UNLIMITED};
use super::verdict::Limit;
use super::want::{Pace, Way};
use crate::model::quantity::Quantity;

pub struct Limits<'a> {
    survey: &'a Survey<'a>,
    /// By kind, the pods for which nodes are being bought.
    ordered: BTreeMap<usize, u32>,
    /// By resource and NodePool, what its working nodes have.
    bought: BTreeMap<&'a str, BTreeMap<&'a str, Quantity>>,
}

impl<'a> Limits<'a> {
    pub fn new(survey: &'a Survey<'a>) -> Self {
        Self {
            survey,
            ordered: BTreeMap::new(),
            bought: BTreeMap::new(),
        }
    }

    pub fn count_as_ordered(&mut self, way: &Way, missing: &[u32]) {
        for (demand, pods) in way
            .demands
            .iter()
            .zip(missing)
            .filter(|(_, pods)| **pods > 0)
        {
            *self.ordered.entry(self.survey.kind_of(demand)).or_default() += pods;
        }
    }

    /// One that the missing pods would exceed.
    pub fn exceeded(&mut self, bid: Bid) -> Option<Limit> {
        let survey = self.survey;
        let kinds = bid.way.demands.iter().map(|demand| survey.kind_of(demand));
        let mut missing: Vec<(usize, u32)> = kinds.zip(bid.missing.iter().copied()).collect();
        missing.retain(|(_, pods)| *pods > 0 && bid.want.means.pace == Pace::AtOnce);
        missing
            .iter()
            .find_map(|(kind, _)| self.exceeded_by(&survey.kinds[*kind], &missing, bid))
    }

    fn exceeded_by(&mut self, kind: &'a Kind, missing: &[(usize, u32)], bid: Bid) -> Option<Limit> {
        let (survey, territory) = (self.survey, &self.survey.territories[kind.territory]);
        let resources = kind.example.shape.resources.0.keys().map(String::as_str);
        [territory.resource]
            .into_iter()
            .chain(resources)
            .find_map(|resource| {
                let allowed = territory.limit(resource)?;
                let bought: Quantity = territory
                    .pools
                    .iter()
                    .map(|pool| self.bought(&pool.name, resource))
                    .sum();
                let others = self
                    .ordered
                    .iter()
                    .filter(|_| bid.horizon == Horizon::Now)
                    .map(|(kind, pods)| (*kind, *pods));
                let wanted = confined(
                    survey,
                    territory,
                    resource,
                    missing.iter().copied().chain(others),
                );
                let all = bid
                    .way
                    .demands
                    .iter()
                    .map(|demand| (survey.kind_of(demand), demand.count));
                (bought.plus(wanted) > allowed).then(|| Limit {
                    pools: territory
                        .pools
                        .iter()
                        .map(|pool| pool.name.clone())
                        .collect(),
                    resource: resource.to_owned(),
                    allowed,
                    needed: confined(survey, territory, resource, all),
                })
            })
    }

    fn bought(&mut self, pool: &'a str, resource: &'a str) -> Quantity {
        let by_pool = self.bought.entry(resource).or_insert_with(|| {
            let mut sums: BTreeMap<&str, Quantity> = BTreeMap::new();
            let column = self.survey.column(resource);
            for site in &self.survey.sites {
                // No node lists a device that pods claim.
                let supply = column
                    .map(|column| site.supply[column])
                    .filter(|supply| *supply < UNLIMITED);
                let sum = sums.entry(site.pool.map_or("", |name| name)).or_default();
                *sum = sum.plus(Quantity::from_thousandths(supply.unwrap_or_default()));
            }
            sums
        });
        by_pool.get(pool).copied().unwrap_or_default()
    }
}

/// What those of these pods need that only the NodePools of `territory` could serve. Each item is a kind and a count.
fn confined(
    survey: &Survey,
    territory: &Territory,
    resource: &str,
    pods: impl Iterator<Item = (usize, u32)>,
) -> Quantity {
    let amount = |(kind, count): (usize, u32)| {
        let kind = &survey.kinds[kind];
        let pools = &survey.territories[kind.territory].pools;
        let is_confined = !pools.is_empty()
            && pools
                .iter()
                .all(|pool| territory.pools.iter().any(|own| own.name == pool.name));
        kind.example
            .load
            .get(resource)
            .times(if is_confined { count } else { 0 })
    };
    pods.map(amount).sum()
}
