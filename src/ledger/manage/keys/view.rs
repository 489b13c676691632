//! A key as the operator sees it, and as its holder does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::{Book, Breaker, Calendar, Key, ScopeId};
use crate::clock::{self, Millis};
use crate::firecrawl::Permission;
use crate::ledger::Result;
use crate::ledger::db::Db;
use crate::ledger::manage::{Moment, RaiseView, Windows, by_id};

/// A child has the gravest status among itself and its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum KeyStatus {
    Active,
    Frozen,
    Expired,
    Revoked,
}

impl KeyStatus {
    /// Of one key, without regard to its ancestors.
    pub fn of(book: &Book, now: Millis) -> Self {
        if book.scope.retired_at.is_some() {
            Self::Revoked
        } else if book.scope.key().and_then(|key| key.expires_at).is_some_and(|at| at <= now) {
            Self::Expired
        } else if book.state.frozen.is_some() {
            Self::Frozen
        } else {
            Self::Active
        }
    }
}

/// What the operator set, under the names that set it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct KeySettings {
    pub name: String,
    pub daily_credits: Option<u64>,
    pub monthly_credits: Option<u64>,
    pub lifetime_credits: Option<u64>,
    pub allow: Vec<Permission>,
    pub max_concurrency: Option<u32>,
    pub rpm: Option<u32>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    pub strict: bool,
    /// The group's name.
    pub group: Option<String>,
    pub can_delegate: bool,
    pub allowance: Option<u64>,
    /// Account ids; empty for all.
    pub accounts: Vec<String>,
    pub breaker: Option<Breaker>,
    pub cache: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct FreezeView {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct KeyView {
    pub id: String,
    #[serde(flatten)]
    pub settings: KeySettings,
    pub status: KeyStatus,
    /// The id of the key that minted it.
    pub parent: Option<String>,
    #[serde(flatten)]
    pub windows: Windows,
    pub raise: Option<RaiseView>,
    /// Its own freeze, or an ancestor's.
    pub frozen: Option<FreezeView>,
    /// Calls in flight, its descendants' included.
    pub calls: u32,
    /// Running jobs, its descendants' included.
    pub jobs: u32,
    /// Until when the token from before the last rotation works.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub grace_until: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

fn frozen<'a>(chain: impl IntoIterator<Item = &'a Book>) -> Option<FreezeView> {
    let freeze = chain.into_iter().find_map(|book| book.state.frozen.as_ref())?;
    Some(FreezeView { at: clock::timestamp(freeze.at), reason: freeze.reason.clone() })
}

/// Reads the ancestors, groups and accounts that these keys name, in one query.
pub fn views(db: &mut dyn Db, keys: &[Book], at: &Moment) -> Result<Vec<KeyView>> {
    let described = || keys.iter().filter_map(|book| Some((book, book.scope.key()?)));
    let named = described().flat_map(|(_, key)| key.ancestors.iter().chain(&key.accounts).chain(&key.group));
    let related = by_id(db, named.copied())?;
    let public_id = |id: &ScopeId| related.get(id).map(|book| book.scope.public_id.clone());
    let view = |(book, key): (&Book, &Key)| {
        let Book { scope, state } = book;
        let lineage = || std::iter::once(book).chain(key.ancestors.iter().filter_map(|id| related.get(id)));
        KeyView {
            id: scope.public_id.clone(),
            settings: KeySettings {
                name: scope.name.clone(),
                daily_credits: scope.limits.daily,
                monthly_credits: scope.limits.monthly,
                lifetime_credits: scope.limits.lifetime,
                allow: key.allow.clone(),
                max_concurrency: key.max_concurrency,
                rpm: key.rpm,
                expires_at: key.expires_at.map(clock::timestamp),
                strict: key.strict,
                group: key.group.and_then(|id| related.get(&id)).map(|group| group.scope.name.clone()),
                can_delegate: key.can_delegate,
                allowance: key.allowance,
                accounts: key.accounts.iter().filter_map(public_id).collect(),
                breaker: key.breaker,
                cache: key.cache,
            },
            status: lineage().map(|book| KeyStatus::of(book, at.now)).fold(KeyStatus::Active, Ord::max),
            parent: key.ancestors.first().and_then(public_id),
            windows: Windows::of(book, at),
            raise: RaiseView::of(scope, at),
            frozen: frozen(lineage()),
            calls: state.calls,
            jobs: state.jobs,
            grace_until: key.grace.map(|grace| grace.until).filter(|&until| until > at.now).map(clock::timestamp),
            created_at: clock::timestamp(scope.created_at),
            revoked_at: scope.retired_at.map(clock::timestamp),
        }
    };
    Ok(described().map(view).collect())
}

/// A budget above a key's own. Whose it is stays unsaid.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct SharedBudget {
    /// `parent` for each ancestor, nearest first, then `group`.
    pub scope: &'static str,
    #[serde(flatten)]
    pub windows: Windows,
}

/// What a key may know about itself. The settings are those in force once its ancestors' are applied.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct BudgetView {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub windows: Windows,
    /// What the tightest budget has left, its own or a shared one; null if none has a limit.
    pub remaining: Option<u64>,
    pub shared: Vec<SharedBudget>,
    pub allow: Vec<Permission>,
    pub max_concurrency: Option<u32>,
    pub rpm: Option<u32>,
    pub allowance: Option<u64>,
    pub strict: bool,
    pub can_delegate: bool,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    pub frozen: Option<FreezeView>,
}

/// `chain` is a key, its ancestors, then its group. It has passed `budget::vet`, so it is not empty.
pub fn budget(chain: &[Book], calendar: &Calendar, now: Millis) -> BudgetView {
    let at = Moment::new(calendar, now);
    let (own, keys) = (&chain[0], || chain.iter().filter_map(|book| book.scope.key()));
    let shared = chain[1..].iter().map(|book| SharedBudget {
        scope: if book.scope.key().is_some() { "parent" } else { "group" },
        windows: Windows::of(book, &at),
    });
    let allow = keys().take(1).flat_map(|key| key.allow.iter().copied());
    BudgetView {
        id: own.scope.public_id.clone(),
        name: own.scope.name.clone(),
        windows: Windows::of(own, &at),
        remaining: chain.iter().filter_map(|book| Windows::of(book, &at).remaining()).min(),
        shared: shared.collect(),
        allow: allow.filter(|scope| keys().all(|key| key.allow.contains(scope))).collect(),
        max_concurrency: keys().filter_map(|key| key.max_concurrency).min(),
        rpm: keys().filter_map(|key| key.rpm).min(),
        allowance: keys().map(|key| key.allowance).min().flatten(),
        strict: keys().any(|key| key.strict),
        can_delegate: keys().all(|key| key.can_delegate),
        expires_at: keys().filter_map(|key| key.expires_at).min().map(clock::timestamp),
        frozen: frozen(chain),
    }
}
