//! Pingora's hooks, in the order in which they run.

use std::os::fd::RawFd;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use http::{StatusCode, Uri};
use pingora::http::{RequestHeader, ResponseHeader};
use pingora::{Error, ErrorType, OrErr, Result};
use pingora_core::modules::http::HttpModules;
use pingora_core::protocols::Digest;
use pingora_core::upstreams::peer::HttpPeer;
use pingora_proxy::{FailToProxy, ProxyHttp, ProxyWarnLogContext, Session};

use super::answer::Answer;
use super::cork::Cork;
use super::forward::{Attempt, Forward, Next, Work};
use super::serve::{Context, Served};
use super::{Proxy, outlet};
use crate::budget::Refusal;
use crate::telemetry::metrics::METRICS;

/// How long a reply waits for its settlement to be durable. The hold already is, and the ledger keeps trying.
pub const RECEIPT_PATIENCE: Duration = Duration::from_secs(10);
/// How many times `proxy.client_timeout_ms` a connection may be idle. Clients and load balancers should close first.
const IDLE_TIMEOUTS: u64 = 25;

/// Leaves Pingora's loop, or goes round it again; [`Forward::next`] has the reason.
fn interrupt(retry: bool) -> Box<Error> {
    let mut error = Error::new(ErrorType::Custom("firegate"));
    error.set_retry(retry);
    error
}

impl Context {
    fn forwarding(&mut self) -> &mut Forward {
        self.forward.as_mut().expect("only a forwarded request gets past request_filter")
    }
}

#[async_trait]
impl ProxyHttp for Proxy {
    type CTX = Context;

    fn new_ctx(&self) -> Context {
        Context::new()
    }

    fn init_downstream_modules(&self, _: &mut HttpModules) {}

    /// Checks the key, prices the body and takes the hold, or answers.
    async fn request_filter(&self, session: &mut Session, context: &mut Context) -> Result<bool> {
        let client_timeout_ms = self.gateway.settings().proxy.client_timeout_ms;
        let client_timeout = Some(Duration::from_millis(client_timeout_ms));
        session.set_read_timeout(client_timeout);
        session.set_write_timeout(client_timeout);
        session.set_pipelining_enabled(true);
        // Pingora would keep an idle connection for ever, and those of clients that died would use up every place.
        if session.get_keepalive().is_some() {
            session.set_keepalive(Some((IDLE_TIMEOUTS * client_timeout_ms).div_ceil(1000)));
        }
        let answer = match self.serve(session, context).await {
            Ok(Served::Forward(forward)) => {
                context.forward = Some(forward);
                return Ok(false);
            }
            Ok(Served::Already) => return Ok(true),
            Ok(Served::Answer(answer)) => answer,
            Err(refusal) => {
                self.record(context, &refusal);
                Answer::refusal(&refusal)
            }
        };
        // A client that is still sending would meet a reset and never read the reply, so the rest is drained after it.
        session.set_total_drain_timeout(client_timeout);
        let never_sends = session.get_header(EXPECT).is_some();
        session.set_close_on_response_before_downstream_finish(never_sends);
        self.reply(session, context, answer).await;
        Ok(true)
    }

    /// Runs before each attempt. After a failover, this is where the next account's hold is taken.
    async fn upstream_peer(&self, _: &mut Session, context: &mut Context) -> Result<Box<HttpPeer>> {
        let forward = context.forwarding();
        if forward.next.take().is_some()
            && let Err(refusal) = Box::pin(self.next_attempt(forward)).await
        {
            forward.next = Some(Next::Refuse(refusal));
            return Err(interrupt(false));
        }
        let settings = &self.gateway.settings().upstream;
        let asked = if let Work::Billed(billed) = &forward.work { billed.timeout_ms() } else { None };
        let patience = asked.map_or(0, |asked| asked + settings.timeout_margin_ms).max(settings.timeout_ms);
        self.peers.peer(forward.connect_failures, Duration::from_millis(patience)).await.ok_or_else(|| interrupt(false))
    }

    fn fail_to_connect(
        &self,
        _: &mut Session,
        peer: &HttpPeer,
        context: &mut Context,
        error: Box<Error>,
    ) -> Box<Error> {
        tracing::warn!(
            request_id = context.id,
            cause = error.root_etype().as_str(),
            "could not connect to the upstream"
        );
        self.peers.failed(peer);
        context.forwarding().connect_failures += 1;
        interrupt(true)
    }

    async fn connected_to_upstream(
        &self,
        _: &mut Session,
        _: bool,
        _: &HttpPeer,
        socket: RawFd,
        _: Option<&Digest>,
        context: &mut Context,
    ) -> Result<()> {
        let forward = context.forwarding();
        // SAFETY: only the relay pulls it, during this exchange; the next attempt replaces it before its own begins.
        forward.outlet().cork = (!forward.attempt.outgoing.body.is_empty()).then(|| unsafe { Cork::put_on(socket) });
        Ok(())
    }

    async fn upstream_request_filter(
        &self,
        _: &mut Session,
        request: &mut RequestHeader,
        context: &mut Context,
    ) -> Result<()> {
        let forward = context.forwarding();
        let Attempt { bearer, outgoing } = &forward.attempt;
        let (prefix, path) = (&self.peers.prefix, &forward.target.path);
        let uri = match (&outgoing.query, path) {
            (None, std::borrow::Cow::Borrowed(path)) if prefix.is_empty() => Ok(Uri::from_static(path)),
            (None, _) => Uri::try_from(format!("{prefix}{path}")),
            (Some(query), _) => Uri::try_from(format!("{prefix}{path}?{query}")),
        };
        request.set_uri(uri.or_err(ErrorType::InternalError, "the path can't be forwarded")?);
        if let Some(bearer) = bearer {
            request.insert_header(AUTHORIZATION, bearer)?;
        }
        if let Some(content_type) = &outgoing.content_type {
            request.insert_header(CONTENT_TYPE, content_type)?;
            request.insert_header(CONTENT_LENGTH, outgoing.body.len())?;
        } else {
            mark_sent(forward);
        }
        Ok(())
    }

    /// Runs once an attempt's head has been written. Without its body, that head can't have been billed.
    async fn request_body_filter(
        &self,
        _: &mut Session,
        body: &mut Option<Bytes>,
        _: bool,
        context: &mut Context,
    ) -> Result<()> {
        let forward = context.forwarding();
        mark_sent(forward);
        *body = Some(forward.attempt.outgoing.body.clone()).filter(|body| !body.is_empty());
        Ok(())
    }

    async fn upstream_response_filter(
        &self,
        _: &mut Session,
        reply: &mut ResponseHeader,
        context: &mut Context,
    ) -> Result<()> {
        if reply.status.is_informational() {
            return Ok(());
        }
        let mut head = context.head(reply.status);
        context.status = reply.status;
        let forward = context.forwarding();
        if let Work::Billed(billed) = &forward.work {
            billed.describe(&mut head);
        }
        forward.begin_reply(reply, head);
        if self.draining.load(Ordering::Relaxed) {
            forward.outlet().client.iter_mut().for_each(|client| client.set_keepalive(None));
        }
        // The body filter is not called for a reply that has no body.
        let is_empty = matches!(reply.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
            || reply.headers.get(CONTENT_LENGTH).is_some_and(|length| length == "0");
        if is_empty { self.end_reply(forward) } else { Ok(()) }
    }

    /// Meters the reply and, at its end, settles.
    fn response_body_filter(
        &self,
        _: &mut Session,
        body: &mut Option<Bytes>,
        last: bool,
        context: &mut Context,
    ) -> Result<Option<Duration>> {
        let forward = context.forwarding();
        forward.take_in(body.take().unwrap_or_default(), last)?;
        if last {
            self.end_reply(forward)?;
        }
        Ok(None)
    }

    /// Replaces Pingora's rule for retries: a billed call goes again only if it provably did nothing.
    fn error_while_proxy(
        &self,
        _: &HttpPeer,
        _: &mut Session,
        error: Box<Error>,
        context: &mut Context,
        _: bool,
    ) -> Box<Error> {
        let forward = context.forward.as_mut().expect("only a forwarded request gets past request_filter");
        if forward.next.is_none() && forward.sent_at.is_none() {
            forward.connect_failures += 1;
            return interrupt(true);
        }
        if forward.next.is_none() {
            // The error's own text may quote the reply.
            tracing::warn!(
                request_id = context.id,
                cause = error.root_etype().as_str(),
                "the upstream gave no whole answer"
            );
            forward.conclude(self, None);
        }
        interrupt(matches!(forward.next, Some(Next::Retry)))
    }

    /// The caller is answered in [`Self::logging`], where the real client is back.
    async fn fail_to_proxy(&self, _: &mut Session, _: &Error, _: &mut Context) -> FailToProxy {
        FailToProxy { error_code: 0, can_reuse_downstream: false }
    }

    fn suppress_error_log(&self, _: &Session, _: &Context, _: &Error) -> bool {
        true
    }

    fn suppress_proxy_warn_log(&self, _: &Session, _: &Context, _: &Error, _: ProxyWarnLogContext) -> bool {
        true
    }

    /// The last hook. The upstream connection is back in its pool; the reply's end leaves once it is booked.
    async fn logging(&self, session: &mut Session, error: Option<&Error>, context: &mut Context) {
        if let Some(mut forward) = context.forward.take() {
            self.deliver(session, context, &mut forward, error.is_some()).await;
            METRICS.upstream_latency.observe(forward.upstream_time.as_secs_f64());
            METRICS
                .gateway_latency
                .observe(context.started.elapsed().saturating_sub(forward.upstream_time).as_secs_f64());
        }
        super::seats::vacate();
        let Context { id, route, status, .. } = &*context;
        let class = ["1xx", "2xx", "3xx", "4xx", "5xx"][usize::from(status.as_u16() / 100).min(5) - 1];
        METRICS.requests.with_label_values(&[*route, class]).inc();
        context.span.record("route", route).record("status", status.as_u16());
        let elapsed_ms = || context.started.elapsed().as_millis() as u64;
        tracing::debug!(request_id = id, route, status = status.as_u16(), elapsed_ms = elapsed_ms(), "request");
    }
}

fn mark_sent(forward: &mut Forward) {
    forward.sent_at.get_or_insert_with(Instant::now);
    match &mut forward.work {
        Work::Billed(billed) => billed.ticket.iter_mut().for_each(|ticket| ticket.mark_sent()),
        Work::Free(free) => free.sent = true,
    }
}

impl Proxy {
    fn end_reply(&self, forward: &mut Forward) -> Result<()> {
        forward.end_reply(self);
        if matches!(forward.next, Some(Next::Retry)) { Err(interrupt(true)) } else { Ok(()) }
    }

    async fn next_attempt(&self, forward: &mut Forward) -> std::result::Result<(), Refusal> {
        forward.connect_failures = 0;
        let mut client = forward.outlet().client.take().ok_or(Refusal::Abandoned)?;
        let outcome = match &mut forward.work {
            Work::Billed(billed) => {
                forward.attempt = Attempt::default();
                billed.fail_over(self, &mut client).await.map(|attempt| forward.attempt = attempt)
            }
            Work::Free(free) => free.again(self).await.map(|bearer| forward.attempt.bearer = Some(bearer)),
        };
        forward.outlet().client = Some(client);
        outcome
    }

    async fn deliver(&self, session: &mut Session, context: &mut Context, forward: &mut Forward, failed: bool) {
        if forward.next.is_none() {
            forward.conclude(self, None);
        }
        let mut outlet = forward.take_outlet();
        let Some(client) = outlet.client.take() else { return };
        session.downstream_session = client;
        let durable = match forward.receipt.take() {
            Some(receipt) => {
                pingora_timeout::timeout(RECEIPT_PATIENCE, receipt).await.is_ok_and(|booked| booked.is_ok())
            }
            None => true,
        };
        // After any error Pingora closes the connection, so the reply had better say so.
        if failed || self.draining.load(Ordering::Relaxed) {
            session.set_keepalive(None);
        }
        let starts_job =
            matches!(forward.work, Work::Billed(_)) && context.endpoint.is_some_and(|endpoint| endpoint.is_job());
        let refusal = match forward.next.take() {
            // An id that the ledger doesn't have would belong to nobody.
            Some(Next::Deliver(_)) if starts_job && !durable && context.status.is_success() => {
                Refusal::NoAnswer { billable: true }
            }
            Some(Next::Deliver(_)) => {
                outlet.finish(session).await;
                if outlet.gone {
                    cut_off(session);
                }
                return;
            }
            Some(Next::Refuse(refusal)) => refusal,
            Some(Next::Retry) | None => Refusal::Unreachable,
        };
        let mut answer = Answer::refusal(&refusal);
        context.status = answer.head.0.status;
        match &forward.work {
            // Its hold's own entry tells of it.
            Work::Billed(billed) if matches!(refusal, Refusal::NoAnswer { .. } | Refusal::Unreachable) => {
                billed.describe(&mut answer.head);
                METRICS.refusals.with_label_values(&[refusal.status_and_code().1]).inc();
            }
            _ => self.record(context, &refusal),
        }
        if outlet.streaming { cut_off(session) } else { self.reply(session, context, answer).await }
    }

    async fn reply(&self, session: &mut Session, context: &mut Context, Answer { mut head, body }: Answer) {
        context.sign(&mut head);
        context.status = head.0.status;
        if self.draining.load(Ordering::Relaxed) {
            session.set_keepalive(None);
        }
        if !outlet::write(session, head, body).await {
            cut_off(session);
        }
    }
}

/// Drops the connection as it is. Left to finish it, Pingora would mark a broken reply as complete, or wait on a
/// client that has stopped reading.
fn cut_off(session: &mut Session) {
    drop(super::relay::Relay::take_client(session));
}
