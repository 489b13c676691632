//! Opening a hold, ending it exactly once, and correcting a charge.

use serde::{Deserialize, Serialize};

use super::db::{Table, Value};
use super::shelf::Document;
use super::{Books, Entry, Result, Started, Task};
use crate::budget::{Alert, Book, Cost, Freeze, Hold, HoldId, Job, KeyRef, Outcome, ScopeId};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::pool::Signal;

/// The reason on the correction that reverses an assumed ending, so that the hold can end again.
pub(super) const REOPENED: &str = "The process that made the call reported its true ending";

/// How a request that had a hold came out.
#[derive(Clone)]
pub enum Ending {
    Settled(Settlement),
    /// It started a job, which keeps the hold.
    Started(Box<Started>),
}

#[derive(Clone, Debug)]
pub struct Settlement {
    pub cost: Cost,
    pub status: Option<u16>,
    pub code: Option<String>,
    pub upstream_id: Option<String>,
    pub signal: Option<Signal>,
}

impl Settlement {
    pub fn of(cost: Cost) -> Self {
        Self { cost, status: None, code: None, upstream_id: None, signal: None }
    }
}

/// An assumed charge that later evidence may lower.
#[derive(Serialize, Deserialize)]
pub(super) struct Doubt {
    pub hold: Hold,
    pub at: Millis,
    /// What stands booked now.
    pub charge: Credits,
    /// Closed by another process. If its own was only paused, that one will still report the truth.
    pub orphaned: bool,
}

impl Document for Doubt {
    const TABLE: Table = Table {
        name: "doubts",
        columns: &["id", "account_id", "at", "document"],
        conflict: "ON CONFLICT (id) DO UPDATE SET at = excluded.at, document = excluded.document",
    };

    fn columns<'a>(&'a self, row: &mut Vec<Value<'a>>) {
        row.extend([self.hold.account.into(), self.at.into(), Value::json(self)]);
    }
}

impl Document for Hold {
    const TABLE: Table = Table {
        name: "holds",
        columns: &["id", "process_id", "document"],
        conflict: "ON CONFLICT (id) DO UPDATE SET process_id = excluded.process_id, document = excluded.document",
    };

    fn columns<'a>(&'a self, row: &mut Vec<Value<'a>>) {
        row.extend([self.process.into(), Value::json(self)]);
    }
}

impl Books {
    pub(super) fn open(&mut self, hold: Hold) -> Result<()> {
        self.post(&hold, 0, hold.credits as i64, 1)?;
        self.holds.put(hold.id, hold);
        Ok(())
    }

    /// Moves the balances of every scope that a hold counts against, and their count of open holds.
    pub(super) fn post(&mut self, hold: &Hold, spent: i64, held: i64, opened: i32) -> Result<()> {
        let is_job = hold.endpoint.is_job();
        for id in hold.scopes() {
            let state = self.state(id)?;
            state.balances.post(hold.day, spent, held, is_job);
            let count = if is_job { &mut state.jobs } else { &mut state.calls };
            *count = count.saturating_add_signed(opened);
        }
        Ok(())
    }

    /// Applies the ending of a request. Doing so again, as after a commit whose answer was lost, changes nothing.
    pub(super) fn end(&mut self, id: HoldId, ending: &Ending) -> Result<()> {
        self.revive(id, ending)?;
        if self.holds.peek(id).is_none_or(|hold| hold.process.is_none()) {
            return Ok(());
        }
        let Some(hold) = self.holds.take(&mut *self.db, id)? else { return Ok(()) };
        match ending {
            Ending::Started(started) => {
                self.hear(&hold, Signal::Healthy)?;
                self.start(hold, started)
            }
            Ending::Settled(settlement) => {
                if let Some(signal) = settlement.signal {
                    self.hear(&hold, signal)?;
                }
                self.conclude(hold, settlement, false)
            }
        }
    }

    /// Ends a request's hold, which has been taken off its shelf.
    pub(super) fn conclude(&mut self, hold: Hold, settlement: &Settlement, orphaned: bool) -> Result<()> {
        match hold.job {
            // If the append went through, the batch's running total will show what it cost.
            Some(job) if settlement.cost == Cost::Assumed => {
                if orphaned {
                    self.doubts.put(hold.id, Doubt { hold: hold.clone(), at: self.now, charge: 0, orphaned });
                }
                self.hand_over(job, hold)
            }
            Some(job) => self.detach(job, &hold).and_then(|()| self.close(hold, settlement, orphaned)),
            None => self.close(hold, settlement, orphaned),
        }
    }

    /// Turns a hold that has been taken off its shelf into an entry.
    pub(super) fn close(&mut self, hold: Hold, settlement: &Settlement, orphaned: bool) -> Result<()> {
        let (charge, outcome) = settlement.cost.booked(hold.credits);
        self.post(&hold, charge as i64, -(hold.credits as i64), -1)?;
        if charge > 0 {
            self.react(&hold, charge, outcome)?;
            self.flag_overrun(&hold, hold.ceiling, charge)?;
        }
        if outcome == Outcome::Assumed {
            self.doubts.put(hold.id, Doubt { hold: hold.clone(), at: self.now, charge, orphaned });
        }
        self.entries.push(Entry {
            charge: charge as i64,
            status: settlement.status,
            code: settlement.code.clone(),
            upstream_id: settlement.upstream_id.clone(),
            ..Entry::of(hold, outcome, self.now)
        });
        Ok(())
    }

    pub(super) fn flag_overrun(&mut self, hold: &Hold, ceiling: Credits, charge: Credits) -> Result<()> {
        if charge > ceiling {
            let alert = Alert::overrun(&self.book(hold.key.id)?.scope, hold, ceiling, charge);
            self.alert(alert);
        }
        Ok(())
    }

    /// What a charge sets off: the account's balance, breakers and alerts.
    pub(super) fn react(&mut self, hold: &Hold, charge: Credits, outcome: Outcome) -> Result<()> {
        let now = self.now;
        self.charge_account(hold, charge, outcome == Outcome::Assumed)?;
        for id in hold.scopes() {
            let book = self.scopes.change(&mut *self.db, id)?;
            let alerts = Alert::thresholds(book, charge, hold.day, &self.rules.thresholds, now);
            let Book { scope, state } = book;
            let breaker = scope.key().and_then(|key| key.breaker).filter(|_| state.frozen.is_none());
            if let Some(freeze) =
                breaker.and_then(|it| state.watch.get_or_insert_default().charge(it, scope, charge, now))
            {
                self.freeze(id, freeze)?;
            }
            alerts.into_iter().for_each(|alert| self.alert(alert));
        }
        Ok(())
    }

    /// Stops a key and its children, and has their jobs cancelled.
    pub fn freeze(&mut self, key: ScopeId, freeze: Freeze) -> Result<()> {
        let book = self.scopes.change(&mut *self.db, key)?;
        let alert = Alert::frozen(&book.scope, &freeze);
        (book.state.frozen, book.state.watch) = (Some(freeze), None);
        self.alert(alert);
        self.schedule(Task::Halt, key, self.now);
        Ok(())
    }

    fn hear(&mut self, hold: &Hold, signal: Signal) -> Result<()> {
        self.signal(hold.account, hold.credential, hold.endpoint.bucket(), signal)
    }

    /// Reopens a hold that was closed while its process seemed dead, so that its true ending can be applied.
    fn revive(&mut self, id: HoldId, ending: &Ending) -> Result<()> {
        let db = &mut *self.db;
        let in_flight = self.holds.get(db, id)?.is_some_and(|hold| hold.process.is_some());
        if in_flight || !self.doubts.get(db, id)?.is_some_and(|doubt| doubt.orphaned) {
            return Ok(());
        }
        let Some(Doubt { hold, charge, .. }) = self.doubts.take(db, id)? else { return Ok(()) };
        if let Some(job) = hold.job {
            return self.append_late(job, hold, ending);
        }
        let entry = Entry::of(hold.clone(), Outcome::Assumed, self.now);
        self.correct(&entry, -(charge as i64), REOPENED)?;
        self.open(hold)
    }

    /// Changes the charge of an earlier entry by a new one, in the same windows and scopes.
    pub fn correct(&mut self, original: &Entry, change: i64, reason: &str) -> Result<()> {
        self.book_correction(original, change, reason)?;
        if let Some(standing) =
            original.account.map(|id| self.state(id)).transpose()?.and_then(|it| it.standing.as_mut())
        {
            standing.balance.forget_anchor();
        }
        Ok(())
    }

    pub(super) fn book_correction(&mut self, original: &Entry, change: i64, reason: &str) -> Result<()> {
        let key = original.key.map(|id| self.key_ref(id)).transpose()?;
        let (keys, others) = (key.iter().flat_map(KeyRef::lineage), original.group.into_iter().chain(original.account));
        self.scopes.load(&mut *self.db, keys.clone())?;
        self.scopes.load(&mut *self.db, others.clone())?;
        for id in keys.chain(others) {
            self.state(id)?.balances.post(original.day, change, 0, false);
        }
        if let Some(id) = original.hold_id
            && let Some(doubt) = self.doubts.take(&mut *self.db, id)?
        {
            // Pages appended later are charged by what the running total adds to this.
            if let Some(job) = doubt.hold.job.filter(|_| !doubt.orphaned)
                && let Some(job) = self.jobs.take(&mut *self.db, job)?
            {
                self.jobs.put(job.id, Job { billed: job.billed.saturating_add_signed(change), ..job });
            }
            self.doubts.put(id, Doubt { charge: doubt.charge.saturating_add_signed(change), ..doubt });
        }
        self.entries.push(Entry {
            at: self.now,
            outcome: Outcome::Correction,
            charge: change,
            note: Some(reason.into()),
            hold: 0,
            saved: 0,
            calls: 0,
            status: None,
            code: None,
            latency_ms: None,
            upstream_id: None,
            ..original.clone()
        });
        Ok(())
    }

    /// Marks this process alive.
    pub(super) fn heartbeat(&mut self, process: i64) -> Result<()> {
        const PROCESSES: Table = Table {
            name: "processes",
            columns: &["id", "seen_at"],
            conflict: "ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at",
        };
        self.db.put(&PROCESSES, &[process.into(), self.now.into()])
    }

    /// Closes the calls of processes that have been silent for too long.
    pub(super) fn bury_the_dead(&mut self) -> Result<()> {
        let bury =
            "DELETE FROM processes WHERE id IN (SELECT id FROM processes WHERE seen_at < $1 FOR UPDATE SKIP LOCKED)";
        self.db.execute(bury, &[(self.now - self.rules.dead_after).into()])?;

        let orphans = "SELECT document FROM holds
                       WHERE process_id IS NOT NULL AND process_id NOT IN (SELECT id FROM processes) LIMIT 5000";
        let orphans: Vec<Hold> = self.db.all(orphans, &[], |row| row.json(0))?;
        self.scopes.load(&mut *self.db, orphans.iter().flat_map(|hold| hold.key.lineage()))?;
        self.scopes.load(&mut *self.db, orphans.iter().flat_map(Hold::scopes))?;
        // Read again under the locks: another process may have been quicker.
        self.holds.load(&mut *self.db, orphans.iter().map(|hold| hold.id))?;
        let lost = Settlement { code: Some("process_died".into()), ..Settlement::of(Cost::Assumed) };
        for Hold { id, .. } in orphans {
            if self.holds.peek(id).is_some_and(|hold| hold.process.is_some())
                && let Some(hold) = self.holds.take(&mut *self.db, id)?
            {
                self.conclude(hold, &lost, true)?;
            }
        }
        Ok(())
    }
}
