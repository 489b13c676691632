//! What a metrics scrape reads.

use foldhash::HashMap;

use super::Result;
use super::db::Db;
use super::scopes::{self, SELECT_BOOKS};
use crate::budget::{Book, Job, ScopeId};
use crate::clock::Millis;

/// Every account, group and top-level key that is still in use. A key's balances include its descendants'.
pub fn each_book(db: &mut dyn Db, now: Millis, mut visit: impl FnMut(Book)) -> Result<()> {
    let sql = format!("{SELECT_BOOKS} WHERE s.retired_at IS NULL AND s.parent_id IS NULL AND s.ends_at > $1");
    db.each(&sql, &[now.into()], &mut |row| scopes::read_book(row).map(&mut visit))
}

/// How many live descendants of each top-level key are frozen.
pub fn frozen_children(db: &mut dyn Db, now: Millis) -> Result<HashMap<ScopeId, u64>> {
    // A state has this field only while it is frozen, and text within a state has its quotes escaped.
    let sql = r#"SELECT s.root_id, COUNT(*) FROM scopes s JOIN states t ON t.id = s.id
                 WHERE s.root_id IS NOT NULL AND s.ends_at > $1 AND t.document LIKE '%"frozen":%' GROUP BY s.root_id"#;
    Ok(db.all(sql, &[now.into()], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
}

pub fn each_open_job(db: &mut dyn Db, mut visit: impl FnMut(Job)) -> Result<()> {
    db.each("SELECT document FROM jobs WHERE ended_at IS NULL", &[], &mut |row| row.json(0).map(&mut visit))
}
