//! Totals kept ahead of time, so that no report scans the entries.
//!
//! A period's totals are one document, merged on a reader's connection, so the writer only has to swap a few rows
//! however many keys are busy. Owners are split into shares. Each share has a cursor, the last entry that it includes,
//! which moves in the same transaction as its sheets. A report adds the entries past the cursor itself.

mod block;
mod draft;
mod sheet;

pub use block::{BLOCK, Block, Term};
pub use draft::{Draft, MOST_NAMES, Posting, bounded};
pub use sheet::{Dimension, Figures, Split, Stored, Subject};

use std::ops::RangeInclusive;

use super::family::{self, Lineages};
use crate::budget::{Calendar, Day, ScopeId};
use crate::clock::{DAY, HOUR, MINUTE, Millis};
use crate::ledger::db::{Db, Value};
use crate::ledger::{Entry, Result};

/// The owner of the sheets that count every entry, and the number of their share.
pub const GATEWAY: ScopeId = 0;
/// The gateway's, and 64 for keys.
pub const SHARES: usize = 65;
/// Entries read at once.
const CHUNK: i64 = 4_096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Grain {
    /// Its periods count from the Unix epoch, as those of `Hour` do.
    Minute,
    Hour,
    /// `yyyymmdd`, the day of the hold.
    Day,
    /// `yyyymm`. Only the gateway has these.
    Month,
}

impl Grain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
        }
    }
}

/// Which sheet.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub grain: Grain,
    pub period: i64,
    pub owner: ScopeId,
}

/// The oldest periods that are kept: a little more than the overview shows. The gateway's days are kept for good.
pub struct Kept {
    pub minute: i64,
    pub hour: i64,
    pub key_day: Day,
    calendar: Calendar,
}

impl Kept {
    pub fn at(now: Millis, calendar: &Calendar) -> Self {
        let key_day = calendar.day(now - 31 * DAY);
        Self { minute: now / MINUTE - 65, hour: now / HOUR - 25, key_day, calendar: calendar.clone() }
    }
}

pub fn share_of(owner: ScopeId) -> usize {
    if owner == GATEWAY { 0 } else { 1 + owner as usize % (SHARES - 1) }
}

/// Each share's cursor.
pub fn cursors(db: &mut dyn Db) -> Result<Vec<i64>> {
    let mut cursors = vec![0; SHARES];
    db.each("SELECT id, entry_id FROM folds WHERE id BETWEEN 0 AND $1", &[(SHARES as i64 - 1).into()], &mut |row| {
        cursors[row.get::<u32>(0)? as usize] = row.get(1)?;
        Ok(())
    })?;
    Ok(cursors)
}

/// Visits up to a chunk of the entries with these ids, each with its key's lineage, and gives the last id that it
/// has dealt with. Only those that count for `owner` are read.
pub fn read_chunk(
    db: &mut dyn Db,
    ids: RangeInclusive<i64>,
    owner: ScopeId,
    lineages: &mut Lineages,
    mut visit: impl FnMut(&Entry, &[ScopeId]),
) -> Result<i64> {
    let mut params: Vec<Value> = vec![(*ids.start()).into(), (*ids.end()).into()];
    let mut narrow = String::new();
    if owner != GATEWAY {
        params.push(owner.into());
        narrow = format!("AND {}", family::condition(db, owner, params.len())?);
    }
    let sql =
        format!("SELECT {} FROM entries WHERE id BETWEEN $1 AND $2 {narrow} ORDER BY id LIMIT {CHUNK}", Entry::COLUMNS);
    let entries = db.all(&sql, &params, Entry::read)?;
    lineages.learn(db, entries.iter().filter_map(|entry| entry.key))?;
    entries.iter().for_each(|entry| visit(entry, lineages.of(entry.key)));
    Ok(entries.get(CHUNK as usize - 1).map_or(*ids.end(), |last| last.id))
}

/// Visits all that an owner has in these spans of periods, up to the last commit. A period may come more than once.
/// Call it within a snapshot.
pub fn visit(
    db: &mut dyn Db,
    owner: ScopeId,
    spans: &[(Grain, RangeInclusive<i64>)],
    kept: &Kept,
    mut visit: impl FnMut(i64, &Stored),
) -> Result<()> {
    for (grain, periods) in spans {
        // With a range, the index would lead through every key's rows. A list lets it go straight to the owner's.
        let periods: Vec<i64> = periods.clone().collect();
        let sql = "SELECT period, document FROM rollups WHERE grain = $1 AND period = ANY($2) AND owner = $3";
        db.each(sql, &[grain.name().into(), Value::Ints(&periods), owner.into()], &mut |row| {
            visit(row.get(0)?, &row.json(1)?);
            Ok(())
        })?;
    }

    let wanted =
        |place: &Place| spans.iter().any(|(grain, span)| *grain == place.grain && span.contains(&place.period));
    let (mut done, mut lineages) = (cursors(db)?[share_of(owner)], Lineages::default());
    while done < i64::MAX {
        let mut draft = Draft::default();
        done = read_chunk(db, done + 1..=i64::MAX, owner, &mut lineages, |entry, lineage| {
            let posting = Posting::new(entry, lineage, kept);
            if let Some((_, through)) = posting.owners().find(|it| it.0 == owner) {
                draft.add(&posting, owner, through);
            }
        })?;
        draft.sheets(wanted).into_iter().for_each(|(place, sheet)| visit(place.period, &sheet.stored()));
    }
    Ok(())
}
