//! Requests: whether each answer was right, and how each call ends.

use std::sync::{Arc, LazyLock};

use firegate::budget::{Cost, KeyRef, Outcome, Refusal};
use firegate::clock::DAY;
use firegate::firecrawl::Endpoint;
use firegate::ledger::{Admission, Admitted, Placement, Request, Ticket};
use firegate::pricing::Order;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::history::History;
use super::paper::{Hold, Job};
use crate::support::desk::{self, block_on, costing};

#[derive(Clone, Debug)]
pub struct Wish {
    key: KeyRef,
    work: Work,
    idempotency_key: Option<u8>,
    spurned: Vec<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    /// With this ceiling.
    Scrape(u64),
    /// The ledger fits it to what is free.
    OpenScrape,
    Batch {
        pages: u64,
        append_to: Option<i64>,
    },
}

pub struct Call {
    pub ticket: Ticket,
    pub process: i64,
    wish: Wish,
}

type Applied = (Wish, i64, BoxFuture<'static, Admission>);

impl Work {
    fn order(self) -> Arc<Order> {
        static SCRAPES: LazyLock<Vec<Arc<Order>>> = LazyLock::new(|| (1..=20).map(desk::scrape_of).collect());
        static BATCHES: LazyLock<Vec<Arc<Order>>> = LazyLock::new(|| (1..=20).map(desk::batch_of).collect());
        match self {
            Self::Scrape(credits) => SCRAPES[credits as usize - 1].clone(),
            Self::OpenScrape => desk::order(Endpoint::Scrape, json!({"url": "https://example.com"})),
            Self::Batch { pages, .. } => BATCHES[pages as usize - 1].clone(),
        }
    }

    /// The smallest and the largest hold that it can be given.
    fn holds(self) -> (i64, i64) {
        match self {
            Self::Scrape(credits) => (credits as i64, credits as i64),
            Self::OpenScrape => (1, 100),
            Self::Batch { pages, .. } => (2 * pages as i64, 2 * pages as i64),
        }
    }

    fn appends_to(self) -> Option<i64> {
        if let Self::Batch { append_to, .. } = self { append_to } else { None }
    }
}

impl History {
    fn wish(&mut self) -> Wish {
        let mut key = self.any_key();
        let recent_job = self.random.choice(self.owners.keys().rev().take(30).copied().collect::<Vec<_>>());
        let work = match (self.random.u8(..20), recent_job) {
            (0..=1, _) => Work::OpenScrape,
            (2..=5, _) => Work::Batch { pages: self.random.u64(1..=20), append_to: None },
            (6, Some(job)) if !self.paper.jobs[&job].cancelled && self.round.touched.insert(job) => {
                key = self.owners[&job].clone();
                Work::Batch { pages: self.random.u64(1..=5), append_to: Some(job) }
            }
            (7..=12, _) => Work::Scrape(1),
            _ => Work::Scrape(self.random.u64(1..=20)),
        };
        let idempotency_key = (matches!(work, Work::Batch { .. }) && self.one_in(3)).then(|| self.random.u8(..3));
        Wish { key, work, idempotency_key, spurned: Vec::new() }
    }

    /// Sends requests, without waiting for their answers.
    pub fn apply(&mut self, count: usize) -> Vec<Applied> {
        let mut applied: Vec<Applied> = Vec::new();
        for _ in 0..count {
            let mut wish = self.retries.pop().unwrap_or_else(|| self.wish());
            let taken = |it: &Applied| it.0.key == wish.key && it.0.idempotency_key == wish.idempotency_key;
            wish.idempotency_key = wish.idempotency_key.filter(|_| !applied.iter().any(taken));
            let placement = match wish.work.appends_to() {
                Some(job) => Placement::Append { job, account: self.account_of(job) },
                None if self.one_in(8) => Placement::Prefer(*self.random.choice(&self.accounts).unwrap()),
                None => Placement::Any,
            };
            let request = Request {
                placement,
                idempotency_key: wish.idempotency_key.map(|number| number.to_string()),
                spurned: wish.spurned.iter().map(|&account| (account, 0)).collect(),
                ..desk::request(&wish.key, wish.work.order())
            };
            let process = self.any_process();
            applied.push((wish, self.processes[process].id, self.processes[process].desk.apply(request)));
            self.saw("operations");
        }
        applied
    }

    /// Admissions only take room. So whatever their order, what was let in must fit all together, and what was
    /// refused must not fit beside it.
    pub fn judge(&mut self, applied: Vec<Applied>) {
        let answers: Vec<_> = applied.into_iter().map(|(wish, id, answer)| (wish, id, block_on(answer))).collect();
        let (today, now) = (self.today(), self.clock.now());
        self.latest_day = self.latest_day.max(today);
        self.adopt_sizes();
        let before = self.paper.scopes.iter().map(|(&id, scope)| (id, scope.current(today))).collect();
        let stored = if today < self.latest_day { self.desk().holds() } else { Vec::new() };

        let (first_call, mut refused) = (self.calls.len(), Vec::new());
        for (wish, process, answer) in answers {
            match (answer, self.foregone(&wish)) {
                (Ok(Admitted::Go(ticket)), None) => {
                    let day = stored.iter().find(|hold| hold.id == ticket.grant.hold).map_or(today, |hold| hold.day.0);
                    self.admit(Call { ticket, process, wish }, day, &before);
                }
                (Ok(Admitted::Replay { job, .. }), Some(Ok(expected))) if job.id == expected => self.saw("replayed"),
                (Err(refusal), Some(Err(code))) if refusal.status_and_code().1 == code => self.saw(code),
                (Err(refusal), None) => refused.push((wish, refusal)),
                (answer, expected) => panic!("{wish:?} got {:?}, not {expected:?}", answer.map(|_| "in")),
            }
        }
        for call in &self.calls[first_call..] {
            let hold = &self.paper.holds[&call.ticket.grant.hold];
            for scope in hold.scopes.iter().map(|id| &self.paper.scopes[id]) {
                assert!(scope.room(hold.day, now).1 >= 0, "{hold:?} is past the budget of {scope:?}");
                assert!(scope.max_concurrency.is_none_or(|most| scope.open_holds <= most), "too many in {scope:?}");
            }
        }
        for (wish, refusal) in refused {
            assert!(self.justifies(&wish, &refusal, &before), "{wish:?} should not have got {refusal:?}");
            self.saw(refusal.status_and_code().1);
        }
    }

    /// The answer to a request that no budget decides: a job to replay, or the code of a refusal.
    fn foregone(&self, wish: &Wish) -> Option<Result<i64, &'static str>> {
        let (now, keys) = (self.clock.now(), || wish.key.lineage().map(|id| &self.paper.scopes[&id]));
        if keys().any(|key| key.off || key.expires_at.is_some_and(|at| at <= now)) {
            return Some(Err("invalid_key"));
        }
        let earlier = wish.idempotency_key.and_then(|number| self.replays.get(&(wish.key.id, number)));
        if let Some((_, hold)) = earlier.filter(|(at, _)| now - at < 2 * DAY) {
            match &self.paper.holds[hold] {
                Hold { in_flight: true, .. } => return Some(Err("idempotency_conflict")),
                Hold { taken: true, job: Some(job), .. } => return Some(Ok(*job)),
                hold if hold.is_assumed() && hold.booked() > 0 => return Some(Err("idempotency_conflict")),
                _ => {}
            }
        }
        keys().any(|key| key.frozen).then_some(Err("key_frozen"))
    }

    fn admit(&mut self, call: Call, day: i64, before: &Days) {
        let (wish, id, credits) = (&call.wish, call.ticket.grant.hold, call.ticket.grant.fit.hold as i64);
        let (account, (least, most)) = (call.ticket.grant.account.id, wish.work.holds());
        assert!((least..=most).contains(&credits), "{wish:?} holds {credits}");
        assert!(self.candidates(wish).contains(&account), "{wish:?} went to account {account}");
        let scopes: Vec<_> = self.chain(&wish.key).chain([account]).collect();
        assert!(scopes.iter().all(|id| before[id] <= day) && day <= self.latest_day, "{wish:?} is booked to {day}");

        let hold = Hold { scopes, day, ceiling: credits, credits, job: wish.work.appends_to(), ..Hold::default() };
        assert!(self.paper.holds.insert(id, hold).is_none(), "two holds have the id {id}");
        self.paper.open(id);
        if let Some(number) = wish.idempotency_key {
            self.replays.insert((wish.key.id, number), (self.clock.now(), id));
        }
        self.saw(if day > self.today() { "clock behind" } else { "admitted" });
        self.calls.push(call);
    }

    fn justifies(&self, wish: &Wish, refusal: &Refusal, before: &Days) -> bool {
        let (now, (least, most)) = (self.clock.now(), wish.work.holds());
        // While the clock is behind, the round itself may have moved a scope to a later day.
        let rooms = |id: i64| {
            let scope = &self.paper.scopes[&id];
            let days = scope.days.range(before[&id]..).map(|(&day, _)| day).chain([before[&id]]);
            days.map(move |day| scope.room(day, now))
        };
        let spent = |id| rooms(id).any(|room| room.0 < least);
        let unspent = |id| rooms(id).any(|room| room.0 >= least);
        let full = |id, needed| rooms(id).any(|room| room.1 < needed);
        let mut chain = self.chain(&wish.key);
        match refusal {
            Refusal::BudgetExceeded(_) => chain.any(spent),
            _ if !self.chain(&wish.key).all(unspent) => false,
            Refusal::BudgetHeld(short) => short.needed as i64 <= most && chain.any(|id| full(id, short.needed as i64)),
            Refusal::Concurrency { .. } => chain
                .map(|id| &self.paper.scopes[&id])
                .any(|key| key.max_concurrency.is_some_and(|n| key.open_holds >= n)),
            Refusal::NoAccount(_) => self.candidates(wish).into_iter().all(spent),
            Refusal::PoolBusy { .. } => self.candidates(wish).into_iter().all(|id| full(id, least)),
            _ => false,
        }
    }

    /// A key, its ancestors and its group.
    fn chain<'a>(&self, key: &'a KeyRef) -> impl Iterator<Item = i64> + use<'a> {
        key.lineage().chain(self.paper.scopes[&key.lineage().last().unwrap()].group)
    }

    fn candidates(&self, wish: &Wish) -> Vec<i64> {
        let accounts = wish.work.appends_to().map_or(self.accounts.clone(), |job| vec![self.account_of(job)]);
        accounts.into_iter().filter(|id| !self.paper.scopes[id].off && !wish.spurned.contains(id)).collect()
    }

    fn account_of(&self, job: i64) -> i64 {
        *self.paper.holds[&job].scopes.last().unwrap()
    }

    pub fn end_calls(&mut self, count: usize) {
        for _ in 0..count.min(self.calls.len() * 4 / 5) {
            let index = self.random.usize(..self.calls.len());
            let Call { process, wish, .. } = &self.calls[index];
            let elsewhere = self.round.only.is_some_and(|only| self.processes[only].id != *process);
            if !elsewhere && wish.work.appends_to().is_none_or(|job| self.round.touched.insert(job)) {
                let call = self.calls.swap_remove(index);
                self.end_call(call);
            }
        }
    }

    fn end_call(&mut self, Call { mut ticket, mut wish, process }: Call) {
        let (id, ceiling) = (ticket.grant.hold, ticket.grant.fit.hold);
        let is_job = matches!(wish.work, Work::Batch { .. });
        let (cost, outcome, charge) = match self.random.u8(..20) {
            0 => (Cost::Unsent, Outcome::Unsent, 0),
            1 => (Cost::Assumed, Outcome::Assumed, ceiling),
            2 => (Cost::TurnedAway, Outcome::Failover, 0),
            3 => (Cost::Failed(0), Outcome::Failed, 0),
            4 if !is_job => (Cost::Failed(1), Outcome::Failed, 1),
            5 if !is_job => (Cost::Known(ceiling + 3), Outcome::Settled, ceiling + 3),
            _ => Some(self.random.u64(0..=ceiling.min(6))).map(|it| (Cost::Known(it), Outcome::Settled, it)).unwrap(),
        };
        self.saw("operations");
        if let Some(id) = self.reopen(id, matches!(outcome, Outcome::Settled | Outcome::Assumed)) {
            match (wish.work, outcome) {
                (Work::Batch { pages, append_to }, Outcome::Settled) => self.hand_over(id, append_to, pages, &wish.key),
                (Work::Batch { pages, append_to: Some(job) }, Outcome::Assumed) => {
                    let arrived = if self.random.bool() { pages } else { 0 };
                    self.hand_over(id, Some(job), arrived, &wish.key);
                }
                _ => self.paper.close(id, outcome, charge as i64),
            }
        }
        for (happened, situation) in [
            (charge > ceiling, "overrun"),
            (charge > 0 && self.paper.holds[&id].day < self.today(), "charged to an earlier day"),
        ] {
            happened.then(|| self.saw(situation));
        }
        if outcome == Outcome::Failover && wish.work.appends_to().is_none() {
            wish.spurned.push(ticket.grant.account.id);
            self.retries.push(wish);
            self.saw("failover");
        }

        if cost != Cost::Unsent {
            ticket.mark_sent();
        }
        if matches!(cost, Cost::Unsent | Cost::Assumed) && self.one_in(4) {
            drop(ticket);
            self.processes.iter().find(|it| it.id == process).unwrap().desk.catch_up();
        } else {
            let ending = if is_job && outcome == Outcome::Settled { desk::started(&ticket) } else { costing(cost) };
            self.round.receipts.push(ticket.end(ending));
        }
    }

    /// Gives the hold that a call's ending applies to, if any. A call that was taken for lost may yet have one.
    fn reopen(&mut self, id: i64, may_have_arrived: bool) -> Option<i64> {
        let hold = self.paper.hold(id);
        if !std::mem::take(&mut hold.orphaned) {
            return hold.in_flight.then_some(id);
        }
        self.saw("revived");
        let hold = self.paper.hold(id);
        match hold.job {
            None => {
                let refund = hold.booked();
                self.paper.correct(id, -refund);
                self.paper.open(id);
                Some(id)
            }
            Some(_) if !may_have_arrived => {
                hold.taken = false;
                None
            }
            Some(_) if hold.open => Some(id),
            job => {
                let (scopes, day, credits) = (hold.scopes.clone(), hold.day, hold.ceiling);
                self.paper.holds.insert(-id, Hold { scopes, day, credits, job, ..Hold::default() });
                self.paper.open(-id);
                self.saw("appended late");
                Some(-id)
            }
        }
    }

    pub fn hand_over(&mut self, id: i64, append_to: Option<i64>, pages: u64, key: &KeyRef) {
        let job = append_to.unwrap_or(id);
        let hold = self.paper.hold(id);
        (hold.in_flight, hold.taken, hold.job) = (false, true, Some(job));
        self.paper.jobs.entry(job).or_insert_with(|| Job { holds: vec![id], ..Job::default() }).pages += pages;
        self.running.insert(job);
        self.owners.insert(job, key.clone());
        self.saw(if append_to.is_some() { "appended" } else { "job started" });
    }
}

/// Each scope's current day.
type Days = std::collections::BTreeMap<i64, i64>;
