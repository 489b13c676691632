//! Why a request was not served, and what its caller is told.

use serde_json::{Value, json};

use super::Window;
use crate::clock::{self, Millis, SECOND};
use crate::credits::Credits;
use crate::firecrawl::Permission;

/// The budget that stood in a call's way.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    /// Whose budget it is, as the caller may know it: `key`, `parent key` or `group`.
    pub owner: &'static str,
    pub window: Window,
    pub limit: Credits,
    pub spent: Credits,
    pub held: Credits,
    pub needed: Credits,
    pub resets_at: Option<Millis>,
    /// The change to the request that would fit.
    pub advice: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", self.text())]
pub enum Refusal {
    Invalid(String),
    TooLarge {
        limit_bytes: usize,
    },
    /// The text completes "This key …".
    InvalidKey(&'static str),
    BudgetExceeded(Box<Shortfall>),
    BudgetHeld(Box<Shortfall>),
    NotAllowed(Permission),
    /// The text says what the key may not do.
    Forbidden(String),
    UnknownEndpoint,
    Frozen {
        reason: String,
    },
    JobNotFound,
    SessionClosed,
    /// An earlier request with this idempotency key has no known result.
    IdempotencyConflict,
    Concurrency {
        limit: u32,
    },
    RateLimited {
        limit: u32,
        wait: Millis,
    },
    PoolBusy {
        wait: Millis,
    },
    Overloaded,
    Unbounded {
        field: String,
        way_out: String,
    },
    /// The text says what is wrong with the pool, and names no account.
    NoAccount(&'static str),
    LedgerUnavailable,
    /// The client left before its turn came.
    Abandoned,
    Unreachable,
    NoAnswer {
        billable: bool,
    },
}

impl Refusal {
    /// Every code, so that each has a metric before it first occurs.
    pub const CODES: &[&str] = &[
        "invalid_request",
        "invalid_key",
        "budget_exceeded",
        "endpoint_not_allowed",
        "unknown_endpoint",
        "key_frozen",
        "job_not_found",
        "idempotency_conflict",
        "session_closed",
        "body_too_large",
        "concurrency_exceeded",
        "rate_limited",
        "budget_held",
        "pool_busy",
        "overloaded",
        "client_closed",
        "upstream_unreachable",
        "unbounded_cost",
        "no_account",
        "ledger_unavailable",
        "upstream_no_answer",
    ];

    pub fn status_and_code(&self) -> (u16, &'static str) {
        let (status, code) = match self {
            Self::Invalid(_) => (400, "invalid_request"),
            Self::InvalidKey(_) => (401, "invalid_key"),
            Self::BudgetExceeded(_) => (402, "budget_exceeded"),
            Self::NotAllowed(_) | Self::Forbidden(_) => (403, "endpoint_not_allowed"),
            Self::UnknownEndpoint => (403, "unknown_endpoint"),
            Self::Frozen { .. } => (403, "key_frozen"),
            Self::JobNotFound => (404, "job_not_found"),
            Self::IdempotencyConflict => (409, "idempotency_conflict"),
            Self::SessionClosed => (410, "session_closed"),
            Self::TooLarge { .. } => (413, "body_too_large"),
            Self::Concurrency { .. } => (429, "concurrency_exceeded"),
            Self::RateLimited { .. } => (429, "rate_limited"),
            Self::BudgetHeld(_) => (429, "budget_held"),
            Self::PoolBusy { .. } => (429, "pool_busy"),
            Self::Overloaded => (429, "overloaded"),
            Self::Abandoned => (499, "client_closed"),
            Self::Unreachable => (502, "upstream_unreachable"),
            Self::Unbounded { .. } => (503, "unbounded_cost"),
            Self::NoAccount(_) => (503, "no_account"),
            Self::LedgerUnavailable => (503, "ledger_unavailable"),
            Self::NoAnswer { .. } => (504, "upstream_no_answer"),
        };
        debug_assert!(Self::CODES.contains(&code), "add {code} to CODES");
        (status, code)
    }

    /// Whole seconds, for every refusal that would pass later.
    pub fn retry_after(&self) -> Option<u64> {
        match self {
            Self::RateLimited { wait, .. } | Self::PoolBusy { wait } => {
                Some(((*wait).max(1) as u64).div_ceil(SECOND as u64))
            }
            Self::BudgetHeld(_) => Some(5),
            Self::Concurrency { .. } | Self::Overloaded => Some(1),
            _ => None,
        }
    }

    /// Enough, by itself, for an agent to recover: some clients show nothing else.
    // No wildcard arm: whoever adds a variant decides what the caller may learn.
    pub fn text(&self) -> String {
        let retry = self.retry_after().unwrap_or_default();
        match self {
            Self::Invalid(cause) => format!("The request is not valid: {}.", cause.trim_end_matches('.')),
            Self::TooLarge { limit_bytes } => {
                format!("The request body is larger than this route's limit of {limit_bytes} bytes. Send less at once.")
            }
            Self::InvalidKey(fault) => format!(
                "This key {fault}. Send a firegate key as \"Authorization: Bearer fg_...\"; the operator issues them."
            ),
            Self::BudgetExceeded(short) => {
                let Shortfall { owner, limit, needed, .. } = **short;
                let (left, window) = (limit.saturating_sub(short.spent), short.window.name());
                let reset = match short.resets_at {
                    Some(at) => format!("It resets at {}.", clock::timestamp(at)),
                    None => "It does not reset; only the operator can raise it.".into(),
                };
                let advice = short.advice.as_deref().unwrap_or("Do not retry before then.");
                format!(
                    "Budget exceeded: this call may cost {needed} {}, and the {owner}'s {window} budget has {left} \
                     of {limit} left. {reset} {advice}",
                    if needed == 1 { "credit" } else { "credits" }
                )
            }
            Self::BudgetHeld(short) => {
                let Shortfall { owner, limit, needed, held, .. } = **short;
                let (left, window) = (limit.saturating_sub(short.spent), short.window.name());
                format!(
                    "This call needs {needed} credits set aside. The {owner}'s {window} budget has {left} left, but \
                     {held} are held by calls and jobs still running. Retry in {retry} s, or cancel a job."
                )
            }
            Self::NotAllowed(permission) => format!(
                "This key is not allowed to use \"{}\". The operator can add that to the key's scopes.",
                permission.name()
            ),
            Self::Forbidden(what) => format!("This key {what}."),
            Self::UnknownEndpoint => "The gateway does not forward this route. Use scrape, map, search, crawl, batch \
                                      scrape, agent or parse; monitors and account settings are not available."
                .into(),
            Self::Frozen { reason } => {
                format!("This key is frozen, because {reason}. Stop retrying: only the operator can lift the freeze.")
            }
            Self::JobNotFound => "Job not found. An id works only with the key that created it.".into(),
            Self::SessionClosed => "This browser session has been closed, or has used up its allowance. Open another \
                                    browser, or scrape the page again and interact with the new scrape."
                .into(),
            Self::IdempotencyConflict => "An earlier request with this x-idempotency-key has not given a job id, and \
                                          may have been billed. Use a new key to start the job again."
                .into(),
            Self::Concurrency { limit } => format!(
                "This key may have {limit} calls and jobs running at once. Retry when one has finished, in {retry} s \
                 or more."
            ),
            Self::RateLimited { limit, .. } => {
                format!("This key may make {limit} billed calls a minute. Retry in {retry} s.")
            }
            Self::PoolBusy { .. } => {
                format!("Every Firecrawl account is busy or cooling down. Nothing was charged; retry in {retry} s.")
            }
            Self::Overloaded => {
                format!("The gateway has too much in progress. Nothing was charged; retry in {retry} s.")
            }
            Self::Unbounded { field, way_out } => {
                format!("The cost of this call has no ceiling, because of \"{field}\", so it was not sent. {way_out}")
            }
            Self::NoAccount(why) => format!("{why}. Nothing was charged; the operator must act before this can pass."),
            Self::LedgerUnavailable => "The gateway can't reach its ledger. Nothing was sent; retry shortly.".into(),
            Self::Abandoned => "The connection closed while the call waited. Nothing was sent.".into(),
            Self::Unreachable => "Firecrawl could not be reached. Nothing was sent or charged; a retry is safe.".into(),
            Self::NoAnswer { billable: true } => "The request was sent, but no usable answer came back. It may have \
                                                  been billed, so its ceiling is charged; a retry is a new charge."
                .into(),
            Self::NoAnswer { billable: false } => {
                "Firecrawl gave no usable answer. This call is free; retry shortly.".into()
            }
        }
    }

    pub fn details(&self) -> Value {
        match self {
            Self::BudgetExceeded(short) | Self::BudgetHeld(short) => json!({
                "scope": short.owner,
                "window": short.window,
                "needed": short.needed,
                "limit": short.limit,
                "spent": short.spent,
                "held": short.held,
                "remaining": short.limit.saturating_sub(short.spent + short.held),
                "resets_at": short.resets_at.map(clock::timestamp),
            }),
            Self::TooLarge { limit_bytes } => json!({ "limit_bytes": limit_bytes }),
            Self::Concurrency { limit } | Self::RateLimited { limit, .. } => {
                json!({ "limit": limit, "retry_after": self.retry_after() })
            }
            Self::PoolBusy { .. } | Self::Overloaded => json!({ "retry_after": self.retry_after() }),
            Self::Unbounded { field, .. } => json!({ "field": field }),
            _ => json!({}),
        }
    }

    /// Firecrawl's own shape for an error. Clients differ in which field they show, so the text stands twice.
    pub fn body(&self) -> Value {
        let (text, code) = (self.text(), self.status_and_code().1);
        json!({ "success": false, "code": code, "error": text, "details": self.details(), "agent_hints": [text] })
    }
}
