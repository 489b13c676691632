//! Where the credits went. Each report sees one moment, and is exact up to the last commit before it.

mod chargeback;
mod detail;
pub(super) mod family;
mod history;
mod log;
mod months;
mod names;
mod overview;
mod request;
pub(super) mod rollups;
mod spending;
mod table;
mod usage;

pub use chargeback::{Chargeback, ChargebackQuery, chargeback};
pub use detail::{Corrected, RequestDetail, correct, request};
pub use history::{AlertQuery, AlertView, AuditQuery, AuditView, alerts, audit};
pub use log::{RequestPage, RequestQuery, requests, requests_csv};
pub use months::months_of_key;
pub use names::Part;
pub use overview::{AccountCounts, Attention, KeyOverview, Overview, RecentRequests, key_overview, overview};
pub use request::{RequestView, Status};
pub use rollups::{Dimension, Figures, MOST_NAMES};
pub use spending::{Interval, Range, Series, Spending};
pub use usage::{Usage, usage};

use super::Result;
use super::db::Db;
use super::manage::input;

/// The rows in a page of a list, unless a limit is given.
pub const PAGE: u32 = 50;

/// Runs `work` on the ledger as it stands at one moment.
pub(super) fn snapshot<T>(db: &mut dyn Db, work: impl FnOnce(&mut dyn Db) -> Result<T>) -> Result<T> {
    db.begin_snapshot()?;
    let outcome = work(db);
    db.rollback();
    outcome
}

fn page_size(limit: Option<u32>) -> Result<u32> {
    input::page_size(limit, PAGE, 500)
}

/// PostgreSQL can't be asked about a NUL.
fn storable<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    if text.contains('\0') { Err(input::invalid(field, "must not contain a NUL")) } else { Ok(text) }
}
