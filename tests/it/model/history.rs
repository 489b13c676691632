//! One history: rounds of concurrent operations, with the books compared after each.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use firegate::budget::{Day, KeyRef, Window};
use firegate::config::Settings;
use firegate::ledger::{Poll, Receipt, scopes};

use super::calls::{Call, Wish};
use super::paper::{Paper, day_of};
use crate::support::desk::{Desk, block_on};
use crate::support::{Clock, Store};

pub struct History {
    seed: u64,
    pub random: Rng,
    pub paper: Paper,
    pub clock: Clock,
    pub settings: Settings,
    pub processes: Vec<Process>,
    pub keys: Vec<KeyRef>,
    pub groups: Vec<i64>,
    pub accounts: Vec<i64>,
    /// Requests that have a hold and no ending yet.
    pub calls: Vec<Call>,
    /// Requests that an account turned away.
    pub retries: Vec<Wish>,
    /// The jobs that may be open, and the key of every job.
    pub running: BTreeSet<i64>,
    pub owners: BTreeMap<i64, KeyRef>,
    /// Answers from before an append, still on their way.
    pub stale: Vec<Poll>,
    /// For each key and idempotency key, when it was last admitted, and under which hold.
    pub replays: BTreeMap<(i64, u8), (i64, i64)>,
    pub round: Round,
    pub latest_day: i64,
    seen: BTreeMap<&'static str, u64>,
    pub store: Store,
}

pub struct Process {
    pub id: i64,
    pub desk: Desk,
    /// The others have not taken it for dead.
    pub listed: bool,
}

#[derive(Default)]
pub struct Round {
    /// If set, this process does everything, so that endings and admissions can share a batch.
    pub only: Option<usize>,
    pub receipts: Vec<Receipt>,
    /// Jobs that have had their one event of the round.
    pub touched: BTreeSet<i64>,
    /// Jobs whose holds may have changed size, with the least and the most that they may now hold.
    pub resized: Vec<(i64, i64, i64)>,
}

impl History {
    pub fn new(seed: u64) -> Self {
        let store = Store::in_memory();
        let mut settings = store.settings();
        settings.timezone = jiff::tz::TimeZone::get("Asia/Tokyo").unwrap();
        // Nothing here waits or times out; tests/it/ledger has those rules.
        (settings.queue.wait_ms, settings.queue.key_limit_wait_ms) = (0, 0);
        (settings.jobs.unknown_grace_ms, settings.jobs.cancel_quiet_ms) = (0, 0);
        (settings.jobs.deadline_ms, settings.replicas.dead_after_ms) = (1 << 40, 1 << 40);
        Self {
            seed,
            random: Rng::with_seed(seed),
            paper: Paper::default(),
            clock: Clock::at("2030-12-29T12:00Z"),
            settings,
            processes: Vec::new(),
            keys: Vec::new(),
            groups: Vec::new(),
            accounts: Vec::new(),
            calls: Vec::new(),
            retries: Vec::new(),
            running: BTreeSet::new(),
            owners: BTreeMap::new(),
            stale: Vec::new(),
            replays: BTreeMap::new(),
            round: Round::default(),
            latest_day: 0,
            seen: BTreeMap::new(),
            store,
        }
    }

    /// Gives how often each situation came up.
    pub fn play(mut self, length: u64) -> BTreeMap<&'static str, u64> {
        self.set_up();
        while self.seen.get("operations").is_none_or(|&done| done < length) {
            self.operate();
            self.play_round();
            self.compare_balances();
        }
        self.desk().verify();
        self.wind_up();
        self.desk().verify();
        std::mem::take(&mut self.seen)
    }

    /// Events within a step commute, so the model needn't know the order in which racing ledgers took them.
    fn play_round(&mut self) {
        let only = self.random.bool().then(|| self.random.usize(..self.processes.len()));
        self.round = Round { only, ..Round::default() };
        let size = self.random.usize(1..120);
        self.poll_jobs(size / 2);
        self.end_calls(size);
        if only.is_none() {
            self.await_receipts();
        }
        let applied = self.apply(size);
        self.await_receipts();
        self.judge(applied);
    }

    pub fn await_receipts(&mut self) {
        self.round.receipts.drain(..).for_each(|receipt| block_on(receipt).unwrap());
    }

    fn wind_up(&mut self) {
        self.round = Round::default();
        while self.processes.len() > 1 {
            self.kill(1);
        }
        self.kill(0);
        self.start_process();
        self.finish_jobs();
        self.compare_balances();
        assert_eq!(self.desk().holds(), []);

        let mut written = BTreeMap::<i64, Vec<_>>::new();
        for entry in self.desk().entries() {
            let hold = &self.paper.holds[&entry.hold_id.unwrap()];
            let named = (entry.day.0, entry.key, entry.account);
            assert_eq!(named, (hold.day, hold.scopes.first().copied(), hold.scopes.last().copied()), "{entry:?}");
            written.entry(entry.hold_id.unwrap()).or_default().push((entry.outcome, entry.charge));
        }
        for (id, hold) in &self.paper.holds {
            assert_eq!(written.get(id), Some(&hold.entries), "the entries of hold {id}: {hold:?}");
        }
    }

    fn compare_balances(&self) {
        let (today, ids) = (self.today(), self.paper.scopes.keys().copied().collect::<Vec<_>>());
        let books = self.desk().read(|db| scopes::books(db, &ids));
        assert_eq!(books.len(), ids.len());
        for (book, (id, scope)) in books.iter().zip(&self.paper.scopes) {
            for window in Window::ALL {
                let tally = book.state.balances.tally(window, Day(today));
                let expected = scope.totals(window, scope.current(today));
                assert_eq!((tally.spent as i64, tally.held as i64), expected, "{window:?} of scope {id} on {today}");
            }
            assert_eq!(book.state.calls + book.state.jobs, scope.open_holds, "open holds of scope {id}");
        }
    }

    pub fn today(&self) -> i64 {
        day_of(self.clock.now())
    }

    pub fn desk(&self) -> &Desk {
        &self.processes[0].desk
    }

    pub fn any_process(&mut self) -> usize {
        self.round.only.unwrap_or_else(|| self.random.usize(..self.processes.len()))
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }

    pub fn saw(&mut self, situation: &'static str) {
        *self.seen.entry(situation).or_default() += 1;
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("This was the history of MODEL_SEED={}, after {:?}", self.seed, self.seen);
        }
    }
}
