//! The listener, and the faults that need the socket itself.

use std::io;
use std::net::SocketAddr;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{mpsc, oneshot};

use super::gate;
use super::world::Shared;

const TICK: Duration = Duration::from_millis(5);

/// How a request asks its connection to end badly.
pub enum HangUp {
    Reset,
    Garbage,
}

pub struct Server {
    pub address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(listen: SocketAddr, world: Shared) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, bound) = std::sync::mpsc::channel();
        // The runtime lives wholly on this thread, as one may not be dropped inside the caller's own.
        let thread = std::thread::Builder::new().name("simulator".into()).spawn(move || {
            let serve = || {
                tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                    let listener = bind(listen)?;
                    let _ = report.send(listener.local_addr());
                    tokio::spawn(keep_time(world.clone()));
                    tokio::spawn(accept(listener, world));
                    let _ = stopped.await;
                    Ok(())
                })
            };
            if let Err(error) = serve() {
                let _ = report.send(Err(error));
            }
        })?;
        Ok(Self { address: bound.recv().map_err(io::Error::other)??, running: Some((stop, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn bind(listen: SocketAddr) -> io::Result<TcpListener> {
    let socket = if listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(listen)?;
    // Tests open hundreds of connections at once, more than the usual backlog holds.
    socket.listen(4096)
}

async fn keep_time(world: Shared) {
    loop {
        tokio::time::sleep(TICK).await;
        world.lock().tick();
    }
}

async fn accept(listener: TcpListener, world: Shared) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(stream, world.clone()))),
            // Out of descriptors, most likely: wait for some to close.
            Err(_) => tokio::time::sleep(TICK).await,
        }
    }
}

async fn serve(stream: TcpStream, world: Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let idle_timeout = world.lock().options.idle_timeout;
    let (hang_up, mut hung_up) = mpsc::unbounded_channel::<HangUp>();
    let app = Router::new().fallback(gate::handle).layer(Extension(hang_up)).with_state(world);
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(idle_timeout)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(app))
        .with_upgrades();
    let how = tokio::select! {
        _ = &mut connection => return Ok(()),
        Some(how) = hung_up.recv() => how,
    };
    let Some(parts) = connection.into_parts() else { return Ok(()) };
    let mut stream = parts.io.into_inner();
    match how {
        HangUp::Reset => stream.set_zero_linger(),
        HangUp::Garbage => stream.write_all(b"\x00\x01\xfe\xff this is not HTTP\r\n\r\n").await,
    }
}
