//! One write transaction: rows are locked and read, changed in memory, and written together.
//!
//! Locks are taken in a fixed order: keys first, then groups and accounts. A hold, job, doubt or replay is guarded
//! by the lock of its key.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::admit::Replay;
use super::db::{Db, Table, Value};
use super::scopes::{self, Locked};
use super::settle::Doubt;
use super::shelf::Shelf;
use super::tasks::{self, Schedule};
use super::{Entry, Error, Result, Rules, Task};
use crate::budget::{Alert, Book, Day, Hold, Job, KeyRef, Scope, ScopeId, State};
use crate::clock::{self, Millis};

/// Scopes remembered between transactions. Past this many, the memory starts afresh.
const REMEMBERED_SCOPES: usize = 100_000;

/// Who made a change.
#[derive(Clone, Debug, Default)]
pub struct Actor {
    /// Such as `cli`, `token`, `dashboard`, `config`, or the id of a key.
    pub name: String,
    pub ip: Option<IpAddr>,
    pub request_id: Option<String>,
}

impl Actor {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

pub struct Books {
    /// For reads, and for tables other than scopes, states, holds, jobs, doubts and replays: those are remembered
    /// between transactions, so change them through the methods here, or call [`Self::forget_after`].
    pub(super) db: Box<dyn Db>,
    pub now: Millis,
    pub today: Day,
    pub rules: Arc<Rules>,
    pub(super) scopes: Locked,
    pub(super) holds: Shelf<Hold>,
    pub(super) jobs: Shelf<Job>,
    pub(super) doubts: Shelf<Doubt>,
    pub(super) replays: Shelf<Replay>,
    pub(super) entries: Vec<Entry>,
    pub(super) schedule: Schedule,
    /// A scope has been added or replaced since the writer last looked.
    pub(super) scopes_changed: bool,
    alerts: Vec<Alert>,
    forget: bool,
    /// Signalled when a transaction makes a task due.
    due: tokio::sync::watch::Sender<()>,
}

impl Books {
    pub(super) fn new(db: Box<dyn Db>, rules: Arc<Rules>, due: tokio::sync::watch::Sender<()>) -> Self {
        Self {
            db,
            now: 0,
            today: Day::default(),
            rules,
            scopes: Locked::default(),
            holds: Shelf::default(),
            jobs: Shelf::default(),
            doubts: Shelf::default(),
            replays: Shelf::default(),
            entries: Vec::new(),
            schedule: Schedule::new(),
            scopes_changed: false,
            alerts: Vec::new(),
            forget: false,
            due,
        }
    }

    /// Runs `work` in a transaction. If anything fails, all that was changed in memory is dropped with it.
    pub(super) fn transact<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = self.begin().and_then(|()| work(self)).and_then(|value| self.commit().map(|()| value));
        if outcome.is_ok() {
            self.entries.iter().for_each(Entry::count);
            if self.schedule.values().flatten().any(|&(_, due_at)| due_at <= self.now) {
                self.due.send_replace(());
            }
        } else {
            self.db.rollback();
            self.forget = true;
        }
        self.jobs.forget();
        self.doubts.forget();
        self.replays.forget();
        self.entries.clear();
        self.schedule.clear();
        self.alerts.clear();
        outcome
    }

    fn begin(&mut self) -> Result<()> {
        let asked_at = clock::now();
        let begun = self.db.begin()?;
        // A time between the question and the answer shows no difference, however long that took.
        self.rules.skew.store(begun.now - begun.now.max(asked_at).min(clock::now()), Ordering::Relaxed);
        if std::mem::take(&mut self.forget) || !begun.alone || self.scopes.len() > REMEMBERED_SCOPES {
            self.scopes.forget();
            self.holds.forget();
        }
        self.now = self.rules.clock.as_ref().map_or(begun.now, |clock| clock.load(Ordering::SeqCst));
        self.today = self.rules.calendar.day(self.now);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        const ALERTS: Table =
            Table { name: "alerts", columns: &["id", "at", "document"], conflict: "ON CONFLICT DO NOTHING" };
        let db = &mut *self.db;
        // The holds go first, as they alone begin with a delete, and a run of inserts shares a round trip.
        self.holds.flush(db)?;
        self.scopes.flush(db)?;
        self.jobs.flush(db)?;
        self.doubts.flush(db)?;
        self.replays.flush(db)?;
        db.put(&Entry::TABLE, &self.entries.iter().flat_map(Entry::values).collect::<Vec<_>>())?;
        let alerts =
            self.alerts.iter().flat_map(|alert| [row_id(&alert.cause).into(), self.now.into(), Value::json(alert)]);
        db.put(&ALERTS, &alerts.collect::<Vec<_>>())?;
        tasks::flush(db, &self.schedule)?;
        db.commit()
    }

    /// For work that changes remembered tables by SQL of its own.
    pub fn forget_after(&mut self) {
        self.forget = true;
    }

    /// Locks a scope and gives it as it stands.
    pub fn book(&mut self, id: ScopeId) -> Result<&Book> {
        self.scopes.load(&mut *self.db, [id])?;
        self.scopes.peek(id).ok_or_else(|| no_scope(id))
    }

    /// Takes no lock: a key must not be locked ahead of its ancestors.
    pub(super) fn key_ref(&mut self, id: ScopeId) -> Result<KeyRef> {
        let scope = match self.scopes.peek(id) {
            Some(book) => Some(book.scope.clone()),
            None => scopes::books(&mut *self.db, &[id])?.pop().map(|book| book.scope),
        };
        scope.map(|scope| KeyRef::of(&scope)).ok_or_else(|| no_scope(id))
    }

    /// Locks a key with its ancestors and its group, and gives them in that order.
    pub fn chain(&mut self, key: &KeyRef) -> Result<Vec<&Book>> {
        self.scopes.load(&mut *self.db, key.lineage())?;
        let group = self.group_of(key);
        self.scopes.load(&mut *self.db, group)?;
        Ok(self.locked_chain(key))
    }

    pub(super) fn group_of(&self, key: &KeyRef) -> Option<ScopeId> {
        self.scopes.peek(key.lineage().last()?)?.scope.key()?.group
    }

    /// Empty if the key's row has been pruned.
    pub(super) fn locked_chain(&self, key: &KeyRef) -> Vec<&Book> {
        key.lineage().chain(self.group_of(key)).map_while(|id| self.scopes.peek(id)).collect()
    }

    /// Locks a scope, to change what calls change. Leave `balances`, `calls` and `jobs` to holds and entries.
    pub fn state(&mut self, id: ScopeId) -> Result<&mut State> {
        Ok(&mut self.scopes.change(&mut *self.db, id)?.state)
    }

    /// Adds a scope, and gives it with its id.
    pub fn insert(&mut self, scope: Scope) -> Result<Arc<Scope>> {
        self.scopes_changed = true;
        self.scopes.insert(&mut *self.db, scope)
    }

    /// Stores a changed copy of a scope that [`Self::book`] gave in this transaction.
    pub fn replace(&mut self, scope: Scope) -> Result<Arc<Scope>> {
        self.scopes_changed = true;
        self.scopes.replace(&mut *self.db, scope)
    }

    pub fn alert(&mut self, alert: Alert) {
        tracing::warn!(kind = ?alert.kind, text = ?alert.text, "alert");
        self.schedule(Task::Alert, row_id(&alert.cause), self.now);
        self.alerts.push(alert);
    }

    /// `details` must hold no secret.
    pub fn audit(&mut self, actor: &Actor, action: &str, details: serde_json::Value) -> Result<()> {
        let sql =
            "INSERT INTO audit (at, action, actor, actor_ip, request_id, details) VALUES ($1, $2, $3, $4, $5, $6)";
        let ip = actor.ip.map(|ip| ip.to_string());
        let (name, request) = (actor.name.as_str().into(), actor.request_id.as_deref().into());
        let params = [self.now.into(), action.into(), name, ip.as_deref().into(), request, Value::json(&details)];
        self.db.execute(sql, &params).map(drop)
    }
}

fn no_scope(id: ScopeId) -> Error {
    Error::NotFound(format!("There is no scope {id}"))
}

/// A row id that stands for a text.
pub(super) fn row_id(text: &str) -> i64 {
    i64::from_be_bytes(*crate::seal::digest(text).first_chunk().expect("a digest has 32 bytes"))
}
