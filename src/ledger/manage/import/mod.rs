//! Bringing over firecrawl-lb's accounts, credentials and jobs. All of it or none is stored, and what is here already
//! stays as it is, so an import can be repeated.

mod jobs;
mod pool;
mod source;

use serde::Serialize;

pub use source::Store;

use super::keys::{self, KeyInput, KeyStatus};
use crate::budget::KeyRef;
use crate::ledger::{Actor, Books, Error, Result};
use crate::seal::Keyring;

/// What an import added.
#[derive(Debug, Default, Serialize)]
pub struct Imported {
    pub accounts: usize,
    pub credentials: usize,
    /// Jobs that may still run. Each has a hold, and is followed until it settles.
    pub open_jobs: usize,
    /// Jobs that cost nothing here, and whose results can still be asked for.
    pub ended_jobs: usize,
    /// The name of the key that owns the jobs.
    pub key: String,
    pub key_created: bool,
    pub notes: Vec<String>,
}

/// `owner` names the key that gets the jobs. If there is none, it is made with no budget, as firecrawl-lb's clients
/// had none, and with a token that nobody sees.
pub fn firecrawl_lb(
    books: &mut Books,
    store: &Store,
    owner: &str,
    keyring: &Keyring,
    actor: &Actor,
) -> Result<Imported> {
    books.take_turn()?;
    let mut imported = Imported::default();
    if let Err(Error::NotFound(_)) = keys::find(&mut *books.db, owner) {
        keys::create(books, &KeyInput { name: Some(owner.into()), unlimited: true, ..KeyInput::default() }, actor)?;
        imported.key_created = true;
    }
    let owner = keys::find(&mut *books.db, owner)?;
    imported.key.clone_from(&owner.scope.name);
    if KeyStatus::of(&owner, books.now) > KeyStatus::Frozen {
        return Err(Error::Conflict(format!("The key {:?} has ended; name another to own the jobs", imported.key)));
    }
    let owner = KeyRef::of(&owner.scope);
    books.chain(&owner)?;
    let places = pool::import(books, &store.accounts, keyring, actor, &mut imported)?;
    jobs::import(books, &store.jobs, &owner, &places, &mut imported)?;
    books.audit(actor, "firecrawl_lb_imported", serde_json::json!(imported))?;
    Ok(imported)
}
