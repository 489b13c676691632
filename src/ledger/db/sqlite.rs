//! SQLite: one file, one writer at a time, a sync for every commit.

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
use once_cell::sync::Lazy;
use regex::Regex;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, OpenFlags, ToSql, params_from_iter};

use super::{Begun, Db, Row, Table, Value};
use crate::clock;
use crate::ledger::{Error, Result};

pub struct Sqlite {
    connection: Connection,
    /// Each statement in SQLite's dialect, by its original or by the name of the table that it fills.
    rewritten: HashMap<String, String>,
    data_version: Option<i64>,
}

/// SQLite gives its side files the mode of the main one.
pub fn create_private(path: &Path) -> Result<()> {
    let unusable = |error: std::io::Error| Error::Unusable(error.to_string());
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unusable)?;
    }
    // Never open an existing file here: closing any descriptor of it drops this process's locks on it.
    match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(unusable(error)),
        _ => Ok(()),
    }
}

pub fn use_wal(db: &mut dyn Db) -> Result<()> {
    // The switch skips the busy handler, and processes that start together all attempt it.
    for attempt in 0.. {
        match db.scalar::<String>("PRAGMA journal_mode = WAL", &[]) {
            Err(_) if wait_for_lock(attempt) => {}
            outcome => return outcome.map(drop),
        }
    }
    Ok(())
}

/// A busy gateway leaves the write lock free only for moments, which SQLite's own growing sleeps would miss.
fn wait_for_lock(attempt: i32) -> bool {
    std::thread::sleep(Duration::from_micros(200));
    attempt < 20_000
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(path, flags)?;
        connection.busy_handler(Some(wait_for_lock))?;
        connection.set_prepared_statement_cache_capacity(128);
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 67108864;",
        )?;
        Ok(Self { connection, rewritten: HashMap::default(), data_version: None })
    }

    fn prepare(&mut self, name: &str, write: impl FnOnce() -> String) -> Result<CachedStatement<'_>> {
        if !self.rewritten.contains_key(name) {
            self.rewritten.insert(name.into(), write());
        }
        Ok(self.connection.prepare_cached(&self.rewritten[name])?)
    }
}

fn rewrite(sql: &str) -> String {
    static LIST: Lazy<Regex> = Lazy::new(|| Regex::new(r"= ANY\((\?[0-9]+)\)").expect("a valid pattern"));
    let sql = sql.replace('$', "?").replace(" SKIP LOCKED", "").replace(" FOR UPDATE", "");
    if !sql.contains("ANY(") {
        return sql;
    }
    LIST.replace_all(&sql, "IN (SELECT value FROM json_each($1))").into_owned()
}

impl Db for Sqlite {
    fn begin(&mut self) -> Result<Begun> {
        self.execute("BEGIN IMMEDIATE", &[])?;
        let version = Some((self as &mut dyn Db).scalar("PRAGMA data_version", &[])?);
        let alone = std::mem::replace(&mut self.data_version, version) == version;
        Ok(Begun { now: clock::now(), alone })
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.execute("BEGIN", &[]).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[]).map(drop)
    }

    fn rollback(&mut self) {
        // Some errors have rolled back already.
        let _ = self.connection.execute_batch("ROLLBACK");
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        Ok(self.prepare(sql, || rewrite(sql))?.execute(params_from_iter(params))? as u64)
    }

    fn each(&mut self, sql: &str, params: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare(sql, || rewrite(sql))?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    fn put(&mut self, table: &Table, values: &[Value]) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        let Table { name, columns, conflict } = table;
        let mut statement = self.prepare(&[name, *conflict, columns[0]].join(" "), || {
            let marks = vec!["?"; columns.len()].join(", ");
            format!("INSERT INTO {name} ({}) VALUES ({marks}) {conflict}", columns.join(", "))
        })?;
        for row in values.chunks(columns.len()) {
            statement.execute(params_from_iter(row))?;
        }
        Ok(())
    }

    fn now(&mut self) -> Result<clock::Millis> {
        Ok(clock::now())
    }

    fn entry_horizon(&mut self) -> Result<i64> {
        (self as &mut dyn Db).scalar("SELECT COALESCE(MAX(id), 0) FROM entries", &[])
    }

    fn lock_schema(&mut self) -> Result<Vec<String>> {
        (self as &mut dyn Db).all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.get(0))
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        Ok(self.connection.execute_batch(schema)?)
    }

    fn is_broken(&self) -> bool {
        !self.connection.is_autocommit()
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(match self {
            Value::Int(number) => ToSqlOutput::Borrowed(number.map_or(ValueRef::Null, ValueRef::Integer)),
            Value::Text(text) => ToSqlOutput::Borrowed(text.as_deref().map_or(ValueRef::Null, ValueRef::from)),
            Value::Ints(numbers) => serde_json::to_string(numbers).expect("numbers serialise").into(),
        })
    }
}

impl Row for rusqlite::Row<'_> {
    fn int(&self, index: usize) -> Result<Option<i64>> {
        self.get_ref(index)?.as_i64_or_null().map_err(|error| Error::Corrupt(error.to_string()))
    }

    fn text(&self, index: usize) -> Result<Option<&str>> {
        self.get_ref(index)?.as_str_or_null().map_err(|error| Error::Corrupt(error.to_string()))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}
