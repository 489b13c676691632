//! Recomputing every balance from the entries, and checking that each hold ended once.

use foldhash::HashMap;
use serde::Serialize;

use crate::budget::{Balances, Book, Day, Hold, HoldId, Job, KeyRef, Outcome, ScopeId, Window};
use crate::ledger::db::Db;
use crate::ledger::reports::rollups::{self, GATEWAY, Stored};
use crate::ledger::{Error, Ledger, Result, reports, scopes};

/// Differences past this many are only counted.
const MOST_NAMED: usize = 10_000;

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
pub struct Verification {
    pub scopes: u64,
    pub entries: u64,
    pub open_holds: u64,
    /// Empty when the books are right.
    pub differences: Vec<String>,
    /// Further differences, past the first 10,000.
    pub unnamed: u64,
}

impl Verification {
    pub fn is_clean(&self) -> bool {
        self.differences.is_empty()
    }

    fn differs(&mut self, text: String) {
        if self.differences.len() < MOST_NAMED {
            self.differences.push(text);
        } else {
            self.unnamed += 1;
        }
    }
}

/// Checks the ledger as it stands at one moment, while calls go on.
pub async fn verify(ledger: &Ledger) -> Result<Verification> {
    ledger.read(verify_on).await
}

/// [`verify`], on a connection of the caller's.
pub fn verify_on(db: &mut dyn Db) -> Result<Verification> {
    reports::snapshot(db, recount)
}

/// [`verify`], within a transaction of the caller's.
pub(super) fn recount(db: &mut dyn Db) -> Result<Verification> {
    let mut recount = Recount::default();
    recount.start(db)?;
    recount.add_entries(db)?;
    let holds = recount.add_holds(db)?;
    recount.match_jobs(db, holds)?;
    recount.compare_rollups(db)?;
    recount.compare_scopes(db)?;
    Ok(recount.found)
}

#[derive(Default)]
struct Recount {
    found: Verification,
    expected: HashMap<ScopeId, Expected>,
    /// Of child keys only.
    ancestors: HashMap<ScopeId, Vec<ScopeId>>,
    /// Every charge ever made.
    charged: i64,
    /// A bit for each hold that has ended. A process numbers its holds in a row, so 64 share a word.
    ended: HashMap<i64, u64>,
    /// What stands charged for each hold whose last ending was assumed.
    assumed: HashMap<HoldId, i64>,
}

#[derive(Default)]
struct Expected {
    balances: Balances,
    calls: u64,
    jobs: u64,
}

impl Recount {
    fn start(&mut self, db: &mut dyn Db) -> Result<()> {
        db.each("SELECT id, document FROM carried", &[], &mut |row| {
            self.expected.insert(row.get(0)?, Expected { balances: row.json(1)?, ..Expected::default() });
            Ok(())
        })?;
        let gateway = self.expected.remove(&GATEWAY).unwrap_or_default();
        self.charged = gateway.balances.tally(Window::Lifetime, Day::default()).spent as i64;
        db.each("SELECT id, document FROM scopes WHERE parent_id IS NOT NULL", &[], &mut |row| {
            self.ancestors.insert(row.get(0)?, KeyRef::of(&row.json(1)?).ancestors);
            Ok(())
        })
    }

    fn add_entries(&mut self, db: &mut dyn Db) -> Result<()> {
        let sql = "SELECT id, day, outcome, key_id, group_id, account_id, hold_id, charge FROM entries ORDER BY id";
        db.each(sql, &[], &mut |row| {
            let (id, day, charge): (i64, _, i64) = (row.get(0)?, Day(row.get(1)?), row.get(7)?);
            let outcome = row.text(2)?.and_then(Outcome::from_name);
            let outcome = outcome.ok_or_else(|| Error::Corrupt(format!("entry {id} has an unknown outcome")))?;
            let (key, hold) = (row.optional(3)?, row.optional(6)?);
            self.found.entries += 1;
            self.charged += charge;
            if charge < 0 && outcome != Outcome::Correction {
                self.found.differs(format!("entry {id} charges {charge}, but is not a correction"));
            }
            // Refusals and replies from the cache touch no balance.
            if hold.is_some() || charge != 0 {
                let ancestors = key.and_then(|key| self.ancestors.get(&key)).into_iter().flatten().copied();
                for scope in ancestors.chain(key).chain(row.optional(4)?).chain(row.optional(5)?) {
                    self.expected.entry(scope).or_default().balances.post(day, charge, 0, false);
                }
            }
            if let Some(hold) = hold {
                self.follow(id, hold, outcome, charge);
            }
            Ok(())
        })
    }

    fn follow(&mut self, entry: i64, hold: HoldId, outcome: Outcome, charge: i64) {
        if outcome == Outcome::Correction {
            self.assumed.entry(hold).and_modify(|standing| *standing += charge);
            return;
        }
        if self.is_settled(hold) {
            self.found.differs(format!("hold {hold} was settled twice, the second time by entry {entry}"));
        }
        *self.ended.entry(hold >> 6).or_default() |= 1 << (hold & 63);
        match outcome {
            Outcome::Assumed => self.assumed.insert(hold, charge),
            _ => self.assumed.remove(&hold),
        };
    }

    /// An assumed ending that has been reversed leaves the hold free to end again.
    fn is_settled(&self, hold: HoldId) -> bool {
        let ended = self.ended.get(&(hold >> 6)).is_some_and(|word| word >> (hold & 63) & 1 == 1);
        ended && self.assumed.get(&hold) != Some(&0)
    }

    /// Gives the job of each hold that has one.
    fn add_holds(&mut self, db: &mut dyn Db) -> Result<HashMap<HoldId, i64>> {
        let mut of_jobs = HashMap::default();
        db.each("SELECT document FROM holds ORDER BY id", &[], &mut |row| {
            let hold: Hold = row.json(0)?;
            self.found.open_holds += 1;
            if self.is_settled(hold.id) {
                self.found.differs(format!("hold {} is open, but has been settled", hold.id));
            }
            if hold.process.is_none() && hold.job.is_none() {
                self.found.differs(format!("hold {} has neither a process nor a job to end it", hold.id));
            }
            of_jobs.extend(hold.job.map(|job| (hold.id, job)));
            for scope in hold.scopes() {
                let expected = self.expected.entry(scope).or_default();
                expected.balances.post(hold.day, 0, hold.credits as i64, hold.endpoint.is_job());
                *if hold.endpoint.is_job() { &mut expected.jobs } else { &mut expected.calls } += 1;
            }
            Ok(())
        })?;
        Ok(of_jobs)
    }

    fn match_jobs(&mut self, db: &mut dyn Db, mut holds: HashMap<HoldId, i64>) -> Result<()> {
        db.each("SELECT document FROM jobs WHERE ended_at IS NULL", &[], &mut |row| {
            let job: Job = row.json(0)?;
            if job.holds.is_empty() {
                self.found.differs(format!("job {} is open, but has no hold", job.id));
            }
            for hold in job.holds.iter().filter(|hold| holds.remove(hold) != Some(job.id)) {
                self.found.differs(format!("job {} counts on hold {hold}, which is not open for it", job.id));
            }
            Ok(())
        })?;
        for (hold, job) in holds {
            self.found.differs(format!("hold {hold} belongs to job {job}, which has ended or does not list it"));
        }
        Ok(())
    }

    fn compare_rollups(&mut self, db: &mut dyn Db) -> Result<()> {
        let tail = "SELECT CAST(COALESCE(SUM(charge), 0) AS BIGINT) FROM entries WHERE id > $1";
        let cursor = rollups::cursors(db)?[rollups::share_of(GATEWAY)];
        let mut rolled_up: i64 = db.scalar(tail, &[cursor.into()])?;
        db.each("SELECT document FROM rollups WHERE grain = 'month'", &[], &mut |row| {
            row.json::<Stored>(0).map(|sheet| rolled_up += sheet.total().credits)
        })?;
        if rolled_up != self.charged {
            self.found.differs(format!("the rollups add up to {rolled_up} credits, the entries to {}", self.charged));
        }
        Ok(())
    }

    fn compare_scopes(&mut self, db: &mut dyn Db) -> Result<()> {
        db.each(&format!("{} ORDER BY s.id", scopes::SELECT_BOOKS), &[], &mut |row| {
            let Book { scope, state } = scopes::read_book(row)?;
            let expected = self.expected.remove(&scope.id).unwrap_or_default();
            self.found.scopes += 1;
            let mut compare = |window: &str, what: &str, stored: u64, expected: u64| {
                if stored != expected {
                    let whose = format!("{} {:?} ({})", scope.kind(), scope.name, scope.public_id);
                    self.found.differs(format!("{whose}: {window} {what} is {stored}, but should be {expected}"));
                }
            };
            for window in Window::ALL {
                let day = expected.balances.day;
                let (stored, expected) = (state.balances.tally(window, day), expected.balances.tally(window, day));
                compare(window.name(), "spent", stored.spent, expected.spent);
                compare(window.name(), "held", stored.held, expected.held);
                compare(window.name(), "held by jobs", stored.held_by_jobs, expected.held_by_jobs);
            }
            compare("the number of open", "calls", state.calls.into(), expected.calls);
            compare("the number of open", "jobs", state.jobs.into(), expected.jobs);
            Ok(())
        })?;
        for (scope, expected) in &self.expected {
            let tally = expected.balances.tally(Window::Lifetime, Day::default());
            if tally.spent + tally.held > 0 {
                let (spent, held) = (tally.spent, tally.held);
                self.found.differs(format!("scope {scope} is missing, but has {spent} credits spent and {held} held"));
            }
        }
        Ok(())
    }
}
