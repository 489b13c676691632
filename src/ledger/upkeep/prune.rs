//! Removing old detail, a little at a time. Rows are chosen on a reader's connection, so the writer only deletes.

use std::time::Instant;

use foldhash::{HashMap, HashSet};

use crate::budget::{Balances, Book, Day, Job, KeyRef, Role, Scope, ScopeId};
use crate::clock::{DAY, MINUTE, Millis};
use crate::ledger::db::{Db, Table, Value};
use crate::ledger::reports::family::Lineages;
use crate::ledger::reports::rollups::{self, BLOCK, GATEWAY, Grain, Kept};
use crate::ledger::{Books, LEASE, Ledger, REPLAY_LIFETIME, Result, Task, scopes};
use crate::pool::Credential;

/// The most rows that one transaction removes.
const STEP: u32 = 250;
/// From the end of one pass to the start of the next.
const INTERVAL: Millis = 10 * MINUTE;

const CARRIED: Table = Table {
    name: "carried",
    columns: &["id", "document"],
    conflict: "ON CONFLICT (id) DO UPDATE SET document = excluded.document",
};

/// Removes what is older than `days`, if a pass is due and no other process is making it. Says whether it made one.
pub async fn prune(ledger: &Ledger, days: u32) -> Result<bool> {
    // Asked of a reader first, so that an idle gateway writes nothing for it.
    let next_due = |db: &mut dyn Db| db.first("SELECT due_at FROM tasks WHERE kind = 'prune'", &[], |row| row.get(0));
    if ledger.read(next_due).await?.is_some_and(|due_at: Millis| due_at > ledger.now()) {
        return Ok(false);
    }
    let claim = |books: &mut Books| {
        let first = "INSERT INTO tasks (kind, subject, lane, due_at) VALUES ('prune', 0, 0, 0) ON CONFLICT DO NOTHING";
        books.db.execute(first, &[])?;
        Ok(books.claim(Task::Prune, 1, &[])?.first().map(|_| books.now))
    };
    let Some(now) = ledger.write(claim).await? else { return Ok(false) };

    let pass = Pass { ledger, now, cutoff: now - Millis::from(days) * DAY };
    pass.rollups().await?;
    pass.sweep("replays", "at < $1", now - REPLAY_LIFETIME).await?;
    // A job must outlive the idempotency keys that lead to it.
    pass.sweep("jobs", "created_at < $1 AND ended_at < $1", pass.cutoff.min(now - REPLAY_LIFETIME)).await?;
    for table in ["doubts", "alerts", "audit"] {
        pass.sweep(table, "at < $1", pass.cutoff).await?;
    }
    let oldest_entry = pass.entries().await?;
    pass.sweep("blocks", "id < $1", oldest_entry / BLOCK).await?;
    pass.children().await?;
    pass.credentials().await?;
    let done = |books: &mut Books| {
        books.schedule(Task::Prune, 0, books.now + INTERVAL);
        Ok(true)
    };
    ledger.write(done).await
}

struct Pass<'a> {
    ledger: &'a Ledger,
    now: Millis,
    cutoff: Millis,
}

impl Pass<'_> {
    /// One transaction, which renews the claim. The pause after it leaves most of the writer's time to calls.
    async fn step<T: Send + 'static>(&self, work: impl FnOnce(&mut Books) -> Result<T> + Send + 'static) -> Result<T> {
        let step = |books: &mut Books| {
            let started = Instant::now();
            // Being first, this lock also makes a process that was paused and one that took over take turns.
            books.db.execute("UPDATE tasks SET due_at = $1 WHERE kind = 'prune'", &[(books.now + LEASE).into()])?;
            Ok((work(books)?, started.elapsed()))
        };
        let (value, took) = self.ledger.write(step).await?;
        tokio::time::sleep(3 * took).await;
        Ok(value)
    }

    /// Deletes the rows of a table that meet a condition on `$1`.
    async fn sweep(&self, table: &'static str, condition: &'static str, bound: i64) -> Result<()> {
        loop {
            let select = format!("SELECT id FROM {table} WHERE {condition} LIMIT {STEP}");
            let ids: Vec<i64> = self.ledger.read(move |db| db.all(&select, &[bound.into()], |row| row.get(0))).await?;
            if ids.is_empty() {
                return Ok(());
            }
            // The condition is asked again, since a job may have been given more work meanwhile.
            let delete = format!("DELETE FROM {table} WHERE id = ANY($2) AND {condition}");
            self.step(move |books| {
                if table == "alerts" {
                    ids.iter().for_each(|&id| books.finish(Task::Alert, id));
                }
                books.db.execute(&delete, &[bound.into(), Value::Ints(&ids)])
            })
            .await?;
        }
    }

    async fn rollups(&self) -> Result<()> {
        let kept = Kept::at(self.now, &self.ledger.rules().calendar);
        for (grain, oldest, first_owner) in
            [(Grain::Minute, kept.minute, GATEWAY), (Grain::Hour, kept.hour, GATEWAY), (Grain::Day, kept.key_day.0, 1)]
        {
            let select = move |db: &mut dyn Db| {
                let sql = "SELECT period, owner FROM rollups WHERE grain = $1 AND period < $2 AND owner >= $3
                           ORDER BY period, owner LIMIT $4";
                let params = [grain.name().into(), oldest.into(), first_owner.into(), STEP.into()];
                db.all(sql, &params, |row| Ok((row.get::<i64>(0)?, row.get::<ScopeId>(1)?)))
            };
            while let places = self.ledger.read(select).await?
                && !places.is_empty()
            {
                self.step(move |books| {
                    let sql = "DELETE FROM rollups WHERE grain = $1 AND period = $2 AND owner BETWEEN $3 AND $4";
                    places.chunk_by(|a, b| a.0 == b.0).try_for_each(|run| {
                        let ((period, first), (_, last)) = (run[0], run[run.len() - 1]);
                        books
                            .db
                            .execute(sql, &[grain.name().into(), period.into(), first.into(), last.into()])
                            .map(drop)
                    })
                })
                .await?;
            }
        }
        Ok(())
    }

    /// Gives the id of the oldest entry that is left.
    async fn entries(&self) -> Result<i64> {
        let Self { now, cutoff, .. } = *self;
        // The newest row stays, or SQLite would give its id again. The rest go only once every rollup has them.
        let select = move |db: &mut dyn Db| {
            let newest: i64 = db.scalar("SELECT COALESCE(MAX(id), 0) FROM entries", &[])?;
            let last = rollups::cursors(db)?.into_iter().fold(newest - 1, i64::min);
            let sql = "SELECT id, at FROM entries ORDER BY id LIMIT $1";
            let oldest: Vec<(i64, Millis)> = db.all(sql, &[STEP.into()], |row| Ok((row.get(0)?, row.get(1)?)))?;
            // None goes before one that is older, so that a correction never goes before its entry. A time that
            // lies ahead, among old ones, came from a clock that was wrong, and must not hold up the rest for years.
            let old = oldest.iter().take_while(|&&(id, at)| id <= last && !(cutoff..now + DAY).contains(&at));
            Ok((oldest.first().map_or(0, |first| first.0), old.filter(|it| it.1 < cutoff).last().map(|it| it.0)))
        };
        loop {
            match self.ledger.read(select).await? {
                (first, Some(last)) => self.step(move |books| carry(&mut *books.db, first, last)).await?,
                (first, None) => return Ok(first),
            }
        }
    }

    /// Removes the child keys that ended before the cutoff, and of which nothing else is left.
    async fn children(&self) -> Result<()> {
        let (cutoff, mut before) = (self.cutoff, ScopeId::MAX);
        loop {
            // Newest first, so that a key comes after its own children.
            let select = move |db: &mut dyn Db| {
                let sql = "SELECT id, document FROM scopes WHERE parent_id IS NOT NULL AND id < $1 AND ends_at < $3
                           ORDER BY id DESC LIMIT $2";
                let params = [before.into(), (STEP / 5).into(), cutoff.into()];
                db.all(sql, &params, |row| Ok(KeyRef { id: row.get(0)?, ..KeyRef::of(&row.json(1)?) }))
            };
            let children = self.ledger.read(select).await?;
            let Some(last) = children.last() else { return Ok(()) };
            before = last.id;
            self.step(move |books| remove_children(books, &children, cutoff)).await?;
        }
    }

    /// Drops the secrets of removed credentials once no job can be asked about with them.
    async fn credentials(&self) -> Result<()> {
        let since = self.now - REPLAY_LIFETIME;
        let unused = move |scope: &Scope, credential: &Credential| {
            credential.retired_at.into_iter().chain(scope.retired_at).any(|at| at < since)
        };
        let select = move |db: &mut dyn Db| {
            let mut found = Vec::new();
            let accounts = format!("{} WHERE s.kind = 'account'", scopes::SELECT_BOOKS);
            for Book { scope, .. } in db.all(&accounts, &[], scopes::read_book)? {
                let credentials = scope.account().into_iter().flat_map(|account| &account.credentials);
                let mut spare: HashSet<_> =
                    credentials.filter(|it| unused(&scope, it)).map(|it| it.fingerprint).collect();
                if !spare.is_empty() {
                    let sql =
                        "SELECT document FROM jobs WHERE account_id = $1 AND (ended_at IS NULL OR ended_at >= $2)";
                    db.each(sql, &[scope.id.into(), since.into()], &mut |row| {
                        row.json(0).map(|job: Job| _ = spare.remove(&job.credential))
                    })?;
                    found.extend((!spare.is_empty()).then_some((scope.id, spare)));
                }
            }
            Ok(found)
        };
        for (id, spare) in self.ledger.read(select).await? {
            self.step(move |books| {
                let old = books.book(id)?.scope.clone();
                let mut scope = Scope::clone(&old);
                if let Role::Account(account) = &mut scope.role {
                    account.credentials.retain(|it| !(spare.contains(&it.fingerprint) && unused(&old, it)));
                    books.standing(id)?.rejected.retain(|&fingerprint, _| account.credential(fingerprint).is_some());
                }
                books.replace(scope).map(drop)
            })
            .await?;
        }
        Ok(())
    }
}

/// Deletes a run of entries, and adds what they charged to the balances that `verify` starts from.
fn carry(db: &mut dyn Db, first: i64, last: i64) -> Result<()> {
    let sql = "DELETE FROM entries WHERE id BETWEEN $1 AND $2
               RETURNING id, day, charge, key_id, group_id, account_id, hold_id";
    let mut removed = db.all(sql, &[first.into(), last.into()], |row| {
        let (id, day, charge): (i64, _, i64) = (row.get(0)?, Day(row.get(1)?), row.get(2)?);
        let posted = charge != 0 || row.int(6)?.is_some();
        Ok(posted.then_some((id, day, charge, row.int(3)?, [row.int(4)?, row.int(5)?, Some(GATEWAY)])))
    })?;
    removed.sort_unstable();
    let mut lineages = Lineages::default();
    lineages.learn(db, removed.iter().flatten().filter_map(|entry| entry.3))?;
    let postings = removed.iter().flatten().flat_map(|(_, day, charge, key, others)| {
        lineages.of(*key).iter().chain(others.iter().flatten()).map(|&scope| (scope, *day, *charge))
    });
    let mut carried = carried(db, &postings.clone().map(|posting| posting.0).collect::<Vec<_>>())?;
    postings.for_each(|(scope, day, charge)| carried.entry(scope).or_default().post(day, charge, 0, false));
    let rows = carried.iter().flat_map(|(&scope, balances)| [scope.into(), Value::json(balances)]);
    db.put(&CARRIED, &rows.collect::<Vec<_>>())
}

fn carried(db: &mut dyn Db, scopes: &[ScopeId]) -> Result<HashMap<ScopeId, Balances>> {
    let sql = "SELECT id, document FROM carried WHERE id = ANY($1)";
    Ok(db.all(sql, &[Value::Ints(scopes)], |row| Ok((row.get(0)?, row.json(1)?)))?.into_iter().collect())
}

fn remove_children(books: &mut Books, children: &[KeyRef], cutoff: Millis) -> Result<()> {
    books.scopes.load(&mut *books.db, children.iter().flat_map(KeyRef::lineage))?;
    let carried = carried(&mut *books.db, &children.iter().map(|child| child.id).collect::<Vec<_>>())?;
    let mut removed = Vec::new();
    for Book { scope, state } in children.iter().filter_map(|child| books.scopes.peek(child.id)) {
        // While an entry of its own is left, its row is what leads that charge to its ancestors.
        let all_carried = state.balances == carried.get(&scope.id).copied().unwrap_or_default();
        let sql = "DELETE FROM scopes WHERE id = $1 AND ends_at < $2
                   AND NOT EXISTS (SELECT 1 FROM scopes WHERE parent_id = $1)
                   AND NOT EXISTS (SELECT 1 FROM jobs WHERE key_id = $1)";
        let idle = state.calls + state.jobs == 0;
        if all_carried && idle && books.db.execute(sql, &[scope.id.into(), cutoff.into()])? > 0 {
            removed.push(scope.id);
        }
    }
    if !removed.is_empty() {
        for (table, column) in [("states", "id"), ("carried", "id"), ("tokens", "key_id")] {
            books.db.execute(&format!("DELETE FROM {table} WHERE {column} = ANY($1)"), &[Value::Ints(&removed)])?;
        }
        books.forget_after();
    }
    Ok(())
}
