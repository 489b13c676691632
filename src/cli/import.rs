//! `firegate import …`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::{fields, note, plain};
use super::{Context, Globals};
use crate::config::{Config, Database};
use crate::ledger::manage::import::{self, Store};
use crate::ledger::manage::keys;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Bring over accounts, credentials and open jobs, leaving the source as it is
    FirecrawlLb {
        /// Its data directory, which holds store.db
        dir: PathBuf,
        /// The existing key that gets the jobs [default: that of proxy.keyless, else firecrawl-lb; made if absent]
        #[arg(long)]
        key: Option<String>,
        /// Its key file [default: encryption.key in the directory]
        #[arg(long, value_name = "FILE", env = "FIRECRAWL_LB_ENCRYPTION_KEY_FILE")]
        lb_key_file: Option<PathBuf>,
    },
}

pub fn run(Command::FirecrawlLb { dir, key, lb_key_file }: Command, globals: &Globals) -> Result<()> {
    let config = globals.source().load()?;
    let store = Store::read(&dir, &lb_key_file.unwrap_or_else(|| dir.join("encryption.key")))?;
    check_apart(&config, &dir)?;
    let keyless = config.settings.proxy.keyless.as_ref().map(|keyless| keyless.key.clone());
    let context = Context::open(config, globals.json)?;
    context.declare_missing()?;
    context.refuse_unloaded(store.account_ids())?;
    if let Some(key) = &key {
        context.read(|db, _| keys::find(db, key))?;
    }
    let (owner, keyring) = (key.or(keyless.clone()).unwrap_or_else(|| "firecrawl-lb".into()), context.keyring()?);
    let done = context.write(move |books, actor| import::firecrawl_lb(books, &store, &owner, &keyring, actor))?;

    context.print(&done, |done| {
        let mut counts = json!(done);
        counts.as_object_mut().map(|counts| counts.shift_remove("notes"));
        fields(&counts)
    })?;
    done.notes.iter().for_each(|text| note(plain(text)));
    if done.accounts > 0 {
        note("Each account's monthly budget, rate and concurrency limits now bind: see `firegate account list`.");
    }
    if done.key_created {
        note(format_args!("The key {:?} has no budget; `firegate key update` gives it one.", done.key));
    }
    if keyless.is_none() {
        note(format_args!("For clients that send no key, set proxy.keyless.key to {:?}.", done.key));
    }
    Ok(())
}

/// Both programs call their key file `encryption.key`, and keep it beside the database.
fn check_apart(config: &Config, source: &Path) -> Result<()> {
    let ledger = if let Database::Sqlite(path) = &config.settings.database { Some(path.as_path()) } else { None };
    for ours in ledger.into_iter().chain([config.encryption_key_file()]) {
        ensure!(
            std::path::absolute(ours)?.with_file_name("").canonicalize().ok() != Some(source.canonicalize()?),
            "{} is in firecrawl-lb's directory; give firegate a directory of its own",
            ours.display()
        );
    }
    Ok(())
}
