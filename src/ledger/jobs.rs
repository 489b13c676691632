//! Jobs: who owns each id, and how their holds follow them.

use super::db::{Db, Table, Value};
use super::shelf::Document;
use super::{Books, Ending, Error, Result, Settlement, Task};
use crate::budget::{CancelReason, Cost, Hold, Job, JobId, KeyRef, ScopeId, Sighting, Step};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::firecrawl::{Endpoint, Version};
use crate::pool::Fingerprint;
use crate::pricing::Fit;

/// What Firecrawl's acceptance of a job adds to its hold.
#[derive(Clone)]
pub struct Started {
    pub upstream_id: String,
    pub thread_id: Option<String>,
    pub version: Version,
    pub fit: Fit,
    pub page_timeout: Option<Millis>,
}

/// A sighting, with the job as it stood before the request that made it was sent.
#[derive(Clone)]
pub struct Poll {
    pub job: JobId,
    pub key: KeyRef,
    pub revision: u32,
    pub sighting: Sighting,
}

impl Poll {
    pub fn of(job: &Job, sighting: Sighting) -> Self {
        Self { job: job.id, key: job.key.clone(), revision: job.revision, sighting }
    }
}

impl Document for Job {
    #[rustfmt::skip]
    const TABLE: Table = Table {
        name: "jobs",
        columns: &[
            "id", "upstream_id", "thread_id", "key_id", "account_id", "endpoint", "status", "created_at", "ended_at",
            "document",
        ],
        conflict: "ON CONFLICT (id) DO UPDATE
                   SET status = excluded.status, ended_at = excluded.ended_at, document = excluded.document",
    };

    fn columns<'a>(&'a self, row: &mut Vec<Value<'a>>) {
        row.extend([self.upstream_id.as_str().into(), self.thread_id.as_deref().into()]);
        row.extend([self.key.id.into(), self.account.into(), self.endpoint.name().into(), self.status.as_str().into()]);
        row.extend([self.created_at.into(), self.ended_at.into(), Value::json(self)]);
    }
}

fn select(db: &mut dyn Db, rest: &str, params: &[Value]) -> Result<Vec<Job>> {
    db.all(&format!("SELECT document FROM jobs {rest}"), params, |row| row.json(0))
}

pub fn by_ids(db: &mut dyn Db, ids: &[JobId]) -> Result<Vec<Job>> {
    select(db, "WHERE id = ANY($1)", &[Value::Ints(ids)])
}

/// The key's jobs with this upstream id, newest first. Only sessions on one scrape share an id.
pub fn owned(db: &mut dyn Db, key: ScopeId, upstream_id: &str) -> Result<Vec<Job>> {
    let mut jobs = select(db, "WHERE upstream_id = $1", &[upstream_id.into()])?;
    jobs.retain(|job| job.key.id == key);
    jobs.sort_by_key(|job| std::cmp::Reverse((job.is_open(), job.created_at)));
    Ok(jobs)
}

/// The job that opened one of the key's agent threads.
pub fn of_thread(db: &mut dyn Db, key: ScopeId, thread_id: &str) -> Result<Option<Job>> {
    Ok(select(db, "WHERE thread_id = $1", &[thread_id.into()])?.into_iter().find(|job| job.key.id == key))
}

pub fn open_of_key(db: &mut dyn Db, key: ScopeId) -> Result<Vec<Job>> {
    select(db, "WHERE key_id = $1 AND ended_at IS NULL", &[key.into()])
}

pub fn recent_of_key(db: &mut dyn Db, key: ScopeId, endpoint: Endpoint, limit: u32) -> Result<Vec<Job>> {
    let rest = "WHERE key_id = $1 AND endpoint = $2 ORDER BY created_at DESC LIMIT $3";
    select(db, rest, &[key.into(), endpoint.name().into(), limit.into()])
}

/// Where the key's scrape, search, map or job with this id was made.
pub fn origin_of(db: &mut dyn Db, key: ScopeId, upstream_id: &str) -> Result<Option<(ScopeId, Fingerprint)>> {
    let sql = "SELECT account_id, credential FROM entries WHERE upstream_id = $1 AND key_id = $2 LIMIT 1";
    match db.first(sql, &[upstream_id.into(), key.into()], |row| Ok((row.get(0)?, row.get(1)?)))? {
        None => Ok(owned(db, key, upstream_id)?.first().map(|job| (job.account, job.credential))),
        found => Ok(found),
    }
}

impl Books {
    /// Gives a hold, which has been taken off its shelf, to the job that its request started or joined.
    pub(super) fn start(&mut self, hold: Hold, started: &Started) -> Result<()> {
        if let Some(job) = hold.job {
            return self.hand_over(job, hold);
        }
        let Started { fit, .. } = started;
        let mut job = Job {
            id: hold.id,
            upstream_id: started.upstream_id.clone(),
            thread_id: started.thread_id.clone(),
            endpoint: hold.endpoint,
            version: started.version,
            key: hold.key.clone(),
            account: hold.account,
            credential: hold.credential,
            host: hold.host.clone(),
            created_at: hold.at,
            status: "submitted".into(),
            holds: vec![hold.id],
            appended: Vec::new(),
            revision: 0,
            reserved: hold.ceiling,
            billed: 0,
            seen: None,
            completed: None,
            total: None,
            changed_at: self.now,
            polled_at: None,
            blank_since: None,
            cancel: None,
            // A few seconds early, since a minute that has begun is billed.
            close_at: fit.session_ms.map(|span| hold.at + span as Millis - 3_000),
            ended_at: None,
            pages: fit.pages,
            page_ceiling: fit.page_ceiling,
            page_timeout: started.page_timeout,
            filled_pdf_pages: fit.filled_pdf_pages,
            filled_limit: fit.filled_limit,
            skipped_sitemap: fit.skipped_sitemap,
            imported: false,
            counted: None,
            shrunk_to: None,
            doubted: Vec::new(),
        };
        if self.locked_chain(&job.key).iter().any(|book| book.state.frozen.is_some()) {
            job.ask_to_cancel(CancelReason::Frozen, self.now);
        }
        self.holds.put(hold.id, Hold { process: None, job: Some(job.id), ..hold });
        self.store(job);
        Ok(())
    }

    /// Adds a hold for more work to a job. The job can't settle until that request has ended.
    pub(super) fn attach(&mut self, id: JobId, hold: &mut Hold) -> Result<()> {
        hold.job = Some(id);
        self.revise(id, |job| {
            job.holds.push(hold.id);
            job.reserved += hold.ceiling;
            job.ended_at = None;
        })
    }

    /// The further work was taken, or may have been.
    pub(super) fn hand_over(&mut self, id: JobId, hold: Hold) -> Result<()> {
        let now = self.now;
        self.revise(id, |job| {
            job.appended.push(hold.id);
            (job.changed_at, job.blank_since) = (now, None);
        })?;
        self.holds.put(hold.id, Hold { process: None, ..hold });
        Ok(())
    }

    /// The further work was refused.
    pub(super) fn detach(&mut self, id: JobId, hold: &Hold) -> Result<()> {
        let now = self.now;
        self.revise(id, |job| {
            job.holds.retain(|&open| open != hold.id);
            job.reserved -= hold.ceiling;
            job.ended_at = job.holds.is_empty().then_some(now);
        })
    }

    /// The ending of an append that was handed over while its process seemed dead.
    pub(super) fn append_late(&mut self, id: JobId, hold: Hold, ending: &Ending) -> Result<()> {
        if matches!(ending, Ending::Settled(settlement) if settlement.cost != Cost::Assumed) {
            return self.revise(id, |job| job.appended.retain(|&taken| taken != hold.id));
        }
        if let Some(open) = self.holds.take(&mut *self.db, hold.id)? {
            return self.hand_over(id, open);
        }
        // The job has settled without these pages. A hold ends only once, so they get another.
        let mut hold = Hold { id: -hold.id, ..hold };
        self.attach(id, &mut hold)?;
        self.open(hold.clone())?;
        self.hand_over(id, hold)
    }

    fn revise(&mut self, id: JobId, change: impl FnOnce(&mut Job)) -> Result<()> {
        let mut job = self.take_job(id)?;
        job.revision += 1;
        change(&mut job);
        self.store(job);
        Ok(())
    }

    pub(super) fn take_job(&mut self, id: JobId) -> Result<Job> {
        self.jobs.take(&mut *self.db, id)?.ok_or_else(|| Error::NotFound("There is no such job".into()))
    }

    pub(super) fn store(&mut self, job: Job) {
        let next = job.is_open().then(|| (job.account, job.due_at(&self.rules.jobs, self.now)));
        self.schedule.insert((Task::Job, job.id), next);
        self.jobs.put(job.id, job);
    }

    /// What a job's holds reserve; `None` while it has ended or an append to it is in flight.
    fn held_by(&mut self, id: JobId) -> Result<Option<Credits>> {
        let Some(job) = self.jobs.get(&mut *self.db, id)?.filter(|job| job.is_open()) else { return Ok(None) };
        self.holds.load(&mut *self.db, job.holds.iter().copied())?;
        let holds = job.holds.iter().filter_map(|&id| self.holds.peek(id));
        Ok(holds.map(|hold| hold.process.is_none().then_some(hold.credits)).sum())
    }

    pub(super) fn sight(&mut self, poll: &Poll) -> Result<()> {
        let Some(held) = self.held_by(poll.job)? else { return self.sight_closed(poll) };
        let mut job = self.take_job(poll.job)?;
        if job.revision == poll.revision {
            match job.observe(&poll.sighting, held, &self.rules.jobs, self.now) {
                Step::Hold(needed) => self.resize(&mut job, needed as i64 - held as i64)?,
                Step::Settle(cost) => self.pay(&mut job, cost)?,
            }
        }
        self.store(job);
        Ok(())
    }

    fn resize(&mut self, job: &mut Job, change: i64) -> Result<()> {
        let Some(&last) = job.holds.last().filter(|_| change != 0) else { return Ok(()) };
        let Some(hold) = self.holds.take(&mut *self.db, last)? else { return Ok(()) };
        self.post(&hold, 0, change, 0)?;
        let credits = hold.credits.saturating_add_signed(change);
        if change < 0 {
            job.shrunk_to = Some(credits);
        }
        self.holds.put(last, Hold { credits, ..hold });
        Ok(())
    }

    /// A known cost is a running total, so only its increase is charged, to each hold in turn.
    fn pay(&mut self, job: &mut Job, cost: Cost) -> Result<()> {
        let holds = std::mem::take(&mut job.holds);
        if cost == Cost::Assumed {
            job.doubted.extend(&holds)
        } else {
            job.doubted.clear()
        }
        for (index, &id) in holds.iter().enumerate() {
            let Some(hold) = self.holds.take(&mut *self.db, id)? else { continue };
            let share = match cost {
                Cost::Known(total) => {
                    let most = if index + 1 == holds.len() { Credits::MAX } else { hold.credits };
                    Cost::Known(total.saturating_sub(job.billed).min(most))
                }
                other => other,
            };
            let charge = share.booked(hold.credits).0;
            job.billed += charge;
            // Closing the hold reports a charge above its first ceiling.
            if let Some(shrunk_to) = job.shrunk_to.take().filter(|_| charge <= hold.ceiling) {
                self.flag_overrun(&hold, shrunk_to, charge)?;
            }
            let (code, upstream_id) = (Some(job.status.clone()), Some(job.upstream_id.clone()));
            let status = matches!(cost, Cost::Known(_)).then_some(200);
            self.close(hold, &Settlement { code, upstream_id, status, ..Settlement::of(share) }, false)?;
        }
        job.ended_at = Some(self.now);
        Ok(())
    }

    /// Locks a job's key and takes the job, which must be open.
    fn take_open(&mut self, job: &Job) -> Result<Job> {
        self.scopes.load(&mut *self.db, job.key.lineage())?;
        if self.held_by(job.id)?.is_none() {
            return Err(Error::Conflict("The job has ended, or more pages are being added to it right now".into()));
        }
        let job = self.take_job(job.id)?;
        let holds = job.holds.iter().filter_map(|&id| self.holds.peek(id));
        self.scopes.load(&mut *self.db, holds.flat_map(Hold::scopes))?;
        Ok(job)
    }

    /// Has the reconciler cancel a job. It settles once its cost is final.
    pub fn cancel_job(&mut self, job: &Job, reason: CancelReason) -> Result<Job> {
        let mut job = self.take_open(job)?;
        job.ask_to_cancel(reason, self.now);
        self.store(job.clone());
        Ok(job)
    }

    /// Ends a job on the operator's word: at this total cost, or else at its hold, as assumed.
    pub fn settle_job(&mut self, job: &Job, total: Option<Credits>) -> Result<Job> {
        let mut job = self.take_open(job)?;
        self.pay(&mut job, total.map_or(Cost::Assumed, Cost::Known))?;
        self.store(job.clone());
        Ok(job)
    }

    /// Cancels the open jobs of a frozen key and of its descendants.
    pub fn halt(&mut self, key: ScopeId) -> Result<()> {
        let mut jobs = select(&mut *self.db, "WHERE ended_at IS NULL", &[])?;
        jobs.retain(|job| job.key.lineage().any(|id| id == key));
        self.scopes.load(&mut *self.db, jobs.iter().flat_map(|job| job.key.lineage()))?;
        for Job { id, .. } in jobs {
            let mut job = self.take_job(id)?;
            job.ask_to_cancel(CancelReason::Frozen, self.now);
            self.store(job);
        }
        self.finish(Task::Halt, key);
        Ok(())
    }
}
