//! The secrets of accounts.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{CredentialStatus, CredentialView, described, find, refuse_if_declared};
use crate::budget::{Scope, TokenHash};
use crate::clock::Millis;
use crate::ledger::db::Db;
use crate::ledger::manage::input::{invalid, label};
use crate::ledger::manage::not_found;
use crate::ledger::{Actor, Books, Error, Result, scopes, sign_in, unusable};
use crate::pool::Credential;
use crate::seal::Keyring;

const LONGEST_SECRET: usize = 1024;

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialInput {
    /// Unique over all accounts. By default, the account's id and a number.
    pub id: Option<String>,
    #[serde(alias = "apiKey")]
    #[schema(value_type = String, format = Password)]
    pub api_key: SecretString,
    pub name: Option<String>,
    /// Anything but `active` pauses it.
    pub status: Option<CredentialStatus>,
}

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialPatch {
    /// Anything but `active` pauses it.
    pub status: CredentialStatus,
}

/// A Firecrawl key without what pasting or saving put around it.
pub fn check_secret(secret: &SecretString) -> Result<&str> {
    let secret = secret.expose_secret().trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if secret.is_empty() || secret.len() > LONGEST_SECRET || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message = format!("expected the key alone: one word of printable ASCII, up to {LONGEST_SECRET} characters");
        return Err(invalid("api_key", message));
    }
    if secret.contains(['"', '\'']) || secret.contains("=fc-") {
        return Err(invalid("api_key", "expected the key alone, without quotes or a variable's name"));
    }
    if TokenHash::of(secret).is_some() {
        return Err(invalid("api_key", "that is a firegate key; an account needs Firecrawl's own"));
    }
    Ok(secret)
}

pub(super) fn retired(credential: &Credential, now: Millis) -> Credential {
    Credential { retired_at: credential.retired_at.or(Some(now)), ..credential.clone() }
}

fn live(scope: &Scope) -> impl Iterator<Item = &Credential> {
    scope.account().into_iter().flat_map(|account| &account.credentials).filter(|it| it.retired_at.is_none())
}

/// One of an account's credentials, with its sealed secret.
pub fn credential(db: &mut dyn Db, which: &str, id: &str) -> Result<Credential> {
    live(&find(db, which)?.scope).find(|it| it.id == id).cloned().ok_or_else(|| not_found("credential", id))
}

/// Seals within the transaction, so that a rotation of the key file can't miss the secret.
pub fn add_credential(
    books: &mut Books,
    which: &str,
    input: &CredentialInput,
    keyring: &Keyring,
    actor: &Actor,
) -> Result<CredentialView> {
    let scope = books.lock_live("account", which)?;
    refuse_if_declared(&scope)?;
    let fingerprint = Credential::fingerprint_of(check_secret(&input.api_key)?);
    let pool = scopes::accounts(&mut *books.db)?;
    let pooled = || pool.iter().flat_map(|book| live(&book.scope).map(|it| (&book.scope.public_id, it)));
    let taken = |id: &String| pooled().any(|(_, other)| other.id == *id);
    let id = match &input.id {
        Some(id) => id.trim().into(),
        None => (1..).map(|n| format!("{}-{n}", scope.public_id)).find(|id| !taken(id)).unwrap_or_default(),
    };
    if taken(&id) {
        return Err(Error::Taken { field: "id", message: format!("There is already a credential {id:?}") });
    }
    // Two accounts over one team would count its balance twice.
    if let Some((account, other)) = pooled().find(|(_, other)| other.fingerprint == fingerprint) {
        let message = format!("That key is already in the pool, as {:?} of the account {account:?}", other.id);
        return Err(Error::Taken { field: "api_key", message });
    }
    attach(books, scope, &id, input, keyring, actor)
}

/// Gives a locked account a credential whose id and secret the pool is known to lack.
pub fn attach(
    books: &mut Books,
    mut scope: Scope,
    id: &str,
    input: &CredentialInput,
    keyring: &Keyring,
    actor: &Actor,
) -> Result<CredentialView> {
    let secret = check_secret(&input.api_key)?;
    let fingerprint = Credential::fingerprint_of(secret);
    let name = input.name.as_deref().filter(|name| !name.trim().is_empty());
    let added = Credential {
        id: label("id", Some(id))?,
        name: name.map(|name| label("name", Some(name))).transpose()?,
        fingerprint,
        sealed: keyring.seal(secret).map_err(unusable)?,
        paused: input.status.is_some_and(|status| status != CredentialStatus::Active),
        retired_at: None,
    };
    let credentials = &mut described(&mut scope).credentials;
    credentials.retain(|old| old.fingerprint != fingerprint);
    credentials.push(added.clone());
    store(books, scope, &added, "credential_added", actor)
}

/// Pauses or resumes a credential, a declared one too.
pub fn update_credential(
    books: &mut Books,
    which: &str,
    id: &str,
    patch: &CredentialPatch,
    actor: &Actor,
) -> Result<CredentialView> {
    let mut scope = books.lock_live("account", which)?;
    let paused = patch.status != CredentialStatus::Active;
    let changed = change(&mut scope, id, |credential| credential.paused = paused)?;
    store(books, scope, &changed, if paused { "credential_paused" } else { "credential_resumed" }, actor)
}

/// The credential takes no new calls, and stays only for the jobs that it started.
pub fn remove_credential(books: &mut Books, which: &str, id: &str, actor: &Actor) -> Result<CredentialView> {
    let mut scope = books.lock_live("account", which)?;
    let removed = change(&mut scope, id, |credential| credential.retired_at = Some(books.now))?;
    refuse_if_declared(&scope)?;
    store(books, scope, &removed, "credential_removed", actor)
}

fn change(scope: &mut Scope, id: &str, change: impl FnOnce(&mut Credential)) -> Result<Credential> {
    let found = described(scope).credentials.iter_mut().find(|it| it.id == id && it.retired_at.is_none());
    let credential = found.ok_or_else(|| not_found("credential", id))?;
    change(credential);
    Ok(credential.clone())
}

fn store(books: &mut Books, scope: Scope, changed: &Credential, action: &str, actor: &Actor) -> Result<CredentialView> {
    let scope = books.replace(scope)?;
    if !changed.paused && changed.retired_at.is_none() {
        books.standing(scope.id)?.rejected.remove(&changed.fingerprint);
        books.check_account(scope.id)?;
    }
    books.audit(actor, action, json!({ "id": scope.public_id, "name": scope.name, "credential": changed.id }))?;
    Ok(CredentialView::of(changed, books.standing(scope.id)?))
}

/// Seals every secret under the newest key, and counts the credentials. See [`Keyring`] for the steps around it.
pub fn reseal(books: &mut Books, keyring: &Keyring, actor: &Actor) -> Result<usize> {
    let mut count = 0;
    for mut scope in super::sync::lock_all(books)? {
        let (account, removed) = (scope.public_id.clone(), scope.retired_at.is_some());
        for credential in &mut described(&mut scope).credentials {
            match keyring.unseal(&credential.sealed) {
                Ok(secret) => {
                    credential.sealed = keyring.seal(secret.expose_secret()).map_err(unusable)?;
                    count += 1;
                }
                // Lost with an earlier key file, and out of use: there is nothing left to keep.
                Err(_) if removed || credential.retired_at.is_some() => {}
                Err(error) => return Err(unusable(error.context(format!("{:?} of {account:?}", credential.id)))),
            }
        }
        books.replace(scope)?;
    }
    sign_in::reseal(books, keyring)?;
    books.audit(actor, "encryption_key_rotated", json!({ "credentials": count }))?;
    Ok(count)
}
