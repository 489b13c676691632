//! A Firecrawl gateway with hard credit budgets. `docs/architecture.md` maps the modules.

pub mod config;

pub mod credits;

pub mod firecrawl;

pub mod pricing;

pub mod seal;

pub mod simulator;

pub mod telemetry;
