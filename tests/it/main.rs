//! The one integration-test binary.

mod cli;
mod import;
mod manage;
mod pricing;
mod simulator;
mod support;
