//! One line of the ledger.

use super::db::{Row, Table, Value};
use super::{Error, Result};
use crate::budget::{Day, Hold, HoldId, Outcome, ScopeId};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::firecrawl::Endpoint;
use crate::pool::Fingerprint;
use crate::telemetry::metrics::METRICS;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// Given by the database.
    pub id: i64,
    pub at: Millis,
    /// The day of the hold, whose windows the charge counts in.
    pub day: Day,
    pub outcome: Outcome,
    /// The charge counts against this key's ancestors as well.
    pub key: Option<ScopeId>,
    pub group: Option<ScopeId>,
    pub account: Option<ScopeId>,
    pub credential: Option<Fingerprint>,
    pub endpoint: Option<Endpoint>,
    pub host: Option<String>,
    pub tag: Option<String>,
    pub hold_id: Option<HoldId>,
    pub hold: Credits,
    /// Below zero only in a correction.
    pub charge: i64,
    /// What a reply from the cache would have cost.
    pub saved: Credits,
    /// The client calls that it stands for: many for a run of refusals, none for a failover or a correction.
    pub calls: u64,
    /// The HTTP status, Firecrawl's or a refusal's.
    pub status: Option<u16>,
    pub code: Option<String>,
    pub latency_ms: Option<Millis>,
    pub request_id: Option<String>,
    /// The id of the job, scrape or search.
    pub upstream_id: Option<String>,
    /// The parts of the hold as `credits item` lines, or the reason for a correction.
    pub note: Option<String>,
}

impl Entry {
    /// What [`Self::read`] expects.
    pub const COLUMNS: &str = "id, at, day, outcome, key_id, group_id, account_id, credential, endpoint, host, tag, \
        hold_id, hold, charge, saved, calls, status, code, latency_ms, request_id, upstream_id, note";

    #[rustfmt::skip]
    pub(super) const TABLE: Table = Table {
        name: "entries",
        columns: &[
            "at", "day", "outcome", "key_id", "group_id", "account_id", "credential", "endpoint", "host", "tag",
            "hold_id", "hold", "charge", "saved", "calls", "status", "code", "latency_ms", "request_id",
            "upstream_id", "note",
        ],
        conflict: "",
    };

    /// The entry that ends a hold, with no charge yet.
    pub fn of(hold: Hold, outcome: Outcome, now: Millis) -> Self {
        Self {
            at: now,
            day: hold.day,
            outcome,
            key: Some(hold.key.id),
            group: hold.group,
            account: Some(hold.account),
            credential: Some(hold.credential),
            endpoint: Some(hold.endpoint),
            host: hold.host,
            tag: hold.tag,
            hold_id: Some(hold.id),
            hold: hold.ceiling,
            calls: u64::from(outcome != Outcome::Failover),
            latency_ms: Some((now - hold.at).max(0)),
            request_id: Some(hold.request_id),
            note: Some(hold.breakdown),
            ..Self::default()
        }
    }

    /// Credits billed past the hold.
    pub fn overrun(&self) -> Credits {
        if self.outcome == Outcome::Correction { 0 } else { (self.charge.max(0) as Credits).saturating_sub(self.hold) }
    }

    /// Adds a committed entry to the metrics.
    pub(super) fn count(&self) {
        let credits = self.charge.unsigned_abs();
        match self.endpoint {
            Some(endpoint) if self.charge > 0 => METRICS.credits.with_label_values(&[endpoint.name()]).inc_by(credits),
            _ => METRICS.returned_credits.inc_by(credits),
        }
        match self.outcome {
            Outcome::Assumed => {
                METRICS.assumed_charges.inc();
                METRICS.assumed_credits.inc_by(credits);
            }
            Outcome::Failover => METRICS.failovers.inc(),
            Outcome::Cached => METRICS.saved_credits.inc_by(self.saved),
            _ => {}
        }
        if self.overrun() > 0 {
            METRICS.overruns.inc();
            METRICS.overrun_credits.inc_by(self.overrun());
        }
    }

    pub fn read(row: &dyn Row) -> Result<Self> {
        let outcome = row.text(3)?.and_then(Outcome::from_name);
        Ok(Self {
            id: row.get(0)?,
            at: row.get(1)?,
            day: Day(row.get(2)?),
            outcome: outcome.ok_or_else(|| Error::Corrupt("an entry has an unknown outcome".into()))?,
            key: row.optional(4)?,
            group: row.optional(5)?,
            account: row.optional(6)?,
            credential: row.optional(7)?,
            endpoint: row.text(8)?.and_then(Endpoint::from_name),
            host: row.optional(9)?,
            tag: row.optional(10)?,
            hold_id: row.optional(11)?,
            hold: row.get(12)?,
            charge: row.get(13)?,
            saved: row.get(14)?,
            calls: row.get(15)?,
            status: row.optional(16)?,
            code: row.optional(17)?,
            latency_ms: row.optional(18)?,
            request_id: row.optional(19)?,
            upstream_id: row.optional(20)?,
            note: row.optional(21)?,
        })
    }

    pub(super) fn values(&self) -> [Value<'_>; 21] {
        [
            self.at.into(),
            self.day.0.into(),
            self.outcome.name().into(),
            self.key.into(),
            self.group.into(),
            self.account.into(),
            self.credential.into(),
            self.endpoint.map(Endpoint::name).into(),
            self.host.as_deref().into(),
            self.tag.as_deref().into(),
            self.hold_id.into(),
            self.hold.into(),
            self.charge.into(),
            self.saved.into(),
            self.calls.into(),
            self.status.into(),
            self.code.as_deref().into(),
            self.latency_ms.into(),
            self.request_id.as_deref().into(),
            self.upstream_id.as_deref().into(),
            self.note.as_deref().into(),
        ]
    }
}
