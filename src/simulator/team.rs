//! A Firecrawl team: what a test declares, and what the simulator tracks about it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::route::Bucket;

const AMPLE_CREDITS: i64 = 1_000_000_000;
const PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Credits, limits and jobs belong to a team, whichever of its keys is used.
#[derive(Clone, Debug)]
pub struct Team {
    pub(super) name: String,
    pub keys: Vec<String>,
    /// The balance. Admission checks only a minimum, so it can fall below zero.
    pub credits: i64,
    pub plan_credits: i64,
    pub period_start: Timestamp,
    pub period_end: Timestamp,
    /// Requests allowed in each `rate_window`. A bucket that isn't here has no limit.
    pub rate_limits: HashMap<Bucket, u32>,
    /// A minute, unless a test can't wait that long.
    pub rate_window: Duration,
    /// Synchronous calls served at once (the rest wait), and pages in one round of a job.
    pub concurrency: Option<usize>,
    pub surcharges: Surcharges,
    /// Every request gets 403.
    pub banned: bool,
}

/// Account settings that raise prices without showing in the request.
#[derive(Clone, Debug, Default)]
pub struct Surcharges {
    /// 1 more for each page.
    pub zero_data_retention: bool,
    /// 10 instead of 2 for ten search results, and 1 more for each scraped result.
    pub search_zero_data_retention: bool,
    /// Every URL is scanned, unless the request states another mode.
    pub threat_protection: bool,
    pub lockdown: bool,
    /// Any other rise, such as 4 for an unblocked domain, or a repricing.
    pub per_page: u64,
}

impl Team {
    /// A team with ample credits, no limits and no keys yet.
    pub fn new(name: impl Into<String>) -> Self {
        let now = Timestamp::now();
        Self {
            name: name.into(),
            keys: Vec::new(),
            credits: AMPLE_CREDITS,
            plan_credits: AMPLE_CREDITS,
            period_start: now,
            period_end: now + PERIOD,
            rate_limits: HashMap::new(),
            rate_window: Duration::from_secs(60),
            concurrency: None,
            surcharges: Surcharges::default(),
            banned: false,
        }
    }

    /// Adds a key.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.keys.push(key.into());
        self
    }

    /// Sets the balance and the plan's credits.
    pub fn credits(self, credits: i64) -> Self {
        Self { credits, plan_credits: credits, ..self }
    }

    pub fn rate_limit(mut self, bucket: Bucket, requests: u32) -> Self {
        self.rate_limits.insert(bucket, requests);
        self
    }

    pub fn rate_window(self, rate_window: Duration) -> Self {
        Self { rate_window, ..self }
    }

    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: Some(concurrency), ..self }
    }

    pub fn surcharges(self, surcharges: Surcharges) -> Self {
        Self { surcharges, ..self }
    }

    pub(super) fn renew(&mut self) {
        self.credits = self.plan_credits;
        self.period_start = Timestamp::now();
        self.period_end = self.period_start + PERIOD;
    }
}

pub struct Account {
    pub team: Team,
    pub id: Uuid,
    pub billed: u64,
    pub open_calls: usize,
    pub peak_calls: usize,
    pub slots: Arc<Semaphore>,
    windows: HashMap<Bucket, (Instant, u32)>,
}

impl Account {
    pub fn new(team: Team) -> Self {
        let slots = slots(&team);
        Self { team, id: Uuid::now_v7(), billed: 0, open_calls: 0, peak_calls: 0, slots, windows: HashMap::new() }
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Team)) {
        let concurrency = self.team.concurrency;
        change(&mut self.team);
        if concurrency != self.team.concurrency {
            self.slots = slots(&self.team);
        }
    }

    /// Counts a request. Past the limit, gives the count so far and the time until the window ends.
    pub fn over_rate(&mut self, bucket: Bucket) -> Option<(u32, Duration)> {
        let limit = *self.team.rate_limits.get(&bucket)?;
        let now = Instant::now();
        let (ends, used) = self.windows.entry(bucket).or_insert((now, 0));
        if *ends <= now {
            (*ends, *used) = (now + self.team.rate_window, 0);
        }
        *used += 1;
        (*used > limit).then(|| (*used, *ends - now))
    }
}

fn slots(team: &Team) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(team.concurrency.unwrap_or(Semaphore::MAX_PERMITS)))
}
