//! A server that keeps what is posted to it, as a webhook or a trace collector would.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use axum::body::Bytes;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

pub struct Receiver {
    address: SocketAddr,
    status: Arc<AtomicU16>,
    posts: Arc<Mutex<Vec<Post>>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Post {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

impl Receiver {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, status) = (listener.local_addr().unwrap(), Arc::new(AtomicU16::new(200)));
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let (kept, answer) = (posts.clone(), status.clone());
        let keep = axum::routing::post(move |headers, body| async move {
            let status = StatusCode::from_u16(answer.load(Ordering::SeqCst)).unwrap();
            kept.lock().push(Post { headers, body });
            status
        });
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(keep)).into_future());
        Self { address, status, posts, _runtime: runtime }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The status of every reply from now on.
    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().clone()
    }
}
