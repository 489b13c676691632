//! The one integration-test binary.

mod admin;
mod cache;
mod cli;
mod faults;
mod fleet;
mod import;
mod input;
mod jobs;
mod keys;
mod ledger;
mod manage;
mod model;
mod pool;
mod pricing;
mod proxy;
mod simulator;
mod support;
