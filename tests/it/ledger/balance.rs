//! What Firecrawl's own balance proves.

use firegate::ledger::{Refreshed, Task};
use firegate::pool::Report;

use super::*;

const QUIET: i64 = 10 * MINUTE;

impl Office {
    /// With a first report, of 1,000 credits.
    fn reported() -> Self {
        let office = Self::new();
        office.report(0, 1000);
        office.clock.advance(SECOND);
        office
    }

    fn refresh_is_due(&self) -> bool {
        !self.write(|books| books.claim(Task::Refresh, 9, &[])).is_empty()
    }

    fn report(&self, after: i64, remaining: i64) {
        self.clock.advance(after);
        let account = self.account;
        let found = Refreshed {
            account,
            asked_at: self.clock.now(),
            charged_before: self.book(account).state.standing.unwrap().balance.charged,
            report: Some(Report { remaining, plan_credits: Some(1000), ..Report::default() }),
            unsupported: false,
            concurrency: None,
            credentials: Vec::new(),
            error: None,
        };
        if let Some(comparison) = self.write(move |books| books.refreshed(&found)) {
            self.write(move |books| books.reconcile(account, comparison));
        }
    }
}

#[test]
fn a_call_that_was_never_billed_is_given_back_after_the_quiet_period_and_only_once() {
    let office = Office::reported();
    office.spend(5, Cost::Known(5));
    office.spend(30, Cost::Assumed);
    office.report(0, 995);
    office.report(QUIET - 1, 995);
    assert_eq!(office.lifetime(), (35, 0));
    (0..3).for_each(|_| office.report(MINUTE, 995));
    assert_eq!(office.charges()[2..], [(Outcome::Correction, -30)]);
    assert_eq!(office.figures(office.key.id, Window::Daily), (5, 0));
    assert_eq!(office.alerts(AlertKind::Drift), [""; 0]);
}

#[test]
fn a_key_gets_back_only_what_it_cannot_have_cost() {
    let office = Office::reported();
    let other = office.add_key(daily(100), Key::default());
    office.spend(30, Cost::Assumed);
    end(ticket(office.try_hold(&other, 3)), Cost::Assumed);
    (0..2).for_each(|_| office.report(QUIET, 996));
    assert_eq!((office.lifetime(), office.figures(other.id, Window::Lifetime)), ((4, 0), (3, 0)));
}

#[test]
fn nothing_is_given_back_across_a_top_up_or_beside_an_open_hold() {
    let office = Office::reported();
    office.spend(30, Cost::Assumed);
    let open = office.hold(1);
    office.report(QUIET, 1000);
    end(open, Cost::Unsent);
    office.report(QUIET, 1500);
    office.report(QUIET, 1500);
    assert_eq!(office.lifetime(), (30, 0));
}

#[test]
fn drift_either_way_is_reported_once_and_changes_no_charge() {
    for (remaining, drift) in [(950, 40), (994, -4)] {
        let office = Office::reported();
        office.spend(10, Cost::Known(10));
        (0..3).for_each(|_| office.report(QUIET, remaining));
        assert_eq!(office.book(office.account).state.standing.unwrap().balance.drift, drift);
        assert_eq!((office.alerts(AlertKind::Drift).len(), office.lifetime()), (1, (10, 0)));
    }
}

#[test]
fn an_account_that_runs_low_and_then_out_alerts_once_for_each_until_it_is_refilled() {
    let office = Office::reported();
    let alerts = || [AlertKind::AccountLow, AlertKind::AccountOut].map(|kind| office.alerts(kind).len());
    (0..2).for_each(|_| office.report(MINUTE, 20));
    assert_eq!(alerts(), [1, 0]);
    assert_eq!(code(office.try_hold(&office.key, 21)), "no_account");
    office.spend(20, Cost::Known(20));
    office.report(MINUTE, 0);
    assert_eq!(alerts(), [1, 1]);
    office.report(MINUTE, 1000);
    office.report(MINUTE, 0);
    assert_eq!(alerts(), [1, 2]);
}

#[test]
fn nothing_is_given_back_while_the_balance_is_still_falling() {
    let office = Office::reported();
    office.spend(30, Cost::Assumed);
    [995, 990, 980].into_iter().for_each(|remaining| office.report(QUIET, remaining));
    assert_eq!(office.lifetime(), (30, 0));
    office.report(QUIET, 980);
    assert_eq!(office.lifetime(), (20, 0));
}

#[test]
fn a_job_whose_id_was_never_learned_is_not_given_back_before_its_deadline() {
    for (wait, spent) in [(QUIET, 40 + 4), (DAY, 4)] {
        let office = Office::reported();
        end(ticket(block_on(office.apply(request(&office.key, batch_of(20))))), Cost::Assumed);
        office.spend(30, Cost::Assumed);
        (0..2).for_each(|_| office.report(wait, 996));
        assert_eq!((office.lifetime(), office.alerts(AlertKind::Drift).len()), ((spent, 0), 0));
    }
}

#[test]
fn a_job_that_seems_to_empty_its_account_has_it_read_before_any_alert() {
    for (left, outs) in [(60, 0), (0, 1)] {
        let office = Office::new();
        office.report(0, 150);
        let job = office.start(45);
        office.report(MINUTE, 70);
        office.see(job, status("completed", Some(90), 45, 45));
        assert_eq!((office.alerts(AlertKind::AccountOut).len(), office.refresh_is_due()), (0, true));
        assert_eq!(code(office.try_hold(&office.key, 1)), "pool_busy");
        office.report(1, left);
        assert_eq!(
            (office.alerts(AlertKind::AccountOut).len(), office.try_hold(&office.key, 1).is_ok()),
            (outs, left > 0)
        );
    }
}

#[test]
fn jobs_that_end_together_share_one_refresh_that_no_call_waits_for() {
    let office = Office::reported();
    for _ in 0..5 {
        office.see(office.start(5), status("completed", Some(5), 5, 5));
        assert!(!office.refresh_is_due());
        office.clock.advance(SECOND);
    }
    assert!(office.refresh_is_due());
    office.report(0, 975);
    office.clock.advance(30 * SECOND);
    assert!(!office.refresh_is_due());
}
