//! An entry as the operator sees it.

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::names;
use crate::budget::Outcome;
use crate::clock::{self, Millis};
use crate::credits::Credits;
use crate::firecrawl::Endpoint;
use crate::ledger::db::Db;
use crate::ledger::{Entry, Result, scopes};

/// How a call came out, in firecrawl-lb's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RequestStatus)]
pub enum Status {
    Success,
    CredentialInvalid,
    CreditExhausted,
    RateLimited,
    Error,
}

impl Status {
    /// [`Self::of`], for a query to filter by.
    pub(super) const SQL: &str = "CASE WHEN outcome = 'correction' OR status BETWEEN 200 AND 299 THEN 'success'
        WHEN status = 401 THEN 'credential_invalid' WHEN status = 402 THEN 'credit_exhausted'
        WHEN status = 429 THEN 'rate_limited' ELSE 'error' END";

    pub fn of(entry: &Entry) -> Self {
        match entry.status {
            _ if entry.outcome == Outcome::Correction => Self::Success,
            Some(200..=299) => Self::Success,
            Some(401) => Self::CredentialInvalid,
            Some(402) => Self::CreditExhausted,
            Some(429) => Self::RateLimited,
            _ => Self::Error,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::CredentialInvalid => "credential_invalid",
            Self::CreditExhausted => "credit_exhausted",
            Self::RateLimited => "rate_limited",
            Self::Error => "error",
        }
    }
}

/// One entry of the ledger. The fields from `credential_id` on are as in firecrawl-lb's log.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RequestView {
    pub id: i64,
    pub created_at: Timestamp,
    /// The day whose budgets the charge counts in: that of its hold.
    pub day: Option<Date>,
    pub request_id: Option<String>,
    /// The key's name.
    pub key: Option<String>,
    pub key_id: Option<String>,
    pub group: Option<String>,
    /// The account's name.
    pub account: Option<String>,
    pub account_id: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub host: Option<String>,
    pub tag: Option<String>,
    pub outcome: Outcome,
    pub hold: Credits,
    /// Below zero only in a correction.
    pub charge: i64,
    pub saved: Credits,
    /// More than one for a run of like refusals; none for a failover or a correction.
    pub calls: u64,
    /// Firecrawl's, or that of the gateway's refusal.
    pub http_status: Option<u16>,
    /// An error's code, or a job's last status.
    pub code: Option<String>,
    pub latency_ms: Option<Millis>,
    /// Why a correction was made.
    pub reason: Option<String>,
    pub credential_id: Option<String>,
    pub upstream_job_id: Option<String>,
    pub status: Status,
    pub upstream_status_code: Option<u16>,
    pub estimated_credits_pre: Credits,
    pub credits_used_final: i64,
    pub error_code: Option<Status>,
    /// Only the error's code: Firecrawl's text may quote a URL, so it is not stored.
    pub error_message: Option<String>,
}

impl RequestView {
    #[rustfmt::skip]
    pub(super) const COLUMNS: &[&str] = &[
        "id", "created_at", "day", "request_id", "key", "key_id", "group", "account_id", "credential_id", "endpoint",
        "host", "tag", "outcome", "hold", "charge", "saved", "calls", "http_status", "code", "latency_ms",
        "upstream_job_id", "reason",
    ];
}

pub(super) fn views(db: &mut dyn Db, entries: Vec<Entry>) -> Result<Vec<RequestView>> {
    let names = names::of_scopes(db, entries.iter().flat_map(|entry| entry.key.into_iter().chain(entry.group)))?;
    let accounts = scopes::books(db, &entries.iter().filter_map(|entry| entry.account).collect::<Vec<_>>())?;
    let accounts: HashMap<_, _> = accounts.iter().map(|book| (book.scope.id, &book.scope)).collect();
    let views = entries.into_iter().map(|entry| {
        let key = entry.key.and_then(|id| names.get(&id));
        let account = entry.account.and_then(|id| accounts.get(&id));
        let credential = account.and_then(|scope| scope.account()?.credential(entry.credential?));
        let status = Status::of(&entry);
        let error_code = (status != Status::Success).then_some(status);
        RequestView {
            id: entry.id,
            created_at: clock::timestamp(entry.at),
            day: entry.day.date(),
            request_id: entry.request_id,
            key: key.map(|(_, name)| name.clone()),
            key_id: key.map(|(id, _)| id.clone()),
            group: entry.group.and_then(|id| names.get(&id)).map(|(_, name)| name.clone()),
            account: account.map(|scope| scope.name.clone()),
            account_id: account.map(|scope| scope.public_id.clone()),
            endpoint: entry.endpoint,
            host: entry.host,
            tag: entry.tag,
            outcome: entry.outcome,
            hold: entry.hold,
            charge: entry.charge,
            saved: entry.saved,
            calls: entry.calls,
            http_status: entry.status,
            error_message: error_code.and(entry.code.clone()),
            code: entry.code,
            latency_ms: entry.latency_ms,
            reason: entry.note.filter(|_| entry.outcome == Outcome::Correction),
            credential_id: credential.map(|credential| credential.id.clone()),
            upstream_job_id: entry.upstream_id,
            status,
            upstream_status_code: entry.status.filter(|_| account.is_some()),
            estimated_credits_pre: entry.hold,
            credits_used_final: entry.charge,
            error_code,
        }
    });
    Ok(views.collect())
}
