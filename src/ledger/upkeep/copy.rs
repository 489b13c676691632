//! Moving a ledger from SQLite into PostgreSQL. Tables and columns come from the database's own catalogue, so that
//! none can be forgotten.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::verify::{self, Verification};
use crate::clock::Millis;
use crate::config::{Database, Settings};
use crate::ledger::db::{Connector, Db, Table, Value};

/// A batch is sent once it has this many rows, or this much text.
const BATCH_ROWS: usize = 5_000;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Debug, Serialize)]
pub struct Copied {
    pub tables: usize,
    pub rows: u64,
    /// Of the copy.
    pub verification: Verification,
}

struct Column {
    name: String,
    is_text: bool,
}

/// Copies everything in one transaction, which commits only if the copy verifies. The source is left as it was.
/// `progress` is told a table's name, the rows copied so far, and how many it has.
pub fn copy(settings: &Settings, target: Database, mut progress: impl FnMut(&str, u64, u64)) -> Result<Copied> {
    let Database::Sqlite(path) = &settings.database else { bail!("this ledger is in PostgreSQL already") };
    ensure!(matches!(target, Database::Postgres(_)), "the target must be a postgres:// URL");
    ensure!(path.exists(), "there is no ledger at {}", path.display());
    let open = |database: &Database| {
        let connector = Connector { database: database.clone(), ca_file: settings.database_ca_file.clone() };
        connector.writer().map(|(db, _)| db).with_context(|| database.to_string())
    };

    // The write lock is kept to the end, so that no server can start and book what the copy would lack.
    let mut source = open(&settings.database)?;
    let alive_since = source.begin()?.now - settings.replicas.dead_after_ms as Millis;
    let servers: u64 = source.scalar("SELECT COUNT(*) FROM processes WHERE seen_at >= $1", &[alive_since.into()])?;
    ensure!(servers == 0, "a server is using this ledger; stop it first. One that was killed counts for a few seconds");
    let mut tables = source.lock_schema()?;
    tables.retain(|table| !table.starts_with("sqlite_") && table != "firegate_format");

    let mut target = open(&target)?;
    target.begin()?;
    target.execute("SET LOCAL idle_in_transaction_session_timeout = 0", &[])?;
    target.execute(&format!("LOCK TABLE {}", tables.join(", ")), &[])?;
    for table in &tables {
        ensure!(
            count(&mut *target, table)? == 0,
            "the target is not empty: it has rows in {table}. Nothing was copied"
        );
    }
    let mut rows = 0;
    for table in &tables {
        let total = count(&mut *source, table)?;
        copy_table(&mut *source, &mut *target, table, |done| progress(table, done, total))?;
        ensure!(count(&mut *target, table)? == total, "the copy of {table} is incomplete. Nothing was copied");
        move_sequence(&mut *source, &mut *target, table)?;
        rows += total;
    }
    target.execute(&format!("ANALYZE {}", tables.join(", ")), &[])?;
    let verification = verify::recount(&mut *target)?;
    if let Some(difference) = verification.differences.first() {
        bail!("the copy does not verify, so nothing was copied: {difference}. Run `firegate ledger verify`");
    }
    target.commit()?;
    Ok(Copied { tables: tables.len(), rows, verification })
}

fn count(db: &mut dyn Db, table: &str) -> Result<u64> {
    Ok(db.scalar(&format!("SELECT COUNT(*) FROM {table}"), &[])?)
}

fn copy_table(source: &mut dyn Db, target: &mut dyn Db, name: &str, mut progress: impl FnMut(u64)) -> Result<()> {
    let columns = source.all("SELECT name, type FROM pragma_table_info($1)", &[name.into()], |row| {
        Ok(Column { name: row.get(0)?, is_text: row.text(1)? == Some("TEXT") })
    })?;
    // A `Table` is meant to be a constant. These few names live until the command ends.
    let names: Vec<&str> = columns.iter().map(|column| &*column.name.clone().leak()).collect();
    let table = Table { name: name.to_owned().leak(), columns: names.leak(), conflict: "" };
    let (mut batch, mut bytes, mut done) = (Vec::new(), 0, 0);
    source.each(&format!("SELECT {} FROM {name}", table.columns.join(", ")), &[], &mut |row| {
        for (index, column) in columns.iter().enumerate() {
            batch.push(if column.is_text {
                let text = row.text(index)?;
                bytes += text.map_or(0, str::len);
                Value::Text(text.map(|text| text.to_owned().into()))
            } else {
                Value::Int(row.int(index)?)
            });
        }
        done += 1;
        if batch.len() >= BATCH_ROWS * columns.len() || bytes >= BATCH_BYTES {
            target.put(&table, &std::mem::take(&mut batch))?;
            bytes = 0;
            progress(done);
        }
        Ok(())
    })?;
    if !batch.is_empty() {
        target.put(&table, &batch)?;
        progress(done);
    }
    Ok(())
}

/// New ids must follow all that were ever given, deleted ones too: each hold's id begins with its process's.
fn move_sequence(source: &mut dyn Db, target: &mut dyn Db, table: &str) -> Result<()> {
    let identity = "SELECT column_name::text FROM information_schema.columns
                    WHERE table_schema = current_schema() AND table_name = $1 AND is_identity = 'YES'";
    let Some(column) = target.first(identity, &[table.into()], |row| row.get::<String>(0))? else { return Ok(()) };
    let last = format!(
        "SELECT MAX(COALESCE((SELECT MAX({column}) FROM {table}), 0),
                    COALESCE((SELECT seq FROM sqlite_sequence WHERE name = $1), 0))"
    );
    let last: i64 = source.scalar(&last, &[table.into()])?;
    if last > 0 {
        let sql = "SELECT setval(pg_get_serial_sequence($1, $2), $3)";
        target.scalar::<i64>(sql, &[table.into(), column.into(), last.into()])?;
    }
    Ok(())
}
