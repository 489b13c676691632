//! Background work that exactly one process should do.

use super::db::{Db, Table, Value};
use super::{Books, Result};
use crate::clock::{Millis, SECOND};

/// How long a claim lasts. Work that takes longer must be safe to do twice, or schedule itself further ahead.
pub const LEASE: Millis = 15 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    /// Poll or cancel a job. Its lane is its account.
    Job,
    /// Ask Firecrawl for an account's balance.
    Refresh,
    /// Cancel the jobs of a frozen key.
    Halt,
    /// Deliver an alert.
    Alert,
    /// Remove old detail. Its subject is 0.
    Prune,
}

impl Task {
    fn name(self) -> &'static str {
        match self {
            Self::Job => "job",
            Self::Refresh => "refresh",
            Self::Halt => "halt",
            Self::Alert => "alert",
            Self::Prune => "prune",
        }
    }
}

/// What a transaction has scheduled: for each task and subject, its lane and time, or `None` when it is finished.
pub(super) type Schedule = std::collections::BTreeMap<(Task, i64), Option<(i64, Millis)>>;

impl Books {
    pub fn schedule(&mut self, task: Task, subject: i64, due_at: Millis) {
        self.schedule.insert((task, subject), Some((0, due_at)));
    }

    pub fn finish(&mut self, task: Task, subject: i64) {
        self.schedule.insert((task, subject), None);
    }

    /// Takes, for one [`LEASE`], the subjects that have waited longest, leaving alone the lanes given.
    pub fn claim(&mut self, task: Task, limit: u32, except_lanes: &[i64]) -> Result<Vec<i64>> {
        let due = "SELECT subject FROM tasks WHERE kind = $1 AND due_at <= $2 AND NOT lane = ANY($3)
                   ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED";
        let params = [task.name().into(), self.now.into(), Value::Ints(except_lanes), limit.into()];
        let subjects: Vec<i64> = self.db.all(due, &params, |row| row.get(0))?;
        if !subjects.is_empty() {
            let lease = "UPDATE tasks SET due_at = $1 WHERE kind = $2 AND subject = ANY($3)";
            self.db.execute(lease, &[(self.now + LEASE).into(), task.name().into(), Value::Ints(&subjects)])?;
        }
        Ok(subjects)
    }
}

pub(super) fn any_due(db: &mut dyn Db, task: Task) -> Result<bool> {
    let earliest = "SELECT MIN(due_at) FROM tasks WHERE kind = $1";
    let earliest: Option<Millis> = db.first(earliest, &[task.name().into()], |row| row.optional(0))?.flatten();
    earliest.map_or(Ok(false), |due_at| Ok(due_at <= db.now()?))
}

pub(super) fn flush(db: &mut dyn Db, schedule: &Schedule) -> Result<()> {
    const TASKS: Table = Table {
        name: "tasks",
        columns: &["kind", "subject", "lane", "due_at"],
        conflict: "ON CONFLICT (kind, subject) DO UPDATE SET due_at = excluded.due_at",
    };
    let mut rows = Vec::new();
    let mut finished = std::collections::BTreeMap::<Task, Vec<i64>>::new();
    for (&(task, subject), &next) in schedule {
        match next {
            Some((lane, due_at)) => rows.extend([task.name().into(), subject.into(), lane.into(), due_at.into()]),
            None => finished.entry(task).or_default().push(subject),
        }
    }
    for (task, subjects) in finished {
        let sql = "DELETE FROM tasks WHERE kind = $1 AND subject = ANY($2)";
        db.execute(sql, &[task.name().into(), Value::Ints(&subjects)])?;
    }
    db.put(&TASKS, &rows)
}
