//! An account as it is shown: firecrawl-lb's fields, and the live figures behind them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::{Book, Scope};
use crate::clock::{self, Millis};
use crate::credits::UNLIMITED;
use crate::firecrawl::Bucket;
use crate::ledger::manage::{Moment, Windows};
use crate::pool::{Credential, Offer, Score, Skip, Standing};
use crate::pricing::Surcharges;

/// Only `paused` is stored. The others follow the live figures, and so end by themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AccountStatus {
    Active,
    RateLimited,
    CreditExhausted,
    Paused,
    Invalid,
}

impl AccountStatus {
    pub fn of(offer: &Offer, now: Millis) -> Self {
        let Offer { account, standing, .. } = *offer;
        let rejected = |credential: &Credential| standing.rejected.contains_key(&credential.fingerprint);
        if account.paused {
            Self::Paused
        } else if account.in_service().next().is_some() && account.in_service().all(rejected) {
            Self::Invalid
        } else if standing.is_dry_for(1, now) || offer.unspent() == 0 {
            Self::CreditExhausted
        } else if cooldown(standing, now).is_some() {
            Self::RateLimited
        } else {
            Self::Active
        }
    }
}

fn cooldown(standing: &Standing, now: Millis) -> Option<Millis> {
    standing.cooldowns.values().copied().chain([standing.resting_until]).max().filter(|&until| until > now)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CredentialStatus {
    Active,
    Paused,
    /// Firecrawl refused it when it was last tried.
    Invalid,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CredentialView {
    pub id: String,
    pub name: Option<String>,
    pub status: CredentialStatus,
}

impl CredentialView {
    pub(super) fn of(credential: &Credential, standing: &Standing) -> Self {
        let status = match (credential.paused, standing.rejected.contains_key(&credential.fingerprint)) {
            (true, _) => CredentialStatus::Paused,
            (false, true) => CredentialStatus::Invalid,
            (false, false) => CredentialStatus::Active,
        };
        Self { id: credential.id.clone(), name: credential.name.clone(), status }
    }
}

/// `file` for an account that the configuration or the environment declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    File,
    Stored,
}

/// Why an account is passed over.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SkipView {
    /// `paused`, `no_credential`, `not_allowed`, `credits`, `checking`, `cooling`, `rate`, `concurrency` or `held`.
    pub reason: String,
    pub text: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Timestamp>,
}

impl SkipView {
    pub fn of(skip: Skip, now: Millis) -> Self {
        Self {
            reason: serde_json::json!(skip)["reason"].as_str().unwrap_or_default().into(),
            text: skip.to_string(),
            until: skip.passes_at(now).filter(|&until| until > now).map(clock::timestamp),
        }
    }
}

/// What the file owns of a declared account, besides its credentials.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct AccountSettings {
    pub team_label: String,
    pub plan_type: String,
    pub monthly_budget_credits: Option<u64>,
    pub rpm_limit: Option<u32>,
    pub max_concurrency: Option<u32>,
    pub surcharges: Surcharges,
}

impl AccountSettings {
    pub(super) fn of(scope: &Scope) -> Self {
        let account = scope.account();
        Self {
            team_label: scope.name.clone(),
            plan_type: account.and_then(|it| it.plan_type.as_deref()).unwrap_or(super::UNKNOWN_PLAN).into(),
            monthly_budget_credits: scope.limits.monthly,
            rpm_limit: account.and_then(|it| it.rpm_limit),
            max_concurrency: account.and_then(|it| it.max_concurrency),
            surcharges: account.map(|it| it.surcharges).unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct AccountView {
    pub id: String,
    #[serde(flatten)]
    pub settings: AccountSettings,
    pub status: AccountStatus,
    pub source: Source,
    pub credentials: Vec<CredentialView>,
    /// Firecrawl's last report, less what was charged since.
    pub remaining_credits_live: Option<u64>,
    pub plan_credits_live: Option<u64>,
    /// What a new hold may take now; null if nothing limits it.
    pub available: Option<u64>,
    pub held: u64,
    pub calls: u32,
    pub jobs: u32,
    /// The limit in force: the stated one, else Firecrawl's, else the plan's.
    pub effective_max_concurrency: Option<u32>,
    #[serde(flatten)]
    pub windows: Windows,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub cooldown_until: Option<Timestamp>,
    /// Credits that Firecrawl has taken beyond the ledger's figure.
    pub drift: i64,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub period_end: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub refreshed_at: Option<Timestamp>,
    pub refresh_error: Option<String>,
    /// For a scrape, from 0 to 1.
    pub score: f64,
    pub score_parts: Score,
    /// Why a scrape of one credit would not go to it now.
    pub skipped: Option<SkipView>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl AccountView {
    /// `None` if the book is not an account's.
    pub fn of(book: &Book, at: &Moment) -> Option<Self> {
        let offer = book.offer(at.now, at.today)?;
        let Offer { account, standing, held, calls, jobs, .. } = offer;
        let (balance, score) = (&standing.balance, offer.score(Bucket::Scrape, at.now));
        let credentials = account.credentials.iter().filter(|credential| credential.retired_at.is_none());
        Some(Self {
            id: book.scope.public_id.clone(),
            settings: AccountSettings::of(&book.scope),
            status: AccountStatus::of(&offer, at.now),
            source: if account.declared { Source::File } else { Source::Stored },
            credentials: credentials.map(|credential| CredentialView::of(credential, standing)).collect(),
            remaining_credits_live: balance.remaining().map(|remaining| remaining.max(0) as u64),
            plan_credits_live: balance.report.and_then(|report| report.plan_credits),
            available: (offer.unspent() != UNLIMITED).then(|| offer.available()),
            held,
            calls,
            jobs,
            effective_max_concurrency: offer.max_concurrency(),
            windows: Windows::of(book, at),
            cooldown_until: cooldown(standing, at.now).map(clock::timestamp),
            drift: balance.drift,
            period_end: balance.report.and_then(|report| report.period_end).map(clock::timestamp),
            refreshed_at: standing.refreshed_at.map(clock::timestamp),
            refresh_error: standing.refresh_error.clone(),
            score: score.total(),
            score_parts: score,
            skipped: offer.check(Bucket::Scrape, 1, at.now).err().map(|skip| SkipView::of(skip, at.now)),
            created_at: clock::timestamp(book.scope.created_at),
        })
    }

    /// The fields that an update can set.
    pub(super) fn audited(&self) -> serde_json::Value {
        let mut fields = serde_json::json!(self.settings);
        let all = serde_json::json!(self);
        for field in ["status", "cooldown_until", "remaining_credits_live", "plan_credits_live"] {
            fields[field] = all[field].clone();
        }
        fields
    }
}
