//! What happens between rounds: the operator's changes, the passing of time, and processes that come and go.

use firegate::budget::{Freeze, Group, Key, KeyRef, Limits, Outcome, Raise, Role, Window};
use firegate::clock::{DAY, HOUR, MINUTE};
use firegate::ledger::Entry;
use firegate::pool::Account;

use super::history::{History, Process};
use super::paper::Scope;
use crate::support::desk::Desk;

impl History {
    pub fn set_up(&mut self) {
        // One process alone relies on what it remembers; several must not.
        (0..self.random.u8(1..=3)).for_each(|_| self.start_process());
        // Sometimes more accounts than a request is first offered.
        (0..*self.random.choice(&[1, 2, 3, 10]).unwrap()).for_each(|_| self.add_account());
        for _ in 0..2 {
            let limits = self.limits(600);
            let id = self.desk().add(limits, Role::Group(Group::default()));
            self.paper.scopes.insert(id, Scope { limits, ..Scope::default() });
            self.groups.push(id);
        }
        (0..8).for_each(|_| self.add_key());
    }

    pub fn operate(&mut self) {
        for _ in 0..self.random.u8(1..6) {
            self.saw("operations");
            match self.random.u8(..40) {
                0..=3 => self.add_key(),
                4..=10 => self.change_key(),
                11..=13 => self.change_limits(),
                14..=18 => self.reload_account(),
                19..=28 => self.move_clock(),
                29..=33 => self.correct(),
                34..=35 => self.settle_job(),
                _ => self.disturb_process(),
            }
        }
    }

    fn limits(&mut self, daily: u64) -> Limits {
        let mut limit = |days: u64| (self.random.u8(..3) > 0).then(|| self.random.u64(..=daily * days));
        Limits { daily: limit(1), monthly: limit(8), lifetime: limit(16) }
    }

    /// Mostly one of the latest, so that few calls are wasted on dead keys.
    pub fn any_key(&mut self) -> KeyRef {
        let oldest = if self.one_in(10) { 0 } else { self.keys.len().saturating_sub(8) };
        self.keys[self.random.usize(oldest..self.keys.len())].clone()
    }

    fn any_desk(&mut self) -> &Desk {
        let index = self.random.usize(..self.processes.len());
        &self.processes[index].desk
    }

    fn add_key(&mut self) {
        let parent = (!self.keys.is_empty() && self.random.bool()).then(|| self.any_key());
        let parent =
            parent.filter(|key| key.ancestors.len() < 3 && key.lineage().all(|id| !self.paper.scopes[&id].off));
        let key = Key {
            group: self.random.choice(&self.groups).copied().filter(|_| parent.is_none() && self.random.bool()),
            ancestors: parent.iter().flat_map(KeyRef::lineage).collect(),
            max_concurrency: self.one_in(5).then(|| self.random.u32(1..30)),
            expires_at: self.one_in(8).then(|| self.clock.now() + self.random.i64(0..3 * DAY)),
            ..Key::default()
        };
        let Key { group, max_concurrency, expires_at, .. } = key;
        let limits = self.limits(400);
        let key = self.any_desk().add_key(limits, key);
        self.paper.scopes.insert(key.id, Scope { limits, group, max_concurrency, expires_at, ..Scope::default() });
        self.keys.push(key);
    }

    fn change_key(&mut self) {
        let (KeyRef { id, ancestors }, now) = (self.any_key(), self.clock.now());
        match self.random.u8(..8) {
            0 => {
                self.paper.scope(id).off = true;
                self.any_desk().change(id, move |scope| scope.retired_at = Some(now));
                self.add_key();
            }
            1 => {
                self.paper.scope(id).frozen = true;
                self.any_desk().write(move |books| books.freeze(id, Freeze { at: now, reason: "a test".into() }));
                self.any_desk().write(move |books| books.halt(id));
            }
            2..=3 => {
                let Some((&id, _)) = self.paper.scopes.iter().rfind(|(_, scope)| scope.frozen) else { return };
                self.paper.scope(id).frozen = false;
                self.any_desk().write(move |books| books.state(id).map(|state| state.frozen = None));
            }
            4 if ancestors.is_empty() => {
                let group = self.random.choice(&self.groups).copied().filter(|_| self.random.bool());
                self.paper.scope(id).group = group;
                self.any_desk().change(id, move |scope| {
                    scope.role = Role::Key(Key { group, ..scope.key().unwrap().clone() });
                });
            }
            _ => {
                let (window, credits) = (self.random.choice(Window::ALL).unwrap(), self.random.u64(..300));
                let raise = Some(Raise { window, credits, until: now + self.random.i64(0..DAY) });
                self.paper.scope(id).raise = raise;
                self.any_desk().change(id, move |scope| scope.raise = raise);
            }
        }
    }

    fn change_limits(&mut self) {
        let id = if self.one_in(3) { *self.random.choice(&self.groups).unwrap() } else { self.any_key().id };
        let limits = self.limits(600);
        self.paper.scope(id).limits = limits;
        self.any_desk().change(id, move |scope| scope.limits = limits);
    }

    fn add_account(&mut self) {
        let id = self.any_desk().add_account(Account::default());
        self.paper.scopes.insert(id, Scope::default());
        self.accounts.push(id);
        self.set_account(id, false, false);
    }

    fn reload_account(&mut self) {
        let (id, removed, paused) = (*self.random.choice(&self.accounts).unwrap(), self.one_in(12), self.one_in(12));
        if self.one_in(15) { self.add_account() } else { self.set_account(id, removed, paused) }
    }

    fn set_account(&mut self, id: i64, removed: bool, paused: bool) {
        let (spent, held) = self.paper.scopes[&id].totals(Window::Monthly, self.today());
        let monthly = (!self.one_in(3)).then(|| (spent + held) as u64 + self.random.u64(..600));
        let limits = Limits { monthly, ..Limits::default() };
        let scope = self.paper.scope(id);
        (scope.limits, scope.off) = (limits, removed || paused);
        self.any_desk().change(id, move |scope| {
            scope.role = Role::Account(Account { paused, ..scope.account().unwrap().clone() });
            (scope.limits, scope.retired_at) = (limits, removed.then_some(0));
        });
    }

    fn move_clock(&mut self) {
        let to_midnight = DAY - (self.clock.now() + 9 * HOUR) % DAY;
        self.clock.advance(match self.random.u8(..20) {
            0..=1 => -self.random.i64(0..DAY),
            2 => self.random.i64(0..20 * DAY),
            3..=4 => to_midnight,
            5..=6 => to_midnight - 1,
            7..=12 => self.random.i64(0..12 * HOUR),
            _ => self.random.i64(0..MINUTE),
        });
    }

    /// Lowers an assumed charge.
    fn correct(&mut self) {
        let assumed = self.paper.holds.iter().filter(|(_, hold)| hold.is_assumed() && hold.booked() > 0);
        let Some(id) = self.random.choice(assumed.map(|(&id, _)| id).collect::<Vec<_>>()) else { return };
        let change = -self.random.i64(1..=self.paper.holds[&id].booked());
        let sql = format!("SELECT {} FROM entries WHERE hold_id = $1 AND outcome = 'assumed'", Entry::COLUMNS);
        let entry = self.desk().read(|db| db.first(&sql, &[id.into()], Entry::read)).unwrap();
        self.any_desk().write(move |books| books.correct(&entry, change, "a test"));
        self.paper.correct(id, change);
        self.saw("corrected");
    }

    fn settle_job(&mut self) {
        let Some(&id) = self.random.choice(&self.running) else { return };
        let (job, total) = (self.desk().job(id), self.random.bool().then_some(self.paper.jobs[&id].used));
        let settled = self.any_desk().write(move |books| Ok(books.settle_job(&job, total).is_ok()));
        assert_eq!(settled, self.paper.can_settle(id));
        if settled {
            self.end_job(id, total);
        }
        if settled && total.is_none() && self.paper.jobs[&id].holds.len() == 1 {
            self.show_final_figure(id);
        }
    }

    /// Kills a process or has it taken for dead, and then restarts one.
    fn disturb_process(&mut self) {
        let index = self.random.usize(..self.processes.len());
        if self.random.bool() {
            self.store.execute(&format!("DELETE FROM processes WHERE id = {}", self.processes[index].id));
            self.processes[index].listed = false;
        }
        let index = self.random.usize(..self.processes.len());
        self.kill(index);
        self.start_process();
    }

    pub fn kill(&mut self, index: usize) {
        let id = self.processes.remove(index).id;
        self.calls.retain(|call| call.process != id);
    }

    /// Its first heartbeat closes the calls of every process that is gone, or seems to be.
    pub fn start_process(&mut self) {
        let desk = Desk::open(&self.settings, &self.clock);
        let id = desk.read(|db| db.scalar("SELECT MAX(id) FROM processes", &[]));
        self.processes.push(Process { id, desk, listed: true });

        let listed = |process: i64| self.processes.iter().any(|it| it.id == process && it.listed);
        let safe: Vec<_> = self.calls.iter().filter(|it| listed(it.process)).map(|it| it.ticket.grant.hold).collect();
        let lost = self.paper.holds.iter().filter(|(id, hold)| hold.in_flight && !safe.contains(id));
        for (id, job, credits) in lost.map(|(&id, hold)| (id, hold.job, hold.credits)).collect::<Vec<_>>() {
            match job {
                Some(job) => self.hand_over(id, Some(job), 0, &self.owners[&job].clone()),
                None => self.paper.close(id, Outcome::Assumed, credits),
            }
            self.paper.hold(id).orphaned = true;
            self.saw("orphaned");
        }
    }
}
