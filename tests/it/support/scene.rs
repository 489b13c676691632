//! A gateway with one agent at work, and the requests that tests of traffic keep making.

use std::io::Write;
use std::net::TcpStream;

use firegate::simulator::{Effect, Fault, FaultId, JobFault, Route, Team};
use serde_json::{Value, json};

use super::{Api, Key, PATIENCE, Reply, Rig, Server, eventually};

/// Also a [`Rig`].
pub struct Scene {
    pub server: Server,
    pub key: Key,
    pub agent: Api,
    pub rig: Rig,
}

impl std::ops::Deref for Scene {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Scene {
    /// With a key of so many credits.
    pub fn new(credits: u64) -> Self {
        Self::with(json!({}), credits)
    }

    pub fn with(settings: Value, credits: u64) -> Self {
        Self::on(Rig::with(settings), &format!("--lifetime-credits {credits}"))
    }

    /// With a key named `agent` that has these flags.
    pub fn on(rig: Rig, flags: &str) -> Self {
        let (key, server) = (rig.key("agent", flags.split(' ')), rig.serve());
        Self { agent: server.with_key(&key), server, key, rig }
    }

    pub fn another(&self, name: &str, flags: &str) -> Api {
        self.server.with_key(&self.rig.key(name, flags.split(' ')))
    }

    pub fn restart(&mut self) {
        self.rig.restart(&mut self.server);
        self.agent = self.server.with_key(&self.key);
    }

    /// Runs a command that must succeed, and gives what it printed.
    #[track_caller]
    pub fn run(&self, command: &str) -> Value {
        self.cli(command.split(' ').chain(["--json"])).json()
    }

    /// What the agent has spent, and what it holds.
    pub fn balance(&self) -> (u64, u64) {
        let key = self.server.admin.get(&format!("/admin/keys/{}", self.key.id)).expect(200).json;
        ["spent", "held"].map(|figure| key["lifetime"][figure].as_u64().unwrap()).into()
    }

    #[track_caller]
    pub fn reaches(&self, spent: u64, held: u64) {
        eventually(&format!("{spent} spent and {held} held"), || self.balance() == (spent, held));
    }

    /// The ledger's entries with this outcome, newest first.
    pub fn entries(&self, outcome: &str) -> Vec<Value> {
        self.run(&format!("requests --outcome {outcome} --limit 500"))["logs"].as_array().unwrap().clone()
    }

    pub fn charges(&self, outcome: &str) -> Vec<i64> {
        self.entries(outcome).iter().map(|entry| entry["charge"].as_i64().unwrap()).collect()
    }

    pub fn account(&self, id: &str) -> Value {
        self.server.admin.get(&format!("/v2/admin/firecrawl/accounts/{id}")).expect(200).json
    }

    pub fn strike(&self, route: Route, effect: Effect) -> FaultId {
        self.simulator.inject(Fault::new(effect).route(route))
    }

    pub fn strike_once(&self, route: Route, effect: Effect) {
        self.simulator.inject(Fault::new(effect).route(route).times(1));
    }

    /// How many requests have reached the simulator on a route.
    pub fn arrived(&self, route: Route) -> usize {
        self.simulator.requests_to(route).len()
    }

    #[track_caller]
    pub fn await_arrivals(&self, route: Route, count: usize) {
        eventually(&format!("{count} requests at the simulator"), || self.arrived(route) >= count);
    }

    /// Starts a crawl that holds exactly `pages` and has these faults, and gives its id.
    #[track_caller]
    pub fn crawl(&self, pages: u64, faults: &[JobFault]) -> String {
        faults.iter().for_each(|&fault| self.strike_once(Route::Crawl, Effect::Job(fault)));
        self.agent.post("/v2/crawl", exact_crawl(pages)).id()
    }

    /// The agent's POST, as bytes on the wire. Each of `headers` ends in CRLF.
    pub fn wire(&self, path: &str, headers: &str, body: &Value) -> String {
        let (token, body) = (&self.key.token, body.to_string());
        let head = format!("POST {path} HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer {token}\r\n");
        format!("{head}{headers}Content-Length: {}\r\n\r\n{body}", body.len())
    }

    /// Sends bytes, and leaves the reply unread.
    pub fn send(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.server.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }
}

/// Ends a connection with a reset, as when a client's process dies.
pub fn reset(stream: TcpStream) {
    tokio::net::TcpSocket::from_std_stream(stream).set_zero_linger().unwrap();
}

/// A scrape that holds one credit. The query steers the simulator.
pub fn page(query: &str) -> Value {
    json!({"url": format!("https://example.com/?{query}"), "parsers": []})
}

/// A crawl that holds and fetches exactly this many pages, one at a time.
pub fn exact_crawl(pages: u64) -> Value {
    json!({
        "url": "https://example.com/?site=1000", "limit": pages, "maxConcurrency": 1, "sitemap": "skip",
        "scrapeOptions": {"parsers": []},
    })
}

/// How many of the replies have this status.
pub fn count(replies: &[Reply], status: u16) -> usize {
    replies.iter().filter(|reply| reply.status == status).count()
}

impl Api {
    /// Scrapes a [`page`].
    #[track_caller]
    pub fn page(&self, query: &str) -> Reply {
        self.post("/v2/scrape", page(query))
    }
}

impl Reply {
    /// Of what a successful call made.
    #[track_caller]
    pub fn id(self) -> String {
        assert!(self.status < 300, "{}", self.text);
        self.json["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn held(&self) -> u64 {
        self.header("x-firegate-credits-held").expect(&self.text).parse().unwrap()
    }
}

impl Rig {
    /// Replaces the default account by these, each a team with so many credits. Among equal scores the first is
    /// chosen, since its credits lapse first.
    pub fn pool(teams: &[(&str, i64)]) -> Self {
        let rig =
            Self::with(json!({"accounts": teams.iter().map(|team| declared(team.0, json!({}))).collect::<Value>()}));
        for (&(id, credits), days) in teams.iter().zip(1..) {
            let mut team = Team::new(id).key(secret_of(id)).credits(credits);
            team.period_end = team.period_start + jiff::SignedDuration::from_hours(24 * days);
            rig.simulator.add_team(team);
        }
        rig
    }
}

pub fn secret_of(account: &str) -> String {
    format!("fc-secret-of-team-{account}")
}

/// An account of [`Rig::pool`] as the file declares it, with further settings.
pub fn declared(id: &str, mut settings: Value) -> Value {
    settings["id"] = id.into();
    settings["credentials"] = json!([{"id": format!("{id}-1"), "api_key": secret_of(id)}]);
    settings
}
