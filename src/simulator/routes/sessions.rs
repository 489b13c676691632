//! Browser sessions, opened directly or on a scrape, and billed by the minute when they close.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Call, parse_id};
use crate::simulator::Options;
use crate::simulator::price::count;
use crate::simulator::reply::{Answer, Refusal, time};
use crate::simulator::route::Route;
use crate::simulator::world::{Payer, World};

const MOST_SESSIONS: usize = 1000;
/// A session's links lead nowhere: there is no browser behind them.
const CDP_URL: &str = "wss://browser.invalid/cdp";
const VIEW_URL: &str = "https://browser.invalid/view";

pub struct Session {
    /// Added to the session's real age by a test.
    pub aged: Duration,
    payer: Payer,
    opened: Instant,
    created: Timestamp,
    lifetime: Duration,
    /// How long it may sit idle, and its age when it was last used.
    patience: Duration,
    used: Duration,
    credits_per_minute: u64,
}

impl Session {
    fn age(&self) -> Duration {
        self.opened.elapsed() + self.aged
    }

    fn end(&self, options: &Options) -> Duration {
        if options.sessions_expire { self.lifetime.min(self.used + self.patience) } else { Duration::MAX }
    }

    pub fn has_expired(&self, options: &Options) -> bool {
        self.age() >= self.end(options)
    }

    /// Bills the session, for a minute at least. Gives its milliseconds and its credits.
    pub fn close(self, id: Uuid, world: &mut World) -> (u64, u64) {
        let lasted = if world.options.worst_case { self.lifetime } else { self.age().min(self.end(&world.options)) }
            .as_millis() as u64;
        let credits = (lasted.max(60_000) * self.credits_per_minute).div_ceil(60_000);
        world.charge(self.payer.charge(None, credits, Some(id)), self.payer.lag);
        (lasted, credits)
    }
}

fn start(call: &Call, world: &mut World, id: Uuid, payer: Payer) -> Result<Timestamp, Refusal> {
    if world.sessions.len() >= MOST_SESSIONS {
        return Err(Refusal::new(429, "You have reached the maximum number of concurrent browser sessions."));
    }
    let seconds = |field, usual| Duration::from_secs(count(&call.body[field]).unwrap_or(usual));
    let (lifetime, patience, created) = (seconds("ttl", 600), seconds("activityTtl", 300), Timestamp::now());
    let (aged, used, opened) = (Duration::ZERO, Duration::ZERO, Instant::now());
    let session = Session { aged, payer, opened, created, lifetime, patience, used, credits_per_minute: 2 };
    // Of two that raced to open on one scrape, the older can't be reached any more, and runs until it expires.
    if let Some(older) = world.sessions.insert(id, session) {
        world.sessions.insert(Uuid::now_v7(), older);
    }
    Ok(created + lifetime)
}

fn find<'a>(call: &Call, world: &'a mut World, id: Uuid) -> Result<&'a mut Session, Refusal> {
    let session = world.sessions.get_mut(&id).filter(|session| session.payer.team == call.payer.team);
    session.ok_or_else(|| Refusal::new(404, "Browser session not found."))
}

pub fn open(call: &Call) -> Answer {
    let id = Uuid::now_v7();
    let expires = start(call, &mut call.world.lock(), id, call.payer.clone())?;
    Ok(json!({
        "success": true, "id": id.to_string(), "cdpUrl": CDP_URL, "liveViewUrl": VIEW_URL,
        "interactiveLiveViewUrl": VIEW_URL, "expiresAt": time(expires),
    }))
}

/// Runs code in a session. On a scrape, the first call opens one under the scrape's id, and loads the page again.
pub async fn execute(call: &Call) -> Answer {
    let id = parse_id(&call.target.id)?;
    if call.target.route == Route::Interact {
        let page = call.receipt(&call.target.id)?.ok_or_else(Refusal::not_found)?;
        if !call.world.lock().interacted.iter().any(|&scrape| scrape == id) {
            tokio::time::sleep(page.delay).await;
            let mut world = call.world.lock();
            start(call, &mut world, id, Payer { target: page.source, ..call.payer.clone() })?;
            world.interacted.push(id, 1024);
        } else if !call.world.lock().sessions.contains_key(&id) {
            return Err(Refusal::new(410, "Browser session has been destroyed."));
        }
    }
    let mut world = call.world.lock();
    let session = find(call, &mut world, id)?;
    session.used = session.age();
    if call.body["prompt"].is_string() {
        session.credits_per_minute = 7;
    }
    Ok(json!({"success": true, "stdout": "ok\n", "result": "ok", "stderr": "", "exitCode": 0, "killed": false}))
}

pub fn close(call: &Call) -> Answer {
    let id = parse_id(&call.target.id)?;
    let mut world = call.world.lock();
    find(call, &mut world, id)?;
    let (lasted, credits) = world.sessions.remove(&id).expect("it was just found").close(id, &mut world);
    Ok(json!({"success": true, "sessionDurationMs": lasted, "creditsBilled": credits}))
}

pub fn list(call: &Call) -> Value {
    let world = call.world.lock();
    let own = world.sessions.iter().filter(|(_, session)| session.payer.team == call.payer.team);
    let sessions = own.map(|(id, session)| {
        json!({
            "id": id.to_string(), "status": "active", "cdpUrl": CDP_URL, "liveViewUrl": VIEW_URL,
            "interactiveLiveViewUrl": VIEW_URL, "streamWebView": true, "createdAt": time(session.created),
            "lastActivity": time(session.created),
        })
    });
    json!({"success": true, "sessions": sessions.collect::<Value>()})
}
