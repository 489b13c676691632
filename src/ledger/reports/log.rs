//! Searching the entries, newest first, at a bounded cost for each call.

use futures_util::Stream;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

use super::family;
use super::request::{self, RequestView};
use super::rollups::{self, BLOCK, Block, GATEWAY, Term};
use super::{Status, page_size, snapshot, storable, table};
use crate::budget::{Calendar, Outcome};
use crate::clock::Millis;
use crate::firecrawl::Endpoint;
use crate::ledger::db::{Db, Value};
use crate::ledger::manage::input::invalid;
use crate::ledger::manage::{keys, not_found};
use crate::ledger::{Entry, Ledger, Result, scopes};

/// What one call may go through before it gives up its turn with a cursor: blocks of entries, and their filters.
const MOST_SEARCHED: usize = 256;
const MOST_CONSIDERED: i64 = 8_192;
/// Filters read at once.
const WINDOW: i64 = 256;
const EXPORT_PAGE: u32 = 500;

/// Which entries to list. All the filters given must match.
#[derive(Clone, Debug, Default, Deserialize, clap::Args, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RequestQuery {
    /// A key's id or name. Its descendants' entries are included.
    #[arg(long)]
    pub key: Option<String>,
    /// An account's id or name.
    #[arg(long)]
    pub account: Option<String>,
    /// Such as scrape, crawl or batch_scrape.
    #[arg(long, value_parser = by_name::<Endpoint>)]
    pub endpoint: Option<Endpoint>,
    /// settled, failed, failover, unsent, assumed, cached, refused or correction.
    #[arg(long, value_parser = by_name::<Outcome>)]
    pub outcome: Option<Outcome>,
    /// success, credential_invalid, credit_exhausted, rate_limited or error.
    #[arg(long, value_parser = by_name::<Status>)]
    pub status: Option<Status>,
    /// An error's code, such as budget_exceeded.
    #[arg(long)]
    pub code: Option<String>,
    /// The host of the target URL.
    #[arg(long)]
    pub host: Option<String>,
    /// The caller's tag.
    #[arg(long)]
    pub tag: Option<String>,
    /// The value of x-firegate-request-id.
    #[arg(long)]
    pub request_id: Option<String>,
    /// The earliest time or day, such as 2027-01-31T12:00:00Z or 2027-01-31.
    #[arg(long)]
    pub from: Option<String>,
    /// The latest time or day, itself included.
    #[arg(long)]
    pub to: Option<String>,
    /// From 1 to 500; 50 by default. A CSV export has every match unless this is given.
    #[arg(long)]
    pub limit: Option<u32>,
    /// Matches to skip.
    #[arg(long)]
    pub offset: Option<u32>,
    /// The `next_cursor` of the page before. It replaces `offset`.
    #[arg(long)]
    pub cursor: Option<String>,
}

fn by_name<T: serde::de::DeserializeOwned>(name: &str) -> serde_json::Result<T> {
    serde_json::from_value(name.into())
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RequestPage {
    /// Newest first.
    pub logs: Vec<RequestView>,
    /// Where to go on; null at the end. A search of a long log can give a short or empty page that has one.
    pub next_cursor: Option<String>,
}

pub async fn requests(ledger: &Ledger, query: RequestQuery) -> Result<RequestPage> {
    let calendar = ledger.rules().calendar.clone();
    ledger.read(move |db| snapshot(db, |db| page(db, &query, &calendar))).await
}

/// The matches as CSV, a page at a time. A fault in the query is the first item.
pub fn requests_csv(ledger: Ledger, query: RequestQuery) -> impl Stream<Item = Result<Vec<u8>>> + Send {
    futures_util::stream::try_unfold((Some(query), true), move |(query, first)| {
        let ledger = ledger.clone();
        async move {
            let Some(query) = query else { return Ok(None) };
            let limit = Some(query.limit.unwrap_or(EXPORT_PAGE).min(EXPORT_PAGE));
            let page = requests(&ledger, RequestQuery { limit, ..query.clone() }).await?;
            let limit = query.limit.map(|limit| limit - page.logs.len() as u32);
            let cursor = page.next_cursor.filter(|_| limit != Some(0));
            let next = cursor.map(|cursor| RequestQuery { cursor: Some(cursor), limit, ..query });
            Ok(Some((table::csv(RequestView::COLUMNS, first, &page.logs), (next, false))))
        }
    })
}

pub(super) fn page(db: &mut dyn Db, query: &RequestQuery, calendar: &Calendar) -> Result<RequestPage> {
    let (top, skip) = match &query.cursor {
        None => (i64::MAX, query.offset.unwrap_or(0)),
        Some(cursor) => cursor
            .split_once('.')
            .and_then(|(top, skip)| top.parse().ok().zip(skip.parse().ok()))
            .ok_or_else(|| invalid("cursor", "must be the next_cursor of an earlier page"))?,
    };
    let mut search = Search { top, skip, limit: page_size(query.limit)? as usize, found: Vec::new() };
    let filter = Filter::of(db, query, calendar)?;
    let more = search.run(db, &filter)?;
    let next_cursor = more.then(|| format!("{}.{}", search.top, search.skip));
    Ok(RequestPage { logs: request::views(db, search.found)?, next_cursor })
}

struct Filter<'a> {
    /// Conditions that each start with `AND`. Their parameters are numbered from 3.
    sql: String,
    params: Vec<Value<'a>>,
    terms: Vec<Term>,
    from: Millis,
    to: Millis,
}

impl<'a> Filter<'a> {
    fn of(db: &mut dyn Db, query: &'a RequestQuery, calendar: &Calendar) -> Result<Self> {
        let from = query.from.as_deref().map(|text| span("from", text, calendar)).transpose()?.map_or(0, |it| it.0);
        let to = query.to.as_deref().map(|text| span("to", text, calendar)).transpose()?.map_or(i64::MAX, |it| it.1);
        if to < from {
            return Err(invalid("to", "is before from"));
        }
        let mut filter = Self { sql: String::new(), params: Vec::new(), terms: Vec::new(), from, to };
        filter.require("at >=", from.into());
        filter.require("at <=", to.into());
        if let Some(name) = &query.key {
            let key = keys::find(db, name)?.scope.id;
            filter.params.push(key.into());
            filter.sql += &format!(" AND {}", family::condition(db, key, filter.params.len() + 2)?);
            filter.terms.push(Term::scope(key));
        }
        if let Some(name) = &query.account {
            // One that has been removed still has its entries.
            let account = scopes::named(db, "account", storable("account", name)?)?;
            let account = account.ok_or_else(|| not_found("account", name))?.scope.id;
            filter.require("account_id =", account.into());
            filter.terms.push(Term::scope(account));
        }
        let host = query.host.as_deref().map(str::to_lowercase);
        for (column, text) in [
            ("endpoint", query.endpoint.map(Endpoint::name)),
            ("outcome", query.outcome.map(Outcome::name)),
            (Status::SQL, query.status.map(Status::name)),
            ("code", query.code.as_deref()),
            ("host", host.as_deref()),
            ("tag", query.tag.as_deref()),
            ("request_id", query.request_id.as_deref()),
        ] {
            if let Some(text) = text {
                filter.require(&format!("{column} ="), storable(column, text)?.to_owned().into());
                filter.terms.push(Term::text(text));
            }
        }
        Ok(filter)
    }

    fn require(&mut self, comparison: &str, value: Value<'a>) {
        self.params.push(value);
        self.sql += &format!(" AND {comparison} ${}", self.params.len() + 2);
    }

    /// The blocks among these that can hold no match.
    fn rule_out(&self, db: &mut dyn Db, first: i64, last: i64) -> Result<Vec<i64>> {
        let mut ruled_out = Vec::new();
        let sql = format!("{} WHERE id BETWEEN $1 AND $2 ORDER BY id", Block::SELECT);
        db.each(&sql, &[first.into(), last.into()], &mut |row| {
            let overlaps = row.get::<i64>(1)? <= self.to && row.get::<i64>(2)? >= self.from;
            let bits = row.text(3)?.unwrap_or_default();
            if !(overlaps && self.terms.iter().all(|term| term.may_be_in(bits))) {
                ruled_out.push(row.get(0)?);
            }
            Ok(())
        })?;
        Ok(ruled_out)
    }
}

/// The first and last instant of a day, or one instant twice. Without an offset, it is in the configured zone.
fn span(field: &str, text: &str, calendar: &Calendar) -> Result<(Millis, Millis)> {
    let at = |time: DateTime| Some(calendar.0.to_timestamp(time).ok()?.as_millisecond());
    let instant = || text.parse::<Timestamp>().ok().map(Timestamp::as_millisecond).or_else(|| at(text.parse().ok()?));
    let span = if text.contains(':') {
        instant().map(|at| (at, at))
    } else {
        text.parse::<Date>().ok().and_then(|day| Some((at(day.into())?, at(day.tomorrow().ok()?.into())? - 1)))
    };
    span.ok_or_else(|| invalid(field, "write a day as 2027-01-31, or a time as 2027-01-31T12:00:00Z"))
}

struct Search {
    /// The highest id still to look at.
    top: i64,
    skip: u32,
    limit: usize,
    found: Vec<Entry>,
}

impl Search {
    /// Says whether entries are left to look at.
    fn run(&mut self, db: &mut dyn Db, filter: &Filter) -> Result<bool> {
        let ends = "SELECT COALESCE((SELECT MIN(id) FROM entries), 1), COALESCE((SELECT MAX(id) FROM entries), 0)";
        let (lowest, highest): (i64, i64) =
            db.first(ends, &[], |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or((1, 0));
        self.top = self.top.min(highest);
        // A block that is still filling says nothing about its newest entries.
        let last_whole = (rollups::cursors(db)?[rollups::share_of(GATEWAY)] + 1) / BLOCK - 1;
        let (mut searched, mut ruled_out) = (0, Vec::new());
        for considered in 0..MOST_CONSIDERED {
            if self.top < lowest || self.found.len() == self.limit || searched == MOST_SEARCHED {
                break;
            }
            let block = self.top / BLOCK;
            // The first block is searched outright, since it usually fills the page.
            if considered % WINDOW == 1 {
                ruled_out = filter.rule_out(db, block - WINDOW + 1, block.min(last_whole))?;
            }
            if ruled_out.binary_search(&block).is_ok() {
                self.top = block * BLOCK - 1;
            } else {
                self.search(db, filter, block * BLOCK)?;
                searched += 1;
            }
        }
        Ok(self.top >= lowest)
    }

    /// Goes down to `bottom`, or until the page is full.
    fn search(&mut self, db: &mut dyn Db, filter: &Filter, bottom: i64) -> Result<()> {
        let sql =
            format!("SELECT {} FROM entries WHERE id BETWEEN $1 AND $2{} ORDER BY id DESC", Entry::COLUMNS, filter.sql);
        let params = [&[bottom.into(), self.top.into()], &filter.params[..]].concat();
        self.top = bottom - 1;
        db.each(&sql, &params, &mut |row| {
            if self.found.len() == self.limit {
                return Ok(());
            }
            if self.skip > 0 {
                self.skip -= 1;
                return Ok(());
            }
            self.found.push(Entry::read(row)?);
            if self.found.len() == self.limit {
                self.top = row.get::<i64>(0)? - 1;
            }
            Ok(())
        })
    }
}
