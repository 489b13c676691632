//! `firegate ledger …` and `firegate backup`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Globals;
use super::output::{self, note, plain};
use crate::config::Database;
use crate::ledger::reports;
use crate::ledger::upkeep::{self, Verification};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Recompute every balance from the entries; exit 1 on any difference
    Verify,
    /// Change what a call is charged, by a new entry for the difference
    Correct {
        /// The entry's number, from `firegate requests`
        entry: i64,
        /// What the call cost in all
        #[arg(long, value_name = "N")]
        credits: u64,
        /// Why, for the ledger and the audit log
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Copy this SQLite ledger into an empty PostgreSQL database, and verify the copy
    Copy {
        /// Such as postgres://firegate@db.example.com/firegate
        url: String,
    },
}

pub fn run(command: Command, globals: &Globals) -> Result<()> {
    match command {
        Command::Verify => verify(globals),
        Command::Correct { entry, credits, reason } => {
            let context = globals.open()?;
            context.show(&context.write(move |books, actor| reports::correct(books, entry, credits, &reason, actor))?)
        }
        Command::Copy { url } => copy(globals, url.into()),
    }
}

fn verify(globals: &Globals) -> Result<()> {
    let config = globals.source().load()?;
    // Opening would make an empty ledger, and a mistyped path would pass.
    if let Database::Sqlite(path) = &config.settings.database {
        ensure!(path.exists(), "there is no ledger at {}", path.display());
    }
    let context = super::Context::open(config, globals.json)?;
    let found = context.read(|db, _| upkeep::verify_on(db))?;
    let differences =
        |found: &Verification| found.differences.iter().map(|it| plain(it)).collect::<Vec<_>>().join("\n");
    let printed = context.print(&found, if found.is_clean() { summary } else { differences });
    // Before a fault of printing, so that a closed pipe can't turn differences into success.
    ensure!(
        found.is_clean(),
        "the ledger does not add up (differences: {})",
        found.differences.len() as u64 + found.unnamed
    );
    printed
}

fn summary(found: &Verification) -> String {
    let Verification { entries, open_holds, scopes, .. } = found;
    format!("The ledger adds up. Entries: {entries}. Open holds: {open_holds}. Keys, groups and accounts: {scopes}.")
}

fn copy(globals: &Globals, target: Database) -> Result<()> {
    let mut told = Instant::now();
    let copied = upkeep::copy(&globals.source().load()?.settings, target, |table, done, total| {
        if done == total || told.elapsed() > Duration::from_secs(2) {
            note(format_args!("{table}: {done} of {total} rows"));
            told = Instant::now();
        }
    })?;
    output::print(globals.json, &copied, |copied| {
        let next = "Set `database` to the new URL, keep the same key file, and start the server.";
        format!("Copied {} rows of {} tables.\n{}\n{next}", copied.rows, copied.tables, summary(&copied.verification))
    })
}

pub fn backup(globals: &Globals, file: &Path) -> Result<()> {
    let backup = upkeep::backup(&globals.source().load()?, file)?;
    output::print(globals.json, &backup, output::fields)?;
    note(match backup.key_file {
        Some(_) => "Together, these two files open your Firecrawl keys: store them as secrets.",
        None => "No key file was found, so none was saved.",
    });
    Ok(())
}
