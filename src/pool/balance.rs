//! An account's balance at Firecrawl: the last report, less what was charged since.

use serde::{Deserialize, Serialize};

use crate::clock::{Millis, SECOND};
use crate::credits::Credits;

/// Firecrawl bills in batches, so a report may lack the charges of this long before it.
const BILLING_LAG: Millis = 30 * SECOND;

/// What `team/credit-usage` said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub remaining: i64,
    pub plan_credits: Option<Credits>,
    pub period_start: Option<Millis>,
    pub period_end: Option<Millis>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    pub report: Option<Report>,
    /// The report is the operator's figure, not Firecrawl's.
    pub typed: bool,
    /// When a report last differed from the one before it.
    moved_at: Millis,
    /// The working figure. It may err low, never high.
    live: i64,
    /// The most that can be left if nothing was added. It keeps a report that lags from raising `live`.
    at_most: i64,
    /// Every charge ever booked. Corrections don't lower it: only a report raises the balance.
    pub charged: Credits,
    pub charged_at: Millis,
    /// Top-ups and renewals seen. Each starts a new round of alerts.
    pub refills: u32,
    anchor: Option<Anchor>,
    /// Credits that Firecrawl has taken beyond the ledger's figure, over all comparisons.
    pub drift: i64,
}

/// A report taken at rest, to compare later ones with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Anchor {
    at: Millis,
    remaining: i64,
    charged: Credits,
}

/// What Firecrawl took and what the ledger booked, over a stretch in which the two must agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub since: Millis,
    pub until: Millis,
    pub taken: Credits,
    pub booked: Credits,
}

impl Balance {
    /// `None` until Firecrawl has reported one: a self-hosted upstream never does.
    pub fn remaining(&self) -> Option<i64> {
        self.report.map(|_| self.live)
    }

    pub fn charge(&mut self, credits: Credits, assumed: bool, now: Millis) {
        self.live -= credits as i64;
        if !assumed {
            self.at_most -= credits as i64;
        }
        self.charged += credits;
        self.charged_at = now;
    }

    /// A charge was corrected by other evidence, so the running comparison no longer adds up.
    pub fn forget_anchor(&mut self) {
        self.anchor = None;
    }

    /// Takes in a report. `charged_before` is [`Self::charged`] as it stood when the report was asked for: later
    /// charges may or may not be in it, so they are taken off again.
    pub fn update(
        &mut self,
        report: Report,
        charged_before: Credits,
        held: Credits,
        quiet_period: Millis,
        now: Millis,
    ) -> Option<Comparison> {
        let refilled =
            self.report.is_some_and(|last| report.remaining > last.remaining || report.period_end != last.period_end);
        if refilled {
            self.refills += 1;
            self.anchor = None;
        }
        let idle_for = now - self.charged_at;
        let is_fresh = refilled || self.report.is_none();
        if self.report.is_none_or(|last| last.remaining != report.remaining) {
            self.moved_at = now;
        }
        if is_fresh || idle_for >= BILLING_LAG.min(quiet_period) {
            // Running calls that the report already counts will be charged here later.
            self.at_most = report.remaining + held as i64;
        }
        let meanwhile = self.charged.saturating_sub(charged_before);
        self.live = (report.remaining - meanwhile as i64).min(self.at_most);
        (self.report, self.typed) = (Some(report), false);

        // A job that the ledger has lost sight of shows only as a figure that keeps falling.
        let is_still = is_fresh || now - self.moved_at >= quiet_period;
        let at_rest = held == 0 && meanwhile == 0 && idle_for >= quiet_period && is_still;
        let comparison = self.anchor.map(|anchor| Comparison {
            since: anchor.at,
            until: now,
            taken: (anchor.remaining - report.remaining).max(0) as Credits,
            booked: self.charged - anchor.charged,
        });
        if at_rest {
            self.anchor = Some(Anchor { at: now, remaining: report.remaining, charged: self.charged });
            return comparison.filter(|comparison| comparison.taken != comparison.booked);
        }
        // Late billing can only make Firecrawl's figure smaller, so an excess is proof even on a busy account.
        let excess = comparison.map(|found| Comparison { booked: found.booked + held, ..found });
        excess.filter(|found| found.taken > found.booked).inspect(|_| self.anchor = None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::{HOUR, MINUTE};

    const QUIET: Millis = 10 * MINUTE;

    fn report(balance: &mut Balance, remaining: i64, now: Millis) -> Option<Comparison> {
        balance.update(Report { remaining, ..Report::default() }, balance.charged, 0, QUIET, now)
    }

    fn balance_of(remaining: i64) -> Balance {
        let mut balance = Balance::default();
        report(&mut balance, remaining, HOUR);
        balance
    }

    #[test]
    fn a_report_that_lags_does_not_raise_the_balance() {
        let mut balance = balance_of(100);
        balance.charge(30, false, HOUR + 1);
        report(&mut balance, 100, HOUR + 2);
        assert_eq!(balance.remaining(), Some(70));
    }

    #[test]
    fn a_charge_during_a_refresh_errs_low_until_the_next_one() {
        let mut balance = balance_of(100);
        balance.charge(30, false, HOUR + 1);
        balance.update(Report { remaining: 70, ..Report::default() }, 0, 0, QUIET, HOUR + 2);
        assert_eq!(balance.remaining(), Some(40));
        report(&mut balance, 70, HOUR + 3);
        assert_eq!(balance.remaining(), Some(70));
    }

    #[test]
    fn a_balance_is_proof_only_after_the_quiet_period() {
        let mut balance = balance_of(100);
        balance.charge(30, true, HOUR + 1);
        assert_eq!(report(&mut balance, 100, HOUR + MINUTE), None);
        let found = report(&mut balance, 100, 2 * HOUR).unwrap();
        assert_eq!((found.taken, found.booked), (0, 30));
        assert_eq!(report(&mut balance, 100, 3 * HOUR), None);
    }

    #[test]
    fn a_top_up_voids_the_comparison() {
        let mut balance = balance_of(100);
        balance.charge(30, true, HOUR + 1);
        assert_eq!(report(&mut balance, 170, 2 * HOUR), None);
        assert_eq!(balance.remaining(), Some(170));
    }

    #[test]
    fn spending_that_bypasses_the_gateway_shows_on_a_busy_account() {
        let mut balance = balance_of(100);
        balance.charge(5, false, HOUR + 1);
        let found = report(&mut balance, 60, HOUR + 2).unwrap();
        assert_eq!((found.taken, found.booked), (40, 5));
    }
}
