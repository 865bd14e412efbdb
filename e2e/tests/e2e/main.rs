//! End-to-end tests. Each takes a lane of one shared sandbox, or a whole sandbox if it stops raygate.

#![cfg(test)]

mod support;

mod admission;
mod auto;
mod autoscalers;
mod availability;
mod bystanders;
mod causes;
mod certificates;
mod chart;
mod commands;
mod demo;
mod devices;
mod doctor;
mod edits;
mod failures;
mod fairness;
mod full_upgrades;
mod gitops;
mod giving_back;
mod growth;
mod harm;
mod image;
mod jobs;
mod kueue;
mod ledger;
mod live;
mod metrics;
mod order;
mod outages;
mod packing;
mod placeholders;
mod queues;
mod quotas;
mod reasons;
mod recorded;
mod removal;
mod reserve;
mod rights;
mod services;
mod shapes;
mod smaller;
mod soak;
mod start;
mod stock_outs;
mod stored;
mod stuck;
mod suspension;
mod upgrade;
mod vendor;
mod volumes;
mod walkthrough;
mod wrong_nodes;
mod zones;
