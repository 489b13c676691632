//! All of the simulator's state, behind one lock. Every collection that clients can grow has a bound.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use super::Options;
use super::faults::Faults;
use super::job::Job;
use super::records::{Bill, Charge, Recent, SeenRequest};
use super::route::Route;
use super::routes::Session;
use super::team::{Account, Team};
use super::web::Page;

const MOST_UNDECLARED_TEAMS: usize = 10_000;
const MOST_JOB_BYTES: usize = 128 << 20;

pub type Shared = Arc<Mutex<World>>;

/// Whom a call's charges go to, and how they are filed.
#[derive(Clone)]
pub struct Payer {
    pub team: String,
    pub route: Route,
    pub target: String,
    /// How long a charge takes to reach the balance.
    pub lag: Duration,
}

impl Payer {
    pub fn charge(&self, page: Option<&str>, credits: u64, job: Option<Uuid>) -> Charge {
        Charge {
            team: self.team.clone(),
            endpoint: self.route,
            target: self.target.clone(),
            url: page.unwrap_or(&self.target).into(),
            credits,
            job: job.map(|id| id.to_string()),
        }
    }
}

/// A finished synchronous call, which read-back, feedback and interact can name.
pub struct Receipt {
    pub id: Uuid,
    pub team: String,
    pub page: Option<Page>,
}

#[derive(Default)]
pub struct World {
    pub options: Options,
    pub faults: Faults,
    pub revoked: HashSet<String>,
    pub requests: Recent<SeenRequest>,
    pub receipts: Recent<Receipt>,
    /// Version 7 ids sort by time, so these run from oldest to newest.
    pub jobs: BTreeMap<Uuid, Job>,
    pub sessions: BTreeMap<Uuid, Session>,
    /// The scrapes that have had a session. None gets a second.
    pub interacted: Recent<Uuid>,
    pub open_calls: usize,
    pub charges: Recent<Charge>,
    pub total: u64,
    pub accounts: HashMap<String, Account>,
    running: BTreeSet<Uuid>,
    team_of_key: HashMap<String, String>,
    undeclared: VecDeque<String>,
    late: Vec<(Instant, String, u64)>,
}

impl World {
    pub fn shared(options: Options) -> Shared {
        Arc::new(Mutex::new(Self { options, ..Self::default() }))
    }

    pub fn prefix(&self) -> String {
        self.options.prefix.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect()
    }

    pub fn declare(&mut self, team: Team) {
        let name = team.name.clone();
        self.accounts.entry(name.clone()).or_insert_with(|| Account::new(team.clone()));
        self.update_team(&name, |old| *old = team);
    }

    pub fn update_team(&mut self, name: &str, change: impl FnOnce(&mut Team)) {
        let account = self.named(name);
        account.update(change);
        let keys = account.team.keys.clone();
        self.team_of_key.retain(|_, team| team != name);
        self.team_of_key.extend(keys.into_iter().map(|key| (key, name.to_owned())));
    }

    /// The name of the team that a key belongs to. A virtual key is never one: it must not get this far.
    pub fn authenticate(&mut self, key: &str) -> Option<String> {
        if self.revoked.contains(key) {
            return None;
        }
        if let Some(team) = self.team_of_key.get(key) {
            return Some(team.clone());
        }
        let welcome = self.options.open_signup && key.starts_with("fc-") && !key.contains("fg_") && key.len() <= 256;
        if welcome && !self.accounts.contains_key(key) {
            self.undeclared.push_back(key.into());
            if self.undeclared.len() > MOST_UNDECLARED_TEAMS
                && let Some(oldest) = self.undeclared.pop_front()
            {
                self.accounts.remove(&oldest);
            }
            self.account(key);
        }
        welcome.then(|| key.into())
    }

    /// A team that has authenticated. If it was forgotten since, it starts afresh.
    pub fn account(&mut self, name: &str) -> &mut Account {
        self.accounts.entry(name.into()).or_insert_with(|| Account::new(Team::new(name)))
    }

    /// A team that a test names.
    pub fn named(&mut self, name: &str) -> &mut Account {
        let known = self.accounts.contains_key(name) || self.authenticate(name).is_some_and(|team| team == name);
        assert!(known, "the simulator has no team named {name:?}");
        self.account(name)
    }

    pub fn named_job(&mut self, id: &str) -> &mut Job {
        let id = id.parse().unwrap_or_else(|_| panic!("{id:?} is not a job id"));
        // The caller may reopen the job. If not, the next tick takes it off the list again.
        self.running.insert(id);
        self.jobs.get_mut(&id).unwrap_or_else(|| panic!("the simulator has no job {id}"))
    }

    pub fn charge(&mut self, charge: Charge, lag: Duration) {
        if charge.credits == 0 {
            return;
        }
        self.total = self.total.saturating_add(charge.credits);
        if let Some(account) = self.accounts.get_mut(&charge.team) {
            account.billed = account.billed.saturating_add(charge.credits);
        }
        if lag.is_zero() {
            self.debit(&charge.team, charge.credits);
        } else {
            self.late.push((Instant::now() + lag, charge.team.clone(), charge.credits));
        }
        let bytes = 256 + charge.target.len() + charge.url.len();
        self.charges.push(charge, bytes);
    }

    fn debit(&mut self, team: &str, credits: u64) {
        if let Some(account) = self.accounts.get_mut(team) {
            account.team.credits = account.team.credits.saturating_sub_unsigned(credits);
        }
    }

    pub fn bill(&self) -> Bill {
        let teams = self.accounts.iter().map(|(name, account)| (name.clone(), account.billed)).collect();
        Bill { total: self.total, teams, items: self.charges.iter().cloned().collect() }
    }

    /// Forgets the oldest finished jobs if they take too much memory. False if running jobs alone take too much.
    pub fn make_room_for_job(&mut self) -> bool {
        let mut bytes: usize = self.jobs.values().map(|job| job.bytes).sum();
        if bytes > MOST_JOB_BYTES {
            self.jobs.retain(|_, job| {
                let forget = bytes > MOST_JOB_BYTES / 2 && job.ended.is_some();
                bytes -= if forget { job.bytes } else { 0 };
                !forget
            });
        }
        bytes <= MOST_JOB_BYTES
    }

    pub fn run(&mut self, job: Job) {
        self.running.insert(job.id);
        self.jobs.insert(job.id, job);
    }

    pub fn running_jobs(&self) -> impl Iterator<Item = &Job> {
        self.running.iter().filter_map(|id| self.jobs.get(id)).filter(|job| job.ended.is_none())
    }

    pub fn advance(&mut self, id: Uuid, pages: usize) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let lag = job.payer.lag;
        for charge in job.advance(pages) {
            self.charge(charge, lag);
        }
    }

    /// Does whatever has come due: rounds of jobs, expiries of sessions, late charges.
    pub fn tick(&mut self) {
        self.running.retain(|id| self.jobs.get(id).is_some_and(|job| job.ended.is_none()));
        let rounds = self.running_jobs().map(|job| (job.id, job.due(self.options.round_time)));
        for (id, pages) in rounds.filter(|(_, pages)| *pages > 0).collect::<Vec<_>>() {
            self.advance(id, pages);
        }
        for (id, session) in
            self.sessions.extract_if(.., |_, session| session.has_expired(&self.options)).collect::<Vec<_>>()
        {
            session.close(id, self);
        }
        let now = Instant::now();
        for (_, team, credits) in self.late.extract_if(.., |(due, ..)| *due <= now).collect::<Vec<_>>() {
            self.debit(&team, credits);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.open_calls == 0
            && self.late.is_empty()
            && self.running_jobs().all(|job| job.unaided() == 0)
            && !self.sessions.values().any(|session| session.has_expired(&self.options))
    }
}
