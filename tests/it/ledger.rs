//! The ledger through its own interface, with a clock that the test moves.

mod balance;
mod jobs;
mod opening;
mod postgresql;
mod processes;
mod queue;

use firegate::budget::*;
use firegate::clock::{DAY, HOUR, MINUTE, SECOND};
use firegate::config::Settings;
use firegate::credits::Credits;
use firegate::ledger::{Admission, Admitted, Placement, Poll, Request, Ticket};
use firegate::pool::Account;

use crate::support::desk::*;
use crate::support::{Clock, Cluster, Store, Tap, eventually, in_parallel, on_postgres};

/// A ledger with one account, and one key that has 100 credits a day. It must verify when the test ends.
struct Office {
    desk: Desk,
    clock: Clock,
    settings: Settings,
    account: ScopeId,
    key: KeyRef,
    store: Store,
}

impl std::ops::Deref for Office {
    type Target = Desk;

    fn deref(&self) -> &Desk {
        &self.desk
    }
}

impl Drop for Office {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.verify();
        }
    }
}

impl Office {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(change: impl FnOnce(&mut Settings)) -> Self {
        Self::on(Store::in_memory(), change)
    }

    /// Unless changed, calls don't wait, and there is no heartbeat after the first.
    fn on(store: Store, change: impl FnOnce(&mut Settings)) -> Self {
        let (mut settings, clock) = (store.settings(), Clock::at("2030-03-01T06:00Z"));
        (settings.queue.wait_ms, settings.queue.key_limit_wait_ms, settings.replicas.dead_after_ms) = (0, 0, 1 << 40);
        change(&mut settings);
        let desk = Desk::open(&settings, &clock);
        let (account, key) = (desk.add_account(Account::default()), desk.add_key(daily(100), Key::default()));
        Self { desk, clock, settings, account, key, store }
    }

    fn try_hold(&self, key: &KeyRef, credits: Credits) -> Admission {
        block_on(self.apply(request(key, scrape_of(credits))))
    }

    #[track_caller]
    fn hold(&self, credits: Credits) -> Ticket {
        ticket(self.try_hold(&self.key, credits))
    }

    fn spend(&self, credits: Credits, cost: Cost) {
        end(self.hold(credits), cost);
    }

    /// Starts a batch that holds two credits a page.
    fn start(&self, pages: u64) -> JobId {
        accept(ticket(block_on(self.apply(request(&self.key, batch_of(pages))))))
    }

    fn append(&self, job: JobId, pages: u64) -> Ticket {
        let placement = Placement::Append { job, account: self.account };
        ticket(block_on(self.apply(Request { placement, ..request(&self.key, batch_of(pages)) })))
    }

    /// Gives the job as the sighting leaves it.
    fn see(&self, job: JobId, sighting: Sighting) -> Job {
        block_on(self.desk.0.sight(Poll::of(&self.job(job), sighting))).unwrap();
        self.job(job)
    }

    /// Spent and held.
    fn figures(&self, scope: ScopeId, window: Window) -> (Credits, Credits) {
        let today = self.desk.0.rules().calendar.day(self.clock.now());
        let tally = self.book(scope).state.balances.tally(window, today);
        (tally.spent, tally.held)
    }

    fn lifetime(&self) -> (Credits, Credits) {
        self.figures(self.key.id, Window::Lifetime)
    }

    fn charges(&self) -> Vec<(Outcome, i64)> {
        self.entries().iter().map(|entry| (entry.outcome, entry.charge)).collect()
    }

    fn alerts(&self, kind: AlertKind) -> Vec<String> {
        let all = self.read(|db| db.all("SELECT document FROM alerts ORDER BY at", &[], |row| row.json::<Alert>(0)));
        all.into_iter().filter(|alert| alert.kind == kind).map(|alert| alert.text).collect()
    }
}

fn daily(credits: Credits) -> Limits {
    Limits { daily: Some(credits), ..Limits::default() }
}

#[track_caller]
fn ticket(admission: Admission) -> Ticket {
    let Admitted::Go(ticket) = admission.unwrap() else { panic!("it was answered without a hold") };
    ticket
}

#[track_caller]
fn refusal(admission: Admission) -> Refusal {
    admission.err().expect("a refusal")
}

#[track_caller]
fn code(admission: Admission) -> &'static str {
    refusal(admission).status_and_code().1
}

fn end(ticket: Ticket, cost: Cost) {
    block_on(ticket.end(costing(cost))).unwrap();
}

/// Firecrawl accepts a job, or more pages for one.
fn accept(ticket: Ticket) -> HoldId {
    let (hold, ending) = (ticket.grant.hold, started(&ticket));
    block_on(ticket.end(ending)).unwrap();
    hold
}

#[test]
fn a_day_resets_at_the_advertised_instant_and_an_open_job_stays_in_its_own() {
    for (zone, now, reset) in [
        ("Asia/Tokyo", "2030-03-09T12:00Z", "2030-03-09T15:00Z"),
        // Days of 23 and 25 hours.
        ("America/New_York", "2030-03-10T05:30Z", "2030-03-11T04:00Z"),
        ("America/New_York", "2030-11-03T04:30Z", "2030-11-04T05:00Z"),
    ] {
        let office = Office::with(|settings| settings.timezone = jiff::tz::TimeZone::get(zone).unwrap());
        office.clock.set(Clock::parse(now));
        let job = office.start(20);
        office.spend(60, Cost::Known(60));
        let Refusal::BudgetExceeded(short) = refusal(office.try_hold(&office.key, 41)) else { panic!("not a 402") };
        assert_eq!(short.resets_at, Some(Clock::parse(reset)), "{zone}");

        office.clock.set(Clock::parse(reset) - 1);
        assert_eq!(code(office.try_hold(&office.key, 1)), "budget_held");
        office.clock.advance(1);
        let whole_day = office.hold(100);
        office.see(job, status("completed", Some(25), 20, 20));
        end(whole_day, Cost::Known(7));

        assert_eq!(office.figures(office.key.id, Window::Daily), (7, 0));
        assert_eq!(office.figures(office.key.id, Window::Monthly), (92, 0));
        let days: Vec<_> = office.entries().iter().map(|entry| entry.day.0).collect();
        assert_eq!(days, [days[0], days[0], days[0] + 1]);
    }
}

#[test]
fn a_threshold_alerts_once_in_each_window() {
    let office = Office::new();
    office.spend(79, Cost::Known(79));
    assert_eq!(office.alerts(AlertKind::BudgetThreshold), [""; 0]);
    office.spend(5, Cost::Assumed);
    let assumed = office.entries().pop().unwrap();
    office.write(move |books| books.correct(&assumed, -5, "never billed"));
    office.clock.advance(SECOND);
    (0..21).for_each(|_| office.spend(1, Cost::Known(1)));
    office.clock.advance(DAY);
    office.spend(90, Cost::Known(90));

    let alerts = office.alerts(AlertKind::BudgetThreshold);
    let figures: Vec<_> = alerts.iter().map(|text| text.rsplit_once(": ").unwrap().1).collect();
    assert_eq!(figures, ["84 of 100 credits.", "100 of 100 credits.", "90 of 100 credits."]);
}

#[test]
fn a_runaway_key_is_frozen_once_and_its_jobs_are_cancelled() {
    let mut office = Office::new();
    let breaker = Breaker { burst_credits: Some(10), max_repeats: Some(100), window_seconds: None };
    office.key = office.add_key(daily(100), Key { breaker: Some(breaker), ..Key::default() });
    let (job, key) = (office.start(5), office.key.id);
    let calls: Vec<_> = (0..4).map(|_| office.hold(10)).collect();
    for call in calls {
        office.clock.advance(1);
        end(call, Cost::Known(10));
    }
    assert_eq!(code(office.try_hold(&office.key, 1)), "key_frozen");
    assert_eq!(office.alerts(AlertKind::KeyFrozen).len(), 1);
    assert_eq!(office.write(|books| books.claim(firegate::ledger::Task::Halt, 9, &[])), [key]);
    office.write(move |books| books.halt(key));
    assert_eq!(office.job(job).cancel.unwrap().reason, CancelReason::Frozen);
}

#[test]
fn a_rate_limit_counts_a_child_and_says_how_long_to_wait() {
    let office = Office::new();
    let parent = office.add_key(daily(100), Key { rpm: Some(2), ..Key::default() });
    let child = office.add_key(daily(100), Key { ancestors: vec![parent.id], ..Key::default() });
    let _calls = [&parent, &child].map(|key| ticket(office.try_hold(key, 1)));
    office.clock.advance(20 * SECOND);
    assert_eq!(refusal(office.try_hold(&child, 1)), Refusal::RateLimited { limit: 2, wait: 40 * SECOND });
    office.clock.advance(40 * SECOND);
    drop(ticket(office.try_hold(&child, 1)));
}

#[test]
fn calls_that_race_for_a_keys_first_home_get_the_same_one() {
    let office = Office::new();
    office.add_account(Account::default());
    let at_home = || office.apply(Request { placement: Placement::Home, ..request(&office.key, scrape_of(1)) });
    let tickets = office.in_one_batch(|| [at_home(), at_home(), at_home()]).map(|answer| ticket(block_on(answer)));
    let home = office.book(office.key.id).state.home.unwrap();
    assert_eq!(tickets.each_ref().map(|ticket| ticket.grant.account.id), [home; 3]);
}

#[test]
fn calls_that_race_with_one_idempotency_key_start_one_job() {
    let office = Office::with(|settings| settings.queue.wait_ms = 60_000);
    let submit = || office.apply(Request { idempotency_key: Some("a".into()), ..request(&office.key, batch_of(5)) });
    let [first, second] = office.in_one_batch(|| [submit(), submit()]);
    let job = accept(ticket(block_on(first)));
    assert!(matches!(block_on(second), Ok(Admitted::Replay { job: replayed, .. }) if replayed.id == job));
    assert_eq!(office.lifetime(), (0, 10));
}

#[test]
fn text_from_upstream_with_a_nul_in_it_does_not_stop_the_books() {
    let office = Office::new();
    let job = office.start(5);
    office.see(job, status("scra\0ping", Some(1), 1, 5));
    let mut settlement = firegate::ledger::Settlement::of(Cost::Failed(1));
    (settlement.code, settlement.upstream_id) = (Some("a\0b".into()), Some("\0".into()));
    block_on(office.hold(1).end(firegate::ledger::Ending::Settled(settlement))).unwrap();
    assert_eq!(office.lifetime(), (1, 10));
}
