//! Each way in which a job can end.

use firegate::ledger::Task;

use super::*;

impl Office {
    fn due(&self) -> Vec<JobId> {
        self.write(|books| books.claim(Task::Job, 9, &[]))
    }

    /// A poll interval apart, which lets the hold shrink.
    fn see_twice(&self, job: JobId, sighting: Sighting) {
        self.see(job, sighting.clone());
        self.clock.advance(5 * SECOND);
        self.see(job, sighting);
    }

    /// Moves the clock to the next poll, if there is to be one, and gives how far that was.
    fn await_poll(&self) -> Option<i64> {
        let sql = "SELECT due_at FROM tasks WHERE kind = 'job'";
        let wait = (self.read(|db| db.first(sql, &[], |row| row.get::<i64>(0)))? - self.clock.now()).max(0);
        self.clock.advance(wait);
        Some(wait)
    }

    /// Acts as the reconciler until the job has ended, and gives the wait before each poll.
    fn reconcile(&self, job: JobId, mut poll: impl FnMut(&Job) -> Sighting) -> Vec<i64> {
        let mut waits = Vec::new();
        while let Some(wait) = self.await_poll() {
            waits.push(wait);
            assert!(waits.len() < 1000, "the polling never ends");
            self.see(job, poll(&self.job(job)));
        }
        assert!(!self.job(job).is_open());
        waits
    }
}

#[test]
fn a_job_settles_once_however_often_its_end_is_seen() {
    let office = Office::new();
    let job = office.start(20);
    let poll = Poll::of(&office.job(job), status("completed", Some(23), 20, 20));
    let receipts: Vec<_> = (0..50).map(|_| office.desk.0.sight(poll.clone())).collect();
    receipts.into_iter().for_each(|receipt| block_on(receipt).unwrap());
    assert_eq!((office.charges(), office.lifetime()), (vec![(Outcome::Settled, 23)], (23, 0)));
    assert_eq!(office.await_poll(), None);
}

#[test]
fn a_poll_is_claimed_by_one_process_until_its_lease_runs_out() {
    let office = Office::new();
    let job = office.start(5);
    assert_eq!(office.due(), [0; 0]);
    office.await_poll();
    assert_eq!((office.due(), office.due()), (vec![job], vec![]));
    office.clock.advance(firegate::ledger::LEASE);
    let account = office.account;
    assert_eq!(office.write(move |books| books.claim(Task::Job, 9, &[account])), [0; 0]);
    assert_eq!(office.due(), [job]);
}

#[test]
fn a_new_job_may_be_unknown_for_a_while() {
    let office = Office::new();
    let (job, started) = (office.start(20), office.clock.now());
    office.reconcile(job, |_| match office.clock.now() - started {
        ..55_000 => Sighting::Unknown,
        _ => status("completed", Some(21), 20, 20),
    });
    assert_eq!(office.charges(), [(Outcome::Settled, 21)]);
}

#[test]
fn a_job_that_is_never_known_is_assumed_after_the_grace() {
    let office = Office::new();
    let waits = office.reconcile(office.start(20), |_| Sighting::Unknown);
    assert_eq!(waits[1..].iter().sum::<i64>(), MINUTE);
    assert_eq!(office.charges(), [(Outcome::Assumed, 40)]);
}

#[test]
fn a_job_that_expired_during_an_outage_is_assumed_and_can_be_corrected() {
    let mut office = Office::new();
    let job = office.start(50);
    office.see(job, status("scraping", Some(40), 20, 50));
    office.clock.advance(2 * DAY);
    office.desk = Desk::open(&office.settings, &office.clock);
    assert_eq!(office.lifetime(), (0, 100));

    let polls = office.reconcile(job, |_| Sighting::Unknown).len();
    assert!((2..=5).contains(&polls), "{polls} polls");
    let assumed = office.entries().pop().unwrap();
    office.write(move |books| books.correct(&assumed, -45, "the invoice says 55"));
    assert_eq!(office.charges(), [(Outcome::Assumed, 100), (Outcome::Correction, -45)]);
    assert_eq!(office.figures(office.account, Window::Lifetime), (55, 0));
}

#[test]
fn a_cancelled_job_is_settled_only_when_it_has_stopped_billing() {
    let office = Office::new();
    let job = office.start(20);
    office.see(job, Sighting::CancelAnswered);
    let mut used = [8, 8, 8, 11, 11, 14].into_iter();
    let waits =
        office.reconcile(job, |_| used.next().or(Some(14)).map(|n| status("cancelled", Some(n), n, 20)).unwrap());
    assert!(waits[6..].iter().sum::<i64>() >= 90 * SECOND);
    assert_eq!(office.charges(), [(Outcome::Settled, 14)]);
}

/// The meter reads a `creditsUsed` of -1 as absent.
#[test]
fn an_absent_cost_is_never_read_as_zero() {
    for (last, charged) in [(Some(17), (Outcome::Settled, 17)), (None, (Outcome::Assumed, 50))] {
        let office = Office::new();
        let job = office.start(25);
        for completed in [5, 20, 20] {
            office.see(job, status("scraping", None, completed, 25));
        }
        office.see(job, status("completed", None, 25, 25));
        assert_eq!(office.lifetime(), (0, 50));
        office.reconcile(job, |_| status("completed", last, 25, 25));
        assert_eq!(office.charges(), [charged]);
    }
}

#[test]
fn a_job_that_never_ends_is_polled_less_and_less_then_cancelled_and_assumed() {
    let office = Office::with(|settings| settings.jobs.deadline_ms = 2 * HOUR as u64);
    let (job, started) = (office.start(50), office.clock.now());
    let (mut cancelled_after, mut stuck_after) = (Vec::new(), None);
    let waits = office.reconcile(job, |job| {
        let age = office.clock.now() - started;
        stuck_after = stuck_after.or(job.is_stuck(office.clock.now()).then_some(age));
        if job.wants_cancel() {
            cancelled_after.push(age / MINUTE);
            return Sighting::CancelAnswered;
        }
        status("scraping", Some(56), 28, 50)
    });
    assert_eq!((waits[0], waits[100]), (5 * SECOND, MINUTE));
    assert!(waits[..100].is_sorted());
    assert_eq!((stuck_after.unwrap() / MINUTE, cancelled_after), (15, vec![120]));
    assert_eq!(office.charges(), [(Outcome::Assumed, 100)]);
}

#[test]
fn a_job_whose_upstream_stays_silent_keeps_its_hold_until_a_day_past_the_deadline() {
    let office = Office::with(|settings| settings.jobs.max_poll_interval_ms = HOUR as u64);
    let waits = office.reconcile(office.start(5), |_| Sighting::Silent);
    assert_eq!(waits.iter().sum::<i64>() / HOUR, 47);
    assert_eq!(office.charges(), [(Outcome::Assumed, 10)]);
}

#[test]
fn a_bill_past_the_hold_cancels_the_job_and_is_booked_in_full() {
    let office = Office::new();
    let job = office.start(5);
    assert_eq!(office.see(job, status("scraping", Some(8), 2, 5)).cancel, None);
    let passed = office.see(job, status("scraping", Some(14), 3, 5));
    assert_eq!((passed.cancel.unwrap().reason, office.lifetime()), (CancelReason::Overrun, (0, 14)));
    let waits = office.reconcile(job, |job| match job.wants_cancel() {
        true => Sighting::CancelAnswered,
        false => status("cancelled", Some(16), 4, 5),
    });
    assert_eq!(waits[0], 0);
    assert_eq!((office.lifetime(), office.entries()[0].overrun()), ((16, 0), 6));
    assert_eq!(office.alerts(AlertKind::Overrun).len(), 1);
}

#[test]
fn credits_that_a_running_job_gave_back_are_not_taken_again() {
    let office = Office::new();
    let job = office.start(50);
    office.see_twice(job, status("scraping", Some(10), 10, 50));
    assert_eq!(office.lifetime(), (0, 90));
    office.spend(10, Cost::Known(10));

    assert_eq!(office.see(job, status("scraping", Some(40), 30, 50)).cancel, None);
    assert_eq!(office.lifetime(), (10, 90));
    let passed = office.see(job, status("scraping", Some(91), 45, 50));
    assert_eq!(passed.cancel.map(|cancel| cancel.reason), Some(CancelReason::Overrun));
}

#[test]
fn pages_appended_the_next_day_are_not_charged_to_credits_that_were_given_back() {
    let office = Office::new();
    let job = office.start(50);
    office.see_twice(job, status("scraping", Some(49), 49, 50));
    office.spend(49, Cost::Known(49));
    office.clock.advance(20 * HOUR);
    accept(office.append(job, 20));
    office.see(job, status("completed", Some(90), 70, 70));
    assert_eq!(office.charges()[1..], [(Outcome::Settled, 51), (Outcome::Settled, 39)]);
}

#[test]
fn an_append_after_a_corrected_charge_pays_for_its_pages() {
    let office = Office::new();
    let job = office.start(20);
    office.reconcile(job, |_| status("completed", None, 20, 20));
    let assumed = office.entries().pop().unwrap();
    office.write(move |books| books.correct(&assumed, -20, "the invoice says 20"));
    accept(office.append(job, 5));
    office.see(job, status("completed", Some(25), 25, 25));
    assert_eq!(office.lifetime(), (25, 0));
}

#[test]
fn a_batch_that_says_completed_while_appended_pages_run_stays_open() {
    for (last, charge) in [(status("completed", Some(25), 25, 25), 5), (status("completed", Some(22), 22, 25), 2)] {
        let office = Office::new();
        let job = office.start(20);
        office.see(job, status("completed", Some(20), 20, 20));
        accept(office.append(job, 5));
        office.see(job, status("completed", Some(20), 20, 25));
        assert_eq!(office.lifetime(), (20, 10));
        office.reconcile(job, |_| last.clone());
        assert_eq!(office.charges(), [(Outcome::Settled, 20), (Outcome::Settled, charge)]);
    }
}

#[test]
fn a_final_figure_below_one_already_seen_is_not_believed() {
    let office = Office::new();
    let job = office.start(50);
    office.see(job, status("scraping", Some(40), 20, 50));
    office.see(job, status("failed", Some(0), 0, 0));
    assert_eq!(office.charges(), [(Outcome::Settled, 40)]);
}

#[test]
fn polls_in_quick_succession_do_not_shrink_a_hold_whose_cost_lags() {
    let office = Office::new();
    let job = office.start(50);
    for _ in 0..5 {
        office.see(job, status("scraping", Some(30), 30, 50));
        office.clock.advance(SECOND);
    }
    assert_eq!(office.lifetime(), (0, 100));
    office.see(job, status("scraping", Some(55), 31, 50));
    assert_eq!(office.lifetime(), (0, 55 + 20 * 2));
}

#[test]
fn a_charge_above_a_shrunk_hold_raises_an_alert() {
    for (charge, alerts) in [(90, 0), (95, 1)] {
        let office = Office::new();
        let job = office.start(50);
        office.see_twice(job, status("scraping", Some(10), 10, 50));
        office.see(job, status("scraping", Some(charge), 49, 50));
        office.see(job, status("completed", Some(charge), 50, 50));
        assert_eq!((office.lifetime(), office.alerts(AlertKind::Overrun).len()), ((charge, 0), alerts));
    }
}

#[test]
fn a_final_figure_corrects_an_assumed_job_once() {
    for (cost, overruns) in [(23, 0), (47, 1)] {
        let office = Office::new();
        let job = office.start(20);
        office.reconcile(job, |_| Sighting::Unknown);
        office.see(job, status("scraping", Some(9), 9, 20));
        assert_eq!(office.lifetime(), (40, 0));
        office.see(job, status("completed", Some(cost), 20, 20));
        office.see(job, status("completed", Some(cost + 1), 20, 20));
        assert_eq!(office.charges(), [(Outcome::Assumed, 40), (Outcome::Correction, cost as i64 - 40)]);
        assert_eq!((office.job(job).billed, office.alerts(AlertKind::Overrun).len()), (cost, overruns));
    }
}
