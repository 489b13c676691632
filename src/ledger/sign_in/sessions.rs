//! Dashboard sign-ins. Only a cookie's hash is stored, so a copy of the ledger signs nobody in.

use serde::{Deserialize, Serialize};

use crate::clock::Millis;
use crate::ledger::db::{Db, Value};
use crate::ledger::{Books, Result};
use crate::seal;

/// Past this many, the ones nearest their end are ended.
const MOST: u32 = 1_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Session {
    pub expires_at: Millis,
    /// The password was given, and the code is still owed.
    pub awaits_code: bool,
}

fn hash(cookie: &str) -> Value<'static> {
    hex::encode(seal::digest(cookie)).into()
}

pub fn find(db: &mut dyn Db, cookie: &str, now: Millis) -> Result<Option<Session>> {
    let sql = "SELECT document FROM sessions WHERE hash = $1 AND expires_at > $2";
    db.first(sql, &[hash(cookie), now.into()], |row| row.json(0))
}

/// [`find`], under the lock.
pub fn current(books: &mut Books, cookie: &str) -> Result<Option<Session>> {
    find(&mut *books.db, cookie, books.now)
}

/// Gives the new session's cookie.
pub fn start(books: &mut Books, session: Session) -> Result<String> {
    let prune = "DELETE FROM sessions WHERE expires_at <= $1
                 OR hash NOT IN (SELECT hash FROM sessions ORDER BY expires_at DESC LIMIT $2)";
    books.db.execute(prune, &[books.now.into(), (MOST - 1).into()])?;
    let cookie = seal::random_token();
    let sql = "INSERT INTO sessions (hash, expires_at, document) VALUES ($1, $2, $3)";
    books.db.execute(sql, &[hash(&cookie), session.expires_at.into(), Value::json(&session)])?;
    Ok(cookie)
}

pub fn end(books: &mut Books, cookie: &str) -> Result<()> {
    books.db.execute("DELETE FROM sessions WHERE hash = $1", &[hash(cookie)]).map(drop)
}

pub fn end_others(books: &mut Books, cookie: &str) -> Result<()> {
    books.db.execute("DELETE FROM sessions WHERE hash <> $1", &[hash(cookie)]).map(drop)
}

pub fn end_all(books: &mut Books) -> Result<()> {
    books.db.execute("DELETE FROM sessions", &[]).map(drop)
}
