//! Admission: the decision, and the hold that makes it stick.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::books::row_id;
use super::db::{Table, Value};
use super::shelf::Document;
use super::{Books, Entry, Result};
use crate::budget::{self, Ask, Book, Choice, Decision, Hold, HoldId, Job, JobId, KeyRef, Outcome, Refusal};
use crate::budget::{Scope, ScopeId, TokenHash};
use crate::clock::{DAY, Millis};
use crate::credits::Credits;
use crate::pool::Fingerprint;
use crate::pricing::{Fit, Order};

/// How long an idempotency key stands for its job: as long as Firecrawl can still be asked about it.
pub const REPLAY_LIFETIME: Millis = 2 * DAY;

/// A billed request, ready to be judged.
#[derive(Clone)]
pub struct Request {
    pub id: String,
    pub key: KeyRef,
    /// `None` for a keyless caller.
    pub token: Option<TokenHash>,
    pub order: Arc<Order>,
    /// As the caller sent it, for the breaker to recognise a repeat.
    pub body: Bytes,
    pub tag: Option<String>,
    pub placement: Placement,
    pub idempotency_key: Option<String>,
    pub purpose: Purpose,
    /// Accounts that turned it away, each with the smallest hold that it refused.
    pub spurned: Vec<(ScopeId, Credits)>,
    /// An earlier attempt has been counted against the key's rate limit and breaker.
    pub counted: bool,
}

/// Which accounts can serve a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Any,
    /// This one if it can go now, else any.
    Prefer(ScopeId),
    Only(ScopeId),
    /// The one that keeps the key's browser profiles and change-tracking history.
    Home,
    /// It adds pages to a batch, on that batch's account.
    Append {
        job: JobId,
        account: ScopeId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Send,
    Quote,
    /// The cache has a reply that cost `saved`. If the key may not be served from that partition, it is sent.
    Reuse {
        partition: ScopeId,
        saved: Credits,
    },
}

/// A hold that has been taken.
pub struct Grant {
    pub hold: HoldId,
    pub fit: Fit,
    pub account: Arc<Scope>,
    pub credential: Fingerprint,
    /// What the key's tightest budget has left beside this hold.
    pub remaining: Credits,
    /// The part of the cache that this key uses, if it uses one.
    pub cache_partition: Option<ScopeId>,
}

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Admitted<G> {
    Go(G),
    /// The job that this idempotency key started.
    Replay {
        job: Box<Job>,
        remaining: Credits,
    },
    Reuse {
        remaining: Credits,
    },
    /// `waits` is what the call would have to wait for right now.
    Quote {
        fit: Fit,
        waits: Option<Refusal>,
    },
}

impl<G> Admitted<G> {
    pub(super) fn map<T>(self, wrap: impl FnOnce(G) -> T) -> Admitted<T> {
        match self {
            Self::Go(grant) => Admitted::Go(wrap(grant)),
            Self::Replay { job, remaining } => Admitted::Replay { job, remaining },
            Self::Reuse { remaining } => Admitted::Reuse { remaining },
            Self::Quote { fit, waits } => Admitted::Quote { fit, waits },
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Verdict {
    Answer(std::result::Result<Admitted<Grant>, Refusal>),
    Wait(Refusal),
    /// The accounts on the shortlist can't carry it whole: ask again with all of them.
    Widen,
}

/// The circumstances of one attempt at admission.
pub(super) struct Attempt<'a> {
    pub accounts: &'a [ScopeId],
    /// No other account could serve it.
    pub exhaustive: bool,
    pub patient: bool,
    pub process: i64,
    pub hold: HoldId,
}

/// What an idempotency key was first used for.
#[derive(Serialize, Deserialize)]
pub(super) struct Replay {
    pub at: Millis,
    pub hold: HoldId,
    pub job: JobId,
}

enum Replayed {
    Job(Box<Job>),
    InFlight,
    /// It got no answer, so a job may exist whose id we never learned.
    Unknown,
}

impl Document for Replay {
    const TABLE: Table = Table {
        name: "replays",
        columns: &["id", "at", "document"],
        conflict: "ON CONFLICT (id) DO UPDATE SET at = excluded.at, document = excluded.document",
    };

    fn columns<'a>(&'a self, row: &mut Vec<Value<'a>>) {
        row.extend([self.at.into(), Value::json(self)]);
    }
}

impl Request {
    pub(super) fn replay_id(&self) -> Option<i64> {
        let endpoint = self.order.endpoint().name();
        self.idempotency_key.as_ref().map(|token| row_id(&format!("{}/{endpoint}/{token}", self.key.id)))
    }
}

/// The part of the cache that the key at the head of a chain uses, if it uses one.
pub fn cache_partition(chain: &[&Book]) -> Option<ScopeId> {
    let own = chain.first().filter(|book| book.scope.key().is_some_and(|key| key.cache))?;
    let shared = chain.last().filter(|book| book.scope.group().is_some_and(|group| group.share_cache));
    Some(shared.unwrap_or(own).scope.id)
}

impl Books {
    /// The key's chain and the attempt's accounts have been locked.
    pub(super) fn admit(&mut self, request: &Request, attempt: &Attempt) -> Result<Verdict> {
        let refuse = |refusal| Ok(Verdict::Answer(Err(refusal)));
        let answer = |admitted| Ok(Verdict::Answer(Ok(admitted)));
        let replayed = self.replayed(request)?;
        let chain = self.locked_chain(&request.key);
        if let Err(refusal) = budget::vet(&chain, request.token, self.now) {
            return refuse(refusal);
        }
        let accounts: Vec<&Book> = attempt.accounts.iter().filter_map(|&id| self.scopes.peek(id)).collect();
        let ask = Ask {
            order: &request.order,
            chain: &chain,
            accounts: &accounts,
            spurned: &request.spurned,
            counted: request.counted,
            patient: attempt.patient,
            calendar: &self.rules.calendar,
            today: self.today,
            now: self.now,
        };
        let remaining = ask.left(|tally| tally.spent + tally.held);
        match replayed {
            Some(Replayed::Job(job)) => return answer(Admitted::Replay { job, remaining }),
            Some(Replayed::InFlight) => return Ok(Verdict::Wait(Refusal::IdempotencyConflict)),
            Some(Replayed::Unknown) => return refuse(Refusal::IdempotencyConflict),
            None => {}
        }
        let cache_partition = cache_partition(&chain);
        if let Purpose::Reuse { partition, saved } = request.purpose
            && cache_partition == Some(partition)
        {
            if let Err(refusal) = budget::permitted(&chain, request.order.endpoint().permission()) {
                return refuse(refusal);
            }
            self.record_reuse(request, saved);
            return answer(Admitted::Reuse { remaining });
        }
        let quote = request.purpose == Purpose::Quote;
        let surcharged =
            || accounts.iter().filter_map(|book| book.scope.account()).any(|it| it.surcharges != Default::default());
        match budget::decide(&ask) {
            // Another account may lack the surcharges that stand in the way.
            Decision::Refuse(Refusal::Unbounded { .. } | Refusal::BudgetExceeded(_))
            | Decision::Wait(Refusal::BudgetHeld(_), None)
                if !attempt.exhaustive && surcharged() =>
            {
                Ok(Verdict::Widen)
            }
            Decision::Go(Choice { shrunk: true, .. })
            | Decision::Wait(Refusal::PoolBusy { .. }, _)
            | Decision::Refuse(Refusal::NoAccount(_))
                if !attempt.exhaustive =>
            {
                Ok(Verdict::Widen)
            }
            Decision::Go(choice) if quote => answer(Admitted::Quote { fit: choice.fit, waits: None }),
            Decision::Wait(refusal, Some(fit)) if quote => answer(Admitted::Quote { fit, waits: Some(refusal) }),
            Decision::Wait(refusal, _) if !quote => Ok(Verdict::Wait(refusal)),
            Decision::Wait(refusal, _) | Decision::Refuse(refusal) => refuse(refusal),
            Decision::Go(choice) => {
                if let Some(refusal) = self.count(request)? {
                    return refuse(refusal);
                }
                let account = self.reserve(request, choice, attempt)?;
                let Choice { fit, credential, .. } = choice;
                let remaining = if remaining == crate::credits::UNLIMITED { remaining } else { remaining - fit.hold };
                answer(Admitted::Go(Grant { hold: attempt.hold, fit, account, credential, remaining, cache_partition }))
            }
        }
    }

    /// What became of the first use of an idempotency key, unless it came to nothing.
    fn replayed(&mut self, request: &Request) -> Result<Option<Replayed>> {
        let Some(id) = request.replay_id() else { return Ok(None) };
        let db = &mut *self.db;
        let current = self.replays.get(db, id)?.filter(|replay| self.now - replay.at < REPLAY_LIFETIME);
        let Some(&Replay { hold, job, .. }) = current else { return Ok(None) };
        if self.holds.get(db, hold)?.is_some_and(|hold| hold.process.is_some()) {
            return Ok(Some(Replayed::InFlight));
        }
        if let Some(job) = self.jobs.get(db, job)?.filter(|job| job.id == hold || job.appended.contains(&hold)) {
            return Ok(Some(Replayed::Job(Box::new(job.clone()))));
        }
        let may_exist = self.doubts.get(db, hold)?.is_some_and(|doubt| doubt.charge > 0);
        Ok(may_exist.then_some(Replayed::Unknown))
    }

    /// Counts a request that is about to go against each breaker and rate limit above it.
    fn count(&mut self, request: &Request) -> Result<Option<Refusal>> {
        if request.counted {
            return Ok(None);
        }
        let now = self.now;
        for id in request.key.lineage() {
            let Book { scope, state } = self.scopes.change(&mut *self.db, id)?;
            let Some(key) = scope.key() else { continue };
            if key.rpm.is_some() {
                state.rate.add(now);
            }
            let Some(breaker) = key.breaker else { continue };
            let what = (request.key.id, request.order.endpoint(), &request.body[..]);
            let digest = foldhash::quality::FixedState::default().hash_one(what);
            if let Some(freeze) = state.watch.get_or_insert_default().request(breaker, scope, digest, now) {
                let reason = freeze.reason.clone();
                self.freeze(id, freeze)?;
                return Ok(Some(Refusal::Frozen { reason }));
            }
        }
        Ok(None)
    }

    fn reserve(&mut self, request: &Request, choice: Choice, attempt: &Attempt) -> Result<Arc<Scope>> {
        let (endpoint, now) = (request.order.endpoint(), self.now);
        let mut breakdown = String::new();
        for line in request.order.breakdown(&choice.fit) {
            let _ = writeln!(breakdown, "{} {}", line.credits, line.item);
        }
        let mut hold = Hold {
            id: attempt.hold,
            request_id: request.id.clone(),
            key: request.key.clone(),
            group: self.group_of(&request.key),
            account: choice.account,
            credential: choice.credential,
            endpoint,
            host: request.order.host().map(Into::into),
            tag: request.tag.clone(),
            ceiling: choice.fit.hold,
            credits: choice.fit.hold,
            breakdown,
            day: self.today,
            at: now,
            process: Some(attempt.process),
            job: None,
        };
        hold.day = self.day_of(&hold);
        match request.placement {
            Placement::Home => self.state(request.key.id)?.home = Some(choice.account),
            Placement::Append { job, .. } => self.attach(job, &mut hold)?,
            Placement::Any | Placement::Prefer(_) | Placement::Only(_) => {}
        }
        if let Some(id) = request.replay_id() {
            self.replays.put(id, Replay { at: now, hold: hold.id, job: hold.job.unwrap_or(hold.id) });
        }
        self.open(hold)?;

        let today = self.today;
        let account = self.scopes.change(&mut *self.db, choice.account)?;
        let limited = account.offer(now, today).is_some_and(|offer| offer.rpm_limit(endpoint.bucket()).is_some());
        if let Some(standing) = account.state.standing.as_mut().filter(|_| limited) {
            standing.rates.entry(endpoint.bucket()).or_default().add(now);
        }
        Ok(account.scope.clone())
    }

    /// If the clock has gone back, a new hold belongs to the windows that were checked.
    pub(super) fn day_of(&self, hold: &Hold) -> budget::Day {
        let days = hold.scopes().filter_map(|id| self.scopes.peek(id)).map(|book| book.state.balances.day);
        days.fold(self.today, Ord::max)
    }

    fn record_reuse(&mut self, request: &Request, saved: Credits) {
        self.entries.push(Entry {
            at: self.now,
            day: self.today,
            outcome: Outcome::Cached,
            key: Some(request.key.id),
            group: self.group_of(&request.key),
            endpoint: Some(request.order.endpoint()),
            host: request.order.host().map(Into::into),
            tag: request.tag.clone(),
            saved,
            calls: 1,
            status: Some(200),
            request_id: Some(request.id.clone()),
            ..Entry::default()
        });
    }
}
