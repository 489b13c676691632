//! A call that costs credits: its hold, its attempts and its settlement.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use http::StatusCode;
use pingora_core::protocols::http::ServerSession;
use pingora_proxy::Session;
use serde_json::json;

use super::answer::{self, Answer, Head};
use super::body::Share;
use super::cache::{Lookup, Slot};
use super::caller::Caller;
use super::forward::{self, Attempt, Forward, Next, Replied, Work};
use super::payload::{self, Payload, Received};
use super::serve::{Context, Served};
use super::{Proxy, prepare};
use crate::budget::{Cost, Refusal, ScopeId};
use crate::clock::Millis;
use crate::credits::Credits;
use crate::firecrawl::{Edits, Endpoint, Route, Shape, Target, Verdict, is_id, judge};
use crate::ledger::{Admitted, Ending, Placement, Purpose, Receipt, Request, Settlement, Started, Ticket};
use crate::pool::Signal;
use crate::pricing::Fit;

/// How long past its turn a call waits for a ledger that does not answer.
const LEDGER_PATIENCE: Duration = Duration::from_secs(10);
/// Attempts at one call. Each account that turns it away is out of the running for a while, so few are ever made.
const MOST_ATTEMPTS: u32 = 64;

pub struct Billed {
    caller: Arc<Caller>,
    request: Arc<Request>,
    payload: Payload,
    pub ticket: Option<Ticket>,
    /// The last hold, and what the key had left beside it.
    held: Option<(Fit, Credits)>,
    /// When it began to wait for a hold.
    arrived: Instant,
    attempts: u32,
    /// The base of job links.
    origin: Option<String>,
    slot: Option<Slot>,
    _share: Share,
}

impl Proxy {
    pub(super) async fn bill(
        &self,
        session: &mut Session,
        context: &mut Context,
        target: Target,
        endpoint: Endpoint,
        account: Option<ScopeId>,
    ) -> Result<Served, Refusal> {
        let caller = self.remembered(session).await?;
        (context.key, context.endpoint) = (Some(caller.key.id), Some(endpoint));
        context.tag = label(session, "x-firegate-tag", 64)?;
        let idempotency_key = match endpoint {
            // Calls that raced to open a scrape's session would each get a browser, and only one could be closed.
            Endpoint::Interact => target.id.clone(),
            _ if endpoint.is_job() => label(session, "x-idempotency-key", 256)?,
            _ => None,
        };
        let Received { payload, options, raw, share } =
            payload::receive(&self.buffers, session, &caller, endpoint).await?;

        let (ledger, call) = (&self.gateway.ledger, (endpoint, target.route.version()));
        let partition = *caller.cache_partition.lock();
        let (hit, slot) = match self.cache.look_up(partition, call, &options).await {
            Lookup::Hit(hit) => (Some(hit), None),
            Lookup::Miss(slot) => (None, slot),
        };
        let prices = self.gateway.prices.load_full();
        let mut request = prepare(ledger, &prices, (&caller.key, &caller.public_id), call, options).await?;
        if request.placement == Placement::Any {
            let resumed = || resumed(&caller, &raw).map(Placement::Prefer);
            request.placement = account.map(Placement::Only).or_else(resumed).unwrap_or(Placement::Any);
        }
        if let Some((partition, hit)) = partition.zip(hit.as_ref()) {
            request.purpose = Purpose::Reuse { partition, saved: hit.cost };
        }
        context.order = Some(request.order.clone());
        let (id, token, tag) = (context.id.clone(), caller.token, context.tag.clone());
        let mut billed = Billed {
            request: Arc::new(Request { id, token, tag, idempotency_key, body: raw, ..request }),
            origin: endpoint.is_job().then(|| self.origin(session)),
            caller,
            payload,
            ticket: None,
            held: None,
            arrived: Instant::now(),
            attempts: 0,
            slot,
            _share: share,
        };
        let (mut answer, remaining) = match (billed.admit(self, session).await?, hit) {
            (Admitted::Go(ticket), _) => {
                let attempt = billed.attempt(self, ticket)?;
                return Ok(Served::Forward(Forward::start(self, session, target, Work::Billed(billed), attempt)));
            }
            (Admitted::Reuse { remaining }, Some(hit)) => {
                let mut answer = Answer::new(StatusCode::OK, hit.body.clone());
                answer.head.set(answer::CACHE, "hit");
                (answer, remaining)
            }
            (Admitted::Replay { .. }, _) if endpoint == Endpoint::Interact => {
                return Box::pin(self.drive(session, target, &billed.request.body)).await;
            }
            (Admitted::Replay { job, remaining }, _) => {
                let url = billed.link(&job.upstream_id);
                (
                    Answer::ok(
                        &json!({ "success": true, "id": job.upstream_id, "url": url, "threadId": job.thread_id }),
                    ),
                    remaining,
                )
            }
            (Admitted::Reuse { .. } | Admitted::Quote { .. }, _) => unreachable!("it was not asked for"),
        };
        answer.head.set_credits(0, remaining);
        Ok(Served::Answer(answer))
    }
}

/// A header's text, for the ledger.
fn label(session: &Session, name: &str, longest: usize) -> Result<Option<String>, Refusal> {
    let Some(value) = session.get_header(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let text =
        str::from_utf8(value.as_bytes()).ok().filter(|text| text.len() <= longest && !text.contains(char::is_control));
    let invalid = || Refusal::Invalid(format!("{name} must be plain text of at most {longest} bytes"));
    text.map(|text| Some(text.into())).ok_or_else(invalid)
}

fn digest(body: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(body)
}

/// The account on which this very scrape is still being worked on.
fn resumed(caller: &Caller, body: &[u8]) -> Option<ScopeId> {
    let mut resumable = caller.resumable.lock();
    let wanted = (!resumable.is_empty()).then(|| digest(body))?;
    resumable.iter().position(|&(request, _)| request == wanted).map(|index| resumable.remove(index).1)
}

impl Billed {
    /// Waits for a hold, for as long as the client does.
    async fn admit(&self, proxy: &Proxy, client: &mut ServerSession) -> Result<Admitted<Ticket>, Refusal> {
        let patience = Duration::from_millis(proxy.gateway.settings().queue.wait_ms) + LEDGER_PATIENCE;
        let mut admission = std::pin::pin!(proxy.gateway.ledger.admit(self.request.clone(), self.arrived));
        let Caller { refused, retries, .. } = &*self.caller;
        let in_turn = async {
            let _turn = if refused.load(Ordering::Relaxed) { retries.acquire().await.ok() } else { None };
            (&mut admission).await
        };
        // Nearly every call is answered within a commit or two, so only one that isn't has its client watched.
        let admission = match pingora_timeout::timeout(Duration::from_millis(200), in_turn).await {
            Ok(admission) => admission,
            Err(_) => tokio::select! {
                admission = admission => admission,
                _ = client.read_body_or_idle(true) => Err(Refusal::Abandoned),
                () = tokio::time::sleep(patience) => Err(Refusal::LedgerUnavailable),
            },
        };
        refused.store(admission.is_err(), Ordering::Relaxed);
        admission.inspect_err(|refusal| {
            if matches!(refusal, Refusal::InvalidKey(_)) {
                self.caller.lapsed.store(true, Ordering::Relaxed);
            }
        })
    }

    fn attempt(&mut self, proxy: &Proxy, ticket: Ticket) -> Result<Attempt, Refusal> {
        let grant = &ticket.grant;
        *self.caller.cache_partition.lock() = grant.cache_partition;
        // The key may have left the group, or the cache, since its last call.
        self.slot.take_if(|slot| Some(slot.partition) != grant.cache_partition);
        let bearer = proxy.bearer(grant.account.account().and_then(|account| account.credential(grant.credential)))?;
        let outgoing = self.payload.write(self.request.order.body(&grant.fit));
        self.attempts += 1;
        self.held = Some((grant.fit, grant.remaining));
        self.ticket = Some(ticket);
        Ok(Attempt { bearer: Some(bearer), outgoing })
    }

    /// Takes a new hold, priced afresh, after an account has turned the call away.
    pub async fn fail_over(&mut self, proxy: &Proxy, client: &mut ServerSession) -> Result<Attempt, Refusal> {
        self.held = None;
        let wait = Duration::from_millis(proxy.gateway.settings().queue.wait_ms);
        if self.attempts >= MOST_ATTEMPTS || self.attempts > 8 && self.arrived.elapsed() > wait {
            return Err(Refusal::PoolBusy { wait: 0 });
        }
        match self.admit(proxy, client).await? {
            Admitted::Go(ticket) => self.attempt(proxy, ticket),
            // A twin of this request has started the job meanwhile; asking again gives it.
            _ => Err(Refusal::PoolBusy { wait: 0 }),
        }
    }

    pub fn timeout_ms(&self) -> Option<u64> {
        self.request.order.timeout_ms()
    }

    pub fn edits(&self) -> Edits {
        let Some((fit, _)) = self.held else { return Edits::default() };
        Edits { filled_pdf_pages: fit.filled_pdf_pages, filled_limit: fit.filled_limit, ..Edits::default() }
    }

    /// How much of the reply must be kept whole.
    pub fn room(&self) -> usize {
        self.slot.as_ref().map_or(0, Slot::room)
    }

    pub fn describe(&self, head: &mut Head) {
        let Some((fit, remaining)) = self.held else { return };
        head.set_credits(fit.hold, remaining);
        if let Some(limits) = self.request.order.limits_header(&fit) {
            head.set(answer::LIMITS, limits);
        }
    }

    fn link(&self, id: &str) -> Option<String> {
        let order = &self.request.order;
        self.origin.as_ref().map(|origin| format!("{origin}{}", Route::of_job(order.endpoint(), order.version(), id)))
    }

    pub fn conclude(&mut self, proxy: &Proxy, target: &Target, replied: Option<Replied>) -> (Next, Option<Receipt>) {
        let Some(ticket) = self.ticket.take() else { return (Next::Refuse(Refusal::Unreachable), None) };
        let (next, ending) = match replied {
            None if !ticket.was_sent() => (Next::Refuse(Refusal::Unreachable), settled(Cost::Unsent, None, None)),
            None => no_answer(None),
            // These ask for the same request elsewhere, so nothing was done with it.
            Some(Replied { status, .. }) if matches!(status.as_u16(), 301 | 307 | 308) => {
                tracing::error!(%status, "upstream.url redirects; set it to the address that it redirects to");
                (Next::Refuse(Refusal::Unreachable), settled(Cost::Unsent, Some(status), Some(Signal::Failed)))
            }
            Some(replied) if self.succeeded(&replied) => self.success(proxy, target, &ticket, replied),
            Some(replied) => self.failure(&ticket, &replied),
        };
        let ending = match (ending, &target.id) {
            // A session may be open, and its id is the scrape's. Closing it will tell the cost.
            (Ending::Settled(Settlement { cost: Cost::Assumed, .. }), Some(scrape)) => {
                self.started(&ticket, scrape.clone(), None)
            }
            (ending, _) => ending,
        };
        if let Ending::Settled(Settlement { cost: cost @ (Cost::Assumed | Cost::TurnedAway), status, .. }) = &ending {
            let (request_id, account) = (&self.request.id, &ticket.grant.account.public_id);
            let what = if *cost == Cost::Assumed {
                "a call's cost is unknown, so its hold is charged"
            } else {
                "an account turned a call away"
            };
            tracing::info!(request_id, account, status, "{what}");
        }
        (next, Some(ticket.end(ending)))
    }

    fn started(&self, ticket: &Ticket, upstream_id: String, thread_id: Option<String>) -> Ending {
        let (order, fit) = (&self.request.order, ticket.grant.fit);
        let page_timeout = order.timeout_ms().map(|timeout| timeout as Millis);
        Ending::Started(Box::new(Started { upstream_id, thread_id, version: order.version(), fit, page_timeout }))
    }

    fn succeeded(&self, replied: &Replied) -> bool {
        // Code that fails in a session has still opened it.
        let opens_session = self.request.order.endpoint() == Endpoint::Interact;
        replied.status.is_success() && (replied.reading.success != Some(false) || opens_session)
    }

    fn success(&mut self, proxy: &Proxy, target: &Target, ticket: &Ticket, replied: Replied) -> (Next, Ending) {
        let (order, fit, status) = (&self.request.order, ticket.grant.fit, Some(replied.status));
        let Replied { reading, body, .. } = replied;
        if !reading.whole {
            return no_answer(status);
        }
        let id = target.id.clone().or(reading.id).filter(|id| is_id(id));
        if order.endpoint().is_job() {
            let Some(upstream_id) = id else { return no_answer(status) };
            let edits = Edits { link: self.link(&upstream_id), ..Edits::default() };
            let body = body.map(|body| forward::read(Shape::JobStart, edits, body).1.concat().into());
            return (Next::Deliver(body), self.started(ticket, upstream_id, reading.thread_id.filter(|id| is_id(id))));
        }
        let cost = reading.credits.or_else(|| order.cost_of_items(&fit, reading.items?, reading.media));
        if let Some(((slot, body), cost)) = self.slot.take().zip(body).zip(cost)
            && reading.target_status.is_none_or(|status| status < 400)
        {
            proxy.cache.keep(slot, &body, cost);
        }
        let settlement = Settlement {
            status: status.map(|status| status.as_u16()),
            upstream_id: id,
            signal: Some(Signal::Healthy),
            ..Settlement::of(cost.map_or(Cost::Assumed, Cost::Known))
        };
        (Next::Deliver(None), Ending::Settled(settlement))
    }

    fn failure(&mut self, ticket: &Ticket, replied: &Replied) -> (Next, Ending) {
        let (order, grant, status) = (self.request.order.clone(), &ticket.grant, Some(replied.status));
        let body = replied.body.as_deref().unwrap_or_default();
        let end = |next, cost, signal| {
            let code = replied.reading.code.clone().filter(|code| is_id(code));
            let (status, cost) =
                (status.map(|status| status.as_u16()), replied.reading.credits.map_or(cost, Cost::Known));
            (next, Ending::Settled(Settlement { status, code, signal: Some(signal), ..Settlement::of(cost) }))
        };
        let (signal, spurned) = match judge(order.endpoint(), replied.status.as_u16(), replied.retry_after, body) {
            Verdict::BadCredential => (Signal::BadCredential, None),
            Verdict::OutOfCredits => (Signal::OutOfCredits { hold: grant.fit.hold }, Some(grant.fit.hold)),
            Verdict::RateLimited { wait_ms } => (Signal::RateLimited { wait: wait_ms as Millis }, None),
            Verdict::QueueFull if order.fits_one_queue_chunk() => (Signal::RateLimited { wait: 5_000 }, None),
            Verdict::QueueTimeout if order.failure_fee(&grant.fit, Some("CONCURRENCY_QUEUE_TIMEOUT")) == Some(0) => {
                (Signal::RateLimited { wait: 1_000 }, None)
            }
            Verdict::Banned => {
                let refusal = Refusal::NoAccount("The Firecrawl account that took this call has been closed");
                return end(Next::Refuse(refusal), Cost::Failed(0), Signal::Banned);
            }
            Verdict::Rejected => return end(Next::Deliver(None), Cost::Failed(0), Signal::Healthy),
            Verdict::PageFailed { code, resumable } => {
                if resumable {
                    let mut list = self.caller.resumable.lock();
                    list.insert(0, (digest(&self.request.body), grant.account.id));
                    list.truncate(64);
                }
                let cost = order.failure_fee(&grant.fit, code.as_deref()).map_or(Cost::Assumed, Cost::Failed);
                return end(Next::Deliver(None), cost, Signal::Healthy);
            }
            // The official clients resend after a 502, and a full queue's text is about the account.
            Verdict::QueueFull => return no_answer(status),
            _ if replied.status == StatusCode::BAD_GATEWAY || !replied.reading.whole => return no_answer(status),
            Verdict::QueueTimeout | Verdict::Unknown => return end(Next::Deliver(None), Cost::Assumed, Signal::Failed),
        };
        let request = Arc::make_mut(&mut self.request);
        request.counted = true;
        request.spurned.extend(spurned.map(|hold| (grant.account.id, hold)));
        end(Next::Retry, Cost::TurnedAway, signal)
    }
}

fn settled(cost: Cost, status: Option<StatusCode>, signal: Option<Signal>) -> Ending {
    Ending::Settled(Settlement { status: status.map(|status| status.as_u16()), signal, ..Settlement::of(cost) })
}

fn no_answer(status: Option<StatusCode>) -> (Next, Ending) {
    (Next::Refuse(Refusal::NoAnswer { billable: true }), settled(Cost::Assumed, status, Some(Signal::Failed)))
}
