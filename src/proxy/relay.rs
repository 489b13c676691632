//! What Pingora's proxy loop takes for its client.
//!
//! Left with the real one, Pingora would drop the upstream exchange when the client resets, losing the cost and a
//! new job's id while Firecrawl goes on billing; and it could resend only 64 KiB of a body that we have read. The
//! relay never fails and has no body, so every hook runs to the end and `request_body_filter` supplies the priced
//! bytes on each attempt. It hands the reply on through the [`Outlet`].

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::Stream;
use http::HeaderMap;
use pingora::Result;
use pingora::http::{RequestHeader, ResponseHeader};
use pingora_core::protocols::Digest;
use pingora_core::protocols::http::custom::CustomMessageWrite;
use pingora_core::protocols::http::custom::server::Session;
use pingora_core::protocols::http::{HttpTask, ServerSession};
use pingora_core::protocols::l4::socket::SocketAddr;
use tokio::sync::Mutex;

use super::outlet::Outlet;

pub struct Relay {
    /// What goes upstream, less what differs from one attempt to the next.
    request: RequestHeader,
    outlet: Arc<Mutex<Outlet>>,
}

impl Relay {
    /// Takes the client's place in a session, and gives the client.
    pub fn replace(session: &mut pingora_proxy::Session, request: RequestHeader) -> Arc<Mutex<Outlet>> {
        let (outlet, client) = (Arc::new(Mutex::new(Outlet::default())), &mut session.downstream_session);
        let relay = Self { request, outlet: outlet.clone() };
        let client = std::mem::replace(client, Box::new(ServerSession::new_custom(Box::new(relay))));
        outlet.try_lock().expect("nothing else has it yet").client = Some(client);
        outlet
    }

    /// Takes the client out of a session for good.
    pub fn take_client(session: &mut pingora_proxy::Session) -> Option<Box<ServerSession>> {
        let request = RequestHeader::build_no_case("GET", b"/", None).ok()?;
        Self::replace(session, request).try_lock().ok()?.client.take()
    }
}

type Messages = Box<dyn Stream<Item = Result<Bytes>> + Unpin + Send + Sync>;

/// Only the first few methods do anything; Pingora asks for the rest.
#[rustfmt::skip]
#[async_trait]
impl Session for Relay {
    /// The filters have moved the reply's bytes to the outlet, so the tasks tell only whether it has ended.
    async fn response_duplex_vec(&mut self, tasks: Vec<HttpTask>) -> Result<bool> {
        let mut ended = false;
        for task in tasks {
            ended |= task.is_end();
            if let HttpTask::Failed(error) = task {
                return Err(error);
            }
        }
        if !ended {
            self.outlet.lock().await.stream().await;
        }
        Ok(ended)
    }

    /// Polled only while the exchange, and so its upstream socket, is alive.
    async fn read_body_or_idle(&mut self, _: bool) -> Result<Option<Bytes>> {
        let cork = self.outlet.lock().await.cork;
        if let Some(cork) = cork {
            cork.pull().await;
            self.outlet.lock().await.cork = None;
        }
        std::future::pending().await
    }

    fn req_header(&self) -> &RequestHeader { &self.request }
    fn req_header_mut(&mut self) -> &mut RequestHeader { &mut self.request }
    fn is_body_done(&mut self) -> bool { true }
    fn is_body_empty(&mut self) -> bool { true }

    async fn read_body_bytes(&mut self) -> Result<Option<Bytes>> { Ok(None) }
    async fn drain_request_body(&mut self) -> Result<()> { Ok(()) }
    async fn write_response_header(&mut self, _: Box<ResponseHeader>, _: bool) -> Result<()> { Ok(()) }
    async fn write_response_header_ref(&mut self, _: &ResponseHeader, _: bool) -> Result<()> { Ok(()) }
    async fn write_body(&mut self, _: Bytes, _: bool) -> Result<()> { Ok(()) }
    async fn write_trailers(&mut self, _: HeaderMap) -> Result<()> { Ok(()) }
    async fn shutdown(&mut self, _: u32, _: &str) {}
    async fn finish(&mut self) -> Result<()> { Ok(()) }
    async fn finish_custom(&mut self) -> Result<()> { Ok(()) }
    fn set_read_timeout(&mut self, _: Option<Duration>) {}
    fn get_read_timeout(&self) -> Option<Duration> { None }
    fn set_write_timeout(&mut self, _: Option<Duration>) {}
    fn get_write_timeout(&self) -> Option<Duration> { None }
    fn set_total_drain_timeout(&mut self, _: Option<Duration>) {}
    fn get_total_drain_timeout(&self) -> Option<Duration> { None }
    fn request_summary(&self) -> String { String::new() }
    fn response_written(&self) -> Option<&ResponseHeader> { None }
    fn body_bytes_sent(&self) -> usize { 0 }
    fn body_bytes_read(&self) -> usize { 0 }
    fn digest(&self) -> Option<&Digest> { None }
    fn digest_mut(&mut self) -> Option<&mut Digest> { None }
    fn client_addr(&self) -> Option<&SocketAddr> { None }
    fn server_addr(&self) -> Option<&SocketAddr> { None }
    fn pseudo_raw_h1_request_header(&self) -> Bytes { Bytes::new() }
    fn enable_retry_buffering(&mut self) {}
    fn retry_buffer_truncated(&self) -> bool { false }
    fn get_retry_buffer(&self) -> Option<Bytes> { None }
    fn take_custom_message_reader(&mut self) -> Option<Messages> { None }
    fn restore_custom_message_reader(&mut self, _: Messages) -> Result<()> { Ok(()) }
    fn take_custom_message_writer(&mut self) -> Option<Box<dyn CustomMessageWrite>> { None }
    fn restore_custom_message_writer(&mut self, _: Box<dyn CustomMessageWrite>) -> Result<()> { Ok(()) }
}
