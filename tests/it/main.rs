//! The one integration-test binary.

mod simulator;
mod pricing;
