//! Reading and writing keys, groups and accounts.

use std::sync::Arc;

use foldhash::HashMap;

use super::db::{Db, Row, Table, Value};
use super::{Error, Result};
use crate::budget::{Book, Role, Scope, ScopeId, State, TokenHash};

/// The start of a statement whose rows [`read_book`] reads. `s` is `scopes`.
pub const SELECT_BOOKS: &str = "SELECT s.id, s.document, t.document FROM scopes s JOIN states t ON t.id = s.id";

const STATES: Table = Table {
    name: "states",
    columns: &["id", "document"],
    conflict: "ON CONFLICT (id) DO UPDATE SET document = excluded.document",
};

pub fn read_book(row: &dyn Row) -> Result<Book> {
    Ok(Book { scope: Arc::new(Scope { id: row.get(0)?, ..row.json(1)? }), state: row.json(2)? })
}

/// Scopes as they stand, without locks, in the order of `ids`.
pub fn books(db: &mut dyn Db, ids: &[ScopeId]) -> Result<Vec<Book>> {
    let mut books = db.all(&format!("{SELECT_BOOKS} WHERE s.id = ANY($1)"), &[Value::Ints(ids)], read_book)?;
    let places: HashMap<_, _> = ids.iter().zip(0..).collect();
    books.sort_by_key(|book| places[&book.scope.id]);
    Ok(books)
}

/// Every account that has not been removed.
pub fn accounts(db: &mut dyn Db) -> Result<Vec<Book>> {
    let sql = format!("{SELECT_BOOKS} WHERE s.kind = 'account' AND s.retired_at IS NULL ORDER BY s.public_id");
    db.all(&sql, &[], read_book)
}

/// The key that has, or once had, this token.
pub fn key_of_token(db: &mut dyn Db, token: TokenHash) -> Result<Option<Book>> {
    let sql = format!("{SELECT_BOOKS} JOIN tokens ON tokens.key_id = s.id WHERE tokens.hash = $1");
    db.first(&sql, &[token.to_hex().into()], read_book)
}

/// A scope of one kind by its public id, or by the name of one that is neither retired nor a child.
pub fn named(db: &mut dyn Db, kind: &str, id_or_name: &str) -> Result<Option<Book>> {
    let params = [kind.into(), id_or_name.into()];
    let by_id = format!("{SELECT_BOOKS} WHERE s.kind = $1 AND s.public_id = $2");
    let by_name =
        format!("{SELECT_BOOKS} WHERE s.kind = $1 AND s.name = $2 AND s.retired_at IS NULL AND s.parent_id IS NULL");
    match db.first(&by_id, &params, read_book)? {
        None => db.first(&by_name, &params, read_book),
        found => Ok(found),
    }
}

/// A key, its ancestors, then its group, without locks.
pub fn chain(db: &mut dyn Db, lineage: &[ScopeId]) -> Result<Vec<Book>> {
    let mut chain = books(db, lineage)?;
    if let Some(group) = chain.last().and_then(|root| root.scope.key()?.group) {
        chain.extend(books(db, &[group])?);
    }
    Ok(chain)
}

/// The scopes that the writer has locked, or knows that nobody else has changed.
#[derive(Default)]
pub(super) struct Locked {
    books: HashMap<ScopeId, Book>,
    changed: Vec<ScopeId>,
}

impl Locked {
    /// Locks, in the order of their ids, those that are not here yet.
    pub fn load(&mut self, db: &mut dyn Db, ids: impl IntoIterator<Item = ScopeId>) -> Result<()> {
        let mut missing: Vec<ScopeId> = ids.into_iter().filter(|id| !self.books.contains_key(id)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        missing.sort_unstable();
        missing.dedup();
        // Both tables are locked: after a wait, PostgreSQL rereads only the rows that it locks.
        let sql = format!("{SELECT_BOOKS} WHERE s.id = ANY($1) ORDER BY s.id FOR UPDATE");
        db.each(&sql, &[Value::Ints(&missing)], &mut |row| {
            read_book(row).map(|book| drop(self.books.insert(book.scope.id, book)))
        })
    }

    pub fn peek(&self, id: ScopeId) -> Option<&Book> {
        self.books.get(&id)
    }

    pub fn change(&mut self, db: &mut dyn Db, id: ScopeId) -> Result<&mut Book> {
        self.load(db, [id])?;
        let book = self.books.get_mut(&id).ok_or_else(|| Error::Corrupt(format!("scope {id} is missing")))?;
        self.changed.push(id);
        Ok(book)
    }

    pub fn insert(&mut self, db: &mut dyn Db, mut scope: Scope) -> Result<Arc<Scope>> {
        let sql =
            "INSERT INTO scopes (name, group_id, retired_at, ends_at, document, kind, public_id, parent_id, root_id)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id";
        let ancestors = scope.key().map_or(&[][..], |key| &key.ancestors);
        let (parent, root) = (ancestors.first().copied(), ancestors.last().copied());
        let fixed = [scope.kind().into(), scope.public_id.as_str().into(), parent.into(), root.into()];
        scope.id = db.scalar(sql, &[&settable(&scope)[..], &fixed].concat())?;
        let state = State { standing: matches!(scope.role, Role::Account(_)).then(Box::default), ..State::default() };
        register_token(db, &scope)?;
        let scope = Arc::new(scope);
        self.changed.push(scope.id);
        self.books.insert(scope.id, Book { scope: scope.clone(), state });
        // Written at once, so that the rest of the transaction can find the scope by a query.
        self.flush(db)?;
        Ok(scope)
    }

    pub fn replace(&mut self, db: &mut dyn Db, scope: Scope) -> Result<Arc<Scope>> {
        let book = self.change(db, scope.id)?;
        let sql =
            "UPDATE scopes SET name = $1, group_id = $2, retired_at = $3, ends_at = $4, document = $5 WHERE id = $6";
        db.execute(sql, &[&settable(&scope)[..], &[scope.id.into()]].concat())?;
        register_token(db, &scope)?;
        book.scope = Arc::new(scope);
        Ok(book.scope.clone())
    }

    pub fn flush(&mut self, db: &mut dyn Db) -> Result<()> {
        self.changed.sort_unstable();
        self.changed.dedup();
        let rows = self.changed.drain(..).flat_map(|id| [id.into(), Value::json(&self.books[&id].state)]);
        db.put(&STATES, &rows.collect::<Vec<_>>())
    }

    pub fn len(&self) -> usize {
        self.books.len()
    }

    pub fn forget(&mut self) {
        self.books.clear();
        self.changed.clear();
    }
}

fn settable(scope: &Scope) -> [Value<'_>; 5] {
    let (group, expires_at) = scope.key().map_or((None, None), |key| (key.group, key.expires_at));
    let ends_at = scope.retired_at.into_iter().chain(expires_at).min().unwrap_or(i64::MAX);
    [scope.name.as_str().into(), group.into(), scope.retired_at.into(), ends_at.into(), Value::json(scope)]
}

fn register_token(db: &mut dyn Db, scope: &Scope) -> Result<()> {
    const TOKENS: Table = Table { name: "tokens", columns: &["hash", "key_id"], conflict: "ON CONFLICT DO NOTHING" };
    scope.key().map_or(Ok(()), |key| db.put(&TOKENS, &[key.token.to_hex().into(), scope.id.into()]))
}
