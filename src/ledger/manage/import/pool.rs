//! Accounts and credentials. A secret, rather than an id, tells which are here already.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Imported;
use super::source::OldAccount;
use crate::budget::{Scope, ScopeId};
use crate::ledger::manage::accounts::{self, CredentialInput};
use crate::ledger::{Actor, Books, Error, Result};
use crate::pool::{Credential, Fingerprint};
use crate::seal::Keyring;

/// Where each of firecrawl-lb's credentials is now, by its id there.
pub(super) type Places = HashMap<String, (ScopeId, Fingerprint)>;

struct Pool {
    /// The account that has, or else once had, each secret.
    holders: HashMap<Fingerprint, ScopeId>,
    credential_ids: HashSet<String>,
}

pub(super) fn import(
    books: &mut Books,
    old: &[OldAccount],
    keyring: &Keyring,
    actor: &Actor,
    imported: &mut Imported,
) -> Result<Places> {
    let mut pool = Pool { holders: HashMap::default(), credential_ids: HashSet::default() };
    for scope in accounts::lock_all(books)? {
        for credential in scope.account().into_iter().flat_map(|account| &account.credentials) {
            pool.holders.entry(credential.fingerprint).or_insert(scope.id);
            if scope.retired_at.or(credential.retired_at).is_none() {
                pool.holders.insert(credential.fingerprint, scope.id);
                pool.credential_ids.insert(credential.id.clone());
            }
        }
    }
    let mut places = Places::default();
    for account in old {
        let placed = pool.add(books, account, keyring, actor, imported).map_err(|error| match error {
            Error::Invalid { .. } | Error::Taken { .. } | Error::Conflict(_) => {
                Error::Conflict(format!("Nothing was imported, because of the account {:?}. {error}", account.id))
            }
            other => other,
        });
        places.extend(placed?);
    }
    Ok(places)
}

fn fingerprint(credential: &CredentialInput) -> Result<Fingerprint> {
    accounts::check_secret(&credential.api_key).map(Credential::fingerprint_of)
}

impl Pool {
    fn add(
        &mut self,
        books: &mut Books,
        old: &OldAccount,
        keyring: &Keyring,
        actor: &Actor,
        imported: &mut Imported,
    ) -> Result<Places> {
        let home = self.home(books, old, actor, imported)?;
        let mut places = Places::default();
        for credential in &old.credentials {
            let (id, fingerprint) = (credential.id.clone().unwrap_or_default(), fingerprint(credential)?);
            if !self.holders.contains_key(&fingerprint) {
                if home.retired_at.is_some() || home.account().is_some_and(|account| account.declared) {
                    let home = &home.public_id;
                    imported
                        .notes
                        .push(format!("The credential {id:?} was left out: {home:?} is declared or removed."));
                    continue;
                }
                if !self.credential_ids.insert(id.clone()) {
                    return Err(Error::Conflict(format!("There is already a credential {id:?}")));
                }
                let scope = Scope::clone(&books.book(home.id)?.scope);
                accounts::attach(books, scope, &id, credential, keyring, actor)?;
                self.holders.insert(fingerprint, home.id);
                imported.credentials += 1;
            }
            places.insert(id, (self.holders[&fingerprint], fingerprint));
        }
        Ok(places)
    }

    /// The account that stands for an old one, created if need be.
    fn home(&self, books: &mut Books, old: &OldAccount, actor: &Actor, imported: &mut Imported) -> Result<Arc<Scope>> {
        // A key belongs to one team, and two accounts over a team would count its balance twice.
        if let Some(&id) = old.credentials.iter().find_map(|it| self.holders.get(&fingerprint(it).ok()?)) {
            let home = books.book(id)?.scope.clone();
            if home.public_id != old.id {
                let (old, home) = (&old.id, &home.public_id);
                imported.notes.push(format!("The account {old:?} shares a key with {home:?}, which stands for it."));
            }
            return Ok(home);
        }
        let Some(namesake) = accounts::with_id(&mut *books.db, &old.id)? else {
            let id = accounts::create(books, &old.input, actor)?.id;
            imported.accounts += 1;
            return Ok(accounts::find(&mut *books.db, &id)?.scope);
        };
        if !old.credentials.is_empty() && namesake.scope.account().is_some_and(|it| !it.credentials.is_empty()) {
            return Err(Error::Conflict(
                "An account here has that id and none of its keys, so may be another team".into(),
            ));
        }
        Ok(namesake.scope)
    }
}
