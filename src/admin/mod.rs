//! The second listener: sign-in, the admin API, metrics and the dashboard.

mod allowlist;
mod api;
mod dashboard;
mod failure;
mod guard;
mod input;
mod metrics;
mod provenance;
mod routes;
mod sign_in;
mod system;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use pingora_core::apps::ServerApp;
use pingora_core::protocols::Stream;
use pingora_core::server::ShutdownWatch;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use sign_in::first_sign_in_path;

use crate::gateway::Gateway;

/// Further connections are closed at once, so that this listener can't use up the proxy's descriptors.
const MAX_CONNECTIONS: usize = 512;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// When the process stops: how long a connection may stay for one more request, whose reply says to close it.
const PARTING: Duration = Duration::from_secs(1);
/// And how long that reply may take.
const LAST_REPLY: Duration = Duration::from_secs(10);

/// What handlers take as their state.
type Shared = axum::extract::State<Arc<Gateway>>;

pub struct Admin {
    gateway: Arc<Gateway>,
    router: Router,
    connections: Semaphore,
}

impl Admin {
    pub async fn new(gateway: Arc<Gateway>, proxy: SocketAddr) -> anyhow::Result<Self> {
        metrics::start_at_zero();
        let router = routes::router(guard::Guard::new(gateway.clone()).await?, gateway.clone());
        let router = router.layer(axum::Extension(system::ProxyAddress(proxy)));
        Ok(Self { gateway, router, connections: Semaphore::new(MAX_CONNECTIONS) })
    }

    /// Where to set the first password, while there is none.
    pub async fn first_sign_in_path(&self) -> anyhow::Result<Option<String>> {
        let Gateway { ledger, keyring, config, .. } = &*self.gateway;
        Ok(first_sign_in_path(ledger, keyring.clone(), &config.settings.admin).await?)
    }
}

/// Hyper speaks HTTP on Pingora's stream, so TLS and the handover of sockets are the same as the proxy's.
#[async_trait]
impl ServerApp for Admin {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        let _place = self.connections.try_acquire().ok()?;
        let peer = guard::Peer(stream.get_socket_digest()?.peer_addr()?.as_inet()?.ip().to_canonical());
        let router = TowerToHyperService::new(self.router.clone());
        let stopping = shutdown.clone();
        let service = service_fn(move |mut request: http::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(peer);
            let (reply, stopping) = (router.call(request), stopping.clone());
            async move {
                let Ok(mut reply) = reply.await;
                if *stopping.borrow() {
                    reply.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
                }
                Ok::<_, std::convert::Infallible>(reply)
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(client_timeout(&self.gateway))
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let (mut connection, mut shutdown) = (std::pin::pin!(connection), shutdown.clone());
        tokio::select! {
            _ = connection.as_mut() => return None,
            _ = shutdown.wait_for(|&stopping| stopping) => {}
        }
        if timeout(PARTING, connection.as_mut()).await.is_err() {
            connection.as_mut().graceful_shutdown();
            // A broken connection is the client's affair.
            let _ = timeout(LAST_REPLY, connection).await;
        }
        None
    }

    async fn cleanup(&self) {
        while self.connections.available_permits() < MAX_CONNECTIONS {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

fn client_timeout(gateway: &Gateway) -> Duration {
    Duration::from_millis(gateway.settings().proxy.client_timeout_ms)
}
