//! Connections: how many may be open, and how they end when the process stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use pingora_core::apps::ServerApp;
use pingora_core::protocols::Stream;
use pingora_core::server::ShutdownWatch;
use pingora_core::server::configuration::ServerConf;
use pingora_proxy::HttpProxy;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::Proxy;
use super::seats::Seats;
use crate::budget::Refusal;
use crate::gateway::Gateway;
use crate::telemetry::metrics::METRICS;

/// How long clients get to take a reply that says `Connection: close`, before idle connections are closed under
/// them. A request that crosses such a close would fail.
const PARTING: Duration = Duration::from_secs(1);

pub struct Door {
    proxy: Arc<HttpProxy<Proxy>>,
    seats: Seats,
    draining: Arc<AtomicBool>,
    drain_timeout: Duration,
}

impl Door {
    /// Call within Tokio.
    pub fn new(gateway: Arc<Gateway>, threads: usize) -> Self {
        let settings = gateway.settings();
        let seats = Seats::new(settings.proxy.max_connections);
        let conf = ServerConf {
            threads,
            ca_file: settings.upstream.ca_file.as_ref().map(|path| path.to_string_lossy().into()),
            upstream_keepalive_pool_size: 1024,
            // The hooks decide when to stop trying.
            max_retries: usize::MAX,
            ..ServerConf::default()
        };
        let drain_timeout = Duration::from_millis(settings.shutdown.drain_timeout_ms);
        let draining = Arc::new(AtomicBool::new(false));
        let proxy = Arc::new(pingora_proxy::http_proxy(&Arc::new(conf), Proxy::new(gateway, draining.clone())));
        Self { proxy, seats, draining, drain_timeout }
    }

    async fn emptied_within(&self, limit: Duration) -> bool {
        let emptied = async {
            while !self.seats.is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(limit, emptied).await.is_ok()
    }
}

#[async_trait]
impl ServerApp for Door {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        let Some(place) = self.seats.take() else {
            let _ = timeout(PARTING, turn_away(stream)).await;
            return None;
        };
        METRICS.connections.inc();
        place.serve(self.proxy.process_new(stream, shutdown)).await;
        METRICS.connections.dec();
        None
    }

    /// Runs once the listener has stopped accepting, and returns when the last call has been answered.
    async fn cleanup(&self) {
        self.draining.store(true, Ordering::Relaxed);
        // Lets the connections that were accepted last reach `process_new`.
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.emptied_within(PARTING).await;
        self.proxy.cleanup().await;
        if !self.emptied_within(self.drain_timeout).await {
            tracing::warn!(
                "calls were still in flight when shutdown.drain_timeout_ms ran out; they are charged as assumed"
            );
        }
    }
}

async fn turn_away(mut stream: Stream) -> std::io::Result<u64> {
    METRICS.refusals.with_label_values(&[Refusal::Overloaded.status_and_code().1]).inc();
    let body = Refusal::Overloaded.body().to_string();
    let head =
        "HTTP/1.1 429 Too Many Requests\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.flush().await?;
    // Closing with the request unread would reset the connection and lose the reply.
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
