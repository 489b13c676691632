//! A database and a folder for one test.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use firegate::clock::Millis;
use firegate::config::Settings;
use firegate::ledger::{Ledger, Mode, Rules};
use tempfile::TempDir;

use super::Cluster;

/// Whether this run is the one on PostgreSQL.
pub fn on_postgres() -> bool {
    match std::env::var("TEST_DATABASE").as_deref() {
        Err(_) | Ok("sqlite") => false,
        Ok("postgres") => true,
        Ok(other) => panic!("TEST_DATABASE is {other:?}; it can be sqlite or postgres"),
    }
}

/// Starts empty, and is removed when dropped.
pub struct Store {
    folder: TempDir,
    postgres: Option<(Arc<Cluster>, String)>,
}

impl Store {
    /// On the database that `TEST_DATABASE` names.
    pub fn new() -> Self {
        if on_postgres() { Self::postgres(&Cluster::shared()) } else { Self::sqlite() }
    }

    pub fn sqlite() -> Self {
        Self { folder: tempfile::Builder::new().prefix("firegate-test-").tempdir().unwrap(), postgres: None }
    }

    /// Like [`Self::new`], but a SQLite file is kept in memory where the system can: its syncs are then free.
    pub fn in_memory() -> Self {
        match tempfile::Builder::new().prefix("firegate-test-").tempdir_in("/dev/shm") {
            Ok(folder) if !on_postgres() => Self { folder, postgres: None },
            _ => Self::new(),
        }
    }

    pub fn postgres(cluster: &Arc<Cluster>) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        cluster.connect("postgres").unwrap().batch_execute(&format!("CREATE DATABASE {name}")).unwrap();
        let mut store = Self::sqlite();
        store.postgres = Some((cluster.clone(), name));
        store
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn sqlite_file(&self) -> PathBuf {
        self.folder().join("data/gateway.sqlite")
    }

    /// The value of the `database` setting.
    pub fn location(&self) -> String {
        match &self.postgres {
            Some((cluster, name)) => cluster.url(name),
            None => self.sqlite_file().display().to_string(),
        }
    }

    /// A connection of the test's own to a PostgreSQL store.
    pub fn client(&self) -> postgres::Client {
        let (cluster, name) = self.postgres.as_ref().expect("a PostgreSQL store");
        cluster.connect(name).unwrap()
    }

    /// Runs statements behind the ledger's back.
    pub fn execute(&self, sql: &str) {
        match self.postgres {
            Some(_) => self.client().batch_execute(sql).unwrap(),
            None => rusqlite::Connection::open(self.sqlite_file()).unwrap().execute_batch(sql).unwrap(),
        }
    }

    /// The defaults, on this database.
    pub fn settings(&self) -> Settings {
        Settings { database: self.location().into(), ..Settings::default() }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // A private cluster may have been left stopped.
        if let Some((cluster, name)) = &self.postgres
            && let Ok(mut client) = cluster.connect("postgres")
        {
            let _ = client.batch_execute(&format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

/// A time that stands still until the test moves it.
#[derive(Clone)]
pub struct Clock(Arc<AtomicI64>);

impl Clock {
    /// Takes a time such as `2030-03-15T12:00Z`.
    pub fn at(time: &str) -> Self {
        Self(Arc::new(Self::parse(time).into()))
    }

    pub fn parse(time: &str) -> Millis {
        time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
    }

    pub fn now(&self) -> Millis {
        self.0.load(Ordering::SeqCst)
    }

    pub fn set(&self, now: Millis) {
        self.0.store(now, Ordering::SeqCst);
    }

    pub fn advance(&self, by: Millis) {
        self.0.fetch_add(by, Ordering::SeqCst);
    }

    /// Opens a ledger in this process that goes by this clock.
    pub fn ledger(&self, settings: &Settings, mode: Mode) -> Ledger {
        Ledger::open_with(settings, Rules { clock: Some(self.0.clone()), ..Rules::of(settings) }, mode).unwrap()
    }
}
