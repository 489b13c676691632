//! The two listening sockets. We bind them, so that a taken port is a clear error, and Pingora serves them.

use std::collections::HashSet;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{FromRawFd, IntoRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use pingora_core::apps::ServerApp;
use pingora_core::listeners::Listeners;
use pingora_core::protocols::Stream;
use pingora_core::server::{Fds, ShutdownWatch};
use pingora_core::services::Service as _;
use pingora_core::services::listening::Service;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::{Settings, Tls};

/// How long a connection accepted just before a handover gets to finish its handshake and be counted as open.
const LINGER: Duration = Duration::from_secs(1);

pub struct Sockets {
    pub proxy: Socket,
    pub admin: Socket,
    handed_over: Arc<AtomicBool>,
}

pub struct Socket {
    /// Its setting and that setting's value, by which the next process knows whether it still wants the socket.
    name: String,
    /// As bound, so with the real port where the setting said 0.
    pub address: SocketAddr,
    /// Pingora closes it when it stops accepting.
    fd: i32,
    tls: Option<Tls>,
}

impl Socket {
    fn open(setting: &str, wanted: SocketAddr, tls: &Option<Tls>, inherited: &Fds) -> anyhow::Result<Self> {
        let name = format!("{setting}={wanted}");
        let listener = match inherited.get(&name) {
            // SAFETY: the descriptor was received a moment ago, and only this setting's name leads to it.
            Some(&fd) => unsafe { TcpListener::from_raw_fd(fd) },
            None => TcpListener::bind(wanted).with_context(|| format!("could not listen on {wanted} ({setting})"))?,
        };
        listener.set_nonblocking(true)?;
        Ok(Self { name, address: listener.local_addr()?, fd: listener.into_raw_fd(), tls: tls.clone() })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }
}

impl Sockets {
    /// Keeps each inherited socket whose setting is unchanged, and binds the rest.
    pub fn open(Settings { proxy, admin, .. }: &Settings, mut inherited: Fds) -> anyhow::Result<Self> {
        let proxy = Socket::open("proxy.listen", proxy.listen, &proxy.tls, &inherited)?;
        let admin = Socket::open("admin.listen", admin.listen, &admin.tls, &inherited)?;
        inherited.close_unclaimed(&HashSet::from([proxy.name.clone(), admin.name.clone()]));
        Ok(Self { proxy, admin, handed_over: Arc::default() })
    }

    /// What the next process inherits.
    pub fn bequest(&self) -> Fds {
        let mut fds = Fds::new();
        [&self.proxy, &self.admin].into_iter().for_each(|socket| fds.add(socket.name.clone(), socket.fd));
        fds
    }

    pub fn mark_handed_over(&self) {
        self.handed_over.store(true, Ordering::SeqCst);
    }

    /// The future ends when `stop` is set and the app has cleaned up.
    pub fn serve<A: ServerApp + Send + Sync + 'static>(
        &self,
        socket: &Socket,
        app: A,
        stop: ShutdownWatch,
    ) -> anyhow::Result<impl Future<Output = ()> + use<A>> {
        let address = socket.address.to_string();
        let listeners = match &socket.tls {
            Some(tls) => Listeners::tls(&address, &tls.cert_file.to_string_lossy(), &tls.key_file.to_string_lossy())?,
            None => Listeners::tcp(&address),
        };
        let mut fds = Fds::new();
        fds.add(address.clone(), socket.fd);
        let app = Lingering { app: Arc::new(app), handed_over: self.handed_over.clone() };
        let mut service = Service::with_listeners(address, listeners, app);
        Ok(async move { service.start_service(Some(Arc::new(fds.into())), stop, 1).await })
    }
}

/// An app learns of a connection only after its TLS handshake, so it could think itself idle too soon.
struct Lingering<A> {
    app: Arc<A>,
    handed_over: Arc<AtomicBool>,
}

#[async_trait]
impl<A: ServerApp + Send + Sync> ServerApp for Lingering<A> {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        self.app.process_new(stream, shutdown).await
    }

    async fn cleanup(&self) {
        if self.handed_over.load(Ordering::SeqCst) {
            tokio::time::sleep(LINGER).await;
        }
        self.app.cleanup().await;
    }
}

/// Each call in flight has two sockets, and the usual soft limit allows about five hundred.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
