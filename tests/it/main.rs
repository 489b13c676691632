//! The one integration-test binary.

mod admin;
mod cli;
mod import;
mod ledger;
mod manage;
mod model;
mod pricing;
mod simulator;
mod support;
