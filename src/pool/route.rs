//! Which account carries a call, and why not each other.

use serde::Serialize;

use super::{Account, Credential, Plan, Standing};
use crate::clock::Millis;
use crate::credits::{Credits, UNLIMITED};
use crate::firecrawl::Bucket;

/// Scores this close count as equal, and the credits that lapse first are used first.
const CLOSE: f64 = 0.05;

/// One account's live figures.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub account: &'a Account,
    pub standing: &'a Standing,
    pub removed: bool,
    pub monthly_budget: Option<Credits>,
    pub month_spent: Credits,
    pub month_held: Credits,
    /// Every open hold, of whichever month.
    pub held: Credits,
    pub calls: u32,
    pub jobs: u32,
}

/// Why an account can't take a call now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum Skip {
    #[error("it was removed")]
    Removed,
    #[error("it is paused")]
    Paused,
    #[error("it has no credential that Firecrawl accepts")]
    NoCredential,
    #[error("the key is tied to other accounts")]
    NotAllowed,
    #[error("it has too few credits left")]
    Credits,
    #[error("its balance is being checked")]
    Checking { until: Millis },
    #[error("it is cooling down")]
    Cooling { until: Millis },
    #[error("it is at its rate limit")]
    Rate { until: Millis },
    #[error("it is at its concurrency limit")]
    Concurrency,
    #[error("its credits are held by calls in flight")]
    Held,
}

impl Skip {
    /// When it may pass, if waiting can help at all.
    pub fn passes_at(self, now: Millis) -> Option<Millis> {
        match self {
            Self::Removed | Self::Paused | Self::NoCredential | Self::NotAllowed | Self::Credits => None,
            Self::Checking { until } | Self::Cooling { until } | Self::Rate { until } => Some(until),
            Self::Concurrency | Self::Held => Some(now),
        }
    }
}

/// Each part runs from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, utoipa::ToSchema)]
pub struct Score {
    pub budget: f64,
    pub rate: f64,
    pub concurrency: f64,
    pub health: f64,
}

impl Score {
    pub fn total(self) -> f64 {
        0.45 * self.budget + 0.25 * self.rate + 0.20 * self.concurrency + 0.10 * self.health
    }
}

impl<'a> Offer<'a> {
    /// What is left to spend, were every hold released.
    pub fn unspent(&self) -> Credits {
        self.balance().min(self.budget())
    }

    /// What a new hold may take now.
    pub fn available(&self) -> Credits {
        self.balance().saturating_sub(self.held).min(self.budget().saturating_sub(self.month_held))
    }

    fn balance(&self) -> Credits {
        self.standing.balance.remaining().map_or(UNLIMITED, |remaining| remaining.max(0) as Credits)
    }

    fn budget(&self) -> Credits {
        self.monthly_budget.map_or(UNLIMITED, |budget| budget.saturating_sub(self.month_spent))
    }

    pub fn rpm_limit(&self, bucket: Bucket) -> Option<u32> {
        self.account.rpm_limit.or_else(|| self.account.plan().map(|plan| plan.rpm(bucket)))
    }

    pub fn max_concurrency(&self) -> Option<u32> {
        let planned = || self.account.plan().map(|plan| plan.concurrency);
        self.account.max_concurrency.or(self.standing.concurrency).or_else(planned)
    }

    /// The plan whose limit on polls to respect: the stated one, else the one that the plan's credits imply.
    pub fn likely_plan(&self) -> Option<Plan> {
        self.account.plan().or_else(|| self.standing.balance.report?.plan_credits.map(Plan::with_credits))
    }

    /// The credential to use, unless the account is out of service.
    pub fn credential(&self, now: Millis) -> Result<&'a Credential, Skip> {
        if self.removed {
            return Err(Skip::Removed);
        }
        if self.account.paused {
            return Err(Skip::Paused);
        }
        self.standing.credential(self.account, now).ok_or(Skip::NoCredential)
    }

    /// Whether a call with this hold can go now. What no wait can cure comes first.
    pub fn check(&self, bucket: Bucket, hold: Credits, now: Millis) -> Result<&'a Credential, Skip> {
        let credential = self.credential(now)?;
        let standing = self.standing;
        if standing.checking_until > now {
            return Err(Skip::Checking { until: standing.checking_until });
        }
        if standing.is_dry_for(hold, now) || hold > self.unspent() {
            return Err(Skip::Credits);
        }
        let until = standing.cooldowns.get(&bucket).map_or(0, |&until| until).max(standing.resting_until);
        if until > now {
            return Err(Skip::Cooling { until });
        }
        let rate = self.rpm_limit(bucket).zip(standing.rates.get(&bucket));
        if let Some(until) = rate.and_then(|(limit, rate)| rate.full_until(limit, now)) {
            return Err(Skip::Rate { until });
        }
        // Firecrawl queues a job's pages itself, so only calls that wait for their answer count.
        if self.max_concurrency().is_some_and(|limit| self.calls >= limit) {
            return Err(Skip::Concurrency);
        }
        if hold > self.available() {
            return Err(Skip::Held);
        }
        Ok(credential)
    }

    pub fn score(&self, bucket: Bucket, now: Millis) -> Score {
        let headroom = |used: u32, limit: Option<u32>| {
            limit.map_or(1.0, |limit| (1.0 - f64::from(used) / f64::from(limit.max(1))).max(0.0))
        };
        let plan_credits = self.standing.balance.report.and_then(|report| report.plan_credits);
        let base = plan_credits.into_iter().chain(self.monthly_budget).min();
        Score {
            budget: base.map_or(1.0, |base| (self.available() as f64 / base.max(1) as f64).min(1.0)),
            rate: headroom(self.standing.rates.get(&bucket).map_or(0, |rate| rate.count(now)), self.rpm_limit(bucket)),
            concurrency: headroom(self.calls + self.jobs, self.max_concurrency()),
            health: 1.0 / f64::from(1 + self.standing.recent_errors(now)),
        }
    }

    pub fn lapses_at(&self) -> Millis {
        self.standing.balance.report.and_then(|report| report.period_end).unwrap_or(Millis::MAX)
    }
}

/// The best of the accounts that can take a call, each paired with whatever the caller needs back.
pub fn best<T>(eligible: Vec<(Offer<'_>, T)>, bucket: Bucket, now: Millis) -> Option<T> {
    let score = |offer: &Offer| offer.score(bucket, now).total();
    let top = eligible.iter().map(|(offer, _)| score(offer)).fold(0.0, f64::max);
    let close = eligible.into_iter().map(|(offer, item)| (score(&offer), offer, item)).filter(|x| x.0 >= top - CLOSE);
    let chosen = close.min_by(|(a_score, a, _), (b_score, b, _)| {
        let load = |offer: &Offer| offer.calls + offer.jobs;
        a.lapses_at().cmp(&b.lapses_at()).then(b_score.total_cmp(a_score)).then(load(a).cmp(&load(b)))
    });
    chosen.map(|(_, _, item)| item)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::{DAY, SECOND};
    use crate::pool::{Report, Signal};

    fn account() -> Account {
        Account { credentials: vec![Credential::default()], ..Account::default() }
    }

    fn standing(remaining: i64, period_end: Millis) -> Standing {
        let mut standing = Standing::default();
        let report = Report { remaining, plan_credits: Some(1000), period_start: None, period_end: Some(period_end) };
        standing.balance.update(report, 0, 0, 0, 0);
        standing
    }

    fn offer<'a>(account: &'a Account, standing: &'a Standing) -> Offer<'a> {
        let (month_spent, month_held, held, calls, jobs) = (0, 0, 0, 0, 0);
        Offer { account, standing, removed: false, monthly_budget: None, month_spent, month_held, held, calls, jobs }
    }

    #[test]
    fn the_score_weighs_budget_rate_concurrency_and_health() {
        let account = Account { rpm_limit: Some(4), max_concurrency: Some(10), ..account() };
        let mut standing = standing(500, DAY);
        standing.rates.entry(Bucket::Scrape).or_default().add(0);
        standing.hear(Signal::Failed, &account, 0, Bucket::Scrape, 0);
        let score = Offer { calls: 1, jobs: 1, ..offer(&account, &standing) }.score(Bucket::Scrape, 0);
        assert!((score.total() - (0.45 * 0.5 + 0.25 * 0.75 + 0.20 * 0.8 + 0.10 * 0.5)).abs() < 1e-9);
    }

    #[test]
    fn credits_that_lapse_sooner_win_only_among_close_scores() {
        let account = account();
        let choose = |soon: i64| {
            let (late, soon) = (standing(900, 20 * DAY), standing(soon, DAY));
            best(vec![(offer(&account, &late), "late"), (offer(&account, &soon), "soon")], Bucket::Scrape, 0)
        };
        assert_eq!(choose(850), Some("soon"));
        assert_eq!(choose(500), Some("late"));
    }

    #[test]
    fn a_429_cools_one_bucket_for_the_time_stated() {
        let (account, mut standing) = (account(), Standing::default());
        standing.hear(Signal::RateLimited { wait: 5 * SECOND }, &account, 0, Bucket::Scrape, 0);
        let offer = offer(&account, &standing);
        assert_eq!(offer.check(Bucket::Scrape, 1, 4_999).unwrap_err(), Skip::Cooling { until: 5_000 });
        assert!(offer.check(Bucket::Map, 1, 0).is_ok());
        assert!(offer.check(Bucket::Scrape, 1, 5_000).is_ok());
    }
}
