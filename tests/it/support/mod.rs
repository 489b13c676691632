//! What tests of the real binary share. Start from [`Rig`].
//!
//! ```ignore
//! let rig = Rig::with(json!({"queue": {"wait_ms": 0}}));
//! let key = rig.key("agent", ["--daily-credits", "50"]);
//! let server = rig.serve();
//! server.with_key(&key).scrape("https://example.com").expect(200);
//! assert_eq!(rig.assert_books_match_bill(), 1);
//! ```
//!
//! `TEST_DATABASE=postgres` gives each test a PostgreSQL database in place of a SQLite file.

mod cluster;
pub mod desk;
mod http;
mod process;
mod receiver;
mod rig;
pub mod scene;
mod server;
mod store;
mod tap;

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use http::{Api, Reply, http_client, raw};
pub use process::{Output, Process};
pub use receiver::Receiver;
pub use rig::{ACCOUNT, ADMIN_TOKEN, Key, Rig, UPSTREAM_KEY};
pub use rustix::process::Signal;
pub use server::Server;
pub use store::{Clock, Store, on_postgres};
pub use tap::Tap;

/// How long anything may take on a loaded machine. A passing test never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds`, and panics naming `what` after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// [`eventually`], for a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for: {what}");
        std::thread::sleep((started.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
}

/// Runs `work` on `count` threads released together, and gives the results in order.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, work) = (&std::sync::Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                start.wait();
                work(index)
            })
        };
        let threads: Vec<_> = (0..count).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A file of the repository.
pub fn shipped(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// For a server that must come back on the same port. It is below the range that the kernel hands out by itself.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_768));
    ports.find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}
