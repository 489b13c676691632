//! Calls that cost nothing: polls, cancels and reads. They go to the account that has the work, and only for its owner.

use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode};
use pingora_proxy::Session;
use serde_json::{Map, Value};

use super::body::JSON_LIMIT;
use super::caller::Known;
use super::forward::{Attempt, Forward, Next, Replied, Work};
use super::payload::{Outgoing, parse_json};
use super::serve::{Context, Served};
use super::{Proxy, tenancy};
use crate::budget::{self, Book, Job, Refusal, ScopeId, Sighting};
use crate::clock::Millis;
use crate::firecrawl::{Action, Bucket, Edits, Endpoint, Permission, Target, Verdict, judge};
use crate::ledger::{Poll, Receipt, jobs, scopes};
use crate::pool::{self, Credential, Fingerprint, Signal};

/// Pauses before a read is tried again. The official clients give up on a poll that fails.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_secs(1), Duration::from_secs(2)];

pub struct Free {
    account: ScopeId,
    /// The credential that started the work, and the one that this attempt uses.
    started_with: Fingerprint,
    credential: Fingerprint,
    job: Option<Job>,
    pub edits: Edits,
    pub sent: bool,
    arrived: Instant,
    retries: usize,
    pause: Duration,
}

impl Proxy {
    pub(super) async fn free(
        &self,
        session: &mut Session,
        context: &mut Context,
        target: Target,
    ) -> Result<Served, Refusal> {
        let known = self.known(session).await?;
        let (ledger, key) = (&self.gateway.ledger, known.caller.key.id);
        context.key = Some(key);
        let mut id = target.id.clone().unwrap_or_default();
        let job = match target.route.action {
            Action::Poll(endpoint) | Action::Inspect(endpoint) | Action::Cancel(endpoint) => {
                Some(self.job_of(&known, endpoint, &id).await?)
            }
            _ => known.alive().map(|()| None)?,
        };

        let mut outgoing = Outgoing { query: session.req_header().uri.query().map(Into::into), ..Outgoing::default() };
        if target.route.method == "POST" {
            let body: Map<String, Value> = parse_json(&self.buffers.read(session, &known.caller, JSON_LIMIT).await?.0)?;
            match (tenancy::id_in(&body, "jobId")?, &target.id) {
                (Some(named), None) => id = named,
                (Some(named), Some(in_path)) if named != *in_path => return Err(Refusal::JobNotFound),
                _ => {}
            }
            outgoing = Outgoing::json(Value::Object(body).to_string().into());
        }
        let place = match (&job, target.route.action) {
            (Some(job), _) => Some((job.account, job.credential)),
            (None, Action::Free(permission)) => Some(self.any_account(&known, permission).await?),
            (None, Action::Thread) => {
                ledger.read(move |db| jobs::of_thread(db, key, &id)).await?.map(|job| (job.account, job.credential))
            }
            (None, _) => ledger.read(move |db| jobs::origin_of(db, key, &id)).await?,
        };
        self.pass_on(session, target, &known, place.ok_or(Refusal::JobNotFound)?, job, outgoing).await
    }

    /// Forwards a call that the key has been shown to have a right to.
    pub(super) async fn pass_on(
        &self,
        session: &mut Session,
        target: Target,
        known: &Known,
        (account, credential): (ScopeId, Fingerprint),
        job: Option<Job>,
        outgoing: Outgoing,
    ) -> Result<Served, Refusal> {
        let skip = url::form_urlencoded::parse(outgoing.query.as_deref().unwrap_or_default().as_bytes())
            .find(|pair| pair.0 == "skip");
        let edits = job.as_ref().map_or_else(Edits::default, |job| Edits {
            link: Some(format!("{}{}", self.origin(session), target.path)),
            skip: skip.and_then(|(_, skip)| skip.parse().ok()).unwrap_or(0),
            ..edits_of(job)
        });
        let is_cancel = matches!(target.route.action, Action::Cancel(_));
        let (used, bearer) = self.turn_on(account, credential, (!is_cancel).then_some(known)).await?;
        let free = Free {
            account,
            started_with: credential,
            credential: used,
            job,
            edits,
            sent: false,
            arrived: Instant::now(),
            retries: 0,
            pause: Duration::ZERO,
        };
        let attempt = Attempt { bearer: Some(bearer), outgoing };
        Ok(Served::Forward(Forward::start(self, session, target, Work::Free(Box::new(free)), attempt)))
    }

    /// The caller's job. Another key's is no different from one that never was.
    pub(super) async fn job_of(&self, known: &Known, endpoint: Endpoint, id: &str) -> Result<Job, Refusal> {
        let (key, id) = (known.caller.key.id, id.to_owned());
        let owned = self.gateway.ledger.read(move |db| jobs::owned(db, key, &id)).await?;
        let fits = |job: &Job| job.endpoint == endpoint || job.endpoint.has_pages() && endpoint.has_pages();
        owned.into_iter().find(fits).ok_or_else(|| known.lapsed.clone().unwrap_or(Refusal::JobNotFound))
    }

    async fn any_account(&self, known: &Known, permission: Permission) -> Result<(ScopeId, Fingerprint), Refusal> {
        budget::permitted(&known.chain.iter().collect::<Vec<_>>(), permission)?;
        let ledger = &self.gateway.ledger;
        let (accounts, now) = (ledger.read(scopes::accounts).await?, ledger.now());
        let allowed =
            |book: &&Book| known.chain.iter().filter_map(|link| link.scope.key()).all(|key| key.may_use(book.scope.id));
        let eligible = accounts.iter().filter(allowed).filter_map(|book| {
            let offer = book.offer(now, ledger.rules().calendar.day(now))?;
            Some((offer, (book.scope.id, offer.credential(now).ok()?.fingerprint)))
        });
        pool::best(eligible.collect(), Bucket::Search, now).ok_or(NO_ACCOUNT)
    }

    /// Waits for a key's turn to make a free call on an account, and gives the credential to make it with.
    pub(super) async fn turn_on(
        &self,
        account: ScopeId,
        started_with: Fingerprint,
        paced: Option<&Known>,
    ) -> Result<(Fingerprint, HeaderValue), Refusal> {
        let ledger = &self.gateway.ledger;
        let (books, now) = (ledger.read(move |db| scopes::books(db, &[account])).await?, ledger.now());
        let offer =
            books.first().and_then(|book| book.offer(now, ledger.rules().calendar.day(now))).ok_or(NO_ACCOUNT)?;
        let delay = paced.map(|known| known.caller.pace.lock().delay(offer.likely_plan(), Instant::now()));
        if let Some(delay) = delay.filter(|delay| !delay.is_zero()) {
            tokio::time::sleep(delay).await;
        }
        let credential = offer.standing.credential_of_job(offer.account, started_with, now);
        Ok((credential.map_or(0, |credential| credential.fingerprint), self.bearer(credential)?))
    }

    pub(super) fn bearer(&self, credential: Option<&Credential>) -> Result<HeaderValue, Refusal> {
        self.gateway.upstream.bearer(credential.ok_or(NO_ACCOUNT)?).map_err(|error| {
            tracing::error!("could not unseal a credential: {error:#}");
            NO_ACCOUNT
        })
    }
}

const NO_ACCOUNT: Refusal = Refusal::NoAccount("The gateway has no working Firecrawl credential for this call");

/// The warnings that a job's pages carry.
pub fn edits_of(job: &Job) -> Edits {
    let Job { filled_pdf_pages, filled_limit, skipped_sitemap, .. } = *job;
    Edits { filled_pdf_pages, filled_limit, skipped_sitemap, ..Edits::default() }
}

impl Free {
    pub async fn again(&mut self, proxy: &Proxy) -> Result<HeaderValue, Refusal> {
        tokio::time::sleep(self.pause).await;
        let (credential, bearer) = proxy.turn_on(self.account, self.started_with, None).await?;
        (self.credential, self.sent) = (credential, false);
        Ok(bearer)
    }

    pub fn conclude(
        &mut self,
        proxy: &Proxy,
        target: &Target,
        replied: Option<Replied>,
        can_retry: bool,
    ) -> (Next, Option<Receipt>) {
        let ledger = &proxy.gateway.ledger;
        let repeatable = can_retry && target.route.method != "POST";
        let no_answer =
            Next::Refuse(if self.sent { Refusal::NoAnswer { billable: false } } else { Refusal::Unreachable });
        let Some(replied) = replied else { return (self.retry(repeatable && self.sent).unwrap_or(no_answer), None) };

        let is_cancel = matches!(target.route.action, Action::Cancel(_));
        let watched = self
            .job
            .as_ref()
            .filter(|job| job.awaits_cost() && (is_cancel || matches!(target.route.action, Action::Poll(_))));
        let sighting =
            watched.map(|job| (job, Sighting::of(job.endpoint, is_cancel, replied.status.as_u16(), &replied.reading)));
        let receipt =
            sighting.filter(|(_, seen)| *seen != Sighting::Silent).map(|(job, seen)| ledger.sight(Poll::of(job, seen)));
        if replied.status.is_success() {
            let garbled = !replied.reading.whole && matches!(target.route.action, Action::Poll(_));
            return (if garbled { self.retry(repeatable).unwrap_or(no_answer) } else { Next::Deliver(None) }, receipt);
        }

        let body = replied.body.as_deref().unwrap_or_default();
        let next = match judge(Endpoint::Scrape, replied.status.as_u16(), replied.retry_after, body) {
            Verdict::BadCredential => {
                let (ledger, account, credential) = (ledger.clone(), self.account, self.credential);
                tokio::spawn(async move {
                    ledger
                        .write(move |books| books.signal(account, credential, Bucket::Scrape, Signal::BadCredential))
                        .await
                });
                self.retry(self.retries < 2).unwrap_or(Next::Refuse(NO_ACCOUNT))
            }
            Verdict::OutOfCredits | Verdict::Banned => Next::Refuse(NO_ACCOUNT),
            Verdict::RateLimited { wait_ms } => {
                self.pause = Duration::from_millis(wait_ms);
                let in_time =
                    self.arrived.elapsed() + self.pause <= Duration::from_millis(ledger.rules().queue.wait_ms);
                if in_time { Next::Retry } else { Next::Refuse(Refusal::PoolBusy { wait: wait_ms as Millis }) }
            }
            _ if replied.status.is_server_error() || replied.status.is_redirection() => {
                let passes = replied.reading.whole && replied.status != StatusCode::BAD_GATEWAY;
                self.retry(repeatable).unwrap_or(if passes { Next::Deliver(None) } else { no_answer })
            }
            _ => {
                let too_new = replied.status == StatusCode::NOT_FOUND && self.job.as_ref().is_some_and(Job::is_unseen);
                self.retry(repeatable && too_new).unwrap_or(Next::Deliver(None))
            }
        };
        (next, receipt)
    }

    fn retry(&mut self, may: bool) -> Option<Next> {
        self.pause = *PAUSES.get(self.retries).filter(|_| may && self.arrived.elapsed() < Duration::from_secs(30))?;
        self.retries += 1;
        Some(Next::Retry)
    }
}
