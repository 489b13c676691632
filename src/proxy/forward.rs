//! One request's exchange with the upstream, over however many attempts it takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use pingora::http::{RequestHeader, ResponseHeader};
use pingora_core::protocols::http::compression::{Algorithm, Encode};
use pingora_proxy::Session;
use tokio::sync::{Mutex, MutexGuard};

use super::Proxy;
use super::answer::Head;
use super::billed::Billed;
use super::free::Free;
use super::outlet::Outlet;
use super::payload::Outgoing;
use super::relay::Relay;
use crate::budget::Refusal;
use crate::firecrawl::{Edits, Meter, Reading, Shape, Target};
use crate::ledger::Receipt;

/// The only headers of the caller's that reach Firecrawl.
const PASSED_ON: [HeaderName; 4] = [
    http::header::USER_AGENT,
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("x-origin"),
    HeaderName::from_static("x-firecrawl-agent-hints"),
];

/// A success up to this size is sent in one piece.
const SHORT_REPLY: usize = 64 << 10;
/// Errors and job starts are read whole, and one past this size is taken for no answer.
const LONGEST_WHOLE_REPLY: usize = 16 << 20;

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Work {
    Billed(Billed),
    Free(Box<Free>),
}

/// What an attempt sends.
#[derive(Default)]
pub struct Attempt {
    pub bearer: Option<HeaderValue>,
    pub outgoing: Outgoing,
}

/// A reply that has ended.
pub struct Replied<'a> {
    pub status: StatusCode,
    pub retry_after: Option<&'a str>,
    pub reading: Reading,
    /// `None` if it has been streaming.
    pub body: Option<Bytes>,
}

pub enum Next {
    /// Pass the reply on, with this body in place of its own if one is given.
    Deliver(Option<Bytes>),
    Refuse(Refusal),
    /// Make another attempt.
    Retry,
}

struct Incoming {
    status: StatusCode,
    retry_after: Option<HeaderValue>,
    decoder: Option<Box<dyn Encode + Send + Sync>>,
    /// `None` for a reply that is read only once it is whole.
    meter: Option<Meter>,
}

pub struct Forward {
    pub work: Work,
    pub target: Target,
    pub attempt: Attempt,
    pub next: Option<Next>,
    /// Resolves when the last attempt's outcome is durable.
    pub receipt: Option<Receipt>,
    pub connect_failures: usize,
    pub sent_at: Option<Instant>,
    /// Time spent waiting for the upstream, over all attempts.
    pub upstream_time: Duration,
    outlet: Arc<Mutex<Outlet>>,
    incoming: Option<Incoming>,
}

impl Forward {
    /// From here until [`Self::take_outlet`], the session's client is the relay.
    pub fn start(proxy: &Proxy, session: &mut Session, target: Target, work: Work, attempt: Attempt) -> Box<Self> {
        let mut request = RequestHeader::build_no_case(target.route.method, b"/", Some(8)).expect("a valid request");
        let theirs = PASSED_ON.into_iter().filter_map(|name| Some((session.get_header(&name)?.clone(), name)));
        // Replies are read as they pass, which is cheapest when they are plain.
        let ours = [(proxy.peers.host.clone(), HOST), (HeaderValue::from_static("identity"), ACCEPT_ENCODING)];
        for (value, name) in ours.into_iter().chain(theirs) {
            let _ = request.insert_header(name, value);
        }
        Box::new(Self {
            outlet: Relay::replace(session, request),
            work,
            target,
            attempt,
            next: None,
            receipt: None,
            connect_failures: 0,
            sent_at: None,
            upstream_time: Duration::ZERO,
            incoming: None,
        })
    }

    pub fn outlet(&self) -> MutexGuard<'_, Outlet> {
        self.outlet.try_lock().expect("the hooks and the relay take turns")
    }

    pub fn take_outlet(&mut self) -> Outlet {
        std::mem::take(&mut self.outlet())
    }

    /// The upstream's reply has begun. `head` holds the gateway's own headers.
    pub fn begin_reply(&mut self, reply: &ResponseHeader, mut head: Head) {
        let header = |name| reply.headers.get(name).cloned();
        let shape = self.target.route.shape();
        let (edits, room) = match &self.work {
            Work::Billed(billed) => (billed.edits(), billed.room().max(SHORT_REPLY)),
            Work::Free(free) => (free.edits.clone(), SHORT_REPLY),
        };
        let meter = (reply.status.is_success() && shape != Shape::JobStart).then(|| Meter::new(shape, edits));
        if let Some(content_type) = header(CONTENT_TYPE) {
            head.set(CONTENT_TYPE, content_type);
        }
        let mut outlet = self.outlet();
        outlet.pending.clear();
        (outlet.head, outlet.room) = (Some(head), if meter.is_some() { room } else { usize::MAX });
        drop(outlet);
        let decoder = header(CONTENT_ENCODING).and_then(|name| Algorithm::from(name.to_str().ok()?).decompressor(true));
        self.incoming = Some(Incoming { status: reply.status, retry_after: header(RETRY_AFTER), decoder, meter });
    }

    /// Meters a piece of the reply on its way to the outlet.
    pub fn take_in(&mut self, mut chunk: Bytes, last: bool) -> pingora::Result<()> {
        let Some(incoming) = &mut self.incoming else { return Ok(()) };
        if let Some(decoder) = &mut incoming.decoder {
            chunk = decoder.encode(&chunk, last)?;
        }
        let mut outlet = self.outlet.try_lock().expect("the hooks and the relay take turns");
        match &mut incoming.meter {
            Some(meter) => meter.push(chunk, &mut outlet.pending),
            None if outlet.waiting() < LONGEST_WHOLE_REPLY => outlet.pending.push(chunk),
            None => return pingora::Error::e_explain(pingora::ReadError, "the reply is too long"),
        }
        Ok(())
    }

    /// The reply has ended: books what it cost, and decides what the caller gets.
    pub fn end_reply(&mut self, proxy: &Proxy) {
        let Some(mut incoming) = self.incoming.take() else { return };
        let mut outlet = self.outlet();
        let reading = match &mut incoming.meter {
            Some(meter) => meter.finish(&mut outlet.pending),
            None => read(self.target.route.shape(), Edits::default(), outlet.whole()).0,
        };
        let body = (!outlet.streaming).then(|| outlet.whole());
        drop(outlet);
        let failed = !incoming.status.is_success() || reading.success == Some(false);
        let retry_after = incoming.retry_after.as_ref().and_then(|value| value.to_str().ok());
        self.conclude(proxy, Some(Replied { status: incoming.status, retry_after, reading, body }));
        if let Some(Next::Deliver(replacement)) = &mut self.next {
            let mut outlet = self.outlet.try_lock().expect("the hooks and the relay take turns");
            if let Some(body) = replacement.take() {
                outlet.pending = vec![body];
            } else if let Some(bearer) = self.attempt.bearer.as_ref().filter(|_| failed && !outlet.streaming) {
                outlet.pending = vec![without_secret(outlet.whole(), bearer)];
            }
        }
    }

    /// Ends an attempt, with its reply or for want of one.
    pub fn conclude(&mut self, proxy: &Proxy, replied: Option<Replied>) {
        self.incoming = None;
        self.upstream_time += self.sent_at.take().map_or(Duration::ZERO, |sent| sent.elapsed());
        let can_retry = !self.outlet().streaming;
        let (next, receipt) = match &mut self.work {
            Work::Billed(billed) => billed.conclude(proxy, &self.target, replied),
            Work::Free(free) => free.conclude(proxy, &self.target, replied, can_retry),
        };
        (self.next, self.receipt) = (Some(next), receipt);
    }
}

/// Reads a reply that is whole, and gives it as edited.
pub fn read(shape: Shape, edits: Edits, body: Bytes) -> (Reading, Vec<Bytes>) {
    let (mut meter, mut edited) = (Meter::new(shape, edits), Vec::new());
    meter.push(body, &mut edited);
    (meter.finish(&mut edited), edited)
}

/// An error may quote the request's own key.
fn without_secret(body: Bytes, bearer: &HeaderValue) -> Bytes {
    let secret = &bearer.as_bytes()["Bearer ".len()..];
    let (mut clean, mut done) = (Vec::new(), 0);
    // A self-hosted upstream takes any word as its key, and blanking a short one would only garble the text.
    for at in memchr::memmem::find_iter(&body, secret).filter(|_| secret.len() >= 6) {
        clean.extend_from_slice(&body[done..at]);
        clean.extend_from_slice(b"[redacted]");
        done = at + secret.len();
    }
    if done == 0 { body } else { [&clean, &body[done..]].concat().into() }
}
