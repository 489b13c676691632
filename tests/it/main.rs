//! The one integration-test binary.

mod pricing;
mod simulator;
mod support;
