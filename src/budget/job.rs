//! A job from its start to its one settlement: when is Firecrawl's figure final?

use serde::{Deserialize, Serialize};

use super::{Cost, HoldId, KeyRef, ScopeId};
use crate::clock::{DAY, Millis, SECOND};
use crate::config::Jobs;
use crate::credits::Credits;
use crate::firecrawl::{Endpoint, Reading, Version, is_id};
use crate::pool::Fingerprint;

/// The id of the job's first hold.
pub type JobId = HoldId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub upstream_id: String,
    pub thread_id: Option<String>,
    pub endpoint: Endpoint,
    pub version: Version,
    pub key: KeyRef,
    pub account: ScopeId,
    pub credential: Fingerprint,
    pub host: Option<String>,
    pub created_at: Millis,
    /// `submitted`, then whatever Firecrawl last said.
    pub status: String,
    /// Its open holds: one, and another for each batch appended since it last settled.
    pub holds: Vec<HoldId>,
    /// The holds of the appends that Firecrawl took, so that their idempotency keys can be answered.
    pub appended: Vec<HoldId>,
    /// Counts the starts and ends of appends. A poll from before either says nothing about the job as it is now.
    pub revision: u32,
    /// The ceilings of all its holds, past and present.
    pub reserved: Credits,
    /// The running total that has been booked.
    pub billed: Credits,
    /// The highest running total that Firecrawl has reported.
    pub seen: Option<Credits>,
    pub completed: Option<u64>,
    pub total: Option<u64>,
    pub changed_at: Millis,
    pub polled_at: Option<Millis>,
    /// Since when Firecrawl has denied knowing it, or has shown it ended without a cost.
    pub blank_since: Option<Millis>,
    pub cancel: Option<Cancel>,
    /// When a browser session has used up its allowance.
    pub close_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    /// The most pages that it can bill, and the dearest that one can be; 0 where the hold must not shrink.
    pub pages: u64,
    pub page_ceiling: Credits,
    pub page_timeout: Option<Millis>,
    /// The limits that the gateway filled in, so that every status page can say so.
    pub filled_pdf_pages: Option<u64>,
    pub filled_limit: Option<u64>,
    pub skipped_sitemap: bool,
    /// Another gateway started it, so `reserved` is only an estimate, and passing it is no reason to cancel.
    #[serde(default)]
    pub imported: bool,
    /// A count of completed pages, and when it was seen.
    #[serde(default)]
    pub counted: Option<(u64, Millis)>,
    /// What its first hold has shrunk to. A charge above that is an overrun.
    #[serde(default)]
    pub shrunk_to: Option<Credits>,
    /// The holds that were charged as assumed, until a final figure is seen.
    #[serde(default)]
    pub doubted: Vec<HoldId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cancel {
    pub reason: CancelReason,
    pub at: Millis,
    /// Firecrawl has answered the request to cancel.
    pub sent: bool,
    /// Sightings since it was asked for.
    pub turns: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CancelReason {
    Client,
    Operator,
    Overrun,
    Deadline,
    Frozen,
}

/// What a poll or a cancel showed.
#[derive(Clone, Debug, PartialEq)]
pub enum Sighting {
    Status {
        status: String,
        credits: Option<Credits>,
        completed: Option<u64>,
        total: Option<u64>,
    },
    /// Firecrawl knows no such job: it is too new, or has expired.
    Unknown,
    /// No usable answer.
    Silent,
    CancelAnswered,
}

impl Sighting {
    /// What the answer to a poll, or to a cancel, shows.
    pub fn of(endpoint: Endpoint, is_cancel: bool, status: u16, reading: &Reading) -> Self {
        let Reading { credits, completed, total, .. } = *reading;
        let stated = reading.status.clone().filter(|status| reading.whole && is_id(status));
        match (status, stated) {
            (200..=299, _) if is_cancel && endpoint.is_session() => {
                Self::Status { status: "completed".into(), credits, completed, total }
            }
            // A job that has already ended can't be cancelled, which serves as well.
            (200..=299 | 409, _) if is_cancel => Self::CancelAnswered,
            (200..=299, Some(status)) => Self::Status { status, credits, completed, total },
            (404 | 410, _) => Self::Unknown,
            _ => Self::Silent,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Still open, and this much must stay reserved.
    Hold(Credits),
    /// A known cost is the job's running total.
    Settle(Cost),
}

impl Job {
    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    /// Whether a sighting could still change what it is charged.
    pub fn awaits_cost(&self) -> bool {
        self.is_open() || !self.doubted.is_empty()
    }

    /// Firecrawl has given its id, but no status yet.
    pub fn is_unseen(&self) -> bool {
        self.status == "submitted"
    }

    pub fn ask_to_cancel(&mut self, reason: CancelReason, now: Millis) {
        self.cancel.get_or_insert(Cancel { reason, at: now, sent: false, turns: 0 });
    }

    /// Whether the next thing to send is a cancel rather than a poll. A session has only its close.
    pub fn wants_cancel(&self) -> bool {
        // A cancel that keeps failing takes turns with polls, so that the job can still be seen to end.
        let is_due = |cancel: Cancel| !cancel.sent && cancel.turns.is_multiple_of(2);
        self.endpoint.is_session() || self.cancel.is_some_and(is_due) && self.can_cancel()
    }

    fn can_cancel(&self) -> bool {
        matches!(self.endpoint, Endpoint::Crawl | Endpoint::BatchScrape | Endpoint::Agent)
    }

    /// No progress for a quarter of an hour, or past its deadline.
    pub fn is_stuck(&self, now: Millis) -> bool {
        let overdue = self.cancel.is_some_and(|cancel| cancel.reason == CancelReason::Deadline);
        self.is_open() && (overdue || now - self.changed_at.max(self.close_at.unwrap_or(0)) > 900 * SECOND)
    }

    /// When the reconciler should look next. It backs off while nothing changes.
    pub fn due_at(&self, rules: &Jobs, now: Millis) -> Millis {
        let (least, most) = (rules.poll_interval_ms as Millis, rules.max_poll_interval_ms as Millis);
        let untried = self.cancel.is_some_and(|cancel| cancel.turns == 0);
        match self.close_at {
            _ if untried && self.wants_cancel() => 0,
            Some(close_at) if close_at > now && self.cancel.is_none() => close_at,
            _ if self.blank_since.is_some() => now + least,
            _ => now + ((now - self.changed_at) / 4).clamp(least, most.max(least)),
        }
    }

    /// Takes in a sighting. `held` is what its open holds reserve now.
    pub fn observe(&mut self, sighting: &Sighting, held: Credits, rules: &Jobs, now: Millis) -> Step {
        self.polled_at = Some(now);
        self.cancel.iter_mut().for_each(|cancel| cancel.turns = cancel.turns.wrapping_add(1));
        let overdue = now - self.created_at - rules.deadline_ms as Millis;
        if overdue >= 0 && self.cancel.is_none_or(|cancel| cancel.reason != CancelReason::Deadline) {
            self.cancel = Some(Cancel { reason: CancelReason::Deadline, at: now, sent: false, turns: 0 });
        }
        let brief = 3 * rules.poll_interval_ms.min(rules.unknown_grace_ms / 3) as Millis;
        match sighting {
            Sighting::Status { status, credits, completed, total } => {
                self.progress(status, *credits, (*completed, *total), held, brief, rules, now)
            }
            Sighting::Unknown => {
                let is_new = self.is_unseen() && !self.endpoint.is_session();
                self.blank_for(if is_new { rules.unknown_grace_ms as Millis } else { brief }, held, now)
            }
            // A day after the deadline, Firecrawl has forgotten the job even if it answers again.
            Sighting::Silent if overdue > DAY => Step::Settle(Cost::Assumed),
            Sighting::Silent => Step::Hold(held),
            Sighting::CancelAnswered => {
                self.ask_to_cancel(CancelReason::Client, now);
                self.cancel = self.cancel.map(|cancel| Cancel { sent: true, ..cancel });
                self.changed_at = now;
                Step::Hold(held)
            }
        }
    }

    #[allow(clippy::too_many_arguments)]
    fn progress(
        &mut self,
        status: &str,
        credits: Option<Credits>,
        (completed, total): (Option<u64>, Option<u64>),
        held: Credits,
        brief: Millis,
        rules: &Jobs,
        now: Millis,
    ) -> Step {
        let ended = self.note(status, credits, (completed, total), rules, now);
        match (ended, self.running_total(credits)) {
            (true, Some(credits)) => return Step::Settle(Cost::Known(credits)),
            (true, None) => return self.blank_for(brief, held, now),
            (false, _) => self.blank_since = None,
        }
        let given_up = |cancel: Cancel| {
            let waited = now - cancel.at >= rules.cancel_quiet_ms as Millis;
            cancel.reason == CancelReason::Deadline && self.is_quiet(rules, now) && waited
        };
        if self.cancel.is_some_and(given_up) {
            return Step::Settle(Cost::Assumed);
        }
        let Some(used) = credits.and(self.seen) else { return Step::Hold(held) };
        let covered = self.billed + held;
        if used > covered && !self.imported {
            self.ask_to_cancel(CancelReason::Overrun, now);
        }
        let paid_pages = self.paid_pages(rules, now);
        let needed = if self.page_ceiling > 0 && self.revision == 0 && used >= paid_pages {
            let to_come = self.pages.saturating_sub(paid_pages).saturating_mul(self.page_ceiling);
            // What was given back may be another call's by now.
            used.saturating_add(to_come).min(covered)
        } else {
            covered
        };
        Step::Hold(needed.max(used).saturating_sub(self.billed))
    }

    /// Takes in a sighting of a job that has been closed, and gives its cost if that is final.
    pub fn review(&mut self, sighting: &Sighting, rules: &Jobs, now: Millis) -> Option<Credits> {
        let Sighting::Status { status, credits, completed, total } = sighting else { return None };
        let ended = self.note(status, *credits, (*completed, *total), rules, now);
        self.running_total(*credits).filter(|_| ended)
    }

    /// Records a status, and says whether the job has stopped billing.
    fn note(
        &mut self,
        status: &str,
        credits: Option<Credits>,
        (completed, total): (Option<u64>, Option<u64>),
        rules: &Jobs,
        now: Millis,
    ) -> bool {
        let seen = self.seen.max(credits);
        if (self.status.as_str(), self.seen, self.completed, self.total) != (status, seen, completed, total) {
            (self.status, self.seen, self.completed, self.total) = (status.into(), seen, completed, total);
            self.changed_at = now;
        }
        let quiet = self.is_quiet(rules, now);
        let all_done = completed.zip(total).is_some_and(|(completed, total)| completed >= total);
        match status {
            // A batch that had completed may go on saying so while its appended pages run.
            "completed" => self.appended.is_empty() || all_done || quiet,
            "failed" => true,
            // Pages that were running when it was cancelled still bill.
            "cancelled" | "canceled" => quiet || all_done && now - self.changed_at >= SECOND,
            _ => false,
        }
    }

    fn is_quiet(&self, rules: &Jobs, now: Millis) -> bool {
        now - self.changed_at >= (rules.cancel_quiet_ms as Millis).max(self.page_timeout.unwrap_or(0))
    }

    /// A page that has been billed stays billed, whatever a later status says.
    fn running_total(&self, stated: Option<Credits>) -> Option<Credits> {
        if self.endpoint.has_pages() { stated.and(self.seen) } else { stated }
    }

    /// A page counts as completed before its cost shows, so only those seen a poll interval ago are taken as paid.
    fn paid_pages(&mut self, rules: &Jobs, now: Millis) -> u64 {
        if self.counted.is_some_and(|(_, at)| now - at < rules.poll_interval_ms as Millis) {
            return 0;
        }
        let completed = self.completed.unwrap_or(0);
        self.counted.replace((completed, now)).map_or(0, |(earlier, _)| earlier.min(completed))
    }

    fn blank_for(&mut self, patience: Millis, held: Credits, now: Millis) -> Step {
        let since = *self.blank_since.get_or_insert(now);
        if now - since >= patience { Step::Settle(Cost::Assumed) } else { Step::Hold(held) }
    }
}
