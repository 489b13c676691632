//! The WebSocket that follows a crawl or a batch.
//!
//! Firecrawl has a socket for crawls alone, and its figures can't be trusted, so the gateway polls the job's status
//! and writes the messages itself.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{Method, StatusCode};
use pingora_core::protocols::Stream;
use pingora_core::protocols::http::ServerSession;
use pingora_proxy::Session;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Message, Role, WebSocketConfig};

use super::caller::Known;
use super::relay::Relay;
use super::serve::{Context, Served};
use super::{Proxy, forward, free};
use crate::budget::{Job, Refusal, Sighting};
use crate::firecrawl::{Endpoint, Reading, Route, Shape};
use crate::ledger::Poll;

const EVERY: Duration = Duration::from_secs(1);
/// Few enough that a page is usually small, as one is held whole.
const DOCUMENTS_A_PAGE: u32 = 25;
const LARGEST_PAGE: usize = 64 << 20;
const MOST_FAILURES: u32 = 30;

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(borrow, default)]
    data: Vec<&'a RawValue>,
    #[serde(rename = "expiresAt")]
    expires_at: Option<String>,
    warning: Option<Value>,
}

struct Socket {
    stream: WebSocketStream<Stream>,
    timeout: Duration,
    /// Python's clients can't read a close reason. JavaScript's, which offer a subprotocol, fetch the whole job after
    /// one, and so pass every document to their `done` listeners.
    wants_done_message: bool,
}

impl Socket {
    async fn send(&mut self, message: String) -> Result<(), Refusal> {
        timeout(self.timeout, self.stream.send(Message::text(message)))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(Refusal::Abandoned)
    }

    /// Waits, answering pings, unless the client leaves.
    async fn pause(&mut self, span: Duration) -> Result<(), Refusal> {
        let left = async { while self.stream.next().await.is_some_and(|message| message.is_ok()) {} };
        timeout(span, left).await.map_or(Ok(()), |()| Err(Refusal::Abandoned))
    }
}

impl Proxy {
    /// The upgrade is accepted even for a bad key or job, as the JavaScript client crashes on a refused one.
    pub(super) async fn watch(
        &self,
        session: &mut Session,
        context: &mut Context,
        endpoint: Endpoint,
        id: &str,
    ) -> Result<Served, Refusal> {
        let nonce =
            session.get_header(SEC_WEBSOCKET_KEY).ok_or(Refusal::Invalid("it has no Sec-WebSocket-Key".into()))?;
        let mut head = context.head(StatusCode::SWITCHING_PROTOCOLS);
        head.set(SEC_WEBSOCKET_ACCEPT, derive_accept_key(nonce.as_bytes()));
        head.set(UPGRADE, "websocket");
        head.set(CONNECTION, "Upgrade");
        if let Some(offered) = session.get_header(SEC_WEBSOCKET_PROTOCOL).and_then(|offered| offered.to_str().ok()) {
            head.set(SEC_WEBSOCKET_PROTOCOL, offered.split(',').next().unwrap_or_default().trim());
        }
        let wants_done_message = session.get_header(SEC_WEBSOCKET_PROTOCOL).is_none();
        let known = self.known(session).await;
        context.key = known.as_ref().ok().map(|known| known.caller.key.id);
        context.status = StatusCode::SWITCHING_PROTOCOLS;

        let Some(ServerSession::H1(client)) = Relay::take_client(session).map(|client| *client) else {
            return Ok(Served::Already);
        };
        // Otherwise Pingora would write its own `Connection` header over the one that the upgrade needs.
        let handshake =
            head.0.headers.iter().fold(String::from("HTTP/1.1 101 Switching Protocols\r\n"), |text, (name, value)| {
                format!("{text}{name}: {}\r\n", value.to_str().unwrap_or_default())
            });
        let mut stream = client.into_inner();
        if tokio::io::AsyncWriteExt::write_all(&mut stream, format!("{handshake}\r\n").as_bytes()).await.is_err() {
            return Ok(Served::Already);
        }
        let limits =
            WebSocketConfig::default().read_buffer_size(1024).max_message_size(Some(4096)).max_frame_size(Some(4096));
        let stream = WebSocketStream::from_raw_socket(stream, Role::Server, Some(limits)).await;
        let patience = Duration::from_millis(self.gateway.settings().proxy.client_timeout_ms);
        let mut socket = Socket { stream, timeout: patience, wants_done_message };
        let _ = timeout(socket.timeout, socket.stream.flush()).await;

        let followed = async { self.follow(&mut socket, &known?, endpoint, id).await }.await;
        if let Some(refusal) = followed.as_ref().err().filter(|refusal| **refusal != Refusal::Abandoned) {
            self.record(context, refusal);
            let _ = socket.send(json!({ "type": "error", "error": refusal.text() }).to_string()).await;
        }
        let goodbye = CloseFrame { code: CloseCode::Normal, reason: followed.unwrap_or_default().into() };
        let _ = timeout(socket.timeout, socket.stream.close(Some(goodbye))).await;
        let _ = socket.pause(EVERY).await;
        Ok(Served::Already)
    }

    /// Gives the reason to close with.
    async fn follow(
        &self,
        socket: &mut Socket,
        known: &Known,
        endpoint: Endpoint,
        id: &str,
    ) -> Result<&'static str, Refusal> {
        let (mut sent, mut failures, mut caught_up) = (0, 0, false);
        // When the process stops, the socket closes and the clients go on by polling.
        while !self.draining.load(Ordering::Relaxed) {
            let job = self.job_of(known, endpoint, id).await?;
            let fetched = self.page(known, &job, sent).await?;
            let Some((reading, page)) = fetched
                .as_ref()
                .and_then(|(reading, body, _)| Some((reading, serde_json::from_slice::<Page>(body).ok()?)))
            else {
                failures += 1;
                if failures > MOST_FAILURES {
                    return Err(Refusal::NoAnswer { billable: false });
                }
                socket.pause(EVERY).await?;
                continue;
            };
            let status = reading.status.as_deref().unwrap_or("scraping");
            let summary = |status: &str| {
                json!({
                    "success": true, "status": status, "completed": reading.completed.unwrap_or(0),
                    "total": reading.total.unwrap_or(0), "creditsUsed": reading.credits.unwrap_or(0),
                    "expiresAt": page.expires_at, "warning": page.warning, "data": [],
                })
            };
            // A client that catches up with an ended job stops listening, so every document comes after this.
            if !std::mem::replace(&mut caught_up, true) {
                socket.send(json!({ "type": "catchup", "data": summary("scraping") }).to_string()).await?;
            }
            for document in &page.data {
                socket.send(format!(r#"{{"type":"document","data":{document}}}"#)).await?;
            }
            (sent, failures) = (sent + page.data.len(), 0);
            match status {
                _ if !page.data.is_empty() => {}
                "completed" => {
                    if socket.wants_done_message {
                        socket.send(json!({ "type": "done", "data": summary(status) }).to_string()).await?;
                    }
                    return Ok(r#"{"type":"done"}"#);
                }
                "cancelled" => {
                    socket.send(json!({ "type": "catchup", "data": summary(status) }).to_string()).await?;
                    break;
                }
                "failed" => {
                    socket.send(json!({ "type": "error", "error": "The job failed." }).to_string()).await?;
                    break;
                }
                _ => {
                    drop(fetched);
                    socket.pause(EVERY).await?;
                }
            }
        }
        Ok("")
    }

    /// One page of a job's status, booked like any other poll; `None` if Firecrawl gave none this time.
    async fn page(
        &self,
        known: &Known,
        job: &Job,
        skip: usize,
    ) -> Result<Option<(Reading, Bytes, super::body::Share)>, Refusal> {
        let (_, bearer) = self.turn_on(job.account, job.credential, Some(known)).await?;
        let path = format!(
            "{}?skip={skip}&limit={DOCUMENTS_A_PAGE}",
            Route::of_job(job.endpoint, job.version, &job.upstream_id)
        );
        let Ok(mut reply) = self.gateway.upstream.send(Method::GET, &path, &bearer).await else { return Ok(None) };
        let size = reply.content_length().map_or(super::body::BATCH_LIMIT, |size| size as usize);
        let (share, mut body) = (self.buffers.share(&known.caller, 2 * size).await?, BytesMut::new());
        while body.len() < LARGEST_PAGE
            && let Ok(Some(chunk)) = reply.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let (reading, edited) = forward::read(Shape::Pages, free::edits_of(job), body.freeze());
        let sighting = Sighting::of(job.endpoint, false, reply.status().as_u16(), &reading);
        let usable = match sighting {
            Sighting::Unknown if !job.is_unseen() => return Err(Refusal::JobNotFound),
            Sighting::Status { .. } => true,
            _ => false,
        };
        if usable && job.awaits_cost() {
            let _ = timeout(super::hooks::RECEIPT_PATIENCE, self.gateway.ledger.sight(Poll::of(job, sighting))).await;
        }
        Ok(usable.then(|| (reading, edited.concat().into(), share)))
    }
}
