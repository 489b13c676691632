//! Entries added up in memory, on their way into the stored sheets or into a report. No I/O.

use foldhash::HashMap;

use super::sheet::{Dimension, Figures, Sheet, Stored, Subject};
use super::{GATEWAY, Grain, Kept, Place};
use crate::budget::{Day, Outcome, ScopeId};
use crate::clock::{HOUR, MINUTE};
use crate::ledger::Entry;

/// The most hosts, tags and child keys that one of the gateway's sheets names. Callers choose these.
pub const MOST_NAMES: usize = 2_000;
/// The same for its sheets of minutes and hours, which only feed lists of the top few.
const MOST_RECENT_NAMES: usize = 200;
/// The most children, accounts and hosts that one of a key's sheets names.
const MOST_FOR_A_KEY: usize = 12;

/// An entry is added once, to the finest period that is kept, and the coarser ones are derived from those.
#[derive(PartialEq, Eq, Hash)]
struct Slot {
    owner: ScopeId,
    day: Day,
    hour: Option<i64>,
    minute: Option<i64>,
}

#[derive(Default)]
pub struct Draft(HashMap<Slot, Sheet>);

/// An entry, ready to be added for each of its owners.
pub struct Posting<'a> {
    entry: &'a Entry,
    /// The entry's key, then each ancestor.
    lineage: &'a [ScopeId],
    kept: &'a Kept,
    hour: Option<i64>,
    minute: Option<i64>,
    endpoint: Subject,
    host: Subject,
}

impl<'a> Posting<'a> {
    pub fn new(entry: &'a Entry, lineage: &'a [ScopeId], kept: &'a Kept) -> Self {
        // A correction belongs to the day of its hold, so it is no part of a later day's hours.
        let timely = entry.outcome != Outcome::Correction || kept.calendar.day(entry.at) == entry.day;
        Self {
            entry,
            lineage,
            kept,
            hour: Some(entry.at / HOUR).filter(|&hour| timely && hour >= kept.hour),
            minute: Some(entry.at / MINUTE).filter(|&minute| timely && minute >= kept.minute),
            endpoint: Subject::name(entry.endpoint.map(|endpoint| endpoint.name())),
            host: Subject::name(entry.host.as_deref()),
        }
    }

    /// Each owner whose sheets it counts in, with the key just below that owner through which it came.
    pub fn owners(&self) -> impl Iterator<Item = (ScopeId, Option<ScopeId>)> {
        let keys = if self.entry.day >= self.kept.key_day { self.lineage } else { &[] };
        let through = keys.first().into_iter().chain(keys);
        let keys = keys.iter().zip(through).map(|(&owner, &through)| (owner, Some(through)));
        keys.chain([(GATEWAY, self.lineage.last().copied())])
    }
}

impl Draft {
    pub fn add(&mut self, posting: &Posting, owner: ScopeId, through: Option<ScopeId>) {
        let &Posting { entry, hour, minute, .. } = posting;
        let sheet = self.0.entry(Slot { owner, day: entry.day, hour, minute }).or_default();
        let figures = Figures::of(entry);
        sheet.total += figures;
        sheet.add(Dimension::Key, &Subject::id(through), figures);
        sheet.add(Dimension::Account, &Subject::id(entry.account), figures);
        sheet.add(Dimension::Endpoint, &posting.endpoint, figures);
        sheet.add(Dimension::Host, &posting.host, figures);
        if entry.outcome == Outcome::Refused {
            sheet.add(Dimension::Refusal, &Subject::name(entry.code.as_deref()), figures);
        }
        if owner == GATEWAY {
            sheet.add(Dimension::Group, &Subject::id(entry.group), figures);
            sheet.add(Dimension::Tag, &Subject::name(entry.tag.as_deref()), figures);
            if posting.lineage.len() > 1 {
                sheet.add(Dimension::Child, &Subject::id(entry.key), figures);
            }
        }
    }

    /// What it adds to each stored sheet.
    pub fn sheets(self, wanted: impl Fn(&Place) -> bool) -> HashMap<Place, Sheet> {
        let mut sheets = HashMap::<Place, Sheet>::default();
        for (Slot { owner, day, hour, minute }, sheet) in self.0 {
            let month = (owner == GATEWAY).then_some(day.0 / 100);
            let stored = sheet.stored();
            for (grain, period) in
                [(Grain::Minute, minute), (Grain::Hour, hour), (Grain::Day, Some(day.0)), (Grain::Month, month)]
            {
                if let Some(place) = period.map(|period| Place { grain, period, owner }).filter(&wanted) {
                    sheets.entry(place).or_default().absorb(&stored);
                }
            }
        }
        sheets
    }
}

/// Brings a sheet within the bounds of its place.
pub fn bounded(place: &Place, mut sheet: Sheet) -> Stored {
    let chosen_by_callers = [Dimension::Child, Dimension::Host, Dimension::Tag];
    match (place.owner, place.grain) {
        (GATEWAY, Grain::Day | Grain::Month) => sheet.trim(&chosen_by_callers, MOST_NAMES),
        (GATEWAY, Grain::Minute | Grain::Hour) => sheet.trim(&chosen_by_callers, MOST_RECENT_NAMES),
        _ => sheet.trim(&[Dimension::Key, Dimension::Account, Dimension::Host], MOST_FOR_A_KEY),
    }
    sheet.stored()
}
