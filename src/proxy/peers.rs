//! Where the upstream is. Its name is resolved in the background, and the last good addresses are kept.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::HeaderValue;
use pingora_core::upstreams::peer::{HttpPeer, HttpUpstreamRequestPolicy};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use url::Position;

use crate::config;

const RESOLVE_EVERY: Duration = Duration::from_secs(30);
const RESOLVE_AT_MOST_EVERY: Duration = Duration::from_secs(1);

pub struct Peers {
    /// `None` until the first attempt to resolve has ended.
    addresses: watch::Receiver<Option<Vec<SocketAddr>>>,
    /// Moves on when an address fails.
    turn: AtomicUsize,
    stale: Arc<Notify>,
    tls_name: Option<String>,
    connect_timeout: Duration,
    idle_timeout: Duration,
    pub host: HeaderValue,
    /// The path of the upstream's URL, with no trailing slash.
    pub prefix: String,
}

impl Peers {
    pub fn start(settings: &config::Upstream) -> Self {
        let url = settings.url.clone();
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let place = (name, url.port_or_known_default().unwrap_or_default());
        Self::resolving(settings, move || {
            let place = place.clone();
            async move { Ok(tokio::net::lookup_host(place).await?.collect()) }
        })
    }

    fn resolving<F>(settings: &config::Upstream, resolve: impl Fn() -> F + Send + 'static) -> Self
    where
        F: Future<Output = std::io::Result<Vec<SocketAddr>>> + Send,
    {
        let (publish, addresses) = watch::channel(None);
        let (stale, url) = (Arc::new(Notify::new()), &settings.url);
        let (woken, connect_timeout) = (stale.clone(), Duration::from_millis(settings.connect_timeout_ms));
        tokio::spawn(async move {
            while !publish.is_closed() {
                match timeout(connect_timeout, resolve()).await.map_err(std::io::Error::from).flatten() {
                    Ok(found) => drop(publish.send_replace(Some(found))),
                    Err(error) => {
                        tracing::warn!(%error, "could not resolve the upstream's name");
                        publish.send_modify(|known| _ = known.get_or_insert_default());
                    }
                }
                sleep(RESOLVE_AT_MOST_EVERY).await;
                let _ = timeout(RESOLVE_EVERY, woken.notified()).await;
            }
        });
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        Self {
            addresses,
            turn: AtomicUsize::new(0),
            stale,
            tls_name: (url.scheme() == "https").then(|| name.into()),
            connect_timeout,
            idle_timeout: Duration::from_millis(settings.idle_timeout_ms),
            host: HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort])
                .expect("a URL's host is ASCII"),
            prefix: url.path().trim_end_matches('/').into(),
        }
    }

    /// The peer for a request that has failed to connect this many times, unless it has tried every address.
    pub async fn peer(&self, failures: usize, answer_within: Duration) -> Option<Box<HttpPeer>> {
        if self.addresses.borrow().is_none() {
            self.addresses.clone().changed().await.ok()?;
        }
        let known = self.addresses.borrow();
        // A single address gets a second try, as a connection from the pool may have just been closed.
        let Some(addresses) = known.as_ref().filter(|known| !known.is_empty() && failures < known.len().clamp(2, 4))
        else {
            self.stale.notify_one();
            return None;
        };
        let address = addresses[self.turn.load(Ordering::Relaxed) % addresses.len()];
        let mut peer =
            Box::new(HttpPeer::new(address, self.tls_name.is_some(), self.tls_name.clone().unwrap_or_default()));
        peer.options.total_connection_timeout = Some(self.connect_timeout);
        peer.options.read_timeout = Some(answer_within);
        peer.options.write_timeout = Some(answer_within);
        peer.options.idle_timeout = Some(self.idle_timeout);
        // The request is our own, so there are no headers of the client's to strip.
        peer.options.http_upstream_request_policy = HttpUpstreamRequestPolicy::preserve();
        Some(peer)
    }

    /// Moves on from an address, unless another request already has.
    pub fn failed(&self, peer: &HttpPeer) {
        let turn = self.turn.load(Ordering::Relaxed);
        let current = self.addresses.borrow().as_ref().and_then(|known| known.get(turn % known.len().max(1)).copied());
        if current.as_ref() == peer._address.as_inet() {
            self.turn.store(turn.wrapping_add(1), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_resolver_that_fails_then_stalls_then_answers_needs_no_restart() {
        let settings = config::Upstream {
            url: "http://upstream.test".parse().unwrap(),
            connect_timeout_ms: 50,
            ..config::Upstream::default()
        };
        let (calls, address) = (AtomicUsize::new(0), SocketAddr::from(([127, 0, 0, 1], 9)));
        let peers = Peers::resolving(&settings, move || {
            let call = calls.fetch_add(1, Ordering::Relaxed);
            async move {
                match call {
                    0 => Err(std::io::ErrorKind::NotFound.into()),
                    1 => std::future::pending().await,
                    _ => Ok(vec![address]),
                }
            }
        });
        assert!(peers.peer(0, Duration::ZERO).await.is_none());
        let recovered = async {
            loop {
                match peers.peer(0, Duration::ZERO).await {
                    Some(peer) => break peer,
                    None => sleep(Duration::from_millis(50)).await,
                }
            }
        };
        let peer = timeout(Duration::from_secs(60), recovered).await.unwrap();
        assert_eq!(peer._address.as_inet(), Some(&address));
    }
}
