//! Adding new entries to the rollups, away from the calls' path.

use std::collections::BTreeMap;
use std::mem::take;

use crate::ledger::db::{Db, Table, Value};
use crate::ledger::reports::family::Lineages;
use crate::ledger::reports::rollups::{self, BLOCK, Block, Draft, GATEWAY, Kept, Place, Posting, SHARES};
use crate::ledger::{Books, Error, Ledger, Result};

/// The most entries that one step reads.
const STEP: i64 = 32_768;
/// The keys' shares take turns, so that a busy key's sheets are rewritten once in eight steps.
const KEY_SHARES_A_STEP: usize = 8;
/// Small shares go into one transaction, up to about this many rows.
const ROWS_A_WRITE: usize = 200;

const ROLLUPS: Table = Table {
    name: "rollups",
    columns: &["grain", "period", "owner", "document"],
    conflict: "ON CONFLICT (grain, period, owner) DO UPDATE SET document = excluded.document",
};

/// Folds entries into the rollups. Any number of processes may run one: a write counts only if its share's cursor
/// is still where the folder found it, and one that sees another at work stands back.
#[derive(Default)]
pub struct Folder {
    work: Work,
    /// The keys' share whose turn is next.
    turn: usize,
}

/// Each share's draft holds the entries past its cursor, up to `position`.
#[derive(Default)]
struct Work {
    cursors: Vec<i64>,
    position: i64,
    drafts: Vec<Draft>,
    blocks: BTreeMap<i64, Block>,
    lineages: Lineages,
}

/// One transaction's worth.
#[derive(Default)]
struct Write {
    /// Each share with its cursor as found.
    moves: Vec<(usize, i64)>,
    to: i64,
    sheets: Vec<Value<'static>>,
    blocks: Vec<Value<'static>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    CaughtUp,
    Behind,
    /// Another process has folded since the last step.
    Overtaken,
}

impl Folder {
    /// Folds what is new, within a bound, and says whether more is waiting.
    pub async fn step(&mut self, ledger: &Ledger) -> Result<bool> {
        Ok(self.advance(ledger, KEY_SHARES_A_STEP).await? == Progress::Behind)
    }

    /// Folds everything that has been committed.
    pub async fn catch_up(&mut self, ledger: &Ledger) -> Result<()> {
        loop {
            while self.step(ledger).await? {}
            if self.advance(ledger, SHARES - 1).await? == Progress::CaughtUp {
                return Ok(());
            }
        }
    }

    /// After an error the work in memory is gone, and the next step starts from the stored cursors.
    async fn advance(&mut self, ledger: &Ledger, key_shares: usize) -> Result<Progress> {
        let turns = (self.turn..self.turn + key_shares).map(|turn| 1 + turn % (SHARES - 1));
        let shares: Vec<usize> = [0].into_iter().chain(turns).collect();
        self.turn = (self.turn + key_shares) % (SHARES - 1);
        let (mut work, kept) = (take(&mut self.work), Kept::at(ledger.now(), &ledger.rules().calendar));
        let prepare = move |db: &mut dyn Db| {
            let progress = work.read(db, &kept)?;
            let writes = if progress == Progress::Overtaken { Vec::new() } else { work.merge(db, &shares)? };
            Ok((work, progress, writes))
        };
        let (work, progress, writes) = ledger.read(prepare).await?;
        for write in writes {
            match ledger.write(|books| write.apply(books)).await {
                Err(Error::Conflict(_)) => return Ok(Progress::Overtaken),
                outcome => outcome?,
            }
        }
        self.work = work;
        Ok(progress)
    }
}

impl Work {
    fn read(&mut self, db: &mut dyn Db, kept: &Kept) -> Result<Progress> {
        let stored = rollups::cursors(db)?;
        if stored != self.cursors {
            let overtaken = !self.cursors.is_empty();
            self.position = stored.iter().copied().min().unwrap_or(0);
            self.drafts = stored.iter().map(|_| Draft::default()).collect();
            self.blocks.clear();
            self.cursors = stored;
            if overtaken {
                return Ok(Progress::Overtaken);
            }
        }
        // On PostgreSQL, finding the horizon holds up every writer for a moment, so an idle ledger is spared it.
        if db.scalar::<i64>("SELECT COALESCE(MAX(id), 0) FROM entries", &[])? <= self.position {
            return Ok(Progress::CaughtUp);
        }
        let horizon = db.entry_horizon()?;
        let until = horizon.min(self.position + STEP);
        while self.position < until {
            let ids = self.position + 1..=until;
            self.position = rollups::read_chunk(db, ids, GATEWAY, &mut self.lineages, |entry, lineage| {
                let posting = Posting::new(entry, lineage, kept);
                for (owner, through) in posting.owners() {
                    let share = rollups::share_of(owner);
                    if entry.id > self.cursors[share] {
                        self.drafts[share].add(&posting, owner, through);
                    }
                }
                if entry.id > self.cursors[0] {
                    self.blocks.entry(entry.id / BLOCK).or_default().add(entry, lineage);
                }
            })?;
        }
        Ok(if until < horizon { Progress::Behind } else { Progress::CaughtUp })
    }

    /// Adds these shares' drafts to their stored sheets. Should another process change those meanwhile, it has
    /// moved the cursor too, and the write will be refused.
    fn merge(&mut self, db: &mut dyn Db, shares: &[usize]) -> Result<Vec<Write>> {
        let (mut writes, mut write) = (Vec::new(), Write::default());
        for &share in shares {
            if self.cursors[share] >= self.position {
                continue;
            }
            write.moves.push((share, std::mem::replace(&mut self.cursors[share], self.position)));
            write.to = self.position;
            write.sheets.extend(merged(db, take(&mut self.drafts[share]))?);
            if share == 0 {
                write.blocks = merged_blocks(db, take(&mut self.blocks))?;
            }
            if write.sheets.len() >= ROWS_A_WRITE * ROLLUPS.columns.len() || share == 0 && write.blocks.len() > 8 {
                writes.push(take(&mut write));
            }
        }
        writes.extend(Some(write).filter(|write| !write.moves.is_empty()));
        Ok(writes)
    }
}

fn merged(db: &mut dyn Db, draft: Draft) -> Result<Vec<Value<'static>>> {
    let mut sheets: BTreeMap<_, _> = draft.sheets(|_| true).into_iter().collect();
    let places: Vec<Place> = sheets.keys().copied().collect();
    for alike in places.chunk_by(|a, b| (a.grain, a.period) == (b.grain, b.period)) {
        let owners: Vec<i64> = alike.iter().map(|place| place.owner).collect();
        let sql = "SELECT owner, document FROM rollups WHERE grain = $1 AND period = $2 AND owner = ANY($3)";
        db.each(sql, &[alike[0].grain.name().into(), alike[0].period.into(), Value::Ints(&owners)], &mut |row| {
            sheets.entry(Place { owner: row.get(0)?, ..alike[0] }).or_default().absorb(&row.json(1)?);
            Ok(())
        })?;
    }
    let rows = sheets.into_iter().flat_map(|(place, sheet)| {
        let document = Value::json(&rollups::bounded(&place, sheet));
        [place.grain.name().into(), place.period.into(), place.owner.into(), document]
    });
    Ok(rows.collect())
}

/// Only the first can have been begun by an earlier step.
fn merged_blocks(db: &mut dyn Db, mut blocks: BTreeMap<i64, Block>) -> Result<Vec<Value<'static>>> {
    if let Some((&id, block)) = blocks.iter_mut().next() {
        db.each(&format!("{} WHERE id = $1", Block::SELECT), &[id.into()], &mut |row| block.absorb(row))?;
    }
    Ok(blocks.iter().flat_map(|(&id, block)| block.values(id)).collect())
}

impl Write {
    fn apply(mut self, books: &mut Books) -> Result<()> {
        // In one order, so that two replicas can't each wait for the other.
        self.moves.sort_unstable();
        for (share, from) in self.moves {
            let sql = "INSERT INTO folds (id, entry_id) VALUES ($1, $2)
                       ON CONFLICT (id) DO UPDATE SET entry_id = excluded.entry_id WHERE folds.entry_id = $3";
            if books.db.execute(sql, &[(share as i64).into(), self.to.into(), from.into()])? == 0 {
                return Err(Error::Conflict("Another process has folded these entries".into()));
            }
        }
        books.db.put(&ROLLUPS, &self.sheets)?;
        books.db.put(&Block::TABLE, &self.blocks)
    }
}
