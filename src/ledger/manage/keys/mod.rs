//! Virtual keys. `which` is always a key's id, or the name of a top-level key.

mod children;
mod input;
mod list;
mod view;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

pub use children::mint_child;
pub use input::{BreakerInput, FreezeInput, KeyInput, RotateInput};
pub use list::{KeyFilter, KeyList, list};
pub use view::{BudgetView, FreezeView, KeySettings, KeyStatus, KeyView, SharedBudget, budget, views};

use super::budgets::{self, RaiseInput};
use super::{Moment, check_free, new_id, not_found};
use crate::budget::{Book, Freeze, Grace, Key, KeyRef, Role, Scope, TokenHash};
use crate::clock::{self, Millis};
use crate::firecrawl::Permission;
use crate::ledger::db::Db;
use crate::ledger::scopes::{self, SELECT_BOOKS};
use crate::ledger::{Actor, Books, Error, Result, Task};

/// The one time that a token is shown. Not `Debug`, so that it can't be logged.
#[derive(Clone, Serialize, utoipa::ToSchema)]
pub struct CreatedKey {
    pub id: String,
    pub name: String,
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

impl CreatedKey {
    fn of(scope: &Scope, token: String) -> Self {
        let expires_at = scope.key().and_then(|key| key.expires_at).map(clock::timestamp);
        Self { id: scope.public_id.clone(), name: scope.name.clone(), key: token, expires_at }
    }
}

fn new_token() -> (String, TokenHash) {
    let token = format!("fg_{}", crate::seal::random_token());
    let hash = TokenHash::of(&token).expect("it has the prefix");
    (token, hash)
}

fn new_scope(key: Key, now: Millis) -> Scope {
    super::new_scope(new_id("vk_"), Role::Key(key), now)
}

/// A name that no live key has stands for the last revoked key that had it.
pub fn find(db: &mut dyn Db, which: &str) -> Result<Book> {
    if which.contains('\0') {
        return Err(not_found("key", which));
    }
    if let Some(book) = scopes::named(db, "key", which)? {
        return Ok(book);
    }
    let sql = format!("{SELECT_BOOKS} WHERE s.kind = 'key' AND s.name = $1 AND s.parent_id IS NULL ORDER BY s.id DESC");
    db.first(&sql, &[which.into()], scopes::read_book)?.ok_or_else(|| not_found("key", which))
}

pub fn show(db: &mut dyn Db, which: &str, at: &Moment) -> Result<KeyView> {
    let book = find(db, which)?;
    views(db, &[book], at)?.pop().ok_or_else(|| not_found("key", which))
}

fn shown(books: &mut Books, scope: &Scope) -> Result<KeyView> {
    books.reading(|db, at| show(db, &scope.public_id, at))
}

fn lock(books: &mut Books, which: &str) -> Result<Arc<Scope>> {
    books.take_turn()?;
    let key = KeyRef::of(&find(&mut *books.db, which)?.scope);
    books.scopes.load(&mut *books.db, key.lineage())?;
    Ok(books.book(key.id)?.scope.clone())
}

/// Locks a key that can still be changed, and gives a copy to change.
fn lock_live(books: &mut Books, which: &str) -> Result<Scope> {
    let scope = lock(books, which)?;
    if scope.retired_at.is_some() {
        return Err(Error::Conflict(format!("The key {:?} has been revoked, which is final", scope.name)));
    }
    Ok(Scope::clone(&scope))
}

pub fn create(books: &mut Books, input: &KeyInput, actor: &Actor) -> Result<CreatedKey> {
    books.take_turn()?;
    let (token, hash) = new_token();
    let mut scope = new_scope(Key { token: hash, allow: Permission::DEFAULT.into(), ..Key::default() }, books.now);
    input.apply(&mut *books.db, &mut scope, None, books.now)?;
    check_free(&mut *books.db, "key", &scope.name, 0)?;
    add(books, scope, token, actor)
}

fn add(books: &mut Books, scope: Scope, token: String, actor: &Actor) -> Result<CreatedKey> {
    let scope = books.insert(scope)?;
    let KeyView { id, parent, settings, .. } = shown(books, &scope)?;
    books.audit(
        actor,
        "key_created",
        json!({ "id": id, "name": scope.name, "parent": parent, "settings": settings }),
    )?;
    Ok(CreatedKey::of(&scope, token))
}

pub fn update(books: &mut Books, which: &str, input: &KeyInput, actor: &Actor) -> Result<KeyView> {
    let mut scope = lock_live(books, which)?;
    let (before, limits) = (shown(books, &scope)?, scope.limits);
    input.apply(&mut *books.db, &mut scope, Some(limits), books.now)?;
    if before.parent.is_none() {
        check_free(&mut *books.db, "key", &scope.name, scope.id)?;
    }
    let scope = books.replace(scope)?;
    let after = shown(books, &scope)?;
    budgets::audit_changes(books, actor, "key_updated", &scope, [&before.settings, &after.settings])?;
    Ok(after)
}

/// Gives a key a new token. Its id, balances, jobs and children stay.
pub fn rotate(books: &mut Books, which: &str, input: &RotateInput, actor: &Actor) -> Result<CreatedKey> {
    let mut scope = lock_live(books, which)?;
    let until = input.grace.as_deref().map(|text| super::input::future("grace", text, books.now)).transpose()?;
    let (token, hash) = new_token();
    if let Role::Key(key) = &mut scope.role {
        (key.grace, key.token) = (until.map(|until| Grace { token: key.token, until }), hash);
    }
    let scope = books.replace(scope)?;
    let details = json!({ "id": scope.public_id, "name": scope.name, "grace_until": until.map(clock::timestamp) });
    books.audit(actor, "key_rotated", details)?;
    Ok(CreatedKey::of(&scope, token))
}

/// Ends a key and its descendants for good. Their running jobs still settle. Doing it again changes nothing.
pub fn revoke(books: &mut Books, which: &str, actor: &Actor) -> Result<KeyView> {
    let scope = lock(books, which)?;
    if scope.retired_at.is_none() {
        let descendants = children::live_descendants(books, &KeyRef::of(&scope))?;
        let details = json!({ "id": scope.public_id, "name": scope.name, "descendants": descendants.len() });
        for ended in descendants.iter().chain([&scope]) {
            books.replace(Scope { retired_at: Some(books.now), ..Scope::clone(ended) })?;
        }
        books.audit(actor, "key_revoked", details)?;
    }
    shown(books, &scope)
}

/// Stops a key and its descendants, and has their jobs cancelled.
pub fn freeze(books: &mut Books, which: &str, input: &FreezeInput, actor: &Actor) -> Result<KeyView> {
    let scope = lock_live(books, which)?;
    let note = super::input::reason(input.reason.as_deref())?;
    if books.book(scope.id)?.state.frozen.is_none() {
        let reason = format!("the operator froze it{}", note.as_ref().map_or(String::new(), |it| format!(" ({it})")));
        books.freeze(scope.id, Freeze { at: books.now, reason })?;
        books.audit(actor, "key_frozen", json!({ "id": scope.public_id, "name": scope.name, "reason": note }))?;
    }
    shown(books, &scope)
}

/// Lifts a freeze, the operator's or the breaker's.
pub fn unfreeze(books: &mut Books, which: &str, actor: &Actor) -> Result<KeyView> {
    let scope = lock_live(books, which)?;
    let state = books.state(scope.id)?;
    if let Some(freeze) = state.frozen.take() {
        state.watch = None;
        // If no server has got to it yet, it would cancel the jobs that start from now on.
        books.finish(Task::Halt, scope.id);
        let details = json!({ "id": scope.public_id, "name": scope.name, "was_frozen_because": freeze.reason });
        books.audit(actor, "key_unfrozen", details)?;
    }
    shown(books, &scope)
}

pub fn raise(books: &mut Books, which: &str, input: &RaiseInput, actor: &Actor) -> Result<KeyView> {
    let scope = lock_live(books, which)?;
    budgets::raise(books, scope.clone(), input, actor)?;
    shown(books, &scope)
}
