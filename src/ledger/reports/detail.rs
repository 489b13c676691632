//! One entry in full, and correcting its charge.

use serde::Serialize;
use serde_json::json;

use super::request::{self, RequestView};
use super::snapshot;
use crate::budget::Outcome;
use crate::credits::Credits;
use crate::ledger::db::Db;
use crate::ledger::manage::input::{self, invalid};
use crate::ledger::settle::REOPENED;
use crate::ledger::{Actor, Books, Entry, Error, Ledger, Result};
use crate::pricing::Line;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RequestDetail {
    #[serde(flatten)]
    pub entry: RequestView,
    /// What the hold was for. The parts add up to it.
    pub parts: Vec<Line>,
    /// Why it was charged what it was.
    pub explanation: String,
    /// Oldest first.
    pub corrections: Vec<RequestView>,
    /// The charge, after those corrections.
    pub total: i64,
    pub correctable: bool,
}

/// What a correction did.
#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Corrected {
    pub entry: i64,
    pub previous_total: i64,
    pub total: Credits,
}

pub async fn request(ledger: &Ledger, id: i64) -> Result<RequestDetail> {
    let read = move |db: &mut dyn Db| {
        let charge = Charge::of(entry(db, id)?, db)?;
        let (total, correctable, explanation) = (charge.total(), charge.obstacle().is_none(), charge.explain());
        let note = charge.entry.note.as_deref().filter(|_| charge.entry.outcome != Outcome::Correction);
        let parts = note.unwrap_or_default().lines().filter_map(|line| {
            let (credits, item) = line.split_once(' ')?;
            Some(Line { item: item.into(), credits: credits.parse().ok()? })
        });
        let parts = parts.collect();
        let mut views = request::views(db, [vec![charge.entry], charge.corrections].concat())?;
        Ok(RequestDetail { entry: views.remove(0), parts, explanation, corrections: views, total, correctable })
    };
    ledger.read(move |db| snapshot(db, read)).await
}

/// Brings what entry `id` is charged in all to `total`, by a new entry for the difference.
pub fn correct(books: &mut Books, id: i64, total: Credits, reason: &str, actor: &Actor) -> Result<Corrected> {
    let reason = input::reason(Some(reason))?.filter(|reason| reason != REOPENED);
    let reason = &reason.ok_or_else(|| invalid("reason", "say why, in your own words"))?;
    input::check_credits("credits", Some(total))?;
    let original = entry(&mut *books.db, id)?;
    // The key's lock comes first, so that no other process corrects it between the sum and the new entry.
    if let Some(key) = original.key {
        let key = books.key_ref(key)?;
        books.scopes.load(&mut *books.db, key.lineage())?;
    }
    let charge = Charge::of(original, &mut *books.db)?;
    if let Some(obstacle) = charge.obstacle() {
        return Err(Error::Conflict(format!("Entry {id} can't be corrected: {obstacle}")));
    }
    let previous_total = charge.total();
    // Asking again, as after an answer that was lost, changes nothing.
    if previous_total != total as i64 {
        books.correct(&charge.entry, total as i64 - previous_total, reason)?;
        let details = json!({ "entry": id, "from": previous_total, "to": total, "reason": reason });
        books.audit(actor, "charge_corrected", details)?;
    }
    Ok(Corrected { entry: id, previous_total, total })
}

fn entry(db: &mut dyn Db, id: i64) -> Result<Entry> {
    db.first(&format!("SELECT {} FROM entries WHERE id = $1", Entry::COLUMNS), &[id.into()], Entry::read)?
        .ok_or_else(|| Error::NotFound(format!("There is no entry {id}. It may have passed the retention period")))
}

/// An entry with its corrections.
struct Charge {
    entry: Entry,
    corrections: Vec<Entry>,
    /// It was reversed so that its hold could end again, in a later entry.
    replaced: bool,
}

impl Charge {
    fn of(entry: Entry, db: &mut dyn Db) -> Result<Self> {
        // Only the index's own condition, word for word, leads SQLite to it.
        let sql = format!(
            "SELECT {} FROM entries WHERE outcome IN ('assumed', 'correction') AND hold_id = $1",
            Entry::COLUMNS
        );
        let hold = entry.hold_id.filter(|_| entry.outcome != Outcome::Correction);
        let mut corrections = db.all(&sql, &[hold.into()], Entry::read)?;
        corrections.retain(|later| later.id > entry.id && later.outcome == Outcome::Correction);
        corrections.sort_by_key(|correction| correction.id);
        let reversal = corrections.iter().position(|correction| correction.note.as_deref() == Some(REOPENED));
        corrections.truncate(reversal.map_or(usize::MAX, |index| index + 1));
        Ok(Self { entry, corrections, replaced: reversal.is_some() })
    }

    fn total(&self) -> i64 {
        self.entry.charge + self.corrections.iter().map(|correction| correction.charge).sum::<i64>()
    }

    fn obstacle(&self) -> Option<&'static str> {
        match self.entry.outcome {
            Outcome::Correction => Some("it is itself a correction. Correct the first entry with its request id"),
            _ if self.entry.hold_id.is_none() => Some("the call was never sent to Firecrawl"),
            _ if self.replaced => {
                Some("the call's true ending replaced it. Correct the later entry with its request id")
            }
            _ => None,
        }
    }

    fn explain(&self) -> String {
        let entry = &self.entry;
        let (hold, charge) = (in_credits(entry.hold as i64), in_credits(entry.charge.abs()));
        let cause = entry.code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
        let mut text = match entry.outcome {
            Outcome::Settled => format!("The gateway held {hold}, the most that this could cost. It cost {charge}."),
            Outcome::Failed if entry.charge == 0 => format!("It failed{cause}, in a way that Firecrawl does not bill."),
            Outcome::Failed => format!("It failed{cause}, and Firecrawl bills {charge} for that."),
            Outcome::Failover => format!("This account turned the call away{cause} without doing or billing any work."),
            Outcome::Unsent => format!("The call never reached Firecrawl{cause}, so nothing was charged."),
            Outcome::Assumed => format!(
                "The call was sent, but its cost could not be learned{cause}, so all that was held was charged: {charge}."
            ),
            Outcome::Cached => {
                format!("The reply came from the cache, which saved {}.", in_credits(entry.saved as i64))
            }
            Outcome::Refused if entry.calls == 1 => format!("The gateway refused the call{cause}. Nothing was sent."),
            Outcome::Refused => format!("The gateway refused {} like calls{cause}. Nothing was sent.", entry.calls),
            Outcome::Correction if entry.charge > 0 => format!("This adds {charge} to an earlier charge."),
            Outcome::Correction => format!("This takes {charge} off an earlier charge."),
        };
        if entry.overrun() > 0 {
            text += &format!(" Firecrawl billed {} past the hold, all booked.", in_credits(entry.overrun() as i64));
        } else if entry.outcome != Outcome::Correction && entry.hold as i64 > entry.charge {
            text += &format!(" The budget got back {} of the hold.", in_credits(entry.hold as i64 - entry.charge));
        }
        if self.replaced {
            text += " The charge was reversed when the call's true ending came in.";
        } else if !self.corrections.is_empty() {
            text += &format!(" After corrections it stands at {}.", in_credits(self.total()));
        }
        text
    }
}

fn in_credits(number: i64) -> String {
    format!("{number} credit{}", if number == 1 { "" } else { "s" })
}
