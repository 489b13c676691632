//! The ledger against the simulator's bill and what the clients saw, call by call.

use std::collections::{BTreeMap, BTreeSet};

use firegate::budget::Outcome;
use firegate::ledger::{Entry, Ledger, Mode};

use super::load::{Call, number_in};
use super::tenants::Tenants;
use super::{ACCOUNT_CREDITS, ACCOUNTS};
use crate::support::Rig;

pub struct Books<'a> {
    rig: &'a Rig,
    ledger: Ledger,
}

/// What became of one call.
#[derive(Default)]
struct Line {
    billed: i64,
    booked: i64,
    /// One of its holds ended as assumed, for good.
    assumed: bool,
    accounts: BTreeSet<String>,
    jobs: BTreeSet<String>,
}

impl<'a> Books<'a> {
    pub fn open(rig: &'a Rig) -> Self {
        Self { rig, ledger: Ledger::open(&rig.store.settings(), Mode::Manage).unwrap() }
    }

    pub fn open_holds(&self) -> u64 {
        let sql = "SELECT (SELECT COUNT(*) FROM holds) + (SELECT COUNT(*) FROM jobs WHERE ended_at IS NULL)";
        self.ledger.read_blocking(|db| db.scalar(sql, &[])).unwrap()
    }

    /// Panics if a promise was broken, and otherwise gives the run's figures.
    pub fn audit(&self, tenants: &Tenants, calls: &[Call], rounds: u64) -> BTreeMap<&'static str, i64> {
        let (lines, reopened) = self.lines(tenants, calls);
        let mut totals = vec![(0, 0); tenants.all.len()];
        for (number, (line, call)) in lines.iter().zip(calls).enumerate() {
            let Line { billed, booked, .. } = *line;
            assert!(booked >= billed, "call {number} was billed {billed} and booked {booked}: {call:?}");
            assert!(booked == billed || line.assumed, "call {number} was booked {booked} for {billed}: {call:?}");
            let told_unsent = matches!(call.status, Some(402 | 429 | 502));
            assert!(!told_unsent || billed == 0, "call {number} was refused, yet billed: {call:?}");
            assert!(call.job.iter().all(|job| line.jobs.contains(job)), "call {number} lost its job: {call:?}");
            totals[call.tenant] = (totals[call.tenant].0 + billed, totals[call.tenant].1 + booked);
        }
        let mut exhausted = BTreeSet::new();
        for budget in &tenants.budgets {
            let booked: i64 = budget.tenants.iter().map(|&tenant| totals[tenant].1).sum();
            assert!(booked <= budget.credits as i64, "keys {:?} spent {booked} of {}", budget.tenants, budget.credits);
            exhausted.extend(budget.tenants.iter().filter(|_| booked == budget.credits as i64));
        }
        assert_eq!(exhausted, (0..tenants.rich()).collect::<BTreeSet<usize>>(), "a key was refused with credits left");
        let bill = self.rig.simulator.bill();
        assert!(bill.team(ACCOUNTS[0]) <= ACCOUNT_CREDITS * rounds, "an account passed its budget");
        self.rig.cli(["ledger", "verify"]).success();

        let count = |chosen: fn(&Line) -> bool| lines.iter().filter(|line| chosen(line)).count() as i64;
        let (exact, assumed) = (count(|line| line.billed > 0 && !line.assumed), count(|line| line.assumed));
        assert!(exact > assumed && assumed > 0, "{exact} exact calls and {assumed} assumed ones prove too little");
        let (billed, booked) = totals.iter().fold((0, 0), |sum, total| (sum.0 + total.0, sum.1 + total.1));
        assert_eq!(billed, bill.total as i64, "the simulator has forgotten part of the bill");
        BTreeMap::from([
            ("budgets", tenants.budgets.len() as i64),
            ("calls", calls.len() as i64),
            ("calls billed and booked exactly", exact),
            ("calls booked as assumed", assumed),
            ("calls taken for lost, then reported", reopened),
            ("credits billed", billed),
            ("credits booked", booked),
            ("jobs", self.rig.simulator.jobs().len() as i64),
        ])
    }

    /// Also gives the number of holds that were closed for a gateway that turned out to be alive.
    fn lines(&self, tenants: &Tenants, calls: &[Call]) -> (Vec<Line>, i64) {
        let (entries, names) = self
            .ledger
            .read_blocking(|db| {
                let sql = format!("SELECT {} FROM entries WHERE hold_id IS NOT NULL ORDER BY id", Entry::COLUMNS);
                let names = db.all("SELECT id, public_id FROM scopes", &[], |row| Ok((row.get(0)?, row.get(1)?)))?;
                Ok((db.all(&sql, &[], Entry::read)?, BTreeMap::<i64, String>::from_iter(names)))
            })
            .unwrap();
        let mut lines: Vec<Line> = calls.iter().map(|_| Line::default()).collect();
        let mut holds = BTreeMap::<_, (usize, Vec<Outcome>)>::new();
        for entry in entries {
            let number: usize = entry.tag.as_ref().unwrap().parse().unwrap();
            assert_eq!(names[&entry.key.unwrap()], tenants.all[calls[number].tenant].id, "another key paid: {entry:?}");
            assert_eq!(entry.overrun(), 0, "billed above its hold: {entry:?}");
            let line = &mut lines[number];
            line.booked += entry.charge;
            line.accounts.extend((entry.charge > 0).then(|| names[&entry.account.unwrap()].clone()));
            line.jobs.extend(entry.upstream_id);
            holds.entry(entry.hold_id).or_insert((number, Vec::new())).1.push(entry.outcome);
        }
        let mut reopened = 0;
        for (number, outcomes) in holds.into_values() {
            let last = match outcomes[..] {
                [last] => last,
                [Outcome::Assumed, Outcome::Correction, last] => {
                    reopened += 1;
                    last
                }
                _ => panic!("a hold of call {number} did not end exactly once: {outcomes:?}"),
            };
            lines[number].assumed |= last == Outcome::Assumed;
        }
        for charge in self.rig.simulator.bill().items.iter().filter(|charge| charge.credits > 0) {
            let line = &mut lines[number_in(&charge.target)];
            assert!(line.accounts.contains(&charge.team), "not booked to the account that was billed: {charge:?}");
            line.billed += charge.credits as i64;
        }
        (lines, reopened)
    }
}

impl Drop for Books<'_> {
    fn drop(&mut self) {
        self.ledger.close();
    }
}
