//! Who spent what, over a range of days.

use std::ops::RangeInclusive;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::names::{self, Part};
use super::rollups::{self, Dimension, Figures, GATEWAY, Grain, Kept, Split};
use super::{snapshot, table};
use crate::budget::Day;
use crate::ledger::db::Db;
use crate::ledger::manage::input::invalid;
use crate::ledger::{Ledger, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::Args, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ChargebackQuery {
    /// What to split the spending by; key by default.
    #[arg(long)]
    pub by: Option<Dimension>,
    /// The first day, such as 2027-01-01; by default, the first of the last day's month.
    #[arg(long, value_name = "DAY")]
    pub from: Option<Date>,
    /// The last day, itself included; today by default.
    #[arg(long, value_name = "DAY")]
    pub to: Option<Date>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Chargeback {
    pub by: Dimension,
    pub from: Date,
    pub to: Date,
    /// The sum of the rows.
    pub total: Figures,
    /// Dearest first.
    pub rows: Vec<Part>,
}

impl Chargeback {
    #[rustfmt::skip]
    pub const COLUMNS: &[&str] =
        &["id", "name", "credits", "calls", "refused", "failed", "saved", "assumed_calls", "assumed_credits"];

    pub fn csv(&self) -> Vec<u8> {
        table::csv(Self::COLUMNS, true, &self.rows)
    }
}

pub async fn chargeback(ledger: &Ledger, query: ChargebackQuery) -> Result<Chargeback> {
    let (now, calendar) = (ledger.now(), &ledger.rules().calendar);
    let to = query.to.or(calendar.day(now).date()).unwrap_or(Date::MAX);
    let (by, from) = (query.by.unwrap_or_default(), query.from.unwrap_or(to.first_of_month()));
    if to < from {
        return Err(invalid("from", format!("{from} is after the last day, {to}")));
    }
    let kept = Kept::at(now, calendar);
    let read = move |db: &mut dyn Db| {
        let (mut total, mut split) = (Figures::default(), Split::default());
        rollups::visit(db, GATEWAY, &spans(from, to), &kept, |_, sheet| {
            for (subject, figures) in sheet.split(by) {
                total += figures;
                *split.entry(subject.clone()).or_default() += figures;
            }
        })?;
        Ok(Chargeback { by, from, to, total, rows: names::parts(db, &names::ranked(split, usize::MAX))? })
    };
    ledger.read(move |db| snapshot(db, read)).await
}

/// Whole months where the range has them, and days at either end.
fn spans(from: Date, to: Date) -> Vec<(Grain, RangeInclusive<i64>)> {
    let (first, last) = (Day::from(from.max(Date::constant(1970, 1, 1))).0, Day::from(to).0);
    // Numbers that are no month, like 202700, are harmless in a span.
    let first_month = first / 100 + i64::from(first % 100 != 1);
    let last_month = last / 100 - i64::from(to != to.last_of_month());
    if first / 100 == last / 100 && first_month > last_month {
        return vec![(Grain::Day, first..=last)];
    }
    vec![
        (Grain::Day, first..=first_month * 100),
        (Grain::Month, first_month..=last_month),
        (Grain::Day, (last_month + 1) * 100..=last),
    ]
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    #[test]
    fn the_spans_of_a_range_count_each_of_its_days_once_and_no_other() {
        let days: Vec<Date> = Date::constant(2026, 11, 25).series(1.day()).take(105).collect();
        for (from, to) in days.iter().flat_map(|&from| days.iter().map(move |&to| (from, to))).filter(|it| it.0 <= it.1)
        {
            let spans = spans(from, to);
            for &date in &days {
                let day = Day::from(date).0;
                let period = |grain| if grain == Grain::Day { day } else { day / 100 };
                let counted = spans.iter().filter(|(grain, span)| span.contains(&period(*grain))).count();
                assert_eq!(counted, usize::from((from..=to).contains(&date)), "{date} in {from} to {to}");
            }
        }
    }
}
