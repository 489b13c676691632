//! Calls that wait for their turn.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all};

use super::*;

fn patient(settings: &mut Settings) {
    settings.queue.wait_ms = 10 * MINUTE as u64;
}

impl Office {
    fn join(&self, key: &KeyRef, credits: Credits) -> BoxFuture<'static, Admission> {
        let mut answer = self.apply(request(key, scrape_of(credits)));
        // A call may be looked at twice before it is told to wait.
        (0..2).for_each(|_| self.catch_up());
        assert!((&mut answer).now_or_never().is_none(), "it did not wait");
        answer
    }
}

#[test]
fn a_call_that_must_wait_does_not_block_one_that_can_go() {
    let office = Office::with(patient);
    let first = office.hold(90);
    let large = office.join(&office.key, 50);
    office.spend(10, Cost::Known(10));
    end(first, Cost::Known(40));
    let _held = ticket(block_on(large));
    assert_eq!(office.lifetime(), (50, 50));
}

#[test]
fn a_waiting_call_is_refused_once_the_credits_are_spent_or_its_key_is_revoked() {
    let office = Office::with(patient);
    let (first, second) = (office.hold(60), office.hold(40));
    let (large, small) = (office.join(&office.key, 50), office.join(&office.key, 1));
    end(first, Cost::Known(60));
    assert_eq!(code(block_on(large)), "budget_exceeded");
    office.change(office.key.id, |key| key.retired_at = Some(0));
    assert_eq!(code(block_on(small)), "invalid_key");
    end(second, Cost::Known(3));
    assert_eq!(office.lifetime(), (63, 0));
}

#[test]
fn a_wait_runs_out() {
    let office = Office::with(|settings| settings.queue.wait_ms = 200);
    let (_all, started) = (office.hold(100), std::time::Instant::now());
    assert_eq!(code(office.try_hold(&office.key, 1)), "budget_held");
    assert!(started.elapsed().as_millis() >= 200);
}

#[test]
fn a_waiting_call_notices_credits_that_another_process_freed() {
    let office = Office::with(patient);
    let other = Desk::open(&office.settings, &office.clock);
    let all = ticket(block_on(other.apply(request(&office.key, scrape_of(100)))));
    let waiting = office.join(&office.key, 5);
    end(all, Cost::Known(1));
    drop(ticket(block_on(waiting)));
}

#[test]
fn a_caller_who_leaves_the_queue_holds_nothing() {
    let office = Office::with(patient);
    let all = office.hold(100);
    let (gone, stays) = (office.join(&office.key, 100), office.join(&office.key, 100));
    drop(gone);
    end(all, Cost::Known(0));
    end(ticket(block_on(stays)), Cost::Known(2));
    assert_eq!(office.lifetime(), (2, 0));
}

#[test]
fn the_queue_is_bounded_for_each_family_of_keys_and_in_all() {
    let office = Office::with(|settings| {
        patient(settings);
        (settings.queue.max_waiting_per_key, settings.queue.max_waiting) = (2, 3);
    });
    let child = office.add_key(daily(100), Key { ancestors: vec![office.key.id], ..Key::default() });
    let other = office.add_key(daily(1), Key::default());
    let _held = (office.hold(100), ticket(office.try_hold(&other, 1)));

    let _waiting = (office.join(&office.key, 1), office.join(&child, 1));
    assert_eq!(code(office.try_hold(&child, 1)), "budget_held");
    let _last = office.join(&other, 1);
    assert_eq!(code(office.try_hold(&other, 1)), "budget_held");
}

#[test]
fn keys_take_turns_at_a_busy_account_however_many_calls_one_has_waiting() {
    let mut office = Office::with(patient);
    office.change(office.account, |account| account.retired_at = Some(0));
    office.account = office.add_account(Account { max_concurrency: Some(1), ..Account::default() });
    let modest = office.add_key(daily(100), Key::default());
    let mut running = office.hold(1);
    let keys = std::iter::repeat_n(&office.key, 10).chain([&modest; 3]);
    let mut waiting: Vec<_> = keys.map(|key| office.join(key, 1)).collect();

    for _ in 0..6 {
        end(running, Cost::Known(1));
        let (next, _, rest) = block_on(select_all(waiting));
        (running, waiting) = (ticket(next), rest);
    }
    end(running, Cost::Known(1));
    assert_eq!(office.figures(modest.id, Window::Daily), (3, 0));
}
