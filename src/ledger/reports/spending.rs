//! Spending over time, for the gateway or for one key.

use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use super::names::{self, Part};
use super::rollups::{self, Dimension, Figures, Grain, Kept, Split, Subject};
use crate::budget::{Calendar, Day, ScopeId, Window};
use crate::clock::{self, DAY, HOUR, MINUTE, Millis};
use crate::credits::Credits;
use crate::ledger::Result;
use crate::ledger::db::Db;

/// The subjects that get a line of their own.
const TOP: usize = 10;

/// How far back to look: in minutes for `1h`, in hours for `24h`, else in days. The last is the current one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = SpendingRange)]
pub enum Range {
    #[serde(rename = "1h")]
    Hour,
    #[default]
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "7d")]
    Week,
    #[serde(rename = "30d")]
    Month,
}

impl Range {
    /// Each period with the time at which it starts.
    fn buckets(self, now: Millis, calendar: &Calendar) -> (Grain, Vec<(i64, Millis)>) {
        let spans = |length: Millis, count: i64| {
            (0..count).rev().map(|ago| now / length - ago).map(move |n| (n, n * length)).collect()
        };
        let days = |count: i64| {
            let today = calendar.day(now).date();
            let days = (0..count).rev().filter_map(|ago| Some(Day::from(today?.checked_sub(ago.days()).ok()?)));
            days.filter_map(|day| Some((day.0, calendar.starts_at(Window::Daily, day)?))).collect()
        };
        match self {
            Self::Hour => (Grain::Minute, spans(MINUTE, 60)),
            Self::Day => (Grain::Hour, spans(HOUR, 24)),
            Self::Week => (Grain::Day, days(7)),
            Self::Month => (Grain::Day, days(30)),
        }
    }
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Spending {
    pub range: Range,
    pub total: Figures,
    /// Oldest first.
    pub buckets: Vec<Interval>,
    /// The ten dearest, then `(other)`. For one key: itself, and each child with that child's descendants.
    pub by_key: Vec<Series>,
    pub by_account: Vec<Series>,
    pub by_endpoint: Vec<Series>,
    pub top_hosts: Vec<Part>,
    /// By code, the most frequent first.
    pub refusals: Vec<Part>,
    /// Credits a day, at the pace since the first spending in the range.
    pub burn_rate: f64,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Interval {
    pub starts_at: Timestamp,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Series {
    #[serde(flatten)]
    pub part: Part,
    /// Credits in each of the buckets.
    pub points: Vec<i64>,
}

impl Spending {
    /// When this many credits will be gone, at the burn rate. Never, if that is more than ten years off.
    pub(super) fn runs_out_at(&self, left: Credits, now: Millis) -> Option<Millis> {
        let days = left as f64 / self.burn_rate;
        (days < 3_650.0).then(|| now + (days * DAY as f64) as Millis)
    }
}

/// One dimension's totals, and its credits in each bucket.
#[derive(Default)]
struct Chart {
    totals: Split,
    points: Vec<(Subject, usize, i64)>,
}

impl Chart {
    fn series(self, db: &mut dyn Db, buckets: usize) -> Result<Vec<Series>> {
        let ranked = names::ranked(self.totals, TOP);
        let parts = names::parts(db, &ranked)?.into_iter();
        let mut series: Vec<_> = parts.map(|part| Series { part, points: vec![0; buckets] }).collect();
        let line = |subject: &Subject| ranked.iter().position(|(ranked, _)| ranked == subject);
        let other = line(&Subject::OTHER);
        for (subject, bucket, credits) in &self.points {
            if let Some(line) = line(subject).or(other) {
                series[line].points[*bucket] += credits;
            }
        }
        Ok(series)
    }
}

pub(super) fn of(db: &mut dyn Db, owner: ScopeId, range: Range, now: Millis, calendar: &Calendar) -> Result<Spending> {
    let (grain, periods) = range.buckets(now, calendar);
    let span = periods.first().map_or(1, |first| first.0)..=periods.last().map_or(0, |last| last.0);
    let (mut total, mut figures) = (Figures::default(), vec![Figures::default(); periods.len()]);
    let mut charts = [Dimension::Key, Dimension::Account, Dimension::Endpoint].map(|it| (it, Chart::default()));
    let mut lists = [Dimension::Host, Dimension::Refusal].map(|it| (it, Split::default()));
    rollups::visit(db, owner, &[(grain, span)], &Kept::at(now, calendar), |period, sheet| {
        let Ok(bucket) = periods.binary_search_by_key(&period, |it| it.0) else { return };
        total += sheet.total();
        figures[bucket] += sheet.total();
        for (dimension, chart) in &mut charts {
            for (subject, figures) in sheet.split(*dimension).filter(|it| *it.0 != Subject::NONE || it.1.credits != 0) {
                *chart.totals.entry(subject.clone()).or_default() += figures;
                chart.points.push((subject.clone(), bucket, figures.credits));
            }
        }
        for (dimension, list) in &mut lists {
            for (subject, figures) in sheet.split(*dimension).filter(|it| *it.0 != Subject::NONE) {
                *list.entry(subject.clone()).or_default() += figures;
            }
        }
    })?;

    // A gateway that started an hour ago has not been idle for the rest of the range.
    let began = periods.iter().zip(&figures).find(|it| it.1.credits > 0).map_or(now, |(period, _)| period.1);
    let burn_rate = total.credits.max(0) as f64 * DAY as f64 / (now - began).max(MINUTE) as f64;
    let buckets = periods.iter().zip(figures);
    let [by_key, by_account, by_endpoint] = charts.map(|(_, chart)| chart.series(db, periods.len()));
    let [(_, hosts), (_, refusals)] = lists;
    Ok(Spending {
        range,
        total,
        buckets: buckets.map(|(period, figures)| Interval { starts_at: clock::timestamp(period.1), figures }).collect(),
        by_key: by_key?,
        by_account: by_account?,
        by_endpoint: by_endpoint?,
        top_hosts: names::parts(db, &names::ranked(hosts, TOP))?,
        refusals: names::parts(db, &names::ranked(refusals, usize::MAX))?,
        burn_rate: (burn_rate * 10.0).round() / 10.0,
    })
}
