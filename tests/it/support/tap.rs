//! A relay in front of PostgreSQL that counts round trips, and can lose the answer to a commit.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

/// Speaks only to clients that don't ask for TLS.
pub struct Tap {
    port: u16,
    server_port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    round_trips: AtomicU64,
    losing: AtomicBool,
    closed: AtomicBool,
}

impl Tap {
    pub fn before(cluster: &super::Cluster) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let tap =
            Self { port: listener.local_addr().unwrap().port(), server_port: cluster.port, state: Arc::default() };
        let (state, server_port) = (tap.state.clone(), tap.server_port);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                let state = state.clone();
                thread::spawn(move || relay(&client, server_port, &state));
            }
        });
        tap
    }

    /// A URL of the cluster's, by way of this tap.
    pub fn url(&self, direct: &str) -> String {
        direct.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }

    pub fn round_trips(&self) -> u64 {
        self.state.round_trips.load(SeqCst)
    }

    /// The next transaction that runs a prepared statement is committed, but its client is cut off.
    pub fn lose_next_commit(&self) {
        self.state.losing.store(true, SeqCst);
    }

    pub fn has_lost_it(&self) -> bool {
        !self.state.losing.load(SeqCst)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn relay(client: &TcpStream, server_port: u16, state: &State) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| (io::copy(&mut &server, &mut &*client), client.shutdown(Shutdown::Both)));
        let _ = forward(client, &server, state);
        server.shutdown(Shutdown::Write)
    })
}

fn forward(client: &TcpStream, mut server: &TcpStream, state: &State) -> io::Result<()> {
    server.write_all(&message(client, 0)?)?;
    let mut worked = false;
    loop {
        let message = message(client, 1)?;
        // The server answers a simple query, or a Sync.
        state.round_trips.fetch_add(matches!(message[0], b'Q' | b'S').into(), SeqCst);
        if worked && message.ends_with(b"COMMIT\0") && state.losing.swap(false, SeqCst) {
            client.shutdown(Shutdown::Both)?;
        }
        worked = message[0] != b'Q';
        server.write_all(&message)?;
    }
}

/// A message is its type, which the first lacks, and then a length that counts itself.
fn message(mut client: &TcpStream, type_bytes: usize) -> io::Result<Vec<u8>> {
    let mut message = vec![0; type_bytes + 4];
    client.read_exact(&mut message)?;
    message.resize(type_bytes + u32::from_be_bytes(*message.last_chunk().unwrap()) as usize, 0);
    client.read_exact(&mut message[type_bytes + 4..])?;
    Ok(message)
}
