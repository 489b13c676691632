//! A copy of a SQLite ledger and its key file, taken while calls go on.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::config::{Config, Database};
use crate::ledger::db::Connector;

#[derive(Debug, Serialize)]
pub struct Backup {
    pub file: PathBuf,
    pub bytes: u64,
    /// Null for a ledger that has sealed nothing yet.
    pub key_file: Option<PathBuf>,
}

/// Writes `file` and `file.key`, both private, and each whole or not at all. It never changes the ledger.
pub fn backup(config: &Config, file: &Path) -> Result<Backup> {
    let (database, key_source) = (&config.settings.database, config.encryption_key_file());
    let Database::Sqlite(source) = database else {
        bail!(
            "this ledger is in PostgreSQL. Back it up with `pg_dump --format=custom --file=FILE URL`, \
             and keep a copy of the key file {} with the dump",
            key_source.display()
        );
    };
    ensure!(source.exists(), "there is no ledger at {database}");
    let (file, key_file) = (std::path::absolute(file)?, std::path::absolute(file)?.with_added_extension("key"));
    for path in [&file, &key_file] {
        ensure!(fs::symlink_metadata(path).is_err(), "{} exists already, and was left as it is", path.display());
    }
    let folder = file.parent().context("name a file to write")?;
    let draft = || NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()));
    let keys = || {
        let keys = key_source.try_exists().and_then(|exists| exists.then(|| fs::read(key_source)).transpose());
        keys.with_context(|| format!("cannot read the key file {}", key_source.display()))
    };

    let (ledger_draft, keys_before) = (draft()?, keys()?);
    let target = ledger_draft.path().to_str().context("the path is not UTF-8")?;
    let mut db = r2d2::ManageConnection::connect(&Connector { database: database.clone(), ca_file: None })?;
    // One read transaction, so the copy is of one moment and the writer never waits.
    db.execute("VACUUM INTO $1", &[target.into()]).with_context(|| format!("cannot copy {database}"))?;
    ensure!(keys()? == keys_before, "the key file changed during the backup; run it again");

    let keep = |draft: NamedTempFile, path: &Path| -> Result<()> {
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).with_context(|| format!("cannot write {}", path.display())).map(drop)
    };
    if let Some(keys) = &keys_before {
        let draft = draft()?;
        fs::write(draft.path(), keys)?;
        keep(draft, &key_file)?;
    }
    keep(ledger_draft, &file)?;
    File::open(folder)?.sync_all()?;
    Ok(Backup { bytes: fs::metadata(&file)?.len(), file, key_file: keys_before.map(|_| key_file) })
}
