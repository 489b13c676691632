//! Who may use the admin listener. It is all in the ledger, so replicas agree and a restart forgets nothing.

pub mod allowlist;
pub mod attempts;
pub mod sessions;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::db::{Db, Value};
use super::{Actor, Books, Result, unusable};
use crate::seal::{self, Keyring};

/// The one administrator's secrets.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SignIn {
    /// An Argon2 hash.
    pub password: Option<String>,
    /// Sealed.
    pub totp_secret: Option<String>,
    /// The last time step whose code was accepted.
    pub totp_step: u64,
    /// Sealed, and kept only while there is no password.
    pub bootstrap_token: Option<String>,
}

pub fn read(db: &mut dyn Db) -> Result<SignIn> {
    Ok(db.first("SELECT document FROM sign_in", &[], |row| row.json(0))?.unwrap_or_default())
}

/// Take this lock before changing sessions, attempts or the allowlist, too.
pub fn lock(books: &mut Books) -> Result<SignIn> {
    books.db.execute("INSERT INTO sign_in (id, document) VALUES (1, '{}') ON CONFLICT DO NOTHING", &[])?;
    Ok(books.db.first("SELECT document FROM sign_in FOR UPDATE", &[], |row| row.json(0))?.unwrap_or_default())
}

pub fn store(books: &mut Books, sign_in: &SignIn) -> Result<()> {
    books.db.execute("UPDATE sign_in SET document = $1", &[Value::json(sign_in)]).map(drop)
}

/// The token that sets the first password, made on first asking. `None` once there is a password.
pub fn bootstrap_token(books: &mut Books, keyring: &Keyring) -> Result<Option<SecretString>> {
    let mut sign_in = lock(books)?;
    if sign_in.password.is_some() {
        return Ok(None);
    }
    // One that was sealed under a lost key file is simply replaced.
    if let Some(token) = sign_in.bootstrap_token.as_ref().and_then(|sealed| keyring.unseal(sealed).ok()) {
        return Ok(Some(token));
    }
    let token = seal::random_token();
    sign_in.bootstrap_token = Some(keyring.seal(&token).map_err(unusable)?);
    store(books, &sign_in)?;
    Ok(Some(token.into()))
}

/// Forgets the password, the second factor, the bootstrap token, and every session and failed attempt.
pub fn reset(books: &mut Books, actor: &Actor) -> Result<()> {
    lock(books)?;
    store(books, &SignIn::default())?;
    sessions::end_all(books)?;
    books.db.execute("DELETE FROM attempts", &[])?;
    books.audit(actor, "password_removed", json!({}))
}

/// Seals the secrets again under the keyring's newest key.
pub fn reseal(books: &mut Books, keyring: &Keyring) -> Result<()> {
    let mut sign_in = lock(books)?;
    for sealed in [&mut sign_in.totp_secret, &mut sign_in.bootstrap_token].into_iter().flatten() {
        *sealed = keyring.unseal(sealed).and_then(|secret| keyring.seal(secret.expose_secret())).map_err(unusable)?;
    }
    store(books, &sign_in)
}
