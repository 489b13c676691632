//! A Firecrawl gateway with hard credit budgets. `docs/architecture.md` maps the modules.

pub mod admin;
pub mod budget;
pub mod cli;
pub mod clock;
pub mod config;
pub mod credits;
pub mod firecrawl;
pub mod gateway;
pub mod ledger;
pub mod pool;
pub mod pricing;
pub mod proxy;
pub mod rate;
pub mod seal;
pub mod server;
pub mod simulator;
pub mod telemetry;
pub mod tls;
pub mod upstream;
pub mod workers;
