//! The command line: arguments, wiring and printing. The rules are in `ledger::manage`.

mod accounts;
mod admin;
mod context;
mod credentials;
mod demo;
mod groups;
mod import;
mod jobs;
mod keys;
mod output;
mod quote;
mod reports;
mod serve;
mod tools;
mod upkeep;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

use context::Context;
pub use output::ClosedPipe;

use crate::config::Source;

/// A Firecrawl gateway that gives each agent a hard credit budget and pools your accounts
#[derive(Parser)]
#[command(name = "firegate", version)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// The settings file
    #[arg(long, global = true, value_name = "FILE", env = "FIREGATE_CONFIG", hide_env_values = true)]
    config: Option<std::ffi::OsString>,
    /// Print JSON rather than a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy and the admin listener
    Serve(serve::Args),
    /// Watch a runaway agent being stopped, on a throwaway ledger and a simulated Firecrawl
    Demo(demo::Args),
    /// Virtual keys and their budgets
    #[command(subcommand)]
    Key(keys::Command),
    /// Budgets that several keys share
    #[command(subcommand)]
    Group(groups::Command),
    /// The pool of Firecrawl accounts
    #[command(subcommand)]
    Account(accounts::Command),
    /// Crawls, batches and other work that outlives its request
    #[command(subcommand)]
    Job(jobs::Command),
    /// Show what a call would hold, and the body that would be sent; nothing is spent
    Quote(quote::Call),
    /// Ways back into the dashboard
    #[command(subcommand)]
    Admin(admin::Command),
    /// Switch from another gateway
    #[command(subcommand)]
    Import(import::Command),
    /// Every balance; or, with any option, who spent what over a range of days
    Usage(reports::UsageArgs),
    /// Search the ledger's entries, newest first
    Requests(reports::RequestArgs),
    /// Verify the books, correct a charge, or move to PostgreSQL
    #[command(subcommand)]
    Ledger(upkeep::Command),
    /// Copy a SQLite ledger to FILE and its key file to FILE.key, even while serving
    Backup { file: PathBuf },
    /// Validate the settings, and name each fault with its line
    Check,
    /// Create the keys research-agent (50 credits a day) and production-agent (500)
    DemoSeed,
    /// Run a stand-in Firecrawl, to test agents without spending credits
    Simulate {
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3002")]
        listen: SocketAddr,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Globals {
    fn source(&self) -> Source {
        // As for every other variable, an empty one counts as unset.
        Source::new(self.config.as_ref().filter(|file| !file.is_empty()).map(PathBuf::from))
    }

    /// Loads the settings and opens the ledger.
    fn open(&self) -> Result<Context> {
        Context::open(self.source().load()?, self.json)
    }
}

pub fn run() -> Result<()> {
    let Cli { globals, command } = Cli::parse();
    match command {
        Command::Serve(args) => serve::run(&args, globals.source()),
        Command::Demo(args) => demo::run(&args, globals.source(), globals.json),
        Command::Key(command) => keys::run(command, &globals.open()?),
        Command::Group(command) => groups::run(command, &globals.open()?),
        Command::Account(command) => accounts::run(command, &globals.open()?),
        Command::Job(command) => jobs::run(command, &globals.open()?),
        Command::Quote(call) => quote::quote(&call, &globals.open()?),
        Command::Admin(command) => admin::run(command, &globals.open()?),
        Command::Import(command) => import::run(command, &globals),
        Command::Usage(args) => reports::usage(args, &globals.open()?),
        Command::Requests(args) => reports::requests(args, &globals.open()?),
        Command::Ledger(command) => upkeep::run(command, &globals),
        Command::Backup { file } => upkeep::backup(&globals, &file),
        Command::Check => tools::check(&globals),
        Command::DemoSeed => keys::demo_seed(&globals.open()?),
        Command::Simulate { listen } => tools::simulate(listen),
        Command::Completions { shell } => tools::completions(shell),
    }
}
