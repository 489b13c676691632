//! The model: the books as one would keep them on paper, with a line for each day and sums for the windows.

use std::collections::BTreeMap;

use firegate::budget::{Limits, Outcome, Raise, Window};

/// Days are `yyyymmdd`.
pub type Day = i64;

#[derive(Default)]
pub struct Paper {
    pub scopes: BTreeMap<i64, Scope>,
    /// Every hold that there has been.
    pub holds: BTreeMap<i64, Hold>,
    pub jobs: BTreeMap<i64, Job>,
}

#[derive(Debug, Default)]
pub struct Scope {
    pub limits: Limits,
    pub raise: Option<Raise>,
    /// Revoked, or for an account, removed or paused.
    pub off: bool,
    pub frozen: bool,
    pub expires_at: Option<i64>,
    pub max_concurrency: Option<u32>,
    pub group: Option<i64>,
    pub open_holds: u32,
    /// Spent and held, by the day of admission.
    pub days: BTreeMap<Day, (i64, i64)>,
}

#[derive(Debug, Default)]
pub struct Hold {
    /// The key first, the account last.
    pub scopes: Vec<i64>,
    pub day: Day,
    pub ceiling: i64,
    pub credits: i64,
    pub open: bool,
    /// Its request has not been heard to end.
    pub in_flight: bool,
    /// Another process ended its request, and its own may yet report.
    pub orphaned: bool,
    /// The job that it started or adds to, and whether that job has taken it.
    pub job: Option<i64>,
    pub taken: bool,
    /// Its assumed charge has been corrected to a final figure.
    pub confirmed: bool,
    /// What it has put in the ledger.
    pub entries: Vec<(Outcome, i64)>,
}

/// A batch, and what has truly become of it upstream.
#[derive(Debug, Default)]
pub struct Job {
    /// Past and present.
    pub holds: Vec<i64>,
    pub pages: u64,
    pub completed: u64,
    pub used: u64,
    pub cancelled: bool,
}

pub fn day_of(now: i64) -> Day {
    let tokyo = jiff::Timestamp::from_millisecond(now + 9 * 3_600_000).unwrap();
    tokyo.strftime("%Y%m%d").to_string().parse().unwrap()
}

impl Scope {
    /// The day whose windows are current: a scope never goes back from one that it has used.
    pub fn current(&self, today: Day) -> Day {
        self.days.keys().next_back().map_or(today, |&latest| latest.max(today))
    }

    /// Spent and held in the window around a day.
    pub fn totals(&self, window: Window, day: Day) -> (i64, i64) {
        let days = match window {
            Window::Daily => day..=day,
            Window::Monthly => day / 100 * 100..=day / 100 * 100 + 99,
            Window::Lifetime => 0..=Day::MAX,
        };
        self.days.range(days).fold((0, 0), |sum, (_, line)| (sum.0 + line.0, sum.1 + line.1))
    }

    /// The least that any window has unspent, and the least that any has neither spent nor held.
    pub fn room(&self, day: Day, now: i64) -> (i64, i64) {
        let mut room = (i64::MAX, i64::MAX);
        for (window, limit) in
            Window::ALL.into_iter().zip([self.limits.daily, self.limits.monthly, self.limits.lifetime])
        {
            let Some(limit) = limit else { continue };
            let raise = self.raise.filter(|raise| raise.window == window && now < raise.until);
            let (limit, (spent, held)) = ((limit + raise.map_or(0, |it| it.credits)) as i64, self.totals(window, day));
            room = (room.0.min(limit - spent), room.1.min(limit - spent - held));
        }
        room
    }
}

impl Hold {
    pub fn booked(&self) -> i64 {
        self.entries.iter().map(|(_, charge)| charge).sum()
    }

    pub fn is_assumed(&self) -> bool {
        let last = self.entries.iter().rfind(|(outcome, _)| *outcome != Outcome::Correction);
        !self.open && !self.confirmed && last.is_some_and(|(outcome, _)| *outcome == Outcome::Assumed)
    }
}

impl Paper {
    pub fn scope(&mut self, id: i64) -> &mut Scope {
        self.scopes.get_mut(&id).unwrap()
    }

    pub fn hold(&mut self, id: i64) -> &mut Hold {
        self.holds.get_mut(&id).unwrap()
    }

    pub fn job(&mut self, id: i64) -> &mut Job {
        self.jobs.get_mut(&id).unwrap()
    }

    fn post(&mut self, id: i64, spent: i64, held: i64, opened: i32) {
        let hold = &self.holds[&id];
        for scope in &hold.scopes {
            let scope = self.scopes.get_mut(scope).unwrap();
            let line = scope.days.entry(hold.day).or_default();
            *line = (line.0 + spent, line.1 + held);
            scope.open_holds = scope.open_holds.checked_add_signed(opened).unwrap();
        }
    }

    pub fn open(&mut self, id: i64) {
        let hold = self.hold(id);
        (hold.open, hold.in_flight) = (true, true);
        let (credits, job) = (hold.credits, hold.job);
        self.post(id, 0, credits, 1);
        if let Some(job) = job {
            self.job(job).holds.push(id);
        }
    }

    pub fn resize(&mut self, id: i64, credits: i64) {
        let before = std::mem::replace(&mut self.hold(id).credits, credits);
        self.post(id, 0, credits - before, 0);
    }

    pub fn close(&mut self, id: i64, outcome: Outcome, charge: i64) {
        let hold = self.hold(id);
        assert!(hold.open, "hold {id} ends twice");
        (hold.open, hold.in_flight) = (false, false);
        hold.entries.push((outcome, charge));
        let credits = hold.credits;
        self.post(id, charge, -credits, -1);
    }

    pub fn correct(&mut self, id: i64, change: i64) {
        self.hold(id).entries.push((Outcome::Correction, change));
        self.post(id, change, 0, 0);
    }

    pub fn open_holds(&self, job: i64) -> Vec<i64> {
        self.jobs[&job].holds.iter().copied().filter(|id| self.holds[id].open).collect()
    }

    /// Open, with no append under way.
    pub fn can_settle(&self, job: i64) -> bool {
        let open = self.open_holds(job);
        !open.is_empty() && open.iter().all(|id| !self.holds[id].in_flight)
    }

    /// What stands booked for a job, and what is held for it.
    pub fn standing(&self, job: i64) -> (i64, i64) {
        let holds = self.jobs[&job].holds.iter().map(|id| &self.holds[id]);
        holds.fold((0, 0), |sum, hold| (sum.0 + hold.booked(), sum.1 + if hold.open { hold.credits } else { 0 }))
    }

    /// Books what a running total adds, filling each hold in turn; with no total, the whole of each.
    pub fn settle_job(&mut self, job: i64, total: Option<u64>) {
        let open = self.open_holds(job);
        for &id in &open {
            let credits = self.holds[&id].credits;
            match total.map(|total| (total as i64 - self.standing(job).0).max(0)) {
                Some(due) if Some(&id) == open.last() => self.close(id, Outcome::Settled, due),
                Some(due) => self.close(id, Outcome::Settled, due.min(credits)),
                None => {
                    self.close(id, Outcome::Assumed, credits);
                    self.hold(id).orphaned = false;
                }
            }
        }
    }
}
