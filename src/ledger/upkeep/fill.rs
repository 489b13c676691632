//! An invented history, for the benchmark, the demo and tests. It ignores budgets, but its books add up.

use std::f64::consts::TAU;
use std::sync::Arc;

use fastrand::Rng;

use super::Folder;
use crate::budget::{Hold, KeyRef, Outcome, ScopeId};
use crate::clock::{DAY, HOUR, Millis};
use crate::firecrawl::Endpoint;
use crate::ledger::manage::input::invalid;
use crate::ledger::manage::{accounts, keys, parse};
use crate::ledger::{Actor, Books, Entry, Ledger, Result};

/// Entries in one transaction.
const BATCH: u64 = 10_000;

#[rustfmt::skip]
const HOSTS: [&str; 16] = [
    "docs.python.org", "en.wikipedia.org", "github.com", "news.ycombinator.com", "arxiv.org", "developer.mozilla.org",
    "www.sec.gov", "docs.rs", "kubernetes.io", "www.reuters.com", "stripe.com", "www.postgresql.org",
    "pubmed.ncbi.nlm.nih.gov", "techcrunch.com", "www.rfc-editor.org", "eur-lex.europa.eu",
];
const TAGS: [&str; 5] = ["research", "support", "lead-enrichment", "price-watch", "docs-index"];

/// Who makes the calls, and which accounts carry them. Those listed first are the busiest.
#[derive(Clone, Default)]
pub struct Cast {
    /// Ids or names.
    pub keys: Vec<String>,
    /// Ids.
    pub accounts: Vec<String>,
}

impl Cast {
    /// Creates unlimited keys `key-0`, `key-1`… and accounts `account-0`… with no credentials. Gives the tokens too.
    pub async fn create(ledger: &Ledger, keys: usize, accounts: usize) -> Result<(Self, Vec<String>)> {
        let named = |kind, count| (0..count).map(|number| format!("{kind}-{number}")).collect();
        let cast = Self { keys: named("key", keys), accounts: named("account", accounts) };
        let create = move |books: &mut Books| {
            let actor = Actor::named("fill");
            for id in &cast.accounts {
                accounts::create(books, &parse(serde_json::json!({ "id": id, "team_label": id }))?, &actor)?;
            }
            let key =
                |name| keys::create(books, &parse(serde_json::json!({ "name": name, "unlimited": true }))?, &actor);
            let tokens = cast.keys.iter().map(key).map(|created| Ok(created?.key)).collect::<Result<_>>()?;
            Ok((cast, tokens))
        };
        ledger.write(create).await
    }
}

/// Books this many entries over the last `days` days, and folds them. The same ledger and time give the same history.
pub async fn fill(ledger: &Ledger, cast: &Cast, entries: u64, days: u32) -> Result<()> {
    if cast.keys.is_empty() || cast.accounts.is_empty() {
        return Err(invalid("cast", "needs a key and an account"));
    }
    let cast = cast.clone();
    let story = Arc::new(ledger.write(move |books| Story::begin(books, &cast, entries, days)).await?);
    let mut folder = Folder::default();
    for first in (0..entries).step_by(BATCH as usize) {
        let story = story.clone();
        let (written, folded) = tokio::join!(ledger.write(move |books| story.book(books, first)), folder.step(ledger));
        written.and(folded)?;
    }
    folder.catch_up(ledger).await
}

struct Story {
    /// Each with its group.
    keys: Vec<(KeyRef, Option<ScopeId>)>,
    /// Each with its first credential.
    accounts: Vec<(ScopeId, i64)>,
    process: i64,
    entries: u64,
    start: Millis,
    span: Millis,
}

impl Story {
    fn begin(books: &mut Books, cast: &Cast, entries: u64, days: u32) -> Result<Self> {
        // It takes a process's number, so that these holds' ids are no other's.
        let process: i64 = books.db.scalar("INSERT INTO processes (seen_at) VALUES (0) RETURNING id", &[])?;
        books.db.execute("DELETE FROM processes WHERE id = $1", &[process.into()])?;
        let span = Millis::from(days) * DAY;
        let mut story =
            Self { keys: Vec::new(), accounts: Vec::new(), process, entries, start: books.now - span, span };
        for name in &cast.keys {
            let key = KeyRef::of(&keys::find(&mut *books.db, name)?.scope);
            books.chain(&key)?;
            story.keys.push((key.clone(), books.group_of(&key)));
        }
        for id in &cast.accounts {
            let scope = accounts::find(&mut *books.db, id)?.scope;
            let credential = scope.account().and_then(|account| account.in_service().next());
            story.accounts.push((scope.id, credential.map_or(0, |credential| credential.fingerprint)));
        }
        Ok(story)
    }

    fn book(&self, books: &mut Books, first: u64) -> Result<()> {
        let mut rng = Rng::with_seed(first ^ (self.process as u64) << 40);
        let numbers = first..self.entries.min(first + BATCH);
        let calls: Vec<_> = numbers.map(|number| self.call(number, books, &mut rng)).collect();
        books.scopes.load(&mut *books.db, calls.iter().flat_map(|(hold, _)| hold.key.lineage()))?;
        books.scopes.load(&mut *books.db, calls.iter().flat_map(|(hold, _)| hold.scopes()))?;
        for (hold, entry) in calls.iter().filter(|(_, entry)| entry.hold_id.is_some()) {
            books.post(hold, entry.charge, 0, 0)?;
        }
        // Not through `books.entries`, which would count them in this process's metrics.
        books.db.put(&Entry::TABLE, &calls.iter().flat_map(|(_, entry)| entry.values()).collect::<Vec<_>>())
    }

    /// Calls crowd toward the afternoon, in UTC, and some days are busier than others.
    fn time(&self, number: u64) -> Millis {
        let even = self.start + (self.span as f64 * (number as f64 + 0.5) / self.entries as f64) as Millis;
        let crowd = |at: Millis, period: Millis, strength: f64| {
            let wave = |at: Millis| (TAU * ((at - 14 * HOUR) % period) as f64 / period as f64).sin();
            let shift = |at: Millis| at as f64 - strength * period as f64 / TAU * wave(at);
            let (start, end) = (shift(self.start), shift(self.start + self.span));
            self.start + ((shift(at) - start) / (end - start).max(1.0) * self.span as f64) as Millis
        };
        crowd(crowd(even, 7 * DAY, 0.25), DAY, 0.55)
    }

    fn call(&self, number: u64, books: &Books, rng: &mut Rng) -> (Hold, Entry) {
        let (endpoint, cost, ceiling, latency) = match rng.u8(..100) {
            0..76 => (Endpoint::Scrape, if rng.u8(..8) == 0 { 5 } else { 1 }, 100, rng.i64(300..4_000)),
            76..88 => (Endpoint::Search, 2, 2, rng.i64(700..3_000)),
            88..94 => (Endpoint::Map, 1, 1, rng.i64(500..5_000)),
            94..97 => (Endpoint::BatchScrape, rng.u64(2..20), 60, rng.i64(5_000..40_000)),
            97..99 => (Endpoint::Crawl, rng.u64(5..50), 250, rng.i64(20_000..200_000)),
            _ => (Endpoint::Agent, rng.u64(10..60), 100, rng.i64(30_000..300_000)),
        };
        let (at, (key, group), &(account, credential)) =
            (self.time(number), favour(&self.keys, rng), favour(&self.accounts, rng));
        let host = match endpoint {
            Endpoint::Search | Endpoint::Agent => None,
            _ if rng.u8(..10) == 0 => Some(format!("site-{}.example", rng.u16(..5_000))),
            _ => Some(favour(&HOSTS, rng).to_string()),
        };
        let id = |rng: &mut Rng| uuid::Builder::from_unix_timestamp_millis(at as u64, &[(); 10].map(|()| rng.u8(..)));
        let hold = Hold {
            id: (self.process << 40) + number as i64,
            request_id: id(rng).into_uuid().to_string(),
            key: key.clone(),
            group: *group,
            account,
            credential,
            endpoint,
            host,
            tag: rng.bool().then(|| favour(&TAGS, rng).to_string()),
            ceiling,
            credits: ceiling,
            breakdown: format!("{ceiling} {}\n", endpoint.name()),
            day: books.rules.calendar.day(at - latency),
            at: at - latency,
            process: None,
            job: None,
        };
        let ended = |outcome, status, code: Option<&str>| Entry {
            status,
            code: code.map(Into::into),
            ..Entry::of(hold.clone(), outcome, at)
        };
        let unsent = |entry| Entry {
            account: None,
            credential: None,
            hold_id: None,
            hold: 0,
            latency_ms: None,
            note: None,
            ..entry
        };
        let entry = match rng.u16(..1_000) {
            0..20 => ended(Outcome::Failed, Some(408), Some("SCRAPE_TIMEOUT")),
            20..25 => ended(Outcome::Failover, Some(429), None),
            25..35 => unsent(ended(Outcome::Refused, Some(402), Some("budget_exceeded"))),
            35..40 => unsent(ended(Outcome::Refused, Some(429), Some("rate_limited"))),
            40..90 if endpoint == Endpoint::Scrape => {
                Entry { saved: cost, ..unsent(ended(Outcome::Cached, Some(200), None)) }
            }
            90 => Entry { charge: ceiling as i64, ..ended(Outcome::Assumed, None, Some("upstream_no_answer")) },
            _ => {
                let upstream_id = Some(id(rng).into_uuid().to_string());
                Entry { charge: cost as i64, upstream_id, ..ended(Outcome::Settled, Some(200), None) }
            }
        };
        (hold, entry)
    }
}

/// Any of them, but the earlier the likelier.
fn favour<'a, T>(choices: &'a [T], rng: &mut Rng) -> &'a T {
    &choices[(rng.f64().powi(2) * choices.len() as f64) as usize]
}
