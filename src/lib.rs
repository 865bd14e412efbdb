//! raygate holds a Ray cluster until there is room for all of it.
//!
//! Data flows one way: `k8s` watches and takes a snapshot, `decide` turns it into writes, and `k8s`
//! makes them. A module uses only those that stand above it here, which `tests/cli/layers.rs`
//! checks.

// Pure: no client, no clock, no random source.
mod names;

mod model;

mod backend;
mod crd;
mod ray;

mod advice;
mod queue;
mod quota;
mod terms;

mod decide;

#[cfg(test)]
mod sim;

#[cfg(test)]
mod examples;

// The shell.
mod clock;
mod manifest;

mod metrics;

mod k8s;

mod controller;

mod admission;

mod cli;

pub use cli::main;
