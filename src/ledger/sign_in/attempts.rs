//! The throttle on guessing. An attempt is counted before it is checked, so parallel ones gain nothing.

use crate::clock::{MINUTE, Millis};
use crate::ledger::db::Db;
use crate::ledger::{Books, Result};

const MOST: usize = 8;
const WINDOW: Millis = MINUTE;

/// How long until `subject` may try again, if it may not now.
pub fn wait(db: &mut dyn Db, subject: &str, now: Millis) -> Result<Option<Millis>> {
    let sql = "SELECT at FROM attempts WHERE subject = $1 AND at > $2 ORDER BY at DESC";
    let times: Vec<Millis> = db.all(sql, &[subject.into(), (now - WINDOW).into()], |row| row.get(0))?;
    Ok(times.get(MOST - 1).map(|oldest| oldest + WINDOW - now))
}

/// Counts an attempt, or gives the [`wait`].
pub fn count(books: &mut Books, subject: &str) -> Result<Option<Millis>> {
    super::lock(books)?;
    let wait = wait(&mut *books.db, subject, books.now)?;
    if wait.is_none() {
        books.db.execute("DELETE FROM attempts WHERE at <= $1", &[(books.now - WINDOW).into()])?;
        books.db.execute("INSERT INTO attempts (subject, at) VALUES ($1, $2)", &[subject.into(), books.now.into()])?;
    }
    Ok(wait)
}

/// Takes back one attempt that proved right. The wrong ones stay: a guesser may share the administrator's address.
pub fn take_back(books: &mut Books, subject: &str) -> Result<()> {
    let sql = "DELETE FROM attempts WHERE subject = $1 AND at = (SELECT MAX(at) FROM attempts WHERE subject = $1)";
    books.db.execute(sql, &[subject.into()]).map(drop)
}
