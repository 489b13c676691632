//! A job's life: it advances and bills in rounds, whether or not anyone polls.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use super::faults::JobFault;
use super::price::{count, list};
use super::records::Charge;
use super::route::Route;
use super::web::Page;
use super::world::Payer;

/// A job without pages (agent, extract and the like) takes this many rounds, and bills at its end.
const TASK_STEPS: usize = 4;

/// What a job without pages costs.
pub fn task_fee(route: Route, body: &Value, worst: bool) -> u64 {
    let (cap, usual) = match route {
        Route::Agent => (count(&body["maxCredits"]).filter(|cap| *cap > 0).unwrap_or(2500), 17),
        Route::DeepResearch => (count(&body["maxUrls"]).unwrap_or(20), 8),
        Route::LlmsTxt => (count(&body["maxUrls"]).unwrap_or(10), 8),
        _ => (10_000, 20 + 3 * list(&body["urls"]).len() as u64),
    };
    if worst { cap } else { cap.min(usual) }
}

/// A job as it really is, whatever its status reply says.
#[derive(Clone, Debug)]
pub struct JobView {
    pub id: String,
    pub team: String,
    pub route: Route,
    /// Pages finished, failed ones included.
    pub done: usize,
    /// Pages still to come; after a cancel, those that were already running.
    pub left: usize,
    /// Billed so far.
    pub credits: u64,
    pub cancelled: bool,
}

pub struct Job {
    pub id: Uuid,
    pub payer: Payer,
    pub request: Value,
    pub pages: Vec<Page>,
    /// Pages or steps: how many there will be, and how many are finished.
    pub planned: usize,
    pub done: usize,
    pub credits: u64,
    pub cancelled: bool,
    pub created: Timestamp,
    pub ended: Option<Timestamp>,
    pub thread: Uuid,
    pub unknown_polls: u32,
    /// Pages in one round, and the least time that it takes.
    pub width: usize,
    pub pause: Duration,
    /// Roughly the memory that the request and the pages take.
    pub bytes: usize,
    fee: u64,
    round_began: Instant,
    faults: Vec<JobFault>,
}

impl Job {
    /// A crawl or batch, to which [`Self::append`] adds the pages.
    pub fn new(payer: Payer, request: Value) -> Self {
        let id = Uuid::now_v7();
        Self {
            id,
            payer,
            bytes: 2048 + request.to_string().len(),
            request,
            pages: Vec::new(),
            planned: 0,
            done: 0,
            credits: 0,
            cancelled: false,
            created: Timestamp::now(),
            ended: None,
            thread: Uuid::now_v7(),
            unknown_polls: 0,
            width: 1,
            pause: Duration::ZERO,
            fee: 0,
            round_began: Instant::now(),
            faults: Vec::new(),
        }
    }

    pub fn task(payer: Payer, request: Value, fee: u64) -> Self {
        Self { planned: TASK_STEPS, fee, ..Self::new(payer, request) }
    }

    /// Adds pages, reopening a job that had ended.
    pub fn append(&mut self, pages: impl IntoIterator<Item = Page>) {
        self.pages.truncate(self.planned);
        for page in pages {
            self.bytes += size_of::<Page>() + 2 * page.source.len();
            self.pages.push(page);
        }
        self.planned = self.pages.len();
        self.ended = None;
    }

    pub fn has(&self, fault: JobFault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn afflict(&mut self, fault: JobFault) {
        match (fault, self.pages.last().cloned()) {
            (JobFault::UnknownForPolls(polls), _) => self.unknown_polls = polls,
            (JobFault::Overrun(more), Some(page)) => self.append(std::iter::repeat_n(page, more as usize)),
            (JobFault::Overrun(more), None) => self.fee += more,
            (JobFault::FinalCost(fee), _) => self.fee = fee,
            (JobFault::FailsToStart, _) => (self.planned, self.ended) = (self.done, Some(Timestamp::now())),
            _ => {}
        }
        self.faults.push(fault);
    }

    /// The round under way still finishes and bills.
    pub fn cancel(&mut self) {
        if !self.cancelled {
            self.cancelled = true;
            self.planned = self.planned.min(self.done + self.width);
            if !self.has(JobFault::FinalCost(self.fee)) {
                self.fee = self.fee.saturating_mul(self.planned as u64) / TASK_STEPS as u64;
            }
        }
    }

    /// How many pages the job will finish without a test's help.
    pub fn unaided(&self) -> usize {
        let stalls = self.has(JobFault::NeverEnds) && !self.cancelled;
        let reach = if stalls { self.planned / 2 } else { self.planned };
        if self.has(JobFault::Manual) { 0 } else { reach.saturating_sub(self.done) }
    }

    /// How many pages finish now. The slowest page sets a round's length.
    pub fn due(&self, round_time: Duration) -> usize {
        let round = self.unaided().min(self.width);
        let delays = self.pages.iter().skip(self.done).take(round).map(|page| page.delay);
        if self.round_began.elapsed() >= delays.fold(round_time.max(self.pause), Duration::max) { round } else { 0 }
    }

    pub fn advance(&mut self, pages: usize) -> Vec<Charge> {
        let from = self.done;
        self.done = self.planned.min(from.saturating_add(pages));
        self.round_began = Instant::now();
        let finished = self.pages.iter().take(self.done).skip(from);
        let mut charges: Vec<_> =
            finished.map(|page| self.payer.charge(Some(&page.source), page.credits, Some(self.id))).collect();
        if self.done == self.planned && self.ended.is_none() {
            self.ended = Some(Timestamp::now());
            charges.push(self.payer.charge(None, self.fee, Some(self.id)));
        }
        self.credits += charges.iter().map(|charge| charge.credits).sum::<u64>();
        charges
    }

    /// The pages that have finished with a document.
    pub fn documents(&self) -> impl Iterator<Item = &Page> {
        self.pages.iter().take(self.done).filter(|page| page.failure.is_none())
    }

    pub fn view(&self) -> JobView {
        JobView {
            id: self.id.to_string(),
            team: self.payer.team.clone(),
            route: self.payer.route,
            done: self.done,
            left: self.planned - self.done,
            credits: self.credits,
            cancelled: self.cancelled,
        }
    }
}
