//! Reading firecrawl-lb's data directory, without touching it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fernet::Fernet;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rusqlite::{Connection, Row};
use secrecy::SecretString;

use crate::clock::Millis;
use crate::credits::{self, Credits};
use crate::firecrawl::Endpoint;
use crate::ledger::manage::accounts::{AccountInput, AccountStatus, CredentialInput, CredentialStatus};

const STORE: &str = "store.db";

/// What firecrawl-lb has stored, with its secrets opened.
pub struct Store {
    pub(super) accounts: Vec<OldAccount>,
    pub(super) jobs: Vec<OldJob>,
}

pub(super) struct OldAccount {
    pub id: String,
    pub input: AccountInput,
    pub credentials: Vec<CredentialInput>,
}

pub(super) struct OldJob {
    pub upstream_id: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub credential: Option<String>,
    pub status: String,
    pub estimate: Option<Credits>,
    pub cost: Option<Credits>,
    pub created_at: Millis,
}

impl Store {
    pub fn read(folder: &Path, key_file: &Path) -> Result<Self> {
        let path = folder.join(STORE);
        ensure!(
            path.is_file(),
            "there is no {}: give firecrawl-lb's data directory. Only its SQLite store can be imported",
            path.display()
        );
        let fernet = read_key(key_file)?;
        let copy = tempfile::tempdir()?;
        copy_store(folder, copy.path()).with_context(|| format!("cannot copy {}", path.display()))?;
        let read = || {
            let db = Connection::open(copy.path().join(STORE))?;
            anyhow::Ok(Self { accounts: accounts(&db, &fernet)?, jobs: rows(&db, "firecrawl_jobs", job)? })
        };
        read().with_context(|| format!("cannot read {} as firecrawl-lb's store", path.display()))
    }

    pub fn account_ids(&self) -> impl Iterator<Item = &str> {
        self.accounts.iter().map(|account| account.id.as_str())
    }
}

fn read_key(path: &Path) -> Result<Fernet> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(1024)));
    let text = text.with_context(|| format!("cannot read firecrawl-lb's key file {}", path.display()))?;
    Fernet::new(text.trim_start_matches('\u{feff}').trim())
        .with_context(|| format!("{}: expected a Fernet key, 44 characters of base64", path.display()))
}

/// Even a read-only connection would write beside a database in WAL mode, and recent rows are only in its log.
fn copy_store(from: &Path, to: &Path) -> Result<()> {
    let copy = |name: &str| io::copy(&mut File::open(from.join(name))?, &mut File::create(to.join(name))?);
    let modified = || fs::metadata(from.join(STORE))?.modified();
    let before = modified()?;
    copy(STORE)?;
    match copy(&format!("{STORE}-wal")) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => ensure!(modified()? == before, "it changed meanwhile; stop firecrawl-lb and try again"),
    }
    Ok(())
}

fn rows<T>(db: &Connection, table: &str, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare(&format!("SELECT * FROM {table} ORDER BY created_at, id"))?.query_and_then([], read)?.collect()
}

fn amount(row: &Row, column: &str) -> Result<Option<Credits>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|number| (number.max(0) as Credits).min(credits::MAX)))
}

fn accounts(db: &Connection, fernet: &Fernet) -> Result<Vec<OldAccount>> {
    let mut credentials = foldhash::HashMap::<String, Vec<_>>::default();
    for (account, credential) in rows(db, "firecrawl_credentials", |row| credential(row, fernet))? {
        credentials.entry(account).or_default().push(credential);
    }
    rows(db, "firecrawl_accounts", |row| {
        let id: String = row.get("id")?;
        let limit = |column| anyhow::Ok(amount(row, column)?.and_then(|n| u32::try_from(n).ok()).filter(|&n| n > 0));
        // firecrawl-lb never lifts `rate_limited` or `credit_exhausted` by itself, nor the empty balance behind one.
        let by_hand = matches!(row.get::<_, String>("status")?.as_str(), "paused" | "invalid");
        let balance = amount(row, "remaining_credits_live")?.filter(|&balance| balance > 0);
        let input = AccountInput {
            id: Some(id.clone()),
            team_label: row.get("team_label")?,
            plan_type: Some(row.get::<_, Option<String>>("plan_type")?.filter(|plan| !plan.trim().is_empty())),
            monthly_budget_credits: Some(amount(row, "monthly_budget_credits")?),
            rpm_limit: Some(limit("rpm_limit")?),
            max_concurrency: Some(limit("queue_max_concurrency")?),
            remaining_credits_live: Some(balance),
            plan_credits_live: Some(amount(row, "plan_credits_live")?),
            status: by_hand.then_some(AccountStatus::Paused),
            ..AccountInput::default()
        };
        Ok(OldAccount { credentials: credentials.remove(&id).unwrap_or_default(), id, input })
    })
}

fn credential(row: &Row, fernet: &Fernet) -> Result<(String, CredentialInput)> {
    let id: String = row.get("id")?;
    let token = String::from_utf8_lossy(row.get_ref("api_key_encrypted")?.as_bytes()?);
    let secret = fernet.decrypt(&token).ok().and_then(|secret| String::from_utf8(secret).ok());
    let secret = secret.with_context(|| format!("the key file does not open the credential {id:?}"))?;
    let status = (row.get::<_, String>("status")? != "active").then_some(CredentialStatus::Paused);
    let input = CredentialInput { id: Some(id), api_key: SecretString::from(secret), name: row.get("name")?, status };
    Ok((row.get("account_id")?, input))
}

fn job(row: &Row) -> Result<OldJob> {
    let created_at: DateTime = row.get::<_, String>("created_at")?.parse().context("a job's created_at")?;
    Ok(OldJob {
        upstream_id: row.get("upstream_job_id")?,
        endpoint: Endpoint::from_name(&row.get::<_, String>("endpoint")?).filter(|endpoint| endpoint.is_job()),
        credential: row.get("credential_id")?,
        status: row.get("status")?,
        estimate: amount(row, "estimated_credits_reserved")?,
        cost: amount(row, "credits_used_final")?,
        created_at: TimeZone::UTC.to_timestamp(created_at)?.as_millisecond(),
    })
}
