//! What the operator is told, and when.

use serde::{Deserialize, Serialize};

use super::{Book, Day, Freeze, Hold, Scope};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::pool::{Comparison, Fingerprint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    BudgetThreshold,
    KeyFrozen,
    Overrun,
    AccountLow,
    AccountOut,
    CredentialRejected,
    Drift,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// The ledger keeps one alert for each cause.
    pub cause: String,
    pub kind: AlertKind,
    /// `key`, `group` or `account`.
    pub subject_kind: String,
    pub subject_id: String,
    pub subject_name: String,
    pub text: String,
}

impl Alert {
    fn new(kind: AlertKind, scope: &Scope, occasion: impl std::fmt::Display, news: String) -> Self {
        Self {
            cause: format!("{kind:?}/{}/{occasion}", scope.id),
            kind,
            subject_kind: scope.kind().into(),
            subject_id: scope.public_id.clone(),
            subject_name: scope.name.clone(),
            text: format!("The {} \"{}\" {news}.", scope.kind(), scope.name),
        }
    }

    /// The thresholds that a charge, already booked to `day`, has just passed.
    pub fn thresholds(book: &Book, charge: Credits, day: Day, percents: &[u64], now: Millis) -> Vec<Self> {
        // Children are short-lived and meant to use up what they were given; their parents raise the alert.
        if book.scope.key().is_some_and(|key| !key.ancestors.is_empty()) {
            return Vec::new();
        }
        let latest = book.state.balances.day;
        let mut alerts = Vec::new();
        for (window, limit, tally) in book.limited(now, latest).filter(|w| w.0.period(day) == w.0.period(latest)) {
            let passed = |percent: &&u64| {
                let mark = (limit * **percent).div_ceil(100);
                tally.spent >= mark && tally.spent.saturating_sub(charge) < mark
            };
            for percent in percents.iter().filter(passed) {
                let (name, spent) = (window.name(), tally.spent);
                let news = format!("has reached {percent}% of its {name} budget: {spent} of {limit} credits");
                let occasion = format!("{name}/{}/{limit}/{percent}", window.period(day));
                alerts.push(Self::new(AlertKind::BudgetThreshold, &book.scope, occasion, news));
            }
        }
        alerts
    }

    /// An account whose balance, `before` a moment ago, has just run out or fallen to a tenth of its plan.
    pub fn balance(book: &Book, before: Option<i64>) -> Option<Self> {
        let balance = &book.state.standing.as_ref()?.balance;
        let left = balance.remaining()?;
        let fell_to = |mark: i64| left <= mark && before.is_none_or(|before| before > mark);
        let (kind, news) = if fell_to(0) {
            (AlertKind::AccountOut, "is out of credits".into())
        } else {
            let plan = balance.report?.plan_credits.filter(|&plan| fell_to(plan as i64 / 10))?;
            (AlertKind::AccountLow, format!("is about to run out: {left} of {plan} credits are left"))
        };
        Some(Self::new(kind, &book.scope, balance.refills, news))
    }

    pub fn frozen(key: &Scope, freeze: &Freeze) -> Self {
        Self::new(AlertKind::KeyFrozen, key, freeze.at, format!("was frozen: {}", freeze.reason))
    }

    pub fn overrun(key: &Scope, hold: &Hold, ceiling: Credits, charge: Credits) -> Self {
        let (endpoint, request) = (hold.endpoint.name(), &hold.request_id);
        let news = format!("was billed {charge} credits for a {endpoint} with a ceiling of {ceiling} ({request})");
        Self::new(AlertKind::Overrun, key, hold.id, news)
    }

    pub fn rejected(account: &Scope, credential: Fingerprint, now: Millis) -> Self {
        let id = account.account().and_then(|account| account.credential(credential)).map_or("", |found| &found.id);
        let news = format!("had its credential \"{id}\" rejected by Firecrawl");
        Self::new(AlertKind::CredentialRejected, account, format_args!("{credential}/{now}"), news)
    }

    pub fn drift(account: &Scope, found: Comparison) -> Self {
        let Comparison { taken, booked, .. } = found;
        let hint = if taken > booked {
            "Prices may have risen, or its real key is in use elsewhere"
        } else {
            "Prices may have fallen, or it was refunded or topped up"
        };
        let news = format!("lost {taken} credits at Firecrawl while the ledger booked {booked}. {hint}");
        Self::new(AlertKind::Drift, account, found.since, news)
    }
}
