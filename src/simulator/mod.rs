//! A stand-in Firecrawl: its routes, prices, validation and errors, over a made-up web.
//!
//! It shares no code with the gateway's pricing or metering. It bills what happened, by its own rules, and so can
//! catch a wrong ceiling. It never fetches anything: the URL picks what a page is like (see `docs/simulator.md`).
//!
//! ```
//! use firegate::simulator::{Effect, Fault, Options, Route, Simulator, Team};
//!
//! let simulator = Simulator::start("127.0.0.1:0".parse().unwrap(), Options::default()).unwrap();
//! simulator.add_team(Team::new("a").key("fc-a").credits(50));
//! simulator.inject(Fault::new(Effect::Reset { billed: true }).route(Route::Scrape).times(1));
//! // Point a client at `simulator.url()`, then:
//! simulator.wait_idle();
//! assert_eq!(simulator.bill().team("a"), 0);
//! ```

mod crawl;
mod document;
mod faults;
mod gate;
mod job;
mod price;
mod records;
mod reply;
mod route;
mod routes;
mod schema;
mod search;
mod server;
mod team;
mod web;
mod world;
mod worst;

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub use faults::{Effect, Fault, FaultId, JobFault};
pub use job::JobView;
pub use records::{Bill, Charge, SeenRequest};
pub use route::{Bucket, Route};
pub use team::{Surcharges, Team};
pub use worst::{WorstCase, worst_case};

use job::Job;
use world::{Shared, World};

/// How the whole simulator behaves. [`Simulator::configure`] changes these while it runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Everything is as dear as the request permits: the longest PDF, X where reachable, full overshoot, an agent
    /// that spends its cap. A request then costs its [`worst_case`]; an unbounded PDF has 10,000 pages.
    pub worst_case: bool,
    /// Crawls lose the worst race for their `limit`, but their pages stay ordinary.
    pub overshoot: bool,
    /// How long a job takes over one round of pages: as many as its concurrency allows, by default 10.
    pub round_time: Duration,
    /// Documents in one status reply, unless the client asks for another `limit`.
    pub status_page_size: usize,
    /// A path before every route, such as `/firecrawl`. [`Simulator::url`] includes it.
    pub prefix: String,
    /// With `false`, the `team/*` routes answer 404, as on a self-hosted Firecrawl.
    pub team_routes: bool,
    /// Any undeclared `fc-` token is a team of its own, named by that token. With `false` it gets 401.
    pub open_signup: bool,
    /// With `false`, a browser session runs until it is closed, whatever its `ttl`.
    pub sessions_expire: bool,
    /// Closes a connection that has been idle this long. Applies to connections accepted from now on.
    pub idle_timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            worst_case: false,
            overshoot: false,
            round_time: Duration::from_millis(20),
            status_page_size: 100,
            prefix: String::new(),
            team_routes: true,
            open_signup: true,
            sessions_expire: true,
            idle_timeout: None,
        }
    }
}

/// A running simulator, on a thread and runtime of its own. Dropping it stops it and closes every connection.
///
/// Every method works from synchronous and async code alike. One that names a team or a job panics if there is
/// none: that is a mistake in the test.
pub struct Simulator {
    world: Shared,
    server: server::Server,
}

impl Simulator {
    /// Starts listening. Port 0 picks a free one.
    pub fn start(listen: SocketAddr, options: Options) -> io::Result<Self> {
        let world = World::shared(options);
        Ok(Self { server: server::Server::start(listen, world.clone())?, world })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// The base URL for a client, with the prefix and without a trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.address(), self.world.lock().prefix())
    }

    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.world.lock().options);
    }

    /// Everything billed so far. Call [`Self::wait_idle`] first for a final figure.
    pub fn bill(&self) -> Bill {
        self.world.lock().bill()
    }

    /// The latest requests, oldest first, refused ones included: tens of thousands, fewer if they are large.
    pub fn requests(&self) -> Vec<SeenRequest> {
        self.world.lock().requests.iter().cloned().collect()
    }

    /// The part of [`Self::requests`] that went to one route.
    pub fn requests_to(&self, route: Route) -> Vec<SeenRequest> {
        self.world.lock().requests.iter().filter(|seen| seen.route == Some(route)).cloned().collect()
    }

    /// How many requests have arrived, counting those that [`Self::requests`] has forgotten.
    pub fn request_count(&self) -> u64 {
        self.world.lock().requests.pushed()
    }

    /// Declares a team, replacing any of that name.
    pub fn add_team(&self, team: Team) {
        self.world.lock().declare(team);
    }

    /// Changes a team's keys, balance, limits, surcharges or ban.
    pub fn update_team(&self, name: &str, change: impl FnOnce(&mut Team)) {
        self.world.lock().update_team(name, change);
    }

    /// What `team/credit-usage` would report. It can be negative.
    pub fn balance(&self, team: &str) -> i64 {
        self.world.lock().named(team).team.credits
    }

    pub fn top_up(&self, team: &str, credits: i64) {
        self.update_team(team, |team| team.credits += credits);
    }

    /// Empties the balance without billing, as if someone else had used the team's key.
    pub fn drain(&self, team: &str) {
        self.update_team(team, |team| team.credits = 0);
    }

    /// Starts a new billing period now, with the plan's full credits.
    pub fn renew(&self, team: &str) {
        self.update_team(team, Team::renew);
    }

    /// Makes a key answer 401 until it is restored.
    pub fn revoke(&self, key: &str) {
        self.world.lock().revoked.insert(key.to_owned());
    }

    pub fn restore(&self, key: &str) {
        self.world.lock().revoked.remove(key);
    }

    /// The most synchronous billed calls that the team has had open at once, waiting ones included.
    pub fn peak_concurrency(&self, team: &str) -> usize {
        self.world.lock().named(team).peak_calls
    }

    /// Switches a fault on. Faults add up, as latency and gzip do; of those that replace the reply, the first wins.
    pub fn inject(&self, fault: Fault) -> FaultId {
        self.world.lock().faults.add(fault)
    }

    /// How many requests a fault has struck.
    pub fn fault_hits(&self, id: FaultId) -> u64 {
        self.world.lock().faults.hits(id)
    }

    pub fn clear_fault(&self, id: FaultId) {
        self.world.lock().faults.clear(Some(id));
    }

    /// Switches every fault off. Jobs keep the faults that they started with.
    pub fn clear_faults(&self) {
        self.world.lock().faults.clear(None);
    }

    /// The jobs still on record, oldest first.
    pub fn jobs(&self) -> Vec<JobView> {
        self.world.lock().jobs.values().map(Job::view).collect()
    }

    pub fn job(&self, id: &str) -> JobView {
        self.world.lock().named_job(id).view()
    }

    /// Gives a fault to a job that has already started.
    pub fn fault_job(&self, id: &str, fault: JobFault) {
        self.world.lock().named_job(id).afflict(fault);
    }

    /// Finishes and bills a job's next pages at once. See [`JobFault::Manual`]. An agent or extract has four steps.
    pub fn step(&self, id: &str, pages: usize) {
        let mut world = self.world.lock();
        let id = world.named_job(id).id;
        world.advance(id, pages);
    }

    /// Runs a job to its end at once, even a manual or never-ending one.
    pub fn finish(&self, id: &str) {
        self.step(id, usize::MAX);
    }

    /// Makes every open browser session this much older, so that it costs more or expires.
    pub fn age_sessions(&self, by: Duration) {
        self.world.lock().sessions.values_mut().for_each(|session| session.aged += by);
    }

    /// Whether the bill and the balances are at rest: no call, job or late charge is under way. Manual and stalled
    /// jobs and open browser sessions don't count.
    pub fn is_idle(&self) -> bool {
        self.world.lock().is_idle()
    }

    /// Blocks until [`Self::is_idle`], and panics after two minutes. In async code use [`Self::idle`].
    pub fn wait_idle(&self) {
        let started = Instant::now();
        while self.busy_since(started) {
            std::thread::sleep(IDLE_POLL);
        }
    }

    /// [`Self::wait_idle`] without blocking the thread.
    pub async fn idle(&self) {
        let started = Instant::now();
        while self.busy_since(started) {
            tokio::time::sleep(IDLE_POLL).await;
        }
    }

    fn busy_since(&self, started: Instant) -> bool {
        assert!(started.elapsed() < Duration::from_secs(120), "the simulator is still billing after two minutes");
        !self.is_idle()
    }
}

const IDLE_POLL: Duration = Duration::from_millis(5);
