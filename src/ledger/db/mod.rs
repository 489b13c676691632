//! The thin layer in which SQLite and PostgreSQL differ.
//!
//! Statements are written once, for PostgreSQL: `$1` parameters, `= ANY($1)` for a list, `FOR UPDATE`, and
//! `CAST(SUM(x) AS BIGINT)`. The SQLite side rewrites the first three.

mod postgres;
mod sqlite;
mod value;

use std::path::PathBuf;

pub use value::{Column, Row, Value};

use super::{Error, Result};
use crate::clock::Millis;
use crate::config::Database;

const MIGRATIONS: [&str; 1] = [include_str!("../../../sql/0001_ledger.sql")];

/// Where [`Db::put`] writes.
pub struct Table {
    pub name: &'static str,
    pub columns: &'static [&'static str],
    /// An `ON CONFLICT` clause, or nothing.
    pub conflict: &'static str,
}

/// What a write transaction starts with.
pub struct Begun {
    /// The one clock that all processes share.
    pub now: Millis,
    /// No other connection has written since this one's last transaction, so what it remembers is still true.
    pub alone: bool,
}

pub trait Db: Send {
    fn begin(&mut self) -> Result<Begun>;

    /// Starts a read-only transaction that sees one moment. End it with [`Db::rollback`].
    fn begin_snapshot(&mut self) -> Result<()>;

    /// After an error the transaction may or may not have been committed.
    fn commit(&mut self) -> Result<()>;

    fn rollback(&mut self);

    /// Gives the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64>;

    fn each(&mut self, sql: &str, params: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()>;

    /// Inserts any number of rows, given one after another, in one round trip. No two may conflict with each other.
    /// Within a write transaction, a failure may show only at the next statement or the commit.
    fn put(&mut self, table: &Table, values: &[Value]) -> Result<()>;

    /// The clock of [`Begun::now`].
    fn now(&mut self) -> Result<Millis>;

    /// The id at or below which no further entry can appear. Call it outside a transaction.
    fn entry_horizon(&mut self) -> Result<i64>;

    /// Within a transaction, keeps other processes from migrating, and gives the names of the existing tables.
    fn lock_schema(&mut self) -> Result<Vec<String>>;

    fn define(&mut self, schema: &str) -> Result<()>;

    fn is_broken(&self) -> bool;
}

impl dyn Db + '_ {
    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        mut read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|value| rows.push(value)))?;
        Ok(rows)
    }

    pub fn first<T>(
        &mut self,
        sql: &str,
        params: &[Value],
        read: impl FnMut(&dyn Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.into_iter().next())
    }

    /// The first column of the first row, of a statement that always gives one.
    pub fn scalar<T: Column>(&mut self, sql: &str, params: &[Value]) -> Result<T> {
        self.first(sql, params, |row| row.get(0))?.ok_or_else(|| Error::Corrupt(format!("no row from: {sql}")))
    }
}

/// Opens connections, for the writer and for the pool of readers.
#[derive(Clone)]
pub struct Connector {
    pub database: Database,
    pub ca_file: Option<PathBuf>,
}

impl Connector {
    /// The connection that writes, with the schema brought up to date. Says whether the ledger is new.
    pub fn writer(&self) -> Result<(Box<dyn Db>, bool)> {
        if let Database::Sqlite(path) = &self.database {
            sqlite::create_private(path)?;
        }
        let mut db = self.open(true)?;
        db.begin()?;
        let created = migrate(&mut *db, matches!(self.database, Database::Sqlite(_)))?;
        db.commit()?;
        if let Database::Sqlite(_) = &self.database {
            // Only now, so that a file that isn't ours to change stays as it was.
            sqlite::use_wal(&mut *db)?;
        }
        Ok((db, created))
    }

    fn open(&self, writer: bool) -> Result<Box<dyn Db>> {
        Ok(match &self.database {
            Database::Sqlite(path) => Box::new(sqlite::Sqlite::open(path)?),
            Database::Postgres(url) => Box::new(postgres::Postgres::open(url, self.ca_file.as_deref(), writer)?),
        })
    }
}

impl r2d2::ManageConnection for Connector {
    type Connection = Box<dyn Db>;
    type Error = Error;

    fn connect(&self) -> Result<Box<dyn Db>> {
        self.open(false)
    }

    fn is_valid(&self, db: &mut Box<dyn Db>) -> Result<()> {
        db.scalar::<i64>("SELECT version FROM firegate_format", &[]).map(drop)
    }

    fn has_broken(&self, db: &mut Box<dyn Db>) -> bool {
        db.is_broken()
    }
}

fn migrate(db: &mut dyn Db, must_be_empty: bool) -> Result<bool> {
    let tables = db.lock_schema()?;
    let created = !tables.iter().any(|name| name == "firegate_format");
    if created {
        if must_be_empty && !tables.is_empty() {
            return Err(Error::Unusable("it holds another program's tables".into()));
        }
        db.define("CREATE TABLE firegate_format (version INTEGER NOT NULL); INSERT INTO firegate_format VALUES (0);")?;
    }
    let version = db.scalar::<u64>("SELECT version FROM firegate_format", &[])? as usize;
    let Some(pending) = MIGRATIONS.get(version..) else {
        return Err(Error::Unusable(format!(
            "a newer firegate wrote it (format {version}; this one knows up to {}). It was left untouched",
            MIGRATIONS.len()
        )));
    };
    for migration in pending {
        db.define(migration)?;
        db.execute("UPDATE firegate_format SET version = version + 1", &[])?;
    }
    Ok(created)
}
