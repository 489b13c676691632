//! PostgreSQL: any number of replicas, kept apart by row locks.

use std::borrow::Cow;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
use postgres::config::{Host, SslMode};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{ToSql, Type};
use postgres::{Client, Config, SimpleQueryMessage, Statement};
use secrecy::{ExposeSecret, SecretString};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Begun, Db, Row, Table, Value};
use crate::ledger::{Error, Result};

/// The first advisory lock is shared by every write, so that taking it alone waits for those in progress.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint, pg_advisory_xact_lock_shared(7061, 1)";
const HORIZON: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '200ms';
    SELECT pg_advisory_xact_lock(7061, 1); SELECT COALESCE(MAX(id), 0) FROM entries; COMMIT";
const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(7061, 2)";

/// A paused replica must not keep its locks. A plan made while a table was empty must not go on scanning it.
const WRITER_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '4s'; SET lock_timeout = '6s';
    SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
    writer: bool,
    client: Client,
    statements: HashMap<String, Statement>,
    /// Within a write transaction, where inserts can wait to go together.
    writing: bool,
    unsent: Unsent,
}

/// Inserts that go as one statement, before whatever is asked next.
#[derive(Default)]
struct Unsent {
    /// Each with its table.
    inserts: Vec<(&'static str, String)>,
    types: Vec<Type>,
    arrays: Vec<Box<dyn ToSql + Sync + Send>>,
}

impl Postgres {
    pub fn open(url: &SecretString, ca_file: Option<&Path>, writer: bool) -> Result<Self> {
        // Every TLS connection is verified in full, which the client library calls `require`.
        let url = url.expose_secret().replace("sslmode=verify-full", "sslmode=require");
        let mut config: Config = url.replace("sslmode=verify-ca", "sslmode=require").parse()?;
        // The default, `prefer`, would fall back to plaintext without a word.
        if config.get_ssl_mode() == SslMode::Prefer {
            let local =
                config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
            config.ssl_mode(if local { SslMode::Disable } else { SslMode::Require });
        }
        let patience = Duration::from_secs(5);
        config.application_name("firegate").connect_timeout(patience).keepalives_idle(patience);
        config.keepalives_interval(patience).tcp_user_timeout(3 * patience);
        let tls = crate::tls::client(ca_file).map_err(|error| Error::Unusable(format!("{error:#}")))?;
        let tls = MakeRustlsConnect::new(tls);
        let client = connect(&config, &tls, writer)?;
        Ok(Self {
            config,
            tls,
            writer,
            client,
            statements: HashMap::default(),
            writing: false,
            unsent: Unsent::default(),
        })
    }

    fn send(&mut self) -> Result<()> {
        let Unsent { inserts, types, arrays } = std::mem::take(&mut self.unsent);
        if inserts.is_empty() {
            return Ok(());
        }
        let parts: Vec<_> = inserts.iter().map(|(table, insert)| format!("into_{table} AS ({insert})")).collect();
        let statement = self.prepare(&format!("WITH {} SELECT", parts.join(", ")), types.into_iter())?;
        self.client.execute(&statement, &arrays.iter().map(|array| &**array as _).collect::<Vec<_>>())?;
        Ok(())
    }

    fn prepare(&mut self, sql: &str, types: impl Iterator<Item = Type>) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare_typed(sql, &types.collect::<Vec<_>>())?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// The first column of the last row that a script gives.
    fn last_number(&mut self, script: &str) -> Result<i64> {
        let messages = self.client.simple_query(script).inspect_err(|_| self.rollback())?;
        let number = messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        number.ok_or_else(|| Error::Database("the server gave no number".into()))
    }
}

fn connect(config: &Config, tls: &MakeRustlsConnect, writer: bool) -> Result<Client> {
    let mut client = config.connect(tls.clone())?;
    if writer {
        client.batch_execute(WRITER_SETTINGS)?;
    }
    Ok(client)
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    }
}

/// PostgreSQL refuses a NUL in text, and a settlement that can never commit would stop every call.
fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text.into() }
}

type Bound<'a> = Box<dyn ToSql + Sync + 'a>;

impl Value<'_> {
    fn sql_type(&self) -> Type {
        match self {
            Self::Int(_) => Type::INT8,
            Self::Text(_) => Type::TEXT,
            Self::Ints(_) => Type::INT8_ARRAY,
        }
    }

    fn bound(&self) -> Bound<'_> {
        match self {
            Self::Int(number) => Box::new(number),
            Self::Text(text) => Box::new(text.as_deref().map(storable)),
            Self::Ints(numbers) => Box::new(numbers),
        }
    }
}

impl Db for Postgres {
    fn begin(&mut self) -> Result<Begun> {
        // A connection that the server has closed shows it only when used.
        let now = self.last_number(BEGIN).or_else(|_| {
            self.client = connect(&self.config, &self.tls, self.writer)?;
            self.statements.clear();
            self.last_number(BEGIN)
        })?;
        self.writing = true;
        Ok(Begun { now, alone: false })
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        Ok(self.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?)
    }

    fn commit(&mut self) -> Result<()> {
        self.send()?;
        self.writing = false;
        Ok(self.client.batch_execute("COMMIT")?)
    }

    fn rollback(&mut self) {
        (self.writing, self.unsent) = (false, Unsent::default());
        // If this fails the connection is gone, and the transaction with it.
        let _ = self.client.batch_execute("ROLLBACK");
    }

    fn execute(&mut self, sql: &str, params: &[Value]) -> Result<u64> {
        self.send()?;
        let statement = self.prepare(sql, params.iter().map(Value::sql_type))?;
        let bound: Vec<_> = params.iter().map(Value::bound).collect();
        Ok(self.client.execute(&statement, &bound.iter().map(Box::as_ref).collect::<Vec<_>>())?)
    }

    fn each(&mut self, sql: &str, params: &[Value], visit: &mut dyn FnMut(&dyn Row) -> Result<()>) -> Result<()> {
        self.send()?;
        let statement = self.prepare(sql, params.iter().map(Value::sql_type))?;
        let mut rows = self.client.query_raw(&statement, params.iter().map(Value::bound))?;
        while let Some(row) = rows.next()? {
            visit(&row)?;
        }
        Ok(())
    }

    fn put(&mut self, table: &Table, values: &[Value]) -> Result<()> {
        let Table { name, columns, conflict } = table;
        let Some(first) = values.get(..columns.len()) else { return Ok(()) };
        // One statement can't change a row twice.
        if self.unsent.inserts.iter().any(|(earlier, _)| earlier == name) {
            self.send()?;
        }
        let Unsent { inserts, types, arrays } = &mut self.unsent;
        let marks = (1..=columns.len()).map(|number| format!("${}", arrays.len() + number));
        let (names, marks) = (columns.join(", "), marks.collect::<Vec<_>>().join(", "));
        inserts.push((name, format!("INSERT INTO {name} ({names}) SELECT * FROM unnest({marks}) {conflict}")));
        for (index, sample) in first.iter().enumerate() {
            let cells = values.iter().skip(index).step_by(columns.len());
            if let Value::Text(_) = sample {
                let texts = cells.map(|cell| if let Value::Text(text) = cell { text.as_deref() } else { None });
                types.push(Type::TEXT_ARRAY);
                arrays.push(Box::new(texts.map(|text| Some(storable(text?).into_owned())).collect::<Vec<_>>()));
            } else {
                let numbers = cells.map(|cell| if let Value::Int(number) = cell { *number } else { None });
                types.push(Type::INT8_ARRAY);
                arrays.push(Box::new(numbers.collect::<Vec<_>>()));
            }
        }
        if self.writing { Ok(()) } else { self.send() }
    }

    fn now(&mut self) -> Result<i64> {
        self.last_number("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint")
    }

    fn entry_horizon(&mut self) -> Result<i64> {
        self.last_number(HORIZON)
    }

    fn lock_schema(&mut self) -> Result<Vec<String>> {
        self.client.batch_execute(LOCK_SCHEMA)?;
        let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()";
        (self as &mut dyn Db).all(tables, &[], |row| row.get(0))
    }

    fn define(&mut self, schema: &str) -> Result<()> {
        self.send()?;
        let schema = schema.replace(" AUTOINCREMENT", "").replace(" WITHOUT ROWID", "");
        let schema = schema.replace("INTEGER PRIMARY KEY", "INTEGER GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY");
        Ok(self.client.batch_execute(&schema.replace("INTEGER", "BIGINT"))?)
    }

    fn is_broken(&self) -> bool {
        self.client.is_closed()
    }
}

impl Row for postgres::Row {
    fn int(&self, index: usize) -> Result<Option<i64>> {
        Ok(self.try_get(index)?)
    }

    fn text(&self, index: usize) -> Result<Option<&str>> {
        Ok(self.try_get(index)?)
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        // The server's detail may quote a row, so only its message is kept.
        Self::Database(match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(reported), _) => reported.message().into(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        })
    }
}
