//! The one thread that writes. It takes everything that is waiting as a batch, so one disk sync serves them all.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::admit::Verdict;
use super::batch::{Batch, Fact, Happened};
use super::queue::{Applicant, Queue};
use super::refusals::Runs;
use super::roster::Roster;
use super::{Admission, Admitted, Books, Ending, Error, Settlement, Ticket};
use crate::budget::{Cost, HoldId, Refusal};
use crate::clock::{self, Millis};
use crate::telemetry::metrics;

const LARGEST_BATCH: usize = 4096;
/// A smaller batch shows no load, and a larger one is full enough.
const FILLING: std::ops::Range<usize> = 4..24;
const LINGER: Duration = Duration::from_micros(100);
/// How often waiting calls are looked at for changes that time or another process has brought.
const TICK: Duration = Duration::from_millis(100);
/// How long a stop waits for a database that won't take the last settlements. They are then closed as assumed.
const LAST_CHANCE: Duration = Duration::from_secs(10);

pub(super) enum Op {
    Admit(Applicant),
    Book(Fact),
    /// Runs a transaction of its own.
    Run(Box<dyn FnOnce(&mut Books) + Send>),
    Stop,
}

pub(super) struct Writer {
    books: Books,
    inbox: Receiver<Op>,
    /// For the tickets that it hands out.
    outbox: Sender<Op>,
    refusals: Arc<Mutex<Runs>>,
    /// Only a process that admits calls has an id and a heartbeat.
    process: Option<i64>,
    next_hold: HoldId,
    batch: Batch,
    queue: Queue,
    roster: Roster,
    /// Something has changed that may let a waiting call go.
    stirred: bool,
    next_turns: Instant,
    next_tick: Instant,
    next_heartbeat: Instant,
    /// Until then no other process is taken for dead: what silenced this one may have silenced them all.
    grace_ends: Instant,
    /// Batches that have failed in a row.
    failures: u32,
}

impl Writer {
    pub fn new(
        books: Books,
        (outbox, inbox): (Sender<Op>, Receiver<Op>),
        refusals: Arc<Mutex<Runs>>,
        process: Option<i64>,
    ) -> Self {
        let now = Instant::now();
        Self {
            books,
            inbox,
            outbox,
            refusals,
            process,
            // Ids begin with the process's own, so that no two processes need to agree on them.
            next_hold: process.unwrap_or(0) << 40,
            batch: Batch::default(),
            queue: Queue::default(),
            roster: Roster::default(),
            stirred: false,
            next_turns: now,
            next_tick: now,
            next_heartbeat: now,
            grace_ends: now,
            failures: 0,
        }
    }

    pub fn run(mut self) {
        while self.receive() {
            let now = Instant::now();
            if now >= self.next_tick {
                self.tick(now);
            }
            let turns = self.stirred && self.queue.len() > 0 && now >= self.next_turns;
            if turns {
                self.batch.applicants.splice(0..0, self.queue.take_turns());
                self.stirred = false;
            }
            let deciding = self.write();
            if turns {
                // However long the queue, going through it takes at most a fifth of this thread.
                self.next_turns = Instant::now() + 4 * deciding;
                metrics::METRICS.waiting.set(self.queue.len() as i64);
            }
        }
        self.stop();
    }

    /// Waits for work, and takes all that there is. False once told to stop.
    fn receive(&mut self) -> bool {
        let wake_at = if self.stirred && self.queue.len() > 0 { self.next_turns } else { self.next_tick };
        let patience = if self.batch.len() > 0 { Duration::ZERO } else { wake_at - Instant::now() };
        let mut next = self.inbox.recv_timeout(patience).ok();
        // On top of what a failed commit left, so that calls are still answered while the database is away.
        let most = self.batch.len() + LARGEST_BATCH;
        while let Some(op) = next {
            match op {
                Op::Admit(applicant) => self.batch.applicants.push(applicant),
                Op::Book(fact) => {
                    self.batch.facts.push(fact);
                    self.stirred = true;
                }
                Op::Run(work) => {
                    work(&mut self.books);
                    if std::mem::take(&mut self.books.scopes_changed) {
                        self.roster.expire();
                    }
                    self.stirred = true;
                    // One at a time, so that a stream of these can't hold up the batch.
                    break;
                }
                Op::Stop => return false,
            }
            next = if self.batch.len() < most { self.inbox.try_recv().ok().or_else(|| self.linger()) } else { None };
        }
        true
    }

    /// Under load, a commit costs more than the calls in it, so a batch that is still filling is given a moment.
    fn linger(&self) -> Option<Op> {
        FILLING.contains(&self.batch.len()).then(|| {
            std::thread::sleep(LINGER);
            self.inbox.try_recv().ok()
        })?
    }

    fn tick(&mut self, now: Instant) {
        self.next_tick = now + TICK;
        self.stirred = true;
        self.batch.refusals.extend(self.refusals.lock().take_due(clock::now()));
        if let Some(process) = self.process.filter(|_| now >= self.next_heartbeat) {
            let dead_after = Duration::from_millis(self.books.rules.dead_after as u64);
            self.next_heartbeat = now + dead_after / 4;
            let beat = self.books.transact(|books| {
                books.heartbeat(process)?;
                if now >= self.grace_ends { books.bury_the_dead() } else { Ok(()) }
            });
            if let Err(error) = beat {
                self.grace_ends = Instant::now() + dead_after;
                tracing::warn!(%error, "could not record the heartbeat");
            }
        }
    }

    /// Commits the batch and answers those in it. Gives the time spent deciding.
    fn write(&mut self) -> Duration {
        let mut deciding = Duration::ZERO;
        if self.batch.len() == 0 {
            return deciding;
        }
        let (started, first_hold) = (Instant::now(), self.next_hold);
        self.next_hold += self.batch.applicants.len() as HoldId;
        // The holds that a commit with no answer may have left behind.
        let mut granted = Vec::new();
        let outcome = self.books.transact(|books| {
            let verdicts = self.batch.decide(books, &mut self.roster, self.process.unwrap_or(0), first_hold)?;
            granted.extend(verdicts.iter().map(|verdict| matches!(verdict, Verdict::Answer(Ok(Admitted::Go(_))))));
            deciding = started.elapsed();
            Ok(verdicts)
        });
        match outcome {
            Ok(verdicts) => {
                metrics::committed(started.elapsed());
                self.answer(verdicts);
            }
            Err(error) => self.recover(&error, first_hold, &granted),
        }
        deciding
    }

    fn answer(&mut self, verdicts: Vec<Verdict>) {
        if std::mem::take(&mut self.failures) > 0 {
            tracing::info!("the ledger takes writes again");
        }
        self.batch.refusals.clear();
        for done in self.batch.facts.drain(..).filter_map(|fact| fact.done) {
            let _ = done.send(());
        }
        for (applicant, verdict) in std::mem::take(&mut self.batch.applicants).into_iter().zip(verdicts) {
            match verdict {
                Verdict::Widen => self.batch.applicants.push(Applicant { wide: true, ..applicant }),
                Verdict::Wait(refusal) => {
                    if let Some(applicant) = self.queue.join(applicant, &refusal, &self.books.rules.queue) {
                        reply(applicant, Err(refusal));
                    }
                }
                Verdict::Answer(answer) => {
                    if applicant.waited && answer.is_ok() {
                        self.queue.served(&applicant);
                    }
                    let ticket = |grant| Ticket::new(grant, applicant.request.key.clone(), self.outbox.clone());
                    let answer = answer.map(|admitted| admitted.map(ticket));
                    reply(applicant, answer);
                }
            }
        }
    }

    /// Nothing is forwarded on a failed commit, and nothing that has happened is dropped.
    fn recover(&mut self, error: &Error, first_hold: HoldId, granted: &[bool]) {
        self.failures += 1;
        metrics::METRICS.commit_failures.inc();
        if self.failures.is_power_of_two() {
            tracing::error!(%error, failures = self.failures, "the ledger could not commit");
        }
        for ((applicant, hold), _) in self.batch.applicants.iter().zip(first_hold..).zip(granted).filter(|it| *it.1) {
            let (key, ending) = (applicant.request.key.clone(), Ending::Settled(Settlement::of(Cost::Unsent)));
            self.batch.facts.push(Fact { what: Happened::Ended { hold, key, ending }, done: None });
        }
        self.batch.refusals.clear();
        // A poll can be made again, and a database that stays away must not make them pile up.
        if self.failures > 1 {
            self.batch.facts.retain(|fact| matches!(fact.what, Happened::Ended { .. }));
            for applicant in self.batch.applicants.drain(..) {
                reply(applicant, Err(Refusal::LedgerUnavailable));
            }
            std::thread::sleep(TICK);
        }
    }

    fn stop(mut self) {
        self.batch.applicants.clear();
        self.batch.refusals.extend(self.refusals.lock().take_due(Millis::MAX));
        let deadline = Instant::now() + LAST_CHANCE;
        while self.batch.len() > 0 && Instant::now() < deadline {
            self.write();
        }
        if let Some(process) = self.process {
            let leave = "DELETE FROM processes WHERE id = $1";
            // If this fails, the row goes when it has been silent for long enough.
            let _ = self.books.transact(|books| books.db.execute(leave, &[process.into()]));
        }
    }
}

/// If the caller has gone, the ticket in the answer is dropped, which releases its hold.
fn reply(applicant: Applicant, answer: Admission) {
    if applicant.waited {
        metrics::waited(applicant.arrived.elapsed());
    }
    let _ = applicant.reply.send(answer);
}
