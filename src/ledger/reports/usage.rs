//! Every balance, and the latest entries.

use serde::Serialize;

use super::{RequestQuery, RequestView, log, snapshot};
use crate::ledger::db::Db;
use crate::ledger::manage::Moment;
use crate::ledger::manage::accounts::{self, AccountView};
use crate::ledger::manage::groups::{self, GroupView};
use crate::ledger::manage::keys::{self, KeyView};
use crate::ledger::scopes::{self, SELECT_BOOKS};
use crate::ledger::{Ledger, Result};

const RECENT_ENTRIES: u32 = 500;
/// Agents mint child keys without end, and their spending shows in their parents anyway.
const NEWEST_CHILDREN: u32 = 1_000;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Usage {
    /// By name: every key with no parent, revoked ones too, and the newest 1,000 child keys.
    pub keys: Vec<KeyView>,
    pub groups: Vec<GroupView>,
    pub accounts: Vec<AccountView>,
    /// The last 500 entries, newest first.
    pub ledger: Vec<RequestView>,
}

pub async fn usage(ledger: &Ledger) -> Result<Usage> {
    let at = Moment::of(ledger);
    let read = move |db: &mut dyn Db| {
        let roots = format!("{SELECT_BOOKS} WHERE s.kind = 'key' AND s.parent_id IS NULL");
        let children =
            format!("{SELECT_BOOKS} WHERE s.parent_id IS NOT NULL ORDER BY s.id DESC LIMIT {NEWEST_CHILDREN}");
        let mut books = db.all(&roots, &[], scopes::read_book)?;
        books.extend(db.all(&children, &[], scopes::read_book)?);
        books.sort_by_cached_key(|book| (book.scope.name.to_lowercase(), book.scope.id));
        let recent = RequestQuery { limit: Some(RECENT_ENTRIES), ..RequestQuery::default() };
        Ok(Usage {
            keys: keys::views(db, &books, &at)?,
            groups: groups::list(db, &at)?,
            accounts: accounts::list(db, &at)?,
            ledger: log::page(db, &recent, &at.calendar)?.logs,
        })
    };
    ledger.read(move |db| snapshot(db, read)).await
}
