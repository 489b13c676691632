//! The commands that need no ledger.

use std::net::SocketAddr;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::output::{self, note, say};
use super::{Cli, Globals};
use crate::config::{Config, Faults};
use crate::gateway;
use crate::simulator::{Options, Simulator};

/// Opens no ledger and creates no file, so it is safe before a first start and beside a running server.
pub fn check(globals: &Globals) -> Result<()> {
    let loaded = globals.source().load();
    let faults = loaded.as_ref().map_or_else(lines, faults_beyond_loading);
    let warnings = loaded.as_ref().map_or(Vec::new(), warnings);
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    let report = json!({ "valid": faults.is_empty(), "faults": faults, "warnings": warnings });
    if faults.is_empty() || globals.json {
        output::print(globals.json, &report, |_| "The settings are valid.".into())?;
    }
    if !faults.is_empty() {
        bail!("the settings are not valid\n{}", faults.join("\n"));
    }
    Ok(())
}

fn lines(faults: &Faults) -> Vec<String> {
    faults.iter().map(Into::into).collect()
}

fn faults_beyond_loading(config: &Config) -> Vec<String> {
    let mut faults = config.check().as_ref().err().map_or(Vec::new(), lines);
    // A prices file that can't be read is among the faults already.
    let unusable = gateway::prices(config).err().filter(|error| !error.is::<Faults>());
    faults.extend(unusable.map(|error| format!("{error:#}")));
    faults
}

fn warnings(config: &Config) -> Vec<String> {
    let none = "no account is declared: unless one is stored, set FIRECRAWL_UPSTREAM_API_KEY or list `accounts`";
    config.warnings.iter().cloned().chain(config.settings.accounts.is_empty().then(|| none.into())).collect()
}

pub fn simulate(listen: SocketAddr) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let simulator = Simulator::start(listen, Options::default());
        let simulator = simulator.with_context(|| format!("cannot listen on {listen}"))?;
        say(format_args!("Simulator listening on {}", simulator.url()))?;
        note("Any key that starts with fc- works. GET /_simulator/bill shows what would have been billed.");
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    })
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    // Into memory first: the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "firegate", &mut script);
    say(String::from_utf8(script)?.trim_end())
}
