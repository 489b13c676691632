//! The settings of a key, as flags and as JSON.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::budget::{Breaker, Key, Limits, Role, Scope};
use crate::clock::Millis;
use crate::firecrawl::Permission;
use crate::ledger::db::Db;
use crate::ledger::manage::input::{self, Nullable, invalid, or_none, present, set};
use crate::ledger::manage::{budgets, find_live};
use crate::ledger::{Error, Result};

/// Creates, changes or mints a key. A new key needs a `name`, and a budget or `unlimited`. In a change, an absent
/// field keeps its setting and null clears it.
#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct KeyInput {
    #[arg(skip)]
    pub name: Option<String>,
    /// Credits a day; 0 allows nothing
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "dailyCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub daily_credits: Option<Nullable<u64>>,
    /// Credits a calendar month
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "monthlyCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub monthly_credits: Option<Nullable<u64>>,
    /// Credits in all
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "lifetimeCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub lifetime_credits: Option<Nullable<u64>>,
    /// No budget of its own
    #[arg(long)]
    pub unlimited: bool,
    /// What it may call [default: all but extract and browser]
    #[arg(long, value_name = "SCOPES", value_delimiter = ',', ignore_case = true)]
    pub allow: Option<Vec<Permission>>,
    /// Calls in flight and running jobs, together
    #[arg(long, value_name = "N", value_parser = or_none::<u32>)]
    #[serde(alias = "maxConcurrency", deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub max_concurrency: Option<Nullable<u32>>,
    /// Billed calls a minute
    #[arg(long, value_name = "N", value_parser = or_none::<u32>)]
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub rpm: Option<Nullable<u32>>,
    /// When it stops working: a span such as 30d, or a time
    #[arg(long, value_name = "WHEN", value_parser = or_none::<String>)]
    #[serde(alias = "expires_at", alias = "expiresAt", deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub expires: Option<Nullable<String>>,
    /// Refuse a call that states no ceiling, rather than write one in
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub strict: Option<bool>,
    /// The group whose budget it also counts against
    #[arg(long, value_name = "NAME", value_parser = or_none::<String>)]
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub group: Option<Nullable<String>>,
    /// Let it mint child keys
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[serde(alias = "canDelegate")]
    pub can_delegate: Option<bool>,
    /// Credits to hold for a call that has no ceiling; without it, such calls are refused
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub allowance: Option<Nullable<u64>>,
    /// The only accounts that may carry its calls [default: all]
    #[arg(long, value_name = "IDS", value_parser = account_list)]
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<Vec<String>>)]
    pub accounts: Option<Nullable<Vec<String>>>,
    /// Freeze it on a burst of spend or a repeating request; tune with burst_credits=N,max_repeats=N,window_seconds=N
    #[arg(long, value_name = "SETTINGS", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = or_none::<BreakerInput>)]
    #[serde(deserialize_with = "present")]
    #[schema(value_type = Option<BreakerInput>)]
    pub breaker: Option<Nullable<BreakerInput>>,
    /// Serve repeated scrapes from the gateway's cache, for no credits
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub cache: Option<bool>,
}

const BREAKER: &str = "expected true, false, or whole numbers for burst_credits, max_repeats and window_seconds";

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true, false, or an object of burst_credits, max_repeats and window_seconds")]
pub enum BreakerInput {
    On(bool),
    Tuned(Breaker),
}

impl FromStr for BreakerInput {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let pair = |pair: &str| {
            let (name, number) = pair.split_once('=')?;
            Some((name.trim().replace('-', "_"), number.trim().parse::<u64>().ok()?))
        };
        let tuned = || serde_json::from_value(text.split(',').map(pair).collect::<Option<_>>()?).ok();
        text.parse().map(Self::On).ok().or_else(tuned).ok_or(BREAKER)
    }
}

fn account_list(text: &str) -> std::result::Result<Nullable<Vec<String>>, String> {
    Ok(or_none::<String>(text)?.map(|text| text.split(',').map(|id| id.trim().into()).collect()))
}

impl KeyInput {
    /// Writes the given settings into a key's scope. `before` is its limits, unless it is new.
    pub(super) fn apply(&self, db: &mut dyn Db, scope: &mut Scope, before: Option<Limits>, now: Millis) -> Result<()> {
        if before.is_none() || self.name.is_some() {
            scope.name = input::name(self.name.as_deref())?;
        }
        let given = [self.daily_credits, self.monthly_credits, self.lifetime_credits];
        scope.limits = budgets::limits(before, given, self.unlimited)?;
        let Role::Key(key) = &mut scope.role else { return Err(Error::Corrupt("a key is not a key".into())) };

        set(&mut key.allow, &self.allow);
        key.allow.sort_unstable();
        key.allow.dedup();
        set(&mut key.max_concurrency, &self.max_concurrency);
        set(&mut key.rpm, &self.rpm);
        set(&mut key.strict, &self.strict);
        set(&mut key.can_delegate, &self.can_delegate);
        set(&mut key.allowance, &self.allowance);
        set(&mut key.cache, &self.cache);
        if let Some(expires) = &self.expires {
            key.expires_at = expires.as_deref().map(|text| input::future("expires", text, now)).transpose()?;
        }
        if let Some(breaker) = self.breaker {
            key.breaker = match breaker {
                Some(BreakerInput::Tuned(breaker)) => Some(breaker),
                Some(BreakerInput::On(true)) => Some(key.breaker.unwrap_or_default()),
                Some(BreakerInput::On(false)) | None => None,
            };
        }
        let mut id_of = |field, kind, name: &str| match find_live(db, kind, name) {
            Err(Error::NotFound(message)) => Err(invalid(field, message)),
            found => Ok(found?.scope.id),
        };
        if let Some(group) = &self.group {
            if group.is_some() && !key.ancestors.is_empty() {
                return Err(invalid("group", "a child key is in its root's group, and can have no other"));
            }
            key.group = group.as_deref().map(|name| id_of("group", "group", name)).transpose()?;
        }
        if let Some(accounts) = &self.accounts {
            let names: std::collections::BTreeSet<_> = accounts.iter().flatten().collect();
            key.accounts = names.into_iter().map(|name| id_of("accounts", "account", name)).collect::<Result<_>>()?;
        }
        check(key)
    }
}

fn check(key: &Key) -> Result<()> {
    if key.allow.is_empty() {
        return Err(invalid("allow", "name at least one scope"));
    }
    let breaker = key.breaker.unwrap_or_default();
    input::check_positive("max_concurrency", key.max_concurrency)?;
    input::check_positive("rpm", key.rpm)?;
    input::check_positive("allowance", key.allowance)?;
    input::check_credits("allowance", key.allowance)?;
    input::check_positive("breaker.burst_credits", breaker.burst_credits)?;
    input::check_credits("breaker.burst_credits", breaker.burst_credits)?;
    input::check_positive("breaker.max_repeats", breaker.max_repeats)?;
    input::check_positive("breaker.window_seconds", breaker.window_seconds)
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct RotateInput {
    /// How long the old token goes on working, such as 1h [default: it stops at once]
    #[arg(long, value_name = "SPAN")]
    pub grace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct FreezeInput {
    /// Why; the key's holder is told this
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
}
