//! Refusals on their way to the ledger. A run of like ones shares a row, so a flood can't fill the disk.

use foldhash::HashMap;

use super::Entry;
use crate::budget::{Outcome, Refusal, ScopeId};
use crate::clock::{MINUTE, Millis, SECOND};
use crate::firecrawl::Endpoint;

/// A refused request.
pub struct Refused<'a> {
    pub refusal: &'a Refusal,
    pub key: Option<ScopeId>,
    pub endpoint: Option<Endpoint>,
    pub host: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub request_id: &'a str,
}

#[derive(Default)]
pub(super) struct Runs(HashMap<(Option<ScopeId>, &'static str, Option<Endpoint>), Run>);

/// The first refusal of a run is written at once. Later rows come further apart, up to one a minute.
#[derive(Default)]
struct Run {
    unwritten: Option<Entry>,
    next_at: Millis,
    gap: Millis,
}

impl Runs {
    pub fn add(&mut self, refused: &Refused) {
        let (status, code) = refused.refusal.status_and_code();
        let run = self.0.entry((refused.key, code, refused.endpoint)).or_default();
        let entry = run.unwritten.get_or_insert_with(|| Entry {
            outcome: Outcome::Refused,
            key: refused.key,
            endpoint: refused.endpoint,
            host: refused.host.map(Into::into),
            tag: refused.tag.map(Into::into),
            status: Some(status),
            code: Some(code.into()),
            request_id: Some(refused.request_id.into()),
            ..Entry::default()
        });
        entry.calls += 1;
    }

    /// The rows that are due by `now`.
    pub fn take_due(&mut self, now: Millis) -> Vec<Entry> {
        let mut due = Vec::new();
        self.0.retain(|_, run| {
            if run.next_at <= now
                && let Some(entry) = run.unwritten.take()
            {
                due.push(entry);
                run.gap = (run.gap * 2).clamp(SECOND / 4, MINUTE);
                run.next_at = now.saturating_add(run.gap);
            }
            run.next_at.saturating_add(MINUTE) > now
        });
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::HOUR;

    #[test]
    fn an_hour_of_refusals_takes_about_a_row_a_minute_and_loses_none() {
        let refusal = Refusal::UnknownEndpoint;
        let refused =
            Refused { refusal: &refusal, key: Some(1), endpoint: None, host: None, tag: None, request_id: "" };
        let (mut runs, mut rows) = (Runs::default(), Vec::new());
        for now in (0..HOUR).step_by(100) {
            runs.add(&refused);
            rows.extend(runs.take_due(now));
        }
        rows.extend(runs.take_due(Millis::MAX));
        assert!((60..=70).contains(&rows.len()), "{} rows", rows.len());
        assert_eq!(rows.iter().map(|row| row.calls).sum::<u64>(), 36_000);
    }
}
