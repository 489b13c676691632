//! Faults that a test can switch on, and which requests they strike.

use std::time::Duration;

use super::route::Route;

/// What happens to a request. Where `billed` is true, the request is carried out in full first, so a job starts.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Waits before doing anything. The request is billed even if the client has left by then.
    Latency(Duration),
    /// Sends this reply instead. See [`Effect::reply`].
    Reply { status: u16, headers: Vec<(String, String)>, body: String, billed: bool },
    /// Firecrawl's 429, whose text says to retry after `seconds`; with `header`, so does `Retry-After`.
    RateLimited { seconds: u64, header: bool },
    /// Never answers, and keeps the connection open.
    Silence { billed: bool },
    /// Resets the connection without answering.
    Reset { billed: bool },
    /// Sends bytes that are not HTTP, and closes. For a bad body in a good reply, use [`Effect::reply`].
    Garbage { billed: bool },
    /// An unbilled error of this status whose text quotes the request's API key.
    EchoKey { status: u16 },
    /// Bills, declares the reply's full length, sends half of it and closes.
    CutBody,
    /// Compresses the reply, whatever `Accept-Encoding` says.
    Gzip,
    /// Sends the reply in chunks of this many bytes.
    Chunks(usize),
    /// The call's or job's charges show on the bill at once, but reach the team's balance only this much later.
    LateBilling(Duration),
    /// Afflicts the job that the request starts. Only requests that start jobs count towards [`Fault::times`].
    Job(JobFault),
}

impl Effect {
    /// A reply labelled as JSON, with no other headers.
    pub fn reply(status: u16, body: impl ToString, billed: bool) -> Self {
        Self::Reply { status, headers: Vec::new(), body: body.to_string(), billed }
    }

    /// For an effect that takes the place of the real reply, whether the request is carried out all the same.
    pub(super) fn replaces_reply(&self) -> Option<bool> {
        match self {
            Self::Reply { billed, .. }
            | Self::Silence { billed }
            | Self::Reset { billed }
            | Self::Garbage { billed } => Some(*billed),
            Self::RateLimited { .. } | Self::EchoKey { .. } => Some(false),
            _ => None,
        }
    }
}

/// What goes wrong with a job: at its start through [`Effect::Job`], or later through `Simulator::fault_job`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobFault {
    /// The next this many reads of its status get 404, while it runs and bills.
    UnknownForPolls(u32),
    /// Its status has no `creditsUsed`.
    CreditsAbsent,
    /// Its status has `creditsUsed: -1`.
    CreditsUnknown,
    /// Every request about it gets 404 from now on. If it is running it bills on, unseen.
    Expired,
    /// It stalls halfway and stays `scraping` or `processing` until it is cancelled.
    NeverEnds,
    /// It fails before its first page, for free, with `creditsUsed: -1`.
    FailsToStart,
    /// A crawl or batch fetches this many pages more than it should; another job costs this many credits more.
    Overrun(u64),
    /// It moves only by `Simulator::step` and `finish`. That goes for the pages still running after a cancel too.
    Manual,
    /// What an agent, extract, deep research or llms.txt job costs in the end, whatever its cap, even if cancelled.
    FinalCost(u64),
}

/// An effect and the requests that it strikes: by default all of them, until it is cleared. The gateway's own polls
/// and balance checks are requests too, so name the routes.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    team: Option<String>,
    routes: Vec<Route>,
    times: u64,
    chance: Option<(f64, fastrand::Rng)>,
    hits: u64,
}

impl Fault {
    pub fn new(effect: Effect) -> Self {
        Self { effect, team: None, routes: Vec::new(), times: u64::MAX, chance: None, hits: 0 }
    }

    /// Short for `Fault::new(Effect::Job(fault))`.
    pub fn job(fault: JobFault) -> Self {
        Self::new(Effect::Job(fault))
    }

    /// Strikes only this team's requests.
    pub fn team(self, name: impl Into<String>) -> Self {
        Self { team: Some(name.into()), ..self }
    }

    /// Strikes only this route, and any others named.
    pub fn route(self, route: Route) -> Self {
        self.routes([route])
    }

    /// Strikes only these routes, such as [`Route::BILLED`].
    pub fn routes(mut self, routes: impl IntoIterator<Item = Route>) -> Self {
        self.routes.extend(routes);
        self
    }

    /// Ends after this many strikes.
    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    /// Strikes each matching request with a probability from 0 to 1. The same seed gives the same sequence.
    pub fn probability(self, probability: f64, seed: u64) -> Self {
        Self { chance: Some((probability, fastrand::Rng::with_seed(seed))), ..self }
    }

    fn strikes(&mut self, team: &str, route: Route) -> bool {
        use Route::*;
        let starts_job = matches!(route, Crawl | Batch | Agent | Extract | DeepResearch | LlmsTxt);
        let strikes = self.hits < self.times
            && self.team.as_ref().is_none_or(|name| name == team)
            && (self.routes.is_empty() || self.routes.contains(&route))
            && (starts_job || !matches!(self.effect, Effect::Job(_)))
            && self.chance.as_mut().is_none_or(|(probability, random)| random.f64() < *probability);
        self.hits += u64::from(strikes);
        strikes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultId(usize);

#[derive(Default)]
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn add(&mut self, fault: Fault) -> FaultId {
        self.0.push(fault);
        FaultId(self.0.len() - 1)
    }

    pub fn hits(&self, id: FaultId) -> u64 {
        self.0[id.0].hits
    }

    /// Ends one fault, or all. Their counts stay readable.
    pub fn clear(&mut self, only: Option<FaultId>) {
        let chosen = only.map_or(0..self.0.len(), |id| id.0..id.0 + 1);
        self.0[chosen].iter_mut().for_each(|fault| fault.times = 0);
    }

    /// The effects on one request. At most one replaces the reply; the others that would keep their turn.
    pub fn draw(&mut self, team: &str, route: Route) -> Vec<Effect> {
        let mut effects = Vec::new();
        let mut replaced = false;
        for fault in &mut self.0 {
            let replaces = fault.effect.replaces_reply().is_some();
            if !(replaced && replaces) && fault.strikes(team, route) {
                replaced |= replaces;
                effects.push(fault.effect.clone());
            }
        }
        effects
    }
}
