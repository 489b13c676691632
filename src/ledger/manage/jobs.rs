//! Jobs as the operator sees and ends them. `which` is Firecrawl's id for a job, or the ledger's number.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::input::{self, invalid};
use super::{Moment, accounts, by_id, keys, not_found};
use crate::budget::{CancelReason, Hold, Job};
use crate::clock;
use crate::firecrawl::Endpoint;
use crate::ledger::db::{Db, Value};
use crate::ledger::{Actor, Books, Error, Result, jobs};

#[derive(Clone, Debug, Default, Deserialize, IntoParams, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    /// Only this kind of job, such as crawl, batch_scrape or agent
    #[arg(long, value_name = "NAME")]
    pub endpoint: Option<String>,
    /// Only jobs whose last status from Firecrawl was this
    #[arg(long)]
    pub status: Option<String>,
    /// Only this key's jobs
    #[arg(long)]
    pub key: Option<String>,
    /// Only this account's jobs
    #[arg(long, value_name = "ID")]
    pub account: Option<String>,
    /// Only jobs that have not settled
    #[arg(long)]
    pub open: bool,
    /// The most jobs to give, up to 500 [default: 50]
    #[arg(long, value_name = "N")]
    pub limit: Option<u32>,
    /// Jobs to skip
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub offset: u32,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct CancelInput {
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct SettleInput {
    /// What the job cost in all [default: its whole hold, marked as assumed]
    #[arg(long, value_name = "N")]
    pub credits: Option<u64>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct JobView {
    pub id: i64,
    pub upstream_job_id: String,
    pub endpoint: Endpoint,
    /// `submitted`, then whatever Firecrawl last said.
    pub status: String,
    /// It has not settled.
    pub open: bool,
    /// No progress for a quarter of an hour, or past its deadline.
    pub stuck: bool,
    pub cancel_reason: Option<CancelReason>,
    pub key_id: Option<String>,
    pub key_name: Option<String>,
    pub account_id: Option<String>,
    pub credential_id: Option<String>,
    pub host: Option<String>,
    /// Pages done, and pages known.
    pub completed: Option<u64>,
    pub total: Option<u64>,
    /// The ceiling that it was admitted with.
    pub estimated_credits_reserved: u64,
    /// What is reserved for it now.
    pub held: u64,
    /// The highest running total that Firecrawl has reported.
    pub credits_used: Option<u64>,
    pub credits_used_final: Option<u64>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub completed_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_polled_at: Option<Timestamp>,
}

pub fn views(db: &mut dyn Db, jobs: Vec<Job>, at: &Moment) -> Result<Vec<JobView>> {
    let related = by_id(db, jobs.iter().flat_map(|job| [job.key.id, job.account]))?;
    let holds: Vec<_> = jobs.iter().flat_map(|job| job.holds.iter().copied()).collect();
    let holds: Vec<Hold> =
        db.all("SELECT document FROM holds WHERE id = ANY($1)", &[Value::Ints(&holds)], |row| row.json(0))?;
    let held: HashMap<_, _> = holds.into_iter().map(|hold| (hold.id, hold.credits)).collect();
    let view = |job: Job| {
        let [key, account] = [job.key.id, job.account].map(|id| related.get(&id).map(|book| &*book.scope));
        let credential = account.and_then(|scope| scope.account()?.credential(job.credential));
        JobView {
            id: job.id,
            endpoint: job.endpoint,
            open: job.is_open(),
            stuck: job.is_stuck(at.now),
            cancel_reason: job.cancel.map(|cancel| cancel.reason),
            key_id: key.map(|key| key.public_id.clone()),
            key_name: key.map(|key| key.name.clone()),
            account_id: account.map(|account| account.public_id.clone()),
            credential_id: credential.map(|credential| credential.id.clone()),
            completed: job.completed,
            total: job.total,
            estimated_credits_reserved: job.reserved,
            held: job.holds.iter().filter_map(|id| held.get(id)).sum(),
            credits_used: job.seen,
            credits_used_final: job.ended_at.map(|_| job.billed),
            created_at: clock::timestamp(job.created_at),
            completed_at: job.ended_at.map(clock::timestamp),
            last_polled_at: job.polled_at.map(clock::timestamp),
            upstream_job_id: job.upstream_id,
            status: job.status,
            host: job.host,
        }
    };
    Ok(jobs.into_iter().map(view).collect())
}

/// Newest first.
pub fn list(db: &mut dyn Db, filter: &JobFilter, at: &Moment) -> Result<Vec<JobView>> {
    let mut params: Vec<Value> = vec![input::page_size(filter.limit, 50, 500)?.into(), filter.offset.into()];
    let mut sql = String::from("SELECT document FROM jobs WHERE 1 = 1");
    let mut only = |column: &str, value| {
        params.push(value);
        sql += &format!(" AND {column} = ${}", params.len());
    };
    if let Some(name) = &filter.endpoint {
        let kinds = || Endpoint::ALL.into_iter().filter(|endpoint| endpoint.is_job()).map(Endpoint::name);
        let unknown = || invalid("endpoint", format!("expected one of: {}", kinds().collect::<Vec<_>>().join(", ")));
        only("endpoint", kinds().find(|kind| kind == name).ok_or_else(unknown)?.into());
    }
    if filter.status.is_some() {
        only("status", input::label("status", filter.status.as_deref())?.into());
    }
    if let Some(key) = &filter.key {
        only("key_id", keys::find(db, key)?.scope.id.into());
    }
    if let Some(account) = &filter.account {
        only("account_id", accounts::find(db, account)?.scope.id.into());
    }
    // Adding 0 has the few open jobs sorted, rather than sought among all jobs in order of age.
    sql += if filter.open { " AND ended_at IS NULL ORDER BY created_at + 0" } else { " ORDER BY created_at" };
    let found = db.all(&format!("{sql} DESC, id DESC LIMIT $1 OFFSET $2"), &params, |row| row.json(0))?;
    views(db, found, at)
}

pub fn find(db: &mut dyn Db, which: &str) -> Result<Job> {
    let sql = "SELECT document FROM jobs WHERE upstream_id = $1 ORDER BY ended_at IS NULL DESC, created_at DESC";
    let mut found = if which.contains('\0') { None } else { db.first(sql, &[which.into()], |row| row.json(0))? };
    if let (None, Ok(id)) = (&found, which.parse()) {
        found = jobs::by_ids(db, &[id])?.pop();
    }
    found.ok_or_else(|| not_found("job", which))
}

pub fn show(db: &mut dyn Db, which: &str, at: &Moment) -> Result<JobView> {
    let job = find(db, which)?;
    Ok(views(db, vec![job], at)?.remove(0))
}

/// Has a server cancel the job. It settles once its cost is final.
pub fn cancel(books: &mut Books, which: &str, input: &CancelInput, actor: &Actor) -> Result<JobView> {
    let reason = input::reason(input.reason.as_deref())?;
    let job = find(&mut *books.db, which)?;
    let job = books.cancel_job(&job, CancelReason::Operator)?;
    if !job.wants_cancel() && job.cancel.is_some_and(|cancel| !cancel.sent) {
        return Err(Error::Conflict(format!("Firecrawl has no way to cancel a job of {}", job.endpoint.name())));
    }
    books.audit(
        actor,
        "job_cancelled",
        json!({ "id": job.id, "upstream_job_id": job.upstream_id, "reason": reason }),
    )?;
    books.reading(|db, at| Ok(views(db, vec![job], at)?.remove(0)))
}

/// Ends the job in the ledger now. Firecrawl is not told, so cancel one that may still be running first.
pub fn settle(books: &mut Books, which: &str, input: &SettleInput, actor: &Actor) -> Result<JobView> {
    let reason = input::reason(input.reason.as_deref())?;
    input::check_credits("credits", input.credits)?;
    let job = find(&mut *books.db, which)?;
    if let Some(seen) = job.seen.filter(|&seen| job.is_open() && input.credits.is_some_and(|credits| credits < seen)) {
        return Err(invalid("credits", format_args!("Firecrawl has already reported {seen} for this job")));
    }
    let job = books.settle_job(&job, input.credits)?;
    let details = json!({ "id": job.id, "upstream_job_id": job.upstream_id, "credits": job.billed, "reason": reason });
    books.audit(actor, "job_settled", details)?;
    books.reading(|db, at| Ok(views(db, vec![job], at)?.remove(0)))
}
