//! What stays the same during one pass: the working nodes, and which of them suit each kind of pod.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::want::Demand;
use k8s_openapi::api::core::v1::Taint;

use crate::ledger::{Account, Filter, Fleet, Ledger, Load, Node, NodePool, Stay};
use crate::model::Count;
use crate::model::quantity::Quantity;
use crate::model::resources::Resources;

pub const UNLIMITED: i64 = i64::MAX / 4;

/// All numbers here are positions in these lists.
pub struct Survey<'a> {
    pub ledger: &'a Ledger,
    pub fleet: &'a Fleet,
    /// By name.
    pub sites: Vec<Site<'a>>,
    /// The resources that any round wants.
    pub columns: Vec<&'a str>,
    pub territories: Vec<Territory<'a>>,
    pub kinds: Vec<Kind<'a>>,
    kind_by_id: BTreeMap<u64, usize>,
}

pub struct Site<'a> {
    pub node: &'a Node,
    pub pods: &'a [(Stay, Arc<Load>)],
    // These three are its node's, kept at hand.
    pub taints: &'a [Taint],
    pub has_accelerators: bool,
    pub pool: Option<&'a String>,
    /// None of its accelerators is under a service or a Deployment. Only such a node can be had whole, or be scaled down.
    pub can_become_free: bool,
    /// The column of its accelerator.
    pub accelerator: Option<usize>,
    /// By column, what it has.
    pub supply: Vec<i64>,
    /// By column, what its pods leave.
    pub free: Vec<i64>,
    /// Each territory that it is in, with its position there.
    pub territories: Vec<(usize, usize)>,
}

/// The nodes that suit some pods, whatever their size.
pub struct Territory<'a> {
    pub example: &'a Demand,
    /// The pods' scarcest.
    pub resource: &'a str,
    filter: Filter<'a>,
    pub sites: Vec<usize>,
    pub capacity: Quantity,
    /// Whether the ledger can count the room for such pods.
    pub is_measured: bool,
    /// The NodePools that would buy for them.
    pub pools: Vec<&'a NodePool>,
    rivals: OnceCell<Vec<usize>>,
}

pub struct Kind<'a> {
    pub example: &'a Demand,
    pub territory: usize,
    /// By column, in thousandths.
    pub load: Vec<(usize, i64)>,
    /// The column of its scarcest resource.
    pub scarcest: usize,
    pub has_accelerators: bool,
    slots_when_empty: OnceCell<u32>,
}

impl<'a> Site<'a> {
    fn new(node: &'a Node, account: Option<&'a Account>, columns: &[&str]) -> Self {
        let supply = |resource: &&str| node.supply(resource).map_or(UNLIMITED, bounded);
        let supply: Vec<i64> = columns.iter().map(supply).collect();
        let used = |resource: &str| account.map_or(0, |own| bounded(own.total.get(resource)));
        let free = columns
            .iter()
            .zip(&supply)
            .map(|(resource, has)| has - used(resource));
        Self {
            node,
            pods: account.map_or(&[], |account| &account.pods),
            can_become_free: account.is_none_or(|account| account.lasting.is_zero()),
            taints: &node.taints,
            has_accelerators: node.accelerator.is_some(),
            pool: node.pool(),
            accelerator: columns
                .iter()
                .position(|name| node.accelerator.as_deref() == Some(name)),
            free: free.collect(),
            supply,
            territories: Vec::new(),
        }
    }
}

impl<'a> Territory<'a> {
    /// With no site yet.
    fn new(example: &'a Demand, fleet: &'a Fleet) -> Self {
        Self {
            example,
            resource: example.shape.scarcest_resource(),
            filter: Filter::of(&example.shape).and(&example.volumes),
            sites: Vec::new(),
            capacity: Quantity::default(),
            is_measured: fleet.nodes.is_some(),
            pools: fleet.pools_for(&example.shape),
            rivals: OnceCell::new(),
        }
    }

    /// The most that its NodePools allow. `None` unless it has some, and each has a limit.
    pub fn limit(&self, resource: &str) -> Option<Quantity> {
        let limits = self.pools.iter().map(|pool| pool.limit(resource));
        limits
            .sum::<Option<Quantity>>()
            .filter(|_| self.is_measured && !self.pools.is_empty())
    }

    /// Takes in the site, if its node suits these pods. Returns its position here.
    fn add(&mut self, site: usize, node: &Node) -> Option<usize> {
        if !node.passes(&self.filter) || !self.example.shape.tolerates(&node.taints) {
            return None;
        }
        match node.supply(self.resource) {
            Some(amount) if amount.is_zero() => return None,
            Some(amount) => self.capacity = self.capacity.plus(amount),
            None => self.is_measured = false,
        }
        self.sites.push(site);
        Some(self.sites.len() - 1)
    }
}

fn bounded(amount: Quantity) -> i64 {
    amount.thousandths().min(UNLIMITED)
}

impl<'a> Survey<'a> {
    pub fn new(ledger: &'a Ledger, demands: impl Iterator<Item = &'a Demand>) -> Self {
        let fleet = ledger.fleet();
        let mut survey = Self {
            ledger,
            fleet,
            sites: Vec::new(),
            columns: vec!["cpu"],
            territories: Vec::new(),
            kinds: Vec::new(),
            kind_by_id: BTreeMap::new(),
        };
        let mut territories: BTreeMap<u64, usize> = BTreeMap::new();
        for demand in demands {
            let territory = *territories.entry(demand.territory).or_insert_with(|| {
                survey.territories.push(Territory::new(demand, fleet));
                survey.territories.len() - 1
            });
            if !survey.kind_by_id.contains_key(&demand.kind) {
                survey.add_kind(demand, territory);
            }
        }
        // All that is asked of a node is asked at once, while it is in the processor's cache.
        for node in fleet.all_nodes().filter(|node| node.is_usable()) {
            survey.add_site(node);
        }
        survey
    }

    fn add_site(&mut self, node: &'a Node) {
        let mut site = Site::new(node, self.ledger.accounts.of(&node.name), &self.columns);
        for (number, territory) in self.territories.iter_mut().enumerate() {
            let position = territory.add(self.sites.len(), node);
            site.territories
                .extend(position.map(|position| (number, position)));
        }
        self.sites.push(site);
    }

    fn add_kind(&mut self, example: &'a Demand, territory: usize) {
        let amounts = example
            .load
            .0
            .iter()
            .filter(|(_, amount)| !amount.is_zero());
        let kind = Kind {
            example,
            territory,
            load: amounts
                .map(|(name, amount)| (self.add_column(name), amount.thousandths()))
                .collect(),
            scarcest: self.add_column(example.shape.scarcest_resource()),
            has_accelerators: example.shape.has_accelerators(),
            slots_when_empty: OnceCell::new(),
        };
        self.kind_by_id.insert(example.kind, self.kinds.len());
        self.kinds.push(kind);
    }

    fn add_column(&mut self, resource: &'a str) -> usize {
        self.column(resource).unwrap_or_else(|| {
            self.columns.push(resource);
            self.columns.len() - 1
        })
    }

    pub fn column(&self, resource: &str) -> Option<usize> {
        self.columns.iter().position(|known| *known == resource)
    }

    /// By column.
    pub fn amounts(&self, resources: &Resources) -> Vec<i64> {
        self.columns
            .iter()
            .map(|name| bounded(resources.get(name)))
            .collect()
    }

    pub fn kind_of(&self, demand: &Demand) -> usize {
        self.kind_by_id[&demand.kind]
    }

    pub fn kind(&self, demand: &Demand) -> &Kind<'a> {
        &self.kinds[self.kind_of(demand)]
    }

    pub fn territory_of(&self, demand: &Demand) -> usize {
        self.kind(demand).territory
    }

    pub fn territory(&self, demand: &Demand) -> &Territory<'a> {
        &self.territories[self.territory_of(demand)]
    }

    /// How many such pods would fit if no other were there.
    pub fn slots_when_empty(&self, demand: &Demand) -> u32 {
        let kind = self.kind(demand);
        let slots = |site: &usize| {
            let counts = kind
                .load
                .iter()
                .map(|(column, each)| self.sites[*site].supply[*column] / each);
            counts.min().map_or(0, Count::to_count)
        };
        *kind.slots_when_empty.get_or_init(|| {
            self.territories[kind.territory]
                .sites
                .iter()
                .map(slots)
                .fold(0, u32::saturating_add)
        })
    }

    /// `None` unless it works.
    pub fn site(&self, node: &str) -> Option<usize> {
        self.sites
            .binary_search_by_key(&node, |site| &site.node.name)
            .ok()
    }

    /// The territories whose pods could want the same node, that one among them. A pool at zero
    /// shows nothing, and may turn out to suit both.
    pub fn rivals(&self, territory: usize) -> &[usize] {
        let own = &self.territories[territory];
        own.rivals.get_or_init(|| {
            let on_its_sites = own
                .sites
                .iter()
                .flat_map(|site| &self.sites[*site].territories);
            let overlapping: BTreeSet<usize> = on_its_sites.map(|(other, _)| *other).collect();
            let is_rival = |number: &usize| {
                let other = &self.territories[*number];
                if own.sites.is_empty() || other.sites.is_empty() {
                    *number == territory || own.example.shape.competes_with(&other.example.shape)
                } else {
                    own.resource == other.resource && overlapping.contains(number)
                }
            };
            (0..self.territories.len()).filter(is_rival).collect()
        })
    }
}
