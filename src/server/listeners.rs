//! The two listening sockets. We bind them, so that a taken port is a clear error, and Pingora serves them.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::IntoRawFd;
use std::sync::Arc;

use anyhow::Context;
use pingora_core::apps::ServerApp;
use pingora_core::listeners::Listeners;
use pingora_core::server::{Fds, ListenFds, ShutdownWatch};
use pingora_core::services::Service as _;
use pingora_core::services::listening::Service;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::{Settings, Tls};

pub struct Sockets {
    /// As bound, so with the real port where the setting said 0.
    pub proxy: SocketAddr,
    pub admin: SocketAddr,
    fds: ListenFds,
}

impl Sockets {
    pub fn bind(settings: &Settings) -> anyhow::Result<Self> {
        let mut fds = Fds::new();
        let mut bind = |setting: &str, address: SocketAddr| {
            let listener =
                TcpListener::bind(address).with_context(|| format!("could not listen on {address} ({setting})"))?;
            listener.set_nonblocking(true)?;
            let bound = listener.local_addr()?;
            fds.add(bound.to_string(), listener.into_raw_fd());
            anyhow::Ok(bound)
        };
        let (proxy, admin) =
            (bind("proxy.listen", settings.proxy.listen)?, bind("admin.listen", settings.admin.listen)?);
        Ok(Self { proxy, admin, fds: Arc::new(fds.into()) })
    }

    /// The future ends when `stop` is set and the app has cleaned up.
    pub fn serve<A: ServerApp + Send + Sync + 'static>(
        &self,
        address: SocketAddr,
        tls: Option<&Tls>,
        app: A,
        stop: ShutdownWatch,
    ) -> anyhow::Result<impl Future<Output = ()> + use<A>> {
        let address = address.to_string();
        let listeners = match tls {
            Some(tls) => Listeners::tls(&address, &tls.cert_file.to_string_lossy(), &tls.key_file.to_string_lossy())?,
            None => Listeners::tcp(&address),
        };
        let (mut service, fds) = (Service::with_listeners(address, listeners, app), self.fds.clone());
        Ok(async move { service.start_service(Some(fds), stop, 1).await })
    }
}

/// Each call in flight has two sockets, and the usual soft limit allows about five hundred.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
