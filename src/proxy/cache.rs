//! Replies to scrapes, kept for keys that opt in. Firecrawl charges even for its own cache's hits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use memchr::memmem;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::watch;

use super::forward;
use crate::budget::ScopeId;
use crate::clock::{self, Millis};
use crate::config;
use crate::credits::Credits;
use crate::firecrawl::{Edits, Endpoint, Shape, Version};

/// A request with any of these is private, has effects, or asks that nothing be kept.
const NEVER: [&str; 9] = [
    "headers",
    "actions",
    "profile",
    "zeroDataRetention",
    "lockdown",
    "agent",
    "alexandria",
    "minAge",
    "changeTrackingOptions",
];
/// These don't change the page.
const IGNORED: [&str; 4] = ["origin", "integration", "timeout", "maxAge"];

type Digest = [u8; 32];

pub struct Cache {
    replies: moka::sync::Cache<Digest, Arc<Kept>>,
    /// A receiver ends when its scrape has.
    in_flight: Arc<Mutex<HashMap<Digest, watch::Receiver<()>>>>,
    settings: config::Cache,
}

pub struct Kept {
    pub body: Bytes,
    pub cost: Credits,
    /// When the page was fetched, which for a hit in Firecrawl's own cache is before our call.
    fetched_at: Millis,
}

pub enum Lookup {
    Hit(Arc<Kept>),
    /// With a slot, if the reply may be kept.
    Miss(Option<Slot>),
}

/// The right to keep a reply. Identical scrapes wait until the first one's slot is dropped.
pub struct Slot {
    pub partition: ScopeId,
    digest: Digest,
    room: usize,
    leads: Option<Lead>,
}

struct Lead {
    in_flight: Arc<Mutex<HashMap<Digest, watch::Receiver<()>>>>,
    _followers: watch::Sender<()>,
}

impl Slot {
    pub fn room(&self) -> usize {
        self.room
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(lead) = &self.leads {
            lead.in_flight.lock().remove(&self.digest);
        }
    }
}

impl Cache {
    pub fn new(settings: config::Cache) -> Self {
        let replies = moka::sync::Cache::builder()
            .max_capacity(settings.max_bytes)
            .weigher(|_, kept: &Arc<Kept>| u32::try_from(kept.body.len() + 256).unwrap_or(u32::MAX))
            .time_to_live(Duration::from_millis(settings.max_age_ms))
            .build();
        Self { replies, in_flight: Arc::default(), settings }
    }

    /// Waits for an identical scrape in flight, if there is one.
    pub async fn look_up(
        &self,
        partition: Option<ScopeId>,
        call: (Endpoint, Version),
        body: &Map<String, Value>,
    ) -> Lookup {
        let (Some(partition), (Endpoint::Scrape, version)) = (partition, call) else { return Lookup::Miss(None) };
        let most = self.settings.max_age_ms as f64;
        let max_age = body.get("maxAge").map_or(most, |age| age.as_f64().unwrap_or(0.0).min(most)) as Millis;
        if max_age <= 0 || !is_shareable(body) {
            return Lookup::Miss(None);
        }
        let mut page: Map<_, _> = body
            .iter()
            .filter(|(name, _)| !IGNORED.contains(&name.as_str()))
            .map(|(a, b)| (a.clone(), b.clone()))
            .collect();
        page.sort_keys();
        let digest = crate::seal::digest(&format!("{partition} {} {}", version.name(), Value::Object(page)));
        let fresh = || self.replies.get(&digest).filter(|kept| clock::now() - kept.fetched_at <= max_age);
        let slot = |leads| Some(Slot { partition, digest, room: self.settings.max_entry_bytes as usize, leads });

        let mut leader = {
            let mut in_flight = self.in_flight.lock();
            if let Some(kept) = fresh() {
                return Lookup::Hit(kept);
            }
            let Some(leader) = in_flight.get(&digest) else {
                let (followers, leader) = watch::channel(());
                in_flight.insert(digest, leader);
                return Lookup::Miss(slot(Some(Lead { in_flight: self.in_flight.clone(), _followers: followers })));
            };
            leader.clone()
        };
        let _ = leader.changed().await;
        // If it failed, those that waited go on side by side, rather than fail one after another.
        fresh().map_or_else(|| Lookup::Miss(slot(None)), Lookup::Hit)
    }

    /// Keeps a successful reply, changed to say that it cost nothing.
    pub fn keep(&self, slot: Slot, body: &Bytes, cost: Credits) {
        let after = |name: &str| memmem::rfind(body, name.as_bytes()).map(|at| at + name.len());
        // A PDF cut to fit one moment's budget is not the answer to the same request at another.
        let number = |name| first_value(&body[after(name)?..])?.as_u64();
        if body.len() > slot.room || number("\"totalPages\":") > number("\"numPages\":") {
            return;
        }
        let cached_at =
            after("\"cachedAt\":").and_then(|at| first_value(&body[at..])?.as_str()?.parse::<jiff::Timestamp>().ok());
        let fetched_at = cached_at.map_or(Millis::MAX, |at| at.as_millisecond()).min(clock::now());
        let free = after("\"creditsUsed\":").map(|at| {
            let digits = body[at..].iter().take_while(|byte| byte.is_ascii_digit() || **byte == b' ').count();
            Bytes::from([&body[..at], b"0", &body[at + digits..]].concat())
        });
        // The last such name may be part of the page, and then the page stays as it is.
        let is_free =
            |free: &Bytes| forward::read(Shape::Document, Edits::default(), free.clone()).0.credits == Some(0);
        let body = free.filter(is_free).unwrap_or_else(|| Bytes::copy_from_slice(body));
        self.replies.insert(slot.digest, Arc::new(Kept { body, cost, fetched_at }));
    }
}

fn first_value(json: &[u8]) -> Option<Value> {
    serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
}

fn is_shareable(body: &Map<String, Value>) -> bool {
    let is_set = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    };
    let mut formats = body.get("formats").and_then(Value::as_array).into_iter().flatten();
    !NEVER.iter().any(|&name| body.get(name).is_some_and(is_set))
        && body.get("storeInCache") != Some(&Value::Bool(false))
        && !formats.any(|format| format == "changeTracking" || format["type"] == "changeTracking")
}
