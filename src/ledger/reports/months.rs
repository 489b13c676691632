//! What one key spent in past months.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::rollups::{self, Dimension, GATEWAY, Grain, Kept, Subject};
use super::snapshot;
use crate::budget::KeyRef;
use crate::ledger::{Ledger, Result};

/// Credits by `yyyymm`. A key's own sheets last a month, so these come from the gateway's, where a top key's figure
/// includes its descendants and a child's does not.
pub async fn months_of_key(ledger: &Ledger, key: &KeyRef, months: RangeInclusive<i64>) -> Result<BTreeMap<i64, i64>> {
    let dimension = if key.lineage().count() == 1 { Dimension::Key } else { Dimension::Child };
    let (subject, kept) = (Subject::Id(key.id), Kept::at(ledger.now(), &ledger.rules().calendar));
    ledger
        .read(move |db| {
            snapshot(db, |db| {
                let mut spent = BTreeMap::new();
                rollups::visit(db, GATEWAY, &[(Grain::Month, months)], &kept, |month, sheet| {
                    if let Some((_, figures)) = sheet.split(dimension).find(|(named, _)| **named == subject) {
                        *spent.entry(month).or_default() += figures.credits;
                    }
                })?;
                Ok(spent)
            })
        })
        .await
}
