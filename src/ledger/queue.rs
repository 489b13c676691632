//! Calls that would pass later, waiting for their turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::{Admission, Request};
use crate::budget::{Refusal, ScopeId};
use crate::config;

/// How long a call waits for an account that can carry it whole before it accepts being shrunk.
const PATIENCE: Duration = Duration::from_secs(2);

/// A request, and the caller who waits for its answer.
pub(super) struct Applicant {
    pub request: Arc<Request>,
    pub arrived: Instant,
    pub reply: oneshot::Sender<Admission>,
    /// It is offered every account.
    pub wide: bool,
    /// It has been told to wait at least once.
    pub waited: bool,
}

impl Applicant {
    pub fn is_patient(&self, rules: &config::Queue, now: Instant) -> bool {
        now < self.arrived + PATIENCE.min(Duration::from_millis(rules.wait_ms / 2))
    }

    fn root(&self) -> ScopeId {
        *self.request.key.ancestors.last().unwrap_or(&self.request.key.id)
    }

    fn may_wait_for(&self, refusal: &Refusal, rules: &config::Queue) -> bool {
        let waited = self.arrived.elapsed().as_millis() as u64;
        match *refusal {
            Refusal::RateLimited { wait, .. } => waited + (wait as u64) < rules.key_limit_wait_ms,
            Refusal::Concurrency { .. } => waited < rules.key_limit_wait_ms,
            _ => waited < rules.wait_ms,
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    /// Each with its place among the waiting calls of the same root key.
    waiting: Vec<(usize, Applicant)>,
    lengths: HashMap<ScopeId, usize>,
    /// When each root key that has calls waiting last had one go.
    served_at: HashMap<ScopeId, Instant>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Lets a call wait, unless its time is up or the queue is full. Children share their root's places.
    pub fn join(&mut self, applicant: Applicant, refusal: &Refusal, rules: &config::Queue) -> Option<Applicant> {
        let length = self.lengths.entry(applicant.root()).or_default();
        let full = *length >= rules.max_waiting_per_key || self.waiting.len() >= rules.max_waiting;
        if full || !applicant.may_wait_for(refusal, rules) {
            return Some(applicant);
        }
        *length += 1;
        self.waiting.push((*length, Applicant { waited: true, ..applicant }));
        None
    }

    pub fn served(&mut self, applicant: &Applicant) {
        self.served_at.insert(applicant.root(), Instant::now());
    }

    /// Everyone who still waits for an answer: each key's first call, then each key's second, so that one key's
    /// flood can't keep another from the next free place. The key that was served last comes last.
    pub fn take_turns(&mut self) -> impl Iterator<Item = Applicant> {
        self.served_at.retain(|root, _| self.lengths.contains_key(root));
        self.lengths.clear();
        self.waiting.sort_by_cached_key(|(place, it)| (*place, self.served_at.get(&it.root()).copied(), it.arrived));
        self.waiting.drain(..).map(|(_, applicant)| applicant).filter(|applicant| !applicant.reply.is_closed())
    }
}
