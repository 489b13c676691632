//! The listener that agents use: a Pingora proxy that prices, holds, forwards, meters and settles.

mod answer;
mod billed;
mod body;
mod cache;
mod caller;
mod cork;
mod door;
mod forward;
mod free;
mod hooks;
mod outlet;
mod own;
mod pace;
mod payload;
mod peers;
mod quote;
mod relay;
mod seats;
mod serve;
mod sessions;
mod tenancy;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use body::BATCH_LIMIT;
pub use door::Door;
pub use quote::{Explained, Quote, billed_route, prepare, quote};

use crate::gateway::Gateway;

pub struct Proxy {
    gateway: Arc<Gateway>,
    callers: caller::Callers,
    buffers: body::Buffers,
    cache: cache::Cache,
    peers: peers::Peers,
    /// The process is stopping: no connection is kept for another request.
    draining: Arc<AtomicBool>,
}

impl Proxy {
    /// Call within Tokio: it starts resolving the upstream's name.
    fn new(gateway: Arc<Gateway>, draining: Arc<AtomicBool>) -> Self {
        let settings = gateway.settings();
        Self {
            callers: caller::Callers::default(),
            buffers: body::Buffers::new(settings),
            cache: cache::Cache::new(settings.cache),
            peers: peers::Peers::start(&settings.upstream),
            gateway,
            draining,
        }
    }
}

/// The caller learns only that the ledger is away; the cause goes to the log.
impl From<crate::ledger::Error> for crate::budget::Refusal {
    fn from(error: crate::ledger::Error) -> Self {
        tracing::warn!(%error, "a request could not use the ledger");
        Self::LedgerUnavailable
    }
}
