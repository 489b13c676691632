//! Pruning keeps the books whole and every table level.

use std::collections::BTreeMap;

use firegate::budget::{Freeze, Job, TokenHash, Window};
use firegate::clock::{HOUR, MINUTE};
use firegate::ledger::{Actor, Poll};
use firegate::pool::Credential;

use super::*;
use crate::support::desk::{batch_of, started, status};
use crate::support::{in_parallel, on_postgres};

impl Shop {
    fn prune(&self, days: u32) {
        assert!(block_on(upkeep::prune(&self.desk.0, days)).unwrap(), "a pass was due");
    }

    fn start_job(&self, request: Request) -> Job {
        let ticket = self.admit(request);
        let (id, ending) = (ticket.grant.hold, started(&ticket));
        end(ticket, ending);
        self.desk.job(id)
    }

    fn finish(&self, job: &Job) {
        block_on(self.desk.0.sight(Poll::of(job, status("completed", Some(3), 3, 3)))).unwrap();
    }

    fn child(&self, parent: &KeyRef) -> KeyRef {
        let (token, expires_at) = (TokenHash(std::array::from_fn(|_| fastrand::u8(..))), Some(self.clock.now() + HOUR));
        let key = Key { token, expires_at, ancestors: parent.lineage().collect(), ..Key::default() };
        self.desk.add_key(Limits::default(), key)
    }

    /// Adds a row to every table that calls can make grow.
    fn live_a_day(&self, day: i64) {
        self.clock.advance(DAY);
        self.fill(200, 1);
        let child = self.child(&self.keys[0]);
        let grandchild = self.child(&child);
        let idempotency_key = Some(format!("day {day}"));
        self.finish(&self.start_job(Request { idempotency_key, ..request(&grandchild, batch_of(3)) }));
        self.correct(self.call(&child, Cost::Assumed), 2, "mostly not billed").unwrap();
        self.desk.write(move |books| {
            books.freeze(child.id, Freeze { at: books.now, reason: "looping".into() })?;
            books.halt(child.id)?;
            books.audit(&Actor::default(), "nothing", json!({}))
        });
        self.fold();
    }

    /// Every table's rows, whoever added the table.
    fn sizes(&self) -> BTreeMap<String, i64> {
        let tables = self.desk.read(|db| db.lock_schema()).into_iter();
        let lasting = "WHERE owner > 0 OR grain IN ('minute', 'hour')";
        let count =
            |table: &str| format!("SELECT COUNT(*) FROM {table} {}", if table == "rollups" { lasting } else { "" });
        tables.map(|table| (table.clone(), self.number(&count(&table)))).collect()
    }
}

#[test]
fn over_ninety_days_every_table_levels_off_and_the_totals_survive() {
    let shop = Shop::new();
    let open = shop.start_job(request(&shop.child(&shop.keys[3]), batch_of(10)));
    let (mut charged, mut counted, mut levels) = (0, 0, Vec::new());
    for day in 1..=90 {
        shop.live_a_day(day);
        charged += shop.number(&format!("SELECT CAST(SUM(charge) AS BIGINT) FROM entries WHERE id > {counted}"));
        counted = shop.number("SELECT MAX(id) FROM entries");
        shop.prune(30);
        if day % 15 == 0 {
            shop.assert_verifies();
            levels.push((shop.sizes(), if on_postgres() { 0 } else { shop.number("PRAGMA page_count") }));
        }
    }
    let ((earlier, earlier_pages), (later, later_pages)) = (&levels[2], &levels[5]);
    for table in ["entries", "doubts", "jobs", "replays", "alerts", "audit", "rollups", "blocks", "carried"] {
        assert!(later[table] > 0, "nothing is in {table}");
    }
    for (table, &rows) in later {
        assert!(rows <= earlier[table] + earlier[table] / 10 + 1, "{table} grew from {} to {rows}", earlier[table]);
    }
    // Only each day's totals are kept for good. A day's detail takes over ten pages.
    assert!(*later_pages <= earlier_pages + 45 * 2, "the file grew from {earlier_pages} to {later_pages} pages");
    let age = shop.clock.now() - shop.number("SELECT MIN(at) FROM entries");
    assert!((30 * DAY - HOUR..=30 * DAY).contains(&age));

    let spent = |&id| shop.desk.book(id).state.balances.tally(Window::Lifetime, Default::default()).spent as i64;
    assert_eq!(shop.accounts.iter().map(spent).sum::<i64>(), charged);
    assert_eq!(shop.chargeback(json!({"from": "2030-01-01"})).total.credits, charged);
    shop.finish(&open);
    assert_eq!((shop.desk.holds().len(), shop.accounts.iter().map(spent).sum()), (0, charged + 3));
    shop.assert_verifies();
}

#[test]
fn entries_that_are_not_folded_stay_and_so_does_the_newest() {
    let shop = Shop::new();
    (0..5).for_each(|_| _ = shop.call(&shop.keys[2], Cost::Known(1)));
    shop.clock.advance(5 * DAY);
    shop.prune(1);
    assert_eq!(shop.desk.entries().len(), 5);
    shop.fold();
    shop.clock.advance(HOUR);
    shop.prune(1);
    assert_eq!(shop.desk.entries().iter().map(|entry| entry.id).collect::<Vec<_>>(), [5]);
    assert_eq!(shop.call(&shop.keys[2], Cost::Known(1)), 6);
    shop.assert_verifies();
}

#[test]
fn a_clock_that_was_wrong_neither_stops_pruning_nor_has_recent_entries_removed() {
    let shop = Shop::new();
    shop.fill(100, 1);
    shop.rig.store.execute("UPDATE entries SET at = at * 2 WHERE id = 10");
    let now = shop.clock.now();
    shop.clock.set(DAY);
    shop.prune(2);
    assert_eq!(shop.desk.entries().len(), 100);
    shop.clock.set(now + 5 * DAY);
    shop.prune(2);
    assert_eq!(shop.desk.entries().len(), 1);
}

#[test]
fn one_replica_makes_each_pass_while_calls_go_on() {
    let shop = Shop::new();
    shop.fill(3_000, 10);
    let desks: Vec<_> = (0..3).map(|_| Desk::open(&shop.settings, &shop.clock)).collect();
    let passes = in_parallel(4, |index| match desks.get(index) {
        Some(desk) => block_on(upkeep::prune(&desk.0, 2)).unwrap(),
        None => shop.keys.iter().cycle().take(60).any(|key| shop.call(key, Cost::Known(1)) == 0),
    });
    assert_eq!(passes.iter().filter(|&&made| made).count(), 1);
    assert!(shop.number("SELECT MIN(at) FROM entries") >= shop.clock.now() - 2 * DAY);
    shop.assert_verifies();
    shop.clock.advance(9 * MINUTE);
    assert!(!block_on(upkeep::prune(&shop.desk.0, 2)).unwrap());
}

#[test]
fn a_removed_credential_is_kept_only_while_a_job_may_need_it() {
    let shop = Shop::new();
    let job = shop.start_job(request(&shop.keys[3], batch_of(3)));
    let retired_at = Some(shop.clock.now());
    shop.desk.change(job.account, move |scope| {
        let Role::Account(account) = &mut scope.role else { panic!() };
        let credential = |(fingerprint, retired_at)| Credential { fingerprint, retired_at, ..Credential::default() };
        account.credentials = [(0, retired_at), (1, retired_at), (2, None)].map(credential).into();
    });
    let kept_after = |days| {
        shop.clock.advance(days * DAY);
        shop.prune(90);
        let book = shop.desk.book(job.account);
        book.scope.account().unwrap().credentials.iter().map(|it| it.fingerprint).collect::<Vec<_>>()
    };
    assert_eq!(kept_after(1), [0, 1, 2]);
    assert_eq!(kept_after(2), [0, 2]);
    shop.finish(&job);
    assert_eq!(kept_after(1), [0, 2]);
    assert_eq!(kept_after(2), [2]);
}
