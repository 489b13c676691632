//! The one integration-test binary.

mod admin;
mod cache;
mod alerts;
mod cli;
mod faults;
mod fleet;
mod import;
mod input;
mod jobs;
mod keys;
mod ledger;
mod lifecycle;
mod manage;
mod metrics;
mod model;
mod pool;
mod pricing;
mod proxy;
mod reports;
mod simulator;
mod support;
