//! The pool's accounts. `which` is an account's id or its team label.

mod credentials;
mod input;
mod sync;
mod view;

use serde_json::json;

pub(super) use credentials::attach;
pub use credentials::{
    CredentialInput, CredentialPatch, add_credential, check_secret, credential, remove_credential, reseal,
    update_credential,
};
pub use input::AccountInput;
pub(super) use sync::lock_all;
pub use sync::{Declared, lacking, sync};
pub use view::{AccountSettings, AccountStatus, AccountView, CredentialStatus, CredentialView, SkipView, Source};

use self::input::described;
use super::input::{invalid, label};
use super::{Moment, budgets, check_free, find_live, new_scope, not_found};
use crate::budget::{Book, Role, Scope};
use crate::clock::Millis;
use crate::ledger::db::Db;
use crate::ledger::{Actor, Books, Error, Result, scopes};
use crate::pool::Account;

/// firecrawl-lb's word for no plan.
const UNKNOWN_PLAN: &str = "unknown";

pub fn find(db: &mut dyn Db, which: &str) -> Result<Book> {
    find_live(db, "account", which)
}

/// By id.
pub fn list(db: &mut dyn Db, at: &Moment) -> Result<Vec<AccountView>> {
    let mut accounts: Vec<_> = scopes::accounts(db)?.iter().filter_map(|book| AccountView::of(book, at)).collect();
    accounts.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(accounts)
}

pub fn show(db: &mut dyn Db, which: &str, at: &Moment) -> Result<AccountView> {
    AccountView::of(&find(db, which)?, at).ok_or_else(|| not_found("account", which))
}

pub fn shown(books: &mut Books, id: &str) -> Result<AccountView> {
    books.reading(|db, at| show(db, id, at))
}

/// The account that has or once had this id.
pub(super) fn with_id(db: &mut dyn Db, id: &str) -> Result<Option<Book>> {
    Ok(scopes::named(db, "account", id)?.filter(|book| book.scope.public_id == id))
}

fn blank(id: &str, now: Millis) -> Scope {
    Scope { name: id.into(), ..new_scope(id.into(), Role::Account(Account::default()), now) }
}

fn refuse_if_declared(scope: &Scope) -> Result<()> {
    if scope.account().is_some_and(|account| account.declared) {
        return Err(Error::Conflict(format!(
            "The account {:?} is declared in the configuration, which owns it: change it there and reload. It and \
             its credentials can still be paused from here",
            scope.public_id
        )));
    }
    Ok(())
}

/// Stores an account with no credentials. The id of a removed account brings back its history, but no setting.
pub fn create(books: &mut Books, input: &AccountInput, actor: &Actor) -> Result<AccountView> {
    books.take_turn()?;
    let id = label("id", input.id.as_deref())?;
    let mut scope = blank(&id, books.now);
    input.apply(&mut scope)?;
    let former = with_id(&mut *books.db, &id)?.map(|book| book.scope);
    if former.as_ref().is_some_and(|former| former.retired_at.is_none()) {
        return Err(Error::Taken { field: "id", message: format!("There is already an account {id:?}") });
    }
    check_free(&mut *books.db, "account", &scope.name, 0)?;
    let scope = match former {
        None => books.insert(scope)?,
        Some(former) => {
            let kept = former.account().into_iter().flat_map(|account| &account.credentials);
            described(&mut scope).credentials = kept.map(|old| credentials::retired(old, books.now)).collect();
            // It may be another team now.
            let standing = books.standing(former.id)?;
            (standing.balance.report, standing.concurrency, standing.resting_until) = (None, None, 0);
            standing.balance.forget_anchor();
            books.replace(Scope { id: former.id, ..scope })?
        }
    };
    input.apply_standing(books, scope.id)?;
    let view = shown(books, &id)?;
    books.audit(actor, "account_created", json!({ "id": id, "name": scope.name, "settings": view.settings }))?;
    Ok(view)
}

/// The status, cooldown and balance of a declared account can be set; its other fields belong to the file.
pub fn update(books: &mut Books, which: &str, input: &AccountInput, actor: &Actor) -> Result<AccountView> {
    let mut scope = books.lock_live("account", which)?;
    let id = scope.public_id.clone();
    if input.id.as_ref().is_some_and(|given| *given != id) {
        return Err(invalid("id", "can't be changed"));
    }
    let before = shown(books, &id)?;
    input.apply(&mut scope)?;
    if AccountSettings::of(&scope) != before.settings {
        refuse_if_declared(&scope)?;
        check_free(&mut *books.db, "account", &scope.name, scope.id)?;
    }
    let scope = books.replace(scope)?;
    input.apply_standing(books, scope.id)?;
    if input.status == Some(AccountStatus::Active) && before.status != AccountStatus::Active {
        books.check_account(scope.id)?;
    }
    let after = shown(books, &id)?;
    budgets::audit_changes(books, actor, "account_updated", &scope, [&before.audited(), &after.audited()])?;
    Ok(after)
}

/// A paused account takes no new calls. Its jobs run on.
pub fn set_paused(books: &mut Books, which: &str, paused: bool, actor: &Actor) -> Result<AccountView> {
    let status = Some(if paused { AccountStatus::Paused } else { AccountStatus::Active });
    update(books, which, &AccountInput { status, ..AccountInput::default() }, actor)
}

/// Takes a stored account out of the pool, and gives it as it was. Its jobs run on, and its entries stay.
pub fn delete(books: &mut Books, which: &str, actor: &Actor) -> Result<AccountView> {
    let scope = books.lock_live("account", which)?;
    refuse_if_declared(&scope)?;
    let view = shown(books, &scope.public_id)?;
    retire(books, scope, actor)?;
    Ok(view)
}

fn retire(books: &mut Books, scope: Scope, actor: &Actor) -> Result<()> {
    books.audit(actor, "account_removed", json!({ "id": scope.public_id, "name": scope.name }))?;
    books.replace(Scope { retired_at: Some(books.now), ..scope }).map(drop)
}

/// Has a server read the account's balance as soon as it can.
pub fn request_refresh(books: &mut Books, which: &str, actor: &Actor) -> Result<AccountView> {
    let scope = books.lock_live("account", which)?;
    if !books.rules.refresh.enabled {
        return Err(Error::Conflict("Refreshing is turned off by the setting refresh.enabled".into()));
    }
    books.check_account(scope.id)?;
    books.audit(actor, "account_refresh_requested", json!({ "id": scope.public_id, "name": scope.name }))?;
    shown(books, &scope.public_id)
}
