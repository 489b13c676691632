//! What an operator can do. The CLI, the admin API and the dashboard all come through here.
//!
//! A change takes [`Books`] and writes the audit log. A read takes a connection and a [`Moment`]. No view holds a
//! secret, sealed text or a token's hash.

pub mod accounts;
mod budgets;
pub mod explain;
pub mod groups;
pub mod import;
pub(super) mod input;
pub mod jobs;
pub mod keys;

use foldhash::HashMap;

pub use budgets::{RaiseInput, RaiseView, WindowView, Windows};
pub use input::{Nullable, parse};

use super::db::Db;
use super::{Books, Error, Ledger, Result, scopes};
use crate::budget::{Book, Calendar, Day, Limits, Role, Scope, ScopeId};
use crate::clock::Millis;

/// The time at which something is shown.
#[derive(Clone, Debug)]
pub struct Moment {
    pub calendar: Calendar,
    pub now: Millis,
    pub today: Day,
}

impl Moment {
    pub fn new(calendar: &Calendar, now: Millis) -> Self {
        Self { calendar: calendar.clone(), now, today: calendar.day(now) }
    }

    pub fn of(ledger: &Ledger) -> Self {
        Self::new(&ledger.rules().calendar, ledger.now())
    }
}

impl Books {
    /// Makes operators' changes take turns across processes, so that a name found free stays free. It comes before
    /// every other lock, and calls never wait for it.
    fn take_turn(&mut self) -> Result<()> {
        self.db.scalar::<i64>("SELECT version FROM firegate_format FOR UPDATE", &[]).map(drop)
    }

    /// Locks a group or an account, and gives a copy to change.
    fn lock_live(&mut self, kind: &str, id_or_name: &str) -> Result<Scope> {
        self.take_turn()?;
        let id = find_live(&mut *self.db, kind, id_or_name)?.scope.id;
        Ok(Scope::clone(&self.book(id)?.scope))
    }

    /// Reads with the scopes, holds and jobs of this transaction written out.
    fn reading<T>(&mut self, read: impl FnOnce(&mut dyn Db, &Moment) -> Result<T>) -> Result<T> {
        let db = &mut *self.db;
        self.scopes.flush(db)?;
        self.holds.flush(db)?;
        self.jobs.flush(db)?;
        read(db, &Moment::new(&self.rules.calendar, self.now))
    }
}

/// A group or an account that has not been removed.
fn find_live(db: &mut dyn Db, kind: &str, id_or_name: &str) -> Result<Book> {
    // No stored name has a control character, and PostgreSQL can't be asked about a NUL.
    let found = if id_or_name.contains('\0') { None } else { scopes::named(db, kind, id_or_name)? };
    found.filter(|book| book.scope.retired_at.is_none()).ok_or_else(|| not_found(kind, id_or_name))
}

pub(super) fn not_found(kind: &str, id_or_name: &str) -> Error {
    Error::NotFound(format!("There is no {kind} {}", input::quoted(id_or_name)))
}

/// Refuses a name that a live scope of this kind has, other than `own`.
fn check_free(db: &mut dyn Db, kind: &str, name: &str, own: ScopeId) -> Result<()> {
    let sql = "SELECT id FROM scopes WHERE kind = $1 AND name = $2 AND retired_at IS NULL AND parent_id IS NULL";
    match db.first(sql, &[kind.into(), name.into()], |row| row.get::<ScopeId>(0))? {
        Some(id) if id != own => {
            let field = if kind == "account" { "team_label" } else { "name" };
            Err(Error::Taken { field, message: format!("Another {kind} is already named {name:?}") })
        }
        _ => Ok(()),
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(&crate::seal::digest(&crate::seal::random_token())[..10]))
}

/// A scope with no name or limits yet.
fn new_scope(public_id: String, role: Role, now: Millis) -> Scope {
    let (name, limits) = (String::new(), Limits::default());
    Scope { id: 0, public_id, name, limits, raise: None, created_at: now, retired_at: None, role }
}

fn by_id(db: &mut dyn Db, ids: impl IntoIterator<Item = ScopeId>) -> Result<HashMap<ScopeId, Book>> {
    let ids: Vec<_> = ids.into_iter().collect::<foldhash::HashSet<_>>().into_iter().collect();
    Ok(scopes::books(db, &ids)?.into_iter().map(|book| (book.scope.id, book)).collect())
}
