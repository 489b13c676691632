//! Processes that share a ledger, die, or only seem to.

use super::*;

impl Office {
    /// Starts another process, to which this one has been silent for too long.
    fn rival(&self) -> Desk {
        let mut settings = self.settings.clone();
        settings.replicas.dead_after_ms = MINUTE as u64;
        self.clock.advance(MINUTE + 1);
        Desk::open(&settings, &self.clock)
    }
}

#[test]
fn three_processes_racing_for_the_last_credits_take_exactly_those() {
    let office = Office::new();
    let desks: Vec<_> = (0..3).map(|_| Desk::open(&office.settings, &office.clock)).collect();
    let admitted = in_parallel(30, |thread| {
        let answers = (0..10).map(|_| block_on(desks[thread % 3].apply(request(&office.key, scrape_of(1)))));
        answers.filter(Result::is_ok).map(|answer| end(ticket(answer), Cost::Known(1))).count()
    });
    assert_eq!((admitted.iter().sum::<usize>(), office.lifetime()), (100, (100, 0)));
}

#[test]
fn a_dropped_ticket_costs_nothing_if_unsent_and_its_whole_hold_if_sent() {
    let office = Office::new();
    drop(office.hold(7));
    office.hold(9).mark_sent();
    office.catch_up();
    assert_eq!(office.charges(), [(Outcome::Unsent, 0), (Outcome::Assumed, 9)]);
}

#[test]
fn a_live_process_keeps_its_calls_however_long_they_take() {
    let office = Office::with(|settings| settings.replicas.dead_after_ms = 400);
    let call = office.hold(10);
    office.clock.advance(DAY);
    let seen_at = || office.read(|db| db.scalar::<i64>("SELECT MAX(seen_at) FROM processes", &[]));
    eventually("a heartbeat", || seen_at() == office.clock.now());
    let _other = Desk::open(&office.settings, &office.clock);
    end(call, Cost::Known(1));
    assert_eq!(office.charges(), [(Outcome::Settled, 1)]);
}

#[test]
fn a_silent_process_has_its_calls_assumed_but_not_its_jobs_and_can_still_tell_the_truth() {
    let office = Office::new();
    let (job, call) = (office.start(10), office.hold(30));
    let submit = ticket(block_on(office.apply(request(&office.key, batch_of(5)))));
    let _rival = office.rival();
    assert_eq!(office.lifetime(), (40, 20));

    end(call, Cost::Known(4));
    let late_job = accept(submit);
    assert_eq!(office.lifetime(), (4, 30));
    office.see(job, status("completed", Some(10), 10, 10));
    office.see(late_job, status("completed", Some(5), 5, 5));
    assert_eq!(office.lifetime(), (19, 0));
}

#[test]
fn pages_that_a_paused_process_appends_after_the_batch_has_settled_are_still_booked() {
    let office = Office::new();
    let job = office.start(10);
    let append = office.append(job, 5);
    let _rival = office.rival();
    assert!(!office.see(job, status("completed", Some(10), 10, 10)).is_open());

    accept(append);
    assert_eq!(office.lifetime(), (10, 10));
    office.see(job, status("completed", Some(15), 15, 15));
    assert_eq!(office.lifetime(), (15, 0));
}
