//! The state of things at a glance, for the gateway or for one key.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::history::{self, AlertView};
use super::rollups::GATEWAY;
use super::spending::{self, Range, Spending};
use super::{Status, snapshot};
use crate::budget::{Job, KeyRef, Window};
use crate::clock::{self, DAY};
use crate::firecrawl::Endpoint;
use crate::ledger::db::Db;
use crate::ledger::manage::accounts::{self, AccountStatus, AccountView};
use crate::ledger::manage::jobs::{self, JobView};
use crate::ledger::manage::keys::{self, KeyView};
use crate::ledger::manage::{Moment, WindowView};
use crate::ledger::scopes::{self, SELECT_BOOKS};
use crate::ledger::{Ledger, Result};

/// The most alerts, keys and jobs that are put forward.
const MOST_LISTED: u32 = 20;
/// What firecrawl-lb counts as recent.
const RECENT_ENTRIES: i64 = 10_000;

/// The fields up to `endpoint_breakdown` are as in firecrawl-lb.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Overview {
    pub total_accounts: usize,
    pub active_accounts: usize,
    /// The sum of the balances that Firecrawl has reported.
    pub total_remaining_credits: u64,
    /// The sum of each account's monthly budget, or else its plan's credits.
    pub total_budget_credits: u64,
    pub accounts_by_status: AccountCounts,
    pub active_jobs: usize,
    pub recent_requests: RecentRequests,
    /// The same calls, by endpoint.
    pub endpoint_breakdown: BTreeMap<String, u64>,
    /// What the accounts in service can still carry. Null if one of them has neither a known balance nor a budget.
    pub credits_left: Option<u64>,
    pub credits_held: u64,
    /// When `credits_left` will be gone at the burn rate, if nothing is added.
    pub runs_out_at: Option<Timestamp>,
    #[serde(flatten)]
    pub spending: Spending,
    pub attention: Attention,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct AccountCounts {
    pub active: usize,
    pub rate_limited: usize,
    pub credit_exhausted: usize,
    pub paused: usize,
    pub invalid: usize,
}

/// The calls of the last 10,000 entries.
#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct RecentRequests {
    pub total: u64,
    pub success: u64,
    pub error: u64,
}

/// At most 20 each of alerts, keys and jobs.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Attention {
    /// Of the last 24 hours, newest first.
    pub alerts: Vec<AlertView>,
    pub frozen_keys: Vec<KeyView>,
    /// Oldest first.
    pub stuck_jobs: Vec<JobView>,
    /// Those that a call would pass over, unless only because they are paused or busy this instant.
    pub skipped_accounts: Vec<AccountView>,
    pub failed_refreshes: Vec<AccountView>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct KeyOverview {
    pub key: KeyView,
    /// In the tightest budget above it: its own, an ancestor's or its group's. Null if none has a limit.
    pub credits_left: Option<u64>,
    /// When a budget will be used up at the burn rate. Null if each resets before that.
    pub runs_out_at: Option<Timestamp>,
    /// Its descendants' is included.
    #[serde(flatten)]
    pub spending: Spending,
}

pub async fn overview(ledger: &Ledger, range: Range) -> Result<Overview> {
    let at = Moment::of(ledger);
    let read = move |db: &mut dyn Db| {
        let accounts = accounts::list(db, &at)?;
        let count = |status| accounts.iter().filter(|account| account.status == status).count();
        let budget = |account: &AccountView| account.settings.monthly_budget_credits.or(account.plan_credits_live);
        let out_of_service = [AccountStatus::Paused, AccountStatus::Invalid];
        let in_service = accounts.iter().filter(|account| !out_of_service.contains(&account.status));
        let credits_left: Option<u64> = in_service.map(|account| account.available).sum();
        let spending = spending::of(db, GATEWAY, range, at.now, &at.calendar)?;
        let (recent_requests, endpoint_breakdown) = recent_requests(db)?;
        let open_jobs = db.all("SELECT document FROM jobs WHERE ended_at IS NULL", &[], |row| row.json(0))?;
        Ok(Overview {
            total_accounts: accounts.len(),
            active_accounts: count(AccountStatus::Active),
            total_remaining_credits: accounts.iter().filter_map(|account| account.remaining_credits_live).sum(),
            total_budget_credits: accounts.iter().filter_map(budget).sum(),
            accounts_by_status: AccountCounts {
                active: count(AccountStatus::Active),
                rate_limited: count(AccountStatus::RateLimited),
                credit_exhausted: count(AccountStatus::CreditExhausted),
                paused: count(AccountStatus::Paused),
                invalid: count(AccountStatus::Invalid),
            },
            active_jobs: open_jobs.len(),
            recent_requests,
            endpoint_breakdown,
            credits_left,
            credits_held: accounts.iter().map(|account| account.held).sum(),
            runs_out_at: credits_left.and_then(|left| spending.runs_out_at(left, at.now)).map(clock::timestamp),
            spending,
            attention: attention(db, &accounts, open_jobs, &at)?,
        })
    };
    ledger.read(move |db| snapshot(db, read)).await
}

/// `key` is an id or a name.
pub async fn key_overview(ledger: &Ledger, key: String, range: Range) -> Result<KeyOverview> {
    let at = Moment::of(ledger);
    let read = move |db: &mut dyn Db| {
        let book = keys::find(db, &key)?;
        let spending = spending::of(db, book.scope.id, range, at.now, &at.calendar)?;
        let chain = scopes::chain(db, &KeyRef::of(&book.scope).lineage().collect::<Vec<_>>())?;
        let windows = || chain.iter().flat_map(|book| Window::ALL.map(|window| WindowView::of(book, window, &at)));
        let runs_out = |window: WindowView| {
            let at = clock::timestamp(spending.runs_out_at(window.remaining?, at.now)?);
            window.resets_at.is_none_or(|reset| at < reset).then_some(at)
        };
        Ok(KeyOverview {
            key: keys::views(db, &[book], &at)?.remove(0),
            credits_left: windows().filter_map(|window| window.remaining).min(),
            runs_out_at: windows().filter_map(runs_out).min(),
            spending,
        })
    };
    ledger.read(move |db| snapshot(db, read)).await
}

fn recent_requests(db: &mut dyn Db) -> Result<(RecentRequests, BTreeMap<String, u64>)> {
    let mut recent = RecentRequests::default();
    let mut by_endpoint = BTreeMap::from(Endpoint::ALL.map(|endpoint| (endpoint.name().to_owned(), 0)));
    let newest: i64 = db.scalar("SELECT COALESCE(MAX(id), 0) FROM entries", &[])?;
    let sql = format!(
        "SELECT endpoint, {}, CAST(SUM(calls) AS BIGINT) FROM entries WHERE id BETWEEN $1 AND $2 GROUP BY 1, 2",
        Status::SQL
    );
    db.each(&sql, &[(newest - RECENT_ENTRIES + 1).into(), newest.into()], &mut |row| {
        let calls: u64 = row.get(2)?;
        recent.total += calls;
        *if row.text(1)? == Some(Status::Success.name()) { &mut recent.success } else { &mut recent.error } += calls;
        if let Some(endpoint) = row.optional(0)? {
            *by_endpoint.entry(endpoint).or_default() += calls;
        }
        Ok(())
    })?;
    Ok((recent, by_endpoint))
}

fn attention(db: &mut dyn Db, accounts: &[AccountView], mut open_jobs: Vec<Job>, at: &Moment) -> Result<Attention> {
    open_jobs.retain(|job| job.is_stuck(at.now));
    open_jobs.sort_by_key(|job| job.created_at);
    open_jobs.truncate(MOST_LISTED as usize);
    // A state has this field only while it is frozen, and text within a state has its quotes escaped.
    let frozen = format!(
        r#"{SELECT_BOOKS} WHERE t.document LIKE '%"frozen":%' AND s.retired_at IS NULL ORDER BY s.id LIMIT {MOST_LISTED}"#
    );
    let frozen = db.all(&frozen, &[], scopes::read_book)?;
    let passing = ["paused", "checking", "rate", "concurrency", "held"];
    let skipped = |it: &&AccountView| it.skipped.as_ref().is_some_and(|skip| !passing.contains(&skip.reason.as_str()));
    Ok(Attention {
        alerts: history::alerts_since(db, at.now - DAY, MOST_LISTED, 0)?,
        frozen_keys: keys::views(db, &frozen, at)?,
        stuck_jobs: jobs::views(db, open_jobs, at)?,
        skipped_accounts: accounts.iter().filter(skipped).cloned().collect(),
        failed_refreshes: accounts.iter().filter(|account| account.refresh_error.is_some()).cloned().collect(),
    })
}
