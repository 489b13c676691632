//! The settings of an account, as flags and as JSON. The names are firecrawl-lb's.

use serde::Deserialize;
use utoipa::ToSchema;

use super::AccountStatus;
use crate::budget::{Role, Scope, ScopeId, Window};
use crate::clock::MINUTE;
use crate::ledger::manage::input::{self, Nullable, or_none, present, set};
use crate::ledger::{Books, Result};
use crate::pool::{Account, Report};
use crate::pricing::Surcharges;

/// Creates or changes an account. A new one needs an `id`. In a change, an absent field keeps its setting and null
/// clears it.
#[derive(Clone, Debug, Default, Deserialize, ToSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct AccountInput {
    #[arg(skip)]
    pub id: Option<String>,
    /// A name for people [default: the id]
    #[arg(long, value_name = "TEXT")]
    #[serde(alias = "teamLabel")]
    pub team_label: Option<String>,
    /// free, hobby, standard, growth or scale brings that plan's rate limits; other text is only a label
    #[arg(long, value_name = "PLAN", value_parser = or_none::<String>)]
    #[serde(alias = "planType", deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub plan_type: Option<Nullable<String>>,
    /// The most that the gateway may spend on it in a calendar month
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "monthlyBudgetCredits", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub monthly_budget_credits: Option<Nullable<u64>>,
    /// Calls a minute, for each endpoint
    #[arg(long, value_name = "N", value_parser = or_none::<u32>)]
    #[serde(alias = "rpmLimit", deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub rpm_limit: Option<Nullable<u32>>,
    /// Calls in flight at once
    #[arg(long, value_name = "N", value_parser = or_none::<u32>)]
    #[serde(alias = "maxConcurrency", deserialize_with = "present")]
    #[schema(value_type = Option<u32>)]
    pub max_concurrency: Option<Nullable<u32>>,
    /// Team settings that raise prices, such as '{"threat_protection": true}'
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Surcharges>(text))]
    pub surcharges: Option<Surcharges>,
    /// Its balance, until Firecrawl reports one
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "remainingCreditsLive", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub remaining_credits_live: Option<Nullable<u64>>,
    /// Its plan's credits, until Firecrawl reports them
    #[arg(long, value_name = "N", value_parser = or_none::<u64>)]
    #[serde(alias = "planCreditsLive", deserialize_with = "present")]
    #[schema(value_type = Option<u64>)]
    pub plan_credits_live: Option<Nullable<u64>>,
    /// Keep new calls off it until then: a span such as 10m, or a time
    #[arg(long, value_name = "WHEN", value_parser = or_none::<String>)]
    #[serde(alias = "cooldownUntil", deserialize_with = "present")]
    #[schema(value_type = Option<String>)]
    pub cooldown_until: Option<Nullable<String>>,
    /// `paused` and `invalid` pause it, and `active` resumes it. The other two rest it for a minute.
    #[arg(skip)]
    pub status: Option<AccountStatus>,
}

impl AccountInput {
    /// Writes the given settings into an account's scope.
    pub(super) fn apply(&self, scope: &mut Scope) -> Result<()> {
        if self.team_label.is_some() {
            scope.name = input::label("team_label", self.team_label.as_deref())?;
        }
        set(&mut scope.limits.monthly, &self.monthly_budget_credits);
        input::check_credits("monthly_budget_credits", scope.limits.monthly)?;
        let account = described(scope);
        if let Some(plan) = &self.plan_type {
            let stated = plan.as_deref().filter(|&plan| plan != super::UNKNOWN_PLAN);
            account.plan_type = stated.map(|plan| input::label("plan_type", Some(plan))).transpose()?;
        }
        set(&mut account.rpm_limit, &self.rpm_limit);
        set(&mut account.max_concurrency, &self.max_concurrency);
        set(&mut account.surcharges, &self.surcharges);
        match self.status {
            Some(AccountStatus::Paused | AccountStatus::Invalid) => account.paused = true,
            Some(AccountStatus::Active) => account.paused = false,
            Some(AccountStatus::RateLimited | AccountStatus::CreditExhausted) | None => {}
        }
        input::check_positive("rpm_limit", account.rpm_limit)?;
        input::check_positive("max_concurrency", account.max_concurrency)?;
        input::check_credits("surcharges.per_page", Some(account.surcharges.per_page))?;
        input::check_credits("surcharges.zero_data_retention_credits", account.surcharges.zero_data_retention_credits)
    }

    /// Writes the given figures into what is known about an account.
    pub(super) fn apply_standing(&self, books: &mut Books, id: ScopeId) -> Result<()> {
        input::check_credits("remaining_credits_live", self.remaining_credits_live.flatten())?;
        input::check_credits("plan_credits_live", self.plan_credits_live.flatten())?;
        let (now, today) = (books.now, books.today);
        let held = books.book(id)?.state.balances.tally(Window::Lifetime, today).held;
        let standing = books.standing(id)?;
        match self.status {
            Some(AccountStatus::Active) => {
                (standing.resting_until, standing.dry_until) = (0, 0);
                standing.cooldowns.clear();
                standing.rejected.clear();
            }
            Some(AccountStatus::RateLimited) => standing.resting_until = now + MINUTE,
            Some(AccountStatus::CreditExhausted) => (standing.dry_until, standing.dry_from) = (now + MINUTE, 0),
            Some(AccountStatus::Paused | AccountStatus::Invalid) | None => {}
        }
        if let Some(until) = &self.cooldown_until {
            standing.resting_until = until.as_deref().map_or(Ok(0), |text| input::time("cooldown_until", text, now))?;
            standing.cooldowns.clear();
        }

        let balance = &mut standing.balance;
        // With no balance known, the plan's credits are the most that there can be.
        let implied = self.plan_credits_live.filter(|_| balance.report.is_none());
        match self.remaining_credits_live.or(implied) {
            Some(Some(remaining)) => {
                let report = Report { remaining: remaining as i64, ..balance.report.unwrap_or_default() };
                balance.update(report, balance.charged, held, 0, now);
                balance.typed = true;
                // A typed figure is no evidence of what Firecrawl billed.
                balance.forget_anchor();
            }
            Some(None) => {
                balance.report = None;
                balance.forget_anchor();
            }
            None => {}
        }
        if let Some(report) = &mut balance.report {
            set(&mut report.plan_credits, &self.plan_credits_live);
        }
        Ok(())
    }
}

/// The account of a scope that was found as one.
pub(super) fn described(scope: &mut Scope) -> &mut Account {
    match &mut scope.role {
        Role::Account(account) => account,
        Role::Key(_) | Role::Group(_) => unreachable!("the scope was looked up as an account"),
    }
}
