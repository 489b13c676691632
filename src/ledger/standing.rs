//! What calls and refreshes teach about accounts, and what a balance proves about the ledger.

use std::collections::BTreeMap;

use super::settle::Doubt;
use super::{Books, Entry, Error, Result, Task};
use crate::budget::{Alert, Book, Hold, Outcome, ScopeId};
use crate::clock::{Millis, SECOND};
use crate::credits::Credits;
use crate::firecrawl::Bucket;
use crate::pool::{CHECK_WAIT, Comparison, Fingerprint, Report, Signal, Standing};

/// How long after a job's settlement its account is read. Jobs that end meanwhile share the refresh.
const AFTER_JOB: Millis = 5 * SECOND;

/// What one refresh found.
#[derive(Clone, Debug)]
pub struct Refreshed {
    pub account: ScopeId,
    /// The ledger's time, and the account's total of charges, just before Firecrawl was asked.
    pub asked_at: Millis,
    pub charged_before: Credits,
    pub report: Option<Report>,
    /// The upstream has no route that reports a balance.
    pub unsupported: bool,
    pub concurrency: Option<u32>,
    /// Whether Firecrawl accepted each credential that was tried.
    pub credentials: Vec<(Fingerprint, bool)>,
    pub error: Option<String>,
}

impl Books {
    pub fn standing(&mut self, account: ScopeId) -> Result<&mut Standing> {
        let standing = self.state(account)?.standing.as_deref_mut();
        standing.ok_or_else(|| Error::Corrupt(format!("scope {account} is not an account")))
    }

    /// Has an account's balance read now. New calls wait briefly for it, so that none goes out on a stale figure.
    pub fn check_account(&mut self, account: ScopeId) -> Result<()> {
        if self.rules.refresh.enabled {
            self.standing(account)?.checking_until = self.now + CHECK_WAIT;
            self.schedule(Task::Refresh, account, self.now);
        } else {
            self.standing(account)?.forget_report();
        }
        Ok(())
    }

    /// Takes a charge off its account's balance. The last report may have counted a job's pages already, and an
    /// assumed charge may never have been billed, so only a refresh can say that those have run the account low.
    pub(super) fn charge_account(&mut self, hold: &Hold, charge: Credits, assumed: bool) -> Result<()> {
        let (now, rules, is_job) = (self.now, self.rules.refresh, hold.endpoint.is_job());
        let book = self.scopes.change(&mut *self.db, hold.account)?;
        let Some(standing) = &mut book.state.standing else { return Ok(()) };
        let before = standing.balance.remaining();
        standing.balance.charge(charge, assumed, now);
        let unsure = rules.enabled && (is_job || assumed || standing.fell_from.is_some());
        if rules.enabled && is_job && before.is_some() {
            let is_first = standing.unread_job.replace(standing.balance.charged).is_none();
            if is_first && standing.checking_until <= now {
                let due_at = now + AFTER_JOB.min(rules.interval_ms as Millis);
                self.schedule.insert((Task::Refresh, hold.account), Some((0, due_at)));
            }
        }
        match Alert::balance(book, before) {
            Some(_) if unsure => {
                let standing = self.standing(hold.account)?;
                standing.fell_from = standing.fell_from.or(before);
                self.check_account(hold.account)?;
            }
            Some(alert) => self.alert(alert),
            None => {}
        }
        Ok(())
    }

    pub fn signal(&mut self, account: ScopeId, credential: Fingerprint, bucket: Bucket, signal: Signal) -> Result<()> {
        let now = self.now;
        let Book { scope, state } = self.scopes.change(&mut *self.db, account)?;
        let (Some(described), Some(standing)) = (scope.account(), &mut state.standing) else { return Ok(()) };
        let known = standing.rejected.contains_key(&credential);
        standing.hear(signal, described, credential, bucket, now);
        if !known && standing.rejected.contains_key(&credential) {
            let alert = Alert::rejected(scope, credential, now);
            self.alert(alert);
        }
        if matches!(signal, Signal::OutOfCredits { .. }) { self.check_account(account) } else { Ok(()) }
    }

    /// Takes in a refresh. Pass a comparison on to [`Self::reconcile`], in a transaction of its own.
    pub fn refreshed(&mut self, found: &Refreshed) -> Result<Option<Comparison>> {
        let (now, today, rules) = (self.now, self.today, self.rules.refresh);
        for &(credential, accepted) in &found.credentials {
            if accepted {
                self.standing(found.account)?.rejected.remove(&credential);
            } else {
                self.signal(found.account, credential, Bucket::Scrape, Signal::BadCredential)?;
            }
        }
        let book = self.scopes.change(&mut *self.db, found.account)?;
        let Some((held, removed)) = book.offer(now, today).map(|offer| (offer.held, offer.removed)) else {
            return Ok(None);
        };
        let Some(standing) = &mut book.state.standing else { return Ok(None) };
        // A 402, or a charge to be checked, that came while Firecrawl was being asked is newer than the answer.
        let overtaken = standing.checking_until - CHECK_WAIT > found.asked_at;
        let before = standing.fell_from.take_if(|_| !overtaken).or(standing.balance.remaining());
        let mut comparison = None;
        if let Some(report) = found.report.filter(|_| standing.refreshed_at.is_none_or(|last| last <= found.asked_at)) {
            let quiet = rules.quiet_period_ms as Millis;
            comparison = standing.balance.update(report, found.charged_before, held, quiet, now);
            standing.refreshed_at = Some(found.asked_at);
            standing.dry_until = if overtaken { standing.dry_until } else { 0 };
        } else if found.unsupported && found.report.is_none() {
            standing.forget_report();
        }
        standing.unread_job.take_if(|charged| *charged <= found.charged_before);
        let interval = rules.interval_ms as Millis;
        let pause = if standing.unread_job.is_some() { AFTER_JOB.min(interval) } else { interval };
        let is_sure = standing.fell_from.is_none();
        standing.checking_until = if overtaken { standing.checking_until } else { 0 };
        standing.concurrency = found.concurrency.or(standing.concurrency);
        standing.refresh_error.clone_from(&found.error);
        if let Some(alert) = Alert::balance(book, before).filter(|_| is_sure) {
            self.alert(alert);
        }
        match (removed || !rules.enabled, overtaken) {
            (true, _) => self.finish(Task::Refresh, found.account),
            (false, true) => self.schedule(Task::Refresh, found.account, now),
            (false, false) => self.schedule(Task::Refresh, found.account, now + pause),
        }
        Ok(comparison)
    }

    /// Acts on a balance that differs from the books: lowers the assumed charges that it proves too high, or else
    /// reports drift.
    pub fn reconcile(&mut self, account: ScopeId, found: Comparison) -> Result<()> {
        let sql = "SELECT document FROM doubts WHERE account_id = $1 AND at > $2 AND at <= $3 ORDER BY id";
        let params = [account.into(), found.since.into(), found.until.into()];
        let listed: Vec<Doubt> = self.db.all(sql, &params, |row| row.json(0))?;
        self.scopes.load(&mut *self.db, listed.iter().flat_map(|doubt| doubt.hold.key.lineage()))?;
        self.scopes.load(&mut *self.db, listed.iter().flat_map(|doubt| doubt.hold.scopes()))?;
        self.doubts.load(&mut *self.db, listed.iter().map(|doubt| doubt.hold.id))?;
        let doubts: Vec<_> = listed.iter().filter_map(|doubt| self.doubts.peek(doubt.hold.id)).collect();
        let doubts: Vec<_> = doubts.into_iter().map(|doubt| (doubt.hold.clone(), doubt.charge)).collect();
        let assumed: Credits = doubts.iter().map(|(_, charge)| charge).sum();

        let billed = found.booked.checked_sub(found.taken).and_then(|surplus| assumed.checked_sub(surplus));
        let Some(billed) = billed else {
            self.standing(account)?.balance.drift += found.taken as i64 - found.booked as i64;
            let alert = Alert::drift(&self.book(account)?.scope, found);
            self.alert(alert);
            return Ok(());
        };
        // The balance shows what these calls cost together, not which of them it was. All that it proves of one
        // key is that its own cost no more than that.
        let mut may_have_cost = BTreeMap::new();
        for (hold, charge) in doubts {
            // A job whose id was never learned may be running unseen, and bill later.
            let unseen = hold.endpoint.is_job() && hold.job.is_none();
            if unseen && self.now - hold.at < self.rules.jobs.deadline_ms as Millis {
                continue;
            }
            let left: &mut Credits = may_have_cost.entry(hold.key.id).or_insert(billed);
            let kept = charge.min(*left);
            *left -= kept;
            if kept < charge {
                let entry = Entry::of(hold, Outcome::Assumed, self.now);
                self.book_correction(
                    &entry,
                    kept as i64 - charge as i64,
                    "Firecrawl's balance shows it was not billed",
                )?;
            }
        }
        Ok(())
    }
}
