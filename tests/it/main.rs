//! The one integration-test binary.

mod admin;
mod alerts;
mod cache;
mod chaos;
mod cli;
mod dashboard;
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
mod overload;
mod pool;
mod pricing;
mod proxy;
mod replicas;
mod reports;
mod simulator;
mod support;
